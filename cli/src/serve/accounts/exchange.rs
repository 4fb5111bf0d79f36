//! Trades a client's token for one that its server takes (RFC 8693).

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use callward::config::TokenExchange;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::masked::Masked;
use crate::remote::{Failure, Tokens};
use crate::serve::caller::Token;
use crate::serve::oauth_requests::grant;

const GRANT_TYPE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";
/// How long a token is used if its issuer does not say, and at most.
const USUAL_SECONDS: u64 = 300;
const MOST_SECONDS: u64 = 3600;
/// How long before its end a token is replaced.
const MARGIN: Duration = Duration::from_secs(30);

pub struct Exchange {
    config: TokenExchange,
    resource: String,
    /// The token of the principal's latest request.
    subject: Mutex<Token>,
    /// What it was exchanged for, and until when that is used. It is never stored.
    issued: tokio::sync::Mutex<Option<(String, Instant)>>,
    masked: Masked,
}

impl Exchange {
    pub fn new(config: &TokenExchange, resource: String, subject: &Token, masked: Masked) -> Self {
        let (config, subject) = (config.clone(), subject.clone().into());
        Self { config, resource, subject, issued: Default::default(), masked }
    }

    pub fn set_subject(&self, token: &Token) {
        *self.subject.lock() = token.clone();
    }

    pub fn masked(&self) -> &Masked {
        &self.masked
    }

    async fn current(&self, rejected: Option<String>) -> Result<String> {
        let mut issued = self.issued.lock().await;
        issued.take_if(|(token, until)| {
            Some(&*token) == rejected.as_ref() || *until <= Instant::now()
        });
        let (token, _) = match &mut *issued {
            Some(kept) => kept,
            absent => absent.insert(Box::pin(self.exchange()).await?),
        };
        self.masked.add(token, std::iter::empty())?;
        Ok(token.clone())
    }

    async fn exchange(&self) -> Result<(String, Instant)> {
        let (subject, scopes) = (self.subject.lock().clone(), self.config.scopes.join(" "));
        let url = match &self.config.token_url {
            Some(url) => url.clone(),
            None => subject.issuer.endpoint("token_endpoint").await?,
        };
        let mut fields = vec![
            ("grant_type", GRANT_TYPE),
            ("subject_token", &*subject.text),
            ("subject_token_type", ACCESS_TOKEN),
            ("requested_token_type", ACCESS_TOKEN),
        ];
        fields.push(match &self.config.audience {
            Some(audience) => ("audience", audience),
            None => ("resource", &self.resource),
        });
        if !scopes.is_empty() {
            fields.push(("scope", &scopes));
        }
        let answer = grant(&url, &self.config.client, &fields).await?;
        let token = answer["access_token"].as_str().context("its answer has no token")?;
        ensure!(token != &*subject.text, "it gave the client's own token back");
        let seconds = answer["expires_in"].as_u64().unwrap_or(USUAL_SECONDS).min(MOST_SECONDS);
        let life = Duration::from_secs(seconds);
        Ok((token.into(), Instant::now() + life - MARGIN.min(life / 2)))
    }
}

impl Tokens for Exchange {
    fn token(
        self: Arc<Self>,
        rejected: Option<String>,
    ) -> BoxFuture<'static, Result<String, Failure>> {
        Box::pin(async move {
            self.current(rejected).await.map_err(|error| Failure {
                for_remote_user: "the user's token could not be exchanged for one that this \
                    server accepts. Nothing was sent.",
                ..Failure::new(format!("a token could not be exchanged: {error:#}."))
            })
        })
    }
}
