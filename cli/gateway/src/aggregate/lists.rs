//! The lists of all servers, merged into one of each kind.

use std::time::SystemTime;

use indexmap::IndexMap;

use super::Gateway;
use super::fetch::Fetch;
use super::requests::Outcome;
use callward_wire as wire;
use callward_wire::Message;

/// Many clients read only the first page, and Node's reads no line above 10 MiB.
const PAGE_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum List {
    Tools,
    Prompts,
    Resources,
    Templates,
    Tasks,
}

#[derive(Default)]
pub struct Listing {
    /// By the name that the client sees; resources and templates by the server's own URI.
    pub entries: IndexMap<String, Entry>,
    /// Whether nothing is known to have changed since they were fetched.
    pub is_current: bool,
    /// Why they are incomplete.
    pub problem: Option<String>,
    pub fetch: Option<Fetch>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Entry {
    /// The server's own name for it, or a template as a glob.
    pub name: String,
    pub text: String,
    /// Why it is left out.
    pub problem: Option<&'static str>,
}

impl List {
    pub const ALL: [Self; 5] =
        [Self::Tools, Self::Prompts, Self::Resources, Self::Templates, Self::Tasks];
    /// Who claims a URI depends on both.
    pub const OF_URIS: &[Self] = &[Self::Resources, Self::Templates];

    pub fn method(self) -> &'static str {
        ["tools/list", "prompts/list", "resources/list", "resources/templates/list", "tasks/list"]
            [self as usize]
    }

    pub fn member(self) -> &'static str {
        ["tools", "prompts", "resources", "resourceTemplates", "tasks"][self as usize]
    }

    /// The field that names an entry.
    pub fn key(self) -> &'static str {
        ["name", "name", "uri", "uriTemplate", "taskId"][self as usize]
    }

    pub fn capability(self) -> &'static [&'static str] {
        match self {
            Self::Tools => &["tools"],
            Self::Prompts => &["prompts"],
            Self::Resources | Self::Templates => &["resources"],
            Self::Tasks => &["tasks", "list"],
        }
    }

    pub fn of_method(method: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|list| list.method() == method)
    }

    pub fn changed_by(notification: &str) -> &'static [Self] {
        match notification {
            "notifications/tools/list_changed" => &[Self::Tools],
            "notifications/prompts/list_changed" => &[Self::Prompts],
            "notifications/resources/list_changed" => Self::OF_URIS,
            _ => &[],
        }
    }

    /// The lists that this one cannot be merged without.
    fn needs(&self) -> &[Self] {
        if Self::OF_URIS.contains(self) { Self::OF_URIS } else { std::slice::from_ref(self) }
    }
}

impl Listing {
    pub fn abandon(&mut self) {
        (self.fetch, self.is_current) = (None, false);
    }

    pub fn go_stale(&mut self) {
        self.is_current = false;
        self.fetch.iter_mut().for_each(|fetch| fetch.is_outdated = true);
    }

    pub fn is_awaited(&self) -> bool {
        self.fetch.is_some()
    }

    pub fn listed(&self) -> impl Iterator<Item = (&String, &Entry)> {
        self.entries.iter().filter(|(_, entry)| entry.problem.is_none())
    }
}

impl Gateway {
    pub(super) fn lists_changed(&mut self, index: usize, lists: &[List]) {
        lists.iter().for_each(|list| self.members[index].listings[*list as usize].go_stale());
        self.announce(lists);
    }

    /// Takes a server that is not coming back soon out of the lists.
    pub(super) fn withdraw_lists(&mut self, index: usize) {
        let listings = std::mem::take(&mut self.members[index].listings);
        let had = List::ALL.into_iter().filter(|list| !listings[*list as usize].entries.is_empty());
        self.announce(&had.collect::<Vec<_>>());
    }

    /// Answers a request for a list.
    pub(super) fn merged(&mut self, request: &Message, list: List, since: SystemTime) -> Outcome {
        let cursor = request.field("cursor").filter(|cursor| !cursor.is_null());
        let skipped = match cursor.map(|cursor| cursor.as_str()?.parse::<usize>().ok()) {
            Some(Some(skipped)) => skipped,
            Some(None) => {
                return Outcome::Error(
                    wire::code::INVALID_PARAMS,
                    "The cursor is not one of ours.".into(),
                );
            }
            None => match self.awaited_lists(list.needs(), since) {
                Some(until) => return Outcome::Wait(until),
                None => 0,
            },
        };
        self.client.iter_mut().for_each(|client| client.is_answered = true);
        let own =
            self.own_tools().iter().filter(|_| list == List::Tools).map(|tool| (*tool).into());
        let gateway = &*self;
        let theirs = self.members.iter().enumerate().flat_map(|(index, member)| {
            member
                .listing(list)
                .listed()
                .map(move |(key, entry)| gateway.as_listed(index, list, key, entry))
        });
        let mut all = theirs.chain(own).skip(skipped).peekable();
        let (mut page, mut bytes) = (Vec::new(), 0);
        while let Some(text) = all.next_if(|_| bytes < PAGE_BYTES) {
            bytes += text.len();
            page.push(text);
        }
        let next = all.peek().map(|_| (skipped + page.len()).to_string());
        let result = wire::uncached(request.is_modern()).raw(list.member(), &wire::array(page));
        Outcome::Result(result.maybe_text("nextCursor", next.as_deref()).finish())
    }
}
