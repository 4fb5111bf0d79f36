//! The driver loop: feeds the gateway from a thread for each peer, and carries out its orders.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use callward::config::{Config, Server};
use callward::{Body, Guard, Outline};
use callward_gateway::aggregate::{ConnectionId, Gateway, Order};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::log;
use crate::relay::Target;
use crate::relay::alarm::Alarm;
use crate::relay::lines::{Line, Lines};
use crate::relay::link::{Carrier, framed};
use crate::relay::outlet::{Claim, Outlet, Sink};
use crate::relay::upstream::Upstream;
use crate::remote::Guarded;
use crate::remote_hooks::RemoteHooks;

/// What a pipe takes without blocking on every system. More is left to the outlet's own thread, so
/// that a server that has stopped reading cannot hold up the others.
const PIPE_BYTES: usize = 4096;
/// A server that is this many messages of the greatest size behind has stopped reading.
const MESSAGES_BEHIND: usize = 2;
const LEAST_BEHIND_BYTES: usize = 16 << 20;

pub struct Hub {
    driven: Mutex<Driven>,
    alarm: Alarm,
    server_ended: Condvar,
    client: Arc<Outlet>,
}

struct Driven {
    gateway: Gateway,
    hooks: Option<RemoteHooks>,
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
}

/// One server's way into the hub.
#[derive(Clone)]
struct Spoke {
    hub: Arc<Hub>,
    connection: ConnectionId,
    outlet: Arc<Outlet>,
}

/// The line that a thread has just read, and from which server if not from the client.
type Received<'a> = (Option<ConnectionId>, &'a [u8]);

impl Carrier for Spoke {
    fn pump_server(&self, source: impl Read) {
        self.hub.pump(Some(self.connection), source);
    }

    fn end_input(&self) {
        self.outlet.end();
    }
}

impl Guarded for Spoke {
    fn mirror_headers(&self, message: &str, headers: &mut Vec<(String, String)>) {
        if let Some(session) = self.hub.driven.lock().gateway.session(self.connection) {
            session.mirror_headers(message, headers);
        }
    }

    fn refuse_oversized(&self, outline: Outline) {
        self.hub
            .drive(|gateway, now| gateway.refuse_oversized(Some(self.connection), outline, now));
    }
}

impl Hub {
    pub fn start(gateway: Gateway, client: Sink) -> Result<Arc<Self>> {
        let hooks = RemoteHooks::start(gateway.guard().config())?;
        let hub = Arc::new(Self {
            driven: Mutex::new(Driven { gateway, hooks, running: HashMap::new() }),
            alarm: Alarm::default(),
            server_ended: Condvar::new(),
            client: Outlet::new(client),
        });
        hub.drive(Gateway::expire);
        let timed = hub.clone();
        hub.alarm.start(move || timed.drive(Gateway::expire));
        Ok(hub)
    }

    /// Feeds the gateway what a server, or else the client, sends until it ends.
    pub fn pump(self: &Arc<Self>, from: Option<ConnectionId>, source: impl Read) {
        let mut lines = Lines::new(source, self.guard().config().limits.max_message_bytes);
        while let Some(line) = lines.next() {
            match line {
                Line::Whole(line) => {
                    let (line, length) = framed(line);
                    let (mut driven, now) = (self.driven.lock(), SystemTime::now());
                    let orders = match from {
                        Some(server) => driven.gateway.server_sent(server, &line[..length], now),
                        None => driven.gateway.client_sent(&line[..length], now),
                    };
                    self.carry_out(driven, orders, Some((from, line)));
                }
                Line::Oversized(outline) => {
                    self.drive(|gateway, now| gateway.refuse_oversized(from, outline, now))
                }
            }
            self.client.wait_for_room();
        }
    }

    fn drive(self: &Arc<Self>, act: impl FnOnce(&mut Gateway, SystemTime) -> Vec<Order>) {
        let mut driven = self.driven.lock();
        let orders = act(&mut driven.gateway, SystemTime::now());
        self.carry_out(driven, orders, None);
    }

    /// Takes each message's place in its stream while the gateway is locked, and writes afterwards.
    fn carry_out(
        self: &Arc<Self>,
        mut driven: MutexGuard<Driven>,
        orders: Vec<Order>,
        received: Option<Received>,
    ) {
        let mut direct = None;
        self.obey(&mut driven, orders, received, &mut direct);
        self.alarm.ring_by(driven.gateway.deadline());
        drop(driven);
        if let Some((claim, line)) = direct {
            claim.write(&line);
        }
    }

    fn obey<'a>(
        self: &Arc<Self>,
        driven: &mut Driven,
        orders: Vec<Order>,
        received: Option<Received<'a>>,
        direct: &mut Option<(Claim, Cow<'a, [u8]>)>,
    ) {
        let as_line = |text: String| Cow::Owned((text + "\n").into_bytes());
        let mut send = |outlet: &Arc<Outlet>, line: Cow<'a, [u8]>, may_write: bool| match (may_write
            && direct.is_none())
        .then(|| outlet.claim())
        .flatten()
        {
            Some(claim) => *direct = Some((claim, line)),
            None => outlet.queue(line.into_owned()),
        };
        let mut later = Vec::new();
        for order in orders {
            match order {
                Order::ToClient(body) => {
                    let line = match body {
                        Body::Original => received.map_or(&[][..], |(_, line)| line).into(),
                        Body::Text(text) => as_line(text),
                    };
                    send(&self.client, line, received.is_some_and(|(from, _)| from.is_some()));
                }
                Order::ToServer { connection, text, unread_bytes } => {
                    let Some(Running { outlet, buffered_bytes, .. }) =
                        driven.running.get(&connection)
                    else {
                        continue;
                    };
                    let is_safe = unread_bytes <= *buffered_bytes;
                    let most =
                        MESSAGES_BEHIND * driven.gateway.guard().config().limits.max_message_bytes;
                    if !is_safe && outlet.queued_bytes() > most.max(LEAST_BEHIND_BYTES) {
                        let why = "it has stopped reading its input";
                        later.extend(driven.gateway.ended(connection, why, SystemTime::now()));
                        continue;
                    }
                    send(
                        outlet,
                        as_line(text),
                        is_safe && received.is_some_and(|(from, _)| from.is_none()),
                    );
                }
                Order::Start { connection, name, server } => {
                    later.extend(match self.launch(driven, connection, &name, &server) {
                        Ok(()) => driven.gateway.started(connection, SystemTime::now()),
                        Err(error) => driven.gateway.ended(
                            connection,
                            &format!("{error:#}"),
                            SystemTime::now(),
                        ),
                    });
                }
                Order::Stop(connection) => {
                    _ = driven.running.get(&connection).map(|one| one.stop.send(()))
                }
                Order::Ask(ask) => {
                    let (hub, ticket) = (self.clone(), ask.ticket);
                    let answered =
                        move |reply| hub.drive(|gateway, now| gateway.resume(ticket, reply, now));
                    if let Some(hooks) = &driven.hooks {
                        hooks.ask(ask, answered);
                    }
                }
                Order::Withdraw(ticket) => {
                    driven.hooks.iter().for_each(|hooks| hooks.withdraw(ticket))
                }
                Order::Log(event) => log::event(&event),
            }
        }
        if !later.is_empty() {
            self.obey(driven, later, None, direct);
        }
    }

    /// Starts a server without waiting for it.
    fn launch(
        self: &Arc<Self>,
        driven: &mut Driven,
        connection: ConnectionId,
        name: &str,
        server: &Server,
    ) -> Result<()> {
        let (target, guard) = (Target::configured(name, server)?, driven.gateway.guard().clone());
        let session = driven.gateway.session_for(connection, target.given())?;
        let (stop, stopped) = channel();
        let gone = stop.clone();
        let (upstream, writer, reader) =
            Upstream::start(&guard, session, &target, move || _ = gone.send(()))?;
        let (upstream, outlet) = (Arc::new(upstream), Outlet::new(writer));
        let spoke = Spoke { hub: self.clone(), connection, outlet: outlet.clone() };
        reader.pump(spoke.clone());
        let buffered_bytes = if matches!(target, Target::Command(_)) { PIPE_BYTES } else { 0 };
        driven.running.insert(
            connection,
            Running { upstream: upstream.clone(), outlet, buffered_bytes, stop },
        );
        thread::spawn(move || {
            _ = stopped.recv();
            let why = upstream.end(&spoke).to_string();
            spoke.hub.drive(|gateway, now| gateway.ended(connection, &why, now));
            spoke.hub.driven.lock().running.remove(&connection);
            spoke.hub.server_ended.notify_all();
        });
        Ok(())
    }

    fn guard(&self) -> Guard {
        self.driven.lock().gateway.guard().clone()
    }

    /// Puts a config in force if all of it can be, and otherwise reports why not.
    pub fn reconfigure(self: &Arc<Self>, config: Result<Config, callward::Error>) {
        let prepare = |in_force: Guard| -> Result<_> {
            let guard = Gateway::prepare(&in_force, config?)?;
            let (old, new) = (in_force.config(), guard.config());
            for (name, server) in
                new.servers.iter().filter(|(name, new)| old.servers.get(*name) != Some(new))
            {
                Target::configured(name, server)?;
            }
            Ok((RemoteHooks::start(new)?, guard))
        };
        let prepared = prepare(self.guard());
        let mut driven = self.driven.lock();
        let guard = prepared.map_err(|error| format!("{error:#}")).map(|(hooks, guard)| {
            driven.hooks = hooks;
            guard
        });
        let orders = driven.gateway.reconfigure(guard, SystemTime::now());
        self.carry_out(driven, orders, None);
    }

    pub fn is_holding(&self) -> bool {
        self.driven.lock().gateway.is_holding()
    }

    pub fn hurry(&self) {
        self.driven.lock().running.values().for_each(|running| running.upstream.hurry());
    }

    /// Ends all servers side by side, and gives the client a moment to read the last answers.
    pub fn close(self: &Arc<Self>) {
        self.drive(Gateway::wind_down);
        let mut driven = self.driven.lock();
        driven.running.values().for_each(|running| _ = running.stop.send(()));
        self.server_ended.wait_while(&mut driven, |driven| !driven.running.is_empty());
        drop(driven);
        self.client.flush(Duration::from_secs(1));
        log::flush();
    }
}
