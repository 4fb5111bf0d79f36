//! Tells code from data: by whether a value could be an expression, and by the lines around it.

use super::name::{is_in, word_set};
use crate::secret::bytes::{
    ahead, at, behind, from, is_alphanumeric, is_any, is_name, parts, skip,
};
use crate::secret::document::Syntax;
use crate::secret::looks;

word_set! {
    is_keyword: "def class import from return if elif else for while try except with raise assert
        fn let const var pub use impl struct func function package public private protected static
        interface type async await new end"
}
word_set! { is_type: "str string int bool boolean float number bytes optional list dict any u i option vec" }

/// What the few lines on either side of `line` are written in.
pub(super) fn syntax_around(text: &[u8], line: std::ops::Range<usize>) -> Syntax {
    const BYTES: usize = 400;
    let (above, below) = (behind(text, line.start, BYTES), ahead(text, line.end, BYTES));
    // A line that the limit cut in two says nothing.
    let above = above.split(|&byte| byte == b'\n').skip(usize::from(above.len() == BYTES));
    let below = below.rsplit(|&byte| byte == b'\n').skip(usize::from(below.len() == BYTES));
    let (mut data, mut code) = (0, 0);
    for line in above.chain(below) {
        match syntax_of_line(line.trim_ascii()) {
            Syntax::Data => data += 1,
            Syntax::Code => code += 1,
            Syntax::Unknown => {}
        }
    }
    match (data, code) {
        (2.., 0) => Syntax::Data,
        (_, 1..) if 4 * code >= data => Syntax::Code,
        _ => Syntax::Unknown,
    }
}

fn syntax_of_line(line: &[u8]) -> Syntax {
    let line = line.strip_prefix(b"- ").unwrap_or(line);
    let word = skip(line, 0, 64, is_name);
    let operator = skip(line, word, 32, |byte| byte == b' ');
    let value = from(line, operator + 1).trim_ascii();
    let last = line.last().copied().unwrap_or(0);
    match at(line, operator) {
        b'[' if word == 0 && last == b']' && !line.contains(&b',') => Syntax::Data,
        b')' | b'}' if word == 0 => Syntax::Code,
        _ if word == 0 => Syntax::Unknown,
        b':' | b'=' if is_keyword(&line[..word]) && value.is_empty() => Syntax::Code,
        b':' | b'=' => {
            let is_declaration =
                parts(value).next().is_some_and(|first| is_in(is_type, &value[first]));
            let is_statement = is_any(last, b",;({[)") || line.starts_with(b"self.");
            if (is_declaration || is_statement) && may_be_code(value) {
                Syntax::Code
            } else {
                Syntax::Data
            }
        }
        b'(' if operator == word => Syntax::Code,
        _ if is_keyword(&line[..word]) || is_any(last, b";{") => Syntax::Code,
        _ => Syntax::Unknown,
    }
}

/// Whether unquoted text could be an expression or a type, or the start of one. Random text seldom
/// can: it has brackets that do not match, signs that code has no use for, or names of no words.
pub(super) fn may_be_code(value: &[u8]) -> bool {
    let (mut open, mut index) = (Vec::new(), 0);
    let value = ahead(value, 0, 256);
    while let Some(&byte) = value.get(index) {
        let (previous, next) = (at(value, index.wrapping_sub(1)), at(value, index + 1));
        let mut end = index + 1;
        match byte {
            b'(' | b'[' | b'{' => open.push(byte),
            // It may close what an earlier part of the line opened.
            b')' | b']' | b'}' if open.is_empty() && !is_alphanumeric(next) => {}
            b')' | b']' | b'}' => {
                let is_paired = open.pop().is_some_and(|opener| byte.abs_diff(opener) <= 2);
                if !is_paired || is_alphanumeric(next) {
                    return false;
                }
            }
            b'"' | b'\'' | b'`' => match memchr::memchr(byte, from(value, end)) {
                Some(length) if !is_alphanumeric(at(value, end + length + 1)) => end += length + 1,
                // A lifetime in Rust.
                _ if is_any(previous, b"&<") => {}
                _ => return false,
            },
            b'#' | b'/' if previous == b' ' => break,
            b'$' | b'@' | b'!' | b'?' | b'#' | b';' | b'^' | b'~' | b'%' | b'\\'
                if is_alphanumeric(previous) && is_alphanumeric(next) =>
            {
                return false;
            }
            _ if is_alphanumeric(byte) => {
                end = skip(value, index, 256, is_alphanumeric);
                let word = &value[index..end];
                if !(looks::is_identifier(word) || word.starts_with(b"0x") && word.len() <= 10) {
                    return false;
                }
            }
            0x80.. => return false,
            _ => {}
        }
        index = end;
    }
    open.is_empty() || value.len() == 256 || value.last().is_some_and(|&last| is_any(last, b"([{,"))
}
