//! Whether a server is running, and when it is started again.

use std::time::{Duration, SystemTime};

const FIRST_BACK_OFF: Duration = Duration::from_millis(250);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(60);
/// A server that was ready for this long starts again from the shortest back-off.
const STEADY: Duration = Duration::from_secs(30);
/// Long enough for a launcher to download its server first.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(180);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// Without a time, it stays down.
    Down {
        restart_at: Option<SystemTime>,
    },
    /// The handshake begins once the server runs and the client has said who it is.
    Starting {
        handshake_since: Option<SystemTime>,
    },
    Ready {
        since: SystemTime,
    },
}

pub struct Lifecycle {
    state: State,
    restarts: u32,
    /// Failures since it last ran steadily.
    failures: u32,
    last_failure: Option<String>,
    /// Some servers exit on anything before `initialize`, such as `server/discover`.
    died_of_discover: bool,
}

/// How long to wait after this many failures in a row.
pub fn back_off(failures: u32) -> Duration {
    (FIRST_BACK_OFF * (1 << failures.min(16))).min(LONGEST_BACK_OFF)
}

impl Lifecycle {
    /// It is due to be started at once.
    pub fn new() -> Self {
        Self {
            state: State::Down { restart_at: Some(SystemTime::UNIX_EPOCH) },
            restarts: 0,
            failures: 0,
            last_failure: None,
            died_of_discover: false,
        }
    }

    pub fn state(&self) -> State {
        self.state
    }

    pub fn restarts(&self) -> u32 {
        self.restarts
    }

    pub fn last_failure(&self) -> Option<&str> {
        self.last_failure.as_deref()
    }

    pub fn died_of_discover(&self) -> bool {
        self.died_of_discover
    }

    /// When to start it, or to give up on its handshake.
    pub fn deadline(&self) -> Option<SystemTime> {
        match self.state {
            State::Down { restart_at } => restart_at,
            State::Starting { handshake_since } => Some(handshake_since? + HANDSHAKE_TIMEOUT),
            State::Ready { .. } => None,
        }
    }

    /// Whether it is on its first start. Dying of `server/discover` does not count as one.
    pub fn is_first_start(&self) -> bool {
        match self.state {
            State::Starting { .. } => self.restarts <= u32::from(self.died_of_discover),
            State::Down { restart_at } => {
                restart_at.is_some() && self.died_of_discover && self.restarts == 0
            }
            State::Ready { .. } => false,
        }
    }

    pub fn start(&mut self) {
        self.state = State::Starting { handshake_since: None };
        self.restarts += u32::from(self.failures > 0);
    }

    pub fn begin_handshake(&mut self, now: SystemTime) {
        self.state = State::Starting { handshake_since: Some(now) };
    }

    pub fn become_ready(&mut self, now: SystemTime) {
        self.state = State::Ready { since: now };
    }

    /// Goes down without a failure.
    pub fn stop(&mut self, restart_at: Option<SystemTime>) {
        self.state = State::Down { restart_at };
    }

    /// Goes down, and returns how long it is until the next start.
    pub fn fail(&mut self, why: String, was_discovering: bool, now: SystemTime) -> Duration {
        if matches!(self.state, State::Ready { since } if since + STEADY <= now) {
            self.failures = 0;
        }
        let wait = back_off(self.failures);
        self.failures += 1;
        self.died_of_discover |= was_discovering;
        self.last_failure = Some(why);
        self.state = State::Down { restart_at: Some(now + wait) };
        wait
    }
}
