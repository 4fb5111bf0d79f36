//! The driver loop: feeds a session, and carries out its steps.

use std::borrow::Cow;
use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use callward::{Body, Guard, Outgoing, Session, Side, Step, Verdict};
use parking_lot::{Mutex, MutexGuard};

use super::alarm::Alarm;
use super::lines::{Line, Lines};
use super::outlet::{Outlet, Sink};
use crate::log;
use crate::remote_hooks::RemoteHooks;

/// What carries a server's messages: a link, or the gateway.
pub trait Carrier: Send + 'static {
    /// Takes what the server sends until it ends.
    fn pump_server(&self, source: impl Read);
    /// Closes the server's input once what is queued has been written.
    fn end_input(&self);
}

impl Carrier for Arc<Link> {
    fn pump_server(&self, source: impl Read) {
        self.pump(Side::Server, source);
    }

    fn end_input(&self) {
        self.outlet(Side::Server).end();
    }
}

pub struct Link {
    session: Mutex<Session>,
    alarm: Alarm,
    /// By the side that they write to.
    outlets: [Arc<Outlet>; 2],
    hooks: Option<RemoteHooks>,
    max_message_bytes: usize,
}

impl Link {
    pub fn new(
        guard: &Guard,
        session: Session,
        hooks: Option<RemoteHooks>,
        client: Sink,
        server: Sink,
    ) -> Arc<Self> {
        let link = Arc::new(Self {
            session: Mutex::new(session),
            alarm: Alarm::default(),
            outlets: [Outlet::new(client), Outlet::new(server)],
            hooks,
            max_message_bytes: guard.config().limits.max_message_bytes,
        });
        let timed = link.clone();
        link.alarm.start(move || timed.drive(Session::expire));
        link
    }

    fn outlet(&self, to: Side) -> &Arc<Outlet> {
        &self.outlets[usize::from(to == Side::Server)]
    }

    /// Inspects what `from` sends until it ends.
    pub fn pump(self: &Arc<Self>, from: Side, source: impl Read) {
        let mut lines = Lines::new(source, self.max_message_bytes);
        while let Some(line) = lines.next() {
            // What a server's list lets go may fill its outlet while it is still writing, and only
            // we can read that. So it waits for that outlet only when it has earned a reply.
            let mut awaits_own = true;
            match line {
                Line::Whole(line) => {
                    let (line, length) = framed(line);
                    let mut session = self.session.lock();
                    let step = session.inspect(from, &line[..length], SystemTime::now());
                    awaits_own = from == Side::Client
                        || matches!(step.verdict, Verdict::Refused | Verdict::Held);
                    self.carry_out(session, step, Some((from, line)));
                }
                Line::Oversized(outline) => {
                    self.drive(|session, now| session.refuse_oversized(from, outline, now))
                }
            }
            self.outlet(from.other()).wait_for_room();
            if awaits_own {
                self.outlet(from).wait_for_room();
            }
        }
    }

    pub fn drive(self: &Arc<Self>, act: impl FnOnce(&mut Session, SystemTime) -> Step) {
        let mut session = self.session.lock();
        let step = act(&mut session, SystemTime::now());
        self.carry_out(session, step, None);
    }

    /// Takes each message's place in its stream while the session is locked, and writes afterwards.
    fn carry_out(
        self: &Arc<Self>,
        session: MutexGuard<Session>,
        step: Step,
        read: Option<(Side, &[u8])>,
    ) {
        let mut direct = None;
        for Outgoing { to, body, .. } in step.send {
            let line = match body {
                Body::Original => Cow::Borrowed(read.map_or(&[][..], |(_, line)| line)),
                Body::Text(text) => Cow::Owned((text + "\n").into_bytes()),
            };
            let is_onward = read.is_some_and(|(from, _)| from != to);
            match is_onward.then(|| self.outlet(to).claim()).flatten() {
                Some(claim) => direct = Some((claim, line)),
                None => self.outlet(to).queue(line.into_owned()),
            }
        }
        self.alarm.ring_by(session.deadline());
        drop(session);
        if let Some((claim, line)) = direct {
            claim.write(&line);
        }
        step.events.iter().for_each(log::event);
        if let Some(hooks) = &self.hooks {
            step.withdrawn.into_iter().for_each(|ticket| hooks.withdraw(ticket));
            for ask in step.asks {
                let (link, ticket) = (self.clone(), ask.ticket);
                hooks.ask(ask, move |reply| {
                    link.drive(|session, now| session.resume(ticket, reply, now))
                });
            }
        }
    }

    /// Ends its threads, without a word to either side.
    pub fn stop(&self) {
        self.alarm.stop();
        self.outlets.iter().for_each(|outlet| outlet.end());
    }

    pub fn is_holding(&self) -> bool {
        self.session.lock().is_holding()
    }

    /// Answers what is still open, and gives the client a moment to read it.
    pub fn close(self: &Arc<Self>) {
        self.drive(Session::close);
        self.outlet(Side::Client).flush(Duration::from_secs(1));
        log::flush();
    }
}

/// The line to forward, and how much of it is the message.
pub fn framed(line: &[u8]) -> (&[u8], usize) {
    let line = callward::bytes::without_bom(line);
    let length = line.len() - if line.ends_with(b"\r\n") { 2 } else { 1 };
    (line, length)
}
