//! `callward rules`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use callward::hosting::printable;
use callward::scan::injection;
use callward::scan::secret::{RulePack, SampleFailure, SecretScanner};
use serde_json::json;

use crate::setup::Setup;
use crate::terminal::{BOLD, DIM, RED, count, say};

/// List the rules that find secrets and injections, or test your own rules against their samples
#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Rules {
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(subcommand)]
    test: Option<Test>,
}

#[derive(clap::Subcommand)]
enum Test {
    /// Check that each rule matches its samples and nothing it must not. Exits with 1 if one fails
    Test {
        /// Rule-pack files [default: the built-in packs and those of the config]
        packs: Vec<PathBuf>,
    },
}

impl Rules {
    pub fn run(self, setup: &Setup) -> Result<ExitCode> {
        match self.test {
            Some(Test::Test { packs }) if packs.is_empty() => {
                let guard = setup.guard()?;
                let configured = guard.config().redaction.rule_packs.iter().map(RulePack::load);
                test(
                    RulePack::built_in()?
                        .into_iter()
                        .map(Ok)
                        .chain(configured)
                        .collect::<Result<_, _>>()?,
                )
            }
            Some(Test::Test { packs }) => {
                test(packs.iter().map(RulePack::load).collect::<Result<_, _>>()?)
            }
            None => list(setup, self.json),
        }
    }
}

fn list(setup: &Setup, as_json: bool) -> Result<ExitCode> {
    let guard = setup.guard()?;
    let config = guard.config();
    let secrets = SecretScanner::new(&config.redaction)?.rules();
    let secrets = secrets
        .iter()
        .map(|rule| (&*rule.name, rule.kind.as_str(), rule.enabled, &*rule.description));
    let is_screening = config.injection.action != callward::config::InjectionAction::Off;
    let built_in = injection::rules().iter().map(|rule| (rule.name, rule.description));
    let custom = config
        .injection
        .custom
        .iter()
        .map(|rule| (&*rule.name, rule.description.as_deref().unwrap_or_default()));
    let injections = built_in
        .chain(custom)
        .map(|(name, description)| (name, "injection", is_screening, description));
    let rules: Vec<_> = secrets.chain(injections).collect();
    if as_json {
        let entry = |(name, kind, enabled, description)| json!({ "name": name, "kind": kind, "enabled": enabled, "description": description });
        say!("{:#}", serde_json::Value::from_iter(rules.into_iter().map(entry)));
        return Ok(ExitCode::SUCCESS);
    }
    let width = rules.iter().map(|(name, ..)| name.len()).max().unwrap_or_default();
    for (name, kind, is_enabled, description) in rules {
        let (name, state) = (printable(name), if is_enabled { "on" } else { "off" });
        say!(
            "{BOLD}{name:width$}{BOLD:#}  {kind:9}  {state:3}  {DIM}{}{DIM:#}",
            printable(description)
        );
    }
    Ok(ExitCode::SUCCESS)
}

fn test(packs: Vec<RulePack>) -> Result<ExitCode> {
    let (mut rules, mut failures) = (0, 0);
    for pack in packs {
        rules += pack.rule_names().len();
        for SampleFailure { rule, sample, problem, .. } in pack.test()? {
            failures += 1;
            say!(
                "{RED}{}{RED:#}",
                printable(&format!("{}: {rule}: {problem}: {sample}", pack.name()))
            );
        }
    }
    say!("{}, {}.", count(rules, "rule"), count(failures, "failed sample"));
    Ok(ExitCode::from(u8::from(failures > 0)))
}
