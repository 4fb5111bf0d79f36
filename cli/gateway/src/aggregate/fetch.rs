//! Fetches every page of a server's list through its session.
//!
//! Each list that the client asks for is fetched anew, so pins are checked as often as without a
//! gateway. A server that is too slow is represented by its last list, and announced when it differs.

use std::time::{Duration, SystemTime};

use indexmap::IndexMap;
use indexmap::map::Entry as Slot;

use super::lists::{Entry, List, Listing};
use super::member::{Purpose, back_off};
use super::{Gateway, PATIENCE, names, schema};
use callward::config::{LogLevel, Stage};
use callward::{NextPage, Pages};
use callward_wire as wire;
use callward_wire::Message;
use callward_wire::json::{Edits, Object, Value, quoted};

/// What is kept of one list of one server.
const MOST_ENTRIES: usize = 20_000;
const MOST_TEMPLATES: usize = 1000;
const MOST_BYTES: usize = 32 << 20;
/// After this, a list that never came is asked for again.
const FETCH_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Fetch {
    since: SystemTime,
    /// The request that is open, as written.
    raw_id: String,
    entries: IndexMap<String, Entry>,
    pages: Pages,
    bytes: usize,
    pub is_outdated: bool,
    /// Whether the client was answered without it.
    is_missed: bool,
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
        if answer.kind() == Stage::Error {
            return match answer.is_method_not_found() {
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
                // Pages may overlap.
                Slot::Occupied(first) if *first.get() == entry => {}
                Slot::Occupied(mut first) if matches!(list, List::Tools | List::Prompts) => {
                    first.get_mut().problem =
                        Some("another of the server's would have the same name");
                }
                _ if is_cut => break,
                slot => drop(slot.or_insert(entry)),
            }
        }
        let cursor = answer.field("nextCursor");
        match fetch.pages.turn(cursor.and_then(Value::as_str)) {
            NextPage::Wanted if !is_cut => self.request_page(index, list, cursor.map(Value::raw)),
            NextPage::None if !is_cut => self.finish_fetch(index, list, None),
            _ => {
                let problem =
                    format!("{} is too long, and only its start is listed", list.method());
                self.finish_fetch(index, list, Some(problem));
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
