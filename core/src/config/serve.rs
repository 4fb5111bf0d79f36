//! The HTTP gateway: where it listens, whom it lets in, and how much it takes.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::Deserialize;

/// The HTTP gateway, `callward serve`.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Serve {
    /// The address and port. Any address but loopback needs `apiKeys` or `jwt`.
    pub listen: String,
    /// The URL under which clients reach the gateway, if that is not the address it listens on.
    pub base_url: Option<String>,
    /// Further names that requests may have in `Host`.
    pub allowed_hosts: Vec<String>,
    /// The web pages that may be clients, such as `https://chat.example.com`.
    pub allowed_origins: Vec<String>,
    /// Each principal's key, of 16 or more characters. `${NAME}` stands for an environment variable.
    pub api_keys: IndexMap<String, String>,
    /// Lets clients in by a token of this issuer.
    pub jwt: Option<Jwt>,
    /// Serves HTTPS with this certificate.
    pub tls: Option<Tls>,
    /// Open connections. Past this, a new one gets 503.
    pub max_connections: usize,
    /// Sessions of all clients together.
    pub max_sessions: usize,
    /// Running servers of those that have a `command`. Each session has its own.
    pub max_processes: usize,
    /// How long a session lasts without a request or an open stream.
    pub session_idle_ms: u32,
    /// How long a client may take to send a request, or leave what we send unread.
    pub client_timeout_ms: u32,
}

impl Default for Serve {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:8000".into(),
            base_url: None,
            allowed_hosts: Vec::new(),
            allowed_origins: Vec::new(),
            api_keys: IndexMap::new(),
            jwt: None,
            tls: None,
            max_connections: 10_000,
            max_sessions: 5_000,
            max_processes: 100,
            session_idle_ms: 12 * 3_600_000,
            client_timeout_ms: 30_000,
        }
    }
}

/// Lets in the bearers of tokens that an authorization server has signed.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Jwt {
    /// The value of `iss`, which is also where the issuer's metadata is found.
    pub issuer: String,
    /// What `aud` must hold. If absent, the URL of the service or of the gateway.
    pub audience: Option<String>,
    /// Where the issuer's keys are. If absent, its metadata says.
    pub jwks_url: Option<String>,
    /// The claim that names the principal. If absent, `sub`.
    pub principal_claim: Option<String>,
    /// The scopes that a token must have.
    #[serde(default)]
    pub scopes: Vec<String>,
}

/// PEM files.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// The chain, with the gateway's own certificate first.
    pub certificate: PathBuf,
    /// The PEM file with the certificate's private key.
    pub key: PathBuf,
}
