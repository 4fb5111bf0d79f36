//! `callward restore`

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use callward::hosting::{as_text, excerpt, printable, spliced};
use callward::{Guard, Stray, StrayKind};
use encoding_rs::{Encoding, UTF_8, UTF_16LE};

use super::approve::ask_afresh;
use super::scan::files;
use crate::setup::Setup;
use crate::terminal::{self, BOLD, DIM, GREEN, RED, YELLOW, count, say};

/// Larger files are skipped: no message that large passes the guard by default.
const LARGEST_FILE: u64 = 64 << 20;

/// Put secrets back into files to which an agent wrote their [REDACTED] placeholders. Never prints a secret
///
/// Exits with 1 if a placeholder is left.
#[derive(clap::Args)]
pub struct Restore {
    /// Files and folders [default: this folder, and every file that a value was read from]
    paths: Vec<PathBuf>,
    /// Change the files that are shown, without asking
    #[arg(short, long)]
    yes: bool,
    /// The user who read the secrets, if several share this Callward
    #[arg(long)]
    principal: Option<String>,
}

/// A file that holds placeholders or notices.
struct Damaged {
    path: PathBuf,
    on_disk: Vec<u8>,
    /// The same bytes, or those of UTF-16 converted.
    bytes: Vec<u8>,
    utf_16: Option<&'static Encoding>,
    strays: Vec<Stray>,
}

impl Restore {
    pub fn run(mut self, setup: &Setup) -> Result<ExitCode> {
        let (guard, principal) = (setup.guard()?, self.principal.as_deref());
        if self.paths.is_empty() {
            self.paths = guard.masked_files(principal, SystemTime::now())?;
            self.paths.retain(|path| path.is_file());
            self.paths.push(".".into());
        }
        let (mut damaged, mut seen, mut has_failed) = (Vec::new(), HashSet::new(), false);
        for path in self.paths.iter().flat_map(|path| files(path)) {
            match path.and_then(|path| Damaged::read(&guard, &path, principal, &mut seen)) {
                Ok(file) => damaged.extend(file),
                Err(error) => {
                    has_failed = true;
                    terminal::complain(&format!("{error:#}"));
                }
            }
        }
        damaged.iter().try_for_each(|file| file.show(&guard))?;
        let strays = || damaged.iter().flat_map(|file| &file.strays);
        let unknown = strays().filter(|stray| stray.replacement().is_none()).count();
        let known = strays().count() - unknown;
        if known > 0 && !self.yes {
            terminal::require_person(
                "nothing was changed; --yes makes the changes that were shown",
            )?;
            if ask_afresh(&format!("Make {}? [y]es, [N]o:", count(known, "change")))? != 'y' {
                say!("Nothing was changed.");
                return Ok(ExitCode::FAILURE);
            }
        }
        let mut changed = 0;
        for file in &damaged {
            match file.write().with_context(|| format!("cannot write {}", file.path.display())) {
                Ok(is_changed) => changed += usize::from(is_changed),
                Err(error) => {
                    has_failed = true;
                    terminal::complain(&format!("{error:#}"));
                }
            }
        }
        if damaged.is_empty() {
            say!("No placeholder or notice in {}.", count(seen.len(), "file"));
        } else {
            say!("Restored {}.", count(changed, "file"));
        }
        if unknown > 0 {
            say!(
                "{} left. A secret is kept for seven days after it was last read. If Callward runs with a --config, give the same one here.",
                count(unknown, "placeholder")
            );
        }
        Ok(ExitCode::from(if has_failed { terminal::FAILED } else { u8::from(unknown > 0) }))
    }
}

impl Damaged {
    fn read(
        guard: &Guard,
        path: &Path,
        principal: Option<&str>,
        seen: &mut HashSet<PathBuf>,
    ) -> Result<Option<Self>> {
        let unreadable = || format!("cannot read {}", path.display());
        let path = path.canonicalize().with_context(unreadable)?;
        let state = guard.state_folder().and_then(|folder| folder.canonicalize().ok());
        // The audit log holds placeholders on purpose.
        let is_ours = state.is_some_and(|folder| path.starts_with(folder))
            || guard.config().audit.file.as_ref().is_some_and(|log| is_part_of_log(&path, log));
        let file = path.metadata().with_context(unreadable)?;
        if is_ours || !file.is_file() || file.len() > LARGEST_FILE || !seen.insert(path.clone()) {
            return Ok(None);
        }
        let on_disk = std::fs::read(&path).with_context(unreadable)?;
        let utf_16 = Encoding::for_bom(&on_disk).map(|(it, _)| it).filter(|it| *it != UTF_8);
        let bytes = match utf_16 {
            Some(encoding) => {
                let text = encoding.decode_without_bom_handling_and_without_replacement(&on_disk);
                let Some(text) = text else { return Ok(None) };
                text.into_owned().into()
            }
            // To change a length in a database or an archive would break it.
            None if is_binary(&on_disk) => return Ok(None),
            None => on_disk.clone(),
        };
        let strays = guard.strays(&as_text(&bytes), Some(&path), principal, SystemTime::now())?;
        Ok((!strays.is_empty()).then_some(Self { path, on_disk, bytes, utf_16, strays }))
    }

    fn show(&self, guard: &Guard) -> Result<()> {
        let (text, name) = (as_text(&self.bytes), self.path.display().to_string());
        // The text around a placeholder may hold secrets of its own.
        let masks: Vec<_> = guard.redactions(&text).into_iter().map(|(span, _)| span).collect();
        let (mut at, mut line) = (0, 1);
        for Stray { span, kind, .. } in &self.strays {
            line += text[at..span.start].matches('\n').count();
            at = span.start;
            let (colour, what) = match kind {
                StrayKind::Notice => (GREEN, "remove this notice".into()),
                StrayKind::AtHome => (GREEN, "put its value back".into()),
                StrayKind::Elsewhere(source) => {
                    (YELLOW, format!("put a secret from {source} in this new place"))
                }
                StrayKind::Unknown => (RED, "its value is not stored".into()),
            };
            say!(
                "{BOLD}{}:{line}{BOLD:#}: {colour}{}{colour:#}",
                printable(&name),
                printable(&what)
            );
            say!("  {DIM}{}{DIM:#}", printable(&excerpt(&text, span.clone(), &masks)));
        }
        Ok(())
    }

    /// Says whether anything was changed.
    fn write(&self) -> Result<bool> {
        let known = |stray: &Stray| Some((stray.span.clone(), stray.replacement()?.to_owned()));
        let parts: Vec<_> = self.strays.iter().filter_map(known).collect();
        if parts.is_empty() {
            return Ok(false);
        }
        let mut bytes = spliced(&self.bytes, &parts);
        if let Some(encoding) = self.utf_16 {
            let order = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            bytes = std::str::from_utf8(&bytes)?.encode_utf16().flat_map(order).collect();
        }
        let file = super::file_change::draft(&self.path, &bytes)?;
        ensure!(std::fs::read(&self.path)? == self.on_disk, "it has changed since it was shown");
        file.persist(&self.path)?;
        Ok(true)
    }
}

/// An export may leave a lone zero byte in a text. Databases and archives have them in rows.
fn is_binary(bytes: &[u8]) -> bool {
    bytes.contains(&0) && !str::from_utf8(bytes).is_ok_and(|text| !text.contains("\0\0"))
}

fn is_part_of_log(path: &Path, log: &Path) -> bool {
    let log = log.canonicalize().unwrap_or_default();
    log.is_absolute() && path.to_string_lossy().starts_with(&*log.to_string_lossy())
}
