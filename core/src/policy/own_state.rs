//! Notices a call that reaches for the guard's own config, state or trusting commands, with which
//! an agent could approve itself.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::shell;
use crate::Config;
use crate::json::Value;
use crate::store::{Store, paths};

/// The endings of argument names that hold a path, and the names of those that hold a command.
const PATH_NAMES: [&str; 17] = [
    "path",
    "paths",
    "file",
    "files",
    "filename",
    "dir",
    "directory",
    "folder",
    "source",
    "src",
    "destination",
    "dest",
    "target",
    "cwd",
    "uri",
    "url",
    "root",
];
const COMMAND_NAMES: [&str; 9] = [
    "command",
    "commands",
    "cmd",
    "commandline",
    "command_line",
    "script",
    "argv",
    "input",
    "keys",
];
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
            if names_a_path(name) && self.is_reached(text, tool) {
                return Some(PATH);
            }
            if COMMAND_NAMES.iter().any(|known| known.eq_ignore_ascii_case(name)) {
                let commands = command_words(string, text);
                if commands.iter().any(|words| shell::grants_trust(words)) {
                    return Some(COMMAND);
                }
                let is_run = !["input", "keys"].contains(&name);
                let mut words =
                    commands.iter().flatten().filter(|word| is_run && word.contains(['/', '\\']));
                if words.any(|word| {
                    self.is_reached(&word.replace("${HOME}", "~").replace("$HOME", "~"), "")
                }) {
                    return Some(PATH);
                }
            }
        }
        None
    }

    fn is_reached(&self, text: &str, tool: &str) -> bool {
        let Some(path) =
            paths::parse(text.trim()).filter(|path| !path.to_string_lossy().contains("://"))
        else {
            return false;
        };
        let own = self
            .real
            .get_or_init(|| self.written.iter().map(|path| paths::resolve(path)).collect());
        let removes = || REMOVING.iter().any(|word| tool.to_ascii_lowercase().contains(word));
        let touches = |place: &PathBuf| {
            own.iter().any(|own| {
                paths::is_inside_ignoring_case(place, own)
                    || (own.starts_with(place) && path.is_absolute() && removes())
            })
        };
        // A server that we start shares our working directory.
        let places = std::env::current_dir()
            .ok()
            .filter(|_| path.is_relative())
            .unwrap_or_default()
            .join(&path);
        paths::destinations(&places).is_some_and(|places| places.iter().any(touches))
            || (path.is_relative()
                && own.iter().any(|own| is_tail_of(&paths::shortened(&path), own)))
    }
}

pub(crate) fn names_a_path(argument: &str) -> bool {
    let tail = |length| argument.len().checked_sub(length).and_then(|at| argument.get(at..));
    PATH_NAMES.iter().any(|end| tail(end.len()).is_some_and(|tail| tail.eq_ignore_ascii_case(end)))
}

/// Whether a relative path names `own` or something that exists in it, from some folder above it.
/// A lone common name such as `config.json` says too little.
fn is_tail_of(relative: &Path, own: &Path) -> bool {
    let is_telling =
        relative.components().count() > 1 || relative.to_string_lossy().contains("callward");
    let from = |base: &Path| base.join(relative);
    is_telling
        && own
            .ancestors()
            .skip(1)
            .map(from)
            .any(|path| paths::is_inside_ignoring_case(&path, own) && path.exists())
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
