//! Reads enough of a command line to tell a program that runs from a word that is only mentioned.

/// Programs that run their arguments as a command.
const WRAPPERS: &str = "sudo doas env exec eval command time timeout nohup nice xargs watch script \
    setsid stdbuf unbuffer expect ssh sh bash zsh dash fish cmd start pwsh powershell wsl npx npm pnpm \
    pnpx yarn bunx uv uvx pipx poetry python python3 py node cargo tmux screen if then else elif do \
    while until ! {";
const TRUSTING: [&str; 4] = ["approve", "review", "pin", "unwrap"];
const NESTING: usize = 4;

/// The simple commands in `line`, as words without their quotes.
pub(super) fn commands(line: &str) -> Vec<Vec<String>> {
    let (mut commands, mut words, mut word) = (Vec::new(), Vec::new(), String::new());
    let mut quote = None;
    let mut characters = line.chars().chain(['\n']).peekable();
    while let Some(character) = characters.next() {
        let substitutes = character == '`' || (character == '$' && characters.peek() == Some(&'('));
        let ends_command = match (quote, character) {
            (Some('"'), _) if substitutes => quote.take().is_some(),
            (Some(open), _) if open == character => {
                quote = None;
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

/// Whether these words run one of Callward's commands that grant trust or take the guard away.
pub(super) fn grants_trust(words: &[String]) -> bool {
    grants_trust_within(words, NESTING)
}

fn grants_trust_within(words: &[String], nesting: usize) -> bool {
    let words = &words[words.iter().take_while(|word| word.contains('=')).count()..];
    let Some(first) = words.first().map(|word| program(word)) else { return false };
    let is_wrapped = WRAPPERS.split_whitespace().any(|wrapper| wrapper == first);
    let mut candidates = words.iter().take(if is_wrapped { words.len() } else { 1 });
    let ours = candidates.position(|word| matches!(&*program(word), "callward" | "callward-cli"));
    let nested =
        |word: &String| commands(word).iter().any(|words| grants_trust_within(words, nesting - 1));
    ours.is_some_and(|at| words[at..].iter().any(|word| TRUSTING.contains(&word.trim())))
        || (is_wrapped && nesting > 0 && words.iter().filter(|word| word.contains(' ')).any(nested))
}

/// A program's name without its folder, extension and version.
fn program(word: &str) -> String {
    let file = word.rsplit(['/', '\\']).next().unwrap_or(word);
    file.split(['.', '@']).next().unwrap_or(file).to_ascii_lowercase()
}
