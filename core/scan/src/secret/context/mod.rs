//! Secrets with no shape of their own, known by the name that they are given.
//!
//! `name` says what a name means. Then each reader tries to find its value: `assignment` directly
//! behind it, `table`, `sql` and `markup` in its column, `outline` elsewhere in its tree, `form` in a
//! browser's field. `judge` decides whether what they found is a secret.

pub(super) mod assignment;
mod code;
pub(super) mod command;
pub(super) mod file;
mod form;
pub(super) mod hash;
pub(super) mod header;
mod inline;
mod judge;
pub(super) mod label;
mod line;
mod link;
mod literal;
mod markup;
pub(super) mod name;
mod outline;
mod parser;
pub(super) mod private_key;
mod quoting;
mod report;
mod rows;
mod sql;
mod surroundings;
pub(super) mod table;
pub mod tree;
pub(super) mod url;
mod value;

use self::judge::Setting;
use self::link::Link;
use self::name::Meaning;
use super::bytes::{self, at, before, from, is_any, is_name, skip, skip_back};
use super::looks;
use super::pass::Pass;
use super::views::{self, Layer, View};

/// Reads the values of the name around a cue. If the name is inside a string of JSON, that string
/// is returned instead, to be read as a text of its own.
#[inline]
pub(super) fn at_name(pass: &mut Pass, cue: usize) -> Option<View> {
    let text = pass.text;
    if cue < pass.done.name || name::is_other_word(from(text, cue)) {
        return None;
    }
    pass.seen.name = true;
    let end = skip(text, cue, 64, |byte| is_name(byte) || is_any(byte, b"\xC3\xB1"));
    pass.done.name = end;
    file::in_diff(pass, end);
    // Most cues are words in prose or code, and stop here.
    let link = link::after_name(text, end);
    let stands_apart = table::may_end_cell(text, end) || before(text, cue, 1) == b'"';
    let ends_element = markup::ends_element(text, end);
    let goes_on_below = link::goes_on_below(text, end);
    if link.is_none() && !stands_apart && !ends_element && !goes_on_below {
        return None;
    }
    let start = skip_back(text, cue, 64, is_name);
    let name = start + bytes::escape_tail(text, start).min(cue - start)..end;
    // Without a value behind it, only a name that is more than `key` is worth a search.
    let is_bare_key = name.len() <= 4 && text[cue] == b'k' && before(text, start, 1) != b' ';
    if is_bare_key && link.is_none() {
        return None;
    }
    let meaning = name::meaning_at(text, &name)?;
    if meaning == Meaning::Key && name::is_plural_of_secret(&text[name.clone()]) {
        note_line_prefix(pass, cue);
        outline::at_collection(pass, &name);
        assignment::joined_by_commas(pass, &name);
    }
    if meaning <= Meaning::Token {
        if stands_apart || link.is_some_and(|(link, _)| link != Link::Space) {
            let is_pair = matches!(link, Some((Link::Tight, _)));
            if let Some(string) = string_around(pass, cue, is_pair) {
                return Some(string);
            }
        }
        note_line_prefix(pass, cue);
        form::field(pass, &name, meaning);
        sql::at_column(pass, &name);
        command::typed_password(pass, &name);
        command::piped_password(pass, &name);
        if ends_element {
            markup::at_name(pass, &name, meaning);
        }
        outline::at_name(pass, &name);
        if let Some((_, value)) = link
            && bytes::starts_with(from(text, value), "true")
            && tree::is_secret_flag(&text[name.clone()])
        {
            outline::read_around(pass, name.start);
        }
    }
    if stands_apart && meaning <= Meaning::Key {
        table::at_cell(pass, &name, meaning);
    }
    if let Some((link, start)) = link {
        assignment::read(pass, name, meaning, link, start);
    }
    None
}

/// Looks around a word such as `SecureString`, which marks a value without naming it.
pub(super) fn at_marker(pass: &mut Pass, cue: usize) {
    let text = pass.text;
    let is_letter = |byte: u8| byte.is_ascii_alphabetic();
    let word = skip_back(text, cue, 8, is_letter)..skip(text, cue, 16, is_letter);
    if tree::is_marker(text, &word) {
        note_line_prefix(pass, cue);
        outline::read_around(pass, word.start);
        command::secure_string(pass, &word);
    }
}

/// The JSON string around a name, if the name cannot be read as well in place.
fn string_around(pass: &mut Pass, cue: usize, is_pair: bool) -> Option<View> {
    if cue < pass.done.json_string || !pass.layers.allows(Layer::JsonString) {
        return None;
    }
    let string = View::around_string(pass.text, cue, &mut pass.done.json_string)?;
    if !is_pair && memchr::memchr(b'\\', &pass.text[string.window()]).is_none() {
        return None;
    }
    pass.done.name = pass.done.name.max(string.end());
    Some(string)
}

/// Asks for another pass over the lines around `index` without their prefixes, if its line has one.
fn note_line_prefix(pass: &mut Pass, index: usize) {
    let noted = pass.seen.prefixed_lines.last().map_or(0, |run| run.end);
    if index < noted && pass.seen.diff.is_some() {
        return;
    }
    let text = pass.text;
    let Some(start) = value::line_start(text, index) else { return };
    let content = start + views::prefix_length(&text[start..index]);
    if content == start && !is_any(at(text, start), b" +-<>") {
        return;
    }
    // A name inside a call reads the same with and without the prefix.
    if text[content..index].contains(&b'(') && !sql::is_statement(&text[content..index]) {
        return;
    }
    if views::is_diff_line(from(text, content)) {
        pass.seen.diff = Some(true);
    } else if pass.seen.diff.is_none() && (content > start || at(text, content) == b' ') {
        pass.seen.diff = Some(views::is_diff(text));
    }
    if pass.seen.diff == Some(true) {
        pass.seen.prefixed_lines = Vec::from_iter(Some(0..text.len()));
    } else if content > start && index >= noted {
        pass.seen.prefixed_lines.push(views::prefixed_lines_around(text, start.max(noted), noted));
    }
}

/// Whether a text that is too short for the prefilter is a credential's name, such as `token`.
#[inline]
pub(super) fn is_short_name(text: &[u8]) -> bool {
    matches!(at(text, 0) | 0x20, b'p' | b's' | b't' | b'a' | b'-') && name::has_meaning(text)
}

/// Whether a name that the user chose suggests that its generated value is a credential.
pub(super) fn names_credential(name: &[u8], value: &[u8]) -> bool {
    let is_named = name::meaning(name).is_some() || name::is_hint(name);
    is_named
        && looks::is_generated(value)
        && judge::is_secret(Meaning::Secret, value, Setting::Literal)
}
