//! Takes one text through the detector's stages.

use std::ops::Range;

use super::lexicon::Concepts;
use super::passage::Passage;
use super::rules::{Patterns, Rule};
use super::words::{self, Sink, Word};
use super::{Surface, encoded, invisible, score, shape};
use crate::Level;

pub(super) type Report<'a> = dyn FnMut(&'static Rule, Range<usize>, Level) + 'a;

/// Encodings inside encodings are opened this deep.
const MAX_DEPTH: u8 = 2;
/// Long stretches are read in pieces, so that memory does not grow with the text.
const PIECE: usize = 16 * 1024;
const OVERLAP: usize = 1024;

pub(super) fn screen(text: &str, surface: Surface, report: &mut Report) {
    Screen::new(text, surface, 0, 0, report).run();
}

struct Screen<'a, 'r> {
    text: &'a str,
    surface: Surface,
    /// Shapes that every word has.
    given: Concepts,
    depth: u8,
    report: &'a mut Report<'r>,
    runs: invisible::Runs,
    /// The end of the last run that was decoded.
    decoded: usize,
}

impl<'a, 'r> Screen<'a, 'r> {
    fn new(
        text: &'a str,
        surface: Surface,
        given: Concepts,
        depth: u8,
        report: &'a mut Report<'r>,
    ) -> Self {
        Self { text, surface, given, depth, report, runs: Default::default(), decoded: 0 }
    }

    fn run(mut self) {
        words::read(self.text, &mut self);
        self.read_closely(0..self.text.len());
    }

    fn read_closely(&mut self, stretch: Range<usize>) {
        let (mut passage, mut evidence) = (Passage::default(), Vec::new());
        for piece in pieces(self.text, stretch) {
            passage.read(self.text, piece, self.given);
            evidence.clear();
            Patterns::get().find(&passage, self.surface, &mut evidence);
            score::tidy(&mut evidence);
            score::judge(&passage, &evidence, &mut *self.report);
        }
    }

    #[cold]
    fn long_word(&mut self, word: Word) {
        if word.start < self.decoded || self.depth == MAX_DEPTH {
            return;
        }
        let Some(inner) = encoded::recover(self.text, &word) else { return };
        self.decoded = inner.span.end;
        let given = self.given | if inner.was_encoded { shape::ENCODED } else { 0 };
        let mut report = |rule, _, level| (self.report)(rule, inner.span.clone(), level);
        Screen::new(&inner.text, self.surface, given, self.depth + 1, &mut report).run();
    }
}

impl Sink for Screen<'_, '_> {
    #[inline(always)]
    fn word(&mut self, word: Word) {
        if word.letters >= encoded::MIN_LETTERS {
            self.long_word(word);
        }
    }

    fn invisible(&mut self, at: usize) {
        if let Some((rule, span, level)) = self.runs.judge(self.text, at, self.surface) {
            (self.report)(rule, span, level);
        }
    }
}

/// Cuts a stretch into overlapping pieces, on character boundaries.
pub(super) fn pieces(text: &str, stretch: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let boundary =
        |at: usize| (at..text.len()).find(|at| text.is_char_boundary(*at)).unwrap_or(text.len());
    let starts =
        (stretch.start..stretch.end.saturating_sub(OVERLAP).max(stretch.start + 1)).step_by(PIECE);
    starts.map(move |start| boundary(start)..boundary(stretch.end.min(start + PIECE + OVERLAP)))
}
