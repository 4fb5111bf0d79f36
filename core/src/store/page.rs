//! What reading the audit log gives, whatever keeps it.

/// Where a record stands: a file and a line, or a stream and a count from its start.
#[derive(Debug, Clone, Copy)]
pub struct Place<'a> {
    /// The file or stream.
    pub log: &'a str,
    /// The line there, from 1.
    pub line: usize,
}

/// Some records of the log, oldest first, each as [`Record::parse`](crate::audit::Record::parse) takes it.
#[derive(Debug, Clone, Default)]
pub struct Page {
    /// The records, oldest first.
    pub lines: Vec<String>,
    /// Where [`Guard::audit_after`](crate::Guard::audit_after) goes on. It is opaque, and safe in a URL.
    pub cursor: String,
}
