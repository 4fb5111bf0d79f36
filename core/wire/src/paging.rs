//! How far to follow the pages of a server's list.

/// Counts the pages of one list.
#[derive(Default)]
pub struct Pages {
    count: usize,
    has_followed_empty: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NextPage {
    Wanted,
    None,
    TooMany,
}

impl Pages {
    pub const MOST: usize = 1000;

    /// Takes the `nextCursor` of the next page.
    ///
    /// An empty cursor is valid, but many servers mean the end by it, and start over when it comes
    /// back. So it is followed once.
    pub fn turn(&mut self, cursor: Option<&str>) -> NextPage {
        self.count += 1;
        match cursor {
            None => NextPage::None,
            Some("") if std::mem::replace(&mut self.has_followed_empty, true) => NextPage::None,
            Some(_) if self.count < Self::MOST => NextPage::Wanted,
            Some(_) => NextPage::TooMany,
        }
    }
}
