//! Numbered errors, and the barrier that keeps a panic from reaching C.

use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use callward::Error;

use crate::text::callward_text;

/// Whether a call worked. A hostile message is never an error: it gets a verdict.
#[repr(C)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum callward_status {
    CALLWARD_OK = 1,
    /// The config cannot be read, or is not valid.
    CALLWARD_ERROR_CONFIG = 2,
    /// Pins, the audit log or the database cannot be read or written.
    CALLWARD_ERROR_STATE = 3,
    /// An argument is not what the function takes.
    CALLWARD_ERROR_USAGE = 4,
    /// A pointer that is required is null.
    CALLWARD_ERROR_NULL = 5,
    /// A fault in Callward. A session that has returned this returns nothing else.
    CALLWARD_ERROR_PANIC = 6,
}

pub(crate) struct Failure(callward_status, String);

impl Failure {
    pub fn usage(message: String) -> Self {
        Self(callward_status::CALLWARD_ERROR_USAGE, message)
    }

    pub fn null(name: &str) -> Self {
        Self(callward_status::CALLWARD_ERROR_NULL, format!("`{name}` is null"))
    }

    /// A panic's own message is left out, since it may quote the text that was being masked.
    pub fn panic() -> Self {
        let message = "Callward has failed; send nothing, end the connection and report this";
        Self(callward_status::CALLWARD_ERROR_PANIC, message.into())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Config { .. } => callward_status::CALLWARD_ERROR_CONFIG,
            Error::State(_) => callward_status::CALLWARD_ERROR_STATE,
            _ => callward_status::CALLWARD_ERROR_USAGE,
        };
        Self(status, error.to_string())
    }
}

pub(crate) fn required<T>(pointer: Option<T>, name: &str) -> Result<T, Failure> {
    pointer.ok_or_else(|| Failure::null(name))
}

/// Runs the body of a function that can fail, and writes exactly one of its outputs.
pub(crate) fn attempt<T>(
    out: Option<&mut MaybeUninit<T>>,
    error: Option<&mut MaybeUninit<Box<callward_text>>>,
    body: impl FnOnce() -> Result<T, Failure>,
) -> callward_status {
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        required(out, "out")?.write(body()?);
        Ok(())
    }));
    let Err(Failure(status, message)) = outcome.unwrap_or_else(|_| Err(Failure::panic())) else {
        return callward_status::CALLWARD_OK;
    };
    if let Some(error) = error {
        error.write(callward_text::new(message));
    }
    status
}

/// Runs the body of a function that has no way to report a failure.
pub(crate) fn or_else<T>(fallback: T, body: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or(fallback)
}

/// Writes an item of a list, and returns whether there was one.
pub(crate) fn yield_item<T>(
    out: Option<&mut MaybeUninit<T>>,
    item: impl FnOnce() -> Option<T>,
) -> bool {
    or_else(false, || out.zip(item()).map(|(out, item)| out.write(item)).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    // No input is known to panic, so C cannot reach this.
    #[test]
    fn a_panic_becomes_a_status() {
        let status = attempt::<u8>(Some(&mut MaybeUninit::uninit()), None, || panic!("on purpose"));
        assert_eq!(status, callward_status::CALLWARD_ERROR_PANIC);
        assert!(!yield_item::<u8>(Some(&mut MaybeUninit::uninit()), || panic!("on purpose")));
    }
}
