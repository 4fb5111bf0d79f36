//! Applies pins and policy to a list of definitions on its way to the client, and notes in the
//! catalog what the list held.

use std::time::SystemTime;

use foldhash::{HashMap, HashSet};

use super::exchange::{InFlight, PageRequest};
use super::list_role::{Collector, DefinitionMasker, ListRole};
use super::reviews::Reviews;
use crate::Error;
use crate::audit::{AboutDefinition, AuditEvent, DefinitionEvent};
use crate::config::{LogLevel, Target};
use crate::definition::DefinitionKind;
use crate::json::{Edits, Json, Value};
use crate::pins::{Capabilities, Checked, FirstSights, PinCheck, Trust, change_versions};
use crate::pipeline::{Catalog, Context, Listed, MOST_NAMES, Refusal, Report, plural};
use crate::wire::{Message, MessageKind};

const MOST_FINDINGS: usize = 256;
/// A prompt or resource with a longer name is not remembered.
const LONGEST_NAME: usize = 4096;

#[derive(Default)]
pub(super) struct Lists {
    role: Option<ListRole>,
    /// The names so far of each listing that began at its first page.
    names: HashMap<DefinitionKind, HashSet<String>>,
    /// For each listing that is under way: what it has yet to pin, and for which client.
    first_sights: HashMap<DefinitionKind, (FirstSights, Capabilities)>,
    /// The kinds of which there has been a whole list.
    completed: HashSet<DefinitionKind>,
    /// What has been reported of which definition, by its hash.
    reported: HashSet<(DefinitionEvent, String)>,
    /// What the server calls its version.
    version: Option<String>,
}

/// What checking a page touches outside [`Lists`].
pub(super) struct Listing<'a> {
    pub context: &'a Context,
    pub catalog: &'a mut Catalog,
    pub reviews: &'a mut Reviews,
    pub report: &'a mut Report,
}

impl Lists {
    pub fn new(role: Option<ListRole>) -> Self {
        Self { role, ..Self::default() }
    }

    /// The same, with nothing seen.
    pub fn reset(&mut self) {
        *self = Self::new(self.role.take());
    }

    pub fn is_survey(&self) -> bool {
        matches!(self.role, Some(ListRole::Survey(_)))
    }

    /// Whether the server is one that a gateway offers to its users.
    pub fn is_service(&self) -> bool {
        matches!(self.role, Some(ListRole::Service(_)))
    }

    /// Pins what listings that have not reached their last page have put off.
    pub fn save_first_sights(
        &mut self,
        context: &Context,
        catalog: &mut Catalog,
    ) -> Result<(), Error> {
        for (kind, (sights, capabilities)) in &mut self.first_sights {
            let saved = sights.save(context.shared(), context.pin_scope(*capabilities), *kind);
            if let Some(target) = kind.target().filter(|_| sights.take_outdated()) {
                catalog.invalidate(target);
            }
            saved?;
        }
        Ok(())
    }

    /// Checks an answer, if it is one to a request for definitions.
    pub fn check(&mut self, listing: Listing, answer: &mut InFlight) -> Result<(), Refusal> {
        let InFlight { message, exchange, .. } = answer;
        let Some((kind, request)) = exchange.header.lists.zip(exchange.page_request()) else {
            return Ok(());
        };
        if let Some(version) = server_version(message) {
            self.version = Some(listing.context.shown(version, 64));
        }
        if let Some(ListRole::Survey(collector)) = &self.role {
            let context = listing.context;
            let store = &context.shared().store;
            // A check that finds drift is reviewed too, but pins nothing.
            if self.version.is_some() && kind == DefinitionKind::Tools && store.may_have_rows() {
                change_versions(store, context.pin_name(), |versions| {
                    versions.seen = versions.seen.as_ref().and(self.version.clone());
                })
                .map_err(Refusal::state)?;
            }
            return collect(&**collector, message, kind);
        }
        let has_local_tools = !exchange.call.hooks.chain().tools.is_empty();
        if kind == DefinitionKind::Tools && has_local_tools && message.is_method_not_found() {
            let empty = Json::parse(r#"{"tools":[]}"#).map_err(Refusal::malformed)?;
            *message = exchange.header.answer(empty.root()).map_err(Refusal::malformed)?;
        }
        if message.kind() != MessageKind::Result {
            return Ok(());
        }
        let mut edits = Edits::default();
        if let Some(capabilities) = message.field("capabilities").filter(|all| all.is_object())
            && has_local_tools
            && capabilities.get("tools").is_none()
        {
            edits.set(capabilities, &[("tools", "{}")]);
        }
        match message.field(kind.member()).filter(|listed| !listed.is_null()) {
            Some(listed) if !listed.is_array() && kind != DefinitionKind::Instructions => {
                return Err(Refusal::malformed("its list is not an array"));
            }
            Some(_) => {
                self.check_page(listing, answer, (kind, request), &mut edits)
                    .map_err(Refusal::state)?;
            }
            None => {}
        }
        answer.message.edit(edits).map_err(Refusal::malformed)
    }

    fn check_page(
        &mut self,
        Listing { context, catalog, reviews, report }: Listing,
        InFlight { message, exchange, .. }: &InFlight,
        (kind, request): (DefinitionKind, PageRequest),
        edits: &mut Edits,
    ) -> Result<(), Error> {
        let Some(listed) = message.field(kind.member()) else { return Ok(()) };
        let (shared, now) = (context.shared(), report.now);
        let (is_tools, chain) = (kind == DefinitionKind::Tools, exchange.call.hooks.chain());
        let is_denied = |definition: Value| {
            let named = kind.target().zip(kind.name_of(definition));
            named.is_some_and(|(target, name)| context.is_denied(target, name, Some(definition)))
        };
        let all: Vec<_> = match kind {
            DefinitionKind::Instructions => vec![listed],
            _ => listed.elements().collect(),
        };
        let mut offered = Vec::with_capacity(all.len());
        for definition in all.iter().copied() {
            let tool_name = kind.name_of(definition).filter(|_| is_tools);
            if tool_name.is_some_and(|name| chain.tool(name).is_some()) {
                // A local tool takes the place of the server's tool of that name.
                continue;
            }
            if !is_denied(definition) {
                offered.push(definition);
            } else if let Some(name) = tool_name {
                let listed = Listed::new(Trust::Unlisted, request.generation, definition.raw());
                catalog.add(Target::Tool, name, listed);
            }
        }

        if request.is_first {
            self.save_first_sights(context, catalog)?;
        }
        let changes_before = shared.store.changes()?;
        let withholds_new = self.has_drifted(context, report, kind, &all)?;
        let is_last_page = message.field("nextCursor").is_none_or(Value::is_null);
        let whole_list = self.whole_list(kind, &all, request.is_first, is_last_page);
        let known_hash = &|name: &str, text: &str| catalog.hash_of(name, text);
        let (masker, scope) = (context.masker(None), context.pin_scope(request.capabilities));
        let pin_check = PinCheck { shared, masker, scope, kind, now, withholds_new, known_hash };
        let (sights, _) = self
            .first_sights
            .entry(kind)
            .or_insert_with(|| (FirstSights::default(), request.capabilities));
        let page = pin_check.page(&offered, sights, is_last_page)?;
        let is_outdated = sights.take_outdated();
        if is_last_page {
            self.first_sights.remove(&kind);
        }
        if let Some(names) = &whole_list {
            pin_check.note_removed(names, self.completed.insert(kind))?;
        }
        self.note_version(context, &page)?;
        self.report_page(context, report, kind, &page)?;

        if let Some(target) = kind.target() {
            let waited = now.duration_since(exchange.call.started()).unwrap_or_default();
            let asked_at = shared.store.time(now)?.checked_sub(waited);
            remember(catalog, target, &page, request, asked_at.unwrap_or(SystemTime::UNIX_EPOCH));
            if let Some(names) = &whole_list {
                catalog.keep_only(target, names);
            }
            if is_outdated {
                catalog.invalidate(target);
            }
        }

        let local_tools = chain.tools.iter().filter(|_| is_tools && is_last_page);
        let local_tools = local_tools.map(|tool| tool.definition.clone());
        let is_offered = |text: &String| !Json::parse(&**text).is_ok_and(|it| is_denied(it.root()));
        let local_tools: Vec<_> = local_tools.filter(is_offered).collect();
        let kept = rewrite(listed, kind, &page, &local_tools, edits);
        if let Some(scope) = message.field("cacheScope")
            && (kept < all.len() || !local_tools.is_empty())
        {
            edits.replace(scope, "\"private\"");
        }
        let mut waiting = page.iter().filter(|it| it.trust.awaits_review()).peekable();
        if waiting.peek().is_some() && !context.is_monitoring() {
            if let Some(lifetime) = message.field("ttlMs") {
                edits.replace(lifetime, "0");
            }
            waiting.for_each(|checked| reviews.watch(kind, &checked.sha256, changes_before, now));
        }
        Ok(())
    }

    /// Keeps the server's version for a reviewer, when a page has new pins or something to review.
    fn note_version(&self, context: &Context, page: &[Checked]) -> Result<(), Error> {
        let differs = page.iter().any(|it| it.trust != Trust::Trusted && news(it).is_some());
        let is_first = self.version.is_some() && page.iter().all(|it| it.is_newly_pinned);
        if !(differs || is_first && !page.is_empty()) {
            return Ok(());
        }
        change_versions(&context.shared().store, context.pin_name(), |versions| {
            versions.seen.clone_from(&self.version);
            if !differs && versions.approved.is_none() {
                versions.approved.clone_from(&self.version);
            }
        })
    }

    fn has_drifted(
        &self,
        context: &Context,
        report: &mut Report,
        kind: DefinitionKind,
        page: &[Value],
    ) -> Result<bool, Error> {
        let Some(ListRole::Service(check)) = &self.role else { return Ok(false) };
        let masker = DefinitionMasker(context.masker(None));
        let has_drifted = check.has_drifted(context.server(), kind, page, &masker, report.now)?;
        if has_drifted {
            report.log(context, LogLevel::Warn, "drift_detected", None, || {
                let command = context.review_command();
                format!("what it offers has changed since it was approved; approve the change on the admin page, or run `{command}`")
            });
        }
        Ok(has_drifted)
    }

    /// Every name of a list, once its last page follows from its first.
    fn whole_list(
        &mut self,
        kind: DefinitionKind,
        page: &[Value],
        is_first: bool,
        is_last: bool,
    ) -> Option<HashSet<String>> {
        if matches!(kind, DefinitionKind::Resources | DefinitionKind::Instructions) {
            return None;
        }
        let earlier = self.names.remove(&kind);
        let mut names = if is_first { HashSet::default() } else { earlier? };
        names.extend(page.iter().filter_map(|it| kind.name_of(*it)).map(str::to_owned));
        if is_last {
            return Some(names);
        }
        if names.len() <= MOST_NAMES {
            self.names.insert(kind, names);
        }
        None
    }

    /// Records and logs what is new about each definition, once for the session.
    fn report_page(
        &mut self,
        context: &Context,
        report: &mut Report,
        kind: DefinitionKind,
        page: &[Checked],
    ) -> Result<(), Error> {
        let noun = kind.noun();
        for checked in page {
            let Some((event, reason)) = news(checked) else { continue };
            if self.reported.len() >= MOST_NAMES
                || !self.reported.insert((event, checked.sha256.clone()))
            {
                continue;
            }
            let name = context.shown(checked.name, 128);
            let definition = AboutDefinition { kind, name: &name, sha256: &checked.sha256 };
            let seen = AuditEvent::DefinitionSeen {
                event,
                definition,
                reason,
                findings: &checked.findings,
            };
            let id = report.record(context, seen)?;
            let level =
                if event == DefinitionEvent::Pinned { LogLevel::Debug } else { LogLevel::Warn };
            report.log(context, level, event.name(), Some(id), || {
                let review = format!("; run `{}`", context.review_command());
                let review = if checked.trust.awaits_review() { &review } else { "" };
                match kind {
                    DefinitionKind::Instructions => {
                        format!("the text of its instructions {reason}{review}")
                    }
                    _ => format!("{noun} `{name}` {reason}{review}"),
                }
            });
            let room = MOST_FINDINGS.saturating_sub(report.findings.len());
            report.findings.extend(checked.findings.iter().take(room).cloned());
        }
        let pinned = page.iter().filter(|checked| checked.is_newly_pinned).count();
        if pinned > 0 && kind != DefinitionKind::Instructions {
            let message =
                || format!("pinned {pinned} new {noun}{}, to notice later changes", plural(pinned));
            report.log(context, LogLevel::Info, "pinned", None, message);
        }
        Ok(())
    }
}

/// A handshake has it as a member, and since 2026-07-28 any result may have it in `_meta`.
fn server_version<'m>(answer: &'m Message) -> Option<&'m str> {
    let in_meta = || answer.field("_meta")?.get("io.modelcontextprotocol/serverInfo");
    answer.field("serverInfo").or_else(in_meta)?.text_of("version")
}

/// What there is to say about a definition, if anything.
fn news(checked: &Checked) -> Option<(DefinitionEvent, &'static str)> {
    use DefinitionEvent::{Changed, Flagged, Pinned, Withheld};
    Some(match checked.trust {
        Trust::Trusted if !checked.findings.is_empty() => (Flagged, "may hold a prompt injection"),
        Trust::Trusted if checked.is_newly_pinned => (Pinned, "is pinned"),
        Trust::Trusted => return None,
        Trust::Changed | Trust::Tolerated => (Changed, "has changed"),
        Trust::Unreviewed => (Withheld, "is new, and is withheld until it is reviewed"),
        Trust::Poisoned => (Withheld, "looks like a prompt injection, and is withheld"),
        Trust::Ambiguous => (Withheld, "is listed twice, and is withheld"),
        Trust::Unusable | Trust::Unlisted => {
            (Withheld, "has no name or is too large, and is withheld")
        }
    })
}

/// `asked_at` is when the server was asked for the page, by the store's clock.
fn remember(
    catalog: &mut Catalog,
    target: Target,
    page: &[Checked],
    request: PageRequest,
    asked_at: SystemTime,
) {
    for Checked { definition, name, trust, approved, sha256, .. } in page {
        if target == Target::Tool {
            let served = approved.as_deref().unwrap_or(definition.raw());
            let mut listed = Listed::new(*trust, request.generation, served);
            listed.has_unpinned_annotations = *trust == Trust::Tolerated && approved.is_none();
            listed.sha256 = approved.is_none().then(|| sha256.clone());
            listed.asked_at = Some(asked_at);
            catalog.add(target, name, listed);
        } else if name.len() <= LONGEST_NAME {
            // A changed prompt is listed as it was approved, and what it returns is screened.
            let trust = if trust.is_withheld() { *trust } else { Trust::Trusted };
            catalog.add(target, name, Listed::new(trust, request.generation, ""));
        }
    }
}

/// Adds the edits that leave in `listed` only what the client may see, as it was approved. Returns
/// how many of the server's definitions that is.
fn rewrite(
    listed: Value,
    kind: DefinitionKind,
    page: &[Checked],
    local_tools: &[String],
    edits: &mut Edits,
) -> usize {
    let mut kept = HashSet::default();
    for checked in page.iter().filter(|checked| !checked.trust.is_withheld()) {
        kept.insert(checked.definition.ordinal());
        if let Some(approved) = &checked.approved {
            edits.replace(checked.definition, approved);
        }
    }
    if kind != DefinitionKind::Instructions {
        edits.rework(listed, |definition| !kept.contains(&definition.ordinal()), local_tools);
    } else if kept.is_empty() {
        edits.remove(listed);
    }
    kept.len()
}

/// Takes the tools that the client may not see out of a list that a hook has written, and notes
/// those that the hook offers itself.
pub(super) fn hide_again(
    context: &Context,
    catalog: &mut Catalog,
    answer: &mut InFlight,
) -> Result<(), Refusal> {
    let InFlight { message, exchange, .. } = answer;
    let is_tool_list =
        exchange.header.lists == Some(DefinitionKind::Tools) && message.kind().is_answer();
    let Some(tools) = message.field("tools").filter(|_| is_tool_list) else { return Ok(()) };
    let is_hidden = |tool: Value| {
        let name = tool.text_of("name").unwrap_or_default();
        if !catalog.has(Target::Tool, name) && exchange.call.hooks.chain().tool(name).is_none() {
            let listed = Listed::new(Trust::Unlisted, catalog.generation(Target::Tool), tool.raw());
            catalog.add(Target::Tool, name, listed);
        }
        context.is_denied(Target::Tool, name, Some(tool)) || catalog.is_withheld(name)
    };
    let mut edits = Edits::default();
    edits.rework(tools, is_hidden, &[]);
    message.edit(edits).map_err(Refusal::malformed)
}

/// Moves the definitions of `message` to `collector`, so that no screening can refuse them.
fn collect(
    collector: &dyn Collector,
    message: &mut Message,
    kind: DefinitionKind,
) -> Result<(), Refusal> {
    if message.kind() != MessageKind::Result {
        return Ok(());
    }
    let mut edits = Edits::default();
    match (message.field(kind.member()), kind) {
        (None, DefinitionKind::Instructions) => {}
        (Some(instructions), DefinitionKind::Instructions) => edits.remove(instructions),
        (Some(listed), _) if listed.is_array() || listed.is_null() => {
            for definition in listed.elements() {
                collector.add(kind, definition).map_err(Refusal::malformed)?;
            }
            edits.replace(listed, "[]");
        }
        _ => return Err(Refusal::malformed("its answer holds no list")),
    }
    message.edit(edits).map_err(Refusal::malformed)
}
