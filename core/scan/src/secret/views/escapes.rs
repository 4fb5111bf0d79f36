//! Views made of escapes: those of a JSON string, and `%3D` or `\u003d` anywhere.

use std::ops::Range;

use crate::secret::bytes::{ahead, at, before, from, is_any, skip, skip_back, skip_far};

/// The inside of the string that `index` is in, if that stands where JSON has a key or a value.
/// One that is cut short ends with its line.
pub(super) fn string_around(
    text: &[u8],
    index: usize,
    searched: &mut usize,
) -> Option<Range<usize>> {
    let floor = std::mem::replace(searched, index);
    let is_escaped =
        |quote: usize| (quote - skip_back(text, quote, usize::MAX, |byte| byte == b'\\')) % 2 == 1;
    let is_bound = |&place: &usize| text[place] == b'\n' || !is_escaped(place);
    let earlier = memchr::memrchr2_iter(b'"', b'\n', text.get(floor..index)?);
    let open = earlier.map(|place| floor + place).find(is_bound)?;
    let gap = skip_back(text, open, 256, |byte| byte.is_ascii_whitespace());
    if text[open] != b'"' || gap > 0 && !is_any(before(text, gap, 1), b":,[{") {
        return None;
    }
    let later = memchr::memchr2_iter(b'"', b'\n', from(text, index));
    let close = later.map(|place| index + place).find(is_bound).unwrap_or(text.len());
    *searched = close;
    let next = skip(text, close + 1, 256, |byte| byte.is_ascii_whitespace());
    let is_value = next >= text.len() || at(text, close) == b'"' && is_any(text[next], b":,]}");
    is_value.then_some(open + 1..close)
}

/// Undoes the escapes of a JSON string. One that JSON does not have stays as it is.
pub(super) fn json(text: &[u8], replace: &mut dyn FnMut(Range<usize>, Option<char>)) {
    let mut done = 0;
    for start in memchr::memchr_iter(b'\\', text) {
        if start < done {
            continue;
        }
        let (meant, length) = match at(text, start + 1) {
            byte @ (b'"' | b'\\' | b'/') => (char::from(byte), 2),
            b'n' => ('\n', 2),
            b'r' => ('\r', 2),
            b't' => ('\t', 2),
            // Half of a surrogate pair needs only to be some letter.
            b'u' => match number(text, start + 2, 4) {
                Some(code) => (char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER), 6),
                None => continue,
            },
            _ => continue,
        };
        done = start + length;
        replace(start..done, Some(meant));
    }
}

fn number(text: &[u8], start: usize, digits: usize) -> Option<u32> {
    let add = |sum: u32, &digit: &u8| Some(sum * 16 + char::from(digit).to_digit(16)?);
    text.get(start..start + digits)?.iter().try_fold(0, add)
}

/// The text to read with the escape at `index`. JSON escapes a string's quotes and not its spaces,
/// so there it is the whole line.
pub(super) fn window(text: &[u8], index: usize, floor: usize) -> Option<Range<usize>> {
    ascii_escape(text, index)?;
    let is_json = text[index] == b'\\';
    let is_inside = |byte: u8| (byte > b' ') & (byte != b'"') | is_json & (byte != b'\n');
    Some(skip_back(text, index, index - floor, is_inside)..skip_far(text, index, is_inside))
}

/// Undoes `%3D` and `\u003d`.
pub(super) fn ascii(text: &[u8], replace: &mut dyn FnMut(Range<usize>, Option<char>)) {
    for start in memchr::memchr2_iter(b'%', b'\\', text) {
        if let Some((meant, length)) = ascii_escape(text, start) {
            replace(start..start + length, Some(meant));
        }
    }
}

/// The ASCII character that is escaped at `index`, and the escape's length.
fn ascii_escape(text: &[u8], index: usize) -> Option<(char, usize)> {
    let length = match ahead(text, index, 4) {
        [b'%', ..] => 3,
        b"\\u00" => 6,
        _ => return None,
    };
    let meant = match number(text, index + length - 2, 2)? as u8 {
        0x80.. => return None,
        // These belong to another view.
        control @ (0 | 0x1b) => control,
        // A line break in the middle of a JSON string would make its rest read as a line of a file.
        byte => byte.max(b' '),
    };
    Some((char::from(meant), length))
}
