//! Rewrites a JavaScript regular expression in the regex crate's syntax.
//!
//! The two look alike and differ quietly: in JavaScript `\d`, `\w` and `\b` are ASCII, `\<` is a
//! plain `<`, a lone `{` is itself, and `[`, `&&` and `--` mean nothing inside a class.

use std::str::Chars;

const ANYTHING: &str = r"[\x00-\x{10FFFF}]";

enum Atom {
    Literal(char),
    Syntax(String),
}

impl Atom {
    fn write(&self, out: &mut String) {
        match self {
            Self::Literal(literal) => {
                regex_syntax::escape_into(literal.encode_utf8(&mut [0; 4]), out)
            }
            Self::Syntax(syntax) => out.push_str(syntax),
        }
    }
}

pub(super) fn translate(source: &str, dot_matches_all: bool) -> Result<String, String> {
    let (mut out, mut rest) = (String::new(), source.chars());
    while let Some(next) = rest.next() {
        match next {
            '\\' => escape(&mut rest, false)?.write(&mut out),
            '[' => class(&mut rest, &mut out)?,
            '.' if dot_matches_all => out.push_str(ANYTHING),
            '.' => out.push_str(r"[^\n\r\x{2028}\x{2029}]"),
            '{' if !is_count(rest.as_str()) => out.push_str(r"\{"),
            '(' if ["?=", "?!", "?<=", "?<!"]
                .iter()
                .any(|look| rest.as_str().starts_with(look)) =>
            {
                return Err(
                    r"look-ahead and look-behind are not supported; `\b` often does the job".into(),
                );
            }
            other => out.push(other),
        }
    }
    Ok(out)
}

fn is_count(after_brace: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let rest = after_brace.trim_start_matches(is_digit);
    rest.len() < after_brace.len()
        && rest.strip_prefix(',').unwrap_or(rest).trim_start_matches(is_digit).starts_with('}')
}

fn eat(rest: &mut Chars, text: &str) -> bool {
    rest.as_str().strip_prefix(text).map(|after| *rest = after.chars()).is_some()
}

fn class(rest: &mut Chars, out: &mut String) -> Result<(), String> {
    let is_negated = eat(rest, "^");
    if eat(rest, "]") {
        out.push_str(ANYTHING);
        return if is_negated { Ok(()) } else { Err("`[]` matches nothing".into()) };
    }
    out.push_str(if is_negated { "[^" } else { "[" });
    while !eat(rest, "]") {
        let first = class_atom(rest)?;
        first.write(out);
        if !rest.as_str().starts_with("-]") && eat(rest, "-") {
            let last = class_atom(rest)?;
            let is_range = matches!((&first, &last), (Atom::Literal(_), Atom::Literal(_)));
            out.push_str(if is_range { "-" } else { r"\-" });
            last.write(out);
        }
    }
    out.push(']');
    Ok(())
}

fn class_atom(rest: &mut Chars) -> Result<Atom, String> {
    match rest.next().ok_or("unclosed character class")? {
        '\\' => escape(rest, true),
        literal => Ok(Atom::Literal(literal)),
    }
}

fn escape(rest: &mut Chars, in_class: bool) -> Result<Atom, String> {
    let syntax = |text: &str| Ok(Atom::Syntax(text.into()));
    let letter = rest.next().ok_or("the pattern ends in a backslash")?;
    let literal = match letter {
        'd' => return syntax("[0-9]"),
        'D' => return syntax("[^0-9]"),
        'w' => return syntax("[0-9A-Za-z_]"),
        'W' => return syntax("[^0-9A-Za-z_]"),
        's' => return syntax(r"[\s\x{FEFF}]"),
        'S' => return syntax(r"[^\s\x{FEFF}]"),
        'b' | 'B' if !in_class => return syntax(&format!(r"(?-u:\{letter})")),
        'p' | 'P' => {
            return syntax(&format!(r"\{letter}{{{}}}", braced(rest).ok_or(r"write `\p{Name}`")?));
        }
        '1'..='9' | 'k' => return Err("back-references are not supported".into()),
        'b' => Some('\x08'),
        'f' => Some('\x0c'),
        'n' => Some('\n'),
        'r' => Some('\r'),
        't' => Some('\t'),
        'v' => Some('\x0b'),
        '0' => (!rest.as_str().starts_with(|c: char| c.is_ascii_digit())).then_some('\0'),
        'c' => rest.next().filter(char::is_ascii_alphabetic).map(|c| char::from(c as u8 % 32)),
        'x' => hex(rest, 2).and_then(char::from_u32),
        'u' => unicode(rest),
        // JavaScript takes `\A` or `\z` for the letter, which nobody means.
        other => (!other.is_ascii_alphabetic()).then_some(other),
    };
    literal.map(Atom::Literal).ok_or_else(|| format!(r"invalid or unsupported escape `\{letter}`"))
}

fn braced<'a>(rest: &mut Chars<'a>) -> Option<&'a str> {
    let (inside, after) = rest.as_str().strip_prefix('{')?.split_once('}')?;
    *rest = after.chars();
    Some(inside)
}

fn hex(rest: &mut Chars, digits: usize) -> Option<u32> {
    (0..digits).try_fold(0, |value, _| Some(value * 16 + rest.next()?.to_digit(16)?))
}

fn unicode(rest: &mut Chars) -> Option<char> {
    if let Some(digits) = braced(rest) {
        return char::from_u32(u32::from_str_radix(digits, 16).ok()?);
    }
    let first = hex(rest, 4)?;
    char::from_u32(first).or_else(|| {
        let second = eat(rest, r"\u").then(|| hex(rest, 4))??;
        char::decode_utf16([first as u16, second as u16]).next()?.ok()
    })
}
