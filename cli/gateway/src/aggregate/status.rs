//! The gateway's own two tools. The model reads them, so they hold our own words, numbers, and
//! names that it has been listed; never text that a server wrote or that a guard withheld.

use std::time::SystemTime;

use super::lists::List;
use super::member::{Member, State};
use super::requests::Outcome;
use super::{Gateway, names};
use callward::ChangeStatus;
use callward::hosting;
use callward_wire as wire;
use callward_wire::Message;
use callward_wire::json::{Json, Object, Value};

const DEFAULT_EVENTS: usize = 20;

const TOOLS: [&str; 2] = [
    concat!(
        r#"{"name":"callward__status","title":"Callward status","#,
        r#""description":"Shows the state of each server behind Callward: whether it is running, "#,
        r#"how many tools it offers, what is left out or awaits review, and whether the config is in force.","#,
        r#""inputSchema":{"type":"object","properties":{}},"#,
        r#""annotations":{"readOnlyHint":true,"openWorldHint":false}}"#
    ),
    concat!(
        r#"{"name":"callward__recent_events","title":"Callward's recent events","#,
        r#""description":"Lists Callward's latest calls, refusals, findings and server failures, oldest first.","#,
        r#""inputSchema":{"type":"object","properties":{"limit":{"type":"integer","minimum":1,"#,
        r#""maximum":100,"default":20,"description":"How many events to list."}}},"#,
        r#""annotations":{"readOnlyHint":true,"openWorldHint":false}}"#
    ),
];

/// The fields of an audit record that only we write.
const SAFE_FIELDS: [&str; 8] =
    ["ts", "id", "event", "server", "outcome", "rule", "durationMs", "findings"];
/// The events whose `reason` is in our own words.
const OWN_EVENTS: [&str; 6] = [
    "server_failed",
    "server_stopped",
    "left_out",
    "listing_failed",
    "config_applied",
    "config_rejected",
];

impl Gateway {
    pub(super) fn own_tools(&self) -> &'static [&'static str] {
        if self.guard.config().gateway.expose_status_tools { &TOOLS } else { &[] }
    }

    pub(super) fn own_tool(
        &mut self,
        request: &Message,
        name: &str,
        since: SystemTime,
    ) -> Option<Outcome> {
        self.own_tools().first()?;
        let report = match name {
            "status" => {
                match self.awaited_lists(&[List::Tools, List::Prompts, List::Resources], since) {
                    Some(until) => return Some(Outcome::Wait(until)),
                    None => self.status(),
                }
            }
            "recent_events" => {
                let limit = request.field("arguments").and_then(|all| all.get("limit")?.as_f64());
                self.recent_events(
                    limit.map_or(DEFAULT_EVENTS, |limit| (limit as usize).clamp(1, 100)),
                )
            }
            _ => return None,
        };
        let result = wire::complete(request.is_modern()).raw(
            "content",
            &wire::array([Object::new().text("type", "text").text("text", &report).finish()]),
        );
        Some(Outcome::Result(result.raw("structuredContent", &report).finish()))
    }

    fn status(&self) -> String {
        let file = self.guard.config().file.as_ref().map(|file| file.to_string_lossy());
        let config = Object::new()
            .maybe_text("file", file.as_deref())
            .maybe_text("problem", self.config_problem.as_deref());
        let changes = self.guard.changes(None);
        let problem = self.guard.check_state().err().map(|error| error.to_string());
        let servers = self.members.iter().map(|member| {
            let waiting = changes
                .iter()
                .flatten()
                .filter(|one| one.server == member.name && one.status != ChangeStatus::Removed);
            self.status_of(member).number("awaitingReview", waiting.count()).finish()
        });
        let status =
            Object::new().text("version", callward::VERSION).raw("config", &config.finish());
        status
            .maybe_text("stateProblem", problem.as_deref())
            .raw("servers", &wire::array(servers))
            .finish()
    }

    fn status_of(&self, member: &Member) -> Object {
        let (state, retry) = match member.state {
            State::Ready(_)
                if member.connection.as_ref().is_some_and(|one| one.failed_lists > 0) =>
            {
                ("failing", None)
            }
            State::Ready(_) => ("ready", None),
            State::Starting(_) => ("starting", None),
            State::Down(retry) => {
                ("down", retry.and_then(|retry| retry.duration_since(self.now).ok()))
            }
        };
        let version =
            member.offer.as_ref().filter(|_| member.is_ready()).and_then(|offer| offer.version);
        let mut status = Object::new()
            .text("name", &member.name)
            .text("state", state)
            .maybe_text("protocolVersion", version);
        status = status
            .number("restarts", member.restarts)
            .maybe_text("lastFailure", member.problem.as_deref());
        status = retry
            .into_iter()
            .fold(status, |status, retry| status.number("retryInMs", retry.as_millis() as u64));
        let (mut left_out, mut problems) = (Vec::new(), Vec::new());
        for list in [List::Tools, List::Prompts, List::Resources] {
            let listing = member.listing(list);
            status = status.number(list.member(), listing.listed().count());
            problems.extend(listing.problem.clone());
            problems.extend(
                listing
                    .is_awaited()
                    .then(|| format!("its list of {} has not come yet", list.member())),
            );
            left_out.extend(listing.entries.iter().filter_map(|(name, entry)| {
                let reason = entry.problem?;
                Some(Object::new().text("name", name).text("reason", reason).finish())
            }));
        }
        let written =
            |all: Vec<String>| (!all.is_empty()).then(|| wire::array(all.iter().take(100)));
        let problems =
            problems.iter().map(|problem| callward_wire::json::quoted(problem)).collect();
        status
            .maybe_raw("leftOut", written(left_out).as_deref())
            .maybe_raw("problems", written(problems).as_deref())
    }

    fn recent_events(&self, limit: usize) -> String {
        let records = hosting::recent_records(&self.guard, limit);
        let events = records
            .iter()
            .filter_map(|record| Some(self.shown_event(Json::parse(&**record).ok()?.root())));
        Object::new().raw("events", &wire::array(events)).finish()
    }

    fn shown_event(&self, record: Value) -> String {
        let event = SAFE_FIELDS.iter().fold(Object::new(), |event, key| {
            event.maybe_raw(key, record.get(key).map(Value::raw))
        });
        let is_own = record.text_of("event").is_some_and(|name| OWN_EVENTS.contains(&name));
        // A name that was withheld may itself be the attack.
        let listed = || {
            let member = &self.members[self.member_named(record.text_of("server")?)?];
            let name = names::exposed(
                &member.name,
                record.text_of("tool").or(record.text_of("name"))?,
                true,
            );
            member.listing(List::Tools).entries.contains_key(&name).then_some(name)
        };
        let event = event.maybe_text("tool", listed().as_deref());
        event.maybe_text("reason", record.text_of("reason").filter(|_| is_own)).finish()
    }
}
