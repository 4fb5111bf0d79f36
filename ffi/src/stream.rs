//! For a host that handles a transport itself: logs, messages too large to keep, and HTTP headers.

use std::mem::MaybeUninit;

use callward::{LogFilter, Outline};

use crate::bytes::callward_bytes;
use crate::session::{advance, callward_session, lock};
use crate::status::{attempt, callward_status, or_else, required};
use crate::step::{callward_side, callward_step};
use crate::text::callward_text;

/// Masks what a server writes to its standard error. One thread uses it at a time.
pub struct callward_log_filter(LogFilter);

/// The ids of a message that is read in pieces, in constant memory. One thread uses it at a time.
pub struct callward_outline(Outline);

/// Makes a filter that knows the values that `session` has masked. It may outlive the session.
#[unsafe(no_mangle)]
pub extern "C" fn callward_log_filter_new(
    session: Option<&callward_session>,
    out: Option<&mut MaybeUninit<Box<callward_log_filter>>>,
    error: Option<&mut MaybeUninit<Box<callward_text>>>,
) -> callward_status {
    attempt(out, error, || Ok(Box::new(callward_log_filter(lock(session)?.log_filter()))))
}

/// Copies `line`, which may be any bytes, without secrets, colours and its line break.
#[unsafe(no_mangle)]
pub extern "C" fn callward_log_filter_line(
    filter: Option<&mut callward_log_filter>,
    line: callward_bytes,
    out: Option<&mut MaybeUninit<Box<callward_text>>>,
    error: Option<&mut MaybeUninit<Box<callward_text>>>,
) -> callward_status {
    attempt(out, error, || {
        Ok(callward_text::new(required(filter, "filter")?.0.line(line.bytes("line")?)))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn callward_log_filter_free(filter: Option<Box<callward_log_filter>>) {
    or_else((), || drop(filter));
}

/// Starts the outline of a message past `limits.maxMessageBytes`, so that the host need not keep it.
#[unsafe(no_mangle)]
pub extern "C" fn callward_outline_new() -> Box<callward_outline> {
    Box::new(callward_outline(Outline::default()))
}

/// Reads the next piece of the message. Returns false if an argument is null.
#[unsafe(no_mangle)]
pub extern "C" fn callward_outline_feed(
    outline: Option<&mut callward_outline>,
    piece: callward_bytes,
) -> bool {
    let piece = piece.bytes("piece").ok();
    or_else(false, || outline.zip(piece).map(|(outline, piece)| outline.0.feed(piece)).is_some())
}

#[unsafe(no_mangle)]
pub extern "C" fn callward_outline_free(outline: Option<Box<callward_outline>>) {
    or_else((), || drop(outline));
}

/// Refuses the message that was fed to `outline`, which is then empty and ready for another.
#[unsafe(no_mangle)]
pub extern "C" fn callward_session_refuse_oversized(
    session: Option<&callward_session>,
    from: u32,
    outline: Option<&mut callward_outline>,
    now_ms: u64,
    out: Option<&mut MaybeUninit<Box<callward_step>>>,
    error: Option<&mut MaybeUninit<Box<callward_text>>>,
) -> callward_status {
    attempt(out, error, || {
        let (from, outline) = (callward_side::read(from)?, required(outline, "outline")?);
        advance(session, now_ms, "".into(), |session, now| {
            session.refuse_oversized(from, std::mem::take(&mut outline.0), now)
        })
    })
}

/// Makes the HTTP headers that revision 2026-07-28 derives from a `message` for the server, as lines
/// of `name: value` that each end in CRLF. Send them in place of the client's `Mcp-Method`,
/// `Mcp-Name` and `Mcp-Param-*`, which may hold what the guard took out of the body.
#[unsafe(no_mangle)]
pub extern "C" fn callward_session_headers(
    session: Option<&callward_session>,
    message: callward_bytes,
    out: Option<&mut MaybeUninit<Box<callward_text>>>,
    error: Option<&mut MaybeUninit<Box<callward_text>>>,
) -> callward_status {
    attempt(out, error, || {
        let mut headers = Vec::new();
        lock(session)?.mirror_headers(message.text("message")?, &mut headers);
        let lines = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n"));
        Ok(callward_text::new(lines.collect::<String>()))
    })
}
