//! Inspects every string and key of a message from a server for secrets and injections.

use aho_corasick::{AhoCorasick, MatchKind};
use foldhash::HashSet;

use super::blob::Contents;
use super::known::seen_before;
use super::sections::Library;
use super::{Document, Masker, Restored, merge, notice, placeholder};
use crate::json::{Edits, Value};
use crate::scan::injection::Surface;
use crate::{Finding, Level};

/// How many findings of one message are reported with their places. All are acted on.
const FINDINGS_REPORTED: usize = 256;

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

/// A string with findings.
pub(super) struct Hit<'j> {
    pub string: Value<'j>,
    pub contents: Contents<'j>,
    pub secrets: Vec<Finding>,
    pub injections: Vec<Finding>,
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
        Some("id" | "method") => string.ancestors().count() == 1,
        Some(key) => OPAQUE.contains(&key) && !string.ancestors().any(is_free_form),
        None => false,
    }
}

impl Masker<'_> {
    pub fn sweep(&self, message: Value, reading: &Reading) -> Swept {
        let mut hits = self.detect(message, reading);
        let mut library = Library::new(reading.documents);
        if reading.masks {
            self.learn(hits.iter().map(|hit| (hit.contents.text(), &*hit.secrets)));
            hits = self.find_again(message, reading, hits);
        }
        if !reading.documents.is_empty() {
            self.note_literals(message, &mut library);
        }
        let mut swept = Swept::default();
        if !hits.is_empty() {
            swept.edits = self.rewrite(message, reading, &hits, library);
            self.report(message, reading, hits, &mut swept);
        }
        swept
    }

    fn detect<'j>(&self, message: Value<'j>, reading: &Reading) -> Vec<Hit<'j>> {
        let mut hits = Vec::new();
        // `structuredContent` usually repeats the text.
        let mut last_long: Option<(&str, Vec<Finding>, Vec<Finding>)> = None;
        for (string, written) in message.strings() {
            let contents = Contents::of(string, written);
            let (text, key) = (contents.text(), string.label());
            let surface = reading.screening.as_ref().and_then(|s| s.surface(string, written));
            let is_long_prose = written.len() > 256
                && surface != Some(Surface::Definition)
                && matches!(key, Some("text" | "content" | "result" | "output"));
            let (secrets, injections) = match &last_long {
                Some((last, secrets, injections)) if is_long_prose && *last == written => {
                    (secrets.clone(), injections.clone())
                }
                _ => (
                    if reading.masks {
                        self.detectors.secrets(text, key, self.source)
                    } else {
                        Vec::new()
                    },
                    surface
                        .map(|s| self.detectors.injections(text, s, self.source))
                        .unwrap_or_default(),
                ),
            };
            if is_long_prose {
                last_long = Some((written, secrets.clone(), injections.clone()));
            }
            if !(secrets.is_empty() && injections.is_empty() || is_protocol_field(string)) {
                hits.push(Hit { string, contents, secrets, injections });
            }
        }
        hits
    }

    /// Adds the places where known and restored values stand without the context that gave them away.
    fn find_again<'j>(
        &self,
        message: Value<'j>,
        reading: &Reading,
        hits: Vec<Hit<'j>>,
    ) -> Vec<Hit<'j>> {
        let known = self.vault.known.read();
        if known.is_empty() && reading.restored.is_empty() {
            return hits;
        }
        let restored = (!reading.restored.is_empty()).then(|| {
            let values = reading.restored.iter().map(|restored| restored.value.as_bytes());
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(values).ok()
        });
        let mut detected = hits.into_iter().peekable();
        let with_known = |(string, written)| {
            let mut hit = detected.next_if(|hit| hit.string == string).unwrap_or_else(|| {
                let (secrets, injections) = Default::default();
                Hit { string, contents: Contents::of(string, written), secrets, injections }
            });
            let text = hit.contents.text();
            self.add_known(&known, text, &mut hit.secrets);
            // A short password such as `text` must not take the protocol's own words with it.
            if let Some(Some(restored)) = &restored
                && !string.is_key()
                && !matches!(string.key(), Some("type" | "jsonrpc" | "resultType" | "mimeType"))
            {
                let rule = |found: aho_corasick::Match| {
                    reading.restored[found.pattern().as_usize()].rule.clone()
                };
                let echoes =
                    restored.find_iter(text).map(|found| seen_before(rule(found), found.range()));
                merge(&mut hit.secrets, echoes.collect());
            }
            let is_clean = hit.secrets.is_empty() && hit.injections.is_empty();
            (!is_clean && !is_protocol_field(string)).then_some(hit)
        };
        message.strings().filter_map(with_known).collect()
    }

    fn note_literals(&self, message: Value, library: &mut Library) {
        for (string, written) in message.strings() {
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

    fn report(&self, message: Value, reading: &Reading, hits: Vec<Hit>, swept: &mut Swept) {
        let (mut secrets_left, mut injections_left) = (FINDINGS_REPORTED, FINDINGS_REPORTED);
        for Hit { string, secrets, injections, .. } in hits {
            let is_definition = reading.is_definition(string);
            let first = if is_definition { &mut swept.poisoned } else { &mut swept.injected };
            if first.is_none() {
                *first = injections.iter().find(|finding| finding.level == Level::Block).cloned();
            }
            for (findings, left) in
                [(secrets, &mut secrets_left), (injections, &mut injections_left)]
            {
                let count = findings.len().min(*left);
                *left -= count;
                let pointer = (count > 0).then(|| self.pointer(string, message));
                let placed = |finding| Finding { pointer: pointer.clone(), ..finding };
                swept.findings.extend(findings.into_iter().take(count).map(placed));
            }
        }
    }
}
