//! What the host calls. Each call does its one thing, and then whatever follows from that.

use std::sync::Arc;
use std::time::SystemTime;

use callward::config::LogLevel;
use callward::{Answer, Config, Error, Guard, SessionOptions, Ticket, hosting};
use callward_wire::Outline;
use callward_wire::headers::Headers;
use parking_lot::Mutex;

use super::action::Action;
use super::connection_id::ConnectionId;
use super::context::Context;
use super::names::{self, OWN_NAME};
use super::offering::Offering;
use super::parts::Parts;
use super::session_queue::{FinishedJob, Input, SharedSession};
use super::{from_client, from_server};

/// A peer is not read from while this much waits behind a job.
const MOST_QUEUED_BYTES: usize = 16 << 20;

/// One client's connection to all of a config's `servers`.
pub struct Gateway {
    parts: Parts,
    client_name: Option<String>,
}

impl Gateway {
    /// The host must answer the asks of the config's `url` hooks. `client` is as in
    /// [`SessionOptions`]. The first call to [`Gateway::expire`] starts the servers.
    pub fn new(config: Config, client: Option<String>) -> Result<Self, Error> {
        names::check_servers(&config)?;
        let guard = Guard::serving_remote_hooks(config)?;
        // This has them kept from now on, for `callward__recent_events`.
        hosting::recent_records(&guard, 0);
        Ok(Self { parts: Parts::new(Context::new(guard, None)?)?, client_name: client })
    }

    /// A gateway for one of a host's many users.
    pub fn offering(guard: &Guard, mut offering: Offering) -> Result<Self, Error> {
        offering.servers.shift_remove(OWN_NAME);
        let context = Context::new(guard.clone(), Some(offering))?;
        Ok(Self { parts: Parts::new(context)?, client_name: None })
    }

    /// Follows what the user is offered now, and the guard of a changed config if there is one.
    /// With that or with other claims, the messages that sessions hold are refused.
    pub fn follow(
        &mut self,
        successor: Option<&Guard>,
        mut offering: Offering,
        now: SystemTime,
    ) -> Vec<Action> {
        offering.servers.shift_remove(OWN_NAME);
        self.turn(now, |parts| {
            let Some(old) = &parts.context.offering else { return };
            let moves = successor.is_some() || old.claims != offering.claims;
            let has_same_servers = old.servers == offering.servers && old.logins == offering.logins;
            parts.context.offering = Some(offering);
            if moves {
                let guard = successor.unwrap_or(&parts.context.guard).clone();
                move_to(parts, guard);
            }
            if moves || !has_same_servers {
                parts.servers.reconfigure(&mut parts.context);
            }
        })
    }

    /// The guard of the config in force.
    pub fn guard(&self) -> &Guard {
        &self.parts.context.guard
    }

    /// Decides on one message or batch from the client.
    pub fn client_sent(&mut self, bytes: &[u8], now: SystemTime) -> Vec<Action> {
        self.turn(now, |parts| from_client::take(parts, bytes, None))
    }

    /// As [`Gateway::client_sent`], for a message that came in a POST with these headers.
    pub fn client_posted(
        &mut self,
        bytes: &[u8],
        headers: &Headers,
        now: SystemTime,
    ) -> Vec<Action> {
        self.turn(now, |parts| from_client::take(parts, bytes, Some(headers)))
    }

    /// Decides on one message or batch from a server.
    pub fn server_sent(
        &mut self,
        from: ConnectionId,
        bytes: &[u8],
        now: SystemTime,
    ) -> Vec<Action> {
        self.turn(now, |parts| from_server::take(parts, from, bytes))
    }

    /// As [`callward::Session::refuse_oversized`]. `from` is absent for the client.
    pub fn refuse_oversized(
        &mut self,
        from: Option<ConnectionId>,
        outline: Outline,
        now: SystemTime,
    ) -> Vec<Action> {
        match from {
            Some(server) => self.submit(server, Input::Oversized(outline.into()), now),
            None => self.turn(now, |parts| from_client::take_oversized(parts, outline)),
        }
    }

    /// Makes the session for a server that is about to start. `given` is as in [`SessionOptions`].
    pub fn session_for(
        &mut self,
        connection: ConnectionId,
        given: Vec<(String, String)>,
    ) -> Result<SharedSession, Error> {
        let Parts { servers, context, .. } = &mut self.parts;
        let Some(index) = servers.index_of_run(connection) else {
            return Err(Error::Usage(
                "the server was stopped or restarted before its connection was ready".into(),
            ));
        };
        let named = context.session_options(servers[index].name());
        let options = SessionOptions { client: self.client_name.clone(), given, ..named };
        let session = Arc::new(Mutex::new(match &context.offering {
            Some(offering) => {
                hosting::session_with(&context.guard, options, offering.role.clone())?
            }
            None => context.guard.session(options)?,
        }));
        servers[index].connect(connection, session.clone());
        Ok(session)
    }

    /// The server can be written to.
    pub fn started(&mut self, connection: ConnectionId, now: SystemTime) -> Vec<Action> {
        self.turn(now, |Parts { servers, context, .. }| {
            if let Some(index) = servers.index_of_run(connection) {
                servers[index].begin_handshake(context);
            }
        })
    }

    /// The server has gone, or could not be started. The model is shown `why`, so it must hold
    /// nothing that the server wrote.
    pub fn ended(&mut self, connection: ConnectionId, why: &str, now: SystemTime) -> Vec<Action> {
        self.turn(now, |Parts { servers, context, .. }| {
            if let Some(index) = servers.index_of_run(connection) {
                servers.fail(index, why, context);
            }
        })
    }

    /// Takes the outcome of an [`Action::Run`].
    pub fn finish(&mut self, job: FinishedJob, now: SystemTime) -> Vec<Action> {
        self.turn(now, |parts| parts.servers.finish_job(job, &mut parts.context))
    }

    /// As [`callward::Session::resume`].
    pub fn resume(
        &mut self,
        ticket: Ticket,
        answer: impl Into<Answer>,
        now: SystemTime,
    ) -> Vec<Action> {
        let (connection, ticket) = ConnectionId::split(ticket);
        self.submit(connection, Input::Resume(ticket, Box::new(answer.into())), now)
    }

    /// When to call [`Gateway::expire`]. Any other call may change it.
    pub fn deadline(&self) -> Option<SystemTime> {
        let Parts { servers, deferred, rounds, .. } = &self.parts;
        [servers.deadline(), deferred.deadline(), rounds.deadline()].into_iter().flatten().min()
    }

    /// Starts the servers that are due, and ends the waits that have run out.
    pub fn expire(&mut self, now: SystemTime) -> Vec<Action> {
        self.turn(now, |Parts { servers, rounds, calls, context, .. }| {
            servers.expire(context);
            rounds.expire(servers, calls, context);
            context.note_progress();
        })
    }

    /// Whether a message is waiting for us rather than for a server's answer.
    pub fn is_holding(&self) -> bool {
        let Parts { servers, deferred, .. } = &self.parts;
        deferred.deadline().is_some() || servers.connections().any(|it| it.session().is_holding())
    }

    /// Whether the host has a job that it has not finished.
    pub fn has_jobs(&self) -> bool {
        self.parts.servers.connections().any(|connection| connection.session().is_busy())
    }

    /// Whether the host should read no more from this server, or else from the client, until a job
    /// has finished.
    pub fn is_backlogged(&self, from: Option<ConnectionId>) -> bool {
        self.parts.servers.connections().any(|connection| {
            connection.session().queued_bytes() > MOST_QUEUED_BYTES
                && from.is_none_or(|server| server == connection.id())
        })
    }

    /// Starts no server again, because the client has gone. Answers still pass, and what is open
    /// gets an error as each server [ends](Gateway::ended).
    pub fn wind_down(&mut self, now: SystemTime) -> Vec<Action> {
        self.turn(now, |Parts { servers, context, .. }| {
            context.is_ending = true;
            context.note_progress();
            servers.cancel_restarts(context);
        })
    }

    /// Checks and compiles a config for [`Gateway::reconfigure`]. That takes a moment, so it needs
    /// only a clone of the guard in force.
    pub fn prepare(in_force: &Guard, config: Config) -> Result<Guard, Error> {
        names::check_servers(&config)?;
        hosting::successor(in_force, config)
    }

    /// Applies the result of [`Gateway::prepare`]. Masked values, and servers whose entry is the
    /// same, stay. An error leaves the last good config in force, and is reported until the next
    /// success.
    pub fn reconfigure(&mut self, prepared: Result<Guard, String>, now: SystemTime) -> Vec<Action> {
        self.turn(now, |parts| match prepared {
            Ok(guard) => {
                move_to(parts, guard);
                parts.config_problem = None;
                let news = "the changed config is in force";
                parts.context.report(LogLevel::Info, "config_applied", OWN_NAME, news);
                parts.servers.reconfigure(&mut parts.context);
            }
            Err(why) => {
                let problem = format!("{why}; the last good config stays in force");
                parts.context.report(LogLevel::Error, "config_rejected", OWN_NAME, &problem);
                parts.config_problem = Some(parts.context.guard.redact(&problem).into_owned());
            }
        })
    }

    fn submit(&mut self, to: ConnectionId, input: Input, now: SystemTime) -> Vec<Action> {
        self.turn(now, |parts| {
            if let Some(connection) = parts.servers.connection(to) {
                connection.submit(input, &mut parts.context);
            }
        })
    }

    /// Does `act`, and then acts on the news that the parts have left, until there is none.
    fn turn(&mut self, now: SystemTime, act: impl FnOnce(&mut Parts)) -> Vec<Action> {
        let parts = &mut self.parts;
        parts.context.now = now;
        act(parts);
        loop {
            if let Some((from, outgoing)) = parts.context.pop_inspected() {
                from_server::route(parts, from, outgoing);
            } else if let Some(closed) = parts.servers.take_closed() {
                parts.calls.forget(closed);
                parts.questions.forget(closed, &mut parts.context);
                parts.rounds.forget(closed);
                parts.subscriptions.forget(closed);
            } else if let Some(lists) = parts.context.take_changed_lists() {
                parts.subscriptions.announce(&lists, &mut parts.context);
            } else if parts.context.take_progress() {
                from_client::retry_deferred(parts);
                parts.subscriptions.tell_servers(&mut parts.servers, &mut parts.context);
            } else {
                return parts.context.take_actions();
            }
        }
    }
}

fn move_to(parts: &mut Parts, guard: Guard) {
    let (claims, now) = (parts.context.claims(), parts.context.now);
    parts.with_own_session(|session| hosting::move_session(session, &guard, claims, now));
    parts.context.guard = guard;
    parts.servers.move_sessions(&mut parts.context);
}
