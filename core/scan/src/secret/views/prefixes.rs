//! What tools put at the start of each line that they show: a file's name, a line number, a
//! container's name, a diff's mark.

use std::ops::Range;

use crate::secret::bytes::{ahead, at, from, is_any, is_blank, is_hex, is_name, skip};

const LONGEST_PATH: usize = 256;
const MOST_LINES_WITHOUT: usize = 3;

/// Which lines of a diff are read. A name and its value are neighbours only within one side.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum DiffSide {
    Old,
    New,
    /// All lines, for a text that only may be a diff.
    Both,
}

/// Removes the prefix of each line that has one, and the lines of a diff's other side.
pub(super) fn all(
    text: &[u8],
    diff: Option<DiffSide>,
    replace: &mut dyn FnMut(Range<usize>, Option<char>),
) {
    let is_diff = diff.is_some();
    let starts = std::iter::once(0).chain(memchr::memchr_iter(b'\n', text).map(|end| end + 1));
    for start in starts {
        let mut end = start + prefix_length(from(text, start));
        if let (Some(DiffSide::Old), b'+') | (Some(DiffSide::New), b'-') = (diff, at(text, end)) {
            end = memchr::memchr(b'\n', &text[end..]).map_or(text.len(), |found| end + found + 1);
        } else if is_diff && is_any(at(text, end), b"+- ") {
            end += 1;
        } else if is_diff && matches!(ahead(text, end, 2), b"< " | b"> ") {
            end += 2;
        }
        if end > start {
            replace(start..end, None);
        }
    }
}

/// The lines that one tool has shown together with the one at `start`, from `floor` on. A few in a
/// row may lack a prefix, as empty lines and the `--` between `grep`'s groups do.
pub(crate) fn prefixed_lines_around(text: &[u8], start: usize, floor: usize) -> Range<usize> {
    let starts_above = memchr::memrchr_iter(b'\n', &text[floor..start]).map(|end| floor + end + 1);
    let first = last_prefixed(text, starts_above.chain([floor])).unwrap_or(start);
    let starts_below = memchr::memchr_iter(b'\n', &text[start..]).map(|end| start + end + 1);
    let last = last_prefixed(text, starts_below).unwrap_or(start);
    first..memchr::memchr(b'\n', &text[last..]).map_or(text.len(), |end| last + end + 1)
}

/// The last of these starts of lines that has a prefix, before too many in a row have none.
fn last_prefixed(text: &[u8], starts: impl Iterator<Item = usize>) -> Option<usize> {
    let (mut last, mut without) = (None, 0);
    for start in starts {
        if prefix_length(from(text, start)) > 0 {
            (last, without) = (Some(start), 0);
        } else if without == MOST_LINES_WITHOUT {
            break;
        } else {
            without += 1;
        }
    }
    last
}

/// Whether the text has the header of a diff's hunk.
pub(crate) fn is_diff(text: &[u8]) -> bool {
    memchr::memchr_iter(b'@', text).any(|sign| from(text, sign).starts_with(b"@@ -"))
}

/// Whether a line starts with a mark that only a diff has. A dash and one space start a list item.
pub(crate) fn is_diff_line(line: &[u8]) -> bool {
    match line {
        [b'+', b'-', b'-', ..] | [b'-', b'-', ..] => false,
        [b'+', ..] | [b'<' | b'>', b' ', ..] | [b'-', b' ', b' ', ..] => true,
        [b'-', next, ..] => *next != b' ',
        _ => false,
    }
}

/// How many bytes at the start of `line` are a prefix other than a diff's mark.
pub(crate) fn prefix_length(line: &[u8]) -> usize {
    let indent = skip(line, 0, 8, |byte| byte == b' ');
    if let Some(end) = line_number(line, indent) {
        return end;
    }
    if indent > 0 {
        return 0;
    }
    file_name(line).or_else(|| container_name(line)).or_else(|| blame(line)).unwrap_or(0)
}

/// Where `12:`, `12-`, `12→`, `12 |` or a number and a tab or spaces ends.
fn line_number(line: &[u8], start: usize) -> Option<usize> {
    let end = skip(line, start, 7, |byte| byte.is_ascii_digit());
    if end == start {
        return None;
    }
    let bar = skip(line, end, 4, |byte| byte == b' ');
    match from(line, end) {
        // A date or a time of day.
        [first @ (b':' | b'-'), b'0'..=b'9', b'0'..=b'9', second, ..] if first == second => None,
        [b':' | b'-' | b'\t', ..] => Some(end + 1),
        _ if at(line, bar) == b'|' => Some(bar + 1),
        _ if ["→", "│"].iter().any(|mark| from(line, bar).starts_with(mark.as_bytes())) => {
            Some(bar + 3)
        }
        [b' ', ..] => Some(end + 1),
        _ => None,
    }
}

/// Where `grep`'s `path:`, `path:12:` or `path-12-` ends.
fn file_name(line: &[u8]) -> Option<usize> {
    let drive = if matches!(line, [_, b':', b'\\', ..]) { 2 } else { 0 };
    let is_in_path = |byte: u8| is_name(byte) || is_any(byte, b"/\\@~") || byte >= 0x80;
    let end = skip(line, drive, LONGEST_PATH, is_in_path);
    let after_number = |mark: usize| {
        let end = skip(line, mark + 1, 7, |byte| byte.is_ascii_digit());
        (end > mark + 1 && at(line, end) == line[mark]).then_some(end + 1)
    };
    let first_sign = line[..end].iter().position(|&byte| is_any(byte, b"./\\"));
    let has_colon = end > 0 && at(line, end) == b':';
    if has_colon && let Some(end) = after_number(end) {
        return Some(end);
    }
    let mut dashes = (first_sign?..end).rev().filter(|&place| line[place] == b'-');
    let is_url = from(line, end).starts_with(b"://");
    dashes.find_map(after_number).or((has_colon && !is_url).then_some(end + 1))
}

/// Where Docker Compose's `web-1  | ` ends.
fn container_name(line: &[u8]) -> Option<usize> {
    let end = skip(line, 0, 64, is_name);
    let bar = skip(line, end, 32, is_blank);
    let is_numbered = matches!(line[..end], [.., b'-' | b'_', b'0'..=b'9']);
    (is_numbered && from(line, bar).starts_with(b"| ")).then_some(bar + 2)
}

/// Where `git blame`'s `1a2b3c4d (Ann 2026-03-14 12) ` ends.
fn blame(line: &[u8]) -> Option<usize> {
    let hash = skip(line, 0, 41, |byte| is_hex(byte) || byte == b'^');
    if hash < 8 || at(line, hash) != b' ' {
        return None;
    }
    let close = skip(line, hash, LONGEST_PATH, |byte| byte != b')' && byte != b'\n');
    (at(line, close - 1).is_ascii_digit() && from(line, close).starts_with(b") "))
        .then_some(close + 2)
}
