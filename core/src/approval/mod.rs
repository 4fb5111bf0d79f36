//! Calls that await a person. Whichever way the person is asked, the call has a row in the
//! database, so that a terminal can always answer. A yes is bound to a digest of the principal,
//! the tool and the exact arguments; it is used once, and expires.

pub(crate) mod prompt;
pub(crate) mod rounds;

use std::time::{Duration, SystemTime};

use rusqlite::{OptionalExtension, Row, params};
use serde::Serialize;

use crate::guard::Shared;
use crate::store::millis;
use crate::{Error, Guard};

/// How a monitor's record of a call that needs a person begins its reason.
pub(crate) const WOULD_ASK: &str = "it would have needed approval";
/// How many calls of one server may wait; the oldest go first.
const MOST_WAITING: u32 = 256;
/// How many times `approval.timeoutMs` a terminal may take to answer.
const PATIENCE: u32 = 5;

/// A call that a person is asked about. Every text in it is masked and printable.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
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
    /// Milliseconds since 1970.
    pub asked_at: i64,
    pub expires_at: i64,
    #[serde(skip)]
    pub(crate) digest: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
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

const COLUMNS: &str = "id, server, principal, name, rule, reason, arguments, can_remember, asked_at, expires_at, digest";

fn held_call(row: &Row) -> rusqlite::Result<HeldCall> {
    Ok(HeldCall {
        id: row.get(0)?,
        server: row.get(1)?,
        principal: row.get(2)?,
        name: row.get(3)?,
        rule: row.get(4)?,
        reason: row.get(5)?,
        arguments: row.get(6)?,
        can_remember: row.get(7)?,
        asked_at: row.get(8)?,
        expires_at: row.get(9)?,
        digest: row.get(10)?,
    })
}

impl Shared {
    /// Takes a terminal's answer to this call if there is one, and else leaves the call waiting.
    /// `call` gets the id and times of its row.
    pub(crate) fn seek_approval(
        &self,
        call: &mut HeldCall,
        now: SystemTime,
    ) -> Result<Option<Decision>, Error> {
        let timeout = Duration::from_millis(self.config.approval.timeout_ms.into());
        (call.id, call.asked_at) = (hex::encode(crate::random::<4>()?), millis(now));
        call.expires_at = millis(now + timeout * PATIENCE);
        self.store.database.transact(|db| {
            db.execute("DELETE FROM approvals WHERE expires_at <= ?", [millis(now)])?;
            let query = "SELECT id, asked_at, status FROM approvals WHERE digest = ?";
            let row = db.query_row(query, [&call.digest], |row| Ok((row.get(0)?, row.get(1)?, row.get::<_, String>(2)?)));
            if let Some((id, asked_at, status)) = row.optional()? {
                (call.id, call.asked_at) = (id, asked_at);
                match Decision::parse(&status) {
                    // The reasons may have grown since, by an injection for one.
                    None => db.execute(
                        "UPDATE approvals SET expires_at = ?, rule = ?, reason = ?, can_remember = ? WHERE id = ?",
                        params![call.expires_at, call.rule, call.reason, call.can_remember, call.id],
                    )?,
                    // A no stands until it expires, so that trying again does not ask again.
                    Some(Decision::No) => 0,
                    Some(_) => db.execute("DELETE FROM approvals WHERE id = ?", [&call.id])?,
                };
                return Ok(Decision::parse(&status));
            }
            let HeldCall { id, server, principal, name, rule, reason, arguments, can_remember, asked_at, expires_at, digest } = &*call;
            db.execute(
                &format!("INSERT INTO approvals ({COLUMNS}, valid_for, status) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'waiting')"),
                params![id, server, principal, name, rule, reason, arguments, can_remember, asked_at, expires_at, digest, timeout.as_millis() as i64],
            )?;
            let oldest = "DELETE FROM approvals WHERE rowid IN
                (SELECT rowid FROM approvals WHERE server = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)";
            db.execute(oldest, params![server, MOST_WAITING]).map(|_| None)
        })
    }

    /// Takes a terminal's answer to a waiting call. With `is_settled`, the person has said yes
    /// elsewhere, and the call stops waiting either way.
    pub(crate) fn take_decision(
        &self,
        id: &str,
        is_settled: bool,
        now: SystemTime,
    ) -> Result<Option<Decision>, Error> {
        self.store.database.transact(|db| {
            let query = "SELECT status FROM approvals WHERE id = ? AND expires_at > ?";
            let status = db
                .query_row(query, params![id, millis(now)], |row| row.get::<_, String>(0))
                .optional()?;
            let decision = status.as_deref().and_then(Decision::parse);
            if decision.map_or(is_settled, |decision| decision != Decision::No) {
                db.execute("DELETE FROM approvals WHERE id = ?", [id])?;
            }
            Ok(decision)
        })
    }
}

impl Guard {
    /// The calls that await a person, oldest first.
    pub fn held_calls(&self, now: SystemTime) -> Result<Vec<HeldCall>, Error> {
        self.calls_where("status = 'waiting' AND ?2 IS NULL", None, now)
    }

    /// The call of this id, if it can still be answered.
    pub fn held_call(&self, id: &str, now: SystemTime) -> Result<Option<HeldCall>, Error> {
        Ok(self.calls_where("id = ?2", Some(id), now)?.pop())
    }

    fn calls_where(
        &self,
        condition: &str,
        id: Option<&str>,
        now: SystemTime,
    ) -> Result<Vec<HeldCall>, Error> {
        if !self.0.store.database.exists() {
            return Ok(Vec::new());
        }
        self.0.store.database.transact(|db| {
            let query = format!("SELECT {COLUMNS} FROM approvals WHERE expires_at > ?1 AND {condition} ORDER BY rowid");
            db.prepare(&query)?.query_map(params![millis(now), id], held_call)?.collect()
        })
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
        let changed = store.database.transact(|db| {
            let update = "UPDATE approvals SET status = ?1, expires_at = ?2 + valid_for
                WHERE id = ?3 AND digest = ?4 AND expires_at > ?2";
            db.execute(update, params![decision.as_str(), millis(now), call.id, call.digest])
        })?;
        if changed == 0 {
            return Err(Error::Usage(format!("call {} has expired or has been answered", call.id)));
        }
        store.counters()?.count_change();
        let written = store.audit.write(now, |record| {
            let record = record.text("event", "approval_answered").text("server", &call.server);
            let record = record.text("principal", &call.principal).text("tool", &call.name);
            record.text("approval", &call.id).text("outcome", decision.as_str())
        });
        written.map(drop)
    }
}
