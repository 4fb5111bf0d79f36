//! Long generated words, judged by the few words before them: `datadog: 1f3c…`, `ado_pat = "…"`.

use std::ops::Range;

use super::super::bytes::{self, at, before, is_name, is_quote, parts, skip, skip_back};
use super::super::coded::Coded;
use super::super::hits::Rank;
use super::super::pass::Pass;
use super::judge::{self, Setting};
use super::name::{self, Meaning};

const LONGEST_LABEL: usize = 40;

impl Pass<'_> {
    pub fn labelled_word(&mut self, word: Range<usize>) {
        let text = self.text;
        self.glued(word.clone());
        let end =
            skip_back(text, word.start, 24, |byte| b" \t=:>(,\\".contains(&byte) || is_quote(byte));
        let gap = &text[end..word.start];
        if gap.is_empty() || gap.contains(&b',') && !gap.iter().any(|&byte| is_quote(byte)) {
            return;
        }
        let start = skip_back(text, end, LONGEST_LABEL, |byte| is_name(byte) || byte == b' ');
        if before(text, start, 1) != b'/' {
            let value = word.start..skip(text, word.end, 2, |byte| byte == b'=');
            self.labelled(&text[start..end], value, gap.iter().any(|byte| b"=:".contains(byte)));
        }
    }

    /// Tries the formats that `label` names, then the names that only hint at a credential.
    pub(super) fn labelled(&mut self, label: &[u8], value: Range<usize>, is_assigned: bool) {
        let label = bytes::behind(label, label.len(), LONGEST_LABEL);
        let scanner = self.scanner;
        for keywords in std::iter::once(&self.index.labels).chain(&scanner.user.labels) {
            for part in parts(label) {
                for (rule, _) in keywords.at(label, part.start) {
                    if !name::is_identifier(label) {
                        self.format_at(rule, value.start, Rank::Labelled);
                    }
                }
            }
        }
        let is_shouted =
            label.last().is_some_and(u8::is_ascii_uppercase) && !bytes::ends_with(label, "id");
        let text = &self.text[value.clone()];
        if (is_assigned || is_shouted)
            && text.len() >= 20
            && name::is_hint(label)
            && judge::is_secret(Meaning::Key, text, Setting::Code)
        {
            // A bare `session` or `seed` of hex digits is an identifier that the next call needs.
            let is_weak = ["session", "sessionid", "sid", "seed", "sig", "salt"]
                .iter()
                .any(|word| bytes::ends_with(label, word));
            if !is_weak
                || super::super::looks::has_both_cases(text)
                    && (is_shouted || bytes::ends_with(label, "sig"))
            {
                self.report(Coded::Generic, value.start..self.percent_tail(value.end));
            }
        }
    }

    /// A signature in a query goes on through its `%2B` and `%3D`.
    fn percent_tail(&self, end: usize) -> usize {
        if at(self.text, end) == b'%' {
            skip(self.text, end, 256, |byte| bytes::is_word(byte) || byte == b'%')
        } else {
            end
        }
    }

    /// `API-KEY-1f3c…`: the name and the value are one word.
    fn glued(&mut self, word: Range<usize>) {
        let head = bytes::ahead(&self.text[word.clone()], 0, 48);
        if !head.contains(&b'-') || head.contains(&b'/') || !name::may_have_meaning(head) {
            return;
        }
        let Some(dash) =
            (3..head.len()).rev().filter(|&index| head[index] == b'-').find(|&index| {
                let name = &head[..index];
                let is_last = ["key", "secret", "token"]
                    .iter()
                    .any(|keyword| bytes::ends_with(name, keyword));
                is_last
                    && name::meaning(name).is_some_and(|meaning| {
                        meaning <= Meaning::Secret || name[index - 1].is_ascii_uppercase()
                    })
            })
        else {
            return;
        };
        let value = word.start + dash + 1..word.end;
        if value.len() >= 20
            && judge::is_secret(Meaning::Key, &self.text[value.clone()], Setting::Prose)
        {
            self.report(Coded::Generic, value);
        }
    }
}
