//! Checks where a request comes from, and hands it to whatever its path names.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::ConnectInfo;
use axum::response::{IntoResponse, Response};
use callward::hosting::glob_matches;
use hyper::body::Incoming;
use hyper::header::{ACCESS_CONTROL_REQUEST_HEADERS, CONNECTION, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode};
use serde_json::json;
use tokio_rustls::TlsAcceptor;
use tower_service::Service;

use super::access::{METADATA_PATH, secret_in};
use super::blocking::without_stalling;
use super::body::Bodies;
use super::caller::{Caller, Principal};
use super::civic::Alias;
use super::connections::Slot;
use super::endpoint::Endpoint;
use super::fairness::{Fairness, stranger};
use super::jwt::Health;
use super::live::Live;
use super::login_links::{self, Visit};
use super::origins::share_with;
use super::rejection::Rejection;
use super::settings::Settings;
use super::turned_away::{Attempt, TurnedAway};
use super::view::LOGIN_PATH;

const LARGEST_ADMIN_BODY: usize = 1 << 20;
const LARGEST_FORM: usize = 16 << 10;

pub struct Router {
    live: Arc<Live>,
    alias: Option<Alias>,
    bodies: Bodies,
    fairness: Fairness,
    turned_away: TurnedAway,
}

/// The connection that a request came on.
pub struct Peer {
    pub address: SocketAddr,
    pub audience: Audience,
    pub slot: Slot,
}

/// Whom a listener is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    Everyone,
    Clients,
    Administrators,
}

/// What a path names.
#[derive(Clone, Copy)]
enum Resource<'a> {
    /// One service, or all as one.
    Mcp(Option<&'a str>),
    /// That of the resource at this path.
    Metadata(&'a str),
    /// With the rest of its path.
    Login(&'a str),
    Metrics,
    Health,
    Admin,
    Nothing,
}

impl Router {
    pub fn new(live: Arc<Live>, alias: Option<Alias>) -> Self {
        let settings = live.settings();
        let largest = settings.rules.guard.config().limits.max_message_bytes;
        Self {
            bodies: Bodies::new(
                largest,
                Duration::from_millis(settings.serve.client_timeout_ms.into()),
            ),
            fairness: Fairness::new(settings.serve.max_connections),
            turned_away: TurnedAway::new(live.site().collector.clone()),
            live,
            alias,
        }
    }

    /// For a new connection.
    pub fn tls(&self) -> Option<TlsAcceptor> {
        self.live.settings().tls.clone()
    }

    pub async fn answer(&self, request: Request<Incoming>, peer: &Peer) -> Response {
        let (settings, (head, body)) = (self.live.settings(), request.into_parts());
        let resource = self.resource_at(head.uri.path(), peer.audience);
        let is_for_admin = peer.audience == Audience::Administrators;
        let origins = if is_for_admin { &settings.admin_origins } else { &settings.origins };
        let (mut principal, mut listed) = (None, None);
        let outcome = match origins.check(&head.headers) {
            Ok(origin) => {
                listed =
                    origin.filter(|_| !matches!(resource, Resource::Admin | Resource::Login(_)));
                self.dispatch(resource, &settings, (&head, body), peer, &mut principal).await
            }
            Err(rejection) => Err(rejection),
        };
        let mut response = match outcome {
            Ok(response) => response,
            Err(rejection) => {
                Box::pin(self.turn_away(rejection, resource, peer.address, principal)).await
            }
        };
        if let Some(origin) = listed {
            let asked = head.headers.get(ACCESS_CONTROL_REQUEST_HEADERS).cloned();
            share_with(origin, asked, response.headers_mut());
        }
        response
    }

    fn resource_at<'a>(&'a self, path: &'a str, audience: Audience) -> Resource<'a> {
        if path == "/health" {
            return Resource::Health;
        } else if audience == Audience::Administrators {
            return Resource::Admin;
        } else if let Some(resource) = path.strip_prefix(METADATA_PATH) {
            return Resource::Metadata(resource);
        }
        let trimmed = path.strip_suffix('/').unwrap_or(path);
        if let Some(alias) = self.alias.as_ref().filter(|alias| alias.path == trimmed) {
            return Resource::Mcp(Some(&alias.service));
        }
        match trimmed.strip_prefix('/').unwrap_or_default().split_once('/') {
            None if trimmed == "/mcp" => Resource::Mcp(None),
            Some((name, "mcp")) => Resource::Mcp(Some(name)),
            _ if path.starts_with(LOGIN_PATH) => Resource::Login(&path[LOGIN_PATH.len()..]),
            _ if audience == Audience::Clients => Resource::Nothing,
            _ if path == "/metrics" => Resource::Metrics,
            _ => Resource::Admin,
        }
    }

    /// It sets `principal` once that is known.
    async fn dispatch(
        &self,
        resource: Resource<'_>,
        settings: &Settings,
        (head, body): (&Parts, Incoming),
        peer: &Peer,
        principal: &mut Principal,
    ) -> Result<Response, Rejection> {
        let mut identify = async || {
            let caller =
                settings.access.identify(secret_in(&head.headers), head.uri.path()).await?;
            principal.clone_from(&caller.principal);
            peer.slot.protect(principal);
            Ok::<_, Rejection>(caller)
        };
        let (live, bodies, fairness) = (&*self.live, &self.bodies, &self.fairness);
        match resource {
            Resource::Mcp(_) | Resource::Metadata(_) if head.method == Method::OPTIONS => {
                Ok(StatusCode::NO_CONTENT.into_response())
            }
            Resource::Mcp(name) => {
                Endpoint { live, bodies, fairness }
                    .answer(name, identify().await?, head, body)
                    .await
            }
            Resource::Metadata(path) => Ok(match settings.access.metadata(path) {
                Some(metadata) => Json(metadata).into_response(),
                None => StatusCode::NOT_FOUND.into_response(),
            }),
            Resource::Login(path) => {
                let (form, _) = bodies.read(body, LARGEST_FORM, &Some(stranger())).await?;
                let visit =
                    Visit { settings, services: &*live.services()?, fairness, head, form: &form };
                Box::pin(login_links::answer(&visit, path)).await
            }
            Resource::Metrics => {
                let site = live.site();
                let absent = || {
                    Rejection::new(
                        StatusCode::NOT_FOUND,
                        "Metrics are not served at this address. \
                            `metrics` in the gateway's config turns them on.",
                    )
                };
                let metrics =
                    site.collector.as_ref().filter(|_| site.offers_metrics).ok_or_else(absent)?;
                check_scraper(settings, &*identify().await?)?;
                Ok(without_stalling(true, || metrics.scrape()))
            }
            Resource::Health => Ok(Box::pin(self.health(settings)).await),
            Resource::Admin => {
                Box::pin(self.for_admin(settings, head.clone(), body, peer.address)).await
            }
            Resource::Nothing => Err(Rejection::new(
                StatusCode::NOT_FOUND,
                "There is nothing at this path. \
                    MCP servers are at /NAME/mcp, and all of them together at /mcp.",
            )),
        }
    }

    async fn turn_away(
        &self,
        rejection: Rejection,
        resource: Resource<'_>,
        peer: SocketAddr,
        principal: Principal,
    ) -> Response {
        let services = self.live.known_services();
        let service = match resource {
            Resource::Mcp(Some(name)) if services.backend(name).is_some() => name,
            _ => "",
        };
        let attempt = Attempt { peer: peer.ip(), principal, service };
        self.turned_away.note(services.guard(), attempt, &rejection).await;
        if let Resource::Login(_) = resource {
            return login_links::page(rejection.status(), rejection.why());
        }
        let is_flood = rejection.status() == StatusCode::TOO_MANY_REQUESTS;
        let mut response = rejection.into_response();
        if is_flood {
            // Its idle connections would count against everyone's cap.
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    /// Anyone may ask, so it names no address and no error.
    async fn health(&self, settings: &Settings) -> Response {
        let issuer = match settings.access.issuer() {
            Some(issuer) => issuer.health().await,
            None => Health::Reachable,
        };
        // While the issuer's last keys hold, a balancer must not take every replica out.
        let (status, word) = match issuer {
            _ if self.live.services().is_err() => (StatusCode::SERVICE_UNAVAILABLE, "unhealthy"),
            Health::NeverReached => (StatusCode::SERVICE_UNAVAILABLE, "unhealthy"),
            Health::Away => (StatusCode::OK, "degraded"),
            Health::Reachable => (StatusCode::OK, "healthy"),
        };
        let mut body = json!({ "status": word });
        if issuer != Health::Reachable {
            body["issuer"] = "unreachable".into();
        }
        (status, Json(body)).into_response()
    }

    async fn for_admin(
        &self,
        settings: &Settings,
        mut head: Parts,
        body: Incoming,
        peer: SocketAddr,
    ) -> Result<Response, Rejection> {
        head.extensions.insert(ConnectInfo(peer));
        let (body, _room) = self.bodies.read(body, LARGEST_ADMIN_BODY, &Some(stranger())).await?;
        let request = Request::from_parts(head, axum::body::Body::from(body));
        let response = settings.admin.clone().call(request).await.into_response();
        // The admin API records wrong passwords itself.
        if let (401 | 403 | 429, Some(metrics)) =
            (response.status().as_u16(), &self.live.site().collector)
        {
            metrics.count_turned_away("", response.status().as_u16(), "admin");
        }
        Ok(response)
    }
}

fn check_scraper(settings: &Settings, caller: &Caller) -> Result<(), Rejection> {
    let metrics = settings.rules.guard.config().metrics.as_ref();
    let may_scrape = match metrics.and_then(|metrics| metrics.principal.as_ref()) {
        Some(globs) => globs.0.iter().any(|glob| glob_matches(glob, caller.name())),
        None => caller.token().is_none(),
    };
    if may_scrape {
        return Ok(());
    }
    let why =
        "You may not read the metrics. `metrics.principal` in the gateway's config lists who may.";
    Err(Rejection::new(StatusCode::FORBIDDEN, why).because("metrics"))
}
