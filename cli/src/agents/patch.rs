//! The `*** Begin Patch` format of Codex and others, as the edits that it stands for.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use callward_wire::json::{Object, Value};
use serde_json::json;
use similar::ChangeTag;

use crate::diff::{self, Diff};

const ADD: &str = "*** Add File:";
const UPDATE: &str = "*** Update File:";
const NAMING_A_FILE: [&str; 4] = [ADD, UPDATE, "*** Delete File:", "*** Move to:"];

pub struct Patch<'t> {
    text: &'t str,
    paths: Vec<&'t str>,
    parts: Vec<Part<'t>>,
}

/// Lines of one kind that follow one another.
struct Part<'t> {
    kind: Kind,
    path: &'t str,
    span: Range<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    NewFile,
    Hunk,
    /// `@@`, and a line of the file that the next hunk comes after.
    Anchor,
    /// Lines that the format has no place for. A client may still make something of them.
    Unknown,
}

impl<'t> Patch<'t> {
    pub fn parse(text: &'t str) -> Option<Self> {
        if !text.contains("*** Begin Patch") {
            return None;
        }
        let mut patch = Self { text, paths: Vec::new(), parts: Vec::new() };
        let (mut section, mut path, mut end) = (Kind::Unknown, "", 0);
        for line in text.split_inclusive('\n') {
            let span = end..end + line.len();
            end = span.end;
            let header = NAMING_A_FILE
                .iter()
                .find_map(|mark| Some((*mark, line.trim().strip_prefix(mark)?.trim())));
            patch.paths.extend(header.map(|(_, named)| named));
            let kind = match (header, section) {
                (Some((mark @ (ADD | UPDATE), named)), _) => {
                    section = if mark == ADD { Kind::NewFile } else { Kind::Hunk };
                    path = named;
                    continue;
                }
                (Some(_), _) => continue,
                _ if ["*** Begin Patch", "*** End Patch", "*** End of File", "@@"]
                    .contains(&line.trim_end()) =>
                {
                    continue;
                }
                (_, Kind::NewFile) if line.starts_with('+') => Kind::NewFile,
                (_, Kind::Hunk) if line.starts_with("@@ ") => Kind::Anchor,
                (_, Kind::Hunk) if line.starts_with([' ', '+', '-', '\r', '\n']) => Kind::Hunk,
                _ => Kind::Unknown,
            };
            match patch.parts.last_mut() {
                Some(last) if (last.kind, last.span.end) == (kind, span.start) => {
                    last.span.end = span.end;
                }
                _ => patch.parts.push(Part { kind, path, span }),
            }
        }
        Some(patch)
    }

    /// The arguments of `write`: every file in `path`, and one of `edits` for each part.
    pub fn arguments(&self, absolute: impl Fn(&str) -> String) -> String {
        let edit = |part: &Part| {
            let (path, text) = (absolute(part.path), &self.text[part.span.clone()]);
            match part.kind {
                Kind::NewFile => json!({ "path": path, "content": side(text, '-') }),
                Kind::Hunk => {
                    json!({ "path": path, "old_text": side(text, '+'), "new_text": side(text, '-') })
                }
                Kind::Anchor => json!({ "path": path, "old_text": text }),
                Kind::Unknown => json!({ "lines": text }),
            }
        };
        let paths = serde_json::Value::from_iter(self.paths.iter().map(|path| absolute(path)));
        let edits = serde_json::Value::from_iter(self.parts.iter().map(edit));
        Object::new().raw("path", &paths.to_string()).raw("edits", &edits.to_string()).finish()
    }

    /// The patch with those parts written anew that differ between two forms of its arguments.
    pub fn changed(&self, old: Value, new: Value) -> Result<String> {
        const UNFIT: &str = "its changed arguments no longer fit its patch";
        let (old_edits, new_edits) = old.get("edits").zip(new.get("edits")).context(UNFIT)?;
        ensure!(new_edits.elements().count() == self.parts.len(), UNFIT);
        ensure!(
            old.get("path").map(Value::canonical) == new.get("path").map(Value::canonical),
            UNFIT
        );
        let (mut patch, mut copied) = (String::new(), 0);
        for (part, (old, new)) in
            self.parts.iter().zip(old_edits.elements().zip(new_edits.elements()))
        {
            if old.raw() == new.raw() {
                continue;
            }
            patch += &self.text[copied..part.span.start];
            copied = part.span.end;
            let text = |key| new.text_of(key).context(UNFIT);
            patch += &match part.kind {
                Kind::NewFile => hunk("", text("content")?),
                Kind::Hunk => hunk(text("old_text")?, text("new_text")?),
                Kind::Anchor => text("old_text")?.into(),
                Kind::Unknown => text("lines")?.into(),
            };
        }
        Ok(patch + &self.text[copied..])
    }
}

/// The lines of a hunk that lack `other_mark`, without their marks.
fn side(hunk: &str, other_mark: char) -> String {
    let lines = hunk.split_inclusive('\n').filter(|line| !line.starts_with(other_mark));
    lines.map(|line| line.strip_prefix([' ', '+', '-']).unwrap_or(line)).collect()
}

fn hunk(old: &str, new: &str) -> String {
    let (old, new): (Vec<_>, Vec<_>) =
        (old.split_terminator('\n').collect(), new.split_terminator('\n').collect());
    let mut hunk = String::new();
    for line in Diff::of_pieces(old, new, diff::deadline()).changes() {
        let mark = match line.tag() {
            ChangeTag::Equal => " ",
            ChangeTag::Delete => "-",
            ChangeTag::Insert => "+",
        };
        hunk.extend([mark, line.value(), "\n"]);
    }
    hunk
}
