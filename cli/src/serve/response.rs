//! Turns what a session sends for one request into its HTTP response.

use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use callward_gateway::http::StreamId;
use futures_util::stream;
use hyper::StatusCode;
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderName};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::rejection::JSON;
use super::streams::{Piece, Reader};
use super::task::{Control, Mailbox};

/// How long a response waits for its status, before it begins so that it can be kept alive.
const BEGIN_AFTER: Duration = Duration::from_secs(5);
/// Proxies end a stream that has been silent for 30 or 60 seconds.
const KEEP_ALIVE_EVERY: Duration = Duration::from_secs(15);

static LAST_READER: AtomicU64 = AtomicU64::new(0);

/// Tells its session if it is dropped before the end.
pub struct PendingResponse {
    pieces: mpsc::UnboundedReceiver<Piece>,
    mailbox: Mailbox,
    number: StreamId,
    is_over: bool,
}

impl PendingResponse {
    pub fn new(mailbox: &Mailbox, wants_priming: bool) -> (Self, Reader) {
        let ((sender, pieces), number) =
            (mpsc::unbounded_channel(), LAST_READER.fetch_add(1, Relaxed) + 1);
        let pending = Self { pieces, mailbox: mailbox.clone(), number, is_over: false };
        (pending, Reader { number, pieces: sender, wants_priming })
    }

    /// Nothing if the session ended without looking at the request.
    pub async fn response(mut self, takes_events: bool) -> Option<Response> {
        let first = loop {
            match timeout(BEGIN_AFTER, self.pieces.recv()).await {
                Ok(first) => break first?,
                Err(_) if takes_events => self.mailbox.tell(Control::Begin(self.number)),
                Err(_) => {}
            }
        };
        Some(match first {
            Piece::Whole(status, body) => {
                self.is_over = true;
                let mut response = Response::new(Body::empty());
                *response.status_mut() =
                    StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
                if let Some(body) = body {
                    response.headers_mut().insert(CONTENT_TYPE, JSON);
                    *response.body_mut() = body.into();
                }
                response
            }
            Piece::Event(first, _) => {
                let headers = [
                    (CONTENT_TYPE, "text/event-stream"),
                    (CACHE_CONTROL, "no-cache, no-transform"),
                    (HeaderName::from_static("x-accel-buffering"), "no"),
                ];
                let events =
                    stream::unfold((Some(first), self), |(mut first, mut pending)| async move {
                        let event = match first.take() {
                            Some(first) => first,
                            None => pending.next_event().await?,
                        };
                        Some((Ok::<_, Infallible>(event), (None, pending)))
                    });
                (headers, Body::from_stream(events)).into_response()
            }
        })
    }

    async fn next_event(&mut self) -> Option<Bytes> {
        match timeout(KEEP_ALIVE_EVERY, self.pieces.recv()).await {
            Err(_) => Some(Bytes::from_static(b":\n\n")),
            Ok(Some(Piece::Event(event, _read))) => Some(event),
            Ok(_) => {
                self.is_over = true;
                None
            }
        }
    }
}

impl Drop for PendingResponse {
    fn drop(&mut self) {
        if !self.is_over {
            self.pieces.close();
            self.mailbox.tell(Control::Left(self.number));
        }
    }
}
