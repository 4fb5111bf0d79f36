//! Who the client is, and how far its handshake has come.

use std::time::{Duration, SystemTime};

use callward_wire::json::{Json, Value};
use callward_wire::meta::{CAPABILITIES_KEY, CLIENT_KEY};
use callward_wire::revision::LEGACY;
use callward_wire::{ClientHello, Message, method, own_info};

/// How long one slow server may keep the client waiting for the others.
pub const SLOW_SERVER_TIMEOUT: Duration = Duration::from_millis(1800);
/// How many messages servers may send before the client has finished its handshake.
const MOST_EARLY_MESSAGES: usize = 256;

pub struct Client {
    is_modern: bool,
    hello: ClientHello,
    arrived: SystemTime,
    /// Whether it has been told anything that a change of a list would make stale.
    is_answered: bool,
    /// The messages that wait for it to finish its handshake. Absent once it has.
    early: Option<Vec<String>>,
}

impl Client {
    /// The client whose first request this is.
    pub fn new(request: &Message, now: SystemTime) -> Self {
        let is_handshake = request.method() == method::INITIALIZE;
        let is_modern = request.is_modern() && !is_handshake;
        let declared = |legacy, modern| {
            let value =
                if is_modern { request.field("_meta")?.get(modern) } else { request.field(legacy) };
            Some(value.filter(|value| value.is_object())?.one_line().into_owned())
        };
        let wanted = request.field("protocolVersion").and_then(Value::as_str);
        let known = LEGACY.into_iter().find(|known| wanted == Some(known));
        let hello = ClientHello {
            legacy_version: known.unwrap_or(LEGACY[0]),
            capabilities: declared("capabilities", CAPABILITIES_KEY).unwrap_or_else(|| "{}".into()),
            info: declared("clientInfo", CLIENT_KEY).unwrap_or_else(own_info),
            log_level: None,
        };
        let early = is_handshake.then(Vec::new);
        Self { is_modern, hello, arrived: now, is_answered: false, early }
    }

    pub fn is_modern(&self) -> bool {
        self.is_modern
    }

    pub fn hello(&self) -> &ClientHello {
        &self.hello
    }

    pub fn has_capability(&self, name: &str) -> bool {
        Json::parse(&*self.hello.capabilities).is_ok_and(|all| all.root().get(name).is_some())
    }

    /// A modern client declares its capabilities anew in each request.
    pub fn update_capabilities(&mut self, request: &Message) {
        if self.is_modern
            && let Some(declared) = request.modern_capabilities().filter(|all| all.is_object())
        {
            self.hello.capabilities = declared.one_line().into_owned();
        }
    }

    pub fn set_log_level(&mut self, level: Value) {
        self.hello.log_level = Some(level.raw().into());
    }

    /// Until when it is kept waiting for servers on their first start.
    pub fn start_deadline(&self) -> SystemTime {
        self.arrived + SLOW_SERVER_TIMEOUT
    }

    pub fn is_answered(&self) -> bool {
        self.is_answered
    }

    pub fn mark_answered(&mut self) {
        self.is_answered = true;
    }

    /// Gives a request or notification back if it can be sent now, and otherwise keeps it.
    pub fn hold_until_ready(&mut self, text: String) -> Option<String> {
        let Some(early) = &mut self.early else { return Some(text) };
        if early.len() < MOST_EARLY_MESSAGES {
            early.push(text);
        }
        None
    }

    /// Ends the handshake if it has been answered, and returns the messages that waited for that.
    pub fn finish_handshake(&mut self) -> Vec<String> {
        if self.is_answered { self.early.take().unwrap_or_default() } else { Vec::new() }
    }
}
