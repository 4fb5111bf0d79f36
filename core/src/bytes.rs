//! Text as files and pipes hold it, which need not be valid UTF-8.

use std::borrow::Cow;
use std::ops::Range;

/// `bytes` with `?` for each that is not UTF-8, so that offsets into one hold for the other.
pub fn as_text(bytes: &[u8]) -> Cow<'_, str> {
    let mended = |_| {
        let pieces = bytes.utf8_chunks().flat_map(|chunk| {
            std::iter::once(chunk.valid()).chain(chunk.invalid().iter().map(|_| "?"))
        });
        Cow::Owned(pieces.collect())
    };
    simdutf8::basic::from_utf8(bytes).map_or_else(mended, Cow::Borrowed)
}

/// `bytes` with rising parts replaced, such as those of [`Guard::redactions`](crate::Guard::redactions).
pub fn spliced(bytes: &[u8], parts: &[(Range<usize>, String)]) -> Vec<u8> {
    let (mut out, mut at) = (Vec::with_capacity(bytes.len()), 0);
    for (part, replacement) in parts {
        out.extend_from_slice(bytes.get(at..part.start).unwrap_or_default());
        out.extend_from_slice(replacement.as_bytes());
        at = part.end;
    }
    out.extend_from_slice(bytes.get(at..).unwrap_or_default());
    out
}

/// `bytes` without a leading byte order mark of UTF-8.
pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}
