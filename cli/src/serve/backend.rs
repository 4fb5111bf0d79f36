//! A service's server, and under which account each principal reaches it.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use callward::config::{Credentials, Server};
use callward::{Claims, Guard};
use hyper::StatusCode;
use parking_lot::Mutex;

use super::accounts::{Account, Exchange, Masked, OwnLogin, Stored};
use super::caller::{Caller, Principal};
use super::rejection::Rejection;
use super::upstream::{Route, Transport};
use crate::in_force::InForce;
use crate::log;
use crate::relay::Target;
use crate::remote::{Address, Http, private_url};
use crate::setup::expand;

pub struct Backend {
    name: Arc<str>,
    /// For a stored URL, an entry with only that.
    entry: Server,
    target: Target,
    guard: InForce,
    /// As the entry has it, for everyone who has nothing of their own.
    common: Arc<Route>,
    own: Mutex<HashMap<Owner, Arc<Route>>>,
}

/// A caller's principal and identity.
type Owner = (Principal, Arc<str>);

pub enum Reach {
    By(Arc<Route>),
    /// The principal has to log in first.
    AfterLogin,
}

impl Backend {
    pub fn new(
        in_force: &InForce,
        guard: &Guard,
        name: &str,
        entry: Server,
        target: Target,
    ) -> Self {
        let transport = match target.clone() {
            Target::Command(launch) => Transport::Command(launch),
            Target::Url(address) => Transport::Url(Http::new(guard, address).into()),
        };
        let common = Route { given: target.given(), transport, account: None }.into();
        Self {
            name: name.into(),
            entry,
            target,
            guard: in_force.clone(),
            common,
            own: Mutex::default(),
        }
    }

    /// The backend for a changed entry, if only who may reach the server has changed. Principals
    /// whose own part of the entry is the same keep their accounts.
    pub fn successor(&self, entry: &Server) -> Option<Self> {
        let server = |entry: &Server| Server {
            principals: Default::default(),
            claims: Default::default(),
            ..entry.clone()
        };
        if server(entry) != server(&self.entry) {
            return None;
        }
        let next = Self {
            name: self.name.clone(),
            entry: entry.clone(),
            target: self.target.clone(),
            guard: self.guard.clone(),
            common: self.common.clone(),
            own: Mutex::default(),
        };
        let mut kept = self.own.lock().clone();
        kept.retain(|(principal, _), _| next.is_same_for(self, principal));
        Some(Self { own: kept.into(), ..next })
    }

    /// Whether it leads `principal` to the same server, under the same account, as `other` does.
    pub fn is_same_for(&self, other: &Self, principal: &Principal) -> bool {
        Arc::ptr_eq(&self.common, &other.common)
            && self.entry.has_own_accounts() == other.entry.has_own_accounts()
            && self.credentials_of(principal) == other.credentials_of(principal)
    }

    /// The entry without what concerns only other principals.
    pub fn entry_for(&self, principal: &Principal) -> Server {
        let own = self.credentials_of(principal).map(|(name, own)| (name.clone(), own.clone()));
        Server {
            principals: own.into_iter().collect(),
            claims: Default::default(),
            ..self.entry.clone()
        }
    }

    fn credentials_of(&self, principal: &Principal) -> Option<(&String, &Credentials)> {
        let (all, name) = (&self.entry.principals, principal.as_deref().unwrap_or(callward::LOCAL));
        all.get_key_value(name).or_else(|| all.get_key_value("*"))
    }

    pub fn name(&self) -> &Arc<str> {
        &self.name
    }

    pub fn entry(&self) -> &Server {
        &self.entry
    }

    pub fn is_process(&self) -> bool {
        matches!(self.target, Target::Command(_))
    }

    pub fn is_offered_to(&self, claims: &Claims) -> bool {
        claims.meet(&self.entry.claims) == Some(true)
    }

    /// `revision` is the store's.
    pub fn reach(&self, caller: &Caller, revision: u64) -> Result<Reach, Rejection> {
        if !self.entry.has_own_accounts() && self.entry.tell_caller.is_none() {
            return Ok(Reach::By(self.common.clone()));
        }
        let route = self.own_route(caller)?;
        match (&route.account, caller.token()) {
            (Some(Account::Login(login)), _) if !login.exists(revision)? => {
                return Ok(Reach::AfterLogin);
            }
            (Some(Account::Exchange(exchange)), Some(token)) => exchange.set_subject(token),
            (Some(Account::Exchange(_)), None) => return Err(self.no_account()),
            _ => {}
        }
        Ok(Reach::By(route))
    }

    /// Where `principal` logs in, and where that login is kept. Nothing if the server has no logins.
    pub fn login_of(&self, principal: &str, identity: &str) -> Option<(Address, Stored)> {
        let Target::Url(mut address) = self.target.clone() else { return None };
        self.entry.login.as_ref()?;
        address.remove_authorization();
        let stored =
            Stored::new(&self.guard, principal, identity, &self.name, address.url().as_str());
        Some((address, stored))
    }

    fn own_route(&self, caller: &Caller) -> Result<Arc<Route>, Rejection> {
        let owner = (caller.principal.clone(), caller.identity.clone());
        let mut own = self.own.lock();
        if let Some(route) = own.get(&owner) {
            return Ok(route.clone());
        }
        let route = self.new_route(caller).map_err(|error| {
            log::line(&format!("{}: {error:#}", self.name));
            Rejection::new(
                StatusCode::BAD_GATEWAY,
                "Callward cannot reach the server; its log says why.",
            )
        })?;
        let route = Arc::new(route.ok_or_else(|| self.no_account())?);
        if own.len() == own.capacity() {
            own.retain(|_, route| Arc::strong_count(route) > 1);
        }
        own.insert(owner, route.clone());
        Ok(route)
    }

    /// Nothing if the caller has no account. Nobody falls back on the common one unasked.
    fn new_route(&self, caller: &Caller) -> Result<Option<Route>> {
        let (name, entry) = (caller.name(), &self.entry);
        let mut target = self.target.clone();
        let is_named = name != "*" && entry.principals.contains_key(name);
        let account = if is_named { None } else { self.new_account(caller) };
        let mut is_own = is_named || account.is_some();
        if let (Some(_), Target::Url(address)) = (&account, &mut target) {
            address.remove_authorization();
        } else if is_named {
            set_credentials(&mut target, &self.name, entry, name)?;
        } else if let Some(others) = entry.principals.get("*") {
            set_credentials(&mut target, &self.name, entry, "*")?;
            is_own = !others.headers.is_empty();
        } else if entry.has_own_accounts() {
            return Ok(None);
        }
        // The caller's name is no credential, so it is not among what is masked.
        let given = [self.common.given.clone(), target.given()].concat();
        if let Some(field) = &entry.tell_caller {
            set(&mut target, field, &escaped(name))?;
        }
        let transport = match (target, &self.common.transport) {
            (Target::Url(address), Transport::Url(http)) => {
                let mut http = http.with_address(address);
                if is_own {
                    http = http.with_own_tokens(account.as_ref().map(Account::tokens));
                }
                Transport::Url(http.into())
            }
            (Target::Command(launch), _) => Transport::Command(launch),
            (Target::Url(_), Transport::Command(_)) => return Ok(None),
        };
        Ok(Some(Route { given, transport, account }))
    }

    fn new_account(&self, caller: &Caller) -> Option<Account> {
        let masked = Masked::new(&self.guard, caller.name(), &self.name);
        if let Some((address, stored)) = self.login_of(caller.name(), &caller.identity) {
            return Some(Account::Login(
                OwnLogin::new(stored, address.url().clone(), masked).into(),
            ));
        }
        let Target::Url(address) = &self.target else { return None };
        let resource = format!("{}{}", address.origin(), address.url().path());
        let exchange =
            Exchange::new(self.entry.token_exchange.as_ref()?, resource, caller.token()?, masked);
        Some(Account::Exchange(exchange.into()))
    }

    fn no_account(&self) -> Rejection {
        let why = format!(
            "You have no account with the service `{}`. \
                Ask the gateway's administrator to add one.",
            self.name
        );
        Rejection::new(StatusCode::FORBIDDEN, why).because("no-account")
    }
}

/// Tests all that reaching one of the config's `servers` would use, for every principal.
pub fn check(name: &str, entry: &Server) -> Result<()> {
    let (target, place) = (Target::configured(name, entry)?, format!("servers.{name}"));
    for principal in entry.principals.keys() {
        set_credentials(&mut target.clone(), name, entry, principal)?;
    }
    if let Some(field) = &entry.tell_caller {
        set(&mut target.clone(), field, "").with_context(|| format!("{place}.tellCaller"))?;
    }
    let mut client = entry.login.as_ref().and_then(|login| login.client.as_ref());
    if let Some(exchange) = &entry.token_exchange {
        if let Some(url) = &exchange.token_url {
            private_url(url, &format!("{place}.tokenExchange.tokenUrl"))?;
        }
        client = Some(&exchange.client);
    }
    if let Some(secret) = client.and_then(|client| client.secret.as_ref()) {
        expand(secret, &format!("{place}: the client's secret"))?;
    }
    if let (Some(_), Target::Url(address)) = (&entry.login, &target) {
        private_url(address.url().as_str(), &format!("{place}.url"))?;
    }
    Ok(())
}

fn set_credentials(target: &mut Target, name: &str, entry: &Server, principal: &str) -> Result<()> {
    let Some(own) = entry.principals.get(principal) else { return Ok(()) };
    for (field, value) in own.headers.iter().chain(&own.env) {
        let place = format!("servers.{name}.principals.{principal}: {field}");
        set(target, field, &expand(value, &place)?).context(place)?;
    }
    Ok(())
}

/// Sets a header or a variable.
fn set(target: &mut Target, field: &str, value: &str) -> Result<()> {
    match target {
        Target::Url(address) => address.set_header(field, value)?,
        Target::Command(launch) => launch.set_variable(field, value),
    }
    Ok(())
}

/// `name` with `%`, spaces, controls and all outside ASCII percent-encoded, so that no two read alike.
fn escaped(name: &str) -> String {
    let mut text = String::new();
    for byte in name.bytes() {
        if byte.is_ascii_graphic() && byte != b'%' {
            text.push(byte.into());
        } else {
            text += &format!("%{byte:02X}");
        }
    }
    text
}
