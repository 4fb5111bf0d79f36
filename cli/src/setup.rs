//! The options that every command shares, and the guard that they lead to.

use std::path::PathBuf;

use anyhow::{Context, Result};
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

/// `text` with the value of each `${NAME}`. `place` is its key path in the config.
pub fn expand(text: &str, place: &str) -> Result<String> {
    let mut pieces = text.split("${");
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        match piece.split_once('}').filter(|(name, _)| !name.is_empty() && is_name(name)) {
            Some((name, rest)) => {
                let unset = || format!("{place}: the environment variable {name} is not set");
                expanded.extend([&std::env::var(name).ok().with_context(unset)?, rest]);
            }
            None => expanded.extend(["${", piece]),
        }
    }
    Ok(expanded)
}
