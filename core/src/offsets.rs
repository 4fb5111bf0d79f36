//! Offsets as the strings of other languages count them.

use crate::Finding;

/// What the offsets of a finding count.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    /// Bytes of UTF-8, as in Rust and C.
    Bytes,
    /// Code points, as in Python.
    Chars,
    /// Code units of UTF-16, as in JavaScript.
    Utf16,
}

impl Unit {
    /// Turns the byte offsets of findings in `text` into this unit.
    pub fn recount(self, text: &str, findings: &mut [Finding]) {
        self.convert(
            text,
            findings.iter_mut().flat_map(|found| [&mut found.start, &mut found.end]),
        );
    }

    /// Turns byte offsets into `text` into this unit, in one pass whatever their order.
    pub fn convert<'a>(self, text: &str, offsets: impl IntoIterator<Item = &'a mut usize>) {
        if self == Self::Bytes {
            return;
        }
        let mut offsets: Vec<_> = offsets.into_iter().collect();
        offsets.sort_by_key(|offset| **offset);
        let (mut bytes, mut units) = (0, 0);
        for offset in offsets {
            let passed = text.get(bytes..*offset).unwrap_or_default();
            units += passed.chars().count();
            if self == Self::Utf16 {
                // Sums that fit a byte are vectorised; wider ones would take a tenth of a scan.
                let pairs =
                    |part: &[u8]| part.iter().map(|byte| u8::from(*byte >= 0xF0)).sum::<u8>();
                units += passed
                    .as_bytes()
                    .chunks(128)
                    .map(|part| usize::from(pairs(part)))
                    .sum::<usize>();
            }
            bytes = std::mem::replace(offset, units);
        }
    }
}
