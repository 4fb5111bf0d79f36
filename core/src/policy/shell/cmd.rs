//! The command lines of Windows' `cmd`: `&`, `|`, parentheses, `^`, double quotes and `%NAME%`.

use super::powershell::with_slashes;
use super::script::{Command, Cursor, Script, UNKNOWN, is_name, literal};

pub fn read(text: &str, script: &mut Script) {
    for line in text.replace('\r', "").replace("^\n", "").lines() {
        // Variables are filled in before the line is split.
        let line = with_variables(line, '%', script);
        let first = script.commands.len();
        if !read_line(&line, script) {
            script.commands.truncate(first);
            return;
        }
        // The lines after `"$(cat <<END` are the text of a here-document of bash's.
        if line.contains("$(") && line.contains("<<") {
            return;
        }
    }
}

fn with_variables(line: &str, sign: char, script: &mut Script) -> String {
    let mut pieces = line.split(sign).peekable();
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    while let Some(piece) = pieces.next() {
        let (name, operation) = piece.split_once(':').unwrap_or((piece, ""));
        if !is_name(name) || pieces.peek().is_none() {
            filled.push(sign);
            filled += piece;
            continue;
        }
        match script.known(&name.to_ascii_uppercase()).filter(|_| operation.is_empty()) {
            Some(value) if script.spend(value.len()) => filled += &value,
            // It may be set earlier on this line, and read by a nested `cmd` or `call`.
            _ => filled.extend(["!", piece, "!"]),
        }
        filled += pieces.next().unwrap_or_default();
    }
    filled
}

/// False if the line has `<<`, at which cmd stops: this is bash.
fn read_line(line: &str, script: &mut Script) -> bool {
    let (mut text, mut command) = (Cursor(line), Command::default());
    loop {
        text.take_while(|c| c.is_whitespace() || ",;@".contains(c));
        if text.0.starts_with("<<") {
            return false;
        }
        if text.0.get(1..2) == Some(">") && text.0.starts_with(|c: char| c.is_ascii_digit()) {
            text.next();
        }
        match text.peek() {
            Some(direction @ ('<' | '>')) => {
                text.take_while(|c| c == direction || c == '&' || c == ' ');
                let files = if direction == '<' { &mut command.reads } else { &mut command.writes };
                let file = word(&mut text, script);
                script.expand(file, files);
            }
            Some(next) if !"&|()".contains(next) => {
                let word = word(&mut text, script);
                if command.words.is_empty()
                    && (word.eq_ignore_ascii_case("rem") || word.starts_with("::"))
                {
                    return true;
                }
                script.expand(word, &mut command.words);
            }
            separator => {
                if let [program, rest @ ..] = &command.words[..]
                    && program.eq_ignore_ascii_case("set")
                    && let Some((name, value)) = rest.join(" ").split_once('=')
                {
                    script.assign(&name.to_ascii_uppercase(), value);
                }
                let place = script.push(std::mem::take(&mut command));
                command.piped_from = (separator == Some('|')).then_some(place);
                if text.next().is_none() {
                    return true;
                }
                // `for /f %i in ('command')`
                if separator == Some('(') {
                    text.eat("'");
                }
            }
        }
    }
}

fn word(text: &mut Cursor, script: &mut Script) -> String {
    let mut word = String::new();
    while let Some(next) = text.peek().filter(|c| !c.is_whitespace() && !",;&|()<>".contains(*c)) {
        text.next();
        match next {
            '^' => word.extend(text.next().map(literal)),
            '"' => word.extend(text.take_until("\"").chars().map(literal)),
            '\'' if text.peek() == Some(')') => {}
            _ => word.push(literal(next)),
        }
    }
    let word = with_variables(&word, '!', script);
    // What is still between `!`s has no value that we know.
    let mut known = String::new();
    for (index, piece) in word.split('!').enumerate() {
        if index % 2 == 0 { known += piece } else { known.push(UNKNOWN) }
    }
    with_slashes(known)
}
