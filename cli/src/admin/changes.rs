//! Changed definitions as a reviewer is shown them: side by side, with nothing invisible.

use std::time::Instant;

use callward::hosting::printable;
use callward::{Change, Difference, Finding, Topic};
use serde_json::{Value, json};
use similar::ChangeTag;

use super::text::visible;
use crate::diff::{self, Diff};

pub fn describe(changes: &[Change]) -> Value {
    let deadline = diff::deadline();
    let one = |change: &Change| {
        let differences = change.differences.iter().map(|one| side_by_side(one, deadline));
        json!({
            "server": change.server,
            "kind": change.kind,
            "name": printable(&change.name),
            "status": change.status,
            "sha256": change.sha256,
            "differences": differences.collect::<Value>(),
            "findings": change.findings.iter().map(finding).collect::<Value>(),
        })
    };
    changes.iter().map(one).collect()
}

fn finding(Finding { rule, level, reason, pointer, .. }: &Finding) -> Value {
    json!({ "rule": rule, "level": level, "reason": reason, "pointer": pointer.as_deref().map(printable) })
}

/// Each side is a list of `[text, whether only this side has it]`.
fn side_by_side(difference: &Difference, deadline: Instant) -> Value {
    let Difference { pointer, topic, before, after } = difference;
    let laid_out = |text: &String| match topic {
        Topic::Wording => visible(text),
        _ if text.len() <= 48 => visible(text),
        _ => visible(
            &serde_json::from_str(text).map_or(text.clone(), |json: Value| format!("{json:#}")),
        ),
    };
    let [before, after] = [before, after].map(|side| side.as_ref().map(laid_out));
    let [old, new] = [&before, &after].map(|side| side.as_deref().unwrap_or_default());
    let words = Diff::of_words(old, new, deadline);
    let runs = |own: ChangeTag| {
        let mut runs: Vec<(String, bool)> = Vec::new();
        let side = words.changes();
        let mut side = side.filter(|word| [own, ChangeTag::Equal].contains(&word.tag())).peekable();
        while let Some(word) = side.next() {
            // A space between two changed words reads as part of the change.
            let joins = word.value() == " "
                && runs.last().is_some_and(|(_, is_own)| *is_own)
                && side.peek().is_some_and(|next| next.tag() == own);
            let is_own = word.tag() == own || joins;
            match runs.last_mut().filter(|(_, was_own)| *was_own == is_own) {
                Some((run, _)) => run.push_str(word.value()),
                None => runs.push((word.value().into(), is_own)),
            }
        }
        runs
    };
    json!({
        "pointer": printable(pointer),
        "topic": topic,
        "before": before.as_ref().map(|_| runs(ChangeTag::Delete)),
        "after": after.as_ref().map(|_| runs(ChangeTag::Insert)),
    })
}
