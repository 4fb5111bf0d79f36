//! Compares one page of definitions with the pins, screens what is not pinned, and pins first sights.

use std::sync::Arc;
use std::time::SystemTime;

use foldhash::{HashMap, HashSet};

use super::first_sights::FirstSights;
use super::likeness::{Likeness, likeness};
use super::review::{self, ChangeStatus, List, Personal, Sighting};
use super::scope::{Scope, Viewer};
use super::seen::{Saved, Seen, Sight, View};
use super::trust::{MARK_LASTS, Trust, change_mark};
use crate::config::{InjectionAction, OnChangedTool, OnNewTool};
use crate::definition::DefinitionKind;
use crate::detect::{Detectors, Source};
use crate::json::{Json, Object, Value};
use crate::mask::Masker;
use crate::scan::injection::Setting;
use crate::shared::Shared;
use crate::store::{CounterOps, DoormanPins, Pin, Pins};
use crate::{Error, Finding, Level};

const LARGEST_DEFINITION: usize = 1 << 20;

pub(crate) struct Checked<'j> {
    pub definition: Value<'j>,
    pub name: &'j str,
    pub trust: Trust,
    /// What is listed in its place: the approved definition, or a notice.
    pub approved: Option<String>,
    pub sha256: String,
    pub is_newly_pinned: bool,
    pub findings: Vec<Finding>,
    /// Whether it is trusted, and yet to be added to what its viewer has been sent.
    is_unseen: bool,
    /// The hash of the approved definition that it differs from.
    differs_from: Option<String>,
}

pub(crate) struct PinCheck<'a> {
    pub shared: &'a Shared,
    pub masker: Masker<'a>,
    pub scope: Scope<'a>,
    pub kind: DefinitionKind,
    pub now: SystemTime,
    /// Whether what has no pin waits for a person, whatever the config says.
    pub withholds_new: bool,
    /// The hash of a definition of this name and exactly this text, if it has been worked out before.
    pub known_hash: &'a dyn Fn(&str, &str) -> Option<String>,
}

/// What is approved for one viewer.
struct Approved<'j> {
    pins: Arc<Pins>,
    /// For a principal with pins of its own.
    view: Option<Arc<View>>,
    doorman: Option<DoormanPins>,
    /// The names on the page that is being checked.
    listed: HashSet<&'j str>,
}

impl Approved<'_> {
    /// The pins of the pin file that bind this viewer, oldest first.
    fn binding<'p>(&self, all: &'p [Pin]) -> impl DoubleEndedIterator<Item = &'p Pin> + Clone {
        all.iter().filter(|pin| self.view.as_ref().is_none_or(|view| view.is_bound_by(pin)))
    }

    fn seen(&self, name: &str) -> &[String] {
        self.view.as_ref().map_or(&[], |view| view.seen(name))
    }
}

impl PinCheck<'_> {
    /// `sights` belongs to the listing that this page is a part of.
    pub fn page<'j>(
        &self,
        definitions: &[Value<'j>],
        sights: &mut FirstSights,
        is_last: bool,
    ) -> Result<Vec<Checked<'j>>, Error> {
        let mut names = definitions.iter().filter_map(|it| self.kind.name_of(*it));
        if !sights.is_empty() && names.any(|name| sights.has(&self.stored_name(name))) {
            sights.save(self.shared, self.scope, self.kind)?;
        }
        let approved = self.approved(definitions, sights, false)?;
        let page = definitions.iter().map(|definition| self.one(*definition, &approved));
        let mut page = page.collect::<Result<Vec<_>, _>>()?;
        let is_untrusted = |checked: &Checked| checked.trust != Trust::Trusted;
        if self.shared.store.is_remote() && page.iter().any(is_untrusted) {
            // A person may have approved it a moment ago.
            let approved = self.approved(definitions, sights, true)?;
            for checked in page.iter_mut().filter(|checked| is_untrusted(checked)) {
                *checked = self.one(checked.definition, &approved)?;
            }
        }
        self.withhold_namesakes(&mut page);
        self.pin(&mut page, sights, is_last)?;
        self.mark_changed(&page)?;
        review::record(
            self.shared,
            page.iter().filter_map(|it| self.for_review(it)).collect(),
            self.now,
        )?;
        Ok(page)
    }

    /// Without `is_exact`, it may be as it was a moment ago.
    fn approved<'j>(
        &self,
        page: &[Value<'j>],
        sights: &mut FirstSights,
        is_exact: bool,
    ) -> Result<Approved<'j>, Error> {
        let (store, name) = (&self.shared.store, self.scope.pin_name);
        let pins = if is_exact { store.pins(Some(name))? } else { store.pins_lately(name)? };
        let view = match self.scope.viewer {
            Viewer::Principal(principal) if self.pins_kind() => {
                Some(sights.view(self.seen(), principal, is_exact)?)
            }
            _ => None,
        };
        let is_inherited = self.kind == DefinitionKind::Tools && self.pins_kind();
        Ok(Approved {
            pins,
            view,
            listed: page.iter().filter_map(|definition| self.kind.name_of(*definition)).collect(),
            doorman: is_inherited.then(|| store.doorman_pins()).transpose()?,
        })
    }

    fn seen(&self) -> Seen<'_> {
        Seen { store: &self.shared.store, pin_name: self.scope.pin_name, kind: self.kind }
    }

    fn list(&self) -> List {
        List::new(self.shared, self.scope.pin_name, self.kind)
    }

    fn pins_kind(&self) -> bool {
        self.shared.config.pinning.enabled
            && !self.scope.is_own_server
            && self.kind != DefinitionKind::Resources
    }

    fn stored_name(&self, name: &str) -> String {
        stored_name(&self.shared.detectors, name)
    }

    fn one<'j>(&self, definition: Value<'j>, approved: &Approved) -> Result<Checked<'j>, Error> {
        let name = self.kind.name_of(definition);
        let known_hash = name.and_then(|name| (self.known_hash)(name, definition.raw()));
        let mut checked = Checked {
            definition,
            name: name.unwrap_or_default(),
            trust: Trust::Trusted,
            approved: None,
            sha256: known_hash.unwrap_or_else(|| crate::sha256(definition.canonical())),
            is_newly_pinned: false,
            findings: Vec::new(),
            is_unseen: false,
            differs_from: None,
        };
        if name.is_none() || definition.raw().len() > LARGEST_DEFINITION {
            return Ok(Checked { trust: Trust::Unusable, ..checked });
        }
        // A name that is pinned as it stands holds no secret, and need not be scanned again.
        let pins = approved.pins.of(self.scope.pin_name, self.kind, checked.name);
        if approved.view.is_none() && pins.iter().any(|pin| pin.sha256 == checked.sha256) {
            return Ok(checked);
        }
        let name = self.stored_name(checked.name);
        let mut binding = approved.binding(approved.pins.of(self.scope.pin_name, self.kind, &name));
        let (seen, is_bound) = (approved.seen(&name), binding.clone().next().is_some());
        let has_seen = seen.contains(&checked.sha256);
        let is_unseen = approved.view.is_some() && !has_seen;
        if binding.clone().any(|pin| pin.sha256 == checked.sha256) || (has_seen && !is_bound) {
            return Ok(Checked { is_unseen, ..checked });
        }

        // The approved definitions of its name: what is pinned for all, or else the viewer's own.
        let mut earlier = Vec::new();
        if is_bound && self.pins_kind() {
            let text = |pin: &Pin| Some(pin.definition()?.root().one_line().into_owned());
            earlier.extend(binding.by_ref().map(|pin| (pin.sha256.clone(), text(pin))));
        } else {
            for sha256 in seen {
                earlier.push((sha256.clone(), self.seen().definition(sha256)?));
            }
        }
        match earlier.last() {
            Some((sha256, _)) => {
                checked.differs_from = Some(sha256.clone());
                self.check_change(&mut checked, &earlier, approved, &name)?;
            }
            None => self.check_new(&mut checked, approved),
        }
        let is_approved =
            checked.trust != Trust::Trusted && self.seen().is_approved(&checked.sha256)?;
        if is_approved {
            (checked.trust, checked.approved) = (Trust::Trusted, None);
            checked.findings.clear();
        }
        // A harmless variation of what the viewer has seen is not worth a row.
        let is_unseen = is_unseen && (is_approved || seen.is_empty());
        checked.is_unseen =
            is_unseen && checked.trust == Trust::Trusted && checked.approved.is_none();
        Ok(checked)
    }

    fn check_new(&self, checked: &mut Checked, approved: &Approved) {
        let pinning = &self.shared.config.pinning;
        let doorman = approved.doorman.as_ref();
        let is_vouched_for =
            doorman.and_then(|pins| pins.vouches_for(self.scope.server, checked.definition));
        let waits = pinning.is_frozen
            || self.withholds_new
            || (self.kind == DefinitionKind::Tools && pinning.on_new_tool == OnNewTool::Block);
        match is_vouched_for {
            _ if self.screen(checked, approved, None) => checked.trust = Trust::Poisoned,
            Some(true) => checked.is_newly_pinned = !pinning.is_frozen,
            // It differs from mcp-doorman's hash, and nobody has the definition that was approved.
            Some(false) if pinning.on_changed_tool == OnChangedTool::Warn => {
                checked.trust = Trust::Tolerated
            }
            Some(false) => self.refuse_change(checked, None),
            None if waits && self.pins_kind() => checked.trust = Trust::Unreviewed,
            None => checked.is_newly_pinned = self.pins_kind(),
        }
    }

    /// `earlier` has the hash and the text of each approved definition of its name.
    fn check_change(
        &self,
        checked: &mut Checked,
        earlier: &[(String, Option<String>)],
        approved: &Approved,
        name: &str,
    ) -> Result<(), Error> {
        let masked = Json::parse(self.masker.definition(checked.definition)).ok();
        let likeness_to = |text: &str| match (Json::parse(text), &masked) {
            (Ok(old), Some(new)) => likeness(old.root(), new.root()),
            _ => Likeness::Different,
        };
        let texts = earlier.iter().rev().filter_map(|(_, text)| text.as_deref());
        let closest =
            texts.clone().map(|text| (likeness_to(text), text)).min_by_key(|(alike, _)| *alike);
        let Some((alike, closest)) = closest else {
            checked.trust = Trust::Unreviewed;
            return Ok(());
        };
        if alike == Likeness::Same {
            return Ok(());
        }

        // A principal is only ever shown what came over a connection of its own.
        let own_text = match approved.seen(name).last() {
            _ if approved.view.is_none() => Some(closest.to_owned()),
            Some(sha256) => self.seen().definition(sha256)?,
            None => None,
        };
        let is_poisoned = self.screen(checked, approved, Some(closest));
        let is_tool = self.kind == DefinitionKind::Tools;
        let setting =
            (is_tool && !is_poisoned).then_some(self.shared.config.pinning.on_changed_tool);
        let is_wording = alike == Likeness::Wording && !is_poisoned;
        if setting == Some(OnChangedTool::Warn) {
            checked.trust = Trust::Tolerated;
        } else if alike == Likeness::DigitsInWording
            || (is_wording && self.seen().has_free_wording(name)?)
        {
            checked.approved = own_text.filter(|text| likeness_to(text) != Likeness::Different);
            checked.findings.clear();
        } else if setting == Some(OnChangedTool::Keep) && is_wording && checked.findings.is_empty()
        {
            (checked.trust, checked.approved) = (Trust::Tolerated, own_text);
        } else {
            self.refuse_change(checked, own_text);
        }
        Ok(())
    }

    /// Lists `approved` in place of a changed definition. Without that, a tool is listed as a
    /// notice, and anything else is withheld.
    fn refuse_change(&self, checked: &mut Checked, approved: Option<String>) {
        let notice = || {
            let config = &self.shared.config;
            let until = if config.refusals.names_commands() {
                let command = config.command(&format!("review {}", self.scope.pin_name));
                format!("the user runs `{command}`")
            } else {
                "it has been reviewed".into()
            };
            let notice = format!(
                "This tool has changed since it was approved, and cannot be called until {until}."
            );
            let stand_in = Object::new().text("name", checked.name).text("description", &notice);
            stand_in.raw("inputSchema", r#"{"type":"object"}"#).finish()
        };
        checked.approved = approved.or_else(|| (self.kind == DefinitionKind::Tools).then(notice));
        checked.trust = if checked.approved.is_some() { Trust::Changed } else { Trust::Unreviewed };
    }

    /// Sets its findings, and returns whether any is of level `block`. `before` is the approved
    /// definition that it would replace.
    fn screen(&self, checked: &mut Checked, approved: &Approved, before: Option<&str>) -> bool {
        const MOST_FINDINGS: usize = 16;
        const MOST_FOREIGN: usize = 512;
        let injection = &self.shared.config.injection;
        if !injection.scan_tool_descriptions || injection.action == InjectionAction::Off {
            return false;
        }
        let source =
            Source { server: Some(self.scope.server), tool: Some(checked.name), path: None };
        let before = before.and_then(|text| Json::parse(text).ok());
        let texts = before.iter().flat_map(|json| json.root().strings());
        let approved_texts: Vec<_> = texts.map(|(_, text)| text).collect();
        // Tools of this server may be on the same page and have no pin yet.
        let foreign = approved.pins.tools_of_others(self.scope.pin_name);
        let foreign_tools: Vec<_> =
            foreign.filter(|name| !approved.listed.contains(*name)).take(MOST_FOREIGN).collect();
        let setting = Setting {
            foreign_tools: &foreign_tools,
            approved_texts: &approved_texts,
            ..Setting::default()
        };
        let mut findings =
            self.shared.detectors.injections_in_definition(checked.definition, setting, source);
        findings.sort_by_key(|(_, finding)| std::cmp::Reverse(finding.level));
        let placed = |(string, finding)| Finding {
            pointer: Some(self.masker.pointer(string, checked.definition)),
            ..finding
        };
        checked.findings = findings.into_iter().take(MOST_FINDINGS).map(placed).collect();
        checked.findings.iter().any(|finding| finding.level == Level::Block)
    }

    fn withhold_namesakes(&self, page: &mut [Checked]) {
        if self.kind == DefinitionKind::Resources {
            return;
        }
        let mut counts: HashMap<&str, usize> = HashMap::default();
        for checked in page.iter() {
            *counts.entry(checked.name).or_default() += 1;
        }
        for checked in page.iter_mut().filter(|checked| counts[checked.name] > 1) {
            (checked.trust, checked.is_newly_pinned, checked.is_unseen) =
                (Trust::Ambiguous, false, false);
        }
    }

    /// Stores what the viewer is sent for the first time, now or with a later page.
    fn pin(
        &self,
        page: &mut [Checked],
        sights: &mut FirstSights,
        is_last: bool,
    ) -> Result<(), Error> {
        if self.scope.viewer == Viewer::Everyone && self.pins_kind() {
            self.seen().bind_all(&page.iter().map(|checked| &*checked.sha256).collect())?;
        }
        let definitions: Vec<_> = page.iter().map(|checked| checked.definition).collect();
        let mut new: Vec<_> =
            page.iter_mut().filter(|it| it.is_newly_pinned || it.is_unseen).collect();
        let of_page = new.iter().map(|checked| Sight {
            name: self.stored_name(checked.name),
            sha256: checked.sha256.clone(),
            definition: self.masker.definition(checked.definition),
            is_first: checked.is_newly_pinned,
        });
        let outcomes =
            sights.add_page(self.shared, self.scope, self.kind, of_page.collect(), is_last)?;
        let is_late = outcomes.contains(&Saved::TooLate);
        let approved = is_late.then(|| self.approved(&definitions, sights, true)).transpose()?;
        for (checked, outcome) in new.iter_mut().zip(outcomes) {
            match (outcome, &approved) {
                (Saved::TooLate, Some(approved)) => {
                    **checked = self.one(checked.definition, approved)?
                }
                (Saved::NoRoom, _) => {
                    (checked.trust, checked.is_newly_pinned) = (Trust::Unusable, false)
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Tells other sessions of the pinned tools that may no longer be called.
    fn mark_changed(&self, page: &[Checked]) -> Result<(), Error> {
        if self.kind != DefinitionKind::Tools || page.iter().all(|it| it.trust == Trust::Trusted) {
            return Ok(());
        }
        let (store, pin_name) = (&self.shared.store, self.scope.pin_name);
        let pins = store.pins_lately(pin_name)?;
        let is_changed = |checked: &&Checked| {
            let is_pinned =
                || !pins.of(pin_name, self.kind, &self.stored_name(checked.name)).is_empty();
            !matches!(checked.trust, Trust::Trusted | Trust::Tolerated)
                && (checked.differs_from.is_some() || is_pinned())
        };
        let mark = |checked: &Checked| (change_mark(pin_name, checked.name), MARK_LASTS);
        let marks: Vec<_> = page.iter().filter(is_changed).map(mark).collect();
        store
            .update_counters(&CounterOps { marks: &marks, ..CounterOps::default() }, self.now)
            .map(drop)
    }

    fn for_review(&self, checked: &Checked) -> Option<Sighting> {
        let status = match checked.trust {
            trust if !trust.awaits_review() => return None,
            _ if checked.differs_from.is_some() => ChangeStatus::Changed,
            Trust::Unreviewed => ChangeStatus::New,
            Trust::Poisoned => ChangeStatus::Withheld,
            _ => ChangeStatus::Changed,
        };
        let personal = match self.scope.viewer {
            Viewer::Principal(principal) if self.pins_kind() => Some(Personal {
                principal: self.masker.text(principal).into_owned(),
                differs_from: checked.differs_from.clone(),
            }),
            _ => None,
        };
        Some(Sighting {
            list: self.list(),
            name: self.stored_name(checked.name),
            status,
            sha256: checked.sha256.clone(),
            definition: self.masker.definition(checked.definition),
            personal,
        })
    }

    /// Notes, after the last page of a whole list, which pinned names were not in it.
    /// `is_first_list` says that this connection has not had a whole list before.
    pub fn note_removed(&self, listed: &HashSet<String>, is_first_list: bool) -> Result<(), Error> {
        // What one user is not offered says nothing about the server.
        if !self.pins_kind() || matches!(self.scope.viewer, Viewer::Principal(_)) {
            return Ok(());
        }
        let pins = self.shared.store.pins_lately(self.scope.pin_name)?;
        let pinned = pins.all(self.scope.pin_name, self.kind).map(|(name, _)| name);
        let mut missing: Vec<_> = pinned.filter(|name| !listed.contains(*name)).cloned().collect();
        if is_first_list || !missing.is_empty() {
            let listed: HashSet<_> = listed.iter().map(|name| self.stored_name(name)).collect();
            missing.retain(|name| !listed.contains(name));
            missing = self.seen().removed(self.scope.capabilities, &listed, missing)?;
        }
        review::record_removed(self.shared, self.list(), missing, self.now)
    }
}

/// The text of the tool's definition that was last approved for the viewer.
pub(crate) fn approved_tool(
    shared: &Shared,
    scope: Scope,
    name: &str,
) -> Result<Option<String>, Error> {
    let seen = Seen { store: &shared.store, pin_name: scope.pin_name, kind: DefinitionKind::Tools };
    if let Viewer::Principal(principal) = scope.viewer
        && let Some(sha256) = seen.view(principal, true)?.seen(name).last()
    {
        return seen.definition(sha256);
    }
    let pins = shared.store.pins(Some(scope.pin_name))?;
    let pinned = pins.of(scope.pin_name, seen.kind, name).last().and_then(Pin::definition);
    Ok(pinned.map(Json::into_text))
}

/// A name that holds a secret is stored as a hash. Known values play no part in this, or a server
/// could shed a pin by making its name one.
pub(crate) fn stored_name(detectors: &Detectors, name: &str) -> String {
    match detectors.secrets(name, None, Source::default()).next().is_none() {
        true => name.into(),
        false => format!("sha256:{}", crate::sha256(name)),
    }
}
