//! `callward wrap` and `callward unwrap`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use callward::Guard;
use callward::config::Action;
use callward::hosting::printable;

use super::file_change::FileChange;
use crate::clients::{
    Agent, Backups, ClientFile, Entry, HookCommand, HookFile, Program, Reach, Splices, Wrapper,
    hook_file_at, hook_files, hooks_in, known_files, project_of, with_hooks, without_hooks,
};
use crate::setup::Setup;
use crate::terminal::{self, BOLD, DIM, YELLOW, count, say};

#[derive(clap::Args)]
pub struct Edit {
    /// Clients' config files [default: those of this user and of the working directory]
    files: Vec<PathBuf>,
    /// Change only the entries of MCP servers, and leave coding agents' built-in tools as they are
    #[arg(long)]
    servers_only: bool,
    /// Show the changes, and make none
    #[arg(long)]
    dry_run: bool,
    /// Make the changes that are shown, without asking
    #[arg(short, long, conflicts_with = "dry_run")]
    yes: bool,
}

/// A file to change. Gemini CLI has servers and hooks in one.
struct Target {
    path: PathBuf,
    has_servers: bool,
    hooks_of: Option<HookFile>,
}

impl Edit {
    pub fn wrap(self, setup: &Setup) -> Result<ExitCode> {
        let (guard, program) = (setup.guard()?, Program::find()?);
        let options = &setup.options_for_clients(&guard);
        let servers = |file: &ClientFile| {
            let project = project_of(&file.path);
            let (client, project_folder) = (file.client(), project.as_deref());
            let wrapper = Wrapper { program: &program.path, options, client, project_folder };
            plan_file(file, "guarded", |entry| {
                let outcome = match entry.reach() {
                    _ if entry.guard_program().is_some() => "already guarded",
                    Reach::Url(_) => {
                        "will be guarded; if it needs a login, its first error will show the `callward login` command to run"
                    }
                    _ => "will be guarded",
                };
                Ok((wrapper.wrap(entry)?, outcome))
            })
        };
        let hooks = |file: &HookFile, old: Option<&str>| {
            let agent = file.agent;
            let command = HookCommand { agent, program: &program.path, options };
            let new = with_hooks(file, old.unwrap_or_default(), &command)?;
            if Some(&*new) == old {
                say!("  Its own tools: hooks are in place");
            } else if agent == Agent::ClaudeCodeMod {
                say!(
                    "  Part of Callward's plugin, which masks the output that Claude Code's hooks cannot change"
                );
            } else {
                say!("  Its own tools: will get hooks");
                warn_of_hooks(&guard, agent)?;
            }
            Ok(Some(new))
        };
        let (changes, status) = self.plan(&guard, servers, hooks)?;
        // Hooks on Windows spell the path with forward slashes.
        let spelled = |text: &str| text.replace("\\\\", "\\").replace('\\', "/");
        let mut texts = changes.iter().filter_map(|change| change.new.as_deref());
        let folder = spelled(&program.path.to_string_lossy());
        let copies = texts.any(|text| spelled(text).contains(&folder)) && program.needs_copy();
        if copies {
            say!(
                "Callward runs from a temporary, cache or build folder, so clients will start a copy at {}.",
                program.path.display()
            );
        }
        if guard.is_state_remote() && guard.config().state.is_none() {
            say!(
                "{YELLOW}Clients may not pass on CALLWARD_HOME. Set `state` in the config, so that `callward review` and `callward approve` look in the same place.{YELLOW:#}"
            );
        }
        if !self.confirm(&changes, copies)? {
            return Ok(status.into());
        }
        if copies {
            program.install()?;
        }
        Ok(make(&guard, &changes)?.max(status).into())
    }

    pub fn unwrap(self, setup: &Setup) -> Result<ExitCode> {
        let guard = setup.guard()?;
        let backups = |path: &Path| Backups::of(path, state_folder(&guard)?);
        let servers = |file: &ClientFile| {
            let backups = backups(&file.path)?.read(&file.path);
            let earlier: Vec<_> = backups.iter().flat_map(ClientFile::entries).collect();
            plan_file(file, "unwrapped", |entry| {
                let is_before = |old: &&Entry| {
                    (old.name, old.project) == (entry.name, entry.project)
                        && old.guard_program().is_none()
                };
                let before = earlier.iter().find(is_before).copied();
                let is_guarded = entry.guard_program().is_some();
                let outcome = if is_guarded { "will run unguarded" } else { "not guarded" };
                Ok((entry.unwrap(before, file.client())?, outcome))
            })
        };
        let hooks = |file: &HookFile, old: Option<&str>| {
            let has_none = |text: &str| matches!(hooks_in(file, text), Ok(None));
            let Some(old) = old.filter(|old| !has_none(old)) else {
                say!("  Its own tools: no hooks");
                return Ok(old.map(str::to_owned));
            };
            say!("  Its own tools: will lose their hooks");
            without_hooks(file, old, &backups(&file.path)?.newest(has_none))
        };
        let (changes, status) = self.plan(&guard, servers, hooks)?;
        if !self.confirm(&changes, false)? {
            return Ok(status.into());
        }
        Ok(make(&guard, &changes)?.max(status).into())
    }

    fn targets(&self) -> Vec<Target> {
        let target = |path: PathBuf, has_servers| {
            let hooks_of = hook_file_at(&path).filter(|_| !self.servers_only);
            // A named file may be one for hooks alone.
            let has_servers =
                has_servers && hooks_of.as_ref().is_none_or(|file| file.agent == Agent::Gemini);
            Target { path, has_servers, hooks_of }
        };
        let paths = if self.files.is_empty() { known_files() } else { self.files.clone() };
        let mut targets: Vec<_> = paths.into_iter().map(|path| target(path, true)).collect();
        if self.files.is_empty() && !self.servers_only {
            for HookFile { path, .. } in hook_files() {
                if !targets
                    .iter()
                    .any(|target| target.hooks_of.as_ref().is_some_and(|it| it.path == path))
                {
                    targets.push(target(path, false));
                }
            }
        }
        targets
    }

    /// Shows what would become of each file. A broken one is reported and left alone.
    fn plan(
        &self,
        guard: &Guard,
        servers: impl Fn(&ClientFile) -> Result<String>,
        hooks: impl Fn(&HookFile, Option<&str>) -> Result<Option<String>>,
    ) -> Result<(Vec<FileChange>, u8)> {
        let plan_one = |Target { path, has_servers, hooks_of }: Target| {
            let is_json = hooks_of.as_ref().is_none_or(|file| file.plugin.is_none());
            let old = match std::fs::read_to_string(&path) {
                Err(_) if !has_servers && !path.exists() => None,
                read => Some(read.with_context(|| format!("cannot read {}", path.display()))?),
            };
            let text = old.clone().filter(|_| is_json);
            let file = text.map(|text| ClientFile::parse(&path, text)).transpose()?;
            let client = hooks_of
                .as_ref()
                .map(|file| file.agent.name())
                .or(file.as_ref().map(ClientFile::client));
            let shown = path.to_string_lossy();
            say!(
                "{BOLD}{}{BOLD:#} {DIM}({}){DIM:#}",
                printable(&shown),
                client.unwrap_or_default()
            );
            let mut new = match file.filter(|_| has_servers) {
                Some(file) => Some(servers(&file)?),
                None => old.clone(),
            };
            if let Some(file) = &hooks_of {
                new = hooks(file, new.as_deref()).with_context(|| shown.to_string())?;
            }
            if let Some(text) = new.clone().filter(|_| is_json) {
                ClientFile::parse(&path, text).context("the change would break the file")?;
            }
            let change = FileChange { path, old, new };
            change.show(guard)?;
            anyhow::Ok(change)
        };
        let (targets, mut changes, mut status) = (self.targets(), Vec::new(), 0);
        if targets.is_empty() {
            say!("No client's config was found. Name its file.");
        }
        for target in targets {
            match plan_one(target) {
                Ok(change) => changes.push(change),
                Err(error) => {
                    terminal::complain(&format!("{error:#}; the file is left as it is"));
                    status = terminal::FAILED;
                }
            }
        }
        Ok((changes, status))
    }

    fn confirm(&self, changes: &[FileChange], has_more_to_do: bool) -> Result<bool> {
        let changed = changes.iter().filter(|change| !change.is_empty()).count();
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
    edit: impl Fn(Entry) -> Result<(Splices, &'static str), &'static str>,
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

fn warn_of_hooks(guard: &Guard, agent: Agent) -> Result<()> {
    if agent == Agent::Codex {
        say!("  {YELLOW}Codex skips them until you trust them: type /hooks in it.{YELLOW:#}");
    }
    if guard.config().policy.default_action != Action::Allow {
        say!(
            "  {YELLOW}Your policy's `defaultAction` will apply to them too. A rule that allows `agent__*` lets them run.{YELLOW:#}"
        );
    }
    Ok(())
}

fn state_folder(guard: &Guard) -> Result<&Path> {
    guard.state_folder().context("state is kept in memory, so there is no place for a backup")
}

fn make(guard: &Guard, changes: &[FileChange]) -> Result<u8> {
    let mut status = 0;
    for change in changes.iter().filter(|change| !change.is_empty()) {
        let path = printable(&change.path.to_string_lossy()).into_owned();
        let done = if change.new.is_some() { "Changed" } else { "Removed" };
        match state_folder(guard).and_then(|folder| change.make(folder)) {
            Ok(Some(backup)) => say!("{done} {path}. {DIM}Backup: {}{DIM:#}", backup.display()),
            Ok(None) => say!("Created {path}."),
            Err(error) => {
                terminal::complain(&format!("{path} is left as it is: {error:#}"));
                status = terminal::FAILED;
            }
        }
    }
    say!("Restart the clients for this to take effect.");
    Ok(status)
}
