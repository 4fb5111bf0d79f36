//! The admin API and page. It turns requests into calls of the core and its services, and their records into JSON.

mod activity;
mod answer;
mod approver;
mod auth;
mod changes;
mod labels;
mod page;
mod password;
mod services;
mod snapshots;
mod state;
mod tail;
mod text;
mod throttle;
mod waiting;

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::middleware::{from_fn_with_state, map_response};
use axum::routing::{get, post};
use callward::Guard;

use crate::telemetry::Collector;
use answer::Refusal;
use state::Admin;

const MOST_BODY_BYTES: usize = 64 << 10;

/// `/api/admin/…` and `/ADMIN/`, and `/metrics` if that is given. Each request must carry its peer's `ConnectInfo<SocketAddr>`.
pub fn router(guard: &Guard, base_url: &str, metrics: Option<Arc<Collector>>) -> Result<Router> {
    let unknown =
        || async { Refusal::new(StatusCode::NOT_FOUND, "the admin API has no such route") };
    if guard.config().admin.disable_ui {
        return Ok(Router::new().fallback(unknown));
    }
    let admin = Arc::new(Admin {
        guard: guard.clone(),
        base_url: base_url.trim_end_matches('/').into(),
        passwords: password::Passwords::find(guard)?,
        throttle: throttle::Throttle::new(),
        log: tail::Tail::new(guard).into(),
    });
    let service = get(services::show).patch(services::edit).delete(services::delete);
    let api = Router::new()
        .route("/session", post(auth::sign_in).delete(auth::sign_out))
        .route("/overview", get(waiting::overview))
        .route("/services", get(services::list).post(services::add))
        .route("/services/{name}", service)
        .route("/services/{name}/check", post(services::check))
        .route("/services/{name}/client-config", get(services::client_config))
        .route("/services/{name}/snapshots", get(snapshots::list))
        .route("/services/{name}/snapshots/{id}", get(snapshots::show))
        .route("/services/{name}/snapshots/{id}/changes", get(snapshots::changes))
        .route("/services/{name}/diff", get(snapshots::diff))
        .route("/services/{name}/approve", post(snapshots::approve))
        .route("/approvals", get(waiting::calls))
        .route("/approvals/{id}", post(waiting::decide))
        .route("/changes", get(waiting::changes))
        .route("/changes/approve", post(waiting::approve_change))
        .route("/audit", get(activity::query))
        .fallback(unknown)
        .layer(from_fn_with_state(admin.clone(), auth::admit))
        .layer(DefaultBodyLimit::max(MOST_BODY_BYTES));
    let mut all = page::routes().nest("/api/admin", api).fallback(unknown);
    if let Some(metrics) = metrics {
        let scrape = async move || tokio::task::block_in_place(|| metrics.scrape());
        all = all
            .route("/metrics", get(scrape).layer(from_fn_with_state(admin.clone(), auth::admit)));
    }
    Ok(all.layer(map_response(page::protect)).with_state(admin))
}
