//! Reads server-sent events as the HTML standard defines them, without keeping more than a limit.

use std::mem::take;
use std::time::Duration;

use callward::Outline;
use http::HeaderValue;

/// The most that is kept of a field other than `data`.
const LONGEST_FIELD: usize = 4096;

pub enum Event {
    Message(Vec<u8>),
    /// Where the older transport wants its messages.
    Endpoint(String),
    /// A message has passed the limit. Reading on gives [`Event::Oversized`] at its end.
    Overflowing,
    Oversized(Outline),
}

/// What outlives a stream, so that another can go on where it broke.
#[derive(Default)]
pub struct Bookmark {
    pub last_id: Option<HeaderValue>,
    /// How long the server wants us to wait first.
    pub retry: Option<Duration>,
}

#[derive(Default)]
pub struct Parser {
    limit: usize,
    place: Place,
    after_carriage_return: bool,
    /// The line so far, unless it is data.
    line: Vec<u8>,
    kind: Vec<u8>,
    id: Option<Vec<u8>>,
    data: Vec<u8>,
    outline: Option<Outline>,
}

#[derive(Default, Clone, Copy, PartialEq, Eq)]
enum Place {
    #[default]
    InLine,
    BeforeData,
    InData,
}

impl Parser {
    pub fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    /// Takes bytes off `unread` up to the next event, or all of them.
    pub fn read(&mut self, unread: &mut &[u8], bookmark: &mut Bookmark) -> Option<Event> {
        while let Some(&first) = unread.first() {
            let is_rest_of_break = take(&mut self.after_carriage_return) && first == b'\n';
            let length = memchr::memchr2(b'\n', b'\r', unread).unwrap_or(unread.len());
            let (text, rest) = unread.split_at(length.max(1));
            *unread = rest;
            if length > 0 {
                self.add(text);
                // Each line of data is kept with a line feed in front, so the first is extra.
                if self.data.len() > self.limit + 1 {
                    self.outline.get_or_insert_default().feed(&take(&mut self.data));
                    return Some(Event::Overflowing);
                }
            } else if !is_rest_of_break {
                self.after_carriage_return = first == b'\r';
                if let Some(event) = self.end_line(bookmark) {
                    return Some(event);
                }
            }
        }
        None
    }

    fn add(&mut self, mut text: &[u8]) {
        while self.place == Place::InLine
            && let Some((&byte, rest)) = text.split_first()
        {
            text = rest;
            self.line.extend((self.line.len() <= LONGEST_FIELD).then_some(byte));
            if self.line == "\u{feff}".as_bytes() {
                self.line.clear();
            } else if self.line == b"data:" {
                self.place = Place::BeforeData;
                self.add_data(b"\n");
            }
        }
        if self.place == Place::BeforeData && !text.is_empty() {
            self.place = Place::InData;
            text = text.strip_prefix(b" ").unwrap_or(text);
        }
        self.add_data(text);
    }

    fn add_data(&mut self, text: &[u8]) {
        match &mut self.outline {
            Some(outline) => outline.feed(text),
            None => self.data.extend_from_slice(text),
        }
    }

    fn end_line(&mut self, bookmark: &mut Bookmark) -> Option<Event> {
        self.place = Place::InLine;
        let line = take(&mut self.line);
        let (name, value) = line.split_at(memchr::memchr(b':', &line).unwrap_or(line.len()));
        let value = value.strip_prefix(b": ").or(value.strip_prefix(b":")).unwrap_or(value);
        match name {
            _ if line.is_empty() => return self.end_event(bookmark),
            b"event" => self.kind = value.into(),
            b"id" => self.id = Some(if line.len() > LONGEST_FIELD { &[] } else { value }.into()),
            b"retry" => {
                let wait = String::from_utf8_lossy(value).parse().map(Duration::from_millis);
                bookmark.retry = wait.ok().or(bookmark.retry);
            }
            _ => {}
        }
        None
    }

    fn end_event(&mut self, bookmark: &mut Bookmark) -> Option<Event> {
        if let Some(id) = self.id.take() {
            bookmark.last_id = HeaderValue::try_from(id).ok().filter(|id| !id.is_empty());
        }
        let (mut data, outline) = (take(&mut self.data), self.outline.take());
        match (&take(&mut self.kind)[..], outline) {
            (b"" | b"message", Some(outline)) => Some(Event::Oversized(outline)),
            _ if data.trim_ascii().is_empty() => None,
            (b"" | b"message", None) => {
                data.remove(0);
                Some(Event::Message(data))
            }
            (b"endpoint", _) => {
                Some(Event::Endpoint(String::from_utf8_lossy(data.trim_ascii()).into()))
            }
            _ => None,
        }
    }
}
