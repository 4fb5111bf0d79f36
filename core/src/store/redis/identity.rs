//! Remembers on this machine which store stood at an address, so that a process that starts after
//! Redis has lost it does not take the loss for a first use.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::address::Address;
use crate::Error;
use crate::store::counter_ops::hash_parts;
use crate::store::files::{check_version, create_private_folder, failed};

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Remembered {
    version: u64,
    place: String,
    /// When the store was made, in microseconds by its own clock.
    identity: u64,
}

pub(super) fn file(folder: &Path, address: &Address) -> PathBuf {
    let name = hex::encode(&hash_parts([&*address.place])[..8]);
    folder.join("redis").join(format!("{name}.json"))
}

/// Zero if no store is remembered.
pub(super) fn recall(file: &Path) -> Result<u64, Error> {
    if !file.exists() {
        return Ok(0);
    }
    let text = std::fs::read(file).map_err(failed("read", file))?;
    let Remembered { version, identity, .. } =
        serde_json::from_slice(&text).map_err(failed("read", file))?;
    check_version(file, version, VERSION).map(|()| identity)
}

pub(super) fn remember(file: &Path, address: &Address, identity: u64) -> std::io::Result<()> {
    let remembered = Remembered { version: VERSION, place: address.place.clone(), identity };
    let folder = file.parent().unwrap_or(file);
    create_private_folder(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(&serde_json::to_vec(&remembered)?)?;
    draft.as_file().sync_all()?;
    std::fs::rename(draft.into_temp_path(), file)
}
