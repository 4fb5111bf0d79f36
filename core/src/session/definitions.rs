//! Applies pins and policy to a list on its way to the client.

use std::time::SystemTime;

use foldhash::HashSet;

use super::catalog::{Listed, MOST_NAMES};
use super::ledger::Passage;

use super::Session;
use super::refusal::Refusal;
use super::report::{Turn, plural, summary};
use super::reviews::LOOK_EVERY;
use crate::config::{LogLevel, Stage};
use crate::hosting::{ListRole, Masker};
use crate::json::{Edits, Json, Value};
use crate::pins::{DOUBT_LASTS, Judge, Judged, Standing};
use crate::{DefinitionKind, Error};

impl Session {
    pub(super) fn check_definitions(
        &mut self,
        turn: &mut Turn,
        passage: &mut Passage,
        kind: DefinitionKind,
    ) -> Result<(), Refusal> {
        if let Some(ListRole::Survey(collector)) = &self.lists {
            return super::survey::gather(&**collector, &mut passage.message, kind);
        }
        let Passage { message, exchange } = passage;
        let has_local_tools = !exchange.chain.tools.is_empty();
        if kind == DefinitionKind::Tools && has_local_tools && message.is_method_not_found() {
            *message = self.made_result(exchange, r#"{"tools":[]}"#).map_err(Refusal::malformed)?;
        }
        if message.kind() != Stage::Result {
            return Ok(());
        }
        let mut edits = Edits::default();
        if let Some(capabilities) =
            message.field("capabilities").filter(|all| has_local_tools && all.is_object())
            && capabilities.get("tools").is_none()
        {
            edits.set(capabilities, &[("tools", "{}")]);
        }
        match message.field(kind.member()).filter(|listed| !listed.is_null()) {
            Some(listed) if !listed.is_array() && kind != DefinitionKind::Instructions => {
                return Err(Refusal::malformed("its list is not an array"));
            }
            Some(_) => self.judge(turn, passage, kind, &mut edits).map_err(Refusal::state)?,
            None => {}
        }
        passage.message.edit(edits).map_err(Refusal::malformed)
    }

    fn judge(
        &mut self,
        turn: &mut Turn,
        Passage { message, exchange }: &Passage,
        kind: DefinitionKind,
        edits: &mut Edits,
    ) -> Result<(), Error> {
        let Some(listed) = message.field(kind.member()) else { return Ok(()) };
        let context = self.context.clone();
        let (shared, server) = (&*context.shared, &*context.server);
        let is_tools = kind == DefinitionKind::Tools;
        let target = kind.target();
        let is_denied = |definition: Value| {
            target
                .zip(kind.name_of(definition))
                .is_some_and(|(target, name)| context.is_denied(target, name, Some(definition)))
        };
        let is_shadowed = |definition| {
            is_tools
                && kind.name_of(definition).is_some_and(|name| exchange.chain.tool(name).is_some())
        };
        let all: Vec<_> = match kind {
            DefinitionKind::Instructions => vec![listed],
            _ => listed.elements().collect(),
        };
        let unshadowed = all.iter().copied().filter(|definition| !is_shadowed(*definition));
        let (denied, offered): (Vec<_>, Vec<_>) =
            unshadowed.partition(|definition| is_denied(*definition));
        for tool in denied.into_iter().filter(|_| is_tools) {
            let name = kind.name_of(tool).unwrap_or_default();
            self.catalog.add(name, Listed::new(Standing::Unlisted, tool.raw()));
        }
        let changes_before = shared.store.changes()?;
        let (masker, now) = (context.masker(None), turn.now);
        let has_drifted = match &self.lists {
            Some(ListRole::Service(check)) => {
                check.has_drifted(server, kind, &all, &Masker(context.masker(None)), now)?
            }
            _ => false,
        };
        if has_drifted {
            context.log(turn, LogLevel::Warn, "drift_detected", None, || {
                format!(
                    "it has drifted; approve that on the admin page, or run `{}`",
                    context.review_command()
                )
            });
        }
        let is_last_page = message.field("nextCursor").is_none_or(Value::is_null);
        let names = self.whole_listing(kind, &all, exchange.is_first_page, is_last_page);
        let known_hash = &|name: &str, text: &str| self.catalog.hash_of(name, text);
        let judge =
            Judge { shared, masker, server, kind, now, withholds_new: has_drifted, known_hash };
        let page = judge.page(&offered)?;
        names.iter().try_for_each(|names| judge.note_removed(names))?;
        self.report_page(turn, kind, &page)?;
        let waited = turn.now.duration_since(exchange.started).unwrap_or_default();
        let asked = shared.store.time(turn.now)?.checked_sub(waited);
        self.remember(kind, &page, asked.unwrap_or(SystemTime::UNIX_EPOCH));

        let kept: HashSet<_> =
            page.iter().filter(|j| j.is_listed()).map(|j| j.definition.ordinal()).collect();
        for judged in page.iter().filter(|judged| judged.is_listed()) {
            judged.approved.iter().for_each(|approved| edits.replace(judged.definition, approved));
        }
        let local = exchange.chain.tools.iter().filter(|tool| {
            is_tools
                && is_last_page
                && !Json::parse(&*tool.definition).is_ok_and(|json| is_denied(json.root()))
        });
        let local: Vec<_> = local.map(|tool| tool.definition.clone()).collect();
        match kind {
            DefinitionKind::Instructions if kept.is_empty() => edits.remove(listed),
            DefinitionKind::Instructions => {}
            _ => edits.rework(listed, |definition| !kept.contains(&definition.ordinal()), &local),
        }
        if kept.len() < all.len() || !local.is_empty() {
            message.field("cacheScope").inspect(|scope| edits.replace(*scope, "\"private\""));
        }
        if page.iter().any(|judged| awaits_review(judged.standing)) && !context.is_monitoring() {
            message.field("ttlMs").inspect(|lifetime| edits.replace(*lifetime, "0"));
            if self.catalog.in_review.is_empty() {
                self.catalog.changes_seen = changes_before;
            }
            let waiting = page.iter().filter(|judged| awaits_review(judged.standing));
            let room = MOST_NAMES.saturating_sub(self.catalog.in_review.len());
            self.catalog
                .in_review
                .extend(waiting.take(room).map(|judged| (kind, judged.sha256.clone())));
            self.catalog.next_look.get_or_insert(turn.now + LOOK_EVERY);
        }
        Ok(())
    }

    /// Every name of a listing, once its last page follows from its first.
    fn whole_listing(
        &mut self,
        kind: DefinitionKind,
        page: &[Value],
        is_first: bool,
        is_last: bool,
    ) -> Option<HashSet<String>> {
        if matches!(kind, DefinitionKind::Resources | DefinitionKind::Instructions) {
            return None;
        }
        let earlier = self.catalog.names.remove(&kind);
        let mut names = if is_first { HashSet::default() } else { earlier? };
        names.extend(
            page.iter().filter_map(|definition| kind.name_of(*definition)).map(str::to_owned),
        );
        if !is_last && names.len() <= MOST_NAMES {
            self.catalog.names.insert(kind, names);
            return None;
        }
        is_last.then_some(names)
    }

    /// `asked` is when the server was asked for the page, by the store's clock.
    fn remember(&mut self, kind: DefinitionKind, page: &[Judged], asked: SystemTime) {
        for Judged { definition, name, standing, approved, sha256, .. } in page {
            if kind == DefinitionKind::Tools {
                let served = approved.as_deref().unwrap_or(definition.raw());
                let mut listed = Listed::new(*standing, served);
                listed.has_unpinned_annotations =
                    *standing == Standing::Tolerated && approved.is_none();
                listed.sha256 = approved.is_none().then(|| sha256.clone());
                // A monitor does not list for itself.
                listed.doubt_lasts = (!self.context.is_monitoring()).then(|| asked + DOUBT_LASTS);
                self.catalog.add(name, listed);
            } else if let Some(target) = kind.target().filter(|_| name.len() <= 4096) {
                let withheld = &mut self.catalog.withheld;
                withheld.remove(&(target, (*name).into()));
                if *standing == Standing::Poisoned && withheld.len() < MOST_NAMES {
                    withheld.insert((target, (*name).into()), *standing);
                }
            }
        }
    }

    fn report_page(
        &mut self,
        turn: &mut Turn,
        kind: DefinitionKind,
        page: &[Judged],
    ) -> Result<(), Error> {
        let (context, noun) = (&self.context, kind.noun());
        let mut pinned = 0;
        for judged in page {
            let (event, level, problem) = match judged.standing {
                Standing::Trusted if judged.findings.is_empty() && !judged.is_newly_pinned => {
                    continue;
                }
                Standing::Trusted if judged.findings.is_empty() => {
                    ("pinned", LogLevel::Debug, "is pinned")
                }
                Standing::Trusted => {
                    ("definition_flagged", LogLevel::Warn, "may hold a prompt injection")
                }
                Standing::Changed | Standing::Tolerated => {
                    ("definition_changed", LogLevel::Warn, "has changed")
                }
                Standing::Unreviewed => {
                    ("definition_withheld", LogLevel::Warn, "is new, and withheld")
                }
                Standing::Poisoned => {
                    ("definition_withheld", LogLevel::Warn, "looks poisoned, and is withheld")
                }
                Standing::Ambiguous => {
                    ("definition_withheld", LogLevel::Warn, "is listed twice, and withheld")
                }
                _ => (
                    "definition_withheld",
                    LogLevel::Warn,
                    "has no name or is past a limit, and is withheld",
                ),
            };
            pinned += usize::from(judged.is_newly_pinned);
            let reported = &mut self.catalog.reported;
            if reported.len() >= MOST_NAMES || !reported.insert(format!("{event}{}", judged.sha256))
            {
                continue;
            }
            let name = context.shown(judged.name, 128);
            let id = context.record(turn.now, event, |record| {
                let record = record.text("kind", kind.member()).text("name", &name);
                let record = record.text("sha256", &judged.sha256).text("reason", problem);
                record.maybe_raw("findings", summary(&judged.findings).as_deref())
            })?;
            context.log(turn, level, event, Some(id), || {
                let review = format!("; run `{}`", context.review_command());
                let review = if awaits_review(judged.standing) { &review } else { "" };
                match kind {
                    DefinitionKind::Instructions => {
                        format!("the text of its instructions {problem}{review}")
                    }
                    _ => format!("{noun} `{name}` {problem}{review}"),
                }
            });
            let room = 256usize.saturating_sub(turn.step.findings.len());
            turn.step.findings.extend(judged.findings.iter().take(room).cloned());
        }
        if pinned > 0 && kind != DefinitionKind::Instructions {
            let message = || format!("pinned {pinned} {noun}{} on first sight", plural(pinned));
            context.log(turn, LogLevel::Info, "pinned", None, message);
        }
        Ok(())
    }
}

fn awaits_review(standing: Standing) -> bool {
    matches!(
        standing,
        Standing::Changed | Standing::Tolerated | Standing::Unreviewed | Standing::Poisoned
    )
}
