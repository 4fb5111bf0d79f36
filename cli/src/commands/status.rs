//! `callward status`

use std::process::ExitCode;

use anyhow::Result;
use callward::hosting::printable;

use crate::setup::Setup;
use crate::status::{self, Client, Counts};
use crate::terminal::{BOLD, GREEN, YELLOW, count, say};

/// Show what is guarded, and what needs you. Exits with 1 if anything does
#[derive(clap::Args)]
pub struct Status {
    /// Print it as JSON
    #[arg(long)]
    json: bool,
    /// Do not expect hooks in coding agents, as after `wrap --servers-only`
    #[arg(long)]
    servers_only: bool,
}

impl Status {
    pub fn run(self, setup: &Setup) -> Result<ExitCode> {
        let status = status::Status::find(setup, !self.servers_only);
        if self.json {
            say!("{}", serde_json::to_string_pretty(&status)?);
        } else {
            show(&status)?;
        }
        Ok(ExitCode::from(u8::from(!status.problems.is_empty())))
    }
}

fn show(status: &status::Status) -> Result<()> {
    say!("{BOLD}{:16}{:20}Hooks for its own tools{BOLD:#}", "Client", "Servers guarded");
    for Client { name, guarded, unguarded, hooks } in &status.clients {
        let servers = format!("{} of {}", guarded.len(), guarded.len() + unguarded.len());
        let colour = |is_good| if is_good { GREEN } else { YELLOW };
        let (first, second) =
            (colour(unguarded.is_empty()), colour(hooks.is_none_or(|it| it == "on")));
        say!("{name:16}{first}{servers:20}{first:#}{second}{}{second:#}", hooks.unwrap_or("-"));
    }
    let Counts { calls, refused, masked, injections } = status.today;
    say!(
        "\nToday: {}, {refused} refused, {} masked, {} flagged.\n",
        count(calls, "call"),
        count(masked, "value"),
        count(injections, "injection")
    );
    for problem in &status.problems {
        say!("{YELLOW}!{YELLOW:#} {}", printable(problem));
    }
    if status.problems.is_empty() {
        say!("{GREEN}Nothing needs your attention.{GREEN:#}");
    }
    Ok(())
}
