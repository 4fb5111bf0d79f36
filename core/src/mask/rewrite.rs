//! Makes the edits that mask what a sweep found and flag its injections.

use std::ops::Range;

use super::blob::{self, Contents};
use super::schema::Schema;
use super::sections::Library;
use super::shelf::Sighting;
use super::sweep::Hit;
use super::{Masker, Reading, found, notice, spliced};
use crate::Finding;
use crate::json::{Edits, Json, Value, quoted};

const SCHEMA_BROKEN: &str = "Callward masked a secret in this result, and the tool's output schema \
    allows no mask in its place, so the structured content was left out. The tool itself did not fail.";

impl Masker<'_> {
    pub(super) fn rewrite(
        &self,
        message: Value,
        reading: &Reading,
        hits: &[Hit],
        mut library: Library,
    ) -> Edits {
        let (notice, mut edits) = (notice::make(self.vault), Edits::default());
        let mut schema = reading.schema.map(|(schema, instance)| Schema::new(schema, instance));
        let mut bodies = message.get("result").into_iter().flat_map(|r| [Some(r), r.get("result")]);
        let structured = bodies.find_map(|body| body?.get("structuredContent"));
        let (mut needs_block, mut breaks_schema, mut copy) = (false, false, None);
        let mut room = self.vault.capacity;
        for hit in hits {
            let (string, text) = (hit.string, hit.contents.text());
            let this_copy = structured.is_some_and(|structured| structured.contains(string));
            let is_new_copy = copy.replace(this_copy) != Some(this_copy);
            let masks = self.shelve(hit, &mut library, is_new_copy, &mut room);
            let spans = hit.secrets.iter().map(|finding| finding.start..finding.end);
            let mut parts: Parts = spans.zip(masks.iter().map(|m| &**m)).collect();
            let mut schema = schema.as_mut().filter(|schema| schema.instance.contains(string));
            let is_flagged = !hit.injections.is_empty()
                && !reading.is_definition(string)
                && !text.contains(&notice);

            if let Contents::Encoded(_) = hit.contents {
                if !parts.is_empty() {
                    let encoded = blob::encode(&spliced(text, parts));
                    match schema.is_none_or(|schema| schema.allows_base64(string, &encoded)) {
                        true => edits.replace(string, quoted(&encoded)),
                        false => breaks_schema = true,
                    }
                }
                needs_block |= is_flagged;
                continue;
            }
            if let Some(schema) = &mut schema
                && !parts.is_empty()
                && !schema.allows(string, &spliced(text, parts.iter().cloned()))
            {
                match schema.stand_in(string, &hit.secrets, &masks) {
                    Some(stand_in) => {
                        self.note_stand_ins(reading, &stand_in.masks);
                        edits.replace(string, quoted(&stand_in.text));
                    }
                    None => breaks_schema = true,
                }
                needs_block |= is_flagged;
                continue;
            }
            if is_flagged {
                let flagged = with_notices(hit, &parts, &notice).filter(|(flagged, _)| {
                    schema.is_none_or(|s| s.allows(string, &spliced(text, flagged.iter().cloned())))
                });
                needs_block |= flagged.as_ref().is_none_or(|(_, is_left_out)| *is_left_out);
                parts = flagged.map_or(parts, |(flagged, _)| flagged);
            }
            edits.splice(string, parts);
        }
        let mut blocks = Vec::from_iter(needs_block.then_some(notice));
        if let Some((_, instance)) = reading.schema.filter(|_| breaks_schema) {
            blocks.push(SCHEMA_BROKEN.into());
            fail_without(instance, &mut edits);
        }
        if !blocks.is_empty() {
            self.add_text_blocks(message, &blocks, &mut edits);
        }
        edits
    }

    fn note_stand_ins(&self, reading: &Reading, masks: &[String]) {
        self.with_shelf(|shelf| {
            for document in reading.documents.iter().take(64) {
                masks.iter().for_each(|mask| shelf.note_stand_in(document, mask));
            }
        });
    }

    /// Makes the placeholders for one string, and keeps what is needed to restore them. `room` is
    /// how many new values the message may still add: more would only evict its own.
    fn shelve(
        &self,
        hit: &Hit,
        library: &mut Library,
        is_new_copy: bool,
        room: &mut usize,
    ) -> Vec<String> {
        let text = if hit.secrets.is_empty() { "" } else { hit.contents.text() };
        let sections = library.sections(hit.string, text);
        let keeps_leads = !sections.is_empty() && *room > 0;
        let is_in_json = keeps_leads && Json::parse(text).is_ok();
        let (mut before, mut at) = (String::new(), 0);
        self.with_shelf(|shelf| {
            if is_new_copy {
                shelf.begin_reading();
            }
            let shelved = |finding: &Finding| {
                let (document, value) = (sections.at(finding.start), found(text, finding));
                let placeholder = self.placeholder(text, finding, document);
                if *room > 0 {
                    if keeps_leads {
                        before.push_str(text.get(at..finding.start).unwrap_or_default());
                    }
                    let rule = &finding.rule;
                    let sighting = Sighting { rule, value, document, before: &before, is_in_json };
                    *room -= usize::from(shelf.put(&placeholder, &sighting));
                    before.push_str(if keeps_leads { &placeholder } else { "" });
                    at = finding.end;
                }
                placeholder
            };
            hit.secrets.iter().map(shelved).collect()
        })
    }
}

type Parts<'t> = Vec<(Range<usize>, &'t str)>;

/// `masks` with notices among them, and whether a finding was left without one. Nothing if the
/// string can take no notice.
fn with_notices<'t>(hit: &Hit, masks: &Parts<'t>, notice: &'t str) -> Option<(Parts<'t>, bool)> {
    const MOST_NOTICES: usize = 64;
    let text = hit.contents.text();
    if notice::must_stay_whole(hit.string) {
        return None;
    }
    let spans: Vec<_> =
        hit.injections.iter().take(MOST_NOTICES).map(|found| found.start..found.end).collect();
    let (places, is_left_out) = notice::places(text, &spans);
    let mut parts = masks.clone();
    for place in places {
        let around = masks[..masks.partition_point(|(span, _)| span.start < place)].last();
        let place = around.map_or(place, |(span, _)| span.end.max(place));
        parts.push((place..place, notice));
    }
    parts.sort_by_key(|(span, _)| (span.start, span.end));
    Some((parts, is_left_out || hit.injections.len() > MOST_NOTICES))
}

/// Removes `structuredContent`. Clients accept that of a tool with a schema only in an error.
fn fail_without(instance: Value, edits: &mut Edits) {
    if let Some(result) = instance.parent() {
        let is_dropped = |member: Value| member == instance || member.key() == Some("isError");
        edits.rework(result, is_dropped, &["\"isError\":true".into()]);
    }
}
