//! Checks where a request comes from, and hands it to whatever its path names.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Json;
use axum::extract::ConnectInfo;
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::header::ACCESS_CONTROL_REQUEST_HEADERS;
use hyper::{Method, Request, StatusCode};
use serde_json::json;
use tower_service::Service;

use super::access::{Access, METADATA_PATH};
use super::blocking::without_stalling;
use super::civic::Alias;
use super::endpoint::Endpoint;
use super::origins::{Origins, share_with};
use super::rejection::Rejection;
use crate::telemetry::Collector;

pub struct Router {
    pub origins: Origins,
    pub access: Access,
    pub endpoint: Endpoint,
    pub alias: Option<Alias>,
    pub metrics: Option<Arc<Collector>>,
    pub admin: axum::Router,
}

impl Router {
    pub async fn answer(&self, request: Request<Incoming>, peer: SocketAddr) -> Response {
        let listed = match self.origins.check(request.headers()) {
            Ok(listed) => listed,
            Err(rejection) => return rejection.into_response(),
        };
        let (uri, method) = (request.uri().clone(), request.method());
        let (path, asked) =
            (uri.path(), request.headers().get(ACCESS_CONTROL_REQUEST_HEADERS).cloned());
        let mut response = match (self.service_at(path), path.strip_prefix(METADATA_PATH)) {
            (Some(_), _) | (_, Some(_)) if method == Method::OPTIONS => {
                StatusCode::NO_CONTENT.into_response()
            }
            (_, Some(resource)) => match self.access.metadata(resource) {
                Some(metadata) => Json(metadata).into_response(),
                None => StatusCode::NOT_FOUND.into_response(),
            },
            (Some(service), _) => self.for_service(service, path, request).await.into_response(),
            _ if path == "/metrics" => self.scrape(request).await.into_response(),
            _ if path == "/health" => self.health().into_response(),
            _ => return Box::pin(self.for_admin(request, peer)).await,
        };
        if let Some(origin) = listed {
            share_with(origin, asked, response.headers_mut());
        }
        response
    }

    fn service_at<'a>(&'a self, path: &'a str) -> Option<&'a str> {
        let path = path.strip_suffix('/').unwrap_or(path);
        let aliased = self.alias.as_ref().filter(|alias| alias.path == path);
        let named =
            || path.strip_prefix('/')?.strip_suffix("/mcp").filter(|name| !name.contains('/'));
        aliased.map(|alias| &*alias.service).or_else(named)
    }

    async fn for_service(
        &self,
        name: &str,
        path: &str,
        request: Request<Incoming>,
    ) -> Result<Response, Rejection> {
        let principal = self.access.principal(request.headers(), path).await?;
        self.endpoint.answer(name, principal, request).await
    }

    async fn scrape(&self, request: Request<Incoming>) -> Result<Response, Rejection> {
        let absent = || Rejection::new(StatusCode::NOT_FOUND, "See `metrics` in the config.");
        let metrics = self.metrics.as_ref().ok_or_else(absent)?;
        self.access.principal(request.headers(), "/metrics").await?;
        Ok(without_stalling(true, || metrics.scrape()))
    }

    /// Anyone may ask, so it does not say what is wrong.
    fn health(&self) -> impl IntoResponse {
        match self.endpoint.services.follow_changes() {
            Ok(()) => (StatusCode::OK, Json(json!({ "status": "healthy" }))),
            Err(_) => (StatusCode::SERVICE_UNAVAILABLE, Json(json!({ "status": "unhealthy" }))),
        }
    }

    async fn for_admin(&self, request: Request<Incoming>, peer: SocketAddr) -> Response {
        const LARGEST_BODY: usize = 1 << 20;
        let (mut head, body) = request.into_parts();
        head.extensions.insert(ConnectInfo(peer));
        match self.endpoint.bodies.read(body, LARGEST_BODY).await {
            Ok((body, _room)) => {
                let request = Request::from_parts(head, axum::body::Body::from(body));
                self.admin.clone().call(request).await.into_response()
            }
            Err(rejection) => rejection.into_response(),
        }
    }
}
