//! A change to one of a client's files: how it is shown, and how it is made.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use callward::Guard;
use callward::hosting::printable;
use similar::ChangeTag;

use crate::clients::Backups;
use crate::diff::Diff;
use crate::terminal::{DIM, GREEN, RED, say};

/// A text is absent where the file is.
pub struct FileChange {
    pub path: PathBuf,
    pub old: Option<String>,
    pub new: Option<String>,
}

impl FileChange {
    pub fn is_empty(&self) -> bool {
        self.old == self.new
    }

    /// Prints the lines that differ, without their secrets.
    pub fn show(&self, guard: &Guard) -> Result<()> {
        let (old, new) = (self.old.as_deref().unwrap_or(""), self.new.as_deref().unwrap_or(""));
        // A header's value may be known for a secret only on the side that has the header's name.
        let found = |text: &str| {
            guard
                .redactions(text)
                .into_iter()
                .map(|(span, _)| text[span].to_owned())
                .collect::<Vec<_>>()
        };
        let found = [found(old), found(new)].concat();
        let mut secrets: Vec<_> = found
            .iter()
            .flat_map(|value| value.lines())
            .map(str::trim)
            .filter(|part| !part.is_empty())
            .collect();
        secrets.sort_by_key(|secret| (std::cmp::Reverse(secret.len()), *secret));
        secrets.dedup();
        let masked = |line: &str| {
            secrets.iter().fold(line.to_owned(), |line, secret| line.replace(secret, "[REDACTED]"))
        };
        for line in Diff::of_lines(old, new).changes() {
            let (sign, colour, number) = match line.tag() {
                ChangeTag::Equal => continue,
                ChangeTag::Delete => ('-', RED, line.old_index()),
                ChangeTag::Insert => ('+', GREEN, line.new_index()),
            };
            say!(
                "  {DIM}{:4}{DIM:#} {colour}{sign} {}{colour:#}",
                number.unwrap_or(0) + 1,
                printable(&masked(line.value().trim_end()))
            );
        }
        say!();
        Ok(())
    }

    /// Makes it, unless the client has written to the file since it was read. Returns the backup.
    pub fn make(&self, state_folder: &Path) -> Result<Option<PathBuf>> {
        let Some(old) = &self.old else {
            std::fs::create_dir_all(self.path.parent().unwrap_or(&self.path))?;
            let mut file = std::fs::File::create_new(&self.path)?;
            file.write_all(self.new.as_deref().unwrap_or_default().as_bytes())?;
            return Backups::of(&self.path, state_folder)?.keep(&self.path, None).map(|_| None);
        };
        let backup = Backups::of(&self.path, state_folder)?.keep(&self.path, Some(old))?;
        let path = self.path.canonicalize()?;
        let is_read_only = path.metadata()?.permissions().readonly();
        ensure!(!is_read_only || self.new.is_none(), "the file is read-only");
        let draft = self.new.as_ref().map(|new| draft(&path, new.as_bytes())).transpose()?;
        ensure!(
            std::fs::read(&path)? == old.as_bytes(),
            "the file has changed meanwhile; run this again"
        );
        match draft {
            Some(draft) => std::fs::rename(draft, path)?,
            None => {
                std::fs::remove_file(&self.path)?;
                // A plugin's own folders go with its last file.
                let folders = self.path.ancestors().skip(1).take(2);
                if folders.clone().any(|folder| folder.ends_with("callward")) {
                    for folder in folders {
                        let _ = std::fs::remove_dir(folder);
                    }
                }
            }
        }
        Ok(Some(backup))
    }
}

/// A file beside `path` that is to replace it, with its owner, group and permissions. A new file
/// would otherwise get our own group, or on macOS its folder's, whose members could then read it.
pub(super) fn draft(path: &Path, contents: &[u8]) -> Result<tempfile::TempPath> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(contents)?;
    let metadata = path.metadata()?;
    draft.as_file().set_permissions(metadata.permissions())?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        fchown(draft.as_file(), Some(metadata.uid()), None)?;
        // Only a member of the file's group may keep it.
        let _ = fchown(draft.as_file(), None, Some(metadata.gid()));
    }
    draft.as_file().sync_all()?;
    Ok(draft.into_temp_path())
}
