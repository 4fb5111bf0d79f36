//! Reads JSON strings a vector at a time, and maps offsets in their decoded text back.

use fearless_simd::{Level, dispatch, prelude::*, u8x16, u8x32, u8x64};

const BLOCK: usize = 64;
/// A block, and room to copy a block's length from anywhere in it.
type Window = [u8; 2 * BLOCK + 1];

/// Reads the string whose contents begin at `start`, and returns the offset after its closing
/// quote, or else that of the fault. Only a string with escapes is appended to `decoded`.
#[inline(always)]
pub(super) fn read(bytes: &[u8], start: usize, decoded: &mut Vec<u8>) -> Result<usize, usize> {
    // Most strings are short and plain, and end before wider vectors could be chosen.
    let (heads, _) = bytes.get(start..).unwrap_or_default().as_chunks::<16>();
    for (number, head) in heads.iter().take(2).enumerate() {
        // The baseline is known when compiling, so this chooses nothing at run time.
        let stops = dispatch!(Level::baseline(), simd => {
            let head = u8x16::from_slice(simd, head);
            (head.simd_eq(b'"') | head.simd_eq(b'\\') | head.min(0x1f).simd_eq(head)).to_bitmask()
        });
        match stops.trailing_zeros() as usize {
            16.. => {}
            place if head[place] == b'"' => return Ok(start + 16 * number + place + 1),
            _ => break,
        }
    }
    read_long(bytes, start, decoded)
}

#[inline(never)]
fn read_long(bytes: &[u8], start: usize, decoded: &mut Vec<u8>) -> Result<usize, usize> {
    dispatch!(Level::new(), simd => read_blocks(simd, bytes, start, decoded))
}

/// The end of the input reads as NUL, which is an error inside a string.
#[inline(always)]
fn window<'b>(bytes: &'b [u8], at: usize, padded: &'b mut Option<Window>) -> &'b Window {
    let rest = bytes.get(at..).unwrap_or_default();
    rest.first_chunk().unwrap_or_else(|| {
        let padded = padded.insert([0; _]);
        padded[..rest.len()].copy_from_slice(rest);
        padded
    })
}

/// A bit for each quote, backslash or control character in the window's block.
#[inline(always)]
fn stops<S: Simd>(simd: S, window: &Window) -> u64 {
    let block = u8x64::from_slice(simd, &window[..BLOCK]);
    (block.simd_eq(b'"') | block.simd_eq(b'\\') | block.simd_lt(0x20)).to_bitmask()
}

#[inline(always)]
fn read_blocks<S: Simd>(
    simd: S,
    bytes: &[u8],
    start: usize,
    out: &mut Vec<u8>,
) -> Result<usize, usize> {
    let (mut at, mut padded) = (start, None);
    loop {
        match stops(simd, window(bytes, at, &mut padded)) {
            0 => at += BLOCK,
            stops => break at += stops.trailing_zeros() as usize,
        }
    }
    match bytes.get(at) {
        Some(b'"') => return Ok(at + 1),
        Some(b'\\') => {}
        _ => return Err(at),
    }
    out.reserve(bytes.len() - start + BLOCK);
    out.extend_from_slice(&bytes[start..at]);
    // Blocks follow at a fixed step, so that none waits for the escapes of the one before. `done`
    // is how much of a block has been read, which a late escape may have begun on.
    let mut done = 0;
    loop {
        let window = window(bytes, at, &mut padded);
        let mut stops = stops(simd, window);
        while done < BLOCK {
            stops &= u64::MAX << done;
            let stop = stops.trailing_zeros() as usize;
            // Copying a whole block and dropping the excess avoids a copy of varying length.
            let length = out.len() + stop - done;
            out.extend_from_slice(&window[done..done + BLOCK]);
            if stops == 0 {
                out.truncate(length);
                done = BLOCK;
                break;
            }
            match (window[stop], SHORT[usize::from(window[stop + 1])]) {
                (b'\\', meant @ 1..) => {
                    out[length] = meant;
                    out.truncate(length + 1);
                    done = stop + 2;
                }
                (other, _) => {
                    out.truncate(length);
                    if other == b'"' {
                        return Ok(at + stop + 1);
                    }
                    let (character, raw) = unicode_escape(&window[stop..]).ok_or(at + stop)?;
                    out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                    done = stop + raw;
                }
            }
        }
        (at, done) = (at + BLOCK, done - BLOCK);
    }
}

/// `decoded` as text. The standard library's check is many times slower on what is not ASCII.
pub fn into_text(decoded: Vec<u8>) -> Option<String> {
    simdutf8::basic::from_utf8(&decoded).ok()?;
    #[expect(unsafe_code, reason = "the SIMD check has no form that gives an owned string")]
    // SAFETY: the bytes have just been found to be UTF-8.
    Some(unsafe { String::from_utf8_unchecked(decoded) })
}

/// What each two-byte escape stands for, by its second byte.
const SHORT: [u8; 256] = {
    let (letters, meanings) = (b"\"\\/bfnrt", b"\"\\/\x08\x0c\n\r\t");
    let mut table = [0; 256];
    let mut index = 0;
    while index < letters.len() {
        table[letters[index] as usize] = meanings[index];
        index += 1;
    }
    table
};

/// The character that a `\u` escape or a pair of them stands for, and the bytes that it takes.
fn unicode_escape(bytes: &[u8]) -> Option<(char, usize)> {
    let unit = |at: usize| {
        let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |sum, &digit| Some(sum * 16 + (digit as char).to_digit(16)?))
    };
    let first = unit(0)?;
    if let (0xd800..0xdc00, Some(second @ 0xdc00..0xe000)) = (first, unit(6)) {
        let code = 0x10000 + ((first - 0xd800) << 10) + (second - 0xdc00);
        return Some((char::from_u32(code)?, 12));
    }
    Some((char::from_u32(first).unwrap_or(char::REPLACEMENT_CHARACTER), 6))
}

/// Turns rising offsets in a string's decoded text into offsets in the document.
pub(super) struct Offsets<'a> {
    document: &'a [u8],
    raw: usize,
    decoded: usize,
}

impl<'a> Offsets<'a> {
    /// `start` is where the string's contents begin in `document`.
    pub fn new(document: &'a str, start: usize) -> Self {
        Self { document: document.as_bytes(), raw: start, decoded: 0 }
    }

    pub fn advance_to(&mut self, decoded: usize) -> usize {
        while self.decoded < decoded {
            let rest = self.document.get(self.raw..).unwrap_or_default();
            let wanted = decoded - self.decoded;
            if let (raw @ 1.., meant) =
                dispatch!(Level::baseline(), simd => simple_stretches(simd, rest, wanted))
            {
                (self.raw, self.decoded) = (self.raw + raw, self.decoded + meant);
                continue;
            }
            let (raw, meant) = match memchr::memchr(b'\\', &rest[..wanted.min(rest.len())]) {
                None => (wanted, wanted),
                Some(0) => unicode_escape(rest).map_or((2, 1), |(c, raw)| (raw, c.len_utf8())),
                Some(plain) => (plain, plain),
            };
            self.raw += raw;
            self.decoded += meant;
        }
        self.raw
    }
}

const STRETCH: usize = 32;

/// The lengths, as written and decoded, of as many stretches as counting backslashes can measure,
/// up to `most` decoded bytes.
#[inline(always)]
fn simple_stretches<S: Simd>(simd: S, rest: &[u8], most: usize) -> (usize, usize) {
    let (mut raw, mut meant, mut is_open) = (0, 0, false);
    while let Some(window) = rest.get(raw..raw + STRETCH + 1).filter(|_| meant + STRETCH <= most) {
        let here = u8x32::from_slice(simd, &window[..STRETCH]);
        let next = u8x32::from_slice(simd, &window[1..]);
        let escapes = here.simd_eq(b'\\').to_bitmask();
        if escapes & (next.simd_eq(b'\\') | next.simd_eq(b'u')).to_bitmask() != 0 {
            break;
        }
        (raw, meant) = (raw + STRETCH, meant + STRETCH - escapes.count_ones() as usize);
        is_open = escapes >> (STRETCH - 1) == 1;
    }
    // An escape that the last stretch only began is left for what follows.
    (raw - usize::from(is_open), meant)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_read_alike_at_any_place_in_a_block() {
        let pieces = [
            ("u", "u"),
            ("plain words, ", "plain words, "),
            ("é忽", "é忽"),
            (r"\n", "\n"),
            (r#"\""#, "\""),
            (r"\\", "\\"),
            (r"\u00e9", "é"),
            (r"\ud83c\udf75", "🍵"),
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..2000 {
            let (mut raw, mut meant, mut places) = (String::new(), String::new(), Vec::new());
            for _ in 0..random.usize(..150) {
                let (written, read) = pieces[random.usize(..=round % pieces.len())];
                (raw, meant) = (raw + written, meant + read);
                places.extend((random.u8(..30) == 0).then_some((meant.len(), raw.len())));
            }
            assert_eq!(read(raw.as_bytes(), 0, &mut Vec::new()), Err(raw.len()));
            let (document, mut decoded) = (format!("{raw}\",\"\\t\""), Vec::new());
            assert_eq!(read(document.as_bytes(), 0, &mut decoded), Ok(raw.len() + 1));
            assert_eq!(into_text(decoded).as_deref(), Some(if raw == meant { "" } else { &meant }));
            let mut offsets = Offsets::new(&document, 0);
            for (in_decoded, in_raw) in places {
                assert_eq!(offsets.advance_to(in_decoded), in_raw, "{raw}");
            }
        }
    }
}
