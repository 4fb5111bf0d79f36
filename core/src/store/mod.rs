//! The only I/O in the core: pins, the audit log, a database and shared counters. Any number of
//! processes may use one folder. Nothing is opened until it is needed.

mod audit;
mod counters;
mod database;
mod doorman;
mod log_reader;
pub(crate) mod paths;
mod pin_file;
mod recent;
mod rows;

use std::fs::{DirBuilder, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::Error;
use crate::config::{Config, IN_MEMORY, path_variable};

pub(crate) use audit::{AuditLog, EventId, chain_hash};
pub(crate) use counters::{Counters, Key};

pub(crate) use database::{Database, millis};
pub(crate) use doorman::DoormanPins;
pub(crate) use pin_file::{Pin, PinFile, Pins};
pub(crate) use recent::MOST_RECENT;
pub(crate) use rows::Rows;

pub(crate) struct Store {
    /// Absent when state is kept in memory.
    pub folder: Option<PathBuf>,
    pub pins: Arc<PinFile>,
    /// Where mcp-doorman's pins are, or would be.
    pub doorman_pins: Option<PathBuf>,
    pub audit: AuditLog,
    pub database: Arc<Database>,
    counters: Arc<OnceLock<Counters>>,
}

impl Store {
    /// It takes out of `config` the files that are only to be read.
    pub fn new(config: &mut Config) -> Result<Self, Error> {
        let doorman_pins = doorman::set_aside(config);
        let folder = match config.state.clone().or_else(|| path_variable("CALLWARD_HOME")) {
            Some(state) if state == Path::new(IN_MEMORY) => None,
            Some(state) => Some(std::path::absolute(&state).map_err(failed("find", &state))?),
            None => {
                let platform = dirs::state_dir().or_else(dirs::data_local_dir);
                let homeless = || Error::config("state", "there is no home folder; name a folder");
                Some(platform.ok_or_else(homeless)?.join("callward"))
            }
        };
        let inside = |name: &str| folder.as_ref().map(|folder| folder.join(name));
        let audit_file = config.audit.file.clone().or_else(|| inside("audit.jsonl"));
        Ok(Self {
            pins: PinFile::new(config.pinning.pin_file.clone().or_else(|| inside("pins.json")))
                .into(),
            doorman_pins,
            audit: AuditLog::new(audit_file, &config.audit),
            database: Database::new(inside("state.db")).into(),
            counters: Arc::default(),
            folder,
        })
    }

    /// Takes over what `old` holds in memory, where both are the same state.
    pub fn inherit(&mut self, old: &Self) {
        self.audit.recent = old.audit.recent.clone();
        if self.pins.path == old.pins.path {
            self.pins = old.pins.clone();
        }
        if self.folder == old.folder {
            (self.database, self.counters) = (old.database.clone(), old.counters.clone());
        }
    }

    pub fn doorman_pins(&self) -> Result<DoormanPins, Error> {
        self.doorman_pins.as_deref().map_or_else(|| Ok(DoormanPins::default()), DoormanPins::read)
    }

    pub fn check(&self) -> Result<(), Error> {
        self.doorman_pins()?;
        self.counters()?;
        self.pins.read()?;
        self.audit.check()?;
        self.database.transact(|_| Ok(()))
    }

    /// Does `work` as if nobody else used the store meanwhile; an error undoes it. It may be run
    /// more than once.
    pub fn transact<T>(
        &self,
        mut work: impl FnMut(&mut dyn Rows) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.database.transact(|mut db| {
            db.execute_batch("SAVEPOINT work")?;
            let outcome = work(&mut db);
            db.execute_batch(if outcome.is_ok() { "RELEASE work" } else { "ROLLBACK TO work" })?;
            Ok(outcome)
        })?
    }

    pub fn counters(&self) -> Result<&Counters, Error> {
        if let Some(counters) = self.counters.get() {
            return Ok(counters);
        }
        let path = self.folder.as_ref().map(|folder| folder.join("counters"));
        let counters = Counters::open(path.as_deref())?;
        Ok(self.counters.get_or_init(|| counters))
    }
}

/// Opens a file that only its owner can read, creating it and its folders if need be.
fn open_private(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    let mut folders = DirBuilder::new();
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(options, 0o600);
    }
    path.parent().map(|folder| folders.recursive(true).create(folder)).transpose()?;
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
    let problem = || format!("it has format version {found}, and this Callward reads {known}");
    if found == known { Ok(()) } else { Err(failed("read", path)(problem())) }
}
