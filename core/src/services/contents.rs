//! What a snapshot holds, and how two differ.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use crate::guard::Shared;
use crate::json::{Json, Value};
use crate::pins::stored_name;
use crate::{Change, ChangeStatus, DefinitionKind, Error, sha256};

/// The members of a snapshot, in canonical order.
const MEMBERS: [(&str, DefinitionKind); 4] = [
    ("prompts", DefinitionKind::Prompts),
    ("resource_templates", DefinitionKind::ResourceTemplates),
    ("resources", DefinitionKind::Resources),
    ("tools", DefinitionKind::Tools),
];
/// What one snapshot may hold.
pub(super) const MOST_BYTES: usize = 32 << 20;

/// A server's definitions as it sent them. They may hold secrets, so they are never stored so.
#[derive(Clone, Default)]
pub struct Listing {
    /// The kind, the name and the canonical JSON of each.
    definitions: BTreeSet<(DefinitionKind, String, String)>,
    bytes: usize,
}

impl Listing {
    /// Reads `{tools, resources, resource_templates, prompts}`.
    pub fn parse(json: &str) -> Result<Self, Error> {
        let unusable = |why: String| Error::Usage(format!("cannot read the snapshot: {why}"));
        let json = Json::parse(json).map_err(|error| unusable(error.to_string()))?;
        let mut listing = Self::default();
        for (member, kind) in MEMBERS {
            let mut listed = json.root().get(member).into_iter().flat_map(Value::elements);
            listed
                .try_for_each(|one| listing.add(kind, one))
                .map_err(|why| unusable(why.into()))?;
        }
        Ok(listing)
    }

    /// Adds what the same server lists for another kind of client.
    pub fn merge(&mut self, other: Self) {
        self.definitions.extend(other.definitions);
    }

    pub fn is_empty(&self) -> bool {
        self.definitions.is_empty()
    }

    pub(crate) fn add(&mut self, kind: DefinitionKind, one: Value) -> Result<(), &'static str> {
        let (name, canonical) = (kind.name_of(one).unwrap_or_default(), one.canonical());
        // A tiny definition still costs its entry.
        self.bytes += canonical.len().max(128);
        if self.bytes > MOST_BYTES {
            return Err("its definitions are more than 32 MiB");
        }
        self.definitions.insert((kind, name.into(), canonical));
        Ok(())
    }

    /// Sorted by kind and name.
    pub(super) fn parsed(&self) -> impl Iterator<Item = (DefinitionKind, Json<'_>)> {
        let all = self.definitions.iter();
        all.filter_map(|(kind, _, json)| Some((*kind, Json::parse(json.as_str()).ok()?)))
    }

    pub(super) fn contents(&self, shared: &Shared, server: &str) -> Contents {
        let masker = shared.masker_for(server);
        let stored = |(kind, json): (_, Json)| Definition::new(&masker, kind, json.root());
        let raw = self.definitions.iter().map(|(kind, _, json)| (*kind, json.as_str()));
        Contents { hash: sha256(canonical(raw)), definitions: self.parsed().map(stored).collect() }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Contents {
    pub hash: String,
    /// A name has several where the server words it by the client's capabilities.
    pub definitions: Vec<Definition>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Definition {
    pub kind: DefinitionKind,
    /// As the pins have it.
    pub name: String,
    /// Of the definition as the server sent it.
    pub sha256: String,
    /// Canonical, with its secrets masked.
    pub json: String,
}

impl Definition {
    pub fn new(masker: &crate::mask::Masker, kind: DefinitionKind, definition: Value) -> Self {
        let masked = masker.definition(definition);
        Self {
            kind,
            name: stored_name(masker.detectors, kind.name_of(definition).unwrap_or_default()),
            sha256: sha256(definition.canonical()),
            json: Json::parse(&*masked).map(|json| json.root().canonical()).unwrap_or_default(),
        }
    }

    pub fn place(&self) -> (DefinitionKind, &str) {
        (self.kind, &self.name)
    }
}

impl Contents {
    pub fn json(&self) -> String {
        canonical(self.definitions.iter().map(|one| (one.kind, one.json.as_str())))
    }

    pub fn digest(&self) -> String {
        let all = self.definitions.iter().map(|one| format!("{}{}", one.kind.member(), one.sha256));
        sha256(all.collect::<BTreeSet<_>>().into_iter().collect::<String>())
    }

    pub fn hashes(&self) -> HashSet<&str> {
        self.definitions.iter().map(|definition| definition.sha256.as_str()).collect()
    }

    pub fn places(&self) -> HashSet<(DefinitionKind, &str)> {
        self.definitions.iter().map(Definition::place).collect()
    }

    /// These contents with `seen` in the place of the definitions of their names.
    pub fn overlaid(&self, seen: &[Definition]) -> Self {
        let places: HashSet<_> = seen.iter().map(Definition::place).collect();
        let kept = self.definitions.iter().filter(|one| !places.contains(&one.place()));
        let definitions: BTreeSet<_> = kept.chain(seen).cloned().collect();
        let overlaid = Self { hash: String::new(), definitions: definitions.into_iter().collect() };
        Self { hash: sha256(overlaid.json()), ..overlaid }
    }

    /// What is new, changed or gone since `before`, tools first.
    pub fn changes_since(&self, before: &Self, shared: &Shared, server: &str) -> Vec<Change> {
        let old: BTreeMap<_, _> = before.definitions.iter().map(|one| (one.place(), one)).collect();
        let (known, places) = (before.hashes(), self.places());
        let fresh = self.definitions.iter().filter(|one| !known.contains(&*one.sha256));
        let fresh = fresh.map(|new| match old.get(&new.place()) {
            Some(old) => (ChangeStatus::Changed, new, Some(&*old.json), &*new.json),
            None => (ChangeStatus::New, new, None, &*new.json),
        });
        let gone = old.values().filter(|one| !places.contains(&one.place()));
        let gone = gone.map(|old| (ChangeStatus::Removed, *old, Some(&*old.json), ""));
        let change = |(status, one, before, after): (_, &Definition, Option<&str>, &str)| {
            let (kind, name, sha256) = (one.kind, one.name.clone(), one.sha256.clone());
            let (server, definition) = (server.to_owned(), after.to_owned());
            let (differences, findings) = Default::default();
            Change { server, kind, name, status, differences, findings, sha256, definition }
                .against(before.and_then(|json| Json::parse(json).ok()), shared)
        };
        let mut changes: Vec<_> = fresh.chain(gone).map(change).collect();
        changes.sort_by_key(|one| {
            (one.kind != DefinitionKind::Tools, one.kind == DefinitionKind::Resources)
        });
        changes
    }
}

fn canonical<'a>(definitions: impl Iterator<Item = (DefinitionKind, &'a str)> + Clone) -> String {
    let member = |(member, wanted): (&str, _)| {
        let of_kind = definitions.clone().filter(|(kind, _)| *kind == wanted);
        format!("\"{member}\":[{}]", of_kind.map(|(_, json)| json).collect::<Vec<_>>().join(","))
    };
    format!("{{{}}}", MEMBERS.map(member).join(","))
}
