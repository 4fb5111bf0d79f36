//! The narrowest change that would have let an event through.

use serde_json::{Map, Value, json};

use super::Record;
use crate::Config;
use crate::config::Target;
use crate::guard::LOCAL;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Advice {
    pub text: String,
    /// JSON to merge into the config.
    pub config: Option<String>,
}

fn advice(text: impl Into<String>, config: Option<Value>) -> Advice {
    Advice { text: text.into(), config: config.map(|config| format!("{config:#}")) }
}

impl Record<'_> {
    pub(super) fn target(&self) -> Option<Target> {
        Target::of_method(self.text("method")?)
    }

    pub(super) fn qualified_name(&self) -> String {
        format!(
            "{}__{}",
            self.text("server").unwrap_or_default(),
            self.subject().unwrap_or_default()
        )
    }

    /// Nothing for an event in which the guard did not step in.
    pub fn advice(&self, config: &Config) -> Vec<Advice> {
        let server = self.text("server").unwrap_or_default();
        let review = || {
            advice(format!("Look at the definition and approve it: callward review {server}"), None)
        };
        let mut all = Vec::new();
        all.extend(
            self.text("approval").filter(|_| self.text("event") != Some("approval_answered")).map(
                |id| {
                    advice(
                        format!(
                            "For this one call, while it has not expired: callward approve {id}"
                        ),
                        None,
                    )
                },
            ),
        );
        if matches!(self.text("event"), Some("definition_changed" | "definition_withheld")) {
            return vec![review()];
        }
        for rule in self.rules() {
            let exception = |section: &str, text: &str| {
                let mut narrow = json!({ "rule": rule, "server": server });
                self.subject()
                    .filter(|_| self.text("resource").or(self.text("prompt")).is_none())
                    .inspect(|tool| narrow["tool"] = json!(tool));
                advice(text, Some(json!({ section: { "exceptions": [narrow] } })))
            };
            let found = self.findings().find(|tally| tally.rule == rule).map(|tally| tally.kind);
            all.push(match (rule, found) {
                (_, Some("injection")) => exception("injection", "To stop this rule from flagging it:"),
                (_, Some(_)) => exception("redaction", "To stop masking this here (add `sha256` for one value only):"),
                ("pin-changed" | "pin-new" | "poisoned", _) => review(),
                ("rateLimit", _) => {
                    let rate = crate::policy::rate(config, server, self.subject().unwrap_or_default());
                    let limits = json!({ "perTool": { self.qualified_name(): 2 * rate.unwrap_or(120.0).ceil() as u64 } });
                    advice("To double this tool's limit, put this first in `perTool`:", Some(json!({ "rateLimit": limits })))
                }
                ("own-state", _) => advice("No config allows this: it always takes a person.", None),
                ("placeholder", _) => advice("If the document's arguments have unusual names, add them under `documents`.", None),
                _ if rule.starts_with("policy.") => {
                    let rules = json!({ "policy": { "rules": [self.allowing_rule(rule, config)] } });
                    advice("To allow just this, put this rule first:", Some(rules))
                }
                _ if rule.starts_with("flow.") => {
                    let exempt = json!({ "flow": { "exempt": [self.qualified_name()] } });
                    advice("To exempt this tool from flow rules:", Some(exempt))
                }
                _ if rule.starts_with("hook:") => advice(format!("The hook `{}` decided; narrow its `tools` or change it.", &rule[5..]), None),
                _ if rule.starts_with("limits.") => advice(format!("Raise `{rule}`."), None),
                _ => continue,
            });
        }
        all.dedup();
        all
    }

    /// A rule for this name and principal, and for the values that the deciding rule tested.
    fn allowing_rule(&self, deciding: &str, config: &Config) -> Value {
        let mut rule = json!({ "match": self.qualified_name() });
        self.target()
            .filter(|kind| *kind != Target::Tool)
            .inspect(|kind| rule["kind"] = json!(kind.as_str()));
        self.text("principal")
            .filter(|principal| *principal != LOCAL)
            .inspect(|who| rule["principal"] = json!(who));
        let index = deciding
            .strip_prefix("policy.rules[")
            .and_then(|rest| rest.strip_suffix(']')?.parse::<usize>().ok());
        let tested = index
            .and_then(|index| config.policy.rules.get(index))
            .into_iter()
            .flat_map(|rule| rule.arguments.keys());
        let exactly = |name: &String| {
            let value = self.0.root().get("arguments")?.at(&name.split('.').collect::<Vec<_>>())?;
            let condition = match serde_json::from_str(value.raw()).ok()? {
                Value::Array(all) if !all.is_empty() && all.iter().all(Value::is_string) => {
                    json!({ "glob": all })
                }
                Value::Array(all) => json!({ "maxItems": all.len() }),
                Value::Object(_) | Value::Null => return None,
                scalar => json!({ "equals": scalar }),
            };
            Some((name.clone(), condition))
        };
        let arguments: Map<_, _> = tested.filter_map(exactly).collect();
        if !arguments.is_empty() {
            rule["arguments"] = arguments.into();
        }
        rule["action"] = json!("allow");
        rule
    }
}
