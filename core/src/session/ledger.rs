//! The requests that await an answer and the messages that wait for us, within the limits.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::SystemTime;

use foldhash::HashMap;

use super::approval::Pending;
use super::catalog::Tool;
use super::dues::Dues;
use super::headers::Headers;
use super::message::{Id, Message};
use super::watch::Watch;
use super::{Side, Ticket, Verdict};
use crate::approval::rounds::Round;
use crate::config::{Limits, Target};
use crate::hooks::Chain;
use crate::json::Value;
use crate::mask::{Document, Restored};
use crate::policy::Ruling;
use crate::store::EventId;
use crate::{Decision, DefinitionKind, Finding};

/// How many cancelled requests may still be answered late.
const CANCELLED_KEPT: usize = 1024;
/// How many messages of the greatest size may be kept at once.
const MESSAGES_KEPT: usize = 4;

/// A message on its way through the guard.
pub(super) struct Passage<'a> {
    pub message: Message<'a>,
    pub exchange: Box<Exchange>,
}

impl Passage<'_> {
    /// The tool or prompt that a request names, or its resource's URI.
    pub fn name(&self) -> &str {
        let key = if self.exchange.target() == Some(Target::Resource) { "uri" } else { "name" };
        self.message.field(key).and_then(Value::as_str).unwrap_or_default()
    }

    /// What rules test and a person approves. Of a resource, that is the params with its `uri`.
    pub fn arguments(&self) -> Option<Value<'_>> {
        match self.exchange.target()? {
            Target::Resource => self.message.body(),
            _ => self.message.field("arguments").filter(|all| all.is_object()),
        }
    }
}

/// What is known of a request, from its arrival until its answer leaves; or of a notification.
pub(super) struct Exchange {
    pub from: Side,
    /// As peers compare it, and as it was written.
    pub id: Option<(Id, String)>,
    pub method: String,
    pub is_modern: bool,
    pub wants_task: bool,
    pub is_first_page: bool,
    /// Whether the guard itself made the request.
    pub is_own: bool,
    pub is_cancelled: bool,
    /// The `Mcp-Param-*` headers that it came with, until they have been checked.
    pub mirrored: Option<Headers>,
    pub watch: Option<Box<Watch>>,
    /// The lists whose changes a subscription is for.
    pub subscribed: Vec<&'static str>,
    /// For our own request to the client: the held request that it asks about.
    pub ticket: Option<Ticket>,
    pub ruling: Option<Ruling>,
    /// Our round that the request comes back from, and what the person chose in it.
    pub round: Option<(Round, Option<Decision>)>,
    /// Once a person has said yes: the digest that they approved, and how, as JSON.
    pub approval: Option<(String, String)>,
    /// Whether the message that is passing now has an injection of level `block`.
    pub is_injected: bool,
    /// Spares the record a second scan of the arguments. It never outlasts a pause, in which a
    /// value of theirs could become known as a secret.
    pub is_just_found_clean: bool,
    pub dues: Dues,
    pub started: SystemTime,
    pub chain: Arc<Chain>,
    pub origin: Origin,
    /// The request's params before anything was restored, if a hook may see its answer.
    pub params: Option<String>,
    /// Those of the message that is passing now.
    pub findings: Vec<Finding>,
    /// What hooks attached for the next audit record: names and JSON.
    pub fields: Vec<(String, String)>,
}

/// The call that a result comes from. A task's result inherits it.
#[derive(Clone, Default)]
pub(super) struct Origin {
    pub tool: Option<Arc<Tool>>,
    pub record: Option<EventId>,
    pub documents: Vec<Document>,
    pub restored: Vec<Restored>,
}

impl Origin {
    pub fn size(&self) -> usize {
        let labels = self.documents.iter().map(|document| document.label().len() + 32);
        labels.sum::<usize>() + self.restored.len() * 64
    }
}

impl Exchange {
    pub fn raw_id(&self) -> Option<&str> {
        self.id.as_ref().map(|(_, raw)| raw.as_str())
    }

    pub fn tool_name(&self) -> Option<&str> {
        self.origin.tool.as_ref().map(|tool| tool.name.as_str())
    }

    /// What the request is for, if it is one that policy governs.
    pub fn target(&self) -> Option<Target> {
        Target::of_method(&self.method).filter(|_| self.from == Side::Client)
    }

    pub fn ends_handshake(&self) -> bool {
        self.from == Side::Client && self.method == "notifications/initialized"
    }

    pub fn is_call(&self) -> bool {
        self.from == Side::Client && self.method == "tools/call"
    }

    fn is_listing(&self) -> bool {
        self.from == Side::Client && DefinitionKind::in_result_of(&self.method).is_some()
    }

    fn key(&self) -> Option<(Side, Id)> {
        self.id.as_ref().map(|(id, _)| (self.from, id.clone()))
    }

    fn size(&self) -> usize {
        self.params.as_ref().map_or(0, String::len) + self.origin.size()
    }
}

pub(super) struct Held {
    pub passage: Passage<'static>,
    pub wait: Wait,
    pub deadline: SystemTime,
}

pub(super) enum Wait {
    /// For our own listing of the server's tools, with the first hook that has not seen the call.
    Listing {
        next_hook: usize,
    },
    /// With the placeholders that stood for the model's own secrets in the question.
    Hook {
        index: usize,
        hidden: HashMap<String, Arc<str>>,
    },
    LocalTool,
    Approval(Pending),
    /// For `notifications/initialized`, which a hook holds and a server must get first.
    Handshake,
}

impl Wait {
    /// Whether the host was given an ask for it.
    pub fn is_for_host(&self) -> bool {
        match self {
            Self::Listing { .. } | Self::Handshake => false,
            Self::Approval(pending) => pending.elicitation.is_none(),
            Self::Hook { .. } | Self::LocalTool => true,
        }
    }
}

#[derive(Default)]
pub(super) struct Ledger {
    open: HashMap<(Side, Id), Box<Exchange>>,
    cancelled: VecDeque<(Side, Id)>,
    held: BTreeMap<Ticket, Held>,
    held_ids: HashMap<(Side, Id), Ticket>,
    deadlines: BTreeSet<(SystemTime, Ticket)>,
    last_ticket: Ticket,
    /// How many open requests ask for definitions.
    pub listings: usize,
    /// How many held messages end the handshake.
    handshakes: usize,
    /// By the side that asked, so that neither can use up the other's share.
    usage: [Usage; 2],
}

#[derive(Default, Clone, Copy)]
struct Usage {
    count: usize,
    bytes: usize,
}

impl Ledger {
    pub fn has_room(&self, from: Side, size: usize, limits: &Limits) -> bool {
        let Usage { count, bytes } = self.usage[from as usize];
        count < limits.max_open_requests && bytes + size <= MESSAGES_KEPT * limits.max_message_bytes
    }

    pub fn is_in_use(&self, from: Side, id: &Id) -> bool {
        let key = (from, id.clone());
        self.open.get(&key).is_some_and(|open| !open.is_cancelled)
            || self.held_ids.contains_key(&key)
    }

    pub fn is_subscription(&self, id: &Id) -> bool {
        let open = self.open.get(&(Side::Client, id.clone()));
        open.is_some_and(|open| open.method == "subscriptions/listen")
    }

    fn charge(&mut self, from: Side, count: isize, bytes: isize) {
        let usage = &mut self.usage[from as usize];
        usage.count = usage.count.saturating_add_signed(count);
        usage.bytes = usage.bytes.saturating_add_signed(bytes);
    }

    pub fn open(&mut self, exchange: Box<Exchange>) {
        let Some(key) = exchange.key() else { return };
        self.charge(exchange.from, 1, exchange.size() as isize);
        self.listings += usize::from(exchange.is_listing());
        if let Some(cancelled) = self.open.insert(key, exchange) {
            self.listings -= usize::from(cancelled.is_listing());
            self.charge(cancelled.from, 0, -(cancelled.size() as isize));
        }
    }

    /// Takes the request of `from` that has this id.
    pub fn settle(&mut self, from: Side, id: Id) -> Option<Box<Exchange>> {
        let exchange = self.open.remove(&(from, id))?;
        self.listings -= usize::from(exchange.is_listing());
        self.charge(from, -isize::from(!exchange.is_cancelled), -(exchange.size() as isize));
        Some(exchange)
    }

    /// A cancelled request may never be answered, so it stops counting; a late answer still passes.
    pub fn cancel(&mut self, from: Side, id: Id) {
        let key = (from, id);
        let Some(exchange) = self.open.get_mut(&key).filter(|open| !open.is_cancelled) else {
            return;
        };
        exchange.watch_end(Verdict::Dropped, None, None);
        (exchange.is_cancelled, exchange.watch) = (true, None);
        let params = exchange.params.take().map_or(0, |params| params.len());
        self.charge(from, -1, -(params as isize));
        self.cancelled.push_back(key);
        if self.cancelled.len() > CANCELLED_KEPT
            && let Some(oldest) = self.cancelled.pop_front()
            && self.open.get(&oldest).is_some_and(|open| open.is_cancelled)
        {
            self.settle(oldest.0, oldest.1);
        }
    }

    pub fn all_open(&self) -> impl Iterator<Item = &Exchange> {
        self.open.values().map(Box::as_ref).filter(|exchange| !exchange.is_cancelled)
    }

    pub fn replace_chain(&mut self, chain: &Arc<Chain>) {
        self.open.values_mut().for_each(|exchange| exchange.chain = chain.clone());
    }

    pub fn hold(&mut self, passage: Passage, wait: Wait, deadline: SystemTime) -> Ticket {
        let passage = Passage { message: passage.message.keep(), exchange: passage.exchange };
        self.last_ticket += 1;
        self.handshakes += usize::from(passage.exchange.ends_handshake());
        self.charge(passage.exchange.from, 1, passage.message.size() as isize);
        self.held_ids.extend(passage.exchange.key().map(|key| (key, self.last_ticket)));
        self.deadlines.insert((deadline, self.last_ticket));
        self.held.insert(self.last_ticket, Held { passage, wait, deadline });
        self.last_ticket
    }

    pub fn release(&mut self, ticket: Ticket) -> Option<Held> {
        let held = self.held.remove(&ticket)?;
        self.handshakes -= usize::from(held.passage.exchange.ends_handshake());
        self.charge(held.passage.exchange.from, -1, -(held.passage.message.size() as isize));
        held.passage.exchange.key().and_then(|key| self.held_ids.remove(&key));
        self.deadlines.remove(&(held.deadline, ticket));
        Some(held)
    }

    pub fn is_holding_handshake(&self) -> bool {
        self.handshakes > 0
    }

    pub fn ticket_of(&self, from: Side, id: &Id) -> Option<Ticket> {
        self.held_ids.get(&(from, id.clone())).copied()
    }

    /// The tickets of the held messages whose wait passes `test`, oldest first.
    pub fn tickets(&self, test: impl Fn(&Wait) -> bool) -> Vec<Ticket> {
        self.held.iter().filter(|(_, held)| test(&held.wait)).map(|(ticket, _)| *ticket).collect()
    }

    /// The client's request that a request of our own asks it about.
    pub fn subject_of(&self, question: &Id) -> Option<&Id> {
        let ticket = self.open.get(&(Side::Server, question.clone()))?.ticket?;
        self.held.get(&ticket)?.passage.exchange.id.as_ref().map(|(id, _)| id)
    }

    pub fn wait_of(&self, ticket: Ticket) -> Option<&Wait> {
        self.held.get(&ticket).map(|held| &held.wait)
    }

    pub fn first_deadline(&self) -> Option<(SystemTime, Ticket)> {
        self.deadlines.first().copied()
    }

    /// Takes every open request, oldest first.
    pub fn settle_all(&mut self) -> Vec<Exchange> {
        let mut all: Vec<_> = self.open.drain().map(|(_, exchange)| *exchange).collect();
        self.listings = 0;
        all.sort_by(|a, b| (a.started, a.raw_id()).cmp(&(b.started, b.raw_id())));
        all
    }
}
