//! The one driver of everything that runs on plain threads.
//!
//! An [`Engine`] decides: it is a session, or the gateway. The driver keeps it behind a lock, and
//! feeds it from one thread for each peer, one for its deadline, and one for remote hooks. Each
//! message takes its place in its stream under the lock, and is written after it.

use std::borrow::Cow;
use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use callward::{Ask, Body, Reply, Ticket};
use callward_wire::Outline;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::alarm::Alarm;
use super::lines::{Line, Lines};
use super::outlet::{Claim, Outlet};
use crate::log;
use crate::remote_hooks::RemoteHooks;

/// What a driver drives. No method may block on a peer.
pub trait Engine: Sized + Send + 'static {
    /// Whom a message is from.
    type Peer: Copy;

    fn receive(&mut self, from: Self::Peer, message: &[u8], turn: &mut Turn<Self>);
    fn refuse_oversized(&mut self, from: Self::Peer, outline: Outline, turn: &mut Turn<Self>);
    fn resume(&mut self, ticket: Ticket, reply: Reply, turn: &mut Turn<Self>);
    fn expire(&mut self, turn: &mut Turn<Self>);
    /// When to call [`Engine::expire`].
    fn deadline(&self) -> Option<SystemTime>;

    /// Whether this peer's next message has to wait until the engine has caught up.
    fn is_backlogged(&self, _from: Self::Peer) -> bool {
        false
    }
}

pub struct Driver<E> {
    locked: Mutex<Locked<E>>,
    turn_ended: Condvar,
    alarm: Alarm,
    client: Arc<Outlet>,
}

struct Locked<E> {
    engine: E,
    hooks: Option<RemoteHooks>,
}

/// One call of the engine: its time, and its ways out.
pub struct Turn<'t, 'l, E> {
    pub now: SystemTime,
    pub driver: &'t Arc<Driver<E>>,
    pub hooks: &'t mut Option<RemoteHooks>,
    /// What [`Body::Original`] stands for, with its line feed.
    line: &'l [u8],
    after: AfterTurn<'l>,
}

/// What the thread does once it has let go of the engine, in this order.
#[derive(Default)]
struct AfterTurn<'l> {
    write: Option<(Claim, Cow<'l, [u8]>)>,
    work: Vec<Box<dyn FnOnce()>>,
    full_outlets: Vec<Arc<Outlet>>,
}

impl<E: Engine> Driver<E> {
    pub fn start(engine: E, hooks: Option<RemoteHooks>, client: Arc<Outlet>) -> Arc<Self> {
        let driver = Arc::new(Self {
            locked: Mutex::new(Locked { engine, hooks }),
            turn_ended: Condvar::new(),
            alarm: Alarm::default(),
            client,
        });
        let timed = driver.clone();
        driver.alarm.start(move || timed.turn(E::expire));
        driver
    }

    /// Feeds the engine what a peer sends, until that ends. `limit` is the size of a message.
    pub fn pump(self: &Arc<Self>, from: E::Peer, source: impl Read, limit: usize) {
        let mut lines = Lines::new(source, limit);
        while let Some(line) = lines.next() {
            self.receive(from, line);
        }
    }

    /// Feeds the engine one line. It blocks for as long as the peer should not be read from.
    pub fn receive(self: &Arc<Self>, from: E::Peer, line: Line) {
        let mut locked = self.locked.lock();
        self.turn_ended.wait_while(&mut locked, |locked| locked.engine.is_backlogged(from));
        match line {
            Line::Whole(line) => {
                let line = callward::hosting::without_bom(line);
                let message = &line[..line.len() - if line.ends_with(b"\r\n") { 2 } else { 1 }];
                self.run(locked, line, |engine, turn| engine.receive(from, message, turn));
            }
            Line::Oversized(outline) => {
                self.run(locked, &[], |engine, turn| engine.refuse_oversized(from, outline, turn))
            }
        }
    }

    /// Gives the engine a turn that no line caused.
    pub fn turn(self: &Arc<Self>, act: impl FnOnce(&mut E, &mut Turn<E>)) {
        self.run(self.locked.lock(), &[], act);
    }

    fn run(
        self: &Arc<Self>,
        mut locked: MutexGuard<Locked<E>>,
        line: &[u8],
        act: impl FnOnce(&mut E, &mut Turn<E>),
    ) {
        let Locked { engine, hooks } = &mut *locked;
        let (now, after) = (SystemTime::now(), AfterTurn::default());
        let mut turn = Turn { now, driver: self, hooks, line, after };
        act(engine, &mut turn);
        let after = turn.after;
        self.alarm.ring_by(engine.deadline());
        drop(locked);
        if let Some((claim, line)) = after.write {
            claim.write(&line);
        }
        self.turn_ended.notify_all();
        for work in after.work {
            work();
        }
        for outlet in after.full_outlets {
            outlet.wait_for_room();
        }
    }

    /// Reads something of the engine.
    pub fn look<T>(&self, read: impl FnOnce(&E) -> T) -> T {
        read(&self.locked.lock().engine)
    }

    /// Blocks until some turn has made `is_done` true.
    pub fn wait_until(&self, is_done: impl Fn(&E) -> bool) {
        self.turn_ended.wait_while(&mut self.locked.lock(), |locked| !is_done(&locked.engine));
    }

    pub fn client(&self) -> &Arc<Outlet> {
        &self.client
    }

    /// Gives the client a moment to read what it has been sent, and the log its last lines.
    pub fn flush(&self) {
        self.client.flush(Duration::from_secs(1));
        log::flush();
    }

    /// Ends the driver's own threads.
    pub fn stop(&self) {
        self.alarm.stop();
        self.client.end();
    }
}

impl<E: Engine> Turn<'_, '_, E> {
    /// Sends a message. If this thread `may_block` on the receiver, it writes the message itself,
    /// which spares waking another.
    pub fn send(&mut self, to: &Arc<Outlet>, body: Body, may_block: bool) {
        let line = match body {
            Body::Original => Cow::Borrowed(self.line),
            Body::Text(text) => Cow::Owned((text + "\n").into_bytes()),
        };
        if may_block
            && self.after.write.is_none()
            && let Some(claim) = to.claim()
        {
            self.after.write = Some((claim, line));
        } else {
            to.queue(line.into_owned());
        }
    }

    /// Has this thread read no more while the queue of `outlet` is full.
    pub fn wait_for_room(&mut self, outlet: &Arc<Outlet>) {
        if outlet.is_full() {
            self.after.full_outlets.push(outlet.clone());
        }
    }

    /// Has this thread do `work` once the engine is free for the others.
    pub fn afterwards(&mut self, work: impl FnOnce() + 'static) {
        self.after.work.push(Box::new(work));
    }

    /// Asks a remote hook, whose reply gives the engine another turn.
    pub fn ask(&mut self, ask: Ask) {
        if let Some(hooks) = self.hooks {
            let (driver, ticket) = (self.driver.clone(), ask.ticket);
            hooks.ask(ask, move |reply| {
                driver.turn(|engine, turn| engine.resume(ticket, reply, turn))
            });
        }
    }

    pub fn withdraw(&mut self, ticket: Ticket) {
        if let Some(hooks) = self.hooks {
            hooks.withdraw(ticket);
        }
    }
}
