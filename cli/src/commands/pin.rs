//! `callward pin`

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use callward::config::{LogLevel, Mode, OnNewTool, Policy};
use callward::{ChangeStatus, Config, Guard, SessionOptions};

use super::review;
use crate::listing::{in_words, list};
use crate::selection::Selection;
use crate::setup::Setup;
use crate::terminal::{self, BOLD, count, say};

/// Long enough for a launcher to download its server first.
const LISTING_TIMEOUT: Duration = Duration::from_secs(120);

/// Record (pin) the tools that servers offer now, so that later changes are noticed. Exits with 1 if one needs a review
#[derive(clap::Args)]
pub struct Pin {
    /// Record nothing, and exit with 1 if anything differs from what was recorded
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    server: Selection,
}

impl Pin {
    pub fn run(self, setup: &Setup) -> Result<ExitCode> {
        let guard = self.guard(&setup.guard()?)?;
        let servers = if self.server.is_empty() {
            guard
                .config()
                .servers
                .keys()
                .map(|name| Selection::named(name).choose(&guard))
                .collect()
        } else {
            vec![self.server.choose(&guard)]
        };
        ensure!(
            !servers.is_empty(),
            "give the server's command after `--`, its --url, or a config with `servers`"
        );
        let mut status = 0;
        for server in servers {
            let pinned = server.and_then(|(name, target)| {
                let progress = terminal::progress(&format!("Listing {name}"));
                let options = SessionOptions {
                    pins_for_all: true,
                    ..self.server.session_options(&name, &target)
                };
                let listed = list(&guard, options, &target, LISTING_TIMEOUT)
                    .with_context(|| format!("cannot list {name}"))?;
                drop(progress);
                self.report(&guard, &self.server.pin_name(&name), &in_words(listed))
            });
            status = status.max(pinned.map(u8::from).unwrap_or_else(|error| {
                terminal::complain(&format!("{error:#}"));
                crate::terminal::FAILED
            }));
        }
        Ok(ExitCode::from(status))
    }

    /// A guard that only pins: no rule or hook stands between it and what a server lists.
    fn guard(&self, configured: &Guard) -> Result<Guard> {
        let (policy, hooks, mode) = (Policy::default(), Vec::new(), Mode::Enforce);
        let mut config = Config {
            policy,
            hooks,
            mode,
            log_level: LogLevel::Error,
            ..configured.config().clone()
        };
        ensure!(config.pinning.enabled, "the config turns pinning off");
        ensure!(configured.keeps_pins(), "state is kept in memory, so there are no pins");
        config.pinning.on_new_tool = OnNewTool::Pin;
        config.pinning.is_frozen = self.check;
        Ok(if self.check { configured.rehearsing(config) } else { Guard::new(config) }?)
    }

    /// Returns whether anything differs.
    fn report(&self, guard: &Guard, name: &str, listed: &str) -> Result<bool> {
        let mut changes = guard.changes(Some(name))?;
        changes.retain(|change| change.server == name && change.principal.is_none());
        changes.retain(|change| self.check || change.status != ChangeStatus::Removed);
        let differing = count(changes.len(), "definition");
        match (changes.is_empty(), self.check) {
            (true, true) => say!("{BOLD}{name}{BOLD:#}: {listed}, as pinned."),
            (true, false) => say!("{BOLD}{name}{BOLD:#}: {listed}, pinned."),
            (false, true) => say!("{BOLD}{name}{BOLD:#}: not as pinned: {differing}.\n"),
            (false, false) => say!(
                "{BOLD}{name}{BOLD:#}: {listed}. Not trusted until `callward review {name}`: {differing}.\n"
            ),
        }
        if !changes.is_empty() {
            review::show_all(&changes)?;
        }
        Ok(!changes.is_empty())
    }
}
