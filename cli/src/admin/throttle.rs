//! Slows guesses of the password. Those from one address take turns, and after a wrong one the next
//! waits, right or wrong, so that neither guessing in parallel nor hanging up early gains anything.

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until, timeout};

/// Addresses share this many buckets, which bounds the memory and the guesses of all together.
const BUCKETS: usize = 64;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// How long a guess may wait for its turn.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(5);
const FORGIVEN_AFTER: Duration = Duration::from_secs(600);

pub struct Throttle {
    buckets: [Mutex<Bucket>; BUCKETS],
    hasher: RandomState,
}

struct Bucket {
    pause: Duration,
    open_at: Instant,
}

impl Throttle {
    pub fn new() -> Self {
        let bucket = |_| Mutex::new(Bucket { pause: Duration::ZERO, open_at: Instant::now() });
        Self { buckets: std::array::from_fn(bucket), hasher: RandomState::new() }
    }

    /// Nothing if too many guesses are ahead of this one.
    pub async fn attempt(&self, from: IpAddr, is_right: impl FnOnce() -> bool) -> Option<bool> {
        let network = match from.to_canonical() {
            IpAddr::V4(address) => u128::from(address.to_bits()),
            // One machine may well have a whole /64.
            IpAddr::V6(address) => address.to_bits() >> 64,
        };
        let bucket = &self.buckets[self.hasher.hash_one(network) as usize % BUCKETS];
        let mut bucket = timeout(QUEUE_TIMEOUT, bucket.lock()).await.ok()?;
        if bucket.open_at > Instant::now() {
            sleep_until(bucket.open_at).await;
        }
        if is_right() {
            return Some(true);
        }
        let is_forgiven = bucket.open_at.elapsed() > FORGIVEN_AFTER;
        let doubled = if is_forgiven { Duration::ZERO } else { bucket.pause * 2 };
        bucket.pause = doubled.clamp(FIRST_PAUSE, LONGEST_PAUSE);
        bucket.open_at = Instant::now() + bucket.pause;
        sleep_until(bucket.open_at).await;
        Some(false)
    }
}
