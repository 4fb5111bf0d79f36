//! A held call's arguments for a terminal. A write or an edit is shown as a diff.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use callward::Guard;
use callward::hosting::printable;
use similar::ChangeTag;

use crate::diff::Diff;
use crate::terminal::{DIM, GREEN, RED, say};

const LARGEST_FILE: u64 = 1 << 20;

/// `arguments` has a line for each value. What is no whole text of several lines stays as it is.
pub fn show(guard: &Guard, arguments: &str) -> Result<()> {
    let lines: Vec<_> = arguments.lines().map(|line| (line, text_argument(line))).collect();
    let text_of = |wanted: &str| {
        lines
            .iter()
            .find_map(|(_, it)| it.as_ref().filter(|(name, _)| *name == wanted))
            .map(|it| &it.1)
    };
    for (line, argument) in &lines {
        let Some((name, text)) = argument.as_ref().filter(|(_, text)| text.contains('\n')) else {
            say!("    {}", printable(line));
            continue;
        };
        let (old_name, new_name) = (name.replace("new", "old"), name.replace("old", "new"));
        if new_name != *name && text_of(&new_name).is_some_and(|new| new.contains('\n')) {
            continue;
        }
        let path = text_of("path").or(text_of("file_path")).filter(|_| *name == "content");
        let on_disk = path.and_then(|path| local_path(guard, path));
        let on_disk = on_disk.and_then(|path| Some((masked_file(guard, &path)?, path)));
        let name = printable(name);
        match (text_of(&old_name).filter(|_| old_name != name), on_disk) {
            (Some(old), _) => {
                say!("    {name}, against {}:", printable(&old_name));
                show_diff(old, text, usize::MAX / 4)?;
            }
            (None, Some((old, path))) => {
                let path = path.display().to_string();
                say!("    {name}, against {} on this machine:", printable(&path));
                show_diff(&without_tags(&old), &without_tags(text), 3)?;
            }
            (None, None) => {
                say!("    {name}:");
                show_diff("", text, 0)?;
            }
        }
    }
    Ok(())
}

fn text_argument(line: &str) -> Option<(&str, String)> {
    let (name, value) = line.split_once(": ")?;
    Some((name, serde_json::from_str(value).ok()?))
}

/// A relative path is taken to be the one file of that ending which values were masked in.
fn local_path(guard: &Guard, path: &str) -> Option<PathBuf> {
    let path = Path::new(path.strip_prefix("./").unwrap_or(path));
    if path.is_absolute() {
        return Some(path.into());
    }
    let mut files = guard.masked_files(None, SystemTime::now()).ok()?;
    files.retain(|file| file.ends_with(path));
    files.pop().filter(|_| files.is_empty())
}

fn masked_file(guard: &Guard, path: &Path) -> Option<String> {
    let is_network = path.to_str()?.get(..2)?.chars().all(|c| "/\\".contains(c));
    let file = (path.is_absolute() && !is_network).then(|| path.metadata().ok())??;
    if !file.is_file() || file.len() > LARGEST_FILE {
        return None;
    }
    Some(guard.redact(&std::fs::read_to_string(path).ok()?).into_owned())
}

/// Each process gives a value a tag of its own, which would make every masked line differ.
fn without_tags(text: &str) -> String {
    let mut pieces = text.split("[REDACTED:");
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_mask =
            |inner: &str| inner.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c));
        match piece.split_once(']').filter(|(inner, _)| inner.len() <= 81 && is_mask(inner)) {
            Some((_, rest)) => plain.extend(["[REDACTED]", rest]),
            None => plain.extend(["[REDACTED:", piece]),
        }
    }
    plain
}

/// Every line starts with a sign of ours, so that no text can pass for a line of ours.
fn show_diff(old: &str, new: &str, context: usize) -> Result<()> {
    let groups = Diff::of_lines(old, new).groups(context);
    if groups.is_empty() {
        say!("      {DIM}(no difference, but perhaps in masked values){DIM:#}");
    }
    for (index, group) in groups.iter().enumerate() {
        if index > 0 {
            say!("      {DIM}…{DIM:#}");
        }
        for change in group {
            let (sign, colour) = match change.tag() {
                ChangeTag::Delete => ('-', RED),
                ChangeTag::Insert => ('+', GREEN),
                ChangeTag::Equal => ('|', DIM),
            };
            let line = change.value().trim_end_matches(['\r', '\n']);
            say!("      {colour}{sign} {}{colour:#}", printable(line));
        }
    }
    Ok(())
}
