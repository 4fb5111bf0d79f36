//! What a result, or a text of the user's, leaves in the journals.
//!
//! Addresses are looked for everywhere. Reading every word for names would cost more than all the
//! other guards together, so of a long text only the start, the end and what was flagged are read.

use std::ops::Range;
use std::time::SystemTime;

use foldhash::HashSet;

use super::address::{self, Address, Kind};
use super::entry::{self, Source};
use super::hash::{self, Journals, Seen};
use super::words::{self, Found};
use crate::json::{Json, Value};
use crate::mask::{Passage, is_binary_field, sentence_around};
use crate::printable::head;
use crate::store::{Key, Token};

/// How much of each end of one text is read for names, and how much of one result.
const NAMES_AT_EACH_END: usize = 1 << 10;
const NAMES_IN_ALL: usize = 16 << 10;
/// Longer JSON is parsed only to tell whether its addresses are fields.
const ALWAYS_PARSED: usize = 32 << 10;
/// A longer string is no name.
const LONGEST_NAME: usize = 128;
const MOST_FIELD_NAMES: usize = 2048;
/// About a megabyte.
const MOST_ADDRESS_TOKENS: usize = 128 << 10;
/// How many sentences of one result are sealed for links, and how many for other addresses.
const MOST_SENTENCES: [usize; 2] = [6, 16];
const MOST_PASSAGES: usize = 32;
const LONGEST_PASSAGE: usize = 4 << 10;
const LONGEST_ECHO: usize = 2048;
const MOST_ECHOES: usize = 64;

/// What a call's own arguments would leave as fields. A server that repeats them vouches for nothing.
#[derive(Clone, Default)]
pub(crate) struct Echoes(Vec<Token>);

impl Echoes {
    pub fn of(arguments: Value) -> Self {
        let mut tokens = Vec::new();
        let values =
            arguments.texts().filter(|(it, text)| !it.is_key() && text.len() <= LONGEST_ECHO);
        for (_, text) in values.take(MOST_ECHOES) {
            if text.len() <= LONGEST_NAME {
                tokens.push(words::name_of(text).token(Seen::Trusted));
            }
            address::find(text, |it, _| tokens.push(hash::token(it.party(), Seen::Trusted)));
        }
        Self(tokens)
    }
}

#[derive(Default)]
pub(crate) struct Notes {
    /// Sets, so that a journal does not keep the order of the words.
    addresses: HashSet<Token>,
    names: HashSet<Token>,
    field_names: usize,
    /// Each with the address that stands in it.
    sentences: Vec<(String, String)>,
    /// For each flagged passage, what stands around it, and its text.
    flagged: Vec<(Vec<Token>, String)>,
    /// The lines that were read for names.
    read: String,
}

impl Notes {
    /// With `is_document`, the call named a file or a page, whose author chose how it begins.
    pub fn of_result(body: Value, echoes: &Echoes, is_document: bool) -> Self {
        let mut notes = Self::default();
        let mut last_block = "";
        notes.names.reserve(body.descendants().len().min(2 * MOST_FIELD_NAMES) / 4);
        for value in body.descendants().filter(|value| !value.is_key()) {
            let Some(text) = value.as_text() else { continue };
            if value.is_number() {
                notes.field(text);
                continue;
            }
            if text == last_block {
                continue;
            }
            let is_data = || value.ancestors().any(|it| it.key() == Some("structuredContent"));
            match value.key() {
                Some("type" | "mimeType" | "resultType" | "role") => {}
                Some("text") if !is_data() => {
                    notes.text_block(text, is_document);
                    // `structuredContent` often repeats it.
                    last_block = text;
                }
                Some("blob" | "data") if is_binary_field(value) => {}
                _ => notes.value(text),
            }
        }
        for echo in &echoes.0 {
            notes.addresses.remove(echo);
            notes.names.remove(echo);
        }
        notes
    }

    pub fn of_user(text: &str) -> Self {
        let mut notes = Self::default();
        let mut trust = |found| match found {
            Found::Name(name) | Found::Quoted(name) => {
                notes.names.insert(name.token(Seen::Trusted))
            }
            Found::Address(it) => notes.addresses.insert(hash::token(it.party(), Seen::Trusted)),
        };
        address::find(text, |address, _| _ = trust(Found::Address(address)));
        let text = head(text, NAMES_IN_ALL);
        text.lines().for_each(|line| words::read(line, &mut |found| _ = trust(found)));
        // People type names without their capitals.
        words::runs(text).into_iter().for_each(|run| _ = trust(Found::Name(run)));
        notes
    }

    /// Adds what stands in and around a flagged passage.
    pub fn add_flagged(&mut self, passage: &Passage) {
        if self.flagged.len() >= MOST_PASSAGES {
            return;
        }
        let text = head(&passage.surroundings, LONGEST_PASSAGE);
        let mut tokens: Vec<_> =
            words::runs(text).iter().map(|run| run.token(Seen::Flagged)).collect();
        address::find(text, |address, _| {
            tokens.push(hash::token(address.spelling(), Seen::Flagged))
        });
        tokens.sort_unstable();
        self.flagged.push((tokens, head(&passage.text, 600).into()));
        self.read_names(text);
    }

    /// A block of text, which a server may have written its records into.
    fn text_block(&mut self, text: &str, is_document: bool) {
        if text.trim_start().starts_with(['{', '['])
            && is_worth_parsing(text)
            && let Ok(json) = Json::parse(text)
        {
            for value in json.root().descendants() {
                let Some(text) = value.as_text() else { continue };
                if value.is_key() {
                    self.addresses_in(text, || is_only_addresses(text));
                } else if value.is_number() {
                    self.field(text);
                } else {
                    self.value(text);
                }
            }
            return;
        }
        let records = if is_document { 0 } else { records_length(text) };
        for line in text[..records].lines() {
            let value = split_label(line).map_or(line, |(_, value)| value);
            self.value(value.trim_start_matches(['-', '*', ' ']));
        }
        self.free_text(&text[records..]);
    }

    /// Trusts a string or number as a whole.
    fn field(&mut self, text: &str) {
        if text.len() <= LONGEST_NAME && self.field_names < MOST_FIELD_NAMES {
            self.field_names += 1;
            self.names.insert(words::name_of(text).token(Seen::Trusted));
            if let Some(phone) = Address::phone(text) {
                self.addresses.insert(hash::token(phone.party(), Seen::Trusted));
            }
        }
    }

    /// A string that stands by itself.
    fn value(&mut self, text: &str) {
        self.field(text);
        self.addresses_in(text, || is_only_addresses(text));
        if text.len() > LONGEST_ECHO || (words::is_sentence(text) && !is_only_addresses(text)) {
            self.names_at_ends(text);
        }
    }

    fn free_text(&mut self, text: &str) {
        self.addresses_in(text, || false);
        self.names_at_ends(text);
    }

    fn names_at_ends(&mut self, text: &str) {
        let start = head(text, NAMES_AT_EACH_END);
        let end = head(text, text.len().saturating_sub(NAMES_AT_EACH_END)).len();
        if end <= start.len() {
            self.read_names(text);
        } else {
            self.read_names(start);
            self.read_names(&text[end..]);
        }
    }

    /// `is_field` is asked only if there is an address, which is rare.
    fn addresses_in(&mut self, text: &str, is_field: impl Fn() -> bool) {
        let mut answer = None;
        address::find(text, |address, span| {
            if !*answer.get_or_insert_with(&is_field) {
                self.free_address(&address, text, span);
            } else if self.addresses.len() < MOST_ADDRESS_TOKENS / 2 {
                self.addresses.insert(hash::token(address.party(), Seen::Trusted));
            }
        });
    }

    fn free_address(&mut self, address: &Address, text: &str, span: Range<usize>) {
        if self.addresses.len() >= MOST_ADDRESS_TOKENS {
            return;
        }
        let is_link = address.kind == Kind::Link;
        if is_link {
            self.addresses.insert(hash::token(address.spelling(), Seen::AsLink));
        }
        let is_new = self.addresses.insert(hash::token(address.party(), Seen::InFreeText));
        if is_new
            && self.sentences.len() < MOST_SENTENCES[usize::from(!is_link)]
            && !span.is_empty()
        {
            let sentence = head(text[sentence_around(text, span)].trim(), 600);
            self.sentences.push((address.party().into(), sentence.into()));
        }
    }

    fn read_names(&mut self, text: &str) {
        // Flagged passages come last, and have room of their own.
        let most = if self.flagged.is_empty() { NAMES_IN_ALL } else { 2 * NAMES_IN_ALL };
        if self.read.len() >= most || !words::is_sentence(text) {
            return;
        }
        self.names.reserve(text.len() / 4);
        self.read.reserve(text.len() + 1);
        self.read.extend([text, "\n"]);
        for line in text.lines().filter(|line| words::is_sentence(line)) {
            words::read(line, &mut |found| match found {
                Found::Address(address) => self.free_address(&address, line, 0..0),
                name => _ = self.names.insert(name.token()),
            });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.addresses.is_empty() && self.names.is_empty() && self.flagged.is_empty()
    }

    /// Lets `mask` take secrets out of the sentences that are to be stored.
    pub fn mask_sentences(&mut self, mask: impl Fn(&str) -> String) {
        let flagged = self.flagged.iter_mut().map(|(_, text)| text);
        for sentence in self.sentences.iter_mut().map(|(_, text)| text).chain(flagged) {
            *sentence = mask(sentence);
        }
    }

    /// The lines to append, each with its journal.
    pub fn lines(
        &self,
        journals: Journals,
        source: &Source,
        now: SystemTime,
    ) -> Vec<(Key, String)> {
        let parts = [
            (journals.addresses, &self.addresses, &*self.sentences),
            (journals.names, &self.names, &[]),
        ];
        let mut lines = Vec::new();
        for (journal, tokens, sentences) in parts {
            if !tokens.is_empty() {
                let tokens: Vec<_> = tokens.iter().copied().collect();
                lines.push((journal, entry::line(&tokens, source, sentences, now)));
            }
        }
        for (tokens, text) in &self.flagged {
            let sentence = [(entry::FLAGGED.into(), text.clone())];
            lines.push((journals.addresses, entry::line(tokens, source, &sentence, now)));
        }
        lines
    }

    /// The text that was read for names.
    pub fn into_text(self) -> String {
        self.read
    }
}

fn is_worth_parsing(text: &str) -> bool {
    text.len() <= ALWAYS_PARSED || address::may_be_in(text)
}

/// Whether it is one word, a number in groups, or a list of words or of `Name <address>`.
fn is_only_addresses(text: &str) -> bool {
    let is_word = |text: &str| text.bytes().all(|byte| byte > b' ');
    let is_one = |part: &str| {
        let part = part.trim();
        is_word(part)
            || (part.ends_with('>') && part.matches('@').count() == 1)
            || Address::phone(part).or_else(|| Address::account(part)).is_some()
    };
    text.len() <= LONGEST_ECHO
        && (is_word(text) || (!words::is_sentence(text) && text.split([',', ';']).all(is_one)))
}

/// The label and the value of a line such as `From: Ada`.
fn split_label(line: &str) -> Option<(&str, &str)> {
    let colon = line.bytes().take(32).position(|byte| byte == b':')?;
    let (label, value) = (line[..colon].trim_start_matches(['-', '*', ' ']), &line[colon + 1..]);
    let is_label = label.split(' ').count() <= 2 && (value.is_empty() || value.starts_with(' '));
    is_label.then(|| (label, value.trim()))
}

/// How much of a text is records that a server has printed: all of it if no line is a sentence, and
/// else the labelled lines at its start, such as a mail's headers. After an empty line they go on
/// only with the same label that they began with.
fn records_length(text: &str) -> usize {
    let (mut length, mut count, mut first_label, mut is_after_gap) = (0, 0, None, false);
    for line in text.split_inclusive('\n') {
        if line.trim().is_empty() {
            is_after_gap = true;
        } else {
            let Some((label, _)) = split_label(line.trim_end()) else { break };
            if *first_label.get_or_insert(label) != label && is_after_gap {
                break;
            }
            (count, is_after_gap) = (count + 1, false);
        }
        length += line.len();
    }
    if count >= 2 {
        return length;
    }
    let is_listing = text.len() <= NAMES_IN_ALL && !text.lines().any(words::is_sentence);
    if is_listing { text.len() } else { 0 }
}
