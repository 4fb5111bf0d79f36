//! One configured server: its life, its restarts, and the requests that we make of it ourselves.

use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use indexmap::IndexSet;

use super::handshake::{Greeting, Offer};
use super::lists::{List, Listing};
use super::subscriptions::Told;
use super::{ConnectionId, Gateway, Order, names};
use callward::config::{LogLevel, Server};
use callward::{Session, Side};
use callward_wire as wire;
use callward_wire::Id;
use callward_wire::json::{Object, quoted};

const FIRST_BACK_OFF: Duration = Duration::from_millis(250);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(60);
/// A server that was ready for this long starts again from the shortest back-off.
const STEADY: Duration = Duration::from_secs(30);
/// Long enough for a launcher to download its server first.
const START_TIMEOUT: Duration = Duration::from_secs(180);

pub struct Member {
    pub name: String,
    pub label: String,
    pub server: Server,
    pub state: State,
    /// Present from the order to start it until it has ended.
    pub run: Option<ConnectionId>,
    pub connection: Option<Connection>,
    /// What it said in its last handshake.
    pub offer: Option<Offer>,
    pub listings: [Listing; List::ALL.len()],
    /// The resources that its results have linked to.
    pub links: IndexSet<String>,
    pub restarts: u32,
    /// Failures since it last ran steadily.
    failures: u32,
    pub problem: Option<String>,
    /// Some servers exit on anything before `initialize`.
    pub died_of_probe: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// With when it is started again, if ever.
    Down(Option<SystemTime>),
    /// With when it was first spoken to.
    Starting(Option<SystemTime>),
    Ready(SystemTime),
}

pub struct Connection {
    pub id: ConnectionId,
    pub session: Session,
    pub greeting: Greeting,
    /// Known once the handshake is over.
    pub is_modern: Option<bool>,
    pub own_requests: HashMap<Id, Purpose>,
    pub told: Told,
    /// The client's roots, for a server that had stopped waiting for them.
    pub late_roots: Option<String>,
    /// The progress tokens of calls that became tasks.
    pub task_tokens: IndexSet<Id>,
    pub client_tasks: IndexSet<String>,
    /// When to ask again for tools that could not be listed, and how often that has failed.
    pub relist_at: Option<SystemTime>,
    pub failed_lists: u32,
    /// The call that was written last. Once it is answered, the server has read everything.
    pub last_written: Option<Id>,
    pub unread_bytes: usize,
}

/// What to do with the answer to a request of our own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Discover,
    Initialize,
    Page(List),
}

pub fn back_off(failures: u32) -> Duration {
    (FIRST_BACK_OFF * (1 << failures.min(16))).min(LONGEST_BACK_OFF)
}

impl Connection {
    pub fn new(id: ConnectionId, session: Session) -> Self {
        Self {
            id,
            session,
            greeting: Greeting::default(),
            is_modern: None,
            own_requests: HashMap::default(),
            told: Told::default(),
            late_roots: None,
            task_tokens: IndexSet::new(),
            client_tasks: IndexSet::new(),
            relist_at: None,
            failed_lists: 0,
            last_written: None,
            unread_bytes: 0,
        }
    }
}

impl Member {
    pub fn new(name: &str, server: &Server) -> Self {
        Self {
            name: name.into(),
            label: names::label(name),
            server: server.clone(),
            state: State::Down(Some(SystemTime::UNIX_EPOCH)),
            run: None,
            connection: None,
            offer: None,
            listings: Default::default(),
            links: IndexSet::new(),
            restarts: 0,
            failures: 0,
            problem: None,
            died_of_probe: false,
        }
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.state, State::Ready(_))
    }

    pub fn is_modern(&self) -> bool {
        self.connection.as_ref().is_some_and(|connection| connection.is_modern == Some(true))
    }

    pub fn offers(&self, test: impl FnOnce(&Offer) -> bool) -> bool {
        self.offer.as_ref().is_some_and(test)
    }

    pub fn listing(&self, list: List) -> &Listing {
        &self.listings[list as usize]
    }

    pub fn stay_down(&mut self) {
        if let State::Down(retry) = &mut self.state {
            *retry = None;
        }
    }

    fn own_deadline(&self) -> Option<SystemTime> {
        match self.state {
            State::Down(retry) => retry,
            State::Starting(since) => since.map(|since| since + START_TIMEOUT),
            State::Ready(_) => None,
        }
    }

    pub fn deadline(&self) -> Option<SystemTime> {
        let connection = self.connection.as_ref();
        let session = connection.and_then(|connection| connection.session.deadline());
        let greeting = connection.and_then(|connection| connection.greeting.silent_until);
        let relist = connection.and_then(|connection| connection.relist_at);
        [self.own_deadline(), session, greeting, relist].into_iter().flatten().min()
    }
}

impl Gateway {
    /// Does what is due for one server.
    pub(super) fn look_after(&mut self, index: usize) {
        let (member, now) = (&mut self.members[index], self.now);
        let is_due = |deadline: Option<SystemTime>| deadline.is_some_and(|due| due <= now);
        match member.state {
            _ if !is_due(member.deadline()) => {}
            State::Down(_) => {
                self.connections += 1;
                let connection = ConnectionId(self.connections);
                (member.run, member.state) = (Some(connection), State::Starting(None));
                member.restarts += u32::from(member.failures > 0);
                let (name, server) = (member.name.clone(), member.server.clone().into());
                self.orders.push(Order::Start { connection, name, server });
            }
            _ if is_due(member.own_deadline()) => {
                self.fail(index, "it did not answer the handshake")
            }
            _ => {
                self.mind_silence(index);
                self.relist(index);
                self.drive(index, |session| session.expire(now));
            }
        }
    }

    /// Gives up on this run of a server, and plans the next.
    pub(super) fn fail(&mut self, index: usize, why: &str) {
        let (member, now) = (&mut self.members[index], self.now);
        let was_probed = member.connection.as_ref().is_some_and(Connection::is_being_probed);
        member.died_of_probe |= was_probed;
        if matches!(member.state, State::Ready(since) if since + STEADY <= now) {
            member.failures = 0;
        }
        let back_off = back_off(member.failures);
        member.failures += 1;
        // One crash leaves its tools listed, since it is back before a model could notice.
        let is_gone = !member.is_ready() || back_off > super::PATIENCE;
        self.disconnect(index);
        if self.is_ending {
            return;
        }
        let member = &mut self.members[index];
        member.state = State::Down(Some(now + back_off));
        member.problem = Some(callward::printable(&self.guard.redact(why)).into_owned());
        let (name, seconds) = (member.name.clone(), back_off.as_secs_f64());
        self.report(
            LogLevel::Error,
            "server_failed",
            &name,
            &format!("{why}; trying again in {seconds} s"),
        );
        if is_gone {
            self.withdraw_lists(index);
        }
    }

    /// Ends a run. What it had open gets an error, and is never sent again.
    pub(super) fn disconnect(&mut self, index: usize) {
        let (member, now) = (&mut self.members[index], self.now);
        member.state = State::Down(None);
        member.listings.iter_mut().for_each(Listing::abandon);
        member.connection.iter_mut().for_each(|connection| connection.own_requests.clear());
        self.has_news = true;
        let Some(run) = member.run else { return };
        self.drive(index, |session| session.close(now));
        self.drop_questions(run);
        self.calls.retain(|_, call| call.connection != run);
        let member = &mut self.members[index];
        (member.run, member.connection) = (None, None);
        self.orders.push(Order::Stop(run));
    }

    /// Sends a request of our own through the server's session, as the client would write it, and
    /// returns its id as written. Without a purpose, its answer is ignored.
    pub(super) fn request(
        &mut self,
        index: usize,
        method: &str,
        params: Object,
        purpose: Option<Purpose>,
    ) -> String {
        let serial = self.next_serial();
        let id = format!("{}{serial}", self.own_prefix);
        let is_modern = match method {
            "initialize" => false,
            "server/discover" | "subscriptions/listen" => true,
            _ => self.client.as_ref().is_some_and(|client| client.is_modern),
        };
        let meta = self.client.as_ref().filter(|_| is_modern).map(|client| client.identity());
        let params = params.maybe_raw("_meta", meta.as_deref()).finish();
        if let Some((connection, purpose)) = self.members[index].connection.as_mut().zip(purpose) {
            connection.own_requests.insert(Id::Text(id.as_str().into()), purpose);
        }
        let raw_id = quoted(&id);
        self.tell(index, &wire::request(&raw_id, method, &params));
        raw_id
    }

    /// Sends a message of our own through the server's session.
    pub(super) fn tell(&mut self, index: usize, text: &str) {
        let now = self.now;
        let Some(connection) = &mut self.members[index].connection else { return };
        let step = connection.session.inspect(Side::Client, text.as_bytes(), now);
        self.carry_out(index, step, super::server::Read::Own(text));
    }
}
