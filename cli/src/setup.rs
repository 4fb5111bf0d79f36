//! The options that every command shares, and the guard that they lead to.

use std::path::PathBuf;

use anyhow::Result;
use callward::{Config, Guard};

#[derive(clap::Args)]
pub struct Setup {
    /// The config file [default: CALLWARD_CONFIG, else the user's own]
    #[arg(short, long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl Setup {
    pub fn config(&self) -> Result<Config> {
        Ok(Config::discover(self.config.as_deref())?)
    }

    pub fn guard(&self) -> Result<Guard> {
        Ok(Guard::serving_remote_hooks(self.config()?)?)
    }
}

/// [`callward::config::expand`], with the command's kind of error.
pub fn expand(text: &str, place: &str) -> Result<String> {
    Ok(callward::config::expand(text, place)?)
}
