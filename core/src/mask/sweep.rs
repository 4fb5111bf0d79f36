//! Inspects every string, key and number of a message from a server for secrets and injections.

use aho_corasick::{AhoCorasick, MatchKind};
use foldhash::HashSet;

use super::blob::{BINARY_FIELDS, Contents};
use super::harmless::{Harmless, Scanned};
use super::hits::{Hit, Hits, merged};
use super::known::seen_before;
use super::sections::Library;
use super::{Document, Masker, Restored, is_maskable, notice, placeholder};
use crate::detect::{is_vague, name_of};
use crate::json::{Edits, Type, Value};
use crate::scan::injection::{self, Surface};
use crate::scan::secret::may_be_secret_number;
use crate::{Finding, Level};

/// How many findings of one message are reported with their places. All are acted on.
const FINDINGS_REPORTED: usize = 256;

/// A message of this size has words enough to touch most of the injection detector's table.
const WORTH_WARMING: usize = 32 << 10;
/// Nothing shorter looks like a placeholder or a notice.
const SHORTEST_MENTION: usize = placeholder::WORD.len();

/// What is known about a message before it is swept.
#[derive(Default)]
pub(crate) struct SweepOptions<'a> {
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
pub(crate) struct SweepOutcome {
    pub edits: Edits,
    pub findings: Vec<Finding>,
    /// The first injection of level `block` in a result, and in a definition.
    pub injected: Option<Finding>,
    pub poisoned: Option<Finding>,
}

impl SweepOptions<'_> {
    pub(super) fn is_definition(&self, string: Value) -> bool {
        self.screening.as_ref().is_some_and(|screening| screening.is_definition(string))
    }
}

impl Screening<'_> {
    #[inline(always)]
    fn is_definition(&self, string: Value) -> bool {
        let next = self.definitions.partition_point(|part| *part <= string);
        next > 0 && self.definitions[next - 1].contains(string)
    }

    #[inline(always)]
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

/// Whether the verdict on a string under this key may depend on what else its object holds.
fn depends_on_neighbours(label: &str) -> bool {
    is_vague(label) || BINARY_FIELDS.contains(&label)
}

#[derive(Default)]
struct Found<'j> {
    hits: Hits<'j>,
    /// The last long text and its hit, since `structuredContent` usually repeats it.
    last_long: Option<(&'j str, Option<usize>)>,
}

impl Masker<'_> {
    pub fn sweep(&self, message: Value, reading: &SweepOptions) -> SweepOutcome {
        let mut library = Library::new(reading.documents);
        let mut hits = self.detect(message, reading, &mut library);
        if reading.masks {
            let mut room = self.vault.capacity;
            for hit in hits.iter().filter(|hit| !hit.secrets.is_empty()) {
                self.learn(hit.contents().text(), hit.secrets.iter(), &mut room);
            }
            hits = self.find_again(message, reading, hits);
        }

        let mut swept = SweepOutcome::default();
        if !hits.is_empty() {
            swept.edits = self.rewrite(message, reading, &hits, library);
            self.report(message, reading, &hits, &mut swept);
        }
        swept
    }

    fn detect<'j>(
        &self,
        message: Value<'j>,
        reading: &SweepOptions,
        library: &mut Library,
    ) -> Hits<'j> {
        let mut found = Found::default();
        if reading.screening.is_some() && message.span().len() >= WORTH_WARMING {
            injection::warm();
        }
        let mut harmless = Harmless::for_values(message.descendants().len());
        for string in message.descendants() {
            let Some(text) = string.as_text() else { continue };
            let kind = string.kind();
            if kind == Type::Number && !may_be_secret_number(text) {
                continue;
            }
            let screening = reading.screening.as_ref().filter(|_| kind != Type::Number);
            let scanned = Scanned {
                text,
                label: if kind == Type::Key { None } else { string.label() },
                surface: screening.and_then(|screening| screening.surface(string, text)),
            };
            let slot = if kind == Type::Number { None } else { harmless.slot(&scanned) };
            if slot.as_deref() != Some(&Some(scanned))
                && self.inspect(string, scanned, reading, library, &mut found)
                && let Some(slot) = slot
                && !scanned.label.is_some_and(depends_on_neighbours)
            {
                *slot = Some(scanned);
            }
        }
        found.hits
    }

    /// Scans one string, and says whether it holds nothing of note.
    #[inline(never)]
    fn inspect<'j>(
        &self,
        string: Value<'j>,
        Scanned { text: written, label, surface }: Scanned<'j>,
        reading: &SweepOptions,
        library: &mut Library,
        Found { hits, last_long }: &mut Found<'j>,
    ) -> bool {
        let contents = Contents::of(string, written);
        let text = contents.text();
        let has_literals =
            !reading.documents.is_empty() && self.note_literals(string, text, library);
        let is_long_prose = written.len() > 256
            && surface != Some(Surface::Definition)
            && matches!(label, Some("text" | "content" | "result" | "output"));
        if let Some((_, hit)) = last_long.filter(|(last, _)| is_long_prose && *last == written) {
            hit.into_iter().for_each(|earlier| hits.repeat(string, earlier));
            return false;
        }
        let name = label.and_then(|_| name_of(text, string));
        let secrets = (reading.masks)
            .then(|| self.detectors.named_secrets(text, name, string.is_number(), self.source));
        let injections =
            surface.map(|s| self.detectors.injections(text, s, self.source)).unwrap_or_default();
        let may_have_secrets = secrets.as_ref().is_some_and(|all| all.size_hint().1 != Some(0));
        let may_have_findings = may_have_secrets || !injections.is_empty();
        let hit = (may_have_findings && !is_protocol_field(string))
            .then(|| hits.add(string, secrets.into_iter().flatten(), injections));
        if is_long_prose {
            *last_long = Some((written, hit.flatten()));
        }
        !may_have_findings && !has_literals
    }

    /// Adds the places where known and restored values stand without the context that gave them away.
    fn find_again<'j>(
        &self,
        message: Value<'j>,
        reading: &SweepOptions,
        hits: Hits<'j>,
    ) -> Hits<'j> {
        let known = self.vault.known.read();
        if known.is_empty() && reading.restored.is_empty() {
            return hits;
        }
        let restored = (!reading.restored.is_empty()).then(|| {
            let values = reading.restored.iter().map(|restored| restored.value.as_bytes());
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(values).ok()
        });
        let (mut all, mut detected) = (Hits::default(), hits.iter().peekable());
        let shortest = if restored.is_some() { 0 } else { known.shortest() };
        for string in message.descendants() {
            let hit = detected.next_if(|hit| hit.string == string);
            let is_read = |text: &&str| text.len() >= shortest || hit.is_some();
            let Some(written) = string.as_text().filter(is_read) else { continue };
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

    /// Notes what the server itself wrote in the shape of our masks, and says whether there was any.
    fn note_literals(&self, string: Value, text: &str, library: &mut Library) -> bool {
        if text.len() < SHORTEST_MENTION {
            return false;
        }
        let mentions = placeholder::mentions(text).map(|mention| mention.span);
        let mut spans = mentions.chain(notice::find(text)).peekable();
        spans.peek().is_some() && {
            let sections = library.sections(string, text);
            self.with_shelf(|shelf| {
                for span in spans {
                    sections.at(span.start).inspect(|doc| shelf.note_literal(doc, &text[span]));
                }
            });
            true
        }
    }

    fn report(
        &self,
        message: Value,
        reading: &SweepOptions,
        hits: &Hits,
        swept: &mut SweepOutcome,
    ) {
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
