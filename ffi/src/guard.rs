//! The shared guard: making one, scanning with it, and adding hooks and tools.

use std::mem::MaybeUninit;
use std::path::Path;
use std::time::{Duration, SystemTime};

use callward::config::Hook;
use callward::{Config, Guard};

use crate::bytes::callward_bytes;
use crate::findings::callward_findings;
use crate::status::{attempt, callward_status, or_else, required};
use crate::step::callward_responder;
use crate::text::callward_text;

/// Compiled rules and shared state. Make one, and use it from any number of threads.
pub struct callward_guard(pub(crate) Guard);

/// Makes a guard from `config`, which is JSON with comments; `{}` gives the defaults.
#[unsafe(no_mangle)]
pub extern "C" fn callward_guard_new(
    config: callward_bytes,
    out: Option<&mut MaybeUninit<Box<callward_guard>>>,
    error: Option<&mut MaybeUninit<Box<callward_text>>>,
) -> callward_status {
    attempt(out, error, || {
        let config = Config::parse("config", config.text("config")?)?;
        Ok(Box::new(callward_guard(Guard::new(config)?)))
    })
}

/// Makes a guard from the config file at `path`. If that is empty: the file in `CALLWARD_CONFIG`,
/// else the user's own, else the defaults.
#[unsafe(no_mangle)]
pub extern "C" fn callward_guard_load(
    path: callward_bytes,
    out: Option<&mut MaybeUninit<Box<callward_guard>>>,
    error: Option<&mut MaybeUninit<Box<callward_text>>>,
) -> callward_status {
    attempt(out, error, || {
        let config = Config::discover(path.optional_text("path")?.map(Path::new))?;
        Ok(Box::new(callward_guard(Guard::new(config)?)))
    })
}

/// Its sessions may outlive it.
#[unsafe(no_mangle)]
pub extern "C" fn callward_guard_free(guard: Option<Box<callward_guard>>) {
    or_else((), || drop(guard));
}

/// Finds the secrets, personal data and injections in `text`. It touches no disk.
#[unsafe(no_mangle)]
pub extern "C" fn callward_scan(
    guard: Option<&callward_guard>,
    text: callward_bytes,
    out: Option<&mut MaybeUninit<Box<callward_findings>>>,
    error: Option<&mut MaybeUninit<Box<callward_text>>>,
) -> callward_status {
    attempt(out, error, || {
        Ok(Box::new(callward_findings(required(guard, "guard")?.0.scan(text.text("text")?))))
    })
}

/// Scans every string and key of a tool's `definition`, given as JSON.
#[unsafe(no_mangle)]
pub extern "C" fn callward_scan_tool(
    guard: Option<&callward_guard>,
    definition: callward_bytes,
    out: Option<&mut MaybeUninit<Box<callward_findings>>>,
    error: Option<&mut MaybeUninit<Box<callward_text>>>,
) -> callward_status {
    attempt(out, error, || {
        let findings = required(guard, "guard")?.0.scan_tool(definition.text("definition")?)?;
        Ok(Box::new(callward_findings(findings)))
    })
}

/// Copies `text` with placeholders for its secrets, and for values that this guard has masked before.
#[unsafe(no_mangle)]
pub extern "C" fn callward_redact(
    guard: Option<&callward_guard>,
    text: callward_bytes,
    out: Option<&mut MaybeUninit<Box<callward_text>>>,
    error: Option<&mut MaybeUninit<Box<callward_text>>>,
) -> callward_status {
    attempt(out, error, || {
        Ok(callward_text::new(required(guard, "guard")?.0.redact(text.text("text")?)))
    })
}

/// Adds a hook at the end of the chain. `options` is JSON with any of `name`, `methods`, `servers`,
/// `tools`, `on`, `from`, `timeoutMs` and `observer`. Asks for it carry the responder in `out`.
#[unsafe(no_mangle)]
pub extern "C" fn callward_guard_add_hook(
    guard: Option<&callward_guard>,
    options: callward_bytes,
    out: Option<&mut MaybeUninit<callward_responder>>,
    error: Option<&mut MaybeUninit<Box<callward_text>>>,
) -> callward_status {
    attempt(out, error, || {
        let options = Hook::parse("options", options.text("options")?)?;
        Ok(required(guard, "guard")?.0.add_hook(options)?.into())
    })
}

/// Adds a tool, by its JSON `definition`, to the list of every server. Its calls become asks that
/// carry the responder in `out`, and fail after `timeout_ms`.
#[unsafe(no_mangle)]
pub extern "C" fn callward_guard_add_tool(
    guard: Option<&callward_guard>,
    definition: callward_bytes,
    timeout_ms: u32,
    out: Option<&mut MaybeUninit<callward_responder>>,
    error: Option<&mut MaybeUninit<Box<callward_text>>>,
) -> callward_status {
    attempt(out, error, || {
        let timeout = Duration::from_millis(timeout_ms.into());
        Ok(required(guard, "guard")?.0.add_tool(definition.text("definition")?, timeout)?.into())
    })
}

/// Reads or decides something in the guard's state, such as the calls that await a person. `request`
/// and `out` are JSON; the manual lists the operations. It may wait for the store.
#[unsafe(no_mangle)]
pub extern "C" fn callward_guard_operate(
    guard: Option<&callward_guard>,
    request: callward_bytes,
    out: Option<&mut MaybeUninit<Box<callward_text>>>,
    error: Option<&mut MaybeUninit<Box<callward_text>>>,
) -> callward_status {
    attempt(out, error, || {
        let (guard, request) = (&required(guard, "guard")?.0, request.text("request")?);
        Ok(callward_text::new(callward::operate(guard, request, SystemTime::now())?))
    })
}
