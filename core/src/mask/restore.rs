//! Puts masked values back where they came from: their document, or the field that gave them. Any
//! other use of a placeholder would leak the value or overwrite it, and needs a person.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use aho_corasick::AhoCorasick;
use foldhash::{HashMap, HashSet};

use super::document::{Document, Part, Targets};
use super::keeper::Keeper;
use super::masker::Masker;
use super::placeholder::{self, Shape};
use super::prefix::{self, Prefix};
use super::stand_ins::Use;
use super::text::spliced;
use super::values::{Masked, MaskedValues};
use super::{blob, filler, lines, notice, number, position};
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
    /// Whether a person's yes would let the call go on.
    pub can_be_approved: bool,
}

impl Misplaced {
    fn new(problem: &'static str, document: Option<&Document>, can_be_approved: bool) -> Self {
        Self { problem, read: document.map(|document| document.label().into()), can_be_approved }
    }

    /// What the model can do about it.
    pub fn advice(&self) -> String {
        match &self.read {
            // Reading the destination would not bring the value there.
            Some(_) if self.problem == OTHER_DOCUMENT => {
                "Nothing was written. Leave the placeholder out, unless the user wants the value \
                 copied there."
                    .into()
            }
            Some(name) => format!(
                "Nothing was written. Read `{name}` again and keep each of its placeholders exactly \
                 as it stands, or make an edit that leaves those lines out."
            ),
            None => "Leave it out, unless the user wants the secret that it stands for sent there."
                .into(),
        }
    }
}

const UNKNOWN: &str = "it contains a [REDACTED] placeholder that was miscopied or whose secret \
    Callward no longer has, so the real value would be lost";
const GARBLED: &str = "it contains a garbled [REDACTED] placeholder, which would overwrite the \
    real value";
const NOT_A_DOCUMENT: &str = "it contains a placeholder for a secret, and Callward puts a secret \
    back only into the text of the file or page that it came from";
const OTHER_DOCUMENT: &str = "it contains a placeholder for a secret that was not read from this \
    document";
const NOT_A_VALUE: &str = "it puts the placeholder for a secret into what may be a URL, a command \
    or a longer text, from where the secret could leak";
const SHIFTED: &str = "it changes the indentation of a placeholder that stands for several lines, \
    and only the first of those lines would move";
const BROKEN_NOTICE: &str = "it contains part of a notice that Callward added, which does not \
    belong in the document";
const STAND_IN: &str = "it contains a made-up value that Callward showed in place of a secret, \
    which would overwrite the real value";
const OVERWRITTEN: &str = "it has stars, dots, a word such as `redacted` or nothing where a masked \
    value stood, and the real value would be lost";
const TOO_LARGE: &str = "it repeats placeholders so often that their values would pass 64 MiB";
const MOST_RESTORED_BYTES: usize = 64 << 20;
/// How many of a document's values are compared with what a write has in their place.
const MOST_COMPARED: usize = 1024;

/// The restoring of one call.
#[derive(Default)]
pub(crate) struct WriteBack {
    pub edits: Edits,
    pub restored: Vec<Restored>,
    /// The placeholders that stand in a new place in their document.
    pub moved: Vec<String>,
    /// For a person: where each value that needs their yes came from, and where it would go.
    pub transfers: Vec<String>,
    /// A person approved this call as it stands, with known values restored wherever it has them.
    is_approved: bool,
    restored_bytes: usize,
    fragments: HashMap<u128, Option<AhoCorasick>>,
    /// What the local files of each document hold now.
    on_disk: HashMap<u128, Vec<String>>,
}

/// One string of a call, and what it is to the server.
struct Written<'w> {
    text: &'w str,
    part: Option<&'w (&'w Document, Part<'w>)>,
    /// The name of its argument, and whether a value may go back to that.
    label: &'w str,
    is_field: bool,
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
        if string.key() == Some(notice::MEMBER) && notice::is_mentioned(text) {
            edits.remove(string);
        } else {
            edits.splice(string, notice::find(text).filter(is_ours).map(|span| (span, "")));
        }
    }
    edits
}

pub(super) fn restore<'a>(
    masker: &Masker,
    arguments: Value<'a>,
    targets: &Targets<'a>,
    keeper: &Keeper,
    write_back: &mut WriteBack,
) -> Result<(), Misplaced> {
    for (string, text) in arguments.strings() {
        let part = targets.part(string);
        if part.is_none()
            && placeholder::find(text).next().is_none()
            && !masker.vault.has_stand_ins()
        {
            continue;
        }
        masker.with_values(|stored| {
            let label = string.label().unwrap_or_default();
            match stored.stand_ins.find(label, text) {
                Some(Use::Home(original)) if targets.field(string).is_some() => {
                    write_back.edits.replace(string, quoted(original));
                    let (value, rule) = (original.clone(), "generic-credential".into());
                    write_back.restored.push(Restored { value, rule });
                    return Ok(());
                }
                Some(_) if !write_back.is_approved => {
                    return Err(Misplaced::new(STAND_IN, None, true));
                }
                _ => {}
            }
            let is_field = part.is_none() && targets.field(string).is_some();
            let written = Written { text, part: part.as_ref(), label, is_field };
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
                let values = write_back.values(stored, keeper, &written)?;
                let is_number = placeholder::is_for_number(text) && targets.is_data(string);
                match &values[..] {
                    [(span, number)] if is_number && span.len() == text.len() => {
                        write_back.edits.replace(string, number)
                    }
                    _ => write_back.edits.splice(string, values),
                }
                return Ok(());
            };
            let values =
                write_back.values(stored, keeper, &Written { text: &cleaned, ..written })?;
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
        return Err(Misplaced::new(STAND_IN, None, true));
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
        return Err(Misplaced::new(BROKEN_NOTICE, Some(document), false));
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
        keeper: &Keeper,
        written: &Written,
    ) -> Result<Values, Misplaced> {
        let (text, document) = (written.text, written.part.map(|(document, _)| *document));
        let old_text = match written.part {
            Some((_, Part::NewText(old))) => Some(OldText::new(old.as_str().unwrap_or_default())),
            _ => None,
        };
        let mut values = Values::new();
        for span in placeholder::find(text) {
            let placeholder = &text[span.clone()];
            let is_literal =
                || document.is_some_and(|document| stored.is_literal(document, placeholder));
            let Some(masked) = stored.get(placeholder) else {
                if is_literal() {
                    continue;
                }
                return Err(Misplaced::new(UNKNOWN, document, false));
            };
            // Another tool wrote the placeholder into the file, so that is the text to search for.
            if let Some((document, Part::OldText)) = written.part
                && self.texts(document, keeper).iter().any(|text| text.contains(placeholder))
            {
                continue;
            }
            let value = match self.place(masked, span.clone(), written, old_text.as_ref(), keeper) {
                Ok(value) => value,
                // An echo of one of the document's own placeholders does not make it literal.
                Err(OTHER_DOCUMENT) if is_literal() => continue,
                Err(problem) if !self.is_approved => {
                    return Err(Misplaced::new(problem, document, true));
                }
                Err(_) => {
                    self.note_transfer(masked, written, keeper.server);
                    masked.form_after(&text[..span.start]).value.clone()
                }
            };
            self.restored_bytes += value.len();
            if self.restored_bytes > MOST_RESTORED_BYTES {
                return Err(Misplaced::new(TOO_LARGE, document, false));
            }
            self.restored.push(Restored { value: value.clone(), rule: masked.rule.clone() });
            // Quotes that two placeholders share are nobody's.
            let quoted = number::with_quotes(text, span.clone());
            let is_apart = values.last().is_none_or(|(last, _)| last.end <= quoted.start);
            let span = if is_apart { quoted } else { span };
            values.push((span.start..span.end + lines::length_of_marks(&text[span.end..]), value));
        }
        if let Some((document, Part::Whole | Part::NewText(_))) = written.part
            && stored.of(document).next().is_some()
        {
            if self.is_garbled(stored, document, text, &values) {
                return Err(Misplaced::new(GARBLED, Some(document), false));
            }
            if !self.is_approved && overwrites(stored, document, text, old_text.as_ref()) {
                return Err(Misplaced::new(OVERWRITTEN, Some(document), true));
            }
        } else if let Some((document, Part::Whole | Part::NewText(_))) = written.part
            && has_miscopied(stored, document, text)
        {
            return Err(Misplaced::new(GARBLED, Some(document), false));
        }
        Ok(values)
    }

    fn note_transfer(&mut self, masked: &Masked, written: &Written, server: &str) {
        const MOST_SHOWN: usize = 8;
        let destination = match written.part {
            Some((document, _)) => format!("`{}`", document.label()),
            None => format!("the argument `{}`", written.label),
        };
        let transfer = format!("from {} to {destination} on `{server}`", masked.source(server));
        if self.transfers.len() < MOST_SHOWN && !self.transfers.contains(&transfer) {
            self.transfers.push(transfer);
        } else if !self.transfers.contains(&transfer) && self.transfers.len() == MOST_SHOWN {
            self.transfers.push("and others".into());
        }
    }

    /// The form of `masked` that belongs at `span`, if it may go there without a person.
    fn place(
        &mut self,
        masked: &Masked,
        span: Range<usize>,
        written: &Written,
        old_text: Option<&OldText>,
        keeper: &Keeper,
    ) -> Result<Arc<str>, &'static str> {
        let text = written.text;
        let (before, placeholder) = (&text[..span.start], &text[span.clone()]);
        let after = &text[span.end + lines::length_of_marks(&text[span.end..])..];
        let Some((document, part)) = written.part else {
            let is_all = before.is_empty() && after.is_empty();
            if is_all && written.is_field && masked.was_given_in(written.label) {
                return Ok(masked.form_after("").value.clone());
            }
            return Err(NOT_A_DOCUMENT);
        };
        if !masked.is_of(document) {
            return Err(OTHER_DOCUMENT);
        }
        let (prefix, margin) = (Prefix::written(before), prefix::margin(before));
        let behind = masked.behind(&prefix);
        let form = behind.unwrap_or(masked.form_after(before));
        // Old text is only searched for.
        if matches!(part, Part::OldText) {
            return Ok(form.value.clone());
        }
        let is_on_first_line = prefix.opens_text || !before.contains('\n');
        let stays = old_text.is_some_and(|old| old.places.contains(&(placeholder, prefix)));
        // An edit may start in the middle of a line, and so hide what stands before it.
        if let Some(old) = old_text
            && is_on_first_line
            && !old.first_line.contains(placeholder)
            && !self.starts_line(old, document, keeper)
        {
            return Err(NOT_A_VALUE);
        }
        if !stays && behind.is_none() {
            if !position::is_whole_value(before, after, |glue| masked.was_glued_to(glue))
                && !masked.was_read_between(before, after)
            {
                return Err(NOT_A_VALUE);
            }
            self.moved.push(placeholder.into());
        }
        let is_level = match old_text.filter(|_| is_on_first_line) {
            Some(old) => old.margins.contains(&(placeholder, margin)),
            None => form.was_read_behind(margin),
        };
        if form.has_margin() && !is_level {
            return Err(SHIFTED);
        }
        Ok(form.value.clone())
    }

    fn texts(&mut self, document: &Document, keeper: &Keeper) -> &[String] {
        self.on_disk.entry(document.id()).or_insert_with(|| keeper.texts(document))
    }

    /// Whether the local file has an edit's old text only at the start of a line.
    fn starts_line(&mut self, old: &OldText, document: &Document, keeper: &Keeper) -> bool {
        let start = old.first_line.split("[REDACTED:").next().unwrap_or_default();
        let texts = self.texts(document, keeper);
        let befores =
            texts.iter().flat_map(|text| text.match_indices(start).map(|(at, _)| &text[..at]));
        let mut befores = befores.map(|before| before.trim_end_matches([' ', '\t'])).peekable();
        !start.is_empty()
            && befores.peek().is_some()
            && befores.all(|before| before.is_empty() || before.ends_with('\n'))
    }

    /// Whether `text` has something that is meant as one of the document's masks, but is not one.
    fn is_garbled(
        &mut self,
        stored: &MaskedValues,
        document: &Document,
        text: &str,
        values: &Values,
    ) -> bool {
        let fragments = self.fragments.entry(document.id()).or_insert_with(|| {
            AhoCorasick::builder()
                .ascii_case_insensitive(true)
                .build(stored.fragments(document))
                .ok()
        });
        let rest = spliced(text, values.iter().map(|(span, _)| (span.clone(), " ")));
        let has_lines = || stored.of(document).any(|(_, masked)| masked.as_read().has_margin());
        has_miscopied(stored, document, text)
            || fragments.as_ref().is_some_and(|fragments| fragments.is_match(&rest))
            || (lines::has_mark(&rest) && has_lines())
    }
}

fn has_miscopied(stored: &MaskedValues, document: &Document, text: &str) -> bool {
    placeholder::mentions(text).any(|mention| {
        mention.shape == Shape::Near && !stored.is_literal(document, &text[mention.span])
    })
}

/// Whether `text` has a filler where one of the document's values stood, and has that value nowhere.
fn overwrites(
    stored: &MaskedValues,
    document: &Document,
    text: &str,
    old: Option<&OldText>,
) -> bool {
    let kept: HashSet<_> = placeholder::find(text).map(|span| &text[span]).collect();
    let kept: HashSet<_> =
        kept.into_iter().filter_map(|it| Some(&stored.get(it)?.as_read().value)).collect();
    let is_dropped = |masked: &&Masked| !kept.contains(&masked.as_read().value);
    let dropped: Vec<_> = match old {
        Some(old) => {
            let mut dropped = Vec::new();
            for span in placeholder::find(old.text).take(MOST_COMPARED) {
                let Some(masked) = stored.get(&old.text[span.clone()]).filter(is_dropped) else {
                    continue;
                };
                // The edit may leave out the name, by which the place is known below.
                let start = old.text[..span.start].trim_end_matches(['"', '\'']);
                if text.strip_prefix(start).is_some_and(filler::stands_at_start) {
                    return true;
                }
                dropped.push(masked);
            }
            dropped
        }
        None => {
            stored.of(document).map(|(_, it)| it).filter(is_dropped).take(MOST_COMPARED).collect()
        }
    };
    if dropped.is_empty() {
        return false;
    }
    let mentions = placeholder::mentions(text).filter(|mention| {
        mention.shape == Shape::Other && !stored.is_literal(document, &text[mention.span.clone()])
    });
    let mut compared = HashSet::default();
    filler::places(text).chain(mentions.map(|mention| mention.span.start)).any(|at| {
        let prefix = Prefix::written(text[..at].trim_end_matches(['<', '(', '{', '*', '_']));
        let is_theirs = |masked: &&Masked| masked.behind(&prefix).is_some();
        !compared.contains(&prefix) && (dropped.iter().any(is_theirs) || !compared.insert(prefix))
    })
}

/// The placeholders in an edit's old text.
struct OldText<'t> {
    text: &'t str,
    first_line: &'t str,
    places: HashSet<(&'t str, Prefix)>,
    margins: HashSet<(&'t str, &'t [u8])>,
}

impl<'t> OldText<'t> {
    fn new(text: &'t str) -> Self {
        let first_line = text.lines().next().unwrap_or_default();
        let mut old =
            Self { text, first_line, places: HashSet::default(), margins: HashSet::default() };
        for span in placeholder::find(text) {
            let (placeholder, before) = (&text[span.clone()], &text[..span.start]);
            old.places.insert((placeholder, Prefix::written(before)));
            old.margins.insert((placeholder, prefix::margin(before)));
        }
        old
    }
}
