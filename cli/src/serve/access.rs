//! Finds out whom a request is from.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use callward::config::Serve;
use hyper::StatusCode;
use hyper::header::{AUTHORIZATION, HeaderMap, WWW_AUTHENTICATE};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::caller::{Caller, Proof, Token};
use super::jwt::{Denial, Issuer, time_left};
use super::rejection::Rejection;
use crate::setup::expand;

pub const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";
const SHORTEST_KEY: usize = 16;

pub struct Access {
    /// By the hash of their keys, so that the time of a search says nothing about a key.
    key_holders: HashMap<[u8; 32], Arc<Caller>>,
    issuer: Option<Arc<Issuer>>,
    /// Whom every request is from, where nobody has to prove it.
    anyone: Option<Arc<Caller>>,
    base_url: String,
}

impl Access {
    /// A gateway that has asked for keys goes on doing so when the last one is removed.
    pub fn new(config: &Serve, base_url: &str, previous: Option<&Self>) -> Result<Self> {
        let mut key_holders = HashMap::new();
        for (principal, key) in &config.api_keys {
            let place = format!("serve.apiKeys.{principal}");
            let hash = hash_of(expand(key, &place)?.trim(), &place)?;
            let caller = Caller {
                principal: Some(principal.as_str().into()),
                claims: config.claims.get(principal).cloned().unwrap_or_default().into(),
                proof: Proof::Key(hash),
                identity: hex::encode(hash).into(),
            };
            let other = key_holders.insert(hash, caller.into());
            ensure!(
                other.is_none(),
                "{place}: another user has the same key; each needs their own"
            );
        }
        let kept =
            previous.and_then(Self::issuer).filter(|it| Some(&it.config) == config.jwt.as_ref());
        let issuer = match (kept, &config.jwt) {
            (Some(issuer), _) => Some(issuer.clone()),
            (None, Some(jwt)) => Some(Issuer::new(jwt)?.into()),
            (None, None) => None,
        };
        let is_open =
            key_holders.is_empty() && issuer.is_none() && !previous.is_some_and(Self::is_required);
        let anyone = Caller {
            principal: None,
            claims: Arc::default(),
            proof: Proof::None,
            identity: "".into(),
        };
        Ok(Self {
            key_holders,
            issuer,
            anyone: is_open.then(|| anyone.into()),
            base_url: base_url.into(),
        })
    }

    pub fn is_required(&self) -> bool {
        self.anyone.is_none()
    }

    pub fn issuer(&self) -> Option<&Arc<Issuer>> {
        self.issuer.as_ref()
    }

    pub fn key_holders(&self) -> impl Iterator<Item = &str> {
        self.key_holders.values().map(|caller| caller.name())
    }

    /// What vouches for a name now: the hash of its key, or else the issuer. Logins are bound to
    /// this, so whoever is given a name later does not inherit the accounts that went with it.
    pub fn identity_of(&self, name: &str) -> Arc<str> {
        match self.key_holders.values().find(|holder| holder.name() == name) {
            Some(holder) => holder.identity.clone(),
            None => self.issuer().map_or("", |issuer| &issuer.config.issuer).into(),
        }
    }

    /// Whether what this caller once showed would still let them in, apart from a token's expiry.
    pub fn still_admits(&self, caller: &Caller) -> bool {
        match &caller.proof {
            Proof::None => !self.is_required(),
            Proof::Key(hash) => {
                self.key_holders.get(hash).is_some_and(|now| now.principal == caller.principal)
            }
            Proof::Token(Token { issuer, .. }) => {
                self.issuer().is_some_and(|now| now.config.issuer == issuer.config.issuer)
                    && !self.is_reserved(caller.name())
            }
        }
    }

    /// Whoever can pick a name at the issuer must not get a key holder's rights by it.
    pub fn is_reserved(&self, name: &str) -> bool {
        name == callward::LOCAL || self.key_holders().any(|holder| holder == name)
    }

    /// The caller of a request for the resource at `path`.
    pub async fn identify(
        &self,
        secret: Option<&str>,
        path: &str,
    ) -> Result<Arc<Caller>, Rejection> {
        if let Some(anyone) = &self.anyone {
            return Ok(anyone.clone());
        }
        let Some(secret) = secret else {
            let challenge = self.challenge(
                StatusCode::UNAUTHORIZED,
                path,
                None,
                "it has no API key or token; send one as `Authorization: Bearer KEY`",
            );
            return Err(challenge.because("no-credentials"));
        };
        let hash: [u8; 32] = Sha256::digest(secret).into();
        if let Some(caller) = self.key_holders.get(&hash) {
            return Ok(caller.clone());
        }
        let Some(issuer) = &self.issuer else {
            return Err(self.invalid(path, "its API key is not known"));
        };
        match issuer.verify(secret, hash, &self.base_url, path).await {
            Ok((name, _)) if self.is_reserved(&name) => Err(self.invalid(
                path,
                "the user name in its token is reserved: it is \
                    `local`, or belongs to an API key",
            )),
            Ok((name, claims)) => {
                let proof = Proof::Token(Token {
                    text: secret.into(),
                    issuer: issuer.clone(),
                    time_left: time_left(&claims),
                });
                let identity = self.identity_of(&name);
                Ok(Caller { principal: Some(name), claims, proof, identity }.into())
            }
            Err(Denial::Invalid(why)) => Err(self.invalid(path, why)),
            Err(Denial::Scope) => {
                let error = Some("insufficient_scope");
                Err(self
                    .challenge(
                        StatusCode::FORBIDDEN,
                        path,
                        error,
                        "its token lacks a scope that this gateway requires",
                    )
                    .because("scope"))
            }
            Err(Denial::NoKeys) => Err(Rejection::temporary(
                "Callward cannot check your token, because it cannot reach the \
                    service that issued it. Try again shortly.",
            )
            .because("issuer")),
        }
    }

    pub fn invalid(&self, path: &str, why: &str) -> Rejection {
        self.challenge(StatusCode::UNAUTHORIZED, path, Some("invalid_token"), why)
            .because("bad-credentials")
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
        if let Some(Issuer { config, .. }) = self.issuer.as_deref() {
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
        let Issuer { config, .. } = self.issuer.as_deref()?;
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

/// The key or token in a request's headers.
pub fn secret_in(headers: &HeaderMap) -> Option<&str> {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let bearer = text(AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
    let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    text("x-api-key").or(bearer.map(|(_, token)| token.trim()))
}

fn hash_of(key: &str, place: &str) -> Result<[u8; 32]> {
    let Some(digits) = key.strip_prefix("sha256:") else {
        ensure!(
            key.len() >= SHORTEST_KEY,
            "{place}: a key needs {SHORTEST_KEY} characters or more"
        );
        return Ok(Sha256::digest(key).into());
    };
    let mut hash = [0; 32];
    if hex::decode_to_slice(digits, &mut hash).is_err() {
        bail!("{place}: `sha256:` must be followed by 64 hexadecimal digits");
    }
    Ok(hash)
}
