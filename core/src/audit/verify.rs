//! Checks the hash chains. They show a record that was edited, removed or moved inside a chain;
//! they cannot show a chain's lost tail, a chain removed whole, or a file that was hashed anew.

use foldhash::HashMap;

use super::record::Record;
use crate::Error;
use crate::store::Store;
use crate::store::{RECORD_START, chain_hash};

const FAULTS_KEPT: usize = 100;

/// What a check of the log's hash chains found.
#[derive(Debug, Clone, Default)]
pub struct Verification {
    /// How many records were read.
    pub records: usize,
    /// How many writers they came from.
    pub chains: usize,
    /// Chains whose first records have been deleted to make room.
    pub headless: usize,
    /// Records whose writing a kill or a full disk ended. What they were for did not go ahead.
    pub cut_short: usize,
    /// How many faults there are in all.
    pub fault_count: usize,
    /// The first hundred.
    pub faults: Vec<Fault>,
}

/// A record that does not follow from the one before it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    /// The file or stream.
    pub log: String,
    /// Its line there, from 1.
    pub line: usize,
    /// What is wrong with it.
    pub problem: String,
}

/// The last record of each chain: its number and its hash.
type Tips = HashMap<String, (u64, String)>;

/// What has been deleted from the start of the log to make room.
#[derive(Clone, Copy, PartialEq)]
enum Loss {
    None,
    Files,
    Records,
}

pub(crate) fn verify(store: &Store) -> Result<Verification, Error> {
    let log = &store.audit;
    let loss = match log.has_dropped_any()? {
        false => Loss::None,
        true if log.is_stream() => Loss::Records,
        true => Loss::Files,
    };
    let (mut verification, mut tips) = (Verification::default(), Tips::default());
    log.read_all(|line, place| {
        if line.trim_ascii().is_empty() {
            return Ok::<_, Error>(());
        }
        let followed = follow(line, &mut tips, loss);
        if followed.is_err() && is_cut_short(line.trim_ascii()) {
            verification.cut_short += 1;
            return Ok(());
        }
        verification.records += 1;
        match followed {
            Ok(is_headless) => verification.headless += usize::from(is_headless),
            Err(problem) => {
                verification.fault_count += 1;
                let fault = Fault { log: place.log.into(), line: place.line, problem };
                verification
                    .faults
                    .extend((verification.fault_count <= FAULTS_KEPT).then_some(fault));
            }
        }
        Ok(())
    })?;
    Ok(Verification { chains: tips.len(), ..verification })
}

/// If someone cut a record that was whole, the next one of its chain shows it.
fn is_cut_short(line: &[u8]) -> bool {
    (line.starts_with(RECORD_START) || RECORD_START.starts_with(line))
        && serde_json::from_slice::<serde::de::IgnoredAny>(line).is_err_and(|error| {
            error.is_eof() || error.column() == line.len() && !line.ends_with(b"}")
        })
}

/// Adds one line to its chain, and says whether it starts a chain in the middle.
fn follow(line: &[u8], tips: &mut Tips, loss: Loss) -> Result<bool, String> {
    let record = Record::parse(line).ok_or("the line is not a whole record")?;
    let fields = || {
        let (chain, number) = record.text("id")?.split_once('-')?;
        let hash = record.text("hash")?;
        let hashed =
            record.line().strip_suffix("\"}")?.strip_suffix(hash)?.strip_suffix(",\"hash\":\"")?;
        Some((chain, number.parse::<u64>().ok()?, hash, hashed))
    };
    let (chain, number, hash, hashed) =
        fields().ok_or("the record lacks its id, or does not end in its hash")?;
    let tip = match tips.get_mut(chain) {
        Some(tip) => Some(std::mem::replace(tip, (number, hash.into()))),
        None => tips.insert(chain.into(), (number, hash.into())),
    };
    let last = tip.as_ref().map_or(0, |(last, _)| *last);
    let starts_late = tip.is_none() && number > 1;
    let names_previous = record.text("prev").is_some();
    if starts_late && loss == Loss::Records && !names_previous {
        return Ok(true);
    }
    let is_headless = starts_late && loss != Loss::None && names_previous;
    if number != last.saturating_add(1) && !is_headless {
        return Err(match last {
            0 => format!("chain {chain} starts at record {number}; those before it are missing"),
            _ => format!(
                "record {number} of chain {chain} follows record {last}; some were removed or moved"
            ),
        });
    }
    let previous =
        tip.as_ref().map(|(_, hash)| hash.as_str()).or(record.text("prev")).unwrap_or_default();
    match chain_hash(previous.as_bytes(), hashed.as_bytes()) == hash.as_bytes() {
        true => Ok(is_headless),
        false => Err(format!(
            "record {chain}-{number} does not match its hash; it or the one before it was edited"
        )),
    }
}
