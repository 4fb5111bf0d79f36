//! Finds out whom a request is from.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use callward::config::Serve;
use hyper::StatusCode;
use hyper::header::{AUTHORIZATION, HeaderMap, WWW_AUTHENTICATE};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::jwt::{Denial, Issuer};
use super::rejection::Rejection;
use crate::setup::expand;

pub const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";
const SHORTEST_KEY: usize = 16;

/// Absent where nobody has to prove it.
pub type Principal = Option<Arc<str>>;

pub struct Access {
    /// By the hash of their keys, so that the time of a search says nothing about a key.
    principals: HashMap<[u8; 32], Arc<str>>,
    issuer: Option<Issuer>,
    base_url: String,
}

impl Access {
    pub fn new(config: &Serve) -> Result<Self> {
        let mut principals = HashMap::new();
        for (principal, key) in &config.api_keys {
            let place = format!("serve.apiKeys.{principal}");
            let key = expand(key, &place)?;
            ensure!(
                key.trim().len() >= SHORTEST_KEY,
                "{place}: a key needs {SHORTEST_KEY} characters or more"
            );
            let other =
                principals.insert(Sha256::digest(key.trim()).into(), principal.as_str().into());
            ensure!(other.is_none(), "{place}: another principal has the same key");
        }
        let issuer = config.jwt.as_ref().map(Issuer::new).transpose()?;
        Ok(Self { principals, issuer, base_url: String::new() })
    }

    pub fn is_required(&self) -> bool {
        !self.principals.is_empty() || self.issuer.is_some()
    }

    /// `is_known` says whether clients really use `base_url`.
    pub fn at(self, base_url: &str, is_known: bool) -> Result<Self> {
        ensure!(
            is_known || self.issuer.is_none(),
            "serve.jwt needs `serve.baseUrl`, the URL for which clients get their tokens"
        );
        Ok(Self { base_url: base_url.into(), ..self })
    }

    pub async fn principal(&self, headers: &HeaderMap, path: &str) -> Result<Principal, Rejection> {
        if !self.is_required() {
            return Ok(None);
        }
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let bearer = text(AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
        let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let Some(token) = text("x-api-key").or(bearer.map(|(_, token)| token.trim())) else {
            return Err(self.challenge(
                StatusCode::UNAUTHORIZED,
                path,
                None,
                "it has no key or token",
            ));
        };
        let hash: [u8; 32] = Sha256::digest(token).into();
        let verified = match (self.principals.get(&hash), &self.issuer) {
            (Some(principal), _) => return Ok(Some(principal.clone())),
            (None, None) => Err(Denial::Invalid("its key is not known")),
            (None, Some(issuer)) => issuer.verify(token, hash, &self.base_url, path).await,
        };
        let invalid =
            |why| self.challenge(StatusCode::UNAUTHORIZED, path, Some("invalid_token"), why);
        match verified {
            // Whoever can pick a name at the issuer must not get a key holder's rights by it.
            Ok(name)
                if &*name == callward::LOCAL || self.principals.values().any(|it| *it == name) =>
            {
                Err(invalid("its token names a principal that only a key may"))
            }
            Ok(name) => Ok(Some(name)),
            Err(Denial::Invalid(why)) => Err(invalid(why)),
            Err(Denial::Scope) => {
                let error = Some("insufficient_scope");
                Err(self.challenge(StatusCode::FORBIDDEN, path, error, "its token lacks a scope"))
            }
            Err(Denial::NoKeys) => {
                Err(Rejection::temporary("Callward cannot get the issuer's keys."))
            }
        }
    }

    fn challenge(
        &self,
        status: StatusCode,
        path: &str,
        error: Option<&str>,
        why: &str,
    ) -> Rejection {
        let mut challenge = r#"Bearer realm="callward""#.to_owned();
        let mut add = |name: &str, value: &str| challenge += &format!(r#", {name}="{value}""#);
        if let Some(error) = error {
            add("error", error);
        }
        if let Some(Issuer { config, .. }) = &self.issuer {
            let path = path.replace(['"', '\\'], "");
            add("resource_metadata", &format!("{}{METADATA_PATH}{path}", self.base_url));
            if !config.scopes.is_empty() {
                add("scope", &config.scopes.join(" "));
            }
        }
        Rejection::new(status, format!("Callward refused the request: {why}."))
            .with(WWW_AUTHENTICATE, &challenge)
    }

    /// RFC 9728, for the resource at `path`.
    pub fn metadata(&self, path: &str) -> Option<Value> {
        let Issuer { config, .. } = self.issuer.as_ref()?;
        let mut metadata = json!({
            "resource": format!("{}{path}", self.base_url),
            "authorization_servers": [config.issuer],
            "bearer_methods_supported": ["header"],
        });
        if !config.scopes.is_empty() {
            metadata["scopes_supported"] = json!(config.scopes);
        }
        Some(metadata)
    }
}
