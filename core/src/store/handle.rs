//! The one way into the store, whichever kind it is.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use super::audit::{AuditLog, Sink};
use super::backend::{Backend, Remote, transact};
use super::chain::EventId;
use super::counter_ops::{Blocked, CounterOps, Key};
use super::doorman::{self, DoormanPins};
use super::local::Local;
use super::pin_file::PinFile;
use super::pins::{Pins, TABLE};
use super::rows::Rows;
use super::sealed::SealedValues;
use super::transfer::{self, Moved};
use crate::config::{self, Config, Location};
use crate::json::Object;
use crate::{Error, naming};

pub(crate) struct Store {
    /// With Redis, the folder for what stays on this machine. Absent when state is kept in memory.
    pub folder: Option<PathBuf>,
    /// Absent when pins are in Redis.
    pub pin_file: Option<Arc<PinFile>>,
    /// Where mcp-doorman's pins are, or would be.
    pub doorman_pins: Option<PathBuf>,
    pub audit: AuditLog,
    pub sealed: SealedValues,
    kind: Kind,
    /// Whether pins are only to be read.
    is_frozen: bool,
    versioned_pins: OnceLock<Arc<Pins>>,
}

#[derive(Clone)]
enum Kind {
    Local(Arc<Local>),
    Redis(Arc<dyn Remote>),
}

impl Store {
    /// It takes out of `config` the files that are only to be read.
    pub fn new(config: &mut Config) -> Result<Self, Error> {
        let doorman_pins = doorman::set_aside(config);
        let (folder, redis) = match config.location()? {
            Location::Memory => (None, None),
            Location::Folder(folder) => (Some(folder), None),
            Location::Redis { url, folder } => {
                let redis = connect(&url, &config.redis, folder.as_deref())?;
                (folder, Some(redis))
            }
        };
        let sealed = SealedValues::new(config, folder.as_deref(), redis.clone())?;
        let inside = |name: &str| folder.as_ref().map(|folder| folder.join(name));
        let (pin_file, audit_file) = (config.pinning.pin_file.clone(), config.audit.file.clone());
        let (kind, pin_file, sink) = match redis {
            Some(redis) => (
                Kind::Redis(redis.clone()),
                pin_file.map(|path| PinFile::new(Some(path))),
                audit_file.map_or(Sink::Stream(redis), Sink::File),
            ),
            None => (
                Kind::Local(Local::new(folder.as_deref()).into()),
                Some(PinFile::new(pin_file.or_else(|| inside("pins.json")))),
                audit_file.or_else(|| inside("audit.jsonl")).map_or(Sink::Nowhere, Sink::File),
            ),
        };
        let audit = AuditLog::new(sink, &config.audit);
        Ok(Self {
            folder,
            pin_file: pin_file.map(Arc::new),
            doorman_pins,
            audit,
            sealed,
            kind,
            is_frozen: config.pinning.is_frozen,
            versioned_pins: OnceLock::new(),
        })
    }

    /// Takes over what `old` holds in memory, where both are the same state.
    pub fn inherit(&mut self, old: &Self) {
        self.audit.recent = old.audit.recent.clone();
        if let (Some(file), Some(old)) = (&mut self.pin_file, &old.pin_file)
            && file.path == old.path
        {
            *file = old.clone();
        }
        match (&self.kind, &old.kind) {
            (Kind::Local(_), Kind::Local(_)) if self.folder == old.folder => {
                self.kind = old.kind.clone();
            }
            (Kind::Redis(redis), Kind::Redis(old)) => redis.inherit(&**old),
            _ => {}
        }
    }

    fn backend(&self) -> &dyn Backend {
        match &self.kind {
            Kind::Local(local) => &**local,
            Kind::Redis(redis) => &**redis,
        }
    }

    fn redis(&self) -> Option<&dyn Remote> {
        match &self.kind {
            Kind::Local(_) => None,
            Kind::Redis(redis) => Some(&**redis),
        }
    }

    /// Whether any use of it may wait for the network.
    pub fn is_remote(&self) -> bool {
        self.redis().is_some()
    }

    /// For a person to read. It holds no password.
    pub fn place(&self) -> String {
        match (self.redis(), &self.folder) {
            (Some(redis), _) => redis.name().into(),
            (None, Some(folder)) => folder.display().to_string(),
            (None, None) => crate::config::IN_MEMORY.into(),
        }
    }

    pub fn doorman_pins(&self) -> Result<DoormanPins, Error> {
        self.doorman_pins.as_deref().map_or_else(|| Ok(DoormanPins::default()), DoormanPins::read)
    }

    pub fn check(&self) -> Result<(), Error> {
        self.doorman_pins()?;
        self.backend().check()?;
        self.pins(None)?;
        self.audit.check()
    }

    /// Does `work` as if nobody else used the store meanwhile; an error undoes it. It may be run
    /// more than once.
    pub fn transact<T>(
        &self,
        work: impl FnMut(&mut dyn Rows) -> Result<T, Error>,
    ) -> Result<T, Error> {
        transact(self.backend(), work)
    }

    /// A row as it was up to a quarter of a second ago, or as this guard has made it since. It
    /// spares Redis where every call is a session of its own, and so lists first.
    pub fn get_lately(&self, table: &str, key: &str) -> Result<Option<String>, Error> {
        match self.redis() {
            Some(redis) => redis.get_lately(table, key),
            None => self.transact(|rows| rows.get(table, key)),
        }
    }

    /// False if it is known at no cost that every table is empty.
    pub fn may_have_rows(&self) -> bool {
        self.backend().may_have_rows()
    }

    /// Does what `ops` says, until one of its checks blocks it.
    pub fn update_counters(
        &self,
        ops: &CounterOps,
        now: SystemTime,
    ) -> Result<Result<(), Blocked>, Error> {
        if ops.is_empty() { Ok(Ok(())) } else { self.backend().update_counters(ops, now) }
    }

    /// Does `ops` and, unless it is blocked, appends a record. In Redis that is one round trip.
    pub fn record(
        &self,
        ops: &CounterOps,
        now: SystemTime,
        fill: impl FnOnce(Object) -> Object,
    ) -> Result<Result<EventId, Blocked>, Error> {
        if let Some(redis) = self.audit.stream() {
            return self.audit.append_to_stream(redis, ops, now, fill);
        }
        match self.update_counters(ops, now)? {
            Ok(()) => self.audit.write(now, fill).map(Ok),
            Err(blocked) => Ok(Err(blocked)),
        }
    }

    /// All the lines that a journal still holds, the oldest first.
    pub fn journal(&self, key: Key) -> Result<String, Error> {
        self.backend().journal(key)
    }

    /// Clears a mark, unless it has been renewed to last beyond `until` by the store's clock.
    pub fn unmark(&self, key: Key, until: SystemTime) -> Result<(), Error> {
        self.backend().unmark(key, until)
    }

    /// Differs after anyone's [`Rows::count_change`]. With Redis, that of another process may take
    /// a quarter of a second to show.
    pub fn changes(&self) -> Result<u64, Error> {
        self.backend().changes()
    }

    /// The time by which rows and marks expire: `now`, or with Redis what its own clock says.
    pub fn time(&self, now: SystemTime) -> Result<SystemTime, Error> {
        self.backend().time(now)
    }

    /// What about the store's own settings could lose state, for a person to read.
    pub fn warnings(&self) -> Vec<String> {
        self.redis().map(Remote::warnings).unwrap_or_default()
    }

    pub fn move_to(&self, target: &Store, now: SystemTime) -> Result<Moved, Error> {
        let (Kind::Local(local), Some(folder)) = (&self.kind, &self.folder) else {
            return Err(Error::Usage("state can only be moved from a folder".into()));
        };
        if !folder.is_dir() {
            return Err(Error::Usage(format!("there is no state in {}", folder.display())));
        }
        let redis = target.required_redis()?;
        transfer::copy(local, &*self.pins(None)?, &self.audit, redis, now)
    }

    /// Takes what Redis holds for the state, even if that is nothing.
    pub fn accept(&self, now: SystemTime) -> Result<(), Error> {
        self.required_redis()?.accept()?;
        self.audit.write(now, |record| record.text("event", "state_accepted")).map(drop)
    }

    fn required_redis(&self) -> Result<&dyn Remote, Error> {
        let elsewhere = || Error::Usage(format!("`state` is {}, not a Redis URL", self.place()));
        self.redis().ok_or_else(elsewhere)
    }

    /// The pins as they are now, of `server` at least, or of all. Pins that cannot be read are an
    /// error, never none.
    pub fn pins(&self, server: Option<&str>) -> Result<Arc<Pins>, Error> {
        if let Some(file) = &self.pin_file {
            return file.read();
        }
        let texts = self.transact(|rows| match server {
            Some(server) => Ok(Vec::from_iter(rows.get(TABLE, server)?)),
            None => Ok(rows.all(TABLE)?.into_iter().map(|(_, text)| text).collect()),
        })?;
        Pins::from_rows(texts).map(Arc::new)
    }

    /// As [`Store::pins`], from [`Store::get_lately`]. A server without pins inherits those that
    /// were stored while its derived name still held a version.
    pub fn pins_lately(&self, server: &str) -> Result<Arc<Pins>, Error> {
        let pins = match &self.pin_file {
            Some(file) => file.read()?,
            None => Arc::new(Pins::from_rows(self.get_lately(TABLE, server)?)?),
        };
        if pins.servers().any(|name| name == server) {
            return Ok(pins);
        }
        let all = match &self.pin_file {
            Some(_) => pins.clone(),
            None => self.pins_of_versioned_names()?,
        };
        let Some(former) = naming::latest_with_version(server, all.servers()) else {
            return Ok(pins);
        };
        if !self.is_frozen {
            return self.update_pins(&[server], |pins| pins.inherit(server, &all, former));
        }
        let mut pins = Pins::clone(&pins);
        pins.inherit(server, &all, former);
        Ok(Arc::new(pins))
    }

    /// All pins in Redis whose server's name may hold a version. They are read once, since such names
    /// are no longer derived.
    fn pins_of_versioned_names(&self) -> Result<Arc<Pins>, Error> {
        if let Some(pins) = self.versioned_pins.get() {
            return Ok(pins.clone());
        }
        let rows = self.transact(|rows| rows.all(TABLE))?.into_iter();
        let versioned = rows.filter(|(server, _)| server.contains(|c: char| c.is_ascii_digit()));
        let pins = Arc::new(Pins::from_rows(versioned.map(|(_, text)| text))?);
        Ok(self.versioned_pins.get_or_init(|| pins).clone())
    }

    /// Changes the pins of `servers` as if nobody else did meanwhile, and returns those at least.
    /// `change` may be run more than once.
    pub fn update_pins(
        &self,
        servers: &[&str],
        mut change: impl FnMut(&mut Pins),
    ) -> Result<Arc<Pins>, Error> {
        if let Some(file) = &self.pin_file {
            return file.update(change);
        }
        self.transact(|rows| {
            let texts = servers.iter().filter_map(|server| rows.get(TABLE, server).transpose());
            let mut pins = Pins::from_rows(texts.collect::<Result<Vec<_>, _>>()?)?;
            change(&mut pins);
            servers.iter().try_for_each(|server| rows.remove(TABLE, server))?;
            pins.to_rows()?.iter().try_for_each(|(server, text)| rows.put(TABLE, server, text))?;
            Ok(pins.into())
        })
    }
}

#[cfg(feature = "redis")]
fn connect(
    url: &str,
    config: &config::Redis,
    folder: Option<&Path>,
) -> Result<Arc<dyn Remote>, Error> {
    Ok(Arc::new(super::redis::Redis::new(url, config, folder)?))
}

#[cfg(not(feature = "redis"))]
fn connect(_: &str, _: &config::Redis, _: Option<&Path>) -> Result<Arc<dyn Remote>, Error> {
    let problem = "this program was built without Redis; turn on the `redis` feature of the \
        `callward` crate, or name a folder";
    Err(Error::config("state", problem))
}
