//! Notices a call that reaches for the guard's own config, state or trusting commands, with which
//! an agent could approve itself.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::shell;
use crate::Config;
use crate::detect::ends_in;
use crate::json::Value;
use crate::store::{Store, paths};

/// The endings of argument names that hold a path, and of those that hold a command.
const PATH_NAMES: [&str; 22] = [
    "path",
    "paths",
    "file",
    "files",
    "filename",
    "filenames",
    "file_name",
    "dir",
    "dirs",
    "directory",
    "directories",
    "folder",
    "source",
    "src",
    "destination",
    "dest",
    "target",
    "output",
    "cwd",
    "uri",
    "url",
    "root",
];
const COMMAND_NAMES: [&str; 5] = ["command", "commands", "cmd", "commandline", "command_line"];
/// Whole names that hold a command, and those that hold what is typed, which may be anything.
const SCRIPT_NAMES: [&str; 2] = ["script", "argv"];
const TYPED_NAMES: [&str; 2] = ["input", "keys"];
/// Endings of names for a place that a tool leaves standing, whatever else it removes.
const KEPT_NAMES: [&str; 3] = ["destination", "dest", "cwd"];
/// Words in the names of tools that can take a whole folder away.
const REMOVING: [&str; 5] = ["move", "rename", "delete", "remove", "rmdir"];

pub(crate) struct OwnState {
    written: Vec<PathBuf>,
    real: OnceLock<Vec<PathBuf>>,
}

impl OwnState {
    pub fn new(config: &Config, store: &Store) -> Self {
        // Creating the user's config would loosen every guard that has none.
        let user_folder = Config::user_file().and_then(|file| file.parent().map(Path::to_owned));
        let files = [&config.file, &config.pinning.pin_file, &config.audit.file, &user_folder];
        let files = files.into_iter().flatten().chain(&config.redaction.rule_packs).cloned();
        Self {
            written: files.chain(store.folder.clone()).chain(store.doorman_pins.clone()).collect(),
            real: OnceLock::new(),
        }
    }

    /// Why this call needs a person, if it does.
    pub fn reached_by(&self, tool: &str, arguments: Value) -> Option<&'static str> {
        const PATH: &str = "it reaches into Callward's own config or state";
        const COMMAND: &str = "it runs a Callward command that only a person should run";
        for (string, text) in arguments.strings() {
            let Some(name) = string.label() else { continue };
            let removes = || {
                REMOVING.iter().any(|word| tool.to_ascii_lowercase().contains(word))
                    && !ends_in(name, &KEPT_NAMES)
            };
            if names_a_path(name) && self.is_reached(text, removes) {
                return Some(PATH);
            }
            let is_among =
                |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
            let is_run = ends_in(name, &COMMAND_NAMES) || is_among(&SCRIPT_NAMES);
            if is_run || is_among(&TYPED_NAMES) {
                let commands = shell::with_nested(command_words(string, text));
                if commands.iter().any(|words| shell::grants_trust(words)) {
                    return Some(COMMAND);
                }
                if is_run && commands.iter().any(|words| self.is_reached_by_command(words)) {
                    return Some(PATH);
                }
            }
        }
        None
    }

    fn is_reached_by_command(&self, words: &[String]) -> bool {
        let is_own_file = |name: &str| {
            self.written.iter().any(|own| own.extension().is_some() && own.ends_with(name))
        };
        let reaches = |word: &String, removes: bool| {
            let path = shell::path_in(word);
            let may_be_path = removes || path.contains(['/', '\\']) || is_own_file(&path);
            may_be_path && self.is_reached(&path, || removes)
        };
        words.iter().any(|word| reaches(word, false))
            || shell::removed(words).iter().any(|word| reaches(word, true))
    }

    /// With `removes`, a folder above the config or state counts too.
    fn is_reached(&self, text: &str, removes: impl Fn() -> bool) -> bool {
        let Some(path) =
            paths::parse(text.trim()).filter(|path| !path.to_string_lossy().contains("://"))
        else {
            return false;
        };
        let own = self
            .real
            .get_or_init(|| self.written.iter().map(|path| paths::resolve(path)).collect());
        let touches = |place: &PathBuf| {
            own.iter().any(|own| {
                paths::is_inside_ignoring_case(place, own)
                    || (own.starts_with(place) && path.is_absolute() && removes())
            })
        };
        // A server that we start shares our working directory.
        let folder = path.is_relative().then(std::env::current_dir).and_then(Result::ok);
        let places = folder.unwrap_or_default().join(&path);
        paths::destinations(&places).is_some_and(|places| places.iter().any(touches))
            || (path.is_relative()
                && own.iter().any(|own| is_tail_of(&paths::shortened(&path), own)))
    }
}

pub(crate) fn names_a_path(argument: &str) -> bool {
    ends_in(argument, &PATH_NAMES)
}

/// Whether a relative path leads into `own` from some folder above it. A lone common name such as
/// `config.json` says too little, and so does `state/new.ts` unless that exists; a path that spells
/// more of the way, as `.config/callward/new` does, need not exist.
fn is_tail_of(relative: &Path, own: &Path) -> bool {
    let is_telling =
        relative.components().count() > 1 || relative.to_string_lossy().contains("callward");
    let first = Path::new(relative.iter().next().unwrap_or_default());
    let is_first = |folder: &Path| {
        folder.file_name().is_some_and(|name| paths::is_inside_ignoring_case(first, name.as_ref()))
    };
    let leads_in = |(height, folder): (usize, &Path)| {
        let path = folder.parent().unwrap_or(folder).join(relative);
        paths::is_inside_ignoring_case(&path, own) && (height > 0 || path.exists())
    };
    is_telling && own.ancestors().enumerate().filter(|(_, folder)| is_first(folder)).any(leads_in)
}

/// The commands in an argument that holds a line, a list of words, or a program with `args` beside it.
fn command_words(string: Value, text: &str) -> Vec<Vec<String>> {
    let words = |list: Value| {
        list.elements().filter_map(Value::as_str).map(str::to_owned).collect::<Vec<_>>()
    };
    let mut commands = shell::commands(text);
    match string.parent() {
        Some(list) if list.is_array() && string.ordinal() == 0 => commands.push(words(list)),
        Some(object) => {
            let beside =
                object.get("args").or(object.get("arguments")).map(words).unwrap_or_default();
            commands.last_mut().into_iter().for_each(|last| last.extend(beside.iter().cloned()));
        }
        None => {}
    }
    commands
}
