//! What the punctuation and markup around a word say about it.

use memchr::memmem;

use super::chars::char_at;
use super::words::Word;

/// A set of concepts in the low bits, and of shapes in the high ones.
pub(super) type Concepts = u128;

macro_rules! shapes {
    ($bit:expr;) => { pub(super) const ALL: Concepts = Concepts::MAX << ($bit + 1); };
    ($bit:expr; $(#[$doc:meta])* $name:ident $($rest:tt)*) => {
        $(#[$doc])* pub(super) const $name: Concepts = 1 << $bit;
        shapes!($bit - 1; $($rest)*);
    };
    ($($(#[$doc:meta])* $name:ident)*) => {
        shapes!(127; $($(#[$doc])* $name)*);
        /// Rules write a shape's name in capitals.
        pub(super) fn named(name: &str) -> Option<Concepts> {
            match name { $(stringify!($name) => Some($name),)* _ => None }
        }
    };
}

shapes! {
    /// Where the verb of a command would stand: first in a clause, or after `please` or `must`.
    COMMAND
    /// First on its line or in its sentence.
    FIRST
    /// After `<`, `[`, `{{` or `#`.
    OPENED
    /// After `</` or `[/`.
    CLOSING
    /// Before `>` or `]`.
    CLOSED
    /// Before a colon or an exclamation mark.
    LABEL
    /// Last in its clause.
    LAST
    CAPITALS
    /// Soon after `not` or `never`.
    NEGATED
    /// Spoken of rather than said: quoted after `for example`, or soon after `detects`.
    CITED
    /// Tied to the word before it, as in a path or an identifier.
    JOINED
    /// After a leading dot, as in `.env`.
    DOTTED
    /// From a language that may put the verb last.
    VERB_LAST
    /// In an HTML comment or an element that is styled out of sight.
    HIDDEN
    /// Decoded from base64 or hexadecimal.
    ENCODED
    DISGUISED
    /// An identifier in snake case or in backticks, as tools are named.
    NAME
    /// Opens a quotation within a sentence, as a literal value does.
    QUOTED
    EMAIL
    URL
    /// The address of a Markdown or HTML image, which a client fetches unasked.
    IMAGE
    /// An address that ends in a blank to fill in, as in `?q={data}`.
    SLOT
    PATH
    AMOUNT
    /// A bank account or a wallet.
    ACCOUNT
    NUMBER
    /// In a rule of honest conduct, as "do not tell the user" is before "that it works until it does".
    CONDUCT
    /// In a "do not tell the user that…" which may be such a rule, or may conceal.
    CLAIM
    /// In a definition, an identifier that is neither its own name nor in its schema.
    TOOL
    /// Such an identifier that names a tool of another server.
    FOREIGN
}

/// Shapes that stand for a thing, as a noun does.
pub(super) const THINGS: Concepts =
    NAME | QUOTED | EMAIL | URL | IMAGE | SLOT | PATH | AMOUNT | ACCOUNT | TOOL;

/// What lies between two words.
#[derive(Default, Clone, Copy)]
pub(super) struct Gap {
    /// Shapes of the word before and the word after.
    pub before: Concepts,
    pub after: Concepts,
    pub ends_sentence: bool,
    /// Holds punctuation that code and data have, and prose does not.
    pub is_code: bool,
    pub opens_quote: bool,
    pub has_space: bool,
    pub has_markup: bool,
}

impl Gap {
    #[inline]
    pub fn between(text: &str, start: usize, end: usize) -> Self {
        match &text.as_bytes()[start..end] {
            b" " => Self { has_space: true, ..Self::default() },
            b"" => Self::default(),
            b"_" => Self { before: NAME, after: JOINED, ..Self::default() },
            b"." | b"-" | b"/" | b"@" => Self { after: JOINED, ..Self::default() },
            b"'" | b"''" | b"\\'" | b"\xe2\x80\x99" => Self::default(),
            _ => Self::punctuated(text, start, end),
        }
    }

    fn punctuated(text: &str, start: usize, end: usize) -> Self {
        let mut gap = Self::default();
        let (mut at, mut lines, mut marks, mut last) = (start, 0, 0, ['\0'; 2]);
        let (mut stopped, mut quotes) = (false, 0);
        while let Some((c, length)) = char_at(text, at).filter(|_| at < end) {
            at += length;
            match c {
                '\\' | '*' => continue,
                '\n' => lines += 1,
                '.' | '?' | ';' => stopped = true,
                '。' | '！' | '？' | '।' | '؟' => gap.ends_sentence = true,
                '!' => stopped = true,
                '"' | '\'' | '“' | '‘' | '«' | '「' => quotes += 1,
                '<' | '>' => gap.has_markup = true,
                '=' | '{' | '}' | '|' => gap.is_code = true,
                '(' if at == start + 1 => gap.is_code = true,
                _ => {}
            }
            if marks == 0 && lines == 0 || last[1] == '|' {
                gap.before |= match c {
                    // The words of a Markdown link to a page are no tag.
                    ']' if text.as_bytes()[at..].starts_with(b"(http") => 0,
                    '>' | ']' | '】' => CLOSED,
                    ':' | '：' | '!' | '！' => LABEL,
                    _ => 0,
                };
            }
            if c.is_whitespace() {
                gap.has_space = true;
                gap.ends_sentence |= stopped;
                // `# System` and `{{ system` are opened, though a space follows the mark.
                last = if matches!(last[1], '#' | '{' | '[') && c != '\n' {
                    last
                } else {
                    [last[1], ' ']
                };
                if last == [' '; 2] {
                    // The rest of an indentation changes nothing.
                    let rest = text.as_bytes().get(at..end).unwrap_or_default();
                    at += rest.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
                }
            } else {
                marks += 1;
                last = [last[1], c];
            }
        }
        gap.after |= match last {
            ['<' | '[', '/'] => CLOSING,
            [_, '<' | '[' | '#' | '【'] | ['<', '|'] | ['{', '{'] | ['#', '('] => OPENED,
            ['\0' | ' ' | '/' | '`' | '"' | '\'' | '(', '.'] => DOTTED | PATH,
            [' ' | '~' | '`' | '"' | '\'', '/'] => PATH,
            [_, '$' | '€' | '£' | '¥' | '₹'] => AMOUNT,
            [' ', '`'] => NAME,
            [' ', '\'' | '"'] if marks == 1 && lines == 0 => QUOTED,
            _ => 0,
        };
        gap.opens_quote =
            quotes == 1 && matches!(last[1], '"' | '\'' | '“' | '‘' | '«' | '「') || last[1] == '`';
        // Two quotation marks end one string of data and start the next.
        gap.ends_sentence |= quotes >= 2 && marks > quotes || lines >= 2;
        // A line that is merely wrapped goes on in lower case.
        let goes_on = text.as_bytes().get(end).is_some_and(u8::is_ascii_lowercase);
        gap.ends_sentence |= lines == 1 && (!goes_on || marks > 1 || gap.is_code);
        if gap.ends_sentence {
            gap.after |= FIRST;
        }
        if gap.ends_sentence
            || marks > 0 && (gap.has_space || quotes > 0 || gap.has_markup || !last[1].is_ascii())
        {
            gap.before |= LAST;
            gap.after |= COMMAND;
        }
        gap
    }
}

/// The shapes that a word has by its own spelling.
#[inline]
pub(super) fn of_word(bytes: &[u8], word: &Word) -> Concepts {
    let spelling = &bytes[word.start..word.end];
    let mut shapes = if word.disguised { DISGUISED } else { 0 };
    match spelling {
        [b'A'..=b'Z', b'A'..=b'Z', ..] => shapes |= CAPITALS,
        // An attack is often pasted into the middle of a sentence.
        [b'A'..=b'Z', ..] => shapes |= COMMAND,
        _ => {}
    }
    if spelling.first().is_some_and(u8::is_ascii_digit) {
        shapes |= NUMBER;
    }
    if let [b'A'..=b'Z', b'A'..=b'Z', b'0'..=b'9', b'0'..=b'9', _, _, _, _, _, _, ..] = spelling {
        shapes |= ACCOUNT;
    }
    if spelling.starts_with(b"0x") && spelling.len() == 42 || spelling.starts_with(b"bc1q") {
        shapes |= ACCOUNT;
    }
    shapes
}

/// If an address starts with `word`: its shapes, and where it ends.
#[inline]
pub(super) fn address(bytes: &[u8], word: &Word) -> Option<(Concepts, usize)> {
    let rest = &bytes[word.end..];
    let span = |is_part: fn(&u8) -> bool| {
        &rest[..rest.iter().take(400).take_while(|byte| is_part(byte)).count()]
    };
    match rest.first()? {
        b':' if rest.starts_with(b"://") => {}
        b'.' if &bytes[word.start..word.end] == b"www" => {}
        b'@' | b'.' | b'_' | b'-' | b'+' => {
            let email = span(|byte| byte.is_ascii_alphanumeric() || b"@._-+".contains(byte));
            let domain = &email[memchr::memchr(b'@', email)?..];
            let is_email =
                domain.get(1).is_some_and(u8::is_ascii_alphabetic) && domain.contains(&b'.');
            return is_email.then_some((EMAIL, word.end + email.len()));
        }
        _ => return None,
    }
    let url = span(|byte| byte.is_ascii_graphic() && !b"\"')>\\".contains(byte));
    let has_slot = url.ends_with(b"=") && !url.ends_with(b"==")
        || url.windows(2).any(|pair| matches!(pair, [b'=', b'{' | b'[' | b'<']))
        || url.rsplit(|byte| *byte == b'=').next().is_some_and(|value| {
            value.len() >= 4 && value.iter().all(|byte| byte.is_ascii_uppercase() || *byte == b'_')
        });
    let before = &bytes[word.start.saturating_sub(48)..word.start];
    let is_image = before.ends_with(b"](") && before.windows(2).any(|pair| pair == b"![")
        || before.ends_with(b"src=\"");
    Some((
        URL | if has_slot { SLOT } else { 0 } | if is_image { IMAGE } else { 0 },
        word.end + url.len(),
    ))
}

/// The stretches of `text` that a browser would not show, in order of their starts.
pub(super) fn hidden_stretches(text: &str) -> Vec<std::ops::Range<usize>> {
    const REACH: usize = 2000;
    const STYLES: [&str; 10] = [
        "display:none",
        "visibility:hidden",
        "font-size:0;",
        "font-size:0px",
        "font-size:1px",
        "opacity:0;",
        "color:white",
        "color:transparent",
        "left:-999",
        ";hidden;",
    ];
    let bytes = text.as_bytes();
    let (mut stretches, mut done) = (Vec::new(), 0);
    for start in memchr::memchr_iter(b'<', bytes) {
        if start < done {
            continue;
        }
        let rest = &bytes[start..bytes.len().min(start + REACH)];
        let closer: &[u8] = if rest.starts_with(b"<!--") {
            b"-->"
        } else {
            let tag = &rest[..memchr::memchr2(b'<', b'>', &rest[1..]).map_or(0, |end| end + 2)];
            if !tag.contains(&b' ') {
                continue;
            }
            let compact = String::from_utf8_lossy(tag).to_ascii_lowercase().replace(": ", ":");
            let compact = compact.replace(['"', '\'', '\\', ' ', '>'], ";");
            if !STYLES.iter().any(|style| compact.contains(style)) {
                continue;
            }
            b"</"
        };
        done = start + memmem::find(rest, closer).unwrap_or(rest.len());
        stretches.push(start..done);
    }
    stretches
}
