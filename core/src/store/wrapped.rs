//! Which clients' configs `callward wrap` has edited.
//!
//! `wrap` keeps the backups of a file in `backups/NAME-HASH`, where the hash is of the file's real
//! path, and writes that path to `backups/NAME-HASH.path`. Backups from before it did so are
//! recognised by their hash.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::paths;

/// How long a reading of the folder is used, so that a call does not pay for one.
const REFRESH_AFTER: Duration = Duration::from_secs(1);

pub(crate) struct WrappedConfigs {
    backups: PathBuf,
    latest: Mutex<Option<Reading>>,
}

type Reading = (Instant, Arc<[Backup]>);

struct Backup {
    file_name: String,
    hash: String,
    path: Option<PathBuf>,
}

impl WrappedConfigs {
    pub fn new(state_folder: &Path) -> Self {
        Self { backups: state_folder.join("backups"), latest: Mutex::new(None) }
    }

    /// Whether the real path `place` is one of the files or, with `or_above`, a folder above one.
    pub fn includes(&self, place: &Path, or_above: bool) -> bool {
        let is_reached = |Backup { file_name, hash, path }: &Backup| {
            let has_hash = |file: &Path| {
                let real = (!paths::is_network(file)).then(|| file.canonicalize().ok()).flatten();
                let file = real.as_deref().unwrap_or(file);
                crate::sha256(file.as_os_str().as_encoded_bytes()).starts_with(hash)
            };
            match path {
                Some(path) => {
                    paths::is_inside_folded(path, place)
                        && (or_above || paths::is_inside_folded(place, path))
                }
                None if place.ends_with(file_name) => has_hash(place),
                None => or_above && has_hash(&place.join(file_name)),
            }
        };
        self.with_backups(|backups| backups.iter().any(is_reached))
    }

    pub fn has_file_named(&self, name: &str) -> bool {
        self.with_backups(|all| {
            all.iter().any(|backup| backup.file_name.eq_ignore_ascii_case(name))
        })
    }

    fn with_backups(&self, test: impl FnOnce(&[Backup]) -> bool) -> bool {
        // No lock is held while the disk is read.
        let fresh = self.latest.lock().as_ref().and_then(|(read_at, backups)| {
            (read_at.elapsed() < REFRESH_AFTER).then(|| Arc::clone(backups))
        });
        let backups = fresh.unwrap_or_else(|| {
            let backups: Arc<[Backup]> = self.read().into();
            *self.latest.lock() = Some((Instant::now(), backups.clone()));
            backups
        });
        test(&backups)
    }

    fn read(&self) -> Vec<Backup> {
        let mut backups = Vec::new();
        for entry in self.backups.read_dir().into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let Some((file_name, hash)) = name.rsplit_once('-') else { continue };
            if hash.len() == 12 {
                let path = std::fs::read_to_string(self.backups.join(format!("{name}.path")));
                let path = path.ok().map(|path| paths::resolve(Path::new(&path)));
                backups.push(Backup { file_name: file_name.into(), hash: hash.into(), path });
            }
        }
        backups
    }
}
