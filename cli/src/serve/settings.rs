//! Everything that serving takes from one config. It is made whole or not at all.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use callward::config::{Config, Serve};
use callward::{Guard, hosting};
use tokio_rustls::TlsAcceptor;

use super::access::Access;
use super::origins::Origins;
use super::rules::Rules;
use super::{backend, tls};
use crate::admin;
use crate::setup::expand;
use crate::telemetry::Collector;

/// What stays as it was at the start.
pub struct Site {
    pub address: SocketAddr,
    pub admin_address: Option<SocketAddr>,
    /// It counts whether or not we offer `/metrics`.
    pub collector: Option<Arc<Collector>>,
    pub offers_metrics: bool,
}

pub struct Settings {
    pub serve: Serve,
    pub rules: Arc<Rules>,
    pub access: Access,
    pub origins: Origins,
    pub admin_origins: Origins,
    pub tls: Option<TlsAcceptor>,
    pub admin: axum::Router,
    /// What session ids start with.
    pub session_prefix: String,
}

/// Has refusals worded for users on other machines, if there may be any.
pub fn note_remote_users(config: &mut Config) {
    let Serve { api_keys, jwt, base_url, .. } = &config.serve;
    config.refusals.is_for_remote_users |=
        !api_keys.is_empty() || jwt.is_some() || base_url.is_some();
}

/// Masks the users' keys and the vault's wherever a server shows them. Passwords are left out, since
/// a mask would tell a user that a guess was right.
fn mask_own_keys(guard: &Guard, serve: &Serve) {
    let vault = &guard.config().vault;
    let keys = serve.api_keys.values().chain(&vault.key).chain(&vault.old_keys);
    for key in keys.filter_map(|key| crate::setup::expand(key, "a key").ok()) {
        guard.keep_credential(key.trim());
    }
}

/// Tests the keys, certificates and origins that serving would use.
pub fn check(config: &Serve) -> Result<()> {
    Access::new(config, "", None)?;
    config.tls.as_ref().map(tls::acceptor).transpose()?;
    session_prefix(config)?;
    Origins::new(config, true).map(drop)
}

impl Settings {
    pub fn new(guard: Guard, site: &Site, previous: Option<&Self>) -> Result<Self> {
        let serve = guard.config().serve.clone();
        let address = site.address;
        let own_url = url_of(&serve, address);
        let base_url = serve.base_url.as_deref().unwrap_or(&own_url).trim_end_matches('/');
        let access = Access::new(&serve, base_url, previous.map(|previous| &previous.access))?;
        ensure!(
            address.ip().is_loopback() || access.is_required(),
            "other machines can reach {address}, so clients must prove who they are; \
             set `serve.apiKeys` or `serve.jwt` in the config"
        );
        let is_url_known = serve.base_url.is_some() || !address.ip().is_unspecified();
        ensure!(
            is_url_known || serve.jwt.is_none(),
            "serve.jwt needs `serve.baseUrl`, the URL for which clients get their tokens"
        );
        for (name, server) in &guard.config().servers {
            backend::check(name, server)?;
            ensure!(
                is_url_known || server.login.is_none(),
                "servers.{name}.login needs `serve.baseUrl`, which its links start with"
            );
        }
        let rules = Rules::new(guard, base_url, access.is_required())?;
        let (rules, admin) = match previous.filter(|previous| previous.rules.is_same_as(&rules)) {
            Some(previous) => (previous.rules.clone(), previous.admin.clone()),
            None => {
                let has_metrics = site.offers_metrics && site.admin_address.is_some();
                let metrics = site.collector.clone().filter(|_| has_metrics);
                let admin = admin::router(&rules.guard, base_url, metrics)?;
                (rules.into(), admin)
            }
        };
        mask_own_keys(&rules.guard, &serve);
        Ok(Self {
            origins: Origins::new(&serve, address.ip().is_loopback())?,
            admin_origins: Origins::new(
                &serve,
                site.admin_address.unwrap_or(address).ip().is_loopback(),
            )?,
            tls: serve.tls.as_ref().map(tls::acceptor).transpose()?,
            session_prefix: session_prefix(&serve)?,
            serve,
            rules,
            access,
            admin,
        })
    }

    /// The settings of a changed config.
    pub fn successor(&self, mut config: Config, site: &Site) -> Result<Self> {
        let in_force = &self.rules.guard;
        config.refusals.is_for_remote_users = in_force.config().refusals.is_for_remote_users;
        note_remote_users(&mut config);
        let guard = hosting::successor(in_force, config)?;
        let prefix = |guard: &Guard| guard.config().redis.prefix.clone();
        ensure!(
            guard.state_place() == in_force.state_place() && prefix(&guard) == prefix(in_force),
            "`state` cannot be changed without a restart"
        );
        Self::new(guard, site, Some(self))
    }

    /// The keys that differ in `next`, and are read only at the start.
    pub fn unapplied(&self, next: &Self) -> Vec<&'static str> {
        let fixed = |Self { serve, rules, .. }: &Self| {
            let config = rules.guard.config();
            [
                ("serve.listen", serve.listen.clone()),
                ("serve.maxConnections", serve.max_connections.to_string()),
                ("serve.clientTimeoutMs", serve.client_timeout_ms.to_string()),
                ("limits.maxMessageBytes", config.limits.max_message_bytes.to_string()),
                ("admin.listen", format!("{:?}", config.admin.listen)),
                ("metrics", format!("{:?}", config.metrics.as_ref().map(|it| &it.listen))),
                ("traces", format!("{:?}", config.traces)),
                ("notify", format!("{:?}", config.notify)),
            ]
        };
        let pairs = fixed(self).into_iter().zip(fixed(next));
        pairs.filter(|(old, new)| old != new).map(|((key, _), _)| key).collect()
    }

    /// The files whose change is a reason to reload, the config first.
    pub fn files(&self) -> Vec<PathBuf> {
        let config = self.rules.guard.config();
        let tls = self.serve.tls.iter().flat_map(|tls| [&tls.certificate, &tls.key]);
        config.file.iter().chain(tls).chain(&config.redaction.rule_packs).cloned().collect()
    }
}

pub fn url_of(config: &Serve, address: SocketAddr) -> String {
    format!("{}://{address}", if config.tls.is_some() { "https" } else { "http" })
}

fn session_prefix(config: &Serve) -> Result<String> {
    let Some(name) = &config.replica else { return Ok(String::new()) };
    let name = expand(name, "serve.replica")?;
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    ensure!(is_plain && !name.is_empty(), "serve.replica: expected letters, digits, `-` and `_`");
    Ok(name + ".")
}
