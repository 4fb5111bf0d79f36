//! Copies the state of a folder into Redis.

use std::time::SystemTime;

use super::audit::AuditLog;
use super::backend::Remote;
use super::local::Local;
use super::pins::{self, Pins};
use crate::Error;

/// How much was moved.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Moved {
    /// How many pins.
    pub pins: usize,
    /// How many audit records.
    pub records: usize,
    /// Held calls, changes that await review, services and snapshots.
    pub rows: usize,
    /// Rate buckets and marks that are still in force.
    pub counters: usize,
}

pub(super) fn copy(
    local: &Local,
    pins: &Pins,
    audit: &AuditLog,
    target: &dyn Remote,
    now: SystemTime,
) -> Result<Moved, Error> {
    let mut tables = local.tables()?;
    let counters = local.counters_in_force(now)?;
    let rows = tables.iter().map(|(_, rows)| rows.len()).sum();
    tables.push((pins::TABLE.into(), pins.to_rows()?));

    let mut import = target.start_import()?;
    for (name, rows) in &tables {
        import.add_rows(name, rows)?;
    }
    import.add_marks(&counters)?;
    let mut records = 0;
    audit.read_all(|line, _| {
        let line = line.trim_ascii();
        if line.is_empty() {
            return Ok(());
        }
        records += 1;
        import.add_record(String::from_utf8_lossy(line).into())
    })?;
    import.finish(audit.has_dropped_any()?)?;
    Ok(Moved { pins: pins.count(), records, rows, counters: counters.len() })
}
