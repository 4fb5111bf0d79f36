//! What stands between a name and its value.

use super::value::{self, ends_line, skip_blanks, skip_line_break, skip_quote};
use crate::secret::bytes::{
    ahead, at, before, contains, from, is_any, is_blank, is_name, is_word, skip, skip_back,
    starts_with,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Link {
    /// `=` with no space around it, as in a shell, a query or a connection string.
    Tight,
    /// Any other operator.
    Operator,
    /// A call's opening bracket. Only a quoted value counts.
    Call,
    /// A comma after a quoted name, or the operator before a default. Only a quoted value counts.
    Argument,
    /// The end of an XML tag.
    Element,
    Space,
}

/// How the name that ends at `end` is linked to a value, and where that value starts.
#[inline]
pub(super) fn after_name(text: &[u8], end: usize) -> Option<(Link, usize)> {
    let (link, start) = after_attributes(text, end).or_else(|| link(text, end))?;
    let may_be_value = match link {
        Link::Space => may_follow_space(text, start),
        Link::Call | Link::Argument => skip_quote(text, start) > start,
        _ => true,
    };
    may_be_value.then_some((link, start))
}

/// Whether the name's line ends where a value would start. The next line may have it, behind a prefix.
#[inline]
pub(super) fn goes_on_below(text: &[u8], end: usize) -> bool {
    let signs = match from(text, end) {
        [b'<', b'/', b'k', b'e', b'y', b'>', ..] => end + "</key>".len(),
        [b':' | b'=', ..] | [b' ', b'=', ..] => {
            skip(text, end, 6, |byte| is_any(byte, b" :=|>-(\\"))
        }
        _ => return false,
    };
    is_any(at(text, signs), b"\r\n")
}

/// The text of an element whose `name` is not its last attribute: `<string name="X" lang="en">`.
#[inline]
fn after_attributes(text: &[u8], end: usize) -> Option<(Link, usize)> {
    if !matches!(from(text, end), [b'"', b' ', b'a'..=b'z', ..])
        || !text[..skip_back(text, end, 64, is_name)].ends_with(b" name=\"")
    {
        return None;
    }
    let close = skip(text, end, 128, |byte| !is_any(byte, b"<>\n"));
    let start = skip_space(text, close + 1);
    let has_text = from(text, close - 1).starts_with(b"\">") && at(text, start) != b'<';
    (has_text && !contains(&text[end..close], "value=")).then_some((Link::Element, start))
}

/// A short word in small letters in the middle of a line is the rest of a sentence.
fn may_follow_space(text: &[u8], start: usize) -> bool {
    let end = skip(text, start, 16, |byte| byte.is_ascii_lowercase());
    let is_last = || ends_line(text, end) || from(text, end).starts_with(b" -");
    end - start >= 16
        || end - start >= 6 && is_last()
        || at(text, end) > b' ' && !is_any(at(text, end), b".,")
        || at(text, end + 1) > b' ' && at(text, end) == b'.'
}

#[inline]
fn link(text: &[u8], end: usize) -> Option<(Link, usize)> {
    let unquoted = skip_quote(text, end);
    let is_quoted = unquoted > end;
    let closed = match from(text, unquoted) {
        [b']', ..] => unquoted + 1,
        [b'*', b'*', ..] => unquoted + 2,
        [b'[', ..] => skip(text, unquoted + 1, 4, |byte| byte.is_ascii_digit()) + 1,
        _ => unquoted,
    };
    let next = skip_blanks(text, closed);
    let space = (next > closed).then_some((Link::Space, next));
    let (link, length) = match from(text, next) {
        [b':', b':', b'=', ..] | [b'=' | b'!', b'=', b'=', ..] => (Link::Operator, 3),
        [b':', b':' | b'/', ..] => return None,
        [b':', b'*', b'*', b' ', ..] => (Link::Operator, 3),
        // The default in the shell's `${NAME:-value}`.
        [b':', b'-', ..] if next == end => return Some((Link::Tight, next + 2)),
        [b'=', b'>' | b'=', ..] | [b':' | b'!' | b'?', b'=', ..] | [b'<', b'-', ..] => {
            (Link::Operator, 2)
        }
        [b'=', following, ..] if next == end && !is_blank(*following) => {
            return Some((Link::Tight, next + 1));
        }
        [b':' | b's' | b'A' | b'{', ..] if after_type(text, next) > next => {
            (Link::Operator, after_type(text, next) - next)
        }
        [b'=' | b':', ..] => (Link::Operator, 1),
        [b'|', b' ', ..] if next > closed && !is_quoted => (Link::Space, 1),
        [b'>', ..] if next == closed => return Some((Link::Element, skip_space(text, next + 1))),
        [b'(', ..] if !is_quoted => (Link::Call, 1),
        [b',', ..] if is_quoted => {
            let argument = (Link::Argument, skip_blanks(text, next + 1));
            return sibling_value(text, next + 1).or(Some(argument));
        }
        [b')', b' ', b'|' | b'?' | b'o', b'|' | b'?' | b'r', ..] => (Link::Argument, 4),
        [b'|', b'|', ..] | [b'?', b'?', ..] => (Link::Argument, 2),
        [b'i', b's', b' ' | b':', ..] if next > closed => (Link::Space, 3),
        [b'v' | b'V' | b'{' | b'\n' | b'\r' | b'\\' | b'<', ..] => {
            return sibling_value(text, next).or(space);
        }
        [b'a', ..] if is_quoted => return sibling_value(text, next).or(space),
        _ => return space,
    };
    here_or_below(text, link, skip_blanks(text, next + length))
}

/// Steps over a declaration's type and its `=`, where the type would not read as one word.
fn after_type(text: &[u8], index: usize) -> usize {
    let types = [": &'static str =", ": &str =", "string =", "As String =", "{ get; set; } ="];
    let is_here = |name: &&&str| {
        name.as_bytes()[1] == at(text, index + 1) && from(text, index).starts_with(name.as_bytes())
    };
    index + types.iter().find(is_here).map_or(0, |name| name.len())
}

fn skip_space(text: &[u8], index: usize) -> usize {
    skip(text, index, 64, |byte| byte.is_ascii_whitespace())
}

/// A value on the next line, as in YAML or after a formatter, must have that line to itself.
fn here_or_below(text: &[u8], link: Link, start: usize) -> Option<(Link, usize)> {
    let block_mark = match from(text, start) {
        // Code goes on below a bracket or a backslash.
        [b'(' | b'\\', b'\r' | b'\n', ..] => start + 1,
        _ => skip(text, start, 2, |byte| is_any(byte, b"|>-")),
    };
    let below = skip_line_break(text, block_mark);
    if below == block_mark {
        return Some((link, start));
    }
    let start = skip_blanks(text, skip_line_break(text, below));
    if from(text, start).starts_with(b"\"\"\"") {
        // A docstring in Python.
        return None;
    }
    let is_alone = match value::quoted(ahead(text, 0, start + 64), start) {
        Some(inside) => at(text, skip_quote(text, inside.end)) != b':',
        None => ends_line(text, skip(text, start, 512, |byte| is_word(byte) || byte == b'=')),
    };
    let is_indented = is_blank(before(text, start, 1));
    is_alone.then_some((if is_indented { link } else { Link::Space }, start))
}

/// The value in `name: X, value: Y`, as Kubernetes, XML, Terraform and many APIs have it.
fn sibling_value(text: &[u8], index: usize) -> Option<(Link, usize)> {
    let skip_gap = |index| skip(text, index, 48, |byte| byte.is_ascii_whitespace() || byte == b'{');
    let start = skip_quote(text, skip_gap(skip_line_break(text, skip_gap(index))));
    let after = |index, words: &[&str]| {
        words
            .iter()
            .find(|word| starts_with(from(text, index), word))
            .map(|word| index + word.len())
    };
    if let Some(end) = after(start, &["</key>", "</name>"]) {
        return Some((Link::Element, after(skip_gap(end), &["<string>", "<value>"])?));
    }
    let operator =
        skip_blanks(text, skip_quote(text, after(start, &["value", "default", "android:value"])?));
    is_any(at(text, operator), b":=").then(|| (Link::Operator, skip_blanks(text, operator + 1)))
}
