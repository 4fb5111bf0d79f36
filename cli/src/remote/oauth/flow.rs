//! Logging in with the authorization code flow, and revoking what it gave.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use callward::{Guard, config};
use callward_wire::{self as wire, method};
use oauth2::url::form_urlencoded::Serializer;
use reqwest::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use reqwest::{Method, StatusCode, Url};
use rmcp::transport::auth::{
    AuthorizationMetadata, CredentialStore, InMemoryCredentialStore, InMemoryStateStore,
    OAuthClientConfig, StateStore, StoredAuthorizationState,
};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::callback::Query;
use crate::remote::address::{Address, private_url};
use crate::remote::bearer::manager;
use crate::remote::client;
use crate::remote::http::{Http, POST_HEADERS, Request};
use crate::remote::logins::{Login, VERSION};
use crate::setup::expand;

const SERVER_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args, Default)]
pub struct Options {
    /// A scope to ask for, beside those of the last login [default: what the server asks for]
    #[arg(long = "scope", value_name = "SCOPE")]
    pub(super) scopes: Vec<String>,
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
    pub(super) port: Option<u16>,
    /// Let the server name an authorization server on a private network
    #[arg(long)]
    allow_private_addresses: bool,
}

impl From<&config::Login> for Options {
    fn from(login: &config::Login) -> Self {
        Self {
            scopes: login.scopes.clone(),
            client_id: login.client.as_ref().map(|client| client.id.clone()),
            client_secret: login.client.as_ref().and_then(|client| client.secret.clone()),
            allow_private_addresses: login.allow_private_addresses,
            ..Self::default()
        }
    }
}

/// A login that waits for the person to visit `page`. Any process can finish it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Flow {
    pub page: String,
    url: String,
    /// With which the server turned away a request without a token.
    challenge: Option<String>,
    metadata: AuthorizationMetadata,
    client_id: String,
    client_secret: Option<String>,
    redirect: String,
    allows_private_addresses: bool,
    authorization: StoredAuthorizationState,
}

impl Flow {
    /// The browser is to come back to `redirect`.
    pub async fn begin(
        guard: &Guard,
        address: &Address,
        options: Options,
        redirect: &str,
    ) -> Result<Self> {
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
        ensure!(
            refusal.is_some() || found.source.is_discovered(),
            "this server does not ask for a login"
        );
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
        if scopes.is_empty() {
            scopes = manager.select_initial_scopes(&[]).await;
        }
        // Without it, some servers give no refresh token.
        let offered = metadata.scopes_supported.iter().flatten();
        if !scopes.is_empty() {
            scopes.extend(offered.filter(|scope| *scope == "offline_access").cloned());
        }
        let scopes: indexmap::IndexSet<_> = scopes.iter().map(String::as_str).collect();
        let scopes = Vec::from_iter(scopes);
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
                let mut client = OAuthClientConfig::new(id, redirect);
                let secret = options.client_secret.map(|it| expand(&it, "--client-secret"));
                client.client_secret = secret.transpose()?;
                client
            }
            None => {
                (manager.register_client("Callward", redirect, &scopes).await).context(advice)?
            }
        };
        let (client_id, client_secret) = (client.client_id.clone(), client.client_secret.clone());
        manager.configure_client(client)?;
        let states = InMemoryStateStore::new();
        manager.set_state_store(states.clone());
        let page = manager.get_authorization_url(&scopes).await?;
        let state = parameter(&page, "state")
            .context("the login page's address has no `state` parameter")?;
        Ok(Self {
            page,
            url: url.into(),
            challenge: challenge.map(Into::into),
            metadata,
            client_id,
            client_secret,
            redirect: redirect.into(),
            allows_private_addresses: options.allow_private_addresses,
            authorization: states
                .load(&state)
                .await?
                .context("the login page's address has no `state` parameter")?,
        })
    }

    /// The `state` that the browser comes back with.
    pub fn state(&self) -> &str {
        &self.authorization.csrf_token
    }

    /// Trades what the browser has come back with for tokens.
    pub async fn finish(self, answer: &Query) -> Result<Login> {
        let Some(code) = answer.get("code") else {
            let reason = answer.get("error_description").or(answer.get("error"));
            bail!("the login was refused: {}", reason.map_or("no reason given", String::as_str));
        };
        let resource = parameter(&self.page, "resource").unwrap_or_else(|| self.url.clone());
        let mut manager = manager(&Url::parse(&self.url)?, self.allows_private_addresses).await?;
        if resource != self.url {
            // This is the only way to teach rmcp the resource's name.
            manager.resolve_metadata_from_challenge(self.challenge.as_deref()).await?;
        }
        manager.set_metadata(self.metadata.clone());
        manager.set_allow_missing_response_issuer(true);
        let mut client = OAuthClientConfig::new(&self.client_id, &self.redirect);
        client.client_secret.clone_from(&self.client_secret);
        manager.configure_client(client)?;
        let (states, credentials) = (InMemoryStateStore::new(), InMemoryCredentialStore::new());
        states.save(self.state(), self.authorization.clone()).await?;
        manager.set_state_store(states);
        manager.set_credential_store(credentials.clone());
        let issuer = answer.get("iss").map(String::as_str);
        manager.exchange_code_for_token_with_issuer(code, self.state(), issuer).await?;
        Ok(Login {
            version: VERSION,
            resource,
            url: self.url,
            authorization_server: self.metadata,
            allows_private_addresses: self.allows_private_addresses,
            client_secret: self.client_secret,
            credentials: credentials.load().await?.context("no tokens were issued")?,
        })
    }
}

fn parameter(url: &str, wanted: &str) -> Option<String> {
    let url = Url::parse(url).ok()?;
    url.query_pairs().find(|(name, _)| name == wanted).map(|(_, value)| value.into_owned())
}

/// The challenge with which the server turns away a request without a token, if it does.
async fn refusal(guard: &Guard, address: &Address) -> Result<Option<String>> {
    let body = Some(&wire::envelope(Some("0")).text("method", method::PING).finish().into());
    let request =
        Request { method: Method::POST, url: &address.url, headers: POST_HEADERS.into(), body };
    let http = Http::new(guard, address.clone());
    let response = timeout(SERVER_TIMEOUT, http.send_with(&request, None)).await;
    let response = response.ok().context("the server does not reply")?;
    let response = response.map_err(|failure| anyhow!(failure.summary))?;
    let challenge = response.headers().get(WWW_AUTHENTICATE).and_then(|it| it.to_str().ok());
    let is_refused = response.status() == StatusCode::UNAUTHORIZED;
    Ok(is_refused.then(|| challenge.unwrap_or_default().into()))
}

/// RFC 7009, at an origin that has been trusted with the token before.
pub async fn revoke(login: &Login) -> Option<()> {
    let server = &login.authorization_server;
    let url = Url::parse(server.additional_fields.get("revocation_endpoint")?.as_str()?).ok()?;
    Url::parse(&server.token_endpoint).ok().filter(|known| known.origin() == url.origin())?;
    let token = login.refresh_token().or(login.access_token())?;
    let mut fields = vec![("token", token), ("client_id", &login.credentials.client_id)];
    fields.extend(login.client_secret.as_ref().map(|secret| ("client_secret", secret)));
    let form = Serializer::new(String::new()).extend_pairs(fields).finish();
    let request = client::client(&url).ok()?.post(url).timeout(SERVER_TIMEOUT).body(form);
    let response = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").send().await;
    response.ok()?.status().is_success().then_some(())
}
