//! Says what the policy would do with a request, and why, without making it.

use std::sync::Arc;
use std::time::SystemTime;

use serde::Serialize;

use crate::config::{Action, Target};
use crate::definition::DefinitionKind;
use crate::json::Json;
use crate::naming::LOCAL;
use crate::pins::{self, Change, ChangeStatus, Trust};
use crate::pipeline::{
    self, Catalog, Context, Grants, Identity, Listed, Pipeline, PlainPayload, Report,
};
use crate::shared::Shared;
use crate::wire::Side;
use crate::{Claims, Error};

/// A request to explain.
#[derive(Debug, Clone, Copy)]
pub struct Call<'a> {
    /// Whether it calls a tool, gets a prompt or reads a resource.
    pub kind: Target,
    /// The server's name, with `@` and its project's if it has one.
    pub server: &'a str,
    /// A tool's or prompt's name, or a resource's URI.
    pub name: &'a str,
    /// A JSON object.
    pub arguments: &'a str,
    /// Whom the client acts for; `local` if absent.
    pub principal: Option<&'a str>,
}

/// What would happen to a request.
#[derive(Debug, Clone, Serialize)]
pub struct Explanation {
    /// `allow`, `deny` or `approve`.
    pub action: &'static str,
    /// The rule that decides.
    pub rule: String,
    /// Why, as a clause.
    pub reason: String,
    /// What was assumed, and each earlier rule for this name that did not match.
    pub notes: Vec<String>,
}

pub(crate) fn explain(
    shared: &Arc<Shared>,
    request: Call,
    claims: Claims,
) -> Result<Explanation, Error> {
    let Call { kind, server, name, arguments, principal } = request;
    let arguments = Json::parse(if kind == Target::Resource { "{}" } else { arguments });
    let arguments = arguments.map_err(|error| Error::json("the arguments", error))?;
    if !arguments.root().is_object() {
        return Err(Error::Usage("the arguments are not a JSON object".into()));
    }
    let arguments = Some(arguments.root()).filter(|_| kind != Target::Resource);
    let mut payload = PlainPayload::request(kind, name, arguments)
        .map_err(|why| Error::json("the arguments", why))?;

    let principal = principal.unwrap_or(LOCAL).into();
    let (server, project) = pins::split_pin_name(server);
    let (server, project) = (server.into(), project.map(str::to_owned));
    let identity = Identity {
        server,
        principal,
        claims,
        client: None,
        project,
        pins_for_all: false,
        is_own_server: false,
        disk: Default::default(),
    };
    let context = Context::new(shared.clone(), identity)?;
    let mut notes = Vec::new();
    let mut catalog = Catalog::passive();
    if kind == Target::Tool {
        add_pinned_tool(&context, name, &mut catalog, &mut notes)?;
    }
    if context.is_monitoring() {
        notes
            .push("the config's `mode` is `monitor`, so the request would pass in any case".into());
    }

    let (grants, report) = (&Grants::default(), &mut Report::new(SystemTime::now()));
    let mut call =
        pipeline::Call::new(Side::Client, kind.method(), Some(kind), Arc::default(), report.now);
    let prediction = Pipeline { context: &context, catalog: &mut catalog, grants, report }
        .predict(&mut call, &mut payload);
    notes.extend(prediction.notes);
    let (action, rule, reason) = match (prediction.refusal, prediction.reason, prediction.ruling) {
        (Some(refusal), ..) => (Action::Deny, refusal.rule().into(), refusal.why().into()),
        (None, Some(reason), _) => (Action::Approve, reason.rule.into(), reason.text),
        (None, None, ruling) => {
            let rule = ruling.map(|ruling| (ruling.name(), ruling.describe(&shared.config)));
            let (rule, reason) = rule.unwrap_or_default();
            (Action::Allow, rule, reason)
        }
    };
    Ok(Explanation { action: action.as_str(), rule, reason, notes })
}

/// Puts the tool in `catalog` as it was last approved, which is how a session would find it.
fn add_pinned_tool(
    context: &Context,
    name: &str,
    catalog: &mut Catalog,
    notes: &mut Vec<String>,
) -> Result<(), Error> {
    let (shared, server) = (context.shared(), context.pin_name());
    let pinned = pins::approved_tool(shared, context.pin_scope(Default::default()), name)?;
    if pinned.is_none() {
        notes.push(format!(
            "`{server}` has not been seen to list a tool `{name}`, so this assumes one without annotations"
        ));
    }
    let definition = pinned.as_deref().unwrap_or_default();
    let mut listed = Listed::new(Trust::Trusted, catalog.generation(Target::Tool), definition);
    listed.has_unpinned_annotations = pinned.is_none();
    catalog.add(Target::Tool, name, listed);
    let is_this = |change: &Change| {
        change.kind == DefinitionKind::Tools
            && change.name == name
            && change.status != ChangeStatus::Removed
    };
    if pins::changes(shared, Some(server))?.iter().any(is_this) {
        notes.push(format!(
            "its definition awaits `callward review {server}`, and may be refused until then"
        ));
    }
    Ok(())
}
