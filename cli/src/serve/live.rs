//! The settings and services that are in force, and what a change of either does to sessions.

use std::sync::Arc;
use std::thread::Thread;

use anyhow::Result;
use callward::{Config, Error, hosting};
use callward_gateway::services::add_configured;
use parking_lot::{Mutex, RwLock};

use super::blocking::without_stalling;
use super::mailbox::Control;
use super::services::Services;
use super::sessions::{RunningSession, Sessions};
use super::settings::{Settings, Site};
use super::view::View;
use crate::in_force::InForce;
use crate::{drift, log};

pub struct Live {
    site: Site,
    sessions: Arc<Sessions>,
    settings: RwLock<Arc<Settings>>,
    services: RwLock<Arc<Services>>,
    guard: InForce,
    /// Held while either is replaced.
    changing: Mutex<()>,
    /// The thread that runs the checks that are due.
    checks: Thread,
}

impl Live {
    pub fn start(settings: Settings, site: Site) -> Result<Self> {
        let guard = InForce::new(&settings.rules.guard);
        add_configured(&settings.rules.guard)?;
        let services = Services::load(settings.rules.clone(), &guard, None)?;
        Ok(Self {
            site,
            sessions: Arc::default(),
            settings: Arc::new(settings).into(),
            services: Arc::new(services).into(),
            checks: drift::start(guard.clone()),
            guard,
            changing: Mutex::default(),
        })
    }

    pub fn site(&self) -> &Site {
        &self.site
    }

    pub fn sessions(&self) -> &Arc<Sessions> {
        &self.sessions
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.settings.read().clone()
    }

    /// As they were when the store was last asked.
    pub fn known_services(&self) -> Arc<Services> {
        self.services.read().clone()
    }

    /// As they are now, whichever process has changed them.
    pub fn services(&self) -> Result<Arc<Services>, Error> {
        let is_current = |services: &Services| {
            let guard = services.guard();
            let revision = without_stalling(guard.is_state_remote(), || hosting::revision(guard))?;
            Ok::<_, Error>(revision == services.revision)
        };
        let known = self.known_services();
        if is_current(&known)? {
            return Ok(known);
        }
        without_stalling(true, || {
            let _changing = self.changing.lock();
            let known = self.known_services();
            if !is_current(&known)? {
                self.publish(Services::load(known.rules.clone(), &self.guard, Some(&known))?);
            }
            Ok(self.known_services())
        })
    }

    /// Puts all of `config` in force, or nothing of it.
    pub fn reload(&self, config: Config) -> Result<()> {
        let old = self.settings();
        let new = Arc::new(old.successor(config, &self.site)?);
        let guard = &new.rules.guard;
        if !Arc::ptr_eq(&old.rules, &new.rules) {
            guard.check_state()?;
            add_configured(guard)?;
            let _changing = self.changing.lock();
            let services =
                Services::load(new.rules.clone(), &self.guard, Some(&self.known_services()))?;
            self.guard.set(guard);
            self.publish(services);
        }
        *self.settings.write() = new.clone();
        self.sessions
            .tell(|session| (!new.access.still_admits(&session.caller)).then_some(Control::Close));
        if let Some(collector) = &self.site.collector {
            collector.follow(guard);
        }
        log::set_format(guard.config().log_format);
        for key in old.unapplied(&new) {
            log::line(&format!("the change to `{key}` takes effect only after a restart"));
        }
        Ok(())
    }

    fn publish(&self, services: Services) {
        let new = Arc::new(services);
        let old = std::mem::replace(&mut *self.services.write(), new.clone());
        let has_other_rules = !Arc::ptr_eq(&old.rules, &new.rules);
        self.sessions.tell(|session| end_of(session, &old, &new));
        self.sessions.tell(|session| {
            (has_other_rules || session.backend.is_none()).then(|| Control::Follow(new.clone()))
        });
        if new.has_new_check(&old) {
            self.checks.unpark();
        }
    }
}

/// What ends of a session whose service has gone, moved or been disabled, or whose account has changed.
fn end_of(session: &RunningSession, old: &Services, new: &Arc<Services>) -> Option<Control> {
    let (backend, caller) = (session.backend.as_ref()?, &session.caller);
    let name = backend.name();
    let Some(now) = new.backend(name).filter(|now| now.is_same_for(backend, &caller.principal))
    else {
        return Some(Control::Close);
    };
    // Its streams would go on, though each new request is turned away.
    let is_shut_out = now.entry().claims != backend.entry().claims
        && !now.is_offered_to(&View::new(new.clone(), caller.clone()).claims);
    (is_shut_out || (old.is_enabled(name) && !new.is_enabled(name))).then_some(Control::EndStreams)
}
