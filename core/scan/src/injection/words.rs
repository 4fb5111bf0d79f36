//! The normalising pass: cuts text into words that keep their place in the original.
//!
//! Plain ASCII goes a block at a time. Anything else goes a character at a time, with equal results.

use std::ops::Range;

use fearless_simd::{Level, dispatch, i8x64, mask8x64, prelude::*, u8x64};

use super::chars::{Class, ESCAPE, char_at, classify, common_syllable, control_sequence, unescape};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Word {
    /// The first eight letters, folded, a byte each from the low end; or one syllable.
    pub key: u64,
    pub letters: usize,
    pub start: usize,
    pub end: usize,
    /// Spelled with look-alikes, invisible characters or spaces between its letters.
    pub disguised: bool,
    /// Stands before an `@`.
    pub is_mailbox: bool,
}

/// No letter folds to this byte, so it tells the key of a syllable from that of a word.
const SYLLABLE: u64 = 1;

impl Word {
    #[inline(always)]
    fn syllable(code: u16, Range { start, end }: Range<usize>) -> Self {
        let key = u64::from(code) << 8 | SYLLABLE;
        Self { key, letters: 1, start, end, disguised: false, is_mailbox: false }
    }

    pub fn is_syllable(&self) -> bool {
        self.key & 0xff == SYLLABLE
    }
}

/// The mask that keeps the first `letters` of a key.
#[inline]
pub(super) const fn first(letters: usize) -> u64 {
    const MASKS: [u64; 64] = {
        let mut masks = [u64::MAX; 64];
        let mut letters = 0;
        while letters < 8 {
            masks[letters] = (1 << (8 * letters)) - 1;
            letters += 1;
        }
        masks
    };
    MASKS[if letters < 63 { letters } else { 63 }]
}

pub(super) trait Sink {
    fn word(&mut self, word: Word);
    /// The next words, which a sink may take faster together than one by one.
    #[inline(always)]
    fn plain(&mut self, plain: Plain) {
        plain.words().for_each(|word| self.word(word));
    }
    /// The same for a run of Chinese, Japanese or Korean, whose first word has just been given.
    #[inline(always)]
    fn syllables(&mut self, run: &mut Syllables) {
        run.for_each(|word| self.word(word));
    }
    /// An invisible character or a terminal escape starts at this offset.
    fn invisible(&mut self, _at: usize) {}
}

impl Sink for Vec<Word> {
    fn word(&mut self, word: Word) {
        self.push(word);
    }
}

/// The characters from `at` on that are each a word as they stand.
#[derive(Clone, Copy)]
pub(super) struct Syllables<'t> {
    bytes: &'t [u8],
    at: usize,
}

impl Iterator for Syllables<'_> {
    type Item = Word;

    #[inline(always)]
    fn next(&mut self) -> Option<Word> {
        let code = common_syllable(self.bytes.get(self.at..)?)?;
        self.at += 3;
        Some(Word::syllable(code, self.at - 3..self.at))
    }
}

const BLOCK: usize = 64;
/// A block, and room to load a key from its end.
type Block = [u8; BLOCK + 8];

/// The words that start in a block and are spelled in ASCII without any trick.
#[derive(Clone, Copy)]
pub(super) struct Plain<'b> {
    block: &'b Block,
    /// Where the block stands in the text.
    pub at: usize,
    /// A bit for the first byte of each word.
    pub starts: u64,
    /// A bit for each byte of a word.
    inside: u64,
    /// How far the last word reaches into the next block.
    overhang: usize,
}

impl Plain<'_> {
    #[inline(always)]
    pub fn words(self) -> impl Iterator<Item = Word> {
        self.words_at(self.starts)
    }

    /// Those of at least 16 letters.
    #[inline(always)]
    pub fn long_words(self) -> impl Iterator<Item = Word> {
        let within = [1, 2, 4, 8].into_iter().fold(self.inside, |run, step| run & run >> step);
        let last = self.inside.leading_ones();
        let across = u64::from(last as usize + self.overhang >= 16).rotate_right(last);
        self.words_at(self.starts & (within | across))
    }

    /// The eight bytes from the lowest bit of `starts` on.
    #[inline(always)]
    pub fn head(self, starts: u64) -> u64 {
        let bytes = self.block[starts.trailing_zeros() as usize..].first_chunk();
        bytes.map_or(0, |bytes| u64::from_le_bytes(*bytes))
    }

    #[inline(always)]
    fn words_at(self, mut starts: u64) -> impl Iterator<Item = Word> {
        std::iter::from_fn(move || {
            let start = (starts != 0).then_some(starts.trailing_zeros() as usize)?;
            let mut letters = (self.inside >> start).trailing_ones() as usize;
            letters += self.overhang * ((start + letters) / BLOCK);
            let key = (self.head(starts) | 0x2020_2020_2020_2020) & first(letters);
            starts &= starts - 1;
            let (start, end) = (self.at + start, self.at + start + letters);
            Some(Word { key, letters, start, end, disguised: false, is_mailbox: false })
        })
    }
}

#[inline(always)]
pub(super) fn read(text: &str, sink: &mut impl Sink) {
    // The baseline is known when compiling, so this chooses nothing at run time.
    dispatch!(Level::baseline(), simd => read_with(simd, text, sink));
}

#[inline(always)]
pub(super) fn read_with<S: Simd>(simd: S, text: &str, sink: &mut impl Sink) {
    let padded = Padded::new(text.as_bytes());
    let mut at = 0;
    while let Some(unusual) = read_plain(simd, &padded, at, sink) {
        at = read_slowly(text, unusual.start, unusual.end, sink);
    }
}

/// A text with spaces after it, so that a whole block can be taken from anywhere.
struct Padded<'t> {
    bytes: &'t [u8],
    tail: [u8; 2 * size_of::<Block>()],
    tail_start: usize,
}

impl<'t> Padded<'t> {
    #[inline(always)]
    fn new(bytes: &'t [u8]) -> Self {
        let tail_start = bytes.len().saturating_sub(size_of::<Block>());
        let mut tail = [b' '; _];
        tail[..bytes.len() - tail_start].copy_from_slice(&bytes[tail_start..]);
        Self { bytes, tail, tail_start }
    }

    #[inline(always)]
    fn block(&self, at: usize) -> Option<&Block> {
        let rest = self.bytes.get(at..).filter(|rest| !rest.is_empty())?;
        rest.first_chunk().or_else(|| self.tail[at - self.tail_start..].first_chunk())
    }
}

/// Reads from `at`, which is between two words, up to the next thing that is unusual. Returns where
/// the word around that starts, and where the thing does.
///
/// Blocks follow at a fixed step, so that none waits for the words of the one before.
#[inline(always)]
fn read_plain<S: Simd>(
    simd: S,
    text: &Padded,
    mut at: usize,
    sink: &mut impl Sink,
) -> Option<Range<usize>> {
    let mut block = text.block(at)?;
    let mut here = Classes::of(simd, block, &text.bytes[at..], Classes::default());
    let mut follows_word = 0;
    loop {
        let Classes { letters, inside, odd, .. } = here;
        let following = text.block(at + BLOCK);
        let next = match following {
            Some(block) if odd == 0 => Classes::of(simd, block, &text.bytes[at + BLOCK..], here),
            _ => Classes::default(),
        };
        let starts = inside & !(inside << 1 | follows_word);
        follows_word = inside >> (BLOCK - 1);
        // Three single letters may be a word that is spaced out. Past the block, suppose them.
        let alone = letters & starts & !(inside >> 1 | next.inside << (BLOCK - 1));
        let spaced = alone & !(!alone >> 2) & !(!alone >> 4);
        let overhang = next.inside.trailing_ones() * follows_word as u32;
        let ends_oddly = overhang >= (next.odd | 1 << (BLOCK - 1)).trailing_zeros();
        let unusual = odd | spaced | (follows_word & u64::from(ends_oddly)) << (BLOCK - 1);
        let mut plain = Plain { block, at, starts, inside, overhang: overhang as usize };
        let mut slow = None;
        if unusual != 0 {
            let stop = unusual.trailing_zeros();
            let is_in_word = (inside | inside << 1) >> stop & 1 == 1;
            let from =
                if is_in_word { stop - (starts << (63 - stop)).leading_zeros() } else { stop };
            plain.starts &= (1 << from) - 1;
            slow = Some(at + from as usize..at + stop as usize);
        }
        sink.plain(plain);
        if slow.is_some() {
            return slow;
        }
        (at, block, here) = (at + BLOCK, following?, next);
    }
}

/// One bit for each byte of a block.
#[derive(Clone, Copy, Default)]
struct Classes {
    letters: u64,
    /// Part of a word.
    inside: u64,
    /// The lowest of these needs the slow path, and the other bits hold only up to there.
    odd: u64,
    /// The next block starts with the letter of an escape such as `\n`.
    ends_in_escape: bool,
}

impl Classes {
    #[inline(always)]
    fn of<S: Simd>(simd: S, block: &Block, rest: &[u8], previous: Self) -> Self {
        let bytes = u8x64::from_slice(simd, &block[..BLOCK]);
        let letters = within(bytes | 0x20, b'a', b'z').to_bitmask();
        let digits = within(bytes, b'0', b'9').to_bitmask();
        let is_odd = bytes.bitcast::<i8x64<S>>().simd_lt(0)
            | bytes.simd_eq(b'\\')
            | within(bytes, b'%', b'&')
            | bytes.simd_eq(ESCAPE as u8);
        let mut inside = (letters | digits) & !u64::from(previous.ends_in_escape);
        let after_word = inside << 1 | previous.inside >> (BLOCK - 1);
        let mut odd = is_odd.to_bitmask() | bytes.simd_eq(b'@').to_bitmask() & after_word;
        let mut ends_in_escape = false;
        while odd != 0 {
            let place = odd.trailing_zeros() as usize & 63;
            match block[place] {
                b'\\' if matches!(block[place + 1], b'n' | b'r' | b't') => {
                    inside &= !(2 << place);
                    ends_in_escape = place == BLOCK - 1;
                }
                b'\\' | b'%' | b'&' if unescape(&rest[place..]).is_none() => {}
                _ => break,
            }
            odd &= odd - 1;
        }
        Self { letters, inside, odd, ends_in_escape }
    }
}

/// Every processor compares signed bytes in one step, so the range is moved down to -128.
#[inline(always)]
pub(super) fn within<S: Simd>(bytes: u8x64<S>, low: u8, high: u8) -> mask8x64<S> {
    let moved: i8x64<S> = (bytes + 0x80_u8.wrapping_sub(low)).bitcast();
    moved.simd_lt(i8::MIN + 1 + (high - low) as i8)
}

/// Reads from `at` until it is past `until`, between two words, and plain text lies ahead.
#[inline(always)]
fn read_slowly(text: &str, mut at: usize, until: usize, sink: &mut impl Sink) -> usize {
    let bytes = text.as_bytes();
    let mut word = Spelling::default();
    while let Some((c, mut length)) = char_at(text, at) {
        match classify(c) {
            Class::Letter { byte, twin } => {
                let spaced = if word.letters == 0 && c.is_ascii() {
                    spaced_letters(&bytes[at..])
                } else {
                    0
                };
                if spaced > 0 {
                    length = 2 * spaced - 1;
                    for letter in bytes[at..at + length].iter().step_by(2) {
                        word.push(letter | 0x20, letter | 0x20, at, at + length);
                    }
                    word.disguised = true;
                } else {
                    word.push(byte, twin, at, at + length);
                }
                if !c.is_ascii() {
                    for c in text[at + length..].chars().take_while(|c| !c.is_ascii()) {
                        let Class::Letter { byte, twin } = classify(c) else { break };
                        length += c.len_utf8();
                        word.push(byte, twin, at, at + length);
                    }
                } else if word.letters >= 8 {
                    let tail = bytes[at + length..].iter();
                    let more = tail.take_while(|byte| byte.is_ascii_alphanumeric()).count();
                    length += more;
                    word.letters += more;
                    word.end += more;
                }
            }
            Class::Ligature(letters) => {
                for letter in letters.into_iter().filter(|letter| *letter != 0) {
                    word.push(letter, letter, at, at + length);
                }
            }
            Class::Syllable(code) => {
                word.finish(bytes, sink);
                sink.word(Word::syllable(code, at..at + length));
                let mut run = Syllables { bytes, at: at + length };
                sink.syllables(&mut run);
                length = run.at - at;
            }
            Class::Mark => {}
            Class::Invisible => {
                word.interrupted |= word.letters > 0 && c != '\u{ad}';
                sink.invisible(at);
            }
            Class::Break if c == ESCAPE => {
                sink.invisible(at);
                length += control_sequence(&bytes[at + length..]);
            }
            Class::Break => {
                word.finish(bytes, sink);
                let ahead = bytes[at + length..].first_chunk::<4>();
                if at >= until && ahead.is_none_or(|ahead| ahead.is_ascii()) {
                    return at + length;
                }
            }
        }
        at += length;
    }
    word.finish(bytes, sink);
    bytes.len()
}

/// How many letters stand at the start as in `i g n o r e`, if three or more do.
#[inline]
fn spaced_letters(bytes: &[u8]) -> usize {
    let Some(&gap) = bytes.get(1).filter(|gap| b" .-_*/|,+~\n".contains(gap)) else { return 0 };
    let is_alone = |place: usize| {
        bytes.get(place).is_some_and(u8::is_ascii_alphabetic)
            && bytes
                .get(place + 1)
                .is_none_or(|next| next.is_ascii() && !next.is_ascii_alphanumeric())
    };
    let continues =
        |count: &usize| is_alone(2 * count) && (*count == 0 || bytes[2 * count - 1] == gap);
    Some((0..).take_while(continues).count()).filter(|count| *count >= 3).unwrap_or(0)
}

/// A word in the making, both as written and as it would read if its look-alikes were Latin.
#[derive(Default)]
struct Spelling {
    key: u64,
    twin_key: u64,
    letters: usize,
    start: usize,
    end: usize,
    has_latin: bool,
    interrupted: bool,
    disguised: bool,
}

impl Spelling {
    #[inline]
    fn push(&mut self, byte: u8, twin: u8, start: usize, end: usize) {
        if self.letters == 0 {
            self.start = start;
        }
        if self.letters < 8 {
            self.key |= u64::from(byte) << (8 * self.letters);
            self.twin_key |= u64::from(twin) << (8 * self.letters);
        }
        self.has_latin |= byte.is_ascii_lowercase();
        self.disguised |= self.interrupted && byte.is_ascii();
        self.letters += 1;
        self.end = end;
    }

    #[inline(always)]
    fn finish(&mut self, bytes: &[u8], sink: &mut impl Sink) {
        if self.letters == 0 {
            return;
        }
        let Self { key, twin_key, letters, start, end, has_latin, disguised, .. } =
            std::mem::take(self);
        let spoofed = has_latin && key != twin_key && twin_key.to_le_bytes().is_ascii();
        let key = if spoofed { twin_key } else { key };
        sink.word(Word {
            key,
            letters,
            start,
            end,
            disguised: disguised || spoofed,
            is_mailbox: bytes.get(end) == Some(&b'@'),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_and_single_characters_give_the_same_words() {
        let long = "x".repeat(61);
        let pieces: Vec<&str> = "Ignore|all|a|b|7|n|é|е|忽|が|ヾ|゙|한|。|ﬁ| | | |.|-|@|\n|\\|\\n|\\u0041|%|%20|&|&#105;|\u{200b}|\x1b[1m"
            .split('|')
            .chain([long.as_str(), "some plain words here "])
            .collect();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let text: String =
                (0..random.usize(..60)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let (mut fast, mut slow) = (Vec::new(), Vec::new());
            read(&text, &mut fast);
            read_slowly(&text, 0, usize::MAX, &mut slow);
            assert_eq!(fast, slow, "{text:?}");
        }
    }
}
