//! Tables: CSV and its dialects, Markdown, and what database clients print. A header names the
//! values in its column, and a name in a row names the value beside it.

use std::ops::Range;

use super::judge::Setting;
use super::name::{self, Meaning};
use super::rows::{self, Delimiter};
use super::value::{ends_line, line_end, skip_blanks};
use super::{literal, report, sql, tree};
use crate::secret::bytes::{at, before, behind, from, is_any, is_name, skip, skip_back};
use crate::secret::document::Syntax;
use crate::secret::looks;
use crate::secret::pass::Pass;

/// How far into its line a cell may start.
const LONGEST_LINE: usize = 8192;
/// How many empty lines and comments may stand between the rows of a CSV file.
const LONGEST_GAP: usize = 4;

/// Whether a name that ends at `end` may end a cell, or a string or a line.
#[inline]
pub(super) fn may_end_cell(text: &[u8], end: usize) -> bool {
    match at(text, end) {
        b' ' => is_any(at(text, end + 1), b" |\r\n\xe2") || sql::is_type(from(text, end + 1)),
        byte => is_any(byte, b"\0,;\t|\r\n\"'`*\\)]\xe2"),
    }
}

/// Reads the table around `name`, if it is in one.
pub(super) fn at_cell(pass: &mut Pass, name: &Range<usize>, meaning: Meaning) {
    let text = pass.text;
    if name.start < pass.done.table_line || pass.document.syntax == Syntax::Code {
        return;
    }
    let Some(delimiter) = delimiter_around(text, name) else { return };
    let Some(start) = start_of_line(text, name.start) else {
        pass.done.table_line = name.start + LONGEST_LINE;
        return;
    };
    // Code has many a word alone on its line, or among others in an indented list.
    let is_alone =
        text[start..name.start].iter().all(|&byte| byte == b' ') && ends_line(text, name.end);
    if is_alone && start > 3 && !rows::is_border(text, line_end(text, name.end) + 1)
        || !delimiter.may_be_in_values() && from(text, start).starts_with(b"  ")
    {
        return;
    }
    let mut cells = Vec::new();
    let next = rows::split(text, start, delimiter, &mut cells);
    pass.done.table_line = next;
    // Two cells of which the first is a number are a numbered line.
    let is_numbered = cells.first().is_some_and(|first| {
        !first.is_empty() && text[first.clone()].iter().all(u8::is_ascii_digit)
    });
    if is_numbered && cells.len() == 2 {
        return;
    }
    let Some(column) = cells.iter().position(|cell| cell.contains(&name.start)) else { return };
    if !rows::is_label(&text[cells[column].clone()]) {
        return;
    }
    let header = header_of(pass, start..next, &cells, delimiter);
    let is_value_column = |cell: &Range<usize>| tree::is_value_key(&text[cell.clone()]);
    if let Some(value) = header.iter().position(is_value_column).filter(|value| *value != column) {
        let span = cell_with_surplus(&cells, value, header.len(), delimiter);
        if let Some(span) = span {
            report::value(pass, meaning, without_backticks(text, span), Setting::Literal);
        }
    } else if start >= pass.done.table_rows
        && !is_numbered
        && is_header(text, start..next, &cells, delimiter)
    {
        pass.done.table_rows = read_columns(pass, start..next, &cells, delimiter);
    } else if let Some(span) = beside(text, &cells, column, delimiter) {
        report::value(pass, meaning, without_backticks(text, span), Setting::Code);
    }
}

/// The name of the column that `span` fills a cell of, if it does.
pub(crate) fn column_name<'t>(pass: &mut Pass<'t>, span: &Range<usize>) -> Option<&'t [u8]> {
    let text = pass.text;
    let delimiter = delimiter_around(text, span)?;
    if !pass.done.header.as_ref().is_some_and(|search| search.row.contains(&span.start)) {
        let (start, mut cells) = (start_of_line(text, span.start)?, Vec::new());
        let next = rows::split(text, start, delimiter, &mut cells);
        header_of(pass, start..next, &cells, delimiter);
    }
    let search = pass.done.header.as_ref()?;
    let column = search.cells.binary_search_by_key(&span.start, |cell| cell.start).ok()?;
    Some(&text[search.header.get(column)?.clone()])
}

fn start_of_line(text: &[u8], index: usize) -> Option<usize> {
    let window = behind(text, index, LONGEST_LINE);
    match memchr::memrchr(b'\n', window) {
        Some(end) => Some(index - window.len() + end + 1),
        None if window.len() < index => None,
        None => Some(if text.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 }),
    }
}

/// What stands on both sides of the cell that ends with `word`. A line's start or end may stand
/// for either. A cell that is alone on its line is taken to have spaces.
fn delimiter_around(text: &[u8], word: &Range<usize>) -> Option<Delimiter> {
    let is_wrapping = |byte: u8| is_any(byte, b"\"`*");
    let mut start = word.start;
    while word.start - start < 48
        && before(text, start, 1) == b' '
        && is_name(before(text, start, 2))
    {
        start = skip_back(text, start - 1, 48, is_name);
    }
    let start = skip_back(text, start, 2, is_wrapping);
    let end = skip(text, word.end, 2, is_wrapping);
    let is_space = |byte: u8| byte == b' ';
    let (left, right) = (skip_back(text, start, 256, is_space), skip(text, end, 256, is_space));
    let width = if before(text, left, 1) >= 0x80 { 3 } else { 1 };
    let on_left = Delimiter::at(text, left.wrapping_sub(width));
    let starts_line =
        left == 0 || text[left - 1] == b'\n' || behind(text, left, 3) == "\u{feff}".as_bytes();
    let ends_line = is_any(at(text, right), b"\0\r\n");
    match Delimiter::at(text, right) {
        Some(on_right) => (starts_line || on_left == Some(on_right)).then_some(on_right),
        None if ends_line && on_left.is_some() => on_left,
        None => ((starts_line || start - left >= 2) && (ends_line || right - end >= 2))
            .then_some(Delimiter::Spaces),
    }
}

/// The header above `row`: the widest line of names among the unbroken rows before it. The search
/// never goes back past the last row that was asked about.
fn header_of(
    pass: &mut Pass,
    row: Range<usize>,
    cells: &[Range<usize>],
    delimiter: Delimiter,
) -> Vec<Range<usize>> {
    let text = pass.text;
    let search = pass.done.header.get_or_insert_default();
    let (mut header, mut above, mut start) = (Vec::new(), Vec::new(), row.start);
    while start > search.row.start
        && let Some(line) = start_of_line(text, start - 1).filter(|line| *line < start)
    {
        start = line;
        if rows::is_border(text, line) {
            continue;
        }
        rows::split(&text[..row.start], line, delimiter, &mut above);
        if above.len() < 2 {
            break;
        }
        if line <= search.row.start && !search.header.is_empty() {
            header = std::mem::take(&mut search.header);
        } else if (header.len()..=cells.len()).contains(&above.len()) && are_labels(text, &above) {
            header.clone_from(&above);
        }
    }
    (search.row, search.cells) = (row, cells.to_vec());
    search.header.clone_from(&header);
    header
}

fn are_labels(text: &[u8], cells: &[Range<usize>]) -> bool {
    cells.iter().all(|cell| rows::is_label(&text[cell.clone()]))
}

/// Whether a line is the header of the lines below it, and not a row or a list in code.
fn is_header(
    text: &[u8],
    line: Range<usize>,
    cells: &[Range<usize>],
    delimiter: Delimiter,
) -> bool {
    let is_open = !delimiter.may_be_in_values()
        && cells.last().is_some_and(Range::is_empty)
        && cells
            .iter()
            .any(|cell| before(text, cell.start, 1) == b' ' || before(text, cell.start, 2) == b' ');
    if is_open || !are_labels(text, cells) {
        return false;
    }
    if rows::is_border(text, line.end) {
        return true;
    }
    let is_value = |cell: &Range<usize>| {
        let cell = &text[cell.clone()];
        looks::is_random(cell) && !cell.contains(&b' ') && !cell.contains(&b'_')
            || literal::is_passphrase(cell) && !cell.contains(&b' ')
    };
    match cells {
        [_] => line.start <= 3,
        [_, second] => !is_value(second),
        // A drawn table has a border under its header.
        [first, ..] => !first.is_empty() || !delimiter.may_be_in_values(),
        [] => false,
    }
}

/// Reports the cells under each telling name of the header. Returns where the table ends.
fn read_columns(
    pass: &mut Pass,
    line: Range<usize>,
    header: &[Range<usize>],
    delimiter: Delimiter,
) -> usize {
    let text = pass.text;
    let meaning = |cell: &Range<usize>| {
        let cell = &text[cell.clone()];
        let is_short = cell.iter().filter(|&&byte| byte == b' ').count() < 4;
        name::meaning(cell).filter(|meaning| is_short && *meaning <= Meaning::Key)
    };
    let columns: Vec<_> = header
        .iter()
        .enumerate()
        .filter_map(|(column, cell)| Some((column, meaning(cell)?)))
        .take(16)
        .collect();
    // Without a border, words with spaces between them are as likely a list in code or a help text.
    let is_tight = delimiter != Delimiter::Spaces
        && header.iter().all(|cell| before(text, cell.start, 1) != b' ');
    let has_border = header.len() > 1 && rows::is_border(text, line.end);
    let mut setting = if is_tight || has_border { Setting::Literal } else { Setting::Code };
    let shortest = 3.max(header.len() / 2 + 1);
    let (mut start, mut cells, mut has_rows) = (line.end, Vec::new(), false);
    // A line with digits may be a row that was taken for a header, and that mistake must not spread.
    let may_have_gaps = is_tight
        && !has_border
        && (line.start <= 3 || !looks::has_digit(&text[line.start..line.end.min(text.len())]));
    // How many lines in a row have been empty or comments.
    let mut gap = 0;
    while start < text.len() && !columns.is_empty() {
        let next = rows::split(text, start, delimiter, &mut cells);
        let is_row = match delimiter {
            Delimiter::Spaces => !cells.is_empty(),
            _ if delimiter.may_be_in_values() && cells.len() > header.len() => true,
            // Some programs leave out the empty cells at the end of a row.
            _ if is_tight && (shortest..header.len()).contains(&cells.len()) => true,
            _ => cells.len() == header.len() || has_rows && cells.len() > 1,
        };
        let is_gap = is_any(text[start], b"\r\n#") && cells.len() != header.len();
        if is_gap && may_have_gaps && gap < LONGEST_GAP {
            (start, gap) = (next, gap + 1);
            continue;
        }
        if std::mem::take(&mut gap) > 0 {
            // Anything may follow a table, so only a row that is just like the others goes on with it.
            let is_name = |cell: &Range<usize>| is_column_name(&text[cell.clone()]);
            if cells.len() != header.len() || cells.iter().any(is_name) {
                break;
            }
            if pass.document.syntax != Syntax::Data {
                setting = Setting::Code;
            }
        }
        if rows::is_border(text, start) || from(text, start).starts_with(b"@@") {
            start = next;
            continue;
        }
        // Another table may follow without a gap.
        if !is_row || has_rows && cells.len() > 1 && is_next_header(text, next, &cells) {
            break;
        }
        has_rows = true;
        for &(column, meaning) in &columns {
            let span = if delimiter == Delimiter::Spaces && cells.len() != header.len() {
                aligned_cell(text, start, &cells, line.start, &header[column])
            } else {
                cell_with_surplus(&cells, column, header.len(), delimiter)
            };
            if let Some(span) = span {
                report::value(pass, meaning, without_backticks(text, span), setting);
            }
        }
        start = next;
    }
    start
}

/// Whether a row is names with a credential's among them, above a border.
fn is_next_header(text: &[u8], next: usize, cells: &[Range<usize>]) -> bool {
    rows::is_border(text, next)
        && are_labels(text, cells)
        && !cells.iter().any(|cell| looks::has_digit(&text[cell.clone()]))
        && cells.iter().any(|cell| {
            literal::is_stock(&text[cell.clone()]) && name::has_meaning(&text[cell.clone()])
        })
        && at(text, skip_blanks(text, line_end(text, next)) + 1) > b' '
}

fn is_column_name(cell: &[u8]) -> bool {
    rows::is_label(cell) && !looks::has_digit(cell) && name::has_meaning(cell)
}

/// A row with more cells than its header has delimiters inside a value. Whichever value that is,
/// the column's own lies within its cell and as many more.
fn cell_with_surplus(
    cells: &[Range<usize>],
    column: usize,
    columns: usize,
    delimiter: Delimiter,
) -> Option<Range<usize>> {
    let surplus =
        if delimiter.may_be_in_values() { cells.len().saturating_sub(columns) } else { 0 };
    let (first, last) = (cells.get(column)?, cells.get(column + surplus)?);
    Some(first.start..last.end)
}

/// The text under a header's cell, in a row where spaces do not tell the cells apart.
fn aligned_cell(
    text: &[u8],
    row: usize,
    cells: &[Range<usize>],
    header: usize,
    name: &Range<usize>,
) -> Option<Range<usize>> {
    let is_character = |index: &usize| text[*index] & 0xc0 != 0x80;
    let in_row = |place: usize| {
        let column = (header..place).filter(is_character).count();
        (row..cells.last()?.end).filter(is_character).nth(column)
    };
    if row + LONGEST_LINE < cells.last()?.end || name.start - header > 512 {
        return None;
    }
    let (left, right) = (in_row(name.start)?, in_row(name.end).unwrap_or(usize::MAX));
    let cell = cells.iter().find(|cell| cell.end > left && cell.start < right)?;
    // One space may be all that parts it from its neighbour.
    if cell.start < left && text[left - 1] == b' ' {
        return Some(left..cell.end);
    }
    Some(cell.clone())
}

/// The value in a row of only a name and a value.
fn beside(
    text: &[u8],
    cells: &[Range<usize>],
    column: usize,
    delimiter: Delimiter,
) -> Option<Range<usize>> {
    let is_bordered = usize::from(cells[0].is_empty());
    let values =
        cells.get(column + 1..cells.len() - is_bordered).filter(|_| column == is_bordered)?;
    let span = values.first()?.start..values.last()?.end;
    let is_one = values.len() == 1
        || delimiter == Delimiter::Byte(b'|') && !text[span.clone()].contains(&b' ');
    is_one.then_some(span)
}

fn without_backticks(text: &[u8], span: Range<usize>) -> Range<usize> {
    match text[span.clone()] {
        [b'`', _, .., b'`'] => span.start + 1..span.end - 1,
        _ => span,
    }
}
