//! `callward hook`

use std::io::{Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use callward::Guard;
use callward::hosting::without_bom;
use callward_wire::json::Json;

use crate::agents::{Answer, Event, Judge, Verdict};
use crate::clients::Agent;
use crate::setup::Setup;

/// The config's `limits` then apply to the arguments and the result inside the event.
const MOST_BYTES: u64 = 1 << 30;
const MOST_DEPTH: usize = 1024;

/// Check one call to a coding agent's built-in tool. Clients run this after `wrap`; you do not need to
#[derive(clap::Args)]
pub struct Hook {
    /// The client that sends the call on standard input
    #[arg(long)]
    client: Agent,
}

impl Hook {
    /// An error ends the process with the status 2, which clients take for a refusal.
    pub fn run(self, setup: &Setup) -> Result<ExitCode> {
        let mut input = Vec::new();
        std::io::stdin().take(MOST_BYTES).read_to_end(&mut input)?;
        let payload = Json::from_bytes(without_bom(&input), MOST_DEPTH);
        let payload = payload.context("the event on standard input cannot be read")?;
        let answer = match Event::read(self.client, payload.root()) {
            Some(event) => Answer::new(&event, verdict(setup, &event)),
            None => Answer::nothing(),
        };
        match answer {
            Answer::Output(json) => std::io::stdout().write_all((json + "\n").as_bytes())?,
            Answer::Block(reason) => {
                writeln!(std::io::stderr(), "{reason}")?;
                return Ok(ExitCode::from(crate::terminal::FAILED));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Most clients go on when a hook fails, so every failure has to become a refusal here.
fn verdict(setup: &Setup, event: &Event) -> Verdict {
    let judge = || {
        let mut config = setup.config()?;
        // That limit is for servers. An agent reads files faster, and `perTool` can still limit it.
        config.rate_limit.per_minute = 0.0;
        let guard = Guard::serving_remote_hooks(config)?;
        crate::notify::start(&guard);
        Judge { guard: &guard, event }.verdict()
    };
    let outcome = catch_unwind(AssertUnwindSafe(judge));
    let outcome =
        outcome.unwrap_or_else(|_| Err(anyhow!("Callward has run into a bug of its own")));
    outcome.unwrap_or_else(|error| Verdict::Refuse(format!("Callward refused this: {error:#}.")))
}
