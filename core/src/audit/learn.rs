//! Turns the calls in the log into a policy that allows them and denies the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};

use serde_json::{Map, json};

use super::entry::WOULD_ASK;
use super::record::Record;
use crate::config::Target;
use crate::json::Value;
use crate::policy::host;
use crate::printable::printable;
use crate::store::paths;

/// More hosts than this say that a tool is for the whole web.
const MOST_HOSTS: usize = 20;
const MOST_FOLDERS: usize = 5;

/// Takes records one at a time, in memory that grows only with the number of names.
#[derive(Default)]
pub struct Learner {
    uses: BTreeMap<(String, Target), Use>,
    /// Calls that only a monitor let through, by name and rule.
    left_out: BTreeMap<(String, String), usize>,
}

#[derive(Default)]
struct Use {
    calls: usize,
    /// Whether a rule of the policy had a person asked.
    was_asked: bool,
    last: String,
    /// The arguments that every call so far had, and that were always a path or always a URL.
    arguments: BTreeMap<String, Reach>,
}

enum Reach {
    Folders(BTreeSet<PathBuf>),
    Hosts(BTreeSet<String>),
}

impl Learner {
    /// Counts a call that was made. One that a monitor would have stopped for a reason of its own,
    /// such as a deny rule or an injection, is left out and named.
    pub fn add(&mut self, record: &Record) {
        let Some(kind) = record.target().filter(|_| record.subject().is_some()) else { return };
        let is_monitored =
            record.raw("monitor").is_some() && record.text("outcome") == Some("refused");
        if !is_monitored && record.text("event") != Some("call") {
            return;
        }
        let would_ask = record.text("reason").is_some_and(|why| why.starts_with(WOULD_ASK));
        let is_routine = |rule: &str| {
            ["rateLimit", "policy.defaultAction"].contains(&rule)
                || (would_ask && rule.starts_with("policy."))
        };
        if let Some(rule) = record.rules().find(|rule| is_monitored && !is_routine(rule)) {
            *self.left_out.entry((record.qualified_name(), rule.into())).or_default() += 1;
            return;
        }
        let used = self.uses.entry((record.qualified_name(), kind)).or_default();
        let arguments = record.root().get("arguments");
        let reach = |(name, value): (&str, Value)| {
            Some((name.to_owned(), Reach::of(value)?)).filter(|_| !name.contains('.'))
        };
        let mut these: BTreeMap<_, _> =
            arguments.into_iter().flat_map(Value::members).filter_map(reach).collect();
        match used.calls {
            0 => used.arguments = these,
            _ => used
                .arguments
                .retain(|name, reach| these.remove(name).is_some_and(|more| reach.widen(more))),
        }
        used.calls += 1;
        used.was_asked |=
            (would_ask || !is_monitored) && record.rules().any(|rule| rule.starts_with("policy."));
        used.last = record.text("ts").and_then(|time| time.get(..10)).unwrap_or_default().into();
    }

    /// Whether it has seen no request to allow.
    pub fn is_empty(&self) -> bool {
        self.uses.is_empty()
    }

    /// A config, as JSON with comments.
    pub fn policy(&self) -> String {
        let mut text = String::from(
            "// Allows what the audit log shows was used, and denies the rest. Read it before you use it:\n\
             // a call that should not have been made is allowed here too. Keep your own deny rules above these.\n\
             {\n  \"policy\": {\n    \"defaultAction\": \"deny\",\n    \"rules\": [\n",
        );
        for ((name, kind), used) in &self.uses {
            let plural = if used.calls == 1 { "" } else { "s" };
            let _ = writeln!(
                text,
                "      // {} call{plural}, the last on {}",
                used.calls,
                printable(&used.last)
            );
            let mut rule = json!({ "match": name });
            if *kind != Target::Tool {
                rule["kind"] = json!(kind.as_str());
            }
            let conditions = used.arguments.iter().map(|(name, reach)| match reach {
                Reach::Folders(folders) => (name.clone(), json!({ "under": folders })),
                Reach::Hosts(hosts) => (name.clone(), json!({ "host": hosts })),
            });
            if !used.arguments.is_empty() {
                rule["arguments"] = Map::from_iter(conditions).into();
            }
            rule["action"] = json!(if used.was_asked { "approve" } else { "allow" });
            let warning = if name.contains('*') {
                "// A `*` in this name would allow others too: "
            } else {
                ""
            };
            let _ = writeln!(text, "      {warning}{},", one_line(&rule));
        }
        for ((name, rule), calls) in &self.left_out {
            let note = format!("Left out, as {rule} would have stopped it: {calls} × {name}");
            let _ = writeln!(text, "      // {}", printable(&note));
        }
        text + "    ]\n  }\n}\n"
    }
}

/// Spaced for reading, and with JSON's escapes for whatever a terminal would act on or hide.
pub(super) fn one_line(rule: &serde_json::Value) -> String {
    let spaced = format!("{rule:#}").lines().map(str::trim_start).collect::<Vec<_>>().join(" ");
    let escaped = spaced.chars().map(|character| {
        match printable(character.encode_utf8(&mut [0; 4])).len() == character.len_utf8() {
            true => character.to_string(),
            false => character
                .encode_utf16(&mut [0; 2])
                .iter()
                .map(|unit| format!("\\u{unit:04x}"))
                .collect(),
        }
    });
    escaped.collect()
}

impl Reach {
    fn of(value: Value) -> Option<Self> {
        let texts = value.elements().chain((!value.is_array()).then_some(value));
        let mut each = texts.map(|value| Self::of_text(value.label()?, value.as_str()?));
        let mut reach = each.next()??;
        each.all(|more| more.is_some_and(|more| reach.widen(more))).then_some(reach)
    }

    fn of_text(name: &str, text: &str) -> Option<Self> {
        // A masked address or folder is not the one that later calls will have.
        if text.split(['?', '#']).next().is_some_and(|place| place.contains("[REDACTED:")) {
            return None;
        }
        if let Some(host) = host::of(text).filter(|_| !text.contains(' ')) {
            return Some(Self::Hosts([host].into()));
        }
        // A comment or a pattern may also begin with a slash.
        let is_path =
            crate::policy::own_state::names_a_path(name) && !text.contains(['*', '$', '[', '…']);
        let path = paths::parse(text)
            .filter(|path| is_path && path.is_absolute())
            .map(|path| paths::resolve(&path))?;
        let folder = if path.is_dir() { &path } else { path.parent()? };
        Some(Self::Folders([folder.to_owned()].into()))
    }

    /// Returns whether there still is a condition that covers both.
    fn widen(&mut self, more: Self) -> bool {
        match (self, more) {
            (Self::Hosts(hosts), Self::Hosts(more)) => {
                hosts.extend(more);
                hosts.len() <= MOST_HOSTS
            }
            (Self::Folders(folders), Self::Folders(more)) => {
                folders.extend(more);
                loop {
                    let all = folders.clone();
                    folders.retain(|folder| {
                        !folder.ancestors().skip(1).any(|above| all.contains(above))
                    });
                    let deepest = folders.iter().max_by_key(|folder| folder.components().count());
                    match deepest
                        .filter(|_| folders.len() > MOST_FOLDERS)
                        .map(|folder| folder.parent().map(Path::to_owned))
                    {
                        Some(Some(above)) => drop(folders.insert(above)),
                        too_many => return too_many.is_none(),
                    }
                }
            }
            _ => false,
        }
    }
}
