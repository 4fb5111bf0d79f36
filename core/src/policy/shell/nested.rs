//! Chooses the grammars for a line, and follows the lines that its commands hand to other shells.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use foldhash::HashSet;

use super::names::is_among;
use super::programs::{
    RUNS_LINES, RUNS_LINES_IF_FIRST, after_plain_launchers, only_uses_files, program_name,
};
use super::script::{Command, Script, UNKNOWN, is_name};
use super::{bash, cmd, powershell};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Grammar {
    /// Nothing says which shell will run it.
    Any,
    PowerShell,
    Cmd,
}

/// Every command that a call runs, or nothing if it is too deep or too large to be read. The call
/// is `line` followed by `words`, which no shell reads. `tool` may name the shell.
pub fn read(tool: &str, line: &str, words: &[&str], folder: Option<&str>) -> Option<Vec<Command>> {
    let mut script = Script::new(line.len() + words.iter().map(|word| word.len()).sum::<usize>());
    if let Some(folder) = folder {
        script.change_folder(folder);
    }
    let start = script.folder.clone();
    let named = tool.split(['_', '-', '.']).map(grammar_of).find(|found| *found != Grammar::Any);
    read_line(line, named.unwrap_or(Grammar::Any), &mut script);
    if !words.is_empty() {
        // The line is a program's path, which may have spaces, or else the start of a command.
        let last = script.commands.last().map(|last| last.words.clone());
        script.folder = start;
        let program = (!line.is_empty()).then(|| vec![line.to_owned()]);
        for mut all in [program, last].map(Option::unwrap_or_default) {
            all.extend(words.iter().map(|word| word.to_string()));
            script.push(Command { words: all, ..Command::default() });
        }
    }

    let (mut next, mut seen) = (0, HashSet::default());
    while next < script.commands.len() && !script.is_unreadable {
        for (line, grammar) in lines_run_by(&script.commands, next) {
            script.folder = script.commands[next].folder.clone();
            if script.spend(line.len())
                && seen.insert((line.clone(), grammar, script.folder.clone()))
            {
                read_line(&line, grammar, &mut script);
            }
        }
        next += 1;
    }
    (!script.is_unreadable).then_some(script.commands)
}

fn grammar_of(program: &str) -> Grammar {
    if is_among("powershell pwsh iex invoke-expression", program) {
        Grammar::PowerShell
    } else if program.eq_ignore_ascii_case("cmd") {
        Grammar::Cmd
    } else {
        Grammar::Any
    }
}

/// Bash's grammar always applies. The others do on Windows, and wherever the line looks like theirs.
fn read_line(line: &str, grammar: Grammar, script: &mut Script) {
    let folder = script.folder.clone();
    bash::read(line, script);
    let is_windows = cfg!(windows) || has_windows_path(line);
    if is_windows || grammar == Grammar::PowerShell || has_powershell_syntax(line) {
        script.folder = folder.clone();
        powershell::read(line, script);
    }
    if is_windows || grammar == Grammar::Cmd || has_cmd_syntax(line) {
        script.folder = folder;
        cmd::read(line, script);
    }
}

/// As in `C:\`, `.\`, `~\`, `$HOME\` and `callward.exe`.
fn has_windows_path(line: &str) -> bool {
    let is_path = |(at, _)| line[..at].ends_with([':', '.', '~']) || line[..at].ends_with("$HOME");
    let is_program = |(at, _)| !line[at + 4..].starts_with(|c: char| c.is_ascii_alphabetic());
    line.match_indices('\\').any(is_path) || line.match_indices(".exe").any(is_program)
}

/// As in `$env:NAME`, `Remove-Item` and `$name = 1`.
fn has_powershell_syntax(line: &str) -> bool {
    let before =
        |at: usize| line[..at].rsplit(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or("");
    let verbs = "get set new add out remove move copy rename clear start invoke write join foreach";
    line.bytes().enumerate().any(|(at, byte)| match byte {
        b':' => before(at).eq_ignore_ascii_case("env") && line[..at - 3].ends_with(['$', '{']),
        b'-' => is_among(verbs, before(at)),
        b'=' => line.starts_with('$'),
        _ => false,
    })
}

/// As in `%NAME%` and `call^ward`.
fn has_cmd_syntax(line: &str) -> bool {
    let mut between_signs = line.split('%');
    between_signs.next();
    between_signs.next_back();
    let is_escape = |(at, _)| line[..at].ends_with(|c: char| c.is_ascii_alphabetic());
    between_signs.any(|name| name.len() > 1 && is_name(name))
        || line.match_indices('^').any(is_escape)
}

/// The lines that the command at `place` may hand to a shell: as arguments, or as its input.
fn lines_run_by(commands: &[Command], place: usize) -> Vec<(String, Grammar)> {
    let Command { words, input, piped_from, .. } = &commands[place];
    let first = words.len() - after_plain_launchers(words).len();
    let is_runner = |(at, word): (usize, &String)| {
        let is_first = at == first;
        // As in `"$SHELL" -c`.
        let is_unknown = word.starts_with(UNKNOWN)
            && (is_first || words.get(at + 1).is_some_and(|next| next == "-c"));
        RUNS_LINES.has(program_name(word))
            || is_unknown
            || (RUNS_LINES_IF_FIRST.has(word) && is_first)
    };
    if only_uses_files(words) {
        return Vec::new();
    }
    let Some(at) = words.iter().enumerate().position(is_runner) else { return Vec::new() };
    let (program, operands) = (program_name(&words[at]), &words[at + 1..]);
    let grammar = grammar_of(program);
    let mut lines = Vec::new();
    if program == "alias" {
        let values = operands.iter().filter_map(|operand| operand.split_once('='));
        lines.extend(values.map(|(_, value)| format!("{value} {UNKNOWN}")));
    } else if grammar != Grammar::Any || is_among("eval watch", program) {
        let is_option =
            |word: &&String| word.starts_with('-') || (word.starts_with('/') && word.len() == 2);
        let rest: Vec<_> = operands.iter().skip_while(is_option).map(String::as_str).collect();
        lines.push(rest.join(" "));
    }
    let is_line = |word: &&String| word.contains([' ', '\t', '\n', '$', ';', '>', '{', '`']);
    lines.extend(operands.iter().filter(is_line).cloned());
    lines.extend(
        operands
            .windows(2)
            .filter(|pair| pair[0] == "-c" && !is_line(&&pair[1]))
            .map(|pair| pair[1].clone()),
    );
    if grammar == Grammar::PowerShell {
        lines.extend(operands.iter().filter_map(|operand| encoded_command(operand)));
    }
    lines.push(input.clone());
    // What `echo` or `cat <<END` pipes in, perhaps through a filter or two.
    let feeders = std::iter::successors(*piped_from, |from| commands.get(*from)?.piped_from);
    for feeder in feeders.take(4).filter_map(|from| commands.get(from)) {
        lines.push(feeder.input.clone());
        if let [program, printed @ ..] = &feeder.words[..]
            && is_among("echo printf write-output", program)
        {
            let is_format = |word: &&String| word.starts_with('-') || word.starts_with("%s");
            let printed = &printed[printed.iter().take_while(is_format).count()..];
            lines.push(printed.join(" ").replace("\\n", "\n"));
            lines.extend(printed.iter().filter(is_line).cloned());
        }
    }
    lines.into_iter().filter(|line| !line.is_empty()).map(|line| (line, grammar)).collect()
}

/// The value of PowerShell's `-EncodedCommand`, which is UTF-16 in Base64.
fn encoded_command(word: &str) -> Option<String> {
    let bytes = STANDARD.decode(word).ok()?;
    let units: Vec<_> = bytes.as_chunks().0.iter().map(|unit| u16::from_le_bytes(*unit)).collect();
    Some(String::from_utf16_lossy(&units))
}
