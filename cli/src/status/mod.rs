//! What `callward status` finds out. It starts no server, and changes nothing.

mod clients;

use std::time::SystemTime;

use anyhow::Result;
use callward::Guard;
use callward::audit::Record;
use callward::config::Mode;
use jiff::ZonedDateTime;
use serde::Serialize;

pub use clients::Client;

use crate::setup::Setup;
use crate::terminal::count;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub clients: Vec<Client>,
    pub waiting_calls: usize,
    pub waiting_reviews: usize,
    /// The files that a value was masked in, and that now hold a placeholder of ours.
    pub stray_placeholders: Vec<String>,
    pub today: Counts,
    /// All that needs attention, each as a sentence with its remedy.
    pub problems: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct Counts {
    pub calls: usize,
    pub refused: usize,
    pub masked: usize,
    pub injections: usize,
}

impl Status {
    pub fn find(setup: &Setup, expects_hooks: bool) -> Self {
        let mut status = Self::default();
        status.clients = clients::find(expects_hooks, &mut status.problems);
        if status.clients.is_empty() {
            status.problems.push("No client's config was found, so nothing is guarded.".into());
        }
        if let Err(error) = setup.guard().and_then(|guard| status.read_state(&guard)) {
            status
                .problems
                .push(format!("Every guarded call fails until this is fixed: {error:#}"));
        }
        status
    }

    fn read_state(&mut self, guard: &Guard) -> Result<()> {
        let config = guard.config();
        if config.mode == Mode::Monitor {
            self.problems
                .push("The config's `mode` is `monitor`, so nothing is stopped or masked.".into());
        }
        guard.check_state()?;
        self.waiting_calls = guard.held_calls(SystemTime::now())?.len();
        self.waiting_reviews = guard.changes(None)?.len();
        for (number, noun, command) in [
            (self.waiting_calls, "call", "approve"),
            (self.waiting_reviews, "definition", "review"),
        ] {
            if number > 0 {
                let (what, command) = (count(number, noun), config.command(command));
                self.problems.push(format!("Waiting for you: {what}. Run `{command}`."));
            }
        }
        for file in guard.masked_files(None, SystemTime::now())?.iter().filter(|it| it.is_file()) {
            let Ok(bytes) = std::fs::read(file) else { continue };
            let text = encoding_rs::UTF_8.decode(&bytes).0;
            let strays = guard.strays(&text, Some(file), None, SystemTime::now())?;
            if strays.iter().any(|stray| stray.replacement().is_some()) {
                let (file, command) = (file.display().to_string(), config.command("restore"));
                self.problems.push(format!(
                    "{file} contains a placeholder where its secret should be. Run `{command}`."
                ));
                self.stray_placeholders.push(file);
            }
        }
        if config.audit.enabled {
            self.today = Counts::of_today(guard)?;
        }
        Ok(())
    }
}

impl Counts {
    fn of_today(guard: &Guard) -> Result<Self> {
        let midnight = format!("{:.3}", ZonedDateTime::now().start_of_day()?.timestamp());
        let mut counts = Self::default();
        guard.read_audit(|line, _| {
            let is_today = |record: &Record| record.text("ts") >= Some(&midnight);
            if let Some(record) = Record::parse(line).filter(is_today) {
                counts.add(&record);
            }
            anyhow::Ok(())
        })?;
        Ok(counts)
    }

    fn add(&mut self, record: &Record) {
        match record.text("event") {
            Some("call") => self.calls += 1,
            Some("refused") => self.refused += 1,
            Some("result") => {
                let (injections, masked): (Vec<_>, Vec<_>) =
                    record.findings().partition(|tally| tally.kind == "injection");
                // Several rules usually report one injection.
                self.injections += usize::from(!injections.is_empty());
                self.masked += masked.iter().map(|tally| tally.count).sum::<usize>();
            }
            _ => {}
        }
    }
}
