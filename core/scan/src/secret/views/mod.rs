//! A view is what a tool lays over a text when it shows it: line numbers, colours, the zeros of
//! UTF-16, the escapes of a JSON string. It is taken off once, so that every rule reads the text
//! itself, and what they find is mapped back to the offsets of the original.
//!
//! A view is a rising list of replacements. The list is never stored: it is made once to take the
//! view off, and again if there is something to map back.

mod controls;
mod escapes;
mod prefixes;

use std::ops::Range;

pub(super) use self::prefixes::{
    DiffSide, is_diff, is_diff_line, prefix_length, prefixed_lines_around,
};
use super::hits::Hit;

/// Something that may lie over a text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Layer {
    /// UTF-16 that was read as UTF-8.
    Utf16,
    /// A terminal's colour codes.
    Terminal,
    /// Line numbers, `grep`'s file names and a diff's marks.
    LinePrefixes(Option<DiffSide>),
    /// The escapes of one string in JSON.
    JsonString,
    /// `%3D` and `\u003d`, wherever they stand.
    Escapes,
    /// It shifts no offsets but replaces them all, so `encoded` takes it off.
    Base64,
}

impl Layer {
    /// Whether what is under it is the same document, and not a part of it.
    pub fn is_whole_text(self) -> bool {
        matches!(self, Self::Utf16 | Self::Terminal | Self::LinePrefixes(_))
    }

    /// Which of the counters in [`Layers`] counts it, and how far that may go.
    fn limit(self) -> (usize, u8) {
        match self {
            Self::Utf16 => (0, 1),
            Self::Terminal => (1, 1),
            Self::LinePrefixes(_) => (2, 1),
            Self::JsonString => (3, 3),
            Self::Escapes | Self::Base64 => (4, 2),
        }
    }
}

/// How many layers of each kind have been taken off. The limits bound how often a byte is read.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Layers([u8; 5]);

impl Layers {
    const DEEPEST: u8 = 4;

    pub fn allows(self, layer: Layer) -> bool {
        let (counter, most) = layer.limit();
        self.0[counter] < most && self.0.iter().sum::<u8>() < Self::DEEPEST
    }

    pub fn with(mut self, layer: Layer) -> Self {
        self.0[layer.limit().0] += 1;
        self
    }
}

/// A layer over a part of a text.
pub(super) struct View {
    layer: Layer,
    window: Range<usize>,
}

impl View {
    pub fn new(layer: Layer, window: Range<usize>) -> Self {
        Self { layer, window }
    }

    /// The word or line around the escape at `index`, starting no earlier than `floor`.
    pub fn around_escape(text: &[u8], index: usize, floor: usize) -> Option<Self> {
        Some(Self::new(Layer::Escapes, escapes::window(text, index, floor)?))
    }

    /// The inside of the JSON string that `index` is in. `searched` is how far the text has been
    /// searched for one, and is moved on.
    pub fn around_string(text: &[u8], index: usize, searched: &mut usize) -> Option<Self> {
        Some(Self::new(Layer::JsonString, escapes::string_around(text, index, searched)?))
    }

    pub fn layer(&self) -> Layer {
        self.layer
    }

    pub fn window(&self) -> Range<usize> {
        self.window.clone()
    }

    pub fn end(&self) -> usize {
        self.window.end
    }

    /// The text of the window as it is under the view.
    pub fn take_off(&self, text: &str) -> String {
        let text = text.get(self.window()).unwrap_or_default();
        let (mut plain, mut copied) = (String::with_capacity(text.len()), 0);
        self.replacements(text, &mut |span, new| {
            plain.push_str(text.get(copied..span.start).unwrap_or_default());
            plain.extend(new);
            copied = span.end;
        });
        plain + text.get(copied..).unwrap_or_default()
    }

    /// Moves rising, separate hits from the text under the view to `text`. What the view adds
    /// directly before or after a hit stays outside it.
    pub fn map_back(&self, text: &str, hits: &mut [Hit]) {
        if hits.is_empty() {
            return;
        }
        let mut offsets = hits
            .iter_mut()
            .flat_map(|Hit { span, .. }| [(&mut span.start, false), (&mut span.end, true)])
            .peekable();
        // Where the last replacement ended, under the view and in the text.
        let (mut under, mut over) = (0, self.window.start);
        self.replacements(text.get(self.window()).unwrap_or_default(), &mut |span, new| {
            let span = self.window.start + span.start..self.window.start + span.end;
            let begins = under + span.start - over;
            let ends = begins + new.map_or(0, char::len_utf8);
            while let Some((offset, _)) =
                offsets.next_if(|(offset, is_end)| **offset < ends || *is_end && **offset == begins)
            {
                *offset = over + (*offset).min(begins) - under;
            }
            (under, over) = (ends, span.end);
        });
        for (offset, _) in offsets {
            *offset = over + *offset - under;
        }
    }

    fn replacements(&self, text: &str, replace: &mut dyn FnMut(Range<usize>, Option<char>)) {
        match self.layer {
            Layer::Utf16 => controls::utf16(text, replace),
            Layer::Terminal => controls::terminal(text.as_bytes(), replace),
            Layer::LinePrefixes(diff) => prefixes::all(text.as_bytes(), diff, replace),
            Layer::JsonString => escapes::json(text.as_bytes(), replace),
            Layer::Escapes => escapes::ascii(text.as_bytes(), replace),
            Layer::Base64 => {}
        }
    }
}
