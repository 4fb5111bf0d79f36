//! The narrowest change that would have let an event through.

use serde_json::{Map, Value, json};

use super::learn::one_line;
use super::record::Record;
use crate::Config;
use crate::config::Target;
use crate::naming::LOCAL;
use crate::policy::own_state::names_a_path;

/// What a person can do about an event.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Advice {
    /// The advice, in sentences.
    pub text: String,
    /// JSON to merge into the config.
    pub config: Option<String>,
}

impl Advice {
    fn say(text: impl Into<String>) -> Self {
        Self { text: text.into(), config: None }
    }

    fn set(text: &str, config: &Value) -> Self {
        Self { text: text.into(), config: Some(one_line(config)) }
    }

    /// Advice to add `entries` to one of the config's lists.
    fn add(text: &str, section: &str, list: &str, entries: &[Value]) -> Self {
        let lines = entries.iter().map(one_line).collect::<Vec<_>>().join(",\n  ");
        let config = format!("{{ \"{section}\": {{ \"{list}\": [\n  {lines}\n] }} }}");
        Self { text: text.into(), config: Some(config) }
    }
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
        if matches!(self.text("event"), Some("definition_changed" | "definition_withheld")) {
            return vec![self.review(config)];
        }
        let deciding = self.rules().filter(|rule| self.findings().all(|found| found.rule != *rule));
        let mut all: Vec<_> = deciding.flat_map(|rule| self.advice_on(rule, config)).collect();
        if let Some(id) = self.text("id").filter(|_| self.findings().next().is_some()) {
            let command = format!("callward allow {id}{}", config.option());
            all.push(Advice::say(format!(
                "If this is a false alarm, you can allow that exact text: {command}"
            )));
        }
        all.extend(self.injection_exceptions());
        all
    }

    fn review(&self, config: &Config) -> Advice {
        let server = self.text("server").unwrap_or_default();
        let command = config.command(&format!("review {server}"));
        Advice::say(format!("Look at the definition and approve it: {command}"))
    }

    fn advice_on(&self, rule: &str, config: &Config) -> Vec<Advice> {
        let exempt = || {
            let exempt = json!({ "flow": { "exempt": [self.qualified_name()] } });
            Advice::set(
                "To stop asking about this tool because of what the model has read or is sending, add this to the config:",
                &exempt,
            )
        };
        vec![match rule {
            "pin-changed" | "pin-new" | "poisoned" => self.review(config),
            "rateLimit" => {
                let (server, tool) =
                    (self.text("server").unwrap_or_default(), self.subject().unwrap_or_default());
                let rate = crate::policy::rate(config, server, tool).unwrap_or(120.0);
                let limits =
                    json!({ "perTool": { self.qualified_name(): 2 * rate.ceil() as u64 } });
                Advice::set(
                    "To double this tool's limit, put this first in the config's `perTool`:",
                    &json!({ "rateLimit": limits }),
                )
            }
            "flow.afterInjection" => {
                let cause = "Once you approve, these texts never cause a question again. To see the results that contained them: callward audit --outcome flagged";
                return vec![Advice::say(cause), exempt()];
            }
            "flow.untrustedDestination" => {
                let trust = "Once you approve, this address or name never causes a question again. To trust a whole domain, list it under `flow.trustedDestinations`, as in `*@example.com`.";
                return vec![Advice::say(trust), exempt()];
            }
            "flow.credentialsOut" => exempt(),
            "own-state" => {
                Advice::say("No setting allows this: a person always has to approve it.")
            }
            "placeholder" => Advice::say(
                "If you want this call, approve it; otherwise have the agent read the file again. If the tool's arguments have unusual names, add them under `documents` in the config.",
            ),
            "state" => Advice::say(
                "Callward could not use its state folder or Redis. `callward check` names the cause.",
            ),
            "duplicate-name" | "unusable-definition" | "unlisted" | "listing-failed" => {
                Advice::say(
                    "The server has to list this tool exactly once, with a name and a definition of at most 1 MiB.",
                )
            }
            "approval" | "closed" => {
                Advice::say("No setting caused this. The agent has to make the call again.")
            }
            "malformed" => Advice::say(
                "If it is only too large or too deep, raise `limits.maxMessageBytes` or `limits.maxDepth`.",
            ),
            _ if rule.starts_with("policy.") => self.allowing_rule(config),
            _ if rule.starts_with("limits.") => Advice::say(format!("Raise `{rule}`.")),
            _ => match rule.strip_prefix("hook:") {
                Some(hook) => Advice::say(format!(
                    "The hook `{hook}` decided; narrow its `tools` or change it."
                )),
                None => return Vec::new(),
            },
        }]
    }

    /// One exception for each rule that found an injection. Masking gets none, since one for a rule
    /// would show every secret of that kind.
    fn injection_exceptions(&self) -> Option<Advice> {
        let text =
            "To turn these rules off for this tool, even for real attacks, add this to the config:";
        let found = self.findings().filter(|found| found.kind == "injection");
        let exception = |rule| {
            let mut narrow = json!({ "rule": rule, "server": self.text("server") });
            self.text("tool").or(self.text("name")).inspect(|tool| narrow["tool"] = json!(tool));
            narrow
        };
        let mut entries: Vec<_> = found.map(|found| exception(found.rule)).collect();
        entries.dedup();
        (!entries.is_empty()).then(|| Advice::add(text, "injection", "exceptions", &entries))
    }

    /// A rule for this name and principal, and for the call's paths, URLs and whatever else the
    /// policy tests. It goes before every other rule, so it must not open what those close.
    fn allowing_rule(&self, config: &Config) -> Advice {
        let mut rule = json!({ "match": self.qualified_name() });
        self.target()
            .filter(|kind| *kind != Target::Tool)
            .inspect(|kind| rule["kind"] = json!(kind.as_str()));
        self.text("principal")
            .filter(|principal| *principal != LOCAL)
            .inspect(|who| rule["principal"] = json!(who));
        let given: Map<_, _> = self
            .raw("arguments")
            .and_then(|json| serde_json::from_str(json).ok())
            .unwrap_or_default();
        let places = given.keys().filter(|name| names_a_path(name) && !name.contains('.'));
        let tested = config.policy.rules.iter().flat_map(|rule| rule.arguments.keys());
        let exactly = |name: &String| Some((name.clone(), condition_for(&given, name)?));
        let arguments: Map<_, _> = places.chain(tested).filter_map(exactly).collect();
        let text = match (arguments.is_empty(), self.target()) {
            (true, Some(Target::Resource)) => "To allow it, put this rule first:",
            (true, _) => "To allow it with any arguments, put this rule first:",
            (false, _) => {
                rule["arguments"] = arguments.into();
                "To allow it with these values, put this rule first:"
            }
        };
        rule["action"] = json!("allow");
        Advice::add(text, "policy", "rules", &[rule])
    }
}

/// The narrowest condition that the argument of this dotted name meets, if the record tells.
fn condition_for(arguments: &Map<String, Value>, name: &str) -> Option<Value> {
    fn elements(value: &Value) -> &[Value] {
        value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
    }
    let mut keys = name.split('.');
    let mut values = vec![arguments.get(keys.next()?)?];
    for key in keys {
        values = values
            .into_iter()
            .flat_map(elements)
            .map(|value| value.get(key))
            .collect::<Option<_>>()?;
    }
    // A rule on what was masked or shortened for the log would not match the call.
    let is_as_sent = |text: &str| !text.contains("[REDACTED:") && !text.ends_with(" more bytes)");
    let leaves: Vec<_> = values.iter().copied().flat_map(elements).collect();
    let are_texts =
        !leaves.is_empty() && leaves.iter().all(|leaf| leaf.as_str().is_some_and(is_as_sent));
    match values[..] {
        [scalar @ (Value::Bool(_) | Value::Number(_))] => Some(json!({ "equals": scalar })),
        [text @ Value::String(_)] if are_texts => Some(json!({ "equals": text })),
        _ if are_texts => Some(json!({ "glob": leaves })),
        [Value::Array(all)] => Some(json!({ "maxItems": all.len() })),
        _ => None,
    }
}
