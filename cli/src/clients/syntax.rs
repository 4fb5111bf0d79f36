//! JSON with comments and TOML as one tree, in which everything knows its place in the text.

use std::ops::Range;

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use toml_edit::{Item, TableLike, Value};

pub struct Node {
    pub span: Range<usize>,
    pub kind: Kind,
}

pub enum Kind {
    Text(String),
    List(Vec<Node>),
    Table(Vec<Member>, Style),
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Json,
    TomlInline,
    /// Under a `[header]`, a member to a line.
    TomlLines,
}

pub struct Member {
    pub key: String,
    pub key_span: Range<usize>,
    pub value: Node,
}

impl Member {
    pub fn span(&self) -> Range<usize> {
        self.key_span.start..self.value.span.end
    }
}

impl Node {
    pub fn members(&self) -> &[Member] {
        if let Kind::Table(members, _) = &self.kind { members } else { &[] }
    }

    pub fn elements(&self) -> &[Node] {
        if let Kind::List(elements) = &self.kind { elements } else { &[] }
    }

    pub fn style(&self) -> Option<Style> {
        if let Kind::Table(_, style) = &self.kind { Some(*style) } else { None }
    }

    pub fn text(&self) -> Option<&str> {
        if let Kind::Text(text) = &self.kind { Some(text) } else { None }
    }

    pub fn member(&self, key: &str) -> Option<&Member> {
        self.members().iter().find(|member| member.key == key)
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.member(key).map(|member| &member.value)
    }
}

/// An error has its offset.
pub fn parse(text: &str, is_toml: bool) -> Result<Node, (usize, String)> {
    // Spaces for the byte order mark keep every offset.
    let text =
        text.strip_prefix('\u{feff}').map_or_else(|| text.to_owned(), |rest| format!("   {rest}"));
    if is_toml {
        let placed = |error: toml_edit::TomlError| {
            (error.span().map_or(0, |span| span.start), error.message().into())
        };
        let document = toml_edit::Document::parse(text).map_err(placed)?;
        return Ok(from_table(document.as_table(), None, Style::TomlLines));
    }
    let text = without_lone_surrogates(text);
    let options = jsonc_parser::ParseOptions { allow_missing_commas: false, ..Default::default() };
    let parsed = jsonc_parser::parse_to_ast(&text, &Default::default(), &options);
    let parsed = parsed.map_err(|error| (error.range().start, error.kind().to_string()))?;
    Ok(parsed.value.as_ref().map_or(Node { span: 0..0, kind: Kind::Other }, from_json))
}

/// JavaScript writes half a character where it cut a text, as in a client's history, and the parser
/// refuses that. The replacement character's escape is as long.
fn without_lone_surrogates(mut text: String) -> String {
    let unit = |text: &str, at: usize| {
        u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok()
    };
    let mut next = 0;
    while let Some(found) = text.bytes().skip(next).position(|byte| byte == b'\\') {
        let at = next + found;
        next = at + 2;
        match (unit(&text, at), unit(&text, at + 6)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => next = at + 12,
            (Some(0xd800..0xe000), _) => text.replace_range(at..at + 6, "\\ufffd"),
            _ => {}
        }
    }
    text
}

fn from_json(value: &ast::Value) -> Node {
    let member = |member: &ast::ObjectProp| Member {
        key: member.name.as_str().into(),
        key_span: member.name.start()..member.name.end(),
        value: from_json(&member.value),
    };
    let kind = match value {
        ast::Value::StringLit(string) => Kind::Text(string.value.to_string()),
        ast::Value::Array(array) => Kind::List(array.elements.iter().map(from_json).collect()),
        ast::Value::Object(object) => {
            Kind::Table(object.properties.iter().map(member).collect(), Style::Json)
        }
        _ => Kind::Other,
    };
    Node { span: value.start()..value.end(), kind }
}

fn from_table(table: &dyn TableLike, span: Option<Range<usize>>, style: Style) -> Node {
    let member = |(name, item): (&str, &Item)| {
        let value = match item {
            Item::Value(value) => from_toml(value),
            Item::Table(table) => from_table(table, None, Style::TomlLines),
            _ => Node { span: 0..0, kind: Kind::Other },
        };
        Some(Member { key: name.into(), key_span: table.key(name)?.span()?, value })
    };
    let mut members: Vec<_> = table.iter().filter_map(member).collect();
    members.sort_by_key(|member| member.key_span.start);
    let start = members.first().map_or(0, |first| first.key_span.start);
    let end = members.iter().map(|member| member.value.span.end).max().unwrap_or(0);
    Node { span: span.unwrap_or(start..end.max(start)), kind: Kind::Table(members, style) }
}

fn from_toml(value: &Value) -> Node {
    let kind = match value {
        Value::String(string) => Kind::Text(string.value().clone()),
        Value::Array(array) => Kind::List(array.iter().map(from_toml).collect()),
        Value::InlineTable(table) => return from_table(table, value.span(), Style::TomlInline),
        _ => Kind::Other,
    };
    Node { span: value.span().unwrap_or_default(), kind }
}

/// A string that reads the same in JSON and in TOML.
pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

impl Style {
    pub fn key(self, name: &str) -> String {
        let is_bare = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        if self != Self::Json && is_bare { name.into() } else { quoted(name) }
    }

    pub fn member(self, name: &str, raw: &str) -> String {
        format!("{}{} {raw}", self.key(name), if self == Self::Json { ":" } else { " =" })
    }

    /// What goes between the member or element that starts at `offset` and a new one like it.
    pub fn separator(self, text: &str, offset: usize) -> String {
        let start = text[..offset].rfind('\n').map_or(0, |newline| newline + 1);
        let (before, newline) = (
            text[start..offset].trim_start_matches('\u{feff}'),
            if text.contains("\r\n") { "\r\n" } else { "\n" },
        );
        match self {
            // What stands before the key may be the first parts of a dotted one.
            Self::TomlLines => format!("{newline}{before}"),
            _ if before.trim().is_empty() => format!(",{newline}{before}"),
            _ => ", ".into(),
        }
    }
}

/// Replacements of separate parts of a text.
#[derive(Default)]
pub struct Splices(Vec<(Range<usize>, String)>);

impl Splices {
    pub fn put(&mut self, span: &Range<usize>, text: impl Into<String>) {
        self.0.push((span.clone(), text.into()));
    }

    pub fn append(&mut self, mut more: Self) {
        self.0.append(&mut more.0);
    }

    pub fn apply(mut self, text: &str) -> String {
        self.0.sort_by_key(|(span, _)| std::cmp::Reverse((span.start, span.end)));
        self.0.into_iter().fold(text.to_owned(), |mut text, (span, new)| {
            text.replace_range(span, &new);
            text
        })
    }
}
