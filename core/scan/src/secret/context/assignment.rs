//! Finds `name = value` in the many ways that configuration, code and prose write it.

use std::ops::Range;

use super::judge::{self, Setting};
use super::link::{self, Link};
use super::name::{self, Meaning};
use super::reading::Assignment;
use super::url::is_url_password;
use super::value::{self, skip_blanks, skip_quote};
use crate::secret::bytes::{
    self, at, before, behind, from, is_any, is_blank, is_name, is_one_of, skip, skip_back,
};
use crate::secret::coded::Coded;
use crate::secret::hits::placeholder_end;
use crate::secret::pass::Pass;
use crate::secret::{looks, may_be_secret_number};

impl Pass<'_> {
    /// Looks at the name around a cue.
    pub fn assignment(&mut self, cue: usize) {
        if cue < self.done.name {
            return;
        }
        let text = self.text;
        let end = skip(text, cue, 64, |byte| is_name(byte) || is_any(byte, b"\xC3\xB1"));
        self.done.name = end;
        // Most cues are words in prose or code, and stop here.
        let Some((link, start)) = link::after_name(text, end) else { return };
        let name_start = skip_back(text, cue, 64, is_name);
        let name = name_start + bytes::escape_tail(text, name_start).min(cue - name_start)..end;
        let meaning = match name::meaning(&text[name.clone()]) {
            Some(Meaning::BareKey) => self.qualified_key(&name),
            other => other,
        };
        if let Some(meaning) = meaning
            && !is_other_syntax(text, &name, start)
        {
            self.assigned(&Assignment { text, name, meaning, link, start });
        }
    }

    /// `密码` is written without spaces around it, and often with a wide colon.
    pub fn chinese_password(&mut self, cue: usize) {
        let (text, name) = (self.text, cue.saturating_sub(1)..cue + 5);
        if !from(text, name.start).starts_with("密码".as_bytes()) {
            return;
        }
        let wide = from(text, name.end).starts_with("：".as_bytes());
        let after_colon = wide.then(|| (Link::Operator, skip_blanks(text, name.end + 3)));
        if let Some((link, start)) = after_colon.or_else(|| link::after_name(text, name.end)) {
            self.assigned(&Assignment { text, name, meaning: Meaning::Password, link, start });
        }
    }

    /// Judges the whole text as the value of its JSON member.
    #[inline]
    pub fn member(&mut self) {
        if self.text.len() >= 4 && (self.done.word > 0 || name::may_have_meaning(self.key)) {
            self.named_member();
        }
    }

    /// Judges the whole text as a JSON number.
    pub fn number(&mut self) {
        if may_be_secret_number(self.string) {
            self.named_card();
            if name::may_have_meaning(self.key) && judge::is_secret_number(self.key, self.text) {
                self.report(Coded::Generic, 0..self.text.len());
            }
        }
    }

    fn named_member(&mut self) {
        let (key, whole) = (self.key, 0..self.text.len());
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
        let keywords = "let var const val mut auto string str char static final - --";
        if start < gap && !is_one_of(&text[start..gap], keywords) {
            return name::meaning(&text[start..name.end]);
        }
        let is_special =
            is_any(before(text, name.start, 1), b"?&") || text[name.clone()].starts_with(b"KEY");
        Some(if is_special { Meaning::Key } else { Meaning::BareKey })
    }

    fn assigned(&mut self, assignment: &Assignment) {
        let &Assignment { text, ref name, meaning, link, start } = assignment;
        // Values inside values, such as a token in a URL, are read only while that stays linear.
        let is_nested = start < self.done.value;
        if is_nested && self.done.reread > start + 1024 {
            return;
        }
        let Some((span, setting)) = assignment.read() else { return };
        self.done.reread += if is_nested { span.len() } else { 0 };
        self.done.value = self.done.value.max(span.end);
        if let Some(number) = assignment.json_number(&span) {
            if judge::is_secret_number(&text[name.clone()], &text[number.clone()]) {
                self.report(Coded::Generic, number);
            }
            return;
        }

        let is_call = before(text, assignment.opening(), 1) == b'(';
        if is_call && meaning == Meaning::Token && !bytes::contains(&text[name.clone()], "token") {
            self.second_argument(span.end);
        }
        // Among other quoted words, `"password"` is most often one of a list of names.
        let is_listed = link == Link::Argument && setting == Setting::Prose;
        let meaning = if is_listed { meaning.max(Meaning::Token) } else { meaning };
        // In a connection string, as in a URL, any word is the password.
        let is_pair = link == Link::Tight
            && before(text, name.start, 1) == b';'
            && at(text, span.end) == b';';
        if is_pair && meaning == Meaning::Password && is_url_password(&text[span.clone()]) {
            self.report(Coded::Generic, span);
        } else if !self.value(meaning, span.clone(), setting) && link != Link::Space {
            self.fallback(meaning, span.end);
        }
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
            let rule = if meaning == Meaning::Phrase { Coded::SeedPhrase } else { Coded::Generic };
            self.report(rule, span);
        }
        is_secret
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

    /// After what was no value, reads the one in `= env.KEY || "…"` and `: str = "…"`.
    fn fallback(&mut self, meaning: Meaning, rejected_end: usize) {
        let text = self.text;
        let closed = skip(text, skip_quote(text, rejected_end), 2, |byte| is_any(byte, b")]"));
        let next = skip_blanks(text, closed);
        let length = match from(text, next) {
            [b'=', ..] => 1,
            [b'|', b'|', ..] | [b'?', b'?', ..] | [b'o', b'r', b' ', ..] => 2,
            _ => return,
        };
        if let Some(span) = value::quoted(text, skip_blanks(text, next + length)) {
            self.value(meaning, span, Setting::Literal);
        }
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
