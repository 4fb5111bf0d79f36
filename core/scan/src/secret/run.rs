//! Runs one pass: hands each of the prefilter's marks to the detector it is for, and scans what
//! lies under a view or an encoding with a pass of its own.

use std::ops::Range;

use super::bytes::{self, at, before, is_any, is_word, skip_back, word_end};
use super::context::{self, assignment, command, file, hash, header, label, private_key, url};
use super::cue::Cue;
use super::encoded::Encoded;
use super::hits::{self, Hit};
use super::pass::Pass;
use super::prefilter::{self, Marks, Visitor};
use super::rule_set::Runs;
use super::views::{self, DiffSide, Layer, View};
use super::{card, personal, tokens};

/// No built-in rule finds anything in less, unless the text has a name.
const SHORTEST_TEXT: usize = 7;

#[inline]
pub(super) fn run(pass: &mut Pass) {
    if pass.text.len() >= SHORTEST_TEXT {
        prefilter::run(pass.rules.simd, pass.text, pass);
    } else {
        pass.seen.name = context::is_short_name(pass.text);
    }
    if pass.rules.has_opt_in() || pass.least == Runs::ForAudit {
        personal::personal_data(pass);
    }
    if !pass.rules.user.formats.is_empty() {
        tokens::user_rules(pass);
    }
    if !pass.key.is_empty() {
        assignment::member(pass);
    }
    if !pass.document.name.is_empty() {
        file::secret_file(pass);
    }
    if pass.seen.nul | pass.seen.terminal_escape | !pass.seen.prefixed_lines.is_empty() {
        outermost_view(pass);
    }
}

/// Judges the whole text as a JSON number.
pub(super) fn number(pass: &mut Pass) {
    if context::tree::may_be_secret_number(pass.string) {
        card::named_card(pass);
        assignment::number(pass);
        if pass.rules.has_opt_in() || pass.least == Runs::ForAudit {
            personal::named_number(pass);
        }
    }
}

/// Takes off the outermost view that the pass met. The pass inside takes off the next.
#[cold]
fn outermost_view(pass: &mut Pass) {
    let whole = |is_seen: bool| Vec::from_iter(is_seen.then_some(0..pass.text.len()));
    let prefixes = match pass.seen.diff {
        Some(true) if views::is_diff(pass.text) => &[Some(DiffSide::Old), Some(DiffSide::New)][..],
        Some(true) => &[Some(DiffSide::Both)],
        _ => &[None],
    };
    let kinds = [
        (vec![Layer::Utf16], whole(pass.seen.nul)),
        (vec![Layer::Terminal], whole(pass.seen.terminal_escape)),
        (
            prefixes.iter().map(|diff| Layer::LinePrefixes(*diff)).collect(),
            std::mem::take(&mut pass.seen.prefixed_lines),
        ),
    ];
    for (layers, windows) in kinds {
        if !windows.is_empty() && pass.layers.allows(layers[0]) {
            for window in windows {
                for &layer in &layers {
                    let hits = under_view(pass, &View::new(layer, window.clone()));
                    pass.add_all(hits);
                }
            }
            return;
        }
    }
}

/// What a pass finds once `view` is taken off, at its places in the text as it stands.
fn under_view(pass: &Pass, view: &View) -> Vec<Hit> {
    let mut hits = scan_inside(pass, &view.take_off(pass.string), view.layer());
    view.map_back(pass.string, &mut hits);
    hits
}

fn scan_inside(outer: &Pass, text: &str, layer: Layer) -> Vec<Hit> {
    let mut pass = Pass::new(outer.rules, text);
    (pass.least, pass.layers) = (outer.least, outer.layers.with(layer));
    pass.document = if layer.is_whole_text() { outer.document } else { outer.document.part() };
    run(&mut pass);
    if !pass.hits.is_empty() {
        hits::merge(text, &mut pass.hits);
    }
    pass.hits
}

#[inline(never)]
fn at_cue(pass: &mut Pass, index: usize) {
    match prefilter::cue_at(pass.text, index) {
        Some(Cue::Name) => at_name(pass, index),
        Some(Cue::Key) => {
            private_key::private_key(pass, index);
            at_name(pass, index);
        }
        Some(Cue::Bearer) => header::bearer(pass, index),
        Some(Cue::Cookie) => header::cookies(pass, index),
        Some(Cue::Url) => url::url(pass, index),
        Some(Cue::GoAddress) => url::go_address(pass, index),
        Some(Cue::Escape) => escaped(pass, index),
        Some(Cue::Flag) => command::flag(pass, index),
        Some(Cue::Sql) => command::identified_by(pass, index),
        Some(Cue::Chinese) => assignment::chinese_password(pass, index),
        Some(Cue::Marker) => context::at_marker(pass, index),
        Some(Cue::Snmp) => command::snmp_community(pass, index),
        Some(Cue::Community) => command::named_community(pass, index),
        None => {
            pass.seen.nul |= pass.text.get(index) == Some(&0);
            pass.seen.terminal_escape |= pass.text.get(index) == Some(&0x1b);
        }
    }
}

#[inline]
fn at_name(pass: &mut Pass, cue: usize) {
    if let Some(string) = context::at_name(pass, cue) {
        let hits = under_view(pass, &string);
        pass.add_all(hits);
    }
}

/// Looks at the text around `%3D` or `\u003d` with its escapes undone.
fn escaped(pass: &mut Pass, cue: usize) {
    let text = pass.text;
    if cue < pass.done.escape || !pass.layers.allows(Layer::Escapes) {
        return;
    }
    let Some(view) = View::around_escape(text, cue, pass.done.escape) else { return };
    pass.done.escape = view.end();
    for hit in under_view(pass, &view) {
        // An escaped quote may have been paired with a real one, around what is no value.
        let start = hit.span.start;
        let is_outside = before(text, start, 1) == b'"' && is_any(at(text, start), b",:]}");
        if !is_outside && memchr::memchr(b'"', &text[hit.span.clone()]).is_none() {
            pass.add(hit);
        }
    }
}

/// Looks inside an opaque word if it is base64 of text.
fn base64(pass: &mut Pass, word: Range<usize>) {
    let start = word.start + bytes::escape_tail(pass.text, word.start);
    if start >= pass.done.base64
        && pass.layers.allows(Layer::Base64)
        && let Some(encoded) = Encoded::at(pass.text, start)
    {
        pass.done.base64 = encoded.end();
        for hit in scan_inside(pass, encoded.text(), Layer::Base64) {
            pass.add(Hit { span: encoded.to_mask(hit.span.clone()), ..hit });
        }
    }
}

#[inline(never)]
fn opaque_words(pass: &mut Pass, offset: usize, marks: u64) {
    let mut rest = marks;
    loop {
        let passed = pass.done.word.saturating_sub(offset).min(64) as u32;
        rest &= u64::MAX.checked_shl(passed).unwrap_or(0);
        if rest == 0 {
            return;
        }
        let index = offset + rest.trailing_zeros() as usize;
        let word = skip_back(pass.text, index, usize::MAX, is_word)..word_end(pass.text, index + 1);
        pass.done.word = word.end;
        tokens::infixed_formats(pass, word.clone());
        label::labelled_word(pass, word.clone());
        hash::password_hash(pass, &word);
        base64(pass, word);
    }
}

impl Visitor for Pass<'_> {
    #[inline(always)]
    fn visit(&mut self, offset: usize, marks: Marks) {
        let (text, index) = (self.text, self.index);
        for (start, bits) in marked_blocks(offset, marks.long_words) {
            for place in places(start, bits).filter(|&place| index.may_start_token(text, place)) {
                tokens::prefixed_formats(self, place);
                assignment::bundler_credentials(self, place);
            }
        }
        for (start, bits) in marked_blocks(offset, marks.cues) {
            places(start, bits).for_each(|place| at_cue(self, place));
        }
        for (start, bits) in marked_blocks(offset, marks.opaque) {
            if self.done.word < start + 64 {
                opaque_words(self, start, bits);
            }
        }
        for (start, bits) in marked_blocks(offset, marks.numbers) {
            places(start, bits).for_each(|place| card::card(self, place));
        }
    }
}

/// The start and the bits of each block with a mark, found without a branch for each block.
#[inline(always)]
fn marked_blocks(offset: usize, blocks: &[u64]) -> impl Iterator<Item = (usize, u64)> {
    let marked = blocks
        .iter()
        .enumerate()
        .fold(0, |marked, (block, &bits)| marked | u64::from(bits != 0) << block);
    places(0, marked).map(move |block| (offset + 64 * block, blocks[block]))
}

#[inline(always)]
fn places(offset: usize, mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (bits != 0).then(|| offset + bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        place
    })
}
