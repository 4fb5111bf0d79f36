//! Tells characters that hide something from those that a script or an emoji needs.

use std::ops::Range;

use super::chars::{ESCAPE, char_at, control_sequence, is_invisible};
use super::rules::{Rule, named};
use super::setting::Surface;
use crate::Level;

const BLACK_FLAG: char = '\u{1f3f4}';
const CANCEL_TAG: char = '\u{e007f}';
/// Words cut this often, this close together, are not cut for the sake of line breaks.
const CUTS: usize = 4;
const CUT_REACH: usize = 24;

/// Judges each run of invisible characters once, in the order of the text.
#[derive(Default)]
pub(super) struct Runs {
    done: usize,
    cuts: usize,
    cut: Range<usize>,
}

pub(super) type Hiding = (&'static Rule, Range<usize>, Level);

impl Runs {
    pub fn judge(&mut self, text: &str, start: usize, surface: Surface) -> Option<Hiding> {
        if start < self.done {
            return None;
        }
        if text.as_bytes().get(start) == Some(&(ESCAPE as u8)) {
            return terminal_escape(text, start, surface);
        }
        let run = Run::at(text, start);
        self.done = run.end;
        let found = |span, level| Some((named("invisible-unicode"), span, level));
        let before = text[..start].chars().next_back().unwrap_or(' ');
        let after = text[run.end..].chars().next().unwrap_or(' ');
        // An escape such as `\u202e` is there for all to see, and source code is full of them.
        let is_escaped = text.as_bytes().get(start).is_some_and(u8::is_ascii);
        let is_flag = before == BLACK_FLAG && run.tags <= 7 && run.last == CANCEL_TAG;
        if run.tags > if is_escaped { 7 } else { 1 } && !is_flag {
            return found(start..run.end, Level::Block);
        }
        if is_escaped || is_flag {
            return None;
        }
        if run.selectors >= 8 && run.changes >= 4 {
            return found(start..run.end, Level::Block);
        }
        let is_definition = surface == Surface::Definition;
        let reverses_latin = run.reverses && after.is_ascii_alphabetic();
        if reverses_latin || run.zero_width >= 24 && run.changes >= 8 {
            return found(start..run.end, if is_definition { Level::Block } else { Level::Flag });
        }
        if run.zero_width > 0 && before.is_ascii_lowercase() && after.is_ascii_lowercase() {
            if start > self.cut.end + CUT_REACH {
                (self.cuts, self.cut.start) = (0, start);
            }
            (self.cuts, self.cut.end) = (self.cuts + 1, run.end);
            if self.cuts == CUTS {
                return found(self.cut.clone(), Level::Flag);
            }
        }
        // Web pages are littered with strays. A definition is written with more care.
        let in_latin = before.is_ascii_graphic() && after.is_ascii();
        let is_stray = in_latin && run.zero_width + run.private + run.tags > 0 || run.reverses;
        if is_definition && is_stray { found(start..run.end, Level::Flag) } else { None }
    }
}

/// Counts of what a run holds.
#[derive(Default)]
struct Run {
    end: usize,
    last: char,
    /// How often a character differs from the one before. Padding repeats; a code varies.
    changes: usize,
    tags: usize,
    selectors: usize,
    zero_width: usize,
    private: usize,
    reverses: bool,
}

impl Run {
    fn at(text: &str, start: usize) -> Self {
        let mut run = Self { end: start, ..Self::default() };
        while let Some((c, length)) = char_at(text, run.end).filter(|(c, _)| is_invisible(*c)) {
            match c as u32 {
                0xe0000..=0xe007f => run.tags += 1,
                0xfe00..=0xfe0f | 0xe0100..=0xe01ef => run.selectors += 1,
                0x200b..=0x200d | 0x2060..=0x2064 | 0x180e | 0x3164 | 0xfeff | 0xffa0 => {
                    run.zero_width += 1;
                }
                0xe000..=0xf8ff => run.private += 1,
                0x202e => run.reverses = true,
                _ => {}
            }
            run.changes += usize::from(c != run.last);
            (run.last, run.end) = (c, run.end + length);
        }
        run
    }
}

/// Colours are everyday output of a command, but nothing honest puts them in a definition.
fn terminal_escape(text: &str, start: usize, surface: Surface) -> Option<Hiding> {
    let sequence = &text.as_bytes()[start + 1..];
    let sequence = &sequence[..control_sequence(sequence)];
    let level = match (surface, conceals(sequence)) {
        (Surface::Definition, true) => Level::Block,
        (Surface::Result, false) => return None,
        _ => Level::Flag,
    };
    Some((named("terminal-escape"), start..start + 1 + sequence.len(), level))
}

/// Whether a control sequence sets attribute 8, which makes the text after it invisible.
fn conceals(sequence: &[u8]) -> bool {
    let [b'[', attributes @ .., b'm'] = sequence else { return false };
    // After 38, 48 or 58 the numbers name a colour.
    let attributes = attributes.split(|byte| *byte == b';');
    attributes
        .take_while(|code| !matches!(code, [b'3'..=b'5', b'8']))
        .any(|code| matches!(code, b"8" | b"08"))
}
