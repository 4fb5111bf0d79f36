//! Finds which formats' keywords stand at a place, in about a nanosecond when none does.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::bytes::{ahead, before, from};
use super::formats::{BUILT_IN, FIRST_FORMAT, Format, Trigger};
use super::hits::RuleId;

pub(super) static INDEX: LazyLock<Index> = LazyLock::new(|| Index {
    prefixes: Keywords::new(&BUILT_IN, FIRST_FORMAT, Trigger::Prefix),
    infixes: Keywords::new(&BUILT_IN, FIRST_FORMAT, Trigger::Infix),
    labels: Keywords::new(&BUILT_IN, FIRST_FORMAT, Trigger::Label),
});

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
        let head =
            |four: &[u8]| u32::from_le_bytes([four[0], four[1], four[2], four[3]]) | self.fold;
        text.windows(4)
            .enumerate()
            .filter(move |(_, four)| self.may_be(head(four)))
            .map(|(index, _)| index)
    }

    /// The rules with a keyword at `index`, and where it ends.
    #[inline]
    pub fn at<'a>(&'a self, text: &'a [u8], index: usize) -> impl Iterator<Item = (RuleId, usize)> {
        let candidates =
            self.may_start(text, index).then(|| self.by_head.get(&(self.head(text, index) << 8)));
        candidates.flatten().into_iter().flatten().filter_map(move |(keyword, rule)| {
            let here = ahead(text, index, keyword.len());
            let is_equal = if self.fold == 0 {
                here == &**keyword
            } else {
                here.eq_ignore_ascii_case(keyword)
            };
            is_equal.then_some((*rule, index + keyword.len()))
        })
    }
}

#[inline(always)]
fn hash(head: u32) -> usize {
    (head.wrapping_mul(0x9E37_79B1) >> (32 - FILTER_BITS)) as usize
}
