//! The running sessions: who may reach which, and how many there may be.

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
use super::blocking::without_stalling;
use super::rejection::Rejection;
use super::task::{self, Control, Mailbox};
use super::upstream::Backend;
use crate::log;
use crate::remote_hooks::RemoteHooks;

/// The shared session of clients that have none of their own holds nothing that cannot be had again.
const SHARED_IDLE: Duration = Duration::from_secs(600);
/// How long a session must have been idle to make room for a newcomer of its own principal, and
/// for anyone's. Many clients never end theirs.
const EVICTABLE_AFTER: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(60)];

pub struct Sessions {
    guard: Guard,
    drift: Arc<LiveDrift>,
    hooks: Option<RemoteHooks>,
    running: Mutex<HashMap<Key, Arc<RunningSession>>>,
    /// Each connection to a server holds a receiver.
    upstreams: watch::Sender<()>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    WithId(String),
    /// With the service's name.
    Shared(String, Principal),
}

pub struct RunningSession {
    pub backend: Arc<Backend>,
    pub mailbox: Mailbox,
    principal: Principal,
}

impl Sessions {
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
    pub fn get(
        &self,
        id: &str,
        backend: &Arc<Backend>,
        principal: &Principal,
    ) -> Option<Arc<RunningSession>> {
        let session = self.running.lock().get(&Key::WithId(id.into())).cloned();
        session.filter(|session| {
            Arc::ptr_eq(&session.backend, backend) && session.principal == *principal
        })
    }

    pub fn end(&self, id: &str) {
        if let Some(session) = self.running.lock().remove(&Key::WithId(id.into())) {
            session.mailbox.tell(Control::Close);
        }
    }

    pub fn begin(
        self: &Arc<Self>,
        backend: Arc<Backend>,
        principal: Principal,
    ) -> Result<(String, Arc<RunningSession>), Rejection> {
        let id = callward::hosting::random_hex::<16>()?;
        Ok((id.clone(), self.start(Key::WithId(id), backend, principal)?))
    }

    /// The one session for all of this principal's requests that name none.
    pub fn shared(
        self: &Arc<Self>,
        backend: &Arc<Backend>,
        principal: &Principal,
    ) -> Result<Arc<RunningSession>, Rejection> {
        let key = Key::Shared(backend.name.clone(), principal.clone());
        let session =
            self.running.lock().get(&key).filter(|session| session.serves(backend)).cloned();
        session.map_or_else(|| self.start(key, backend.clone(), principal.clone()), Ok)
    }

    fn start(
        self: &Arc<Self>,
        key: Key,
        backend: Arc<Backend>,
        principal: Principal,
    ) -> Result<Arc<RunningSession>, Rejection> {
        without_stalling(backend.is_process(), || {
            let mut running = self.running.lock();
            if let Some(session) = running.get(&key).filter(|session| session.serves(&backend)) {
                return Ok(session.clone());
            }
            self.make_room(&mut running, &backend, &principal)?;
            let (mailbox, driving) = self.connect(&key, &backend, &principal)?;
            let session = Arc::new(RunningSession { backend, mailbox, principal });
            if let Some(old) = running.insert(key.clone(), session.clone()) {
                old.mailbox.tell(Control::Close);
            }
            let (sessions, ours) = (self.clone(), session.clone());
            tokio::spawn(async move {
                let _ = tokio::spawn(driving).await;
                let mut running = sessions.running.lock();
                if running.get(&key).is_some_and(|session| Arc::ptr_eq(session, &ours)) {
                    running.remove(&key);
                }
            });
            Ok(session)
        })
    }

    fn connect(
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
            Key::WithId(_) => (Clients::One, session_idle),
            Key::Shared(..) => (Clients::Many, SHARED_IDLE.min(session_idle)),
        };
        let hooks = self.hooks.as_ref().map(RemoteHooks::for_another_session);
        let (mailbox, driving) =
            task::new(Channel::new(&self.guard, session, clients), upstream, hooks, idle);
        Ok((mailbox, async move { drop((driving.await, stop)) }))
    }

    fn make_room(
        &self,
        running: &mut HashMap<Key, Arc<RunningSession>>,
        backend: &Backend,
        principal: &Principal,
    ) -> Result<(), Rejection> {
        let config = &self.guard.config().serve;
        let processes = || running.values().filter(|session| session.backend.is_process()).count();
        let needs_process = backend.is_process() && processes() >= config.max_processes;
        if !needs_process && running.len() < config.max_sessions {
            return Ok(());
        }
        let evictable =
            |(key, session): (&Key, &Arc<RunningSession>)| -> Option<((bool, Instant), Key)> {
                let (since, is_anothers) =
                    (session.mailbox.idle_since()?, session.principal != *principal);
                let will_do = since.elapsed() >= EVICTABLE_AFTER[usize::from(is_anothers)]
                    && (session.backend.is_process() || !needs_process);
                will_do.then(|| ((is_anothers, since), key.clone()))
            };
        let oldest = running.iter().filter_map(evictable).min_by_key(|(rank, _)| *rank);
        let evicted = oldest.and_then(|(_, key)| running.remove(&key)).ok_or_else(|| {
            let cap = if needs_process { "maxProcesses" } else { "maxSessions" };
            Rejection::temporary(format!("Callward has too many busy sessions; see `serve.{cap}`."))
        })?;
        evicted.mailbox.tell(Control::Close);
        Ok(())
    }

    pub fn tell(&self, is_meant: impl Fn(&RunningSession) -> bool, control: impl Fn() -> Control) {
        for session in self.running.lock().values().filter(|session| is_meant(session)) {
            session.mailbox.tell(control());
        }
    }

    /// Ends every session, and waits until the servers have been told or have ended.
    pub async fn close_all(&self) {
        self.tell(|_| true, || Control::Close);
        self.upstreams.closed().await;
    }
}

impl RunningSession {
    fn serves(&self, backend: &Arc<Backend>) -> bool {
        Arc::ptr_eq(&self.backend, backend) && !self.mailbox.is_closed()
    }
}
