//! Notices a call that reaches for the guard's own config, state, program or trusting commands,
//! with which an agent could approve itself.

use std::path::Path;

use super::own_files::{OwnFiles, Start};
use super::shell::{self, Access, Command, UNKNOWN};
use crate::Config;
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
/// Names for where a command runs.
const FOLDER_NAMES: [&str; 5] =
    ["cwd", "workdir", "working_directory", "workingDirectory", "directory"];
/// Words in the names of tools that take a whole folder away, that copy one, and that only read.
const REMOVING: [&str; 7] = ["move", "rename", "delete", "remove", "rmdir", "trash", "link"];
const COPYING: [&str; 3] = ["copy", "extract", "unzip"];
const READING: [&str; 8] = ["read", "get", "list", "search", "find", "view", "stat", "grep"];

const REACHES: &str = "it touches Callward's own files: its config, its state folder, its \
    program, or a client's config that starts it";
const TRUSTS: &str = "it runs a Callward command that only a person should run";
const UNREADABLE: &str = "its command is too complex for Callward to tell whether it changes Callward's own config or state";

pub(crate) struct OwnState(OwnFiles);

impl OwnState {
    pub fn new(config: &Config, store: &Store) -> Self {
        Self(OwnFiles::new(config, store))
    }

    /// Why this call needs a person, if it does.
    pub fn reached_by(&self, tool: &str, arguments: Value) -> Option<&'static str> {
        for (string, text) in arguments.strings() {
            let Some(name) = string.label() else { continue };
            let is_path = names_a_path(name)
                || (matches!(name, "from" | "to")
                    && (has_word(tool, &REMOVING) || has_word(tool, &COPYING)));
            if is_path && self.is_reached_by_path(tool, name, text) {
                return Some(REACHES);
            }
            let is_among =
                |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
            let is_command = ends_in(name, &COMMAND_NAMES);
            let is_run = is_command || is_among(&SCRIPT_NAMES);
            if !is_run && !is_among(&TYPED_NAMES) {
                continue;
            }
            // What is typed is often prose, and a script often JavaScript, which no shell can read.
            let Some(commands) = commands_in(tool, string, text) else {
                if is_command || text.contains("callward") || name == "argv" {
                    return Some(UNREADABLE);
                }
                continue;
            };
            if shell::grants_trust(text, &commands) {
                return Some(TRUSTS);
            }
            if is_run && commands.iter().any(|command| self.is_reached_by_command(command)) {
                return Some(REACHES);
            }
        }
        None
    }

    fn is_reached_by_path(&self, tool: &str, argument: &str, text: &str) -> bool {
        let access = access_of(tool, argument);
        // A server in C stops at a NUL.
        let text = text.split('\0').next().unwrap_or(text).trim();
        let is_reached = |path: &Path| self.0.are_reached(path, access, Start::Anywhere);
        !is_other_url(text) && paths::readings(text).iter().any(|path| is_reached(path))
    }

    fn is_reached_by_command(&self, command: &Command) -> bool {
        let folder = command.folder.as_deref();
        shell::paths_in(command, |word, access| self.is_reached_by_word(word, folder, access))
    }

    fn is_reached_by_word(&self, word: &str, folder: Option<&str>, access: Access) -> bool {
        let is_wild = |text: &str| text.contains(['*', '?', '[']);
        let has_wildcard = access != Access::Read && (is_wild(word) || folder.is_some_and(is_wild));
        let is_surely_path =
            matches!(access, Access::Create | Access::Replace) || word.contains(['/', '\\']);
        let may_be_path = is_surely_path || has_wildcard || self.0.has_file_named(word, access);
        if !may_be_path || is_other_url(word) {
            return false;
        }
        // The bare name `callward` is far more often the program or the package.
        let start = if is_surely_path || word.contains('.') { Start::Shell } else { Start::Here };
        let path = shell::join(folder, word);
        // It may start in a folder that we cannot know, such as `$dir` or `~user`.
        let after_user = path.strip_prefix('~').and_then(|rest| rest.split_once('/'));
        let after_user = after_user.filter(|(user, _)| !user.is_empty());
        if let Some((_, tail)) = path.rsplit_once(UNKNOWN).or(after_user) {
            let tail = paths::shortened(Path::new(tail.trim_start_matches(['/', '\\'])));
            return (start == Start::Shell && self.0.is_tail(&tail, access, start))
                || (access != Access::Read && self.is_matched_around_unknown(&path, access));
        }
        paths::readings(&path).iter().any(|path| {
            self.0.are_reached(path, access, start)
                || (has_wildcard && self.0.are_matched(path, access))
        })
    }

    /// Takes each unknown part of an absolute path for a wildcard, as in `~/.config/$name`.
    fn is_matched_around_unknown(&self, path: &str, access: Access) -> bool {
        let readings = paths::readings(&path.replace(UNKNOWN, "*"));
        readings.iter().any(|path| path.is_absolute() && self.0.are_matched(path, access))
    }
}

pub(crate) fn names_a_path(argument: &str) -> bool {
    ends_in(argument, &PATH_NAMES)
}

/// Whether it is a URL of another scheme than `file`, and has no `..` that would make it a path too.
fn is_other_url(text: &str) -> bool {
    let Some((scheme, rest)) = text.split_once("://") else { return false };
    scheme.len() > 1
        && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'+')
        && !scheme.eq_ignore_ascii_case("file")
        && !rest.contains("..")
}

fn has_word(tool: &str, words: &[&str]) -> bool {
    let is_in = |word: &&str| {
        tool.as_bytes().windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
    };
    words.iter().any(is_in)
}

/// What a tool may do with the path in an argument, going by both their names.
fn access_of(tool: &str, argument: &str) -> Access {
    let starts_with =
        |word: &&str| tool.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    if argument == "cwd"
        || (READING.iter().any(starts_with) && !has_word(tool, &["replace", "delete"]))
    {
        return Access::Read;
    }
    let is_destination =
        argument == "to" || argument.starts_with("new") || argument.starts_with("dest");
    if has_word(tool, &COPYING) {
        let is_destination =
            is_destination || argument.starts_with("target") || argument.starts_with("out");
        return if is_destination { Access::Create } else { Access::Read };
    }
    if !has_word(tool, &REMOVING) {
        return Access::Write;
    }
    if is_destination { Access::Create } else { Access::Replace }
}

/// The commands in an argument that holds a line, a list of words, or a program with `args` beside it.
fn commands_in(tool: &str, string: Value, text: &str) -> Option<Vec<Command>> {
    let list = string.parent().filter(|parent| parent.is_array());
    let object = list.unwrap_or(string).parent();
    let beside = |name: &str| object?.get(name);
    let words = match list {
        Some(list) if string.ordinal() == 0 => {
            list.elements().skip(1).filter_map(Value::as_str).collect()
        }
        Some(_) => Vec::new(),
        None => match beside("args").or(beside("arguments")) {
            Some(words) if words.is_array() => words.elements().filter_map(Value::as_str).collect(),
            Some(line) => line.as_str().unwrap_or_default().split_whitespace().collect(),
            None => Vec::new(),
        },
    };
    let folder = FOLDER_NAMES.iter().find_map(|name| beside(name)?.as_str());
    shell::read(tool, text, &words, folder)
}

/// In any case.
fn ends_in(name: &str, endings: &[&str]) -> bool {
    let tail = |length| &name.as_bytes()[name.len().saturating_sub(length)..];
    endings.iter().any(|ending| tail(ending.len()).eq_ignore_ascii_case(ending.as_bytes()))
}
