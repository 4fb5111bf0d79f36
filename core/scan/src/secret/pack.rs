//! Rule packs: files of formats, each with samples that it must and must not match.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::formats::{FIRST_USER_RULE, Format, PACKS, Trigger};
use super::hits::{Hit, RuleId};
use super::index::SHORTEST_KEYWORD;
use super::pass::Pass;
use super::rule_set::RuleSet;
use super::run;
use super::sample::Sample;
use super::user::UserRules;
use crate::ConfigError;
use crate::custom::Pattern;
use crate::jsonc::parse_jsonc;

const VERSION: u32 = 1;
/// How often each sample is filled in when it is tested.
const ROUNDS: usize = 8;

/// A file of rules, in JSON with comments.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RulePack {
    #[serde(skip)]
    name: String,
    #[serde(skip)]
    is_built_in: bool,
    version: u32,
    rules: Vec<Rule>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    name: String,
    description: Option<String>,
    pattern: String,
    #[serde(default)]
    prefixes: Vec<String>,
    #[serde(default)]
    infixes: Vec<String>,
    #[serde(default)]
    labels: Vec<String>,
    #[serde(default)]
    matches: Vec<String>,
    #[serde(default)]
    ignores: Vec<String>,
}

/// A sample on which a rule does not do what its pack says.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct SampleFailure {
    pub rule: String,
    /// The sample as the pack has it; empty if the rule has none.
    pub sample: String,
    /// What went wrong, in words for a person.
    pub problem: String,
}

impl RulePack {
    /// Reads a pack's file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let name = path.as_ref().display().to_string();
        let text = std::fs::read_to_string(path).map_err(|error| ConfigError::new(&name, error))?;
        Self::parse(&name, &text)
    }

    /// `name` stands in errors and in the list of rules.
    pub fn parse(name: &str, text: &str) -> Result<Self, ConfigError> {
        let pack = Self { name: name.into(), ..parse_jsonc(name, text)? };
        if pack.version != VERSION {
            let problem = format!("this Callward reads version {VERSION}, not {}", pack.version);
            return Err(ConfigError::new(format!("{name}: version"), problem));
        }
        Ok(pack)
    }

    /// The packs that every scanner has.
    pub fn built_in() -> Result<Vec<Self>, ConfigError> {
        PACKS
            .iter()
            .map(|(name, text)| Ok(Self { is_built_in: true, ..Self::parse(name, text)? }))
            .collect()
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn rule_names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.rules.iter().map(|rule| &*rule.name)
    }

    /// Each rule's name with one of its matching samples, filled in with fake values from `seed`.
    pub fn examples(&self, seed: u64) -> Result<Vec<(&str, String)>, ConfigError> {
        let mut random = fastrand::Rng::with_seed(seed);
        let samples = self
            .rules
            .iter()
            .flat_map(|rule| rule.matches.iter().map(move |sample| (rule, sample)));
        samples
            .map(|(rule, sample)| Ok((&*rule.name, self.fill(rule, sample, &mut random)?.text)))
            .collect()
    }

    /// Runs each rule on its samples. An invalid rule or sample is an error.
    pub fn test(&self) -> Result<Vec<SampleFailure>, ConfigError> {
        let own = if self.is_built_in { Vec::new() } else { self.compile()? };
        let rules = RuleSet::new(UserRules::new(&[], own)?);
        let known = rules.list();
        let mut failures = Vec::new();
        for (index, rule) in self.rules.iter().enumerate() {
            let built_in =
                known.iter().position(|known| known.name == rule.name).filter(|_| self.is_built_in);
            let id = built_in.unwrap_or(FIRST_USER_RULE + index);
            let mut fail = |sample: &str, problem: String| {
                failures.push(SampleFailure {
                    rule: rule.name.clone(),
                    sample: sample.into(),
                    problem,
                });
            };
            if rule.matches.is_empty() {
                fail("", "the rule has no sample under `matches`".into());
            }
            let samples = rule.matches.iter().map(|sample| (sample, true));
            for (template, must_match) in
                samples.chain(rule.ignores.iter().map(|sample| (sample, false)))
            {
                let mut random = fastrand::Rng::with_seed(1);
                for _ in 0..ROUNDS {
                    let sample = self.fill(rule, template, &mut random)?;
                    if let Some(problem) = problem(&rules, id, &sample, must_match) {
                        fail(template, format!("{problem}: {:?}", sample.text));
                        break;
                    }
                }
            }
        }
        Ok(failures)
    }

    fn fill(
        &self,
        rule: &Rule,
        template: &str,
        random: &mut fastrand::Rng,
    ) -> Result<Sample, ConfigError> {
        let place = || format!("{}: a sample of `{}`", self.name, rule.name);
        Sample::fill(template, random).map_err(|problem| ConfigError::new(place(), problem))
    }

    pub(super) fn compile(&self) -> Result<Vec<Format>, ConfigError> {
        let compile = |(index, rule): (usize, &Rule)| {
            let error = |key: &str, problem: String| {
                ConfigError::new(format!("{}: rules[{index}].{key}", self.name), problem)
            };
            let is_plain =
                |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
            if !(1..=64).contains(&rule.name.len()) || !rule.name.bytes().all(is_plain) {
                return Err(error("name", "use 1 to 64 small letters, digits and hyphens".into()));
            }
            if self.rules[..index].iter().any(|other| other.name == rule.name) {
                return Err(error("name", format!("`{}` appears twice", rule.name)));
            }
            let lists = [
                ("prefixes", Trigger::Prefix, &rule.prefixes),
                ("infixes", Trigger::Infix, &rule.infixes),
                ("labels", Trigger::Label, &rule.labels),
            ];
            let mut given = lists.into_iter().filter(|(_, _, keywords)| !keywords.is_empty());
            let (key, trigger, keywords) =
                given.next().unwrap_or(("", Trigger::Anywhere, &rule.prefixes));
            if let Some((other, ..)) = given.next() {
                return Err(error(other, format!("a rule takes `{key}` or `{other}`, not both")));
            }
            if keywords.iter().any(|word| {
                word.len() < SHORTEST_KEYWORD || !word.bytes().all(|b| b.is_ascii_graphic())
            }) {
                return Err(error(
                    key,
                    format!("each needs {SHORTEST_KEYWORD} or more ASCII characters, and no space"),
                ));
            }
            let pattern =
                Pattern::new(&rule.pattern, "").map_err(|problem| error("pattern", problem))?;
            let description = rule.description.as_ref().unwrap_or(&rule.name).clone();
            let texts = [rule.name.clone(), description, self.name.clone(), keywords.join(" ")];
            Ok(Format::of_user(texts, trigger, pattern))
        };
        self.rules.iter().enumerate().map(compile).collect()
    }
}

fn problem(
    rules: &RuleSet,
    rule: RuleId,
    sample: &Sample,
    must_match: bool,
) -> Option<&'static str> {
    let mut pass = Pass::new(rules, &sample.text);
    run::run(&mut pass);
    let covers =
        |hit: &Hit| sample.last_field.as_ref().is_none_or(|field| hit.span.end >= field.end);
    let mut own = pass.hits.iter().filter(|hit| hit.rule == rule).peekable();
    match (own.peek().is_some(), must_match) {
        (true, false) => Some("must be ignored, but matches"),
        (false, true) => Some("must match, but does not"),
        (true, true) if !own.any(covers) => Some("the match stops short of the value's end"),
        _ => None,
    }
}
