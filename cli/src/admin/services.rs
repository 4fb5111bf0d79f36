//! `/services`, in the shapes of MCP Guardian's API.

use std::time::SystemTime;

use axum::body::Bytes;
use axum::extract::Path;
use axum::http::StatusCode;
use callward::Guard;
use callward::config::NewService;
use callward_gateway::services::{self, Edit, Listing, Service};
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer::{Answer, Refusal, answer, body};
use super::snapshots::summary;
use super::state::Shared;
use super::text::{time, visible};
use crate::drift;

/// It has no room for a command, headers or variables: those come from the config alone.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Addition {
    name: String,
    upstream_url: String,
    enabled: Option<bool>,
    check_frequency_minutes: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Update {
    upstream_url: Option<String>,
    enabled: Option<bool>,
    check_frequency_minutes: Option<u32>,
}

pub fn describe(guard: &Guard, service: &Service) -> Value {
    let Service { latest, approved, waiting, last_check, .. } = service;
    let server =
        guard.config().servers.get(&service.name).filter(|_| service.upstream_url.is_none());
    let url = service.upstream_url.as_ref().or(server.and_then(|server| server.url.as_ref()));
    json!({
        "id": service.id,
        "name": service.name,
        "upstream_url": url.map(|url| visible(&callward::hosting::url::hide(url).0)),
        "enabled": service.enabled,
        "check_frequency_minutes": service.check_frequency_minutes,
        "created_at": time(service.created_at),
        "updated_at": time(service.updated_at),
        "latest_snapshot_status": latest.as_ref().map(|latest| latest.status),
        "latest_snapshot_created_at": latest.as_ref().map(|latest| time(latest.created_at)),
        "latest_approved_hash": approved.as_ref().map(|approved| &approved.hash),
        "in_config": server.is_some(),
        // Its arguments may hold secrets.
        "command": server.and_then(|server| server.command.as_ref()),
        "approved_snapshot": approved.as_ref().map(summary),
        "waiting_snapshot": waiting.as_ref().map(summary),
        "last_check_at": last_check.as_ref().map(|check| time(check.at)),
        "last_check_error": last_check.as_ref().and_then(|check| check.failure.as_ref()),
    })
}

fn listing_at(guard: &Guard, name: &str, url: &str) -> Result<Listing, Refusal> {
    drift::at_url(guard, name, url).map_err(|error| {
        let why: String = visible(&guard.redact(&format!("{error:#}"))).chars().take(512).collect();
        Refusal::new(StatusCode::BAD_REQUEST, format!("cannot take a snapshot: {why}"))
    })
}

pub async fn list(admin: Shared) -> Answer {
    answer(admin, |admin| {
        Ok(services::list(&admin.guard)?
            .iter()
            .map(|service| describe(&admin.guard, service))
            .collect())
    })
    .await
}

pub async fn show(admin: Shared, Path(name): Path<String>) -> Answer {
    answer(admin, move |admin| Ok(describe(&admin.guard, &services::get(&admin.guard, &name)?)))
        .await
}

pub async fn add(admin: Shared, bytes: Bytes) -> Answer {
    let Addition { name, upstream_url, enabled, check_frequency_minutes } = body(&bytes)?;
    let new = NewService {
        name,
        upstream_url: upstream_url.trim().into(),
        enabled: enabled.unwrap_or(true),
        check_frequency_minutes: check_frequency_minutes.unwrap_or(0),
    };
    answer(admin, move |admin| {
        let guard = &admin.guard;
        services::check_new(guard, &new)?;
        let listing = listing_at(guard, &new.name, &new.upstream_url)?;
        Ok(describe(guard, &services::add(guard, &new, &listing, SystemTime::now())?))
    })
    .await
}

pub async fn edit(admin: Shared, Path(name): Path<String>, bytes: Bytes) -> Answer {
    let Update { upstream_url, enabled, check_frequency_minutes } = body(&bytes)?;
    answer(admin, move |admin| {
        let (guard, service) = (&admin.guard, services::get(&admin.guard, &name)?);
        // A client may send back what it was shown.
        let shown = describe(guard, &service)["upstream_url"].take();
        let is_new = |url: &&str| shown != *url && service.upstream_url.as_deref() != Some(url);
        let moved = upstream_url.as_deref().map(str::trim).filter(is_new).map(|url| {
            service.check_movable()?;
            Ok::<_, Refusal>((url.into(), listing_at(guard, &name, url)?))
        });
        let edit = Edit { address: moved.transpose()?, enabled, check_frequency_minutes };
        Ok(describe(guard, &services::edit(guard, &name, &edit, SystemTime::now())?))
    })
    .await
}

pub async fn delete(admin: Shared, Path(name): Path<String>) -> Answer {
    answer(admin, move |admin| {
        services::delete(&admin.guard, &name, SystemTime::now())?;
        Ok(json!({ "status": "deleted", "name": name }))
    })
    .await
}

pub async fn check(admin: Shared, Path(name): Path<String>) -> Answer {
    answer(admin, move |admin| {
        let guard = &admin.guard;
        Ok(describe(guard, &drift::check(guard, &services::get(guard, &name)?)?))
    })
    .await
}

pub async fn client_config(admin: Shared, Path(name): Path<String>) -> Answer {
    answer(admin, move |admin| {
        services::get(&admin.guard, &name)?;
        let mut entry = json!({ "url": format!("{}/{name}/mcp", admin.base_url) });
        if !admin.guard.config().serve.api_keys.is_empty() {
            entry["headers"] = json!({ "Authorization": "Bearer <your API key>" });
        }
        let text = format!("\"{name}\": {entry:#}");
        Ok(json!({ "service_name": name, "config": { &name: entry }, "config_string": text }))
    })
    .await
}
