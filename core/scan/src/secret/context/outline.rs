//! Reads JSON, YAML, HCL and the attributes of tags inside a text, so that `tree` can name their
//! values. Only the surroundings of a name are read, and only if they may hold its value.

use std::ops::Range;

use super::judge::Setting;
use super::name::{self, Meaning};
use super::parser::{self, Place};
use super::value::{ends_line, line_start, skip_blanks, skip_quote};
use super::{report, tree};
use crate::secret::bytes::{
    ahead, at, before, behind, from, is_any, is_name, is_quote, skip, skip_back, starts_with,
};
use crate::secret::document::Syntax;
use crate::secret::pass::Pass;
use tree::Node;

/// How far from its name a value may start.
const NEARBY: usize = 512;

/// Reads the tree around `name`, if the name stands where its value would be elsewhere.
pub(super) fn at_name(pass: &mut Pass, name: &Range<usize>) {
    let text = pass.text;
    if name.start < pass.done.tree {
        return;
    }
    let after = skip_blanks(text, skip_quote(text, name.end));
    let opens_map = at(text, after) == b'{'
        || is_any(at(text, after), b":=")
            && (at(text, skip_blanks(text, after + 1)) == b'{' || ends_line(text, after + 1));
    if opens_map {
        // Terraform's `variable "name" {` has its value under `default`.
        let is_variable = at(text, after) == b'{' && is_quote(at(text, name.end));
        let inside = ahead(text, after, NEARBY);
        let inside = &inside[..memchr::memchr(b'}', inside).unwrap_or(inside.len())];
        if name.start >= pass.done.map && (is_variable || has_value_key(inside)) {
            // The map's own members are all that is needed, and a value may run on past them.
            pass.done.map = after + inside.len();
            let start = name.start - usize::from(is_quote(at(text, name.end)) && name.start > 0);
            let start = line_start(text, start).filter(|line| start - line < 64).unwrap_or(start);
            read(pass, start..text.len().min(pass.done.map + NEARBY / 2));
        }
        return;
    }
    // The name may be the end of a path or of a few words.
    let first = skip_back(text, name.start, 128, |byte| is_name(byte) || is_any(byte, b"/#"));
    let words = skip_back(text, first, 48, |byte| is_name(byte) || byte == b' ');
    let is_quoted = is_quote(before(text, words, 1));
    if !is_quoted && !ends_line(text, name.end) && !is_any(at(text, after), b",}")
        || is_any(at(text, after), b":=")
    {
        return;
    }
    let start = if is_quoted { words - 1 } else { skip_blanks(text, words) };
    let gap = skip_back(text, start, 64, |byte| byte.is_ascii_whitespace());
    let is_option = from(text, first).starts_with(b"--");
    let is_kind = [&b"Secret"[..], b"SecretList"].contains(&&text[name.clone()])
        && behind(text, gap, 6).windows(4).any(|four| four == b"kind");
    let key_end = skip_back(text, gap.saturating_sub(1), 4, |byte| is_quote(byte) || byte == b' ');
    let key = &text[skip_back(text, key_end, 32, is_name)..key_end];
    let is_member =
        is_any(before(text, gap, 1), b":=") && (is_quoted || pass.document.syntax != Syntax::Code);
    let is_named = is_member && tree::is_naming_key(key);
    let is_element = is_quoted && is_any(before(text, gap, 1), b"[,");
    if is_kind
        || (is_named || is_element)
            && is_quoted
            && has_rows(ahead(text, after, 2 * NEARBY), is_element)
    {
        pass.done.tree = usize::MAX;
        read(pass, 0..text.len());
    } else if is_option && (is_element || at(text, start) == b'-')
        || is_member && tree::is_field_key(key)
        || is_named
            && has_value_key(
                &text[name.start.saturating_sub(NEARBY)..text.len().min(after + NEARBY)],
            )
    {
        read_around(pass, name.start);
    }
}

/// Reads the list or map that a name such as `api_keys` opens.
pub(super) fn at_collection(pass: &mut Pass, name: &Range<usize>) {
    let text = pass.text;
    let operator = skip_blanks(text, skip_quote(text, name.end));
    let opens =
        is_any(at(text, skip_blanks(text, operator + 1)), b"[{") || ends_line(text, operator + 1);
    if is_any(at(text, operator), b":=") && opens && name.start >= pass.done.collection {
        let start = name.start - usize::from(is_quote(before(text, name.start, 1)));
        let start = line_start(text, start).filter(|line| start - line < 64).unwrap_or(start);
        pass.done.collection = operator + NEARBY;
        read(pass, start..text.len().min(operator + 4 * NEARBY));
    }
}

/// Whether `value` stands in the text as a key.
fn has_value_key(text: &[u8]) -> bool {
    memchr::memchr2_iter(b'v', b'V', text).any(|start| {
        let end = start + if starts_with(from(text, start), "value") { 5 } else { 3 };
        starts_with(from(text, start), "val")
            && is_any(at(text, skip_blanks(text, skip_quote(text, end))), b":=")
    })
}

/// Whether rows follow the list that the text starts in: as its siblings, or in a list of lists.
fn has_rows(text: &[u8], may_be_siblings: bool) -> bool {
    let is_gap = |byte: u8| byte.is_ascii_whitespace() || byte == b',';
    let Some(close) = memchr::memchr(b']', text) else { return false };
    let rest = ahead(text, close + 1, 256);
    let Some(open) = memchr::memchr(b'[', rest) else { return false };
    may_be_siblings && skip(rest, 0, 64, is_gap) == open
        || at(rest, skip(rest, open + 1, 64, is_gap)) == b'['
}

pub(super) fn read_around(pass: &mut Pass, index: usize) {
    let text = pass.text;
    if index < pass.done.tree {
        return;
    }
    // Reading has to start outside a string: at a line, or where an object of JSON opens.
    let is_start = |&place: &usize| {
        place == 0
            || text[place - 1] == b'\n'
            || matches!(from(text, place), [b'{', b'"', letter, ..] if letter.is_ascii_alphabetic())
    };
    let start = (index.saturating_sub(2 * NEARBY)..index).find(is_start);
    let start = start
        .unwrap_or_else(|| skip_back(text, index, 128, |byte| !is_quote(byte)).saturating_sub(1));
    pass.done.tree = index + 2 * NEARBY;
    read(pass, start..text.len().min(index + 4 * NEARBY));
}

fn read(pass: &mut Pass, window: Range<usize>) {
    let text = pass.string;
    let mut found = |value: Place, name: &str| {
        let meaning = name::meaning(name.as_bytes()).filter(|meaning| *meaning <= Meaning::Key);
        if let (Some(meaning), Some(span)) = (meaning, value.span()) {
            let setting = if value.is_literal() { Setting::Literal } else { Setting::Code };
            report::value(pass, meaning, span, setting);
        }
    };
    parser::parse(text, window, &mut |place| {
        if place.text().is_none() {
            tree::named_values(place, &mut found);
        } else if let Some(key) = place.key().or_else(|| place.parent()?.key())
            && tree::is_vague(key)
            && let Some(name) = tree::name_of(place, key).filter(|name| *name != key)
        {
            found(place, name);
        } else if let Some(name) = place.parent().and_then(Node::key)
            && name::is_plural_of_secret(name.as_bytes())
            && !place.key().is_some_and(|key| name::is_identifier(key.as_bytes()))
        {
            found(place, name);
        }
    });
}
