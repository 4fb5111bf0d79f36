//! `callward check`

use std::process::ExitCode;

use anyhow::Result;
use callward::Config;

use crate::remote_hooks::RemoteHooks;
use crate::setup::Setup;
use crate::terminal::{count, say};

/// Validate the config and the state
#[derive(clap::Args)]
pub struct Check {
    /// Print the config's JSON Schema instead
    #[arg(long)]
    schema: bool,
}

impl Check {
    pub fn run(self, setup: &Setup) -> Result<ExitCode> {
        if self.schema {
            say!("{}", Config::json_schema().trim_end());
            return Ok(ExitCode::SUCCESS);
        }
        let guard = setup.guard()?;
        let config = guard.config();
        RemoteHooks::start(config)?;
        let (rules, hooks) =
            (count(config.policy.rules.len(), "policy rule"), count(config.hooks.len(), "hook"));
        match &config.file {
            Some(file) => say!("{} is valid: {rules}, {hooks}.", file.display()),
            None => say!("There is no config, so the defaults hold. `callward init` writes one."),
        }
        guard.check_state()?;
        let place =
            guard.state_folder().map_or("memory".into(), |folder| folder.display().to_string());
        say!("The state in {place} is usable.");
        let waiting = guard.changes(None)?.len();
        if waiting > 0 {
            say!("Awaiting `callward review`: {}.", count(waiting, "definition"));
        }
        Ok(ExitCode::SUCCESS)
    }
}
