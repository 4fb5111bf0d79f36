//! The session that the revisions with a handshake have, and how to get another when it is lost.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use callward_gateway::http::Carried;
use indexmap::IndexMap;
use parking_lot::Mutex;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::spawn;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::connection::Connection;
use super::failure::Failure;
use super::http::Backoff;
use super::message::{self, member, parsed};
use super::requests::Outgoing;

pub const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub const INITIALIZED: &str = "notifications/initialized";
const OWN_TIMEOUT: Duration = Duration::from_secs(30);
/// A session that lasted this long does not count towards the back-off.
const STEADY: Duration = Duration::from_secs(30);
/// What is remembered of a client's subscriptions.
const MOST_SETTINGS: usize = 1000;
const LONGEST_SETTING: usize = 8192;

/// One session with the server.
#[derive(Default)]
pub struct Route {
    /// Where messages go in the older HTTP+SSE transport.
    pub endpoint: Option<Url>,
    pub session: OnceLock<HeaderValue>,
    pub is_listening: AtomicBool,
    version: OnceLock<HeaderValue>,
    is_lost: watch::Sender<bool>,
}

#[derive(Default)]
pub struct Legacy {
    route: Mutex<Arc<Route>>,
    handshake: Mutex<Option<Arc<Handshake>>>,
    /// The requests whose effect lasts as long as a session: a method and its `params`.
    settings: Mutex<IndexMap<String, (String, String)>>,
    /// Held during a renewal, with the end and the reason of the last one that failed.
    renewing: tokio::sync::Mutex<Option<(Instant, Failure)>>,
}

struct Handshake {
    params: String,
    version: Option<HeaderValue>,
    capabilities: Value,
}

impl Route {
    pub fn to(endpoint: Url) -> Self {
        Self { endpoint: Some(endpoint), ..Self::default() }
    }

    pub fn headers(&self) -> HeaderMap {
        let headers = [(SESSION_ID, self.session.get()), (VERSION, self.version.get())];
        headers.into_iter().filter_map(|(name, value)| Some((name, value?.clone()))).collect()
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

impl Legacy {
    pub fn current(&self) -> Arc<Route> {
        self.route.lock().clone()
    }

    fn replace(&self, route: &Arc<Route>) {
        std::mem::replace(&mut *self.route.lock(), route.clone()).lose();
    }

    pub fn has_shaken_hands(&self) -> bool {
        self.handshake.lock().is_some()
    }

    /// Takes note of the server's `result` for the client's `initialize`.
    pub fn accept(&self, params: String, result: &RawValue) {
        let version = version(result).inspect(|it| _ = self.current().version.set(it.clone()));
        let capabilities = member(result, "capabilities").and_then(parsed).unwrap_or_default();
        *self.handshake.lock() = Some(Arc::new(Handshake { params, version, capabilities }));
    }

    pub fn remember(&self, outgoing: &Outgoing) {
        let method = outgoing.method.as_str();
        if !matches!(method, "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe") {
            return;
        }
        let envelopes = message::envelopes(&outgoing.text);
        let Some(params) = envelopes.first().and_then(|envelope| envelope.params) else { return };
        let key = member(params, "uri").and_then(parsed::<String>).unwrap_or_default();
        let mut settings = self.settings.lock();
        settings.swap_remove(&key);
        if method != "resources/unsubscribe"
            && settings.len() < MOST_SETTINGS
            && params.get().len() <= LONGEST_SETTING
        {
            settings.insert(key, (method.into(), params.get().into()));
        }
    }
}

fn version(result: &RawValue) -> Option<HeaderValue> {
    parsed::<String>(member(result, "protocolVersion")?)?.try_into().ok()
}

impl Connection {
    /// Sends the client's `initialize`. A server that turns it away may have the older transport.
    pub async fn greet(self: &Arc<Self>, initialize: &Outgoing) -> Result<(), Failure> {
        self.legacy.handshake.lock().take();
        self.legacy.settings.lock().clear();
        let route = Arc::default();
        self.legacy.replace(&route);
        match self.post(&route, initialize).await {
            Err(failure) if failure.is_one_of(&[400, 404, 405]) => {
                let route = self.open_older().await?.ok_or(failure)?;
                self.legacy.replace(&route);
                self.post(&route, initialize).await
            }
            outcome => outcome,
        }
    }

    /// Whether `failure` came of the session being gone. The specification has 404 for that, but
    /// many servers send 400, and both have other meanings, so a ping has to meet the same fate.
    pub async fn has_expired(&self, route: &Route, failure: &Failure) -> bool {
        let is_unknown = |failure: &Failure| failure.is_one_of(&[400, 404]);
        if !is_unknown(failure) || (route.session.get().is_none() && route.endpoint.is_none()) {
            return false;
        }
        if !route.is_lost() && self.ask(route, "ping", "{}").await.is_err_and(|it| is_unknown(&it))
        {
            route.lose();
        }
        route.is_lost()
    }

    /// The session, after a new handshake if it was lost.
    pub async fn route(self: &Arc<Self>) -> Result<Arc<Route>, Failure> {
        if !self.legacy.current().is_lost() {
            return Ok(self.legacy.current());
        }
        // In a task of its own, so that cancelling one request does not leave it half done.
        let (this, asked) = (self.clone(), Instant::now());
        let renewal = spawn(async move {
            let mut last_failure = this.legacy.renewing.lock().await;
            match &*last_failure {
                _ if !this.legacy.current().is_lost() => Ok(this.legacy.current()),
                Some((ended, failure)) if *ended > asked => Err(failure.clone()),
                _ => this.renew().await.inspect_err(|failure| {
                    *last_failure = Some((Instant::now(), failure.clone()));
                }),
            }
        });
        renewal.await.unwrap_or_else(|_| Err(Failure::new("the connection is ending.")))
    }

    /// Renews a lost session without waiting for a request, so that notifications go on arriving.
    pub async fn keep_session(self: Arc<Self>) {
        let mut backoff = Backoff::default();
        loop {
            let (route, since) = (self.legacy.current(), Instant::now());
            route.lost().await;
            if since.elapsed() > STEADY {
                backoff = Backoff::default();
            }
            if self.legacy.current().is_lost() {
                sleep(backoff.next()).await;
                let _ = self.route().await;
            }
        }
    }

    async fn renew(self: &Arc<Self>) -> Result<Arc<Route>, Failure> {
        let lost = self.legacy.current();
        let handshake = self.legacy.handshake.lock().clone();
        let Some(handshake) = handshake else {
            self.legacy.replace(&Arc::default());
            return Ok(self.legacy.current());
        };
        let gone = || Failure::new("its event stream ended, and it offers no new one.");
        let route = match lost.endpoint {
            Some(_) => self.open_older().await?.ok_or_else(gone)?,
            None => Arc::default(),
        };
        self.repeat(&handshake, &route).await.inspect_err(|_| route.lose())?;
        // The client may have made a handshake of its own meanwhile.
        if !Arc::ptr_eq(&lost, &self.legacy.current()) {
            route.lose();
            return Ok(self.legacy.current());
        }
        self.legacy.replace(&route);
        self.listen(&route);
        // It may be a new release. This also has the session check its tools against their pins.
        for list in ["tools", "prompts", "resources"] {
            if handshake.capabilities[list]["listChanged"] == true {
                self.deliver(
                    notification(&format!("notifications/{list}/list_changed")).into(),
                    Carried::default(),
                )
                .await;
            }
        }
        Ok(route)
    }

    /// Brings a new session to where the client believes the old one is.
    async fn repeat(&self, handshake: &Handshake, route: &Route) -> Result<(), Failure> {
        let answer = self.ask(route, "initialize", &handshake.params).await?;
        let result = message::envelopes(&answer).first().and_then(|envelope| envelope.result);
        if result.is_none_or(|result| version(result) != handshake.version) {
            let why = "its session expired, and it offers no new one in the same revision. \
                       Ask the user to reconnect.";
            return Err(Failure::new(why));
        }
        handshake.version.iter().for_each(|version| _ = route.version.set(version.clone()));
        self.attend(route, &self.requests.open(notification(INITIALIZED).into())).await?;
        let settings = self.legacy.settings.lock().clone();
        for (method, params) in settings.values() {
            self.ask(route, method, params).await?;
        }
        Ok(())
    }

    async fn ask(&self, route: &Route, method: &str, params: &str) -> Result<Vec<u8>, Failure> {
        let (outgoing, mut answer) = self.requests.own(method, params);
        self.attend(route, &outgoing).await?;
        answer.try_recv().map_err(|_| Failure::new(format!("it did not answer `{method}`.")))
    }

    async fn attend(&self, route: &Route, outgoing: &Outgoing) -> Result<(), Failure> {
        let late = |_| Failure::new(format!("it did not answer `{}` in time.", outgoing.method));
        timeout(OWN_TIMEOUT, self.post(route, outgoing)).await.map_err(late)?
    }
}

fn notification(method: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","method":"{method}"}}"#)
}
