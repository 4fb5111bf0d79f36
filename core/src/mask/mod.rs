//! Replaces secrets with placeholders, and puts them back when a document is written home.
//! Masked values never leave this module except into the document that they came from.

mod blob;
mod document;
mod harmless;
mod hits;
mod known;
mod lead;
pub(crate) mod notice;
mod number;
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
use hits::merged;
use number::Nesting;
pub(crate) use restore::{Misplaced, Restored, WriteBack};
pub(crate) use sweep::{Screening, SweepOptions, SweepOutcome};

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
pub(crate) enum Coverage {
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

impl<'a> Masker<'a> {
    fn server(&self) -> &'a str {
        self.source.server.unwrap_or_default()
    }

    /// The secrets in a string or number of a document.
    pub fn find(&self, text: &str, place: Value, reach: Coverage) -> Vec<Finding> {
        self.find_with(&self.vault.known.read(), text, place, reach).collect()
    }

    #[inline]
    fn find_with<'t>(
        &'t self,
        known: &'t known::Known,
        text: &'t str,
        place: Value<'t>,
        reach: Coverage,
    ) -> impl Iterator<Item = Finding> + 't {
        let scanned = (reach == Coverage::All)
            .then(|| self.detectors.secrets(text, Some(place), self.source));
        let again = self.find_known(known, text).filter(move |found| is_maskable(place, found));
        merged(scanned.into_iter().flatten(), again)
    }

    #[inline]
    fn find_known<'t>(
        &'t self,
        known: &'t known::Known,
        text: &'t str,
    ) -> impl Iterator<Item = Finding> + 't {
        known
            .find(text)
            .filter(|found| !self.detectors.lets_secret_through(found, text, self.source))
    }

    /// One message adds no more values than can be kept: the rest would only evict its own.
    fn learn(&self, text: &str, findings: impl Iterator<Item = Finding>, room: &mut usize) {
        self.vault.known.write().learn(self.server(), (text, findings), self.vault.capacity, room);
    }

    /// Makes the masks for one text, from its start to its end.
    fn masks<'t>(
        self,
        text: &'t str,
        place: Option<Value>,
    ) -> impl FnMut(&Finding, Option<&Document>) -> Mask + use<'a, 't> {
        let (mut nesting, is_number) = (Nesting::new(text), place.is_some_and(Value::is_number));
        let (key, server) = (&self.vault.key, self.server());
        move |finding, document| {
            let quote = nesting.quote_for(finding.start..finding.end);
            let (origin, value) =
                ((server, document.map_or(0, Document::id)), found(text, finding));
            let placeholder =
                placeholder::make(key, origin, &finding.rule, value, is_number || quote.is_some());
            Mask { placeholder, quote: quote.unwrap_or_default() }
        }
    }

    /// Masks text that is never written back, and remembers its values.
    pub fn text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let parts = self.redactions(text);
        if parts.is_empty() { text.into() } else { spliced(text, parts).into() }
    }

    pub fn redactions(&self, text: &str) -> Vec<(std::ops::Range<usize>, String)> {
        let findings: Vec<_> = self.detectors.secrets(text, None, self.source).collect();
        if !findings.is_empty() {
            self.learn(text, findings.iter().cloned(), &mut { self.vault.capacity });
        }
        let (known, mut mask) = (self.vault.known.read(), self.masks(text, None));
        let findings = merged(findings.into_iter(), self.find_known(&known, text));
        findings.map(|found| (found.start..found.end, mask(&found, None).into_text())).collect()
    }

    /// Adds the edits that mask `value`, and tells `masked` of each placeholder and its value.
    /// Nothing is remembered: this is for what the model or a hook wrote.
    pub fn hide(
        &self,
        value: Value,
        reach: Coverage,
        edits: &mut Edits,
        mut masked: impl FnMut(&Finding, &str, &str),
    ) {
        for (string, text) in value.texts() {
            let (known, mut mask) = (self.vault.known.read(), self.masks(text, Some(string)));
            let parts = self.find_with(&known, text, string, reach).map(|finding| {
                let mask = mask(&finding, None);
                masked(&finding, &mask.placeholder, found(text, &finding));
                (finding.start..finding.end, mask.into_text())
            });
            edits.mask(string, parts);
        }
    }

    /// The JSON text of `value`, masked.
    pub fn json<'j>(&self, value: Value<'j>) -> Cow<'j, str> {
        let mut edits = Edits::default();
        self.hide(value, Coverage::All, &mut edits, |_, _, _| {});
        if edits.is_empty() { value.raw().into() } else { edits.apply(value).into() }
    }

    /// The JSON text of a definition as it is stored. Its masks have no tags, which would differ
    /// between processes.
    pub fn definition(&self, definition: Value) -> String {
        let mut edits = Edits::default();
        for (string, text) in definition.texts() {
            let findings = self.find(text, string, Coverage::All);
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

/// A part of a number, such as its decimals, is no value.
fn is_maskable(place: Value, finding: &Finding) -> bool {
    !place.is_number() || finding.end - finding.start == place.span().len()
}

/// A placeholder, and the quote that it stands between if it takes a number's place in a text.
struct Mask {
    placeholder: String,
    quote: String,
}

impl Mask {
    fn into_text(self) -> String {
        let Self { placeholder, quote } = self;
        if quote.is_empty() { placeholder } else { format!("{quote}{placeholder}{quote}") }
    }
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
        let known = |span: std::ops::Range<usize>| {
            Some((number::with_quotes(text, span.clone()), hidden.get(&text[span])?))
        };
        match hidden.get(text).filter(|_| placeholder::is_for_number(text) && !string.is_key()) {
            Some(number) => edits.replace(string, number),
            None => edits.splice(string, placeholder::find(text).filter_map(known)),
        }
    }
    edits.apply(value)
}
