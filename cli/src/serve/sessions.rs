//! The running sessions: who may reach which, and how many there may be.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use callward::config::Serve;
use callward::{Claims, SessionOptions, hosting};
use callward_gateway::http::{Channel, Clients};
use hyper::StatusCode;
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use super::backend::Backend;
use super::blocking::without_stalling;
use super::caller::{Caller, Principal};
use super::eviction::{self, Candidate};
use super::mailbox::{Control, Mailbox};
use super::rejection::Rejection;
use super::settings::Settings;
use super::upstream::Route;
use super::view::View;
use super::{aggregate, task};
use crate::log;

/// The shared session of clients that have none of their own holds nothing that cannot be had again.
const SHARED_IDLE: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Sessions {
    running: Mutex<HashMap<Key, Arc<RunningSession>>>,
    /// Each connection to a server holds a receiver.
    upstreams: watch::Sender<()>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    WithId(String),
    /// With the service's name, unless it is for all services.
    Shared(Option<Arc<str>>, Principal, Claims),
}

/// Whom a session is for, and what it leads to.
pub struct Wanted<'a> {
    pub settings: &'a Settings,
    pub view: &'a View,
    /// Absent for all services as one.
    pub service: Option<&'a (Arc<Backend>, Arc<Route>)>,
}

pub struct RunningSession {
    /// Absent if it is for all services.
    pub backend: Option<Arc<Backend>>,
    pub mailbox: Mailbox,
    /// Who began it.
    pub caller: Arc<Caller>,
    /// How many it needed at its start.
    processes: usize,
    /// Held so that the principal's later requests get the same account.
    _route: Option<Arc<Route>>,
}

impl Wanted<'_> {
    fn backend(&self) -> Option<&Arc<Backend>> {
        self.service.map(|(backend, _)| backend)
    }

    fn processes(&self) -> usize {
        match self.backend() {
            Some(backend) => backend.is_process().into(),
            None => self.view.offered().filter(|backend| backend.is_process()).count(),
        }
    }
}

impl Sessions {
    /// To anyone else, a session looks like one that has ended.
    pub fn get(
        &self,
        id: &str,
        backend: Option<&Arc<Backend>>,
        principal: &Principal,
    ) -> Option<Arc<RunningSession>> {
        let session = self.running.lock().get(&Key::WithId(id.into())).cloned();
        session.filter(|session| session.serves(backend) && session.caller.principal == *principal)
    }

    pub fn end(&self, id: &str) {
        if let Some(session) = self.running.lock().remove(&Key::WithId(id.into())) {
            session.mailbox.tell(Control::Close);
        }
    }

    pub fn begin(
        self: &Arc<Self>,
        wanted: &Wanted,
    ) -> Result<(String, Arc<RunningSession>), Rejection> {
        let id = format!("{}{}", wanted.settings.session_prefix, hosting::random_hex::<16>()?);
        Ok((id.clone(), self.start(Key::WithId(id), wanted)?))
    }

    /// The one session for all of this principal's requests that name none.
    pub fn shared(self: &Arc<Self>, wanted: &Wanted) -> Result<Arc<RunningSession>, Rejection> {
        let (View { caller, claims, .. }, backend) = (wanted.view, wanted.backend());
        let name = backend.map(|backend| backend.name().clone());
        let key = Key::Shared(name, caller.principal.clone(), claims.clone());
        let session =
            self.running.lock().get(&key).filter(|session| session.serves(backend)).cloned();
        session.map_or_else(|| self.start(key, wanted), Ok)
    }

    fn start(
        self: &Arc<Self>,
        key: Key,
        wanted: &Wanted,
    ) -> Result<Arc<RunningSession>, Rejection> {
        let (processes, caller) = (wanted.processes(), wanted.view.caller.clone());
        // It may wait for the store, so it is made before the lock is taken.
        let gateway = match wanted.service {
            Some(_) => None,
            None => {
                let (follower, views) = watch::channel(wanted.view.clone());
                Some((aggregate::Unstarted::new(views, self.upstreams.subscribe())?, follower))
            }
        };
        without_stalling(processes > 0, || {
            let mut running = self.running.lock();
            if let Some(session) =
                running.get(&key).filter(|session| session.serves(wanted.backend()))
            {
                return Ok(session.clone());
            }
            make_room(&mut running, &wanted.settings.serve, &caller.principal, processes)?;
            let (mailbox, driving) = self.connect(&key, wanted, gateway)?;
            let (backend, _route) = wanted.service.cloned().unzip();
            let session = Arc::new(RunningSession { backend, mailbox, caller, processes, _route });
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
        Wanted { settings, view, service }: &Wanted,
        gateway: Option<(aggregate::Unstarted, watch::Sender<View>)>,
    ) -> Result<(Mailbox, impl Future<Output = ()> + use<>), Rejection> {
        let (rules, (stop, stopped)) = (&view.services.rules, oneshot::channel());
        let session_idle = Duration::from_millis(settings.serve.session_idle_ms.into());
        let (clients, idle) = match key {
            Key::WithId(_) => (Clients::One, session_idle),
            Key::Shared(..) => (Clients::Many, SHARED_IDLE.min(session_idle)),
        };
        let options = SessionOptions {
            principal: view.caller.principal.as_deref().map(Into::into),
            claims: view.claims.clone(),
            given: service.map(|(_, route)| route.given.clone()).unwrap_or_default(),
            ..SessionOptions::named(service.map_or("callward", |(backend, _)| backend.name()))
        };
        let session = hosting::session_with(&rules.guard, options, rules.role.clone())?;
        let cannot_start = || {
            Rejection::new(
                StatusCode::BAD_GATEWAY,
                "Callward cannot start the server; its log says why.",
            )
        };
        let (channel, upstream, follower) = match service {
            Some((backend, route)) => {
                let limit = rules.guard.config().limits.max_message_bytes;
                let upstream = route.connect(&session, limit, stopped, self.upstreams.subscribe());
                let upstream = upstream.map_err(|error| {
                    log::line(&format!("{}: {error:#}", backend.name()));
                    cannot_start()
                })?;
                (Channel::new(&rules.guard, session, clients), upstream, None)
            }
            None => {
                let (gateway, follower) = gateway.ok_or_else(cannot_start)?;
                (
                    Channel::for_gateway(&rules.guard, session, clients),
                    gateway.start(),
                    Some(follower),
                )
            }
        };
        let (mailbox, driving) = task::new(channel, upstream, (*view).clone(), follower, idle);
        Ok((mailbox, async move { drop((driving.await, stop)) }))
    }

    /// Tells each session what `control` gives for it.
    pub fn tell(&self, control: impl Fn(&RunningSession) -> Option<Control>) {
        for session in self.running.lock().values() {
            if let Some(control) = control(session) {
                session.mailbox.tell(control);
            }
        }
    }

    /// Ends every session, and waits until the servers have been told or have ended.
    pub async fn close_all(&self) {
        self.tell(|_| Some(Control::Close));
        self.upstreams.closed().await;
    }
}

fn make_room(
    running: &mut HashMap<Key, Arc<RunningSession>>,
    config: &Serve,
    newcomer: &Principal,
    processes: usize,
) -> Result<(), Rejection> {
    loop {
        let started = || running.values().map(|session| session.processes).sum::<usize>();
        let needs_process = processes > 0 && started() + processes > config.max_processes;
        if !needs_process && running.len() < config.max_sessions {
            return Ok(());
        }
        let mut candidates = Vec::new();
        for (key, session) in running.iter().filter(|(_, it)| it.processes > 0 || !needs_process) {
            let (principal, idle_since) = (&session.caller.principal, session.mailbox.idle_since());
            candidates.push(Candidate { key, principal, idle_since });
        }
        let chosen =
            eviction::choose(candidates, newcomer).filter(|_| processes <= config.max_processes);
        let Some(evicted) = chosen.cloned().and_then(|key| running.remove(&key)) else {
            let cap = if needs_process { "maxProcesses" } else { "maxSessions" };
            let why = format!(
                "Callward has too many busy sessions. Try again shortly; \
                    the limit is `serve.{cap}` in its config."
            );
            return Err(Rejection::temporary(why).because("sessions"));
        };
        evicted.mailbox.tell(Control::Close);
    }
}

impl RunningSession {
    fn serves(&self, backend: Option<&Arc<Backend>>) -> bool {
        let is_same = match (&self.backend, backend) {
            (Some(ours), Some(theirs)) => {
                Arc::ptr_eq(ours, theirs) || ours.is_same_for(theirs, &self.caller.principal)
            }
            (ours, theirs) => ours.is_none() && theirs.is_none(),
        };
        is_same && !self.mailbox.is_closed()
    }
}
