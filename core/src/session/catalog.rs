//! What this session has seen the server list, with all that a call needs worked out beforehand.

use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use foldhash::{HashMap, HashSet};

use super::listing::OwnListing;
use super::report::Context;
use crate::DefinitionKind;
use crate::config::{Hints, Target};
use crate::glob;
use crate::hooks::Chain;
use crate::json::{Json, Value};
use crate::mask::Declared;
use crate::pins::{Standing, doubt};
use crate::policy::{self, Shortlist};
use crate::store::Key;

/// What a server can make one session remember.
pub(super) const MOST_NAMES: usize = 20_000;
const MOST_BYTES: usize = 64 << 20;

pub(super) struct Tool {
    pub name: String,
    /// The name for records and refusals.
    pub shown: String,
    pub standing: Standing,
    /// The definition that the client is given.
    definition: Option<Json<'static>>,
    pub declared: Declared,
    pub hints: Hints,
    pub rules: Shortlist,
    pub is_exempt_from_flow: bool,
    /// Its rate bucket and calls a minute.
    pub bucket: Option<(Key, f64)>,
    /// What [`Dues::doubt`](super::dues::Dues::doubt) is for a call to it.
    pub doubt: Option<(Key, SystemTime)>,
    /// Its place among the host's own tools.
    pub local: Option<usize>,
}

impl Tool {
    fn new(context: &Context, name: &str, standing: Standing, definition: Option<&str>) -> Self {
        let (config, server) = (&context.shared.config, &context.server);
        let definition = definition.and_then(|text| Json::parse(text.to_owned()).ok());
        let schema = definition.as_ref().and_then(|json| json.root().get("inputSchema"));
        let declared =
            schema.map(|schema| Declared::new(&context.shared.argument_names, name, schema));
        let hints = definition.as_ref().map(|json| Hints::of(Some(json.root())));
        let bucket = |rate| (Key::of(&["rate", &context.principal, server, name]), rate);
        Self {
            name: name.into(),
            shown: context.shown(name, 128),
            standing,
            declared: declared.unwrap_or_default(),
            definition,
            hints: hints.unwrap_or(Hints::of(None)),
            rules: context.shortlist(Target::Tool, name, hints),
            is_exempt_from_flow: config
                .flow
                .exempt
                .iter()
                .any(|pattern| glob::matches_tool(pattern, server, name)),
            bucket: policy::rate(config, server, name).map(bucket),
            doubt: None,
            local: None,
        }
    }

    pub fn definition(&self) -> Option<Value<'_>> {
        self.definition.as_ref().map(Json::root)
    }

    pub fn field(&self, key: &str) -> Option<Value<'_>> {
        self.definition()?.get(key)
    }
}

/// A tool as it was listed. Few are ever called, so the rest is worked out at the first call.
pub(super) struct Listed {
    standing: Standing,
    definition: Box<str>,
    /// Of that definition, if it is known.
    pub sha256: Option<String>,
    /// Rules go by pinned annotations, so those of a changed definition count as absent.
    pub has_unpinned_annotations: bool,
    /// Until when a doubt that another session casts is newer than this listing.
    pub doubt_lasts: Option<SystemTime>,
    local: Option<usize>,
    /// Whether the server has announced a change since.
    is_stale: bool,
    tool: OnceLock<Arc<Tool>>,
}

impl Listed {
    pub fn new(standing: Standing, definition: &str) -> Self {
        Self {
            standing,
            definition: definition.into(),
            sha256: None,
            has_unpinned_annotations: false,
            doubt_lasts: None,
            local: None,
            is_stale: false,
            tool: OnceLock::new(),
        }
    }

    fn tool(&self, context: &Context, name: &str) -> &Arc<Tool> {
        self.tool.get_or_init(|| {
            let mut tool = Tool::new(context, name, self.standing, Some(&self.definition));
            if self.has_unpinned_annotations {
                tool.hints = Hints::of(None);
                tool.rules = context.shortlist(Target::Tool, name, Some(tool.hints));
            }
            tool.doubt = self.doubt_lasts.map(|time| (doubt(&context.server, name), time));
            Arc::new(Tool { local: self.local, ..tool })
        })
    }
}

#[derive(Default)]
pub(super) struct Catalog {
    tools: HashMap<String, Listed>,
    bytes: usize,
    /// The prompts and resources that may not be fetched.
    pub withheld: HashMap<(Target, String), Standing>,
    /// The names so far of each listing that began at its first page.
    pub names: HashMap<DefinitionKind, HashSet<String>>,
    pub own_listing: Option<OwnListing>,
    /// The hashes of the definitions that have been reported.
    pub reported: HashSet<String>,
    /// The hashes that await review, the count of changes at the last look, and when to look again.
    pub in_review: HashSet<(DefinitionKind, String)>,
    pub changes_seen: u64,
    pub next_look: Option<SystemTime>,
}

impl Catalog {
    /// The tool of this name, or nothing if only a new listing can tell. One that is not trusted is
    /// listed anew for each call, since a person may have approved it meanwhile.
    pub fn tool(
        &mut self,
        context: &Context,
        chain: &Chain,
        name: &str,
        is_listed: bool,
    ) -> Option<Arc<Tool>> {
        let local = chain.tool(name);
        let is_current = |listed: &&Listed| {
            let is_settled = matches!(
                listed.standing,
                Standing::Trusted | Standing::Tolerated | Standing::Unlisted
            );
            listed.local == local
                && (is_listed || local.is_some() || is_settled && !listed.is_stale)
        };
        if let Some(listed) = self.tools.get(name).filter(is_current) {
            return Some(listed.tool(context, name).clone());
        }
        if let Some(index) = local {
            let listed = Listed::new(Standing::Trusted, &chain.tools[index].definition);
            let listed = Listed { local, ..listed };
            let tool = listed.tool(context, name).clone();
            self.add(name, listed);
            return Some(tool);
        }
        let tool = Tool::new(context, name, Standing::Unlisted, None);
        (is_listed || tool.rules.is_always_denied).then(|| tool.into())
    }

    pub fn get(&self, context: &Context, name: &str) -> Option<&Tool> {
        self.tools.get(name).map(|listed| &**listed.tool(context, name))
    }

    pub fn hash_of(&self, name: &str, definition: &str) -> Option<String> {
        self.tools.get(name).filter(|listed| &*listed.definition == definition)?.sha256.clone()
    }

    pub fn has(&self, name: &str) -> bool {
        self.tools.contains_key(name)
    }

    /// Past the caps a tool is not remembered, and so cannot be called.
    pub fn add(&mut self, name: &str, listed: Listed) {
        let old = self.tools.remove_entry(name);
        self.bytes -= old.as_ref().map_or(0, |(name, old)| size(name, old));
        if self.tools.len() < MOST_NAMES && self.bytes + size(name, &listed) <= MOST_BYTES {
            self.bytes += size(name, &listed);
            self.tools.insert(old.map_or_else(|| name.into(), |(name, _)| name), listed);
        }
    }

    pub fn go_stale(&mut self) {
        self.tools.values_mut().for_each(|listed| listed.is_stale = true);
    }

    /// Leaves only what is trusted and current, so that the rest is known from the next listing alone.
    pub fn forget_doubtful(&mut self) {
        self.tools.retain(|_, listed| !listed.is_stale && listed.standing == Standing::Trusted);
        self.bytes = self.tools.iter().map(|(name, listed)| size(name, listed)).sum();
    }

    pub fn is_hidden(&self, name: &str) -> bool {
        self.tools.get(name).is_some_and(|tool| {
            matches!(
                tool.standing,
                Standing::Unreviewed
                    | Standing::Poisoned
                    | Standing::Ambiguous
                    | Standing::Unusable
            )
        })
    }
}

fn size(name: &str, listed: &Listed) -> usize {
    name.len() + listed.definition.len()
}
