//! The login of whoever runs the command: the browser comes back to loopback, and a file keeps it.

use std::time::Duration;

use anyhow::{Context, Result};
use callward::Guard;
use tokio::time::timeout;

use super::callback::Callback;
use super::flow::{Flow, Options, revoke};
use crate::remote::address::Address;
use crate::remote::logins::Store;

const PERSON_TIMEOUT: Duration = Duration::from_secs(600);

/// A login that waits for the person to visit its page.
pub struct Pending {
    flow: Flow,
    callback: Callback,
    store: Store,
}

fn store(guard: &Guard, address: &Address) -> Result<Store> {
    let state = guard
        .state_folder()
        .context("there is nowhere to keep a login, because `state` in the config is \"memory\"")?;
    Ok(Store::new(state, &address.url))
}

impl Pending {
    pub async fn begin(guard: &Guard, address: &Address, mut options: Options) -> Result<Self> {
        let store = store(guard, address)?;
        if !options.scopes.is_empty()
            && let Ok(Some(last)) = store.read()
        {
            options.scopes.extend(last.credentials.granted_scopes);
        }
        let callback = Callback::listen(options.port.unwrap_or_default()).await?;
        let flow = Flow::begin(guard, address, options, callback.url.as_str()).await?;
        Ok(Self { flow, callback, store })
    }

    pub fn page(&self) -> &str {
        &self.flow.page
    }

    /// Waits for the browser to come back, and keeps the tokens.
    pub async fn finish(self) -> Result<()> {
        let answer = timeout(PERSON_TIMEOUT, self.callback.wait(self.flow.state())).await;
        let answer = answer.ok().context("nobody logged in within ten minutes")??;
        let login = self.flow.finish(&answer).await?;
        self.store.lock().await?.write(&login)
    }
}

/// Forgets the tokens, and says whether the authorization server has revoked them too.
/// Nothing if there was no login.
pub async fn log_out(guard: &Guard, address: &Address) -> Result<Option<bool>> {
    let store = store(guard, address)?;
    let locked = store.lock().await?;
    let Some(login) = store.read().transpose() else { return Ok(None) };
    locked.remove()?;
    drop(locked);
    let Ok(login) = login else { return Ok(Some(false)) };
    Ok(Some(revoke(&login).await.is_some()))
}
