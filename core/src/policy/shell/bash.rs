//! The grammar of bash, which takes in that of `sh`: lists, pipelines, compound commands,
//! redirections, here-documents, quotes and expansions. It reads on past a syntax error, since bash
//! runs the lines before one.

use super::script::{
    CLOSE, Command, Cursor, OPEN, OR, SPLIT, Script, UNKNOWN, any_of, is_name, literal,
};

pub fn read(line: &str, script: &mut Script) {
    Reader::new(line, script).list(false);
}

struct Reader<'a, 's> {
    text: Cursor<'a>,
    script: &'s mut Script,
    /// Those whose text starts after the next line feed.
    documents: Vec<HereDocument>,
    /// In `((…))` or in the parentheses of a pattern. Bash may or may not take these for commands,
    /// so a comment or a here-document in them is unreadable.
    in_expression: bool,
    /// The same, in `a[…]` and `$[…]`.
    in_subscript: bool,
    /// Whether the expression has `<<`, which is a shift of bits if it ends on the same line.
    has_shift: bool,
    in_substitution: bool,
}

struct HereDocument {
    end: String,
    is_quoted: bool,
    strips_tabs: bool,
    /// The place of its command in the script, once that has ended.
    command: Option<usize>,
}

/// What ends a stretch of a word.
#[derive(Clone, Copy, PartialEq)]
enum Within {
    Word,
    /// The value in `name=value`, which is not split and has no brace expansion.
    Assignment,
    DoubleQuotes,
    Parameter,
    Document,
}

impl<'a, 's> Reader<'a, 's> {
    fn new(line: &'a str, script: &'s mut Script) -> Self {
        let documents = Vec::new();
        Self {
            text: Cursor(line),
            script,
            documents,
            in_expression: false,
            in_subscript: false,
            has_shift: false,
            in_substitution: false,
        }
    }

    /// Reads commands up to the end or, if `is_nested`, up to the `)` that closes them.
    fn list(&mut self, is_nested: bool) {
        if !self.script.enter() {
            return;
        }
        let (mut open_cases, mut piped_from) = (0usize, None);
        while !self.script.is_unreadable {
            self.skip_blanks();
            let Some(next) = self.text.peek() else { break };
            if next == '\n' {
                self.line_feed();
            } else if self.text.eat(")") {
                if is_nested {
                    break;
                }
            } else if self.text.eat("(") {
                self.subshell();
            } else if open_cases > 0 && [";;&", ";;", ";&"].iter().any(|end| self.text.eat(end)) {
                self.case_patterns();
            } else if self.text.eat("||") || self.text.eat(";") {
                piped_from = None;
            } else if self.text.eat("|&") || self.text.eat("|") {
                piped_from = self.script.commands.len().checked_sub(1);
            } else if !self.text.0.starts_with("&>") && self.text.eat("&") {
                piped_from = None;
            } else if let Some(keyword) = self.keyword() {
                match keyword {
                    "case" => {
                        open_cases += 1;
                        self.case_head();
                    }
                    "esac" => open_cases = open_cases.saturating_sub(1),
                    "for" | "select" => self.loop_head(),
                    "function" => {
                        self.skip_blanks();
                        let name = self.word(Within::Word);
                        self.script.define_function(&name);
                    }
                    _ => {}
                }
            } else {
                self.simple_command(piped_from.take());
            }
        }
        self.script.leave();
    }

    /// After its `(`. Returns what it prints.
    fn subshell(&mut self) -> String {
        let (folder, first) = (self.script.folder.clone(), self.script.commands.len());
        let was_expression = self.in_expression;
        // Bash takes `((a) )` for commands, so arithmetic is read as commands too.
        self.in_expression |= self.text.peek() == Some('(');
        self.list(true);
        (self.in_expression, self.script.folder) = (was_expression, folder);
        self.script.output_since(first)
    }

    /// After the `(` of `$(…)` or `<(…)`, in which a line feed starts no outer here-document.
    fn substitution(&mut self) -> String {
        let outer = (std::mem::take(&mut self.documents), std::mem::take(&mut self.in_expression));
        let was_in_substitution = std::mem::replace(&mut self.in_substitution, true);
        let output = self.subshell();
        self.in_substitution = was_in_substitution;
        (self.documents, self.in_expression) = outer;
        output
    }

    fn skip_blanks(&mut self) {
        while self.text.eat(" ") || self.text.eat("\t") || self.text.eat("\\\n") {}
        if self.text.peek() == Some('#') {
            self.script.is_unreadable |= self.in_expression || self.in_subscript;
            self.text.take_while(|c| c != '\n');
        }
    }

    fn skip_blank_lines(&mut self) {
        self.skip_blanks();
        while self.text.peek() == Some('\n') {
            self.line_feed();
            self.skip_blanks();
        }
    }

    /// The unquoted word that comes next, if it is short.
    fn bare_word(&self) -> &'a str {
        let rest = self.text.0;
        let end = rest.bytes().take(10).position(|byte| ends_word(byte.into()));
        rest.get(..end.unwrap_or(rest.len().min(10))).unwrap_or_default()
    }

    fn keyword(&mut self) -> Option<&'a str> {
        let word = self.bare_word();
        let is_keyword = matches!(word, "if" | "then" | "elif" | "else" | "fi" | "!" | "{" | "}")
            || matches!(word, "while" | "until" | "for" | "select" | "do" | "done")
            || matches!(word, "case" | "esac" | "function" | "time" | "coproc");
        (is_keyword && self.text.eat(word)).then_some(word)
    }

    fn case_head(&mut self) {
        self.skip_blanks();
        self.word(Within::Word);
        self.skip_blank_lines();
        self.text.eat("in");
        self.case_patterns();
    }

    /// Reads `(a | b)`, whose `)` closes no subshell.
    fn case_patterns(&mut self) {
        self.skip_blank_lines();
        if self.bare_word() == "esac" {
            return;
        }
        self.text.eat("(");
        loop {
            self.skip_blanks();
            self.word(Within::Word);
            self.skip_blanks();
            if !self.text.eat("|") {
                break;
            }
        }
        self.text.eat(")");
    }

    /// Reads `name in a b`.
    fn loop_head(&mut self) {
        self.skip_blanks();
        let name = self.word(Within::Word);
        self.skip_blank_lines();
        if self.bare_word() == "in" && self.text.eat("in") {
            let values = self.words();
            self.script.assign(&name, &any_of(&values));
        }
    }

    /// The words up to the next operator or line feed.
    fn words(&mut self) -> Vec<String> {
        let mut words = Vec::new();
        self.skip_blanks();
        while self.text.peek().is_some_and(|c| !ends_word(c)) && !self.script.is_unreadable {
            let word = self.word(Within::Word);
            self.script.expand(word, &mut words);
            self.skip_blanks();
        }
        words
    }

    fn simple_command(&mut self, piped_from: Option<usize>) {
        let mut command = Command { piped_from, ..Command::default() };
        let first_document = self.documents.len();
        while !self.script.is_unreadable {
            self.skip_blanks();
            if self.redirection(&mut command) || self.assignment(&command.words) {
                continue;
            }
            match self.text.peek() {
                Some('(') if !command.words.is_empty() => {
                    self.text.next();
                    self.text.take_while(|c| c == ' ' || c == '\t');
                    if command.words.len() == 1 && self.text.eat(")") {
                        self.script.define_function(&command.words.remove(0));
                        break;
                    }
                    let was_expression = std::mem::replace(&mut self.in_expression, true);
                    self.subshell();
                    self.in_expression = was_expression;
                    break;
                }
                Some(next) if !ends_word(next) => {
                    let word = self.word(Within::Word);
                    self.script.expand(word, &mut command.words);
                }
                _ => break,
            }
        }
        let place = self.script.push(command);
        for document in self.documents.iter_mut().skip(first_document) {
            document.command = Some(place);
        }
    }

    /// Reads `name=value` if that comes next and assigns here, after `words`.
    fn assignment(&mut self, words: &[String]) -> bool {
        let declares = ["export", "declare", "local", "readonly", "typeset"];
        if words.first().is_some_and(|program| !declares.contains(&program.as_str())) {
            return false;
        }
        let mut ahead = Cursor(self.text.0);
        let name = ahead.take_while(|c| c.is_ascii_alphanumeric() || c == '_');
        let appends = ahead.eat("+");
        if !is_name(name) || !ahead.eat("=") {
            return false;
        }
        self.text = ahead;
        let mut value = if appends { self.script.value(name) } else { String::new() };
        if self.text.eat("(") {
            while self.text.peek().is_some_and(|c| c == '\n' || !ends_word(c) || c == ' ') {
                self.skip_blank_lines();
                for element in self.words() {
                    value.extend([&element, &*SPLIT.encode_utf8(&mut [0; 4])]);
                }
                if self.script.is_unreadable {
                    break;
                }
            }
            self.text.eat(")");
        } else {
            value += &self.word(Within::Assignment);
        }
        self.script.assign(name, &value);
        true
    }

    /// Reads a redirection or a process substitution, if one comes next.
    fn redirection(&mut self, command: &mut Command) -> bool {
        let mut ahead = Cursor(self.text.0);
        if ahead.eat("{") {
            ahead.take_while(|c| c.is_ascii_alphanumeric() || c == '_');
            ahead.eat("}");
        } else if !ahead.eat("&") {
            ahead.take_while(|c| c.is_ascii_digit());
        }
        if !ahead.0.starts_with(['<', '>']) {
            return false;
        }
        let operators = ["<(", ">(", "<<<", "<<-", "<<", "<&", "<>", "<", ">>", ">&", ">|", ">"];
        let Some(operator) = operators.into_iter().find(|operator| ahead.eat(operator)) else {
            return false;
        };
        self.text = ahead;
        if operator.ends_with('(') {
            // `bash <(echo …)` runs the text as a here-string would have it do.
            command.input += &self.substitution();
            return true;
        }
        self.skip_blanks();
        if operator == "<<<" {
            command.input += &self.word(Within::Assignment);
            command.input.push('\n');
        } else if !operator.starts_with("<<") {
            let file = self.word(Within::Word);
            let files = if operator == "<" { &mut command.reads } else { &mut command.writes };
            self.script.expand(file, files);
        } else if self.in_expression || self.in_subscript {
            self.has_shift = true;
            self.script.is_unreadable |= self.in_subscript;
        } else {
            let (end, is_quoted) = self.delimiter();
            let strips_tabs = operator == "<<-";
            self.documents.push(HereDocument { end, is_quoted, strips_tabs, command: None });
        }
        true
    }

    /// The word that ends a here-document, in which nothing is expanded, and whether it has quotes.
    fn delimiter(&mut self) -> (String, bool) {
        let (mut end, mut is_quoted) = (String::new(), false);
        while let Some(next) = self.text.peek().filter(|next| !ends_word(*next)) {
            self.text.next();
            match next {
                '\\' if self.text.eat("\n") => continue,
                '\\' => end.extend(self.text.next()),
                '\'' => end += self.text.take_until("'"),
                '"' => end += self.text.take_until("\""),
                '$' if self.text.0.starts_with(['\'', '"']) => {}
                _ => end.push(next),
            }
            is_quoted |= matches!(next, '\\' | '\'' | '"');
            // With these, bash may end the document elsewhere than we would.
            self.script.is_unreadable |= next == '`' || (next == '$' && self.text.eat("("));
        }
        self.script.is_unreadable |= end.contains(['\\', '{', '[']);
        (end, is_quoted)
    }

    fn line_feed(&mut self) {
        self.text.next();
        self.script.is_unreadable |= std::mem::take(&mut self.has_shift) && self.in_expression;
        self.in_subscript = false;
        for document in std::mem::take(&mut self.documents) {
            let mut body = self.document_body(&document);
            if !document.is_quoted && self.script.spend(body.len()) {
                body = Reader::new(&body, self.script).word(Within::Document);
            }
            if let Some(command) = document.command.and_then(|at| self.script.commands.get_mut(at))
            {
                command.input += &body;
            }
        }
    }

    fn document_body(&mut self, document: &HereDocument) -> String {
        let (mut body, mut line) = (String::new(), String::new());
        while !self.text.0.is_empty() {
            let from_here = self.text.0;
            let mut piece = self.text.take_until("\n");
            if document.strips_tabs && line.is_empty() {
                piece = piece.trim_start_matches('\t');
            }
            line += piece;
            let backslashes = piece.len() - piece.trim_end_matches('\\').len();
            if !document.is_quoted && backslashes % 2 == 1 {
                line.pop();
                continue;
            }
            if line == document.end {
                break;
            }
            // In `$(…)`, bash also ends a document at a line such as `END)`.
            let after = from_here
                .trim_start_matches('\t')
                .strip_prefix(&*document.end)
                .filter(|_| self.in_substitution);
            if let Some(after) =
                after.filter(|after| after.trim_start_matches(' ').starts_with(')'))
            {
                self.text.0 = after;
                break;
            }
            body.extend([&std::mem::take(&mut line), "\n"]);
        }
        body
    }

    /// Reads a word, or the part of one that is `within` quotes or braces, and the commands in it.
    fn word(&mut self, within: Within) -> String {
        let mut word = String::new();
        if !self.script.enter() {
            return word;
        }
        let is_bare = matches!(within, Within::Word | Within::Assignment);
        let takes_quotes = is_bare || within == Within::Parameter;
        while let Some(next) = self.text.peek() {
            if (is_bare && ends_word(next)) || self.script.is_unreadable {
                break;
            }
            self.text.next();
            match next {
                '"' if within == Within::DoubleQuotes => break,
                '}' if within == Within::Parameter => break,
                '"' if takes_quotes => word += &self.word(Within::DoubleQuotes),
                '\'' if takes_quotes => {
                    let quoted = self.text.take_until("'");
                    // In `"${a:-'…'}"`, shells differ on whether these quote anything.
                    self.script.is_unreadable |= within == Within::Parameter
                        && (quoted.contains(['`', '}']) || quoted.contains("$("));
                    word.extend(quoted.chars().map(literal));
                }
                '\\' if self.text.eat("\n") => {}
                '\\' if takes_quotes || self.text.0.starts_with(['$', '`', '"', '\\']) => {
                    word.extend(self.text.next().map(literal));
                }
                '$' if takes_quotes && self.text.eat("'") => self.escaped_text(&mut word),
                '$' if takes_quotes && self.text.peek() == Some('"') => {}
                '$' | '`' => {
                    let value = if next == '$' { self.dollar() } else { self.backquotes(within) };
                    let splits = |c: char| within == Within::Word && c.is_ascii_whitespace();
                    word.extend(value.chars().map(|c| if splits(c) { SPLIT } else { c }));
                }
                '{' if within == Within::Word => word.push(OPEN),
                ',' if within == Within::Word => word.push(OR),
                '}' if within == Within::Word => word.push(CLOSE),
                '[' | ']' if is_bare => {
                    self.in_subscript = next == '[' && word.ends_with(|c: char| c != '[');
                    word.push(next);
                }
                _ => word.push(literal(next)),
            }
        }
        self.script.leave();
        word
    }

    /// The value of what follows a `$`.
    fn dollar(&mut self) -> String {
        if self.text.eat("(") {
            return self.substitution();
        }
        let has_braces = self.text.eat("{");
        if has_braces && self.text.0.starts_with([' ', '\t', '\n', '|']) {
            // `${ commands; }`, since bash 5.3.
            self.script.is_unreadable = true;
        }
        let name = self.text.take_while(|c| c.is_ascii_alphanumeric() || c == '_');
        if !has_braces {
            let is_special =
                name.is_empty() && self.text.0.starts_with(['@', '*', '#', '?', '$', '!']);
            if is_special {
                self.text.next();
            }
            return if name.is_empty() && !is_special {
                "$".into()
            } else {
                self.script.value(name)
            };
        }
        let operation = self.word(Within::Parameter);
        if matches!(&*operation, "" | "[@]" | "[*]") {
            return self.script.value(name);
        }
        match operation.trim_start_matches(':').strip_prefix(['-', '=']) {
            Some(default) if self.script.known(name).is_none_or(|value| value.is_empty()) => {
                default.into()
            }
            Some(_) => self.script.value(name),
            None => UNKNOWN.into(),
        }
    }

    fn backquotes(&mut self, within: Within) -> String {
        let mut inner = String::new();
        while let Some(next) = self.text.next().filter(|next| *next != '`') {
            let is_escape = self.text.0.starts_with(['$', '`', '\\'])
                || (within == Within::DoubleQuotes && self.text.peek() == Some('"'));
            inner.extend(if next == '\\' && is_escape { self.text.next() } else { Some(next) });
        }
        let (folder, first) = (self.script.folder.clone(), self.script.commands.len());
        if self.script.spend(inner.len()) {
            read(&inner, self.script);
        }
        self.script.folder = folder;
        self.script.output_since(first)
    }

    /// Reads the rest of `$'…'`.
    fn escaped_text(&mut self, word: &mut String) {
        while let Some(next) = self.text.next().filter(|next| *next != '\'') {
            let character = if next == '\\' { self.escape() } else { Some(next) };
            word.push(character.map_or(UNKNOWN, literal));
        }
    }

    fn escape(&mut self) -> Option<char> {
        let (radix, most_digits) = match self.text.peek()? {
            '0'..='7' => (8, 3),
            _ => match self.text.next()? {
                'x' => (16, 2),
                'u' => (16, 4),
                'U' => (16, 8),
                'n' => return Some('\n'),
                't' => return Some('\t'),
                same @ ('\\' | '\'' | '"') => return Some(same),
                _ => return None,
            },
        };
        let length =
            self.text.0.chars().take(most_digits).take_while(|c| c.is_digit(radix)).count();
        let (digits, rest) = self.text.0.split_at(length);
        self.text.0 = rest;
        let code = u32::from_str_radix(digits, radix).ok()?;
        char::from_u32(if radix == 8 { code & 0xff } else { code })
    }
}

fn ends_word(character: char) -> bool {
    matches!(character, ' ' | '\t' | '\n' | ';' | '&' | '|' | '(' | ')' | '<' | '>')
}
