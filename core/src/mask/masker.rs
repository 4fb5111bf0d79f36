//! Masking of single texts, on which the other files build. `mod.rs` has the methods that work on a
//! whole message.

use std::borrow::Cow;

use super::document::Document;
use super::hits::merged;
use super::known::Known;
use super::number::Nesting;
use super::placeholder;
use super::text::{found, spliced};
use super::values::MaskedValues;
use super::vault::Vault;
use crate::Finding;
use crate::detect::{Detectors, Source};
use crate::json::Value;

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
    pub(super) fn server(&self) -> &'a str {
        self.source.server.unwrap_or_default()
    }

    /// The secrets in a string or number of a document.
    pub fn find(&self, text: &str, place: Value, coverage: Coverage) -> Vec<Finding> {
        let scanned = (coverage == Coverage::All)
            .then(|| self.detectors.secrets(text, Some(place), self.source));
        let known = self.vault.known();
        let again = self.find_known(&known, text).filter(|found| is_maskable(place, found));
        merged(scanned.into_iter().flatten(), again).collect()
    }

    #[inline]
    pub(super) fn find_known<'t>(
        &'t self,
        known: &'t Known,
        text: &'t str,
    ) -> impl Iterator<Item = Finding> + 't {
        known
            .find(text)
            .filter(|found| !self.detectors.lets_secret_through(found, text, self.source))
    }

    /// Makes the masks for one text, from its start to its end.
    pub(super) fn masks<'t>(
        self,
        text: &'t str,
        place: Option<Value>,
    ) -> impl FnMut(&Finding, Option<&Document>) -> Mask + use<'a, 't> {
        let (mut nesting, is_number) = (Nesting::new(text), place.is_some_and(Value::is_number));
        let (key, server) = (self.vault.key(), self.server());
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
            self.vault.learn(self.server(), text, findings.iter().cloned(), &mut {
                self.vault.capacity()
            });
        }
        let (known, mut mask) = (self.vault.known(), self.masks(text, None));
        let findings = merged(findings.into_iter(), self.find_known(&known, text));
        findings.map(|found| (found.start..found.end, mask(&found, None).into_text())).collect()
    }

    /// A pointer to `string` that repeats no secret and stays short, whatever the keys are.
    pub fn pointer(&self, string: Value, top: Value) -> String {
        string.pointer_from(top, |key| match key.len() {
            0..=256 => self.text(key).into_owned(),
            _ => "…".into(),
        })
    }

    pub(super) fn with_values<T>(&self, work: impl FnOnce(&mut MaskedValues) -> T) -> T {
        self.vault.with_values(self.server(), work)
    }
}

/// A part of a number, such as its decimals, is no value.
pub(super) fn is_maskable(place: Value, finding: &Finding) -> bool {
    !place.is_number() || finding.end - finding.start == place.span().len()
}

/// A placeholder, and the quote that it stands between if it takes a number's place in a text.
pub(super) struct Mask {
    pub placeholder: String,
    pub quote: String,
}

impl Mask {
    pub fn into_text(self) -> String {
        let Self { placeholder, quote } = self;
        if quote.is_empty() { placeholder } else { format!("{quote}{placeholder}{quote}") }
    }
}
