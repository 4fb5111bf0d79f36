//! Small steps over text that the other files share.

use std::ops::Range;

use crate::Finding;

/// What each kept value may take on average, for the caps on bytes.
pub(super) const BYTES_PER_VALUE: usize = 512;

pub(super) fn found<'t>(text: &'t str, finding: &Finding) -> &'t str {
    text.get(finding.start..finding.end).unwrap_or_default()
}

/// `text` with rising, separate parts replaced.
pub(super) fn spliced<S: AsRef<str>>(
    text: &str,
    parts: impl IntoIterator<Item = (Range<usize>, S)>,
) -> String {
    let mut out = String::with_capacity(text.len());
    let mut at = 0;
    for (part, replacement) in parts {
        out.push_str(text.get(at..part.start).unwrap_or_default());
        out.push_str(replacement.as_ref());
        at = part.end;
    }
    out + text.get(at..).unwrap_or_default()
}
