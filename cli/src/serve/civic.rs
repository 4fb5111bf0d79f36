//! The environment variables of Civic's passthrough server.

use anyhow::{Context, Result, ensure};
use callward::Config;
use callward::config::{Hook, Serve, Server};

const PORT: &str = "34000";
const PATH: &str = "/mcp";

/// A further path at which one service is offered.
pub struct Alias {
    pub path: String,
    pub service: String,
}

/// Adds the server and the hooks that the variables name, if they name a server.
pub fn apply_environment(config: &mut Config) -> Result<Option<Alias>> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
    let Some(base) = variable("TARGET_SERVER_URL") else { return Ok(None) };
    // Civic reaches its target by URL whatever TARGET_SERVER_TRANSPORT says, and we find out which
    // of the two HTTP transports it has.
    ensure!(
        callward::hosting::url::is_web(&base),
        "TARGET_SERVER_URL must start with https:// or http://; give a command under `servers` in the config"
    );
    let rooted = |path: String| format!("/{}", path.trim_start_matches('/'));
    let path = variable("TARGET_SERVER_MCP_PATH").map_or(PATH.into(), rooted);
    let url = format!("{}{path}", base.trim_end_matches('/'));
    let service = callward::name_from_url(&url);
    config.servers.entry(service.clone()).or_insert(Server { url: Some(url), ..Server::default() });

    let hooks = variable("HOOKS").unwrap_or_default();
    let hooks = hooks.split(',').map(str::trim).filter(|url| !url.is_empty());
    config.hooks.extend(hooks.map(|url| Hook { url: Some(url.into()), ..Hook::default() }));

    if config.serve.listen == Serve::default().listen {
        let port = variable("PORT").unwrap_or(PORT.into());
        let port: u16 = port.trim().parse().context("PORT is not a port number")?;
        config.serve.listen = format!("127.0.0.1:{port}");
    }
    Ok(Some(Alias {
        path: variable("SOURCE_SERVER_MCP_PATH").map_or(PATH.into(), rooted),
        service,
    }))
}
