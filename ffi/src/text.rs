//! Text that we hand to the caller.

/// UTF-8 text that the caller owns.
pub struct callward_text(String);

impl callward_text {
    pub(crate) fn new(text: impl AsRef<str>) -> Box<Self> {
        Box::new(Self([text.as_ref(), "\0"].concat()))
    }

    /// Without its zero byte.
    pub(crate) fn as_str(&self) -> &str {
        self.0.strip_suffix('\0').unwrap_or_default()
    }
}
