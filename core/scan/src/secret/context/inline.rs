//! Reads the value of a name in the middle of a line, and tells how sure it is that it is a value.

use std::ops::Range;

use super::judge::Setting;
use super::link::Link;
use super::name::Meaning;
use super::quoting::{self, Lines};
use super::value::{self, ends_line, skip_blanks, skip_quote};
use super::{code, literal};
use crate::secret::bytes::{
    self, ahead, at, before, behind, from, has_any, is_any, is_blank, is_name, skip, skip_back,
    starts_with,
};
use crate::secret::looks;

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
        if self.link != Link::Element && skip_quote(text, opening) > opening {
            let span = self.quoted(opening)?;
            // In `"name": "DB_PASSWORD", "kind": …`, what follows the comma is the next key.
            let is_key = self.link == Link::Argument
                && at(text, skip_blanks(text, skip_quote(text, span.end))) == b':';
            return (!is_key).then(|| (span, self.quoted_setting()));
        }
        if self.meaning <= Meaning::Token
            && let Some(span) = self.in_connection_string().or_else(|| self.random_word())
        {
            return Some((span, Setting::Literal));
        }
        Some(match self.link {
            _ if self.meaning == Meaning::Phrase => self.words(),
            Link::Element => self.element(),
            Link::Space => self.after_space(),
            _ => self.after_operator(),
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

    fn previous(&self) -> u8 {
        before(self.text, self.name.start, 1)
    }

    fn is_shouted(&self) -> bool {
        !self.spelling().iter().any(u8::is_ascii_lowercase)
    }

    fn is_name_quoted(&self) -> bool {
        skip_quote(self.text, self.name.end) > self.name.end
    }

    fn quoted(&self, opening: usize) -> Option<Range<usize>> {
        let text = self.text;
        if text[opening] != b'\\'
            && quoting::is_outside_strings(text, opening)
            && let Some(inside) = quoting::string(text, opening, Lines::One)
        {
            return Some(inside);
        }
        // The quote may close a string instead, unless one just like it closed the name.
        let quote = |index| &text[index..skip_quote(text, index)];
        let opens = self.link == Link::Operator
            && quote(self.name.end) == quote(opening)
            && !has_any(&text[skip_quote(text, self.name.end)..opening], b"\"'");
        if opens { value::string(text, opening) } else { value::quoted(text, opening) }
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
        // Outside a call, a word that follows is the next of a list of names.
        let is_listed = || {
            !call.ends_with(b"(")
                && value::quoted(self.text, self.start)
                    .is_some_and(|next| looks::is_identifier(&self.text[next]))
        };
        is_setter
            || !is_listed()
                && self.is_shouted()
                && self.spelling().contains(&b'_')
                && !is_next_a_name()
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
        let is_cdata = start > self.start;
        let line = ahead(text, 0, value::line_end(ahead(text, 0, start + 512), start));
        let close = memchr::memmem::find(from(line, start), if is_cdata { b"]]>" } else { b"</" });
        let is_whole = |end: &usize| {
            let value = &text[start..*end];
            (is_cdata || !value.contains(&b'<'))
                && (!value.contains(&b'"') || quoting::is_outside_strings(text, start))
        };
        let span = match close.map(|length| start + length).filter(is_whole) {
            Some(end) => start..end,
            None => value::unquoted(text, start, b"<]"),
        };
        let next =
            skip(text, span.end, 64, |byte| byte.is_ascii_whitespace() || is_any(byte, b"]>"));
        let is_closed = from(text, next).starts_with(b"</") && self.previous() != b'/';
        (span, if is_closed { Setting::Literal } else { Setting::Prose })
    }

    fn after_space(&self) -> (Range<usize>, Setting) {
        let text = self.text;
        let span = value::trim_end(text, value::unquoted(text, self.start, b",;<"));
        if value::pairs_follow(text, span.start)
            && text[span.clone()].contains(&b'=')
            && text[span.end - 1] != b'='
        {
            // The name was the last word of another pair's value.
            return (span.start..span.start, Setting::Prose);
        }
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

    /// `;Password=a b;` and ODBC's `Pwd={a;b}`.
    fn in_connection_string(&self) -> Option<Range<usize>> {
        let (text, start) = (self.text, self.start);
        let follows_pair = self.previous() == b';' || behind(text, self.name.start, 2) == b"; ";
        if self.link != Link::Tight || !follows_pair && at(text, start) != b'{' {
            return None;
        }
        // Inside a string, a quote may be the end of that string.
        let stops: &[u8] =
            if quoting::is_outside_strings(text, start) { b"\r\n" } else { b"\r\n\"\\" };
        let rest = ahead(text, 0, skip(text, start, 256, |byte| !stops.contains(&byte)));
        if at(rest, start) != b'{' {
            let end = skip(rest, start, 256, |byte| byte != b';');
            let value = &rest[start..end];
            let is_whole = at(text, end) == b';' || ends_line(text, end) && !value.contains(&b' ');
            let is_pair = is_whole
                && self.previous() == b';'
                && (looks::is_random(value) && !code::may_be_code(value)
                    || !has_any(value, b".([,"));
            return is_pair.then_some(start..end);
        }
        let mut end = start + 1;
        while *rest.get(end)? != b'}' || at(rest, end + 1) == b'}' {
            end += if rest[end] == b'}' { 2 } else { 1 };
        }
        let inside = &text[start + 1..end];
        let is_closed = is_any(at(text, end + 1), b"\0;\"' \r\n");
        let is_expression = code::may_be_code(inside)
            && !looks::is_random(inside)
            && !literal::is_passphrase(inside);
        (is_closed && !is_expression).then_some(start + 1..end)
    }

    /// A generated password in a log or a command, whose signs would otherwise end it early.
    fn random_word(&self) -> Option<Range<usize>> {
        let (text, start) = (self.text, self.start);
        let is_given = match self.link {
            Link::Tight | Link::Operator => true,
            Link::Space => {
                self.spelling().starts_with(b"-") || text[self.name.end..start].contains(&b's')
            }
            _ => false,
        };
        if !is_given || self.meaning > Meaning::Secret || self.previous() > b' ' {
            return None;
        }
        let word = skip(text, start, 129, |byte| byte > b' ');
        let ends_value = |&index: &usize| {
            is_any(text[index], b";&,") && value::pairs_follow(ahead(text, 0, word), index + 1)
        };
        let end = (start..word).find(ends_value).unwrap_or(word);
        let value =
            &text[start..skip_back(text, end, 1.min(end - start), |byte| is_any(byte, b".,;"))];
        let is_random = (10..=128).contains(&value.len())
            && looks::is_random(value)
            && !code::may_be_code(value)
            && !code::may_be_code(&text[start..end]);
        (is_random && quoting::is_outside_strings(text, start))
            .then_some(start..start + value.len())
    }

    /// Whether a line of a file whose line breaks are escaped holds only this name and value.
    fn is_alone_on_line(&self, end: usize) -> bool {
        let start = skip_back(self.text, self.name.start, 64, is_blank);
        behind(self.text, start, 2) == b"\\n" && ends_line(self.text, end)
    }

    fn after_operator(&self) -> (Range<usize>, Setting) {
        let (text, spelling, is_tight) = (self.text, self.spelling(), self.link == Link::Tight);
        let whole = value::unquoted(text, self.start, b"");
        let in_query = is_any(self.previous(), b"?&");
        let in_pairs = self.previous() == b';'
            || behind(text, self.name.start, 2) == b"; "
            || spelling.starts_with(b"-");
        let stops: &[u8] = if in_query { b"&#,;<>)" } else { b",;<" };
        let span = value::unquoted(ahead(text, 0, whole.end), self.start, stops);
        let is_call = has_any(&text[span.clone()], b"([{");
        let span = if is_call { span } else { value::trim_end(text, span) };
        // Code puts commas between its `name=value` pairs; libpq, logfmt and options do not.
        let next_pair = skip(text, skip_blanks(text, span.end), 24, is_name);
        let is_listed = self.previous() == b'='
            || at(text, span.end) == b' '
                && next_pair > span.end + 1
                && at(text, next_pair) == b'=';
        let is_no_code = || is_listed && !code::may_be_code(&text[span.clone()]);
        let setting = if is_tight && (self.is_shouted() || in_query || in_pairs || is_no_code()) {
            Setting::Literal
        } else if is_tight && is_listed || self.is_alone_on_line(whole.end) {
            Setting::Line
        } else {
            Setting::Code
        };
        (span, setting)
    }
}
