//! Serves many servers to one client as if they were one. Like a [`Session`], it is handed
//! messages and the time, and never reads, writes or waits.
//!
//! Each server has a session of its own, which sees the client's real era and capabilities, and
//! the server's own names. A client's request keeps its id all the way, so a result that needs no
//! change is parsed once and forwarded byte for byte. A server's request gets a new id.

mod client;
mod client_tasks;
mod era;
mod fetch;
mod handshake;
mod lists;
mod member;
mod names;
mod questions;
mod reload;
mod requests;
mod resources;
mod rounds;
mod schema;
mod server;
mod status;
mod subscriptions;

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;

use callward::config::{Config, LogLevel, Server};
use callward::hosting;
use callward::{
    Answer, Ask, Body, Error, Event, Guard, Outline, Session, SessionOptions, Side, Ticket,
};
use callward_wire::Id;

use client::Client;
use member::Member;
use requests::{Call, Parked};

/// The name of the gateway itself, and the prefix of its own tools.
const OWN_NAME: &str = "callward";
/// How long one server may keep the client waiting for the others.
const PATIENCE: Duration = Duration::from_millis(1800);
/// A ticket of the gateway is a connection above this many bits of its session's ticket.
const TICKET_BITS: u32 = 40;

/// Names one run of one server. A restart gets a new one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ConnectionId(u64);

/// Something that the host has to do, in the order given.
#[derive(Debug)]
pub enum Order {
    /// [`Body::Original`] is the line that [`Gateway::server_sent`] was just given.
    ToClient(Body),
    ToServer {
        connection: ConnectionId,
        text: String,
        /// About how much of what was sent, this included, the server may not have read yet.
        unread_bytes: usize,
    },
    /// Call [`Gateway::session_for`], start the server, and then call [`Gateway::started`] or
    /// [`Gateway::ended`].
    Start {
        connection: ConnectionId,
        name: String,
        server: Box<Server>,
    },
    /// End the server. Nothing more that it sends is wanted.
    Stop(ConnectionId),
    /// To be answered with [`Gateway::resume`].
    Ask(Ask),
    Withdraw(Ticket),
    Log(Event),
}

/// One client's connection to all of a config's `servers`.
pub struct Gateway {
    guard: Guard,
    client_name: Option<String>,
    /// Words and records the refusals that concern no server.
    front: Session,
    client: Option<Client>,
    members: Vec<Member>,
    /// The client's requests that a server has, by the id that the server knows.
    calls: HashMap<Id, Call>,
    parked: Vec<Parked>,
    /// Whether something has happened that a parked request may be waiting for.
    has_news: bool,
    /// The servers' requests, by the id that the client knows.
    questions: BTreeMap<u64, questions::Question>,
    subscriptions: subscriptions::Subscriptions,
    /// Why the config on disk is not the one in force.
    config_problem: Option<String>,
    /// Starts the ids of our own requests.
    own_prefix: String,
    /// Starts our `requestState`. No server ever sees it.
    state_prefix: String,
    serial: u64,
    connections: u64,
    is_ending: bool,
    now: SystemTime,
    orders: Vec<Order>,
}

impl Gateway {
    /// The host must answer the asks of the config's `url` hooks. `client` is as in
    /// [`SessionOptions`]. The first call to [`Gateway::expire`] starts the servers.
    pub fn new(config: Config, client: Option<String>) -> Result<Self, Error> {
        names::check_servers(&config)?;
        let guard = Guard::serving_remote_hooks(config)?;
        hosting::recent_records(&guard, 0);
        let secret = || Ok::<_, Error>(format!("{OWN_NAME}-{}-", callward::random_hex::<8>()?));
        let servers = guard.config().servers.iter();
        Ok(Self {
            members: servers.map(|(name, server)| Member::new(name, server)).collect(),
            front: guard.session(SessionOptions::named(OWN_NAME))?,
            guard,
            client_name: client,
            client: None,
            calls: HashMap::default(),
            parked: Vec::new(),
            has_news: false,
            questions: BTreeMap::new(),
            subscriptions: subscriptions::Subscriptions::default(),
            config_problem: None,
            own_prefix: secret()?,
            state_prefix: secret()?,
            serial: 0,
            connections: 0,
            is_ending: false,
            now: SystemTime::UNIX_EPOCH,
            orders: Vec::new(),
        })
    }

    /// The guard of the config in force.
    pub fn guard(&self) -> &Guard {
        &self.guard
    }

    /// Decides on one message or batch from the client.
    pub fn client_sent(&mut self, bytes: &[u8], now: SystemTime) -> Vec<Order> {
        self.turn(now, |gateway| gateway.take_from_client(bytes))
    }

    /// Decides on one message or batch from a server.
    pub fn server_sent(&mut self, from: ConnectionId, bytes: &[u8], now: SystemTime) -> Vec<Order> {
        self.turn_of(from, now, |gateway, member| gateway.take_from_server(member, bytes))
    }

    /// As [`Session::refuse_oversized`]. `from` is absent for the client.
    pub fn refuse_oversized(
        &mut self,
        from: Option<ConnectionId>,
        outline: Outline,
        now: SystemTime,
    ) -> Vec<Order> {
        match from {
            Some(from) => self.turn_of(from, now, |gateway, member| {
                gateway
                    .drive(member, |session| session.refuse_oversized(Side::Server, outline, now))
            }),
            None => self.turn(now, |gateway| {
                gateway.fail_questions(&outline);
                gateway.at_front(|front| front.refuse_oversized(Side::Client, outline, now))
            }),
        }
    }

    /// Makes the session for a server that is about to start. `given` is as in [`SessionOptions`].
    pub fn session_for(
        &mut self,
        connection: ConnectionId,
        given: Vec<(String, String)>,
    ) -> Result<&Session, Error> {
        let unwanted = || Error::Usage("the server is no longer wanted".into());
        let index = self.member_of(connection).ok_or_else(unwanted)?;
        let member = &mut self.members[index];
        let options = SessionOptions {
            client: self.client_name.clone(),
            given,
            ..SessionOptions::named(&member.name)
        };
        let session = self.guard.session(options)?;
        Ok(&member.connection.insert(member::Connection::new(connection, session)).session)
    }

    /// The session of a server that is still wanted, for [`Session::mirror_headers`].
    pub fn session(&self, connection: ConnectionId) -> Option<&Session> {
        Some(&self.members[self.member_of(connection)?].connection.as_ref()?.session)
    }

    /// The server can be written to.
    pub fn started(&mut self, connection: ConnectionId, now: SystemTime) -> Vec<Order> {
        self.turn_of(connection, now, Self::greet)
    }

    /// The server has gone, or could not be started. The model is shown `why`, so it must hold
    /// nothing that the server wrote.
    pub fn ended(&mut self, connection: ConnectionId, why: &str, now: SystemTime) -> Vec<Order> {
        self.turn_of(connection, now, |gateway, member| gateway.fail(member, why))
    }

    /// As [`Session::resume`].
    pub fn resume(
        &mut self,
        ticket: Ticket,
        answer: impl Into<Answer>,
        now: SystemTime,
    ) -> Vec<Order> {
        let own_ticket = ticket & ((1 << TICKET_BITS) - 1);
        self.turn_of(ConnectionId(ticket >> TICKET_BITS), now, |gateway, member| {
            gateway.drive(member, |session| session.resume(own_ticket, answer, now))
        })
    }

    /// When to call [`Gateway::expire`]. Any other call may change it.
    pub fn deadline(&self) -> Option<SystemTime> {
        let members = self.members.iter().filter_map(Member::deadline);
        let parked = self.parked.iter().map(|parked| parked.until);
        members.chain(parked).chain(self.questions.values().filter_map(|one| one.deadline)).min()
    }

    /// Starts the servers that are due, and ends the waits that have run out.
    pub fn expire(&mut self, now: SystemTime) -> Vec<Order> {
        self.turn(now, |gateway| {
            (0..gateway.members.len()).for_each(|member| gateway.look_after(member));
            gateway.expire_questions();
            gateway.has_news = true;
        })
    }

    /// Whether a message of the client's is waiting for us rather than for a server's answer.
    pub fn is_holding(&self) -> bool {
        let mut connections = self.members.iter().filter_map(|member| member.connection.as_ref());
        !self.parked.is_empty() || connections.any(|connection| connection.session.is_holding())
    }

    /// Starts no server again, because the client has gone. Answers still pass, and what is open
    /// gets an error as each server [ends](Gateway::ended).
    pub fn wind_down(&mut self, now: SystemTime) -> Vec<Order> {
        self.turn(now, |gateway| {
            (gateway.is_ending, gateway.has_news) = (true, true);
            gateway.members.iter_mut().for_each(Member::stay_down);
        })
    }

    fn turn(&mut self, now: SystemTime, act: impl FnOnce(&mut Self)) -> Vec<Order> {
        self.now = now;
        act(self);
        while std::mem::take(&mut self.has_news) {
            self.retry_parked();
            self.sync_subscriptions();
        }
        std::mem::take(&mut self.orders)
    }

    fn turn_of(
        &mut self,
        connection: ConnectionId,
        now: SystemTime,
        act: impl FnOnce(&mut Self, usize),
    ) -> Vec<Order> {
        match self.member_of(connection) {
            Some(member) => self.turn(now, |gateway| act(gateway, member)),
            None => Vec::new(),
        }
    }

    fn member_of(&self, connection: ConnectionId) -> Option<usize> {
        self.members.iter().position(|member| member.run == Some(connection))
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// Records and logs something of the gateway's own. `text` holds nothing that a server wrote.
    fn report(&mut self, level: LogLevel, name: &'static str, server: &str, text: &str) {
        let text = callward::printable(&self.guard.redact(text)).into_owned();
        let id = hosting::audit(&self.guard, name, server, self.now, |record| {
            record.text("reason", &text)
        });
        if level >= self.guard.config().log_level {
            let message = if server == OWN_NAME { text } else { format!("{server}: {text}") };
            let id = id.ok();
            self.orders.push(Order::Log(Event { level, name, id, message }));
        }
    }
}
