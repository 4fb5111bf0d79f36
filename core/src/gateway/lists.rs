//! Fetches every page of each server's lists through its session, and merges them.
//!
//! Each list that the client asks for is fetched anew, so pins are checked as often as without a
//! gateway. A server that is too slow is represented by its last list, and announced when it differs.

use std::time::{Duration, SystemTime};

use indexmap::IndexMap;
use indexmap::map::Entry as Slot;

use super::member::{Purpose, back_off};
use super::requests::Outcome;
use super::{Gateway, PATIENCE, names, schema};
use crate::config::{LogLevel, Stage};
use crate::json::{Edits, Object, Value, quoted};
use crate::session::Message;
use crate::wire;

/// What is kept of one list of one server.
const MOST_PAGES: usize = 1000;
const MOST_ENTRIES: usize = 20_000;
const MOST_TEMPLATES: usize = 1000;
const MOST_BYTES: usize = 32 << 20;
/// Many clients read only the first page, and Node's reads no line above 10 MiB.
const PAGE_BYTES: usize = 4 << 20;
/// After this, a list that never came is asked for again.
const FETCH_TIMEOUT: Duration = Duration::from_secs(60);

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
    fetch: Option<Fetch>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Entry {
    /// The server's own name for it, or a template as a glob.
    pub name: String,
    pub text: String,
    /// Why it is left out.
    pub problem: Option<&'static str>,
}

struct Fetch {
    since: SystemTime,
    /// The request that is open, as written.
    raw_id: String,
    entries: IndexMap<String, Entry>,
    pages: usize,
    bytes: usize,
    is_outdated: bool,
    /// Whether the client was answered without it.
    is_missed: bool,
}

impl List {
    pub const ALL: [Self; 5] =
        [Self::Tools, Self::Prompts, Self::Resources, Self::Templates, Self::Tasks];
    /// Who claims a URI depends on both.
    pub const OF_URIS: &[Self] = &[Self::Resources, Self::Templates];

    fn method(self) -> &'static str {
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
    /// Makes a request for the first page of a list fetch it anew. One for the status asks for
    /// tools, which is how a remote server is found to be unreachable.
    pub(super) fn refresh_for(&mut self, request: &Message) {
        let is_status = request.field("name").and_then(Value::as_str) == Some("callward__status");
        if let Some(list) =
            if is_status { Some(List::Tools) } else { List::of_method(request.method()) }
            && request.field("cursor").is_none_or(Value::is_null)
        {
            self.client.iter_mut().for_each(|client| client.follow(request));
            self.members
                .iter_mut()
                .for_each(|member| member.listings[list as usize].is_current = false);
        }
    }

    /// Fetches these lists where they are stale, and says until when that is worth waiting for.
    pub(super) fn awaited_lists(
        &mut self,
        lists: &[List],
        since: SystemTime,
    ) -> Option<SystemTime> {
        let mut waits: Vec<_> = self.awaited_start().into_iter().collect();
        for (index, list) in
            (0..self.members.len()).flat_map(|index| lists.iter().map(move |list| (index, *list)))
        {
            self.awaited_listing(index, list, since);
            let Some(fetch) = &self.members[index].listing(list).fetch else { continue };
            waits.push(fetch.since.min(since) + PATIENCE);
        }
        let until = waits.into_iter().filter(|until| *until > self.now && !self.is_ending).min();
        for member in self.members.iter_mut().filter(|_| until.is_none()) {
            for list in lists {
                member.listings[*list as usize]
                    .fetch
                    .iter_mut()
                    .for_each(|fetch| fetch.is_missed = true);
            }
        }
        until
    }

    /// Fetches one list if it is stale, and returns `until` if it is still to come by then.
    pub(super) fn awaited_listing(
        &mut self,
        index: usize,
        list: List,
        until: SystemTime,
    ) -> Option<SystemTime> {
        let (member, now) = (&mut self.members[index], self.now);
        let is_offered = member.is_ready() && member.offers(|offer| offer.lists.contains(&list));
        let listing = &mut member.listings[list as usize];
        if let Some(fetch) = listing.fetch.take_if(|fetch| fetch.since + FETCH_TIMEOUT <= now) {
            member.connection.iter_mut().for_each(|one| {
                one.own_requests.retain(|_, purpose| *purpose != Purpose::Page(list))
            });
            self.tell(index, &wire::cancellation(&fetch.raw_id));
        }
        let listing = &mut self.members[index].listings[list as usize];
        if is_offered && !listing.is_current && listing.fetch.is_none() {
            let (raw_id, entries, pages, bytes, is_outdated, is_missed) = Default::default();
            listing.fetch =
                Some(Fetch { since: now, raw_id, entries, pages, bytes, is_outdated, is_missed });
            self.request_page(index, list, None);
        }
        (self.members[index].listing(list).is_awaited() && until > now && !self.is_ending)
            .then_some(until)
    }

    fn request_page(&mut self, index: usize, list: List, cursor: Option<&str>) {
        let params = Object::new().maybe_raw("cursor", cursor);
        let raw_id = self.request(index, list.method(), params, Some(Purpose::Page(list)));
        if let Some(fetch) = &mut self.members[index].listings[list as usize].fetch {
            fetch.raw_id = raw_id;
        }
    }

    pub(super) fn take_page(&mut self, index: usize, list: List, answer: &Message) {
        let is_for_modern = self.client.as_ref().is_some_and(|client| client.is_modern);
        let member = &mut self.members[index];
        let Some(fetch) = &mut member.listings[list as usize].fetch else { return };
        if answer.stage == Stage::Error {
            let code = answer.field("code").and_then(Value::as_f64);
            return match code == Some(wire::METHOD_NOT_FOUND.into()) {
                true => self.finish_fetch(index, list, None),
                false => self.fetch_failed(index, list, answer),
            };
        }
        if let Some(connection) = member.connection.as_mut().filter(|_| list == List::Tools) {
            (connection.relist_at, connection.failed_lists) = (None, 0);
        }
        let most = if list == List::Templates { MOST_TEMPLATES } else { MOST_ENTRIES };
        let mut is_cut = false;
        for definition in answer.field(list.member()).into_iter().flat_map(Value::elements) {
            let Some((key, entry)) = entry(&member.name, list, definition, is_for_modern) else {
                continue;
            };
            fetch.bytes += entry.text.len();
            is_cut = fetch.bytes > MOST_BYTES || fetch.entries.len() >= most;
            match fetch.entries.entry(key) {
                Slot::Occupied(mut first) if matches!(list, List::Tools | List::Prompts) => {
                    first.get_mut().problem =
                        Some("another of the server's would have the same name");
                }
                _ if is_cut => break,
                slot => drop(slot.or_insert(entry)),
            }
        }
        fetch.pages += 1;
        match answer.field("nextCursor").filter(|cursor| cursor.as_str().is_some()) {
            Some(cursor) if !is_cut && fetch.pages < MOST_PAGES => {
                self.request_page(index, list, Some(cursor.raw()))
            }
            more => {
                let problem =
                    || format!("{} is too long, and only its start is listed", list.method());
                self.finish_fetch(index, list, (is_cut || more.is_some()).then(problem));
            }
        }
    }

    /// Keeps the last list. Tools are asked for again, since a client may never do so by itself.
    fn fetch_failed(&mut self, index: usize, list: List, answer: &Message) {
        let problem = self.failure_of(index, list.method(), answer);
        let member = &mut self.members[index];
        let listing = &mut member.listings[list as usize];
        listing.fetch.iter_mut().for_each(|fetch| fetch.entries = listing.entries.clone());
        if let Some(connection) = member.connection.as_mut().filter(|_| list == List::Tools) {
            connection.failed_lists += 1;
            connection.relist_at = Some(self.now + back_off(connection.failed_lists + 1));
        }
        self.finish_fetch(index, list, Some(problem));
    }

    pub(super) fn relist(&mut self, index: usize) {
        let (member, now) = (&mut self.members[index], self.now);
        if member
            .connection
            .as_mut()
            .and_then(|one| one.relist_at.take_if(|due| *due <= now))
            .is_some()
        {
            member.listings[List::Tools as usize].is_current = false;
            self.awaited_listing(index, List::Tools, now);
            let fetch = &mut self.members[index].listings[List::Tools as usize].fetch;
            fetch.iter_mut().for_each(|fetch| fetch.is_missed = true);
        }
    }

    fn finish_fetch(&mut self, index: usize, list: List, problem: Option<String>) {
        let member = &mut self.members[index];
        let (name, listing) = (member.name.clone(), &mut member.listings[list as usize]);
        let Some(Fetch { entries, is_outdated, is_missed, .. }) = listing.fetch.take() else {
            return;
        };
        let is_new = |(key, entry): &(&String, &Entry)| {
            listing.entries.get(*key).is_none_or(|old| old.problem != entry.problem)
        };
        let left_out = entries.iter().filter(is_new).filter_map(|(key, entry)| {
            Some(("left_out", format!("`{key}` is left out: {}", entry.problem?)))
        });
        let failure = problem
            .clone()
            .filter(|_| problem != listing.problem)
            .map(|why| ("listing_failed", why));
        let reports: Vec<_> = left_out.take(100).chain(failure).collect();
        let is_news = is_missed && entries != listing.entries;
        *listing = Listing { entries, is_current: !is_outdated, problem, fetch: None };
        self.has_news = true;
        reports
            .into_iter()
            .for_each(|(event, text)| self.report(LogLevel::Warn, event, &name, &text));
        if is_news {
            self.announce(&[list]);
        }
    }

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
                    wire::INVALID_PARAMS,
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

fn entry(
    server: &str,
    list: List,
    definition: Value,
    is_for_modern: bool,
) -> Option<(String, Entry)> {
    let value = definition.get(list.key())?;
    let (name, mut edits) = (value.as_str()?, Edits::default());
    let key = match list {
        List::Tools | List::Prompts => names::exposed(server, name, list == List::Tools),
        List::Resources | List::Templates => name.into(),
        List::Tasks => format!("{server}:{name}"),
    };
    edits.replace(value, quoted(&key));
    let problem = (list == List::Tools).then(|| schema::problem(definition)).flatten();
    if list == List::Tools {
        schema::tidy(definition, is_for_modern, &mut edits);
    }
    let name = if list == List::Templates { names::template_glob(name) } else { name.into() };
    Some((key, Entry { name, text: edits.apply(definition), problem }))
}
