//! What well-known programs do with their arguments. A program that is not known here may run any
//! of them as a command, and may write to any.

use super::script::{Command, UNKNOWN, is_among};
use crate::glob;

/// Programs that take a whole command line as one argument, or read lines from their input.
pub const RUNS_LINES: &str = "sh bash zsh dash ksh ash fish cmd pwsh powershell wsl iex \
    invoke-expression eval source . trap alias watch ssh su runuser flock script expect parallel \
    tmux screen env npx npm at concurrently";
/// Programs that run the command that follows their own options.
const LAUNCHERS: &str = "sudo doas env exec command builtin time timeout nohup nice xargs setsid \
    stdbuf call start npx pnpx bunx uvx parallel -p";
/// Programs that run no argument and change no file.
const READERS: &str = "echo printf cat less more head tail ls dir tree stat file wc du df grep egrep \
    rg ag diff cmp jq test [ [[ which where type whereis man realpath readlink basename dirname \
    sha256sum shasum md5sum cd pushd chdir : true false get-content gc get-childitem gci get-item \
    get-command test-path join-path resolve-path select-string findstr write-output write-host \
    set-location";
const GIT_READERS: &str = "add blame commit diff grep log show status";
const REMOVERS: &str = "rm rmdir unlink shred trash trash-put rimraf del erase rd remove-item ri";
/// Programs that put their sources at their last operand. The first ones also take the sources
/// away, or give them a second name by which they could be changed.
const MOVERS: &str = "mv move ren rename move-item mi rename-item rni ln mklink";
const COPIERS: &str = "cp copy xcopy robocopy rsync ditto install copy-item cpi";

/// Callward's commands that grant trust or change where the guard stands, and its other ones.
const TRUSTING: [&str; 8] =
    ["approve", "review", "pin", "import", "wrap", "unwrap", "accept", "move"];
const HARMLESS: &str = "run serve login logout deny audit why learn scan rules init check demo \
    completions help";

/// What a call may do with a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// Puts a file or folder there, or into it if it is a folder already.
    Create,
    /// Removes, moves or overwrites it with all that is inside.
    Replace,
}

/// A program's name without its folder, extension and version.
pub fn program_name(word: &str) -> &str {
    let file = word.rsplit(['/', '\\']).next().unwrap_or(word);
    let name = file.split(['@', '=']).next().unwrap_or(file).trim_end_matches('\r');
    match name.rsplit_once('.') {
        Some((stem, extension)) if is_among("exe cmd bat com ps1 js", extension) => stem,
        _ => name,
    }
}

/// Whether the command is known to run none of its arguments.
pub fn only_uses_files(words: &[String]) -> bool {
    let words = after_plain_launchers(words);
    let Some(program) = words.first().map(|word| program_name(word)) else { return true };
    is_reader(words) || [REMOVERS, MOVERS, COPIERS].iter().any(|list| is_among(list, program))
}

/// The words after launchers that have no options, whose values could pass for a program.
fn after_plain_launchers(words: &[String]) -> &[String] {
    &words[words.iter().take_while(|word| is_among(LAUNCHERS, program_name(word))).count()..]
}

fn is_reader(words: &[String]) -> bool {
    match words {
        [git, subcommand, ..] if program_name(git) == "git" => is_among(GIT_READERS, subcommand),
        [option, ..] if option == "-v" => true,
        [program, ..] => is_among(READERS, program_name(program)),
        [] => true,
    }
}

/// Whether `word` is `name`, or may become it by a wildcard or a value that is unknown.
fn may_be(word: &str, name: &str) -> bool {
    word.eq_ignore_ascii_case(name)
        || (word.contains(['*', '?', '[', UNKNOWN])
            && glob::matches_file_name(&word.replace(UNKNOWN, "*").to_ascii_lowercase(), name))
}

fn is_trusting(word: &str) -> bool {
    TRUSTING.iter().any(|name| may_be(word.trim(), name))
}

fn is_wholly_unknown(word: &str) -> bool {
    word.chars().all(|c| c == UNKNOWN || c == '*')
}

/// Whether the command may run one of Callward's commands that only a person should run.
pub fn grants_trust(Command { words, .. }: &Command) -> bool {
    let Some(first) = words.first().map(|word| program_name(word)) else { return false };
    if only_uses_files(words) {
        return false;
    }
    let is_ours = |word: &str| {
        let name = program_name(word);
        !is_wholly_unknown(name) && (may_be(name, "callward") || name == "callward-cli")
    };
    let is_plainly_trusting = |word: &str| TRUSTING.contains(&word.trim());
    if is_among("start-process saps start", first) {
        // Its parameters come in any order, and one may hold all the arguments.
        let mut pieces = words.iter().flat_map(|word| word.split([' ', ',']));
        return pieces.clone().any(is_ours) && pieces.any(is_trusting);
    }
    // `"$program" review`
    let launched = after_plain_launchers(words);
    let known = launched.iter().position(|word| !is_wholly_unknown(program_name(word)));
    if known.is_some_and(|at| at > 0 && is_plainly_trusting(&launched[at])) {
        return true;
    }

    // An unknown word counts only if Callward is surely the program, and not in `pip install callward $x`.
    let is_launched = is_ours(first) || is_wholly_unknown(first) || is_among(LAUNCHERS, first);
    let (mut awaits_subcommand, mut is_fed) = (false, false);
    let mut rest = words.iter();
    while let Some(word) = rest.next() {
        is_fed |= is_among("xargs parallel", program_name(word));
        if !awaits_subcommand {
            awaits_subcommand = is_ours(word);
        } else if word == "-c" || word == "--config" {
            rest.next();
        } else if is_plainly_trusting(word) || (is_launched && is_trusting(word)) {
            return true;
        } else if HARMLESS.split(' ').any(|name| name == word) {
            awaits_subcommand = false;
        }
    }
    // `xargs` adds words that we cannot see.
    awaits_subcommand && is_fed
}

/// Calls `visit` with each word that may be a path and with what may be done to it, until one
/// returns true.
pub fn paths_in(command: &Command, mut visit: impl FnMut(&str, Access) -> bool) -> bool {
    let words = after_plain_launchers(&command.words);
    if command.reads.iter().any(|file| visit(file, Access::Read))
        || command.writes.iter().any(|file| visit(file, Access::Write))
    {
        return true;
    }
    let is_reader = is_reader(words);
    let is_file_tool = |word: &String| {
        let name = program_name(word);
        name == "find" || [REMOVERS, MOVERS, COPIERS].iter().any(|list| is_among(list, name))
    };
    // `install` is also what package managers call a subcommand.
    let is_tool =
        |(at, word): (usize, &String)| is_file_tool(word) && (at == 0 || word != "install");
    let tool = if is_reader { None } else { words.iter().enumerate().position(is_tool) };
    let is_copy = tool.is_some_and(|at| is_among(COPIERS, program_name(&words[at])));
    for (index, word) in words.iter().enumerate() {
        // To run a program is only to read it.
        let is_run =
            index == 0 || words.get(index + 1).is_some_and(|next| is_among(HARMLESS, next));
        let access = if is_reader || is_copy || is_run { Access::Read } else { Access::Write };
        if visit(value_of(word), access) {
            return true;
        }
    }
    let Some(at) = tool else { return false };
    let (program, arguments) = (program_name(&words[at]), &words[at + 1..]);
    if program == "find" {
        let starts = arguments.iter().take_while(|word| !word.starts_with('-'));
        return find_removes_all(arguments)
            && starts.into_iter().any(|start| visit(start, Access::Replace));
    }
    // cmd's options look like `/s`.
    let is_option =
        |word: &str| word.starts_with('-') || (word.len() == 2 && word.starts_with('/'));
    let mut operands: Vec<_> =
        arguments.iter().map(String::as_str).filter(|word| !is_option(word)).collect();
    if is_among(REMOVERS, program) {
        return operands.iter().any(|operand| visit(operand, Access::Replace));
    }
    let destination = match named_destination(arguments) {
        Some(named) => {
            operands.retain(|operand| *operand != named);
            named
        }
        None => operands.pop().unwrap_or_default(),
    };
    let merges = is_among("xcopy robocopy ditto", program)
        || arguments.iter().any(|word| word.starts_with('-') && word.ends_with('T'));
    visit(destination, if merges { Access::Replace } else { Access::Create })
        || operands.iter().any(|source| {
            // With `dir/.`, and with rsync's `dir/`, what is inside lands in the destination.
            let source_name =
                if program == "rsync" { source } else { source.trim_end_matches('/') };
            let name = source_name.rsplit('/').next().unwrap_or_default();
            let is_plain = !name.contains(['*', UNKNOWN]);
            (!is_copy && visit(source, Access::Replace))
                || (is_plain && visit(&format!("{destination}/{name}"), Access::Replace))
        })
}

/// The value in `of=path` or `--output=path`, or else the word.
fn value_of(word: &str) -> &str {
    match word.split_once('=') {
        Some((name, value)) if !name.contains(['/', '\\']) => value,
        _ => word,
    }
}

/// The value of `-t`, `--target-directory` or PowerShell's `-Destination`.
fn named_destination(arguments: &[String]) -> Option<&str> {
    let options = "--target-directory -destination -dest -newname";
    let at = arguments.iter().position(|word| {
        word == "-t" || is_among(options, word.split('=').next().unwrap_or_default())
    })?;
    match arguments[at].split_once('=') {
        Some((_, value)) => Some(value),
        None => arguments.get(at + 1).map(String::as_str),
    }
}

/// Whether `find` deletes or moves what it finds, and its tests of names may let our files through.
fn find_removes_all(arguments: &[String]) -> bool {
    let removes = |word: &String| word == "-delete" || word == "mv" || is_among(REMOVERS, word);
    let mut names =
        arguments.windows(2).filter(|pair| is_among("-name -iname", &pair[0])).peekable();
    let ours = ["callward", "config.json", "pins.json", "counters", "state.db", "audit.jsonl"];
    let is_ours = |pair: &[String]| ours.iter().any(|name| may_be(&pair[1], name));
    let is_negated = arguments.iter().any(|word| word == "!" || word == "-not");
    arguments.iter().any(removes) && (is_negated || names.peek().is_none() || names.any(is_ours))
}
