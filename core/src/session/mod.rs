//! Guards one connection. It is handed messages and the time, and never reads, writes or waits.
//!
//! `intake` turns bytes into messages. A request or notification then goes through `request`, and
//! an answer through `response`; either may pause in the `ledger` for a hook, a person or a listing.

mod admission;
mod allowance;
mod approval;
mod built_in;
mod catalog;
mod definitions;
mod dues;
mod embedding;
mod excerpt;
mod given;
mod headers;
mod hooks;
mod inbound;
mod intake;
mod ledger;
mod listing;
mod log_filter;
mod message;
mod needs;
mod refusal;
mod report;
mod request;
mod response;
mod reviews;
mod rounds;
mod survey;
mod tasks;
mod watch;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::config::Stage;
use crate::guard::Shared;
use crate::naming::LOCAL;
use crate::policy::flow;

use crate::hosting::ListRole;
use crate::{Decision, Error, Outline, naming};

use crate::Side;
use crate::step::*;
pub use embedding::Posted;
use ledger::{Held, Ledger, Passage, Wait};
pub use log_filter::LogFilter;
use message::Id;
pub(crate) use refusal::Refusal;
use report::{Context, Turn};

/// Whom a session connects.
#[derive(Clone, Default)]
pub struct SessionOptions {
    /// The user's name for the server, which keys its pins and policy. See
    /// [`name_from_command`](crate::name_from_command) for a default.
    pub server: String,
    /// Whom the client acts for, in a host with several users; `local` if absent.
    pub principal: Option<String>,
    /// The launcher's name for the client. Its sessions share what flow rules have seen.
    pub client: Option<String>,
    /// The environment variables or headers that the server was given, and its URL under any name.
    /// The credentials in them are masked wherever they appear.
    pub given: Vec<(String, String)>,
    /// Whether the host answers asks of [`Responder::Person`].
    pub host_approves: bool,
}

impl SessionOptions {
    pub fn named(server: impl Into<String>) -> Self {
        Self { server: server.into(), ..Self::default() }
    }
}

/// One JSON-RPC id space between a client and a server.
pub struct Session {
    context: Arc<Context>,
    ledger: Ledger,
    catalog: catalog::Catalog,
    tasks: tasks::Tasks,
    approvals: approval::Approvals,
    /// Whether the client is of a revision that has a handshake.
    has_shaken_hands: bool,
    banners: LogFilter,
    /// Starts the ids of our own requests, so that no peer can guess one.
    own_prefix: String,
    own_requests: u64,
    is_closed: bool,
    lists: Option<ListRole>,
}

impl crate::Guard {
    /// Starts to guard one connection.
    pub fn session(&self, options: SessionOptions) -> Result<Session, Error> {
        Session::new(self.0.clone(), options, None)
    }
}

impl Session {
    pub(crate) fn new(
        shared: Arc<Shared>,
        options: SessionOptions,
        lists: Option<ListRole>,
    ) -> Result<Self, Error> {
        let SessionOptions { server, principal, client, given, host_approves } = options;
        naming::check(&server).map_err(Error::Usage)?;
        let principal = principal.unwrap_or_else(|| LOCAL.into());
        let vault = shared.vault(&principal)?;
        for credential in given.iter().flat_map(|(name, value)| given::credentials(name, value)) {
            vault.keep_credential(&credential);
        }
        let mark = flow::mark(&principal, client.as_deref());
        let context = Arc::new(Context {
            shared,
            vault,
            server,
            principal,
            mark,
            allowance: Default::default(),
        });
        Ok(Self {
            banners: LogFilter::new(context.clone()),
            context,
            ledger: Ledger::default(),
            catalog: catalog::Catalog::default(),
            tasks: tasks::Tasks::default(),
            approvals: approval::Approvals::new(host_approves),
            has_shaken_hands: false,
            own_prefix: format!("callward-{}", crate::random_hex::<8>()?),
            own_requests: 0,
            is_closed: false,
            lists,
        })
    }

    /// Decides on one message or batch from `from`. Bad input is a verdict, never an error.
    pub fn inspect(&mut self, from: Side, bytes: &[u8], now: SystemTime) -> Step {
        let mut turn = Turn::new(now);
        self.take_in(&mut turn, from, bytes);
        self.inspected(turn, from)
    }

    /// As [`Session::inspect`], with the host's token for this input.
    pub fn inspect_tagged(
        &mut self,
        _token: Token,
        from: Side,
        bytes: &[u8],
        now: SystemTime,
    ) -> Step {
        self.inspect(from, bytes, now)
    }

    /// A monitor has recorded what would have happened, and does none of it.
    fn inspected(&self, mut turn: Turn, from: Side) -> Step {
        self.context.observe_findings(&turn.step);
        if self.context.is_monitoring() {
            turn.step.send = vec![Outgoing::untagged(from.other(), Body::Original)];
            turn.step.verdict = Verdict::Pass;
        }
        turn.step
    }

    /// Decides on a message past `limits.maxMessageBytes` that the host did not keep whole.
    pub fn refuse_oversized(&mut self, from: Side, outline: Outline, now: SystemTime) -> Step {
        let mut turn = Turn::new(now);
        self.reject_oversized(&mut turn, from, outline);
        turn.step
    }

    /// Goes on with the message that an ask held. A ticket that was withdrawn or answered is ignored.
    pub fn resume(&mut self, ticket: Ticket, answer: impl Into<Answer>, now: SystemTime) -> Step {
        let mut turn = Turn::new(now);
        if self.ledger.wait_of(ticket).is_some_and(Wait::is_for_host)
            && let Some(held) = self.ledger.release(ticket)
        {
            let is_late = now >= held.deadline;
            self.go_on(&mut turn, held, Some(answer.into()).filter(|_| !is_late));
        }
        self.context.observe_findings(&turn.step);
        turn.step
    }

    /// When to call [`Session::expire`]. Any other call may change it.
    pub fn deadline(&self) -> Option<SystemTime> {
        let held = self.ledger.first_deadline().map(|(deadline, _)| deadline);
        held.into_iter().chain(self.catalog.next_look).chain(self.approvals.next_look).min()
    }

    /// Ends the waits that have run out, and looks whether a person has answered in a terminal.
    /// Calling it early does no harm.
    pub fn expire(&mut self, now: SystemTime) -> Step {
        let mut turn = Turn::new(now);
        while let Some((_, ticket)) = self.ledger.first_deadline().filter(|(due, _)| *due <= now) {
            if let Some(held) = self.withdraw(&mut turn, ticket) {
                self.go_on(&mut turn, held, None);
            }
        }
        self.look_for_reviews(&mut turn);
        self.look_for_decisions(&mut turn);
        turn.step
    }

    /// Whether a message is waiting inside the session.
    pub fn is_holding(&self) -> bool {
        self.ledger.first_deadline().is_some()
    }

    /// Whether the next message of this side may have to wait for pins or a database that another
    /// process has locked, or for Redis. A host with an event loop inspects such a message on a
    /// thread, and while it holds for the client, resumes and closes there too.
    pub fn may_wait(&self, from: Side) -> bool {
        match from {
            _ if self.context.shared.store.is_remote() => true,
            Side::Server => self.ledger.listings > 0,
            Side::Client => self.approvals.next_look.is_some(),
        }
    }

    /// Answers every open request with an error, because a side has gone. Later ones get one too.
    pub fn close(&mut self, now: SystemTime) -> Step {
        let mut turn = Turn::new(now);
        self.is_closed = true;
        (self.catalog.next_look, self.approvals.next_look) = (None, None);
        let tickets = self.ledger.tickets(|_| true).into_iter();
        let held: Vec<_> = tickets.filter_map(|ticket| self.withdraw(&mut turn, ticket)).collect();
        let held = held.into_iter().map(|held| *held.passage.exchange);
        for mut exchange in self.ledger.settle_all().into_iter().chain(held) {
            // A subscription is meant to stay open until the end.
            let is_expected = exchange.method == "subscriptions/listen";
            if exchange.id.is_some() && !exchange.is_own && !exchange.is_cancelled {
                let events = turn.step.events.len();
                self.context.refuse(&mut turn, &mut exchange, Refusal::closed(), None);
                turn.step.events.truncate(if is_expected { events } else { usize::MAX });
            }
        }
        turn.step
    }

    /// A filter for the server's standard error, which may be used on another thread.
    pub fn log_filter(&self) -> LogFilter {
        LogFilter::new(self.context.clone())
    }

    /// Takes a held message out, and tells whoever was asked about it that no answer is wanted.
    fn withdraw(&mut self, turn: &mut Turn, ticket: Ticket) -> Option<Held> {
        let held = self.ledger.release(ticket)?;
        turn.step.withdrawn.extend(held.wait.is_for_host().then_some(ticket));
        if let Wait::Approval(approval::Pending { elicitation: Some(id), .. }) = &held.wait {
            self.stop_asking(turn, id.clone());
        }
        Some(held)
    }

    /// `answer` is absent when the wait ran out.
    fn go_on(&mut self, turn: &mut Turn, Held { passage, wait, .. }: Held, answer: Option<Answer>) {
        let timeout = || Reply::Fail("it did not answer in time".into()).into();
        let ends_handshake = passage.exchange.ends_handshake();
        match wait {
            Wait::Listing { .. } => {
                self.abandon_listing();
                self.repeat_lost_page(turn);
                self.refuse(
                    turn,
                    passage,
                    Refusal::unlistable("the server did not list its tools in time"),
                );
            }
            Wait::Hook { index, hidden } => {
                self.hook_answered(turn, passage, index, &hidden, answer.unwrap_or_else(timeout));
            }
            Wait::Approval(pending) => {
                let said = answer.and_then(|answer| match answer.reply {
                    Reply::ApproveOnce => Some(Decision::Once),
                    Reply::ApproveTool => Some(Decision::Connection),
                    Reply::Abort(_) => Some(Decision::No),
                    _ => None,
                });
                self.answered(turn, passage, pending, said, "host");
            }
            Wait::Handshake => {
                self.refuse(turn, passage, Refusal::unlistable("a hook held up the handshake"))
            }
            Wait::LocalTool => self.tool_answered(turn, passage, answer.unwrap_or_else(timeout)),
        }
        if ends_handshake {
            self.follow_handshake(turn);
        }
    }

    /// Ends a passage with a refusal, which goes to whoever waits for an answer.
    fn refuse(&mut self, turn: &mut Turn, mut passage: Passage, refusal: Refusal) {
        // A call that is refused after its rate was checked counts, and the rate is the first reason.
        passage.exchange.dues.doubt = None;
        let refusal = match self.pay(turn, &mut passage.exchange) {
            Err(dues::Stop::Refused(earlier)) => earlier,
            _ => refusal,
        };
        let is_answer = matches!(passage.message.kind(), Stage::Result | Stage::Error);
        let refusal = if is_answer { refusal.of_answer() } else { refusal };
        let is_clients_request = !is_answer && passage.exchange.from == Side::Client;
        let summary = is_clients_request.then(|| self.context.summarise(&passage, false));
        let event = self.context.refuse(turn, &mut passage.exchange, refusal, summary);
        // A monitor lets the request through, so its answer is still to come.
        let (limits, exchange) = (&self.context.shared.config.limits, &mut passage.exchange);
        if self.context.is_monitoring()
            && !is_answer
            && self.ledger.has_room(exchange.from, 0, limits)
            && exchange.id.as_ref().is_some_and(|(id, _)| !self.ledger.is_in_use(exchange.from, id))
        {
            exchange.origin.record = event;
            self.ledger.open(passage.exchange);
        }
    }

    /// Holds a message, and returns its ticket; or refuses it if too much is held already.
    fn hold(
        &mut self,
        turn: &mut Turn,
        passage: Passage,
        wait: Wait,
        timeout: Duration,
    ) -> Option<Ticket> {
        let limits = &self.context.shared.config.limits;
        if !self.ledger.has_room(passage.exchange.from, passage.message.size(), limits) {
            self.refuse(turn, passage, Refusal::crowded());
            return None;
        }
        turn.decide(Verdict::Held);
        let longest = Duration::from_millis(u32::MAX.into());
        Some(self.ledger.hold(passage, wait, turn.now + timeout.min(longest)))
    }

    fn own_id(&mut self) -> (Id, String) {
        self.own_requests += 1;
        let id = format!("{}-{}", self.own_prefix, self.own_requests);
        (Id::Text(id.as_str().into()), format!("\"{id}\""))
    }
}
