//! All that one server is known to offer: its lists, and the resources that it has linked to.

use std::time::SystemTime;

use callward::hosting::glob_matches;
use callward_wire::List;

use super::bounded_set::BoundedSet;
use super::lifecycle::back_off;
use super::listing::Listing;

pub struct Catalog {
    listings: [Listing; List::ALL.len()],
    links: BoundedSet<String>,
    /// How often in a row its tools could not be listed, and when to ask again. A client may never
    /// ask again by itself.
    tool_failures: u32,
    retry_tools_at: Option<SystemTime>,
}

impl Catalog {
    pub fn new() -> Self {
        Self {
            listings: List::ALL.map(Listing::new),
            links: BoundedSet::default(),
            tool_failures: 0,
            retry_tools_at: None,
        }
    }

    pub fn get(&self, list: List) -> &Listing {
        &self.listings[list as usize]
    }

    pub fn get_mut(&mut self, list: List) -> &mut Listing {
        &mut self.listings[list as usize]
    }

    /// Empties the lists, and returns those that held anything.
    pub fn clear(&mut self) -> Vec<List> {
        let old = std::mem::replace(&mut self.listings, List::ALL.map(Listing::new));
        List::ALL.into_iter().filter(|list| !old[*list as usize].entries().is_empty()).collect()
    }

    /// Forgets what was under way on a connection that has ended.
    pub fn abandon_fetches(&mut self) {
        self.listings.iter_mut().for_each(Listing::abandon_fetch);
        self.tools_came();
    }

    pub fn tools_came(&mut self) {
        self.tool_failures = 0;
        self.retry_tools_at = None;
    }

    pub fn tools_failed(&mut self, now: SystemTime) {
        self.tool_failures += 1;
        self.retry_tools_at = Some(now + back_off(self.tool_failures + 1));
    }

    pub fn is_failing(&self) -> bool {
        self.tool_failures > 0
    }

    pub fn deadline(&self) -> Option<SystemTime> {
        self.retry_tools_at
    }

    /// True once, when it is time to ask for the tools again.
    pub fn take_due_retry(&mut self, now: SystemTime) -> bool {
        self.retry_tools_at.take_if(|due| *due <= now).is_some()
    }

    pub fn add_link(&mut self, uri: String) {
        self.links.insert(uri);
    }

    /// Whether the server lists `uri`, has a template for it, or has linked to it.
    pub fn claims(&self, uri: &str) -> bool {
        let templates = self.get(List::Templates).entries();
        self.get(List::Resources).entries().contains_key(uri)
            || self.links.contains(uri)
            || templates.contains_key(uri)
            || templates.values().any(|template| glob_matches(&template.name, uri))
    }

    /// Whether one of its templates could give a URI that `glob` also gives.
    pub fn overlaps(&self, glob: &str) -> bool {
        fn stem(glob: &str) -> &str {
            glob.split('*').next().unwrap_or_default()
        }
        let templates = self.get(List::Templates).entries().values();
        let mut stems = templates.map(|template| stem(&template.name));
        stems.any(|other| other.starts_with(stem(glob)) || stem(glob).starts_with(other))
    }
}
