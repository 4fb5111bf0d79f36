//! Conditions on arguments.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use regex::Regex;

use super::condition_syntax::{compile, host_glob, steps_of, text_globs};
use super::host;
use super::matching::Match;
use crate::config::patterns::check_folder;
use crate::config::{Condition, Globs, expand, expand_home};
use crate::json::Value;
use crate::mask::Declared;
use crate::store::paths;

pub(crate) struct Test {
    pub argument: String,
    /// Its place among the policy's argument paths.
    path: usize,
    checks: Vec<Check>,
    items: Option<(usize, usize)>,
    is_negated: bool,
}

enum Check {
    Place { folders: Vec<Folder>, max_depth: usize },
    Host(Globs),
    Glob(Globs),
    Regex(Regex),
    Equals(serde_json::Value),
    Range(f64, f64),
}

struct Folder {
    written: PathBuf,
    real: OnceLock<Place>,
}

/// A real path, and its text without case or differences of Unicode spelling.
struct Place {
    path: PathBuf,
    folded: String,
}

impl From<PathBuf> for Place {
    fn from(path: PathBuf) -> Self {
        Self { folded: paths::fold(&path.to_string_lossy()), path }
    }
}

/// The arguments of one request. Each is looked up, resolved and parsed once, however many rules test it.
pub(super) struct Arguments<'a> {
    root: Option<Value<'a>>,
    declared: Option<&'a Declared>,
    paths: &'a [Vec<String>],
    found: Vec<Option<Found<'a>>>,
}

struct Found<'a> {
    /// The length of each value at the path, if it is a list.
    lengths: Vec<Option<usize>>,
    /// Those values, with lists opened.
    operands: Vec<Operand<'a>>,
    is_partly_missing: bool,
    /// The tool has no such argument, so a rule about it is about other tools.
    is_foreign: bool,
}

struct Operand<'a> {
    text: Option<&'a str>,
    number: Option<f64>,
    boolean: Option<bool>,
    places: OnceCell<Vec<Place>>,
    host: OnceCell<Option<String>>,
}

impl Test {
    pub fn new(
        name: &str,
        condition: &Condition,
        base: &Path,
        paths: &mut Vec<Vec<String>>,
    ) -> Result<Self, String> {
        let Condition {
            under,
            max_depth,
            host,
            glob,
            regex,
            equals,
            min,
            max,
            min_items,
            max_items,
            not,
        } = condition;
        let mut checks = Vec::new();
        if under.is_some() || max_depth.is_some() {
            let written = under.iter().flat_map(|folders| &folders.0);
            checks.push(Check::Place {
                folders: written
                    .map(|folder| Folder::new(folder, base))
                    .collect::<Result<_, _>>()?,
                max_depth: max_depth.unwrap_or(usize::MAX),
            });
        }
        if let Some(hosts) = host {
            let hosts = hosts.0.iter().map(|host| host_glob(host));
            checks.push(Check::Host(Globs(hosts.collect::<Result<_, _>>()?)));
        }
        if min.zip(*max).is_some_and(|(min, max)| min > max)
            || min_items.zip(*max_items).is_some_and(|(min, max)| min > max)
        {
            return Err("its minimum is above its maximum, so it never holds; for what is outside a range, add `\"not\": true`".into());
        }
        if equals.as_ref().is_some_and(|value| value.is_array() || value.is_object()) {
            return Err("`equals` takes a string, a number or a boolean".into());
        }
        if let Some(globs) = glob {
            checks.push(Check::Glob(text_globs(globs)?));
        }
        if let Some(expression) = regex {
            checks.push(Check::Regex(compile(expression)?));
        }
        checks.extend(equals.clone().map(Check::Equals));
        checks.extend(
            min.or(*max).map(|_| {
                Check::Range(min.unwrap_or(f64::NEG_INFINITY), max.unwrap_or(f64::INFINITY))
            }),
        );
        let items = min_items
            .or(*max_items)
            .map(|_| (min_items.unwrap_or(0), max_items.unwrap_or(usize::MAX)));
        if checks.is_empty() && items.is_none() {
            return Err("the condition tests nothing".into());
        }
        let steps = steps_of(name)?;
        let path = paths.iter().position(|known| *known == steps).unwrap_or_else(|| {
            paths.push(steps);
            paths.len() - 1
        });
        Ok(Self { argument: name.into(), path, checks, items, is_negated: *not })
    }

    #[inline]
    pub(super) fn run(&self, arguments: &mut Arguments) -> Match {
        let found = arguments.find(self.path);
        if found.is_foreign {
            return Match::No;
        }
        let missing = found.is_partly_missing.then_some(Match::Unsure);
        let mut matched = Match::Yes;
        if let Some((least, most)) = self.items {
            let fits = |length: &Option<usize>| {
                length.map_or(Match::Unsure, |n| Match::of((least..=most).contains(&n)))
            };
            matched = Match::agreed(found.lengths.iter().map(fits).chain(missing));
        }
        if !self.checks.is_empty() {
            let passes = |operand| {
                self.checks.iter().map(|check| check.run(operand)).min().unwrap_or(Match::Yes)
            };
            matched = matched.min(Match::agreed(found.operands.iter().map(passes).chain(missing)));
        }
        match matched {
            Match::Unsure => Match::Unsure,
            sure => Match::of((sure == Match::Yes) != self.is_negated),
        }
    }
}

impl Folder {
    fn new(written: &str, base: &Path) -> Result<Self, String> {
        let written = expand(written, "under").map_err(|error| error.to_string())?;
        if written.is_empty() {
            return Err("a variable in `under` is empty".into());
        }
        check_folder(&written)?;
        Ok(Self { written: base.join(expand_home(written.as_ref())), real: OnceLock::new() })
    }
}

impl Check {
    #[inline]
    fn run(&self, operand: &Operand) -> Match {
        let holds = match self {
            Self::Place { folders, max_depth } => {
                return Match::agreed(
                    operand.places().iter().map(|place| is_within(place, folders, *max_depth)),
                );
            }
            Self::Host(globs) => {
                let host = operand.host.get_or_init(|| host::of(operand.text?));
                host.as_ref().map(|host| globs.matches(host))
            }
            Self::Glob(globs) => operand.text.map(|text| {
                // Either slash parts a path on Windows, and people write `**/.env`.
                globs.matches(text) || (cfg!(windows) && globs.matches(&text.replace('\\', "/")))
            }),
            Self::Regex(regex) => operand.text.map(|text| regex.is_match(text)),
            Self::Range(least, most) => {
                operand.number.map(|number| (*least..=*most).contains(&number))
            }
            // A server may well read "1" as 1, so a value of another type decides nothing.
            Self::Equals(wanted) => (wanted.as_str().zip(operand.text).map(|(a, b)| a == b))
                .or(wanted.as_f64().zip(operand.number).map(|(a, b)| a == b))
                .or(wanted.as_bool().zip(operand.boolean).map(|(a, b)| a == b)),
        };
        holds.map_or(Match::Unsure, Match::of)
    }
}

fn is_within(Place { path: place, folded }: &Place, folders: &[Folder], max_depth: usize) -> Match {
    let depth = |path: &Path| {
        path.components().filter(|part| matches!(part, std::path::Component::Normal(_))).count()
    };
    // A share may be any folder of this machine, and is never looked at.
    let may_be_anywhere = paths::is_network(place) || paths::is_by_number(place);
    let elsewhere = if may_be_anywhere { Match::Unsure } else { Match::No };
    let within = |folder: &Folder| {
        let real = folder.real.get_or_init(|| paths::resolve(&folder.written).into());
        // Comparing texts rules out most folders far sooner than comparing parts.
        if !folded.starts_with(&real.folded) {
            return elsewhere;
        }
        let folder = &real.path;
        match place.strip_prefix(folder) {
            Ok(rest) => Match::of(depth(rest) <= max_depth),
            // Whether case and the spelling of accents count is up to the file system and the server.
            Err(_) if paths::is_inside_folded(place, folder) => Match::Unsure,
            Err(_) => elsewhere,
        }
    };
    folders.iter().map(within).max().unwrap_or_else(|| Match::of(depth(place) <= max_depth))
}

impl Operand<'_> {
    /// None for a relative path: only the server knows where that starts.
    fn places(&self) -> &[Place] {
        self.places.get_or_init(|| {
            let text = self.text.filter(|text| text.trim() == *text && !text.contains(['$', '\n']));
            let mut places = Vec::new();
            for path in paths::readings(text.unwrap_or_default()) {
                let found = if path.is_absolute() { paths::destinations(&path) } else { None };
                let Some(found) = found else { return Vec::new() };
                places.extend(found.into_iter().map(Place::from));
            }
            places
        })
    }
}

impl<'a> Arguments<'a> {
    pub fn new(
        root: Option<Value<'a>>,
        declared: Option<&'a Declared>,
        paths: &'a [Vec<String>],
    ) -> Self {
        Self { root, declared, paths, found: Vec::new() }
    }

    #[inline]
    fn find(&mut self, path: usize) -> &Found<'a> {
        if self.found.len() <= path {
            self.found.resize_with(path + 1, || None);
        }
        self.found[path]
            .get_or_insert_with(|| Found::at(self.root, &self.paths[path], self.declared))
    }
}

impl<'a> Found<'a> {
    fn at(root: Option<Value<'a>>, steps: &[String], declared: Option<&Declared>) -> Self {
        let opened =
            |value: Value<'a>| value.elements().chain((!value.is_array()).then_some(value));
        let (mut values, mut is_partly_missing) = (Vec::from_iter(root), false);
        let mut is_foreign = false;
        for (depth, step) in steps.iter().enumerate() {
            let mut next = Vec::new();
            for object in values.into_iter().flat_map(opened) {
                // Some servers ignore the case of names, and the others ignore such a name.
                let alike = object.members().filter(|(key, _)| {
                    key.eq_ignore_ascii_case(step)
                        || (!key.is_ascii()
                            && key.to_uppercase().to_lowercase() == step.to_lowercase())
                });
                next.extend(alike.map(|(_, value)| value));
                is_partly_missing |= object.get(step).is_none();
            }
            is_foreign |= depth == 0
                && next.is_empty()
                && declared.is_some_and(|declared| !declared.has(step));
            // An argument that the tool does not take shows nothing about what the call does.
            is_partly_missing |= depth == 0 && declared.is_some_and(|declared| !declared.has(step));
            values = next;
        }
        let operand = |value: Value<'a>| {
            let (places, host) = Default::default();
            Operand {
                text: value.as_str(),
                number: value.as_f64(),
                boolean: value.as_bool(),
                places,
                host,
            }
        };
        Self {
            lengths: values
                .iter()
                .map(|value| value.is_array().then(|| value.elements().count()))
                .collect(),
            operands: values.into_iter().flat_map(opened).map(operand).collect(),
            is_partly_missing,
            is_foreign,
        }
    }
}
