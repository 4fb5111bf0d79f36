//! `callward init`

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use callward::Config;

use crate::setup::Setup;
use crate::terminal::say;

const STARTER: &str = include_str!("starter.jsonc");
const SCHEMA_FILE: &str = "callward.schema.json";

/// Write a commented config to start from, and its schema for editors
#[derive(clap::Args)]
pub struct Init {
    /// Where to write it [default: the config that other commands read]
    file: Option<PathBuf>,
}

impl Init {
    pub fn run(self, setup: &Setup) -> Result<ExitCode> {
        let found_unasked = Config::named_file(None).or_else(Config::user_file);
        let path = self.file.or(setup.config.clone()).or(found_unasked.clone());
        let path = std::path::absolute(path.context("there is no home folder; name a file")?)?;
        if path.exists() {
            bail!("{} exists already, and is left as it is", path.display());
        }
        let write = || {
            path.parent().map(std::fs::create_dir_all).transpose()?;
            std::fs::write(path.with_file_name(SCHEMA_FILE), Config::json_schema())?;
            std::fs::File::create_new(&path)?.write_all(STARTER.as_bytes())
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        say!("Wrote {}.", path.display());
        if found_unasked.and_then(|found| std::path::absolute(found).ok()) != Some(path) {
            say!("Callward reads it only when --config or CALLWARD_CONFIG names it.");
        }
        Ok(ExitCode::SUCCESS)
    }
}
