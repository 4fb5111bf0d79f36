//! Keeps a value that has been put back into an edit from reaching the model by way of the client.

use anyhow::{Context, Result, ensure};
use callward_wire::json::{Edits, Json, Value, quoted};

pub fn has_placeholder(text: &str) -> bool {
    memchr::memmem::find(text.as_bytes(), b"REDACTED").is_some()
}

/// Fails if an edit's old text is not in its file. A client would say so by quoting that text, in
/// an error that no hook can change.
pub fn check_old_texts(restored: &str) -> Result<()> {
    let restored = Json::parse(restored)?;
    let mut file = ("", String::new());
    for edit in restored.root().descendants().filter(|value| value.is_object()) {
        let Some((path, old)) = edit.text_of("path").zip(edit.text_of("old_text")) else {
            continue;
        };
        if file.0 != path {
            let bytes = std::fs::read(path).with_context(|| format!("cannot read {path}"))?;
            file = (path, String::from_utf8_lossy(&bytes).replace('\r', ""));
        }
        // A patch's anchor has its mark, and a file's last line may have no end.
        let old = old.strip_prefix("@@ ").unwrap_or(old).replace('\r', "");
        ensure!(
            file.1.contains(old.trim_end_matches('\n')),
            "its old text is not in {path}. Nothing was written. Read the file again, and copy \
            the lines exactly"
        );
    }
    Ok(())
}

/// The same edit without the lines at its start and end that it leaves as they are, for a client
/// that shows the model any changed arguments. Nothing if a placeholder is among the rest.
pub fn without_placeholders(edit: Value) -> Option<String> {
    let (old_value, new_value) = (edit.get("old_text")?, edit.get("new_text")?);
    let old: Vec<_> = old_value.as_str()?.split_inclusive('\n').collect();
    let new: Vec<_> = new_value.as_str()?.split_inclusive('\n').collect();
    let is_same = |(old, new): &(&&str, &&str)| old == new;
    let same_start = old.iter().zip(&new).take_while(is_same).count();
    let ends = old[same_start..].iter().rev().zip(new[same_start..].iter().rev());
    let same_end = ends.take_while(is_same).count();
    // Lines without a placeholder stay, to tell the edit's place.
    let last_before = old[..same_start].iter().rposition(|line| has_placeholder(line));
    let first_after =
        old[old.len() - same_end..].iter().rev().rposition(|line| has_placeholder(line));
    let [start, end] = [last_before, first_after].map(|line| line.map_or(0, |at| at + 1));
    let [old, new] = [old, new].map(|lines| lines[start..lines.len() - end].concat());
    if old.is_empty() || has_placeholder(&old) || has_placeholder(&new) {
        return None;
    }
    let mut edits = Edits::default();
    edits.replace(old_value, quoted(&old));
    edits.replace(new_value, quoted(&new));
    Some(edits.apply(edit))
}
