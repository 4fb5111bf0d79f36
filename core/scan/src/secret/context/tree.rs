//! Finds a value's name by the structure of the tree that it is in. The same rules serve a
//! message's own JSON, and JSON, YAML or HCL inside a text.

use std::ops::Range;

use super::name::{self, Meaning};
use crate::secret::bytes::{at, ends_with, from, is_any, is_one_of, skip, skip_back, starts_with};
use crate::secret::looks;

/// A value in a tree: a string, a number, a list or a map.
pub trait Node<'t>: Copy {
    /// Its key, if it is a member of a map.
    fn key(self) -> Option<&'t str>;
    /// A string's text, or how a number or a truth value is written.
    fn text(self) -> Option<&'t str>;
    /// The list or map that holds it.
    fn parent(self) -> Option<Self>;
    /// The elements of a list, or the values of a map.
    fn children(self) -> impl Iterator<Item = Self> + Clone;
}

const LONGEST_NAME: usize = 256;
/// How many members of a map are searched for a name.
const MEMBERS_READ: usize = 16;
/// The name given to a value that its tree marks as a secret.
const MARKED: &str = "password";

/// What the tree calls a value whose key, or whose list's key, is `key`. That is the key itself,
/// unless it only points to a name nearby: `{"name": "DB_PASSWORD", "value": …}`,
/// `{"db_password": {"value": …}}`, `{"card": {"number": …}}`.
#[inline]
pub fn name_of<'t>(value: impl Node<'t>, key: &'t str) -> Option<&'t str> {
    // Every element of a list has its key, so reading all of a huge one would be quadratic.
    if key.len() > LONGEST_NAME {
        return None;
    }
    if is_vague(key)
        && let Some(name) = name_nearby(value, key)
    {
        return Some(name);
    }
    Some(key)
}

/// Whether a key may only point to a name nearby.
#[inline]
pub fn is_vague(key: &str) -> bool {
    matches!(key.bytes().last(), Some(b'e' | b'E' | b's' | b'r' | b'l' | b't'))
        && (is_value_key(key.as_bytes()) || matches!(key, "default" | "number" | "Number"))
}

pub(super) fn is_value_key(key: &[u8]) -> bool {
    ends_with(key, "value") || ends_with(key, "values") || key == b"val"
}

/// Whether the value under `key` may be the name of a value beside it.
pub(super) fn is_naming_key(key: &[u8]) -> bool {
    let endings =
        ["name", "key", "variable", "field", "label", "setting", "parameter", "path", "type"];
    key == b"id" || endings.iter().any(|ending| ends_with(key, ending))
}

/// Whether the value under `key` tells a browser's tool which field to type into.
pub(super) fn is_field_key(key: &[u8]) -> bool {
    matches!(key, b"element" | b"selector" | b"locator")
}

/// The name under which to judge a text that is typed into a field known only by a snapshot's id or
/// number, as in `{"uid": "1_5", "value": …}`. Any such field may be a password's.
pub fn typed_name<'t>(value: impl Node<'t>) -> Option<&'static str> {
    if !matches!(value.key(), Some("text" | "value")) {
        return None;
    }
    let mut members = value.parent()?.children().take(MEMBERS_READ);
    let is_described =
        |key: &str| matches!(key, "element" | "name" | "label" | "selector" | "locator");
    if members.clone().filter_map(Node::key).any(is_described) {
        return None;
    }
    let is_field_id = |id: &str| {
        id.len() <= 12 && id.bytes().all(|byte| byte.is_ascii_digit() || is_any(byte, b"_-@efs"))
    };
    members
        .any(|member| {
            matches!(member.key(), Some("uid" | "ref" | "target" | "index" | "element_id"))
                && member.text().is_some_and(is_field_id)
        })
        .then_some("secret")
}

/// Whether a JSON number, as it was written, could be a secret under any name.
#[inline]
pub fn may_be_secret_number(number: &str) -> bool {
    number.len() >= 4 && number.bytes().all(|byte| byte.is_ascii_digit())
}

#[cold]
fn name_nearby<'t>(value: impl Node<'t>, key: &str) -> Option<&'t str> {
    let is_telling =
        |name: &str| name::has_meaning(name.as_bytes()) || name::announces_card(name.as_bytes());
    if is_telling(key) {
        return None;
    }
    let map = if value.key().is_some() { value.parent()? } else { value.parent()?.parent()? };
    let members = map.children().take(MEMBERS_READ);
    let naming = members.clone().filter(|member| {
        member
            .key()
            .is_some_and(|key| is_naming_key(key.as_bytes()) && !ends_with(key.as_bytes(), "type"))
    });
    let own_name = map.key().or_else(|| map.parent()?.key());
    let names = naming.filter_map(Node::text).chain(own_name);
    let mut names = names.filter(|name| name.len() <= LONGEST_NAME);
    if key.eq_ignore_ascii_case("number") {
        let endings = ["card", "cards", "cc"];
        return names.find(|name| {
            is_telling(name) && endings.iter().any(|end| ends_with(name.as_bytes(), end))
        });
    }
    if members.clone().any(marks_secret) {
        return Some(MARKED);
    }
    let strongest = names
        .clone()
        .filter(|name| is_telling(name))
        .min_by_key(|name| name::meaning(name.as_bytes()));
    // A vendor's name tells only together with the shape of the value.
    strongest.or(names.next().filter(|name| !ends_with(name.as_bytes(), "id")))
}

/// `"Type": "SecureString"`, `"type": "password"` and `"sensitive": true`.
fn marks_secret<'t>(member: impl Node<'t>) -> bool {
    let (Some(key), Some(text)) = (member.key(), member.text()) else { return false };
    if key.eq_ignore_ascii_case("type") {
        return is_one_of(text.as_bytes(), "securestring password secret concealed");
    }
    text.eq_ignore_ascii_case("true") && is_secret_flag(key.as_bytes())
}

/// Whether `true` under this key marks a value beside it as a secret.
pub(super) fn is_secret_flag(key: &[u8]) -> bool {
    is_one_of(key, "sensitive secret issecret is_secret secured")
}

/// Whether `word` in a text may be one of the marks that [`marks_secret`] knows.
pub(super) fn is_marker(text: &[u8], word: &Range<usize>) -> bool {
    let next = skip(text, word.end, 8, |byte| is_any(byte, b"\"\\ :="));
    let is_set = || at(text, word.end) != b'_' && starts_with(from(text, next), "true");
    match text[word.clone()].len() {
        12 => starts_with(&text[word.clone()], "securestring"),
        9 if starts_with(&text[word.clone()], "concealed") => {
            let key_end = skip_back(text, word.start, 8, |byte| is_any(byte, b"\"'\\ :="));
            ends_with(&text[..key_end], "type")
        }
        7 | 9 => is_set(),
        _ => false,
    }
}

/// Whether a string is one of those that [`named_values`] goes by. If so, that is to be called on
/// the three containers around it.
pub fn may_name_others<'t>(string: impl Node<'t>) -> bool {
    let text = string.text().unwrap_or_default();
    match string.key() {
        None | Some("name") => is_telling(text),
        Some("kind") => text.starts_with("Secret"),
        Some(key) => is_field_key(key.as_bytes()),
    }
}

/// Shows `visit` each value under `container` whose name stands where [`name_of`] does not look:
/// in the element before it, in a table's header, or in what kind of object it belongs to.
///
/// The cost is linear in the container's children and grandchildren.
pub fn named_values<'t, N: Node<'t>>(container: N, visit: &mut dyn FnMut(N, &'t str)) {
    let Some(first) = container.children().next() else { return };
    if first.key().is_none() {
        options(container, visit);
        rows(first, container.children().skip(1), visit);
    }
    let members = container.children().take(MEMBERS_READ);
    for member in members.clone() {
        match (member.key().unwrap_or_default(), member.text()) {
            ("kind", Some("Secret")) => secret_data(container, visit),
            ("kind", Some("SecretList")) => {
                let lists = members.clone().filter(|list| list.key() == Some("items"));
                lists.flat_map(Node::children).for_each(|item| secret_data(item, visit));
            }
            (key, Some(field)) if is_field_key(key.as_bytes()) => {
                let Some(name) = name::mentioned_in(field) else { continue };
                let typed =
                    members.clone().filter(|typed| matches!(typed.key(), Some("text" | "value")));
                typed.for_each(|typed| visit(typed, name));
            }
            (
                "columns" | "Columns" | "cols" | "column_names" | "columnNames" | "header"
                | "headers" | "fields" | "keys",
                None,
            ) => {
                for list in members.clone().filter(|list| list.key() != member.key()) {
                    rows(member, list.children(), visit);
                }
            }
            _ => {}
        }
    }
}

/// `["--api-key", "…"]`, and a pair such as `["password", "…"]`.
fn options<'t, N: Node<'t>>(list: N, visit: &mut dyn FnMut(N, &'t str)) {
    let is_pair = list.children().nth(2).is_none();
    for (name, value) in list.children().zip(list.children().skip(1)) {
        let (Some(name), Some(text)) = (name.text(), value.text()) else { continue };
        let is_option =
            name.starts_with("--") && !name.starts_with("--no-") && !text.starts_with("--");
        let is_plain = name.len() <= 64 && !name.contains(['=', ' ']);
        if is_plain
            && (is_option || is_pair && text.len() >= 12 && looks::is_random(text.as_bytes()))
            && is_telling(name)
        {
            visit(value, name);
        }
    }
}

fn is_telling(name: &str) -> bool {
    name.len() <= 64
        && name::may_have_meaning(name.as_bytes())
        && name::meaning(name.as_bytes()).is_some_and(|meaning| meaning <= Meaning::Key)
}

/// The cells under each telling name of `header`, in rows that are lists as long as it.
fn rows<'t, N: Node<'t>>(
    header: N,
    rows: impl Iterator<Item = N>,
    visit: &mut dyn FnMut(N, &'t str),
) {
    let name_of_column = |column: N| {
        let named =
            || column.children().take(MEMBERS_READ).find(|member| member.key() == Some("name"));
        column.text().filter(|_| column.key().is_none()).or_else(|| named()?.text())
    };
    let (mut columns, mut width) = (Vec::new(), 0);
    for column in header.children() {
        let Some(name) = name_of_column(column) else { return };
        // In a list of pairs, the first is no header.
        if width == 1
            && name.len() >= 12
            && !name.contains(['_', ' '])
            && looks::is_random(name.as_bytes())
        {
            return;
        }
        if is_telling(name) {
            columns.push((width, name));
        }
        width += 1;
    }
    if columns.is_empty() {
        return;
    }
    for row in rows.filter(|row| row.children().take(width + 1).count() == width) {
        let mut columns = columns.iter().peekable();
        for (number, cell) in row.children().enumerate() {
            if let Some((_, name)) = columns.next_if(|(column, _)| *column == number)
                && cell.key().is_none()
            {
                visit(cell, name);
            }
        }
    }
}

/// Every value of a Kubernetes `Secret`.
fn secret_data<'t, N: Node<'t>>(object: N, visit: &mut dyn FnMut(N, &'t str)) {
    let members = object.children().take(MEMBERS_READ);
    let maps = members.filter(|member| matches!(member.key(), Some("data" | "stringData")));
    for value in maps.flat_map(Node::children) {
        // A whole file is read for the secrets in it instead.
        if value
            .text()
            .is_some_and(|text| !text.trim_end().contains('\n') || !text.contains(['=', ':']))
        {
            visit(value, MARKED);
        }
    }
}
