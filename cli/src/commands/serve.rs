//! `callward serve`

use std::process::ExitCode;

use anyhow::Result;
use callward::Guard;

use crate::serve::{self, civic};
use crate::setup::Setup;

/// Serve the config's servers over HTTP at /NAME/mcp, with drift checks and an admin page
#[derive(clap::Args)]
pub struct Serve {
    /// The address and port [default: `serve.listen` in the config, else 127.0.0.1:8000]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
}

impl Serve {
    pub fn run(self, setup: &Setup) -> Result<ExitCode> {
        let mut config = setup.config()?;
        let alias = civic::apply_environment(&mut config)?;
        config.serve.listen = self.listen.unwrap_or(config.serve.listen);
        serve::run(&Guard::serving_remote_hooks(config)?, alias).map(|()| ExitCode::SUCCESS)
    }
}
