//! Remembers, from one hook process to the next, the calls that the client has asked its user about.
//! A client does not tell a hook the answer, but a call that has run was given a yes.

use std::path::{Path, PathBuf};
use std::time::Duration;

use sha2::{Digest, Sha256};

/// A call that the user refused leaves its note behind.
const KEPT_FOR: Duration = Duration::from_secs(24 * 60 * 60);

pub struct Prompted {
    folder: PathBuf,
    name: String,
}

impl Prompted {
    pub fn new(state_folder: &Path, call_id: &str) -> Self {
        let name = hex::encode(&Sha256::digest(call_id)[..16]);
        Self { folder: state_folder.join("prompted"), name }
    }

    pub fn note(&self) -> std::io::Result<()> {
        callward::hosting::create_private_folder(&self.folder)?;
        for old in self.folder.read_dir()?.flatten() {
            let modified = old.metadata().and_then(|metadata| metadata.modified());
            if modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEPT_FOR)) {
                let _ = std::fs::remove_file(old.path());
            }
        }
        std::fs::write(self.folder.join(&self.name), "")
    }

    /// Whether the user was asked. It says so only once.
    pub fn take(&self) -> bool {
        std::fs::remove_file(self.folder.join(&self.name)).is_ok()
    }
}
