//! The Rust host of `matrix.py`, which describes what a host does.

use std::error::Error;
use std::hint::black_box;
use std::time::{Instant, SystemTime};

use callward::{Config, Guard, SessionOptions, Side, Verdict};

pub fn main() -> Result<(), Box<dyn Error>> {
    let [_, config, file] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: call_time CONFIG MESSAGES".into());
    };
    let guard = Guard::new(Config::parse("bench", config)?)?;
    let mut session = guard.session(SessionOptions::named("bench"))?;
    let mut play = |messages: &[&str]| {
        for (message, from) in messages.iter().zip([Side::Client, Side::Server].iter().cycle()) {
            let step = black_box(session.inspect(*from, message.as_bytes(), SystemTime::now()));
            assert!(matches!(step.verdict, Verdict::Pass | Verdict::Changed));
        }
    };
    let text = std::fs::read_to_string(file)?;
    let messages = Vec::from_iter(text.lines());
    let (listing, calls) = messages.split_at(2);
    play(listing);
    for _ in std::io::stdin().lines() {
        let started = Instant::now();
        play(calls);
        println!("{}", started.elapsed().as_secs_f64());
    }
    Ok(())
}
