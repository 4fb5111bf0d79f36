//! Views made of control characters: a terminal's codes, and UTF-16 that was read as UTF-8.

use std::ops::Range;

use crate::secret::bytes::{at, before, skip};

/// Removes control sequences such as `ESC [ 01;31 m`, and links such as `ESC ] 8;;… BEL`.
pub(super) fn terminal(text: &[u8], replace: &mut dyn FnMut(Range<usize>, Option<char>)) {
    let mut done = 0;
    for start in memchr::memchr_iter(0x1b, text) {
        let last = match at(text, start + 1) {
            b'[' => skip(text, start + 2, 64, |byte| (0x20..0x40).contains(&byte)),
            b'(' => start + 2,
            b']' => {
                let end = skip(text, start + 2, 2048, |byte| byte >= b' ');
                end + usize::from(at(text, end) == 0x1b)
            }
            _ => continue,
        };
        if start >= done && matches!(at(text, last), 0x07 | 0x40..0x7f) {
            done = last + 1;
            replace(start..done, None);
        }
    }
}

/// What stands for a character whose bytes were lost in the reading. All that matters to the rules
/// is that it is a letter, and no quote or line break.
const LETTERS: [char; 8] = ['à', 'é', 'î', 'ñ', 'ø', 'ü', 'ç', 'å'];
/// The two bytes of a byte order mark, as they are read by one who expects UTF-8 or Latin-1.
const MARKS: [&str; 3] = ["\u{fffd}\u{fffd}", "ÿþ", "þÿ"];

/// Makes a character of each pair of bytes, from the first pair that has a zero. Bytes above 127
/// did not survive the reading, so after one the pairs are found again by their zeros.
pub(super) fn utf16(text: &str, replace: &mut dyn FnMut(Range<usize>, Option<char>)) {
    let bytes = text.as_bytes();
    let Some(zero) = memchr::memchr(0, bytes) else { return };
    let mark = MARKS
        .iter()
        .find_map(|mark| text[..zero].rfind(mark).map(|start| start..start + mark.len()));
    let mark = mark.filter(|mark| zero - mark.end < 256);
    let is_big_endian =
        zero == mark.as_ref().map_or(0, |mark| mark.end) && at(bytes, zero + 1) != b'%';
    let unit = |index: usize| match (at(bytes, index), at(bytes, index + 1)) {
        (first, second) if is_big_endian => (first, second),
        (first, second) => (second, first),
    };
    let is_ascii_unit =
        |index: usize| matches!(unit(index), (0, b'\t' | b'\n' | b'\r' | b' '..=b'~'));
    let mut index = if is_big_endian || !before(bytes, zero, 1).is_ascii() {
        zero
    } else {
        zero.saturating_sub(1)
    };
    if let Some(mark) = mark {
        index = mark.end;
        replace(mark, None);
    }
    let mut is_in_step = true;
    while let Some(first) = text[index..].chars().next() {
        let (high, low) = unit(index);
        let is_off_by_one =
            is_ascii_unit(index + 1) && is_ascii_unit(index + 3) && at(bytes, index + 1) != b'%';
        is_in_step =
            is_ascii_unit(index) || is_in_step && (high | low).is_ascii() && !is_off_by_one;
        let (length, meant) = if is_in_step {
            (2.min(text.len() - index), char::from_u32(u32::from(high) << 8 | u32::from(low)))
        } else if MARKS.iter().any(|mark| text[index..].starts_with(mark))
            && bytes[..index].ends_with(b"\n")
        {
            // Another file starts, under a heading that is plain text.
            (2 * first.len_utf8(), Some('\n'))
        } else {
            (first.len_utf8(), Some(LETTERS[(first as usize + index) % LETTERS.len()]))
        };
        replace(index..index + length, meant);
        index += length;
    }
}
