//! What a host can have a session do with its server's lists, beside checking them against pins.

use std::sync::Arc;
use std::time::SystemTime;

use crate::Error;
use crate::definition::DefinitionKind;
use crate::json::Value;
use crate::mask::Masker;
use crate::pins::stored_name;

/// What a session does with its server's lists, beside or instead of checking them against pins.
#[derive(Clone)]
pub enum ListRole {
    /// Each page is also shown to this check. If it finds drift, new definitions are withheld.
    /// Since the server is then a gateway's, it does not get the roots of named principals.
    Service(Arc<dyn DriftCheck>),
    /// The definitions are only collected. Nothing is pinned, no hook runs, and the client gets
    /// each list empty.
    Survey(Arc<dyn Collector>),
}

/// Compares the lists in a session's traffic with what a person approved.
pub trait DriftCheck: Send + Sync {
    /// Whether one page of a list holds a definition that nobody approved.
    fn has_drifted(
        &self,
        server: &str,
        kind: DefinitionKind,
        page: &[Value],
        masker: &DefinitionMasker,
        now: SystemTime,
    ) -> Result<bool, Error>;
}

/// Takes the definitions that a survey finds, before any masking.
pub trait Collector: Send + Sync {
    /// An error says why the list is refused.
    fn add(&self, kind: DefinitionKind, definition: Value) -> Result<(), &'static str>;
}

/// Takes the secrets out of definitions that are to be stored.
pub struct DefinitionMasker<'a>(pub(crate) Masker<'a>);

impl DefinitionMasker<'_> {
    /// The definition's JSON, masked.
    pub fn definition(&self, definition: Value) -> String {
        self.0.definition(definition)
    }

    /// The definition's name as the pins have it.
    pub fn stored_name(&self, kind: DefinitionKind, definition: Value) -> String {
        stored_name(self.0.detectors, kind.name_of(definition).unwrap_or_default())
    }
}
