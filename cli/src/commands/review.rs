//! `callward review`

use std::collections::HashSet;
use std::process::ExitCode;
use std::time::SystemTime;

use anstyle::Style;
use anyhow::Result;
use callward::hosting::printable;
use callward::{Change, ChangeStatus, DefinitionKind, Difference, Guard, ServerVersions, Topic};
use callward_gateway::services::{self, Service, Snapshot, Source};
use indexmap::IndexMap;
use similar::ChangeTag;

use super::approve::ask_afresh;
use crate::diff::{self, Diff};
use crate::setup::Setup;
use crate::terminal::{self, BOLD, DIM, GREEN, RED, YELLOW, count, say};

/// How many definitions must have a difference for it to be shown once for all of them.
const FEWEST_SHARING: usize = 3;

/// Show the tools and prompts that have changed or look like an attack, and approve them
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
    /// When several users share Callward: approve this version for all of them, and refuse any other
    #[arg(long, conflicts_with = "json")]
    for_all: bool,
    /// Also let the titles and descriptions of NAME change from now on. The model still gets the text that you approved
    #[arg(long, requires = "name", conflicts_with = "json")]
    free_wording: bool,
    /// Print the changes as JSON, and approve nothing
    #[arg(long, conflicts_with = "yes")]
    json: bool,
}

impl Review {
    pub fn run(self, setup: &Setup) -> Result<ExitCode> {
        let guard = setup.guard()?;
        let drifted = self.drifted(&guard)?;
        let mut changes = guard.changes(self.server.as_deref())?;
        changes.retain(|change| self.name.as_ref().is_none_or(|name| *name == change.name));
        let in_snapshots = || drifted.iter().flat_map(|drift| &drift.changes);
        let identity = |one: &Change| (one.server.clone(), one.kind, one.sha256.clone());
        let covered: HashSet<_> = in_snapshots().map(identity).collect();
        changes.retain(|change| !covered.contains(&identity(change)));
        if self.json {
            let changes: Vec<_> = in_snapshots().chain(&changes).collect();
            say!("{}", serde_json::to_string_pretty(&changes)?);
            return Ok(ExitCode::SUCCESS);
        }
        if changes.is_empty() && drifted.is_empty() {
            say!(
                "Nothing awaits review. If Callward runs with a --config, give the same one here."
            );
        }
        let may_approve = if self.yes {
            Ok(())
        } else {
            terminal::require_person("nothing was approved; --yes approves what was shown")
        };
        for drift in &drifted {
            drift.show(&guard)?;
            if self.yes || (may_approve.is_ok() && drift.is_chosen()?) {
                drift.approve(&guard)?;
            }
        }
        for changes in changes.chunk_by(|a, b| a.server == b.server) {
            say!("{BOLD}{}{BOLD:#}: {}\n", changes[0].server, count(changes.len(), "definition"));
            show_verdict(changes, &guard.server_versions(&changes[0].server)?)?;
            show_all(changes)?;
            self.offer_free_wording(changes)?;
            let mut chosen = match (self.yes, &may_approve) {
                (true, _) => changes.to_vec(),
                (_, Ok(())) => choose(changes)?,
                (_, Err(_)) => continue,
            };
            for change in &mut chosen {
                if self.for_all {
                    change.principal = None;
                }
                if self.free_wording {
                    guard.free_wording(change, SystemTime::now())?;
                }
            }
            if !chosen.is_empty() {
                guard.approve_changes(&chosen, SystemTime::now())?;
            }
            say!("Approved {} of {} for {}.", chosen.len(), changes.len(), changes[0].server);
        }
        if changes.is_empty() && drifted.is_empty() {
            Ok(ExitCode::SUCCESS)
        } else {
            may_approve.map(|()| ExitCode::SUCCESS)
        }
    }

    /// Says how to stop being asked about a tool whose wording alone keeps changing.
    fn offer_free_wording(&self, changes: &[Change]) -> Result<()> {
        if let [
            change @ Change {
                kind: DefinitionKind::Tools,
                status: ChangeStatus::Changed,
                differences,
                ..
            },
        ] = changes
            && !self.free_wording
            && change.findings.is_empty()
            && !differences.is_empty()
            && differences.iter().all(|one| one.topic == Topic::Wording)
        {
            say!(
                "{DIM}If its wording changes often, run `callward review SERVER NAME --free-wording`, and you are not asked about its wording again.{DIM:#}\n"
            );
        }
        Ok(())
    }

    /// A snapshot is approved whole, so naming one definition leaves them out.
    fn drifted(&self, guard: &Guard) -> Result<Vec<Drift>> {
        let mut drifted = Vec::new();
        for Service { name, waiting, approved, .. } in services::list(guard)? {
            let is_meant = self.name.is_none() && self.server.iter().all(|only| *only == name);
            if let Some(Snapshot { id, source, .. }) = waiting.filter(|_| is_meant) {
                let changes =
                    services::snapshot_changes(guard, &name, approved.map(|old| old.id), id)?;
                let has_moved = source == Source::NewUrl;
                drifted.push(Drift { service: name, snapshot: id, has_moved, changes });
            }
        }
        Ok(drifted)
    }
}

/// The snapshot that keeps a service of `callward serve` disabled.
struct Drift {
    service: String,
    snapshot: u64,
    has_moved: bool,
    changes: Vec<Change>,
}

impl Drift {
    fn show(&self, guard: &Guard) -> Result<()> {
        let Self { service, snapshot, has_moved, changes } = self;
        let why = if *has_moved { "has a new URL" } else { "has changed since it was approved" };
        let differing = count(changes.len(), "definition");
        say!("{BOLD}{service}{BOLD:#} {why}; snapshot {snapshot} differs in {differing}\n");
        show_verdict(changes, &guard.server_versions(service)?)?;
        show_all(changes)
    }

    fn is_chosen(&self) -> Result<bool> {
        warn_of_injections(&self.changes)?;
        Ok(ask_afresh("Approve the snapshot, and enable the service? [y]es, [N]o:")? == 'y')
    }

    fn approve(&self, guard: &Guard) -> Result<()> {
        let Self { service: name, snapshot, .. } = self;
        let (service, _) =
            services::approve(guard, name, Some(*snapshot), "terminal", SystemTime::now())?;
        let state = if service.enabled {
            "is enabled"
        } else if service.waiting.is_some() {
            "has changed again since"
        } else {
            "stays disabled, because someone disabled it by hand"
        };
        say!("Approved snapshot {snapshot}; {name} {state}.");
        Ok(())
    }
}

/// The gravest thing among `changes`, so that a reader knows what to look for, and whether they came
/// with a new version.
fn show_verdict(changes: &[Change], versions: &ServerVersions) -> Result<()> {
    let has = |topic| changes.iter().flat_map(|it| &it.differences).any(|it| it.topic == topic);
    let is_any = |status| changes.iter().any(|change| change.status == status);
    let (colour, verdict) = if changes.iter().any(|change| !change.findings.is_empty()) {
        (RED, "Be careful: some of the new text may be a prompt injection.")
    } else if is_any(ChangeStatus::New) || is_any(ChangeStatus::Withheld) {
        (YELLOW, "No injection was found, but the server offers something new.")
    } else if changes.iter().all(|change| change.status == ChangeStatus::Removed) {
        (GREEN, "Nothing was added or changed.")
    } else if has(Topic::Annotations) || has(Topic::Schema) || has(Topic::Other) {
        (YELLOW, "No injection was found, but more than the wording differs.")
    } else {
        (GREEN, "No injection was found, and no argument or annotation differs.")
    };
    say!("{colour}{verdict}{colour:#}");
    let [approved, seen] =
        [&versions.approved, &versions.seen].map(|it| it.as_deref().map(printable));
    match (approved, seen) {
        (Some(approved), Some(seen)) if approved == seen => {
            say!("The server still gives its version as {seen}.");
        }
        (Some(approved), Some(seen)) => {
            say!("The server gave its version as {approved} when approved, and now as {seen}.");
        }
        (None, Some(seen)) => say!("The server gives its version as {seen}."),
        (_, None) => {}
    }
    say!();
    Ok(())
}

fn warn_of_injections(changes: &[Change]) -> Result<()> {
    let flagged = changes.iter().filter(|change| !change.findings.is_empty()).count();
    if flagged > 0 {
        say!("{YELLOW}Marked as a possible prompt injection: {flagged} of these.{YELLOW:#}");
    }
    Ok(())
}

fn choose(changes: &[Change]) -> Result<Vec<Change>> {
    warn_of_injections(changes)?;
    let question = match changes.len() {
        1 => "Approve? [y]es, [N]o:".into(),
        all => format!("Approve all {all}? [y]es, [o]ne by one, [N]o:"),
    };
    let mut chosen = Vec::new();
    match ask_afresh(&question)? {
        'y' => chosen.extend_from_slice(changes),
        'o' => {
            for change in changes {
                say!();
                show(change)?;
                match ask_afresh("Approve? [y]es, [N]o, [q]uit:")? {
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

/// Shows one server's changes. A release often makes the same change to most of its tools, so a
/// difference that several have is shown once, with their names.
pub fn show_all(changes: &[Change]) -> Result<()> {
    // What is new or suspect is also shown whole.
    let is_routine =
        |change: &Change| change.status == ChangeStatus::Changed && change.findings.is_empty();
    let mut holders = IndexMap::<_, (&Difference, Vec<usize>)>::new();
    let each = changes.iter().enumerate();
    for (index, change) in each.filter(|(_, change)| change.status == ChangeStatus::Changed) {
        for difference in &change.differences {
            holders.entry(identity(difference)).or_insert((difference, Vec::new())).1.push(index);
        }
    }
    holders.retain(|_, (_, indices)| indices.len() >= FEWEST_SHARING);
    let mut groups = IndexMap::<&[usize], Vec<&Difference>>::new();
    for (difference, indices) in holders.values() {
        groups.entry(indices).or_default().push(difference);
    }
    groups.sort_by_cached_key(|indices, _| std::cmp::Reverse(indices.len()));
    for (indices, differences) in &groups {
        say!("{BOLD}{}{BOLD:#}", sharers(changes, indices));
        differences.iter().copied().try_for_each(show_difference)?;
    }
    if !groups.is_empty() {
        say!("\n{DIM}Besides that:{DIM:#}");
    }
    for change in changes {
        show_only(change, |one| !(is_routine(change) && holders.contains_key(&identity(one))))?;
    }
    say!();
    Ok(())
}

fn identity(difference: &Difference) -> (&str, Option<&str>, Option<&str>) {
    (&difference.pointer, difference.before.as_deref(), difference.after.as_deref())
}

/// Names the changes at `indices`, or the others if they are much fewer.
fn sharers(changes: &[Change], indices: &[usize]) -> String {
    let names = |wanted: bool| {
        let each = changes.iter().enumerate();
        let chosen = each.filter(|(index, _)| indices.binary_search(index).is_ok() == wanted);
        let names = chosen.map(|(_, change)| match change.kind {
            DefinitionKind::Tools => printable(&change.name).into_owned(),
            _ => title(change),
        });
        names.collect::<Vec<_>>().join(", ")
    };
    match changes.len() - indices.len() {
        0 => format!("In all {}", changes.len()),
        others if others * 4 <= changes.len() => format!("In all but {}", names(false)),
        _ => format!("In {}", names(true)),
    }
}

fn title(Change { kind, name, .. }: &Change) -> String {
    match kind {
        DefinitionKind::Instructions => kind.noun().into(),
        _ => format!("{} {}", kind.noun(), printable(name)),
    }
}

pub fn show(change: &Change) -> Result<()> {
    show_only(change, |_| true)?;
    say!();
    Ok(())
}

fn show_only(change: &Change, is_wanted: impl Fn(&Difference) -> bool) -> Result<()> {
    say!("{BOLD}{}{BOLD:#} {YELLOW}{}{YELLOW:#}", title(change), change.status.as_str());
    if let Some(principal) = &change.principal {
        say!(
            "  Sent to the user {}. Approving it covers every user who is sent exactly this.",
            printable(principal)
        );
    }
    match change.status {
        ChangeStatus::Removed => {
            say!("  The server no longer lists it. If you approve, Callward forgets it.")
        }
        _ if change.differences.is_empty() => say!("  Only a masked secret in it differs."),
        _ => {}
    }
    change.differences.iter().filter(|one| is_wanted(one)).try_for_each(show_difference)?;
    for finding in &change.findings {
        let place =
            printable(finding.pointer.as_deref().filter(|p| !p.is_empty()).unwrap_or("the text"));
        let (rule, level) = (printable(&finding.rule), finding.level.as_str());
        say!(
            "  {YELLOW}! {place}: {} ({rule}, level {level}){YELLOW:#}",
            printable(&finding.reason)
        );
    }
    Ok(())
}

fn show_difference(Difference { pointer, topic, before, after }: &Difference) -> Result<()> {
    let label = match topic {
        Topic::Wording => "wording",
        Topic::Schema => "schema",
        Topic::Annotations => "annotations",
        Topic::Other => "other",
    };
    let pointer = printable(if pointer.is_empty() { "text" } else { pointer });
    let place = format!("  {DIM}{label:11}{DIM:#} {pointer}");
    let sides = [('-', RED, before, ChangeTag::Delete), ('+', GREEN, after, ChangeTag::Insert)];
    let is_one_sided = before.is_none() || after.is_none();
    let fits = |text: &String| match topic {
        Topic::Wording => is_one_sided && text.len() <= 60 && !text.contains('\n'),
        _ => is_one_sided || text.len() <= 60,
    };
    if before.iter().chain(after).all(fits) {
        let shown = sides.iter().filter_map(|(sign, colour, text, _)| {
            Some(format!(" {colour}{sign} {}{colour:#}", printable(text.as_ref()?)))
        });
        say!("{place}{}", shown.collect::<String>());
        return Ok(());
    }
    say!("{place}");
    let (old, new) = (before.as_deref().unwrap_or_default(), after.as_deref().unwrap_or_default());
    let words = Diff::of_words(old, new, diff::deadline());
    for (sign, colour, _, own) in sides.into_iter().filter(|(_, _, text, _)| text.is_some()) {
        // Every line starts with our sign, so that no text can pass for a line of ours.
        let margin = format!("    {colour}{sign}{colour:#} ");
        let mut shown = margin.clone();
        for word in words.changes().filter(|word| [own, ChangeTag::Equal].contains(&word.tag())) {
            let style = if word.tag() == own { colour } else { Style::new() };
            let lines =
                word.value().split('\n').map(|line| format!("{style}{}{style:#}", printable(line)));
            shown += &lines.collect::<Vec<_>>().join(&format!("\n{margin}"));
        }
        say!("{shown}");
    }
    Ok(())
}
