//! Which documents a call names, and which of its arguments hold their text.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::config::{self, expand_home};
use crate::json::Value;

const PATHS: &str = "path paths file files file_path file_paths file_name relative_path \
    absolute_path target_file notebook_path uri uris";
const IDS: &str = "page_id block_id document_id file_id note_id";
const SCOPES: &str = "owner repo repo_path repository project project_id bucket host url vault \
    workspace container";
const CONTENTS: &str = "content contents text file_text file_content new_content new_source \
    markdown code_edit insert_text";
const EDITS: &str = "old_text:new_text old_string:new_string old_str:new_str \
    old_content:new_content old:new search:replace find:replace needle:repl";
/// What a command prints is not the document that another of its arguments names.
const COMMANDS: &str = "command cmd command_line script";
/// Never a document's text, even if a content argument is nested inside.
const LABELS: &str = "title message commit_message subject query comment description";
/// Words in the names of tools that post text about a document, not into it.
const POSTING_TOOLS: [&str; 5] = ["comment", "review", "issue", "message", "mail"];
const LONGEST_NAME: usize = 4096;

/// A file or page of one server.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Document {
    id: u128,
    /// Its name as the call gave it.
    label: Arc<str>,
    /// Whether that name is all that names it, so that it may be a local file.
    is_path: bool,
}

impl PartialEq for Document {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Document {
    fn new(scope: &[Name], names: &[Name], label: &str) -> Self {
        let mut parts: Vec<_> = scope.iter().chain(names).collect();
        parts.sort();
        parts.dedup();
        let is_path = parts.len() == 1;
        let hasher = parts.into_iter().fold(Sha256::new(), Digest::chain_update);
        let id = hasher.finalize().iter().take(16).fold(0, |id, &byte| id << 8 | u128::from(byte));
        Self { id, label: label.into(), is_path }
    }

    pub fn of_uri(uri: &str) -> Option<Self> {
        (uri.len() <= LONGEST_NAME).then(|| Self::new(&[], &[name("", &normal(uri))], uri))
    }

    pub fn id(&self) -> u128 {
        self.id
    }

    /// The path that it has if it is a local file.
    pub(super) fn path(&self) -> Option<PathBuf> {
        let path =
            Some(normal(&self.label)).filter(|path| self.is_path && !path.contains("://"))?;
        let has_drive = cfg!(windows) && path.as_bytes().get(2) == Some(&b':');
        Some(path.get(usize::from(has_drive)..)?.into())
    }

    /// Its name without `.`, `..` and the like.
    pub fn normal_name(&self) -> String {
        normal(&self.label)
    }

    pub fn label(&self) -> &str {
        &self.label
    }
}

/// One argument's share in naming a document. A digest, so that it is cheap to pass down a call.
type Name = [u8; 32];

fn name(argument: &str, value: &str) -> Name {
    Sha256::new()
        .chain_update(folded(argument))
        .chain_update("=")
        .chain_update(value)
        .finalize()
        .into()
}

/// Services such as Notion take a UUID with or without its hyphens.
fn normal_id(id: &str) -> String {
    let digits = id.replace('-', "");
    let is_uuid = digits.len() == 32 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_uuid { digits.to_ascii_lowercase() } else { id.into() }
}

/// A path or `file:` URI without `.`, `..` and doubled separators. Other URIs stay as they are.
pub(super) fn normal(name: &str) -> String {
    let path = match name.strip_prefix("file://") {
        Some(path) => percent_decode_str(path.strip_prefix("localhost").unwrap_or(path))
            .decode_utf8_lossy()
            .into_owned(),
        None if name.contains("://") => return name.into(),
        None => expand_home(Path::new(name)).to_string_lossy().into_owned(),
    };
    let path = match path.trim_start_matches('/').as_bytes() {
        [drive, b':', b'/' | b'\\', ..] if drive.is_ascii_alphabetic() => {
            let rest = &path.trim_start_matches('/')[1..];
            format!("/{}{}", drive.to_ascii_lowercase() as char, rest.replace('\\', "/"))
        }
        _ if cfg!(windows) => path.replace('\\', "/"),
        _ => path,
    };
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| !["", "."].contains(part)) {
        if part != ".." || parts.pop_if(|last| *last != "..").is_none() {
            parts.push(part);
        }
    }
    format!("{}{}", if path.starts_with('/') { "/" } else { "" }, parts.join("/"))
}

/// The last part of a path.
pub(super) fn file_name(path: &str) -> &str {
    let start = memchr::memrchr2(b'/', b'\\', path.as_bytes()).map_or(0, |separator| separator + 1);
    &path[start..]
}

/// `old_text`, `oldText` and `old-text` are one name.
pub(super) fn folded(name: &str) -> String {
    name.chars().filter(|c| !"_-".contains(*c)).map(|c| c.to_ascii_lowercase()).collect()
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Role {
    Path,
    Id,
    Scope,
    Content,
    OldText,
    /// With the folded name of its old text.
    NewText(String),
    Command,
    Label,
}

/// What argument names mean: the built-in ones and those of the config.
pub(crate) struct ArgumentNames(HashMap<String, Role>);

impl ArgumentNames {
    pub fn new(config: &config::Documents) -> Self {
        let mut roles = HashMap::default();
        let lists = [
            (LABELS, &Vec::new(), Role::Label),
            (COMMANDS, &Vec::new(), Role::Command),
            (IDS, &Vec::new(), Role::Id),
            (PATHS, &config.names, Role::Path),
            (SCOPES, &config.scopes, Role::Scope),
            (CONTENTS, &config.contents, Role::Content),
        ];
        for (built_in, _, role) in &lists {
            roles.extend(built_in.split_whitespace().map(|name| (folded(name), role.clone())));
        }
        let built_in = EDITS.split_whitespace().filter_map(|pair| pair.split_once(':'));
        for (old, new) in built_in.chain(config.edits.iter().map(|(old, new)| (&**old, &**new))) {
            roles.insert(folded(old), Role::OldText);
            let olds = match roles.get(&folded(new)) {
                Some(Role::NewText(others)) => format!("{others} {}", folded(old)),
                _ => folded(old),
            };
            roles.insert(folded(new), Role::NewText(olds));
        }
        for (_, configured, role) in &lists {
            roles.extend(configured.iter().map(|name| (folded(name), role.clone())));
        }
        Self(roles)
    }
}

/// The arguments that one tool's schema declares. A server ignores others, so they prove nothing
/// about where a text goes.
#[derive(Default)]
pub(crate) struct Declared {
    top: HashSet<String>,
    top_roles: HashMap<String, Role>,
    nested_roles: HashMap<String, Role>,
    is_posting: bool,
    names_documents: bool,
}

impl Declared {
    pub fn new(names: &ArgumentNames, tool: &str, schema: Value) -> Self {
        let tool = tool.to_ascii_lowercase();
        let words = tool.split(|c: char| !c.is_ascii_alphabetic());
        let is_posting = words.into_iter().any(|word| {
            POSTING_TOOLS.iter().any(|posting| word.contains(posting) && !word.contains("preview"))
        });
        let mut declared = Self { is_posting, ..Self::default() };
        let is_indirect = schema.get("$ref").is_some();
        for properties in schema.descendants().filter(|value| value.key() == Some("properties")) {
            let mut above = properties.ancestors().take_while(|value| *value != schema);
            let is_top =
                above.all(|value| matches!(value.label(), Some("anyOf" | "oneOf" | "allOf")));
            for (name, property) in properties.members() {
                // A `command` that is one of a few words, such as `view`, is no command line.
                let is_choice = property.get("enum").or(property.get("const")).is_some();
                let role = names.0.get(&folded(name));
                let role = role.filter(|role| !(is_choice && **role == Role::Command));
                let role = role.map(|role| (name.to_owned(), role.clone()));
                declared.names_documents |= matches!(role, Some((_, Role::Path | Role::Id)));
                if is_top || is_indirect {
                    declared.top.insert(name.into());
                    declared.top_roles.extend(role.clone());
                }
                declared.nested_roles.extend(role.filter(|_| !is_top));
            }
        }
        declared
    }

    /// Whether the schema has this argument, in any case.
    pub fn has(&self, name: &str) -> bool {
        self.top.contains(name) || self.top.iter().any(|other| other.eq_ignore_ascii_case(name))
    }

    fn role(&self, member: Value, arguments: Value) -> Option<&Role> {
        if member.parent()? == arguments {
            return self.top_roles.get(member.key()?);
        }
        let role = self.nested_roles.get(member.key()?)?;
        let outermost = member.ancestors().take_while(|value| *value != arguments).last()?;
        self.top.contains(outermost.key()?).then_some(role)
    }
}

/// The documents of one call.
pub(crate) struct Targets<'a> {
    pub documents: Vec<Document>,
    /// For each object that names documents, by its offset: which ones.
    holders: HashMap<usize, Range<usize>>,
    declared: &'a Declared,
    arguments: Value<'a>,
}

/// What a string of a call is to its document.
pub(super) enum Part<'a> {
    Whole,
    OldText,
    /// With the edit's old text.
    NewText(Value<'a>),
}

impl<'a> Targets<'a> {
    pub fn new(declared: &'a Declared, arguments: Value<'a>) -> Self {
        let (documents, holders) = Default::default();
        let mut targets = Self { documents, holders, declared, arguments };
        let is_command = |(_, member)| declared.role(member, arguments) == Some(&Role::Command);
        if declared.names_documents && !arguments.members().any(is_command) {
            targets.collect(arguments, &[]);
        }
        targets
    }

    fn collect(&mut self, value: Value<'a>, outer_scope: &[Name]) {
        let (declared, arguments) = (self.declared, self.arguments);
        let (mut scope, mut names, mut listed) = (Vec::new(), Vec::new(), Vec::new());
        let mut label = None;
        for (key, member) in value.members() {
            let short = |value: Value<'a>| value.as_str().filter(|text| text.len() <= LONGEST_NAME);
            let named = |role: &Role, text| match role {
                Role::Path => name("", &normal(text)),
                _ => name(key, &normal_id(text)),
            };
            match declared.role(member, arguments) {
                Some(Role::Scope) if !member.is_null() => {
                    scope.push(name(key, &member.canonical()));
                }
                Some(role @ (Role::Path | Role::Id)) => {
                    names.extend(short(member).map(|text| named(role, text)));
                    label = label.or(short(member));
                    let elements = member.elements().filter_map(short);
                    listed.extend(elements.map(|text| (named(role, text), text)));
                }
                _ => {}
            }
        }
        scope.extend_from_slice(outer_scope);
        let first = self.documents.len();
        if listed.is_empty() {
            self.documents.extend(label.map(|label| Document::new(&scope, &names, label)));
        }
        for (name, label) in listed {
            self.documents.push(Document::new(&scope, &[&names[..], &[name]].concat(), label));
        }
        if self.documents.len() > first {
            self.holders.insert(value.span().start, first..self.documents.len());
            // A name inside this one, such as a file under a folder, depends on it.
            scope.extend(names);
        }
        scope.truncate(32);
        for child in value.members().map(|(_, member)| member).chain(value.elements()) {
            if child.is_object() || child.is_array() {
                self.collect(child, &scope);
            }
        }
    }

    /// Whether `string` is a value inside an argument, and not an argument that has to be text.
    pub(super) fn is_data(&self, string: Value<'a>) -> bool {
        !string.is_key()
            && string.parent() != Some(self.arguments)
            && self.declared.role(string, self.arguments).is_none()
    }

    /// The name of the argument that `string` is all of, if a server could take a value of its own
    /// back there. Free text, commands and what is sent along to a URL are no such place.
    pub(super) fn field(&self, string: Value<'a>) -> Option<&'a str> {
        const FREE_TEXT: &str = "url body data value input result output args";
        let name = string.label().filter(|_| !string.is_key())?;
        let upward = std::iter::once(string).chain(string.ancestors());
        let members: Vec<_> = upward.take_while(|value| *value != self.arguments).collect();
        let has_role = |member: &Value| self.declared.role(*member, self.arguments).is_some();
        let is_command =
            |(_, member)| self.declared.role(member, self.arguments) == Some(&Role::Command);
        let is_url = |(key, _): (&str, Value)| ["url", "endpoint"].contains(&&*folded(key));
        let is_plain = self.declared.top.contains(members.last()?.key()?)
            && !members.iter().any(has_role)
            && !FREE_TEXT.split(' ').any(|free| free.eq_ignore_ascii_case(name))
            && !self.arguments.members().any(|member| is_command(member) || is_url(member));
        is_plain.then_some(name)
    }

    /// The document that `string` is text of, if it is any document's.
    pub(super) fn part(&self, string: Value<'a>) -> Option<(&Document, Part<'a>)> {
        if self.documents.is_empty() || self.declared.is_posting || string.is_key() {
            return None;
        }
        let upward = std::iter::once(string).chain(string.ancestors());
        let members = upward.take_while(|value| *value != self.arguments);
        let mut roles = members.filter_map(|m| Some((m, self.declared.role(m, self.arguments)?)));
        let (member, role) = roles.next()?;
        if roles.any(|(_, outer)| *outer == Role::Label) {
            return None;
        }
        let part = match role {
            Role::Content => Part::Whole,
            Role::OldText => Part::OldText,
            // Its old text would vouch for each of several strings.
            Role::NewText(_) if member != string => Part::Whole,
            Role::NewText(olds) => {
                let mut siblings = member.parent()?.members().map(|(_, sibling)| sibling);
                let old = siblings.find(|sibling| {
                    self.declared.role(*sibling, self.arguments) == Some(&Role::OldText)
                        && olds
                            .split(' ')
                            .any(|old| sibling.key().map(folded).as_deref() == Some(old))
                        && !sibling.is_null()
                });
                old.map_or(Part::Whole, Part::NewText)
            }
            _ => return None,
        };
        let holder = member.ancestors().find_map(|object| self.holders.get(&object.span().start));
        match &self.documents[holder.cloned().unwrap_or(0..self.documents.len())] {
            [document] => Some((document, part)),
            _ => None,
        }
    }
}
