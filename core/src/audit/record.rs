//! One record, as it is read back from the log.

use crate::json::{DEPTH_CEILING, Edits, Json, Value, quoted};
use crate::printable::printable;

/// One line of the log. Its texts were masked when it was written, but are not made printable.
pub struct Record<'a>(Json<'a>);

/// The findings of one rule in a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tally<'a> {
    /// `secret`, `pii` or `injection`.
    pub kind: &'a str,
    /// The rule that found them.
    pub rule: &'a str,
    /// How many it found.
    pub count: usize,
}

impl<'a> Record<'a> {
    /// Nothing if the line is not a JSON object.
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let json = Json::from_bytes(line.trim_ascii(), DEPTH_CEILING + 8).ok();
        json.filter(|json| json.root().is_object()).map(Self)
    }

    pub(super) fn root(&self) -> Value<'_> {
        self.0.root()
    }

    /// The record as it stands in the file.
    pub fn line(&self) -> &str {
        self.0.text()
    }

    /// The record with all that is invisible in its strings written out, but for line feeds.
    pub fn printable_json(&self) -> String {
        let mut edits = Edits::default();
        for (string, text) in self.0.root().strings() {
            let lines = Vec::from_iter(text.split('\n').map(printable));
            edits.replace(string, quoted(&lines.join("\n")));
        }
        edits.apply(self.0.root())
    }

    /// A member that is a string, such as `ts`, `id`, `event`, `server`, `outcome` or `rule`.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.root().text_of(key)
    }

    /// The JSON text of any member.
    pub fn raw(&self, key: &str) -> Option<&str> {
        self.0.root().get(key).map(Value::raw)
    }

    /// The tool, prompt, resource or definition that it is about.
    pub fn subject(&self) -> Option<&str> {
        ["tool", "prompt", "resource", "name"].into_iter().find_map(|key| self.text(key))
    }

    /// The id under which a person was asked about it.
    pub fn approval(&self) -> Option<&str> {
        self.text("approval").or_else(|| self.0.root().get("approved")?.text_of("id"))
    }

    /// What the detectors found in its message.
    pub fn findings(&self) -> impl Iterator<Item = Tally<'_>> {
        self.0.root().get("findings").into_iter().flat_map(Value::elements).filter_map(|tally| {
            let count = tally.get("count")?.as_f64()? as usize;
            Some(Tally { kind: tally.text_of("kind")?, rule: tally.text_of("rule")?, count })
        })
    }

    /// The rules that refused it, asked about it or found something in it.
    pub fn rules(&self) -> impl Iterator<Item = &str> {
        let approved = self.0.root().get("approved").and_then(|approved| approved.text_of("rule"));
        let deciding = self.text("rule").or(approved);
        let found = self.findings().map(|tally| tally.rule);
        let others = found.filter(move |rule| Some(*rule) != deciding);
        deciding.into_iter().flat_map(|rules| rules.split(", ")).chain(others)
    }
}
