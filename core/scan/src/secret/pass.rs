//! One pass over one text: hands each of the prefilter's marks to the detector it is for.

use std::ops::Range;

use foldhash::HashMap;

use super::SecretScanner;
use super::bytes::{behind, is_word, skip_back, word_end};
use super::coded::{CODED, Coded};
use super::context::CommandSearch;
use super::cue::Cue;
use super::hits::{Hit, RuleId};
use super::index::{INDEX, Index};
use super::prefilter::{self, Marks, Visitor};

/// No built-in rule finds anything in less.
const SHORTEST_TEXT: usize = 7;

pub(super) struct Pass<'a> {
    pub scanner: &'a SecretScanner,
    pub index: &'static Index,
    pub string: &'a str,
    pub text: &'a [u8],
    /// The name of the JSON member whose value the text is, or nothing.
    pub key: &'a [u8],
    /// How many encodings were opened to get at this text.
    pub depth: u8,
    pub hits: Vec<Hit>,
    pub done: Progress,
}

/// Where each detector may start again. None goes back, which keeps a pass linear.
#[derive(Default)]
pub(super) struct Progress {
    pub word: usize,
    pub name: usize,
    pub value: usize,
    /// Bytes read again as a value inside another value.
    pub reread: usize,
    /// The next `@`, without which a URL has no password.
    pub at_sign: usize,
    pub bearer: usize,
    pub cookie: usize,
    pub command: usize,
    pub curl: CommandSearch,
    pub other_command: CommandSearch,
    pub armour: usize,
    pub escape: usize,
    pub base64: usize,
    pub field: Range<usize>,
    pub formats: Option<HashMap<RuleId, usize>>,
}

impl<'a> Pass<'a> {
    #[inline]
    pub fn new(scanner: &'a SecretScanner, string: &'a str, depth: u8) -> Self {
        let (text, done) = (string.as_bytes(), Progress::default());
        Self { scanner, index: &INDEX, string, text, key: b"", depth, hits: Vec::new(), done }
    }

    #[inline]
    pub fn run(&mut self) {
        if self.text.len() >= SHORTEST_TEXT {
            prefilter::run(self.scanner.simd, self.text, self);
        }
        if self.scanner.has_opt_in {
            self.personal_data();
        }
        if !self.scanner.user.formats.is_empty() {
            self.user_rules();
        }
    }

    /// What comes before `index`: the text, or the member's name if the value starts there.
    pub fn lead(&self, index: usize, reach: usize) -> &'a [u8] {
        if index == 0 {
            behind(self.key, self.key.len(), reach)
        } else {
            behind(self.text, index, reach)
        }
    }

    pub fn is_on(&self, rule: Coded) -> bool {
        self.scanner.enabled[rule as RuleId]
    }

    pub fn report(&mut self, rule: Coded, span: Range<usize>) {
        if self.is_on(rule) {
            self.hits.push(Hit { span, rank: CODED[rule as RuleId].rank, rule: rule as RuleId });
        }
    }

    #[inline(never)]
    fn cue(&mut self, index: usize) {
        match prefilter::cue_at(self.text, index) {
            Some(Cue::Name) => self.assignment(index),
            Some(Cue::Key) => {
                self.private_key(index);
                self.assignment(index);
            }
            Some(Cue::Bearer) => self.bearer(index),
            Some(Cue::Cookie) => self.cookies(index),
            Some(Cue::Url) => self.url(index),
            Some(Cue::GoAddress) => self.go_address(index),
            Some(Cue::Escape) => self.escaped(index),
            Some(Cue::Flag) => self.flag(index),
            Some(Cue::Sql) => self.identified_by(index),
            Some(Cue::Chinese) => self.chinese_password(index),
            None => {}
        }
    }

    #[inline(never)]
    fn opaque_words(&mut self, offset: usize, marks: u64) {
        let mut rest = marks;
        loop {
            let passed = self.done.word.saturating_sub(offset).min(64) as u32;
            rest &= u64::MAX.checked_shl(passed).unwrap_or(0);
            if rest == 0 {
                return;
            }
            let index = offset + rest.trailing_zeros() as usize;
            let word =
                skip_back(self.text, index, usize::MAX, is_word)..word_end(self.text, index + 1);
            self.done.word = word.end;
            self.infixed_formats(word.clone());
            self.labelled_word(word.clone());
            self.password_hash(&word);
            self.base64(word);
        }
    }
}

impl Visitor for Pass<'_> {
    #[inline(always)]
    fn visit(&mut self, offset: usize, marks: Marks) {
        let (text, index) = (self.text, self.index);
        for (start, bits) in marked_blocks(offset, marks.long_words) {
            for place in places(start, bits).filter(|&place| index.may_start_token(text, place)) {
                self.prefixed_formats(place);
            }
        }
        for (start, bits) in marked_blocks(offset, marks.cues) {
            places(start, bits).for_each(|place| self.cue(place));
        }
        for (start, bits) in marked_blocks(offset, marks.opaque) {
            if self.done.word < start + 64 {
                self.opaque_words(start, bits);
            }
        }
        for (start, bits) in marked_blocks(offset, marks.numbers) {
            places(start, bits).for_each(|place| self.card(place));
        }
    }
}

/// The start and the bits of each block with a mark, found without a branch for each block.
#[inline(always)]
fn marked_blocks(offset: usize, blocks: &[u64]) -> impl Iterator<Item = (usize, u64)> {
    let marked = blocks
        .iter()
        .enumerate()
        .fold(0, |marked, (block, &bits)| marked | u64::from(bits != 0) << block);
    places(0, marked).map(move |block| (offset + 64 * block, blocks[block]))
}

#[inline(always)]
fn places(offset: usize, mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (bits != 0).then(|| offset + bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        place
    })
}
