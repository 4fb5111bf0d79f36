//! Times and texts as the API writes them.

/// RFC 3339, for milliseconds since 1970.
pub fn time(millis: i64) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(millis).unwrap_or_default())
}

/// `text` with its invisible characters written out, and its lines kept.
pub fn visible(text: &str) -> String {
    text.split('\n').map(callward::hosting::printable).collect::<Vec<_>>().join("\n")
}
