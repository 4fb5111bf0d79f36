//! Cuts a line of a table into its cells.

use std::ops::Range;

use super::quoting::{self, Lines};
use super::value::LONGEST_VALUE;
use crate::secret::bytes::{ahead, at, from, is_any, is_blank, skip, skip_back};

/// Later cells of a row are not read.
const MOST_CELLS: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Delimiter {
    /// A comma, a semicolon, a tab or a bar.
    Byte(u8),
    /// The upright line of a drawn box.
    Box,
    /// Two or more spaces.
    Spaces,
}

impl Delimiter {
    /// The delimiter that starts at `index`, other than spaces.
    #[inline]
    pub fn at(text: &[u8], index: usize) -> Option<Self> {
        match from(text, index) {
            [byte @ (b',' | b';' | b'\t' | b'|'), ..] => Some(Self::Byte(*byte)),
            [0xe2, 0x94, 0x82 | 0x83 | 0x86, ..] | [0xe2, 0x95, 0x91, ..] => Some(Self::Box),
            _ => None,
        }
    }

    /// Its length, if it starts at `index`.
    fn length_at(self, text: &[u8], index: usize) -> Option<usize> {
        let (is_here, length) = match self {
            Self::Byte(byte) => (text[index] == byte, 1),
            Self::Box => (Self::at(text, index) == Some(self), 3),
            Self::Spaces => (from(text, index).starts_with(b"  "), 2),
        };
        is_here.then_some(length)
    }

    /// Whether the programs that write it leave it unescaped inside a value.
    pub fn may_be_in_values(self) -> bool {
        !matches!(self, Self::Byte(b',' | b';'))
    }
}

/// Fills `cells` with those of the row at `start`, without their padding and quotes. Returns where
/// the next row starts.
pub(super) fn split(
    text: &[u8],
    start: usize,
    delimiter: Delimiter,
    cells: &mut Vec<Range<usize>>,
) -> usize {
    cells.clear();
    let is_padding = |byte: u8| byte == b' ' || byte == b'\r';
    let mut index = start;
    loop {
        let first = skip(text, index, usize::MAX, is_padding);
        let is_padded = first > index && delimiter.may_be_in_values();
        let quoted = if is_padded { None } else { quoted_cell(text, first, delimiter) };
        let mut end = quoted.as_ref().map_or(first, |inside| inside.end + 1);
        while end < text.len() && text[end] != b'\n' && delimiter.length_at(text, end).is_none() {
            end += 1;
        }
        let cell = quoted.unwrap_or_else(|| first..skip_back(text, end, end - first, is_padding));
        if cells.len() < MOST_CELLS && !(delimiter == Delimiter::Spaces && cell.is_empty()) {
            cells.push(cell);
        }
        if end >= text.len() || text[end] == b'\n' {
            return end + 1;
        }
        index = end + delimiter.length_at(text, end).unwrap_or(1);
    }
}

/// The inside of a cell that is quoted as in CSV.
fn quoted_cell(text: &[u8], open: usize, delimiter: Delimiter) -> Option<Range<usize>> {
    if at(text, open) != b'"' || !matches!(delimiter, Delimiter::Byte(_)) {
        return None;
    }
    let text = ahead(text, 0, open + LONGEST_VALUE);
    let ends_cell = |close: &usize| {
        is_any(at(text, close + 1), b"\0\r\n") || delimiter.length_at(text, close + 1).is_some()
    };
    let lines = if delimiter.may_be_in_values() { Lines::One } else { Lines::Many };
    let doubled = quoting::close_with_doubling(text, open, lines).filter(ends_cell);
    let escaped = || Some(quoting::string(text, open, Lines::One)?.end).filter(ends_cell);
    Some(open + 1..doubled.or_else(escaped)?)
}

/// Whether the line at `start` only draws a border, as `+----+` and `|:--|--:|` do.
pub(super) fn is_border(text: &[u8], start: usize) -> bool {
    let (mut index, mut dashes) = (start, 0);
    loop {
        match from(text, index) {
            [] | [b'\n', ..] => return dashes > 0,
            [b'-' | b'=', ..] => dashes += 1,
            [0xe2, 0x94 | 0x95, _, ..] => (index, dashes) = (index + 2, dashes + 1),
            [byte, ..] if is_blank(*byte) || is_any(*byte, b"+|:,;\r") => {}
            _ => return false,
        }
        index += 1;
    }
}

/// Whether a cell could be a column's name.
pub(super) fn is_label(cell: &[u8]) -> bool {
    let is_allowed = |&byte: &u8| {
        byte.is_ascii_alphanumeric() || byte >= 0x80 || is_any(byte, b" _-./()#*?%`$'&@")
    };
    cell.len() <= 80 && cell.iter().all(is_allowed)
}
