//! `callward state`

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use callward::{Config, Guard, Moved};

use crate::setup::Setup;
use crate::terminal::{self, count, say};

/// Move Callward's stored data to Redis, or go on after Redis has lost it
#[derive(clap::Args)]
pub struct State {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Copy a state folder into an empty Redis. First stop every Callward that uses the folder
    Move {
        /// The state folder to copy [default: the one that the config uses]
        #[arg(long, value_name = "FOLDER")]
        from: Option<PathBuf>,
        /// The Redis URL to copy it to [default: the config's `state`]
        #[arg(long, value_name = "URL")]
        to: Option<String>,
    },
    /// Let calls through again after Redis has lost its data. Every tool is then trusted as new
    Accept {
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
}

impl State {
    pub fn run(self, setup: &Setup) -> Result<ExitCode> {
        let guard = setup.guard()?;
        match self.action {
            Action::Move { from, to } => move_state(&guard, from, to),
            Action::Accept { yes } => accept(&guard, yes),
        }
    }
}

fn move_state(guard: &Guard, from: Option<PathBuf>, to: Option<String>) -> Result<ExitCode> {
    let with_state =
        |state| Guard::serving_remote_hooks(Config { state, ..guard.config().clone() });
    let from = from.or_else(|| guard.state_folder().map(Into::into));
    let from = std::path::absolute(from.context("name the folder with --from")?)?;
    let source = with_state(Some(from.into()))?;
    let target = with_state(to.map(Into::into).or_else(|| guard.config().state.clone()))?;
    ensure!(target.is_state_remote(), "name a Redis URL with --to, or as the config's `state`");
    let progress = terminal::progress("Moving the state");
    let Moved { pins, records, rows, counters } = source.move_state(&target, SystemTime::now())?;
    drop(progress);
    say!(
        "{} now holds {}, {}, {} and {}. {} is left as it was.",
        target.state_place(),
        count(pins, "pin"),
        count(records, "audit record"),
        count(rows, "row"),
        count(counters, "counter"),
        source.state_place(),
    );
    if !guard.is_state_remote() {
        say!("Set the config's `state` to that URL.");
    }
    let Config { pinning, audit, .. } = guard.config();
    for (key, file) in [("pinning.pinFile", &pinning.pin_file), ("audit.file", &audit.file)] {
        if file.is_some() {
            say!("Take `{key}` out of the config, or guards will go on using that file.");
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn accept(guard: &Guard, is_confirmed: bool) -> Result<ExitCode> {
    ensure!(guard.is_state_remote(), "the config's `state` is not a Redis URL");
    say!(
        "Callward will go on with what {} contains now. A tool of which it has no record there will be trusted as new, even if it has changed.",
        guard.state_place()
    );
    if !is_confirmed {
        terminal::require_person("--yes accepts it")?;
        if terminal::ask("Accept it? [y/N]")? != 'y' {
            return Ok(ExitCode::FAILURE);
        }
    }
    guard.accept_state(SystemTime::now())?;
    say!("Accepted.");
    Ok(ExitCode::SUCCESS)
}
