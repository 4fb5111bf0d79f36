//! The entry point: builds a guard, starts sessions, and scans text. What a person does with the
//! guard's state is in `guard_admin.rs`.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crate::config::{Config, Hook};
use crate::detect::Source;
use crate::json::Json;
use crate::observe::{Observations, Observer};
use crate::offsets::Unit;
use crate::scan::injection::Surface;
use crate::session::{Session, SessionOptions};
use crate::shared::Shared;
use crate::step::Responder;
use crate::tools::Tools;
use crate::{Error, Finding};

/// The compiled rules and shared state. Clones are cheap, and share everything across threads.
#[derive(Clone)]
pub struct Guard(pub(crate) Arc<Shared>);

impl Guard {
    /// Checks and compiles `config`. State is not touched until a session needs it.
    pub fn new(config: Config) -> Result<Self, Error> {
        if let Some(index) = config.hooks.iter().position(|hook| hook.url.is_some()) {
            let problem = "only the `callward` command serves remote hooks; guard this server with \
                `callward run`, or add the hook as a function";
            return Err(Error::config(format!("hooks[{index}].url"), problem));
        }
        Self::serving_remote_hooks(config)
    }

    /// As [`Guard::new`], for a host that answers the asks of the config's `url` hooks.
    pub fn serving_remote_hooks(mut config: Config) -> Result<Self, Error> {
        let file = config.file.clone();
        config.anchor_paths();
        Shared::new(config).map(|shared| Self(Arc::new(shared))).map_err(|error| {
            match (error, file) {
                (Error::Config { place, problem }, Some(file)) => {
                    Error::config(format!("{}: {place}", file.display()), problem)
                }
                (error, _) => error,
            }
        })
    }

    /// The guard of a changed config, which keeps this one's masked values and state.
    pub(crate) fn succeeded_by(&self, config: Config) -> Result<Self, Error> {
        let mut next = Self::serving_remote_hooks(config)?;
        if let Some(shared) = Arc::get_mut(&mut next.0) {
            shared.inherit(&self.0);
        }
        Ok(next)
    }

    /// Starts to guard one connection.
    pub fn session(&self, options: SessionOptions) -> Result<Session, Error> {
        Session::new(self.0.clone(), options, None)
    }

    /// Starts to guard one client's tools that are not MCP's, such as plain functions.
    pub fn tools(&self, options: SessionOptions) -> Result<Tools, Error> {
        Tools::new(self.0.clone(), options)
    }

    /// The config in force, with absolute paths.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// The secrets, personal data and injections in `text`, in order. It keeps no state.
    pub fn scan(&self, text: &str) -> Vec<Finding> {
        self.0.scan(text, None, Surface::Result, Source::default())
    }

    /// As [`Guard::scan`] for the text of the file `name`, which tells whether it is data or code.
    pub fn scan_file(&self, text: &str, name: &str) -> Vec<Finding> {
        let (detectors, source) =
            (&self.0.detectors, Source { path: Some(name), ..Source::default() });
        let context = crate::scan::secret::Context { document: Some(name), ..Default::default() };
        let secrets =
            detectors.unless_excepted(detectors.scan_secrets(text, context), text, source);
        let mut findings: Vec<_> = secrets.collect();
        findings.extend(detectors.injections(text, Surface::Result, source));
        findings.sort_by_key(|finding| finding.start);
        findings
    }

    /// The findings in every string and key of a definition, given as JSON. Each has a pointer to
    /// its string, and offsets into that string's decoded text.
    pub fn scan_tool(&self, definition: &str) -> Result<Vec<Finding>, Error> {
        self.scan_tool_in(definition, Unit::Bytes)
    }

    /// As [`Guard::scan_tool`], with offsets in another unit.
    pub fn scan_tool_in(&self, definition: &str, unit: Unit) -> Result<Vec<Finding>, Error> {
        let json = Json::parse(definition).map_err(|error| Error::json("the definition", error))?;
        Ok(self.0.scan_definition_in(json.root(), None, unit))
    }

    /// As [`Guard::scan_tool`] for one definition, a list of them or a `tools/list` result, with
    /// the name of each finding's tool. Names and pointers are masked, so that they can be shown.
    pub fn scan_tools(&self, definitions: &str) -> Result<Vec<(String, Finding)>, Error> {
        let json =
            Json::parse(definitions).map_err(|error| Error::json("the definitions", error))?;
        let result = json.root().get("result").unwrap_or(json.root());
        let list = result.get("tools").unwrap_or(result);
        let tools = list.elements().chain((!list.is_array()).then_some(list));
        let named = tools.flat_map(|tool| {
            let name = self.redact(tool.text_of("name").unwrap_or_default());
            self.0.scan_definition(tool, None).into_iter().map(move |mut finding| {
                finding.pointer = finding.pointer.map(|pointer| self.redact(&pointer).into());
                (name.to_string(), finding)
            })
        });
        Ok(named.collect())
    }

    /// `text` with placeholders for its secrets, and for values that this guard has masked before.
    pub fn redact<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.0.local_masker(Source::default()).text(text)
    }

    /// The rising byte ranges that [`Guard::redact`] would replace, each with its placeholder. A
    /// host whose own text is not valid Unicode splices that text, and so keeps the rest of it.
    pub fn redactions(&self, text: &str) -> Vec<(Range<usize>, String)> {
        self.0.local_masker(Source::default()).redactions(text)
    }

    /// Masks `value` for every principal from now on. It is for a credential that the host comes by
    /// after its sessions have begun, such as a refreshed token.
    pub fn keep_credential(&self, value: &str) {
        self.0.keep_credential(value);
    }

    /// What has happened since the last call. The first call starts the observing.
    pub fn take_observations(&self) -> Observations {
        self.0.observer.get_or_init(Observer::default).take()
    }

    /// Adds a hook that the host runs, at the end of the chain. Sessions ask the returned responder.
    pub fn add_hook(&self, options: Hook) -> Result<Responder, Error> {
        self.0.change_chain(|chain| chain.add_hook(options)).map(Responder::Hook)
    }

    /// Adds a tool that the host runs to the list of every server. `definition` is its JSON.
    pub fn add_tool(&self, definition: &str, timeout: Duration) -> Result<Responder, Error> {
        self.0.change_chain(|chain| chain.add_tool(definition, timeout)).map(Responder::Tool)
    }
}
