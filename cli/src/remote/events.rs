//! The server-sent events of a response.

use reqwest::Response;

use super::event_parser::Parser;
pub use super::event_parser::{Bookmark, Event};

pub struct Events {
    response: Response,
    chunk: Vec<u8>,
    position: usize,
    parser: Parser,
}

impl Events {
    pub fn new(response: Response, limit: usize) -> Self {
        Self { response, chunk: Vec::new(), position: 0, parser: Parser::new(limit) }
    }

    /// The next event, or nothing once the stream has ended or broken.
    pub async fn next(&mut self, bookmark: &mut Bookmark) -> Option<Event> {
        loop {
            let mut unread = &self.chunk[self.position..];
            let event = self.parser.read(&mut unread, bookmark);
            self.position = self.chunk.len() - unread.len();
            if event.is_some() {
                return event;
            }
            (self.chunk, self.position) = (self.response.chunk().await.ok()??.into(), 0);
        }
    }
}
