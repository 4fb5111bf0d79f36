//! Rate buckets, marks and a count of changes, in a small file that processes map and share.
//!
//! The file is 64-bit words in the machine's byte order: the format version, the count of changes,
//! then pairs of a key and a time. A pair whose time has passed is free, so nothing needs cleaning.
//!
//! To touch a map beyond the end of its file ends the process, and a map of a deleted file is no
//! longer shared. So [`Counters::check`] comes before each use.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant, SystemTime};

use memmap2::{MmapMut, MmapRaw};

use super::counter_ops::{Bucket, Key};
use super::files::{check_version, create_private_folder, failed, lost};
use super::lock::LockWaits;
use crate::Error;

const VERSION: u64 = 1;
const HEADER_WORDS: usize = 2;
const PAIRS: usize = 1 << 16;
/// How many pairs from its own a key may stand.
const REACH: usize = 64;
const WORDS: usize = HEADER_WORDS + 2 * (PAIRS + REACH);
const BYTES: u64 = WORDS as u64 * 8;
/// How often to look whether the path still leads to the mapped file, which costs more than the rest.
const LOOK_UP_EVERY: Duration = Duration::from_millis(20);
/// A mark that stands for all those that a damaged file held, for as long as an injection's lasts.
pub(super) const LOST_MARKS: Key = Key(1);
const LOST_MARKS_LAST: Duration = Duration::from_secs(600);

pub(super) struct Counters {
    map: MmapRaw,
    /// Absent when the state is in memory.
    file: Option<(File, PathBuf)>,
    opened: Instant,
    /// When the path is next looked up, in nanoseconds since `opened`.
    next_look_up: AtomicU64,
}

impl Counters {
    pub fn open(path: Option<&Path>) -> Result<Self, Error> {
        let name = path.unwrap_or(Path::new("counters"));
        let counters = match path {
            None => MmapMut::map_anon(WORDS * 8).map(|map| Self::new(map.into(), None)),
            Some(path) => Self::map_file(path),
        };
        let counters = counters.map_err(failed("open", name))?;
        if let Err(found) = counters.words()[0].compare_exchange(0, VERSION, SeqCst, SeqCst) {
            check_version(name, found, VERSION)?;
        }
        Ok(counters)
    }

    fn new(map: MmapRaw, file: Option<(File, PathBuf)>) -> Self {
        Self { map, file, opened: Instant::now(), next_look_up: AtomicU64::new(0) }
    }

    fn map_file(path: &Path) -> io::Result<Self> {
        if !path.exists() {
            // Another process may be first.
            if let Err(failure) = Self::draft(path, false)?.persist_noclobber(path)
                && !path.exists()
            {
                return Err(failure.error);
            }
        }
        let is_cut = || path.metadata().map(|file| file.len() < BYTES);
        if is_cut()? {
            // A new file, so that guards which have mapped this one learn that it is lost.
            let _lock = LockWaits::default().lock_beside(path)?;
            if is_cut()? {
                Self::draft(path, true)?.persist(path)?;
            }
        }
        let file = OpenOptions::new().read(true).write(true).open(path)?;
        let map = MmapRaw::map_raw(&file)?;
        if (map.len() as u64) < BYTES {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(Self::new(map, Some((file, path.to_owned()))))
    }

    /// An empty table beside `path`. It has no holes, since on a full disk a write to one would end
    /// the process.
    fn draft(path: &Path, has_lost_marks: bool) -> io::Result<tempfile::NamedTempFile> {
        let folder = path.parent().unwrap_or(path);
        create_private_folder(folder)?;
        let mut words = vec![[0; 8]; WORDS];
        words[0] = VERSION.to_ne_bytes();
        if has_lost_marks {
            let pair = HEADER_WORDS + 2 * LOST_MARKS.0 as usize;
            words[pair] = LOST_MARKS.0.to_ne_bytes();
            words[pair + 1] = nanos(SystemTime::now() + LOST_MARKS_LAST).to_ne_bytes();
        }
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(words.as_flattened())?;
        Ok(draft)
    }

    /// Fails if the file has been cut short, wiped, deleted or moved away since it was mapped.
    pub fn check(&self) -> Result<(), Error> {
        let Some((file, path)) = &self.file else { return Ok(()) };
        let is_whole = self.is_in_place(file, path).unwrap_or(false);
        if is_whole && self.words()[0].load(SeqCst) == VERSION { Ok(()) } else { Err(lost(path)) }
    }

    #[cfg(unix)]
    fn is_in_place(&self, file: &File, path: &Path) -> io::Result<bool> {
        use std::os::unix::fs::MetadataExt;
        let (mapped, now) = (file.metadata()?, self.opened.elapsed());
        if now.as_nanos() as u64 >= self.next_look_up.load(SeqCst) {
            if path.metadata()?.ino() != mapped.ino() {
                return Ok(false);
            }
            self.next_look_up.store((now + LOOK_UP_EVERY).as_nanos() as u64, SeqCst);
        }
        Ok(mapped.len() >= BYTES && mapped.nlink() > 0)
    }

    /// Windows does not let a mapped file be cut short.
    #[cfg(not(unix))]
    fn is_in_place(&self, _: &File, path: &Path) -> io::Result<bool> {
        let now = self.opened.elapsed();
        if now.as_nanos() as u64 >= self.next_look_up.load(SeqCst) {
            path.metadata()?;
            self.next_look_up.store((now + LOOK_UP_EVERY).as_nanos() as u64, SeqCst);
        }
        Ok(true)
    }

    #[allow(unsafe_code)]
    fn words(&self) -> &[AtomicU64] {
        // SAFETY: the map is page-aligned, at least `WORDS` words long and lives as long as `self`,
        // and every process reaches it only through atomics.
        unsafe { std::slice::from_raw_parts(self.map.as_mut_ptr().cast(), WORDS) }
    }

    fn pairs_near(&self, key: Key) -> &[[AtomicU64; 2]] {
        let first = key.0 as usize % PAIRS;
        &self.words()[HEADER_WORDS..].as_chunks().0[first..first + REACH]
    }

    fn find(&self, key: Key) -> Option<&AtomicU64> {
        // A key takes the first free pair, so none stands beyond one that was never used.
        let owned = self.pairs_near(key).iter().map(|[owner, time]| (owner.load(SeqCst), time));
        let mut used = owned.take_while(|(owner, _)| *owner != 0);
        used.find(|(owner, _)| *owner == key.0).map(|(_, time)| time)
    }

    fn find_or_claim(&self, key: Key, now: u64) -> Option<&AtomicU64> {
        loop {
            if let Some(time) = self.find(key) {
                return Some(time);
            }
            let [owner, _] =
                self.pairs_near(key).iter().find(|[_, time]| time.load(SeqCst) <= now)?;
            // Whoever wins a race for the pair, the next round sees.
            let _ = owner.compare_exchange(owner.load(SeqCst), key.0, SeqCst, SeqCst);
        }
    }

    /// Takes a token, or says how long to wait.
    pub fn take(&self, bucket: Bucket, now: SystemTime) -> Result<(), Duration> {
        let (now, (cost, capacity)) = (nanos(now), bucket.cost_and_capacity());
        let full_at = self.find_or_claim(bucket.key, now).ok_or(Duration::from_secs(1))?;
        let mut wait = 0;
        let _ = full_at.fetch_update(SeqCst, SeqCst, |full_at| {
            // The cap keeps a clock that was set back from emptying the bucket for longer.
            let used = full_at.saturating_sub(now).min(capacity);
            wait = used.saturating_add(cost).saturating_sub(capacity);
            Some(now.saturating_add(if wait == 0 { used + cost } else { used }))
        });
        if wait == 0 { Ok(()) } else { Err(Duration::from_nanos(wait)) }
    }

    /// Sets a mark that lasts until `until`. Fails if the table has no room near its key.
    pub fn mark(&self, key: Key, until: SystemTime, now: SystemTime) -> Result<(), Error> {
        let full = || Error::State("the table of rate limits and marks is full".into());
        self.find_or_claim(key, nanos(now)).ok_or_else(full)?.fetch_max(nanos(until), SeqCst);
        Ok(())
    }

    pub fn lasts_beyond(&self, key: Key, time: SystemTime) -> bool {
        self.find(key).is_some_and(|until| until.load(SeqCst) > nanos(time))
    }

    /// The buckets that are not full and the marks that stand, with how long each will.
    pub fn in_force(&self, now: SystemTime) -> Vec<(Key, Duration)> {
        let left = |[key, time]: &[AtomicU64; 2]| {
            let left = time.load(SeqCst).checked_sub(nanos(now))?;
            Some((Key(key.load(SeqCst)), Duration::from_nanos(left)))
        };
        self.words()[HEADER_WORDS..].as_chunks().0.iter().filter_map(left).collect()
    }

    /// Clears a mark, unless it has been renewed to last beyond `until`.
    pub fn unmark(&self, key: Key, until: SystemTime) {
        let clear = |current| (current <= nanos(until)).then_some(0);
        if let Some(mark) = self.find(key) {
            let _ = mark.fetch_update(SeqCst, SeqCst, clear);
        }
    }

    /// Rises whenever a person approves or denies something.
    pub fn changes(&self) -> u64 {
        self.words()[1].load(SeqCst)
    }

    pub fn count_change(&self) {
        self.words()[1].fetch_add(1, SeqCst);
    }
}

fn nanos(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}
