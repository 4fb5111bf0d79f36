//! `pins.json`: every approved definition, sorted, and only ever replaced whole.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{check_version, failed, lock_beside};
use crate::json::Json;
use crate::{DefinitionKind, Error};

const VERSION: u64 = 1;
/// How many approved definitions of one name are kept; the oldest goes first.
const DEFINITIONS_KEPT: usize = 8;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Pins {
    version: u64,
    servers: BTreeMap<String, BTreeMap<DefinitionKind, Named>>,
}

type Named = BTreeMap<String, Vec<Pin>>;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Pin {
    /// Of the definition as the server sent it.
    pub sha256: String,
    /// With its secrets masked.
    definition: Box<RawValue>,
}

impl Pin {
    pub fn new(sha256: &str, definition: &str) -> Option<Self> {
        /// How deep a definition stands in the file.
        const LEVEL: usize = 6;
        let indented = Json::parse(definition).ok()?.root().indented(LEVEL);
        Some(Self { sha256: sha256.into(), definition: RawValue::from_string(indented).ok()? })
    }

    pub fn definition(&self) -> Option<Json<'_>> {
        Json::parse(self.definition.get()).ok()
    }

    pub fn size(&self) -> usize {
        self.definition.get().len()
    }
}

impl Pins {
    fn empty() -> Self {
        Self { version: VERSION, servers: BTreeMap::new() }
    }

    pub fn all(
        &self,
        server: &str,
        kind: DefinitionKind,
    ) -> impl Iterator<Item = (&String, &Vec<Pin>)> {
        self.named(server, kind).into_iter().flatten()
    }

    /// The approved definitions of one name, oldest first.
    pub fn of(&self, server: &str, kind: DefinitionKind, name: &str) -> &[Pin] {
        self.named(server, kind).and_then(|named| named.get(name)).map_or(&[], Vec::as_slice)
    }

    fn named(&self, server: &str, kind: DefinitionKind) -> Option<&Named> {
        self.servers.get(server)?.get(&kind)
    }

    pub fn add(&mut self, server: &str, kind: DefinitionKind, name: &str, pin: Pin) {
        let named = self.servers.entry(server.into()).or_default().entry(kind).or_default();
        let pins = named.entry(name.into()).or_default();
        pins.retain(|other| other.sha256 != pin.sha256);
        pins.push(pin);
        pins.drain(..pins.len().saturating_sub(DEFINITIONS_KEPT));
    }

    pub fn forget(&mut self, server: &str) {
        self.servers.remove(server);
    }

    pub fn remove(&mut self, server: &str, kind: DefinitionKind, name: &str) {
        if let Some(named) = self.servers.get_mut(server).and_then(|kinds| kinds.get_mut(&kind)) {
            named.remove(name);
        }
    }
}

pub(crate) struct PinFile {
    pub path: Option<PathBuf>,
    latest: Mutex<Latest>,
}

/// The pins last read or written, with their text. Without a path, the pins themselves.
struct Latest {
    pins: Arc<Pins>,
    text: Option<Vec<u8>>,
}

impl PinFile {
    pub fn new(path: Option<PathBuf>) -> Self {
        Self { path, latest: Mutex::new(Latest { pins: Arc::new(Pins::empty()), text: None }) }
    }

    /// The pins as they are now. A file that cannot be read is an error, never an empty one.
    pub fn read(&self) -> Result<Arc<Pins>, Error> {
        let Some(path) = &self.path else { return Ok(self.latest.lock().pins.clone()) };
        let mut latest = self.latest.lock();
        if latest.text.as_ref().is_some_and(|text| holds(path, text).unwrap_or(false)) {
            return Ok(latest.pins.clone());
        }
        let text = match std::fs::read_to_string(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(Arc::new(Pins::empty()));
            }
            read => read.map_err(failed("read", path))?,
        };
        *latest = Latest { pins: Arc::new(parse(path, &text)?), text: Some(text.into()) };
        Ok(latest.pins.clone())
    }

    /// Changes the pins while no other process can, and returns them.
    pub fn update(&self, change: impl FnOnce(&mut Pins)) -> Result<Arc<Pins>, Error> {
        let Some(path) = &self.path else {
            let mut latest = self.latest.lock();
            change(Arc::make_mut(&mut latest.pins));
            return Ok(latest.pins.clone());
        };
        // Renaming onto a symbolic link would replace the link and leave its target behind.
        let path = &path.canonicalize().unwrap_or_else(|_| path.clone());
        let _lock = lock_beside(path).map_err(failed("lock", path))?;
        let mut pins = self.read()?;
        change(Arc::make_mut(&mut pins));
        let text = replace(path, &pins).map_err(failed("write", path))?;
        *self.latest.lock() = Latest { pins: pins.clone(), text: Some(text) };
        Ok(pins)
    }
}

/// Whether the file is exactly `text`. A gateway asks this twice for each server's list, so it
/// is done without a copy or a hash; a file's times are too coarse to rely on.
fn holds(path: &Path, mut text: &[u8]) -> io::Result<bool> {
    let mut file = io::BufReader::with_capacity(64 << 10, std::fs::File::open(path)?);
    loop {
        let piece = file.fill_buf()?;
        let length = piece.len();
        match text.strip_prefix(piece) {
            Some(rest) if length > 0 => text = rest,
            rest => return Ok(rest.is_some_and(<[u8]>::is_empty)),
        }
        file.consume(length);
    }
}

pub(super) fn parse(path: &Path, text: &str) -> Result<Pins, Error> {
    let text = text.trim_start_matches('\u{feff}');
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    let Versioned { version } = serde_json::from_str(text).map_err(failed("read", path))?;
    check_version(path, version, VERSION)?;
    serde_json::from_str(text).map_err(failed("read", path))
}

fn replace(path: &Path, pins: &Pins) -> io::Result<Vec<u8>> {
    let mut text = serde_json::to_vec_pretty(pins)?;
    text.push(b'\n');
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(&text)?;
    if let Ok(existing) = path.metadata() {
        draft.as_file().set_permissions(existing.permissions())?;
    }
    draft.as_file().sync_all()?;
    std::fs::rename(draft.into_temp_path(), path).map(|()| text)
}
