//! Who may use the API: the holder of the password, or of a token that the page got for it.
//!
//! The page sends its token in a header. A cookie would also go to every other port of the host.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::SystemTime;

use axum::extract::{ConnectInfo, Extension, Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use callward_gateway::sign_in;
use serde_json::json;

use super::answer::{Answer, Refusal, answer, blocking};
use super::password::Administrator;
use super::state::{Admin, Shared};

/// The page sends this, and is then not challenged, so that the browser opens no dialog of its own.
const FROM_PAGE: &str = "callward-page";

pub async fn admit(
    State(admin): Shared,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Response {
    let headers = request.headers();
    if is_cross_site(headers, &admin.base_url) {
        let detail = "requests from other sites are refused";
        return Refusal::new(StatusCode::FORBIDDEN, detail).into_response();
    }
    let found = match (credentials(headers, "basic"), credentials(headers, "bearer")) {
        (Some(encoded), _) => Ok(by_password(admin, peer, &encoded).await),
        (_, Some(token)) => blocking(admin, move |admin| by_token(admin, &token)).await,
        _ => Ok(Found::Nobody),
    };
    match found {
        Ok(Found::Administrator(administrator)) => {
            request.extensions_mut().insert(administrator);
            next.run(request).await
        }
        Ok(Found::Nobody) => {
            let scheme = if headers.contains_key(FROM_PAGE) { "Bearer" } else { "Basic" };
            let challenge = [(WWW_AUTHENTICATE, format!("{scheme} realm=\"Callward\""))];
            let detail = "the admin password is missing or wrong";
            (challenge, Refusal::new(StatusCode::UNAUTHORIZED, detail)).into_response()
        }
        Ok(Found::TooManyGuesses) => {
            let detail = "too many wrong passwords came from this address; try again shortly";
            let refusal = Refusal::new(StatusCode::TOO_MANY_REQUESTS, detail);
            ([(RETRY_AFTER, "10")], refusal).into_response()
        }
        Err(refusal) => refusal.into_response(),
    }
}

enum Found {
    Administrator(Administrator),
    Nobody,
    /// The guess was not looked at.
    TooManyGuesses,
}

fn by_token(admin: &Admin, token: &str) -> Result<Found, Refusal> {
    for one in admin.passwords.administrators() {
        if sign_in::is_signed_in(&admin.guard, token, &one.password, SystemTime::now())? {
            return Ok(Found::Administrator(one.clone()));
        }
    }
    Ok(Found::Nobody)
}

async fn by_password(admin: Arc<Admin>, peer: SocketAddr, encoded: &str) -> Found {
    let pair = STANDARD.decode(encoded).unwrap_or_default();
    let guess = pair.splitn(2, |byte| *byte == b':').nth(1).unwrap_or_default();
    let owner = admin.passwords.owner_of(guess);
    let is_right = || {
        let is_right = owner.is_some();
        if !is_right {
            // On a thread of its own, this is recorded even if the guesser hangs up.
            let (guard, address) = (admin.guard.clone(), peer.ip().to_string());
            tokio::task::spawn_blocking(move || {
                sign_in::record_failed_sign_in(&guard, &address, SystemTime::now())
            });
        }
        is_right
    };
    match (admin.throttle.attempt(peer.ip(), is_right).await, owner) {
        (None, _) => Found::TooManyGuesses,
        (_, Some(owner)) => Found::Administrator(owner.clone()),
        (_, None) => Found::Nobody,
    }
}

fn credentials(headers: &HeaderMap, wanted: &str) -> Option<String> {
    let (scheme, credentials) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case(wanted).then(|| credentials.trim().into())
}

/// A browser adds a Basic password that it has been given to requests from any site.
fn is_cross_site(headers: &HeaderMap, base_url: &str) -> bool {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let is_own = |origin: &str| {
        let host = origin.split_once("://").map(|(_, host)| host);
        let base = reqwest::Url::parse(base_url).map(|url| url.origin().ascii_serialization());
        host.is_some_and(|host| Some(host) == text(HOST.as_str()))
            || base.is_ok_and(|base| base == origin)
    };
    text("sec-fetch-site").is_some_and(|site| !["same-origin", "none"].contains(&site))
        || text(ORIGIN.as_str()).is_some_and(|origin| !is_own(origin))
}

pub async fn sign_in(
    admin: Shared,
    Extension(who): Extension<Administrator>,
    headers: HeaderMap,
) -> Answer {
    // A token that could get another would never end.
    if credentials(&headers, "basic").is_none() {
        return Err(Refusal::new(
            StatusCode::FORBIDDEN,
            "signing in needs the password, not a token",
        ));
    }
    answer(admin, move |admin| {
        Ok(json!({ "token": sign_in::sign_in(&admin.guard, &who.password, SystemTime::now())? }))
    })
    .await
}

pub async fn sign_out(
    admin: Shared,
    Extension(who): Extension<Administrator>,
    headers: HeaderMap,
) -> Answer {
    let token = credentials(&headers, "bearer").unwrap_or_default();
    answer(admin, move |admin| {
        sign_in::sign_out(&admin.guard, &token, &who.password)?;
        Ok(json!({ "status": "signed_out" }))
    })
    .await
}
