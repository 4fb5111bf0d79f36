//! What one server's documents held in the places that the model saw masked.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::document::Document;
use super::placeholder;
use super::prefix::{self, Prefix, Prefixes};
use super::text::BYTES_PER_VALUE;

pub(super) struct MaskedValues {
    /// By placeholder.
    values: HashMap<String, Masked>,
    /// The placeholders of each document, so that a write of many files reads each list once.
    by_document: HashMap<u128, Vec<String>>,
    /// Text that looks like ours, but that the server sent as part of a document.
    /// Forgetting one only costs a refusal, and reading the document again.
    literals: TextsByDocument,
    /// Masks that a schema forced out of shape, which therefore cannot be restored.
    stand_ins: TextsByDocument,
    capacity: usize,
    value_bytes: usize,
    clock: u64,
    /// When the copy of a document that is being read began.
    reading: u64,
}

pub(super) struct Masked {
    pub rule: Cow<'static, str>,
    pub document: Option<Document>,
    /// The most times that one reading held it.
    pub times: usize,
    as_read: Form,
    /// How it stands in the file, when the server wrapped the file in JSON.
    unwrapped: Option<Form>,
    times_in_reading: usize,
    seen: u64,
    bytes: usize,
}

pub(super) struct Form {
    pub value: Arc<str>,
    prefixes: Prefixes,
    /// For a value of several lines, exactly what stood before its first.
    margins: BTreeSet<Box<[u8]>>,
}

impl Form {
    fn new(value: Arc<str>) -> Self {
        Self { value, prefixes: Prefixes::default(), margins: BTreeSet::new() }
    }

    /// Its later lines carry their indentation, comment marks, diff marks or line numbers with
    /// them, so it fits only where its first line has the same.
    pub fn has_margin(&self) -> bool {
        self.value.contains('\n')
    }

    pub fn was_read_behind(&self, margin: &[u8]) -> bool {
        self.margins.contains(margin)
    }

    /// Returns the bytes that were added.
    fn add(&mut self, before: &str) -> usize {
        let margin = self.has_margin().then(|| prefix::margin(before));
        let new = margin.filter(|margin| self.margins.insert((*margin).into()));
        self.prefixes.add(before) + new.map_or(0, |margin| margin.len() + 32)
    }
}

/// One place where a value was masked.
pub(super) struct Occurrence<'a> {
    pub rule: &'a Cow<'static, str>,
    pub value: &'a str,
    pub document: Option<&'a Document>,
    /// The masked text before it.
    pub before: &'a str,
    pub is_in_json: bool,
}

impl Masked {
    pub fn as_read(&self) -> &Form {
        &self.as_read
    }

    /// The form of the value that was read behind `prefix`, if any was.
    pub fn behind(&self, prefix: &Prefix) -> Option<&Form> {
        let as_read = self.as_read.prefixes.matching(prefix).map(|_| &self.as_read);
        let Some(unwrapped) = &self.unwrapped else { return as_read };
        let read = unwrapped.prefixes.matching(prefix);
        if unwrapped.value == self.as_read.value {
            return read.map(|_| unwrapped).or(as_read);
        }
        // The JSON was either the file or the server's wrapping. In the first case its quotes come
        // back too, and the value must keep its escapes.
        let read = read.filter(|read| read.has_quote == prefix.has_quote);
        read.map(|_| unwrapped).or(as_read.filter(|_| prefix.has_quote))
    }

    fn add_prefixes(&mut self, occurrence: &Occurrence) -> usize {
        let mut bytes = self.as_read.add(occurrence.before);
        if occurrence.is_in_json
            && let Some(before) = prefix::inside_json_string(occurrence.before)
            && let Some(value) = prefix::unescaped(occurrence.value)
        {
            let form = self.unwrapped.get_or_insert_with(|| {
                bytes += value.len();
                Form::new(value.into())
            });
            bytes += form.add(&before);
        }
        bytes
    }
}

impl MaskedValues {
    pub fn new(capacity: usize) -> Self {
        let (values, by_document, literals, stand_ins) = Default::default();
        let (value_bytes, clock, reading) = (0, 0, 0);
        Self { values, by_document, literals, stand_ins, capacity, value_bytes, clock, reading }
    }

    /// A result often holds a document twice, and that does not make two of each value.
    pub fn begin_reading(&mut self) {
        self.reading = self.clock + 1;
    }

    /// Returns whether the value is new.
    pub fn put(&mut self, placeholder: &str, occurrence: &Occurrence) -> bool {
        self.clock += 1;
        let mut added = 0;
        let masked = self.values.entry(placeholder.into()).or_insert_with(|| {
            let label = occurrence.document.map_or(0, |document| document.label().len());
            added = placeholder.len() + occurrence.value.len() + label;
            Masked {
                rule: occurrence.rule.clone(),
                document: occurrence.document.cloned(),
                times: 0,
                as_read: Form::new(occurrence.value.into()),
                unwrapped: None,
                times_in_reading: 0,
                seen: 0,
                bytes: 0,
            }
        });
        let is_new = added > 0;
        if is_new && let Some(document) = occurrence.document {
            self.by_document.entry(document.id()).or_default().push(placeholder.into());
        }
        if masked.seen < self.reading {
            masked.times_in_reading = 0;
        }
        masked.times_in_reading += 1;
        masked.times = masked.times.max(masked.times_in_reading);
        masked.seen = self.clock;
        if occurrence.document.is_some() {
            added += masked.add_prefixes(occurrence);
        }
        masked.bytes += added;
        self.value_bytes += added;
        if self.values.len() > self.capacity || self.value_bytes > self.capacity * BYTES_PER_VALUE {
            self.forget_older_half();
        }
        is_new
    }

    fn forget_older_half(&mut self) {
        let mut ages: Vec<_> = self.values.values().map(|m| (m.seen, m.bytes)).collect();
        ages.sort_unstable_by(|a, b| b.cmp(a));
        let half = self.capacity / 2;
        let (mut bytes, mut oldest_kept) = (0, u64::MAX);
        for (seen, size) in ages.into_iter().take(half) {
            if bytes + size > half * BYTES_PER_VALUE {
                break;
            }
            (bytes, oldest_kept) = (bytes + size, seen);
        }
        self.values.retain(|_, masked| masked.seen >= oldest_kept);
        self.by_document.retain(|_, placeholders| {
            placeholders.retain(|placeholder| self.values.contains_key(placeholder));
            !placeholders.is_empty()
        });
        self.value_bytes = bytes;
    }

    pub fn get(&self, placeholder: &str) -> Option<&Masked> {
        self.values.get(placeholder)
    }

    /// The placeholders that stand in `document`.
    pub fn of<'s>(&'s self, document: &Document) -> impl Iterator<Item = (&'s String, &'s Masked)> {
        let placeholders = self.by_document.get(&document.id()).into_iter().flatten();
        placeholders.filter_map(|placeholder| self.values.get_key_value(placeholder))
    }

    /// Text that, outside a whole placeholder, shows that a mask of `document` is being written.
    pub fn fragments(&self, document: &Document) -> Vec<&str> {
        let tags = self.of(document).map(|(placeholder, _)| placeholder::tag_of(placeholder));
        tags.chain(self.stand_ins.of(document).into_iter().flatten().map(|text| &**text)).collect()
    }

    pub fn note_literal(&mut self, document: &Document, text: &str) {
        self.literals.add(document, text, self.capacity * BYTES_PER_VALUE);
    }

    pub fn note_stand_in(&mut self, document: &Document, text: &str) {
        // Its start gives it away as well as the whole would.
        let start = text.char_indices().nth(64).map_or(text, |(end, _)| &text[..end]);
        self.stand_ins.add(document, start, self.capacity * BYTES_PER_VALUE);
    }

    pub fn is_literal(&self, document: &Document, text: &str) -> bool {
        self.literals.of(document).is_some_and(|literals| literals.contains(text))
    }
}

/// Short texts by their document. When it is full it starts again.
#[derive(Default)]
struct TextsByDocument {
    texts: HashMap<u128, HashSet<Box<str>>>,
    bytes: usize,
}

impl TextsByDocument {
    fn of(&self, document: &Document) -> Option<&HashSet<Box<str>>> {
        self.texts.get(&document.id())
    }

    fn add(&mut self, document: &Document, text: &str, most_bytes: usize) {
        if self.bytes > most_bytes {
            *self = Self::default();
        }
        if self.texts.entry(document.id()).or_default().insert(text.into()) {
            self.bytes += text.len() + 96;
        }
    }
}
