//! The config's rules. The first that matches holds.

use std::cell::OnceCell;

use super::condition::{Arguments, Test};
use super::matching::Match;
use super::uri::{Pattern, Uri};
use crate::config::patterns::split_resource_glob;
use crate::config::{Action, Approver, Config, Globs, Hints, Rule, Target};
use crate::json::Value;
use crate::mask::Declared;
use crate::{Claims, Error, glob, naming};

/// The rules with their conditions compiled.
pub(crate) struct Policy {
    rules: Vec<Compiled>,
    default_action: Action,
    has_several_servers: bool,
    /// The arguments that any rule tests.
    paths: Vec<Vec<String>>,
}

struct Compiled {
    rule: Rule,
    tests: Vec<Test>,
    /// For a rule about resources, each glob's server, if it names one, and its URI.
    uris: Vec<(Option<String>, Pattern)>,
}

/// What is asked for, apart from its arguments.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub kind: Target,
    pub server: &'a str,
    pub name: &'a str,
    pub principal: &'a str,
    pub claims: &'a Claims,
    /// Absent while a tool's definition is unknown.
    pub hints: Option<Hints>,
}

/// The rules that may apply to one subject, worked out once, so that a call pays only for these.
pub(crate) struct Shortlist {
    rules: Vec<(usize, Match)>,
    /// Whether no arguments could make it anything but denied.
    pub is_always_denied: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Ruling {
    pub action: Action,
    /// The rule's place in `policy.rules`; absent for the default action.
    pub rule: Option<usize>,
    /// Whether the rule holds only because it could not be evaluated.
    pub is_unsure: bool,
}

impl Policy {
    pub fn new(config: &Config) -> Result<Self, Error> {
        let mut paths = Vec::new();
        let mut rules = Vec::new();
        for (index, rule) in config.policy.rules.iter().enumerate() {
            let place = format!("policy.rules[{index}]");
            if rule.kind != Target::Tool && rule.annotations != Hints::default() {
                return Err(Error::config(place + ".annotations", "only tools have annotations"));
            }
            if rule.approver == Approver::Other && rule.action != Action::Approve {
                let problem = "only a rule whose action is `approve` has an approver";
                return Err(Error::config(place + ".approver", problem));
            }
            let is_resource = rule.kind == Target::Resource;
            if let Some(name) = rule.arguments.keys().find(|name| is_resource && *name != "uri") {
                let problem = "a resource's one argument is `uri`";
                return Err(Error::config(format!("{place}.arguments.{name}"), problem));
            }
            let mut uris = Vec::new();
            for glob in rule.matches.0.iter().filter(|_| is_resource) {
                let (server, uri) = split_resource_glob(glob);
                uris.push((server.map(Into::into), Pattern::new(uri)));
                if server.is_some() && glob.starts_with('*') {
                    // As in `*__private__/*`.
                    uris.push((None, Pattern::new(glob)));
                }
            }
            let tests = rule.arguments.iter().map(|(name, condition)| {
                Test::new(name, condition, &config.folder(), &mut paths)
                    .map_err(|problem| Error::config(format!("{place}.arguments.{name}"), problem))
            });
            rules.push(Compiled {
                rule: rule.clone(),
                tests: tests.collect::<Result<_, _>>()?,
                uris,
            });
        }
        let (default_action, has_several_servers) =
            (config.policy.default_action, config.servers.len() > 1);
        Ok(Self { rules, default_action, has_several_servers, paths })
    }

    pub fn shortlist(&self, subject: Subject) -> Shortlist {
        let qualified = [subject.server, "__", subject.name].concat();
        let (mut rules, mut is_always_denied) = (Vec::new(), true);
        let uri = OnceCell::new();
        for (index, compiled) in self.rules.iter().enumerate() {
            let Compiled { rule, tests, .. } = compiled;
            let matched = self.matches(compiled, subject, &qualified, &uri);
            let claimed = subject.claims.meet(&rule.claims).map_or(Match::Unsure, Match::of);
            if matched != Match::No && claimed.triggers(rule.action) {
                rules.push((index, matched.min(claimed)));
                is_always_denied &= rule.action == Action::Deny;
                if matched == Match::Yes && tests.is_empty() {
                    return Shortlist { rules, is_always_denied };
                }
            }
        }
        Shortlist {
            rules,
            is_always_denied: is_always_denied && self.default_action == Action::Deny,
        }
    }

    fn matches<'a>(
        &self,
        Compiled { rule, uris, .. }: &Compiled,
        subject: Subject<'a>,
        qualified: &str,
        uri: &OnceCell<Uri<'a>>,
    ) -> Match {
        if rule.kind != subject.kind
            || rule.principal.as_ref().is_some_and(|p| !p.matches(subject.principal))
        {
            return Match::No;
        }
        // Among several servers, any one could take the name of a tool that is allowed.
        let allows_bare = !(rule.action == Action::Allow && self.has_several_servers);
        // A rule that was written while a derived name held a version still restricts that server.
        let is_former_name = |server: &str| {
            rule.action != Action::Allow && naming::version_in(server, subject.server).is_some()
        };
        let matches_qualified = rule.matches.matches(qualified);
        let named = if subject.kind != Target::Resource {
            let matches_name = |pattern: &str| match pattern.split_once("__") {
                None => allows_bare && glob::matches(pattern, subject.name),
                Some((server, name)) => is_former_name(server) && glob::matches(name, subject.name),
            };
            Match::of(matches_qualified || rule.matches.any(matches_name))
        } else if rule.matches.any(|glob| {
            glob.ends_with('*') && glob::matches(glob, &qualified[..subject.server.len() + 2])
        }) {
            Match::Yes
        } else {
            let uri = uri.get_or_init(|| Uri::new(subject.name));
            let applies = |(server, pattern): &&(Option<String>, Pattern)| match server {
                Some(server) => glob::matches(server, subject.server) || is_former_name(server),
                None => allows_bare || pattern.starts_with_wildcard(),
            };
            let each = uris.iter().filter(applies).map(|(_, pattern)| pattern.matches(uri));
            each.fold(if matches_qualified { Match::Unsure } else { Match::No }, Match::max)
        };
        named.min(rule.annotations.are_met_by(subject.hints))
    }

    /// `declared` is absent when the arguments that the subject takes are unknown.
    pub fn ruling(
        &self,
        shortlist: &Shortlist,
        arguments: Option<Value>,
        declared: Option<&Declared>,
    ) -> Ruling {
        self.ruling_with(shortlist, arguments, declared, |_, _| {})
    }

    pub fn ruling_with(
        &self,
        shortlist: &Shortlist,
        arguments: Option<Value>,
        declared: Option<&Declared>,
        mut passed_over: impl FnMut(usize, Option<&Test>),
    ) -> Ruling {
        let mut arguments = Arguments::new(arguments, declared, &self.paths);
        for &(index, mut matched) in &shortlist.rules {
            let Compiled { rule, tests, .. } = &self.rules[index];
            let failed = tests.iter().find(|test| {
                matched = matched.min(test.run(&mut arguments));
                !matched.triggers(rule.action)
            });
            if matched.triggers(rule.action) {
                return Ruling {
                    action: rule.action,
                    rule: Some(index),
                    is_unsure: matched == Match::Unsure,
                };
            }
            passed_over(index, failed);
        }
        Ruling { action: self.default_action, rule: None, is_unsure: false }
    }
}

impl Ruling {
    /// The rule's place in the config.
    pub fn name(self) -> String {
        self.rule.map_or("policy.defaultAction".into(), |rule| format!("policy.rules[{rule}]"))
    }

    /// What the policy does and why, as a clause.
    pub fn describe(self, config: &Config) -> String {
        let verb = match self.action {
            Action::Allow => "allows",
            Action::Deny => "denies",
            Action::Approve => "requires approval for",
        };
        let rule = self.rule.and_then(|rule| config.policy.rules.get(rule));
        let reason = rule.and_then(|rule| rule.reason.as_ref());
        let reason = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
        let mut text = format!("the policy {verb} it{reason}");
        if self.is_unsure {
            text += ", because Callward cannot tell whether the rule applies: ";
            if rule.is_some_and(|rule| !rule.claims.is_empty()) {
                text += "the caller lacks a claim that the rule tests, or ";
            }
            text += "an argument is missing, relative, of another type or spelled in a way that servers read differently";
        }
        if self.needs_other_approver(config) {
            text += ", and someone other than the caller has to approve";
        }
        text
    }

    pub fn needs_other_approver(self, config: &Config) -> bool {
        let rule = self.rule.and_then(|rule| config.policy.rules.get(rule));
        rule.is_some_and(|rule| rule.approver == Approver::Other)
    }
}

impl Hints {
    /// Those of a tool's definition, with the protocol's defaults filled in.
    pub(crate) fn of(definition: Option<Value>) -> Self {
        let annotations = definition.and_then(|tool| tool.get("annotations"));
        let hint = |key| annotations?.get(key)?.as_bool();
        let is_read_only = hint("readOnlyHint") == Some(true);
        Self {
            read_only_hint: Some(is_read_only),
            destructive_hint: Some(!is_read_only && hint("destructiveHint") != Some(false)),
            idempotent_hint: Some(hint("idempotentHint") == Some(true)),
            open_world_hint: Some(hint("openWorldHint") != Some(false)),
        }
    }

    fn are_met_by(self, actual: Option<Self>) -> Match {
        let all = |hints: Self| {
            [
                hints.read_only_hint,
                hints.destructive_hint,
                hints.idempotent_hint,
                hints.open_world_hint,
            ]
        };
        let pairs = all(self).into_iter().zip(all(actual.unwrap_or_default()));
        let each = pairs.filter_map(|(wanted, has)| Some((wanted?, has)));
        each.map(|(wanted, has)| has.map_or(Match::Unsure, |has| Match::of(has == wanted)))
            .min()
            .unwrap_or(Match::Yes)
    }
}

/// The calls a minute that this principal may make to a tool, if there is a limit.
pub(crate) fn rate_for(config: &Config, subject: Subject) -> Option<f64> {
    let Subject { server, name, principal, claims, .. } = subject;
    let is_tool = |globs: &Globs| globs.any(|pattern| glob::matches_tool(pattern, server, name));
    let own = config.rate_limit.rules.iter().find(|rule| {
        rule.matches.as_ref().is_none_or(is_tool)
            && rule.principal.as_ref().is_none_or(|globs| globs.matches(principal))
            && claims.meet(&rule.claims) == Some(true)
    });
    match own {
        Some(rule) => Some(rule.per_minute).filter(|rate| *rate > 0.0),
        None => rate(config, server, name),
    }
}

/// As [`rate_for`], for a principal that has no limit of its own.
pub(crate) fn rate(config: &Config, server: &str, tool: &str) -> Option<f64> {
    let mut limits = config.rate_limit.per_tool.iter();
    let own = limits.find(|(pattern, _)| glob::matches_tool(pattern, server, tool));
    Some(own.map_or(config.rate_limit.per_minute, |(_, rate)| *rate)).filter(|rate| *rate > 0.0)
}
