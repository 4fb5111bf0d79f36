//! One HTTP request: the user's headers, the login, and what may safely be tried again.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use callward::Guard;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use reqwest::header::{
    ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderName, HeaderValue, LOCATION, WWW_AUTHENTICATE,
};
use reqwest::{Client, Method, Response, StatusCode, Url};
use rmcp::transport::auth::WWWAuthenticateParams;
use tokio::time::{sleep, timeout};

use super::address::Address;
use super::bearer::Bearer;
use super::client::{client, read_body};
use super::failure::{Failure, cause};

/// How long a connection that cannot be made is tried again.
const RETRY_CONNECTING_FOR: Duration = Duration::from_millis(1500);
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// How often to look for a login while a server answers without one.
const LOOK_FOR_LOGIN_EVERY: Duration = Duration::from_secs(1);

pub const POST_HEADERS: [(HeaderName, HeaderValue); 2] = [
    (CONTENT_TYPE, HeaderValue::from_static("application/json")),
    (ACCEPT, HeaderValue::from_static("application/json, text/event-stream")),
];

pub struct Http {
    pub address: Address,
    client: Arc<OnceLock<Result<Client, Failure>>>,
    /// The login of whoever runs us.
    bearer: Option<Arc<Bearer>>,
    /// The tokens of one principal, in place of that.
    tokens: Option<Arc<dyn Tokens>>,
    /// When it was last seen that there is no login, unless the server has since refused a request.
    no_login_at: Mutex<Option<Instant>>,
    login_command: String,
    pub limit: usize,
    pub is_for_remote_users: bool,
}

/// Where one principal's tokens for a server come from.
pub trait Tokens: Send + Sync {
    /// The token to send, other than the one that the server has `rejected`.
    fn token(
        self: Arc<Self>,
        rejected: Option<String>,
    ) -> BoxFuture<'static, Result<String, Failure>>;
}

pub struct Request<'a> {
    pub method: Method,
    /// It has the origin of the address.
    pub url: &'a Url,
    /// Each replaces the user's header, or an earlier one, of its name.
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub body: Option<&'a Bytes>,
}

/// Waits that double from a quarter of a second to half a minute.
#[derive(Default)]
pub struct Backoff {
    pub waits: u32,
}

impl Backoff {
    pub fn next(&mut self) -> Duration {
        let wait = Duration::from_millis(250 << self.waits.min(7)).min(Duration::from_secs(30));
        self.waits += 1;
        // Many guards lose a server at the same moment.
        wait.mul_f64(0.8 + 0.2 * fastrand::f64())
    }
}

impl Http {
    pub fn new(guard: &Guard, address: Address) -> Self {
        let bearer = Bearer::new(guard, &address).map(Arc::new);
        let limit = guard.config().limits.max_message_bytes;
        let login_command = address.login_command(guard.config());
        Self {
            address,
            client: Arc::default(),
            bearer,
            tokens: None,
            is_for_remote_users: guard.config().refusals.is_for_remote_users,
            no_login_at: Mutex::default(),
            login_command,
            limit,
        }
    }

    /// The same server and connections, with the headers of `address`.
    pub fn with_address(&self, address: Address) -> Self {
        Self {
            address,
            client: self.client.clone(),
            bearer: self.bearer.clone(),
            tokens: self.tokens.clone(),
            no_login_at: Mutex::default(),
            login_command: self.login_command.clone(),
            ..*self
        }
    }

    /// Sends one principal's tokens, or none, and never the login of whoever runs us.
    pub fn with_own_tokens(self, tokens: Option<Arc<dyn Tokens>>) -> Self {
        Self { bearer: None, tokens, ..self }
    }

    /// Any status but a success is a failure. A request is repeated only if it cannot have run:
    /// no connection was made, or its token was turned away.
    pub async fn send(&self, request: &Request<'_>) -> Result<Response, Failure> {
        let token = self.token(None).await?;
        let mut response = self.send_with(request, token.as_deref()).await?;
        if response.status() == StatusCode::UNAUTHORIZED
            && token.is_some()
            && let Some(fresh) = self.token(token).await?
        {
            response = self.send_with(request, Some(&fresh)).await?;
        }
        if response.status().is_success() {
            Ok(response)
        } else {
            *self.no_login_at.lock() = None;
            Err(Box::pin(self.refusal(response)).await)
        }
    }

    async fn token(&self, rejected: Option<String>) -> Result<Option<String>, Failure> {
        if let Some(tokens) = &self.tokens {
            return tokens.clone().token(rejected).await.map(Some);
        }
        let is_absent =
            self.no_login_at.lock().is_some_and(|at| at.elapsed() < LOOK_FOR_LOGIN_EVERY);
        let Some(bearer) = self.bearer.as_ref().filter(|_| !is_absent) else { return Ok(None) };
        let token = bearer.token(rejected).await?;
        *self.no_login_at.lock() = token.is_none().then(Instant::now);
        Ok(token)
    }

    pub async fn send_with(
        &self,
        request: &Request<'_>,
        token: Option<&str>,
    ) -> Result<Response, Failure> {
        let origin = || self.address.origin();
        let client = self.client.get_or_init(|| {
            client(request.url).map_err(|error| {
                Failure::new(format!("HTTP could not be set up: {}.", cause(error)))
            })
        });
        let client = client.as_ref().map_err(Failure::clone)?;
        let (started, mut backoff) = (Instant::now(), Backoff::default());
        loop {
            let error = match client.execute(self.prepare(client, request, token)?).await {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            let wait = backoff.next();
            if !error.is_connect() {
                let why = format!("the connection to {} failed ({})", origin(), cause(error));
                return Err(Failure::unanswered(&why));
            } else if started.elapsed() + wait > RETRY_CONNECTING_FOR {
                let why = format!("cannot connect to {} ({})", origin(), cause(error));
                return Err(Failure::new(format!("{why}. Nothing was sent.")));
            }
            sleep(wait).await;
        }
    }

    fn prepare(
        &self,
        client: &Client,
        Request { method, url, headers, body }: &Request<'_>,
        token: Option<&str>,
    ) -> Result<reqwest::Request, Failure> {
        let mut request = client.request(method.clone(), (*url).clone());
        if !self.address.headers.is_empty() {
            request = request.headers(self.address.headers.clone());
        }
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        let unsendable =
            |error| Failure::new(format!("the request cannot be sent ({}).", cause(error)));
        let mut request = request.build().map_err(unsendable)?;
        // The client adds `User-Agent`, `Host` and `Content-Length`.
        request.headers_mut().reserve(headers.len() + 3);
        for (name, value) in headers {
            request.headers_mut().insert(name, value.clone());
        }
        *request.body_mut() = body.map(|body| body.clone().into());
        Ok(request)
    }

    async fn refusal(&self, response: Response) -> Failure {
        let status = response.status();
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let challenge = header(WWW_AUTHENTICATE)
            .map(|challenge| WWWAuthenticateParams::parse(challenge, &self.address.url))
            .filter(WWWAuthenticateParams::is_insufficient_scope);
        let login = &self.login_command;
        let advice = match (status, challenge) {
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) if self.tokens.is_some() => {
                " It did not accept the token of this user's own account.".into()
            }
            (StatusCode::UNAUTHORIZED, _) if self.address.has_authorization() => {
                format!(" Ask the user to check the {AUTHORIZATION} header that Callward is given.")
            }
            (StatusCode::UNAUTHORIZED, _) => {
                format!(" Ask the user to run `{login}` in a terminal.")
            }
            (StatusCode::FORBIDDEN, Some(challenge)) if !self.address.has_authorization() => {
                let scopes = challenge.scope.unwrap_or_default();
                let scopes = scopes.split(' ').filter(|scope| is_plain(scope)).take(8);
                let options: String = scopes.map(|scope| format!(" --scope={scope}")).collect();
                format!(
                    " The login lacks a permission that this request needs. \
                    Ask the user to run `{login}{options}`."
                )
            }
            _ if status.is_redirection() && header(LOCATION).is_some() => {
                " Callward follows only 307 and 308 redirects to the same \
                    origin. Ask the user to check the URL."
                    .into()
            }
            _ if status.is_server_error() => {
                " The request may or may not have been carried out.".into()
            }
            _ => String::new(),
        };
        let summary = format!("{} replied with HTTP {status}.{advice}", self.address.origin());
        let body = timeout(ERROR_BODY_TIMEOUT, self.body(response)).await;
        let body = body.ok().and_then(Result::ok).unwrap_or_default();
        Failure { status: Some(status), body, ..Failure::new(summary) }
    }

    pub async fn body(&self, response: Response) -> Result<Vec<u8>, Failure> {
        let broken = |error| {
            Failure::unanswered(&format!("the server's answer broke off ({})", cause(error)))
        };
        read_body(response, self.limit).await.map_err(broken)?.ok_or_else(|| self.too_large())
    }

    pub fn too_large(&self) -> Failure {
        let limit = self.limit;
        Failure::unanswered(&format!(
            "the answer is larger than {limit} bytes, the limit set by `limits.maxMessageBytes`"
        ))
    }

    /// Waits for a refresh that is under way, whose tokens would otherwise be lost.
    pub async fn finish_refresh(&self) {
        if let Some(bearer) = &self.bearer {
            bearer.finish_refresh().await;
        }
    }
}

pub fn is_event_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let essence = kind.and_then(|kind| kind.split(';').next()).unwrap_or_default();
    essence.trim().eq_ignore_ascii_case("text/event-stream")
}

/// Whether the server's text can stand in a command as it is.
fn is_plain(word: &str) -> bool {
    (1..=128).contains(&word.len())
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:/".contains(&byte))
}
