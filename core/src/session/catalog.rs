//! What this session has seen the server list, with all that a call needs worked out beforehand.

use std::sync::Arc;
use std::time::SystemTime;

use foldhash::{HashMap, HashSet};

use super::message::Id;
use super::report::Context;
use crate::DefinitionKind;
use crate::config::{Hints, Target};
use crate::glob;
use crate::hooks::Chain;
use crate::json::{Json, Value};
use crate::mask::Declared;
use crate::pins::Standing;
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
    pub fn new(
        context: &Context,
        name: &str,
        standing: Standing,
        definition: Option<&str>,
    ) -> Self {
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

    /// Rules go by pinned annotations, so those of a changed definition count as absent.
    pub fn distrust_annotations(&mut self, context: &Context) {
        self.hints = Hints::of(None);
        self.rules = context.shortlist(Target::Tool, &self.name, Some(self.hints));
    }

    pub fn definition(&self) -> Option<Value<'_>> {
        self.definition.as_ref().map(Json::root)
    }

    pub fn field(&self, key: &str) -> Option<Value<'_>> {
        self.definition()?.get(key)
    }

    fn size(&self) -> usize {
        self.name.len() + self.definition.as_ref().map_or(0, |json| json.text().len())
    }
}

#[derive(Default)]
pub(super) struct Catalog {
    /// With whether the server has announced a change since.
    tools: HashMap<String, (Arc<Tool>, bool)>,
    bytes: usize,
    /// The prompts and resources that may not be fetched.
    pub withheld: HashMap<(Target, String), Standing>,
    /// The names so far of each listing that began at its first page.
    pub names: HashMap<DefinitionKind, HashSet<String>>,
    /// Our own listing: the request that is open, the `_meta` for the next, and the pages so far.
    pub own_listing: Option<(Id, Option<String>, usize)>,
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
        match self.tools.get(name).filter(|(tool, _)| tool.local == local) {
            Some((tool, _)) if is_listed || local.is_some() => return Some(tool.clone()),
            Some((tool, false))
                if matches!(
                    tool.standing,
                    Standing::Trusted | Standing::Tolerated | Standing::Unlisted
                ) =>
            {
                return Some(tool.clone());
            }
            _ => {}
        }
        if let Some(index) = local {
            let tool =
                Tool::new(context, name, Standing::Trusted, Some(&chain.tools[index].definition));
            let tool = Arc::new(Tool { local, ..tool });
            self.add(tool.clone());
            return Some(tool);
        }
        let tool = Tool::new(context, name, Standing::Unlisted, None);
        (is_listed || tool.rules.is_always_denied).then(|| tool.into())
    }

    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.tools.get(name).map(|(tool, _)| &**tool)
    }

    pub fn has(&self, name: &str) -> bool {
        self.tools.contains_key(name)
    }

    /// Past the caps a tool is not remembered, and so cannot be called.
    pub fn add(&mut self, tool: Arc<Tool>) {
        self.bytes -= self.tools.remove(&tool.name).map_or(0, |(old, _)| old.size());
        if self.tools.len() < MOST_NAMES && self.bytes + tool.size() <= MOST_BYTES {
            self.bytes += tool.size();
            self.tools.insert(tool.name.clone(), (tool, false));
        }
    }

    pub fn go_stale(&mut self) {
        self.tools.values_mut().for_each(|(_, is_stale)| *is_stale = true);
    }

    /// Leaves only what is trusted and current, so that the rest is known from the next listing alone.
    pub fn forget_doubtful(&mut self) {
        self.tools.retain(|_, (tool, is_stale)| !*is_stale && tool.standing == Standing::Trusted);
        self.bytes = self.tools.values().map(|(tool, _)| tool.size()).sum();
    }

    pub fn is_hidden(&self, name: &str) -> bool {
        self.tools.get(name).is_some_and(|(tool, _)| {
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
