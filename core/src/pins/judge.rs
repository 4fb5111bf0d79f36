//! Compares one page of definitions with the pins, screens what is not pinned, and pins first sights.

use std::time::SystemTime;

use foldhash::{HashMap, HashSet};

use super::review::{self, List, Sighting};
use super::{ChangeStatus, DOUBT_LASTS, DefinitionKind, Topic, difference, doubt};
use crate::config::{InjectionAction, OnChangedTool, OnNewTool};
use crate::detect::{Detectors, Source};
use crate::guard::Shared;
use crate::json::{Json, Object, Value};
use crate::mask::Masker;
use crate::scan::injection::Surface;
use crate::store::{CounterOps, DoormanPins, Pin, Pins};
use crate::{Error, Finding, Level};

/// What one server may have pinned of one kind, and the size of one definition.
const MOST_PINS: usize = 10_000;
const MOST_PIN_BYTES: usize = 64 << 20;
const LARGEST_DEFINITION: usize = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    Trusted,
    /// It differs from what was approved, and the config allows calls.
    Tolerated,
    Changed,
    Unreviewed,
    Poisoned,
    /// Two in one list share its name.
    Ambiguous,
    /// It has no name, or is past a limit.
    Unusable,
    /// The server does not list it.
    Unlisted,
}

pub(crate) struct Judged<'j> {
    pub definition: Value<'j>,
    pub name: &'j str,
    pub standing: Standing,
    /// The approved definition, when that is listed in its place.
    pub approved: Option<String>,
    pub sha256: String,
    pub is_newly_pinned: bool,
    pub findings: Vec<Finding>,
}

impl Judged<'_> {
    pub fn is_listed(&self) -> bool {
        matches!(self.standing, Standing::Trusted | Standing::Tolerated | Standing::Changed)
    }
}

pub(crate) struct Judge<'a> {
    pub shared: &'a Shared,
    pub masker: Masker<'a>,
    pub server: &'a str,
    pub kind: DefinitionKind,
    pub now: SystemTime,
    /// Whether what has no pin waits for a person, whatever the config says.
    pub withholds_new: bool,
    /// The hash of a definition of this name and exactly this text, if it has been worked out before.
    pub known_hash: &'a dyn Fn(&str, &str) -> Option<String>,
}

impl Judge<'_> {
    pub fn page<'j>(&self, definitions: &[Value<'j>]) -> Result<Vec<Judged<'j>>, Error> {
        let mut pins = self.shared.store.pins_lately(self.server)?;
        let is_inherited = self.kind == DefinitionKind::Tools && self.pins_kind();
        let doorman = is_inherited.then(|| self.shared.store.doorman_pins()).transpose()?;
        let one = |definition: &Value<'j>| self.one(*definition, &pins, doorman.as_ref());
        let mut page: Vec<_> = definitions.iter().map(one).collect();
        let is_untrusted = |judged: &Judged| judged.standing != Standing::Trusted;
        if self.shared.store.is_remote() && page.iter().any(is_untrusted) {
            // A person may have approved it a moment ago.
            pins = self.shared.store.pins(Some(self.server))?;
            for judged in page.iter_mut().filter(|judged| is_untrusted(judged)) {
                *judged = self.one(judged.definition, &pins, doorman.as_ref());
            }
        }
        self.withhold_namesakes(&mut page);
        if page.iter().any(|judged| judged.is_newly_pinned) {
            pins =
                self.shared.store.update_pins(&[self.server], |pins| self.pin(&mut page, pins))?;
        }
        let waiting: Vec<_> =
            page.iter().filter_map(|judged| self.for_review(judged, &pins)).collect();
        self.cast_doubt(&page, &pins)?;
        review::record(self.shared, waiting, self.now)?;
        Ok(page)
    }

    fn cast_doubt(&self, page: &[Judged], pins: &Pins) -> Result<(), Error> {
        let is_doubtful = |judged: &&Judged| {
            self.kind == DefinitionKind::Tools
                && !matches!(judged.standing, Standing::Trusted | Standing::Tolerated)
                && !pins.of(self.server, self.kind, &self.stored_name(judged.name)).is_empty()
        };
        let mark = |judged: &Judged| (doubt(self.server, judged.name), DOUBT_LASTS);
        let marks: Vec<_> = page.iter().filter(is_doubtful).map(mark).collect();
        self.shared
            .store
            .update_counters(&CounterOps { marks: &marks, ..CounterOps::default() }, self.now)
            .map(drop)
    }

    fn list(&self) -> List {
        List::new(self.shared, self.server, self.kind)
    }

    /// Notes, after the last page of a whole listing, which pinned names were not in it.
    pub fn note_removed(&self, listed: &HashSet<String>) -> Result<(), Error> {
        if !self.pins_kind() {
            return Ok(());
        }
        let pins = self.shared.store.pins_lately(self.server)?;
        let listed: HashSet<_> = listed.iter().map(|name| self.stored_name(name)).collect();
        let pinned = pins.all(self.server, self.kind).map(|(name, _)| name);
        let removed = pinned.filter(|name| !listed.contains(*name)).cloned().collect();
        review::record_removed(self.shared, self.list(), removed, self.now)
    }

    fn pins_kind(&self) -> bool {
        self.shared.config.pinning.enabled && self.kind != DefinitionKind::Resources
    }

    fn stored_name(&self, name: &str) -> String {
        stored_name(&self.shared.detectors, name)
    }

    fn one<'j>(
        &self,
        definition: Value<'j>,
        pins: &Pins,
        doorman: Option<&DoormanPins>,
    ) -> Judged<'j> {
        let name = self.kind.name_of(definition);
        let mut judged = Judged {
            definition,
            name: name.unwrap_or_default(),
            standing: Standing::Trusted,
            approved: None,
            sha256: name
                .and_then(|name| (self.known_hash)(name, definition.raw()))
                .unwrap_or_else(|| crate::sha256(definition.canonical())),
            is_newly_pinned: false,
            findings: Vec::new(),
        };
        if name.is_none() || definition.raw().len() > LARGEST_DEFINITION {
            return Judged { standing: Standing::Unusable, ..judged };
        }
        let approved = pins.of(self.server, self.kind, &self.stored_name(judged.name));
        if approved.iter().any(|pin| pin.sha256 == judged.sha256) {
            return judged;
        }
        judged.findings = self.screen(definition, judged.name);
        let is_poisoned = judged.findings.iter().any(|finding| finding.level == Level::Block);

        let is_vouched_for = doorman.and_then(|pins| pins.vouches_for(self.server, definition));
        let pinning = &self.shared.config.pinning;
        let waits = pinning.is_frozen
            || self.withholds_new
            || (self.kind == DefinitionKind::Tools && pinning.on_new_tool == OnNewTool::Block);
        match approved.last().filter(|_| self.pins_kind()).map(Pin::definition) {
            Some(Some(approved)) => self.weigh_change(&mut judged, &approved, is_poisoned),
            Some(None) => judged.standing = Standing::Unreviewed,
            None if is_poisoned => judged.standing = Standing::Poisoned,
            None if is_vouched_for == Some(true) => judged.is_newly_pinned = !pinning.is_frozen,
            None if is_vouched_for == Some(false) => self.weigh_unknown_change(&mut judged),
            None if waits && self.pins_kind() => judged.standing = Standing::Unreviewed,
            None => judged.is_newly_pinned = self.pins_kind(),
        }
        judged
    }

    fn weigh_change(&self, judged: &mut Judged, approved: &Json, is_poisoned: bool) {
        let setting = self.shared.config.pinning.on_changed_tool;
        let setting = (self.kind == DefinitionKind::Tools && !is_poisoned).then_some(setting);
        let is_only_prose = || {
            Json::parse(self.masker.definition(judged.definition)).is_ok_and(|new| {
                let differences = difference::between(Some(approved.root()), Some(new.root()));
                // No difference to be seen means that a masked secret changed.
                !differences.is_empty() && differences.iter().all(|d| d.topic == Topic::Wording)
            })
        };
        judged.standing = match setting {
            Some(OnChangedTool::Warn) => Standing::Tolerated,
            Some(OnChangedTool::Keep) if judged.findings.is_empty() && is_only_prose() => {
                Standing::Tolerated
            }
            _ => Standing::Changed,
        };
        if setting != Some(OnChangedTool::Warn) {
            judged.approved = Some(approved.root().one_line().into_owned());
        }
    }

    /// For a tool that differs from mcp-doorman's hash, whose approved definition nobody has.
    fn weigh_unknown_change(&self, judged: &mut Judged) {
        if self.shared.config.pinning.on_changed_tool == OnChangedTool::Warn {
            judged.standing = Standing::Tolerated;
            return;
        }
        let notice = format!(
            "This tool has changed since it was pinned, and cannot be called until the user runs \
             `{}`.",
            self.shared.config.command(&format!("review {}", self.server))
        );
        let stand_in = Object::new().text("name", judged.name).text("description", &notice);
        judged.approved = Some(stand_in.raw("inputSchema", r#"{"type":"object"}"#).finish());
        judged.standing = Standing::Changed;
    }

    fn screen(&self, definition: Value, name: &str) -> Vec<Finding> {
        const MOST_FINDINGS: usize = 16;
        let injection = &self.shared.config.injection;
        if !injection.scan_tool_descriptions || injection.action == InjectionAction::Off {
            return Vec::new();
        }
        let source = Source { server: Some(self.server), tool: Some(name) };
        let mut findings = Vec::new();
        for (string, text) in definition.strings() {
            let found = self.shared.detectors.injections(text, Surface::Definition, source);
            findings.extend(found.into_iter().map(|finding| (string, finding)));
        }
        findings.sort_by_key(|(_, finding)| std::cmp::Reverse(finding.level));
        let placed = |(string, finding)| Finding {
            pointer: Some(self.masker.pointer(string, definition)),
            ..finding
        };
        findings.into_iter().take(MOST_FINDINGS).map(placed).collect()
    }

    fn withhold_namesakes(&self, page: &mut [Judged]) {
        let mut counts: HashMap<&str, usize> = HashMap::default();
        page.iter().for_each(|judged| *counts.entry(judged.name).or_default() += 1);
        let is_shared = |judged: &&mut Judged| counts[judged.name] > 1;
        for judged in
            page.iter_mut().filter(|_| self.kind != DefinitionKind::Resources).filter(is_shared)
        {
            (judged.standing, judged.is_newly_pinned) = (Standing::Ambiguous, false);
        }
    }

    /// Runs as if nobody else changed the pins, and perhaps more than once.
    fn pin(&self, page: &mut [Judged], pins: &mut Pins) {
        let sizes = pins.all(self.server, self.kind).flat_map(|(_, pins)| pins).map(Pin::size);
        let (mut count, mut bytes) =
            sizes.fold((0, 0), |(count, sum), size| (count + 1, sum + size));
        for judged in page.iter_mut().filter(|judged| judged.is_newly_pinned) {
            let name = self.stored_name(judged.name);
            if !pins.of(self.server, self.kind, &name).is_empty() {
                // Another process saw it first, perhaps with another definition.
                *judged = self.one(judged.definition, pins, None);
                continue;
            }
            let pin = Pin::new(&judged.sha256, &self.masker.definition(judged.definition));
            match pin.filter(|pin| count < MOST_PINS && bytes + pin.size() <= MOST_PIN_BYTES) {
                Some(pin) => {
                    (count, bytes) = (count + 1, bytes + pin.size());
                    pins.add(self.server, self.kind, &name, pin);
                }
                None => (judged.standing, judged.is_newly_pinned) = (Standing::Unusable, false),
            }
        }
    }

    fn for_review(&self, judged: &Judged, pins: &Pins) -> Option<Sighting> {
        let status = match judged.standing {
            Standing::Changed | Standing::Tolerated => ChangeStatus::Changed,
            Standing::Unreviewed => ChangeStatus::New,
            Standing::Poisoned => ChangeStatus::Withheld,
            _ => return None,
        };
        let name = self.stored_name(judged.name);
        let is_pinned = !pins.of(self.server, self.kind, &name).is_empty();
        Some(Sighting {
            list: self.list(),
            name,
            status: if is_pinned { ChangeStatus::Changed } else { status },
            sha256: judged.sha256.clone(),
            definition: self.masker.definition(judged.definition),
        })
    }
}

/// A name that holds a secret is stored as a hash. Known values play no part in this, or a server
/// could shed a pin by making its name one.
pub(crate) fn stored_name(detectors: &Detectors, name: &str) -> String {
    match detectors.secrets(name, None, Source::default()).next().is_none() {
        true => name.into(),
        false => format!("sha256:{}", crate::sha256(name)),
    }
}
