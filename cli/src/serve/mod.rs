//! The HTTP gateway.
//!
//! | Files | Job |
//! |---|---|
//! | `listener`, `router`, `endpoint` | Take connections, check each request, and find its session |
//! | `access`, `jwt`, `origins`, `turned_away` | Who gets in, and the record of who does not |
//! | `fairness`, `pace`, `pool`, `eviction`, `connections` | Keep one caller from crowding out the others |
//! | `reload`, `live`, `settings`, `rules`, `services`, `view` | What is in force, and its changes |
//! | `sessions`, `task`, `streams` | Drive one channel between a client's responses and its upstream |
//! | `backend`, `upstream`, `aggregate` | Reach one server, or all as one |
//! | `accounts`, `login_links` | Each principal's own tokens for a server |

mod access;
mod accounts;
mod aggregate;
mod backend;
mod blocking;
mod body;
mod caller;
pub mod civic;
mod connections;
mod endpoint;
mod eviction;
mod fairness;
mod history;
mod jwt;
mod listener;
mod live;
mod login_cookie;
mod login_links;
mod mailbox;
mod oauth_requests;
mod origins;
mod pace;
mod pool;
mod reader;
mod rejection;
mod reload;
mod response;
mod router;
mod rules;
mod services;
mod sessions;
mod settings;
mod signatures;
mod streams;
mod task;
mod tls;
mod turned_away;
mod upstream;
mod view;
mod write_timeout;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use callward::{Config, Guard};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use crate::relay::Signals;
use crate::telemetry::{Collector, Telemetry, Transport};
use crate::{guardian, log};
use civic::Alias;
use listener::Listener;
use live::Live;
use mailbox::Control;
use router::{Audience, Router};
pub use settings::check;
use settings::{Settings, Site, url_of};

/// How long open calls may take once we have been asked to stop.
const STOP_GRACE: Duration = Duration::from_secs(8);
/// How long the servers then get to end, and the clients to hear of it.
const CLOSE_GRACE: Duration = Duration::from_secs(2);
/// How soon open streams follow a change that another process made to a service.
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// Serves until a signal says to stop. `load` reads the config's file again.
pub fn run(
    mut config: Config,
    alias: Option<Alias>,
    load: impl Fn(&Path) -> Result<Config> + Send + 'static,
) -> Result<()> {
    log::set_format(config.log_format);
    settings::note_remote_users(&mut config);
    let guard = Guard::serving_remote_hooks(config)?;
    crate::notify::start(&guard);
    let telemetry = Telemetry::start(&guard, Transport::Tcp)?;
    let collector = telemetry.as_ref().map(|telemetry| telemetry.collector.clone());
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let served = runtime.block_on(serve(guard, alias, collector, load));
    runtime.shutdown_timeout(CLOSE_GRACE);
    log::flush();
    served
}

async fn serve(
    guard: Guard,
    alias: Option<Alias>,
    collector: Option<Arc<Collector>>,
    load: impl Fn(&Path) -> Result<Config> + Send + 'static,
) -> Result<()> {
    let config = guard.config();
    let socket = bind(&config.serve.listen).await?;
    let admin_socket = match &config.admin.listen {
        Some(address) => Some(bind(address).await?),
        None => None,
    };
    let site = Site {
        address: socket.local_addr()?,
        admin_address: admin_socket.as_ref().map(TcpListener::local_addr).transpose()?,
        offers_metrics: config.metrics.as_ref().is_some_and(|metrics| metrics.listen.is_none()),
        collector,
    };
    guard.check_state()?;
    let settings = Settings::new(guard.clone(), &site, None)?;
    guardian::import_before_serving(&guard)?;
    let live = Arc::new(Live::start(settings, site)?);
    let router = Arc::new(Router::new(live.clone(), alias));

    let reloads = reload::start(&live, load);
    let (signalled, mut signals) = mpsc::unbounded_channel();
    Signals::catch()?.watch_apart(move || _ = reloads.send(()), move || _ = signalled.send(()));
    announce(&live);
    let following = live.clone();
    tokio::spawn(async move {
        loop {
            sleep(LOOK_EVERY).await;
            let _ = following.services();
        }
    });
    // Each has a cap of its own, so that clients cannot shut the administrators out.
    let (listener, admin_listener) = (Listener::new(&config.serve), Listener::new(&config.serve));
    let audience = if admin_socket.is_some() { Audience::Clients } else { Audience::Everyone };
    let administering = async {
        match admin_socket {
            Some(socket) => {
                admin_listener.accept(socket, router.clone(), Audience::Administrators).await
            }
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        () = listener.accept(socket, router.clone(), audience) => {}
        () = administering => {}
        () = interrupted(&mut signals) => {}
    }

    log::announce("stopping", "stopping");
    live.sessions().tell(|_| Some(Control::EndStreams));
    let drain = async || tokio::join!(listener.drain(), admin_listener.drain());
    tokio::select! {
        _ = timeout(STOP_GRACE, drain()) => {}
        () = interrupted(&mut signals) => {}
    }
    let _ =
        timeout(CLOSE_GRACE, async { tokio::join!(live.sessions().close_all(), drain()) }).await;
    Ok(())
}

async fn bind(address: &str) -> Result<TcpListener> {
    let unusable = || format!("cannot listen on {address}");
    let first = tokio::net::lookup_host(address).await.with_context(unusable)?.next();
    TcpListener::bind(first.with_context(unusable)?).await.with_context(unusable)
}

fn announce(live: &Live) {
    let (settings, site) = (live.settings(), live.site());
    let mut addresses = site.admin_address.into_iter().chain([site.address]);
    if settings.tls.is_none() && addresses.any(|address| !address.ip().is_loopback()) {
        let warning = "keys and passwords will cross the network unencrypted; \
            set `serve.tls`, or put a proxy with TLS in front";
        log::announce("no_tls", warning);
    }
    log::announce("listening", &format!("listening on {}", url_of(&settings.serve, site.address)));
    if !settings.rules.guard.config().admin.disable_ui {
        let own_url = site.admin_address.map(|address| url_of(&settings.serve, address));
        let url = own_url.as_ref().unwrap_or(&settings.rules.base_url);
        log::announce("listening", &format!("the admin page is at {url}/ADMIN/"));
    }
}

async fn interrupted(signals: &mut mpsc::UnboundedReceiver<()>) {
    if signals.recv().await.is_none() {
        // Windows has no such signals, but it has this.
        let _ = tokio::signal::ctrl_c().await;
    }
}
