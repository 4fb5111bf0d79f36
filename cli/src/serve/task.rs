//! The task that drives one session's channel between its responses and its server.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use callward::{Reply, Side, Ticket};
use callward_gateway::http::{Channel, Clients, Post, Routed, StreamId, ToServer};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::sleep_until;

use super::blocking::without_stalling;
use super::body::MemoryPermit;
use super::history::{EventId, KEPT_FOR};
use super::streams::{Reader, Streams};
use super::upstream::Upstream;
use crate::log;
use crate::remote::{Inbound, Outbound};
use crate::remote_hooks::RemoteHooks;

/// A message that takes about a quarter of a millisecond to inspect.
const LARGE: usize = 128 << 10;

pub struct Posted {
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
    pub takes_events: bool,
    pub reader: Reader,
    pub _room: MemoryPermit,
}

pub enum Control {
    /// A GET, for the rest of a stream or for what the server says unasked.
    Listen(Reader, Option<EventId>),
    /// The response of this reader has waited long enough to begin as a stream.
    Begin(StreamId),
    /// The client has closed the response of this reader.
    Left(StreamId),
    HookReplied(Ticket, Reply),
    /// Ends the responses that would stay open for good.
    EndStreams,
    Close,
}

/// How a session is reached. Posts wait while its server does not read; the rest never waits.
#[derive(Clone)]
pub struct Mailbox {
    posts: mpsc::Sender<Box<Posted>>,
    controls: mpsc::UnboundedSender<Control>,
    idle_since: Arc<Mutex<Option<Instant>>>,
}

impl Mailbox {
    /// If the session has ended, the reader gets nothing.
    pub async fn post(&self, posted: Posted) {
        let _ = self.posts.send(posted.into()).await;
    }

    pub fn tell(&self, control: Control) {
        let _ = self.controls.send(control);
    }

    pub fn is_closed(&self) -> bool {
        self.posts.is_closed()
    }

    /// Nothing while a response is open.
    pub fn idle_since(&self) -> Option<Instant> {
        *self.idle_since.lock()
    }
}

struct Task {
    channel: Channel,
    streams: Streams,
    /// What the server has yet to take.
    unsent: VecDeque<Outbound>,
    hooks: Option<RemoteHooks>,
    mailbox: Mailbox,
    idle_timeout: Duration,
}

pub fn new(
    channel: Channel,
    upstream: Upstream,
    hooks: Option<RemoteHooks>,
    idle_timeout: Duration,
) -> (Mailbox, impl Future<Output = ()>) {
    let ((posts, posted), (controls, told)) = (mpsc::channel(16), mpsc::unbounded_channel());
    let mailbox = Mailbox { posts, controls, idle_since: Mutex::new(Some(Instant::now())).into() };
    let streams = Streams::new(channel.clients() == Clients::One);
    let task = Task {
        channel,
        streams,
        unsent: VecDeque::new(),
        hooks,
        mailbox: mailbox.clone(),
        idle_timeout,
    };
    // A future is as large as all that it holds, twice over each time that it is wrapped.
    (mailbox, Box::pin(Box::new(task).run(upstream, posted, told)))
}

impl Task {
    async fn run(
        mut self: Box<Self>,
        Upstream { outbox, mut inbox }: Upstream,
        mut posts: mpsc::Receiver<Box<Posted>>,
        mut controls: mpsc::UnboundedReceiver<Control>,
    ) {
        let mut alarm = std::pin::pin!(sleep_until((Instant::now() + self.idle_timeout).into()));
        let unread = self.streams.unread();
        while !self.channel.has_failed_handshake() {
            tokio::select! {
                Some(control) = controls.recv() => match control {
                    Control::Close => break,
                    control => self.control(control),
                },
                Some(posted) = posts.recv(), if self.unsent.is_empty() => self.post(*posted),
                inbound = async { unread.room().await; inbox.recv().await } => match inbound {
                    Some(inbound) => self.receive(inbound),
                    None => break,
                },
                room = outbox.reserve(), if !self.unsent.is_empty() => match room {
                    Ok(room) => {
                        if let Some(message) = self.unsent.pop_front() {
                            room.send(message);
                        }
                    }
                    Err(_) => break,
                },
                () = alarm.as_mut() => {
                    if self.mailbox.idle_since().is_some_and(|since| since.elapsed() >= self.idle_timeout) {
                        break;
                    }
                    self.streams.forget_old();
                    self.drive(self.channel.session().deadline().is_some(), Channel::expire);
                }
            }
            while !self.unsent.is_empty()
                && let Ok(room) = outbox.try_reserve()
                && let Some(message) = self.unsent.pop_front()
            {
                room.send(message);
            }
            let due = self.next_alarm().into();
            if alarm.is_elapsed() || due < alarm.deadline() {
                alarm.as_mut().reset(due);
            }
        }
        posts.close();
        self.drive(false, Channel::close);
    }

    fn next_alarm(&mut self) -> Instant {
        let now = Instant::now();
        let mut idle_since = self.mailbox.idle_since.lock();
        // A client that has left in mid-call gets some time to come back for the answer.
        let grace = if self.channel.is_expecting() { KEPT_FOR } else { Duration::ZERO };
        *idle_since = (!self.streams.is_read()).then(|| idle_since.unwrap_or(now + grace));
        let left =
            |deadline: SystemTime| deadline.duration_since(SystemTime::now()).unwrap_or_default();
        let deadline = self.channel.session().deadline().map(|deadline| now + left(deadline));
        let others = deadline.into_iter().chain(self.streams.next_to_forget());
        others.fold(idle_since.unwrap_or(now) + self.idle_timeout, Instant::min)
    }

    fn post(&mut self, Posted { headers, body, takes_events, reader, _room }: Posted) {
        let Some(stream) = self.streams.open(reader) else { return };
        *self.mailbox.idle_since.lock() = None;
        let may_take_long = body.len() > LARGE;
        let post = Post { stream, headers, takes_events, body: &body };
        self.drive(may_take_long, |channel, now| channel.post(&post, now));
    }

    fn receive(&mut self, inbound: Inbound) {
        match inbound {
            Inbound::Message(message, origin) => {
                let may_take_long =
                    message.len() > LARGE || self.channel.session().may_wait(Side::Server);
                self.drive(may_take_long, |channel, now| channel.receive(message, origin, now));
            }
            Inbound::Oversized(outline) => {
                self.drive(false, |channel, now| channel.refuse_oversized(*outline, now))
            }
            Inbound::Streaming(stream) if self.channel.takes_events(stream) => {
                self.streams.begin(stream)
            }
            Inbound::Streaming(_) => {}
        }
    }

    fn control(&mut self, control: Control) {
        match control {
            Control::Listen(reader, after) => self.streams.listen(reader, after),
            Control::Begin(stream) => self.streams.begin(stream),
            Control::Left(reader) => {
                self.streams.leave(reader);
                self.drive(false, |channel, now| channel.abandon(reader, now));
            }
            Control::HookReplied(ticket, reply) => {
                self.drive(true, |channel, now| channel.resume(ticket, reply.into(), now))
            }
            Control::EndStreams | Control::Close => {
                self.streams.end_unasked();
                self.drive(false, Channel::end_subscriptions);
            }
        }
    }

    fn drive(&mut self, may_take_long: bool, act: impl FnOnce(&mut Channel, SystemTime) -> Routed) {
        let may_take_long = may_take_long || self.channel.session().may_wait(Side::Client);
        let Routed { to_server, to_client, steps } =
            without_stalling(may_take_long, || act(&mut self.channel, SystemTime::now()));
        for ToServer { text, summary, headers, stream } in to_server {
            let unread = stream.and_then(|stream| self.streams.unread_of(stream));
            self.unsent.push_back(Outbound {
                text,
                summaries: vec![summary],
                mirrored: headers,
                stream,
                unread,
            });
        }
        for message in to_client {
            if let Some(behind) = self.streams.send(message) {
                self.mailbox.tell(Control::Left(behind));
            }
        }
        for step in steps {
            for event in &step.events {
                crate::notify::event(event);
                log::event(event);
            }
            let Some(hooks) = &self.hooks else { continue };
            for ticket in step.withdrawn {
                hooks.withdraw(ticket);
            }
            for ask in step.asks {
                let (mailbox, ticket) = (self.mailbox.clone(), ask.ticket);
                hooks.ask(ask, move |reply| mailbox.tell(Control::HookReplied(ticket, reply)));
            }
        }
    }
}
