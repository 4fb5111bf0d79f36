//! Keeps one principal's requests from crowding out the others'.

use std::sync::Arc;
use std::time::{Duration, Instant};

use callward::hosting::without_bom;
use hyper::StatusCode;
use hyper::header::RETRY_AFTER;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::caller::Principal;
use super::pace::{Pace, Rate};
use super::pool::{Lease, Pool};
use super::rejection::Rejection;

/// How long a principal counts as active after a request.
const ACTIVE_FOR: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// About what takes as long to inspect as a small call does, and the size of a small member of a batch.
const BYTES_PER_TURN: usize = 64 << 10;
const BATCH_BYTES_PER_TURN: usize = 128;
const LONGEST_DEBT: Duration = Duration::from_secs(60);
/// A refusal that came at once would only let the flood go faster.
pub const REFUSAL_DELAY: Duration = Duration::from_secs(1);

pub struct Fairness {
    open_requests: Arc<Pool>,
    pace: Pace,
    recent: Mutex<Recent>,
}

#[derive(Default)]
struct Recent {
    last: Option<(Arc<str>, Instant)>,
    /// The last request of any other principal than that one.
    other_at: Option<Instant>,
}

/// Stands for whoever has not proved who they are. No principal has this name.
pub fn stranger() -> Arc<str> {
    "".into()
}

impl Fairness {
    pub fn new(max_connections: usize) -> Self {
        Self {
            open_requests: Pool::new(max_connections),
            pace: Pace::default(),
            recent: Mutex::default(),
        }
    }

    /// Waits for the request's turn. Keep the lease until its response has ended.
    pub async fn admit(
        &self,
        principal: &Principal,
        per_second: u32,
    ) -> Result<Option<Lease>, Rejection> {
        let Some(name) = principal else { return Ok(None) };
        let mut lease = self.open_requests.lease(principal);
        if !lease.grow(1) {
            let why = "You have too many requests open at once. Try again when one has finished.";
            return Err(too_many(why).because("open-requests"));
        }
        if !self.are_others_active(name) || per_second == 0 {
            return Ok(Some(lease));
        }
        let every = Duration::from_secs(1) / per_second;
        let rate = Rate { every, burst: per_second, longest_wait: LONGEST_WAIT };
        let Some(wait) = self.pace.take_turn(name, &rate) else {
            sleep(REFUSAL_DELAY).await;
            let why = "You are sending requests too fast. \
                The limit is `serve.maxRequestsPerSecond` in the gateway's config.";
            return Err(too_many(why).because("request-rate"));
        };
        if !wait.is_zero() {
            sleep(wait).await;
        }
        Ok(Some(lease))
    }

    /// Counts a large body or a batch as the requests that it costs as much as. Later ones wait for it.
    pub fn charge(&self, principal: &Principal, body: &[u8], per_second: u32) {
        let is_batch = without_bom(body).trim_ascii_start().starts_with(b"[");
        let more = body.len() / if is_batch { BATCH_BYTES_PER_TURN } else { BYTES_PER_TURN };
        if let Some(name) = principal.as_ref().filter(|_| more > 0 && per_second > 0)
            && self.are_others_active(name)
        {
            let debt = Duration::from_secs_f64(more as f64 / f64::from(per_second));
            self.pace.delay(name, debt.min(LONGEST_DEBT));
        }
    }

    /// It also notes that `name` is active.
    fn are_others_active(&self, name: &Arc<str>) -> bool {
        let (mut recent, now) = (self.recent.lock(), Instant::now());
        if let Some((last, at)) = recent.last.replace((name.clone(), now))
            && last != *name
        {
            recent.other_at = Some(at);
        }
        recent.other_at.is_some_and(|at| now - at < ACTIVE_FOR)
    }
}

fn too_many(why: &str) -> Rejection {
    Rejection::new(StatusCode::TOO_MANY_REQUESTS, why).with(RETRY_AFTER, "1")
}
