//! `callward audit`

use std::collections::BTreeMap;
use std::io::{BufWriter, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use callward::Guard;
use callward::audit::{Fault, Query, Record};
use callward::hosting::printable;
use jiff::{Span, Timestamp, ZonedDateTime, civil, tz::TimeZone};

use crate::setup::Setup;
use crate::terminal::{self, BOLD, DIM, RED, YELLOW, count, say};

/// Show what your agents did and what Callward did about it, or check that this log was not edited
#[derive(clap::Args)]
pub struct Audit {
    #[command(flatten)]
    filter: Filter,
    /// Go on printing records as they are written
    #[arg(short, long)]
    follow: bool,
    /// Print counts instead of records
    #[arg(long, conflicts_with = "follow")]
    summary: bool,
    /// Print JSON: each record as a line, or the summary as an object
    #[arg(long)]
    json: bool,
    #[command(subcommand)]
    verify: Option<Verify>,
}

#[derive(clap::Subcommand)]
enum Verify {
    /// Find records that were edited, removed or reordered. Exits with 1 if there are any
    Verify,
}

#[derive(clap::Args)]
pub struct Filter {
    /// From this time on: an age such as 30m or 7d, a date, or a timestamp
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<String>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<String>,
    /// The name of a server
    #[arg(long, value_name = "GLOB")]
    server: Option<String>,
    /// The name of a tool or prompt, or a resource's URI
    #[arg(long, value_name = "GLOB")]
    tool: Option<String>,
    /// The user for whom the call was made. On your own machine that is always `local`
    #[arg(long, value_name = "GLOB")]
    principal: Option<String>,
    /// Such as ok, error, flagged, refused, withheld or cancelled
    #[arg(long, value_name = "GLOB")]
    outcome: Option<String>,
    /// A rule that decided or found something
    #[arg(long, value_name = "GLOB")]
    rule: Option<String>,
    /// Such as call, result, refused or pinned
    #[arg(long, value_name = "GLOB")]
    event: Option<String>,
}

/// A time as records write it, so that texts compare as times do.
fn time(text: &str) -> Result<String> {
    let ago = || ZonedDateTime::now().checked_sub(text.parse::<Span>().ok()?.abs()).ok();
    let local = || text.parse::<civil::DateTime>().ok()?.to_zoned_datetime(TimeZone::system()).ok();
    let time = text
        .parse::<Timestamp>()
        .ok()
        .or_else(|| ago().or_else(local).map(|time| time.timestamp()));
    Ok(format!("{:.3}", time.context("expected an age such as 30m or 7d, a date, or a timestamp")?))
}

impl Filter {
    pub fn into_query(self) -> Query {
        let Self { since, until, server, tool, principal, outcome, rule, event } = self;
        Query { since, until, server, tool, principal, outcome, rule, event }
    }
}

impl Audit {
    pub fn run(self, setup: &Setup) -> Result<ExitCode> {
        let guard = setup.guard()?;
        let Some(place) = guard.audit_place() else {
            bail!("state is kept in memory, so there is no audit log")
        };
        if self.verify.is_some() {
            return verify(&guard);
        }
        let is_coloured =
            anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never;
        let mut out = BufWriter::with_capacity(
            1 << 16,
            anstream::AutoStream::always(std::io::stdout().lock()),
        );
        let query = self.filter.into_query();
        let mut summary = Summary::default();
        let mut is_empty = true;
        let mut take = |line: &[u8], out: &mut dyn Write| {
            let Some(record) = Record::parse(line).filter(|record| query.matches(record)) else {
                return Ok(());
            };
            is_empty = false;
            if self.summary {
                summary.add(&record);
                Ok(())
            } else if self.json {
                writeln!(out, "{}", record.line())
            } else {
                show(&record, is_coloured, out)
            }
        };
        if self.follow {
            follow(&guard, |lines| {
                lines.iter().try_for_each(|line| take(line.as_bytes(), &mut out))?;
                out.flush()
            })?;
        }
        let progress = self.summary.then(|| crate::terminal::progress("Reading the log"));
        guard.read_audit(|line, _| anyhow::Ok(take(line, &mut out)?))?;
        drop(progress);
        out.flush()?;
        drop(out);
        if self.summary {
            summary.print(self.json)?;
        } else if is_empty && std::io::stdout().is_terminal() {
            terminal::complain(&format!("no such record is in {place}"));
        }
        Ok(ExitCode::SUCCESS)
    }
}

pub fn show(record: &Record, is_coloured: bool, out: &mut dyn Write) -> std::io::Result<()> {
    let text = |key| printable(record.text(key).unwrap_or_default());
    let what = match (record.text("event").unwrap_or_default(), record.text("outcome")) {
        ("approval_requested", _) => "asked",
        ("approval_answered", Some("no")) => "denied",
        ("approval_answered", _) => "approved",
        (event, outcome) => outcome.unwrap_or(event).trim_start_matches("definition_"),
    };
    let (colour, dim) = match what {
        _ if !is_coloured => Default::default(),
        "refused" | "withheld" | "dropped" | "hook_failed" => (RED, DIM),
        "ok" | "call" | "pinned" => (Default::default(), DIM),
        _ => (YELLOW, DIM),
    };
    let subject = printable(record.subject().or(record.text("method")).unwrap_or_default());
    let (time, id, server, what) = (text("ts"), text("id"), text("server"), printable(what));
    write!(out, "{dim}{time} {id:15}{dim:#} {colour}{what:9}{colour:#} {server} {subject}")?;
    if record.raw("monitor").is_some() {
        write!(out, " (monitor)")?;
    }
    for rule in record.rules() {
        write!(out, " {colour}[{}]{colour:#}", printable(rule))?;
    }
    let detail = record.text("reason").or(record.raw("arguments")).or(record.text("argumentsCut"));
    let detail = detail.unwrap_or_default();
    let (cut, more) =
        detail.char_indices().nth(160).map_or((detail, ""), |(at, _)| (&detail[..at], "…"));
    writeln!(out, " {dim}{}{more}{dim:#}", printable(cut))
}

/// Reads the log from its start, and then as it grows. It ends only with an error.
fn follow(guard: &Guard, mut each: impl FnMut(&[String]) -> std::io::Result<()>) -> Result<()> {
    let mut cursor = String::new();
    loop {
        let page = guard.audit_after(&cursor, 1000)?;
        each(&page.lines)?;
        cursor = page.cursor;
        if page.lines.is_empty() {
            std::thread::sleep(Duration::from_millis(200));
        }
    }
}

fn verify(guard: &Guard) -> Result<ExitCode> {
    let progress = crate::terminal::progress("Checking the log");
    let found = guard.verify_audit()?;
    drop(progress);
    for Fault { log, line, problem } in &found.faults {
        say!("{RED}{log}:{line}: {}{RED:#}", printable(problem));
    }
    say!(
        "{} in {}: {}.",
        count(found.records, "record"),
        count(found.chains, "chain"),
        count(found.fault_count, "fault")
    );
    if found.cut_short > 0 {
        say!(
            "Incomplete because Callward was killed or the disk was full, which is harmless: {}.",
            count(found.cut_short, "record")
        );
    }
    if found.headless > 0 {
        say!(
            "Checked only from their oldest remaining record, since older ones were deleted to make room: {}.",
            count(found.headless, "chain")
        );
    }
    Ok(ExitCode::from(u8::from(found.fault_count > 0)))
}

#[derive(Default, serde::Serialize)]
struct Summary {
    events: BTreeMap<String, usize>,
    outcomes: BTreeMap<String, usize>,
    /// By `server__tool`.
    calls: BTreeMap<String, usize>,
    refusals: BTreeMap<String, usize>,
    findings: BTreeMap<String, usize>,
}

impl Summary {
    fn add(&mut self, record: &Record) {
        let add = |counts: &mut BTreeMap<String, usize>, name: Option<&str>, more| {
            let Some(name) = name else { return };
            // Past this, names are those of a flood, and memory stays constant.
            let name =
                if counts.len() < 10_000 || counts.contains_key(name) { name } else { "(others)" };
            match counts.get_mut(name) {
                Some(count) => *count += more,
                None => drop(counts.insert(name.into(), more)),
            }
        };
        let event = record.text("event");
        add(&mut self.events, event, 1);
        add(&mut self.outcomes, record.text("outcome"), 1);
        if let (Some("call"), Some(server), Some(name)) =
            (event, record.text("server"), record.subject())
        {
            add(&mut self.calls, Some(&[server, "__", name].concat()), 1);
        }
        add(&mut self.refusals, record.text("rule").filter(|_| event == Some("refused")), 1);
        record.findings().for_each(|tally| add(&mut self.findings, Some(tally.rule), tally.count));
    }

    fn print(&self, as_json: bool) -> Result<()> {
        if as_json {
            say!("{}", serde_json::to_string_pretty(self)?);
            return Ok(());
        }
        let Self { events, outcomes, calls, refusals, findings } = self;
        let tables = [
            ("Events", events),
            ("Outcomes", outcomes),
            ("Calls", calls),
            ("Refusals", refusals),
            ("Findings", findings),
        ];
        for (title, counts) in tables {
            let mut rows: Vec<_> = counts.iter().collect();
            rows.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
            say!("{BOLD}{title}{BOLD:#}{}", if rows.is_empty() { ": none" } else { "" });
            for (name, count) in rows {
                say!("{count:9}  {}", printable(name));
            }
        }
        Ok(())
    }
}
