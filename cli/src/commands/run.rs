//! `callward run`

use std::process::ExitCode;

use anyhow::Result;
use callward::SessionOptions;

use crate::relay;
use crate::selection::Selection;
use crate::setup::Setup;
use crate::telemetry::{Telemetry, Transport};

/// Start an MCP server behind Callward. A client runs this in place of the server's own command
#[derive(clap::Args, Default)]
pub struct Run {
    /// The client's name. Servers with the same one count as one agent, so an injection read from one makes calls to all need approval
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
