//! One forgiving parser for JSON, YAML, HCL and the attributes of tags. It may start and stop
//! anywhere in a document, and never fails: what it does not understand is left out of the tree.

use std::ops::Range;

use super::quoting::{self, Lines};
use super::tree::Node;
use super::value::{line_end, skip_blanks};
use crate::secret::bytes::{ahead, at, from, is_any, is_name, is_quote, skip};

/// Deeper containers are merged into the one around them.
const DEEPEST: usize = 32;
/// When a container holds more nodes, they are visited and all but its first few are dropped.
const MOST_NODES: usize = 1 << 15;
const KEPT_NODES: usize = 1 << 10;

/// Shows `visit` each node of the trees that start in `window`, some of them more than once.
pub(super) fn parse(text: &str, window: Range<usize>, visit: &mut dyn FnMut(Place)) {
    let mut parser = Parser {
        string: text,
        text: text.as_bytes(),
        entries: Vec::new(),
        open: Vec::new(),
        visit,
    };
    parser.restart();
    let mut index = window.start;
    while index < window.end {
        index = parser.line(index, window.end);
    }
    parser.restart();
}

/// Nodes are stored in the order of the text, each before its children.
struct Entry {
    key: Option<Range<usize>>,
    /// `None` for a container.
    text: Option<Range<usize>>,
    is_literal: bool,
    parent: usize,
    /// The entry after its last descendant, or `usize::MAX` while it is open.
    after: usize,
}

/// A node of a parsed tree.
#[derive(Clone, Copy)]
pub(super) struct Place<'t> {
    text: &'t str,
    entries: &'t [Entry],
    index: usize,
}

impl Place<'_> {
    /// Where its text stands, without quotes.
    pub fn span(self) -> Option<Range<usize>> {
        self.entries[self.index].text.clone()
    }

    /// Whether it is a string by its syntax, and cannot be an expression.
    pub fn is_literal(self) -> bool {
        self.entries[self.index].is_literal
    }
}

impl<'t> Node<'t> for Place<'t> {
    fn key(self) -> Option<&'t str> {
        self.text.get(self.entries[self.index].key.clone()?)
    }

    fn text(self) -> Option<&'t str> {
        self.text.get(self.span()?)
    }

    fn parent(self) -> Option<Self> {
        (self.index > 0).then(|| Self { index: self.entries[self.index].parent, ..self })
    }

    fn children(self) -> impl Iterator<Item = Self> + Clone {
        let end = self.entries[self.index].after.min(self.entries.len());
        let within = move |index: usize| (index < end).then_some(Self { index, ..self });
        std::iter::successors(within(self.index + 1), move |child| {
            within(self.entries[child.index].after)
        })
    }
}

/// What ends an open container.
#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Bracket,
    /// A line that is indented no further than this key, other than an item of its list.
    Key(usize),
    /// A line that is indented no further than this item's dash.
    Item(usize),
    Never,
}

struct Parser<'a> {
    string: &'a str,
    text: &'a [u8],
    entries: Vec<Entry>,
    open: Vec<(usize, End)>,
    visit: &'a mut dyn FnMut(Place),
}

impl Parser<'_> {
    /// Reads a line as YAML would, and returns where to go on.
    fn line(&mut self, start: usize, limit: usize) -> usize {
        let text = self.text;
        let mut index = skip(text, start, usize::MAX, |byte| is_any(byte, b" \t\r"));
        let next_line = |index| {
            memchr::memchr(b'\n', from(text, index)).map_or(text.len(), |end| index + end + 1)
        };
        if index >= text.len() || is_any(text[index], b"\n#") {
            return next_line(index);
        }
        if from(text, start).starts_with(b"---") {
            self.restart();
            return next_line(index);
        }
        let (indent, is_item) = (index - start, from(text, index).starts_with(b"- "));
        while match self.open.last() {
            Some((_, End::Key(key))) => indent < *key || indent == *key && !is_item,
            Some((_, End::Item(dash))) => indent <= *dash,
            _ => false,
        } {
            self.close();
        }
        if is_item {
            index = skip_blanks(text, index + 2);
        }
        let mut key = None;
        if let Some((name, value)) = self.key_at(index) {
            if is_item {
                self.open(None, End::Item(indent));
            } else if self.open.len() == 1 && self.is_first_key(&name) {
                // Records that follow each other without brackets or dashes.
                self.restart();
            }
            if value >= line_end(text, value) || text[value] == b'#' {
                self.open(Some(name), End::Key(index - start));
                return next_line(value);
            }
            (key, index) = (Some(name), value);
        } else if !is_item {
            return self.flow(index, None, limit);
        }
        let end = line_end(text, index);
        // YAML folds a long string over several lines.
        if is_any(at(text, index), b"\"'")
            && quoting::string(text, index, Lines::One).is_none()
            && let Some(inside) = quoting::string(ahead(text, 0, index + 512), index, Lines::Many)
        {
            self.scalar(key, inside.clone(), true);
            return next_line(inside.end);
        }
        match text.get(index..end).unwrap_or_default() {
            [] => {}
            [b'{' | b'[' | b'"' | b'\'', ..] if !self.is_plain(index..end) => {
                return self.flow(index, key, limit);
            }
            [b'|' | b'>'] | [b'|' | b'>', b'-' | b'+'] => {
                return self.block(key, next_line(index), indent);
            }
            value => {
                let comment = value.windows(2).position(|two| two == b" #").unwrap_or(value.len());
                // A comma ends a member in code, and is rare at the end of a value in YAML.
                self.scalar(key, index..index + comment, !value.ends_with(b","));
            }
        }
        next_line(index)
    }

    /// Whether a value only happens to start with a bracket.
    fn is_plain(&self, value: Range<usize>) -> bool {
        !is_quote(self.text[value.start])
            && value.len() > 1
            && !is_any(self.text[value.end - 1], b"{[]},;\"")
    }

    /// The key in `key: value` or `key = value`, and where the value starts.
    fn key_at(&self, index: usize) -> Option<(Range<usize>, usize)> {
        let end = skip(self.text, index, 256, |byte| is_name(byte) || byte == b'/');
        let operator = skip_blanks(self.text, end);
        let is_key = end > index
            && is_any(at(self.text, operator), b":=")
            && at(self.text, operator + 1) <= b' ';
        is_key.then(|| (index..end, skip_blanks(self.text, operator + 1)))
    }

    fn is_first_key(&self, key: &Range<usize>) -> bool {
        let first = self.entries.get(1).and_then(|entry| entry.key.clone());
        first.is_some_and(|first| self.text[first] == self.text[key.clone()])
    }

    /// Reads the lines of a block scalar, which starts at `start`.
    fn block(&mut self, key: Option<Range<usize>>, start: usize, indent: usize) -> usize {
        let text = self.text;
        let first = skip_blanks(text, start);
        if at(text, first) == b'{' {
            self.open(key, End::Key(indent));
            return start;
        }
        let (mut line, mut end) = (start, first);
        while line < text.len() && skip(text, line, 256, |byte| byte == b' ') - line > indent {
            end = line_end(text, line);
            line = skip(text, end, usize::MAX, |byte| byte != b'\n') + 1;
        }
        if end > first {
            self.scalar(key, first..end, true);
        }
        line
    }

    /// Reads strings and brackets to the end of the line on which the last bracket closes.
    fn flow(&mut self, mut index: usize, mut key: Option<Range<usize>>, limit: usize) -> usize {
        let text = self.text;
        let mut is_tag = false;
        while index < limit {
            let (byte, mut end) = (text[index], index + 1);
            let is_inside = self.open.last().is_some_and(|(_, end)| *end == End::Bracket);
            match byte {
                b'\n' if !is_inside => return end,
                b'<' if at(text, end).is_ascii_alphabetic() && !is_inside => {
                    is_tag = true;
                    self.open(None, End::Bracket);
                    end = skip(text, end, 64, is_name);
                }
                b'{' | b'[' => self.open(key.take(), End::Bracket),
                b'}' | b']' | b'>' if byte != b'>' || std::mem::take(&mut is_tag) => {
                    key = None;
                    if is_inside { self.close() } else { self.restart() }
                }
                b',' => key = None,
                b'"' | b'\'' => match quoting::string(text, index, Lines::One) {
                    Some(inside) => {
                        end = inside.end + (inside.start - index);
                        self.word(inside, end, &mut key, true);
                    }
                    // An apostrophe. After any other quote that is never closed, the line is given up.
                    None if at(text, end) > b' ' && is_name(at(text, index.wrapping_sub(1))) => {}
                    None => end = line_end(text, index).max(end),
                },
                _ if is_name(byte) || byte == b'/' => {
                    end =
                        skip(text, index, usize::MAX, |byte| is_name(byte) || is_any(byte, b"/+"));
                    let is_prose = !is_inside
                        && key.is_none()
                        && !is_any(at(text, skip_blanks(text, end)), b":={");
                    if !is_prose {
                        self.word(index..end, end, &mut key, false);
                    }
                }
                _ => {}
            }
            index = end;
        }
        index
    }

    /// Takes a string or a bare word as a key if an operator or a block follows, or else as a value.
    fn word(
        &mut self,
        span: Range<usize>,
        end: usize,
        key: &mut Option<Range<usize>>,
        is_quoted: bool,
    ) {
        match ahead(self.text, skip_blanks(self.text, end), 1) {
            [b':' | b'=' | b'{'] => *key = Some(span),
            _ => self.scalar(key.take(), span, is_quoted),
        }
    }

    fn scalar(&mut self, key: Option<Range<usize>>, text: Range<usize>, is_literal: bool) {
        let parent = self.make_room();
        let after = self.entries.len() + 1;
        self.entries.push(Entry { key, text: Some(text), is_literal, parent, after });
    }

    fn open(&mut self, key: Option<Range<usize>>, end: End) {
        if self.open.len() < DEEPEST {
            let parent = self.make_room();
            self.open.push((self.entries.len(), end));
            self.entries.push(Entry {
                key,
                text: None,
                is_literal: false,
                parent,
                after: usize::MAX,
            });
        }
    }

    fn close(&mut self) {
        if let Some((container, _)) = self.open.pop() {
            self.entries[container].after = self.entries.len();
        }
    }

    /// Returns the open container. If that has grown large, it keeps only its first children, which
    /// may be a table's header.
    fn make_room(&mut self) -> usize {
        let container = self.open.last().map_or(0, |(container, _)| *container);
        if self.entries.len() - container > MOST_NODES {
            self.visit_all();
            let mut kept = container + 1;
            while self.entries[kept].after <= container + KEPT_NODES {
                kept = self.entries[kept].after;
            }
            self.entries.truncate(kept);
        }
        container
    }

    fn visit_all(&mut self) {
        for index in 0..self.entries.len() {
            (self.visit)(Place { text: self.string, entries: &self.entries, index });
        }
    }

    /// Visits the tree so far, and starts a new one.
    fn restart(&mut self) {
        self.visit_all();
        self.entries.clear();
        self.open.clear();
        self.open(None, End::Never);
    }
}
