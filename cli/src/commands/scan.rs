//! `callward scan`

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::SystemTime;

use anyhow::{Context, Result};
use callward::hosting::{as_text, printable, spliced, without_bom};
use callward::{Config, Finding, Guard, Kind, Stray, StrayKind};
use encoding_rs::{Encoding, UTF_8};
use serde::Serialize;

use crate::clients::ClientFile;
use crate::setup::Setup;
use crate::terminal::{self, BOLD, DIM, RED, YELLOW, count, say};

/// Find secrets, prompt injection and leftover [REDACTED] placeholders in files. Exits with 1 if there are any, and never prints a secret
///
/// With no input and a --config that has servers, Callward's or a client's, it starts those servers
/// and reports injections in tool descriptions, tool names that two servers share, and secrets in the config.
#[derive(clap::Args)]
pub struct Scan {
    /// Files and folders; `-` or none is standard input
    paths: Vec<PathBuf>,
    /// Read each input as JSON: a tool's definition, a list of them, or a `tools/list` result
    #[arg(long)]
    tools: bool,
    /// Print a JSON array. `start` and `end` count bytes; `line` and `column` count from 1
    #[arg(long)]
    json: bool,
    /// Print the text with its secrets masked instead
    #[arg(long, conflicts_with_all = ["tools", "json"])]
    redact: bool,
}

#[derive(Serialize)]
struct Located {
    path: String,
    #[serde(flatten)]
    place: Place,
    #[serde(flatten)]
    finding: Finding,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Place {
    Text { line: usize, column: usize },
    Tool { tool: String },
}

impl Scan {
    pub fn run(mut self, setup: &Setup) -> Result<ExitCode> {
        if let Some(status) = self.survey(setup)? {
            return Ok(status);
        }
        let guard = setup.guard()?;
        if self.paths.is_empty() {
            self.paths.push("-".into());
        }
        let (mut found, mut inputs, mut has_failed) = (Vec::new(), 0, false);
        let (is_piped, doing) = (self.paths.iter().any(|path| path == "-"), "Scanning");
        let progress = if self.redact || is_piped {
            indicatif::ProgressBar::hidden()
        } else {
            terminal::progress(doing)
        };
        for path in self.paths.iter().flat_map(|path| files(path)) {
            match path.and_then(|path| self.scan(&guard, &path)) {
                Ok(findings) => {
                    inputs += 1;
                    progress.set_message(format!("{doing}: {} so far", count(inputs, "file")));
                    if !self.json && !findings.is_empty() {
                        progress.suspend(|| findings.iter().try_for_each(show))?;
                    }
                    found.extend(findings);
                }
                Err(error) => {
                    has_failed = true;
                    progress.suspend(|| terminal::complain(&format!("{error:#}")));
                }
            }
        }
        drop(progress);
        if self.json {
            say!("{}", serde_json::to_string_pretty(&found)?);
        } else if !self.redact {
            say!("{} in {}.", count(found.len(), "finding"), count(inputs, "input"));
        }
        Ok(ExitCode::from(if has_failed {
            crate::terminal::FAILED
        } else {
            u8::from(!found.is_empty())
        }))
    }

    /// Scans the servers of the config instead, if it has any and no input was named.
    fn survey(&self, setup: &Setup) -> Result<Option<ExitCode>> {
        let Some(path) = setup
            .config
            .as_deref()
            .filter(|_| self.paths.is_empty() && !self.tools && !self.redact)
        else {
            return Ok(None);
        };
        let file = ClientFile::read(&std::path::absolute(path)?)?;
        if file.entries().is_empty() {
            return Ok(None);
        }
        // A client's file says nothing of rules, so the user's own config does.
        let rules =
            Guard::serving_remote_hooks(Config::load(path).or_else(|_| Config::discover(None))?)?;
        super::survey::run(&file, rules.config(), self.json).map(Some)
    }

    fn scan(&self, guard: &Guard, path: &Path) -> Result<Vec<Located>> {
        let name = path.display().to_string();
        let mut bytes = Vec::new();
        let read = match name.as_str() {
            "-" => std::io::stdin().read_to_end(&mut bytes),
            _ => std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)),
        };
        read.with_context(|| format!("cannot read {name}"))?;
        let bytes = without_utf_16(bytes);
        let text = as_text(&bytes);
        if self.redact {
            std::io::Write::write_all(
                &mut std::io::stdout(),
                &spliced(&bytes, &guard.redactions(&text)),
            )?;
            return Ok(Vec::new());
        }
        let start = bytes.len() - without_bom(&bytes).len();
        let located = |(place, finding)| Located { path: name.clone(), place, finding };
        if self.tools {
            let in_tool = |(tool, finding)| (Place::Tool { tool }, finding);
            let findings = guard.scan_tools(&text[start..]).with_context(|| name.clone())?;
            return Ok(findings.into_iter().map(in_tool).map(located).collect());
        }
        let (mut at, mut line, mut column) = (start, 1, 1);
        let in_text = |finding: Finding| {
            let passed = text.get(at..finding.start).unwrap_or_default();
            at += passed.len();
            for character in passed.chars() {
                (line, column) = if character == '\n' { (line + 1, 1) } else { (line, column + 1) };
            }
            (Place::Text { line, column }, finding)
        };
        let mut findings = guard.scan(&text);
        let strays = guard.strays(&text, Some(path), None, SystemTime::now())?;
        findings.extend(strays.iter().filter_map(stray_finding));
        findings.sort_by_key(|finding| finding.start);
        Ok(findings.into_iter().map(in_text).map(located).collect())
    }
}

/// UTF-16 has to be converted. In anything else, offsets and what is not masked stay as they are.
pub(super) fn without_utf_16(bytes: Vec<u8>) -> Vec<u8> {
    match Encoding::for_bom(&bytes) {
        Some((encoding, _)) if encoding != UTF_8 => encoding.decode(&bytes).0.into_owned().into(),
        _ => bytes,
    }
}

/// Nothing for a placeholder without a stored value, which may be meant as it stands.
fn stray_finding(stray: &Stray) -> Option<Finding> {
    let (rule, reason) = match stray.kind {
        StrayKind::Unknown => return None,
        StrayKind::Notice => (
            "stray-notice",
            "a notice that Callward added for the model; `callward restore` removes it",
        ),
        _ => (
            "stray-placeholder",
            "a placeholder where a secret should be; `callward restore` puts the secret back",
        ),
    };
    Some(Finding {
        kind: Kind::Secret,
        rule: rule.into(),
        start: stray.span.start,
        end: stray.span.end,
        level: callward::Level::Flag,
        reason: reason.into(),
        pointer: None,
        is_sure: false,
    })
}

/// `path`, or if it is a folder, the files under it but for git's own.
pub(super) fn files(path: &Path) -> Box<dyn Iterator<Item = Result<PathBuf>>> {
    if !path.is_dir() {
        return Box::new(std::iter::once(Ok(path.into())));
    }
    let entries = walkdir::WalkDir::new(path).sort_by_file_name().into_iter();
    let entries = entries.filter_entry(|entry| entry.depth() == 0 || entry.file_name() != ".git");
    let files =
        entries.filter(|entry| entry.as_ref().map_or(true, |entry| entry.file_type().is_file()));
    Box::new(files.map(|entry| Ok(entry?.into_path())))
}

fn show(Located { path, place, finding }: &Located) -> Result<()> {
    let place = match place {
        Place::Text { line, column } => format!("{path}:{line}:{column}"),
        Place::Tool { tool } => {
            format!("{path}: {tool} {}", finding.pointer.as_deref().unwrap_or_default())
        }
    };
    let (colour, kind) = match finding.kind {
        Kind::Injection => (YELLOW, format!("injection ({})", finding.level.as_str())),
        other => (RED, other.as_str().into()),
    };
    let (place, rule, reason) =
        (printable(&place), printable(&finding.rule), printable(&finding.reason));
    say!("{BOLD}{place}{BOLD:#}: {colour}{kind}{colour:#} {rule} {DIM}{reason}{DIM:#}");
    Ok(())
}
