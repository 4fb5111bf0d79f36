//! The Rust side of `bindings.py` and `bindings.mjs`, which take turns with it on the same text.
//!
//! Each line of input is the JSON pair of a text and a number of scans. Each line of output is the
//! microseconds that one scan took.

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use callward::{Config, Guard};

fn main() -> Result<(), Box<dyn Error>> {
    let guard = Guard::new(Config::default())?;
    for line in std::io::stdin().lines() {
        let (text, scans): (String, u32) = serde_json::from_str(&line?)?;
        let started = Instant::now();
        for _ in 0..scans {
            black_box(guard.scan(black_box(&text)));
        }
        println!("{}", started.elapsed().as_secs_f64() * 1e6 / f64::from(scans));
    }
    Ok(())
}
