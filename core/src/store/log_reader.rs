//! Reads the audit log's files, from their start or from where an earlier reading stopped.
//!
//! Rotation renames files, so a cursor knows a file by its first record. It holds a place in the
//! last two, since a writer may add to a rotated file for a second more.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use memchr::memmem::Finder;
use sha2::{Digest, Sha256};

use super::chain::RECORD_START;
use super::files::{failed, with_suffix};
use super::page::{Page, Place};
use crate::Error;
use crate::json::{DEPTH_CEILING, Json};

/// The files that exist, oldest first.
pub(super) fn files(path: &Path) -> Vec<PathBuf> {
    // A rotation that is under way, or was interrupted, leaves a gap of one.
    let exists = |age: usize| with_suffix(path, age).exists();
    let ages = (1..).take_while(|age| exists(*age) || exists(age + 1)).filter(|age| exists(*age));
    let mut files: Vec<_> = ages.map(|age| with_suffix(path, age)).collect();
    files.reverse();
    files.extend(path.exists().then(|| path.to_owned()));
    files
}

pub(super) fn read_all<E: From<Error>>(
    path: &Path,
    mut each: impl FnMut(&[u8], Place) -> Result<(), E>,
) -> Result<(), E> {
    let mut line = Vec::new();
    for path in files(path) {
        let (unreadable, name) = (failed("read", &path), path.display().to_string());
        let mut reader = BufReader::with_capacity(1 << 18, File::open(&path).map_err(&unreadable)?);
        for number in 1.. {
            line.clear();
            if reader.read_until(b'\n', &mut line).map_err(&unreadable)? == 0 {
                break;
            }
            let (torn, record) = line.split_at(record_start(&line));
            for part in [torn, record].into_iter().filter(|part| !part.is_empty()) {
                each(part, Place { log: &name, line: number })?;
            }
        }
    }
    Ok(())
}

/// A kill or a full disk can cut a record short, and another process then goes on on the same line.
fn record_start(line: &[u8]) -> usize {
    static STARTS: LazyLock<Finder> = LazyLock::new(|| Finder::new(RECORD_START));
    let mut later = STARTS.find_iter(line).filter(|start| *start > 0).take(64);
    // Arguments may hold the same text, but the record's end follows them.
    later.find(|start| Json::from_bytes(&line[*start..], DEPTH_CEILING + 8).is_ok()).unwrap_or(0)
}

/// How far one file has been read.
struct Bookmark {
    name: String,
    offset: u64,
}

pub(super) fn after(path: &Path, cursor: &str, most: usize) -> io::Result<Page> {
    let bookmark = |text: &str| {
        let (name, offset) = text.split_once('-')?;
        Some(Bookmark { name: name.into(), offset: offset.parse().ok()? })
    };
    let mut marks: Vec<_> = cursor.split('.').filter_map(bookmark).collect();
    let mut unread = Vec::new();
    for (path, name) in newest_first(path)? {
        let is_oldest = marks.first().is_some_and(|mark| mark.name == name);
        unread.push((path, name));
        if is_oldest {
            break;
        }
    }
    let mut lines = Vec::new();
    for (path, name) in unread.into_iter().rev() {
        // One that has been rotated just now is found by the next reading.
        let Some((mut reader, _)) = open(&path)?.filter(|(_, found)| *found == name) else { break };
        if lines.len() >= most {
            break;
        }
        let index = marks.iter().position(|mark| mark.name == name).unwrap_or_else(|| {
            marks.push(Bookmark { name, offset: 0 });
            marks.len() - 1
        });
        reader.seek(SeekFrom::Start(marks[index].offset))?;
        let mut line = Vec::new();
        while lines.len() < most && reader.read_until(b'\n', &mut line)? > 0 {
            let Some(text) = line.strip_suffix(b"\n") else { break };
            marks[index].offset += line.len() as u64;
            lines.extend(record(text));
            line.clear();
        }
    }
    Ok(page(lines, &marks))
}

pub(super) fn last(path: &Path, most: usize) -> io::Result<Page> {
    let (mut lines, mut marks) = (Vec::new(), Vec::new());
    for (path, name) in newest_first(path)? {
        if lines.len() >= most && marks.len() >= 2 {
            break;
        }
        let Some((mut reader, _)) = open(&path)?.filter(|(_, found)| *found == name) else {
            continue;
        };
        let (mut older, offset) = tail(&mut reader, most - lines.len())?;
        older.append(&mut lines);
        lines = older;
        marks.insert(0, Bookmark { name, offset });
    }
    Ok(page(lines, &marks))
}

/// The last records of one file, oldest first.
pub(super) fn last_of_file(file: &Path, most: usize) -> io::Result<Vec<String>> {
    Ok(tail(&mut BufReader::new(File::open(file)?), most)?.0)
}

/// The last whole lines of a file, and where they end.
fn tail(file: &mut BufReader<File>, most: usize) -> io::Result<(Vec<String>, u64)> {
    let length = file.seek(SeekFrom::End(0))?;
    let mut reach = 16 << 10;
    loop {
        let start = file.seek(SeekFrom::Start(length.saturating_sub(reach)))?;
        let mut bytes = Vec::new();
        file.take(length - start).read_to_end(&mut bytes)?;
        if start == 0 || memchr::memchr_iter(b'\n', &bytes).count() > most {
            let end = memchr::memrchr(b'\n', &bytes).unwrap_or(0);
            let newest = bytes[..end].rsplit(|byte| *byte == b'\n').take(most);
            let mut lines: Vec<_> = newest.filter_map(record).collect();
            lines.reverse();
            return Ok((lines, start + end as u64 + 1));
        }
        reach *= 4;
    }
}

fn record(line: &[u8]) -> Option<String> {
    let line = line[record_start(line)..].trim_ascii();
    (!line.is_empty()).then(|| String::from_utf8_lossy(line).into_owned())
}

fn page(lines: Vec<String>, marks: &[Bookmark]) -> Page {
    let kept = marks[marks.len().saturating_sub(2)..].iter();
    let kept: Vec<_> = kept.map(|Bookmark { name, offset }| format!("{name}-{offset}")).collect();
    Page { lines, cursor: kept.join(".") }
}

/// The files that hold a whole record, with their names.
fn newest_first(path: &Path) -> io::Result<Vec<(PathBuf, String)>> {
    let mut found: Vec<(PathBuf, String)> = Vec::new();
    let mut missing = 0;
    for age in 0.. {
        let path = if age == 0 { path.to_owned() } else { with_suffix(path, age) };
        match open(&path)? {
            Some((_, name)) => {
                missing = 0;
                if found.iter().all(|(_, other)| *other != name) {
                    found.push((path, name));
                }
            }
            // A rotation that is under way leaves a gap of one.
            None if missing == 0 => missing = 1,
            None => break,
        }
    }
    Ok(found)
}

fn open(path: &Path) -> io::Result<Option<(BufReader<File>, String)>> {
    let mut reader = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => BufReader::new(file?),
    };
    let mut first = Vec::new();
    reader.read_until(b'\n', &mut first)?;
    Ok(first.ends_with(b"\n").then(|| (reader, hex::encode(&Sha256::digest(first)[..8]))))
}
