//! Why a request got no further, as its response.

use axum::response::{IntoResponse, Response};
use hyper::StatusCode;
use hyper::header::{CONTENT_TYPE, HeaderName, HeaderValue, RETRY_AFTER};

pub const JSON: HeaderValue = HeaderValue::from_static("application/json");

pub struct Rejection {
    status: StatusCode,
    why: String,
    header: Option<Box<(HeaderName, HeaderValue)>>,
    /// A word for the log and the metrics, if the operator should hear of it.
    reason: Option<&'static str>,
}

impl Rejection {
    pub fn new(status: StatusCode, why: impl Into<String>) -> Self {
        Self { status, why: why.into(), header: None, reason: None }
    }

    /// Has it logged and counted under `reason`.
    pub fn because(self, reason: &'static str) -> Self {
        Self { reason: Some(reason), ..self }
    }

    pub fn reason(&self) -> Option<&'static str> {
        self.reason
    }

    pub fn status(&self) -> StatusCode {
        self.status
    }

    pub fn why(&self) -> &str {
        &self.why
    }

    /// For what may pass by itself.
    pub fn temporary(why: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, why).with(RETRY_AFTER, "1")
    }

    pub fn with(self, name: HeaderName, value: &str) -> Self {
        Self { header: value.try_into().ok().map(|value| (name, value).into()), ..self }
    }
}

impl From<callward::Error> for Rejection {
    fn from(error: callward::Error) -> Self {
        // The error names the state's folder or address.
        crate::log::line(&error.to_string());
        Self::temporary("Callward cannot use its state folder or Redis; its log says why.")
            .because("state")
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let body = callward_gateway::http::turned_away(&self.why);
        (self.status, [(CONTENT_TYPE, JSON)], self.header.map(|it| [*it]), body).into_response()
    }
}
