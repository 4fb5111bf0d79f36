//! Finds the one server that a request is for.
//!
//! A tool, a prompt and a task have their server's name in front. URIs stay as their servers wrote
//! them, so that links in results work. A URI that several servers claim goes to none of them, and
//! is listed with its server's name in front.

use std::time::{Duration, SystemTime};

use callward::hosting::Refusal;
use callward_wire::code::{INVALID_PARAMS, RESOURCE_NOT_FOUND};
use callward_wire::json::{Edits, Value, quoted};
use callward_wire::{self as wire, List, Message};

use super::client::SLOW_SERVER_TIMEOUT;
use super::context::Context;
use super::decision::Decision;
use super::lifecycle::State;
use super::names;
use super::server::Server;
use super::servers::Servers;

/// How long a request waits for its own server to start, or to list.
const START_TIMEOUT: Duration = Duration::from_secs(30);

/// Routes one request.
pub struct Router<'g> {
    pub servers: &'g mut Servers,
    pub context: &'g mut Context,
    /// When the request arrived.
    pub since: SystemTime,
}

impl Router<'_> {
    /// Routes by the name of a tool or prompt, and gives the server its own name for it back.
    pub fn by_name(&mut self, list: List, name: Option<Value>) -> Decision {
        let Some((value, exposed)) = name.zip(name.and_then(Value::as_str)) else {
            return Decision::Refuse(Refusal::bad_params("it names no tool or prompt"));
        };
        let unprefixed = self.context.guard.config().gateway.unprefixed.as_deref();
        let (prefix, rest) =
            exposed.split_once("__").unwrap_or((unprefixed.unwrap_or_default(), exposed));
        let Some(index) = self.servers.iter().position(|server| server.has_prefix(prefix)) else {
            if list == List::Tools {
                let why = "no server has a tool of this name";
                return Decision::Refuse(Refusal::new(
                    "unlisted",
                    why,
                    "Use a tool from the list.",
                ));
            }
            return Decision::Error(INVALID_PARAMS, "No server has a prompt of this name.".into());
        };
        let server = &mut self.servers[index];
        let known = server.catalog().get(list).entries().get(exposed);
        if known.is_none_or(|entry| entry.problem.is_some()) {
            server.fetch(list, self.context);
            let deadline = self.since + START_TIMEOUT;
            let is_coming = server.catalog().get(list).fetching_since().is_some();
            if is_coming && self.context.waits_until(deadline) {
                return Decision::Defer(deadline);
            }
        }
        let entry = server.catalog().get(list).entries().get(exposed);
        if let Some(why) = entry.and_then(|entry| entry.problem) {
            let next = "Tell the user; the server has to correct it.";
            return Decision::Refuse(Refusal::new("left-out", why, next));
        }
        // A name that is not listed is for the session to refuse, since it knows why.
        let mut edits = Edits::default();
        edits.replace(value, quoted(entry.map_or(rest, |entry| &entry.name)));
        self.once_ready(index, edits)
    }

    pub fn by_uri(&mut self, request: &Message, uri: Option<Value>) -> Decision {
        let Some((value, uri)) = uri.zip(uri.and_then(Value::as_str)) else {
            return Decision::Error(INVALID_PARAMS, "The request has no URI.".into());
        };
        if names::split_uri(uri).is_none()
            && let Some(deadline) = self.wait_for_lists(List::OF_URIS)
        {
            return Decision::Defer(deadline);
        }
        match owner_of(self.servers, uri) {
            Ok((index, own_uri)) => {
                let mut edits = Edits::default();
                if own_uri != uri {
                    edits.replace(value, quoted(own_uri));
                }
                self.once_ready(index, edits)
            }
            Err(claimants) if claimants.is_empty() => {
                let code = if request.is_modern() { INVALID_PARAMS } else { RESOURCE_NOT_FOUND };
                let form = names::qualified_uri("SERVER", "URI");
                let why = format!(
                    "Resource not found: no server lists it. To ask one anyway, write `{form}`."
                );
                Decision::Error(code, why)
            }
            Err(claimants) => {
                let prefix =
                    |index| format!("`{}`", names::qualified_uri(self.servers[index].name(), ""));
                let prefixes = claimants.into_iter().map(prefix).collect::<Vec<_>>().join(" or ");
                let why = format!(
                    "Several servers offer this URI. To choose one, put {prefixes} before it."
                );
                Decision::Error(INVALID_PARAMS, why)
            }
        }
    }

    pub fn by_task(&self, request: &Message) -> Decision {
        let owner = request.field("taskId").and_then(Value::as_str).and_then(names::split_id);
        match owner.and_then(|(server, _)| self.servers.index_of_name(server)) {
            Some(index) => self.once_ready(index, Edits::default()),
            None => Decision::Error(INVALID_PARAMS, "No server has this task.".into()),
        }
    }

    /// Routes `completion/complete` by the prompt or resource that it refers to.
    pub fn by_reference(&mut self, request: &Message) -> Decision {
        let reference = |key| request.field("ref")?.get(key);
        let decision = match reference("type").and_then(Value::as_str) {
            Some("ref/prompt") => self.by_name(List::Prompts, reference("name")),
            _ => self.by_uri(request, reference("uri")),
        };
        if let Decision::Forward(index, _) = decision
            && !self.servers[index].offers(|offer| offer.completes)
        {
            let result = wire::complete(request.is_modern()).raw("completion", r#"{"values":[]}"#);
            return Decision::Result(result.finish());
        }
        decision
    }

    /// [`Servers::wait_for_lists`], for this request.
    pub fn wait_for_lists(&mut self, lists: &[List]) -> Option<SystemTime> {
        self.servers.wait_for_lists(lists, self.since, self.context)
    }

    /// Forwards the request, defers it if its server is about to be ready, or refuses it.
    fn once_ready(&self, index: usize, edits: Edits) -> Decision {
        let server = &self.servers[index];
        let deadline = self.since + START_TIMEOUT;
        let may_wait = || self.context.waits_until(deadline);
        let state = match server.lifecycle().state() {
            State::Ready { .. } => return Decision::Forward(index, edits),
            State::Starting { .. } if may_wait() => return Decision::Defer(deadline),
            State::Down { restart_at: Some(due) }
                if may_wait() && due < self.since + SLOW_SERVER_TIMEOUT / 2 =>
            {
                return Decision::Defer(deadline);
            }
            State::Starting { .. } => "is still starting".into(),
            State::Down { .. } => match server.lifecycle().last_failure() {
                Some(why) => format!("is not running ({why})"),
                None => "is not running".into(),
            },
        };
        let why = format!("the server `{}` {state}", server.name());
        let next = "Nothing was sent. Try again later, and tell the user if this goes on.";
        Decision::Refuse(Refusal::new("server-down", why, next))
    }
}

/// The server of `uri` and its own URI for it, or else every server that claims it.
pub fn owner_of<'u>(servers: &Servers, uri: &'u str) -> Result<(usize, &'u str), Vec<usize>> {
    if let Some((server, own_uri)) = names::split_uri(uri) {
        return Ok((servers.index_of_name(server).ok_or_else(Vec::new)?, own_uri));
    }
    let those = |test: &dyn Fn(&Server) -> bool| -> Vec<usize> {
        let matching = servers.iter().enumerate().filter(|(_, server)| test(server));
        matching.map(|(index, _)| index).collect()
    };
    let claimants = those(&|server| server.catalog().claims(uri));
    let with_resources =
        those(&|server| server.offer().is_none_or(|offer| offer.lists.contains(&List::Resources)));
    match (&*claimants, &*with_resources) {
        ([only], _) | ([], [only]) => Ok((*only, uri)),
        _ => Err(claimants),
    }
}
