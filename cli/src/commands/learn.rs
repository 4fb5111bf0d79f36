//! `callward learn`

use std::process::ExitCode;

use anyhow::{Result, ensure};
use callward::audit::{Learner, Record};

use super::audit::Filter;
use crate::setup::Setup;
use crate::terminal::{progress, say};

/// Print a policy that allows the calls in the audit log, and nothing else
#[derive(clap::Args)]
pub struct Learn {
    #[command(flatten)]
    filter: Filter,
}

impl Learn {
    pub fn run(self, setup: &Setup) -> Result<ExitCode> {
        let query = self.filter.into_query();
        let mut learner = Learner::default();
        let progress = progress("Reading the log");
        setup.guard()?.read_audit(|line, _| {
            if let Some(record) = Record::parse(line).filter(|record| query.matches(record)) {
                learner.add(&record);
            }
            anyhow::Ok(())
        })?;
        drop(progress);
        ensure!(
            !learner.is_empty(),
            "the audit log has no such calls yet; work through the guard for a while first"
        );
        say!("{}", learner.policy().trim_end());
        Ok(ExitCode::SUCCESS)
    }
}
