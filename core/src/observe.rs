//! What became of each request, for metrics and traces. It holds no argument, result or secret.
//!
//! Nothing is noted until a host asks for it. The guard then keeps observations until they are taken.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use crate::{Kind, Verdict};

const MOST_KEPT: usize = 100_000;

/// What has happened since the observations were last taken.
#[derive(Default)]
pub struct Observations {
    /// The requests that have ended.
    pub requests: Vec<Request>,
    /// The server, kind and rule of each finding.
    pub findings: Vec<(String, Kind, Cow<'static, str>)>,
    /// How many came while too many were waiting to be taken.
    pub lost: u64,
}

/// A client's request, from its arrival until its answer left.
#[derive(Debug, Clone)]
pub struct Request {
    /// The user's name for the server.
    pub server: String,
    /// Its method, or `_OTHER` for one that the protocol lacks.
    pub method: &'static str,
    /// Masked and printable, as are the next three. Only a tool that the server lists is named.
    pub tool: Option<String>,
    /// The prompt that it asks for.
    pub prompt: Option<String>,
    /// Its JSON-RPC id.
    pub id: String,
    /// The revision of the protocol that it names.
    pub revision: Option<String>,
    /// `Dropped` if it was cancelled, and `Held` if the client was sent to ask a person.
    pub verdict: Verdict,
    /// The rule that refused it.
    pub rule: Option<String>,
    /// How it failed, if it did.
    pub failure: Option<Failure>,
    /// Whether the server answered, if it was asked and we waited to see.
    pub was_answered: Option<bool>,
    /// When it arrived.
    pub started: SystemTime,
    /// How long it took until its answer left.
    pub duration: Duration,
    /// The part of that which the server did not take: inspection, hooks and waiting for a person.
    pub added: Duration,
    /// Its place in a trace, if it is sampled.
    pub span: Option<Span>,
}

/// How a request failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    /// A JSON-RPC error.
    Code(i32),
    /// A result with `isError`.
    Tool,
}

/// A request's place in a trace that is sampled.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span {
    /// The trace's id.
    pub trace: u128,
    /// The span's own id.
    pub id: u64,
    /// The id of the caller's span.
    pub parent: Option<u64>,
}

impl Span {
    /// `caller` is a W3C `traceparent`. One that cannot be read counts as none.
    pub(crate) fn begin(caller: Option<&str>, ratio: f64) -> Option<Self> {
        let read = |caller: &str| {
            let mut fields = caller.split('-');
            let mut next = |digits| {
                let is_hex = |field: &&str| {
                    field.len() == digits && field.bytes().all(|b| b.is_ascii_hexdigit())
                };
                u128::from_str_radix(fields.next().filter(is_hex)?, 16).ok()
            };
            let (version, trace, parent, flags) = (next(2)?, next(32)?, next(16)?, next(2)?);
            (version != 0xff && trace != 0 && parent != 0).then_some((
                trace,
                Some(parent as u64),
                flags & 1 == 1,
            ))
        };
        let (trace, parent, is_sampled) = caller
            .and_then(read)
            .unwrap_or_else(|| (fastrand::u128(1..), None, fastrand::f64() < ratio));
        is_sampled.then(|| Self { trace, id: fastrand::u64(1..), parent })
    }

    /// What makes the server's span a child of this one.
    pub(crate) fn traceparent(self) -> String {
        format!("00-{:032x}-{:016x}-01", self.trace, self.id)
    }
}

/// Any other method is reported as `_OTHER`, so that no peer can invent labels.
pub(crate) fn known_method(method: &str) -> &'static str {
    crate::wire::method::CLIENT_REQUESTS
        .into_iter()
        .find(|known| *known == method)
        .unwrap_or("_OTHER")
}

#[derive(Clone, Default)]
pub(crate) struct Observer(Arc<Mutex<Observations>>);

impl Observer {
    pub fn take(&self) -> Observations {
        std::mem::take(&mut self.0.lock())
    }

    pub fn note(&self, add: impl FnOnce(&mut Observations)) {
        let mut kept = self.0.lock();
        if kept.requests.len() + kept.findings.len() < MOST_KEPT {
            add(&mut kept);
        } else {
            kept.lost += 1;
        }
    }
}
