//! `callward allow`

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, bail, ensure};
use callward::audit::Record;
use callward::hosting::{as_text, printable};
use callward::{Config, Guard, PlacedFinding};
use serde_json::{Value, json};

use super::approve::ask_afresh;
use super::scan::without_utf_16;
use super::why::lines_about;
use crate::clients::syntax;
use crate::setup::Setup;
use crate::terminal::{self, BOLD, DIM, count, say};

/// Stop a false alarm: show the text that was masked or flagged, and let exactly that text through from now on
///
/// The audit log does not keep the text. If it is in no local file, Callward keeps what it finds in that
/// tool's results for the next 15 minutes: have the agent repeat the call, and run this again.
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

/// A finding of the event, found again.
struct Found {
    place: String,
    finding: PlacedFinding,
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
            found.extend(in_file(&guard, &file, &rules)?);
        }
        if found.is_empty() && self.file.is_none() {
            found = captured(&guard, &records, &rules)?;
            if found.is_empty() {
                say!(
                    "The audit log does not keep the text, and no file that the call named contains it now. Have the agent repeat the call within 15 minutes, then run this command again to see what was found. Or save the text in a file, and name that with --in."
                );
                return Ok(ExitCode::FAILURE);
            }
        }
        found.retain(|one| self.line.is_none_or(|line| line == one.finding.line));
        ensure!(!found.is_empty(), "the rules of that event find nothing there");
        let mut chosen = Vec::new();
        let may_ask = !self.yes && std::io::stdin().is_terminal();
        for one in &found {
            let PlacedFinding { rule, reason, excerpt, start, is_injection, .. } = &one.finding;
            say!(
                "{BOLD}{}{BOLD:#}: {} {DIM}{}{DIM:#}",
                printable(&one.place),
                printable(rule),
                printable(reason)
            );
            // A person has to see the value to judge it, and a pipe must not.
            if !is_injection && std::io::stdout().is_terminal() {
                say!("  {}    (masked: {})", printable(excerpt), printable(start));
            } else {
                say!("  {}", printable(excerpt));
            }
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
        } else if found.iter().any(|one| one.finding.sha256 != found[0].finding.sha256) {
            bail!("there are several findings, and nothing was allowed; choose one with --line");
        }
        chosen.dedup_by_key(|one| &one.finding.sha256);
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
}

fn in_file(guard: &Guard, file: &Path, rules: &[&str]) -> Result<Vec<Found>> {
    let name = file.display().to_string();
    let bytes = without_utf_16(std::fs::read(file).with_context(|| format!("cannot read {name}"))?);
    let text = as_text(&bytes);
    let mut findings = PlacedFinding::all_in(&text, &guard.scan_file(&text, &name));
    findings.retain(|finding| rules.contains(&&*finding.rule));
    let found =
        |finding: PlacedFinding| Found { place: format!("{name}:{}", finding.line), finding };
    Ok(findings.into_iter().map(found).collect())
}

/// What the guards have captured of the event's tool. From now on they capture more.
fn captured(guard: &Guard, records: &[Record], rules: &[&str]) -> Result<Vec<Found>> {
    let text = |key| records.iter().find_map(|record| record.text(key));
    let (server, tool) = (text("server").unwrap_or_default(), text("tool"));
    let findings =
        guard.capture_findings((server, tool), rules, text("principal"), SystemTime::now())?;
    let source = tool.map_or(server.into(), |tool| format!("{tool} on {server}"));
    let found = |finding: PlacedFinding| Found {
        place: format!("{source}, line {}", finding.line),
        finding,
    };
    Ok(findings.into_iter().map(found).collect())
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
    for Found { place, finding } in chosen {
        let section = if finding.is_injection { "injection" } else { "redaction" };
        let entry = json!({ "rule": finding.rule, "sha256": finding.sha256, "reason": format!("a false alarm at {place}") });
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
    if config.exists() {
        return Ok(super::file_change::draft(&config, text.as_bytes())?.persist(&config)?);
    }
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.persist(&config)?;
    Ok(())
}
