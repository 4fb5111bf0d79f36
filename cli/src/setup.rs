//! The options that every command shares, and the guard that they lead to.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use callward::{Config, Guard};
use indexmap::IndexMap;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};

use crate::guardian::{GuardianConfig, is_guardians};

#[derive(clap::Args)]
pub struct Setup {
    /// The config file [default: CALLWARD_CONFIG, else the user's own]
    #[arg(short, long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl Setup {
    pub fn config(&self) -> Result<Config> {
        let named = Config::named_file(self.config.as_deref());
        Ok(named.map_or_else(|| Config::discover(None), |file| load(&file))?)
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
