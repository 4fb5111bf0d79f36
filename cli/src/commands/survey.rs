//! `callward scan --config FILE`: what the servers in a config would put before the model.

use std::panic::resume_unwind;
use std::path::Path;
use std::process::ExitCode;
use std::thread::ScopedJoinHandle;
use std::time::Duration;

use anyhow::Result;
use callward::config::IN_MEMORY;
use callward::hosting::printable;
use callward::{Change, Config, DefinitionKind, Guard, Kind};
use serde::Serialize;

use crate::clients::{ClientFile, Entry};
use crate::listing;
use crate::relay::Target;
use crate::terminal::{BOLD, DIM, YELLOW, count, progress, say};

const LISTING_TIMEOUT: Duration = Duration::from_secs(45);

#[derive(Serialize)]
struct Surveyed {
    name: String,
    /// What it lists, or else why that is not known.
    listed: Option<String>,
    error: Option<String>,
    findings: Vec<Problem>,
    #[serde(skip)]
    definitions: Vec<Change>,
}

#[derive(Serialize)]
struct Problem {
    /// `secret`, `injection` or `shadowing`.
    kind: &'static str,
    rule: String,
    place: String,
    reason: String,
}

/// Starts every server and lists it. Nothing is pinned or stored.
pub fn run(file: &ClientFile, rules: &Config, as_json: bool) -> Result<ExitCode> {
    let mut config = Config {
        redaction: rules.redaction.clone(),
        injection: rules.injection.clone(),
        ..Config::default()
    };
    (config.state, config.pinning.is_frozen, config.log_level) =
        (Some(IN_MEMORY.into()), true, callward::config::LogLevel::Silent);
    // A guard in front of a server would hide just what is being looked for.
    let bare = file.unguarded()?;
    let mut servers = std::thread::scope(|scope| {
        let _progress = progress("Listing the servers");
        let (config, workspace) = (&config, workspace(&file.path));
        let bare = &bare;
        let start = |entry| scope.spawn(move || survey(bare, entry, config, workspace));
        let running: Vec<_> = bare.entries().into_iter().map(start).collect();
        let outcome = |thread: ScopedJoinHandle<_>| {
            thread.join().unwrap_or_else(|panic| resume_unwind(panic))
        };
        running.into_iter().map(outcome).collect::<Result<Vec<_>>>()
    })?;
    let secrets = Guard::new(config)?.scan(&file.text);
    for (server, entry) in servers.iter_mut().zip(file.entries()) {
        let spans = entry.spans();
        let own = secrets.iter().filter(|found| {
            found.kind == Kind::Secret && spans.iter().any(|span| span.contains(&found.start))
        });
        server.findings.extend(own.map(|found| Problem {
            kind: "secret",
            rule: found.rule.to_string(),
            place: format!("line {}", file.line_at(found.start)),
            reason: "it is written in the config; name an environment variable instead".into(),
        }));
    }
    note_shadowing(&mut servers);
    let findings: usize = servers.iter().map(|server| server.findings.len()).sum();
    let unknown = servers.iter().filter(|server| server.error.is_some()).count();
    if as_json {
        say!("{}", serde_json::to_string_pretty(&servers)?);
    } else {
        servers.iter().try_for_each(show)?;
        say!(
            "{} in {}; {unknown} could not be listed.",
            count(findings, "finding"),
            count(servers.len(), "server")
        );
    }
    Ok(ExitCode::from(if findings > 0 {
        1
    } else if unknown > 0 {
        crate::terminal::FAILED
    } else {
        0
    }))
}

/// The project that a file is for: its folder, or the one above a folder such as `.vscode`.
fn workspace(file: &Path) -> &Path {
    let is_hidden = |folder: &&Path| {
        folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with('.'))
    };
    let folder = file.parent().unwrap_or(file);
    Some(folder).filter(is_hidden).and_then(Path::parent).unwrap_or(folder)
}

fn survey(file: &ClientFile, entry: Entry, config: &Config, workspace: &Path) -> Result<Surveyed> {
    let (guard, name) = (Guard::new(config.clone())?, entry.server_name());
    let listed = if file.is_disabled(entry) {
        Ok(Vec::new())
    } else {
        entry.server(entry.project.map_or(workspace, Path::new), file.client()).and_then(|server| {
            let target = Target::configured(&name, &server)?;
            let options = callward::SessionOptions {
                given: target.given(),
                ..callward::SessionOptions::named(&name)
            };
            listing::list(&guard, options, &target, LISTING_TIMEOUT)
        })
    };
    let definitions = guard.changes(None)?;
    let findings = definitions.iter().flat_map(|definition| {
        definition.findings.iter().map(|found| Problem {
            kind: "injection",
            rule: found.rule.to_string(),
            place: format!(
                "{} {} {}",
                definition.kind.noun(),
                definition.name,
                found.pointer.as_deref().unwrap_or_default()
            ),
            reason: format!("{} (level {})", found.reason, found.level.as_str()),
        })
    });
    let error = listed.as_ref().err().map(|error| guard.redact(&format!("{error:#}")).into_owned());
    let name =
        entry.project.map_or(entry.name.into(), |project| format!("{} in {project}", entry.name));
    // Nothing is pinned here, so every definition is withheld from the list, and awaits review.
    let counted = |(kind, _)| (kind, definitions.iter().filter(|one| one.kind == kind).count());
    let listed = listed.ok().map(|kinds| {
        if file.is_disabled(entry) {
            "disabled, so not started".into()
        } else {
            listing::in_words(kinds.into_iter().map(counted).collect())
        }
    });
    Ok(Surveyed { name, listed, error, findings: findings.collect(), definitions })
}

fn note_shadowing(servers: &mut [Surveyed]) {
    let names = servers.iter().map(|server| {
        let tools = server.definitions.iter().filter(|one| one.kind == DefinitionKind::Tools);
        tools.map(|tool| tool.name.as_str())
    });
    let mut problems = Vec::new();
    for found in callward::find_shadowing(names) {
        let (other, its_tool) = (&servers[found.earlier_server].name, found.earlier_tool);
        let problem = Problem {
            kind: "shadowing",
            rule: "shadowed-name".into(),
            place: format!("tool {}", found.tool),
            reason: format!("{other} also has `{its_tool}`, and a model may call the wrong one"),
        };
        problems.push((found.server, problem));
    }
    for (server, problem) in problems {
        servers[server].findings.push(problem);
    }
}

fn show(Surveyed { name, listed, error, findings, .. }: &Surveyed) -> Result<()> {
    match error {
        Some(error) => say!(
            "{BOLD}{}{BOLD:#}: {YELLOW}not listed: {}{YELLOW:#}",
            printable(name),
            printable(error)
        ),
        None => {
            say!("{BOLD}{}{BOLD:#}: {}", printable(name), listed.as_deref().unwrap_or_default())
        }
    }
    for Problem { kind, rule, place, reason } in findings {
        say!(
            "  {YELLOW}{kind}{YELLOW:#} {}: {} {DIM}{}{DIM:#}",
            printable(place.trim_end()),
            printable(rule),
            printable(reason)
        );
    }
    Ok(())
}
