//! Compares one page of definitions with the pins, screens what is not pinned, and pins first sights.

use std::time::SystemTime;

use foldhash::{HashMap, HashSet};

use super::difference::{self, Topic};
use super::review::{self, ChangeStatus, List, Sighting};
use super::trust::{MARK_LASTS, Trust, change_mark};
use crate::config::{InjectionAction, OnChangedTool, OnNewTool};
use crate::definition::DefinitionKind;
use crate::detect::{Detectors, Source};
use crate::json::{Json, Object, Value};
use crate::mask::Masker;
use crate::scan::injection::Surface;
use crate::shared::Shared;
use crate::store::{CounterOps, DoormanPins, Pin, Pins};
use crate::{Error, Finding, Level};

/// What one server may have pinned of one kind, and the size of one definition.
const MOST_PINS: usize = 10_000;
const MOST_PIN_BYTES: usize = 64 << 20;
const LARGEST_DEFINITION: usize = 1 << 20;

pub(crate) struct Checked<'j> {
    pub definition: Value<'j>,
    pub name: &'j str,
    pub trust: Trust,
    /// The approved definition, when that is listed in its place.
    pub approved: Option<String>,
    pub sha256: String,
    pub is_newly_pinned: bool,
    pub findings: Vec<Finding>,
}

pub(crate) struct PinCheck<'a> {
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

impl PinCheck<'_> {
    pub fn page<'j>(&self, definitions: &[Value<'j>]) -> Result<Vec<Checked<'j>>, Error> {
        let mut pins = self.shared.store.pins_lately(self.server)?;
        let is_inherited = self.kind == DefinitionKind::Tools && self.pins_kind();
        let doorman = is_inherited.then(|| self.shared.store.doorman_pins()).transpose()?;
        let one = |definition: &Value<'j>| self.one(*definition, &pins, doorman.as_ref());
        let mut page: Vec<_> = definitions.iter().map(one).collect();
        let is_untrusted = |checked: &Checked| checked.trust != Trust::Trusted;
        if self.shared.store.is_remote() && page.iter().any(is_untrusted) {
            // A person may have approved it a moment ago.
            pins = self.shared.store.pins(Some(self.server))?;
            for checked in page.iter_mut().filter(|checked| is_untrusted(checked)) {
                *checked = self.one(checked.definition, &pins, doorman.as_ref());
            }
        }
        self.withhold_namesakes(&mut page);
        if page.iter().any(|checked| checked.is_newly_pinned) {
            pins =
                self.shared.store.update_pins(&[self.server], |pins| self.pin(&mut page, pins))?;
        }
        let waiting: Vec<_> =
            page.iter().filter_map(|checked| self.for_review(checked, &pins)).collect();
        self.mark_changed(&page, &pins)?;
        review::record(self.shared, waiting, self.now)?;
        Ok(page)
    }

    fn mark_changed(&self, page: &[Checked], pins: &Pins) -> Result<(), Error> {
        let is_changed = |checked: &&Checked| {
            self.kind == DefinitionKind::Tools
                && !matches!(checked.trust, Trust::Trusted | Trust::Tolerated)
                && !pins.of(self.server, self.kind, &self.stored_name(checked.name)).is_empty()
        };
        let mark = |checked: &Checked| (change_mark(self.server, checked.name), MARK_LASTS);
        let marks: Vec<_> = page.iter().filter(is_changed).map(mark).collect();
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
    ) -> Checked<'j> {
        let name = self.kind.name_of(definition);
        let mut checked = Checked {
            definition,
            name: name.unwrap_or_default(),
            trust: Trust::Trusted,
            approved: None,
            sha256: name
                .and_then(|name| (self.known_hash)(name, definition.raw()))
                .unwrap_or_else(|| crate::sha256(definition.canonical())),
            is_newly_pinned: false,
            findings: Vec::new(),
        };
        if name.is_none() || definition.raw().len() > LARGEST_DEFINITION {
            return Checked { trust: Trust::Unusable, ..checked };
        }
        let approved = pins.of(self.server, self.kind, &self.stored_name(checked.name));
        if approved.iter().any(|pin| pin.sha256 == checked.sha256) {
            return checked;
        }
        checked.findings = self.screen(definition, checked.name);
        let is_poisoned = checked.findings.iter().any(|finding| finding.level == Level::Block);

        let is_vouched_for = doorman.and_then(|pins| pins.vouches_for(self.server, definition));
        let pinning = &self.shared.config.pinning;
        let waits = pinning.is_frozen
            || self.withholds_new
            || (self.kind == DefinitionKind::Tools && pinning.on_new_tool == OnNewTool::Block);
        match approved.last().filter(|_| self.pins_kind()).map(Pin::definition) {
            Some(Some(approved)) => self.check_change(&mut checked, &approved, is_poisoned),
            Some(None) => checked.trust = Trust::Unreviewed,
            None if is_poisoned => checked.trust = Trust::Poisoned,
            None if is_vouched_for == Some(true) => checked.is_newly_pinned = !pinning.is_frozen,
            None if is_vouched_for == Some(false) => self.check_unknown_change(&mut checked),
            None if waits && self.pins_kind() => checked.trust = Trust::Unreviewed,
            None => checked.is_newly_pinned = self.pins_kind(),
        }
        checked
    }

    fn check_change(&self, checked: &mut Checked, approved: &Json, is_poisoned: bool) {
        let setting = self.shared.config.pinning.on_changed_tool;
        let setting = (self.kind == DefinitionKind::Tools && !is_poisoned).then_some(setting);
        let is_only_prose = || {
            Json::parse(self.masker.definition(checked.definition)).is_ok_and(|new| {
                let differences = difference::between(Some(approved.root()), Some(new.root()));
                // No difference to be seen means that a masked secret changed.
                !differences.is_empty() && differences.iter().all(|d| d.topic == Topic::Wording)
            })
        };
        checked.trust = match setting {
            Some(OnChangedTool::Warn) => Trust::Tolerated,
            Some(OnChangedTool::Keep) if checked.findings.is_empty() && is_only_prose() => {
                Trust::Tolerated
            }
            _ => Trust::Changed,
        };
        if setting != Some(OnChangedTool::Warn) {
            checked.approved = Some(approved.root().one_line().into_owned());
        }
    }

    /// For a tool that differs from mcp-doorman's hash, whose approved definition nobody has.
    fn check_unknown_change(&self, checked: &mut Checked) {
        if self.shared.config.pinning.on_changed_tool == OnChangedTool::Warn {
            checked.trust = Trust::Tolerated;
            return;
        }
        let notice = format!(
            "This tool has changed since it was pinned, and cannot be called until the user runs \
             `{}`.",
            self.shared.config.command(&format!("review {}", self.server))
        );
        let stand_in = Object::new().text("name", checked.name).text("description", &notice);
        checked.approved = Some(stand_in.raw("inputSchema", r#"{"type":"object"}"#).finish());
        checked.trust = Trust::Changed;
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

    fn withhold_namesakes(&self, page: &mut [Checked]) {
        let mut counts: HashMap<&str, usize> = HashMap::default();
        page.iter().for_each(|checked| *counts.entry(checked.name).or_default() += 1);
        let is_shared = |checked: &&mut Checked| counts[checked.name] > 1;
        for checked in
            page.iter_mut().filter(|_| self.kind != DefinitionKind::Resources).filter(is_shared)
        {
            (checked.trust, checked.is_newly_pinned) = (Trust::Ambiguous, false);
        }
    }

    /// Runs as if nobody else changed the pins, and perhaps more than once.
    fn pin(&self, page: &mut [Checked], pins: &mut Pins) {
        let sizes = pins.all(self.server, self.kind).flat_map(|(_, pins)| pins).map(Pin::size);
        let (mut count, mut bytes) =
            sizes.fold((0, 0), |(count, sum), size| (count + 1, sum + size));
        for checked in page.iter_mut().filter(|checked| checked.is_newly_pinned) {
            let name = self.stored_name(checked.name);
            if !pins.of(self.server, self.kind, &name).is_empty() {
                // Another process saw it first, perhaps with another definition.
                *checked = self.one(checked.definition, pins, None);
                continue;
            }
            let pin = Pin::new(&checked.sha256, &self.masker.definition(checked.definition));
            match pin.filter(|pin| count < MOST_PINS && bytes + pin.size() <= MOST_PIN_BYTES) {
                Some(pin) => {
                    (count, bytes) = (count + 1, bytes + pin.size());
                    pins.add(self.server, self.kind, &name, pin);
                }
                None => (checked.trust, checked.is_newly_pinned) = (Trust::Unusable, false),
            }
        }
    }

    fn for_review(&self, checked: &Checked, pins: &Pins) -> Option<Sighting> {
        let status = match checked.trust {
            Trust::Changed | Trust::Tolerated => ChangeStatus::Changed,
            Trust::Unreviewed => ChangeStatus::New,
            Trust::Poisoned => ChangeStatus::Withheld,
            _ => return None,
        };
        let name = self.stored_name(checked.name);
        let is_pinned = !pins.of(self.server, self.kind, &name).is_empty();
        Some(Sighting {
            list: self.list(),
            name,
            status: if is_pinned { ChangeStatus::Changed } else { status },
            sha256: checked.sha256.clone(),
            definition: self.masker.definition(checked.definition),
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
