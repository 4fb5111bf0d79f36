//! The HTTP gateway.
//!
//! `listener` takes connections, `router` checks each request and picks its handler, and `endpoint`
//! finds the one of the `sessions` that a request for a service belongs to. Each session is a `task`
//! that drives one channel between the client's `streams` and its own `upstream`.

mod access;
mod blocking;
mod body;
pub mod civic;
mod endpoint;

mod history;
mod jwt;
mod listener;
mod origins;
mod rejection;
mod response;
mod router;
mod services;
mod sessions;
mod signatures;
mod streams;
mod task;
mod upstream;
mod write_timeout;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use callward::Guard;
use callward::config::Serve;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use crate::log;
use crate::relay::Signals;
use crate::telemetry::{Collector, Telemetry, Transport};
use crate::{admin, drift, guardian};
use access::Access;
use civic::Alias;
use endpoint::Endpoint;
use listener::Listener;
use origins::Origins;
use router::Router;
use services::Services;
use sessions::Sessions;
use task::Control;

/// How long open calls may take once we have been asked to stop.
const STOP_GRACE: Duration = Duration::from_secs(8);
/// How long the servers then get to end, and the clients to hear of it.
const CLOSE_GRACE: Duration = Duration::from_secs(2);
/// How soon open streams follow a change that another process made to a service.
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// Tests the keys, certificates and origins that serving would use.
pub fn check(config: &Serve) -> Result<()> {
    Access::new(config)?;
    Listener::new(config)?;
    Origins::new(config, true).map(drop)
}

/// Serves until a signal says to stop.
pub fn run(guard: &Guard, alias: Option<Alias>) -> Result<()> {
    crate::notify::start(guard);
    let telemetry = Telemetry::start(guard, Transport::Tcp)?;
    let is_ours = guard.config().metrics.as_ref().is_some_and(|metrics| metrics.listen.is_none());
    let metrics = telemetry.as_ref().filter(|_| is_ours).map(|it| it.collector.clone());
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let served = runtime.block_on(serve(guard, alias, metrics));
    runtime.shutdown_timeout(CLOSE_GRACE);
    log::flush();
    served
}

async fn serve(guard: &Guard, alias: Option<Alias>, metrics: Option<Arc<Collector>>) -> Result<()> {
    let config = &guard.config().serve;
    let unusable = || format!("cannot listen on {}", config.listen);
    let mut addresses = tokio::net::lookup_host(&config.listen).await.with_context(unusable)?;
    let address = addresses.next().with_context(unusable)?;
    let (access, is_loopback) = (Access::new(config)?, address.ip().is_loopback());
    ensure!(
        is_loopback || access.is_required(),
        "{address} is not a loopback address, so clients must prove who they are; \
         set `serve.apiKeys` or `serve.jwt` in the config"
    );
    let listener = Listener::new(config)?;
    guard.check_state()?;
    let socket = TcpListener::bind(address).await.with_context(unusable)?;
    let scheme = if config.tls.is_some() { "https" } else { "http" };
    let own_url = format!("{scheme}://{}", socket.local_addr()?);
    let base_url = config.base_url.as_deref().unwrap_or(&own_url).trim_end_matches('/');
    let access =
        access.at(base_url, config.base_url.is_some() || !address.ip().is_unspecified())?;

    let sessions = Arc::new(Sessions::new(guard)?);
    guardian::import_before_serving(guard)?;
    let services = Arc::new(Services::new(guard, sessions.clone())?);
    let admin = admin::router(guard, base_url)?;
    let endpoint = Endpoint::new(guard.config(), services.clone(), sessions.clone());
    let origins = Origins::new(config, is_loopback)?;
    let router = Arc::new(Router { origins, access, endpoint, alias, metrics, admin });

    let (signalled, mut signals) = mpsc::unbounded_channel();
    Signals::catch()?.watch(move || _ = signalled.send(()));
    if !is_loopback && config.tls.is_none() {
        log::write_now("callward: keys and passwords travel in the clear without `serve.tls` or a proxy that has TLS".into());
    }
    log::write_now(format!("callward: listening on {own_url}"));
    if !guard.config().admin.disable_ui {
        log::write_now(format!("callward: the admin page is at {base_url}/ADMIN/"));
    }
    drift::start(guard);
    tokio::spawn(async move {
        loop {
            sleep(LOOK_EVERY).await;
            let _ = services.follow_changes();
        }
    });
    tokio::select! {
        () = listener.accept(socket, router) => {}
        () = interrupted(&mut signals) => {}
    }

    log::write_now("callward: stopping".into());
    sessions.tell(|_| true, || Control::EndStreams);
    tokio::select! {
        _ = timeout(STOP_GRACE, listener.drain()) => {}
        () = interrupted(&mut signals) => {}
    }
    let _ =
        timeout(CLOSE_GRACE, async { tokio::join!(sessions.close_all(), listener.drain()) }).await;
    Ok(())
}

async fn interrupted(signals: &mut mpsc::UnboundedReceiver<()>) {
    if signals.recv().await.is_none() {
        // Windows has no such signals, but it has this.
        let _ = tokio::signal::ctrl_c().await;
    }
}
