//! The secret detector, through its public interface.

#![allow(clippy::unwrap_used)]

mod context;
mod custom;
mod encodings;
mod known;
mod packs;
mod personal;
mod properties;
mod structure;

use callward_scan::Finding;
use callward_scan::config::Redaction;
use callward_scan::secret::{RulePack, SecretScanner};
use serde_json::{Value, json};

fn configured(config: Value) -> Result<SecretScanner, callward_scan::ConfigError> {
    SecretScanner::new(&serde_json::from_value::<Redaction>(config).unwrap())
}

fn scanner() -> SecretScanner {
    configured(json!({})).unwrap()
}

fn findings(scanner: &SecretScanner, text: &str, key: Option<&str>) -> Vec<Finding> {
    let mut findings = Vec::new();
    scanner.scan(text, key, &mut findings);
    findings
}

/// The text with each finding between `«` and `»`.
fn marked(scanner: &SecretScanner, text: &str, key: Option<&str>) -> String {
    let mut marked = text.to_owned();
    for finding in findings(scanner, text, key).iter().rev() {
        marked.insert(finding.end, '»');
        marked.insert(finding.start, '«');
    }
    marked
}

/// Fills in fields such as `{alnum:32}`, as a pack's samples are.
fn fill(template: &str) -> String {
    let pack =
        json!({"version": 1, "rules": [{"name": "t", "pattern": "t", "matches": [template]}]});
    RulePack::parse("test", &pack.to_string()).unwrap().examples(7).unwrap().remove(0).1
}

/// Each case shows what must be found between `«` and `»`; nothing else may be.
#[track_caller]
fn check(scanner: &SecretScanner, cases: &[&str]) {
    let wrong = cases.iter().filter_map(|case| {
        let expected = fill(case);
        let actual = marked(scanner, &expected.replace(['«', '»'], ""), None);
        (actual != expected).then(|| format!("expected {expected}\n     got {actual}\n"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "\n{wrong}");
}
