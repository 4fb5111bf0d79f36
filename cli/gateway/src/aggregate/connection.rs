//! One run of one server. Everything to and from it passes its session, our own requests included.

use callward::{Ask, Body, OutgoingKind, Side, Step, Token};
use callward_wire::json::Object;
use callward_wire::{self as wire, Era, List, Message, method};
use foldhash::HashMap;

use super::action::Action;
use super::connection_id::ConnectionId;
use super::context::Context;
use super::era;
use super::session_queue::{Input, SessionQueue, SharedSession, Started};

pub struct Connection {
    id: ConnectionId,
    session: SessionQueue,
    /// Known once the handshake is over.
    era: Option<Era>,
    own_requests: HashMap<Token, Purpose>,
    /// The input that was written last. If that is answered, the server has read everything.
    last_written: Option<Token>,
    unread_bytes: usize,
}

/// What a request of our own is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Handshake(Era),
    Page(List),
}

impl Connection {
    pub fn new(id: ConnectionId, session: SharedSession) -> Self {
        Self {
            id,
            session: SessionQueue::new(id, session),
            era: None,
            own_requests: HashMap::default(),
            last_written: None,
            unread_bytes: 0,
        }
    }

    pub fn id(&self) -> ConnectionId {
        self.id
    }

    pub fn session(&self) -> &SessionQueue {
        &self.session
    }

    pub fn is_modern(&self) -> bool {
        self.era == Some(Era::Modern)
    }

    /// Ends the handshake. An answer to its other request is no longer wanted.
    pub fn agree_on(&mut self, era: Era) {
        self.era = Some(era);
        self.own_requests.clear();
    }

    /// Gives the session an input, and passes on what comes of it.
    pub fn submit(&mut self, input: Input, context: &mut Context) {
        if let Some(started) = self.session.submit(input, context.now) {
            self.pass_on(started, context);
        }
    }

    /// Takes the step of a job, and goes on with the inputs that queued behind it.
    pub fn finish_job(&mut self, step: Step, context: &mut Context) {
        self.session.job_finished();
        self.pass_on(Started::Done(step), context);
        while let Some(started) = self.session.start_next(context.now) {
            self.pass_on(started, context);
        }
    }

    pub fn expire(&mut self, context: &mut Context) {
        if self.session.deadline().is_some_and(|due| due <= context.now) {
            self.submit(Input::Expire, context);
        }
    }

    /// Passes on a message of the client's.
    pub fn forward(&mut self, message: Message, token: Token, context: &mut Context) {
        self.submit(Input::Parsed(Side::Client, message.keep(), token), context);
    }

    /// Sends a notification or an answer of our own, in the client's name.
    pub fn send(&mut self, text: String, context: &mut Context) {
        let token = context.next_token();
        self.submit(Input::Unparsed(Side::Client, text.into(), token), context);
    }

    /// Answers a request of the server's with an error.
    pub fn send_error(&mut self, raw_id: &str, code: i32, why: &str, context: &mut Context) {
        self.send(wire::error(raw_id, code, why, None), context);
    }

    /// Sends a request of our own, as the client would write it. Without a purpose, its answer is
    /// ignored.
    pub fn request(
        &mut self,
        method: &str,
        params: Object,
        purpose: Option<Purpose>,
        context: &mut Context,
    ) -> Token {
        let client = context.client.as_ref();
        let modern = client.filter(|client| client.is_modern() || method == method::LISTEN);
        let meta = modern.map(|client| client.hello().modern_meta());
        let params = params.maybe_raw("_meta", meta.as_deref()).finish();
        self.request_as_written(method, &params, purpose, context)
    }

    /// As [`Connection::request`], with nothing added to `params`.
    pub fn request_as_written(
        &mut self,
        method: &str,
        params: &str,
        purpose: Option<Purpose>,
        context: &mut Context,
    ) -> Token {
        let token = context.next_token();
        if let Some(purpose) = purpose {
            self.own_requests.insert(token, purpose);
        }
        let text = wire::request(&context.own_id(token), method, params);
        self.submit(Input::Unparsed(Side::Client, text.into(), token), context);
        token
    }

    /// Cancels a request of our own.
    pub fn cancel(&mut self, request: Token, context: &mut Context) {
        self.own_requests.remove(&request);
        self.send(wire::cancellation(&context.own_id(request)), context);
    }

    /// What an answered request of our own was for, if its answer is still wanted.
    pub fn take_purpose(&mut self, request: Token) -> Option<Purpose> {
        self.own_requests.remove(&request)
    }

    /// Takes note that the server itself has answered this request, and so has read it.
    pub fn note_read(&mut self, request: Token) {
        if self.last_written == Some(request) {
            self.unread_bytes = 0;
        }
    }

    fn pass_on(&mut self, started: Started, context: &mut Context) {
        let step = match started {
            Started::Done(step) => step,
            Started::Job(job) => return context.act(Action::Run(job)),
        };
        for event in step.events {
            context.act(Action::Log(event));
        }
        for ticket in step.withdrawn {
            context.act(Action::Withdraw(self.id.join(ticket)));
        }
        for ask in step.asks {
            context.act(Action::Ask(Ask { ticket: self.id.join(ask.ticket), ..ask }));
        }
        for outgoing in step.send {
            if outgoing.to == Side::Client {
                context.push_inspected(self.id, outgoing);
            } else if let Body::Text(text) = outgoing.body {
                let is_input =
                    matches!(outgoing.kind, OutgoingKind::Unchanged | OutgoingKind::Changed);
                self.last_written = if is_input { outgoing.cause } else { None };
                self.write(text, context);
            }
        }
    }

    fn write(&mut self, mut text: String, context: &mut Context) {
        let Some(client) = &context.client else { return };
        if self.era.is_some()
            && self.is_modern() != client.is_modern()
            && let Some(translated) = era::for_server(&text, self.is_modern(), client.hello())
        {
            text = translated;
        }
        self.unread_bytes += text.len() + 1;
        context.act(Action::ToServer {
            connection: self.id,
            text,
            unread_bytes: self.unread_bytes,
        });
    }
}
