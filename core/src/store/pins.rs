//! The approved definitions, which are kept in a file, or in Redis as rows.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::files::{check_version, failed};
use crate::json::Json;
use crate::{DefinitionKind, Error};

pub(super) const TABLE: &str = "pins";
const VERSION: u64 = 1;
/// How many approved definitions of one name are kept; the oldest goes first.
const DEFINITIONS_KEPT: usize = 8;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Pins {
    version: u64,
    servers: BTreeMap<String, BTreeMap<DefinitionKind, Named>>,
}

type Named = BTreeMap<String, Vec<Pin>>;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Pin {
    /// Of the definition as the server sent it.
    pub sha256: String,
    /// With its secrets masked.
    definition: Box<RawValue>,
}

impl Pin {
    pub fn new(sha256: &str, definition: &str) -> Option<Self> {
        /// How deep a definition stands in the file.
        const LEVEL: usize = 6;
        let indented = Json::parse(definition).ok()?.root().indented(LEVEL);
        Some(Self { sha256: sha256.into(), definition: RawValue::from_string(indented).ok()? })
    }

    pub fn definition(&self) -> Option<Json<'_>> {
        Json::parse(self.definition.get()).ok()
    }

    pub fn size(&self) -> usize {
        self.definition.get().len()
    }
}

impl Pins {
    pub(super) fn empty() -> Self {
        Self { version: VERSION, servers: BTreeMap::new() }
    }

    pub fn all(
        &self,
        server: &str,
        kind: DefinitionKind,
    ) -> impl Iterator<Item = (&String, &Vec<Pin>)> {
        self.named(server, kind).into_iter().flatten()
    }

    /// The approved definitions of one name, oldest first.
    pub fn of(&self, server: &str, kind: DefinitionKind, name: &str) -> &[Pin] {
        self.named(server, kind).and_then(|named| named.get(name)).map_or(&[], Vec::as_slice)
    }

    /// The names of the tools that other servers have pinned, and `server` has not in any project.
    pub fn tools_of_others<'p>(&'p self, server: &'p str) -> impl Iterator<Item = &'p str> {
        let without_project = |name: &'p str| name.split('@').next();
        let others =
            self.servers().filter(move |other| without_project(other) != without_project(server));
        let names = others.flat_map(|other| self.all(other, DefinitionKind::Tools));
        names
            .map(|(name, _)| &**name)
            .filter(move |name| self.of(server, DefinitionKind::Tools, name).is_empty())
    }

    fn named(&self, server: &str, kind: DefinitionKind) -> Option<&Named> {
        self.servers.get(server)?.get(&kind)
    }

    pub fn add(&mut self, server: &str, kind: DefinitionKind, name: &str, pin: Pin) {
        let named = self.servers.entry(server.into()).or_default().entry(kind).or_default();
        let pins = named.entry(name.into()).or_default();
        pins.retain(|other| other.sha256 != pin.sha256);
        pins.push(pin);
        pins.drain(..pins.len().saturating_sub(DEFINITIONS_KEPT));
    }

    pub(super) fn servers(&self) -> impl Iterator<Item = &str> {
        self.servers.keys().map(String::as_str)
    }

    /// Gives `server` the pins that `source` has for `former`, unless it has some already.
    pub(super) fn inherit(&mut self, server: &str, source: &Self, former: &str) {
        if let Some(kinds) = source.servers.get(former) {
            self.servers.entry(server.into()).or_insert_with(|| kinds.clone());
        }
    }

    pub fn forget(&mut self, server: &str) {
        self.servers.remove(server);
    }

    pub fn remove(&mut self, server: &str, kind: DefinitionKind, name: &str) {
        if let Some(named) = self.servers.get_mut(server).and_then(|kinds| kinds.get_mut(&kind)) {
            named.remove(name);
        }
    }

    pub(super) fn count(&self) -> usize {
        self.servers.values().flat_map(BTreeMap::values).flat_map(Named::values).flatten().count()
    }

    /// A row for each server, which is a pin file of that server alone.
    pub(super) fn to_rows(&self) -> Result<Vec<(String, String)>, Error> {
        let row = |(server, kinds): (&String, &BTreeMap<_, _>)| {
            let alone =
                Self { version: VERSION, servers: [(server.clone(), kinds.clone())].into() };
            let text = serde_json::to_string(&alone).map_err(failed("write", Path::new(TABLE)))?;
            Ok((server.clone(), text))
        };
        self.servers.iter().map(row).collect()
    }

    pub(super) fn from_rows(rows: impl IntoIterator<Item = String>) -> Result<Self, Error> {
        let mut pins = Self::empty();
        for text in rows {
            pins.servers.extend(parse(Path::new("the pins in Redis"), &text)?.servers);
        }
        Ok(pins)
    }
}

pub(super) fn parse(path: &Path, text: &str) -> Result<Pins, Error> {
    let text = text.trim_start_matches('\u{feff}');
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    let Versioned { version } = serde_json::from_str(text).map_err(failed("read", path))?;
    check_version(path, version, VERSION)?;
    serde_json::from_str(text).map_err(failed("read", path))
}
