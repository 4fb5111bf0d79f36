//! `callward run`

use std::process::ExitCode;

use anyhow::Result;
use callward::SessionOptions;

use crate::relay;
use crate::selection::Selection;
use crate::setup::Setup;
use crate::telemetry::{Telemetry, Transport};

/// Guard one server, or all of the config's as one, for the client on standard input and output
#[derive(clap::Args, Default)]
pub struct Run {
    /// The client's name. Guards that have the same one share what flow rules have seen
    #[arg(long, value_name = "ID")]
    client: Option<String>,
    #[command(flatten)]
    server: Selection,
}

impl Run {
    pub fn run(self, setup: &Setup) -> Result<ExitCode> {
        if self.server.is_empty() {
            return crate::gateway::run(setup, self.client);
        }
        let guard = setup.guard()?;
        let (server, target) = self.server.choose(&guard)?;
        let options =
            SessionOptions { client: self.client, ..self.server.session_options(&server, &target) };
        crate::notify::start(&guard);
        let _telemetry = Telemetry::start(&guard, Transport::Pipe)?;
        relay::over_stdio(&guard, guard.session(options)?, &target)
    }
}
