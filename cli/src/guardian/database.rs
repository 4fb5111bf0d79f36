//! Reads Guardian's SQLite database, and never writes to it.

use std::path::Path;
use std::time::SystemTime;

use anyhow::Result;
use callward::config::NewService;
use callward_gateway::services::{PastSnapshot, Status};
use jiff::{civil::DateTime, tz::TimeZone};
use rusqlite::{Connection, OpenFlags, Row};

/// Guardian adds a row for each check. Of those in a row that are alike, the first will do.
const HISTORY: &str = "
    SELECT snapshot_json, approved_status, created_at FROM mcp_snapshots WHERE id IN (
        SELECT id FROM (
            SELECT id, snapshot_hash || approved_status AS this,
                lag(snapshot_hash || approved_status) OVER (ORDER BY created_at, id) AS last
            FROM mcp_snapshots WHERE service_id = ?
        ) WHERE this IS NOT last
    ) ORDER BY created_at, id";

pub struct Stored {
    pub service: NewService,
    pub created: SystemTime,
    pub history: Vec<PastSnapshot>,
}

pub fn read(path: &Path) -> Result<Vec<Stored>> {
    let database = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let mut history = database.prepare(HISTORY)?;
    let mut services = database.prepare("SELECT * FROM mcp_services ORDER BY name")?;
    let stored = services.query_map([], |row| {
        let service = NewService {
            name: row.get("name")?,
            upstream_url: row.get("upstream_url")?,
            enabled: row.get("enabled")?,
            check_frequency_minutes: row.get("check_frequency_minutes")?,
        };
        let history = history.query_map([row.get::<_, i64>("id")?], snapshot)?;
        Ok(Stored { service, created: created(row)?, history: history.collect::<Result<_, _>>()? })
    })?;
    Ok(stored.collect::<Result<_, _>>()?)
}

fn snapshot(row: &Row) -> rusqlite::Result<PastSnapshot> {
    // SQLAlchemy stores the name of an enum's member, which is in upper case.
    let status = match &*row.get::<_, String>("approved_status")?.to_lowercase() {
        "user_approved" => Status::UserApproved,
        "system_approved" => Status::SystemApproved,
        _ => Status::Unapproved,
    };
    Ok(PastSnapshot { json: row.get("snapshot_json")?, status, taken: created(row)? })
}

/// Its times are UTC, without saying so.
fn created(row: &Row) -> rusqlite::Result<SystemTime> {
    let time = row.get::<_, String>("created_at")?.parse::<DateTime>().ok();
    let time = time.and_then(|time| time.to_zoned_datetime(TimeZone::UTC).ok());
    Ok(time.and_then(|time| time.timestamp().try_into().ok()).unwrap_or(SystemTime::UNIX_EPOCH))
}
