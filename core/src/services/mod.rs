//! The servers that the HTTP gateway offers, and whether each may be used.

use serde::{Deserialize, Serialize};

use crate::{Error, Guard};

const SERVICES: &str = "services";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Service {
    pub name: String,
    /// Absent for the server of this name in the config's `servers`.
    pub upstream_url: Option<String>,
    pub enabled: bool,
}

impl Guard {
    /// By name.
    pub fn services(&self) -> Result<Vec<Service>, Error> {
        let unreadable = |error| Error::State(format!("cannot read a service: {error}"));
        let rows = self.0.store.transact(|rows| rows.all(SERVICES))?;
        rows.iter().map(|(_, row)| serde_json::from_str(row).map_err(unreadable)).collect()
    }

    /// Stores the config's `servers` as services, apart from those whose names are stored already.
    pub fn add_configured_services(&self) -> Result<(), Error> {
        self.0.store.transact(|rows| {
            for name in self.config().servers.keys() {
                if rows.get(SERVICES, name)?.is_none() {
                    let service = Service { name: name.clone(), upstream_url: None, enabled: true };
                    rows.put(SERVICES, name, &serde_json::json!(service).to_string())?;
                }
            }
            Ok(())
        })?;
        self.0.store.counters().map(|counters| counters.count_change())
    }

    /// Differs after anyone has changed a service, or answered a call or a review. It is cheap
    /// enough to ask for each request.
    pub fn revision(&self) -> Result<u64, Error> {
        self.0.store.counters().map(|counters| counters.changes())
    }
}
