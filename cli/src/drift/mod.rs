//! Lists services for their snapshots: when they are added, on a schedule, and when asked.

use std::collections::HashSet;
use std::sync::Arc;
use std::thread::{self, Thread};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use callward::config::LogLevel;
use callward::hosting::{self, ListRole};
use callward::{Guard, SessionOptions};
use callward_gateway::services::{self, Listing, Problem, Service, Survey};
use parking_lot::Mutex;
use serde_json::json;

use crate::in_force::InForce;
use crate::listing::{self, NotModern, USUAL_CAPABILITIES};
use crate::log;
use crate::relay::Target;
use crate::remote::Address;

/// How many scheduled checks run at once.
const MOST_RUNNING: usize = 16;
/// How long a check may take. A launcher may have to download its server first.
const REMOTE_TIMEOUT: Duration = Duration::from_secs(25);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);
/// How long `server/discover` may take, beyond what a whole listing took.
const DISCOVER_TIMEOUT: Duration = Duration::from_secs(5);

/// Runs the checks that are due, first snapshots among them, each on a thread of its own.
/// Unparking the returned thread has it look at once.
pub fn start(in_force: InForce) -> Thread {
    let scheduler = thread::spawn(move || {
        let (running, scheduler) = (Arc::new(Mutex::new(HashSet::new())), thread::current());
        loop {
            let guard = in_force.get();
            let room = MOST_RUNNING - running.lock().len();
            let due = services::claim_due_checks(&guard, room, SystemTime::now());
            let due = due.inspect_err(|error| warn(&guard, &format!("cannot check: {error}")));
            for service in due.into_iter().flatten() {
                if !running.lock().insert(service.id) {
                    continue;
                }
                let (guard, running, scheduler) =
                    (guard.clone(), running.clone(), scheduler.clone());
                thread::spawn(move || {
                    if let Err(problem) = check(&guard, &service) {
                        warn(&guard, &format!("{}: cannot check: {problem}", service.name));
                    }
                    running.lock().remove(&service.id);
                    scheduler.unpark();
                });
            }
            thread::park_timeout(Duration::from_secs(
                guard.config().polling.interval_seconds.into(),
            ));
        }
    });
    scheduler.thread().clone()
}

/// Lists the server at a stored URL.
pub fn at_url(guard: &Guard, name: &str, url: &str) -> Result<Listing> {
    let listing = take(guard, name, &Target::Url(Address::literal(url, "upstream_url")?));
    // A server's error page may repeat the URL that it was asked for.
    listing.map_err(|error| {
        let secrets =
            callward::hosting::url::hide(url).1.into_iter().filter(|secret| secret.len() >= 6);
        let without = |text: String, secret| text.replace(secret, callward::hosting::url::HIDDEN);
        anyhow::anyhow!(secrets.fold(format!("{error:#}"), without))
    })
}

/// Lists `service` and records the outcome, which may be a failure.
pub fn check(guard: &Guard, service: &Service) -> Result<Service, Problem> {
    let name = &service.name;
    let listing = match &service.upstream_url {
        Some(url) => at_url(guard, name, url),
        None => guard.config().servers.get(name).map_or_else(
            || Err(anyhow::anyhow!("it has left the config")),
            |server| take(guard, name, &Target::configured(name, server)?),
        ),
    };
    let checked = match listing {
        Ok(listing) => services::record_listing(guard, service, &listing, SystemTime::now())?,
        Err(error) => {
            services::record_failure(guard, service, &format!("{error:#}"), SystemTime::now())?
        }
    };
    if let Some(why) = checked.last_check.as_ref().and_then(|check| check.failure.as_ref()) {
        warn(guard, &format!("{name}: its check failed: {why}"));
    } else if checked.waiting.is_some() {
        let advice = format!(
            "approve the change on the admin page, or run `{}`",
            guard.config().command(&format!("review {name}"))
        );
        warn(guard, &format!("{name}: what it offers has changed since it was approved; {advice}"));
    }
    Ok(checked)
}

fn warn(guard: &Guard, message: &str) {
    if guard.config().log_level <= LogLevel::Warn {
        log::line(message);
    }
}

/// What the server lists for a client that can do nothing, and for one that can do everything,
/// in each era that it speaks. Any real client then sees only part of the snapshot.
fn take(guard: &Guard, name: &str, target: &Target) -> Result<Listing> {
    let timeout = match target {
        Target::Command(_) => COMMAND_TIMEOUT,
        Target::Url(_) => REMOTE_TIMEOUT,
    };
    let deadline = Instant::now() + timeout;
    let counts_resources = guard.config().drift.include_resources;
    let list = |capabilities: &str, resource_pages, only_modern| {
        let options = SessionOptions { given: target.given(), ..SessionOptions::named(name) };
        let resource_pages = if counts_resources { usize::MAX } else { resource_pages };
        let how = listing::Options { capabilities, deadline, resource_pages, only_modern };
        let survey = Arc::new(Survey::default());
        let session = hosting::session_with(guard, options, ListRole::Survey(survey.clone()))?;
        listing::list_through(guard, session, target, &how).map(|_| survey.take_listing())
    };
    // Resources that count for nothing are only recorded, so their first pages will do.
    let plain = |only_modern| list("{}", 20, only_modern);
    // Some servers turn away a client with capabilities that they do not know. A single failure
    // must not pass for that, or tools would seem to have gone.
    let richer = |only_modern| {
        let every = || list(&every_capability(), 0, only_modern);
        every().or_else(|_| every()).or_else(|_| list(USUAL_CAPABILITIES, 0, only_modern))
    };
    let started = Instant::now();
    let mut listing = plain(None)?;
    let only_modern = Some(started.elapsed() + DISCOVER_TIMEOUT);
    listing.merge(richer(None)?);
    let mut modern = plain(only_modern);
    // Nor may one lost request pass for a server that does not speak that era.
    if modern.is_err() && matches!(target, Target::Url(_)) {
        modern = plain(only_modern);
    }
    match modern {
        Ok(mut modern) => {
            modern.merge(richer(only_modern)?);
            listing.merge_other_era(modern);
        }
        Err(error) if error.is::<NotModern>() => {}
        Err(error) => return Err(error),
    }
    Ok(listing)
}

fn every_capability() -> String {
    json!({
        "roots": { "listChanged": true },
        "sampling": { "context": {}, "tools": {} },
        "elicitation": { "form": {}, "url": {} },
        "tasks": {
            "list": {},
            "cancel": {},
            "requests": { "sampling": { "createMessage": {} }, "elicitation": { "create": {} } },
        },
        "extensions": {
            callward_wire::meta::APPS_EXTENSION: { "mimeTypes": ["text/html;profile=mcp-app"] },
},
}).to_string()
}
