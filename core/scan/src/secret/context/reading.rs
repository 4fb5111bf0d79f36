//! Reads the value that a name is linked to, and tells how sure it is that it is a value at all.

use std::ops::Range;

use super::judge::Setting;
use super::link::Link;
use super::name::Meaning;
use super::value::{self, LineStart, ends_line, skip_blanks, skip_quote};
use crate::secret::bytes::{
    self, ahead, at, before, behind, from, has_any, is_any, is_blank, is_name, skip, skip_back,
    starts_with,
};

pub(super) struct Assignment<'a> {
    pub text: &'a [u8],
    pub name: Range<usize>,
    pub meaning: Meaning,
    pub link: Link,
    /// Where the value or its quote starts.
    pub start: usize,
}

impl<'a> Assignment<'a> {
    pub fn read(&self) -> Option<(Range<usize>, Setting)> {
        let (text, opening) = (self.text, self.opening());
        if skip_quote(text, opening) > opening {
            let span = if self.surely_opens(opening) {
                value::string(text, opening)
            } else {
                value::quoted(text, opening)
            };
            return Some((span?, self.quoted_setting()));
        }
        Some(match self.link {
            _ if self.meaning == Meaning::Phrase => self.words(),
            Link::Element => self.element(),
            Link::Space => self.after_space(),
            _ => self.environment_line().unwrap_or_else(|| self.after_operator()),
        })
    }

    /// The number, if the value that was read at `span` is a bare one after a quoted name.
    pub fn json_number(&self, span: &Range<usize>) -> Option<Range<usize>> {
        let end = skip(self.text, span.start, span.len(), |byte| is_any(byte, b"0123456789.-+eE"));
        let is_whole = end == span.end || is_any(self.text[end], b",]}");
        (span.start == self.start && is_whole && self.is_name_quoted()).then_some(span.start..end)
    }

    /// Steps over `b"`, `@"`, `String::from("` and their like, up to the quote.
    pub fn opening(&self) -> usize {
        let rest = from(self.text, self.start);
        let length = match rest {
            [b'r', b'#', ..] => 2,
            [b'[', b']', b'b', ..] | [b'S', ..] => skip(rest, 0, 16, |byte| byte != b'(') + 1,
            [b'b' | b'r' | b'u' | b'L' | b'N' | b'@' | b'(' | b'[', ..] => 1,
            _ => return self.start,
        };
        let is_wrapper = rest[0] != b'S'
            || ["String::from(", "SecretStr(", "Some("]
                .iter()
                .any(|name| rest.starts_with(name.as_bytes()));
        let is_prefix = is_wrapper && skip_quote(rest, length) > length;
        self.start + if is_prefix { length } else { 0 }
    }

    fn spelling(&self) -> &'a [u8] {
        &self.text[self.name.clone()]
    }

    fn lead(&self) -> u8 {
        before(self.text, self.name.start, 1)
    }

    fn is_shouted(&self) -> bool {
        !self.spelling().iter().any(u8::is_ascii_lowercase)
    }

    fn is_name_quoted(&self) -> bool {
        skip_quote(self.text, self.name.end) > self.name.end
    }

    /// A quote opens a string if one just like it closed the name, or the name starts a line.
    fn surely_opens(&self, opening: usize) -> bool {
        let quote = |index| &self.text[index..skip_quote(self.text, index)];
        self.link == Link::Operator
            && quote(self.name.end) == quote(opening)
            && !has_any(&self.text[skip_quote(self.text, self.name.end)..opening], b"\"'")
            || value::starts_line(self.text, self.name.start) == Some(LineStart::Real)
    }

    fn quoted_setting(&self) -> Setting {
        let is_spelled_out =
            || bytes::contains(self.spelling(), "passw") && at(self.text, self.start) != b'`';
        let is_literal = match self.link {
            Link::Space => self.meaning == Meaning::Password && is_spelled_out(),
            Link::Call => self.meaning <= Meaning::Token && self.is_setter(),
            Link::Argument => self.meaning <= Meaning::Token && self.is_setting(),
            _ => true,
        };
        if is_literal { Setting::Literal } else { Setting::Prose }
    }

    /// `setPassword("…")` and `.password("…")` take a value; `askPassword("…")` takes a prompt.
    fn is_setter(&self) -> bool {
        let method = self.spelling().rsplit(|&byte| byte == b'.').next().unwrap_or_default();
        starts_with(method, "set")
            || starts_with(method, "with")
            || bytes::is_one_of(method, "password equals")
    }

    /// `put("password", "…")` and `env("DB_PASSWORD", "…")` give a value; most pairs list names.
    fn is_setting(&self) -> bool {
        let bracket = skip_back(self.text, self.name.start, 4, |byte| is_any(byte, b"\"'\\ "));
        let call = behind(self.text, bracket, 12);
        let is_setter = ["put(", "set(", "setProperty(", "define(", "Header("]
            .iter()
            .any(|name| bytes::ends_with(call, name));
        let is_next_a_name = || {
            value::quoted(self.text, self.start).is_some_and(|next| {
                self.text[next].iter().all(|&byte| byte.is_ascii_uppercase() || byte == b'_')
            })
        };
        is_setter || self.is_shouted() && self.spelling().contains(&b'_') && !is_next_a_name()
    }

    fn words(&self) -> (Range<usize>, Setting) {
        let end =
            skip(self.text, self.start, 256, |byte| byte.is_ascii_lowercase() || byte == b' ');
        (self.start..skip_back(self.text, end, end - self.start, is_blank), Setting::Line)
    }

    fn element(&self) -> (Range<usize>, Setting) {
        let text = self.text;
        let start =
            self.start + if from(text, self.start).starts_with(b"<![CDATA[") { 9 } else { 0 };
        let span = value::unquoted(text, start, b"<]");
        let next =
            skip(text, span.end, 64, |byte| byte.is_ascii_whitespace() || is_any(byte, b"]>"));
        let is_closed = from(text, next).starts_with(b"</") && self.lead() != b'/';
        (span, if is_closed { Setting::Literal } else { Setting::Prose })
    }

    fn after_space(&self) -> (Range<usize>, Setting) {
        let text = self.text;
        let span = value::trim_end(text, value::unquoted(text, self.start, b",;<"));
        let is_last = ends_line(text, span.end);
        let is_netrc = || {
            ["machine ", "login "]
                .iter()
                .all(|word| bytes::contains(behind(text, self.name.start, 128), word))
        };
        // Help texts write an option's argument in capitals.
        let is_argument = || {
            at(text, span.start) != b'-'
                && text[span.clone()].iter().any(|&byte| !byte.is_ascii_uppercase() && byte != b'_')
        };
        let setting = if self.spelling().starts_with(b"-") && is_argument() {
            if is_last || from(text, span.end).starts_with(b" -") {
                Setting::Line
            } else {
                Setting::Code
            }
        } else if self.meaning == Meaning::Password
            && is_last
            && (self.spelling() == b"requirepass" || is_netrc())
        {
            Setting::Literal
        } else {
            Setting::Prose
        };
        (span, setting)
    }

    /// At the real start of a line we are in no JSON string, so quotes and signs are the value's own.
    fn environment_line(&self) -> Option<(Range<usize>, Setting)> {
        let text = self.text;
        let is_variable =
            self.link == Link::Tight && self.meaning <= Meaning::Token && self.is_shouted();
        (is_variable && value::starts_line(text, self.name.start) == Some(LineStart::Real))
            .then_some(())?;
        let span = self.start..skip(text, self.start, value::LONGEST_VALUE, |byte| byte > b' ');
        // A file whose line breaks were escaped goes on with a comment or the next name, or ends.
        let goes_on = |at: usize| {
            from(text, at).starts_with(b"\\n")
                && (at + 2 == span.end
                    || is_any(text[at + 2], b"\"'")
                    || text[at + 2] == b'#' && at + 3 == span.end
                    || value::starts_pair(text, at + 2 + usize::from(text[at + 2] == b'#')))
        };
        let is_longer_syntax =
            is_any(before(text, span.end, 1), b",;") || span.clone().any(goes_on);
        (!is_longer_syntax).then_some((span, Setting::Environment))
    }

    fn after_operator(&self) -> (Range<usize>, Setting) {
        let (text, spelling, is_tight) = (self.text, self.spelling(), self.link == Link::Tight);
        let whole = value::unquoted(text, self.start, b"");
        let is_open_ended = is_any(before(text, whole.end, 1), b",;({");
        let is_attribute = spelling.starts_with(b"self.") || spelling.starts_with(b"this.");
        if ends_line(text, whole.end)
            && !is_open_ended
            && !is_attribute
            && value::starts_line(text, self.name.start).is_some()
        {
            let tight = if self.is_shouted() { Setting::Environment } else { Setting::Literal };
            return (whole, if is_tight { tight } else { Setting::Line });
        }
        let in_query = is_any(self.lead(), b"?&");
        let in_pairs = self.lead() == b';'
            || behind(text, self.name.start, 2) == b"; "
            || spelling.starts_with(b"-");
        let stops: &[u8] = if in_query { b"&#,;<>)" } else { b",;<" };
        let span = value::unquoted(ahead(text, 0, whole.end), self.start, stops);
        let is_call = has_any(&text[span.clone()], b"([{");
        let span = if is_call { span } else { value::trim_end(text, span) };
        // Code puts commas between its `name=value` pairs; libpq, logfmt and options do not.
        let next_pair = skip(text, skip_blanks(text, span.end), 24, is_name);
        let is_listed = self.lead() == b'='
            || at(text, span.end) == b' '
                && next_pair > span.end + 1
                && at(text, next_pair) == b'=';
        let setting = match is_tight {
            true if self.is_shouted() || in_query || in_pairs => Setting::Literal,
            true if is_listed => Setting::Line,
            _ => Setting::Code,
        };
        (span, setting)
    }
}
