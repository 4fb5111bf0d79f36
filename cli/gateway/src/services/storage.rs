//! Reads and changes a service's record in transactions of the store.

use callward::hosting::{self, Rows};
use callward::{Error, Guard};

use super::record::Record;
use super::service::{Problem, Service};

/// Does `work` in one transaction, which any problem undoes.
pub(super) fn with_record<T>(
    guard: &Guard,
    name: &str,
    work: impl Fn(&mut Record, &mut dyn Rows) -> Result<T, Problem>,
) -> Result<T, Problem> {
    let mut problem = None;
    let outcome = hosting::transact(guard, |rows| {
        problem = None;
        let record =
            Record::load(rows, name)?.filter(|record| record.service.is_offered(guard.config()));
        let unknown = || Problem::Unknown(format!("there is no service `{name}`"));
        let outcome = record.ok_or_else(unknown).and_then(|mut record| work(&mut record, rows));
        outcome.map_err(|found| match found {
            Problem::Failed(error) => error,
            found => Error::Usage(problem.insert(found).to_string()),
        })
    });
    outcome.map_err(|error| problem.unwrap_or(error.into()))
}

/// As [`with_record`], and saves the record and tells every gateway.
pub(super) fn change_record(
    guard: &Guard,
    name: &str,
    work: impl Fn(&mut Record, &mut dyn Rows) -> Result<(), Problem>,
) -> Result<Service, Problem> {
    with_record(guard, name, |record, rows| {
        work(record, rows)?;
        rows.count_change();
        Ok(record.save(rows)?)
    })
}

/// Stores a new service with what `fill` adds, unless one of its name is on offer.
pub(super) fn insert(
    guard: &Guard,
    service: &Service,
    fill: impl Fn(&mut Record, &mut dyn Rows) -> Result<(), Error>,
) -> Result<Option<Service>, Error> {
    hosting::transact(guard, |rows| {
        match Record::load(rows, &service.name)? {
            Some(old) if old.service.is_offered(guard.config()) => return Ok(None),
            Some(old) => old.delete(rows)?,
            None => {}
        }
        let mut record = Record::create(rows, service)?;
        fill(&mut record, rows)?;
        rows.count_change();
        record.save(rows).map(Some)
    })
}
