//! Finds out which era each server speaks, and introduces them all to the client as one.
//!
//! A server is greeted in the client's era first, so that one that speaks both needs no translation.

use std::time::{Duration, SystemTime};

use super::client::Client;
use super::lists::List;
use super::member::{Connection, Purpose, State};
use super::requests::Outcome;
use super::{Gateway, OWN_NAME, Order};
use callward::Event;
use callward::config::{LogLevel, Stage};
use callward::{hosting::shortened, printable};
use callward_wire::Message;
use callward_wire::json::{Object, Value};
use callward_wire::{
    self as wire, meta::APPS_EXTENSION, meta::SERVER_KEY, meta::TASKS_EXTENSION, revision::LEGACY,
    revision::MODERN,
};

/// After this, a server that has not answered `server/discover` is also sent `initialize`.
const SILENCE: Duration = Duration::from_secs(5);

/// What a server can do.
pub struct Offer {
    /// Absent if we do not know the one that it named.
    pub version: Option<&'static str>,
    pub lists: Vec<List>,
    pub subscribes: bool,
    pub completes: bool,
    pub logs: bool,
    apps: Option<String>,
    instructions: Option<String>,
}

#[derive(Default)]
pub struct Greeting {
    tried: Vec<Purpose>,
    pub silent_until: Option<SystemTime>,
    /// A modern answer, while the server may yet accept the `initialize` that followed it.
    discovered: Option<Offer>,
}

impl Offer {
    fn new(result: Value, version: Option<&'static str>) -> Self {
        let capability = |path: &[&str]| {
            let found = result.get("capabilities")?.at(path);
            found.filter(|value| !value.is_null() && value.as_bool() != Some(false))
        };
        // Some servers have tools without saying so, and a hook may add some.
        let has = |list: &List| *list == List::Tools || capability(list.capability()).is_some();
        Self {
            version,
            lists: List::ALL.into_iter().filter(has).collect(),
            subscribes: capability(&["resources", "subscribe"]).is_some(),
            completes: capability(&["completions"]).is_some() || version == Some("2024-11-05"),
            logs: capability(&["logging"]).is_some(),
            apps: capability(&["extensions", APPS_EXTENSION])
                .filter(|settings| settings.is_object())
                .map(|settings| settings.raw().into()),
            instructions: result
                .text_of("instructions")
                .filter(|text| !text.is_empty())
                .map(Into::into),
        }
    }
}

impl Connection {
    pub fn is_being_probed(&self) -> bool {
        self.is_modern.is_none() && self.greeting.tried.first() == Some(&Purpose::Discover)
    }
}

impl Gateway {
    /// Takes note of who the client is, and greets the servers in its name.
    pub(super) fn introduce(&mut self, client: Client) {
        let is_again = self.client.replace(client).is_some();
        for index in 0..self.members.len() {
            if is_again && self.members[index].run.is_some() {
                // They were told of another era, or of other capabilities.
                self.disconnect(index);
                self.members[index].listings = Default::default();
                self.members[index].state = State::Down(Some(self.now));
                self.look_after(index);
            }
            self.greet(index);
        }
    }

    pub(super) fn greet(&mut self, index: usize) {
        let member = &mut self.members[index];
        let Some(client) = &self.client else { return };
        if member.connection.is_some() && member.state == State::Starting(None) {
            member.state = State::Starting(Some(self.now));
            let probes = client.is_modern && !member.died_of_probe;
            self.try_era(index, if probes { Purpose::Discover } else { Purpose::Initialize });
        }
    }

    fn try_era(&mut self, index: usize, purpose: Purpose) {
        let (Some(client), Some(connection)) = (&self.client, &mut self.members[index].connection)
        else {
            return;
        };
        let greeting = &mut connection.greeting;
        let is_probe = purpose == Purpose::Discover && greeting.tried.is_empty();
        greeting.silent_until = is_probe.then_some(self.now + SILENCE);
        greeting.tried.push(purpose);
        let (method, params) = match purpose {
            Purpose::Discover => ("server/discover", Object::new()),
            _ => {
                let params = Object::new().text("protocolVersion", client.legacy_version);
                let params = params.raw("capabilities", &client.capabilities);
                ("initialize", params.raw("clientInfo", &client.info))
            }
        };
        self.request(index, method, params, Some(purpose));
    }

    pub(super) fn mind_silence(&mut self, index: usize) {
        let connection = self.members[index].connection.as_ref();
        if connection.and_then(|one| one.greeting.silent_until).is_some_and(|due| due <= self.now) {
            self.try_era(index, Purpose::Initialize);
        }
    }

    pub(super) fn greeting_answered(&mut self, index: usize, purpose: Purpose, answer: &Message) {
        let Some(connection) = &mut self.members[index].connection else { return };
        let result = answer.body().filter(|_| answer.kind() == Stage::Result);
        if let Some(result) = result.filter(|_| purpose == Purpose::Initialize) {
            let version =
                LEGACY.into_iter().find(|known| result.text_of("protocolVersion") == Some(known));
            return self.admit(index, Offer::new(result, version));
        }
        let is_modern = |result: &Value| {
            let mut versions =
                result.get("supportedVersions").into_iter().flat_map(Value::elements);
            versions.any(|version| version.as_str() == Some(MODERN))
        };
        let greeting = &mut connection.greeting;
        if let Some(result) = result.filter(is_modern) {
            greeting.discovered = Some(Offer::new(result, Some(MODERN)));
        }
        let mut eras = [Purpose::Discover, Purpose::Initialize].into_iter();
        if !connection.own_requests.is_empty() {
            return;
        }
        match (greeting.discovered.take(), eras.find(|era| !greeting.tried.contains(era))) {
            (Some(offer), _) => self.admit(index, offer),
            (None, Some(other)) => self.try_era(index, other),
            (None, None) => {
                greeting.tried.clear();
                let why = self.failure_of(index, "the handshake", answer);
                self.fail(index, &why);
            }
        }
    }

    /// Says in our own words that a request of ours failed. The server's words, which its session
    /// has masked, go to the log alone.
    pub(super) fn failure_of(&mut self, index: usize, request: &str, answer: &Message) -> String {
        let failure = format!("{request} failed{}", code_of(answer));
        if let Some(said) = answer.field("message").and_then(Value::as_str)
            && self.guard.config().log_level <= LogLevel::Warn
        {
            let said = self.guard.redact(said);
            let line =
                format!("{}: {failure}: {}", self.members[index].name, shortened(&said, 500));
            let message = printable(&line).into_owned();
            self.orders.push(Order::Log(Event {
                level: LogLevel::Warn,
                name: "output",
                id: None,
                message,
            }));
        }
        failure
    }

    fn admit(&mut self, index: usize, offer: Offer) {
        let member = &mut self.members[index];
        let Some(connection) = &mut member.connection else { return };
        let is_modern = offer.version == Some(MODERN);
        (connection.is_modern, connection.greeting) = (Some(is_modern), Greeting::default());
        connection.own_requests.clear();
        let (name, lists) = (member.name.clone(), offer.lists.clone());
        (member.state, member.offer) = (State::Ready(self.now), Some(offer));
        self.has_news = true;
        self.report(LogLevel::Info, "server_ready", &name, "ready");
        if !is_modern {
            self.tell(index, &wire::notification("notifications/initialized", None));
            self.pass_on_log_level(index);
        }
        self.announce(&lists);
    }

    /// Answers `initialize` or `server/discover`, once the servers have had their moment.
    pub(super) fn describe_servers(&mut self, is_modern: bool) -> Outcome {
        if let Some(until) = self.awaited_start() {
            return Outcome::Wait(until);
        }
        let Some(client) = &mut self.client else { return Outcome::Done };
        client.is_answered = true;
        let changing = r#"{"listChanged":true}"#;
        // A server may join at any time, so all that can be routed is declared.
        let capabilities = Object::new()
            .raw("tools", changing)
            .raw("prompts", changing)
            .raw("resources", r#"{"listChanged":true,"subscribe":true}"#)
            .raw("completions", "{}")
            .raw("logging", "{}");
        let mut offers = self.members.iter().filter_map(|member| member.offer.as_ref());
        let extensions = Object::new()
            .maybe_raw(APPS_EXTENSION, offers.find_map(|offer| offer.apps.as_deref()))
            .maybe_raw(TASKS_EXTENSION, is_modern.then_some("{}"))
            .finish();
        let tasks = r#"{"list":{},"cancel":{},"requests":{"tools":{"call":{}}}}"#;
        let capabilities = capabilities
            .maybe_raw("extensions", (extensions != "{}").then_some(&extensions))
            .maybe_raw(
                "tasks",
                (!is_modern && client.legacy_version == LEGACY[0]).then_some(tasks),
            );
        let info = Object::new().text("name", OWN_NAME).text("version", callward::VERSION).finish();
        let result = match is_modern {
            true => wire::uncached(true)
                .raw("supportedVersions", &supported_versions())
                .raw("_meta", &Object::new().raw(SERVER_KEY, &info).finish()),
            false => Object::new()
                .text("protocolVersion", client.legacy_version)
                .raw("serverInfo", &info),
        };
        let result = result.raw("capabilities", &capabilities.finish());
        Outcome::Result(result.maybe_text("instructions", self.instructions().as_deref()).finish())
    }

    /// Until when the client is kept waiting for servers on their first start, if it still is.
    pub(super) fn awaited_start(&self) -> Option<SystemTime> {
        let is_coming = |member: &super::Member| match member.state {
            State::Starting(_) => member.restarts <= u32::from(member.died_of_probe),
            State::Down(retry) => retry.is_some() && member.died_of_probe && member.restarts == 0,
            State::Ready(_) => false,
        };
        let until = self.client.as_ref()?.patient_until;
        (until > self.now && !self.is_ending && self.members.iter().any(is_coming)).then_some(until)
    }

    fn instructions(&self) -> Option<String> {
        let theirs = self.members.iter().filter_map(|member| {
            let (name, text) = (&member.name, member.offer.as_ref()?.instructions.as_ref()?);
            Some(format!("From the server `{name}`, whose tools begin with `{name}__`:\n{text}"))
        });
        let own = self.guard.config().gateway.instructions.clone();
        own.into_iter().chain(theirs).reduce(|all, next| all + "\n\n" + &next)
    }
}

pub fn supported_versions() -> String {
    wire::strings([MODERN].into_iter().chain(LEGACY))
}

/// The numbers in an error, which are all of it that may be repeated to the model.
fn code_of(answer: &Message) -> String {
    let number = |path: &[&str]| answer.body()?.at(path)?.raw().parse::<i32>().ok();
    match (number(&["data", "status"]), number(&["code"])) {
        (Some(status), _) => format!(" with HTTP status {status}"),
        (None, Some(code)) => format!(" with error {code}"),
        (None, None) => String::new(),
    }
}
