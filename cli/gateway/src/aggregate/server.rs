//! One configured server, across its restarts: its handshake, and the fetching of its lists.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use callward::Token;
use callward::config::{self, LogLevel};
use callward::hosting::printable;
use callward_wire::json::{Object, Value};
use callward_wire::{Era, Handshake, HandshakeStep, List, Message, ServerHello, method};

use super::action::Action;
use super::catalog::Catalog;
use super::client::SLOW_SERVER_TIMEOUT;
use super::connection::{Connection, Purpose};
use super::connection_id::ConnectionId;
use super::context::Context;
use super::lifecycle::{Lifecycle, State};
use super::names;
use super::offer::Offer;
use super::session_queue::SharedSession;

/// After this, a server that has not answered `server/discover` is also sent `initialize`.
const DISCOVER_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Server {
    name: Arc<str>,
    /// What stands for its name in a shortened name of a tool.
    label: String,
    config: config::Server,
    lifecycle: Lifecycle,
    /// Present from the order to start it until it has ended.
    run: Option<ConnectionId>,
    /// Present once the host has asked for that run's session.
    connection: Option<Connection>,
    handshake: Handshake,
    discover_deadline: Option<SystemTime>,
    /// From its last handshake.
    offer: Option<Offer>,
    catalog: Catalog,
}

/// Why a run of a server cannot go on, in our own words.
pub type Failure = String;

impl Server {
    pub fn new(name: &str, config: &config::Server) -> Self {
        Self {
            name: name.into(),
            label: names::label(name),
            config: config.clone(),
            lifecycle: Lifecycle::new(),
            run: None,
            connection: None,
            handshake: Handshake::default(),
            discover_deadline: None,
            offer: None,
            catalog: Catalog::new(),
        }
    }

    pub fn name(&self) -> &Arc<str> {
        &self.name
    }

    /// Whether the names of its tools and prompts may begin with `prefix`.
    pub fn has_prefix(&self, prefix: &str) -> bool {
        *self.name == *prefix || self.label == prefix
    }

    pub fn config(&self) -> &config::Server {
        &self.config
    }

    pub fn lifecycle(&self) -> &Lifecycle {
        &self.lifecycle
    }

    pub fn run(&self) -> Option<ConnectionId> {
        self.run
    }

    pub fn connection(&self) -> Option<&Connection> {
        self.connection.as_ref()
    }

    pub fn connection_mut(&mut self) -> Option<&mut Connection> {
        self.connection.as_mut()
    }

    pub fn offer(&self) -> Option<&Offer> {
        self.offer.as_ref()
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn catalog_mut(&mut self) -> &mut Catalog {
        &mut self.catalog
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.lifecycle.state(), State::Ready { .. })
    }

    pub fn is_modern(&self) -> bool {
        self.connection().is_some_and(Connection::is_modern)
    }

    pub fn offers(&self, test: impl FnOnce(&Offer) -> bool) -> bool {
        self.offer().is_some_and(test)
    }

    pub fn deadline(&self) -> Option<SystemTime> {
        let session = self.connection().and_then(|connection| connection.session().deadline());
        [self.lifecycle.deadline(), self.discover_deadline, self.catalog.deadline(), session]
            .into_iter()
            .flatten()
            .min()
    }

    /// Whether it is down, and due to be started.
    pub fn is_due(&self, now: SystemTime) -> bool {
        matches!(self.lifecycle.state(), State::Down { restart_at: Some(due) } if due <= now)
    }

    /// Has the host start it.
    pub fn start(&mut self, connection: ConnectionId, context: &mut Context) {
        self.run = Some(connection);
        self.lifecycle.start();
        let (name, server) = (self.name.to_string(), self.config.clone().into());
        context.act(Action::Start { connection, name, server });
    }

    pub fn connect(&mut self, id: ConnectionId, session: SharedSession) {
        self.connection = Some(Connection::new(id, session));
    }

    /// Ends the waits of a running server that have run out.
    pub fn expire(&mut self, context: &mut Context) -> Result<(), Failure> {
        let now = context.now;
        if self.run.is_some() && self.lifecycle.deadline().is_some_and(|due| due <= now) {
            return Err("it did not answer the handshake".into());
        }
        if self.discover_deadline.is_some_and(|due| due <= now) {
            self.try_era(Era::Legacy, context);
        }
        if self.catalog.take_due_retry(now) {
            self.catalog.get_mut(List::Tools).expire();
            self.fetch(List::Tools, context);
            self.catalog.get_mut(List::Tools).mark_late();
        }
        if let Some(connection) = &mut self.connection {
            connection.expire(context);
        }
        Ok(())
    }

    /// Ends this run, if there is one, and returns its connection for closing.
    #[must_use]
    pub fn stop(&mut self, restart_at: Option<SystemTime>) -> Option<Connection> {
        self.lifecycle.stop(restart_at);
        self.disconnect()
    }

    /// As [`Server::stop`], and plans the next run.
    #[must_use]
    pub fn fail(&mut self, why: &str, context: &mut Context) -> Option<Connection> {
        if context.is_ending {
            return self.stop(None);
        }
        let was_ready = self.is_ready();
        let was_discovering = self.handshake.first_era() == Some(Era::Modern);
        let shown = printable(&context.guard.redact(why)).into_owned();
        let wait = self.lifecycle.fail(shown, was_discovering, context.now);
        let text = format!("{why}; trying again in {} s", wait.as_secs_f64());
        context.report(LogLevel::Error, "server_failed", &self.name, &text);
        // One crash leaves its tools listed, since it is back before a model could notice.
        if !was_ready || wait > SLOW_SERVER_TIMEOUT {
            context.lists_changed(&self.catalog.clear());
        }
        self.disconnect()
    }

    fn disconnect(&mut self) -> Option<Connection> {
        self.run = None;
        self.handshake = Handshake::default();
        self.discover_deadline = None;
        self.catalog.abandon_fetches();
        self.connection.take()
    }

    /// Begins the handshake, once the server runs and the client has said who it is. The client's
    /// era is tried first, so that a server that speaks both needs no translation.
    pub fn begin_handshake(&mut self, context: &mut Context) {
        let is_waiting = self.lifecycle.state() == State::Starting { handshake_since: None };
        if is_waiting && self.connection.is_some() && context.client.is_some() {
            self.lifecycle.begin_handshake(context.now);
            let is_modern = context.is_client_modern() && !self.lifecycle.died_of_discover();
            self.try_era(if is_modern { Era::Modern } else { Era::Legacy }, context);
        }
    }

    fn try_era(&mut self, era: Era, context: &mut Context) {
        let (Some(client), Some(connection)) = (&context.client, &mut self.connection) else {
            return;
        };
        let may_be_ignored = era == Era::Modern && self.handshake.first_era().is_none();
        self.discover_deadline = may_be_ignored.then_some(context.now + DISCOVER_TIMEOUT);
        let (method, params) = self.handshake.begin(era, client.hello());
        connection.request_as_written(method, &params, Some(Purpose::Handshake(era)), context);
    }

    /// Takes the answer to a request of our own.
    pub fn take_answer(
        &mut self,
        request: Token,
        answer: &Message,
        context: &mut Context,
    ) -> Result<(), Failure> {
        let Some(connection) = &mut self.connection else { return Ok(()) };
        match connection.take_purpose(request) {
            Some(Purpose::Handshake(era)) => match self.handshake.answered(era, answer) {
                HandshakeStep::Accepted(hello) => self.become_ready(&hello, context),
                HandshakeStep::Try(era) => self.try_era(era, context),
                HandshakeStep::Wait => {}
                HandshakeStep::Rejected => {
                    return Err(describe_failure(&self.name, "the handshake", answer, context));
                }
            },
            Some(Purpose::Page(list)) => {
                let listing = self.catalog.get_mut(list);
                let is_read = listing.take_page(&self.name, answer, connection, context);
                if !is_read {
                    let problem = describe_failure(&self.name, list.method(), answer, context);
                    listing.fail(&self.name, problem, context);
                }
                match list {
                    List::Tools if is_read => self.catalog.tools_came(),
                    List::Tools => self.catalog.tools_failed(context.now),
                    _ => {}
                }
            }
            None => {}
        }
        Ok(())
    }

    fn become_ready(&mut self, hello: &ServerHello, context: &mut Context) {
        let Some(connection) = &mut self.connection else { return };
        connection.agree_on(hello.era());
        self.discover_deadline = None;
        self.lifecycle.become_ready(context.now);
        context.report(LogLevel::Info, "server_ready", &self.name, "ready");
        if let Some(acknowledgement) = hello.acknowledgement() {
            connection.send(acknowledgement, context);
        }
        context.lists_changed(&self.offer.insert(Offer::new(hello)).lists);
        context.note_progress();
        self.send_log_level(context);
    }

    /// Tells a legacy server the client's log level. A modern one gets it with each request.
    pub fn send_log_level(&mut self, context: &mut Context) {
        let wants_it = self.is_ready() && !self.is_modern() && self.offers(|offer| offer.logs);
        let level = context.client.as_ref().and_then(|client| client.hello().log_level.as_ref());
        if wants_it && let (Some(level), Some(connection)) = (level, &mut self.connection) {
            let params = Object::new().raw("level", level);
            connection.request(method::SET_LOG_LEVEL, params, None, context);
        }
    }

    /// Asks for a list if the server has it, and ours is not current or on its way.
    pub fn fetch(&mut self, list: List, context: &mut Context) {
        let has_list = self.is_ready() && self.offers(|offer| offer.lists.contains(&list));
        if has_list && let Some(connection) = &mut self.connection {
            self.catalog.get_mut(list).fetch(connection, context);
        }
    }
}

/// Says that a request of ours failed. Only the numbers in the error are repeated, since the model
/// may be shown this. The server's words go to the log alone.
fn describe_failure(server: &str, request: &str, error: &Message, context: &mut Context) -> String {
    let number = |path: &[&str]| error.body()?.at(path)?.raw().parse::<i32>().ok();
    let failure = match (number(&["data", "status"]), number(&["code"])) {
        (Some(status), _) => format!("{request} failed with HTTP status {status}"),
        (None, Some(code)) => format!("{request} failed with error {code}"),
        (None, None) => format!("{request} failed"),
    };
    if let Some(said) = error.field("message").and_then(Value::as_str) {
        context.log_server_error(server, &failure, said);
    }
    failure
}
