//! Puts masked values back into a call that writes their document, and refuses any other use of a
//! placeholder: it would either leak the value or overwrite it.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use aho_corasick::AhoCorasick;
use foldhash::{HashMap, HashSet};

use super::document::{Document, Part, Targets};
use super::masker::Masker;
use super::placeholder::{self, Shape};
use super::prefix::{self, Prefix};
use super::text::spliced;
use super::values::{Masked, MaskedValues};
use super::{blob, notice, number};
use crate::json::{Edits, Value, quoted};

/// A value that went back to its server.
#[derive(Clone)]
pub(crate) struct Restored {
    pub(super) value: Arc<str>,
    pub(super) rule: Cow<'static, str>,
}

/// Why a call may not have a placeholder restored.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Misplaced {
    pub problem: &'static str,
    /// The document to read for placeholders that can be restored in this call.
    pub read: Option<String>,
    /// Whether we hold the value, so that a person could approve restoring it.
    pub is_known: bool,
}

impl Misplaced {
    /// What the model can do about it.
    pub fn advice(&self) -> String {
        match &self.read {
            Some(name) => format!(
                "Nothing was written. Read `{name}` through this server again and keep each of its \
 placeholders whole and behind the same text, or make an edit that leaves those lines out."
            ),
            None => {
                "Leave the placeholder out: it stands for a secret that you cannot see or move."
                    .into()
            }
        }
    }
}

const UNKNOWN: &str = "it holds a placeholder that is miscopied, from another server or from before \
    a restart, and the real value would be lost";
const GARBLED: &str = "it holds a garbled placeholder, which would overwrite the real value";
const NOT_A_DOCUMENT: &str = "it holds a placeholder outside a document's text, and a masked value \
    only goes back into the document that it was read from";
const OTHER_DOCUMENT: &str = "it holds a placeholder that was not read from this document";
const MOVED: &str = "the text before a placeholder on its line has changed, and a masked value \
    only goes back into its old place";
const SHIFTED: &str = "a placeholder stands for several lines, and what is before it on its line is \
    not exactly as it was read, so only the first of them would change";
const BROKEN_NOTICE: &str = "it holds part of a Callward notice, which is not the document's text";
const NUMBER_STAND_IN: &str = "it holds the number that Callward puts in place of a secret one, \
    which would overwrite the real value";
const REPEATED: &str = "it holds a placeholder more often than the document did";
const NOT_IN_OLD_TEXT: &str = "an edit's new text holds a placeholder that its old text does not";

/// The restoring of one call.
#[derive(Default)]
pub(crate) struct WriteBack {
    pub edits: Edits,
    pub restored: Vec<Restored>,
    /// A person approved restoring known values wherever this call has them.
    is_approved: bool,
    /// How often each placeholder has been written in whole texts.
    written: HashMap<String, usize>,
    fragments: HashMap<u128, Option<AhoCorasick>>,
}

/// The edits that take our notices out of a request.
pub(super) fn remove_notices(
    masker: &Masker,
    params: Value,
    documents: impl Fn() -> Vec<Document>,
) -> Edits {
    let (mut edits, mut named) = (Edits::default(), None);
    for (string, text) in params.strings() {
        let is_ours = |span: &Range<usize>| {
            let documents = named.get_or_insert_with(&documents);
            let text = &text[span.clone()];
            !masker
                .with_values(|stored| documents.iter().take(64).any(|d| stored.is_literal(d, text)))
        };
        edits.splice(string, notice::find(text).filter(is_ours).map(|span| (span, "")));
    }
    edits
}

pub(super) fn restore<'a>(
    masker: &Masker,
    arguments: Value<'a>,
    targets: &Targets<'a>,
    write_back: &mut WriteBack,
) -> Result<(), Misplaced> {
    for (string, text) in arguments.strings() {
        let part = targets.part(string);
        if part.is_none() && placeholder::find(text).next().is_none() {
            continue;
        }
        masker.with_values(|stored| {
            // A tool may take a file in base64, as it gave it.
            let is_whole = matches!(part, Some((_, Part::Whole)));
            let decoded = (is_whole && blob::is_base64(text)).then(|| blob::decode_text(text));
            let decoded = decoded.flatten();
            let text = decoded.as_ref().map_or(text, |decoded| &decoded.text);
            let cleaned = match &part {
                Some((document, Part::Whole | Part::NewText(_))) => {
                    without_notices(masker, stored, document, text)?
                }
                _ => text.into(),
            };
            let Some(decoded) = &decoded else {
                let values = write_back.values(stored, text, part.as_ref())?;
                let is_number = placeholder::is_for_number(text) && targets.is_data(string);
                match &values[..] {
                    [(span, number)] if is_number && span.len() == text.len() => {
                        write_back.edits.replace(string, number)
                    }
                    _ => write_back.edits.splice(string, values),
                }
                return Ok(());
            };
            let values = write_back.values(stored, &cleaned, part.as_ref())?;
            if !values.is_empty() || cleaned.len() < text.len() {
                let encoded = decoded.encode_with([(0..text.len(), spliced(&cleaned, values))]);
                write_back.edits.replace(string, quoted(&encoded));
            }
            Ok(())
        })?;
    }
    // It may be meant for its own sake, so a person can let it pass. That yes also restores, so
    // a misplaced placeholder has to be the reason that they are given first.
    if !write_back.is_approved && arguments.texts().any(|(_, text)| number::has_stand_in(text)) {
        return Err(Misplaced { problem: NUMBER_STAND_IN, read: None, is_known: true });
    }
    write_back.restored.sort_by(|a, b| a.value.cmp(&b.value));
    write_back.restored.dedup_by(|a, b| a.value == b.value);
    Ok(())
}

/// `text` without the notices that base64 hid from [`remove_notices`]. A notice that the
/// model broke has no end to cut at, so it is refused.
fn without_notices<'t>(
    masker: &Masker,
    stored: &MaskedValues,
    document: &Document,
    text: &'t str,
) -> Result<Cow<'t, str>, Misplaced> {
    if !notice::is_mentioned(text) {
        return Ok(text.into());
    }
    if notice::is_broken(masker.vault, &spliced(text, notice::find(text).map(|span| (span, "")))) {
        let read = Some(document.label().into());
        return Err(Misplaced { problem: BROKEN_NOTICE, read, is_known: false });
    }
    let ours = notice::find(text).filter(|span| !stored.is_literal(document, &text[span.clone()]));
    Ok(spliced(text, ours.map(|span| (span, ""))).into())
}

type Values = Vec<(Range<usize>, Arc<str>)>;

impl WriteBack {
    pub fn new(is_approved: bool) -> Self {
        Self { is_approved, ..Self::default() }
    }

    /// The values to put into one string.
    fn values(
        &mut self,
        stored: &MaskedValues,
        text: &str,
        part: Option<&(&Document, Part)>,
    ) -> Result<Values, Misplaced> {
        let document = part.map(|(document, _)| *document);
        let refuse = |problem, is_known| Misplaced {
            problem,
            read: document.map(|document| document.label().into()),
            is_known,
        };
        let mut old_text = match part {
            Some((_, Part::NewText(old))) => OldText::new(old.as_str().unwrap_or_default()),
            _ => OldText::default(),
        };
        let mut values = Values::new();
        for span in placeholder::find(text) {
            let placeholder = &text[span.clone()];
            let masked = stored.get(placeholder).ok_or(UNKNOWN);
            let placed = masked.and_then(|masked| {
                let (document, part) = part.ok_or(NOT_A_DOCUMENT)?;
                if masked.document.as_ref() != Some(document) {
                    return Err(OTHER_DOCUMENT);
                }
                self.place(masked, placeholder, &text[..span.start], part, &mut old_text)
            });
            let is_literal =
                || document.is_some_and(|document| stored.is_literal(document, placeholder));
            let (masked, value) = match (masked, placed) {
                (Ok(masked), Ok(value)) => (masked, value),
                // An echo of one of the document's own placeholders does not make it literal.
                (Err(_), _) | (_, Err(OTHER_DOCUMENT)) if is_literal() => continue,
                (Ok(masked), Err(_)) if self.is_approved => {
                    (masked, masked.as_read().value.clone())
                }
                (_, Err(problem)) | (Err(problem), _) => {
                    return Err(refuse(problem, masked.is_ok()));
                }
            };
            self.restored.push(Restored { value: value.clone(), rule: masked.rule.clone() });
            // Quotes that two placeholders share are nobody's.
            let quoted = number::with_quotes(text, span.clone());
            let is_apart = values.last().is_none_or(|(last, _)| last.end <= quoted.start);
            values.push((if is_apart { quoted } else { span }, value));
        }
        match part {
            Some((document, Part::Whole | Part::NewText(_)))
                if self.is_garbled(stored, document, text) =>
            {
                Err(refuse(GARBLED, false))
            }
            _ => Ok(values),
        }
    }

    /// The form of `masked` that belongs behind `before` in this part of a call.
    fn place(
        &mut self,
        masked: &Masked,
        placeholder: &str,
        before: &str,
        part: &Part,
        old_text: &mut OldText,
    ) -> Result<Arc<str>, &'static str> {
        let (prefix, margin) = (Prefix::written(before), prefix::margin(before));
        let behind = masked.behind(&prefix);
        let form = behind.unwrap_or(masked.as_read());
        let value = form.value.clone();
        match part {
            // Old text is only searched for.
            Part::OldText => Ok(value),
            Part::NewText(_) => {
                let left = old_text.counts.get_mut(placeholder).filter(|left| **left > 0);
                *left.ok_or(NOT_IN_OLD_TEXT)? -= 1;
                let stays =
                    behind.is_some() || old_text.places.contains(&(placeholder.into(), prefix));
                stays.then_some(()).ok_or(MOVED)?;
                let is_level = || old_text.margins.contains(&(placeholder.into(), margin.into()));
                if !form.has_margin() || is_level() { Ok(value) } else { Err(SHIFTED) }
            }
            Part::Whole => {
                behind.ok_or(MOVED)?;
                if form.has_margin() && !form.was_read_behind(margin) {
                    return Err(SHIFTED);
                }
                let times = self.written.entry(placeholder.into()).or_default();
                *times += 1;
                if *times <= masked.times { Ok(value) } else { Err(REPEATED) }
            }
        }
    }

    /// Whether `text` has something that is meant as one of the document's masks, but is not one.
    fn is_garbled(&mut self, stored: &MaskedValues, document: &Document, text: &str) -> bool {
        let mut masks = None;
        let mut inexact =
            placeholder::mentions(text).filter(|mention| mention.shape != Shape::Exact);
        let miscopied = inexact.any(|mention| {
            let masks: &Vec<_> =
                masks.get_or_insert_with(|| stored.of(document).take(1024).collect());
            let before = text[..mention.span.start].trim_end_matches(['<', '(', '{', '*', '_']);
            let prefix = Prefix::written(before);
            !stored.is_literal(document, &text[mention.span])
                && (mention.shape == Shape::Near
                    || masks.iter().any(|(_, masked)| masked.behind(&prefix).is_some()))
        });
        let fragments = self.fragments.entry(document.id()).or_insert_with(|| {
            let fragments = Some(stored.fragments(document)).filter(|all| !all.is_empty())?;
            AhoCorasick::builder().ascii_case_insensitive(true).build(fragments).ok()
        });
        miscopied
            || fragments.as_ref().is_some_and(|fragments| {
                fragments.is_match(&spliced(text, placeholder::find(text).map(|span| (span, " "))))
            })
    }
}

/// The placeholders in an edit's old text.
#[derive(Default)]
struct OldText {
    counts: HashMap<String, usize>,
    places: HashSet<(String, Prefix)>,
    margins: HashSet<(String, Box<[u8]>)>,
}

impl OldText {
    fn new(text: &str) -> Self {
        let mut old = Self::default();
        for span in placeholder::find(text) {
            let (placeholder, before) = (&text[span.clone()], &text[..span.start]);
            *old.counts.entry(placeholder.into()).or_default() += 1;
            old.places.insert((placeholder.into(), Prefix::written(before)));
            old.margins.insert((placeholder.into(), prefix::margin(before).into()));
        }
        old
    }
}
