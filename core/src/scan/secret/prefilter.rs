//! The one pass that touches every byte. It marks the few places where a detector should look.
//!
//! It is written once over portable vectors, and the widest instructions that the processor has
//! are chosen at run time. A mark is only a hint, but a place without one is never looked at.

use fearless_simd::{Level, dispatch, prelude::*, u8x16, u8x64};

use super::bytes::ahead;
use super::cue::{CUES, Cue};

const BLOCK: usize = 64;

/// One bit for each byte of a block.
#[derive(Clone, Copy)]
pub(super) struct Marks {
    /// A cue starts here.
    pub cues: u64,
    /// A letter or digit follows neither, and 16 token bytes start here.
    pub long_words: u64,
    /// The 16 bytes from here are token bytes, and mixed like generated data.
    pub opaque: u64,
    /// Digits start here, laid out as on a payment card.
    pub numbers: u64,
}

pub(super) trait Visitor {
    fn visit(&mut self, offset: usize, marks: Marks);
}

/// Shows `visitor` the marks of each block of `text`, in order.
pub(super) fn run(level: Level, text: &[u8], visitor: &mut impl Visitor) {
    dispatch!(level, simd => run_with(simd, text, visitor));
}

#[inline(always)]
fn run_with<S: Simd>(simd: S, text: &[u8], visitor: &mut impl Visitor) {
    let mut current = classify(simd, text, 0);
    let mut follows_alphanumeric = 0;
    let mut offset = 0;
    while offset < text.len() {
        let is_last = offset + BLOCK >= text.len();
        let next = if is_last { Classes::default() } else { classify(simd, text, offset + BLOCK) };
        let alphanumeric = current.lower | current.upper | current.digit;
        let starts = alphanumeric & !(alphanumeric << 1 | follows_alphanumeric);
        visitor.visit(offset, marks(&current, &next, starts));
        follows_alphanumeric = alphanumeric >> (BLOCK - 1);
        current = next;
        offset += BLOCK;
    }
}

#[derive(Default)]
struct Classes {
    lower: u64,
    upper: u64,
    digit: u64,
    word: u64,
    cues: u64,
}

#[inline(always)]
fn marks(current: &Classes, next: &Classes, starts: u64) -> Marks {
    let join = |low: u64, high: u64| u128::from(low) | u128::from(high) << BLOCK;
    let mut long = join(current.word, next.word);
    for shift in [1, 2, 4, 8] {
        long &= long >> shift;
    }
    let (lower, upper) = (join(current.lower, next.lower), join(current.upper, next.upper));
    let (letter, digit) = (lower | upper, join(current.digit, next.digit));
    let humps = lower & upper >> 1;
    let mut mixed = digit & letter >> 1 | letter & digit >> 1 | humps & humps >> 2;
    for shift in [1, 2, 4, 7] {
        mixed |= mixed >> shift;
    }
    let pairs = digit & digit >> 1;
    let card = pairs & pairs >> 2 & pairs >> 5 & pairs >> 7;
    Marks {
        cues: current.cues,
        long_words: starts & long as u64,
        opaque: (long & mixed) as u64,
        numbers: starts & card as u64,
    }
}

#[inline(always)]
fn classify<S: Simd>(simd: S, text: &[u8], offset: usize) -> Classes {
    let bytes = ahead(text, offset, BLOCK + 3);
    let mut padded;
    let block: &[u8; BLOCK + 3] = match bytes.try_into() {
        Ok(whole) => whole,
        Err(_) => {
            padded = [0; BLOCK + 3];
            padded[..bytes.len()].copy_from_slice(bytes);
            &padded
        }
    };
    let bytes = u8x64::from_slice(simd, &block[..BLOCK]);
    let lower = (bytes - b'a').simd_lt(26);
    let upper = (bytes - b'A').simd_lt(26);
    let digit = (bytes - b'0').simd_lt(10);
    let signs =
        (bytes - b'-').simd_lt(3) | bytes.simd_eq(b'+') | bytes.simd_eq(b'_') | bytes.simd_eq(b'~');
    let folded = [
        bytes | FOLD,
        u8x64::from_slice(simd, &block[1..BLOCK + 1]) | FOLD,
        u8x64::from_slice(simd, &block[2..BLOCK + 2]) | FOLD,
        u8x64::from_slice(simd, &block[3..]) | FOLD,
    ];
    let misses = TABLES[0].misses(simd, folded).min(TABLES[1].misses(simd, folded));
    let (lower, upper, digit) = (lower.to_bitmask(), upper.to_bitmask(), digit.to_bitmask());
    let word = lower | upper | digit | signs.to_bitmask();
    Classes { lower, upper, digit, word, cues: misses.simd_eq(0).to_bitmask() }
}

/// Setting this bit makes capitals small, and no byte zero.
const FOLD: u8 = 0x20;

/// A perfect hash of up to 16 cues, small enough for byte shuffles: the first two bytes choose a
/// slot, and the slot spells the only cue that can start there.
#[derive(Clone, Copy)]
struct CueTable {
    displacement: [u8; 16],
    /// Zero where any byte will do.
    spelling: [[u8; 16]; 4],
    cues: [Option<Cue>; 16],
}

static TABLES: [CueTable; 2] = [CueTable::new(CUES[0]), CueTable::new(CUES[1])];

/// The cue that starts at `index`.
#[inline]
pub(super) fn cue_at(text: &[u8], index: usize) -> Option<Cue> {
    let bytes = [0, 1, 2, 3].map(|step| super::bytes::at(text, index + step) | FOLD);
    TABLES.iter().find_map(|table| {
        let slot = slot(table.displacement[usize::from(bytes[0] & 15)], bytes[1]);
        let spelled =
            table.spelling.iter().zip(bytes).all(|(row, byte)| row[slot] == byte || row[slot] == 0);
        table.cues[slot].filter(|_| spelled)
    })
}

const fn slot(displacement: u8, second: u8) -> usize {
    (displacement.wrapping_add(second) & 15) as usize
}

impl CueTable {
    /// Runs at compile time, so cues that do not fit are a build error.
    const fn new(cues: &[(&[u8], Cue)]) -> Self {
        let mut table = Self { displacement: [0; 16], spelling: [[0; 16]; 4], cues: [None; 16] };
        let mut placed = [false; 16];
        let mut index = 0;
        while index < cues.len() {
            let group = (cues[index].0[0] & 15) as usize;
            while !placed[group] {
                assert!(table.displacement[group] < 16, "move a cue to the other table");
                match table.with_group(cues, group) {
                    Some(grown) => (table, placed[group]) = (grown, true),
                    None => table.displacement[group] += 1,
                }
            }
            index += 1;
        }
        table
    }

    /// Adds the cues whose first byte ends in the four bits of `group`, if their slots are free.
    const fn with_group(mut self, cues: &[(&[u8], Cue)], group: usize) -> Option<Self> {
        let mut index = 0;
        while index < cues.len() {
            let (spelling, cue) = cues[index];
            index += 1;
            if (spelling[0] & 15) as usize != group {
                continue;
            }
            let slot = slot(self.displacement[group], spelling[1]);
            if self.cues[slot].is_some() {
                return None;
            }
            self.cues[slot] = Some(cue);
            let mut place = 0;
            while place < spelling.len() {
                self.spelling[place][slot] = spelling[place] | FOLD;
                place += 1;
            }
        }
        Some(self)
    }

    /// Zero in each lane where a cue starts.
    #[inline(always)]
    fn misses<S: Simd>(&self, simd: S, bytes: [u8x64<S>; 4]) -> u8x64<S> {
        let slots = (look_up(simd, &self.displacement, bytes[0] & 15) + bytes[1]) & 15;
        let third = look_up(simd, &self.spelling[2], slots);
        let fourth = look_up(simd, &self.spelling[3], slots);
        (look_up(simd, &self.spelling[0], slots) ^ bytes[0])
            | (look_up(simd, &self.spelling[1], slots) ^ bytes[1])
            | (third ^ bytes[2]).min(third)
            | (fourth ^ bytes[3]).min(fourth)
    }
}

#[inline(always)]
fn look_up<S: Simd>(simd: S, table: &[u8; 16], indices: u8x64<S>) -> u8x64<S> {
    u8x64::block_splat(u8x16::from_slice(simd, table)).swizzle_dyn_within_blocks(indices)
}
