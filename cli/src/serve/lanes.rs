//! The running lanes: who may reach which, and how many there may be.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use callward::hosting::{self, ListRole};
use callward::{Guard, SessionOptions};
use callward_gateway::http::{Channel, Clients};
use callward_gateway::services::LiveDrift;
use hyper::StatusCode;
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use super::access::Principal;
use super::lane::{self, Control, Mailbox};
use super::rejection::Rejection;
use super::upstream::Backend;
use super::without_stalling;
use crate::log;
use crate::remote_hooks::RemoteHooks;

/// A lane for clients without a session holds nothing that cannot be had again.
const SHARED_IDLE: Duration = Duration::from_secs(600);
/// How long a session must have been idle to make room for a newcomer of its own principal, and
/// for anyone's. Many clients never end theirs.
const EVICTABLE_AFTER: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(60)];

pub struct Lanes {
    guard: Guard,
    drift: Arc<LiveDrift>,
    hooks: Option<RemoteHooks>,
    running: Mutex<HashMap<Key, Arc<Lane>>>,
    /// Each connection to a server holds a receiver.
    upstreams: watch::Sender<()>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Session(String),
    /// With the service's name.
    Shared(String, Principal),
}

pub struct Lane {
    pub backend: Arc<Backend>,
    pub mailbox: Mailbox,
    principal: Principal,
}

impl Lanes {
    pub fn new(guard: &Guard) -> Result<Self> {
        let hooks = RemoteHooks::start(guard.config())?;
        Ok(Self {
            guard: guard.clone(),
            drift: Arc::new(LiveDrift::new(guard)),
            hooks,
            running: Mutex::default(),
            upstreams: watch::Sender::new(()),
        })
    }

    /// To anyone else, a session looks like one that has ended.
    pub fn session(
        &self,
        id: &str,
        backend: &Arc<Backend>,
        principal: &Principal,
    ) -> Option<Arc<Lane>> {
        let lane = self.running.lock().get(&Key::Session(id.into())).cloned();
        lane.filter(|lane| Arc::ptr_eq(&lane.backend, backend) && lane.principal == *principal)
    }

    pub fn end_session(&self, id: &str) {
        self.running
            .lock()
            .remove(&Key::Session(id.into()))
            .inspect(|lane| lane.mailbox.tell(Control::Close));
    }

    pub fn begin_session(
        self: &Arc<Self>,
        backend: Arc<Backend>,
        principal: Principal,
    ) -> Result<(String, Arc<Lane>), Rejection> {
        let id = callward::random_hex::<16>()?;
        Ok((id.clone(), self.start(Key::Session(id), backend, principal)?))
    }

    /// The lane of all of this principal's requests without a session.
    pub fn shared(
        self: &Arc<Self>,
        backend: &Arc<Backend>,
        principal: &Principal,
    ) -> Result<Arc<Lane>, Rejection> {
        let key = Key::Shared(backend.name.clone(), principal.clone());
        let lane = self.running.lock().get(&key).filter(|lane| lane.serves(backend)).cloned();
        lane.map_or_else(|| self.start(key, backend.clone(), principal.clone()), Ok)
    }

    fn start(
        self: &Arc<Self>,
        key: Key,
        backend: Arc<Backend>,
        principal: Principal,
    ) -> Result<Arc<Lane>, Rejection> {
        without_stalling(backend.is_process(), || {
            let mut running = self.running.lock();
            if let Some(lane) = running.get(&key).filter(|lane| lane.serves(&backend)) {
                return Ok(lane.clone());
            }
            self.make_room(&mut running, &backend, &principal)?;
            let (mailbox, driving) = self.drive(&key, &backend, &principal)?;
            let lane = Arc::new(Lane { backend, mailbox, principal });
            running
                .insert(key.clone(), lane.clone())
                .inspect(|old| old.mailbox.tell(Control::Close));
            let (lanes, ours) = (self.clone(), lane.clone());
            tokio::spawn(async move {
                let _ = tokio::spawn(driving).await;
                let mut running = lanes.running.lock();
                if running.get(&key).is_some_and(|lane| Arc::ptr_eq(lane, &ours)) {
                    running.remove(&key);
                }
            });
            Ok(lane)
        })
    }

    fn drive(
        &self,
        key: &Key,
        backend: &Backend,
        principal: &Principal,
    ) -> Result<(Mailbox, impl Future<Output = ()> + use<>), Rejection> {
        let options = SessionOptions {
            principal: principal.as_deref().map(Into::into),
            given: backend.given.clone(),
            ..SessionOptions::named(&backend.name)
        };
        let session =
            hosting::session_with(&self.guard, options, ListRole::Service(self.drift.clone()))?;
        let (stop, stopped) = oneshot::channel();
        let upstream =
            backend.connect(&session, stopped, self.upstreams.subscribe()).map_err(|error| {
                log::line(&format!("{}: {error:#}", backend.name));
                Rejection::new(
                    StatusCode::BAD_GATEWAY,
                    "Callward cannot start the server; its log says why.",
                )
            })?;
        let session_idle = Duration::from_millis(self.guard.config().serve.session_idle_ms.into());
        let (clients, idle) = match key {
            Key::Session(_) => (Clients::One, session_idle),
            Key::Shared(..) => (Clients::Many, SHARED_IDLE.min(session_idle)),
        };
        let hooks = self.hooks.as_ref().map(RemoteHooks::for_another_session);
        let (mailbox, driving) =
            lane::new(Channel::new(&self.guard, session, clients), upstream, hooks, idle);
        Ok((mailbox, async move { drop((driving.await, stop)) }))
    }

    fn make_room(
        &self,
        running: &mut HashMap<Key, Arc<Lane>>,
        backend: &Backend,
        principal: &Principal,
    ) -> Result<(), Rejection> {
        let config = &self.guard.config().serve;
        let processes = || running.values().filter(|lane| lane.backend.is_process()).count();
        let needs_process = backend.is_process() && processes() >= config.max_processes;
        if !needs_process && running.len() < config.max_sessions {
            return Ok(());
        }
        let evictable = |(key, lane): (&Key, &Arc<Lane>)| -> Option<((bool, Instant), Key)> {
            let (since, is_anothers) = (lane.mailbox.idle_since()?, lane.principal != *principal);
            let will_do = since.elapsed() >= EVICTABLE_AFTER[usize::from(is_anothers)]
                && (lane.backend.is_process() || !needs_process);
            will_do.then(|| ((is_anothers, since), key.clone()))
        };
        let oldest = running.iter().filter_map(evictable).min_by_key(|(rank, _)| *rank);
        let evicted = oldest.and_then(|(_, key)| running.remove(&key)).ok_or_else(|| {
            let cap = if needs_process { "maxProcesses" } else { "maxSessions" };
            Rejection::for_now(format!("Callward has too many busy sessions; see `serve.{cap}`."))
        })?;
        evicted.mailbox.tell(Control::Close);
        Ok(())
    }

    pub fn tell(&self, is_meant: impl Fn(&Lane) -> bool, control: impl Fn() -> Control) {
        self.running
            .lock()
            .values()
            .filter(|lane| is_meant(lane))
            .for_each(|lane| lane.mailbox.tell(control()));
    }

    /// Ends every lane, and waits until the servers have been told or have ended.
    pub async fn close_all(&self) {
        self.tell(|_| true, || Control::Close);
        self.upstreams.closed().await;
    }
}

impl Lane {
    fn serves(&self, backend: &Arc<Backend>) -> bool {
        Arc::ptr_eq(&self.backend, backend) && !self.mailbox.is_closed()
    }
}
