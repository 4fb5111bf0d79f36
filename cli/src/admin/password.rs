//! The admin password: from the config, the environment, or a private file that is written once.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use callward::Guard;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tempfile::NamedTempFile;

use crate::setup::expand;
use crate::terminal;

const VARIABLE: &str = "CALLWARD_ADMIN_PASSWORD";
const FILE: &str = "admin-password";

pub struct Password {
    text: String,
    /// Where there is no state folder, the file lasts as long as we do.
    _file: Option<NamedTempFile>,
}

impl Password {
    pub fn find(guard: &Guard) -> Result<Self> {
        if let Some(text) = guard.config().admin.password.as_ref().filter(|text| !text.is_empty()) {
            return Self::new(&expand(text, "admin.password")?, None).context("admin.password");
        }
        if let Some(text) = std::env::var(VARIABLE).ok().filter(|text| !text.is_empty()) {
            return Self::new(&text, None).context(VARIABLE);
        }
        let (path, file, scope) = match guard.state_folder() {
            Some(folder) => {
                // This creates the folder, private to the user.
                guard.check_state()?;
                let path = folder.join(FILE);
                keep(&path, folder).with_context(|| format!("cannot write {}", path.display()))?;
                let shared = format!(", for this machine only; {VARIABLE} sets one for all");
                (path, None, if guard.is_state_remote() { shared } else { String::new() })
            }
            None => {
                let file = generate(&std::env::temp_dir()).context("cannot write a password")?;
                let scope = format!(", for this process only; {VARIABLE} sets one that lasts");
                (file.path().to_owned(), Some(file), scope)
            }
        };
        terminal::complain(&format!("the admin password is in {}{scope}", path.display()));
        let text = std::fs::read_to_string(&path).map_err(anyhow::Error::from);
        text.and_then(|text| Self::new(&text, file)).context(path.display().to_string())
    }

    fn new(text: &str, file: Option<NamedTempFile>) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}').trim();
        ensure!(!text.is_empty(), "the password is empty");
        Ok(Self { text: text.into(), _file: file })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Hashes are compared, so that the time does not tell the length either.
    pub fn is(&self, guess: &[u8]) -> bool {
        Sha256::digest(guess)[..].ct_eq(&Sha256::digest(&self.text)[..]).into()
    }
}

/// Writes a password to `path`, unless there is one or another process is first.
fn keep(path: &Path, folder: &Path) -> io::Result<()> {
    if path.exists() {
        return Ok(());
    }
    match generate(folder)?.persist_noclobber(path) {
        Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists => Err(failed.error),
        _ => Ok(()),
    }
}

/// Only its owner can read the file.
fn generate(folder: &Path) -> io::Result<NamedTempFile> {
    let password = callward::hosting::random_hex::<16>().map_err(io::Error::other)?;
    let mut file = NamedTempFile::with_prefix_in("callward-admin-password-", folder)?;
    writeln!(file, "{password}")?;
    file.as_file().sync_all().map(|()| file)
}
