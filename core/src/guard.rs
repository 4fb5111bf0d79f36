//! What every connection shares: compiled rules, state, hooks and masked values.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use parking_lot::RwLock;

use crate::config::{Config, Hook, IN_MEMORY, InjectionAction};
use crate::detect::{Detectors, Source};
use crate::hooks::Chain;
use crate::json::{Json, Value};
use crate::mask::{ArgumentNames, Masker, Vault};
use crate::naming::LOCAL;
use crate::observe::{Observations, Observer};
use crate::policy::Policy;
use crate::policy::own_state::OwnState;
use crate::scan::injection::Surface;
use crate::store::{Moved, PinFile, Store};
use crate::{Error, Finding, Responder, Unit};

/// The compiled rules and shared state. Clones are cheap, and share everything across threads.
#[derive(Clone)]
pub struct Guard(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub config: Config,
    pub detectors: Detectors,
    pub store: Store,
    pub policy: Policy,
    pub own_state: OwnState,
    pub argument_names: ArgumentNames,
    pub chain: RwLock<Arc<Chain>>,
    pub observer: OnceLock<Observer>,
    local_vault: Arc<Vault>,
    vaults: RwLock<Vaults>,
}

#[derive(Clone, Default)]
struct Vaults {
    by_principal: HashMap<String, Arc<Vault>>,
    /// The latest of the credentials that every vault holds, for those that are yet to be made.
    common: VecDeque<String>,
}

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
            shared.local_vault = self.0.local_vault.clone();
            shared.observer = self.0.observer.clone();
            shared.vaults = self.0.vaults.read().clone().into();
            shared.store.inherit(&self.0.store);
        }
        Ok(next)
    }

    /// The config in force, with absolute paths.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// A guard of `config` that starts with this one's pins, and keeps all else in memory.
    pub fn rehearsing(&self, mut config: Config) -> Result<Self, Error> {
        (config.state, config.audit.enabled) = (Some(IN_MEMORY.into()), false);
        let mut next = Self::new(config)?;
        if let Some(shared) = Arc::get_mut(&mut next.0) {
            shared.store.pin_file = Some(PinFile::holding(self.0.store.pins(None)?).into());
        }
        Ok(next)
    }

    /// Where state is kept, unless that is in memory. With state in Redis, this is the
    /// folder for what stays on this machine: logins, backups, and which store it has used.
    pub fn state_folder(&self) -> Option<&Path> {
        self.0.store.folder.as_deref()
    }

    /// Where state is kept, for a person to read. It holds no password.
    pub fn state_place(&self) -> String {
        self.0.store.place()
    }

    /// Whether state is in Redis, so that whatever uses it may wait for the network.
    pub fn is_state_remote(&self) -> bool {
        self.0.store.is_remote()
    }

    /// Whether pins outlast the process.
    pub fn keeps_pins(&self) -> bool {
        self.0.store.pin_file.as_ref().is_none_or(|file| file.path.is_some())
    }

    /// Fails if pins cannot be read, or if the audit log or other state cannot be written.
    pub fn check_state(&self) -> Result<(), Error> {
        self.0.store.check()
    }

    /// What about the store's own settings could lose state, such as Redis's eviction policy.
    pub fn state_warnings(&self) -> Vec<String> {
        self.0.store.warnings()
    }

    /// Copies this guard's folder into the Redis of `target`, which must hold nothing yet. Until
    /// it has all, that store refuses every use; a move that was cut short can be run again.
    pub fn move_state(&self, target: &Guard, now: SystemTime) -> Result<Moved, Error> {
        self.0.store.move_to(&target.0.store, now)
    }

    /// Takes what Redis holds now, even nothing, for the state. Every guard that refuses calls
    /// because the store came back empty goes on, and what is not pinned is a first sight again.
    pub fn accept_state(&self, now: SystemTime) -> Result<(), Error> {
        self.0.store.accept(now)
    }

    /// The secrets, personal data and injections in `text`, in order. It keeps no state.
    pub fn scan(&self, text: &str) -> Vec<Finding> {
        self.0.scan(text, None, Surface::Result, Source::default())
    }

    /// The findings in every string and key of a definition, given as JSON. Each has a pointer to
    /// its string, and offsets into that string's decoded text.
    pub fn scan_tool(&self, definition: &str) -> Result<Vec<Finding>, Error> {
        self.scan_tool_in(definition, Unit::Bytes)
    }

    /// As [`Guard::scan_tool`], with offsets in another unit.
    pub fn scan_tool_in(&self, definition: &str, unit: Unit) -> Result<Vec<Finding>, Error> {
        let json = Json::parse(definition)
            .map_err(|error| Error::Usage(format!("cannot scan the definition: {error}")))?;
        Ok(self.0.scan_definition_in(json.root(), None, unit))
    }

    /// As [`Guard::scan_tool`] for one definition, a list of them or a `tools/list` result, with
    /// the name of each finding's tool. Names and pointers are masked, so that they can be shown.
    pub fn scan_tools(&self, definitions: &str) -> Result<Vec<(String, Finding)>, Error> {
        let json = Json::parse(definitions)
            .map_err(|error| Error::Usage(format!("cannot scan the definitions: {error}")))?;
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
        const MOST: usize = 1024;
        let mut vaults = self.0.vaults.write();
        let all = vaults.by_principal.values().chain([&self.0.local_vault]);
        all.for_each(|vault| vault.keep_credential(value));
        vaults.common.push_front(value.into());
        vaults.common.truncate(MOST);
    }

    /// What has happened since the last call. The first call starts the observing.
    pub fn take_observations(&self) -> Observations {
        self.0.observer.get_or_init(Observer::default).take()
    }

    /// Adds a hook that the host runs, at the end of the chain. Sessions ask the returned responder.
    pub fn add_hook(&self, options: Hook) -> Result<Responder, Error> {
        Arc::make_mut(&mut self.0.chain.write()).add_hook(options).map(Responder::Hook)
    }

    /// Adds a tool that the host runs to the list of every server. `definition` is its JSON.
    pub fn add_tool(&self, definition: &str, timeout: Duration) -> Result<Responder, Error> {
        Arc::make_mut(&mut self.0.chain.write()).add_tool(definition, timeout).map(Responder::Tool)
    }
}

impl Shared {
    fn new(mut config: Config) -> Result<Self, Error> {
        config.validate()?;
        let store = Store::new(&mut config)?;
        Ok(Self {
            detectors: Detectors::new(&config)?,

            policy: Policy::new(&config)?,
            own_state: OwnState::new(&config, &store),
            store,
            argument_names: ArgumentNames::new(&config.documents),
            chain: RwLock::new(Arc::new(Chain::new(&config.hooks)?)),
            local_vault: Arc::new(Vault::new(config.limits.max_masked_values)?),
            vaults: RwLock::default(),
            observer: OnceLock::new(),
            config,
        })
    }

    pub fn vault(&self, principal: &str) -> Result<Arc<Vault>, Error> {
        if principal == LOCAL {
            return Ok(self.local_vault.clone());
        }
        let mut vaults = self.vaults.write();
        if let Some(vault) = vaults.by_principal.get(principal) {
            return Ok(vault.clone());
        }
        let vault = Arc::new(Vault::new(self.config.limits.max_masked_values)?);
        vaults.common.iter().for_each(|credential| vault.keep_credential(credential));
        vaults.by_principal.insert(principal.into(), vault.clone());
        Ok(vault)
    }

    pub fn masker_for<'a>(&'a self, server: &'a str) -> Masker<'a> {
        self.local_masker(Source { server: Some(server), tool: None })
    }

    fn local_masker<'a>(&'a self, source: Source<'a>) -> Masker<'a> {
        Masker { detectors: &self.detectors, vault: &self.local_vault, source }
    }

    fn scan(
        &self,
        text: &str,
        place: Option<Value>,
        surface: Surface,
        source: Source,
    ) -> Vec<Finding> {
        let mut findings: Vec<_> = self.detectors.secrets(text, place, source).collect();
        if self.config.injection.action != InjectionAction::Off {
            findings.extend(self.detectors.injections(text, surface, source));
        }
        findings.sort_by_key(|finding| finding.start);
        findings
    }

    pub fn scan_definition(&self, definition: Value, server: Option<&str>) -> Vec<Finding> {
        self.scan_definition_in(definition, server, Unit::Bytes)
    }

    fn scan_definition_in(
        &self,
        definition: Value,
        server: Option<&str>,
        unit: Unit,
    ) -> Vec<Finding> {
        let source = Source { server, tool: definition.text_of("name") };
        let in_string = |(string, text): (Value, &str)| {
            let mut findings = self.scan(text, Some(string), Surface::Definition, source);
            if !findings.is_empty() {
                unit.recount(text, &mut findings);
                let pointer = string.pointer_from(definition, str::to_owned);
                findings.iter_mut().for_each(|finding| finding.pointer = Some(pointer.clone()));
            }
            findings
        };
        definition.strings().flat_map(in_string).collect()
    }
}
