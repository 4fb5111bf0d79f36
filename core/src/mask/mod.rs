//! Replaces secrets with placeholders, and puts them back when a document is written home.
//! Masked values never leave this module except into the document that they came from.

mod blob;
mod document;
mod known;
mod lead;
pub(crate) mod notice;
mod placeholder;
mod restore;
mod rewrite;
mod schema;
mod sections;
mod shelf;
mod sweep;

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

use crate::detect::{Detectors, Source};
use crate::json::{Edits, Value};
use crate::{Error, Finding};

pub(crate) use blob::is_binary_field;
pub(crate) use document::{ArgumentNames, Declared, Document, Targets};
pub(crate) use restore::{Misplaced, Restored, Writing};
pub(crate) use sweep::{Reading, Screening, Swept};

/// The masked values of one principal.
pub(crate) struct Vault {
    /// Makes tags unguessable, and unlike those of any other vault.
    key: [u8; 16],
    capacity: usize,
    known: RwLock<known::Known>,
    shelves: Mutex<HashMap<String, shelf::Shelf>>,
}

impl Vault {
    pub fn new(capacity: usize) -> Result<Self, Error> {
        let (known, shelves) = Default::default();
        Ok(Self { key: crate::random()?, capacity, known, shelves })
    }

    /// Masks `value` from now on, whatever servers send.
    pub fn keep_credential(&self, value: &str) {
        self.known.write().keep(value);
    }
}

/// How much to hide from a reader.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// Values that were masked before.
    Known,
    /// Those, and whatever the scanner finds.
    All,
}

/// Masking for one principal and one source.
#[derive(Clone, Copy)]
pub(crate) struct Masker<'a> {
    pub detectors: &'a Detectors,
    pub vault: &'a Vault,
    pub source: Source<'a>,
}

impl Masker<'_> {
    fn server(&self) -> &str {
        self.source.server.unwrap_or_default()
    }

    pub fn find(&self, text: &str, key: Option<&str>, reach: Reach) -> Vec<Finding> {
        let mut findings = match reach {
            Reach::All => self.detectors.secrets(text, key, self.source),
            Reach::Known => Vec::new(),
        };
        self.add_known(&self.vault.known.read(), text, &mut findings);
        findings
    }

    fn add_known(&self, known: &known::Known, text: &str, findings: &mut Vec<Finding>) {
        let mut again = known.find(text);
        again.retain(|finding| !self.detectors.lets_secret_through(finding, text, self.source));
        merge(findings, again);
    }

    /// One message adds no more values than can be kept: the rest would only evict its own.
    fn learn<'f>(&self, texts: impl IntoIterator<Item = (&'f str, &'f [Finding])>) {
        let mut room = self.vault.capacity;
        for text in texts.into_iter().filter(|(_, findings)| !findings.is_empty()) {
            self.vault.known.write().learn(self.server(), text, self.vault.capacity, &mut room);
        }
    }

    fn placeholder(&self, text: &str, finding: &Finding, document: Option<&Document>) -> String {
        let origin = (self.server(), document.map_or(0, Document::id));
        placeholder::make(&self.vault.key, origin, &finding.rule, found(text, finding))
    }

    /// Masks text that is never written back, and remembers its values.
    pub fn text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let parts = self.redactions(text);
        if parts.is_empty() { text.into() } else { spliced(text, parts).into() }
    }

    pub fn redactions(&self, text: &str) -> Vec<(std::ops::Range<usize>, String)> {
        let mut findings = self.detectors.secrets(text, None, self.source);
        self.learn([(text, &*findings)]);
        self.add_known(&self.vault.known.read(), text, &mut findings);
        findings.iter().map(|f| (f.start..f.end, self.placeholder(text, f, None))).collect()
    }

    /// Adds the edits that mask `value`, and tells `masked` of each placeholder and its value.
    /// Nothing is remembered: this is for what the model or a hook wrote.
    pub fn hide(
        &self,
        value: Value,
        reach: Reach,
        edits: &mut Edits,
        mut masked: impl FnMut(&Finding, &str, &str),
    ) {
        for (string, text) in value.strings() {
            let findings = self.find(text, string.label(), reach);
            let parts = findings.iter().map(|finding| {
                let placeholder = self.placeholder(text, finding, None);
                masked(finding, &placeholder, found(text, finding));
                (finding.start..finding.end, placeholder)
            });
            edits.splice(string, parts);
        }
    }

    /// The JSON text of `value`, masked.
    pub fn json<'j>(&self, value: Value<'j>) -> Cow<'j, str> {
        let mut edits = Edits::default();
        self.hide(value, Reach::All, &mut edits, |_, _, _| {});
        if edits.is_empty() { value.raw().into() } else { edits.apply(value).into() }
    }

    /// The JSON text of a definition as it is stored. Its masks have no tags, which would differ
    /// between processes.
    pub fn definition(&self, definition: Value) -> String {
        let mut edits = Edits::default();
        for (string, text) in definition.strings() {
            let findings = self.find(text, string.label(), Reach::All);
            // Keys must stay apart.
            let apart = if string.is_key() { format!("-{}", string.ordinal()) } else { "".into() };
            let mask = |f: &Finding| (f.start..f.end, format!("[REDACTED:{}{apart}]", f.rule));
            edits.splice(string, findings.iter().map(mask));
        }
        edits.apply(definition)
    }

    /// A pointer to `string` that repeats no secret and stays short, whatever the keys are.
    pub fn pointer(&self, string: Value, top: Value) -> String {
        string.pointer_from(top, |key| match key.len() {
            0..=256 => self.text(key).into_owned(),
            _ => "…".into(),
        })
    }

    fn with_shelf<T>(&self, work: impl FnOnce(&mut shelf::Shelf) -> T) -> T {
        let mut shelves = self.vault.shelves.lock();
        match shelves.get_mut(self.server()) {
            Some(shelf) => work(shelf),
            None => {
                let new = shelf::Shelf::new(self.vault.capacity);
                work(shelves.entry(self.server().into()).or_insert(new))
            }
        }
    }
}

/// What each kept value may take on average, for the caps on bytes.
const BYTES_PER_VALUE: usize = 512;

fn found<'t>(text: &'t str, finding: &Finding) -> &'t str {
    text.get(finding.start..finding.end).unwrap_or_default()
}

/// Adds `more` to `findings`, in order, making one of any that overlap.
fn merge(findings: &mut Vec<Finding>, more: Vec<Finding>) {
    if more.is_empty() {
        return;
    }
    findings.extend(more);
    findings.sort_by_key(|finding| (finding.start, std::cmp::Reverse(finding.end)));
    findings.dedup_by(|later, earlier| {
        let overlaps = later.start < earlier.end;
        if overlaps {
            earlier.end = earlier.end.max(later.end);
        }
        overlaps
    });
}

/// `text` with rising, separate parts replaced.
fn spliced<S: AsRef<str>>(
    text: &str,
    parts: impl IntoIterator<Item = (std::ops::Range<usize>, S)>,
) -> String {
    let mut out = String::with_capacity(text.len());
    let mut at = 0;
    for (part, replacement) in parts {
        out.push_str(text.get(at..part.start).unwrap_or_default());
        out.push_str(replacement.as_ref());
        at = part.end;
    }
    out + text.get(at..).unwrap_or_default()
}

/// Puts values back in place of the placeholders that [`Masker::hide`] made for a hook.
pub(crate) fn unhide(value: Value, hidden: &HashMap<String, Arc<str>>) -> String {
    let mut edits = Edits::default();
    for (string, text) in value.strings() {
        let known = |span: std::ops::Range<usize>| Some((span.clone(), hidden.get(&text[span])?));
        edits.splice(string, placeholder::find(text).filter_map(known));
    }
    edits.apply(value)
}
