//! The HTTP status that goes with an answer.

use callward_wire::code::{
    CLOSED, HEADER_MISMATCH, INVALID_REQUEST, METHOD_NOT_FOUND, MISSING_CAPABILITY, PARSE_ERROR,
    TRANSPORT_FAILED, UNSUPPORTED_VERSION,
};

use super::routes::{Kind, OK, Route};

pub const BAD_REQUEST: u16 = 400;
pub const NOT_FOUND: u16 = 404;
const BAD_GATEWAY: u16 = 502;

/// `upstream` is the status with which the server turned the request away, if it did.
pub(super) fn of_error(route: &Route, code: i32, upstream: Option<u16>) -> u16 {
    match (upstream, code) {
        // These are about our own credentials, and would send the client off to renew its own.
        (Some(300..400 | 401 | 403 | 407 | 500..), _) => BAD_GATEWAY,
        (Some(429), _) => 429,
        // A client falls back to the handshake on a 400 that holds no error of the new revision.
        (Some(_), _) if route.kind == Kind::Discover => BAD_REQUEST,
        (None, _) if route.kind == Kind::Discover && code != TRANSPORT_FAILED => BAD_REQUEST,
        (Some(400 | 406 | 415 | 422), TRANSPORT_FAILED) => BAD_REQUEST,
        (_, TRANSPORT_FAILED | CLOSED) => BAD_GATEWAY,
        // With a handshake, 404 says that the session has ended, and ours has not.
        (Some(NOT_FOUND), _) if !route.is_modern => OK,
        (Some(status), _) => status,
        _ if !route.is_modern => OK,
        (None, METHOD_NOT_FOUND) => NOT_FOUND,
        (None, PARSE_ERROR | INVALID_REQUEST) => BAD_REQUEST,
        (None, HEADER_MISMATCH | MISSING_CAPABILITY | UNSUPPORTED_VERSION) => BAD_REQUEST,
        _ => OK,
    }
}
