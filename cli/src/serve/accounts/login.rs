//! Hands a principal's login to requests, and refreshes it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use callward::Error;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use reqwest::Url;
use rmcp::transport::auth::AuthError;
use tokio::time::{sleep, timeout};

use super::masked::Masked;
use super::stored::{Claim, Stored};
use crate::remote::{Failure, Login, Tokens, refreshed};

/// Less than a claim lasts.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(20);
/// How often to look whether another replica has finished its refresh.
const LOOK_EVERY: Duration = Duration::from_millis(50);

pub struct OwnLogin {
    stored: Stored,
    url: Url,
    known: Mutex<Known>,
    refreshing: tokio::sync::Mutex<()>,
    masked: Masked,
}

#[derive(Default)]
struct Known {
    login: Option<Arc<Login>>,
    /// The store's revision when it was read. Every login and logout moves that.
    revision: u64,
}

impl OwnLogin {
    pub fn new(stored: Stored, url: Url, masked: Masked) -> Self {
        Self { stored, url, known: Mutex::default(), refreshing: Default::default(), masked }
    }

    pub fn masked(&self) -> &Masked {
        &self.masked
    }

    /// It reads the store only if there was no login, or if `revision` has moved.
    pub fn exists(&self, revision: u64) -> Result<bool, Error> {
        if matches!(&*self.known.lock(), Known { login: Some(_), revision: at } if *at == revision)
        {
            return Ok(true);
        }
        let login = self.stored.read()?.map(Arc::new);
        let exists = login.is_some();
        *self.known.lock() = Known { login, revision };
        Ok(exists)
    }

    /// Nothing if the login has ended.
    async fn current(self: Arc<Self>, rejected: Option<String>) -> Result<Option<String>> {
        let Some(mut login) = self.known.lock().login.clone() else { return Ok(None) };
        let stale = login.access_token().cloned().unwrap_or_default();
        let is_rejected = rejected.as_ref() == Some(&stale);
        if is_rejected || (login.is_due() && login.refresh_token().is_some()) {
            // In a task of its own, so that a cancelled request cannot drop the next refresh token.
            let this = self.clone();
            match tokio::spawn(async move { this.replace(&stale).await }).await? {
                Ok(Some(next)) => login = next,
                Ok(None) => return Ok(None),
                Err(error) if is_rejected => return Err(error),
                // The old token may well last until the next try.
                Err(_) => {}
            }
        }
        let token = login.access_token().context("it has no token")?;
        let others = [login.refresh_token(), login.client_secret.as_ref()];
        self.masked.add(token, others.into_iter().flatten().map(String::as_str))?;
        Ok(Some(token.clone()))
    }

    /// The login after the token `stale`, whichever request or replica gets it.
    async fn replace(&self, stale: &str) -> Result<Option<Arc<Login>>> {
        let _refreshing = self.refreshing.lock().await;
        let next = loop {
            match self.stored.claim_refresh(stale)? {
                Claim::Needless(login) => break login,
                Claim::Taken => sleep(LOOK_EVERY).await,
                Claim::Granted(login) => {
                    let outcome = self.refresh(login.clone()).await;
                    let next = outcome.as_ref().map_or(Some(&login), Option::as_ref);
                    self.stored.finish_refresh(stale, next)?;
                    break outcome?;
                }
            }
        };
        let next = next.map(Arc::new);
        self.known.lock().login.clone_from(&next);
        Ok(next)
    }

    /// Nothing if only a new login will help.
    async fn refresh(&self, login: Login) -> Result<Option<Login>> {
        if login.refresh_token().is_none() {
            return Ok(None);
        }
        match timeout(REFRESH_TIMEOUT, refreshed(&self.url, &login)).await {
            Ok(Ok(credentials)) => Ok(Some(Login { credentials, ..login })),
            Ok(Err(AuthError::TokenRefreshRejected(_))) => Ok(None),
            // Its own words may repeat a token.
            Ok(Err(_)) | Err(_) => bail!("its authorization server did not refresh it"),
        }
    }
}

impl Tokens for OwnLogin {
    fn token(
        self: Arc<Self>,
        rejected: Option<String>,
    ) -> BoxFuture<'static, Result<String, Failure>> {
        const ENDED: &str =
            "the user's login to this server has ended. Try again, to get a link for a new one.";
        Box::pin(async move {
            match self.current(rejected).await {
                Ok(Some(token)) => Ok(token),
                Ok(None) => Err(Failure { for_remote_user: ENDED, ..Failure::new(ENDED) }),
                Err(error) => Err(Failure {
                    for_remote_user: "the user's login to this server could not be renewed. Try again later.",
                    ..Failure::new(format!("a user's login cannot be used: {error:#}."))
                }),
            }
        })
    }
}
