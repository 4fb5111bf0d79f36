//! Finds `name = value` in the many ways that configuration, code and prose write it.

use std::ops::Range;

use super::inline::Assignment;
use super::judge::{self, Setting};
use super::link::{self, Link};
use super::name::{self, Meaning};
use super::url::is_url_password;
use super::value::{self, skip_blanks, skip_quote};
use super::{code, header, label, line, quoting, report};
use crate::secret::bytes::{self, at, before, behind, from, is_any, skip};
use crate::secret::coded::Coded;
use crate::secret::document::Syntax;
use crate::secret::index::BUNDLER_PREFIX;
use crate::secret::looks;
use crate::secret::pass::Pass;

/// Reads the value that `link` leads to from `name`. It starts at `start`, or its quote does.
pub(super) fn read(
    pass: &mut Pass,
    name: Range<usize>,
    meaning: Meaning,
    link: Link,
    start: usize,
) {
    let text = pass.text;
    if is_other_syntax(text, &name, start) {
        return;
    }
    // Values inside values, such as a token in a URL, are read only while that stays linear.
    let is_nested = start < pass.done.value;
    if is_nested && pass.done.reread > start + 1024 {
        return;
    }
    let note = |pass: &mut Pass, span: &Range<usize>| {
        pass.done.reread += if is_nested { span.len() } else { 0 };
        pass.done.value = pass.done.value.max(span.end);
    };
    if meaning <= Meaning::Token
        && matches!(link, Link::Tight | Link::Operator)
        && let Some((span, setting)) = line::read(text, &name, pass.document.syntax)
    {
        note(pass, &span);
        if report::value(pass, meaning, span, setting) {
            return;
        }
    }
    if meaning <= Meaning::Secret
        && at(text, name.end) == b'='
        && let Some(span) = rest_of_quoted_variable(text, &name)
    {
        note(pass, &span);
        if report::value(pass, meaning, span, Setting::Environment) {
            return;
        }
    }
    let assignment = Assignment { text, name, meaning, link, start };
    if let Some((span, setting)) = assignment.read() {
        note(pass, &span);
        inline(pass, &assignment, span, setting);
    }
}

/// The value in systemd's `Environment="NAME=a b"`, Docker's `-e "NAME=a b"` and cmd's
/// `set "NAME=a b"`, whose quotes are around the name too.
fn rest_of_quoted_variable(text: &[u8], name: &Range<usize>) -> Option<Range<usize>> {
    let open = name.start.checked_sub(1).filter(|&open| bytes::is_quote(text[open]))?;
    let follows = |lead: &str| bytes::ends_with(&text[..open], lead);
    let end = if follows("set ") && !bytes::is_name(before(text, open, 5)) {
        // cmd has no escapes here, so the value ends at a quote that ends a word.
        let line = &text[..value::line_end(text, open)];
        let quotes = memchr::memchr_iter(text[open], &line[open + 1..]);
        quotes
            .map(|found| open + 1 + found)
            .find(|&quote| at(line, quote + 1) <= b' ')
            .or_else(|| memchr::memrchr(text[open], line))?
    } else if ["environment=", " -e ", " --env "].into_iter().any(follows) {
        quoting::string(text, open, quoting::Lines::One)?.end
    } else {
        return None;
    };
    (name.end + 1 < end).then_some(name.end + 1..end)
}

/// Reads each value of `API_KEYS=a,b`.
pub(super) fn joined_by_commas(pass: &mut Pass, name: &Range<usize>) {
    let text = pass.text;
    let Some((Link::Tight | Link::Operator, start)) = link::after_name(text, name.end) else {
        return;
    };
    let mut start = skip_quote(text, start);
    while start >= pass.done.list {
        let end = skip(text, start, 256, bytes::is_word);
        let end = skip(text, end, 2, |byte| byte == b'=');
        pass.done.list = end;
        if !report::value(pass, Meaning::Key, start..end, Setting::Code) || at(text, end) != b',' {
            return;
        }
        start = skip_blanks(text, end + 1);
    }
}

/// `密码` is written without spaces around it, and often with a wide colon.
pub(crate) fn chinese_password(pass: &mut Pass, cue: usize) {
    let (text, name) = (pass.text, cue.saturating_sub(1)..cue + 5);
    if !from(text, name.start).starts_with("密码".as_bytes()) {
        return;
    }
    let wide = from(text, name.end).starts_with("：".as_bytes());
    let after_colon = wide.then(|| (Link::Operator, skip_blanks(text, name.end + 3)));
    if let Some((link, start)) = after_colon.or_else(|| link::after_name(text, name.end)) {
        read(pass, name, Meaning::Password, link, start);
    }
}

/// Bundler names a registry's credentials after its host, so the name has no cue in it and is found
/// by its start, as a token is. `word` is where it starts, or the letter of an escape before it.
#[inline]
pub(crate) fn bundler_credentials(pass: &mut Pass, word: usize) {
    let start = word + usize::from(before(pass.text, word, 1) == b'\\');
    if from(pass.text, start).starts_with(BUNDLER_PREFIX) {
        user_and_password_of_host(pass, start..skip(pass.text, start, 128, bytes::is_name));
    }
}

#[cold]
fn user_and_password_of_host(pass: &mut Pass, name: Range<usize>) {
    let text = pass.text;
    if text[name.clone()].ends_with(b"__COM")
        && name::meaning(&text[name.clone()]) == Some(Meaning::Secret)
        && let Some((Link::Tight | Link::Operator, start)) = link::after_name(text, name.end)
    {
        let near = bytes::ahead(text, 0, start + 512);
        let span = value::quoted(near, start).unwrap_or_else(|| value::unquoted(near, start, b""));
        if text[span.clone()].rsplit(|&byte| byte == b':').next().is_some_and(is_url_password) {
            pass.report(Coded::Generic, span);
        }
    }
}

/// Judges the whole text as the value of its JSON member.
#[inline]
pub(crate) fn member(pass: &mut Pass) {
    if pass.text.len() >= 4 && (pass.done.word > 0 || name::may_have_meaning(pass.key)) {
        named_member(pass);
    }
}

/// Judges the whole text as a JSON number.
pub(crate) fn number(pass: &mut Pass) {
    if name::may_have_meaning(pass.key) && judge::is_secret_number(pass.key, pass.text) {
        pass.report(Coded::Generic, 0..pass.text.len());
    }
}

fn named_member(pass: &mut Pass) {
    let (key, whole) = (pass.key, 0..pass.text.len());
    if bytes::ends_with(key, "cookie") {
        header::cookie_pairs(pass, 0);
    } else if let Some(meaning) = name::meaning(key).filter(|_| !bytes::contains(key, "::")) {
        report::value(pass, meaning, whole.clone(), Setting::Literal);
    }
    if pass.done.word > 0 {
        label::labelled(pass, key, whole, true);
    }
}

fn inline(pass: &mut Pass, assignment: &Assignment, span: Range<usize>, setting: Setting) {
    let &Assignment { text, ref name, meaning, link, .. } = assignment;
    if let Some(number) = assignment.json_number(&span) {
        if judge::is_secret_number(&text[name.clone()], &text[number.clone()]) {
            pass.report(Coded::Generic, number);
        }
        return;
    }

    let is_bare = !bytes::is_quote(before(text, span.start, 1)) && link != Link::Element;
    let is_statement = || {
        pass.document.syntax == Syntax::Code
            && (bytes::has_any(&text[span.clone()], b"({}")
                || quoting::is_outside_strings(text, span.start))
    };
    let opens_call =
        || is_any(before(text, span.end, 1), b"([") && bytes::is_quote(at(text, span.end));
    // JSON and the code that looks like it put a literal in quotes, as they do its name.
    let is_variable = || {
        bytes::is_quote(at(text, name.end))
            && meaning >= Meaning::Token
            && looks::is_identifier(&text[span.clone()])
    };
    let is_member_expression = || {
        [b"this.", b"self."].iter().any(|object| text[name.clone()].starts_with(*object))
            && code::may_be_code(&text[span.clone()])
    };
    if is_bare && (is_variable() || is_member_expression()) {
        return;
    }
    let setting = if is_bare && setting != Setting::Prose && (opens_call() || is_statement()) {
        Setting::Code
    } else {
        setting
    };

    let is_call = before(text, assignment.opening(), 1) == b'(';
    let mentions = |word| bytes::contains(&text[name.clone()], word);
    if is_call && meaning == Meaning::Token && !mentions("token") && !mentions("get") {
        second_argument(pass, span.end);
    }
    // Among other quoted words, `"password"` is most often one of a list of names.
    let is_listed = link == Link::Argument && setting == Setting::Prose;
    let meaning = if is_listed { meaning.max(Meaning::Token) } else { meaning };
    // A call takes the name of a provider or an account as often as it takes the key itself.
    let meaning =
        if link == Link::Call && meaning == Meaning::Secret { Meaning::Token } else { meaning };
    // A test's `pass("…")` takes a message.
    let is_verb = link == Link::Call && text[name.clone()].ends_with(b".pass");
    let meaning = if is_verb { Meaning::Key } else { meaning };
    // With several arguments, the first names the account.
    let is_first = link == Link::Call && at(text, skip_quote(text, span.end)) == b',';
    let meaning = if is_first { meaning.max(Meaning::Key) } else { meaning };
    // In a connection string, as in a URL, any word is the password.
    let is_pair =
        link == Link::Tight && before(text, name.start, 1) == b';' && at(text, span.end) == b';';
    if is_pair && meaning == Meaning::Password && is_url_password(&text[span.clone()]) {
        pass.report(Coded::Generic, span);
    } else if !report::value(pass, meaning, span.clone(), setting) && link != Link::Space {
        fallback(pass, meaning, span.end);
    }
}

/// Reads the password in `auth=("ann", "…")` and `NetworkCredential("ann", "…")`.
fn second_argument(pass: &mut Pass, first_end: usize) {
    let (text, comma) = (pass.text, skip_quote(pass.text, first_end));
    if at(text, comma) == b','
        && let Some(span) = value::quoted(text, skip_blanks(text, comma + 1))
        && at(text, skip_quote(text, span.end)) == b')'
        && (looks::has_digit(&text[span.clone()]) || !looks::is_wordy(&text[span.clone()]))
    {
        report::value(pass, Meaning::Password, span, Setting::Literal);
    }
}

/// After what was no value, reads the one in `= env.KEY || "…"` and `: str = "…"`.
fn fallback(pass: &mut Pass, meaning: Meaning, rejected_end: usize) {
    let text = pass.text;
    let closed = skip(text, skip_quote(text, rejected_end), 2, |byte| is_any(byte, b")]"));
    let next = skip_blanks(text, closed);
    let length = match from(text, next) {
        [b'=', ..] => 1,
        [b'|', b'|', ..] | [b'?', b'?', ..] | [b'o', b'r', b' ', ..] => 2,
        _ => return,
    };
    if let Some(span) = value::quoted(text, skip_blanks(text, next + length)) {
        report::value(pass, meaning, span, Setting::Literal);
    }
}

/// Whether what looks like a name and a colon is part of something else.
fn is_other_syntax(text: &[u8], name: &Range<usize>, value: usize) -> bool {
    let has_bare_colon = at(text, name.end) == b':' && value == name.end + 1;
    let lead = behind(text, name.start, 2);
    // `arn:aws:…:123:secret:name`, and `registry/auth:tag` but not npm's `//host/:_auth`.
    let is_field = has_bare_colon && matches!(lead, [b'0'..=b'9', b':'] | [_, b'/']);
    // `"AWS::IAM::AccessKey"`.
    let is_type = lead == b"::" && skip_quote(text, name.end) > name.end;
    let is_test_result = from(text, name.start).starts_with(b"PASS:");
    is_field || is_type || is_test_result
}
