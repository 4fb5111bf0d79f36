//! Fills in a sample's template, so that no pack has to hold a realistic credential.

use std::ops::Range;

const DIGITS: &str = "0123456789";
const LOWER: &str = "abcdefghijklmnopqrstuvwxyz";
const UPPER: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";

const ALPHABETS: [(&str, &[&str]); 12] = [
    ("digit", &[DIGITS]),
    ("hex", &[DIGITS, "abcdef"]),
    ("HEX", &[DIGITS, "ABCDEF"]),
    ("lower", &[DIGITS, LOWER]),
    ("upper", &[DIGITS, UPPER]),
    ("alpha", &[LOWER, UPPER]),
    ("alnum", &[DIGITS, LOWER, UPPER]),
    ("base32", &["234567", UPPER]),
    ("base58", &["123456789abcdefghijkmnopqrstuvwxyzABCDEFGHJKLMNPQRSTUVWXYZ"]),
    ("base64", &[DIGITS, LOWER, UPPER, "+/"]),
    ("url", &[DIGITS, LOWER, UPPER, "-_"]),
    ("bech32", &["QPZRY9X8GF2TVDW0S3JN54KHCE6MUA7L"]),
];

const UUID: &str = "{hex:8}-{hex:4}-4{hex:3}-a{hex:3}-{hex:12}";
const LONGEST_FIELD: usize = 65_536;

pub(super) struct Sample {
    pub text: String,
    /// The last part that was generated, which a match must reach.
    pub last_field: Option<Range<usize>>,
}

impl Sample {
    /// Replaces each `{alphabet:length}` and `{uuid}`. Other braces stay as they are.
    pub fn fill(template: &str, random: &mut fastrand::Rng) -> Result<Self, String> {
        let template = template.replace("{uuid}", UUID);
        let mut sample = Self { text: String::new(), last_field: None };
        let mut rest = &*template;
        while let Some((literal, after)) = rest.split_once('{') {
            sample.text.push_str(literal);
            let Some((name, length, tail)) = field(after) else {
                sample.text.push('{');
                rest = after;
                continue;
            };
            let Some((_, alphabet)) = ALPHABETS.iter().find(|(known, _)| *known == name) else {
                let known = ALPHABETS.map(|(known, _)| known).join(", ");
                return Err(format!("unknown alphabet `{name}`; use one of {known}"));
            };
            if length > LONGEST_FIELD {
                return Err(format!("a field may have at most {LONGEST_FIELD} characters"));
            }
            let (alphabet, start) = (alphabet.concat().into_bytes(), sample.text.len());
            sample
                .text
                .extend((0..length).map(|_| char::from(alphabet[random.usize(..alphabet.len())])));
            sample.last_field = Some(start..sample.text.len());
            rest = tail;
        }
        sample.text.push_str(rest);
        Ok(sample)
    }
}

fn field(text: &str) -> Option<(&str, usize, &str)> {
    let (inside, tail) = text.split_once('}')?;
    let (name, length) = inside.split_once(':')?;
    name.bytes().all(|byte| byte.is_ascii_alphanumeric()).then_some((
        name,
        length.parse().ok()?,
        tail,
    ))
}
