//! Finds which formats' keywords stand at a place, in about a nanosecond when none does.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::bytes::{before, from};
use super::formats::{BUILT_IN, FIRST_FORMAT, Format, Trigger};
use super::hits::RuleId;

pub(super) static INDEX: LazyLock<Index> = LazyLock::new(|| Index {
    prefixes: Keywords::new(&BUILT_IN, FIRST_FORMAT, Trigger::Prefix)
        .also_stopping_at(BUNDLER_PREFIX),
    infixes: Keywords::new(&BUILT_IN, FIRST_FORMAT, Trigger::Infix),
    labels: Keywords::new(&BUILT_IN, FIRST_FORMAT, Trigger::Label),
});

/// The start of the names under which Bundler keeps credentials. No format has it.
pub(super) const BUNDLER_PREFIX: &[u8] = b"BUNDLE_";

/// The keywords of the built-in formats.
pub(super) struct Index {
    pub prefixes: Keywords,
    pub infixes: Keywords,
    pub labels: Keywords,
}

impl Index {
    /// Whether a prefix may stand at the start of this word, or behind an escape that starts it.
    #[inline(always)]
    pub fn may_start_token(&self, text: &[u8], index: usize) -> bool {
        self.prefixes.may_start(text, index)
            | matches!(before(text, index, 1), b'\\' | b'%' | b'[' | b';')
    }
}

/// Keywords are looked up by their first bytes, so none may be shorter.
pub(super) const SHORTEST_KEYWORD: usize = 3;
const FILTER_BITS: u32 = 17;

type Keyword = (Box<[u8]>, RuleId);

pub(super) struct Keywords {
    /// One bit for the hash of each keyword's first four bytes.
    filter: Box<[u64; 1 << (FILTER_BITS - 6)]>,
    by_head: HashMap<u32, Vec<Keyword>>,
    /// Labels match in any case.
    fold: u32,
}

impl Keywords {
    pub fn new(formats: &[Format], first: RuleId, trigger: Trigger) -> Self {
        let fold = if trigger == Trigger::Label { 0x2020_2020 } else { 0 };
        let mut keywords = Self { filter: Box::new([0; _]), by_head: HashMap::default(), fold };
        for (rule, format) in (first..).zip(formats).filter(|(_, format)| format.trigger == trigger)
        {
            for keyword in format.keywords.split(' ') {
                keywords.add(keyword.as_bytes(), rule);
            }
        }
        keywords
    }

    /// Makes [`Keywords::may_start`] true for a word that belongs to no format.
    fn also_stopping_at(mut self, word: &[u8]) -> Self {
        let bit = hash(self.head(word, 0));
        self.filter[bit / 64] |= 1 << (bit % 64);
        self
    }

    fn add(&mut self, keyword: &[u8], rule: RuleId) {
        let head = self.head(keyword, 0);
        let fourth = if keyword.len() > SHORTEST_KEYWORD { 0..1 } else { 0..128 };
        for bit in fourth.map(|byte: u32| hash(head | byte << 24)) {
            self.filter[bit / 64] |= 1 << (bit % 64);
        }
        self.by_head.entry(head << 8).or_default().push((keyword.into(), rule));
    }

    #[inline(always)]
    fn head(&self, text: &[u8], index: usize) -> u32 {
        let head = match from(text, index).first_chunk() {
            Some(&four) => u32::from_le_bytes(four),
            None => {
                from(text, index).iter().rev().fold(0, |head, &byte| head << 8 | u32::from(byte))
            }
        };
        head | self.fold
    }

    #[inline(always)]
    pub fn may_start(&self, text: &[u8], index: usize) -> bool {
        self.may_be(self.head(text, index))
    }

    #[inline(always)]
    fn may_be(&self, head: u32) -> bool {
        let bit = hash(head);
        self.filter[bit / 64] >> (bit % 64) & 1 == 1
    }

    /// The places where a keyword may start, short of the last three.
    #[inline(always)]
    pub fn candidates<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = usize> {
        let mut next = 0;
        std::iter::from_fn(move || {
            while let Some(four) = text.get(next..).and_then(<[u8]>::first_chunk) {
                next += 1;
                if self.may_be(u32::from_le_bytes(*four) | self.fold) {
                    return Some(next - 1);
                }
            }
            None
        })
    }

    /// The rules with a keyword at `index`, and where it ends.
    #[inline]
    pub fn at<'a>(&'a self, text: &'a [u8], index: usize) -> impl Iterator<Item = (RuleId, usize)> {
        let head = self.head(text, index);
        let candidates = if self.may_be(head) { self.by_head.get(&(head << 8)) } else { None };
        let (rest, is_exact) = (from(text, index), self.fold == 0);
        let mut candidates = candidates.map_or(&[][..], Vec::as_slice).iter();
        std::iter::from_fn(move || {
            for (keyword, rule) in candidates.by_ref() {
                let Some(here) = rest.get(..keyword.len()) else { continue };
                // The last bytes tell most keywords with one head apart.
                if is_exact && here.last() == keyword.last() && here == &**keyword
                    || !is_exact && here.eq_ignore_ascii_case(keyword)
                {
                    return Some((*rule, index + keyword.len()));
                }
            }
            None
        })
    }
}

#[inline(always)]
fn hash(head: u32) -> usize {
    (head.wrapping_mul(0x9E37_79B1) >> (32 - FILTER_BITS)) as usize
}
