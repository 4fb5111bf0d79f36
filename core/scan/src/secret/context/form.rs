//! What was typed into a field of a web page, as a browser's tools show it.

use std::ops::Range;

use super::judge::Setting;
use super::name::Meaning;
use super::quoting::{self, Lines};
use super::report;
use super::value::{line_end, skip_blanks};
use crate::secret::bytes::{ahead, at, behind, from, is_any, is_quote, skip, skip_back};
use crate::secret::pass::Pass;

const LONGEST_LABEL: usize = 64;

/// Reads the value of the field, if `name` is in a field's label.
pub(super) fn field(pass: &mut Pass, name: &Range<usize>, meaning: Meaning) {
    let text = pass.text;
    let is_in_label = |byte: u8| !is_quote(byte) && byte != b'\n';
    let open = skip_back(text, name.start, LONGEST_LABEL, is_in_label);
    if open == 0 || !is_quote(text[open - 1]) {
        return;
    }
    let after = skip(text, name.end, LONGEST_LABEL, is_in_label) + 1;
    let value = if behind(text, open, 9) == b"textbox \"" {
        in_snapshot(text, after)
    } else {
        in_script(text, after)
    };
    if let Some(span) = value {
        report::value(pass, meaning, span, Setting::Literal);
    }
}

/// After the label: `[ref=e12]: value`, a child `- text: value`, or `value="…"`.
fn in_snapshot(text: &[u8], mut index: usize) -> Option<Range<usize>> {
    let is_attribute = |byte: u8| byte.is_ascii_alphanumeric() || is_any(byte, b" []=");
    let attributes = index..skip(text, index, 128, is_attribute);
    index = attributes.end;
    if text.get(attributes)?.ends_with(b" value=") {
        // The value is not escaped, and comes last or before other attributes.
        let line = ahead(text, 0, line_end(text, index));
        let last = index + memchr::memrchr(b'"', from(line, index + 1))? + 1;
        return (at(text, index) == b'"').then_some(index + 1..last);
    }
    // YAML puts the whole key in quotes if the label has a colon.
    index += usize::from(at(text, index) == b'\'');
    if at(text, index) != b':' {
        return None;
    }
    let mut start = skip_blanks(text, index + 1);
    while start >= line_end(text, start) {
        let child = skip(text, start, 256, |byte| byte.is_ascii_whitespace());
        start = match from(text, child) {
            rest if rest.starts_with(b"- text: ") => child + 8,
            rest if rest.starts_with(b"- /") => line_end(text, child),
            _ => return None,
        };
    }
    let quoted = is_quote(text[start]).then(|| quoting::string(text, start, Lines::One));
    Some(quoted.flatten().unwrap_or_else(|| start..line_end(text, start)))
}

/// After the label in `getByLabel('Password').fill('…')`.
fn in_script(text: &[u8], after: usize) -> Option<Range<usize>> {
    let call = skip(text, after, 4, |byte| is_any(byte, b" })"));
    let methods = [".fill(", ".type(", ".pressSequentially(", ".send_keys(", ".sendKeys("];
    let method = methods.iter().find(|method| from(text, call).starts_with(method.as_bytes()))?;
    let open = call + method.len();
    (is_quote(at(text, open)) && quoting::is_outside_strings(text, open))
        .then(|| quoting::string(text, open, Lines::One))?
}
