//! The native half of the npm package. It converts values, and decides nothing.
//!
//! Structured results cross as JSON, which V8 reads faster than N-API can build objects.

pub mod border;
pub mod guard;
pub mod session;
pub mod text;
pub mod tools;

use napi::Result;
use napi_derive::napi;

#[napi]
pub const VERSION: &str = callward::VERSION;

#[napi]
pub fn name_from_command(command: Vec<String>) -> Result<String> {
    border::call(|| Ok(callward::name_from_command(&command)))
}

#[napi]
pub fn name_from_url(url: String) -> Result<String> {
    border::call(|| Ok(callward::name_from_url(&url)))
}

/// No input is known to make the core panic, so tests of the barrier need this.
#[napi]
pub fn panic_for_test() -> Result<()> {
    border::call(|| std::panic::resume_unwind(Box::new(())))
}
