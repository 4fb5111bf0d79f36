//! Stores the first sights of one listing. Pins are written whole, so a write for each page of a
//! long list would cost the square of its length; later pages are stored in growing groups instead.

use std::sync::Arc;

use foldhash::HashSet;

use super::scope::{Scope, Viewer};
use super::seen::{Saved, Seen, Sight, View};
use crate::Error;
use crate::definition::DefinitionKind;
use crate::shared::Shared;
use crate::store::{Pin, Pins};

/// What one server may have pinned of one kind.
const MOST_PINS: usize = 10_000;
const MOST_PIN_BYTES: usize = 64 << 20;
/// This many pages are each stored before the client gets them.
const PAGES_STORED_AT_ONCE: usize = 8;
/// After those, sights are stored once they come to this fraction of what has been stored.
const WAITING_FRACTION: usize = 4;

#[derive(Default)]
pub(crate) struct FirstSights {
    waiting: Vec<Sight>,
    waiting_names: HashSet<String>,
    pages: usize,
    stored: usize,
    /// Whether a sight that had to wait turned out not to be pinned as the client got it.
    is_outdated: bool,
    /// The principal's own pins, which are read once for all pages.
    view: Option<Arc<View>>,
}

impl FirstSights {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.waiting_names.contains(name)
    }

    pub(super) fn view(
        &mut self,
        seen: Seen,
        principal: &str,
        is_exact: bool,
    ) -> Result<Arc<View>, Error> {
        if let Some(view) = self.view.as_ref().filter(|_| !is_exact) {
            return Ok(view.clone());
        }
        Ok(self.view.insert(Arc::new(seen.view(principal, is_exact)?)).clone())
    }

    /// Returns what became of each sight of this page, or nothing if they wait.
    pub(super) fn add_page(
        &mut self,
        shared: &Shared,
        scope: Scope,
        kind: DefinitionKind,
        sights: Vec<Sight>,
        is_last: bool,
    ) -> Result<Vec<Saved>, Error> {
        let earlier = self.waiting.len();
        self.pages += 1;
        self.waiting_names.extend(sights.iter().map(|sight| sight.name.clone()));
        self.waiting.extend(sights);
        if !is_last
            && self.pages > PAGES_STORED_AT_ONCE
            && self.waiting.len() * WAITING_FRACTION < self.stored
        {
            return Ok(Vec::new());
        }
        let mut outcomes = self.store(shared, scope, kind)?;
        let of_page = outcomes.split_off(earlier.min(outcomes.len()));
        self.is_outdated |= outcomes.iter().any(|outcome| *outcome != Saved::Yes);
        if is_last {
            *self = Self { is_outdated: self.is_outdated, ..Self::default() };
        }
        Ok(of_page)
    }

    /// Stores what still waits. That must be done before anything of this kind is used.
    pub fn save(
        &mut self,
        shared: &Shared,
        scope: Scope,
        kind: DefinitionKind,
    ) -> Result<(), Error> {
        self.view = None;
        self.is_outdated |= self.store(shared, scope, kind)?.iter().any(|it| *it != Saved::Yes);
        Ok(())
    }

    /// Whether the definitions have to be listed again, since it was last asked.
    pub fn take_outdated(&mut self) -> bool {
        std::mem::take(&mut self.is_outdated)
    }

    fn store(
        &mut self,
        shared: &Shared,
        scope: Scope,
        kind: DefinitionKind,
    ) -> Result<Vec<Saved>, Error> {
        let sights = std::mem::take(&mut self.waiting);
        self.waiting_names.clear();
        if sights.is_empty() {
            return Ok(Vec::new());
        }
        self.view = None;
        // Until they are stored, they count as lost.
        let was_outdated = std::mem::replace(&mut self.is_outdated, true);
        let seen = Seen { store: &shared.store, pin_name: scope.pin_name, kind };
        let mut outcomes = Vec::new();
        if let Viewer::Principal(principal) = scope.viewer {
            outcomes = seen.add_to_view(principal, scope.capabilities, &sights)?;
        } else {
            seen.add_to_index(scope, &sights)?;
            let add = |pins: &mut Pins| outcomes = add_pins(pins, scope.pin_name, kind, &sights);
            shared.store.update_pins(&[scope.pin_name], add)?;
        }
        self.is_outdated = was_outdated;
        // Near a limit, every page is stored at once again, so that its outcome is known.
        let has_room = !outcomes.contains(&Saved::NoRoom);
        self.stored = if has_room { self.stored + sights.len() } else { 0 };
        Ok(outcomes)
    }
}

/// Runs as if nobody else changed the pins, and perhaps more than once.
fn add_pins(pins: &mut Pins, server: &str, kind: DefinitionKind, sights: &[Sight]) -> Vec<Saved> {
    let sizes = pins.all(server, kind).flat_map(|(_, pins)| pins).map(Pin::size);
    let (mut count, mut bytes) = sizes.fold((0, 0), |(count, sum), size| (count + 1, sum + size));
    let add = |Sight { name, sha256, definition, .. }: &Sight| {
        if !pins.of(server, kind, name).is_empty() {
            return Saved::TooLate;
        }
        let fits = |pin: &Pin| count < MOST_PINS && bytes + pin.size() <= MOST_PIN_BYTES;
        let Some(pin) = Pin::new(sha256, definition).filter(fits) else { return Saved::NoRoom };
        (count, bytes) = (count + 1, bytes + pin.size());
        pins.add(server, kind, name, pin);
        Saved::Yes
    };
    sights.iter().map(add).collect()
}
