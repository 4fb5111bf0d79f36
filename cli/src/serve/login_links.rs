//! The pages by which a principal logs in to a server.
//!
//! Whoever opens a link first proves that they are its principal: at the issuer, or with their key
//! or token. So a link that is sent on to someone else binds nobody's account to it.

use std::sync::Arc;

use anyhow::Context;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use callward::Event;
use callward::config::{LogLevel, OAuthClient};
use callward::hosting::{self, printable, random_hex};
use hyper::header::{self, HeaderName};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use oauth2::url::form_urlencoded;
use sha2::{Digest, Sha256};

use super::access::secret_in;
use super::accounts::Stored;
use super::backend::Backend;
use super::blocking::without_stalling;
use super::fairness::{Fairness, stranger};
use super::jwt::Issuer;
use super::login_cookie::{self, Step};
use super::oauth_requests::grant;
use super::rejection::Rejection;
use super::services::Services;
use super::settings::Settings;
use super::view::{LOGIN_PATH, link_tag};
use crate::log;
use crate::remote::oauth::{Flow, Query, revoke};
use crate::remote::{Address, private_url};

const CALLBACK: &str = "callback";
const HEADERS: [(HeaderName, &str); 3] = [
    (header::CACHE_CONTROL, "no-store"),
    (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'"),
    // With less, a browser would send our own form with the origin `null`.
    (header::REFERRER_POLICY, "same-origin"),
];
const FORM: &str = r#"<form method="post"><p><label>Your key or token for this gateway:
<input name="secret" type="password" autocomplete="off" required autofocus></label>
<button>Continue</button></form>"#;

pub struct Visit<'a> {
    pub settings: &'a Settings,
    pub services: &'a Services,
    pub fairness: &'a Fairness,
    pub head: &'a Parts,
    /// The request's body.
    pub form: &'a [u8],
}

/// `path` is what follows [`LOGIN_PATH`].
pub async fn answer(visit: &Visit<'_>, path: &str) -> Result<Response, Rejection> {
    match path.split_once('/') {
        None if path == CALLBACK => visit.back_from_issuer().await,
        Some((service, CALLBACK)) => visit.back_from_server(visit.backend(service)?).await,
        Some((service, tag)) => visit.open_link(visit.backend(service)?, tag).await,
        None => Err(no_such_link()),
    }
}

impl Visit<'_> {
    fn backend(&self, service: &str) -> Result<&Backend, Rejection> {
        let backend = self.services.backend(service).filter(|it| it.entry().login.is_some());
        backend.map(|backend| &**backend).ok_or_else(no_such_link)
    }

    fn login_of(&self, backend: &Backend, principal: &str) -> Result<(Address, Stored), Rejection> {
        let identity = self.settings.access.identity_of(principal);
        backend.login_of(principal, &identity).ok_or_else(no_such_link)
    }

    async fn open_link(&self, backend: &Backend, tag: &str) -> Result<Response, Rejection> {
        let (access, form) = (&self.settings.access, fields(self.form));
        let secret = secret_in(&self.head.headers).or(form.get("secret").map(|it| it.trim()));
        if secret.is_none() && access.is_required() {
            let has_key = access.key_holders().any(|holder| link_tag(holder) == tag);
            if let Some((issuer, client)) = self.issuer().filter(|_| !has_key) {
                return self.send_to_issuer(issuer, client, backend.name(), tag).await;
            }
            let text = format!(
                "Before you log in to {}, enter the key or token that your client \
                    uses, to show that this link is yours.",
                backend.name()
            );
            return Ok(html(StatusCode::OK, &text, FORM));
        }
        // The token may have been issued for this service, or for all as one.
        let caller = match access.identify(secret, &format!("/{}/mcp", backend.name())).await {
            Ok(caller) => caller,
            Err(_) => access.identify(secret, "/mcp").await?,
        };
        check_owner(caller.name(), tag)?;
        if self.head.method == Method::DELETE {
            return self.log_out(backend, caller.name()).await;
        }
        self.send_to_server(backend, caller.name()).await
    }

    fn issuer(&self) -> Option<(&Arc<Issuer>, &OAuthClient)> {
        let issuer = self.settings.access.issuer()?;
        Some((issuer, issuer.config.client.as_ref()?))
    }

    fn url_of(&self, path: &str) -> String {
        format!("{}{LOGIN_PATH}{path}", self.services.rules.base_url)
    }

    async fn send_to_issuer(
        &self,
        issuer: &Issuer,
        client: &OAuthClient,
        service: &str,
        tag: &str,
    ) -> Result<Response, Rejection> {
        let page = issuer.endpoint("authorization_endpoint").await;
        let mut page =
            page.and_then(|page| private_url(&page, "the issuer's page")).map_err(failed)?;
        let (state, verifier) = (random_hex::<16>()?, random_hex::<32>()?);
        page.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &client.id),
            ("redirect_uri", &self.url_of(CALLBACK)),
            ("scope", "openid profile email"),
            ("state", &state),
            ("nonce", &state),
            ("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&verifier))),
            ("code_challenge_method", "S256"),
        ]);
        let step = Step::Identifying { service: service.into(), tag: tag.into(), state, verifier };
        self.redirect(page.as_str(), &step)
    }

    async fn back_from_issuer(&self) -> Result<Response, Rejection> {
        let (query, step) = self.returned();
        let (Some(Step::Identifying { service, tag, state, verifier }), Some((issuer, client))) =
            (step, self.issuer())
        else {
            return Err(not_begun_here());
        };
        let code = query.get("code").filter(|_| query.get("state") == Some(&state));
        let code = code.ok_or_else(not_begun_here)?;
        let _lease = self
            .fairness
            .admit(&Some(stranger()), self.settings.serve.max_requests_per_second)
            .await?;
        let redirect = self.url_of(CALLBACK);
        let fields = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &redirect),
            ("code_verifier", &verifier),
        ];
        let url = issuer.endpoint("token_endpoint").await.map_err(failed)?;
        let granted = grant(&url, client, &fields).await.map_err(failed)?;
        let token =
            granted["id_token"].as_str().context("the issuer gave no ID token").map_err(failed)?;
        let principal = issuer.verify_identity(token, &client.id, &state).await.ok();
        let principal = principal.filter(|name| !self.settings.access.is_reserved(name));
        let principal = principal.context("the issuer's ID token is not valid").map_err(failed)?;
        check_owner(&principal, &tag)?;
        self.send_to_server(self.backend(&service)?, &principal).await
    }

    async fn send_to_server(
        &self,
        backend: &Backend,
        principal: &str,
    ) -> Result<Response, Rejection> {
        let _lease = self
            .fairness
            .admit(&Some(principal.into()), self.settings.serve.max_requests_per_second)
            .await?;
        let (address, stored) = self.login_of(backend, principal)?;
        let options = backend.entry().login.as_ref().ok_or_else(no_such_link)?.into();
        // Each service has a callback of its own, so that none can take another's code.
        let redirect = self.url_of(&format!("{}/{CALLBACK}", backend.name()));
        let flow = Flow::begin(self.services.guard(), &address, options, &redirect)
            .await
            .map_err(failed)?;
        stored.keep_flow(&flow)?;
        let (service, state) = (backend.name().to_string(), flow.state().into());
        self.redirect(
            &flow.page,
            &Step::Authorizing { service, principal: principal.into(), state },
        )
    }

    async fn back_from_server(&self, backend: &Backend) -> Result<Response, Rejection> {
        let (query, Some(Step::Authorizing { service, principal, state })) = self.returned() else {
            return Err(not_begun_here());
        };
        if service != **backend.name() || query.get("state") != Some(&state) {
            return Err(not_begun_here());
        }
        let (_, stored) = self.login_of(backend, &principal)?;
        let flow = stored.take_flow(&state)?.ok_or_else(not_begun_here)?;
        if !query.contains_key("code") {
            return Ok(page(StatusCode::FORBIDDEN, &format!("{service} has refused the login.")));
        }
        stored.replace(Some(&flow.finish(&query).await.map_err(failed)?))?;
        self.record("logged_in", &service, &principal)?;
        let text = format!("{principal} is logged in to {service}. You can close this page.");
        Ok(page(StatusCode::OK, &text))
    }

    async fn log_out(&self, backend: &Backend, principal: &str) -> Result<Response, Rejection> {
        let (_, stored) = self.login_of(backend, principal)?;
        if let Some(login) = stored.replace(None)? {
            self.record("logged_out", backend.name(), principal)?;
            revoke(&login).await;
        }
        Ok(StatusCode::NO_CONTENT.into_response())
    }

    /// What a browser has come back with.
    fn returned(&self) -> (Query, Option<Step>) {
        let query = fields(self.head.uri.query().unwrap_or_default().as_bytes());
        (query, login_cookie::read(&self.services.rules, &self.head.headers))
    }

    fn redirect(&self, to: &str, step: &Step) -> Result<Response, Rejection> {
        let cookie = login_cookie::write(&self.services.rules, step)?;
        let headers = [(header::LOCATION, to), (header::SET_COOKIE, &cookie)];
        Ok((StatusCode::SEE_OTHER, HEADERS, headers).into_response())
    }

    fn record(&self, name: &'static str, service: &str, principal: &str) -> Result<(), Rejection> {
        let (guard, now) = (self.services.guard(), std::time::SystemTime::now());
        let id = without_stalling(true, || {
            hosting::audit(guard, name, service, now, |record| record.text("principal", principal))
        })?;
        if guard.config().log_level <= LogLevel::Info {
            let message = format!("{service}: {principal} has {}", name.replace('_', " "));
            log::event(&Event::new(LogLevel::Info, name, Some(id), message));
        }
        Ok(())
    }
}

fn fields(encoded: &[u8]) -> Query {
    form_urlencoded::parse(encoded).into_owned().collect()
}

fn check_owner(principal: &str, tag: &str) -> Result<(), Rejection> {
    if link_tag(principal) == tag {
        return Ok(());
    }
    let why = "This link was made for someone else. Use the one that your own client gives you.";
    Err(Rejection::new(StatusCode::FORBIDDEN, why).because("login-link"))
}

fn no_such_link() -> Rejection {
    Rejection::new(StatusCode::NOT_FOUND, "There is no such link.")
}

fn not_begun_here() -> Rejection {
    let why = "This login has expired, or was begun in another browser. Open your link again.";
    Rejection::new(StatusCode::FORBIDDEN, why).because("login-link")
}

fn failed(error: anyhow::Error) -> Rejection {
    log::line(&format!("a login failed: {error:#}"));
    Rejection::new(StatusCode::BAD_GATEWAY, "The login failed; Callward's log says why.")
}

/// A page that only says `text`.
pub fn page(status: StatusCode, text: &str) -> Response {
    html(status, text, "")
}

fn html(status: StatusCode, text: &str, markup: &str) -> Response {
    let text = printable(text).replace('&', "&amp;").replace('<', "&lt;");
    let page = format!(
        "<!doctype html><html lang=\"en\"><meta name=\"viewport\" content=\"width=device-width\">\
         <title>Callward</title><h1>Callward</h1><p>{text}</p>{markup}"
    );
    (status, HEADERS, [(header::CONTENT_TYPE, "text/html; charset=utf-8")], page).into_response()
}
