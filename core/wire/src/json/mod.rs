//! JSON that remembers where every value stood, so that an edit is a splice and the rest of a
//! message keeps its bytes. It never builds a tree and never converts a number.

mod edit;
mod parse;
mod string;
mod table;
mod write;

use std::borrow::Cow;
use std::ops::Range;

pub use edit::Edits;
pub use parse::Malformed;
use string::Offsets;
pub use string::into_text;
pub use table::Type;
use table::{Node, Table};
pub use write::{Object, push_quoted, quoted};

/// The most that `limits.maxDepth` may be, which bounds every recursion over a document.
pub const DEPTH_CEILING: usize = 1024;

/// One parsed document: its text and a flat list of its values and keys in reading order.
#[derive(Clone)]
pub struct Json<'a> {
    text: Cow<'a, str>,
    nodes: Table,
    /// The contents of the strings that hold escapes, one after another.
    decoded: String,
    /// Where each of those strings ends in `decoded`, after a leading zero.
    decoded_ends: Vec<u32>,
    /// Whether a carriage return in its white space is followed by anything but a line feed.
    pub has_lone_return: bool,
}

/// A value or key inside a document.
#[derive(Clone, Copy)]
pub struct Value<'j> {
    json: &'j Json<'j>,
    index: u32,
}

impl<'a> Json<'a> {
    #[inline]
    pub fn root(&self) -> Value<'_> {
        Value { json: self, index: 0 }
    }

    /// The value at a [`Value::place`] of this document.
    #[inline]
    pub(crate) fn value_at(&self, place: u32) -> Value<'_> {
        Value { json: self, index: place }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn into_text(self) -> String {
        self.text.into_owned()
    }

    pub fn into_owned(self) -> Json<'static> {
        let Self { text, nodes, decoded, decoded_ends, has_lone_return } = self;
        Json { text: Cow::Owned(text.into_owned()), nodes, decoded, decoded_ends, has_lone_return }
    }

    /// Writes a number in place of the string or number at [`Value::place`]. Every value keeps its
    /// place.
    pub(crate) fn set_number(&mut self, place: u32, digits: &str) {
        let old = Value { json: self, index: place }.span();
        self.text.to_mut().replace_range(old.clone(), digits);
        let Some(nodes) = self.nodes.all_plain_mut() else {
            // Packed nodes cannot be moved, but only a huge document has any.
            if let Ok(json) = Json::parse(self.text.to_string()) {
                *self = json;
            }
            return;
        };
        let shift = (digits.len() as u32).wrapping_sub(old.len() as u32);
        for offset in nodes.iter_mut().flat_map(|node| [&mut node.start, &mut node.end]) {
            if *offset as usize >= old.end {
                *offset = offset.wrapping_add(shift);
            }
        }
        let node = &mut nodes[place as usize];
        (node.kind, node.link) = (Type::Number, 0);
    }

    /// Frees all but the text, which leaves a root without members.
    pub fn forget_values(&mut self) {
        let root = Node { kind: Type::Word, ..self.root().node() };
        (self.nodes, self.decoded, self.decoded_ends) = (Table::new(1), String::new(), Vec::new());
        self.nodes.push(root);
    }

    #[inline]
    fn decoded_text(&self, link: usize) -> Option<&str> {
        let ends = &self.decoded_ends;
        self.decoded.get(ends[link - 1] as usize..ends[link] as usize)
    }
}

impl<'j> Value<'j> {
    #[inline(always)]
    fn node(self) -> Node {
        self.json.nodes.get(self.index)
    }

    #[inline]
    fn sibling(self, index: u32) -> Self {
        Self { json: self.json, index }
    }

    /// The index of the first node that is not part of this value.
    #[inline]
    fn after(self) -> u32 {
        match self.node() {
            Node { kind: Type::Object | Type::Array, link, .. } => link,
            _ => self.index + 1,
        }
    }

    /// Its position among all of its document's values and keys.
    pub(crate) fn place(self) -> u32 {
        self.index
    }

    #[inline]
    pub fn kind(self) -> Type {
        self.node().kind
    }

    #[inline]
    pub fn span(self) -> Range<usize> {
        let node = self.node();
        node.start as usize..node.end as usize
    }

    /// The value as it was written.
    #[inline]
    pub fn raw(self) -> &'j str {
        &self.json.text[self.span()]
    }

    #[inline]
    pub fn is_object(self) -> bool {
        self.kind() == Type::Object
    }

    #[inline]
    pub fn is_array(self) -> bool {
        self.kind() == Type::Array
    }

    #[inline]
    pub fn is_number(self) -> bool {
        self.kind() == Type::Number
    }

    #[inline]
    pub fn is_key(self) -> bool {
        self.kind() == Type::Key
    }

    pub fn is_null(self) -> bool {
        self.raw() == "null"
    }

    pub fn as_bool(self) -> Option<bool> {
        self.raw().parse().ok()
    }

    pub fn as_f64(self) -> Option<f64> {
        self.is_number().then(|| self.raw().parse().ok()).flatten()
    }

    /// The decoded text of a string or key. A lone surrogate reads as U+FFFD.
    #[inline(always)]
    pub fn as_str(self) -> Option<&'j str> {
        self.string_at(self.node())
    }

    #[inline(always)]
    fn string_at(self, node: Node) -> Option<&'j str> {
        match (node.kind, node.link) {
            (Type::String | Type::Key, 0) => {
                self.json.text.get(node.start as usize + 1..node.end as usize - 1)
            }
            (Type::String | Type::Key, link) => self.json.decoded_text(link as usize),
            _ => None,
        }
    }

    #[inline]
    fn children(self, kind: Type) -> impl Iterator<Item = Self> + Clone {
        let end = if self.kind() == kind { self.after() } else { 0 };
        let skip = u32::from(kind == Type::Object);
        let mut next = self.index + 1 + skip;
        std::iter::from_fn(move || {
            let child = (next < end).then(|| self.sibling(next))?;
            next = child.after() + skip;
            Some(child)
        })
    }

    /// The elements of an array; nothing for any other value.
    pub fn elements(self) -> impl Iterator<Item = Self> + Clone {
        self.children(Type::Array)
    }

    /// The members of an object; nothing for any other value.
    pub fn members(self) -> impl Iterator<Item = (&'j str, Self)> + Clone {
        self.children(Type::Object).map(|value| (value.key().unwrap_or_default(), value))
    }

    pub fn get(self, key: &str) -> Option<Self> {
        let Node { kind: Type::Object, link: end, .. } = self.node() else { return None };
        let mut index = self.index + 1;
        while index < end {
            let (name, value) = (self.json.nodes.get(index), self.sibling(index + 1));
            // Most keys differ in length, which an unescaped one shows without being read.
            let may_be = (name.end - name.start) as usize == key.len() + 2 || name.link != 0;
            if may_be && self.string_at(name) == Some(key) {
                return Some(value);
            }
            index = value.after();
        }
        None
    }

    pub fn at(self, path: &[&str]) -> Option<Self> {
        path.iter().try_fold(self, |value, key| value.get(key))
    }

    pub fn text_of(self, key: &str) -> Option<&'j str> {
        self.get(key)?.as_str()
    }

    /// This value and everything inside it, keys included, in reading order.
    pub fn descendants(self) -> impl ExactSizeIterator<Item = Self> + Clone {
        (self.index..self.after()).map(move |index| self.sibling(index))
    }

    /// As [`Value::descendants`], without `part` and what is inside that.
    pub fn descendants_except(self, part: Option<Value>) -> impl Iterator<Item = Self> + use<'j> {
        let (mut next, end) = (self.index, self.after());
        let left_out = part.map_or(0..0, |part| part.index..part.after());
        std::iter::from_fn(move || {
            if left_out.contains(&next) {
                next = left_out.end;
            }
            next += 1;
            (next <= end).then(|| self.sibling(next - 1))
        })
    }

    /// Every string and key inside this value, decoded, in reading order.
    pub fn strings(self) -> impl Iterator<Item = (Self, &'j str)> + Clone {
        self.descendants().filter_map(|value| Some((value, value.as_str()?)))
    }

    /// As [`Value::strings`], with every number as it was written.
    pub fn texts(self) -> impl Iterator<Item = (Self, &'j str)> + Clone {
        self.descendants().filter_map(|value| Some((value, value.as_text()?)))
    }

    /// As [`Value::as_str`], or a number as it was written.
    #[inline(always)]
    pub fn as_text(self) -> Option<&'j str> {
        match self.node() {
            Node { kind: Type::Number, start, end, .. } => {
                self.json.text.get(start as usize..end as usize)
            }
            node => self.string_at(node),
        }
    }

    #[inline]
    pub fn parent(self) -> Option<Self> {
        (self.index != 0).then(|| self.sibling(self.node().parent))
    }

    pub fn ancestors(self) -> impl Iterator<Item = Self> + Clone {
        std::iter::successors(self.parent(), |value| value.parent())
    }

    #[inline(always)]
    fn key_node(self) -> Option<Self> {
        Some(self.sibling(self.index.checked_sub(1)?)).filter(|before| before.is_key())
    }

    /// The name of the member whose value this is.
    #[inline(always)]
    pub fn key(self) -> Option<&'j str> {
        self.key_node()?.as_str()
    }

    /// The name of the member that this is the value of, or an element of.
    #[inline(always)]
    pub fn label(self) -> Option<&'j str> {
        self.key().or_else(|| self.parent().filter(|parent| parent.is_array())?.key())
    }

    /// Where rising offsets in this string's decoded text stand in the document.
    pub fn raw_offsets(self, decoded: &mut [usize]) {
        let mut offsets = Offsets::new(&self.json.text, self.span().start + 1);
        decoded.iter_mut().for_each(|offset| *offset = offsets.advance_to(*offset));
    }

    #[inline]
    pub fn ordinal(self) -> usize {
        self.node().ordinal as usize
    }

    #[inline]
    pub fn contains(self, other: Self) -> bool {
        (self.index..self.after()).contains(&other.index)
    }

    /// The steps from `top` down to this value. A key stands for its member.
    pub fn path_from(self, top: Self) -> Vec<Self> {
        let value = if self.is_key() { self.sibling(self.index + 1) } else { self };
        let upward = std::iter::once(value).chain(value.ancestors());
        let mut path: Vec<_> = upward.take_while(|step| *step != top).collect();
        path.reverse();
        path
    }

    /// The JSON pointer (RFC 6901) below `top`, with each key passed through `show`.
    pub fn pointer_from(self, top: Self, show: impl Fn(&str) -> String) -> String {
        let steps = self.path_from(top).into_iter().map(|step| match step.key() {
            Some(key) => format!("/{}", show(key).replace('~', "~0").replace('/', "~1")),
            None => format!("/{}", step.ordinal()),
        });
        steps.collect()
    }
}

impl PartialEq for Value<'_> {
    /// Whether both are the same place in a document.
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index
    }
}

impl PartialOrd for Value<'_> {
    /// Which comes first in the document.
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        self.index.partial_cmp(&other.index)
    }
}
