//! Says what the policy would do with a request, and why, without making it.

use serde::Serialize;

use crate::config::{Action, Hints, Mode, Target};
use crate::json::{Json, Object};
use crate::mask::Declared;
use crate::naming::LOCAL;
use crate::policy::Subject;
use crate::store::Pin;
use crate::{Change, ChangeStatus, DefinitionKind, Error, Guard};

/// A request to explain.
#[derive(Debug, Clone, Copy)]
pub struct Call<'a> {
    pub kind: Target,
    pub server: &'a str,
    /// A tool's or prompt's name, or a resource's URI.
    pub name: &'a str,
    /// A JSON object.
    pub arguments: &'a str,
    pub principal: Option<&'a str>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Explanation {
    /// `allow`, `deny` or `approve`.
    pub action: &'static str,
    pub rule: String,
    pub reason: String,
    /// What was assumed, and each earlier rule for this name that did not match.
    pub notes: Vec<String>,
}

impl Guard {
    /// Evaluates the policy and the guard's protection of itself against the pinned definition.
    /// Rate limits, hooks and flow rules depend on traffic, and are left out.
    pub fn explain(&self, call: Call) -> Result<Explanation, Error> {
        let (shared, Call { kind, server, name, principal, .. }) = (&self.0, call);
        let uri = Object::new().text("uri", name).finish();
        let arguments = Json::parse(if kind == Target::Resource { &uri } else { call.arguments });
        let arguments = arguments
            .map_err(|error| Error::Usage(format!("the arguments cannot be read: {error}")))?;
        if !arguments.root().is_object() {
            return Err(Error::Usage("the arguments are not a JSON object".into()));
        }
        let pins = shared.store.pins(Some(server))?;
        let pinned =
            pins.of(server, DefinitionKind::Tools, name).last().filter(|_| kind == Target::Tool);
        let definition = pinned.and_then(Pin::definition);
        let definition = definition.as_ref().map(Json::root);
        let mut notes = Vec::new();
        if kind == Target::Tool && definition.is_none() {
            notes.push(format!(
                "`{server}` has no pinned tool `{name}`, so it is taken to have no annotations"
            ));
        }
        let awaits_review = |change: &Change| {
            let is_this = change.kind == DefinitionKind::Tools && change.name == name;
            is_this && kind == Target::Tool && change.status != ChangeStatus::Removed
        };
        if self.changes(Some(server))?.iter().any(awaits_review) {
            notes.push(format!(
                "its definition awaits `callward review {server}`, and may be refused until then"
            ));
        }
        if shared.config.mode == Mode::Monitor {
            notes
                .push("the guard only monitors, so the request passes whatever the verdict".into());
        }
        let schema = definition.and_then(|tool| tool.get("inputSchema"));
        let declared = schema.map(|schema| Declared::new(&shared.argument_names, name, schema));
        let principal = principal.unwrap_or(LOCAL);
        let shortlist = shared.policy.shortlist(Subject {
            kind,
            server,
            name,
            principal,
            hints: Some(Hints::of(definition)),
        });
        let ruling = shared.policy.ruling_with(
            &shortlist,
            Some(arguments.root()),
            declared.as_ref(),
            |index, test| {
                let cause = test.map_or("its name".into(), |test| format!("`{}`", test.argument));
                notes.push(format!("policy.rules[{index}] does not match, because of {cause}"));
            },
        );
        let (action, rule, reason) = match shared.own_state.reached_by(name, arguments.root()) {
            Some(reason) if ruling.action != Action::Deny => {
                (Action::Approve, "own-state".into(), reason.into())
            }
            _ => (ruling.action, ruling.name(), ruling.describe(&shared.config)),
        };
        Ok(Explanation { action: action.as_str(), rule, reason, notes })
    }
}
