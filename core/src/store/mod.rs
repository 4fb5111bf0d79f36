//! The only I/O in the core: pins, the audit log, tables of rows, rate buckets and marks. They are
//! kept in memory, in a folder that any number of processes may use, or in Redis. A store makes no
//! decision, and opens nothing until it is needed.

mod audit;
mod chain;
mod counter_ops;
mod counters;
mod database;
mod doorman;
mod expiring;
mod local;
mod log_reader;
mod page;
pub(crate) mod paths;
mod pin_file;
mod pins;
mod recent;
mod redis;
mod rows;
mod transfer;

use std::fs::{DirBuilder, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use crate::Error;
use crate::config::{Config, Location};
use crate::json::Object;

use audit::{AuditLog, Sink};
use local::Local;
use redis::Redis;

pub(crate) use chain::{EventId, RECORD_START, chain_hash};
pub(crate) use counter_ops::{Blocked, Bucket, CounterOps, Key, hash_parts};
pub(crate) use doorman::DoormanPins;
pub(crate) use expiring::{Expiring, Row};
pub use page::{Page, Place};
pub(crate) use pin_file::PinFile;
pub(crate) use pins::{Pin, Pins};
pub use rows::Rows;
pub use transfer::Moved;

pub(crate) struct Store {
    /// With Redis, the folder for what stays on this machine. Absent when state is kept in memory.
    pub folder: Option<PathBuf>,
    /// Absent when pins are in Redis.
    pub pin_file: Option<Arc<PinFile>>,
    /// Where mcp-doorman's pins are, or would be.
    pub doorman_pins: Option<PathBuf>,
    pub audit: AuditLog,
    kind: Kind,
}

#[derive(Clone)]
enum Kind {
    Local(Arc<Local>),
    Redis(Arc<Redis>),
}

type Work<'a> = &'a mut dyn FnMut(&mut dyn Rows) -> Result<(), Error>;

/// What every kind of store does atomically. [`Store`] describes each.
trait Backend {
    fn transact(&self, work: Work) -> Result<(), Error>;
    fn may_have_rows(&self) -> bool;
    fn update_counters(
        &self,
        ops: &CounterOps,
        now: SystemTime,
    ) -> Result<Result<(), Blocked>, Error>;
    fn unmark(&self, key: Key, until: SystemTime) -> Result<(), Error>;
    fn changes(&self) -> Result<u64, Error>;
    fn time(&self, now: SystemTime) -> Result<SystemTime, Error>;
    fn check(&self) -> Result<(), Error>;
}

impl Store {
    /// It takes out of `config` the files that are only to be read.
    pub fn new(config: &mut Config) -> Result<Self, Error> {
        let doorman_pins = doorman::set_aside(config);
        let (folder, redis) = match config.location()? {
            Location::Memory => (None, None),
            Location::Folder(folder) => (Some(folder), None),
            Location::Redis { url, folder } => {
                let redis = Redis::new(&url, &config.redis, folder.as_deref())?;
                (folder, Some(Arc::new(redis)))
            }
        };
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
        Ok(Self { folder, pin_file: pin_file.map(Arc::new), doorman_pins, audit, kind })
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
            (Kind::Redis(redis), Kind::Redis(old)) => redis.inherit(old),
            _ => {}
        }
    }

    fn backend(&self) -> &dyn Backend {
        match &self.kind {
            Kind::Local(local) => &**local,
            Kind::Redis(redis) => &**redis,
        }
    }

    fn redis(&self) -> Option<&Redis> {
        match &self.kind {
            Kind::Local(_) => None,
            Kind::Redis(redis) => Some(redis),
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
        let get = || self.transact(|rows| rows.get(table, key));
        self.redis().map_or_else(get, |redis| redis.lately(table, key, get))
    }

    /// False if it is known at no cost that every table is empty.
    pub fn may_have_rows(&self) -> bool {
        self.backend().may_have_rows()
    }

    /// Does what `ops` says, up to the first blocked.
    pub fn update_counters(
        &self,
        ops: &CounterOps,
        now: SystemTime,
    ) -> Result<Result<(), Blocked>, Error> {
        if ops.is_empty() { Ok(Ok(())) } else { self.backend().update_counters(ops, now) }
    }

    /// Passes `ops` and then appends a record, which in Redis is one round trip.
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
}

fn transact<T>(
    backend: &dyn Backend,
    mut work: impl FnMut(&mut dyn Rows) -> Result<T, Error>,
) -> Result<T, Error> {
    let mut outcome = None;
    backend.transact(&mut |rows| work(rows).map(|done| outcome = Some(done)))?;
    outcome.ok_or_else(|| Error::State("a transaction did not run".into()))
}

/// A time as rows hold it.
pub(crate) fn millis(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

/// Creates a folder, and those above it, that only their owner can enter.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut folders = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
    folders.recursive(true).create(path)
}

/// Opens a file that only its owner can read, creating it and its folders if need be.
fn open_private(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(options, 0o600);
    path.parent().map(create_private_folder).transpose()?;
    options.create(true).open(path)
}

/// Keeps other processes from changing `path` until the returned file is dropped.
fn lock_beside(path: &Path) -> io::Result<File> {
    let lock = open_private(&with_suffix(path, "lock"), OpenOptions::new().write(true))?;
    lock.lock()?;
    Ok(lock)
}

fn with_suffix(path: &Path, suffix: impl ToString) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(format!(".{}", suffix.to_string()));
    name.into()
}

fn failed<E: std::fmt::Display>(verb: &str, path: &Path) -> impl Fn(E) -> Error {
    move |error| Error::State(format!("cannot {verb} {}: {error}", path.display()))
}

fn check_version(path: &Path, found: u64, known: u64) -> Result<(), Error> {
    if found == known { Ok(()) } else { Err(failed("read", path)(other_version(found, known))) }
}

fn other_version(found: impl std::fmt::Display, known: impl std::fmt::Display) -> String {
    format!("it has format version {found}, and this Callward reads {known}")
}
