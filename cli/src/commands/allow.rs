//! `callward allow`

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use callward::audit::Record;
use callward::hosting::{as_text, printable};
use callward::{Config, Finding, Guard, Kind};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::approve::ask_afresh;
use super::restore::excerpt;
use super::why::lines_about;
use crate::clients::syntax;
use crate::setup::Setup;
use crate::terminal::{self, BOLD, DIM, count, say};

/// Show what an event masked or flagged, in its file, and let that exact text through from now on
#[derive(clap::Args)]
pub struct Allow {
    /// The id of an event, as `callward audit` gives it
    id: String,
    /// A file that holds the text [default: those that the call named]
    #[arg(long = "in", value_name = "FILE")]
    file: Option<PathBuf>,
    /// Only the finding on this line
    #[arg(long)]
    line: Option<usize>,
    /// Allow the finding without asking. There must be only one
    #[arg(short, long)]
    yes: bool,
}

/// A finding of the event, found again in a file.
struct Found {
    place: String,
    excerpt: String,
    finding: Finding,
    sha256: String,
}

impl Allow {
    pub fn run(self, setup: &Setup) -> Result<ExitCode> {
        let guard = setup.guard()?;
        let mut lines = lines_about(&guard, &self.id)?;
        let call = Record::parse(&lines[0]).and_then(|first| first.text("call").map(str::to_owned));
        if let Some(call) = call {
            lines = lines_about(&guard, &call)?;
        }
        let records: Vec<_> = lines.iter().filter_map(|line| Record::parse(line)).collect();
        let rules: Vec<_> = records.iter().flat_map(Record::findings).map(|it| it.rule).collect();
        ensure!(!rules.is_empty(), "nothing was masked or flagged in the event {}", self.id);
        let mut found = Vec::new();
        for file in self.file.clone().map_or_else(|| named_files(&records), |file| vec![file]) {
            found.extend(self.find(&guard, &file, &rules)?);
        }
        ensure!(
            !found.is_empty(),
            "no file of that call holds such a finding now, and the log keeps no text; save the text \
             in a file, and name that with --in"
        );
        let mut chosen = Vec::new();
        let may_ask = !self.yes && std::io::stdin().is_terminal();
        for one in &found {
            let Finding { rule, reason, .. } = &one.finding;
            say!(
                "{BOLD}{}{BOLD:#}: {} {DIM}{}{DIM:#}",
                printable(&one.place),
                printable(rule),
                printable(reason)
            );
            say!("  {}", printable(&one.excerpt));
            if self.yes
                || (may_ask && ask_afresh("Let this exact text through? [y]es, [N]o:")? == 'y')
            {
                chosen.push(one);
            }
        }
        if !self.yes {
            terminal::require_person(
                "nothing was allowed; --yes allows the finding that was shown",
            )?;
        } else if found.iter().any(|one| one.sha256 != found[0].sha256) {
            bail!("there are several findings, and nothing was allowed; choose one with --line");
        }
        chosen.dedup_by_key(|one| &one.sha256);
        if chosen.is_empty() {
            say!("Nothing was allowed.");
            return Ok(ExitCode::FAILURE);
        }
        let config = guard.config().file.clone().or_else(Config::user_file);
        let config = config.context("there is no folder for a config; name one with --config")?;
        add_exceptions(&config, &chosen)
            .with_context(|| format!("cannot change {}", config.display()))?;
        say!(
            "Added {} to {}. That exact text now passes wherever its rule finds it, once the client \
             has restarted its servers.",
            count(chosen.len(), "exception"),
            config.display()
        );
        Ok(ExitCode::SUCCESS)
    }

    fn find(&self, guard: &Guard, file: &Path, rules: &[&str]) -> Result<Vec<Found>> {
        let name = file.display().to_string();
        let bytes = std::fs::read(file).with_context(|| format!("cannot read {name}"))?;
        let text = as_text(&bytes);
        let findings = guard.scan_file(&text, &name);
        let secrets = findings.iter().filter(|finding| finding.kind != Kind::Injection);
        let masks: Vec<_> = secrets.map(|it| (it.start..it.end, String::new())).collect();
        let (mut found, mut at, mut line) = (Vec::new(), 0, 1);
        for finding in findings.iter().filter(|finding| rules.contains(&&*finding.rule)) {
            line += text[at..finding.start].matches('\n').count();
            at = finding.start;
            if self.line.is_some_and(|wanted| wanted != line) {
                continue;
            }
            let span = finding.start..finding.end;
            let mut excerpt = excerpt(&text, span.clone(), &masks);
            // A person has to see the value to judge it, and a pipe must not.
            if finding.kind != Kind::Injection && std::io::stdout().is_terminal() {
                let start: String = text[span.clone()].chars().take(80).collect();
                excerpt += &format!("    (masked: {start})");
            }
            let sha256 = hex::encode(Sha256::digest(&text[span]));
            found.push(Found {
                place: format!("{name}:{line}"),
                excerpt,
                finding: finding.clone(),
                sha256,
            });
        }
        Ok(found)
    }
}

/// The arguments of the call that are paths of files on this machine.
fn named_files(records: &[Record]) -> Vec<PathBuf> {
    let arguments = records.iter().find_map(|record| record.raw("arguments"));
    let arguments: Value = serde_json::from_str(arguments.unwrap_or("")).unwrap_or_default();
    let values = arguments.as_object().into_iter().flat_map(|all| all.values());
    let texts = values.flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
    let local = texts
        .filter_map(Value::as_str)
        .filter(|it| !it.starts_with("//") && !it.starts_with("\\\\"));
    local.map(PathBuf::from).filter(|path| path.is_file()).collect()
}

/// Changes nothing else in the file, comments included.
fn add_exceptions(config: &Path, chosen: &[&Found]) -> Result<()> {
    let config = config.canonicalize().unwrap_or_else(|_| config.into());
    let mut text = if config.exists() { std::fs::read_to_string(&config)? } else { "{}\n".into() };
    for Found { place, finding, sha256, .. } in chosen {
        let section = if finding.kind == Kind::Injection { "injection" } else { "redaction" };
        let entry = json!({ "rule": finding.rule, "sha256": sha256, "reason": format!("a false alarm at {place}") });
        let root = syntax::parse(&text, false).map_err(|(_, problem)| anyhow!(problem))?;
        let list = root.get(section).and_then(|section| section.get("exceptions"));
        let (holder, new) = match (root.get(section), list) {
            (_, Some(list)) => (list, entry.to_string()),
            (Some(section), None) => (section, format!("\"exceptions\": [{entry}]")),
            (None, None) => (&root, format!("\"{section}\": {{ \"exceptions\": [{entry}] }}")),
        };
        let comma =
            if holder.members().is_empty() && holder.elements().is_empty() { "" } else { "," };
        let ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
        text.insert_str(holder.span.start + 1, &format!("{ending}  {new}{comma}"));
    }
    Config::parse("the changed config", &text)?;
    let folder = config.parent().context("it has no folder")?;
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    if let Ok(old) = config.metadata() {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.persist(&config)?;
    Ok(())
}
