//! The sentences that this process has lately read names from, in memory only. A name is too easy
//! to guess to seal its sentence with, so no store has these.

use std::collections::VecDeque;

use parking_lot::Mutex;

use super::hash::Journals;
use super::words::{self, Found};
use crate::mask::sentence_around;
use crate::store::{Key, Token};

const MOST_BYTES: usize = 512 << 10;

#[derive(Default)]
pub(crate) struct RecentTexts(Mutex<Texts>);

#[derive(Default)]
struct Texts {
    /// Whose each is, the oldest first.
    texts: VecDeque<(Key, String)>,
    bytes: usize,
}

impl RecentTexts {
    pub fn keep(&self, journals: Journals, text: String) {
        if text.is_empty() {
            return;
        }
        let mut kept = self.0.lock();
        kept.bytes += text.len();
        kept.texts.push_back((journals.names, text));
        while kept.bytes > MOST_BYTES
            && let Some((_, oldest)) = kept.texts.pop_front()
        {
            kept.bytes -= oldest.len();
        }
    }

    /// The latest sentence that left this token.
    pub fn sentence_with(&self, journals: Journals, token: Token) -> Option<String> {
        let has_token = |text: &str| {
            let mut is_there = false;
            let mut check = |found: Found| is_there |= found.token() == token;
            words::read(text, &mut check);
            super::address::find(text, |address, _| check(Found::Address(address)));
            is_there
        };
        let kept = self.0.lock();
        let texts = kept.texts.iter().rev().filter(|(owner, _)| *owner == journals.names);
        let line = texts.flat_map(|(_, text)| text.lines()).find(|line| has_token(line))?;
        let mut start = 0;
        while start < line.len() {
            let end = sentence_around(line, start..start).end;
            if has_token(&line[start..end]) {
                return Some(line[start..end].trim().into());
            }
            start = end;
        }
        Some(line.into())
    }
}
