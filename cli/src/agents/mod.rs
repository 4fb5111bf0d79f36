//! Coding agents' own file, shell and web tools, which reach Callward through each client's hooks.
//!
//! A client starts `callward hook` for one event. `event` reads the client's dialect, `tools` gives
//! the call the names that rules know, `judge` takes it through the core's pipeline, and `answer`
//! puts the outcome into the dialect again.

mod answer;
mod call_note;
mod event;
mod judge;
mod patch;
mod restored;
mod servers;
mod tools;

pub use answer::{Answer, Verdict};
pub use event::Event;
pub use judge::Judge;
