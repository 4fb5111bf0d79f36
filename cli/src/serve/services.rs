//! The stored services as the gateway uses them, kept current.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use callward::{Error, Guard};
use callward_gateway::services::{self, Service};
use hyper::StatusCode;
use parking_lot::RwLock;

use super::blocking::without_stalling;
use super::rejection::Rejection;
use super::sessions::Sessions;
use super::task::Control;
use super::upstream::Backend;
use crate::relay::Target;
use crate::remote::Address;

pub struct Services {
    guard: Guard,
    sessions: Arc<Sessions>,
    known: RwLock<Known>,
}

#[derive(Default)]
struct Known {
    revision: Option<u64>,
    /// Without a backend if the config no longer has its server.
    by_name: HashMap<String, (Service, Option<Arc<Backend>>)>,
}

impl Services {
    pub fn new(guard: &Guard, sessions: Arc<Sessions>) -> Result<Self> {
        for (name, server) in &guard.config().servers {
            Target::configured(name, server)?;
        }
        services::add_configured(guard)?;
        let services = Self { guard: guard.clone(), sessions, known: RwLock::default() };
        services.follow_changes()?;
        Ok(services)
    }

    pub fn backend(&self, name: &str, even_if_disabled: bool) -> Result<Arc<Backend>, Rejection> {
        self.follow_changes()?;
        match self.known.read().by_name.get(name) {
            Some((service, Some(backend))) if service.enabled || even_if_disabled => {
                Ok(backend.clone())
            }
            Some((_, Some(_))) => {
                let why = format!(
                    "The service `{name}` is disabled, perhaps because its definitions have changed. \
                     An administrator can review and enable it."
                );
                Err(Rejection::new(StatusCode::FORBIDDEN, why))
            }
            _ => Err(Rejection::new(StatusCode::NOT_FOUND, "Callward has no such service.")),
        }
    }

    pub fn follow_changes(&self) -> Result<(), Error> {
        let revision = Some(without_stalling(self.guard.is_state_remote(), || {
            callward::hosting::revision(&self.guard)
        })?);
        if self.known.read().revision == revision {
            return Ok(());
        }
        without_stalling(true, || {
            let mut known = self.known.write();
            if known.revision != revision {
                let services = services::list(&self.guard)?;
                self.replace(&mut known.by_name, services);
                known.revision = revision;
            }
            Ok(())
        })
    }

    fn replace(
        &self,
        by_name: &mut HashMap<String, (Service, Option<Arc<Backend>>)>,
        services: Vec<Service>,
    ) {
        let mut old = std::mem::take(by_name);
        for service in services {
            let is_same = old
                .get(&service.name)
                .is_some_and(|(it, _)| it.upstream_url == service.upstream_url);
            let backend = match is_same.then(|| old.remove(&service.name)).flatten() {
                Some((before, backend)) => {
                    if before.enabled && !service.enabled {
                        self.sessions.tell(
                            |session| session.backend.name == service.name,
                            || Control::EndStreams,
                        );
                    }
                    backend
                }
                None => self.connect(&service).map(Arc::new),
            };
            by_name.insert(service.name.clone(), (service, backend));
        }
        for gone in old.into_values().filter_map(|(_, backend)| backend) {
            self.sessions.tell(|session| Arc::ptr_eq(&session.backend, &gone), || Control::Close);
        }
    }

    fn connect(&self, Service { name, upstream_url, .. }: &Service) -> Option<Backend> {
        let target = match upstream_url {
            Some(url) => Target::Url(Address::literal(url, name).ok()?),
            None => Target::configured(name, self.guard.config().servers.get(name)?).ok()?,
        };
        Some(Backend::new(&self.guard, name, target))
    }
}
