//! The session that the revisions with a handshake have, and what it takes to begin it again.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use callward_wire::json::Json;
use callward_wire::{ServerHello, Summary, method};
use indexmap::IndexMap;
use parking_lot::Mutex;
use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use tokio::sync::watch;

use super::failure::Failure;

pub const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
/// What is remembered of a client's subscriptions.
const MOST_SETTINGS: usize = 1000;
const LONGEST_SETTING: usize = 8192;

/// One session with the server.
#[derive(Default)]
pub struct Session {
    /// Where messages go in the older HTTP+SSE transport.
    pub endpoint: Option<Url>,
    pub id: OnceLock<HeaderValue>,
    pub is_listening: AtomicBool,
    version: OnceLock<HeaderValue>,
    is_lost: watch::Sender<bool>,
}

/// The current session, and what the client has set up in it.
#[derive(Default)]
pub struct Sessions {
    /// What requests of the modern era are sent in. It never gets an id.
    pub none: Session,
    current: Mutex<Arc<Session>>,
    agreement: Mutex<Option<Arc<Agreement>>>,
    /// The requests whose effect lasts as long as a session, by their URI: a method and its `params`.
    settings: Mutex<IndexMap<String, (String, String)>>,
    /// Held during a renewal, with the end and the reason of the last one that failed.
    pub renewing: tokio::sync::Mutex<Option<(Instant, Failure)>>,
}

/// The client's handshake.
pub struct Agreement {
    /// Of its `initialize`.
    pub params: String,
    pub server: ServerHello,
}

impl Session {
    pub fn to(endpoint: Url) -> Self {
        Self { endpoint: Some(endpoint), ..Self::default() }
    }

    pub fn headers(&self) -> impl Iterator<Item = (HeaderName, HeaderValue)> {
        let headers = [(SESSION_ID, self.id.get()), (VERSION, self.version.get())];
        headers.into_iter().filter_map(|(name, value)| Some((name, value?.clone())))
    }

    /// Has its requests name the revision that the server agreed to.
    pub fn set_version(&self, server: &ServerHello) {
        if let Some(version) = server.version().and_then(|version| version.try_into().ok()) {
            let _ = self.version.set(version);
        }
    }

    pub fn lose(&self) {
        self.is_lost.send_replace(true);
    }

    pub fn is_lost(&self) -> bool {
        *self.is_lost.borrow()
    }

    pub async fn lost(&self) {
        let _ = self.is_lost.subscribe().wait_for(|is_lost| *is_lost).await;
    }
}

impl Sessions {
    pub fn current(&self) -> Arc<Session> {
        self.current.lock().clone()
    }

    pub fn replace(&self, session: &Arc<Session>) {
        std::mem::replace(&mut *self.current.lock(), session.clone()).lose();
    }

    /// Forgets what the client had set up, since it begins anew.
    pub fn reset(&self) {
        self.agreement.lock().take();
        self.settings.lock().clear();
    }

    /// Nothing before the server has accepted the client's `initialize`.
    pub fn agreement(&self) -> Option<Arc<Agreement>> {
        self.agreement.lock().clone()
    }

    pub fn agree(&self, agreement: Agreement) {
        self.current().set_version(&agreement.server);
        *self.agreement.lock() = Some(agreement.into());
    }

    /// Each is a method and its `params`.
    pub fn settings(&self) -> Vec<(String, String)> {
        self.settings.lock().values().cloned().collect()
    }

    /// Takes note of a message of the client's, if it sets a log level or a subscription.
    pub fn remember(&self, Summary { method, lasting_params, .. }: &Summary) {
        let Some(params) = lasting_params.as_ref().filter(|_| method != method::INITIALIZE) else {
            return;
        };
        let Ok(json) = Json::parse(params.as_str()) else { return };
        let uri = json.root().text_of("uri").unwrap_or_default();
        let mut settings = self.settings.lock();
        settings.swap_remove(uri);
        if method != method::RESOURCES_UNSUBSCRIBE
            && settings.len() < MOST_SETTINGS
            && params.len() <= LONGEST_SETTING
        {
            settings.insert(uri.into(), (method.clone(), params.clone()));
        }
    }
}
