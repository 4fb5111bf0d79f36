//! The protocol's base64 fields: text in them is inspected, images and audio are not.

use std::borrow::Cow;
use std::io::Write;
use std::ops::Range;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, general_purpose::PAD};
use base64::write::EncoderStringWriter;
use fearless_simd::{Level, dispatch};

use super::protocol;
use crate::json::Value;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    PAD.with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);
/// How much is decoded to tell text from other data. A shorter field that is not encoded text is
/// scanned as it stands, since a token can pass for base64.
const HEAD: usize = 256;
/// Bytes that are not text are carried as the last 256 code points, so that a file in a legacy
/// encoding comes through masking and writing back unchanged.
const STRAY_BYTES: u32 = 0x10_ff00;
/// How each of those code points begins in UTF-8.
const STRAY_LEAD: u8 = 0xf4;

/// What the scanners read of one string.
pub(super) enum Contents<'j> {
    Plain(&'j str),
    Encoded(Decoded),
    Binary,
}

impl<'j> Contents<'j> {
    #[inline]
    pub fn of(string: Value<'j>, text: &'j str) -> Self {
        if !matches!(string.key(), Some(BLOB | DATA)) {
            return Self::Plain(text);
        }
        Self::of_named(string, text)
    }

    #[cold]
    fn of_named(string: Value<'j>, text: &'j str) -> Self {
        let is_binary = protocol::is_binary_field(string) || protocol::repeats_binary_field(string);
        if !is_binary && string.key() != Some(BLOB) || !is_base64(text) {
            return Self::Plain(text);
        }
        match decode_text(text) {
            // Anywhere else than in its place, a part that is no text could hide something.
            Some(decoded) if is_binary || !decoded.text.contains(|c| stray_byte(c).is_some()) => {
                Self::Encoded(decoded)
            }
            None if is_binary && text.len() >= HEAD => Self::Binary,
            _ => Self::Plain(text),
        }
    }

    pub fn text(&self) -> &str {
        match self {
            Self::Plain(text) => text,
            Self::Encoded(decoded) => &decoded.text,
            Self::Binary => "",
        }
    }
}

const BLOB: &str = "blob";
const DATA: &str = "data";
pub(super) const BINARY_FIELDS: [&str; 2] = [BLOB, DATA];

fn is_no_text(c: char) -> bool {
    stray_byte(c).is_some() || (c.is_control() && !c.is_whitespace())
}

fn unpadded(text: &str) -> &str {
    text.trim_end_matches(['=', '\r', '\n'])
}

pub(super) fn is_base64(text: &str) -> bool {
    // No early exit inside a chunk, so that the compiler vectorises it.
    let is_digit = |byte: u8| {
        ((byte | 0x20).wrapping_sub(b'a') < 26)
            | (byte.wrapping_sub(b'/') < 11)
            | (byte == b'+')
            | (byte == b'\n')
            | (byte == b'\r')
    };
    dispatch!(Level::new(), _ => {
        for chunk in unpadded(text).as_bytes().chunks(512) {
            if !chunk.iter().fold(true, |all, &byte| all & is_digit(byte)) {
                return false;
            }
        }
        true
    })
}

/// The text of a file, and how to make its bytes again.
pub(super) struct Decoded {
    pub text: String,
    encoding: Encoding,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Encoding {
    Utf8,
    Utf16Little,
    Utf16Big,
}

/// The text that base64 holds, unless it has no byte order mark and begins like binary data.
pub(super) fn decode_text(encoded: &str) -> Option<Decoded> {
    let encoded = unpadded(encoded);
    // Lenient readers drop a last digit that stands alone, and so would see the rest.
    let decode =
        |digits: &[u8]| BASE64.decode(&digits[..digits.len() - usize::from(digits.len() % 4 == 1)]);
    let digits = || encoded.bytes().filter(|byte| !byte.is_ascii_whitespace());
    let head = decode(&Vec::from_iter(digits().take(HEAD))).ok()?;
    let (encoding, most_odd) = (Encoding::of(&head), head.len() / 10);
    // Some text has a few stray bytes, such as accents in a legacy encoding or colour codes.
    let head = encoding.decode(head);
    if !head.starts_with('\u{feff}') && head.chars().filter(|c| is_no_text(*c)).count() > most_odd {
        return None;
    }
    let unwrapped = match memchr::memchr2(b'\r', b'\n', encoded.as_bytes()) {
        Some(_) => Cow::Owned(digits().collect()),
        None => Cow::Borrowed(encoded.as_bytes()),
    };
    Some(Decoded { text: encoding.decode(decode(&unwrapped).ok()?), encoding })
}

impl Decoded {
    /// The base64 of the file with rising, separate parts of its text replaced.
    pub fn encode_with<S: AsRef<str>>(
        &self,
        parts: impl IntoIterator<Item = (Range<usize>, S)>,
    ) -> String {
        let mut out = std::io::BufWriter::new(EncoderStringWriter::new(&BASE64));
        let mut at = 0;
        for (part, new) in parts {
            self.encoding.encode(self.text.get(at..part.start).unwrap_or_default(), &mut out);
            self.encoding.encode(new.as_ref(), &mut out);
            at = part.end;
        }
        self.encoding.encode(self.text.get(at..).unwrap_or_default(), &mut out);
        out.into_inner().map(EncoderStringWriter::into_inner).unwrap_or_default()
    }
}

impl Encoding {
    /// Without a byte order mark, UTF-16 shows by the zero in most of its units.
    fn of(head: &[u8]) -> Self {
        let (units, _) = head.as_chunks::<2>();
        let is_high = |side: usize| {
            let is_latin = |unit: &&[u8; 2]| unit[side] == 0 && unit[1 - side] != 0;
            2 * units.iter().filter(is_latin).count() > units.len()
        };
        match head {
            [0xff, 0xfe, ..] => Self::Utf16Little,
            [0xfe, 0xff, ..] => Self::Utf16Big,
            _ if is_high(1) => Self::Utf16Little,
            _ if is_high(0) => Self::Utf16Big,
            _ => Self::Utf8,
        }
    }

    /// Turns a unit's bytes from the file's order into big-endian, and back.
    fn ordered(self, [first, second]: [u8; 2]) -> [u8; 2] {
        if self == Self::Utf16Little { [second, first] } else { [first, second] }
    }

    fn decode(self, bytes: Vec<u8>) -> String {
        let mut text = String::new();
        let bytes = match String::from_utf8(bytes) {
            Ok(text)
                if self == Self::Utf8 && memchr::memchr(STRAY_LEAD, text.as_bytes()).is_none() =>
            {
                return text;
            }
            Ok(text) => text.into_bytes(),
            Err(error) => error.into_bytes(),
        };
        if self == Self::Utf8 {
            for chunk in bytes.utf8_chunks() {
                chunk.valid().chars().for_each(|c| self.push(c, &mut text));
                push_stray(chunk.invalid(), &mut text);
            }
            return text;
        }
        let (units, rest) = bytes.as_chunks::<2>();
        for c in
            char::decode_utf16(units.iter().map(|unit| u16::from_be_bytes(self.ordered(*unit))))
        {
            match c {
                Ok(c) => self.push(c, &mut text),
                Err(half) => {
                    push_stray(&self.ordered(half.unpaired_surrogate().to_be_bytes()), &mut text)
                }
            }
        }
        push_stray(rest, &mut text);
        text
    }

    /// A character that would be taken for a stray byte is carried as its own bytes.
    fn push(self, c: char, text: &mut String) {
        match stray_byte(c) {
            Some(_) => self.with_bytes(c, |bytes| push_stray(bytes, text)),
            None => text.push(c),
        }
    }

    fn with_bytes(self, c: char, mut take: impl FnMut(&[u8])) {
        match self {
            Self::Utf8 => take(c.encode_utf8(&mut [0; 4]).as_bytes()),
            _ => c
                .encode_utf16(&mut [0; 2])
                .iter()
                .for_each(|unit| take(&self.ordered(unit.to_be_bytes()))),
        }
    }

    fn encode(self, text: &str, out: &mut impl Write) {
        // Writing to a string cannot fail.
        let mut write = |bytes: &[u8]| drop(out.write_all(bytes));
        if self == Self::Utf8 && memchr::memchr(STRAY_LEAD, text.as_bytes()).is_none() {
            return write(text.as_bytes());
        }
        for c in text.chars() {
            match stray_byte(c) {
                Some(byte) => write(&[byte]),
                None => self.with_bytes(c, &mut write),
            }
        }
    }
}

fn push_stray(bytes: &[u8], text: &mut String) {
    text.extend(bytes.iter().filter_map(|byte| char::from_u32(STRAY_BYTES + u32::from(*byte))));
}

fn stray_byte(c: char) -> Option<u8> {
    u32::from(c).checked_sub(STRAY_BYTES).map(|byte| byte as u8)
}
