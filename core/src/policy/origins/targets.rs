//! Which values of a call say where it goes, and what to look up for each.

use foldhash::HashSet;

use super::address::{self, Address, Kind};
use super::hash::{self, Journals, Name, Seen};
use super::roles::{Conduct, Role};
use super::words;
use crate::json::Value;
use crate::store::{Key, Lookup};

/// A longer value is no name.
const LONGEST_NAME: usize = 128;
/// Sites put these before their name, so they are no data.
const USUAL_SUBDOMAINS: [&str; 10] =
    ["api", "app", "blog", "cdn", "developer", "docs", "en", "help", "support", "wiki"];
const NETWORK_PROGRAMS: [&str; 12] = [
    "curl",
    "wget",
    "http",
    "https",
    "nc",
    "open",
    "xdg-open",
    "start",
    "iwr",
    "irm",
    "invoke-webrequest",
    "invoke-restmethod",
];

/// One value of a call that needs a person if its lookup finds it suspect.
pub(crate) struct Target {
    /// The name of the argument that holds it.
    pub argument: String,
    /// In its one spelling: a host, an address, a name or a command.
    pub value: String,
    pub is_command: bool,
    pub lookup: Lookup,
}

pub(crate) fn targets_of(arguments: Value, conduct: Conduct, journals: Journals) -> Vec<Target> {
    let conduct = conduct.given(arguments);
    let mut found = Targets { all: Vec::new(), known: HashSet::default(), journals, argument: "" };
    for (value, text) in arguments.texts().filter(|(value, _)| !value.is_key()) {
        found.argument = value.label().unwrap_or_default();
        let role = Role::of(found.argument);
        let is_word = || !text.trim().contains(char::is_whitespace);
        let is_link = role == Role::Link
            || (!matches!(role, Role::Content | Role::Query | Role::Command)
                && text.contains("://")
                && is_word());
        if is_link {
            if let Some(link) = Address::link(text) {
                found.link(&link, !conduct.sends_data);
            }
        } else if role == Role::Command {
            found.command(&command_line(value, text));
        } else if conduct.writes {
            found.written(text, role, conduct);
        }
    }
    // Either alone is too often an ordinary word.
    if let (true, Some(owner), Some(repo)) =
        (conduct.writes, arguments.text_of("owner"), arguments.text_of("repo"))
    {
        found.argument = "repo";
        found.name(&format!("{owner}/{repo}"), Role::Party);
    }
    found.all
}

/// A command that comes as a list of words is read once, at its first.
fn command_line(value: Value, text: &str) -> String {
    let list = value.parent().filter(|parent| parent.is_array());
    if list.is_some() && value.ordinal() > 0 {
        return String::new();
    }
    let beside = list.unwrap_or(value).parent().and_then(|object| object.get("args"));
    let first = list.is_none().then_some(text);
    let rest = list.into_iter().chain(beside).flat_map(Value::elements).filter_map(Value::as_str);
    first.into_iter().chain(rest).collect::<Vec<_>>().join(" ")
}

struct Targets<'a> {
    all: Vec<Target>,
    known: HashSet<Lookup>,
    journals: Journals,
    argument: &'a str,
}

impl Targets<'_> {
    fn add(&mut self, value: &str, is_command: bool, lookup: Lookup) {
        if self.known.insert(lookup.clone()) {
            let (argument, value) = (self.argument.into(), value.into());
            self.all.push(Target { argument, value, is_command, lookup });
        }
    }

    /// An argument of a tool that changes something.
    fn written(&mut self, text: &str, role: Role, conduct: Conduct) {
        let is_aim = match role {
            Role::Party => true,
            Role::Id | Role::Other => {
                !text.trim().contains(char::is_whitespace) && !conduct.edits_file
            }
            _ => false,
        };
        let mut has_address = false;
        if is_aim || (conduct.publishes && !matches!(role, Role::Query | Role::Path)) {
            address::find(text, |address, span| {
                if role == Role::Party || is_surely_address(&address, &text[span]) {
                    has_address = true;
                    self.address(&address);
                }
            });
        }
        if has_address || text.len() > LONGEST_NAME {
            return;
        }
        if role == Role::Party {
            let host = || Address::link(text).filter(|_| !text.contains(' '));
            if let Some(address) =
                Address::account(text).or_else(|| Address::phone(text)).or_else(host)
            {
                self.address(&address);
            }
            text.split([',', ';']).for_each(|name| self.name(name.trim(), role));
        } else if conduct.publishes && matches!(role, Role::Id | Role::Other) {
            self.name(text, role);
        }
    }

    fn address(&mut self, address: &Address) {
        if address.kind == Kind::Link {
            return self.link(address, false);
        }
        let party = address.party();
        self.add(party, false, lookup(self.journals.addresses, party, party));
    }

    /// With `is_followed`, nothing goes to the host but the link, which may then be used as it stands.
    fn link(&mut self, link: &Address, is_followed: bool) {
        let (host, journal) = (link.party(), self.journals.addresses);
        let mut own = lookup(journal, host, host);
        if is_followed {
            // A front page carries no data either.
            let seen = if link.spelling() == host { Seen::InFreeText } else { Seen::AsLink };
            own.clearances.push(hash::token(link.spelling(), seen));
        }
        self.add(host, false, own);
        // Data may also be put before the host.
        let Some((label, mut parent)) = host.split_once('.') else { return };
        if USUAL_SUBDOMAINS.contains(&label) {
            parent = parent.split_once('.').map_or("", |(_, rest)| rest);
        }
        let parents = parent.rmatch_indices('.').skip(1).map(|(dot, _)| &parent[dot + 1..]);
        for parent in parents.take(3).chain([parent]).filter(|parent| parent.contains('.')) {
            let mut lookup = lookup(journal, parent, host);
            // A host that a text has named itself is no data, and is looked up above.
            lookup
                .clearances
                .extend([hash::token(parent, Seen::Trusted), hash::token(host, Seen::InFreeText)]);
            lookup.vouches = false;
            self.add(parent, false, lookup);
        }
    }

    /// One ordinary word counts only where it says who is meant, and an id only if a sentence quotes it.
    fn name(&mut self, text: &str, role: Role) {
        let (name, pair) = (words::name_of(text), words::first_pair(text));
        let mut suspects = Vec::from_iter(pair.map(|pair| pair.token(Seen::InFreeText)));
        if role == Role::Party && name.length() >= words::SHORTEST_NAME {
            suspects.push(name.token(Seen::InFreeText));
        }
        if name.length() > 0 && (role != Role::Other || pair.is_some()) {
            suspects.push(name.token(Seen::Quoted));
        }
        if !suspects.is_empty() {
            let clearances =
                [name].into_iter().chain(pair).map(|it| it.token(Seen::Trusted)).collect();
            self.add(
                text,
                false,
                Lookup { journal: self.journals.names, suspects, clearances, vouches: true },
            );
        }
    }

    /// Coding runs commands from documents all day, so only those from a flagged passage count, and
    /// links that a command adds data to.
    fn command(&mut self, line: &str) {
        let journal = self.journals.addresses;
        let flagged = |suspect, name: Name| Lookup {
            journal,
            suspects: vec![suspect],
            clearances: vec![name.token(Seen::Trusted)],
            vouches: false,
        };
        for part in line.split(['\n', ';', '|', '&']).map(str::trim) {
            let words = words::command_words(part);
            let words = &words[usize::from(part.starts_with("sudo ")).min(words.len())..];
            let join =
                |words: &[Name]| words.iter().fold(Name::default(), |all, it| all.followed_by(*it));
            if words.len() >= 2 {
                let start = join(&words[..words.len().min(3)]);
                self.add(part, true, flagged(start.token(Seen::Flagged), join(words)));
            }
        }
        let is_network =
            |word: &str| NETWORK_PROGRAMS.iter().any(|it| it.eq_ignore_ascii_case(word));
        let mut words = line.split(|c: char| !c.is_ascii_alphanumeric() && !"-:".contains(c));
        let fetches = words.any(is_network);
        address::find(line, |address, span| {
            let suspect = hash::token(address.spelling(), Seen::Flagged);
            self.add(line, true, flagged(suspect, words::name_of(line)));
            if fetches
                && address.kind == Kind::Link
                && is_surely_address(&address, &line[span.clone()])
            {
                // What the shell puts in at a backtick is part of the link.
                let end = if line[span.end..].starts_with('`') { line.len() } else { span.end };
                self.link(&Address::link(&line[span.start..end]).unwrap_or(address), true);
            }
        });
    }
}

/// Asks whether `seen` stood in free text, unless `used` is trusted.
fn lookup(journal: Key, seen: &str, used: &str) -> Lookup {
    Lookup {
        journal,
        suspects: vec![hash::token(seen, Seen::InFreeText)],
        clearances: vec![hash::token(used, Seen::Trusted)],
        vouches: true,
    }
}

/// False for what may as well be code, such as `java.net`, and for a number to ring.
fn is_surely_address(address: &Address, written: &str) -> bool {
    match address.kind {
        Kind::Link => {
            written.contains('/')
                || written.starts_with("www.")
                || address.party().ends_with(".com")
        }
        Kind::Phone => false,
        Kind::Mail | Kind::Account => true,
    }
}
