//! Rows in SQL: `INSERT … VALUES` and PostgreSQL's `COPY`. The statement names their columns, or
//! else the table's `CREATE TABLE` earlier in the same dump does.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use foldhash::HashMap;

use super::judge::Setting;
use super::name::{self, Meaning};
use super::quoting::{self, Lines};
use super::report;
use super::rows::{self, Delimiter};
use crate::secret::bytes::{
    at, before, from, is_any, is_name, is_quote, skip, skip_back, starts_with,
};
use crate::secret::pass::Pass;

const STATEMENTS: [&str; 3] = ["create table ", "into ", "copy "];
static SEARCH: LazyLock<Option<AhoCorasick>> =
    LazyLock::new(|| AhoCorasick::builder().ascii_case_insensitive(true).build(STATEMENTS).ok());
const MOST_TABLES: usize = 4096;

/// The columns with a telling name, by their numbers.
type Columns = Vec<(usize, Meaning)>;

/// Whether `text` starts with the type of a column that can hold a password.
#[inline]
pub(super) fn is_type(text: &[u8]) -> bool {
    match at(text, 0) | 0x20 {
        b't' => starts_with(text, "text"),
        b'v' => starts_with(text, "varchar"),
        b'n' => starts_with(text, "nvarchar"),
        b'c' => starts_with(text, "char"),
        _ => false,
    }
}

/// Whether the start of a line is that of a statement with a list of columns.
pub(super) fn is_statement(line: &[u8]) -> bool {
    let line = from(line, skip(line, 0, 64, |byte| !byte.is_ascii_alphabetic()));
    ["insert ", "create ", "copy "].iter().any(|word| starts_with(line, word))
}

/// If `name` is a column's, reads all the statements of the text, once.
pub(super) fn at_column(pass: &mut Pass, name: &Range<usize>) {
    let text = pass.text;
    let is_around = |byte: u8| byte.is_ascii_whitespace() || is_any(byte, b"\"`[]");
    if pass.done.has_read_sql
        || !is_any(before(text, skip_back(text, name.start, 32, is_around), 1), b"(,")
    {
        return;
    }
    let close = skip(text, name.end, 1024, |byte| is_around(byte) || is_name(byte) || byte == b',');
    let next = from(text, skip_space(text, close + 1));
    let is_listed =
        at(text, close) == b')' && (starts_with(next, "values") || starts_with(next, "from stdin"));
    if is_listed || is_type(from(text, skip(text, name.end, 32, is_around))) {
        pass.done.has_read_sql = true;
        statements(pass);
    }
}

fn statements(pass: &mut Pass) {
    let text = pass.text;
    let mut tables: HashMap<&[u8], Columns> = HashMap::default();
    let mut index = 0;
    while let Some(found) = SEARCH.as_ref().and_then(|search| search.find(from(text, index))) {
        index = skip_space(text, index + found.end());
        if starts_with(from(text, index), "if not exists ") {
            index += 14;
        }
        let end = skip(text, index, 128, |byte| is_name(byte) || is_any(byte, b"\"`[]"));
        let table = &text[index..end];
        index = skip_space(text, end);
        let mut listed = None;
        if at(text, index) == b'(' {
            let mut columns = Columns::new();
            index = list(text, index, |number, item| {
                let first = skip(text, item.start, 1, |byte| is_any(byte, b"\"`["));
                let meaning = name::meaning(&text[first..skip(text, first, 64, is_name)]);
                if let Some(meaning) = meaning.filter(|meaning| *meaning <= Meaning::Key)
                    && columns.len() < 16
                {
                    columns.push((number, meaning));
                }
            });
            index = skip_space(text, index);
            listed = Some(columns);
        }
        let table =
            table.rsplit(|&byte| !is_name(byte) || byte == b'.').find(|part| !part.is_empty());
        let table = table.unwrap_or_default();
        if found.pattern().as_usize() == 0 {
            if tables.len() < MOST_TABLES {
                tables.insert(table, listed.unwrap_or_default());
            }
        } else if let Some(columns) = listed.as_ref().or(tables.get(table)) {
            if starts_with(from(text, index), "values") {
                index = values(pass, skip_space(text, index + 6), columns);
            } else if starts_with(from(text, index), "from stdin") {
                index =
                    copied_rows(pass, skip(text, index, 128, |byte| byte != b'\n') + 1, columns);
            }
        }
    }
}

/// Reads `(…), (…)`, and returns where that ends.
fn values(pass: &mut Pass, mut index: usize, columns: &Columns) -> usize {
    let text = pass.text;
    // A statement in a JSON string that has no escapes ends with that string.
    let is_in_json = is_any(at(text, skip_space(text, 0)), b"{[\"");
    while at(text, index) == b'(' {
        index = list(text, index, |number, item| {
            let Some((_, meaning)) = columns.iter().find(|(column, _)| *column == number) else {
                return;
            };
            // A string may have a prefix, or be the argument of a function that hashes it.
            let open = skip(text, item.start, 16, |byte| is_name(byte) || byte == b'(');
            if open < item.end
                && is_quote(text[open])
                && let Some(inside) = quoting::string(text, open, Lines::Many)
                && !(is_in_json && text[open..=inside.end].contains(&b'"'))
            {
                report::value(pass, *meaning, inside, Setting::Literal);
            }
        });
        index = skip(text, index, 256, |byte| byte.is_ascii_whitespace() || byte == b',');
    }
    index
}

/// Reads lines with tabs between their cells, up to `\.`, and returns where they end.
fn copied_rows(pass: &mut Pass, mut index: usize, columns: &Columns) -> usize {
    let (text, mut cells) = (pass.text, Vec::new());
    while index < text.len() && !from(text, index).starts_with(b"\\.") {
        index = rows::split(text, index, Delimiter::Byte(b'\t'), &mut cells);
        for (column, meaning) in columns {
            if let Some(cell) = cells.get(*column) {
                report::value(pass, *meaning, cell.clone(), Setting::Literal);
            }
        }
    }
    index
}

/// Shows `visit` each item of the list in brackets at `open`, and returns where the list ends.
fn list(text: &[u8], open: usize, mut visit: impl FnMut(usize, Range<usize>)) -> usize {
    let (mut index, mut start, mut number, mut depth) = (open + 1, open + 1, 0, 0_usize);
    while let Some(&byte) = text.get(index) {
        match byte {
            b'\'' | b'"' => match quoting::string(text, index, Lines::Many) {
                Some(inside) => index = inside.end + (inside.start - index) - 1,
                // What is left of a string that was cut short, or is too long to be read.
                None => return skip(text, index + 1, usize::MAX, |next| next != b'\n'),
            },
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' if depth > 0 => depth -= 1,
            b',' | b')' if depth == 0 => {
                visit(number, skip_space(text, start).min(index)..index);
                if byte == b')' {
                    return index + 1;
                }
                (start, number) = (index + 1, number + 1);
            }
            b';' => break,
            _ => {}
        }
        index += 1;
    }
    index
}

fn skip_space(text: &[u8], index: usize) -> usize {
    skip(text, index, 256, |byte| byte.is_ascii_whitespace())
}
