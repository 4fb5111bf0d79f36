//! `callward import`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use callward::{Config, Guard};
use callward_gateway::services::Imported;

use crate::guardian::{self, GuardianConfig, is_guardians};
use crate::setup::Setup;
use crate::terminal::{count, say};

/// Import MCP Guardian's services and their history, and convert its config. Exits with 1 if a service was left out
#[derive(clap::Args)]
pub struct Import {
    /// Its SQLite database, or its config.yml [default: the database that --config names]
    file: Option<PathBuf>,
    /// Also write the config as Callward's JSON to this new file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Import {
    pub fn run(self, setup: &Setup) -> Result<ExitCode> {
        let named = Config::named_file(setup.config.as_deref());
        let theirs = self.file.iter().chain(&named).find(|file| is_guardians(file));
        let theirs = theirs.map(|file| GuardianConfig::read(file)).transpose()?;
        let needed = || theirs.as_ref().context("give MCP Guardian's config.yml, or its database");
        let guard = match (&named, &theirs) {
            (None, Some(theirs)) => Guard::serving_remote_hooks(theirs.config()?)?,
            _ => setup.guard()?,
        };
        let given = self.file.clone().filter(|file| !is_guardians(file));
        let database = given.clone().map_or_else(|| needed()?.database(), Ok)?;
        let has_database = database.try_exists()?;
        let only_converts = given.is_none() && self.output.is_some();
        ensure!(has_database || only_converts, "there is no database at {}", database.display());
        if let Some(output) = &self.output {
            convert(needed()?, output)?;
        }
        if !has_database {
            say!(
                "There is no database at {}, so no services or approvals were imported.",
                database.display()
            );
            return Ok(ExitCode::SUCCESS);
        }
        ensure!(
            guard.state_folder().is_some() || guard.is_state_remote(),
            "state is kept in memory, so an import would be lost"
        );
        let outcomes = guardian::import(&guard, &database)?;
        say!("{} has {}.", database.display(), count(outcomes.len(), "service"));
        for outcome in &outcomes {
            say!("  {outcome}");
        }
        let mut all = outcomes.iter().map(|outcome| &outcome.imported);
        Ok(u8::from(all.any(|one| matches!(one, Err(_) | Ok(Imported::NameTaken)))).into())
    }
}

fn convert(theirs: &GuardianConfig, output: &Path) -> Result<()> {
    let text = format!("{:#}\n", theirs.json());
    if std::fs::read_to_string(output).is_ok_and(|written| written == text) {
        return Ok(());
    }
    let write = || {
        // A temporary file is private, as one with a password should be.
        let mut file =
            tempfile::NamedTempFile::new_in(std::path::absolute(output)?.with_file_name(""))?;
        file.write_all(text.as_bytes())?;
        file.persist_noclobber(output).map_err(|failed| failed.error)
    };
    write().with_context(|| format!("cannot write {}", output.display()))?;
    say!("Wrote {}.", output.display());
    Ok(())
}
