//! `callward review`

use std::process::ExitCode;
use std::time::SystemTime;

use anstyle::Style;
use anyhow::Result;
use callward::{Change, ChangeStatus, DefinitionKind, Difference, Topic, printable};
use similar::{ChangeTag, TextDiff};

use crate::setup::Setup;
use crate::terminal::{self, BOLD, DIM, GREEN, RED, YELLOW, count, say};

/// Show the definitions that changed or were withheld, and approve them
#[derive(clap::Args)]
pub struct Review {
    /// Only this server
    server: Option<String>,
    /// Only the tool, prompt or resource of this name
    #[arg(requires = "server")]
    name: Option<String>,
    /// Approve everything that is shown, without asking
    #[arg(short, long)]
    yes: bool,
    /// Print the changes as JSON, and approve nothing
    #[arg(long, conflicts_with = "yes")]
    json: bool,
}

impl Review {
    pub fn run(self, setup: &Setup) -> Result<ExitCode> {
        let guard = setup.guard()?;
        let mut changes = guard.changes(self.server.as_deref())?;
        changes.retain(|change| self.name.as_ref().is_none_or(|name| *name == change.name));
        if self.json {
            say!("{}", serde_json::to_string_pretty(&changes)?);
            return Ok(ExitCode::SUCCESS);
        }
        if changes.is_empty() {
            say!("Nothing awaits review.");
        }
        let mut unasked = Ok(());
        for changes in changes.chunk_by(|a, b| a.server == b.server) {
            say!("{BOLD}{}{BOLD:#}: {}\n", changes[0].server, count(changes.len(), "definition"));
            changes.iter().try_for_each(show)?;
            if !self.yes {
                unasked =
                    terminal::require_person("nothing was approved; --yes approves what was shown");
            }
            let chosen = match (self.yes, &unasked) {
                (true, _) => changes.to_vec(),
                (_, Ok(())) => choose(changes)?,
                (_, Err(_)) => continue,
            };
            if !chosen.is_empty() {
                guard.approve_changes(&chosen, SystemTime::now())?;
            }
            say!("Approved {} of {} for {}.", chosen.len(), changes.len(), changes[0].server);
        }
        unasked.map(|()| ExitCode::SUCCESS)
    }
}

fn choose(changes: &[Change]) -> Result<Vec<Change>> {
    let flagged = changes.iter().filter(|change| !change.findings.is_empty()).count();
    if flagged > 0 {
        say!("{YELLOW}Marked as a possible prompt injection: {flagged} of these.{YELLOW:#}");
    }
    let question = match changes.len() {
        1 => "Approve? [y]es, [N]o:".into(),
        all => format!("Approve all {all}? [y]es, [o]ne by one, [N]o:"),
    };
    let mut chosen = Vec::new();
    match terminal::ask(&question)? {
        'y' => chosen.extend_from_slice(changes),
        'o' => {
            for change in changes {
                show(change)?;
                match terminal::ask("Approve? [y]es, [N]o, [q]uit:")? {
                    'y' => chosen.push(change.clone()),
                    'q' => break,
                    _ => {}
                }
            }
        }
        _ => {}
    }
    Ok(chosen)
}

pub fn show(change: &Change) -> Result<()> {
    let name = (change.kind != DefinitionKind::Instructions)
        .then(|| format!(" {}", printable(&change.name)));
    let (noun, status) = (change.kind.noun(), change.status.as_str());
    say!("{BOLD}{noun}{}{BOLD:#} {YELLOW}{status}{YELLOW:#}", name.unwrap_or_default());
    match change.status {
        ChangeStatus::Removed => {
            say!("  The server's last list lacked it. Approving forgets its pins.")
        }
        _ if change.differences.is_empty() => say!("  Only a masked secret in it differs."),
        _ => {}
    }
    for differences in change.differences.chunk_by(|a, b| a.topic == b.topic) {
        let topic = match differences[0].topic {
            Topic::Wording => "wording",
            Topic::Schema => "schema",
            Topic::Annotations => "annotations",
            Topic::Other => "other",
        };
        say!("  {DIM}{topic}{DIM:#}");
        differences.iter().try_for_each(show_difference)?;
    }
    for finding in &change.findings {
        let place =
            printable(finding.pointer.as_deref().filter(|p| !p.is_empty()).unwrap_or("the text"));
        let (rule, level) = (printable(&finding.rule), finding.level.as_str());
        say!(
            "  {YELLOW}! {place}: {} ({rule}, level {level}){YELLOW:#}",
            printable(&finding.reason)
        );
    }
    say!();
    Ok(())
}

fn show_difference(Difference { pointer, topic, before, after }: &Difference) -> Result<()> {
    let pointer = printable(if pointer.is_empty() { "text" } else { pointer });
    let sides = [('-', RED, before, ChangeTag::Delete), ('+', GREEN, after, ChangeTag::Insert)];
    let is_short = |text: &String| text.len() <= 60 && *topic != Topic::Wording;
    if before.iter().chain(after).all(is_short) {
        let shown = sides.iter().filter_map(|(sign, colour, text, _)| {
            Some(format!(" {colour}{sign} {}{colour:#}", printable(text.as_ref()?)))
        });
        say!("    {pointer}{}", shown.collect::<String>());
        return Ok(());
    }
    say!("    {pointer}");
    let (old, new) = (before.as_deref().unwrap_or_default(), after.as_deref().unwrap_or_default());
    let words =
        TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_words(old, new);
    for (sign, colour, _, own) in sides.into_iter().filter(|(_, _, text, _)| text.is_some()) {
        // Every line starts with our sign, so that no text can pass for a line of ours.
        let margin = format!("      {colour}{sign}{colour:#} ");
        let mut shown = margin.clone();
        for word in
            words.iter_all_changes().filter(|word| [own, ChangeTag::Equal].contains(&word.tag()))
        {
            let style = if word.tag() == own { colour } else { Style::new() };
            let lines =
                word.value().split('\n').map(|line| format!("{style}{}{style:#}", printable(line)));
            shown += &lines.collect::<Vec<_>>().join(&format!("\n{margin}"));
        }
        say!("{shown}");
    }
    Ok(())
}
