//! `callward wrap` and `callward unwrap`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use callward::Guard;
use callward::hosting::printable;
use similar::{ChangeTag, TextDiff};

use crate::clients::{Backups, ClientFile, Entry, Program, Reach, Splices, Wrapper, known_files};
use crate::setup::Setup;
use crate::terminal::{self, BOLD, DIM, GREEN, RED, YELLOW, count, say};

#[derive(clap::Args)]
pub struct Edit {
    /// Clients' config files [default: those of this user and of the working directory]
    files: Vec<PathBuf>,
    /// Show the changes, and make none
    #[arg(long)]
    dry_run: bool,
    /// Make the changes that are shown, without asking
    #[arg(short, long, conflicts_with = "dry_run")]
    yes: bool,
}

/// A file, and what it is to become.
struct Plan {
    file: ClientFile,
    text: String,
}

impl Edit {
    pub fn wrap(self, setup: &Setup) -> Result<ExitCode> {
        let (guard, program) = (setup.guard()?, Program::find()?);
        // Clients do not pass on our environment, so a config that was named has to be named again.
        let config = callward::Config::named_file(setup.config.as_deref())
            .and(guard.config().file.as_deref());
        let (plans, status) = self.plan(&guard, |file| {
            let project = crate::clients::project_of(&file.path);
            let (client, project_folder) = (file.client(), project.as_deref());
            let wrapper = Wrapper { program: &program.path, config, client, project_folder };
            plan_file(file, "guarded", |entry| {
                let splices = wrapper.wrap(entry)?;
                Ok((splices, match entry.reach() {
                    _ if entry.guard_program().is_some() => "already guarded".into(),
                    Reach::Url(_) => "will be guarded; if it asks for a login, its first error names the `callward login` to run".into(),
                    _ => "will be guarded".into(),
                }))
            })
        })?;
        let names_program = |plan: &Plan| {
            plan.text.contains(&serde_json::Value::from(program.path.to_string_lossy()).to_string())
        };
        let copies = plans.iter().any(names_program) && program.needs_copy();
        if copies {
            say!(
                "This program runs from a folder that may not last, so it is copied to {}.",
                program.path.display()
            );
        }
        if std::env::var_os("CALLWARD_HOME").is_some() && guard.config().state.is_none() {
            say!(
                "{YELLOW}Clients may not pass on CALLWARD_HOME. Set `state` in the config, so that `review` and `approve` find their guards.{YELLOW:#}"
            );
        }
        if self.confirm(&plans, copies)? {
            copies.then(|| program.install()).transpose()?;
            return Ok(write(&guard, &plans)?.max(status).into());
        }
        Ok(status.into())
    }

    pub fn unwrap(self, setup: &Setup) -> Result<ExitCode> {
        let guard = setup.guard()?;
        let (plans, status) = self.plan(&guard, |file| {
            let backups = backups(&guard, &file.path)?.read(&file.path);
            let earlier: Vec<_> = backups.iter().flat_map(ClientFile::entries).collect();
            plan_file(file, "unwrapped", |entry| {
                let is_before = |old: &&Entry| {
                    (old.name, old.project) == (entry.name, entry.project)
                        && old.guard_program().is_none()
                };
                let splices =
                    entry.unwrap(earlier.iter().find(is_before).copied(), file.client())?;
                Ok((
                    splices,
                    if entry.guard_program().is_some() {
                        "will run unguarded"
                    } else {
                        "not guarded"
                    }
                    .into(),
                ))
            })
        })?;
        Ok(if self.confirm(&plans, false)? { write(&guard, &plans)?.max(status) } else { status }
            .into())
    }

    /// Shows what would become of each file. A broken one is reported and left alone.
    fn plan(
        &self,
        guard: &Guard,
        new_text: impl Fn(&ClientFile) -> Result<String>,
    ) -> Result<(Vec<Plan>, u8)> {
        let paths = if self.files.is_empty() { known_files() } else { self.files.clone() };
        if paths.is_empty() {
            say!("No client's config was found. Name its file.");
        }
        let (mut plans, mut status) = (Vec::new(), 0);
        for path in paths {
            let planned = ClientFile::read(&path).and_then(|file| {
                say!(
                    "{BOLD}{}{BOLD:#} {DIM}({}){DIM:#}",
                    printable(&path.to_string_lossy()),
                    file.client()
                );
                let text = ClientFile::parse(&path, new_text(&file)?)
                    .context("the change would break the file")?
                    .text;
                show_change(guard, &file.text, &text)?;
                Ok(Plan { file, text })
            });
            match planned {
                Ok(plan) => plans.push(plan),
                Err(error) => {
                    terminal::complain(&format!("{error:#}; the file is left as it is"));
                    status = crate::terminal::FAILED;
                }
            }
        }
        Ok((plans, status))
    }

    fn confirm(&self, plans: &[Plan], has_more_to_do: bool) -> Result<bool> {
        let changed = plans.iter().filter(|plan| plan.text != plan.file.text).count();
        if self.dry_run || (changed == 0 && !has_more_to_do) {
            say!("Nothing was changed.");
            return Ok(false);
        }
        if !self.yes {
            terminal::require_person(
                "nothing was changed; --yes makes the changes that were shown",
            )?;
        }
        Ok(self.yes
            || terminal::ask(&format!("Change {}? [y]es, [N]o:", count(changed, "file")))? == 'y')
    }
}

/// The file's text after `edit` has had each entry, whose outcome is shown.
fn plan_file(
    file: &ClientFile,
    aim: &str,
    edit: impl Fn(Entry) -> Result<(Splices, String), &'static str>,
) -> Result<String> {
    let (entries, mut all) = (file.entries(), Splices::default());
    if entries.is_empty() {
        say!("  It has no servers.");
    }
    for entry in entries {
        let name = entry
            .project
            .map_or(entry.name.into(), |project| format!("{} in {project}", entry.name));
        match edit(entry) {
            Ok((splices, outcome)) => {
                say!("  {}: {outcome}", printable(&name));
                all.append(splices);
            }
            Err(why) => say!("  {YELLOW}{}: cannot be {aim}: {why}{YELLOW:#}", printable(&name)),
        }
    }
    Ok(all.apply(&file.text))
}

fn show_change(guard: &Guard, old: &str, new: &str) -> Result<()> {
    // A header's value may be known for a secret only on the side that has the header's name.
    let found = |text: &str| {
        guard
            .redactions(text)
            .into_iter()
            .map(|(span, _)| text[span].to_owned())
            .collect::<Vec<_>>()
    };
    let found = [found(old), found(new)].concat();
    let mut secrets: Vec<_> = found
        .iter()
        .flat_map(|value| value.lines())
        .map(str::trim)
        .filter(|part| !part.is_empty())
        .collect();
    secrets.sort_by_key(|secret| (std::cmp::Reverse(secret.len()), *secret));
    secrets.dedup();
    let masked = |line: &str| {
        secrets.iter().fold(line.to_owned(), |line, secret| line.replace(secret, "[REDACTED]"))
    };
    for line in TextDiff::from_lines(old, new).iter_all_changes() {
        let (sign, colour, number) = match line.tag() {
            ChangeTag::Equal => continue,
            ChangeTag::Delete => ('-', RED, line.old_index()),
            ChangeTag::Insert => ('+', GREEN, line.new_index()),
        };
        say!(
            "  {DIM}{:4}{DIM:#} {colour}{sign} {}{colour:#}",
            number.unwrap_or(0) + 1,
            printable(&masked(line.value().trim_end()))
        );
    }
    say!();
    Ok(())
}

fn backups(guard: &Guard, file: &Path) -> Result<Backups> {
    Backups::of(
        file,
        guard
            .state_folder()
            .context("state is kept in memory, so there is no place for a backup")?,
    )
}

fn write(guard: &Guard, plans: &[Plan]) -> Result<u8> {
    let mut status = 0;
    for Plan { file, text } in plans.iter().filter(|plan| plan.text != plan.file.text) {
        let path = printable(&file.path.to_string_lossy()).into_owned();
        let backup = backups(guard, &file.path).and_then(|backups| backups.keep(file));
        match backup.and_then(|backup| file.replace(text).map(|()| backup)) {
            Ok(backup) => say!("Changed {path}. {DIM}Backup: {}{DIM:#}", backup.display()),
            Err(error) => {
                terminal::complain(&format!("{path} is left as it is: {error:#}"));
                status = crate::terminal::FAILED;
            }
        }
    }
    say!("Restart the clients for this to take effect.");
    Ok(status)
}
