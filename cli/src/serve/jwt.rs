//! Verifies tokens against their issuer's keys.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use callward::config::Jwt;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation, get_current_timestamp};
use parking_lot::Mutex;
use reqwest::Url;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::oauth_requests::fetch;
use super::signatures;
use crate::log;
use crate::remote::private_url;
use crate::setup::expand;

/// How soon a key that the issuer has withdrawn stops counting.
const KEYS_KEPT_FOR: Duration = Duration::from_secs(300);
/// Anyone can send a token with an unknown key, so that makes us ask only this often.
const ASK_AT_MOST_EVERY: Duration = Duration::from_secs(5);
/// How long a health check waits for the issuer. After that it reports the last try.
const HEALTH_WAIT: Duration = Duration::from_millis(500);
const MOST_REMEMBERED: usize = 10_000;
const LONGEST_PRINCIPAL: usize = 256;
const CLOCK_LEEWAY_SECONDS: u64 = 30;

type TokenClaims = Arc<Map<String, Value>>;

pub struct Issuer {
    pub config: Jwt,
    keys: Mutex<Option<Arc<Keys>>>,
    /// Held while the keys are fetched, with the time of the last try.
    asked: tokio::sync::Mutex<Option<Instant>>,
    /// Whether the last try failed.
    is_away: AtomicBool,
    metadata: Mutex<Option<(Instant, Arc<Value>)>>,
}

#[derive(PartialEq, Eq)]
pub enum Health {
    Reachable,
    /// Its last keys go on counting.
    Away,
    /// No token can be checked.
    NeverReached,
}

struct Keys {
    by_id: Vec<(Option<String>, DecodingKey)>,
    fetched: Instant,
    /// The tokens that these keys have signed, by their hash. A signature costs more than a call.
    verified: Mutex<HashMap<[u8; 32], TokenClaims>>,
}

pub enum Denial {
    Invalid(&'static str),
    Scope,
    NoKeys,
}

/// How much longer a token with these claims is accepted.
pub fn time_left(claims: &Map<String, Value>) -> Duration {
    let expires = claim(claims, "exp").as_f64().unwrap_or_default() as u64;
    let refused_from = expires.saturating_add(CLOCK_LEEWAY_SECONDS + 1);
    Duration::from_secs(refused_from.saturating_sub(get_current_timestamp()))
}

impl Issuer {
    pub fn new(config: &Jwt) -> Result<Self> {
        private_url(&config.issuer, "serve.jwt.issuer")?;
        if let Some(url) = &config.jwks_url {
            private_url(url, "serve.jwt.jwksUrl")?;
        }
        signatures::install();
        if let Some(secret) = config.client.as_ref().and_then(|client| client.secret.as_ref()) {
            expand(secret, "serve.jwt.client.secret")?;
        }
        let (keys, asked, is_away, metadata) = Default::default();
        Ok(Self { config: config.clone(), keys, asked, is_away, metadata })
    }

    /// Asks for the keys, unless that was done a moment ago.
    pub async fn health(self: &Arc<Self>) -> Health {
        let this = self.clone();
        let asking = tokio::spawn(async move {
            if let Ok(mut asked) = this.asked.try_lock() {
                this.renew_keys(&mut asked).await;
            }
        });
        let _ = tokio::time::timeout(HEALTH_WAIT, asking).await;
        if self.keys.lock().is_none() {
            Health::NeverReached
        } else if self.is_away.load(Relaxed) {
            Health::Away
        } else {
            Health::Reachable
        }
    }

    /// The principal and the claims of a token for the resource at `path`.
    pub async fn verify(
        &self,
        token: &str,
        hash: [u8; 32],
        base_url: &str,
        path: &str,
    ) -> Result<(Arc<str>, TokenClaims), Denial> {
        let fresh = self.keys.lock().clone().filter(|keys| keys.fetched.elapsed() < KEYS_KEPT_FOR);
        let claims = match fresh.and_then(|keys| keys.verified.lock().get(&hash).cloned()) {
            Some(claims) => claims,
            None => Box::pin(self.check_signature(token, hash)).await?,
        };
        if time_left(&claims).is_zero() {
            return Err(Denial::Invalid("its token has expired"));
        }
        let is_ours = |audience: &str| match &self.config.audience {
            Some(wanted) => audience == wanted,
            None => {
                audience.strip_prefix(base_url).is_some_and(|rest| ["", "/", path].contains(&rest))
            }
        };
        if !texts(claim(&claims, "aud")).any(is_ours) {
            return Err(Denial::Invalid(
                "its token was issued for another service (see its `aud` claim)",
            ));
        }
        let scopes = || {
            texts(claim(&claims, "scope"))
                .chain(texts(claim(&claims, "scp")))
                .flat_map(|it| it.split(' '))
        };
        if !self.config.scopes.iter().all(|wanted| scopes().any(|scope| scope == wanted)) {
            return Err(Denial::Scope);
        }
        Ok((self.principal_in(&claims)?, claims))
    }

    /// The principal of an OpenID Connect ID token that was issued to `client` for this login.
    pub async fn verify_identity(
        &self,
        token: &str,
        client: &str,
        nonce: &str,
    ) -> Result<Arc<str>, Denial> {
        let claims = self.check_signature(token, Sha256::digest(token).into()).await?;
        if !texts(claim(&claims, "aud")).any(|it| it == client) || claim(&claims, "nonce") != nonce
        {
            return Err(Denial::Invalid("its ID token was issued for another login"));
        }
        self.principal_in(&claims)
    }

    fn principal_in(&self, claims: &Map<String, Value>) -> Result<Arc<str>, Denial> {
        let name = claim(claims, self.config.principal_claim.as_deref().unwrap_or("sub")).as_str();
        let name = name.filter(|name| (1..=LONGEST_PRINCIPAL).contains(&name.len()));
        name.map(Into::into).ok_or(Denial::Invalid(
            "its token does not name a user (see `serve.jwt.principalClaim`)",
        ))
    }

    async fn check_signature(&self, token: &str, hash: [u8; 32]) -> Result<TokenClaims, Denial> {
        let invalid = || Denial::Invalid("its token is not valid");
        let header = jsonwebtoken::decode_header(token).map_err(|_| invalid())?;
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.config.issuer]);
        validation.set_required_spec_claims(&["exp", "iss"]);
        (validation.validate_aud, validation.validate_nbf) = (false, true);
        validation.leeway = CLOCK_LEEWAY_SECONDS;
        let keys = self.keys_with(header.kid.as_deref()).await.ok_or(Denial::NoKeys)?;
        let decode = |key| jsonwebtoken::decode::<Map<String, Value>>(token, key, &validation).ok();
        let claims = Arc::new(
            keys.named(header.kid.as_deref()).find_map(decode).ok_or_else(invalid)?.claims,
        );
        let mut verified = keys.verified.lock();
        if verified.len() >= MOST_REMEMBERED {
            verified.clear();
        }
        verified.insert(hash, claims.clone());
        Ok(claims)
    }

    /// While the issuer cannot be reached, its last keys go on counting.
    async fn keys_with(&self, id: Option<&str>) -> Option<Arc<Keys>> {
        let known = self.keys.lock().clone().filter(|keys| keys.named(id).next().is_some());
        let mut asked = match (known, self.asked.try_lock()) {
            (Some(keys), _) if keys.fetched.elapsed() < KEYS_KEPT_FOR => return Some(keys),
            // One request waits for fresh keys, and not all.
            (Some(keys), Err(_)) => return Some(keys),
            (_, Ok(asked)) => asked,
            (None, Err(_)) => self.asked.lock().await,
        };
        self.renew_keys(&mut asked).await;
        self.keys.lock().clone()
    }

    async fn renew_keys(&self, asked: &mut Option<Instant>) {
        if asked.is_some_and(|asked| asked.elapsed() < ASK_AT_MOST_EVERY) {
            return;
        }
        let fetched = self.fetch_keys().await;
        self.is_away.store(fetched.is_err(), Relaxed);
        match fetched {
            Ok(keys) => *self.keys.lock() = Some(keys.into()),
            Err(error) => log::line(&format!(
                "cannot fetch the signing keys of `serve.jwt.issuer`, which \
                    tokens are checked with: {error:#}"
            )),
        }
        *asked = Some(Instant::now());
    }

    async fn fetch_keys(&self) -> Result<Keys> {
        let url = match &self.config.jwks_url {
            Some(url) => url.clone(),
            None => self.endpoint("jwks_uri").await?,
        };
        let usable = |key: &Value| {
            let jwk: Jwk = serde_json::from_value(key.clone()).ok()?;
            let key = DecodingKey::from_jwk(&jwk).ok()?;
            // Whoever can read a shared secret could sign with it.
            let signs = key.family() != AlgorithmFamily::Hmac
                && jwk.common.public_key_use != Some(PublicKeyUse::Encryption);
            signs.then_some((jwk.common.key_id, key))
        };
        let set = fetch(&url).await?;
        let by_id = set["keys"].as_array().context("it has no `keys`")?.iter().filter_map(usable);
        Ok(Keys { by_id: by_id.collect(), fetched: Instant::now(), verified: Mutex::default() })
    }

    /// A URL in the issuer's metadata.
    pub async fn endpoint(&self, name: &str) -> Result<String> {
        let kept = self.metadata.lock().clone().filter(|(at, _)| at.elapsed() < KEYS_KEPT_FOR);
        let metadata = match kept {
            Some((_, metadata)) => metadata,
            None => {
                let metadata = Arc::new(self.discover().await?);
                *self.metadata.lock() = Some((Instant::now(), metadata.clone()));
                metadata
            }
        };
        Ok(metadata[name].as_str().with_context(|| format!("its metadata has no `{name}`"))?.into())
    }

    /// The issuer's metadata, by OpenID Connect's rule or that of RFC 8414.
    async fn discover(&self) -> Result<Value> {
        let (issuer, url) = (&self.config.issuer, Url::parse(&self.config.issuer)?);
        let openid = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        let (origin, path) = (url.origin().ascii_serialization(), url.path().trim_end_matches('/'));
        let metadata = match fetch(&openid).await {
            Ok(metadata) => metadata,
            Err(_) => {
                fetch(&format!("{origin}/.well-known/oauth-authorization-server{path}")).await?
            }
        };
        ensure!(metadata["issuer"] == **issuer, "its metadata names another issuer");
        Ok(metadata)
    }
}

impl Keys {
    fn named(&self, id: Option<&str>) -> impl Iterator<Item = &DecodingKey> {
        let is_meant = move |own: Option<&str>| id.zip(own).is_none_or(|(id, own)| id == own);
        self.by_id.iter().filter(move |(own, _)| is_meant(own.as_deref())).map(|(_, key)| key)
    }
}

/// A claim that may be a string or a list of them.
fn texts(claim: &Value) -> impl Iterator<Item = &str> {
    claim.as_array().into_iter().flatten().chain([claim]).filter_map(Value::as_str)
}

fn claim<'a>(claims: &'a Map<String, Value>, name: &str) -> &'a Value {
    claims.get(name).unwrap_or(&Value::Null)
}
