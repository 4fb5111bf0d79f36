//! One list of one server, under the names that the client sees, and the fetching of its pages.

use std::time::{Duration, SystemTime};

use callward::Token;
use callward::config::LogLevel;
use callward_wire::json::{Edits, Object, Value, quoted};
use callward_wire::{AfterPage, List, ListReader, Message};
use indexmap::IndexMap;

use super::connection::{Connection, Purpose};
use super::context::Context;
use super::{names, schema};

/// What is kept of one list of one server.
const MOST_ENTRIES: usize = 20_000;
const MOST_TEMPLATES: usize = 1000;
const MOST_BYTES: usize = 32 << 20;
/// How many entries that are left out get a line in the log.
const MOST_REPORTS: usize = 100;
/// After this, a list that never came is asked for again.
const FETCH_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Listing {
    list: List,
    /// By the name that the client sees; resources and templates by the server's own URI.
    entries: IndexMap<String, Entry>,
    /// Whether nothing is known to have changed since they were fetched.
    is_current: bool,
    /// Why they are incomplete.
    problem: Option<String>,
    fetch: Option<Fetch>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Entry {
    /// The server's own name for it, or a template as a glob.
    pub name: String,
    /// Its JSON for the merged list.
    pub text: String,
    /// Why it is left out.
    pub problem: Option<&'static str>,
}

/// The pages that have come so far.
struct Fetch {
    since: SystemTime,
    /// The open request.
    request: Token,
    reader: ListReader,
    entries: IndexMap<String, Entry>,
    bytes: usize,
    /// Whether the list has changed since the fetch began.
    is_outdated: bool,
    /// Whether the client was answered without it.
    is_late: bool,
}

impl Listing {
    pub fn new(list: List) -> Self {
        Self { list, entries: IndexMap::new(), is_current: false, problem: None, fetch: None }
    }

    /// Those that are left out included.
    pub fn entries(&self) -> &IndexMap<String, Entry> {
        &self.entries
    }

    /// The entries that the client is shown.
    pub fn listed(&self) -> impl Iterator<Item = (&String, &Entry)> {
        self.entries.iter().filter(|(_, entry)| entry.problem.is_none())
    }

    pub fn problem(&self) -> Option<&str> {
        self.problem.as_deref()
    }

    /// When the fetch that is under way began.
    pub fn fetching_since(&self) -> Option<SystemTime> {
        Some(self.fetch.as_ref()?.since)
    }

    /// Has the next use fetch it anew. A fetch that is under way will do.
    pub fn expire(&mut self) {
        self.is_current = false;
    }

    /// As [`Listing::expire`], but a fetch that is under way may have missed the change.
    pub fn invalidate(&mut self) {
        self.is_current = false;
        if let Some(fetch) = &mut self.fetch {
            fetch.is_outdated = true;
        }
    }

    /// Forgets the fetch of a connection that has ended.
    pub fn abandon_fetch(&mut self) {
        self.fetch = None;
        self.is_current = false;
    }

    /// Has the client told if the fetch that is under way brings a change.
    pub fn mark_late(&mut self) {
        if let Some(fetch) = &mut self.fetch {
            fetch.is_late = true;
        }
    }

    /// Asks for the first page, unless the list is current or on its way.
    pub fn fetch(&mut self, connection: &mut Connection, context: &mut Context) {
        if let Some(stuck) = self.fetch.take_if(|fetch| fetch.since + FETCH_TIMEOUT <= context.now)
        {
            connection.cancel(stuck.request, context);
        }
        if !self.is_current && self.fetch.is_none() {
            self.fetch = Some(Fetch {
                since: context.now,
                request: request_page(self.list, Object::new(), connection, context),
                reader: ListReader::new(self.list),
                entries: IndexMap::new(),
                bytes: 0,
                is_outdated: false,
                is_late: false,
            });
        }
    }

    /// Takes the answer to the request for a page. If that is an error, it returns false, and
    /// [`Listing::fail`] must follow.
    #[must_use]
    pub fn take_page(
        &mut self,
        server: &str,
        answer: &Message,
        connection: &mut Connection,
        context: &mut Context,
    ) -> bool {
        let (list, Some(fetch)) = (self.list, &mut self.fetch) else { return true };
        let (definitions, after) = fetch.reader.read(answer);
        let mut entries = definitions.filter_map(|one| entry(server, list, one, context));
        let fits = entries.all(|(key, entry)| fetch.add(list, key, entry));
        match after {
            AfterPage::Failed => return false,
            AfterPage::Request(params) if fits => {
                fetch.request = request_page(list, params, connection, context)
            }
            AfterPage::Done if fits => self.finish(server, None, context),
            _ => {
                let problem =
                    format!("{} is too long, and only its start is listed", list.method());
                self.finish(server, Some(problem), context);
            }
        }
        true
    }

    /// Ends the fetch, and keeps the last list.
    pub fn fail(&mut self, server: &str, problem: String, context: &mut Context) {
        if let Some(fetch) = &mut self.fetch {
            fetch.entries = self.entries.clone();
        }
        self.finish(server, Some(problem), context);
    }

    fn finish(&mut self, server: &str, problem: Option<String>, context: &mut Context) {
        let Some(fetch) = self.fetch.take() else { return };
        let newly_left_out = fetch.entries.iter().filter_map(|(key, entry)| {
            let is_known = self.entries.get(key).is_some_and(|old| old.problem == entry.problem);
            if is_known { None } else { Some((key, entry.problem?)) }
        });
        for (key, why) in newly_left_out.take(MOST_REPORTS) {
            context.report(
                LogLevel::Warn,
                "left_out",
                server,
                &format!("`{key}` is left out: {why}"),
            );
        }
        if problem != self.problem
            && let Some(why) = &problem
        {
            context.report(LogLevel::Warn, "listing_failed", server, why);
        }
        if fetch.is_late && fetch.entries != self.entries {
            context.lists_changed(&[self.list]);
        }
        self.entries = fetch.entries;
        self.is_current = !fetch.is_outdated;
        self.problem = problem;
        context.note_progress();
    }
}

impl Fetch {
    /// False if there is no room for it.
    fn add(&mut self, list: List, key: String, entry: Entry) -> bool {
        self.bytes += entry.text.len();
        let most = if list == List::Templates { MOST_TEMPLATES } else { MOST_ENTRIES };
        let has_room = self.bytes <= MOST_BYTES && self.entries.len() < most;
        match self.entries.get_mut(&key) {
            // An equal one is no problem, since pages may overlap.
            Some(first) if *first != entry && matches!(list, List::Tools | List::Prompts) => {
                first.problem = Some("it would have the same name as another entry of this server");
            }
            None if has_room => drop(self.entries.insert(key, entry)),
            _ => {}
        }
        has_room
    }
}

fn request_page(list: List, params: Object, to: &mut Connection, context: &mut Context) -> Token {
    to.request(list.method(), params, Some(Purpose::Page(list)), context)
}

/// A definition as the client is to see it, and its key. Nothing if it has no name.
fn entry(
    server: &str,
    list: List,
    definition: Value,
    context: &Context,
) -> Option<(String, Entry)> {
    let value = definition.get(list.key())?;
    let name = value.as_str()?;
    let key = match list {
        List::Tools | List::Prompts => context.exposed_name(server, name, list == List::Tools),
        List::Resources | List::Templates => name.into(),
        List::Tasks => format!("{server}:{name}"),
    };
    let mut edits = Edits::default();
    edits.replace(value, quoted(&key));
    let mut problem = None;
    if list == List::Tools {
        problem = schema::problem(definition);
        schema::tidy(definition, context.is_client_modern(), &mut edits);
    }
    let name = if list == List::Templates { names::template_glob(name) } else { name.into() };
    Some((key, Entry { name, text: edits.apply(definition), problem }))
}
