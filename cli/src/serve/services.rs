//! The services at one moment, with the rules that they are served under.

use std::sync::Arc;

use callward::config::Server;
use callward::{Error, Guard, hosting};
use callward_gateway::services::{self, Service};
use hyper::StatusCode;
use indexmap::IndexMap;

use super::backend::Backend;
use super::rejection::Rejection;
use super::rules::Rules;
use crate::in_force::InForce;
use crate::relay::Target;
use crate::remote::Address;

pub struct Services {
    pub rules: Arc<Rules>,
    /// Greater in those that were loaded later.
    pub number: u64,
    /// The store's, from just before they were read.
    pub revision: u64,
    by_name: IndexMap<String, (Service, Arc<Backend>)>,
}

impl Services {
    /// A service whose server is as in `previous` keeps its backend, and so its sessions.
    pub fn load(
        rules: Arc<Rules>,
        in_force: &InForce,
        previous: Option<&Self>,
    ) -> Result<Self, Error> {
        let revision = hosting::revision(&rules.guard)?;
        // A backend words its errors for local or for remote users.
        let is_remote = |guard: &Guard| guard.config().refusals.is_for_remote_users;
        let reusable = previous.filter(|it| is_remote(it.guard()) == is_remote(&rules.guard));
        let mut by_name = IndexMap::new();
        for service in services::list(&rules.guard)? {
            let Some(entry) = entry_of(&service, &rules.guard) else { continue };
            let before = reusable.and_then(|previous| previous.by_name.get(&service.name));
            let before = before.filter(|(old, _)| old.id == service.id).map(|(_, backend)| backend);
            let kept = match before {
                Some(backend) if *backend.entry() == entry => Some(backend.clone()),
                Some(backend) => backend.successor(&entry).map(Arc::new),
                None => None,
            };
            let new = || {
                let target = match &service.upstream_url {
                    Some(url) => Address::literal(url, &service.name).map(Target::Url),
                    None => Target::configured(&service.name, &entry),
                };
                Some(
                    Backend::new(in_force, &rules.guard, &service.name, entry, target.ok()?).into(),
                )
            };
            let Some(backend) = kept.or_else(new) else { continue };
            by_name.insert(service.name.clone(), (service, backend));
        }
        let number = previous.map_or(0, |previous| previous.number + 1);
        Ok(Self { rules, number, revision, by_name })
    }

    pub fn guard(&self) -> &Guard {
        &self.rules.guard
    }

    pub fn backend(&self, name: &str) -> Option<&Arc<Backend>> {
        self.by_name.get(name).map(|(_, backend)| backend)
    }

    pub fn is_enabled(&self, name: &str) -> bool {
        self.by_name.get(name).is_some_and(|(service, _)| service.enabled)
    }

    pub fn check_enabled(&self, name: &str) -> Result<(), Rejection> {
        if self.is_enabled(name) {
            return Ok(());
        }
        let why = format!(
            "The service `{name}` is disabled, perhaps because its tools have changed. \
             An administrator can review and enable it."
        );
        Err(Rejection::new(StatusCode::FORBIDDEN, why).because("disabled"))
    }

    pub fn enabled(&self) -> impl Iterator<Item = &Arc<Backend>> {
        self.by_name.values().filter(|(service, _)| service.enabled).map(|(_, backend)| backend)
    }

    /// Whether a check is due that was not in `previous`.
    pub fn has_new_check(&self, previous: &Self) -> bool {
        let is_new = |name: &String| !previous.by_name.contains_key(name);
        self.by_name.iter().any(|(name, (service, _))| service.wants_check() || is_new(name))
    }
}

/// All that says how its server is reached.
fn entry_of(service: &Service, guard: &Guard) -> Option<Server> {
    let entry = match &service.upstream_url {
        Some(url) => Server { url: Some(url.clone()), ..Server::default() },
        None => guard.config().servers.get(&service.name)?.clone(),
    };
    Some(Server { check_frequency_minutes: None, ..entry })
}
