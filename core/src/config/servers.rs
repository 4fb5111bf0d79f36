//! The sections that only the `callward` command acts on.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::Deserialize;

use crate::glob::Globs;
use crate::{Error, naming};

/// A server to start, or one to connect to. `${NAME}` in `args`, `env`, `url` and `headers`
/// stands for an environment variable.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Server {
    /// The program to start.
    pub command: Option<String>,
    /// Its arguments.
    pub args: Vec<String>,
    /// Environment variables for it.
    pub env: IndexMap<String, String>,
    /// The folder to start it in.
    pub cwd: Option<PathBuf>,
    /// The URL of a remote server, in place of a command.
    pub url: Option<String>,
    /// Headers for that URL.
    pub headers: IndexMap<String, String>,
    /// The minutes between checks for drift when `serve` first stores it; 0 for none. If absent, 60.
    pub check_frequency_minutes: Option<u32>,
    /// Under `serve`, only principals with these claims are offered the server.
    pub claims: IndexMap<String, Globs>,
    /// Under `serve`, each principal's own credentials. One who has none here, nor by
    /// `tokenExchange` or `login`, is turned away, unless there is an entry `*`.
    pub principals: IndexMap<String, Credentials>,
    /// Under `serve`, trades each client's token for one that this server takes (RFC 8693).
    pub token_exchange: Option<TokenExchange>,
    /// Under `serve`, has each principal log in to this server with OAuth. It needs `vault.key`.
    pub login: Option<Login>,
    /// Under `serve`, the header or variable in which the server is told the principal's name.
    pub tell_caller: Option<String>,
    /// Under `serve`, gives the server the folders that key and token holders announce as their
    /// roots. A file server then lets them into any folder that they name.
    pub pass_roots: bool,
}

/// What one principal sends to a server, in place of the entry's own values of the same names.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Credentials {
    /// For a server with a `url`.
    pub headers: IndexMap<String, String>,
    /// For a server with a `command`.
    pub env: IndexMap<String, String>,
}

/// Where, and for what, a client's token is exchanged.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct TokenExchange {
    /// The token endpoint. If absent, that of `serve.jwt.issuer`.
    pub token_url: Option<String>,
    /// The gateway's own client there.
    pub client: OAuthClient,
    /// The `audience` to ask for. If absent, the server's URL is asked for as the `resource`.
    pub audience: Option<String>,
    /// The scopes to ask for.
    #[serde(default)]
    pub scopes: Vec<String>,
}

/// How principals log in to a server.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Login {
    /// A client whose redirect URI is `BASE_URL/login/NAME/callback`. If absent, one is registered.
    pub client: Option<OAuthClient>,
    /// The scopes to ask for. If absent, those that the server asks for.
    pub scopes: Vec<String>,
    /// Lets a public server name an authorization server on a private network.
    pub allow_private_addresses: bool,
}

/// A client that is registered with an authorization server.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct OAuthClient {
    /// Its id.
    pub id: String,
    /// Its secret, if it has one. `${NAME}` stands for an environment variable.
    pub secret: Option<String>,
}

impl Server {
    pub(super) fn validate(&self, name: &str) -> Result<(), Error> {
        let invalid = |problem| Error::config(format!("servers.{name}"), problem);
        naming::check(name).map_err(invalid)?;
        if self.command.is_some() == self.url.is_some() {
            return Err(invalid("give either `command` or `url`".into()));
        }
        if self.token_exchange.is_some() && self.login.is_some() {
            return Err(invalid("give either `tokenExchange` or `login`".into()));
        }
        if self.command.is_some() && (self.token_exchange.is_some() || self.login.is_some()) {
            return Err(invalid("only a server with a `url` takes tokens".into()));
        }
        for (principal, own) in &self.principals {
            let problem = if principal != "*" && principal.contains('*') {
                "name one principal, or write `*` for all others"
            } else if self.url.is_some() && !own.env.is_empty() {
                "a server with a `url` takes `headers`, not `env`"
            } else if self.command.is_some() && !own.headers.is_empty() {
                "a server with a `command` takes `env`, not `headers`"
            } else {
                continue;
            };
            return Err(Error::config(format!("servers.{name}.principals.{principal}"), problem));
        }
        Ok(())
    }

    /// Whether principals reach it under accounts of their own.
    pub fn has_own_accounts(&self) -> bool {
        !self.principals.is_empty() || self.token_exchange.is_some() || self.login.is_some()
    }
}

/// The gateway in front of several servers.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Gateway {
    /// Whether to offer `callward__status` and `callward__recent_events`.
    pub expose_status_tools: bool,
    /// Instructions that the gateway gives its client.
    pub instructions: Option<String>,
    /// One server whose tools and prompts keep their own names, without `server__` before them.
    pub unprefixed: Option<String>,
}

impl Default for Gateway {
    fn default() -> Self {
        Self { expose_status_tools: true, instructions: None, unprefixed: None }
    }
}
