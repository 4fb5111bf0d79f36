//! The options that every command shares, and the guard that they lead to.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use callward::config::State;
use callward::{Config, Guard};
use indexmap::IndexMap;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};

use crate::guardian::{GuardianConfig, is_guardians};

#[derive(clap::Args)]
pub struct Setup {
    /// The config file [default: CALLWARD_CONFIG, else the user's own]
    #[arg(short, long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Where the user's own config is, for a client that hides the variables that say so
    #[arg(long, global = true, hide = true, value_name = "FILE")]
    default_config: Option<PathBuf>,
    /// The same for the state folder
    #[arg(long, global = true, hide = true, value_name = "FOLDER")]
    default_state: Option<PathBuf>,
}

impl Setup {
    pub fn config(&self) -> Result<Config> {
        let named = Config::named_file(self.config.as_deref());
        let default = || self.default_config.clone().filter(|file| file.exists());
        let mut config = match named.or_else(default) {
            Some(file) => load(&file)?,
            None => Config::discover(None)?,
        };
        if config.state.is_none() {
            config.state = self.default_state.clone().map(State::from);
        }
        Ok(config)
    }

    /// The options with which a guard that a client starts finds the same config and state as
    /// `guard`. Clients pass on little of the environment, or were started with another.
    pub fn options_for_clients(&self, guard: &Guard) -> Vec<String> {
        let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let (config, mut options) = (guard.config(), Vec::new());
        if Config::named_file(self.config.as_deref()).is_some() {
            options.push(("--config", config.file.clone()));
        } else if is_set("XDG_CONFIG_HOME") {
            options.push(("--default-config", Config::user_file()));
        }
        let is_moved = is_set("CALLWARD_HOME") || is_set("XDG_STATE_HOME");
        if is_moved && config.state.is_none() && !guard.is_state_remote() {
            options.push(("--default-state", guard.state_folder().map(Path::to_owned)));
        }
        let words = options.into_iter().filter_map(|(option, path)| {
            Some([option.to_owned(), path?.to_string_lossy().into_owned()])
        });
        words.flatten().collect()
    }

    pub fn guard(&self) -> Result<Guard> {
        Ok(Guard::serving_remote_hooks(self.config()?)?)
    }
}

/// Reads a config of ours, or MCP Guardian's.
pub fn load(file: &Path) -> Result<Config, callward::Error> {
    if is_guardians(file) { GuardianConfig::read(file)?.config() } else { Config::load(file) }
}

/// [`callward::config::expand`], with the command's kind of error.
pub fn expand(text: &str, place: &str) -> Result<String> {
    Ok(callward::config::expand(text, place)?)
}

/// The headers of a request with a JSON body, and those at `place` in the config.
pub fn json_headers(configured: &IndexMap<String, String>, place: &str) -> Result<HeaderMap> {
    let mut headers =
        HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    for (name, value) in configured {
        let place = format!("{place}.{name}");
        let value = HeaderValue::try_from(expand(value, &place)?).context(place.clone())?;
        headers.insert(HeaderName::try_from(name).context(place)?, value);
    }
    Ok(headers)
}
