//! Inspects every string, key and number of a message from a server for secrets and injections.

use aho_corasick::{AhoCorasick, MatchKind};
use foldhash::HashSet;

use super::blob::Contents;
use super::harmless::{Harmless, Scanned};
use super::hits::{Hit, Hits, merged};
use super::known::seen_before;
use super::sections::Library;
use super::{Document, Masker, Restored, is_maskable, notice, placeholder};
use crate::detect::name_of;
use crate::json::{Edits, Value};
use crate::scan::injection::Surface;
use crate::{Finding, Level};

/// How many findings of one message are reported with their places. All are acted on.
const FINDINGS_REPORTED: usize = 256;

/// No rule takes fewer digits for a secret.
const SHORTEST_NUMBER: usize = 4;
/// Nothing shorter looks like a placeholder or a notice.
const SHORTEST_MENTION: usize = placeholder::WORD.len();

/// What is known about a message before it is swept.
#[derive(Default)]
pub(crate) struct Reading<'a> {
    pub masks: bool,
    pub screening: Option<Screening<'a>>,
    /// The documents that its request named.
    pub documents: &'a [Document],
    /// The values that were restored into its request, which it may echo without their context.
    pub restored: &'a [Restored],
    /// The tool's `outputSchema`, and the `structuredContent` that it governs.
    pub schema: Option<(Value<'a>, Value<'a>)>,
}

#[derive(Default)]
pub(crate) struct Screening<'a> {
    /// The parts that hold definitions, in order. They get no notice.
    pub definitions: Vec<Value<'a>>,
    /// Whether those parts are still to be screened.
    pub screens_definitions: bool,
    /// Strings that were screened before a hook changed the message.
    pub screened: HashSet<&'a str>,
}

#[derive(Default)]
pub(crate) struct Swept {
    pub edits: Edits,
    pub findings: Vec<Finding>,
    /// The first injection of level `block` in a result, and in a definition.
    pub injected: Option<Finding>,
    pub poisoned: Option<Finding>,
}

impl Reading<'_> {
    pub(super) fn is_definition(&self, string: Value) -> bool {
        self.screening.as_ref().is_some_and(|screening| screening.is_definition(string))
    }
}

impl Screening<'_> {
    fn is_definition(&self, string: Value) -> bool {
        let start = string.span().start;
        let next = self.definitions.partition_point(|part| part.span().start <= start);
        next > 0 && self.definitions[next - 1].contains(string)
    }

    #[inline]
    fn surface(&self, string: Value, text: &str) -> Option<Surface> {
        if !self.screened.is_empty() && self.screened.contains(text) {
            return None;
        }
        match self.is_definition(string) {
            true => self.screens_definitions.then_some(Surface::Definition),
            false => Some(Surface::Result),
        }
    }
}

/// Whether peers match this string against something, so that it must never be rewritten.
fn is_protocol_field(string: Value) -> bool {
    const OPAQUE: [&str; 10] = [
        "cursor",
        "nextCursor",
        "requestState",
        "progressToken",
        "taskId",
        "requestId",
        "elicitationId",
        "protocolVersion",
        "toolUseId",
        "io.modelcontextprotocol/subscriptionId",
    ];
    let is_free_form = |value: Value| {
        matches!(value.key(), Some("structuredContent" | "data" | "arguments" | "input"))
    };
    match string.key() {
        Some("id" | "method") => string.ancestors().take(2).count() == 1,
        Some("code") => string.is_number() && string.ancestors().take(3).count() == 2,
        Some(key) => OPAQUE.contains(&key) && !string.ancestors().any(is_free_form),
        None => false,
    }
}

impl Masker<'_> {
    pub fn sweep(&self, message: Value, reading: &Reading) -> Swept {
        let mut hits = self.detect(message, reading);
        let mut library = Library::new(reading.documents);
        if reading.masks {
            let mut room = self.vault.capacity;
            for hit in hits.iter().filter(|hit| !hit.secrets.is_empty()) {
                self.learn(hit.contents().text(), hit.secrets.iter(), &mut room);
            }
            hits = self.find_again(message, reading, hits);
        }
        if !reading.documents.is_empty() {
            self.note_literals(message, &mut library);
        }
        let mut swept = Swept::default();
        if !hits.is_empty() {
            swept.edits = self.rewrite(message, reading, &hits, library);
            self.report(message, reading, &hits, &mut swept);
        }
        swept
    }

    fn detect<'j>(&self, message: Value<'j>, reading: &Reading) -> Hits<'j> {
        let mut hits = Hits::default();
        // `structuredContent` usually repeats the text.
        let mut last_long: Option<(&str, Option<usize>)> = None;
        let mut harmless = Harmless::for_message_of(message.span().len());
        for (string, written) in message.texts() {
            let is_number = string.is_number();
            if is_number && written.len() < SHORTEST_NUMBER {
                continue;
            }
            let screening = reading.screening.as_ref().filter(|_| !is_number);
            let surface = screening.and_then(|screening| screening.surface(string, written));
            let is_long_prose = written.len() > 256
                && surface != Some(Surface::Definition)
                && matches!(string.label(), Some("text" | "content" | "result" | "output"));
            if let Some((_, hit)) = last_long.filter(|(last, _)| is_long_prose && *last == written)
            {
                hit.into_iter().for_each(|earlier| hits.repeat(string, earlier));
                continue;
            }
            // A key has no name, and is never a field of base64.
            let (contents, name) = match string.is_key() {
                true => (Contents::Plain(written), None),
                false => {
                    let contents = Contents::of(string, written);
                    let name = name_of(contents.text(), string);
                    (contents, name)
                }
            };
            let scanned = Some(Scanned { text: written, name, surface });
            let is_plain = !is_number && matches!(contents, Contents::Plain(_));
            let slot = is_plain.then(|| harmless.slot(written)).flatten();
            if slot.as_deref() == Some(&scanned) {
                continue;
            }
            let text = contents.text();
            let secrets = reading
                .masks
                .then(|| self.detectors.named_secrets(text, name, is_number, self.source));
            let injections = surface
                .map(|s| self.detectors.injections(text, s, self.source))
                .unwrap_or_default();
            let may_have_secrets = secrets.as_ref().is_some_and(|all| all.size_hint().1 != Some(0));
            let may_have_findings = may_have_secrets || !injections.is_empty();
            if let Some(slot) = slot.filter(|_| !may_have_findings) {
                *slot = scanned;
            }
            let hit = (may_have_findings && !is_protocol_field(string))
                .then(|| hits.add(string, secrets.into_iter().flatten(), injections));
            if is_long_prose {
                last_long = Some((written, hit.flatten()));
            }
        }
        hits
    }

    /// Adds the places where known and restored values stand without the context that gave them away.
    fn find_again<'j>(&self, message: Value<'j>, reading: &Reading, hits: Hits<'j>) -> Hits<'j> {
        let known = self.vault.known.read();
        if known.is_empty() && reading.restored.is_empty() {
            return hits;
        }
        let restored = (!reading.restored.is_empty()).then(|| {
            let values = reading.restored.iter().map(|restored| restored.value.as_bytes());
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(values).ok()
        });
        let (mut all, mut detected) = (Hits::default(), hits.iter().peekable());
        for (string, written) in message.texts() {
            let hit = detected.next_if(|hit| hit.string == string);
            let (secrets, injections) =
                hit.map(|hit| (hit.secrets, hit.injections)).unwrap_or_default();
            let contents = Contents::of(string, written);
            let text = contents.text();
            // A short password such as `text` must not take the protocol's own words with it.
            let restored = restored.as_ref().and_then(Option::as_ref).filter(|_| {
                !string.is_key()
                    && !matches!(string.key(), Some("type" | "jsonrpc" | "resultType" | "mimeType"))
            });
            let again = self.find_known(&known, text);
            if restored.is_none()
                && again.size_hint().1 == Some(0)
                && secrets.is_empty()
                && injections.is_empty()
                || is_protocol_field(string)
            {
                continue;
            }
            let echoes = restored.into_iter().flat_map(|restored| restored.find_iter(text));
            let echoes = echoes.map(|found| {
                seen_before(
                    reading.restored[found.pattern().as_usize()].rule.clone(),
                    found.range(),
                )
            });
            let again = merged(again, echoes).filter(|found| is_maskable(string, found));
            all.add(string, merged(secrets.iter(), again), injections.iter());
        }
        all
    }

    fn note_literals(&self, message: Value, library: &mut Library) {
        for (string, written) in
            message.strings().filter(|(_, text)| text.len() >= SHORTEST_MENTION)
        {
            let contents = Contents::of(string, written);
            let text = contents.text();
            let mentions = placeholder::mentions(text).map(|mention| mention.span);
            let mut spans = mentions.chain(notice::find(text)).peekable();
            if spans.peek().is_some() {
                let sections = library.sections(string, text);
                self.with_shelf(|shelf| {
                    for span in spans {
                        sections.at(span.start).inspect(|doc| shelf.note_literal(doc, &text[span]));
                    }
                });
            }
        }
    }

    fn report(&self, message: Value, reading: &Reading, hits: &Hits, swept: &mut Swept) {
        let (mut secrets_left, mut injections_left) = (FINDINGS_REPORTED, FINDINGS_REPORTED);
        for Hit { string, secrets, injections } in hits.iter() {
            let is_definition = reading.is_definition(string);
            let first = if is_definition { &mut swept.poisoned } else { &mut swept.injected };
            if first.is_none() {
                *first = injections.iter().find(|finding| finding.level == Level::Block);
            }
            for (findings, left) in
                [(secrets, &mut secrets_left), (injections, &mut injections_left)]
            {
                let count = findings.iter().len().min(*left);
                *left -= count;
                let pointer = (count > 0).then(|| self.pointer(string, message));
                let placed = |finding| Finding { pointer: pointer.clone(), ..finding };
                swept.findings.extend(findings.iter().take(count).map(placed));
            }
        }
    }
}
