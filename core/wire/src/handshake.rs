//! The client's side of the handshake: finds out which era a server speaks, and what it offers.
//!
//! It sends nothing itself. Its user sends the requests that it makes, and hands it the answers.

use crate::json::{Json, Object, Value};
use crate::meta::{CAPABILITIES_KEY, CLIENT_KEY, LOG_LEVEL_KEY, VERSION_KEY};
use crate::revision::{LEGACY, MODERN};
use crate::{Message, MessageKind, method, notification};

/// The two ways to begin: `initialize`, or `server/discover`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Era {
    Legacy,
    Modern,
}

/// What a client says about itself. Its objects are JSON text.
pub struct ClientHello {
    /// The revision to ask for in `initialize`.
    pub legacy_version: &'static str,
    pub capabilities: String,
    pub info: String,
    /// The least severe log messages that it wants, as a JSON string.
    pub log_level: Option<String>,
}

impl ClientHello {
    /// Callward's own, with these capabilities.
    pub fn own(capabilities: String) -> Self {
        Self { legacy_version: LEGACY[0], capabilities, info: own_info(), log_level: None }
    }

    /// The `_meta` of this client's requests in the modern era.
    pub fn modern_meta(&self) -> String {
        Object::new()
            .text(VERSION_KEY, MODERN)
            .raw(CAPABILITIES_KEY, &self.capabilities)
            .raw(CLIENT_KEY, &self.info)
            .maybe_raw(LOG_LEVEL_KEY, self.log_level.as_deref())
            .finish()
    }

    /// The method and `params` of the request that begins `era`.
    pub fn opening(&self, era: Era) -> (&'static str, String) {
        match era {
            Era::Modern => {
                (method::DISCOVER, Object::new().raw("_meta", &self.modern_meta()).finish())
            }
            Era::Legacy => {
                let params = Object::new()
                    .text("protocolVersion", self.legacy_version)
                    .raw("capabilities", &self.capabilities)
                    .raw("clientInfo", &self.info);
                (method::INITIALIZE, params.finish())
            }
        }
    }
}

/// Callward's name and version, as `clientInfo` and `serverInfo` hold them.
pub fn own_info() -> String {
    Object::new().text("name", "callward").text("version", env!("CARGO_PKG_VERSION")).finish()
}

/// What a server said about itself when it accepted a client.
pub struct ServerHello {
    era: Era,
    result: Json<'static>,
}

impl ServerHello {
    /// Nothing unless `answer` accepts the request that begins `era`.
    pub fn of(era: Era, answer: &Message) -> Option<Self> {
        let result = answer.body().filter(|_| answer.kind() == MessageKind::Result)?;
        let mut versions = result.get("supportedVersions").into_iter().flat_map(Value::elements);
        if era == Era::Modern && !versions.any(|version| version.as_str() == Some(MODERN)) {
            return None;
        }
        Some(Self { era, result: Json::parse(result.raw().to_owned()).ok()? })
    }

    /// As [`ServerHello::of`], for an answer that has not been parsed.
    pub fn in_bytes(era: Era, answer: &[u8]) -> Option<Self> {
        let answer = answer.strip_prefix("\u{feff}".as_bytes()).unwrap_or(answer);
        crate::summary::messages(answer).iter().find_map(|answer| Self::of(era, answer))
    }

    pub fn era(&self) -> Era {
        self.era
    }

    /// The revision that was agreed on. In the legacy era this is text that the server wrote.
    pub fn version(&self) -> Option<&str> {
        match self.era {
            Era::Modern => Some(MODERN),
            Era::Legacy => self.result.root().text_of("protocolVersion"),
        }
    }

    /// The capability at `path`, unless it is absent, `null` or `false`.
    pub fn capability(&self, path: &[&str]) -> Option<Value<'_>> {
        let found = self.result.root().get("capabilities")?.at(path)?;
        (!found.is_null() && found.as_bool() != Some(false)).then_some(found)
    }

    pub fn instructions(&self) -> Option<&str> {
        self.result.root().text_of("instructions").filter(|text| !text.is_empty())
    }

    /// The notification with which the client ends the handshake, if the era has one.
    pub fn acknowledgement(&self) -> Option<String> {
        (self.era == Era::Legacy).then(|| notification(method::INITIALIZED, None))
    }
}

/// Tries one era, and the other if the server turns that down. Both may be tried at once.
#[derive(Default)]
pub struct Handshake {
    tried: Vec<Era>,
    unanswered: usize,
    /// A modern answer, kept while the server may yet accept the `initialize` that followed it.
    discovered: Option<ServerHello>,
}

/// What to do after an answer.
pub enum HandshakeStep {
    /// Send its [acknowledgement](ServerHello::acknowledgement).
    Accepted(ServerHello),
    /// Call [`Handshake::begin`] with this era.
    Try(Era),
    /// The other era's answer is still to come.
    Wait,
    /// The server has turned down both eras.
    Rejected,
}

impl Handshake {
    /// The method and `params` of the request to send.
    pub fn begin(&mut self, era: Era, client: &ClientHello) -> (&'static str, String) {
        self.tried.push(era);
        self.unanswered += 1;
        client.opening(era)
    }

    /// The era that was tried first.
    pub fn first_era(&self) -> Option<Era> {
        self.tried.first().copied()
    }

    /// Takes the answer to the request of `era`. Unless it goes on, the handshake is then as new.
    pub fn answered(&mut self, era: Era, answer: &Message) -> HandshakeStep {
        self.unanswered = self.unanswered.saturating_sub(1);
        if let Some(hello) = ServerHello::of(era, answer) {
            // A server that has accepted `initialize` stays in that era.
            if era == Era::Legacy {
                *self = Self::default();
                return HandshakeStep::Accepted(hello);
            }
            self.discovered = Some(hello);
        }
        if self.unanswered > 0 {
            return HandshakeStep::Wait;
        }
        let untried = [Era::Modern, Era::Legacy].into_iter().find(|era| !self.tried.contains(era));
        let step = match (self.discovered.take(), untried) {
            (None, Some(era)) => return HandshakeStep::Try(era),
            (Some(hello), _) => HandshakeStep::Accepted(hello),
            (None, None) => HandshakeStep::Rejected,
        };
        *self = Self::default();
        step
    }
}
