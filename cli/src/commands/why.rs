//! `callward why`

use std::process::ExitCode;
use std::time::SystemTime;

use anyhow::{Context, Result};
use callward::Guard;
use callward::audit::{Advice, Record};
use callward::hosting::printable;
use indexmap::IndexSet;
use memchr::memmem::Finder;

use crate::setup::Setup;
use crate::terminal::{BOLD, DIM, say};

/// Explain a refusal or any other event in the audit log, and show the smallest config change that allows it
#[derive(clap::Args)]
pub struct Why {
    /// The id of an event or an approval, as a refusal or `callward audit` gives it
    id: String,
}

impl Why {
    pub fn run(self, setup: &Setup) -> Result<ExitCode> {
        let guard = setup.guard()?;
        let lines = lines_about(&guard, &self.id)?;
        let records: Vec<_> = lines.iter().filter_map(|line| Record::parse(line)).collect();
        records.iter().try_for_each(describe)?;
        if let Some(id) = records.iter().find_map(Record::approval)
            && guard.held_calls(SystemTime::now())?.iter().any(|call| call.id == id)
        {
            say!("To allow this one call: callward approve {}", printable(id));
        }
        let advice: IndexSet<_> =
            records.iter().flat_map(|record| record.advice(guard.config())).collect();
        for Advice { text, config } in &advice {
            say!("{}", printable(text));
            for line in config.iter().flat_map(|config| config.lines()) {
                say!("  {}", printable(line));
            }
        }
        if advice.iter().any(|it| it.config.is_some()) {
            say!("After you change the config, restart the client. Only `serve` rereads it.");
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The records that have this id, or are about the call or approval that has. There is at least one.
pub(super) fn lines_about(guard: &Guard, id: &str) -> Result<Vec<Vec<u8>>> {
    let quoted = format!("\"{id}\"");
    let (finder, mut lines) = (Finder::new(&quoted), Vec::new());
    let progress = crate::terminal::progress("Reading the log");
    guard.read_audit(|line, _| {
        let is_about = |record: Record| {
            [record.text("id"), record.text("call"), record.approval()].contains(&Some(id))
        };
        if finder.find(line).is_some()
            && Record::parse(line).is_some_and(is_about)
            && lines.len() < 20
        {
            lines.push(line.to_vec());
        }
        anyhow::Ok(())
    })?;
    drop(progress);
    lines.first().with_context(|| {
        format!("the audit log has no event {id}; if Callward runs with a --config, give the same one here")
    })?;
    Ok(lines)
}

fn describe(record: &Record) -> Result<()> {
    let text = |key| printable(record.text(key).unwrap_or_default());
    let what = match (record.text("event").unwrap_or_default(), record.text("outcome")) {
        ("call", _) => "The request was passed on".into(),
        ("result", Some("cancelled")) => "The request was cancelled".into(),
        ("result", _) => format!("The answer was passed on ({})", text("outcome")),
        ("refused", _) if record.raw("monitor").is_some() => {
            "This would have been refused, but the config's `mode` is `monitor`".into()
        }
        ("refused", Some("withheld")) => "The answer was withheld".into(),
        ("refused", _) => "The request was refused".into(),
        ("approval_requested", _) => "A person was asked for approval".into(),
        ("approval_answered", _) => format!("A person answered in a terminal: {}", text("outcome")),
        (other, _) => printable(other).replace('_', " "),
    };
    say!("{BOLD}{what}{BOLD:#} {DIM}{} {}{DIM:#}", text("ts"), text("id"));
    let keys =
        ["server", "principal", "method", "tool", "prompt", "resource", "name", "rule", "reason"];
    let texts = keys.into_iter().filter_map(|key| Some((key, record.text(key)?)));
    let values = ["approved", "arguments", "argumentsCut", "fields"]
        .into_iter()
        .filter_map(|key| Some((key, record.raw(key)?)));
    for (key, value) in texts.filter(|pair| *pair != ("principal", callward::LOCAL)).chain(values) {
        say!("  {DIM}{key:10}{DIM:#} {}", printable(value));
    }
    for found in record.findings() {
        say!(
            "  {DIM}{:10}{DIM:#} {} × {} ({})",
            "found",
            found.count,
            printable(found.rule),
            printable(found.kind)
        );
    }
    say!();
    Ok(())
}
