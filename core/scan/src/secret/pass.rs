//! The state of one pass over one text, which every detector reads and adds its hits to.

use std::ops::Range;

use foldhash::HashMap;

use super::bytes::behind;
use super::coded::{CODED, Coded};
use super::document::Document;
use super::hits::{Hit, RuleId};
use super::index::{INDEX, Index};
use super::rule_set::{RuleSet, Runs};
use super::views::Layers;

const FEWEST_HITS_KEPT: usize = 1 << 17;
const BYTES_PER_HIT: usize = 64;

pub(super) struct Pass<'a> {
    pub rules: &'a RuleSet,
    /// Rules that run less often than this are off.
    pub least: Runs,
    pub index: &'static Index,
    pub string: &'a str,
    pub text: &'a [u8],
    /// The name of the JSON member whose value the text is, or nothing.
    pub key: &'a [u8],
    pub document: Document<'a>,
    /// What was taken off to get at this text.
    pub layers: Layers,
    pub hits: Vec<Hit>,
    pub done: Progress,
    pub seen: Seen,
}

/// What the pass met on its way.
#[derive(Default)]
pub(super) struct Seen {
    /// Part of a credential's name.
    pub name: bool,
    pub open_private_key: bool,
    pub nul: bool,
    pub terminal_escape: bool,
    /// The runs of lines with a number or another prefix that hold a credential's name, in order.
    pub prefixed_lines: Vec<Range<usize>>,
    /// Whether the text is a diff, once that has been asked.
    pub diff: Option<bool>,
}

/// Where each detector may start again. None goes back, which keeps a pass linear.
#[derive(Default)]
pub(super) struct Progress {
    pub word: usize,
    pub name: usize,
    pub value: usize,
    /// Bytes read again as a value inside another value.
    pub reread: usize,
    /// The next `@`, without which a URL has no password.
    pub at_sign: usize,
    pub bearer: usize,
    pub cookie: usize,
    pub command: usize,
    pub curl: CommandSearch,
    pub other_command: CommandSearch,
    pub armour: usize,
    pub escape: usize,
    pub base64: usize,
    pub json_string: usize,
    pub table_line: usize,
    pub table_rows: usize,
    /// The end of the last row of an HTML table that was read.
    pub markup_row: usize,
    pub header: Option<Box<HeaderSearch>>,
    pub has_read_sql: bool,
    pub tree: usize,
    pub map: usize,
    pub collection: usize,
    pub list: usize,
    pub field: Range<usize>,
    pub formats: Option<HashMap<RuleId, usize>>,
}

/// How far the text was searched for a command, and the last one found: its place and its number.
#[derive(Default)]
pub(super) struct CommandSearch {
    pub searched: usize,
    pub last: Option<(usize, usize)>,
}

/// The last row whose table's header was looked for, and the cells of that header.
#[derive(Default)]
pub(super) struct HeaderSearch {
    pub row: Range<usize>,
    pub cells: Vec<Range<usize>>,
    pub header: Vec<Range<usize>>,
}

impl<'a> Pass<'a> {
    #[inline]
    pub fn new(rules: &'a RuleSet, string: &'a str) -> Self {
        Self {
            rules,
            least: Runs::Always,
            index: &INDEX,
            string,
            text: string.as_bytes(),
            key: b"",
            document: Document::default(),
            layers: Layers::default(),
            hits: Vec::new(),
            done: Progress::default(),
            seen: Seen::default(),
        }
    }

    /// What comes before `index`: the text, or the member's name if the value starts there.
    pub fn text_before(&self, index: usize, most: usize) -> &'a [u8] {
        if index == 0 {
            behind(self.key, self.key.len(), most)
        } else {
            behind(self.text, index, most)
        }
    }

    #[inline]
    pub fn is_enabled(&self, rule: RuleId) -> bool {
        self.rules.runs(rule) >= self.least
    }

    pub fn is_on(&self, rule: Coded) -> bool {
        self.is_enabled(rule as RuleId)
    }

    /// Reports a value that is surely a secret.
    pub fn report(&mut self, rule: Coded, span: Range<usize>) {
        self.report_as(rule, span, true);
    }

    pub fn report_as(&mut self, rule: Coded, span: Range<usize>, is_sure: bool) {
        if self.is_on(rule) {
            let (rank, rule) = (CODED[rule as RuleId].rank, rule as RuleId);
            self.add(Hit { span, rank, rule, is_sure });
        }
    }

    /// A hit and its placeholder take more memory than a short secret. So past a cap the last hit
    /// grows to cover each new one, and the text between them is masked too.
    pub fn add(&mut self, hit: Hit) {
        let most = FEWEST_HITS_KEPT.max(self.text.len() / BYTES_PER_HIT);
        if let Some(last) = self.hits.get_mut(most) {
            last.span = last.span.start.min(hit.span.start)..last.span.end.max(hit.span.end);
            last.is_sure = false;
        } else {
            self.hits.push(hit);
        }
    }

    pub fn add_all(&mut self, hits: impl IntoIterator<Item = Hit>) {
        for hit in hits {
            self.add(hit);
        }
    }
}
