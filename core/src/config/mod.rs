//! The configuration, which is the same on every surface.

mod access;
mod documents;
mod hooks;
mod serve;
mod servers;
mod services;
mod state;
mod storage;
mod telemetry;

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::json::DEPTH_CEILING;

pub use crate::glob::Globs;
pub use access::*;
pub use callward_scan::config::*;
pub use documents::Documents;
pub use hooks::*;
pub use serve::*;
pub use servers::*;
pub use services::*;
pub use state::*;
pub use storage::*;
pub use telemetry::*;

/// Callward's configuration. Every key is optional.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    /// Where editors find this schema.
    #[serde(rename = "$schema")]
    pub schema: Option<String>,
    /// The servers that the `callward` command starts or connects to, by name.
    pub servers: IndexMap<String, Server>,
    pub mode: Mode,
    pub policy: Policy,
    pub flow: Flow,
    pub redaction: Redaction,
    pub documents: Documents,
    pub injection: Injection,
    pub pinning: Pinning,
    pub rate_limit: RateLimit,
    pub approval: Approval,
    /// Requests pass these in order, and results in reverse.
    pub hooks: Vec<Hook>,
    pub audit: Audit,
    pub gateway: Gateway,
    pub serve: Serve,
    pub metrics: Option<Metrics>,
    pub traces: Option<Traces>,
    /// Remote servers that `callward serve` stores at start, as if added on the admin page.
    pub services: Vec<NewService>,
    pub polling: Polling,
    pub drift: Drift,
    pub admin: Admin,
    pub limits: Limits,
    /// A folder, `memory`, or a `redis://` or `rediss://` URL, in which `${NAME}` stands for an
    /// environment variable. If absent: `CALLWARD_HOME`, else the platform's state folder.
    pub state: Option<State>,
    pub redis: Redis,
    /// The least important events to report.
    pub log_level: LogLevel,
    /// The file that this was read from.
    #[serde(skip)]
    pub file: Option<PathBuf>,
}

/// Past a limit, a message is refused.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Limits {
    /// The size of one message, at most 1 GiB.
    pub max_message_bytes: usize,
    /// The nesting of one message, from 8 to 1024.
    pub max_depth: usize,
    /// Requests of one connection that await an answer.
    pub max_open_requests: usize,
    /// Masked values kept in memory for each server and principal.
    pub max_masked_values: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_message_bytes: 64 << 20,
            max_depth: 512,
            max_open_requests: 10_000,
            max_masked_values: 10_000,
        }
    }
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Debug,
    #[default]
    Info,
    Warn,
    Error,
    Silent,
}

impl LogLevel {
    pub fn as_str(self) -> &'static str {
        ["debug", "info", "warn", "error", "silent"][self as usize]
    }
}

impl Config {
    /// Reads JSON with comments. `name` stands for the text in errors.
    pub fn parse(name: &str, text: &str) -> Result<Self, Error> {
        parse_jsonc(name, text)
    }

    /// Reads a file. Relative paths in it start at its folder.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let name = path.display().to_string();
        let unreadable = |error: std::io::Error| Error::config(&name, error);
        let mut config = Self::parse(&name, &std::fs::read_to_string(path).map_err(unreadable)?)?;
        config.file = Some(std::path::absolute(path).map_err(unreadable)?);
        Ok(config)
    }

    /// Reads `given`, else `CALLWARD_CONFIG`, else the user's file if there is one. The working
    /// directory is never searched: a cloned repository must not loosen the guard.
    pub fn discover(given: Option<&Path>) -> Result<Self, Error> {
        let named = Self::named_file(given);
        let user = || Self::user_file().filter(|path| !matches!(path.try_exists(), Ok(false)));
        named.or_else(user).map_or_else(|| Ok(Self::default()), |path| Self::load(&path))
    }

    /// `given`, else the file that `CALLWARD_CONFIG` names.
    pub fn named_file(given: Option<&Path>) -> Option<PathBuf> {
        given.map(Path::to_owned).or_else(|| path_variable("CALLWARD_CONFIG"))
    }

    /// Where the user's own config belongs.
    pub fn user_file() -> Option<PathBuf> {
        Some(dirs::config_dir()?.join("callward").join("config.json"))
    }

    /// `callward WORDS`, as a person has to type it to reach this config's state.
    pub fn command(&self, words: &str) -> String {
        let is_needed = self.state.is_some() || self.pinning.pin_file.is_some();
        format!("callward {words}{}", if is_needed { self.option() } else { String::new() })
    }

    /// The option that names this config, after a space; or nothing if it is found without one.
    pub fn option(&self) -> String {
        let file = self.file.as_ref().filter(|file| Some(*file) != Self::user_file().as_ref());
        match file.map(|file| file.to_string_lossy()) {
            None => String::new(),
            Some(file) if cfg!(windows) => format!(" --config \"{file}\""),
            Some(file) => format!(" --config '{}'", file.replace('\'', r"'\''")),
        }
    }

    /// The JSON Schema of a config file.
    pub fn json_schema() -> String {
        format!("{:#}\n", schemars::schema_for!(Self).as_value())
    }

    /// Makes every path absolute, so that a later change of directory moves nothing.
    pub(crate) fn anchor_paths(&mut self) {
        let folder = self.folder();
        let state = self.state.iter_mut().filter_map(State::folder_mut);
        let Redis { folder: own_folder, ca, certificate, key, .. } = &mut self.redis;
        let paths = state
            .chain([own_folder, ca, certificate, key].into_iter().flatten())
            .chain(&mut self.pinning.pin_file)
            .chain(&mut self.audit.file)
            .chain(self.serve.tls.iter_mut().flat_map(|tls| [&mut tls.certificate, &mut tls.key]))
            .chain(&mut self.redaction.rule_packs)
            .chain(self.servers.values_mut().flat_map(|server| &mut server.cwd));
        paths.for_each(|path| *path = folder.join(expand_home(path)));
    }

    /// Where relative paths start.
    pub(crate) fn folder(&self) -> PathBuf {
        let beside_file = self.file.as_deref().and_then(Path::parent).map(Path::to_owned);
        beside_file.or_else(|| std::env::current_dir().ok()).unwrap_or_default()
    }

    /// Checks what types cannot, apart from patterns, which are checked as they are compiled.
    pub(crate) fn validate(&self) -> Result<(), Error> {
        let Limits { max_message_bytes, max_depth, max_open_requests, max_masked_values } =
            self.limits;
        let ranges = [
            ("limits.maxMessageBytes", max_message_bytes, 256, 1 << 30),
            ("limits.maxDepth", max_depth, 8, DEPTH_CEILING),
            ("limits.maxOpenRequests", max_open_requests, 1, 1 << 24),
            ("limits.maxMaskedValues", max_masked_values, 2, 1 << 24),
            ("audit.maxBytes", self.audit.max_bytes, 4096, usize::MAX),
            ("audit.keepFiles", self.audit.keep_files, 1, 1000),
            ("serve.maxConnections", self.serve.max_connections, 1, 1 << 24),
            ("serve.maxSessions", self.serve.max_sessions, 1, 1 << 24),
            ("serve.maxProcesses", self.serve.max_processes, 1, 1 << 16),
            ("serve.sessionIdleMs", self.serve.session_idle_ms as usize, 100, u32::MAX as usize),
            (
                "serve.clientTimeoutMs",
                self.serve.client_timeout_ms as usize,
                100,
                u32::MAX as usize,
            ),
            ("redis.timeoutMs", self.redis.timeout_ms as usize, 100, 60_000),
        ];
        for (place, value, least, most) in ranges {
            if !(least..=most).contains(&value) {
                return Err(Error::config(place, format!("must be from {least} to {most}")));
            }
        }
        self.validate_services()?;
        self.redis.validate()?;
        let ratio = self.traces.as_ref().and_then(|traces| traces.sample_ratio);
        if ratio.is_some_and(|ratio| !(0.0..=1.0).contains(&ratio)) {
            return Err(Error::config("traces.sampleRatio", "must be from 0 to 1"));
        }
        self.servers.iter().try_for_each(|(name, server)| server.validate(name))
    }
}

/// `text` with the value of each `${NAME}`. `place` is its key path in the config.
pub fn expand(text: &str, place: &str) -> Result<String, Error> {
    expand_with(text, place, |value| value)
}

fn expand_with(text: &str, place: &str, quote: fn(String) -> String) -> Result<String, Error> {
    let mut pieces = text.split("${");
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        match piece.split_once('}').filter(|(name, _)| !name.is_empty() && is_name(name)) {
            Some((name, rest)) => {
                let unset =
                    |_| Error::config(place, format!("the environment variable {name} is not set"));
                expanded.extend([&quote(std::env::var(name).map_err(unset)?), rest]);
            }
            None => expanded.extend(["${", piece]),
        }
    }
    Ok(expanded)
}

/// The path in an environment variable, unless it is unset or empty.
pub(crate) fn path_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

pub(crate) fn expand_home(path: &Path) -> PathBuf {
    let in_home = path.strip_prefix("~").ok().and_then(|rest| Some(dirs::home_dir()?.join(rest)));
    in_home.unwrap_or_else(|| path.to_owned())
}

/// Parses JSON with comments. An error gives `name`, the line, the column and the key path.
pub(crate) fn parse_jsonc<T: serde::de::DeserializeOwned>(
    name: &str,
    text: &str,
) -> Result<T, Error> {
    Ok(callward_scan::jsonc::parse_jsonc(name, text)?)
}
