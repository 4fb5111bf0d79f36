//! Secrets that only other strings of a message give away: a cell under a header, the argument of
//! an option, the data of a Kubernetes `Secret`, the lines of a private key.

use crate::Finding;
use crate::detect::{Detectors, JsonNode};
use crate::json::Value;
use crate::scan::secret::{Context, Scanned, tree};

/// A longer string is prose, and names nothing.
const LONGEST_NAME: usize = 128;
/// Enough for an RSA key of 16,384 bits.
const MOST_KEY_LINES: usize = 256;

/// Notes the strings that may give others away, while a message is scanned string by string.
#[derive(Default)]
pub(super) struct Structure<'j> {
    /// The lists and objects around such strings.
    containers: Vec<Value<'j>>,
    key_headers: Vec<Value<'j>>,
}

impl<'j> Structure<'j> {
    /// Returns whether `string` is such a string.
    #[inline]
    pub fn note(&mut self, string: Value<'j>, text: &str, scanned: &Scanned) -> bool {
        let may_name = scanned.has_name || scanned.opens_private_key;
        if !may_name || text.len() > LONGEST_NAME || string.is_key() {
            return false;
        }
        if scanned.opens_private_key {
            self.key_headers.push(string);
            return true;
        }
        if !tree::may_name_others(JsonNode(string)) {
            return string.key().is_none();
        }
        for container in string.ancestors().take(3) {
            if !self.containers.iter().rev().take(8).any(|noted| *noted == container) {
                self.containers.push(container);
            }
        }
        true
    }

    /// The values that are named from elsewhere, with their names, in the order of the message.
    pub fn named_values(&mut self, root: Value<'j>) -> Vec<(Value<'j>, &'j str)> {
        self.containers.sort_unstable_by_key(|container| container.span().start);
        self.containers.dedup();
        let mut named = Vec::new();
        for &container in self.containers.iter().filter(|container| root.contains(**container)) {
            tree::named_values(JsonNode(container), &mut |value, name| named.push((value.0, name)));
        }
        named.retain(|(value, _)| value.as_text().is_some());
        named.sort_by_key(|(value, _)| value.span().start);
        named.dedup_by_key(|(value, _)| *value);
        named
    }

    /// The lines of private keys that are a string each, in the order of the message. The strings
    /// that follow a header under the same key are scanned as one text.
    pub fn key_lines(&self, root: Value<'j>, detectors: &Detectors) -> Vec<(Value<'j>, Finding)> {
        let (mut found, mut strings) = (Vec::new(), root.strings().peekable());
        for header in &self.key_headers {
            while strings.next_if(|(string, _)| string < header).is_some() {}
            if strings.peek().is_none_or(|(string, _)| string != header) {
                continue;
            }
            let (mut joined, mut lines) = (String::new(), Vec::new());
            let is_line =
                |(string, _): &(Value, &str)| !string.is_key() && string.key() == header.key();
            for (string, text) in strings.by_ref().filter(is_line).take(MOST_KEY_LINES) {
                if text.len() > 2 * LONGEST_NAME {
                    break;
                }
                lines.push((string, joined.len()..joined.len() + text.trim_end().len()));
                joined.extend([text, "\n"]);
                if text.contains("---END ") {
                    break;
                }
            }
            let keys = detectors.scan_secrets(&joined, Context::default());
            for key in keys.filter(|finding| finding.rule == "private-key-block") {
                for (string, line) in &lines {
                    let (start, end) = (key.start.max(line.start), key.end.min(line.end));
                    if start < end {
                        found.push((
                            *string,
                            Finding {
                                start: start - line.start,
                                end: end - line.start,
                                ..key.clone()
                            },
                        ));
                    }
                }
            }
        }
        found
    }
}
