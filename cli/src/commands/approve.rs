//! `callward approve` and `callward deny`

use std::collections::HashSet;
use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use callward::hosting::printable;
use callward::{Decision, Guard, HeldCall};

use crate::setup::Setup;
use crate::terminal::{self, BOLD, DIM, YELLOW, say};

/// Allow a call that needs your approval. Without an id, list such calls and watch for more
#[derive(clap::Args)]
pub struct Approve {
    /// The id that a refusal or a prompt gave
    id: Option<String>,
    /// Approve the call that is shown, without asking
    #[arg(short, long, requires = "id")]
    yes: bool,
    /// With --yes, also allow later calls of that tool, until the server or the client restarts
    #[arg(long, requires = "yes")]
    connection: bool,
    /// Your name, for the log. A rule that needs someone other than the caller requires it
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Print the waiting calls as JSON, and answer none
    #[arg(long, conflicts_with = "id")]
    json: bool,
}

/// Refuse a call that needs your approval
#[derive(clap::Args)]
pub struct Deny {
    /// The id that a refusal or a prompt gave
    id: String,
}

impl Approve {
    pub fn run(self, setup: &Setup) -> Result<ExitCode> {
        let guard = setup.guard()?;
        let Some(id) = self.id else {
            match (self.json, std::io::stdin().is_terminal()) {
                (true, _) => {
                    say!("{}", serde_json::to_string_pretty(&guard.held_calls(SystemTime::now())?)?)
                }
                (_, true) => watch(&guard, self.by.as_deref())?,
                (_, false) => list(&guard)?,
            }
            return Ok(ExitCode::SUCCESS);
        };
        let call = find(&guard, &id)?;
        let decision = match (self.yes, self.connection) {
            (true, true) => Some(Decision::Connection),
            (true, false) => Some(Decision::Once),
            _ => {
                terminal::require_person("nothing was approved; --yes approves what was shown")?;
                choose(&call)?.flatten()
            }
        };
        answer(&guard, &call, decision, self.by.as_deref())?;
        Ok(ExitCode::from(u8::from(decision.is_none_or(|decision| decision == Decision::No))))
    }
}

impl Deny {
    pub fn run(self, setup: &Setup) -> Result<ExitCode> {
        let guard = setup.guard()?;
        answer(&guard, &find(&guard, &self.id)?, Some(Decision::No), None)?;
        Ok(ExitCode::SUCCESS)
    }
}

fn find(guard: &Guard, id: &str) -> Result<HeldCall> {
    let missing = || {
        format!(
            "no call {id} awaits an answer; it may have expired. If Callward runs with a --config, give the same one here"
        )
    };
    let call = guard.held_call(id, SystemTime::now())?.with_context(missing)?;
    show(guard, &call)?;
    Ok(call)
}

fn list(guard: &Guard) -> Result<()> {
    let calls = guard.held_calls(SystemTime::now())?;
    if calls.is_empty() {
        say!("No call awaits an answer.");
    }
    calls.iter().try_for_each(|call| show(guard, call))
}

fn watch(guard: &Guard, by: Option<&str>) -> Result<()> {
    say!("{DIM}Watching for calls that need an answer. Ctrl-C ends this.{DIM:#}");
    let mut shown = HashSet::new();
    loop {
        let calls = guard.held_calls(SystemTime::now())?;
        let Some(call) = calls.iter().find(|call| shown.insert(call.id.clone())) else {
            std::thread::sleep(Duration::from_millis(250));
            continue;
        };
        show(guard, call)?;
        let Some(decision) = choose(call)? else { return Ok(()) };
        answer(guard, call, decision, by)
            .unwrap_or_else(|error| terminal::complain(&error.to_string()));
    }
}

fn show(
    guard: &Guard,
    HeldCall { id, server, principal, name, rule, reason, arguments, .. }: &HeldCall,
) -> Result<()> {
    let [id, server, principal, name, rule, reason] =
        [id, server, principal, name, rule, reason].map(|text| printable(text));
    let caller = if principal == callward::LOCAL {
        String::new()
    } else {
        format!(", called by {principal}")
    };
    say!("\n{BOLD}{id}{BOLD:#}  {BOLD}{name}{BOLD:#} on the server {server}{caller}");
    say!("  {YELLOW}Why: {reason}{YELLOW:#} {DIM}({rule}){DIM:#}");
    super::call_view::show(guard, arguments)
}

/// Nothing to quit; an inner nothing to leave the call waiting.
fn choose(call: &HeldCall) -> Result<Option<Option<Decision>>> {
    let lasting = if call.can_remember { " this [t]ool until its server restarts," } else { "" };
    // Long arguments may have pushed the name off the screen.
    let name = printable(&call.name);
    Ok(Some(
        match ask_afresh(&format!("Allow {name}? [y]es, once,{lasting} [n]o, Enter to skip:"))? {
            'y' => Some(Decision::Once),
            't' if call.can_remember => Some(Decision::Connection),
            'n' => Some(Decision::No),
            'q' => return Ok(None),
            _ => None,
        },
    ))
}

/// Asks, and ignores what was typed before: a `y` too many must not approve whatever comes next.
pub(super) fn ask_afresh(question: &str) -> Result<char> {
    #[cfg(unix)]
    rustix::termios::tcflush(std::io::stdin(), rustix::termios::QueueSelector::IFlush)?;
    terminal::ask(question)
}

fn answer(
    guard: &Guard,
    call: &HeldCall,
    decision: Option<Decision>,
    by: Option<&str>,
) -> Result<()> {
    match (decision, by) {
        (Some(decision), Some(by)) => {
            drop(guard.answer(&call.id, decision, by, SystemTime::now())?)
        }
        (Some(decision), None) => guard.decide(call, decision, SystemTime::now())?,
        (None, _) => {}
    }
    match decision {
        None => say!("Left waiting."),
        Some(Decision::No) => say!("Denied."),
        Some(_) => say!("Approved. If the call was refused, have the agent make it again."),
    }
    Ok(())
}
