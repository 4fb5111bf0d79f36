//! `callward check`

use std::process::ExitCode;

use anyhow::{Context, Result};
use callward::config::{Action, Target};
use callward::hosting::printable;
use callward::{Call, Claims, Config, Explanation, Guard};

use crate::remote_hooks::RemoteHooks;
use crate::setup::Setup;
use crate::terminal::{BOLD, YELLOW, count, say};

/// Check that the config is valid and that Callward can store its data, or explain what the policy does with a call
#[derive(clap::Args)]
pub struct Check {
    /// Print the config's JSON Schema instead
    #[arg(long)]
    schema: bool,
    /// Explain a call to this tool. Exits with 1 unless the policy allows it
    #[arg(long, value_name = "SERVER__TOOL", conflicts_with = "schema", group = "request")]
    call: Option<String>,
    /// Explain a request for this prompt
    #[arg(long, value_name = "SERVER__NAME", conflicts_with = "schema", group = "request")]
    prompt: Option<String>,
    /// Explain a read of this resource
    #[arg(long, value_name = "SERVER__URI", conflicts_with = "schema", group = "request")]
    resource: Option<String>,
    /// The request's arguments
    #[arg(long, value_name = "JSON", default_value = "{}", requires = "request")]
    arguments: String,
    /// The user for whom the request is made [default: `local`, the only user on your own machine]
    #[arg(long, requires = "request")]
    principal: Option<String>,
    /// That user's groups, roles or other claims, as a sign-in token would give them
    #[arg(long, value_name = "JSON", default_value = "{}", requires = "request")]
    claims: String,
}

impl Check {
    pub fn run(self, setup: &Setup) -> Result<ExitCode> {
        if self.schema {
            say!("{}", Config::json_schema().trim_end());
            return Ok(ExitCode::SUCCESS);
        }
        let guard = setup.guard()?;
        let requests = [
            (Target::Tool, &self.call),
            (Target::Prompt, &self.prompt),
            (Target::Resource, &self.resource),
        ];
        if let Some((kind, qualified)) =
            requests.into_iter().find_map(|(kind, name)| Some((kind, name.as_ref()?)))
        {
            let (server, name) =
                qualified.split_once("__").context("write the name as server__name")?;
            let (arguments, principal) = (&*self.arguments, self.principal.as_deref());
            let claims: serde_json::Map<_, _> =
                serde_json::from_str(&self.claims).context("--claims takes a JSON object")?;
            let call = Call { kind, server, name, arguments, principal };
            return explain(&guard, call, claims.into());
        }
        let config = guard.config();
        RemoteHooks::start(config)?;
        crate::serve::check(&config.serve)?;
        let (rules, hooks) =
            (count(config.policy.rules.len(), "policy rule"), count(config.hooks.len(), "hook"));
        match &config.file {
            Some(file) => say!("{} is valid: {rules}, {hooks}.", file.display()),
            None => say!("There is no config, so the defaults apply. `callward init` writes one."),
        }
        guard.check_state()?;
        say!("The state in {} is usable.", guard.state_place());
        for warning in guard.state_warnings() {
            say!("{YELLOW}{warning}{YELLOW:#}");
        }
        let waiting = guard.changes(None)?.len();
        if waiting > 0 {
            say!("Awaiting `callward review`: {}.", count(waiting, "definition"));
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn explain(guard: &Guard, call: Call, claims: Claims) -> Result<ExitCode> {
    let Explanation { action, rule, reason, notes } = guard.explain_with(call, claims)?;
    say!("{BOLD}{action}{BOLD:#}: {} ({rule})", printable(&reason));
    for note in notes {
        say!("  {}", printable(&note));
    }
    Ok(ExitCode::from(u8::from(action != Action::Allow.as_str())))
}
