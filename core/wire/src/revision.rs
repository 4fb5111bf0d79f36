//! The revisions of the protocol. They fall into two eras: legacy ones open with a handshake, and
//! modern ones repeat the revision and the client's capabilities in every request.

/// The first revision without a handshake.
pub const MODERN: &str = "2026-07-28";
/// The revisions with a handshake, newest first.
pub const LEGACY: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

/// Whether `version` names the first modern revision or one of a later date.
pub fn is_modern(version: &str) -> bool {
    let fits = |(byte, model): (u8, u8)| match model {
        b'-' => byte == b'-',
        _ => byte.is_ascii_digit(),
    };
    version.len() == MODERN.len()
        && version.bytes().zip(MODERN.bytes()).all(fits)
        && version >= MODERN
}
