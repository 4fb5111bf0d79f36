//! The one pass that touches every byte. It marks the few places where a detector should look.
//!
//! It is written once over portable vectors, and the widest instructions that the processor has
//! are chosen at run time. A mark is only a hint, but a place without one is never looked at.

use fearless_simd::{Level, dispatch, prelude::*, u8x16, u8x64};

use super::bytes::{ahead, at, before};
use super::cue::{CUES, Cue};

const BLOCK: usize = 64;
/// Blocks are marked in batches, so that the loops over them have no branch to mispredict.
const BATCH: usize = 32;

/// For a batch of blocks, one bit for each byte.
pub(super) struct Marks<'a> {
    /// A cue starts here, or the byte is NUL or ESC, which `views` takes off.
    pub cues: &'a [u64],
    /// A letter or digit follows neither, and 16 token bytes start here.
    pub long_words: &'a [u64],
    /// The 16 bytes from here may be opaque, as `bytes::is_opaque` defines it.
    pub opaque: &'a [u64],
    /// Digits start here, laid out as on a payment card.
    pub numbers: &'a [u64],
}

pub(super) trait Visitor {
    fn visit(&mut self, offset: usize, marks: Marks);
}

/// Shows `visitor` the marks of all of `text`, in order.
#[inline]
pub(super) fn run(level: Level, text: &[u8], visitor: &mut impl Visitor) {
    if text.len() <= BLOCK {
        dispatch!(level, simd => run_with::<_, 2>(simd, text, visitor));
    } else {
        dispatch!(level, simd => run_with::<_, { BATCH + 1 }>(simd, text, visitor));
    }
}

/// Each batch classifies `N` blocks and marks all but the last, which is only looked ahead into.
#[inline(always)]
fn run_with<S: Simd, const N: usize>(simd: S, text: &[u8], visitor: &mut impl Visitor) {
    let [mut lower, mut upper, mut digit, mut word, mut cues, mut starts] = [[0; N]; 6];
    let [mut long_words, mut opaque, mut numbers] = [[0; N]; 3];
    let mut offset = 0;
    while offset < text.len() {
        let classified = (text.len() - offset).div_ceil(BLOCK).min(N);
        let mut follows = u64::from(before(text, offset, 1).is_ascii_alphanumeric());
        for block in 0..classified {
            [lower[block], upper[block], digit[block], word[block], cues[block]] =
                classify(simd, text, offset + block * BLOCK);
            let alphanumeric = lower[block] | upper[block] | digit[block];
            starts[block] = alphanumeric & !(alphanumeric << 1 | follows);
            follows = alphanumeric >> (BLOCK - 1);
        }
        if classified < N {
            [lower[classified], upper[classified], digit[classified], word[classified]] = [0; 4];
        }
        let count = classified.min(N - 1);
        for block in 0..count {
            let pair = |class: &[u64; N]| Bits(class[block], class[block + 1]);
            let [long, mixed, card] = shapes(pair(&lower), pair(&upper), pair(&digit), pair(&word));
            long_words[block] = starts[block] & long;
            opaque[block] = long & mixed;
            numbers[block] = starts[block] & card;
        }
        let [cues, long_words, opaque, numbers] =
            [&cues[..count], &long_words[..count], &opaque[..count], &numbers[..count]];
        visitor.visit(offset, Marks { cues, long_words, opaque, numbers });
        offset += count * BLOCK;
    }
}

/// A block's bits and the next block's. Unlike `u128`, loops over it are vectorised.
#[derive(Clone, Copy)]
struct Bits(u64, u64);

impl Bits {
    /// The bits of the bytes `distance` further on.
    #[inline(always)]
    fn at(self, distance: u32) -> Self {
        Self(self.0 >> distance | self.1 << (64 - distance), self.1 >> distance)
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        Self(self.0 & other.0, self.1 & other.1)
    }

    #[inline(always)]
    fn or(self, other: Self) -> Self {
        Self(self.0 | other.0, self.1 | other.1)
    }

    /// Where all the bits in a window are set. The window is one longer than the sum of `steps`.
    #[inline(always)]
    fn all<const N: usize>(self, steps: [u32; N]) -> Self {
        steps.into_iter().fold(self, |bits, step| bits.and(bits.at(step)))
    }

    #[inline(always)]
    fn any<const N: usize>(self, steps: [u32; N]) -> Self {
        steps.into_iter().fold(self, |bits, step| bits.or(bits.at(step)))
    }
}

/// Where the next 16 bytes are token bytes, look generated, and are a card's start.
#[inline(always)]
fn shapes(lower: Bits, upper: Bits, digit: Bits, word: Bits) -> [u64; 3] {
    let letter = lower.or(upper);
    let humps = lower.and(upper.at(1));
    let mixed = digit.and(letter.at(1)).or(letter.and(digit.at(1))).or(humps.all([2]));
    // Paths and versions mix digits with letters too, but in short pieces and in one case.
    let dense = letter.or(digit).all([1, 2, 4, 4]).or(humps).any([1, 2, 4, 7]);
    let four_digits = digit.all([1, 2]);
    [word.all([1, 2, 4, 8]).0, mixed.any([1, 2, 4, 7]).and(dense).0, four_digits.all([5]).0]
}

/// Which bytes of a block are small letters, capitals, digits, token bytes and starts of cues.
#[inline(always)]
fn classify<S: Simd>(simd: S, text: &[u8], offset: usize) -> [u64; 5] {
    let bytes = ahead(text, offset, BLOCK + 3);
    let mut padded;
    let mut inside = u64::MAX;
    let block: &[u8; BLOCK + 3] = match bytes.try_into() {
        Ok(whole) => whole,
        Err(_) => {
            padded = [0; BLOCK + 3];
            padded[..bytes.len()].copy_from_slice(bytes);
            inside >>= BLOCK.saturating_sub(bytes.len());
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
    let misses = misses.min(bytes).min(bytes ^ 0x1b);
    let (lower, upper, digit) = (lower.to_bitmask(), upper.to_bitmask(), digit.to_bitmask());
    let word = lower | upper | digit | signs.to_bitmask();
    [lower, upper, digit, word, misses.simd_eq(0).to_bitmask() & inside]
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
    let byte = |step: usize| at(text, index + step) | FOLD;
    let bytes = [byte(0), byte(1), byte(2), byte(3)];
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
