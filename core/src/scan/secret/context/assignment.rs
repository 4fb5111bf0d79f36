//! Reads `name = value` in the many ways that configuration, code and prose write it.

use std::ops::Range;

use super::judge::{self, Setting};
use super::name::{self, Meaning};
use super::url::is_url_password;
use super::value::{self, LineStart, ends_line, skip_blanks, skip_line_break, skip_quote};
use crate::scan::secret::bytes::{
    self, ahead, at, before, behind, from, has_any, is_any, is_blank, is_name, is_one_of, skip,
    skip_back, starts_with,
};
use crate::scan::secret::coded::Coded;
use crate::scan::secret::hits::placeholder_end;
use crate::scan::secret::looks;
use crate::scan::secret::pass::Pass;

/// What stands between a name and its value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Link {
    /// `=` with no space around it, as in a shell, a query or a connection string.
    Tight,
    /// Any other operator.
    Operator,
    /// A call's bracket or comma, after which only a quoted value counts.
    Argument,
    /// The end of an XML tag.
    Element,
    Space,
}

const CODE_STOPS: &[u8] = b",;<";

impl Pass<'_> {
    /// Looks at the name around a cue.
    pub fn assignment(&mut self, cue: usize) {
        if cue < self.done.name {
            return;
        }
        let text = self.text;
        let end = skip(text, cue, 64, |byte| is_name(byte) || byte == 0xC3 || byte == 0xB1);
        self.done.name = end;
        // Most cues are words in prose or code, and stop here.
        let Some((link, start)) = link(text, end) else { return };
        let may_be_value = match link {
            Link::Space => may_follow_space(text, start),
            Link::Argument => skip_quote(text, start) > start,
            _ => true,
        };
        if !may_be_value {
            return;
        }
        let name_start = skip_back(text, cue, 64, is_name);
        let name = name_start + bytes::escape_tail(text, name_start).min(cue - name_start)..end;
        let meaning = match name::meaning(&text[name.clone()]) {
            Some(Meaning::BareKey) => self.qualified_key(&name),
            other => other,
        };
        // In `arn:aws:…:secret:name`, the colons only part the fields.
        let is_field = before(text, name.start, 1) == b':'
            && before(text, name.start, 2).is_ascii_digit()
            && start == end + 1
            && link == Link::Operator;
        // `"AWS::IAM::AccessKey"` is a type.
        let is_type = behind(text, name.start, 2) == b"::" && skip_quote(text, end) > end;
        if let Some(meaning) = meaning.filter(|_| !is_field && !is_type) {
            self.assigned(meaning, name, link, start);
        }
    }

    /// `密码` is written without spaces around it, and often with a wide colon.
    pub fn chinese_password(&mut self, cue: usize) {
        let name = cue.saturating_sub(1)..cue + 5;
        if !from(self.text, name.start).starts_with("密码".as_bytes()) {
            return;
        }
        let wide = from(self.text, name.end).starts_with("：".as_bytes());
        let link = if wide {
            Some((Link::Operator, skip_blanks(self.text, name.end + 3)))
        } else {
            link(self.text, name.end)
        };
        if let Some((link, start)) = link {
            self.assigned(Meaning::Password, name, link, start);
        }
    }

    /// Judges the whole text as the value of a JSON member.
    #[inline]
    pub fn member(&mut self) {
        let key = self.key;
        if self.text.len() >= 4 && (self.done.word > 0 || name::may_have_meaning(key)) {
            self.named_member(key);
        }
    }

    fn named_member(&mut self, key: &[u8]) {
        let whole = 0..self.text.len();
        if bytes::ends_with(key, "cookie") {
            self.cookie_pairs(0);
        } else if let Some(meaning) = name::meaning(key).filter(|_| !bytes::contains(key, "::")) {
            self.value(meaning, whole.clone(), Setting::Literal);
        }
        if self.done.word > 0 {
            self.labelled(key, whole, true);
        }
    }

    /// Reads `API key` and `page key` as one name, and `?key=` and `KEY` as more than a map's.
    fn qualified_key(&self, name: &Range<usize>) -> Option<Meaning> {
        let text = self.text;
        let gap = skip_back(text, name.start, 4, is_blank);
        let start = skip_back(text, gap, 32, is_name);
        let previous = &text[start..gap];
        if !previous.is_empty()
            && !is_one_of(previous, "let var const val mut auto string str char static final - --")
        {
            return name::meaning(&text[start..name.end]);
        }
        let is_special = matches!(before(text, name.start, 1), b'?' | b'&')
            || text[name.clone()].starts_with(b"KEY");
        Some(if is_special { Meaning::Key } else { Meaning::BareKey })
    }

    fn assigned(&mut self, meaning: Meaning, name: Range<usize>, link: Link, start: usize) {
        if !self.may_read(start) {
            return;
        }
        let text = self.text;
        let opening = skip_string_prefix(text, start);
        let (span, setting) = match value::quoted(text, opening) {
            Some(span) if is_closing_quote(text, span.start) => return,
            Some(span) => (span, quoted_setting(text, &name, link, meaning)),
            None => unquoted(text, &name, link, start, meaning),
        };
        // A JSON number has no string for a placeholder to stand in.
        let is_bare = span.start == start && skip_quote(text, name.end) > name.end;
        if is_bare && text[span.clone()].iter().all(|byte| is_any(*byte, b"0123456789.-+eE")) {
            return;
        }
        // Among other quoted words, `"password"` is most often one of a list of names.
        let is_listed = link == Link::Argument && setting != Setting::Literal;
        let meaning = if is_listed { meaning.max(Meaning::Token) } else { meaning };
        let is_call = before(text, opening, 1) == b'(' && meaning == Meaning::Token;
        if is_call && !bytes::contains(&text[name.clone()], "token") {
            self.second_argument(span.end);
        }
        if span.start < self.done.value {
            self.done.reread += span.len();
        }
        self.done.value = self.done.value.max(span.end);
        // In a connection string, as in a URL, any word is the password.
        let is_pair = link == Link::Tight
            && meaning == Meaning::Password
            && before(text, name.start, 1) == b';';
        if is_pair && at(text, span.end) == b';' && is_url_password(&text[span.clone()]) {
            self.report(Coded::Generic, span);
        } else if !self.value(meaning, span.clone(), setting) && link != Link::Space {
            self.fallback(meaning, span);
        }
    }

    /// Reads the password in `auth=("ann", "…")` and `NetworkCredential("ann", "…")`.
    fn second_argument(&mut self, first_end: usize) {
        let (text, comma) = (self.text, skip_quote(self.text, first_end));
        if at(text, comma) == b','
            && let Some(span) = value::quoted(text, skip_blanks(text, comma + 1))
            && at(text, skip_quote(text, span.end)) == b')'
            && (looks::has_digit(&text[span.clone()]) || !looks::is_wordy(&text[span.clone()]))
        {
            self.value(Meaning::Password, span, Setting::Literal);
        }
    }

    /// Values inside values, such as a token in a URL, are read only while that stays linear.
    fn may_read(&self, start: usize) -> bool {
        start >= self.done.value || self.done.reread <= start + 1024
    }

    /// Reports the value if it is a secret, without the scheme that an auth header puts first.
    fn value(&mut self, meaning: Meaning, span: Range<usize>, setting: Setting) -> bool {
        if placeholder_end(self.text, span.start).is_some()
            || self.authorization(meaning, span.start)
        {
            return true;
        }
        let is_secret = judge::is_secret(meaning, &self.text[span.clone()], setting);
        if is_secret {
            self.report(
                if meaning == Meaning::Phrase { Coded::SeedPhrase } else { Coded::Generic },
                span,
            );
        }
        is_secret
    }

    /// Reads the default in `env.KEY || "value"` and the value after a type in `key: str = "value"`.
    fn fallback(&mut self, meaning: Meaning, rejected: Range<usize>) {
        let text = self.text;
        let after = skip_blanks(
            text,
            skip(text, skip_quote(text, rejected.end), 2, |byte| is_any(byte, b")]")),
        );
        let after = if starts_with(from(text, after), "str ") { after + 4 } else { after };
        let operator = ["=", "||", "??", "or "]
            .iter()
            .find(|operator| from(text, after).starts_with(operator.as_bytes()));
        if let Some(span) = operator
            .and_then(|operator| value::quoted(text, skip_blanks(text, after + operator.len())))
        {
            self.value(meaning, span, Setting::Literal);
        }
    }
}

/// In `"password=" + x`, the quote before `inside` closes a string instead of opening one.
fn is_closing_quote(text: &[u8], inside: usize) -> bool {
    matches!(
        from(text, inside),
        [b' ' | b',' | b')' | b']' | b'}' | b';' | b':', ..]
            | [b'+' | b'.' | b'\'' | b'"', b' ' | b'$', ..]
    )
}

fn quoted_setting(text: &[u8], name: &Range<usize>, link: Link, meaning: Meaning) -> Setting {
    let is_spelled_out =
        || bytes::contains(&text[name.clone()], "passw") && at(text, name.end + 1) != b'`';
    match link {
        Link::Space if meaning == Meaning::Password && is_spelled_out() => Setting::Literal,
        Link::Argument if meaning <= Meaning::Token && is_setter(text, name) => Setting::Literal,
        Link::Space | Link::Argument => Setting::Prose,
        _ => Setting::Literal,
    }
}

/// `setPassword("…")` and `getenv("DB_PASSWORD", "…")` take a value; `("password", "email")` lists names.
fn is_setter(text: &[u8], name: &Range<usize>) -> bool {
    let name = &text[name.clone()];
    let method = name.rsplit(|&byte| byte == b'.').next().unwrap_or(name);
    starts_with(method, "set")
        || starts_with(method, "with")
        || name.contains(&b'_') && !name.iter().any(u8::is_ascii_lowercase)
}

fn may_follow_space(text: &[u8], start: usize) -> bool {
    let end = skip(text, start, 16, |byte| byte.is_ascii_lowercase());
    end - start >= 16
        || end - start >= 6 && ends_line(text, end)
        || at(text, end) > b' ' && !is_any(at(text, end), b".,")
        || at(text, end + 1) > b' ' && at(text, end) == b'.'
}

/// Steps over `b"`, `@"`, `String::from("` and their like, up to the quote.
fn skip_string_prefix(text: &[u8], start: usize) -> usize {
    if !matches!(at(text, start), b'b' | b'r' | b'u' | b'L' | b'N' | b'@' | b'(' | b'[' | b'S') {
        return start;
    }
    let prefixes = [
        "b",
        "r",
        "u",
        "L",
        "N",
        "@",
        "(",
        "[",
        "r#",
        "[]byte(",
        "String::from(",
        "SecretStr(",
        "Some(",
    ];
    let is_before_quote = |end: usize| skip_quote(text, end) > end;
    let ends = prefixes
        .iter()
        .filter(|prefix| from(text, start).starts_with(prefix.as_bytes()))
        .map(|prefix| start + prefix.len());
    ends.into_iter().find(|&end| is_before_quote(end)).unwrap_or(start)
}

/// How the name that ends at `end` is linked to a value, and where that value starts.
#[inline]
fn link(text: &[u8], end: usize) -> Option<(Link, usize)> {
    let unquoted = skip_quote(text, end);
    let is_quoted = unquoted > end;
    let closed = match from(text, unquoted) {
        [b']', ..] => unquoted + 1,
        [b'[', b']', ..] | [b'*', b'*', ..] => unquoted + 2,
        _ => unquoted,
    };
    let next = skip_blanks(text, closed);
    let space = (next > closed).then_some((Link::Space, next));
    let (link, after) = match from(text, next) {
        [b':', b':', b'=', ..] | [b'=' | b'!', b'=', b'=', ..] => (Link::Operator, next + 3),
        [b':', b':' | b'/', ..] => return None,
        [b':', b'*', b'*', b' ', ..] => (Link::Operator, next + 3),
        [b':', b'-', ..] if next == end => return Some((Link::Tight, next + 2)),
        [b'=', b'>' | b'=', ..] | [b':' | b'!' | b'?', b'=', ..] | [b'<', b'-', ..] => {
            (Link::Operator, next + 2)
        }
        [b'=', following, ..] if next == end && !is_blank(*following) => {
            return Some((Link::Tight, next + 1));
        }
        [b'=' | b':', ..] => (Link::Operator, next + 1),
        [b'|', b' ', ..] if next > closed => (Link::Space, next + 1),
        [b'>', ..] if next == closed => {
            return Some((
                Link::Element,
                skip(text, next + 1, 64, |byte| byte.is_ascii_whitespace()),
            ));
        }
        [b'(', ..] if !is_quoted => (Link::Argument, next + 1),
        [b',', ..] if is_quoted => {
            return sibling_value(text, next + 1)
                .or(Some((Link::Argument, skip_blanks(text, next + 1))));
        }
        [b')', b' ', b'|' | b'?' | b'o', b'|' | b'?' | b'r', ..] => (Link::Argument, next + 4),
        [b'|', b'|', ..] | [b'?', b'?', ..] => (Link::Argument, next + 2),
        [b'i', b's', b' ' | b':', ..] if next > closed => (Link::Space, next + 3),
        [b'v' | b'V' | b'{' | b'\n' | b'\r' | b'\\' | b'<', ..] => {
            return sibling_value(text, next).or(space);
        }
        _ => return space,
    };
    let start = skip_blanks(text, after);
    let below = skip_line_break(text, skip(text, start, 2, |byte| is_any(byte, b"|>-")));
    if below == start || !matches!(before(text, below, 1), b'\n' | b'n') {
        return Some((link, start));
    }
    // A value on the next line, as in YAML or after a formatter, must have that line to itself.
    let start = skip_blanks(text, skip_line_break(text, below));
    let is_alone = skip_quote(text, start) > start
        || ends_line(text, skip(text, start, 512, |byte| bytes::is_word(byte) || byte == b'='));
    let is_member = || {
        value::quoted(ahead(text, 0, start + 64), start)
            .is_some_and(|name| at(text, skip_quote(text, name.end)) == b':')
    };
    (is_alone && !is_member())
        .then_some((if is_blank(before(text, start, 1)) { link } else { Link::Space }, start))
}

/// The value of `name: X, value: Y`, as Kubernetes, XML attributes, Terraform and many APIs have it.
fn sibling_value(text: &[u8], index: usize) -> Option<(Link, usize)> {
    let is_gap = |byte: u8| byte.is_ascii_whitespace() || byte == b'{';
    let start = skip(text, skip_line_break(text, skip(text, index, 48, is_gap)), 48, is_gap);
    let start = skip_quote(text, start);
    let rest = from(text, start);
    if let Some(tag) = ["</key>", "</name>"].iter().find(|tag| rest.starts_with(tag.as_bytes())) {
        let next = skip(text, start + tag.len(), 48, is_gap);
        let opening = ["<string>", "<value>"]
            .iter()
            .find(|tag| from(text, next).starts_with(tag.as_bytes()))?;
        return Some((Link::Element, next + opening.len()));
    }
    let word = ["value", "default"].iter().find(|word| starts_with(rest, word))?;
    let operator = skip_blanks(text, skip_quote(text, start + word.len()));
    is_any(at(text, operator), b":=").then(|| (Link::Operator, skip_blanks(text, operator + 1)))
}

fn unquoted(
    text: &[u8],
    name: &Range<usize>,
    link: Link,
    start: usize,
    meaning: Meaning,
) -> (Range<usize>, Setting) {
    let line = value::starts_line(text, name.start);
    let spelling = &text[name.clone()];
    let lead = before(text, name.start, 1);
    if meaning == Meaning::Phrase {
        let end = skip(text, start, 256, |byte| byte.is_ascii_lowercase() || byte == b' ');
        return (start..skip_back(text, end, end - start, is_blank), Setting::Line);
    }
    match link {
        Link::Element => {
            let start = start + if from(text, start).starts_with(b"<![CDATA[") { 9 } else { 0 };
            let span = value::unquoted(text, start, b"<]");
            let next =
                skip(text, span.end, 64, |byte| byte.is_ascii_whitespace() || is_any(byte, b"]>"));
            let is_closed = from(text, next).starts_with(b"</") && lead != b'/';
            (span, if is_closed { Setting::Literal } else { Setting::Prose })
        }
        Link::Space => {
            let span = value::trim_end(text, value::unquoted(text, start, b",;<"));
            let is_option = spelling.starts_with(b"-")
                && at(text, start) != b'-'
                && !text[span.clone()]
                    .iter()
                    .all(|&byte| byte.is_ascii_uppercase() || byte == b'_');
            let lead = behind(text, name.start, 128);
            let is_directive = meaning == Meaning::Password
                && ends_line(text, span.end)
                && (bytes::contains(lead, "machine ") && bytes::contains(lead, "login ")
                    || spelling == b"requirepass");
            (
                span,
                if is_directive {
                    Setting::Literal
                } else if is_option {
                    Setting::Code
                } else {
                    Setting::Prose
                },
            )
        }
        _ => {
            let is_shouted = !spelling.iter().any(u8::is_ascii_lowercase);
            // At the real start of a line we are in no JSON string, so quotes are the value's own.
            if link == Link::Tight
                && line == Some(LineStart::Real)
                && is_shouted
                && meaning <= Meaning::Token
            {
                let end = skip(text, start, value::LONGEST_VALUE, |byte| byte > b' ');
                let span = start..end;
                if !text[span.clone()].ends_with(b",")
                    && !text[span.clone()].ends_with(b";")
                    && !bytes::contains(&text[span.clone()], "\\n")
                    && !is_any(at(text, value::unquoted(text, start, b"").end), b"&;,")
                {
                    return (span, Setting::Literal);
                }
            }
            let whole = value::unquoted(text, start, b"");
            let is_field = line.is_some()
                && ends_line(text, whole.end)
                && !is_any(before(text, whole.end, 1), b",;({");
            if is_field && !spelling.starts_with(b"self.") && !spelling.starts_with(b"this.") {
                return (whole, if link == Link::Tight { Setting::Literal } else { Setting::Line });
            }
            let in_query = matches!(lead, b'?' | b'&');
            let in_pairs = lead == b';'
                || lead == b' ' && before(text, name.start, 2) == b';'
                || spelling.starts_with(b"-");
            let span = value::unquoted(
                ahead(text, 0, whole.end),
                start,
                if in_query { b"&#,;<>)" } else { CODE_STOPS },
            );
            let is_literal = link == Link::Tight && (is_shouted || in_query || in_pairs);
            let is_call = has_any(&text[span.clone()], b"([{");
            (
                if is_call { span } else { value::trim_end(text, span) },
                if is_literal { Setting::Literal } else { Setting::Code },
            )
        }
    }
}
