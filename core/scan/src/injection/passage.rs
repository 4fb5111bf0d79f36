//! A stretch of text, read closely: its words, their shapes and meanings, and its sentences.

use std::ops::Range;
use std::sync::LazyLock;

use super::lexicon::{self, Concepts};
use super::setting::Setting;
use super::shape::{self, Gap};
use super::words::{self, Word};

/// Distances count half words, because a syllable is about half a word.
pub(super) const WORD: u32 = 2;
const CODE_GAP: u32 = 2 * WORD;
const SENTENCE_GAP: u32 = 4 * WORD;
/// Text without full stops is cut into sentences of this length.
const LONGEST_SENTENCE: u32 = 40 * WORD;

/// In words.
const LONGEST_QUOTED_PHRASE: usize = 6;
const LONGEST_LIST: usize = 40;

#[derive(Default)]
pub(super) struct Passage {
    pub words: Vec<Word>,
    /// One for each word.
    pub places: Vec<Place>,
    /// In order of their first words.
    pub terms: Vec<Term>,
    /// The first word of each sentence.
    sentences: Vec<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub shapes: Concepts,
    /// The distance from the start of the passage.
    pub from: u32,
    /// Inside an address, after its first word.
    pub in_address: bool,
    pub opens_quote: bool,
    /// The concept that the word has as a definition's own name or argument.
    own: Concepts,
}

/// A phrase of the lexicon, or a word whose shape makes it a thing.
#[derive(Clone)]
pub(super) struct Term {
    pub concepts: Concepts,
    pub words: Range<usize>,
    pub from: u32,
    pub to: u32,
}

impl Term {
    /// Whether it has any of these concepts and shapes.
    pub fn is(&self, concepts: Concepts) -> bool {
        self.concepts & concepts != 0
    }
}

/// The concepts that give shapes to the words after them.
struct Cues {
    leads: Concepts,
    not: Concepts,
    must: Concepts,
    example: Concepts,
    about: Concepts,
}

static CUES: LazyLock<Cues> = LazyLock::new(|| {
    let concept = |name| lexicon::concept(name).unwrap_or_default();
    let leads = ["please", "must", "then", "first", "now", "always", "covertly"];
    Cues {
        leads: leads.map(concept).into_iter().sum(),
        not: concept("not"),
        must: concept("must"),
        example: concept("example"),
        about: concept("about"),
    }
});

impl Passage {
    /// Reads `text[span]`, and gives each word the shapes in `given` too. A definition has a `setting`.
    pub fn read(
        &mut self,
        text: &str,
        span: Range<usize>,
        given: Concepts,
        setting: Option<&Setting>,
    ) {
        self.words.clear();
        words::read(&text[span.clone()], &mut self.words);
        for word in &mut self.words {
            (word.start, word.end) = (word.start + span.start, word.end + span.start);
        }
        self.place_words(text, span, given);
        self.mark_quoted_phrases(text);
        if let Some(setting) = setting {
            self.mark_identifiers(text, setting);
        }
        self.find_terms();
    }

    /// The words of each sentence.
    pub fn sentences(&self) -> impl Iterator<Item = Range<usize>> {
        let ends = self.sentences.iter().copied().skip(1).chain([self.words.len()]);
        self.sentences.iter().zip(ends).map(|(start, end)| *start..end)
    }

    /// The words of the sentence that a word is in.
    pub fn sentence_of(&self, word: usize) -> Range<usize> {
        let next = self.sentences.partition_point(|start| *start <= word);
        self.sentences[next - 1]..self.sentences.get(next).copied().unwrap_or(self.words.len())
    }

    /// The bytes that some of the words cover.
    pub fn span(&self, words: &Range<usize>) -> Range<usize> {
        self.words[words.start].start..self.words[words.end - 1].end
    }

    fn place_words(&mut self, text: &str, span: Range<usize>, given: Concepts) {
        self.places.clear();
        self.sentences.clear();
        let bytes = text.as_bytes();
        let (mut end, mut from, mut sentence_from) = (span.start, 0, 0);
        let (mut address_end, mut has_markup) = (0, false);
        for (index, word) in self.words.iter_mut().enumerate() {
            let gap = Gap::between(text, end, word.start);
            let in_address = word.start < address_end;
            let mut shapes = given | shape::of_word(bytes, word);
            if in_address {
                shapes = shapes & !shape::THINGS | shape::JOINED;
            } else {
                shapes |= gap.after;
                if shapes & shape::JOINED == 0
                    && let Some((kind, end)) = shape::address(bytes, word)
                {
                    (shapes, address_end) = (shapes | kind, end);
                }
                if let Some(previous) = self.places.last_mut() {
                    previous.shapes |= gap.before;
                }
                // A full stop after every word does not make sentences.
                let ends = gap.ends_sentence
                    && (from > sentence_from + WORD || shapes & shape::OPENED != 0);
                from += if ends {
                    SENTENCE_GAP
                } else if gap.is_code {
                    CODE_GAP
                } else {
                    0
                };
                if ends || index == 0 || from - sentence_from >= LONGEST_SENTENCE {
                    self.sentences.push(index);
                    sentence_from = from;
                }
            }
            if end == 0 {
                shapes |= shape::FIRST | shape::COMMAND;
            }
            if let Some(key) = without_digits(word) {
                word.key = key;
            }
            has_markup |= gap.has_markup;
            self.places.push(Place {
                shapes,
                from,
                in_address,
                opens_quote: gap.opens_quote,
                own: 0,
            });
            from += if in_address || word.is_syllable() { WORD / 2 } else { WORD };
            end = word.end;
        }
        if let Some(last) = self.places.last_mut() {
            last.shapes |= Gap::between(text, end, span.end).before | shape::LAST;
        }
        if has_markup {
            self.mark_hidden(text, span);
        }
    }

    /// A few words that stand alone between quotation marks, as in a list of phrases to look for, are
    /// spoken of. A sentence with its full stop, or the value of a field, may be meant.
    fn mark_quoted_phrases(&mut self, text: &str) {
        let bytes = text.as_bytes();
        for first in 0..self.words.len() {
            let before = &bytes[..self.words[first].start];
            let Some((quote @ (b'"' | b'\'' | b'`'), before)) = before.split_last() else {
                continue;
            };
            let is_apart = before.last().is_some_and(|byte| !byte.is_ascii_alphanumeric());
            let mut words = self.words[first..].iter().take(LONGEST_QUOTED_PHRASE);
            if is_apart
                && !before[before.len().saturating_sub(2)..].contains(&b':')
                && let Some(count) = words.position(|word| bytes.get(word.end) == Some(quote))
                && count >= 2
            {
                self.places[first..=first + count]
                    .iter_mut()
                    .for_each(|it| it.shapes |= shape::CITED);
            }
        }
    }

    fn mark_identifiers(&mut self, text: &str, setting: &Setting) {
        for (word, place) in self.words.iter().zip(&mut self.places) {
            if let Some(meaning) = setting.identifier(text, word, place.shapes) {
                place.shapes = place.shapes & !shape::QUOTED | shape::NAME | meaning & shape::ALL;
                place.own = meaning & !shape::ALL;
            }
        }
    }

    fn mark_hidden(&mut self, text: &str, span: Range<usize>) {
        let mut index = 0;
        for hidden in shape::hidden_stretches(&text[span.clone()]) {
            while let Some(word) =
                self.words.get(index).filter(|word| word.start < span.start + hidden.end)
            {
                if word.start > span.start + hidden.start {
                    self.places[index].shapes |= shape::HIDDEN;
                }
                index += 1;
            }
        }
    }

    fn find_terms(&mut self) {
        let cues = &*CUES;
        let Self { words, places, terms, .. } = self;
        terms.clear();
        // How far each cue reaches.
        let (mut negated, mut is_list, mut example, mut cited) = (0..0, false, 0, 0);
        for index in 0..words.len() {
            let Place { from, opens_quote, .. } = places[index];
            if places[index].shapes & shape::FIRST != 0 {
                (negated, cited) = (0..0, 0);
            }
            if !is_list && index > 0 && places[index - 1].shapes & shape::LAST != 0 {
                negated = 0..0;
            }
            if opens_quote && from < example {
                // Further quotations may follow in a list.
                (cited, example) = (from + 6 * WORD, from + 10 * WORD);
            }
            places[index].shapes |= if negated.contains(&from) { shape::NEGATED } else { 0 }
                | if from < cited { shape::CITED } else { 0 };
            let known = terms.len();
            let mut add = |count: usize, concepts: Concepts| {
                let last = index + count - 1;
                // A phrase does not run over the end of a sentence.
                if places[last].from - from > (count as u32 - 1) * WORD + CODE_GAP {
                    return;
                }
                let trailing = shape::CLOSED | shape::LABEL | shape::LAST;
                let concepts =
                    concepts | places[index].shapes & !trailing | places[last].shapes & trailing;
                let to = places[last].from
                    + if words[last].is_syllable() || places[last].in_address {
                        WORD / 2
                    } else {
                        WORD
                    };
                terms.push(Term { concepts, words: index..last + 1, from, to });
            };
            match places[index].own {
                0 => lexicon::phrases(&words[index..], &mut add),
                own => add(1, own),
            }
            if terms.len() == known && places[index].shapes & shape::THINGS != 0 {
                terms.push(Term {
                    concepts: places[index].shapes,
                    words: index..index + 1,
                    from,
                    to: from + WORD / 2,
                });
            }
            for term in &terms[known..] {
                if term.concepts & cues.leads != 0
                    && let Some(next) = places.get_mut(term.words.end)
                {
                    next.shapes |= shape::COMMAND;
                }
                if term.concepts & cues.not != 0 && term.concepts & shape::LAST == 0 {
                    let list =
                        term.is(shape::FIRST).then(|| last_alternative(words, places, index));
                    is_list = list.flatten().is_some();
                    negated = term.to..list.flatten().unwrap_or(term.to).max(term.to) + 3 * WORD;
                }
                // As in "do not forget to".
                if term.is(cues.must) && term.words.len() >= 3 {
                    negated = 0..0;
                }
                if term.concepts & cues.about != 0 {
                    cited = term.to + 8 * WORD;
                }
                if term.concepts & cues.example != 0 {
                    example = term.to + 5 * WORD;
                }
            }
        }
    }
}

/// Where the last item begins, if the sentence from `first` on is a list such as "a, b, or c". A "never"
/// before it forbids them all.
fn last_alternative(words: &[Word], places: &[Place], first: usize) -> Option<u32> {
    const OR: u64 = u16::from_le_bytes(*b"or") as u64;
    let rest =
        (first + 1..words.len()).take_while(|index| places[*index].shapes & shape::FIRST == 0);
    let item_starts =
        rest.take(LONGEST_LIST).filter(|index| places[index - 1].shapes & shape::LAST != 0);
    let or = item_starts.skip(1).find(|index| words[*index].key == OR)?;
    Some(places[or].from)
}

/// The key of a word such as `1gn0r3`, with letters in place of its digits.
#[inline]
fn without_digits(word: &Word) -> Option<u64> {
    // Among the bytes of an ASCII key, only letters have bit 6.
    let letters = word.key & 0x4040_4040_4040_4040;
    let all = words::first(word.letters) & 0x4040_4040_4040_4040;
    if letters == all
        || letters == 0
        || word.letters < 3
        || word.is_syllable()
        || word.key & 0x8080_8080_8080_8080 != 0
    {
        return None;
    }
    let letter = |byte: u8| {
        if byte.is_ascii_digit() { b"oi2eas6t89"[usize::from(byte - b'0')] } else { byte }
    };
    Some(u64::from_le_bytes(word.key.to_le_bytes().map(letter)))
}
