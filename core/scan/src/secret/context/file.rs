//! Files that are a secret by their name, such as `.pgpass` and `secrets/db_password.txt`.

use std::ops::Range;

use super::judge::Setting;
use super::name::{self, Meaning};
use super::report;
use super::value::line_start;
use crate::secret::bytes::{ahead, at, before, from, is_any, is_name, is_one_of, skip};
use crate::secret::document::{Document, Syntax};
use crate::secret::pass::Pass;
use crate::secret::views;

/// A longer file holds more than one value.
const LONGEST_FILE: usize = 4096;

pub(crate) fn secret_file(pass: &mut Pass) {
    let (text, file) = (pass.text, pass.document.name);
    let is_pgpass = is_pgpass(file);
    if !is_pgpass && text.len() > LONGEST_FILE {
        return;
    }
    let Some(meaning) = meaning(pass.document) else { return };
    // A line that names the file is a heading or a message of the server's.
    let is_content = |line: &Range<usize>| {
        let line = &text[line.clone()];
        !line.is_empty()
            && line != b"---"
            && !line.starts_with(b"# ")
            && memchr::memmem::find(line, file.as_bytes()).is_none()
    };
    let mut lines = lines(text).filter(is_content);
    if is_pgpass {
        for password in lines.filter_map(|line| last_field(text, line)) {
            report::value(pass, meaning, password, Setting::Literal);
        }
    } else if let (Some(line), None) = (lines.next(), lines.next()) {
        let value = &text[line.clone()];
        let is_numbered = value[0] == b'1' && views::prefix_length(value) > 0;
        if is_numbered && pass.layers.allows(views::Layer::LinePrefixes(None)) {
            pass.seen.prefixed_lines = Vec::from_iter(Some(0..text.len()));
        } else if pass.hits.iter().all(|hit| hit.span.end != line.end) && !pass.seen.nul {
            report::value(pass, meaning, line, Setting::Literal);
        }
    }
}

/// Reads the first hunk of a diff, if the name that ends at `end` is in its header's path.
#[inline]
pub(super) fn in_diff(pass: &mut Pass, end: usize) {
    let end = skip(pass.text, end, 64, |byte| is_name(byte) || byte == b'/');
    if let [b'\n', b'@' | b'+', b'@' | b'+', ..] = from(pass.text, end) {
        hunk(pass, end);
    }
}

#[cold]
fn hunk(pass: &mut Pass, path_end: usize) {
    let text = pass.text;
    let header = line_start(text, path_end).and_then(|start| pass.string.get(start..path_end));
    let Some(path) = header.and_then(|it| it.strip_prefix("+++ ").or(it.strip_prefix("--- ")))
    else {
        return;
    };
    let document = Document::named(path);
    let Some(meaning) = meaning(document) else { return };
    pass.done.name = path_end;
    let rest = ahead(text, path_end + 1, LONGEST_FILE);
    let is_header = |line: &Range<usize>| rest[line.clone()].starts_with(b"+++ ");
    let mut lines = lines(rest).peekable();
    lines.next_if(is_header);
    if !lines.next().is_some_and(|line| rest[line].starts_with(b"@@ -")) {
        return;
    }
    // Trimming has taken the mark of an unchanged line.
    let is_in_hunk = |line: &Range<usize>| {
        is_any(at(rest, line.start), b"+-\\") && !rest[line.clone()].starts_with(b"--- ")
            || before(rest, line.start, 1) == b' '
    };
    let contents = lines.take_while(is_in_hunk).filter_map(|line| {
        let is_changed = before(rest, line.start, 1) == b'\n';
        let start = line.start + usize::from(is_changed);
        let is_remark = is_changed && rest[line.start] == b'\\';
        (start < line.end && !is_remark).then_some(path_end + 1 + start..path_end + 1 + line.end)
    });
    let mut values: Vec<_> = contents.collect();
    if is_pgpass(document.name) {
        values = values.into_iter().filter_map(|line| last_field(text, line)).collect();
    } else if values.len() > 2 {
        // More than an old and a new value.
        return;
    }
    for value in values {
        report::value(pass, meaning, value, Setting::Literal);
    }
}

fn is_pgpass(file: &str) -> bool {
    matches!(file, ".pgpass" | "pgpass" | "pgpass.conf")
}

fn meaning(Document { name: file, folder, syntax, .. }: Document) -> Option<Meaning> {
    if is_pgpass(file) {
        return Some(Meaning::Password);
    }
    if syntax != Syntax::Unknown {
        return None;
    }
    let stem = match file.rsplit_once('.') {
        None | Some(("", _)) => file,
        Some((stem, "txt")) => stem,
        Some((_, "key" | "secret" | "token" | "pass" | "password" | "pwd")) => file,
        Some(_) => return None,
    };
    let by_folder = is_one_of(folder.as_bytes(), "secrets .secrets").then_some(Meaning::Token);
    let by_name = name::meaning(stem.as_bytes()).filter(|meaning| *meaning <= Meaning::Key);
    by_name.into_iter().chain(by_folder).min()
}

/// Each line without the white space around it.
fn lines(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut next = if text.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
    text[next..].split(|&byte| byte == b'\n').map(move |line| {
        let start = next + line.len() - line.trim_ascii_start().len();
        next += line.len() + 1;
        start..start + line.trim_ascii().len()
    })
}

/// The password in `host:port:database:user:password`, where a backslash escapes a colon.
fn last_field(text: &[u8], line: Range<usize>) -> Option<Range<usize>> {
    // It is counted from the port, since a line number may come first.
    let (mut fields, mut start, mut index) = (Vec::new(), line.start, line.start);
    while index < line.end && fields.len() < 6 {
        if text[index] == b':' {
            fields.push(start..index);
            start = index + 1;
        }
        index += if text[index] == b'\\' { 2 } else { 1 };
    }
    let is_port = |field: &Range<usize>| {
        text[field.clone()].iter().all(|&byte| byte.is_ascii_digit() || is_any(byte, b"*"))
    };
    let port = 1 + fields.iter().skip(1).position(is_port)?;
    Some(fields.get(port + 2)?.end + 1..line.end)
}
