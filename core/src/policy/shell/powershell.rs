//! PowerShell's statements, pipelines, quotes, here-strings and variables. Words come out with `/`
//! for `\`, as PowerShell reads paths on every system.

use super::script::{Command, Cursor, SPLIT, Script, UNKNOWN, literal};

const SINGLE_QUOTES: [char; 5] = ['\'', '‘', '’', '‚', '‛'];
const DOUBLE_QUOTES: [char; 4] = ['"', '“', '”', '„'];

pub fn read(line: &str, script: &mut Script) {
    let first = script.commands.len();
    let mut reader = Reader { text: Cursor(line), script, is_invalid: false };
    reader.statements(None);
    if reader.is_invalid {
        script.commands.truncate(first);
    }
}

struct Reader<'a, 's> {
    text: Cursor<'a>,
    script: &'s mut Script,
    /// PowerShell reserves `<<`, and runs nothing of a script that has it: this is bash.
    is_invalid: bool,
}

impl Reader<'_, '_> {
    /// Reads up to `end`, and returns what the statements print.
    fn statements(&mut self, end: Option<char>) -> String {
        let (first, mut piped_from) = (self.script.commands.len(), None);
        if !self.script.enter() {
            return UNKNOWN.into();
        }
        let mut is_call = false;
        while !self.script.is_unreadable {
            self.skip_blanks();
            match self.text.peek() {
                None => break,
                Some(separator @ ('\n' | '\r' | ';' | '|' | '&' | ')' | '}')) => {
                    self.text.next();
                    if Some(separator) == end {
                        break;
                    }
                    is_call = separator == '&';
                    if separator == '|' {
                        piped_from = self.script.commands.len().checked_sub(1);
                    }
                }
                Some(_) => self.statement(std::mem::take(&mut is_call), piped_from.take()),
            }
        }
        self.script.leave();
        self.script.output_since(first)
    }

    fn skip_blanks(&mut self) {
        loop {
            self.text.take_while(|c| c == ',' || (c.is_whitespace() && c != '\n' && c != '\r'));
            if self.text.eat("<#") {
                self.text.take_until("#>");
            } else if self.text.eat("#") {
                self.text.take_while(|c| c != '\n' && c != '\r');
            } else if !self.text.eat("`\n") && !self.text.eat("`\r\n") {
                return;
            }
        }
    }

    /// `is_call` says that it follows `&`, which makes even a string or a variable a program.
    fn statement(&mut self, is_call: bool, piped_from: Option<usize>) {
        let (first, variable) = (self.script.commands.len(), self.assigned_variable());
        let mut command = Command { piped_from, ..Command::default() };
        let is_call = is_call || self.text.eat(". ");
        let starts_a_value =
            |c| "$@([".contains(c) || SINGLE_QUOTES.contains(&c) || DOUBLE_QUOTES.contains(&c);
        if !is_call && self.text.0.starts_with(starts_a_value) {
            command.words.push("echo".into());
        }
        while !self.script.is_unreadable {
            self.skip_blanks();
            if self.text.0.starts_with("2>") || self.text.0.starts_with("*>") {
                self.text.next();
            }
            match self.text.peek() {
                Some('<') => {
                    self.is_invalid |= self.text.0.starts_with("<<");
                    self.text.next();
                }
                Some('>') => {
                    self.text.take_while(|c| c == '>' || c == '&');
                    self.skip_blanks();
                    let file = self.word();
                    self.script.expand(file, &mut command.writes);
                }
                Some('{') => {
                    self.text.next();
                    self.statements(Some('}'));
                }
                Some(next) if !ends_word(next) => {
                    let word = self.word();
                    self.script.expand(word, &mut command.words);
                }
                _ => break,
            }
        }
        self.script.push(command);
        if let Some(name) = variable {
            let value = self.script.output_since(first);
            self.script.assign(&name, &value);
        }
    }

    /// Reads `$name =` if that comes next.
    fn assigned_variable(&mut self) -> Option<String> {
        let mut ahead = Cursor(self.text.0.strip_prefix('$')?);
        let name = variable_name(ahead.take_while(is_in_name));
        ahead.take_while(|c| c == ' ' || c == '\t');
        self.text.0 = ahead.0.strip_prefix('=')?;
        self.skip_blanks();
        Some(name)
    }

    fn word(&mut self) -> String {
        let mut word = String::new();
        while let Some(next) = self.text.peek().filter(|next| !ends_word(*next)) {
            // A parenthesis starts the next word.
            if (next == '(' && !word.is_empty()) || self.script.is_unreadable {
                break;
            }
            self.text.next();
            match next {
                '`' => word.extend(self.text.next().map(literal)),
                '$' => word += &self.dollar(),
                '(' => {
                    word += &self.statements(Some(')'));
                    // A member, as in `(Get-Command callward).Source`.
                    self.text.take_while(|c| c == '.' || c.is_ascii_alphabetic());
                    break;
                }
                '@' if self.text.peek() == Some('(') => {}
                '@' if self.text.eat("'\n") || self.text.eat("'\r\n") => {
                    word.extend(self.text.take_until("\n'@").chars().map(literal));
                }
                '@' if self.text.eat("\"\n") || self.text.eat("\"\r\n") => {
                    let text = Cursor(self.text.take_until("\n\"@"));
                    word += &Reader { text, script: self.script, is_invalid: false }.expanded(&[]);
                }
                // `-Path:value`
                ':' if word.starts_with('-') => word.push(SPLIT),
                _ if SINGLE_QUOTES.contains(&next) => {
                    word.extend(
                        self.text.take_while(|c| !SINGLE_QUOTES.contains(&c)).chars().map(literal),
                    );
                    self.text.next();
                }
                _ if DOUBLE_QUOTES.contains(&next) => word += &self.expanded(&DOUBLE_QUOTES),
                _ => word.push(literal(next)),
            }
        }
        with_slashes(word)
    }

    /// The text up to one of `ends`, with its variables and `$(…)` filled in.
    fn expanded(&mut self, ends: &[char]) -> String {
        let mut text = String::new();
        while let Some(next) = self.text.next().filter(|next| !ends.contains(next)) {
            match next {
                '`' if self.text.eat("n") => text.push('\n'),
                '`' => text.extend(self.text.next().map(literal)),
                '$' => text += &self.dollar(),
                _ => text.push(literal(next)),
            }
        }
        text
    }

    fn dollar(&mut self) -> String {
        if self.text.eat("(") {
            return self.statements(Some(')'));
        }
        let has_braces = self.text.eat("{");
        let name =
            if has_braces { self.text.take_until("}") } else { self.text.take_while(is_in_name) };
        if name.is_empty() { "$".into() } else { self.script.value(&variable_name(name)) }
    }
}

/// A network path keeps its backslashes, by which it is known on every system.
pub fn with_slashes(word: String) -> String {
    if word.starts_with("\\\\") { word } else { word.replace('\\', "/") }
}

/// Names have no case, and `$env:NAME` shares the table with `$NAME`.
fn variable_name(written: &str) -> String {
    written.rsplit(':').next().unwrap_or(written).to_ascii_uppercase()
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_' || character == ':'
}

fn ends_word(character: char) -> bool {
    character.is_whitespace() || ",;|&){}<>".contains(character)
}
