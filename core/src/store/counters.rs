//! Rate buckets, marks and a count of changes, in a small file that processes map and share.
//!
//! The file is 64-bit words in the machine's byte order: the format version, the count of changes,
//! then pairs of a key and a time. A pair whose time has passed is free, so nothing needs cleaning.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, SystemTime};

use memmap2::{MmapMut, MmapRaw};

use super::{Bucket, Key, check_version, failed, open_private};
use crate::Error;

const VERSION: u64 = 1;
const HEADER_WORDS: usize = 2;
const PAIRS: usize = 1 << 16;
/// How many pairs from its own a key may stand.
const REACH: usize = 64;
const WORDS: usize = HEADER_WORDS + 2 * (PAIRS + REACH);

pub(super) struct Counters(MmapRaw);

impl Counters {
    pub fn open(path: Option<&Path>) -> Result<Self, Error> {
        let name = path.unwrap_or(Path::new("counters"));
        let map = || match path {
            None => Ok(MmapMut::map_anon(WORDS * 8)?.into()),
            Some(path) => {
                let file = open_private(path, OpenOptions::new().read(true).append(true))?;
                // On a full disk, writing to a hole in a map ends the process. Appending makes no
                // hole, and overwrites nothing that another process has begun to use.
                let missing = (WORDS * 8).saturating_sub(file.metadata()?.len() as usize);
                (&file).write_all(&vec![0; missing])?;
                let file = open_private(path, OpenOptions::new().read(true).write(true))?;
                MmapRaw::map_raw(&file)
            }
        };
        let counters = Self(map().map_err(failed("open", name))?);
        if let Err(found) = counters.words()[0].compare_exchange(0, VERSION, SeqCst, SeqCst) {
            check_version(name, found, VERSION)?;
        }
        Ok(counters)
    }

    #[allow(unsafe_code)]
    fn words(&self) -> &[AtomicU64] {
        // SAFETY: the map is page-aligned, at least `WORDS` words long and lives as long as `self`,
        // and every process reaches it only through atomics.
        unsafe { std::slice::from_raw_parts(self.0.as_mut_ptr().cast(), WORDS) }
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
    pub fn take(&self, take: Bucket, now: SystemTime) -> Result<(), Duration> {
        let (now, (cost, capacity)) = (nanos(now), take.cost_and_capacity());
        let full_at = self.find_or_claim(take.key, now).ok_or(Duration::from_secs(1))?;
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
        self.find(key).map(|mark| mark.fetch_update(SeqCst, SeqCst, clear));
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
