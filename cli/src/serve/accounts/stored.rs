//! One principal's login to one server, in the store that replicas share. It is sealed under
//! `vault.key` and bound to its row, so it opens for no other principal, server or URL.
//!
//! It is also bound to the principal's API key or issuer. Under another it does not open, but stays
//! until a new login replaces it, so putting a mistyped key right brings it back.

use std::time::{Duration, SystemTime};

use callward::hosting::{self, Rows, millis};
use callward::{Error, Guard};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::in_force::InForce;
use crate::remote::Login;
use crate::remote::oauth::Flow;
use crate::serve::blocking::without_stalling;

const VERSION: u64 = 1;
const LOGINS: &str = "principal-logins";
/// The login that each principal began last, until it is finished.
const FLOWS: &str = "principal-login-flows";
/// How long one replica has to refresh a token before another may.
const CLAIM_LASTS: Duration = Duration::from_secs(30);

pub struct Stored {
    guard: InForce,
    key: String,
    identity: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    version: u64,
    sealed: String,
    /// Until when a replica is refreshing it, in milliseconds by the store's clock.
    claimed_until: i64,
}

pub enum Claim {
    /// The caller is to refresh it, and then call [`Stored::finish_refresh`].
    Granted(Login),
    /// Another is refreshing it.
    Taken,
    /// It has been refreshed, replaced or removed meanwhile.
    Needless(Option<Login>),
}

impl Stored {
    pub fn new(guard: &InForce, principal: &str, identity: &str, server: &str, url: &str) -> Self {
        let key = hex::encode(Sha256::digest(json!([principal, server, url]).to_string()));
        Self { guard: guard.clone(), key, identity: identity.into() }
    }

    pub fn read(&self) -> Result<Option<Login>, Error> {
        self.transact(|table| Ok(table.get(LOGINS)?.map(|(login, _)| login)))
    }

    /// Replaces the login, and returns the one before.
    pub fn replace(&self, login: Option<&Login>) -> Result<Option<Login>, Error> {
        self.transact(|table| {
            let before = table.get(LOGINS)?.map(|(login, _)| login);
            table.set(LOGINS, login, 0)?;
            table.rows.count_change();
            Ok(before)
        })
    }

    /// A refresh token may be good only once, so only one replica may replace the token `stale`.
    pub fn claim_refresh(&self, stale: &str) -> Result<Claim, Error> {
        let guard = self.guard.get();
        let now = without_stalling(true, || hosting::store_time(&guard, SystemTime::now()))?;
        self.transact(|table| match table.get::<Login>(LOGINS)? {
            Some((login, claimed_until)) if has_token(&login, stale) => {
                if claimed_until > millis(now) {
                    return Ok(Claim::Taken);
                }
                table.set(LOGINS, Some(&login), millis(now + CLAIM_LASTS))?;
                Ok(Claim::Granted(login))
            }
            other => Ok(Claim::Needless(other.map(|(login, _)| login))),
        })
    }

    /// Stores what follows the token `stale`, unless the principal has logged in or out meanwhile.
    pub fn finish_refresh(&self, stale: &str, next: Option<&Login>) -> Result<(), Error> {
        self.transact(|table| {
            if table.get(LOGINS)?.is_some_and(|(login, _)| has_token(&login, stale)) {
                table.set(LOGINS, next, 0)?;
                if next.is_none() {
                    table.rows.count_change();
                }
            }
            Ok(())
        })
    }

    pub fn keep_flow(&self, flow: &Flow) -> Result<(), Error> {
        self.transact(|table| table.set(FLOWS, Some(flow), 0))
    }

    /// It can be taken once.
    pub fn take_flow(&self, state: &str) -> Result<Option<Flow>, Error> {
        self.transact(|table| {
            let flow = table.get::<Flow>(FLOWS)?.map(|(flow, _)| flow);
            let flow = flow.filter(|flow| flow.state() == state);
            if flow.is_some() {
                table.rows.remove(FLOWS, table.key)?;
            }
            Ok(flow)
        })
    }

    fn transact<T>(&self, work: impl Fn(&mut Sealed) -> Result<T, Error>) -> Result<T, Error> {
        let (guard, key, identity) = (&self.guard.get(), &*self.key, &*self.identity);
        without_stalling(true, || {
            hosting::transact(guard, |rows| work(&mut Sealed { guard, key, identity, rows }))
        })
    }
}

fn has_token(login: &Login, token: &str) -> bool {
    login.access_token().is_some_and(|own| own == token)
}

/// The rows of one key, in one transaction.
struct Sealed<'a> {
    guard: &'a Guard,
    key: &'a str,
    identity: &'a str,
    rows: &'a mut dyn Rows,
}

impl Sealed<'_> {
    /// With its `claimed_until`. What no key of the config opens is as good as gone.
    fn get<T: DeserializeOwned>(&mut self, table: &str) -> Result<Option<(T, i64)>, Error> {
        let Some(text) = self.rows.get(table, self.key)? else { return Ok(None) };
        let row: Row = serde_json::from_str(&text).map_err(|_| unusable("it is damaged"))?;
        if row.version != VERSION {
            return Err(unusable("it has the format of another version of Callward"));
        }
        let Some(plain) = hosting::unseal(self.guard, &self.purpose(table), &row.sealed) else {
            return Ok(None);
        };
        let value = serde_json::from_slice(&plain).map_err(|_| unusable("it is damaged"))?;
        Ok(Some((value, row.claimed_until)))
    }

    fn set(
        &mut self,
        table: &str,
        value: Option<&impl Serialize>,
        claimed_until: i64,
    ) -> Result<(), Error> {
        let Some(value) = value else { return self.rows.remove(table, self.key) };
        let plain = serde_json::to_vec(value).map_err(|_| unusable("it cannot be written"))?;
        let sealed = hosting::seal(self.guard, &self.purpose(table), &plain)?;
        self.rows.put(
            table,
            self.key,
            &json!(Row { version: VERSION, sealed, claimed_until }).to_string(),
        )
    }

    fn purpose(&self, table: &str) -> String {
        format!("{table} {VERSION} {} {}", self.key, self.identity)
    }
}

/// The parser's own messages quote values.
fn unusable(problem: &str) -> Error {
    Error::State(format!("cannot use a user's stored login: {problem}"))
}
