//! What one hook process tells a later one about the same call: an empty file in the state folder.

use std::path::{Path, PathBuf};
use std::time::Duration;

use sha2::{Digest, Sha256};

/// A call that the user refused leaves its note behind.
const KEPT_FOR: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Copy)]
pub enum Fact {
    /// The client has asked its user. It tells a hook no answer, but a call that has run got a yes.
    Prompted,
    /// Claude Code's mod has had it judged, and has put its masked values back.
    Judged,
}

pub struct CallNote {
    folder: PathBuf,
    name: String,
}

impl CallNote {
    pub fn new(state_folder: &Path, call_id: &str, fact: Fact) -> Self {
        let name = format!("{}-{}", hex::encode(&Sha256::digest(call_id)[..16]), fact as u8);
        Self { folder: state_folder.join("hook-notes"), name }
    }

    pub fn leave(&self) -> std::io::Result<()> {
        callward::hosting::create_private_folder(&self.folder)?;
        for old in self.folder.read_dir()?.flatten() {
            let modified = old.metadata().and_then(|metadata| metadata.modified());
            if modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEPT_FOR)) {
                let _ = std::fs::remove_file(old.path());
            }
        }
        std::fs::write(self.folder.join(&self.name), "")
    }

    /// Whether it was left. It is gone afterwards.
    pub fn take(&self) -> bool {
        std::fs::remove_file(self.folder.join(&self.name)).is_ok()
    }
}
