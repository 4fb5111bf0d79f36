//! Reads the bodies of requests, within the caps on size, time and memory.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Body, Incoming};
use tokio::time::{Instant, timeout_at};

use super::caller::Principal;
use super::pool::{Lease, Pool};
use super::rejection::Rejection;

/// How many bodies of the greatest size may be on their way in at once.
const BODIES_AT_ONCE: usize = 4;
const LEAST_ROOM: usize = 64 << 20;
/// A body up to this size takes about what its connection does, and is always read.
const SMALL: usize = 16 << 10;
/// A client that sends this much a second is never too slow.
const SLOWEST_RATE: f64 = 64e3;

pub struct Bodies {
    room: Arc<Pool>,
    timeout: Duration,
}

/// The memory that a body counts for, until this is dropped.
pub type MemoryPermit = Option<Lease>;

impl Bodies {
    pub fn new(largest: usize, timeout: Duration) -> Self {
        Self { room: Pool::new(largest.saturating_mul(BODIES_AT_ONCE).max(LEAST_ROOM)), timeout }
    }

    pub async fn read(
        &self,
        mut body: Incoming,
        limit: usize,
        principal: &Principal,
    ) -> Result<(Bytes, MemoryPermit), Rejection> {
        let mut whole = Vec::with_capacity(body.size_hint().lower().min(4 << 20) as usize);
        let (mut room, started) = (MemoryPermit::None, Instant::now());
        while whole.len() as u64 + body.size_hint().lower() <= limit as u64 {
            let earned = Duration::from_secs_f64(whole.len() as f64 / SLOWEST_RATE);
            let frame =
                timeout_at(started + self.timeout + earned, body.frame()).await.map_err(|_| {
                    Rejection::new(StatusCode::REQUEST_TIMEOUT, "The request came too slowly.")
                })?;
            let Some(frame) = frame else { return Ok((whole.into(), room)) };
            let broken = |_| {
                Rejection::new(
                    StatusCode::BAD_REQUEST,
                    "The connection broke before the whole request had arrived.",
                )
            };
            let piece = frame.map_err(broken)?.into_data().unwrap_or_default();
            if whole.len() + piece.len() > SMALL
                && !room.get_or_insert_with(|| self.room.lease(principal)).grow(piece.len())
            {
                let why = "Callward is reading too many large requests at once. Try again shortly.";
                return Err(Rejection::temporary(why).because("uploads"));
            }
            whole.extend_from_slice(&piece);
        }
        let why =
            format!("The request is larger than {limit} bytes; see `limits.maxMessageBytes`.");
        Err(Rejection::new(StatusCode::PAYLOAD_TOO_LARGE, why))
    }
}
