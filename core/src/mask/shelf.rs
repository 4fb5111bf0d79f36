//! What one server's documents held in the places that the model saw masked.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::lead::{self, Lead, Leads};
use super::{BYTES_PER_VALUE, Document, placeholder};

pub(super) struct Shelf {
    /// By placeholder.
    values: HashMap<String, Masked>,
    /// Text that looks like ours, but that the server sent as part of a document.
    literals: HashSet<(u128, String)>,
    /// Masks that a schema forced out of shape, which therefore cannot be restored.
    stand_ins: HashSet<(u128, String)>,
    capacity: usize,
    value_bytes: usize,
    note_bytes: usize,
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

struct Form {
    value: Arc<str>,
    leads: Leads,
}

/// One place where a value was masked.
pub(super) struct Sighting<'a> {
    pub rule: &'a Cow<'static, str>,
    pub value: &'a str,
    pub document: Option<&'a Document>,
    /// The masked text before it.
    pub before: &'a str,
    pub is_in_json: bool,
}

impl Masked {
    pub fn value(&self) -> &Arc<str> {
        &self.as_read.value
    }

    /// The form of the value that was read behind `lead`, if any was.
    pub fn behind(&self, lead: &Lead) -> Option<&Arc<str>> {
        let unwrapped = self.unwrapped.iter().filter(|_| !lead.is_bare_string());
        let mut forms = unwrapped.chain([&self.as_read]);
        forms.find(|form| form.leads.admit(lead)).map(|form| &form.value)
    }

    fn add_leads(&mut self, sighting: &Sighting) -> usize {
        let mut bytes = self.as_read.leads.add(sighting.before);
        if sighting.is_in_json
            && let Some(before) = lead::inside_json_string(sighting.before)
            && let Some(value) = lead::unescaped(sighting.value)
        {
            let form = self.unwrapped.get_or_insert_with(|| {
                bytes += value.len();
                Form { value: value.into(), leads: Leads::default() }
            });
            bytes += form.leads.add(&before);
        }
        bytes
    }
}

impl Shelf {
    pub fn new(capacity: usize) -> Self {
        let (values, literals, stand_ins) = Default::default();
        let (value_bytes, note_bytes, clock, reading) = (0, 0, 0, 0);
        Self { values, literals, stand_ins, capacity, value_bytes, note_bytes, clock, reading }
    }

    /// A result often holds a document twice, and that does not make two of each value.
    pub fn begin_reading(&mut self) {
        self.reading = self.clock + 1;
    }

    pub fn put(&mut self, placeholder: &str, sighting: &Sighting) {
        self.clock += 1;
        let mut added = 0;
        let masked = self.values.entry(placeholder.into()).or_insert_with(|| {
            let label = sighting.document.map_or(0, |document| document.label().len());
            added = placeholder.len() + sighting.value.len() + label;
            Masked {
                rule: sighting.rule.clone(),
                document: sighting.document.cloned(),
                times: 0,
                as_read: Form { value: sighting.value.into(), leads: Leads::default() },
                unwrapped: None,
                times_in_reading: 0,
                seen: 0,
                bytes: 0,
            }
        });
        if masked.seen < self.reading {
            masked.times_in_reading = 0;
        }
        masked.times_in_reading += 1;
        masked.times = masked.times.max(masked.times_in_reading);
        masked.seen = self.clock;
        if sighting.document.is_some() {
            added += masked.add_leads(sighting);
        }
        masked.bytes += added;
        self.value_bytes += added;
        if self.values.len() > self.capacity || self.value_bytes > self.capacity * BYTES_PER_VALUE {
            self.forget_older_half();
        }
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
        self.value_bytes = bytes;
    }

    pub fn get(&self, placeholder: &str) -> Option<&Masked> {
        self.values.get(placeholder)
    }

    /// The placeholders that stand in `document`.
    pub fn of<'s>(&'s self, document: &Document) -> impl Iterator<Item = (&'s String, &'s Masked)> {
        self.values.iter().filter(|(_, masked)| masked.document.as_ref() == Some(document))
    }

    /// Text that, outside a whole placeholder, shows that a mask of `document` is being written.
    pub fn telltales(&self, document: &Document) -> Vec<&str> {
        let stand_ins = self.stand_ins.iter().filter(|(id, _)| *id == document.id());
        let tags = self.of(document).map(|(placeholder, _)| placeholder::tag_of(placeholder));
        tags.chain(stand_ins.map(|(_, text)| text.as_str())).collect()
    }

    pub fn note_literal(&mut self, document: &Document, text: &str) {
        self.make_room_for_note(text);
        self.literals.insert((document.id(), text.into()));
    }

    pub fn note_stand_in(&mut self, document: &Document, text: &str) {
        self.make_room_for_note(text);
        self.stand_ins.insert((document.id(), text.into()));
    }

    fn make_room_for_note(&mut self, text: &str) {
        self.note_bytes += text.len() + 48;
        if self.note_bytes > self.capacity * BYTES_PER_VALUE {
            // Forgetting a literal only costs a refusal, and reading the document again.
            self.literals.clear();
            if self.stand_ins.len() > self.capacity {
                self.stand_ins.clear();
            }
            self.note_bytes = 0;
        }
    }

    pub fn is_literal(&self, document: &Document, text: &str) -> bool {
        self.literals.contains(&(document.id(), text.into()))
    }
}
