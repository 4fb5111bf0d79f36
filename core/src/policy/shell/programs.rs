//! What well-known programs do with their arguments. A program that is not known here may run any
//! of them as a command, and may write to any.

use super::names::{Names, is_among};
use super::script::{Command, UNKNOWN};
use crate::glob;

/// Programs that take a whole command line as one argument, or read lines from their input.
pub static RUNS_LINES: Names = Names::new(
    "sh bash zsh dash ksh ash fish cmd pwsh powershell wsl iex \
    invoke-expression watch ssh su runuser flock script expect parallel tmux screen env npx npm \
    concurrently",
);
/// The same, of those whose names mean something else anywhere but at the start.
pub static RUNS_LINES_IF_FIRST: Names = Names::new("eval source . trap alias at");
/// Programs that take code in another language, in which we only look for quoted paths.
pub static INTERPRETERS: Names = Names::new("python python3 py node deno bun perl ruby php awk");
/// Programs that run the command that follows their own options.
static LAUNCHERS: Names = Names::new(
    "sudo doas env exec command builtin time timeout nohup nice xargs setsid \
    stdbuf call start npx pnpx bunx uvx parallel -p",
);
/// Programs that run no argument and change no file.
static READERS: Names = Names::new(
    "echo printf cat less more head tail ls dir tree stat file wc du df grep egrep \
    rg ag diff cmp jq test [ [[ which where type whereis man realpath readlink basename dirname \
    sha256sum shasum md5sum cd pushd chdir : true false get-content gc get-childitem gci get-item \
    get-command test-path join-path resolve-path select-string findstr write-output write-host \
    set-location",
);
static GIT_READERS: Names = Names::new("add blame commit diff grep log show status");
pub static REMOVERS: Names =
    Names::new("rm rmdir unlink shred trash trash-put rimraf del erase rd remove-item ri");
/// Programs that put their sources at their last operand. The first ones also take the sources
/// away, or give them a second name by which they could be changed.
static MOVERS: Names = Names::new("mv move ren rename move-item mi rename-item rni ln mklink");
pub static COPIERS: Names = Names::new("cp copy xcopy robocopy rsync ditto install copy-item cpi");

/// Callward's commands that grant trust or change where the guard stands, and its other ones.
const TRUSTING: [&str; 11] = [
    "approve", "review", "pin", "import", "wrap", "unwrap", "accept", "move", "hook", "restore",
    "allow",
];
pub static HARMLESS: Names = Names::new(
    "run serve login logout deny audit why learn scan rules init check demo \
    completions help status",
);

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
    is_reader(words) || is_file_tool(program)
}

/// The words after launchers that have no options, whose values could pass for a program.
pub fn after_plain_launchers(words: &[String]) -> &[String] {
    &words[words.iter().take_while(|word| LAUNCHERS.has(program_name(word))).count()..]
}

pub fn is_file_tool(program: &str) -> bool {
    REMOVERS.has(program) || MOVERS.has(program) || COPIERS.has(program)
}

pub fn is_reader(words: &[String]) -> bool {
    match words {
        [git, subcommand, ..] if program_name(git) == "git" => GIT_READERS.has(subcommand),
        [option, ..] if option == "-v" => true,
        [program, ..] => READERS.has(program_name(program)),
        [] => true,
    }
}

/// Whether `word` is `name`, or may become it by a wildcard or a value that is unknown.
pub fn may_be(word: &str, name: &str) -> bool {
    word.eq_ignore_ascii_case(name)
        || (word.contains(['*', '?', '[', UNKNOWN])
            && glob::matches_file_name(&word.replace(UNKNOWN, "*").to_ascii_lowercase(), name))
}

fn is_trusting(word: &str) -> bool {
    TRUSTING.iter().any(|name| may_be(word.trim(), name))
}

pub fn is_wholly_unknown(word: &str) -> bool {
    word.chars().all(|c| c == UNKNOWN || c == '*')
}

/// Whether `line`, which has these commands, may run one of Callward's that only a person should run.
pub fn grants_trust(line: &str, commands: &[Command]) -> bool {
    // What a line mentions may be what its unknown program turns out to be, as in `read c <<< …; $c`.
    let runs_unknown = |command: &Command| {
        after_plain_launchers(&command.words)
            .first()
            .is_some_and(|word| word.starts_with(UNKNOWN) && is_wholly_unknown(word))
    };
    let mentions =
        |name: &str| line.split(|c: char| !c.is_ascii_alphabetic()).any(|word| word == name);
    commands.iter().any(is_trusting_command)
        || (commands.iter().any(runs_unknown)
            && mentions("callward")
            && TRUSTING.into_iter().any(mentions))
}

fn is_trusting_command(Command { words, .. }: &Command) -> bool {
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
    let is_launched = is_ours(first) || is_wholly_unknown(first) || LAUNCHERS.has(first);
    let (mut awaits_subcommand, mut is_fed) = (false, false);
    let mut rest = words.iter();
    while let Some(word) = rest.next() {
        is_fed |= matches!(program_name(word), "xargs" | "parallel");
        if !awaits_subcommand {
            awaits_subcommand = is_ours(word);
        } else if word == "-c" || word == "--config" {
            rest.next();
        } else if is_plainly_trusting(word) || (is_launched && is_trusting(word)) {
            return true;
        } else if HARMLESS.has(word) {
            awaits_subcommand = false;
        }
    }
    // `xargs` adds words that we cannot see.
    awaits_subcommand && is_fed
}
