//! Appends records to the audit log. Each writer has a hash chain of its own, so processes share
//! the file with nothing but the system's atomic append.
//!
//! A record's `hash` is the SHA-256 of the previous record's hash (in hexadecimal) followed by the
//! record's text up to `,"hash"`. The first record that a writer puts in a file carries `prev`.

use std::fmt::{self, Write as _};
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::recent::Recent;
use super::{failed, lock_beside, log_reader, open_private, with_suffix};
use crate::audit::{Page, Place};
use crate::json::Object;
use crate::{Error, config};

const VERSION: u64 = 1;

/// Names one record: its chain and its place in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct EventId {
    chain: u64,
    sequence: u64,
}

impl EventId {
    pub fn write(self, key: &str, record: Object) -> Object {
        record.text(key, self.format(&mut [0; 32]))
    }

    /// By hand, since `fmt` would be a tenth of the cost of a small call.
    fn format(self, buffer: &mut [u8; 32]) -> &str {
        let mut digits = itoa::Buffer::new();
        let sequence = digits.format(self.sequence).as_bytes();
        let _ = hex::encode_to_slice(&self.chain.to_le_bytes()[..5], &mut buffer[..10]);
        buffer[10] = b'-';
        buffer[11..][..sequence.len()].copy_from_slice(sequence);
        std::str::from_utf8(&buffer[..11 + sequence.len()]).unwrap_or_default()
    }
}

impl fmt::Display for EventId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.format(&mut [0; 32]))
    }
}

pub(crate) struct AuditLog {
    pub path: Option<PathBuf>,
    enabled: bool,
    max_bytes: u64,
    keep_files: usize,
    writer: Mutex<Option<Writer>>,
    pub recent: Arc<Recent>,
}

struct Writer {
    /// A forked child must start a chain of its own.
    process: u32,
    next: EventId,
    previous_hash: [u8; 64],
    file: Option<Opened>,
    /// The millisecond of the last record, and its text.
    clock: (u64, String),
    buffer: String,
}

struct Opened {
    file: File,
    at: SystemTime,
    written: u64,
}

impl AuditLog {
    pub fn new(path: Option<PathBuf>, config: &config::Audit) -> Self {
        let (max_bytes, keep_files) = (config.max_bytes as u64, config.keep_files);
        let (writer, recent) = Default::default();
        Self { path, enabled: config.enabled, max_bytes, keep_files, writer, recent }
    }

    pub fn is_kept(&self) -> bool {
        self.enabled && self.path.is_some()
    }

    /// Whether the oldest records may have been deleted to make room.
    pub fn has_dropped_any(&self) -> Result<bool, Error> {
        Ok(self.path.as_ref().is_some_and(|path| with_suffix(path, self.keep_files).exists()))
    }

    pub fn read_all<E: From<Error>>(
        &self,
        each: impl FnMut(&[u8], Place) -> Result<(), E>,
    ) -> Result<(), E> {
        self.path.as_ref().map_or(Ok(()), |path| log_reader::read_all(path, each))
    }

    /// The records after `cursor`, or else the last.
    pub fn page(&self, cursor: Option<&str>, most: usize) -> Result<Page, Error> {
        let Some(path) = &self.path else { return Ok(self.recent.page(cursor, most)) };
        let page = match cursor {
            Some(cursor) => log_reader::after(path, cursor, most),
            None => log_reader::last(path, most),
        };
        page.map_err(failed("read", path))
    }

    pub fn check(&self) -> Result<(), Error> {
        let mut kept = self.path.iter().filter(|_| self.enabled);
        kept.try_for_each(|path| self.open(path).map(drop).map_err(failed("write", path)))
    }

    /// Appends a record with the members that `fill` adds. It has reached the system on return.
    pub fn write(
        &self,
        now: SystemTime,
        fill: impl FnOnce(Object) -> Object,
    ) -> Result<EventId, Error> {
        let mut writer = self.writer.lock();
        let process = std::process::id();
        let writer = match &mut *writer {
            Some(writer) if writer.process == process => writer,
            stale => stale.insert(Writer::new(process)?),
        };
        let id = writer.next;
        if let Some(path) = self.path.as_ref().filter(|_| self.enabled) {
            self.append(writer, path, now, fill).map_err(failed("write", path))?;
            self.recent.add(|buffer| buffer + &writer.buffer);
        } else {
            self.recent.add(|buffer| {
                let record = Object::reusing(buffer).text("ts", writer.timestamp(now));
                fill(id.write("id", record)).finish()
            });
        }
        writer.next.sequence += 1;
        Ok(id)
    }

    fn append(
        &self,
        writer: &mut Writer,
        path: &Path,
        now: SystemTime,
        fill: impl FnOnce(Object) -> Object,
    ) -> io::Result<()> {
        // Opening anew now and then follows a rotation by anyone, without a check for each record.
        let is_fresh = |opened: &Opened| {
            now.duration_since(opened.at).is_ok_and(|age| age < Duration::from_secs(1))
                && opened.written < self.max_bytes / 256
        };
        let mut opened = match writer.file.take().filter(is_fresh) {
            Some(opened) => opened,
            None => Opened { file: self.open(path)?, at: now, written: 0 },
        };
        let record = Object::reusing(std::mem::take(&mut writer.buffer)).number("v", VERSION);
        let record = record.text("ts", writer.timestamp(now));
        let mut record = fill(writer.next.write("id", record));
        if opened.written == 0 {
            record = record.text("prev", as_text(&writer.previous_hash));
        }
        let hash = chain_hash(&writer.previous_hash, record.so_far().as_bytes());
        writer.buffer = record.text("hash", as_text(&hash)).finish();
        writer.buffer.push('\n');
        opened.file.write_all(writer.buffer.as_bytes())?;
        opened.written += writer.buffer.len() as u64;
        (writer.file, writer.previous_hash) = (Some(opened), hash);
        Ok(())
    }

    fn open(&self, path: &Path) -> io::Result<File> {
        let is_full = || path.metadata().is_ok_and(|file| file.len() >= self.max_bytes);
        if is_full() {
            let _lock = lock_beside(path)?;
            if is_full() {
                self.rotate(path)?;
            }
        }
        let mut file = open_private(path, OpenOptions::new().read(true).append(true))?;
        // A full disk can leave half a record, which must not swallow the next one. One that
        // another process is still writing is whole a moment later.
        if ends_in_mid_line(&mut file)? {
            std::thread::sleep(Duration::from_millis(5));
            if ends_in_mid_line(&mut file)? {
                file.write_all(b"\n")?;
            }
        }
        Ok(file)
    }

    fn rotate(&self, path: &Path) -> io::Result<()> {
        for age in (1..self.keep_files).rev().filter(|age| with_suffix(path, age).exists()) {
            std::fs::rename(with_suffix(path, age), with_suffix(path, age + 1))?;
        }
        std::fs::rename(path, with_suffix(path, 1))
    }
}

impl Writer {
    fn new(process: u32) -> Result<Self, Error> {
        Ok(Self {
            process,
            next: EventId { chain: u64::from_le_bytes(crate::random()?), sequence: 1 },
            previous_hash: [b'0'; 64],
            file: None,
            clock: (u64::MAX, String::new()),
            buffer: String::new(),
        })
    }

    /// RFC 3339 in UTC, to the millisecond.
    fn timestamp(&mut self, now: SystemTime) -> &str {
        let since = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let (millisecond, text) = &mut self.clock;
        if std::mem::replace(millisecond, since.as_millis() as u64) != *millisecond {
            text.clear();
            let _ = write!(text, "{:.3}", jiff::Timestamp::try_from(now).unwrap_or_default());
        }
        text
    }
}

fn ends_in_mid_line(file: &mut File) -> io::Result<bool> {
    let mut last = [0];
    Ok(file.seek(SeekFrom::End(-1)).is_ok() && file.read(&mut last)? == 1 && last != [b'\n'])
}

pub(crate) fn chain_hash(previous: &[u8], record: &[u8]) -> [u8; 64] {
    let mut hash = [0; 64];
    let digest = Sha256::new().chain_update(previous).chain_update(record).finalize();
    let _ = hex::encode_to_slice(digest, &mut hash);
    hash
}

fn as_text(hash: &[u8; 64]) -> &str {
    std::str::from_utf8(hash).unwrap_or_default()
}
