//! Finds a name for this program that will still work tomorrow. Clients start servers with a short
//! `PATH`, so it has to be absolute.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use callward::hosting::folders;

/// Folders that launchers and build tools clear, or that a project's next install replaces.
const FLEETING: [&str; 9] =
    ["_npx", ".cache", "cache", "Caches", "dlx", "target", "node_modules", ".venv", "venv"];

pub struct Program {
    pub path: PathBuf,
    /// What has to be copied there first.
    source: Option<PathBuf>,
}

impl Program {
    pub fn find() -> Result<Self> {
        let running = std::env::current_exe()?;
        // On macOS that is the path as it was typed, which may have links and `..` in it.
        let running = if cfg!(target_os = "macos") { running.canonicalize()? } else { running };
        // A package manager's link outlives the versioned folder that it points into.
        let is_us = |path: &PathBuf| same_file::is_same_file(path, &running).unwrap_or(false);
        let linked = which::which_all("callward").into_iter().flatten().filter(is_us);
        if let Some(path) =
            linked.chain([running.clone()]).find(|path| path.is_absolute() && is_lasting(path))
        {
            return Ok(Self { path, source: None });
        }
        let folder =
            folders::programs().context("there is no home folder to keep the program in")?;
        let path = folder.join(format!("callward{}", std::env::consts::EXE_SUFFIX));
        Ok(Self { source: Some(running).filter(|running| *running != path), path })
    }

    pub fn needs_copy(&self) -> bool {
        let is_stale =
            |source: &PathBuf| std::fs::read(source).ok() != std::fs::read(&self.path).ok();
        self.source.as_ref().is_some_and(is_stale)
    }

    pub fn install(&self) -> Result<()> {
        let (Some(source), Some(folder)) = (&self.source, self.path.parent()) else {
            return Ok(());
        };
        let copy = || {
            std::fs::create_dir_all(folder)?;
            let draft = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
            std::fs::copy(source, &draft)?;
            std::fs::rename(draft, &self.path)
        };
        copy().with_context(|| format!("cannot copy the program to {}", self.path.display()))
    }
}

/// Under another name, such as a download's, the guard would not be recognised in an entry again.
fn is_lasting(path: &Path) -> bool {
    path.file_stem().is_some_and(|name| name == "callward")
        && !is_temporary(path)
        && !path.iter().any(|part| FLEETING.iter().any(|name| part == *name))
}

/// On macOS each user has a temporary folder beside `/tmp`, and links lead to both.
fn is_temporary(path: &Path) -> bool {
    let is_inside = |folder: &PathBuf| {
        path.starts_with(folder) || folder.canonicalize().is_ok_and(|real| path.starts_with(real))
    };
    is_inside(&std::env::temp_dir()) || (cfg!(target_os = "macos") && is_inside(&"/tmp".into()))
}
