//! The engine for a client and one server: a session, whose steps it carries out.

use std::sync::Arc;
use std::time::SystemTime;

use callward::{Guard, Outgoing, Reply, Session, Side, Step, Ticket, Verdict, hosting};
use callward_wire::Outline;

use super::driver::{Driver, Engine, Turn};
use super::outlet::{Outlet, Sink};
use super::upstream::{End, Reader, Upstream};
use crate::log;
use crate::remote_hooks::RemoteHooks;

pub struct OneServer {
    session: Session,
    server: Arc<Outlet>,
}

impl OneServer {
    /// Starts a driver between `client` and the two streams of a server.
    pub fn start(
        guard: &Guard,
        session: Session,
        hooks: Option<RemoteHooks>,
        client: Sink,
        (writer, reader): (Sink, Reader),
    ) -> Arc<Driver<Self>> {
        let engine = Self { session, server: Outlet::new(writer) };
        let driver = Driver::start(engine, hooks, Outlet::new(client));
        let (mirroring, receiving) = (driver.clone(), driver.clone());
        reader.start(
            guard.config().limits.max_message_bytes,
            move |message| mirroring.look(|it| hosting::mirrored_headers(&it.session, message)),
            move |line| receiving.receive(Side::Server, line),
        );
        driver
    }

    /// Closes the server's input, and ends it. Its last messages have been inspected on return.
    pub fn end_server(driver: &Driver<Self>, upstream: &Upstream) -> End {
        driver.look(|engine| engine.server.end());
        upstream.end()
    }

    pub fn is_holding(&self) -> bool {
        self.session.is_holding()
    }

    /// Answers the requests that are still open.
    pub fn close(&mut self, turn: &mut Turn<Self>) {
        let step = self.session.close(turn.now);
        self.carry_out(step, None, turn);
    }

    /// `reading` is the side that this thread reads. It may block on the other, as a pipe would.
    fn carry_out(&self, step: Step, reading: Option<Side>, turn: &mut Turn<Self>) {
        for Outgoing { to, body, .. } in step.send {
            let outlet = if to == Side::Client { turn.driver.client() } else { &self.server };
            turn.send(outlet, body, reading == Some(to.other()));
        }
        for event in &step.events {
            crate::notify::event(event);
            log::event(event);
        }
        for ticket in step.withdrawn {
            turn.withdraw(ticket);
        }
        for ask in step.asks {
            turn.ask(ask);
        }
        if let Some(from) = reading {
            turn.wait_for_room(turn.driver.client());
            // What a server's list lets go may fill its outlet while it is still writing, and only
            // we can read that. So it waits for that outlet only when it has earned a reply.
            if from == Side::Client || matches!(step.verdict, Verdict::Refused | Verdict::Held) {
                turn.wait_for_room(&self.server);
            }
        }
    }
}

impl Engine for OneServer {
    type Peer = Side;

    fn receive(&mut self, from: Side, message: &[u8], turn: &mut Turn<Self>) {
        let step = self.session.inspect(from, message, turn.now);
        self.carry_out(step, Some(from), turn);
    }

    fn refuse_oversized(&mut self, from: Side, outline: Outline, turn: &mut Turn<Self>) {
        let step = self.session.refuse_oversized(from, outline, turn.now);
        self.carry_out(step, Some(from), turn);
    }

    fn resume(&mut self, ticket: Ticket, reply: Reply, turn: &mut Turn<Self>) {
        let step = self.session.resume(ticket, reply, turn.now);
        self.carry_out(step, None, turn);
    }

    fn expire(&mut self, turn: &mut Turn<Self>) {
        let step = self.session.expire(turn.now);
        self.carry_out(step, None, turn);
    }

    fn deadline(&self) -> Option<SystemTime> {
        self.session.deadline()
    }
}
