//! `callward serve`

use std::process::ExitCode;

use anyhow::Result;
use callward::Config;

use crate::serve::{self, civic};
use crate::setup::{self, Setup};

/// Offer the config's servers to a team over HTTP, each at /NAME/mcp and all together at /mcp, with an admin page
#[derive(clap::Args)]
pub struct Serve {
    /// The address and port [default: `serve.listen` in the config, else 127.0.0.1:8000]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
}

impl Serve {
    pub fn run(self, setup: &Setup) -> Result<ExitCode> {
        let complete = move |mut config: Config| -> Result<_> {
            let alias = civic::apply_environment(&mut config)?;
            config.serve.listen = self.listen.clone().unwrap_or(config.serve.listen);
            Ok((config, alias))
        };
        let (config, alias) = complete(setup.config()?)?;
        serve::run(config, alias, move |file| Ok(complete(setup::load(file)?)?.0))?;
        Ok(ExitCode::SUCCESS)
    }
}
