//! Calls that await a person. Whichever way the person is asked, the call has a row in the
//! store, so that a terminal can always answer. A yes is bound to a digest of the principal,
//! the tool and the exact arguments; it is used once, and expires.

pub(crate) mod prompt;
pub(crate) mod rounds;

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::guard::Shared;
use crate::store::{Expiring, Row, millis};
use crate::{Error, Guard};

/// How a monitor's record of a call that needs a person begins its reason.
pub(crate) const WOULD_ASK: &str = "it would have needed approval";
/// By server and digest. About 256 calls of one server may wait; the oldest go first.
const APPROVALS: Expiring<Approval> = Expiring::new("approvals", 256, 64 << 20);
/// How many times `approval.timeoutMs` a terminal may take to answer.
const PATIENCE: i64 = 5;

/// A call that a person is asked about. Every text in it is masked and printable.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HeldCall {
    pub id: String,
    pub server: String,
    pub principal: String,
    /// A tool's or prompt's name, or a resource's URI.
    pub name: String,
    pub rule: String,
    pub reason: String,
    /// A line for each argument, with any shortening marked.
    pub arguments: String,
    /// Whether [`Decision::Connection`] is among the choices.
    pub can_remember: bool,
    /// Milliseconds since 1970, by the store's clock.
    pub asked_at: i64,
    pub expires_at: i64,
    #[serde(skip)]
    pub(crate) digest: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Once,
    /// This tool, until the connection ends.
    Connection,
    No,
}

impl Decision {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Once => "once",
            Self::Connection => "connection",
            Self::No => "no",
        }
    }

    pub(crate) fn parse(word: &str) -> Option<Self> {
        [Self::Once, Self::Connection, Self::No].into_iter().find(|known| known.as_str() == word)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Approval {
    call: HeldCall,
    decision: Option<Decision>,
    /// How many milliseconds an answer lasts.
    valid_for: i64,
}

fn key(server: &str, digest: &str) -> String {
    format!("{server}/{digest}")
}

impl Shared {
    /// Takes a terminal's answer to this call if there is one, and else leaves the call waiting.
    /// `call` gets the id and times of its row.
    pub(crate) fn seek_approval(
        &self,
        call: &mut HeldCall,
        now: SystemTime,
    ) -> Result<Option<Decision>, Error> {
        let (now, valid_for) =
            (millis(self.store.time(now)?), i64::from(self.config.approval.timeout_ms));
        (call.id, call.asked_at) = (crate::random_hex::<4>()?, now);
        call.expires_at = now + valid_for * PATIENCE;
        let (key, mut put) = (key(&call.server, &call.digest), 0.0);
        let Approval { call: stored, decision, .. } = self.store.transact(|rows| {
            let approval = Approval { call: call.clone(), decision: None, valid_for };
            let mut row = Row::new(approval, call.expires_at);
            if let Some(Row { value: old, order, .. }) = APPROVALS.get(rows, &key, now)? {
                match old.decision {
                    // The reasons may have grown since, by an injection for one.
                    None => {
                        let new = &mut row.value.call;
                        (new.id, new.asked_at, row.order) = (old.call.id, old.call.asked_at, order);
                    }
                    // A no stands until it expires, so that trying again does not ask again.
                    Some(Decision::No) => return Ok(old),
                    Some(_) => return APPROVALS.remove(rows, &key).map(|()| old),
                }
            }
            put = APPROVALS.put(rows, &key, &row)?;
            Ok(row.value)
        })?;
        (call.id, call.asked_at) = (stored.id, stored.asked_at);
        APPROVALS.sweep(&self.store, put, now).map(|()| decision)
    }

    /// Takes a terminal's answer to a waiting call. With `is_settled`, the person has said yes
    /// elsewhere, and the call stops waiting either way.
    pub(crate) fn take_decision(
        &self,
        server: &str,
        (id, digest): (&str, &str),
        is_settled: bool,
        now: SystemTime,
    ) -> Result<Option<Decision>, Error> {
        let (key, now) = (key(server, digest), millis(self.store.time(now)?));
        self.store.transact(|rows| {
            let row = APPROVALS.get(rows, &key, now)?.filter(|row| row.value.call.id == id);
            let Some(Approval { decision, .. }) = row.map(|row| row.value) else { return Ok(None) };
            if decision.map_or(is_settled, |decision| decision != Decision::No) {
                APPROVALS.remove(rows, &key)?;
            }
            Ok(decision)
        })
    }
}

impl Guard {
    /// The calls that await a person, oldest first.
    pub fn held_calls(&self, now: SystemTime) -> Result<Vec<HeldCall>, Error> {
        let waiting = self.approvals(now)?.filter(|approval| approval.decision.is_none());
        Ok(waiting.map(|approval| approval.call).collect())
    }

    /// The call of this id, if it can still be answered.
    pub fn held_call(&self, id: &str, now: SystemTime) -> Result<Option<HeldCall>, Error> {
        Ok(self.approvals(now)?.map(|approval| approval.call).find(|call| call.id == id))
    }

    fn approvals(&self, now: SystemTime) -> Result<impl Iterator<Item = Approval>, Error> {
        let store = &self.0.store;
        let mut rows = APPROVALS.all(store, millis(store.time(now)?))?;
        rows.sort_by_key(|(_, row)| (row.value.call.asked_at, row.order));
        Ok(rows.into_iter().map(|(key, Row { mut value, .. })| {
            value.call.digest = key.rsplit('/').next().unwrap_or_default().into();
            value
        }))
    }

    /// Answers exactly the call that was shown. Guards that hold it go on at once; otherwise a yes
    /// lets the same call through when it is tried again.
    pub fn decide(
        &self,
        call: &HeldCall,
        decision: Decision,
        now: SystemTime,
    ) -> Result<(), Error> {
        if decision == Decision::Connection && !call.can_remember {
            return Err(Error::Usage(format!("call {} can only be approved once", call.id)));
        }
        let store = &self.0.store;
        store.audit.check()?;
        let (key, time) = (key(&call.server, &call.digest), millis(store.time(now)?));
        store.transact(|rows| {
            let gone =
                || Error::Usage(format!("call {} has expired or has been answered", call.id));
            let row = APPROVALS.get(rows, &key, time)?.filter(|row| row.value.call.id == call.id);
            let mut row = row.ok_or_else(gone)?;
            row.expires = time + row.value.valid_for;
            (row.value.decision, row.value.call.expires_at) = (Some(decision), row.expires);
            rows.count_change();
            APPROVALS.put(rows, &key, &row)
        })?;
        let written = store.audit.write(now, |record| {
            let record = record.text("event", "approval_answered").text("server", &call.server);
            let record = record.text("principal", &call.principal).text("tool", &call.name);
            record.text("approval", &call.id).text("outcome", decision.as_str())
        });
        written.map(drop)
    }
}
