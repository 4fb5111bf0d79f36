//! Which of the documents that a call read a piece of its result belongs to. In doubt, none.

use foldhash::{HashMap, HashSet};

use super::document::{Document, file_name, normal};
use crate::json::Value;

/// The documents of one call, by their normalised names.
pub(super) struct DocumentIndex<'a> {
    documents: &'a [Document],
    by_name: HashMap<String, Option<&'a Document>>,
    /// The last part of each name, by which most lines are ruled out as headings.
    file_names: HashSet<String>,
    /// What each object of the result names, by its offset.
    holders: HashMap<usize, Option<&'a Document>>,
}

/// Where each document's part of one text begins.
pub(super) struct Sections<'a>(Vec<(usize, &'a Document)>);

impl<'a> DocumentIndex<'a> {
    pub fn new(documents: &'a [Document]) -> Self {
        let mut by_name: HashMap<String, _> = HashMap::default();
        for document in documents.iter().filter(|_| documents.len() > 1) {
            let entry = by_name.entry(normal(document.label())).or_insert(Some(document));
            entry.take_if(|other| *other != document);
        }
        let file_names = by_name.keys().map(|name| file_name(name).into()).collect();
        Self { documents, by_name, file_names, holders: HashMap::default() }
    }

    fn named(&self, name: &str) -> Option<&'a Document> {
        let may_be_known = self.file_names.contains(file_name(name)) || name.starts_with("file:");
        if name.len() > 4096 || !may_be_known {
            return None;
        }
        *self.by_name.get(&normal(name))?
    }

    pub fn sections(&mut self, string: Value, text: &str) -> Sections<'a> {
        Sections(match self.documents {
            [] => Vec::new(),
            [only] => vec![(0, only)],
            _ => match string.ancestors().find_map(|object| self.named_by(object)) {
                Some(document) => vec![(0, document)],
                None => self.by_headings(text).unwrap_or_default(),
            },
        })
    }

    fn named_by(&mut self, object: Value) -> Option<&'a Document> {
        if let Some(known) = self.holders.get(&object.span().start) {
            return *known;
        }
        let mut names =
            ["path", "uri", "file_path", "file"].iter().filter_map(|k| object.text_of(k));
        let document =
            names.find_map(|name| self.named(name)).or_else(|| self.named(object.key()?));
        self.holders.insert(object.span().start, document);
        document
    }

    /// A file can imitate another's heading, but then that heading stands twice.
    fn by_headings(&self, text: &str) -> Option<Vec<(usize, &'a Document)>> {
        const DECORATION: [char; 9] = [' ', '#', '=', '-', '*', '<', '>', '`', ':'];
        let (mut sections, mut seen) = (Vec::new(), HashSet::default());
        let mut offset = 0;
        for line in text.split_inclusive('\n') {
            let heading = line.trim_end().trim_matches(DECORATION);
            let (before, after) = heading.split_once(": ").unwrap_or_default();
            let labelled = before.eq_ignore_ascii_case("file").then_some(after);
            let mut names =
                [heading, labelled.unwrap_or(before)].into_iter().filter(|n| !n.is_empty());
            if let Some(document) = names.find_map(|name| self.named(name)) {
                seen.insert(document.id()).then_some(())?;
                sections.push((offset, document));
            }
            offset += line.len();
        }
        Some(sections)
    }
}

impl<'a> Sections<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Where each part starts, with its document.
    pub fn starts(&self) -> &[(usize, &'a Document)] {
        &self.0
    }

    pub fn at(&self, offset: usize) -> Option<&'a Document> {
        let index = self.0.partition_point(|(start, _)| *start <= offset);
        Some(self.0[index.checked_sub(1)?].1)
    }
}
