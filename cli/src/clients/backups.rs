//! Copies of a client's file from before each change. They hold its secrets, so they are kept in
//! the private state folder and not beside a file that may be in a repository.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use super::file::ClientFile;

pub struct Backups(PathBuf);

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

    pub fn keep(&self, file: &ClientFile) -> Result<PathBuf> {
        let keep = || {
            callward::hosting::create_private_folder(&self.0)?;
            // By this, guards know which file to protect.
            let mut record = self.0.clone().into_os_string();
            record.push(".path");
            std::fs::write(record, file.path.canonicalize()?.as_os_str().as_encoded_bytes())?;
            let time = format!("{}-", jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.6fZ"));
            let mut backup =
                tempfile::Builder::new().prefix(&time).suffix(".bak").tempfile_in(&self.0)?;
            backup.write_all(file.text.as_bytes())?;
            backup.as_file().sync_all()?;
            anyhow::Ok(backup.keep()?.1)
        };
        keep().with_context(|| format!("cannot keep a backup in {}", self.0.display()))
    }

    /// The earlier forms of `file`, newest first.
    pub fn read(&self, file: &Path) -> Vec<ClientFile> {
        let mut paths: Vec<_> =
            self.0.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        paths.sort();
        let read =
            |path: &PathBuf| ClientFile::parse(file, std::fs::read_to_string(path).ok()?).ok();
        paths.iter().rev().filter_map(read).collect()
    }
}
