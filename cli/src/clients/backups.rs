//! Copies of a client's file from before each change. They hold its secrets, so they are kept in
//! the private state folder and not beside a file that may be in a repository.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use super::file::ClientFile;

/// Ends the name of an empty backup which says that `wrap` made the file.
const ABSENT: &str = ".absent";

pub struct Backups(PathBuf);

/// What a file was before a change.
pub enum Earlier {
    Text(String),
    Absent,
    Unknown,
}

impl Backups {
    pub fn of(file: &Path, state_folder: &Path) -> Result<Self> {
        let digest = Sha256::digest(file.canonicalize()?.as_os_str().as_encoded_bytes());
        let name = format!(
            "{}-{}",
            file.file_name().unwrap_or_default().to_string_lossy(),
            hex::encode(&digest[..6])
        );
        Ok(Self(state_folder.join("backups").join(name)))
    }

    /// `text` is absent if the file was.
    pub fn keep(&self, file: &Path, text: Option<&str>) -> Result<PathBuf> {
        let keep = || {
            callward::hosting::create_private_folder(&self.0)?;
            // By this, guards know which file to protect.
            let mut record = self.0.clone().into_os_string();
            record.push(".path");
            std::fs::write(record, file.canonicalize()?.as_os_str().as_encoded_bytes())?;
            let time = format!("{}-", jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.6fZ"));
            let suffix = if text.is_some() { ".bak" } else { ABSENT };
            let mut backup =
                tempfile::Builder::new().prefix(&time).suffix(suffix).tempfile_in(&self.0)?;
            backup.write_all(text.unwrap_or_default().as_bytes())?;
            backup.as_file().sync_all()?;
            anyhow::Ok(backup.keep()?.1)
        };
        keep().with_context(|| format!("cannot keep a backup in {}", self.0.display()))
    }

    /// The earlier forms of `file`, newest first.
    pub fn read(&self, file: &Path) -> Vec<ClientFile> {
        let read = |path| ClientFile::parse(file, std::fs::read_to_string(path).ok()?).ok();
        self.newest_first().filter_map(read).collect()
    }

    /// The newest form of the file whose text passes `test`.
    pub fn newest(&self, test: impl Fn(&str) -> bool) -> Earlier {
        for path in self.newest_first() {
            if path.to_string_lossy().ends_with(ABSENT) {
                return Earlier::Absent;
            }
            if let Some(text) = std::fs::read_to_string(path).ok().filter(|text| test(text)) {
                return Earlier::Text(text);
            }
        }
        Earlier::Unknown
    }

    fn newest_first(&self) -> impl Iterator<Item = PathBuf> {
        let mut paths: Vec<_> =
            self.0.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        paths.sort();
        paths.into_iter().rev()
    }
}
