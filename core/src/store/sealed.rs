//! Masked values at rest. Each is a row of its principal's table, sealed with ChaCha20-Poly1305
//! and bound to that principal, its row and its expiry. The key is never stored with the rows.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::backend::{Remote, transact};
use super::database::Database;
use super::files::{Stamp, check_version, create_private_folder, failed, other_version};
use super::rows::Rows;
use crate::config::Config;
use crate::{Error, crypto, sha256};

const VERSION: u64 = 1;
const DATABASE: &str = "vault.db";
const KEY_FILE: &str = "vault.key";
/// The table that says when the last row of each principal's table expires.
const TABLES: &str = "vaults";
/// What a row may take on average, for the cap on bytes.
const BYTES_PER_ROW: usize = 2048;
/// How many times a table is read whole, on average, while one source fills its share.
const SWEEPS: f64 = 16.0;

/// How long the database is taken to stay free of locks, once it was seen to be.
const FREE_FOR: Duration = Duration::from_millis(5);

type Key = [u8; 32];

pub(crate) struct SealedValues {
    home: Home,
    /// Those of the config. The first seals.
    keys: Vec<Key>,
    /// How many rows each source of each principal may have.
    capacity: usize,
    seen_free_at: Mutex<Option<Instant>>,
}

enum Home {
    Nowhere,
    Folder(PathBuf, Box<Database>),
    Redis(Arc<dyn Remote>),
}

/// A value before it is sealed.
pub(crate) struct Plain<'a> {
    /// Each source has a share of its own, so that a flood evicts nobody else's values.
    pub source: &'a str,
    pub name: String,
    pub expires: i64,
    pub bytes: Vec<u8>,
}

/// What one reader has loaded, so that it opens no row twice.
#[derive(Default)]
pub(crate) struct Loaded {
    stamp: Option<Stamp>,
    rows: HashSet<String>,
}

impl Loaded {
    /// Makes the next load read the rows, whether or not their file seems to have changed.
    pub fn forget_stamp(&mut self) {
        self.stamp = None;
    }
}

#[derive(Serialize, Deserialize)]
struct Row {
    version: u64,
    expires: i64,
    /// The nonce, the ciphertext and its tag, in base64.
    sealed: String,
}

#[derive(Serialize, Deserialize)]
struct KeyFile {
    version: u64,
    key: String,
}

impl SealedValues {
    pub(super) fn new(
        config: &Config,
        folder: Option<&Path>,
        redis: Option<Arc<dyn Remote>>,
    ) -> Result<Self, Error> {
        let keys = config.vault.keys()?;
        let home = match (redis, folder) {
            (Some(redis), _) if !keys.is_empty() => Home::Redis(redis),
            (_, Some(folder)) => {
                Home::Folder(folder.into(), Database::new(Some(folder.join(DATABASE))).into())
            }
            _ => Home::Nowhere,
        };
        Ok(Self {
            home,
            keys,
            capacity: config.limits.max_masked_values,
            seen_free_at: None.into(),
        })
    }

    /// Whether values from every source are stored, and not only those of local files.
    pub fn takes_all(&self) -> bool {
        !self.keys.is_empty() && !matches!(self.home, Home::Nowhere)
    }

    /// Whether even finding out that nothing is new takes a round trip.
    pub fn is_remote(&self) -> bool {
        matches!(self.home, Home::Redis(_))
    }

    /// Whether to save or load now would be to wait for another process.
    pub fn is_locked(&self) -> bool {
        let Home::Folder(_, database) = &self.home else { return false };
        if self.seen_free_at.lock().is_some_and(|at| at.elapsed() < FREE_FOR) {
            return false;
        }
        let is_locked = database.is_locked();
        *self.seen_free_at.lock() = (!is_locked).then(Instant::now);
        is_locked
    }

    /// Whether a folder's database has been written since `loaded`.
    pub fn has_changed_since(&self, loaded: &Loaded) -> bool {
        let Home::Folder(folder, _) = &self.home else { return false };
        Stamp::of(&folder.join(DATABASE)).is_ok_and(|stamp| Some(stamp) != loaded.stamp)
    }

    pub fn save(&self, principal: &str, values: &[Plain], now: i64) -> Result<(), Error> {
        let key = match (&self.home, self.keys.first()) {
            (Home::Nowhere, _) => return Ok(()),
            (Home::Folder(folder, _), None) => folder_key_or_new(folder)?,
            (_, key) => *key.ok_or_else(|| unusable("there is no key"))?,
        };
        let (table, mut texts) = (table_of(principal), Vec::new());
        for value in values {
            let name = format!("{}/{}", &sha256(value.source)[..16], &sha256(&value.name)[..32]);
            let sealed = seal(&key, &bound_to(principal, &name, value.expires), &value.bytes)?;
            let row = Row { version: VERSION, expires: value.expires, sealed };
            texts.push((name, serde_json::to_string(&row).map_err(unusable)?));
        }
        let last = values.iter().map(|value| value.expires).max().unwrap_or(now);
        self.transact(|rows| {
            let earlier = rows.get(TABLES, &table)?.and_then(|text| text.parse().ok());
            rows.put(TABLES, &table, &last.max(earlier.unwrap_or(last)).to_string())?;
            texts.iter().try_for_each(|(name, text)| rows.put(&table, name, text))
        })?;
        // Chance decides, which keeps the cost linear with no count that all must share.
        let size: usize = texts.iter().map(|(_, text)| text.len().max(BYTES_PER_ROW)).sum();
        if fastrand::f64() < SWEEPS * (size / BYTES_PER_ROW) as f64 / self.capacity as f64 {
            self.sweep(&table, now)?;
        }
        Ok(())
    }

    /// The principal's values that are new or changed since `loaded`. A row that no key opens is
    /// left out.
    pub fn load(
        &self,
        principal: &str,
        loaded: &mut Loaded,
        now: i64,
    ) -> Result<Vec<Vec<u8>>, Error> {
        let (mut keys, mut stamp) = (self.keys.clone(), None);
        match &self.home {
            Home::Nowhere => return Ok(Vec::new()),
            Home::Folder(folder, _) => {
                stamp = Stamp::of(&folder.join(DATABASE)).ok();
                if stamp.is_none() || stamp == loaded.stamp {
                    return Ok(Vec::new());
                }
                keys.extend(folder_key(folder)?);
            }
            Home::Redis(_) => {}
        }
        let table = table_of(principal);
        let (mut values, mut seen, mut has_expired) = (Vec::new(), HashSet::default(), false);
        for (name, text) in self.transact(|rows| rows.all(&table))? {
            let row = parse(&text)?;
            // The nonce differs with each sealing.
            let nonce = row.sealed.get(..16).unwrap_or_default();
            if row.expires <= now {
                has_expired = true;
            } else if !loaded.rows.contains(nonce) {
                let bound = bound_to(principal, &name, row.expires);
                values.extend(keys.iter().find_map(|key| open(key, &bound, &row.sealed)));
            }
            seen.insert(nonce.into());
        }
        if has_expired {
            self.sweep(&table, now)?;
        }
        *loaded = Loaded { stamp, rows: seen };
        Ok(values)
    }

    /// Seals what a host stores itself. No purpose reads like a masked value's binding.
    pub fn seal_for(&self, purpose: &str, plain: &[u8]) -> Result<String, Error> {
        let key = self.keys.first().ok_or_else(|| Error::config("vault.key", "it is not set"))?;
        seal(key, &format!("host {purpose}"), plain)
    }

    pub fn open_for(&self, purpose: &str, sealed: &str) -> Option<Vec<u8>> {
        self.keys.iter().find_map(|key| open(key, &format!("host {purpose}"), sealed))
    }

    /// Removes all of a principal's values.
    pub fn forget(&self, principal: &str) -> Result<(), Error> {
        match &self.home {
            Home::Nowhere => return Ok(()),
            Home::Folder(folder, _) if !folder.join(DATABASE).exists() => return Ok(()),
            _ => {}
        }
        let table = table_of(principal);
        let all = self.transact(|rows| rows.all(&table))?;
        self.transact(|rows| all.iter().try_for_each(|(name, _)| rows.remove(&table, name)))
    }

    /// Removes what has expired, also of principals who have left, and each source's oldest rows
    /// past its share.
    fn sweep(&self, table: &str, now: i64) -> Result<(), Error> {
        let mut tables = vec![table.to_owned()];
        for (other, expires) in self.transact(|rows| rows.all(TABLES))? {
            if expires.parse().is_ok_and(|expires: i64| expires <= now) {
                self.transact(|rows| rows.remove(TABLES, &other))?;
                tables.push(other);
            }
        }
        for table in tables {
            let mut all = Vec::new();
            for (name, text) in self.transact(|rows| rows.all(&table))? {
                all.push((parse(&text)?.expires, name, text));
            }
            all.sort_unstable_by_key(|(expires, ..)| std::cmp::Reverse(*expires));
            let mut used: HashMap<String, usize> = HashMap::default();
            all.retain(|(expires, name, text)| {
                let used = used.entry(name.split('/').next().unwrap_or(name).into()).or_default();
                *used += text.len().max(BYTES_PER_ROW);
                *expires <= now || *used > self.capacity.saturating_mul(BYTES_PER_ROW)
            });
            self.transact(|rows| {
                for (_, name, text) in &all {
                    // Another guard may have renewed it meanwhile.
                    if rows.get(&table, name)?.as_ref() == Some(text) {
                        rows.remove(&table, name)?;
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn transact<T>(
        &self,
        mut work: impl FnMut(&mut dyn Rows) -> Result<T, Error>,
    ) -> Result<T, Error> {
        match &self.home {
            Home::Nowhere => Err(unusable("state is kept in memory")),
            Home::Folder(_, database) => database.transact(|tables| work(tables)),
            Home::Redis(redis) => transact(&**redis, work),
        }
    }
}

fn table_of(principal: &str) -> String {
    format!("vault-{}", &sha256(principal)[..32])
}

fn bound_to(principal: &str, row: &str, expires: i64) -> String {
    format!("{VERSION} {row} {expires} {principal}")
}

fn parse(text: &str) -> Result<Row, Error> {
    let row: Row = serde_json::from_str(text).map_err(unusable)?;
    if row.version != VERSION {
        return Err(unusable(other_version(row.version, VERSION)));
    }
    Ok(row)
}

fn unusable(problem: impl std::fmt::Display) -> Error {
    Error::State(format!("cannot use the store of masked values: {problem}"))
}

fn seal(key: &Key, bound: &str, plain: &[u8]) -> Result<String, Error> {
    let sealed = crypto::seal(key, crypto::random()?, bound.as_bytes(), plain);
    Ok(BASE64_STANDARD.encode(sealed.ok_or_else(|| unusable("the value is too long"))?))
}

fn open(key: &Key, bound: &str, sealed: &str) -> Option<Vec<u8>> {
    crypto::open(key, bound.as_bytes(), BASE64_STANDARD.decode(sealed).ok()?)
}

fn folder_key(folder: &Path) -> Result<Option<Key>, Error> {
    let path = folder.join(KEY_FILE);
    let text = match std::fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.map_err(failed("read", &path))?,
    };
    let file: KeyFile = serde_json::from_str(&text).map_err(failed("read", &path))?;
    check_version(&path, file.version, VERSION)?;
    let mut key = Key::default();
    hex::decode_to_slice(file.key, &mut key).map_err(failed("read", &path))?;
    Ok(Some(key))
}

/// Of processes that make a key at once, one wins, and all use that one.
fn folder_key_or_new(folder: &Path) -> Result<Key, Error> {
    if let Some(key) = folder_key(folder)? {
        return Ok(key);
    }
    let path = folder.join(KEY_FILE);
    let contents = KeyFile { version: VERSION, key: crate::random_hex::<32>()? };
    let write = || -> std::io::Result<()> {
        create_private_folder(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&serde_json::to_vec(&contents)?)?;
        file.as_file().sync_all()?;
        file.persist_noclobber(&path)?;
        Ok(())
    };
    let written = write().map_err(failed("create", &path));
    match folder_key(folder)? {
        Some(key) => Ok(key),
        None => Err(written.err().unwrap_or_else(|| unusable("its key was deleted"))),
    }
}
