//! The user's own files, as far as masking has to know them: which file a path names, and what it holds.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::paths::{self, native};

/// How much of a file is read.
const MOST_BYTES: u64 = 64 << 20;
const MOST_ROOTS: usize = 32;

/// This machine's files as one server sees them.
#[derive(Clone, Default)]
pub(crate) struct Disk {
    /// The server runs elsewhere, so none of its paths names a file here.
    is_out_of_reach: bool,
    /// Where its relative paths may start, beside our working directory.
    folders: Vec<PathBuf>,
    /// The same, as its client has named them to it.
    roots: Arc<Mutex<Vec<PathBuf>>>,
}

impl Disk {
    pub fn new(is_out_of_reach: bool, folders: Vec<PathBuf>) -> Self {
        Self { is_out_of_reach, folders, roots: Arc::default() }
    }

    pub fn set_roots(&self, roots: impl Iterator<Item = PathBuf>) {
        let is_local = |root: &PathBuf| root.is_absolute() && !is_network(root);
        *self.roots.lock() = roots.filter(is_local).take(MOST_ROOTS).collect();
    }

    /// The real paths that `path` may stand for. A file that has gone still has one, if its folder is there.
    pub fn files(&self, path: &Path) -> Vec<PathBuf> {
        let path = &*native(path.to_owned());
        if self.is_out_of_reach || is_network(path) {
            return Vec::new();
        }
        let roots = self.roots.lock().clone();
        let folders = roots.iter().chain(&self.folders).map(PathBuf::as_path);
        let folders = folders.filter(|_| path.is_relative()).chain([Path::new(".")]);
        let mut files: Vec<_> =
            folders.filter_map(|folder| real_path(&folder.join(path))).collect();
        files.dedup();
        files
    }

    /// The text of a regular file. UTF-16 loses its zero bytes, which is enough to find a value in it.
    pub fn text(file: &Path) -> Option<String> {
        if !file.is_file() {
            return None;
        }
        let mut bytes = Vec::new();
        File::open(file).ok()?.take(MOST_BYTES).read_to_end(&mut bytes).ok()?;
        bytes.retain(|byte| *byte != 0);
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn exists(file: &Path) -> bool {
        file.exists()
    }
}

/// To look at a network path is to connect to its host.
fn is_network(path: &Path) -> bool {
    matches!(path.as_os_str().as_encoded_bytes(), [b'/' | b'\\', b'/' | b'\\', ..])
        || paths::is_network(path)
}

fn real_path(path: &Path) -> Option<PathBuf> {
    let in_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(in_folder).map(native)
}
