//! The engine for a client and many servers: the gateway, whose actions it carries out.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::SystemTime;

use anyhow::Result;
use callward::config::{Config, Server};
use callward::{Body, Guard, Reply, Ticket, hosting};
use callward_gateway::aggregate::{Action, ConnectionId, Gateway, Job};
use callward_wire::Outline;

use crate::log;
use crate::relay::{Driver, Engine, Outlet, Sink, Target, Turn, Upstream};
use crate::remote_hooks::RemoteHooks;

/// What a pipe takes without blocking on every system. More is left to the outlet's own thread, so
/// that a server that has stopped reading cannot hold up the others.
const PIPE_BYTES: usize = 4096;
/// A server that is this many messages of the greatest size behind has stopped reading.
const MESSAGES_BEHIND: usize = 2;
const LEAST_BEHIND_BYTES: usize = 16 << 20;

pub struct ManyServers {
    gateway: Gateway,
    /// Every server that has not been cleaned up after, wanted or not.
    running: HashMap<ConnectionId, Running>,
}

struct Running {
    upstream: Arc<Upstream>,
    outlet: Arc<Outlet>,
    /// What it can be sent without the writer ever having to wait.
    buffered_bytes: usize,
    /// Wakes the thread that ends it.
    stop: Sender<()>,
    /// The thread for its jobs, from the first on.
    worker: Option<Sender<Job>>,
}

/// The thread that has the turn, which decides on whom it may block.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Thread {
    ClientReader,
    ServerReader(ConnectionId),
    /// One that has just finished a job.
    Worker,
    Other,
}

impl ManyServers {
    /// Starts the servers, and a driver between them and `client`.
    pub fn start(gateway: Gateway, client: Sink) -> Result<Arc<Driver<Self>>> {
        let hooks = RemoteHooks::start(gateway.guard().config())?;
        let engine = Self { gateway, running: HashMap::new() };
        let driver = Driver::start(engine, hooks, Outlet::new(client));
        driver.turn(Self::expire);
        Ok(driver)
    }

    pub fn is_holding(&self) -> bool {
        self.gateway.is_holding()
    }

    /// Has each server's end skip the time that it gets to end by itself.
    pub fn hurry(&self) {
        for running in self.running.values() {
            running.upstream.hurry();
        }
    }

    /// Ends all servers side by side, and gives the client a moment to read the last answers.
    pub fn close(driver: &Arc<Driver<Self>>) {
        driver.turn(|engine, turn| {
            let actions = engine.gateway.wind_down(turn.now);
            engine.carry_out(actions, Thread::Other, turn);
            for running in engine.running.values() {
                let _ = running.stop.send(());
            }
        });
        driver.wait_until(|engine| engine.running.is_empty() && !engine.gateway.has_jobs());
        driver.flush();
    }

    /// Puts a config in force if all of it can be, and otherwise reports why not.
    pub fn reconfigure(driver: &Arc<Driver<Self>>, config: Result<Config, callward::Error>) {
        let prepared = prepare(&driver.look(|engine| engine.gateway.guard().clone()), config);
        driver.turn(|engine, turn| {
            let guard = match prepared {
                Ok((guard, hooks)) => {
                    *turn.hooks = hooks;
                    Ok(guard)
                }
                Err(error) => Err(format!("{error:#}")),
            };
            let actions = engine.gateway.reconfigure(guard, turn.now);
            engine.carry_out(actions, Thread::Other, turn);
        });
    }

    fn carry_out(&mut self, actions: Vec<Action>, thread: Thread, turn: &mut Turn<Self>) {
        let mut later = Vec::new();
        for action in actions {
            match action {
                Action::ToClient(body) => {
                    let may_block = matches!(thread, Thread::ServerReader(_) | Thread::Worker);
                    turn.send(turn.driver.client(), body, may_block);
                }
                Action::ToServer { connection, text, unread_bytes } => {
                    let Some(running) = self.running.get(&connection) else { continue };
                    let fits = unread_bytes <= running.buffered_bytes;
                    if fits || running.outlet.queued_bytes() <= self.most_queued_bytes() {
                        let may_block = matches!(thread, Thread::ClientReader | Thread::Worker);
                        turn.send(&running.outlet, Body::Text(text), fits && may_block);
                    } else {
                        let why = "it has stopped reading its input";
                        later.extend(self.gateway.ended(connection, why, turn.now));
                    }
                }
                Action::Start { connection, name, server } => {
                    later.extend(match self.launch(connection, &name, &server, turn.driver) {
                        Ok(()) => self.gateway.started(connection, turn.now),
                        Err(error) => {
                            self.gateway.ended(connection, &format!("{error:#}"), turn.now)
                        }
                    });
                }
                Action::Stop(connection) => {
                    if let Some(running) = self.running.get(&connection) {
                        let _ = running.stop.send(());
                    }
                }
                Action::Run(job) => self.schedule(job, thread, turn),
                Action::Ask(ask) => turn.ask(ask),
                Action::Withdraw(ticket) => turn.withdraw(ticket),
                Action::Log(event) => {
                    crate::notify::event(&event);
                    log::event(&event);
                }
            }
        }
        if !later.is_empty() {
            self.carry_out(later, thread, turn);
        }
    }

    fn most_queued_bytes(&self) -> usize {
        let largest = self.gateway.guard().config().limits.max_message_bytes;
        (MESSAGES_BEHIND * largest).max(LEAST_BEHIND_BYTES)
    }

    /// Has a job run by a thread that serves only its server.
    fn schedule(&mut self, job: Job, thread: Thread, turn: &mut Turn<Self>) {
        let driver = turn.driver.clone();
        if thread == Thread::ServerReader(job.connection()) {
            return turn.afterwards(move || run(job, &driver));
        }
        let Some(running) = self.running.get_mut(&job.connection()) else {
            thread::spawn(move || run(job, &driver));
            return;
        };
        let worker = running.worker.get_or_insert_with(|| {
            let (worker, jobs) = channel();
            thread::spawn(move || jobs.into_iter().for_each(|job| run(job, &driver)));
            worker
        });
        let _ = worker.send(job);
    }

    /// Starts a server without waiting for it.
    fn launch(
        &mut self,
        connection: ConnectionId,
        name: &str,
        server: &Server,
        driver: &Arc<Driver<Self>>,
    ) -> Result<()> {
        let target = Target::configured(name, server)?;
        let session = self.gateway.session_for(connection, target.given())?;
        let guard = self.gateway.guard();
        let (stop, stopped) = channel();
        let gone = stop.clone();
        let (upstream, (writer, reader)) =
            Upstream::start(guard, &session.lock(), &target, move || _ = gone.send(()))?;
        let receiving = driver.clone();
        reader.start(
            guard.config().limits.max_message_bytes,
            move |message| hosting::mirrored_headers(&session.lock(), message),
            move |line| receiving.receive(Some(connection), line),
        );
        let (upstream, outlet, driver) = (Arc::new(upstream), Outlet::new(writer), driver.clone());
        let buffered_bytes = if matches!(target, Target::Command(_)) { PIPE_BYTES } else { 0 };
        let running = Running {
            upstream: upstream.clone(),
            outlet: outlet.clone(),
            buffered_bytes,
            stop,
            worker: None,
        };
        self.running.insert(connection, running);
        thread::spawn(move || {
            let _ = stopped.recv();
            outlet.end();
            let why = upstream.end().to_string();
            driver.turn(|engine, turn| {
                let actions = engine.gateway.ended(connection, &why, turn.now);
                engine.carry_out(actions, Thread::Other, turn);
                engine.running.remove(&connection);
            });
        });
        Ok(())
    }

    fn carry_out_for(
        &mut self,
        from: Option<ConnectionId>,
        actions: Vec<Action>,
        turn: &mut Turn<Self>,
    ) {
        self.carry_out(actions, from.map_or(Thread::ClientReader, Thread::ServerReader), turn);
        turn.wait_for_room(turn.driver.client());
    }
}

impl Engine for ManyServers {
    /// A server, or else the client.
    type Peer = Option<ConnectionId>;

    fn receive(&mut self, from: Self::Peer, message: &[u8], turn: &mut Turn<Self>) {
        let actions = match from {
            Some(server) => self.gateway.server_sent(server, message, turn.now),
            None => self.gateway.client_sent(message, turn.now),
        };
        self.carry_out_for(from, actions, turn);
    }

    fn refuse_oversized(&mut self, from: Self::Peer, outline: Outline, turn: &mut Turn<Self>) {
        let actions = self.gateway.refuse_oversized(from, outline, turn.now);
        self.carry_out_for(from, actions, turn);
    }

    fn resume(&mut self, ticket: Ticket, reply: Reply, turn: &mut Turn<Self>) {
        let actions = self.gateway.resume(ticket, reply, turn.now);
        self.carry_out(actions, Thread::Other, turn);
    }

    fn expire(&mut self, turn: &mut Turn<Self>) {
        let actions = self.gateway.expire(turn.now);
        self.carry_out(actions, Thread::Other, turn);
    }

    fn deadline(&self) -> Option<SystemTime> {
        self.gateway.deadline()
    }

    fn is_backlogged(&self, from: Self::Peer) -> bool {
        self.gateway.is_backlogged(from)
    }
}

fn run(job: Job, driver: &Arc<Driver<ManyServers>>) {
    let finished = job.run(SystemTime::now());
    driver.turn(|engine, turn| {
        let actions = engine.gateway.finish(finished, turn.now);
        engine.carry_out(actions, Thread::Worker, turn);
    });
}

/// All that can fail about a changed config, done while the old one goes on serving.
fn prepare(
    in_force: &Guard,
    config: Result<Config, callward::Error>,
) -> Result<(Guard, Option<RemoteHooks>)> {
    let guard = Gateway::prepare(in_force, config?)?;
    for (name, server) in &guard.config().servers {
        if in_force.config().servers.get(name) != Some(server) {
            Target::configured(name, server)?;
        }
    }
    let hooks = RemoteHooks::start(guard.config())?;
    Ok((guard, hooks))
}
