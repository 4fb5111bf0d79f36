//! Inspects every string, key and number of a message for secrets and injections.

use aho_corasick::{AhoCorasick, MatchKind};

use super::blob::{BINARY_FIELDS, Contents};
use super::clean_cache::{CleanCache, Input};
use super::hits::{Hits, merged};
use super::known::{Known, seen_before};
use super::masker::{Coverage, Masker, is_maskable};
use super::options::SweepOptions;
use super::sections::DocumentIndex;
use super::structure::Structure;
use super::{notice, placeholder, protocol};
use crate::detect::{JsonNode, name_of};
use crate::json::{Type, Value};
use crate::scan::injection::{self, Surface};
use crate::scan::secret::{AUDITED_BYTES, Context, tree};
use crate::{Finding, Level, printable};

/// A message of this size has words enough to touch most of the injection detector's table.
const WORTH_WARMING: usize = 32 << 10;
/// Nothing shorter looks like a placeholder or a notice.
const SHORTEST_MENTION: usize = placeholder::WORD.len();
/// How many injections of one message are kept, and get a notice in their place. Later ones count
/// only if they change the verdict, and one notice for the whole message stands for them.
const MOST_INJECTIONS: usize = 4096;

/// What is being swept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// What a server sent. Its protocol fields are left alone, and its secrets are remembered.
    Message,
    /// A copy for a hook or a person, in which every string is plain text.
    Copy(Coverage),
    /// The same for the audit log.
    Audit { is_clean: bool },
}

pub(super) struct Sweep<'a, 'j> {
    masker: &'a Masker<'a>,
    options: &'a SweepOptions<'a>,
    purpose: Purpose,
    root: Value<'j>,
    documents: DocumentIndex<'a>,
    structure: Structure<'j>,
    hits: Hits<'j>,
    /// The last long text and its hit, since `structuredContent` usually repeats it.
    last_long: Option<(&'j str, Option<usize>)>,
    injections: usize,
    /// Whether an injection of level `block` has been kept from a result, and from a definition.
    has_blocking: [bool; 2],
    has_strays: bool,
}

impl<'a, 'j> Sweep<'a, 'j> {
    pub fn new(
        masker: &'a Masker<'a>,
        root: Value<'j>,
        options: &'a SweepOptions<'a>,
        purpose: Purpose,
    ) -> Self {
        Self {
            masker,
            options,
            purpose,
            root,
            documents: DocumentIndex::new(options.documents),
            structure: Structure::default(),
            hits: Hits::default(),
            last_long: None,
            injections: 0,
            has_blocking: [false; 2],
            has_strays: false,
        }
    }

    pub fn run(&mut self) -> Hits<'j> {
        if self.purpose != Purpose::Copy(Coverage::Known) {
            self.scan_each_string();
        }
        let hits = std::mem::take(&mut self.hits);
        if !self.options.masks {
            return hits;
        }
        let hits = self.with_named_by_structure(hits);
        // What may not be a secret is masked again only within this message.
        let mut doubtful = Known::default();
        if self.purpose != Purpose::Copy(Coverage::Known) {
            let (vault, server) = (self.masker.vault, self.masker.server());
            let (mut room, mut local_room) = (vault.capacity(), vault.capacity());
            for hit in hits.iter().filter(|hit| !hit.secrets.is_empty()) {
                let contents = self.contents(hit.string);
                let is_remembered = self.purpose == Purpose::Message;
                if is_remembered {
                    vault.learn(server, contents.text(), hit.secrets.iter(), &mut room);
                }
                let others =
                    hit.secrets.iter().filter(|finding| !(is_remembered && finding.is_sure));
                doubtful.learn(
                    server,
                    (contents.text(), others),
                    vault.capacity(),
                    &mut local_room,
                );
            }
        }
        if !self.options.documents.is_empty() {
            self.add_values_of_documents(&mut doubtful);
        }
        self.with_known_values(hits, &doubtful)
    }

    /// A value stays masked in its document, even if it has lost the name that gave it away.
    fn add_values_of_documents(&self, known: &mut Known) {
        let of_documents: Vec<_> = self.masker.with_values(|values| {
            let all = self.options.documents.iter().flat_map(|document| values.of(document));
            let kept = all.filter(|(_, masked)| masked.is_masked_under_any_name());
            kept.map(|(_, masked)| (masked.as_read().value.clone(), masked.rule.clone())).collect()
        });
        let everywhere = self.masker.vault.known();
        for (value, rule) in of_documents {
            if !everywhere.has(&value) {
                known.add(&value, rule);
            }
        }
    }

    /// Whether a document holds a placeholder that stands for one of its own values.
    pub fn has_strays(&self) -> bool {
        self.has_strays
    }

    pub fn into_documents(self) -> DocumentIndex<'a> {
        self.documents
    }

    #[inline]
    fn contents(&self, string: Value<'j>) -> Contents<'j> {
        let text = string.as_text().unwrap_or_default();
        if self.purpose == Purpose::Message {
            Contents::of(string, text)
        } else {
            Contents::Plain(text)
        }
    }

    fn is_exempt(&self, string: Value) -> bool {
        self.purpose == Purpose::Message && protocol::is_opaque_field(string)
    }

    fn context<'n>(&self, string: Value, name: Option<&'n str>) -> Context<'n> {
        let is_for_audit = matches!(self.purpose, Purpose::Audit { .. });
        let name = if is_for_audit { tree::typed_name(JsonNode(string)).or(name) } else { name };
        Context { name, document: None, is_number: string.is_number(), is_for_audit }
    }

    fn scan_each_string(&mut self) {
        let options = self.options;
        if options.screening.is_some() && self.root.span().len() >= WORTH_WARMING {
            injection::warm();
        }
        let mut cache = CleanCache::for_values(self.root.descendants().len());
        for string in self.root.descendants_except(options.found_clean) {
            let Some(text) = string.as_text() else { continue };
            let kind = string.kind();
            if kind == Type::Number && !tree::may_be_secret_number(text) {
                continue;
            }
            let screening = options.screening.as_ref().filter(|_| kind != Type::Number);
            let input = Input {
                text,
                label: if kind == Type::Key { None } else { string.label() },
                surface: screening.and_then(|screening| screening.surface(string, text)),
            };
            let slot = if kind == Type::Number { None } else { cache.slot(&input) };
            if slot.as_deref() != Some(&Some(input))
                && self.scan(string, input)
                && let Some(slot) = slot
                && !input.label.is_some_and(depends_on_neighbours)
            {
                *slot = Some(input);
            }
        }
    }

    /// Scans one string, and says whether it holds nothing of note.
    #[inline(never)]
    fn scan(
        &mut self,
        string: Value<'j>,
        Input { text: written, label, surface }: Input<'j>,
    ) -> bool {
        let Masker { detectors, source, .. } = *self.masker;
        let contents = if self.purpose == Purpose::Message {
            Contents::of(string, written)
        } else {
            Contents::Plain(written)
        };
        let mut text = contents.text();
        if self.purpose == (Purpose::Audit { is_clean: true }) {
            text = printable::head(text, AUDITED_BYTES);
        }
        let has_documents = !self.options.documents.is_empty();
        let has_literals = has_documents && self.note_literals(string, text);
        let is_body =
            matches!(label, Some("text" | "content" | "result" | "output" | "stdout" | "blob"));
        let is_long = is_body && written.len() > 256 && surface != Some(Surface::Definition);
        if let Some((_, hit)) = self.last_long.filter(|(last, _)| is_long && *last == written) {
            if let Some(earlier) = hit {
                self.hits.repeat(string, earlier);
            }
            return false;
        }

        let mut injections =
            surface.map(|surface| detectors.injections(text, surface, source)).unwrap_or_default();
        let context = self.context(string, label.and_then(|_| name_of(text, string)));
        let is_file = has_documents && is_body;
        let sections =
            (self.options.masks && is_file).then(|| self.documents.sections(string, text));
        let (first, later) = match sections.as_ref().map(|sections| sections.starts()) {
            Some([(0, first), later @ ..]) => (Some(first.label()), later),
            starts => (None, starts.unwrap_or_default()),
        };
        // Each file of a read of several is scanned under its own name.
        let part = |number: usize| later.get(number).map_or(text.len(), |(start, _)| *start);
        let head = &text[..part(0)];
        let secrets = self
            .options
            .masks
            .then(|| detectors.scan_secrets(head, Context { document: first, ..context }));
        let names_others =
            secrets.as_ref().is_some_and(|secrets| self.structure.note(string, text, secrets));
        let may_have_findings = !injections.is_empty()
            || !later.is_empty()
            || secrets.as_ref().is_some_and(|secrets| secrets.len() > 0);
        let mut hit = None;
        if may_have_findings && !self.is_exempt(string) {
            self.cap_injections(&mut injections, surface);
            let in_head = secrets
                .into_iter()
                .flat_map(|found| detectors.unless_excepted(found, head, source));
            let in_later = later.iter().enumerate().flat_map(|(number, &(start, document))| {
                let file = &text[start..part(number + 1)];
                let found = detectors
                    .scan_secrets(file, Context { document: Some(document.label()), ..context });
                let moved = move |found: Finding| Finding {
                    start: start + found.start,
                    end: start + found.end,
                    ..found
                };
                detectors.unless_excepted(found, file, source).map(moved)
            });
            hit = self.hits.add(string, in_head.chain(in_later), injections);
        }
        if is_long {
            self.last_long = Some((written, hit));
        }
        !may_have_findings && !has_literals && !names_others && !is_file
    }

    fn cap_injections(&mut self, injections: &mut Vec<Finding>, surface: Option<Surface>) {
        let has_blocking =
            &mut self.has_blocking[usize::from(surface == Some(Surface::Definition))];
        let blocks = injections.iter().any(|finding| finding.level == Level::Block);
        if self.injections >= MOST_INJECTIONS
            && !injections.is_empty()
            && (*has_blocking || !blocks)
        {
            injections.clear();
            self.hits.drop_injections();
        }
        *has_blocking |= blocks;
        self.injections += injections.len();
    }

    /// Notes what the server itself wrote in the shape of our masks, and says whether there was any.
    fn note_literals(&mut self, string: Value, text: &str) -> bool {
        // Each has a capital `R` or `C`, and most short strings have neither.
        let has_capital = || text.bytes().fold(false, |any, b| any | (b == b'R') | (b == b'C'));
        if text.len() < SHORTEST_MENTION || (text.len() < 64 && !has_capital()) {
            return false;
        }
        let mentions = placeholder::mentions(text).map(|mention| mention.span);
        let mut spans = mentions.chain(notice::find(text)).peekable();
        if spans.peek().is_none() {
            return false;
        }
        let sections = self.documents.sections(string, text);
        self.masker.with_values(|values| {
            for span in spans {
                if let Some(document) = sections.at(span.start) {
                    let masked = values.get(&text[span.clone()]);
                    self.has_strays |= masked.is_some_and(|masked| masked.is_of(document));
                    values.note_literal(document, &text[span]);
                }
            }
        });
        true
    }

    /// Adds the secrets that other strings of the message give away.
    fn with_named_by_structure(&mut self, hits: Hits<'j>) -> Hits<'j> {
        let Masker { detectors, source, .. } = *self.masker;
        let named = self.structure.named_values(self.root);
        let key_lines = self.structure.key_lines(self.root, detectors);
        if named.is_empty() && key_lines.is_empty() {
            return hits;
        }
        let (mut named, mut key_lines) =
            (named.into_iter().peekable(), key_lines.into_iter().peekable());
        let (mut all, mut earlier) = (hits.cleared(), hits.iter().peekable());
        for (string, text) in self.root.texts() {
            let hit = earlier.next_if(|hit| hit.string == string);
            let (secrets, injections) =
                hit.map(|hit| (hit.secrets, hit.injections)).unwrap_or_default();
            let name = named.next_if(|(value, _)| *value == string).map(|(_, name)| name);
            let by_name =
                name.map(|name| detectors.scan_secrets(text, self.context(string, Some(name))));
            let by_name = by_name
                .into_iter()
                .flat_map(|found| detectors.unless_excepted(found, text, source));
            let lines =
                std::iter::from_fn(|| Some(key_lines.next_if(|(line, _)| *line == string)?.1));
            let lines = lines.filter(|line| !detectors.lets_secret_through(line, text, source));
            // The offsets of an encoded string's findings are those of its decoded text.
            let is_plain = || matches!(self.contents(string), Contents::Plain(_));
            let more = merged(by_name, lines).filter(|_| is_plain());
            all.add(string, merged(secrets.iter(), more), injections.iter());
        }
        all
    }

    /// Adds the places where known and restored values stand without the context that gave them away.
    fn with_known_values(&self, hits: Hits<'j>, doubtful: &Known) -> Hits<'j> {
        let (known, restored) = (self.masker.vault.known(), self.options.restored);
        if known.is_empty() && doubtful.is_empty() && restored.is_empty() {
            return hits;
        }
        let values = restored.iter().map(|restored| restored.value.as_bytes());
        let search =
            || AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(values).ok();
        let echoes = (!restored.is_empty()).then(search).flatten();
        let (mut all, mut earlier) = (hits.cleared(), hits.iter().peekable());
        let shortest = if echoes.is_some() { 0 } else { known.shortest().min(doubtful.shortest()) };
        for string in self.root.descendants() {
            let hit = earlier.next_if(|hit| hit.string == string);
            if hit.is_none() && string.as_text().is_none_or(|text| text.len() < shortest) {
                continue;
            }
            let (secrets, injections) =
                hit.map(|hit| (hit.secrets, hit.injections)).unwrap_or_default();
            let contents = self.contents(string);
            let text = contents.text();
            // A short password such as `text` must not take the protocol's own words with it.
            let echoes = echoes.as_ref().filter(|_| {
                !string.is_key()
                    && !matches!(string.key(), Some("type" | "jsonrpc" | "resultType" | "mimeType"))
            });
            let again = [&*known, doubtful].map(|values| self.masker.find_known(values, text));
            let is_clean = echoes.is_none()
                && again.iter().all(|found| found.size_hint().1 == Some(0))
                && secrets.is_empty()
                && injections.is_empty();
            if is_clean || self.is_exempt(string) {
                continue;
            }
            let echoes = echoes.into_iter().flat_map(|echoes| echoes.find_iter(text));
            let echoes = echoes.map(|found| {
                seen_before(restored[found.pattern().as_usize()].rule.clone(), found.range())
            });
            let [sure, doubtful] = again;
            let again =
                merged(merged(sure, doubtful), echoes).filter(|found| is_maskable(string, found));
            all.add(string, merged(secrets.iter(), again), injections.iter());
        }
        all
    }
}

/// Whether the verdict on a string under this key may depend on what else its object holds.
fn depends_on_neighbours(label: &str) -> bool {
    tree::is_vague(label) || BINARY_FIELDS.contains(&label)
}
