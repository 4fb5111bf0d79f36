//! Gets steps to Redis and their replies back: connections, trying again, and refusing quickly
//! while it is away. No lock is held across a wait, so threads do not queue and a `fork` is safe.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use redis::{Connection, RedisError, RedisResult, Script};

use super::address::Address;
use super::identity;
use crate::Error;
use crate::store::chain::Chain;
use crate::store::files::other_version;
use crate::store::fork;
use crate::store::lock::LONGEST_WAIT;

static STEPS: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("steps.lua")));

const MOST_IDLE: usize = 64;
/// How long what a reply has told is taken for current.
pub(super) const FRESH: Duration = Duration::from_millis(250);
/// A failure that takes longer than this is not risked again until Redis answers.
const QUICK: Duration = Duration::from_millis(50);
const PROBE_EVERY: Duration = Duration::from_millis(100);

pub(super) struct Link {
    pub address: Address,
    identity_file: Option<PathBuf>,
    this: Weak<Self>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// A forked child shares its parent's sockets and has none of its threads.
    process: u32,
    idle: Vec<Caller>,
    /// The error for everyone, while a thread waits for Redis to answer again.
    away: Option<Error>,
    /// That of the store that we know; zero for none, and absent until the file has been read.
    identity: Option<u64>,
    /// The server's time when that store last answered.
    last_seen: u64,
    latest: Option<Status>,
    /// When the status was last heard or asked for, unless a step has failed since.
    refreshed: Option<Instant>,
}

/// What every reply tells.
#[derive(Clone, Copy)]
pub(super) struct Status {
    pub changes: u64,
    time: u64,
    heard: Instant,
}

impl Status {
    /// The server's time in microseconds, late by half a round trip.
    pub fn time_now(self) -> u64 {
        self.time + self.heard.elapsed().as_micros() as u64
    }
}

/// One connection, which one thread uses at a time.
pub(super) struct Caller {
    connection: Option<Connection>,
    /// Redis keeps the serial and outcome of our last write under this key, so that sending it
    /// again does not do it again.
    receipt: String,
    serial: u64,
    /// A chain for each connection lets records be written side by side.
    pub chain: Option<Chain>,
}

/// A function of `steps.lua`, with its own keys and arguments.
pub(super) struct Step {
    name: &'static str,
    pub keys: Vec<String>,
    pub arguments: Vec<String>,
    /// The token of the move that it is part of.
    pub mover: String,
}

impl Step {
    pub fn new(name: &'static str) -> Self {
        Self { name, keys: Vec::new(), arguments: Vec::new(), mover: String::new() }
    }

    pub fn on(name: &'static str, key: String) -> Self {
        Self { keys: vec![key], ..Self::new(name) }
    }

    pub fn add(&mut self, argument: impl ToString) -> &mut Self {
        self.arguments.push(argument.to_string());
        self
    }
}

pub(super) struct Reply {
    pub status: String,
    pub values: Vec<String>,
}

impl Link {
    pub fn new(address: Address, folder: Option<&Path>) -> Arc<Self> {
        let identity_file = folder.map(|folder| identity::file(folder, &address));
        Arc::new_cyclic(|this| Self {
            address,
            identity_file,
            this: this.clone(),
            state: Mutex::default(),
        })
    }

    pub fn inherit(&self, old: &Self) {
        if self.address.place == old.address.place {
            let (mut state, old) = (self.state(), old.state());
            (state.identity, state.last_seen) = (old.identity, old.last_seen);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        let (process, mut state) = (fork::generation(), self.state.lock());
        if std::mem::replace(&mut state.process, process) != process {
            (state.idle, state.away) = (Vec::new(), None);
        }
        state
    }

    /// Asks only if no reply has come lately, and then one thread asks for all.
    pub fn status(&self) -> Result<Status, Error> {
        let mut state = self.state();
        if let Some((latest, refreshed)) = state.latest.zip(state.refreshed.as_mut()) {
            if refreshed.elapsed() < FRESH {
                return Ok(latest);
            }
            *refreshed = Instant::now();
        }
        drop(state);
        self.run(Step::new("look"))?;
        self.state().latest.ok_or_else(|| self.address.failed("it has not answered"))
    }

    pub fn run(&self, step: Step) -> Result<Reply, Error> {
        self.with_caller(|caller| self.send(caller, &step))
    }

    pub fn with_caller<T>(
        &self,
        work: impl FnOnce(&mut Caller) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let idle = {
            let mut state = self.state();
            state.away.clone().map_or(Ok(()), Err)?;
            state.idle.pop()
        };
        let mut caller = match idle {
            Some(caller) => caller,
            None => {
                let name = crate::random_hex::<8>()?;
                let receipt = self.address.key(format_args!("receipt:{name}"));
                Caller { connection: None, receipt, serial: 0, chain: None }
            }
        };
        let outcome = work(&mut caller);
        let mut state = self.state();
        if outcome.is_err() {
            // Its last record may or may not have been written, and a chain that ends is whole.
            (caller.chain, state.refreshed) = (None, None);
        }
        if caller.connection.is_some() && state.idle.len() < MOST_IDLE {
            state.idle.push(caller);
        }
        outcome
    }

    pub fn send(&self, caller: &mut Caller, step: &Step) -> Result<Reply, Error> {
        self.recall_identity(step)?;
        caller.serial += 1;
        let (started, was_connected) = (Instant::now(), caller.connection.is_some());
        let mut outcome = self.attempt(caller, step);
        let is_worth_repeating = match &outcome {
            // The connection may have ended while it was idle, or lead to what is no longer the primary.
            Err(error) if error.is_io_error() => was_connected && !error.is_timeout(),
            Err(error) => was_connected && error.code() == Some("READONLY"),
            // One of the two clocks has jumped.
            Ok(reply) => reply.status == "late",
        };
        if is_worth_repeating
            && started.elapsed() + self.address.timeout < LONGEST_WAIT + Duration::from_secs(1)
        {
            outcome = self.attempt(caller, step);
        }
        let reply = outcome.map_err(|error| self.failed(&error, started))?;
        match problem(&reply) {
            Some(problem) => Err(self.address.failed(problem)),
            None => Ok(reply),
        }
    }

    fn recall_identity(&self, step: &Step) -> Result<(), Error> {
        if self.state().identity.is_none() {
            let recalled = self.identity_file.as_deref().map_or(Ok(0), identity::recall);
            let recalled = if step.name == "accept" { Ok(0) } else { recalled }?;
            self.state().identity.get_or_insert(recalled);
        }
        Ok(())
    }

    fn attempt(&self, caller: &mut Caller, step: &Step) -> RedisResult<Reply> {
        let address = &self.address;
        let mut connection = caller.connection.take().map_or_else(|| address.connect(), Ok)?;
        let mut invocation = STEPS.key(address.key("meta"));
        invocation.key(address.key("audit")).key(&caller.receipt).key(&step.keys);
        let state = self.state();
        let (known, last_seen) = (state.identity.unwrap_or(0), state.last_seen);
        let deadline =
            state.latest.map(|latest| latest.time_now() + address.timeout.as_micros() as u64);
        drop(state);
        invocation.arg(step.name).arg(known).arg(last_seen).arg(u8::from(address.may_create));
        invocation.arg(&step.mover).arg(caller.serial).arg(deadline.unwrap_or(0));
        let (status, time, changes, identity, values) =
            invocation.arg(&step.arguments).invoke(&mut connection)?;
        caller.connection = Some(connection);
        self.hear(Status { changes, time, heard: Instant::now() }, identity);
        Ok(Reply { status, values })
    }

    /// `identity` is zero unless the store is one that we may use.
    fn hear(&self, latest: Status, identity: u64) {
        let mut state = self.state();
        // Replies overtake each other; a clock that was set back shows after a moment.
        if state.latest.is_none_or(|old| old.time <= latest.time || old.heard.elapsed() > FRESH) {
            state.latest = Some(latest);
        }
        if identity == 0 {
            return;
        }
        (state.refreshed, state.last_seen) = (Some(latest.heard), latest.time);
        let is_new = state.identity.replace(identity) != Some(identity);
        drop(state);
        if let Some(file) = self.identity_file.as_ref().filter(|_| is_new) {
            // A replica may have no disk to write to; `redis.create` is the safeguard there.
            let _ = identity::remember(file, &self.address, identity);
        }
    }

    fn failed(&self, error: &RedisError, started: Instant) -> Error {
        let timeout = self.address.timeout.as_millis();
        let cause = if error.is_timeout() {
            format!("no answer within {timeout} ms")
        } else {
            error.to_string()
        };
        let error = if error.is_io_error() {
            self.address.failed(format!(
                "Redis cannot be reached ({cause}), and calls go on when it is back"
            ))
        } else {
            self.address.failed(cause)
        };
        let mut state = self.state();
        if started.elapsed() > QUICK && state.away.is_none() {
            let link = self.this.clone();
            let prober = std::thread::Builder::new().spawn(move || await_return(&link));
            (state.away, state.idle) = (prober.ok().map(|_| error.clone()), Vec::new());
        }
        error
    }
}

/// Lets steps through again once Redis answers, or at least fails quickly.
fn await_return(link: &Weak<Link>) {
    while let Some(link) = link.upgrade() {
        let started = Instant::now();
        let answer = link.address.connect().and_then(|mut to| redis::cmd("PING").exec(&mut to));
        if answer.is_ok() || started.elapsed() <= QUICK {
            link.state().away = None;
            return;
        }
        drop(link);
        std::thread::sleep(PROBE_EVERY);
    }
}

fn problem(Reply { status, values }: &Reply) -> Option<String> {
    const GO_ON: &str = "Restore its data, or run `callward state accept` to go on with what it \
        holds and trust each server's definitions anew";
    Some(match &**status {
        "lost" => format!("it has come back empty or incomplete, so pins are lost. {GO_ON}"),
        "replaced" => format!("it is not the store that this machine has used. {GO_ON}"),
        "absent" => format!("it is empty, and `redis.create` is off. {GO_ON}"),
        "moving" => "`callward state move` has not finished; wait for it, or run it again".into(),
        "overtaken" => "another `callward state move` has taken over".into(),
        "occupied" => "it holds state already; choose another `redis.prefix` or database".into(),
        "late" => "Redis is too slow to answer".into(),
        "format" => other_version(values.first()?, values.get(1)?),
        _ => return None,
    })
}
