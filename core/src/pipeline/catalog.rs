//! What one connection has seen its server list, and whether that is still current.

use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use foldhash::{HashMap, HashSet};

use super::context::Context;
use super::tool::Tool;
use crate::config::Target;
use crate::hooks::Chain;
use crate::pins::{self, Trust};
use crate::store::Key;

/// What a server can make one connection remember of each kind.
pub(crate) const MOST_NAMES: usize = 20_000;
const MOST_BYTES: usize = 64 << 20;

/// Counts the times that a list was said to have changed. What the server lists is as old as the
/// *request* for it, so a change that is announced before the answer comes still makes it stale.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Generation(u64);

/// A tool, prompt or resource as it was listed.
pub(crate) struct Listed {
    pub trust: Trust,
    pub generation: Generation,
    /// For a tool, the definition that the client is given.
    pub definition: Box<str>,
    /// Of that definition, if it is known.
    pub sha256: Option<String>,
    /// Rules go by pinned annotations, so those of a changed definition count as absent.
    pub has_unpinned_annotations: bool,
    /// When the server was asked for it, by the store's clock.
    pub asked_at: Option<SystemTime>,
}

impl Listed {
    pub fn new(trust: Trust, generation: Generation, definition: &str) -> Self {
        let (definition, has_unpinned_annotations) = (definition.into(), false);
        Self {
            trust,
            generation,
            definition,
            has_unpinned_annotations,
            sha256: None,
            asked_at: None,
        }
    }
}

/// A tool that can be looked up without a new listing.
#[derive(Clone)]
pub(super) struct Found {
    pub tool: Arc<Tool>,
    /// The mark that another session renews when it sees this tool change, and how long the mark
    /// would last if that happened after we listed the tool.
    pub change_mark: Option<(Key, SystemTime)>,
}

struct Entry {
    listed: Listed,
    /// Its place among the host's own tools.
    local: Option<usize>,
    /// Few tools are ever called, so this is worked out at the first call.
    found: OnceLock<Found>,
}

impl Entry {
    fn found(&self, context: &Context, name: &str) -> &Found {
        self.found.get_or_init(|| {
            let Listed { trust, definition, has_unpinned_annotations, asked_at, .. } = &self.listed;
            let tool =
                Tool::new(context, name, *trust, Some(definition), !has_unpinned_annotations);
            let mark =
                |asked| (pins::change_mark(context.pin_name(), name), asked + pins::MARK_LASTS);
            Found { tool: Arc::new(tool.run_by_host(self.local)), change_mark: asked_at.map(mark) }
        })
    }

    fn size(&self, name: &str) -> usize {
        name.len() + self.listed.definition.len()
    }
}

#[derive(Default)]
struct List {
    entries: HashMap<String, Entry>,
    bytes: usize,
    generation: Generation,
}

impl List {
    /// Past the caps an entry is not remembered, and so a tool cannot be called.
    fn insert(&mut self, name: &str, entry: Entry) {
        let old = self.entries.remove_entry(name);
        self.bytes -= old.as_ref().map_or(0, |(name, old)| old.size(name));
        if self.entries.len() < MOST_NAMES && self.bytes + entry.size(name) <= MOST_BYTES {
            self.bytes += entry.size(name);
            self.entries.insert(old.map_or_else(|| name.into(), |(name, _)| name), entry);
        }
    }

    fn retain(&mut self, is_kept: impl Fn(&str, &Entry) -> bool) {
        self.entries.retain(|name, entry| is_kept(name, entry));
        self.bytes = self.entries.iter().map(|(name, entry)| entry.size(name)).sum();
    }
}

#[derive(Default)]
pub(crate) struct Catalog {
    tools: List,
    prompts: List,
    /// Only those that are withheld, or were.
    resources: List,
    is_passive: bool,
    /// For a call to a plain tool, that tool.
    only_tool: Option<Arc<Tool>>,
}

impl Catalog {
    /// One that never asks for a listing. What it has not seen is taken to exist, unchanged.
    pub fn passive() -> Self {
        Self { is_passive: true, ..Self::default() }
    }

    /// One that knows this tool, and that there is no other.
    pub fn of_one(tool: Arc<Tool>) -> Self {
        Self { only_tool: Some(tool), ..Self::default() }
    }

    fn list(&self, target: Target) -> &List {
        match target {
            Target::Tool => &self.tools,
            Target::Prompt => &self.prompts,
            Target::Resource => &self.resources,
        }
    }

    fn list_mut(&mut self, target: Target) -> &mut List {
        match target {
            Target::Tool => &mut self.tools,
            Target::Prompt => &mut self.prompts,
            Target::Resource => &mut self.resources,
        }
    }

    pub fn generation(&self, target: Target) -> Generation {
        self.list(target).generation
    }

    /// Makes all that has been listed, or asked for, stale.
    pub fn invalidate(&mut self, target: Target) {
        self.list_mut(target).generation.0 += 1;
    }

    pub fn add(&mut self, target: Target, name: &str, mut listed: Listed) {
        if self.is_passive {
            listed.asked_at = None;
        }
        if target == Target::Resource && listed.trust == Trust::Trusted && !self.has(target, name) {
            return;
        }
        self.list_mut(target).insert(name, Entry { listed, local: None, found: OnceLock::new() });
    }

    /// Forgets whatever a whole listing has left out, apart from what the host or a hook offers.
    pub fn keep_only(&mut self, target: Target, names: &HashSet<String>) {
        self.list_mut(target).retain(|name, entry| {
            names.contains(name) || entry.local.is_some() || entry.listed.trust == Trust::Unlisted
        });
    }

    /// Leaves only what is trusted and current, so that the rest is known from the next listing alone.
    pub fn prepare_listing(&mut self, target: Target) {
        let current = self.generation(target);
        self.list_mut(target).retain(|_, Entry { listed, .. }| {
            listed.generation == current && listed.trust == Trust::Trusted
        });
    }

    pub fn has(&self, target: Target, name: &str) -> bool {
        self.list(target).entries.contains_key(name)
    }

    /// The tool of this name, or nothing if only a new listing can tell. One that is not trusted is
    /// listed anew for each call, since a person may have approved it meanwhile.
    pub(super) fn find_tool(
        &mut self,
        context: &Context,
        chain: &Chain,
        name: &str,
        is_just_listed: bool,
    ) -> Option<Found> {
        if let Some(tool) = &self.only_tool {
            let unlisted = || Arc::new(Tool::new(context, name, Trust::Unlisted, None, true));
            let tool = if tool.name == name { tool.clone() } else { unlisted() };
            return Some(Found { tool, change_mark: None });
        }
        let (local, generation) = (chain.tool(name), self.tools.generation);
        let cannot_list = is_just_listed || self.is_passive;
        if let Some(entry) = self.tools.entries.get(name).filter(|entry| entry.local == local) {
            let Listed { trust, generation: listed_in, .. } = entry.listed;
            let is_usable = matches!(trust, Trust::Trusted | Trust::Tolerated | Trust::Unlisted);
            if cannot_list || local.is_some() || (is_usable && listed_in == generation) {
                return Some(entry.found(context, name).clone());
            }
        }
        if let Some(index) = local {
            let listed = Listed::new(Trust::Trusted, generation, &chain.tools[index].definition);
            let entry = Entry { listed, local, found: OnceLock::new() };
            let found = entry.found(context, name).clone();
            self.tools.insert(name, entry);
            return Some(found);
        }
        let tool = Tool::new(context, name, Trust::Unlisted, None, true);
        let is_decided = cannot_list || tool.rules.is_always_denied;
        is_decided.then(|| Found { tool: Arc::new(tool), change_mark: None })
    }

    /// How far a prompt or resource is trusted, if a listing that is still current has had it.
    pub(super) fn trust(&self, target: Target, name: &str, is_just_listed: bool) -> Option<Trust> {
        let list = self.list(target);
        let Entry { listed, .. } = list.entries.get(name)?;
        let is_current = is_just_listed || self.is_passive || listed.generation == list.generation;
        is_current.then_some(listed.trust)
    }

    pub(super) fn is_passive(&self) -> bool {
        self.is_passive
    }

    pub fn tool(&self, context: &Context, name: &str) -> Option<&Tool> {
        self.tools.entries.get(name).map(|entry| &*entry.found(context, name).tool)
    }

    /// The hash of a tool that was listed before with exactly this text.
    pub fn hash_of(&self, name: &str, definition: &str) -> Option<String> {
        let Entry { listed, .. } = self.tools.entries.get(name)?;
        listed.sha256.clone().filter(|_| &*listed.definition == definition)
    }

    /// Whether the pins keep this tool out of lists.
    pub fn is_withheld(&self, name: &str) -> bool {
        self.tools.entries.get(name).is_some_and(|entry| entry.listed.trust.is_withheld())
    }
}
