//! What every call into the core passes: a panic becomes an error, and slow work leaves the loop.

use std::panic::{AssertUnwindSafe, catch_unwind};

use napi::bindgen_prelude::{AsyncTask, ToNapiValue, TypeName};
use napi::{Env, Error, Result, Task};

/// Runs `work`. An error's message begins with its code and a colon, which `errors.ts` takes off.
pub fn call<T>(work: impl FnOnce() -> std::result::Result<T, callward::Error>) -> Result<T> {
    // A panic's own message may quote the text that was being scanned.
    let outcome = catch_unwind(AssertUnwindSafe(work)).map_err(|_| internal())?;
    outcome.map_err(|error| Error::from_reason(format!("{}:{error}", error.code())))
}

pub fn internal() -> Error {
    Error::from_reason("internal:Callward failed; please report this")
}

/// Work for Node's thread pool.
pub struct Job<T>(Option<Box<dyn FnOnce() -> Result<T> + Send>>);

pub type Later<T> = AsyncTask<Job<T>>;

pub fn later<T>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Later<T>
where
    T: Send + ToNapiValue + TypeName + 'static,
{
    AsyncTask::new(Job(Some(Box::new(work))))
}

impl<T: Send + ToNapiValue + TypeName + 'static> Task for Job<T> {
    type Output = T;
    type JsValue = T;

    fn compute(&mut self) -> Result<T> {
        self.0.take().ok_or_else(internal)?()
    }

    fn resolve(&mut self, _: Env, output: T) -> Result<T> {
        Ok(output)
    }
}
