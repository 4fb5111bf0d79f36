//! `pins.json`: every approved definition, sorted, and only ever replaced whole.

use std::io::{self, BufRead, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::pins::parse;
use super::{Pins, failed, lock_beside};
use crate::Error;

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

    /// In memory, starting with `pins`.
    pub fn holding(pins: Arc<Pins>) -> Self {
        Self { path: None, latest: Mutex::new(Latest { pins, text: None }) }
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
