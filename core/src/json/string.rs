//! Reads JSON strings a vector at a time, and maps offsets in their decoded text back.

use wide::u8x32;

const LANES: usize = 32;

/// The next `LANES` bytes, and a bit for each quote, backslash or control character among them.
/// The end of the input reads as NUL, which is an error inside a string.
#[inline(always)]
fn block(bytes: &[u8], at: usize) -> ([u8; LANES], u32) {
    let rest = bytes.get(at..).unwrap_or_default();
    let lanes = rest.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; LANES];
        padded[..rest.len()].copy_from_slice(rest);
        padded
    });
    let vector = u8x32::new(lanes);
    let stops = vector.simd_eq(u8x32::splat(b'"'))
        | vector.simd_eq(u8x32::splat(b'\\'))
        | vector.min(u8x32::splat(0x1f)).simd_eq(vector);
    (lanes, stops.to_bitmask())
}

/// Reads the string whose contents begin at `start`, and returns the offset after its closing
/// quote, or else that of the fault. Only a string with escapes is appended to `decoded`.
#[inline]
pub(super) fn read(bytes: &[u8], start: usize, decoded: &mut Vec<u8>) -> Result<usize, usize> {
    let mut at = start;
    loop {
        let (_, stops) = block(bytes, at);
        at += stops.trailing_zeros() as usize;
        if stops != 0 {
            return match bytes.get(at) {
                Some(b'"') => Ok(at + 1),
                Some(b'\\') => decode(bytes, start, at, decoded),
                _ => Err(at),
            };
        }
    }
}

fn decode(bytes: &[u8], start: usize, mut at: usize, out: &mut Vec<u8>) -> Result<usize, usize> {
    out.reserve(bytes.len() - start + LANES);
    out.extend_from_slice(&bytes[start..at]);
    loop {
        // Copying the whole block and dropping the excess avoids a copy of varying length.
        let (lanes, stops) = block(bytes, at);
        let plain = stops.trailing_zeros() as usize;
        let length = out.len() + plain;
        out.extend_from_slice(&lanes);
        out.truncate(length);
        at += plain;
        if stops == 0 {
            continue;
        }
        match bytes.get(at..) {
            Some([b'\\', letter, ..]) if SHORT[*letter as usize] != 0 => {
                out.push(SHORT[*letter as usize]);
                at += 2;
            }
            Some([b'"', ..]) => return Ok(at + 1),
            rest => {
                let (character, length) = rest.and_then(unicode_escape).ok_or(at)?;
                out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                at += length;
            }
        }
    }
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
