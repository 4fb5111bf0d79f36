//! The protocol's base64 fields: text in them is inspected, images and audio are not.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, general_purpose::PAD};

use crate::json::Value;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    PAD.with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);
/// How much is decoded to tell text from other data. A shorter field that is not encoded text is
/// scanned as it stands, since a token can pass for base64.
const HEAD: usize = 256;
/// Bytes that are not UTF-8 are carried as the last 256 code points, so that a file in a legacy
/// encoding comes through masking and writing back unchanged.
const STRAY_BYTES: u32 = 0x10_ff00;
/// How each of those code points begins in UTF-8.
const STRAY_LEAD: u8 = 0xf4;

/// What the scanners read of one string.
pub(super) enum Contents<'j> {
    Plain(&'j str),
    Encoded(String),
    Binary,
}

impl<'j> Contents<'j> {
    #[inline]
    pub fn of(string: Value<'j>, text: &'j str) -> Self {
        if !is_binary_field(string) || !is_base64(text) {
            return Self::Plain(text);
        }
        match decode_text(text) {
            Some(decoded) => Self::Encoded(decoded),
            None if text.len() < HEAD => Self::Plain(text),
            None => Self::Binary,
        }
    }

    pub fn text(&self) -> &str {
        match self {
            Self::Plain(text) => text,
            Self::Encoded(text) => text,
            Self::Binary => "",
        }
    }
}

#[inline]
pub(crate) fn is_binary_field(string: Value) -> bool {
    match string.key() {
        Some("blob") => true,
        Some("data") => {
            matches!(
                string.parent().and_then(|block| block.text_of("type")),
                Some("image" | "audio")
            )
        }
        _ => false,
    }
}

pub(super) fn is_base64(text: &str) -> bool {
    // No early exit inside a chunk, so that the compiler vectorises it.
    let is_digit = |byte: u8| {
        ((byte | 0x20).wrapping_sub(b'a') < 26)
            | (byte.wrapping_sub(b'/') < 11)
            | (byte == b'+')
            | (byte == b'=')
            | (byte == b'\n')
            | (byte == b'\r')
    };
    text.as_bytes().chunks(256).all(|chunk| chunk.iter().fold(true, |all, &b| all & is_digit(b)))
}

/// The text that base64 holds, unless it begins like binary data.
pub(super) fn decode_text(encoded: &str) -> Option<String> {
    let digits = || encoded.bytes().filter(|byte| !byte.is_ascii_whitespace());
    let head = BASE64.decode(digits().take(HEAD).collect::<Vec<_>>()).ok()?;
    let is_odd =
        |c: &char| *c == char::REPLACEMENT_CHARACTER || (c.is_control() && !c.is_whitespace());
    // Some text has a few stray bytes, such as accents in a legacy encoding or colour codes.
    if String::from_utf8_lossy(&head).chars().filter(is_odd).count() * 10 > head.len() {
        return None;
    }
    let unwrapped = match memchr::memchr2(b'\r', b'\n', encoded.as_bytes()) {
        Some(_) => Cow::Owned(digits().collect()),
        None => Cow::Borrowed(encoded.as_bytes()),
    };
    let bytes = BASE64.decode(unwrapped).ok()?;
    let mut text = String::with_capacity(bytes.len());
    let stray = |byte: &u8| char::from_u32(STRAY_BYTES + u32::from(*byte));
    for chunk in bytes.utf8_chunks() {
        match memchr::memchr(STRAY_LEAD, chunk.valid().as_bytes()) {
            None => text.push_str(chunk.valid()),
            Some(_) => chunk.valid().chars().for_each(|c| match stray_byte(c) {
                Some(_) => text.extend(c.to_string().as_bytes().iter().filter_map(stray)),
                None => text.push(c),
            }),
        }
        text.extend(chunk.invalid().iter().filter_map(stray));
    }
    Some(text)
}

fn stray_byte(c: char) -> Option<u8> {
    u32::from(c).checked_sub(STRAY_BYTES).map(|byte| byte as u8)
}

/// The reverse of [`decode_text`].
pub(super) fn encode(text: &str) -> String {
    let mut bytes = Vec::with_capacity(text.len());
    for c in text.chars() {
        match stray_byte(c) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    BASE64.encode(bytes)
}
