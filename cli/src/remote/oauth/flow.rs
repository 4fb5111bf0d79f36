//! Logging in with the authorization code flow, and logging out.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use callward::Guard;
use callward_wire::{self as wire, method};
use reqwest::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use reqwest::{Method, StatusCode, Url};
use rmcp::transport::auth::{
    AuthorizationManager, AuthorizationMetadata, CredentialStore, InMemoryCredentialStore,
    OAuthClientConfig,
};
use tokio::time::timeout;

use super::callback::{Callback, Query};
use crate::remote::address::{Address, private_url};
use crate::remote::bearer::manager;
use crate::remote::client;
use crate::remote::http::{Http, Request, post_headers};
use crate::remote::logins::{Login, Store, VERSION};
use crate::setup::expand;

const PERSON_TIMEOUT: Duration = Duration::from_secs(600);
const SERVER_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Options {
    /// A scope to ask for, beside those of the last login [default: what the server asks for]
    #[arg(long = "scope", value_name = "SCOPE")]
    scopes: Vec<String>,
    /// The id of a client that you registered, for a server that does not register them itself
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// That client's secret. Write '${NAME}' to read it from the environment
    #[arg(long, value_name = "SECRET", requires = "client_id")]
    client_secret: Option<String>,
    /// The https URL of a Client ID Metadata Document that you publish, for a server that takes those
    #[arg(long, value_name = "URL", conflicts_with = "client_id")]
    client_metadata_url: Option<String>,
    /// The port of the redirect to http://127.0.0.1:PORT/callback [default: any free one]
    #[arg(long)]
    port: Option<u16>,
    /// Let the server name an authorization server on a private network
    #[arg(long)]
    allow_private_addresses: bool,
}

/// A login that waits for the person to visit `page`.
pub struct Pending {
    pub page: Url,
    manager: AuthorizationManager,
    metadata: AuthorizationMetadata,
    client_secret: Option<String>,
    allows_private_addresses: bool,
    callback: Callback,
    store: Store,
    url: Url,
}

fn store(guard: &Guard, address: &Address) -> Result<Store> {
    let state = guard.state_folder().context("a login needs `state` to be a folder")?;
    Ok(Store::new(state, &address.url))
}

impl Pending {
    pub async fn begin(guard: &Guard, address: &Address, options: Options) -> Result<Self> {
        let store = store(guard, address)?;
        let url = private_url(address.url.as_str(), "the server")?;
        ensure!(
            !address.has_authorization(),
            "this server is given an Authorization header or a password, which replaces a login"
        );
        let refusal = refusal(guard, address).await?;
        let mut manager = manager(&url, options.allow_private_addresses).await?;
        let challenge = refusal.as_deref().filter(|challenge| !challenge.is_empty());
        let found = manager.resolve_metadata_from_challenge(challenge).await;
        let found = found.context("cannot find its authorization server")?;
        ensure!(refusal.is_some() || found.source.is_discovered(), "the server asks for no login");
        let metadata = found.metadata;
        private_url(&metadata.authorization_endpoint, "the authorization page")?;
        private_url(&metadata.token_endpoint, "the token endpoint")?;
        let methods = metadata.code_challenge_methods_supported.as_deref().unwrap_or_default();
        // The protocol's first revision has fixed endpoints without metadata, and requires PKCE of them.
        ensure!(
            methods.iter().any(|method| method == "S256") || !found.source.is_discovered(),
            "its authorization server does not say that it supports PKCE, which keeps a login private"
        );
        manager.set_metadata(metadata.clone());
        // A server that says that it sends `iss` still has to, and one that is sent is still checked.
        manager.set_allow_missing_response_issuer(true);

        let mut scopes = options.scopes;
        match store.read() {
            _ if scopes.is_empty() => scopes = manager.select_initial_scopes(&[]).await,
            Ok(Some(last)) => scopes.extend(last.credentials.granted_scopes),
            _ => {}
        }
        // Without it, some servers give no refresh token.
        let offered = metadata.scopes_supported.iter().flatten();
        if !scopes.is_empty() {
            scopes.extend(offered.filter(|scope| *scope == "offline_access").cloned());
        }
        let scopes: indexmap::IndexSet<_> = scopes.iter().map(String::as_str).collect();
        let scopes = Vec::from_iter(scopes);
        let callback = Callback::listen(options.port.unwrap_or_default()).await?;
        let takes_documents =
            metadata.additional_fields.get("client_id_metadata_document_supported");
        let takes_documents = takes_documents.is_some_and(|value| value == true);
        if let Some(document) = &options.client_metadata_url {
            let is_fit =
                Url::parse(document).is_ok_and(|it| it.scheme() == "https" && it.path() != "/");
            ensure!(is_fit, "--client-metadata-url: give an https URL with a path");
        }
        let advice = if takes_documents {
            "cannot register as a client; give a --client-metadata-url, or the --client-id of one"
        } else {
            "cannot register as a client; register one and give its --client-id"
        };
        let document = options.client_metadata_url.filter(|_| takes_documents);
        let client = match options.client_id.or(document) {
            Some(id) => {
                let mut client = OAuthClientConfig::new(id, callback.url.as_str());
                let secret = options.client_secret.map(|it| expand(&it, "--client-secret"));
                client.client_secret = secret.transpose()?;
                client
            }
            None => (manager.register_client("Callward", callback.url.as_str(), &scopes).await)
                .context(advice)?,
        };
        let client_secret = client.client_secret.clone();
        manager.configure_client(client)?;
        let page = Url::parse(&manager.get_authorization_url(&scopes).await?)?;
        let allows_private_addresses = options.allow_private_addresses;
        Ok(Self {
            page,
            manager,
            metadata,
            client_secret,
            allows_private_addresses,
            callback,
            store,
            url,
        })
    }

    /// Waits for the browser to come back, and keeps the tokens.
    pub async fn finish(mut self) -> Result<()> {
        let mut asked: Query = self.page.query_pairs().into_owned().collect();
        let state = asked.remove("state").context("the login has no state")?;
        let answer = timeout(PERSON_TIMEOUT, self.callback.wait(&state)).await;
        let answer = answer.ok().context("nobody logged in within ten minutes")??;
        let Some(code) = answer.get("code") else {
            let reason = answer.get("error_description").or(answer.get("error"));
            bail!("the login was refused: {}", reason.map_or("no reason given", String::as_str));
        };
        let credentials = InMemoryCredentialStore::new();
        self.manager.set_credential_store(credentials.clone());
        let issuer = answer.get("iss").map(String::as_str);
        self.manager.exchange_code_for_token_with_issuer(code, &state, issuer).await?;
        self.store.lock().await?.write(&Login {
            version: VERSION,
            resource: asked.remove("resource").unwrap_or_else(|| self.url.to_string()),
            url: self.url.into(),
            authorization_server: self.metadata,
            allows_private_addresses: self.allows_private_addresses,
            client_secret: self.client_secret,
            credentials: credentials.load().await?.context("no tokens were issued")?,
        })
    }
}

/// The challenge with which the server turns away a request without a token, if it does.
async fn refusal(guard: &Guard, address: &Address) -> Result<Option<String>> {
    let body = Some(&wire::envelope(Some("0")).text("method", method::PING).finish().into());
    let request =
        Request { method: Method::POST, url: &address.url, headers: post_headers(), body };
    let http = Http::new(guard, address.clone());
    let response = timeout(SERVER_TIMEOUT, http.send_with(&request, None)).await;
    let response = response.ok().context("the server does not reply")?;
    let response = response.map_err(|failure| anyhow!(failure.summary))?;
    let challenge = response.headers().get(WWW_AUTHENTICATE).and_then(|it| it.to_str().ok());
    let is_refused = response.status() == StatusCode::UNAUTHORIZED;
    Ok(is_refused.then(|| challenge.unwrap_or_default().into()))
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

/// RFC 7009, at an origin that has been trusted with the token before.
async fn revoke(login: &Login) -> Option<()> {
    let server = &login.authorization_server;
    let url = Url::parse(server.additional_fields.get("revocation_endpoint")?.as_str()?).ok()?;
    Url::parse(&server.token_endpoint).ok().filter(|known| known.origin() == url.origin())?;
    let mut form = oauth2::url::form_urlencoded::Serializer::new(String::new());
    form.append_pair("token", login.refresh_token().or(login.access_token())?);
    form.append_pair("client_id", &login.credentials.client_id);
    login.client_secret.as_ref().map(|secret| form.append_pair("client_secret", secret));
    let request = client::client(&url).ok()?.post(url).timeout(SERVER_TIMEOUT).body(form.finish());
    let response = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").send().await;
    response.ok()?.status().is_success().then_some(())
}
