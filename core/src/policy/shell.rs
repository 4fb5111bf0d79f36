//! Reads enough of a command line to tell a program that runs from a word that is only mentioned.

/// Programs that run their arguments as a command.
const WRAPPERS: &str = "sudo doas env exec eval command time timeout nohup nice xargs watch script \
    setsid stdbuf unbuffer expect ssh sh bash zsh dash fish cmd start pwsh powershell wsl npx npm pnpm \
    pnpx yarn bunx uv uvx pipx poetry python python3 py node cargo tmux screen if then else elif do \
    while until ! {";
const TRUSTING: [&str; 7] = ["approve", "review", "pin", "import", "unwrap", "accept", "move"];
const NESTING: usize = 4;

/// The simple commands in `line`, as words without their quotes.
pub(super) fn commands(line: &str) -> Vec<Vec<String>> {
    let (mut commands, mut words, mut word) = (Vec::new(), Vec::new(), String::new());
    let (mut quote, mut previous) = (None, ' ');
    let mut characters = line.chars().chain(['\n']).peekable();
    while let Some(character) = characters.next() {
        // After an escape, `previous` is the backslash.
        let starts_word = matches!(std::mem::replace(&mut previous, character), ' ' | '\t' | '\n');
        let substitutes = character == '`' || (character == '$' && characters.peek() == Some(&'('));
        let ends_command = match (quote, character) {
            (Some('"'), _) if substitutes => quote.take().is_some(),
            (Some(open), _) if open == character => {
                quote = None;
                continue;
            }
            // An apostrophe in a comment opens no quote.
            (None, '#') if starts_word => {
                while characters.next_if(|next| *next != '\n').is_some() {}
                continue;
            }
            (None, '\'' | '"') => {
                quote = Some(character);
                continue;
            }
            (None | Some('"'), '\\') if !cfg!(windows) => {
                word.extend(characters.next().filter(|escaped| *escaped != '\n'));
                continue;
            }
            (None, ';' | '&' | '|' | '(' | ')' | '`' | '\n') => true,
            (None, ' ' | '\t' | '\r' | '<' | '>') => false,
            _ => {
                word.push(character);
                continue;
            }
        };
        words.extend((!word.is_empty()).then(|| std::mem::take(&mut word)));
        commands.extend((ends_command && !words.is_empty()).then(|| std::mem::take(&mut words)));
    }
    words.extend((!word.is_empty()).then_some(word));
    commands.extend((!words.is_empty()).then_some(words));
    commands
}

/// These commands, and those that they hand to a shell in one word, as `sh -c` does.
pub(super) fn with_nested(mut level: Vec<Vec<String>>) -> Vec<Vec<String>> {
    let mut all = Vec::new();
    for _ in 0..NESTING {
        let wrapped = level.iter().filter(|words| is_wrapped(words)).flatten();
        let lines = wrapped.filter(|word| word.contains(char::is_whitespace));
        let inner = lines.flat_map(|line| commands(line)).collect();
        all.append(&mut std::mem::replace(&mut level, inner));
    }
    all.append(&mut level);
    all
}

/// Whether these words run one of Callward's commands that grant trust or take the guard away.
pub(super) fn grants_trust(words: &[String]) -> bool {
    operands(words, &["callward", "callward-cli"])
        .iter()
        .any(|word| TRUSTING.contains(&word.trim()))
}

/// The words that name what this command deletes or moves away.
pub(super) fn removed(words: &[String]) -> &[String] {
    match operands(words, &["mv"]).split_last() {
        Some((_destination, sources)) => sources,
        None => operands(words, &["rm", "rmdir"]),
    }
}

/// The words after one of `programs`, if the command runs it.
fn operands<'w>(words: &'w [String], programs: &[&str]) -> &'w [String] {
    let words = without_assignments(words);
    let mut candidates = words.iter().take(if is_wrapped(words) { words.len() } else { 1 });
    candidates
        .position(|word| programs.contains(&&*program(word)))
        .map_or(&[], |at| &words[at + 1..])
}

fn is_wrapped(words: &[String]) -> bool {
    let first = without_assignments(words).first().map(|word| program(word));
    first.is_some_and(|first| WRAPPERS.split_whitespace().any(|wrapper| wrapper == first))
}

fn without_assignments(words: &[String]) -> &[String] {
    &words[words.iter().take_while(|word| word.contains('=')).count()..]
}

/// The path that a word may hold: after any `name=`, and with a leading variable's value as we have it.
pub(super) fn path_in(word: &str) -> String {
    let word = word
        .split_once('=')
        .filter(|(name, _)| !name.contains(['/', '\\']))
        .map_or(word, |(_, value)| value);
    let Some(variable) = word.strip_prefix('$') else { return word.into() };
    let (name, rest) = variable.split_at(variable.find(['/', '\\']).unwrap_or(variable.len()));
    match name.trim_matches(['{', '}']) {
        "HOME" => format!("~{rest}"),
        name => std::env::var(name).map_or(word.into(), |value| value + rest),
    }
}

/// A program's name without its folder, extension and version.
fn program(word: &str) -> String {
    let file = word.rsplit(['/', '\\']).next().unwrap_or(word);
    file.split(['.', '@']).next().unwrap_or(file).to_ascii_lowercase()
}
