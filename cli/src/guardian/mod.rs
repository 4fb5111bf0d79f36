//! MCP Guardian's files: its `config.yml` and its database.

mod config;
mod database;

use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result};
use callward::Guard;
use callward::hosting::printable;
use callward_gateway::services::{self, Imported, Problem, Service};

pub use config::{GuardianConfig, is_guardians};

use crate::terminal;

/// What became of one service.
pub struct Outcome {
    name: String,
    pub imported: Result<Imported, Problem>,
}

pub fn import(guard: &Guard, database: &Path) -> Result<Vec<Outcome>> {
    let services =
        database::read(database).with_context(|| format!("cannot read {}", database.display()))?;
    let import = |database::Stored { service, created, history }| match services::import(
        guard,
        &service,
        created,
        &history,
        SystemTime::now(),
    ) {
        Err(Problem::Failed(error @ callward::Error::State(_))) => Err(error.into()),
        imported => Ok(Outcome { name: service.name, imported }),
    };
    services.into_iter().map(import).collect()
}

/// Imports the database of a Guardian config before its services are stored. Their first snapshots
/// would otherwise trust whatever the servers have become.
pub fn import_before_serving(guard: &Guard) -> Result<()> {
    let Some(file) = guard.config().file.as_ref().filter(|file| is_guardians(file)) else {
        return Ok(());
    };
    let database = GuardianConfig::read(file)?.database()?;
    if !database.try_exists()? {
        return Ok(());
    }
    for outcome in import(guard, &database)? {
        let is_configured = guard.config().services.iter().any(|new| new.name == outcome.name);
        match outcome.imported {
            Ok(Imported::Earlier) => {}
            Err(problem) if is_configured => {
                anyhow::bail!("cannot import {}: {problem}", outcome.name)
            }
            _ => terminal::complain(&format!("{}: {outcome}", database.display())),
        }
    }
    Ok(())
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let what = match &self.imported {
            Ok(Imported::Now(service)) => format!("imported, {}", state(service)),
            Ok(Imported::Earlier) => "imported earlier".into(),
            Ok(Imported::NameTaken) => {
                "not imported: a service has this name; delete that and import again".into()
            }
            Err(problem) => format!("not imported: {problem}"),
        };
        write!(formatter, "{}: {what}", printable(&self.name))
    }
}

fn state(service: &Service) -> &'static str {
    match service {
        Service { waiting: Some(_), .. } => "disabled until its changes are approved",
        Service { approved: None, .. } => {
            "without a usable snapshot, so what it offers next will be trusted"
        }
        Service { enabled: false, .. } => "disabled",
        _ => "with its approved snapshot",
    }
}
