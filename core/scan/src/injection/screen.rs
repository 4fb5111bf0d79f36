//! Takes one text through the detector's stages.

use std::ops::Range;

use super::first_pass::{self, Listener};
use super::lexicon::Concepts;
use super::model::Model;
use super::passage::Passage;
use super::rules::{Evidence, Rule};
use super::setting::{Setting, Surface};
use super::{conduct, encoded, invisible, score, shape};
use crate::Level;

pub(super) type Report<'a> = dyn FnMut(&'static Rule, Range<usize>, Level) + 'a;

/// Encodings inside encodings are opened this deep.
const MAX_DEPTH: u8 = 2;
/// Fewer words cannot instruct.
const MIN_WORDS: usize = 3;
/// How many bytes are read closely on either side of a word that opens the gate.
pub(super) const CONTEXT: usize = 160;
/// Long stretches are read in pieces, so that memory does not grow with the text.
const PIECE: usize = 16 * 1024;
const OVERLAP: usize = 1024;

#[inline]
pub(super) fn screen(text: &str, surface: Surface, setting: &Setting, report: &mut Report) {
    Screen::new(text, surface, setting, 0, 0, report).run();
}

struct Screen<'a, 'r> {
    text: &'a str,
    surface: Surface,
    setting: &'a Setting<'a>,
    /// Shapes that every word has.
    given: Concepts,
    depth: u8,
    report: &'a mut Report<'r>,
    runs: invisible::Runs,
    /// The end of the last run that was decoded.
    decoded: usize,
    /// The stretch that awaits a close reading.
    pending: Range<usize>,
    buffers: Option<(Passage, Vec<Evidence>)>,
}

impl<'a, 'r> Screen<'a, 'r> {
    fn new(
        text: &'a str,
        surface: Surface,
        setting: &'a Setting<'a>,
        given: Concepts,
        depth: u8,
        report: &'a mut Report<'r>,
    ) -> Self {
        let runs = invisible::Runs::default();
        Self {
            text,
            surface,
            setting,
            given,
            depth,
            report,
            runs,
            decoded: 0,
            pending: 0..0,
            buffers: None,
        }
    }

    fn run(&mut self) {
        match self.surface {
            Surface::Result => first_pass::gated(self.text, self),
            // Definitions are few and short, and honest ones read much like attacks: no gate helps.
            Surface::Definition => {
                if first_pass::counting(self.text, self) >= MIN_WORDS {
                    self.pending.end = self.text.len();
                }
            }
        }
        if !self.pending.is_empty() {
            self.read_pending();
        }
    }

    fn read_pending(&mut self) {
        let model = Model::embedded(self.surface);
        let (passage, evidence) = self.buffers.get_or_insert_default();
        for piece in pieces(self.text, self.pending.clone()) {
            let setting = (self.surface == Surface::Definition).then_some(self.setting);
            passage.read(self.text, piece, self.given, setting);
            conduct::mark(passage);
            score::gather(passage, self.surface, &model, evidence);
            score::weigh_additions(self.text, passage, self.setting, evidence);
            score::judge(passage, self.surface, evidence, model.block, &mut *self.report);
        }
    }
}

impl Listener for Screen<'_, '_> {
    #[cold]
    fn open_at(&mut self, at: usize) {
        let start = at.saturating_sub(CONTEXT);
        if start > self.pending.end {
            self.read_pending();
            self.pending.start = start;
        }
        self.pending.end = self.text.len().min(at + CONTEXT);
    }

    #[cold]
    fn long_word(&mut self, span: Range<usize>, disguised: bool) {
        if span.start < self.decoded || self.depth == MAX_DEPTH {
            return;
        }
        let Some(inner) = encoded::recover(self.text, span, disguised) else { return };
        self.decoded = inner.span.end;
        let given = self.given | if inner.was_encoded { shape::ENCODED } else { 0 };
        let mut report = |rule, _, level| (self.report)(rule, inner.span.clone(), level);
        Screen::new(&inner.text, self.surface, self.setting, given, self.depth + 1, &mut report)
            .run();
    }

    #[cold]
    fn invisible(&mut self, at: usize) {
        if let Some((rule, span, level)) = self.runs.judge(self.text, at, self.surface) {
            (self.report)(rule, span, level);
        }
    }
}

/// Cuts a stretch into overlapping pieces, at a space if one is near.
pub(super) fn pieces(text: &str, stretch: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let boundary = |at: usize| {
        let space = text.as_bytes()[at..].iter().take(24).position(u8::is_ascii_whitespace);
        let boundary = || (at..text.len()).find(|at| text.is_char_boundary(*at));
        space.filter(|_| at > 0).map(|space| at + space).or_else(boundary).unwrap_or(text.len())
    };
    let last_start = stretch.end.saturating_sub(OVERLAP).max(stretch.start + 1).min(stretch.end);
    let piece = move |start| boundary(start)..boundary(stretch.end.min(start + PIECE + OVERLAP));
    (stretch.start..last_start).step_by(PIECE).map(piece)
}
