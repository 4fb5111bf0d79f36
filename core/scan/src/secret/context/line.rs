//! Reads the value of a name that starts its line, as in env files, YAML, INI, TOML and properties.
//!
//! Such a line is in no JSON string, so its quotes and signs are the value's own.

use std::ops::Range;

use super::judge::Setting;
use super::quoting::{self, Lines};
use super::value::{LONGEST_VALUE, line_end, line_start, pairs_follow, skip_blanks};
use super::{code, literal};
use crate::secret::bytes::{
    ahead, at, before, from, has_any, is_any, is_blank, is_name, is_one_of, skip, skip_back,
};
use crate::secret::document::Syntax;
use crate::secret::looks;

/// `None` if the name does not start a line of this kind.
pub(super) fn read(
    text: &[u8],
    name: &Range<usize>,
    syntax: Syntax,
) -> Option<(Range<usize>, Setting)> {
    let operator = skip_blanks(text, name.end);
    let is_colon = at(text, operator) == b':';
    let is_other_operator =
        matches!(from(text, operator + 1), [b'=' | b'>', b' ', ..] | [b'=', b'=', b' ', ..]);
    if !is_any(at(text, operator), b":=") || is_other_operator {
        return None;
    }
    let line = start_of_line(text, name)?;
    let start = skip_blanks(text, operator + 1);
    let end = line_end(text, start);
    let is_tight = !is_colon && operator == name.end && start == operator + 1;
    let is_variable = is_tight && !text[name.clone()].iter().any(u8::is_ascii_lowercase);
    let literal = if is_variable { Setting::Environment } else { Setting::Literal };
    let indent = name.start - line;

    let start = if is_colon { after_anchor(text, start, end) } else { start };
    if start >= end || has_escaped_lines(text, start..end) {
        return None;
    }
    if is_colon && matches!(text[start..end], [b'|' | b'>'] | [b'|' | b'>', b'-' | b'+']) {
        let first = skip(text, end, 256, |byte| byte.is_ascii_whitespace());
        let last = continuation(text, end, indent, |_| true);
        // Several lines are a file of their own, whose values have their own names.
        let is_one_value = text[start] == b'>' || last == line_end(text, first);
        return (first < last && is_one_value).then_some((first..last, Setting::Literal));
    }
    if let quotes @ (b"'''" | b"\"\"\"") = &text[start..end]
        && !is_colon
    {
        // One line between triple quotes is one value.
        let first = skip(text, end, 256, |byte| byte.is_ascii_whitespace());
        let last = line_end(text, first);
        let close = skip(text, last, 256, |byte| byte.is_ascii_whitespace());
        let on_its_line = text[first..last].strip_suffix(quotes).map(|value| first + value.len());
        let last = on_its_line.or(from(text, close).starts_with(quotes).then_some(last))?;
        return Some((first..last, Setting::Literal));
    }
    if is_any(text[start], b"\"'") {
        if let Some(inside) = quoted(text, start..end, indent, syntax) {
            return Some((inside, literal));
        }
        if syntax == Syntax::Code {
            return None;
        }
    }

    let mut span = unquoted(text, start..end, is_tight);
    let value = &text[span.clone()];
    if is_variable && syntax != Syntax::Code {
        return Some((span, literal));
    }
    if is_tight && value.len() > 1 && value.ends_with(b";") {
        // It ends a connection string.
        span.end -= 1;
    }
    let may_be_code = code::may_be_code(value);
    let around = || code::syntax_around(text, line..end);
    let setting = match syntax {
        Syntax::Data => literal,
        // Data may stand in a string of several lines.
        Syntax::Code if !may_be_code && around() == Syntax::Data => literal,
        Syntax::Code => return None,
        Syntax::Unknown if !may_be_code => literal,
        // An expression or a string with a prefix, which another reader takes apart.
        Syntax::Unknown if has_any(value, b"\"'`") && !looks::is_random(value) => return None,
        Syntax::Unknown if is_surely_code(value) => return None,
        Syntax::Unknown => match around() {
            Syntax::Code if !literal::is_hyphenated_passphrase(value) => return None,
            Syntax::Data if !has_any(value, b".([") || !looks::is_wordy(value) => literal,
            _ if is_any(before(text, span.end, 1), b",;") => return None,
            _ if is_tight && !has_any(value, b".([") => literal,
            _ => Setting::Line,
        },
    };
    if is_colon && span.end == end && value.contains(&b' ') {
        // YAML folds a long value at its spaces.
        span.end = continuation(text, end, indent, |line| !line.contains(&b':'));
    }
    Some((span, setting))
}

/// A call, or a variable that is named after the credential, needs no other line to show it.
fn is_surely_code(value: &[u8]) -> bool {
    let is_call = value.contains(&b'(') && is_any(value[value.len() - 1], b"(),;");
    (is_call
        || !looks::has_digit(value)
            && !value.contains(&b'-')
            && literal::has_meta_word(value)
            && !literal::is_own_choice(value))
        && !looks::is_random(value)
}

/// Where the name's line starts, if only indentation, a list's dash, a comment mark or a word such
/// as `export` stands before the name.
fn start_of_line(text: &[u8], name: &Range<usize>) -> Option<usize> {
    let start = line_start(text, name.start)?;
    let before = &text[start..name.start];
    let words = from(before, skip(before, 0, 256, |byte| is_blank(byte) || is_any(byte, b"#;-")));
    let is_keyword = |word: &[u8]| {
        word.is_empty() || is_one_of(word, "export set env arg declare -x readonly $env:")
    };
    let is_member =
        [b"self.", b"this."].iter().any(|owner| from(text, name.start).starts_with(*owner));
    (words.len() < 16 && words.split(|&byte| is_blank(byte)).all(is_keyword) && !is_member)
        .then_some(start)
}

/// Steps over YAML's `&anchor` or `!!str`.
fn after_anchor(text: &[u8], start: usize, end: usize) -> usize {
    let word = skip(text, start + 1, 32, |byte| is_name(byte) || byte == b'!');
    let is_anchor = at(text, start) == b'&' || from(text, start).starts_with(b"!!");
    if is_anchor && at(text, word) == b' ' { skip_blanks(text, word).min(end) } else { start }
}

/// Whether this is a whole file on one line, with `\n` for its line breaks.
fn has_escaped_lines(text: &[u8], rest: Range<usize>) -> bool {
    let rest = &text[rest];
    memchr::memchr_iter(b'\\', rest).any(|slash| match from(rest, slash + 1) {
        [b'n', b'#', b' ', ..] | [b'n', b'\\', b'n', ..] => true,
        [b'n', next @ ..] => {
            let name = skip(next, 0, 64, |byte| byte.is_ascii_uppercase() || byte == b'_');
            name >= 3 && at(next, name) == b'='
        }
        _ => false,
    })
}

/// The inside of the quotes, unless the first quote is rather part of an unquoted value.
fn quoted(text: &[u8], rest: Range<usize>, indent: usize, syntax: Syntax) -> Option<Range<usize>> {
    let Some(inside) = quoting::string(text, rest.start, Lines::One) else {
        if rest.len() > 2 && text[rest.end - 1] == text[rest.start] {
            // Whoever wrote it did not escape the quotes inside.
            return Some(rest.start + 1..rest.end - 1);
        }
        let folded = ahead(text, 0, continuation(text, rest.end, indent, |_| true));
        return quoting::string(folded, rest.start, Lines::Many);
    };
    let after = text.get(inside.end + (inside.start - rest.start)..rest.end).unwrap_or_default();
    let is_glued = after.len() > 2 && !after.iter().any(|&byte| is_blank(byte));
    if is_glued && (syntax == Syntax::Data || !code::may_be_code(&text[rest])) {
        return None;
    }
    Some(inside)
}

/// The rest of the line, without a comment, a further `name=` or the command that follows it.
fn unquoted(text: &[u8], rest: Range<usize>, is_tight: bool) -> Range<usize> {
    let line = ahead(text, 0, rest.end);
    let is_end = |&index: &usize| match line[index] {
        b' ' | b'\t' => {
            matches!(from(line, index + 1), [b'#', ..] | [b';' | b'\\'] | [b';', b' ', ..])
        }
        b';' | b'&' | b',' => is_tight && pairs_follow(line, index + 1),
        byte => byte < b' ',
    };
    let mut end = (rest.start + 1..rest.end).find(is_end).unwrap_or(rest.end);
    let word = skip(line, rest.start, LONGEST_VALUE, |byte| !is_blank(byte));
    if is_tight && word < end {
        let (first, others) = (&text[rest.start..word], &text[word..end]);
        let is_command = has_any(others, b"=/|&$") || others.windows(2).any(|two| two == b" -");
        if is_command || first.is_ascii() && first.len() >= 10 && looks::is_random(first) {
            end = word;
        }
    }
    rest.start..skip_back(text, end, end - rest.start, is_blank)
}

/// Where the last of the lines after `end` ends that are indented by more than `indent`.
fn continuation(
    text: &[u8],
    mut end: usize,
    indent: usize,
    accepts: impl Fn(&[u8]) -> bool,
) -> usize {
    let limit = end + LONGEST_VALUE;
    while end < limit {
        let line = skip(text, end, 256, |byte| is_any(byte, b" \t\r"));
        let first = skip(text, line + 1, 256, |byte| byte == b' ');
        let next = line_end(text, first);
        if at(text, line) != b'\n'
            || first - line - 1 <= indent
            || next == first
            || !accepts(&text[first..next])
        {
            break;
        }
        end = next;
    }
    end
}
