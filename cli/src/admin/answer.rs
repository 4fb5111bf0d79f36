//! What every handler shares: reading a body, leaving the event loop, and saying no.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use callward_gateway::services::Problem;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::state::{Admin, Shared};

pub type Answer<T = Value> = Result<Json<T>, Refusal>;

pub struct Refusal(StatusCode, String);

impl Refusal {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        Self(status, detail.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "detail": self.1 }))).into_response()
    }
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        let status = match problem {
            Problem::Unknown(_) => StatusCode::NOT_FOUND,
            Problem::Invalid(_) => StatusCode::BAD_REQUEST,
            Problem::Conflict(_)
            | Problem::Failed(callward::Error::Usage(_) | callward::Error::NotWaiting { .. }) => {
                StatusCode::CONFLICT
            }
            Problem::Failed(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, problem)
    }
}

impl From<callward::Error> for Refusal {
    fn from(error: callward::Error) -> Self {
        Problem::Failed(error).into()
    }
}

/// No body reads as `{}`.
pub fn body<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Refusal> {
    let bytes = if bytes.trim_ascii().is_empty() { b"{}" } else { bytes };
    serde_json::from_slice(bytes)
        .map_err(|error| Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, error))
}

/// Does `work` where it may wait for the store or a server.
pub async fn blocking<T: Send + 'static>(
    admin: Arc<Admin>,
    work: impl FnOnce(&Admin) -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    let outcome = tokio::task::spawn_blocking(move || work(&admin)).await;
    outcome.map_err(|_| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "the request failed"))?
}

pub async fn answer<T: Send + 'static>(
    State(admin): Shared,
    work: impl FnOnce(&Admin) -> Result<T, Refusal> + Send + 'static,
) -> Answer<T> {
    blocking(admin, work).await.map(Json)
}
