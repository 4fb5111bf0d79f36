//! The HTTP gateway: where it listens, whom it lets in, and how much it takes.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::Deserialize;

use super::servers::OAuthClient;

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
    /// Each principal's key, of 16 or more characters. `${NAME}` stands for an environment
    /// variable, and `sha256:HEX` for the key with that hash.
    pub api_keys: IndexMap<String, String>,
    /// The claims of principals that have a key, such as `{"ci": {"groups": ["bots"]}}`.
    pub claims: IndexMap<String, serde_json::Map<String, serde_json::Value>>,
    /// Lets clients in by a token of this issuer.
    pub jwt: Option<Jwt>,
    /// Serves HTTPS with this certificate.
    pub tls: Option<Tls>,
    /// This replica's name, which starts its session ids so that a balancer can route by them.
    /// `${NAME}` stands for an environment variable.
    pub replica: Option<String>,
    /// The requests a second of one principal while others are active. More have to wait. Zero is
    /// unlimited.
    pub max_requests_per_second: u32,
    /// Open connections. Past this, one without a key is closed, or a new one gets 503.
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
            claims: IndexMap::new(),
            jwt: None,
            tls: None,
            replica: None,
            max_requests_per_second: 100,
            max_connections: 10_000,
            max_sessions: 5_000,
            max_processes: 100,
            session_idle_ms: 12 * 3_600_000,
            client_timeout_ms: 30_000,
        }
    }
}

/// Lets in the bearers of tokens that an authorization server has signed.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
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
    /// An OpenID Connect client with the redirect URI `BASE_URL/login/callback`. With it, whoever
    /// opens a login link proves who they are at the issuer, and does not paste a token.
    pub client: Option<OAuthClient>,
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
