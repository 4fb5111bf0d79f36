//! Splits a stream into lines without copying them, and without keeping more than a limit.

use std::io::{ErrorKind, Read};

use callward::Outline;

const FIRST_SIZE: usize = 64 << 10;
const LARGEST_STEP: usize = 1 << 20;
/// A buffer that one large message grew past this is given back.
const KEPT_SIZE: usize = 4 << 20;

pub struct Lines<R> {
    source: R,
    limit: usize,
    buffer: Vec<u8>,
    /// The bytes that have been read and not yet handed out.
    start: usize,
    end: usize,
}

pub enum Line<'a> {
    /// It always ends in a line feed.
    Whole(&'a [u8]),
    Oversized(Outline),
}

impl<R: Read> Lines<R> {
    pub fn new(source: R, limit: usize) -> Self {
        Self { source, limit, buffer: vec![0; FIRST_SIZE], start: 0, end: 0 }
    }

    /// The next line, or nothing once the stream has ended or failed.
    pub fn next(&mut self) -> Option<Line<'_>> {
        let mut searched = 0;
        let mut outline = None::<Outline>;
        loop {
            let unread = &self.buffer[self.start..self.end];
            if let Some(at) = memchr::memchr(b'\n', &unread[searched..]) {
                let line = self.start..self.start + searched + at + 1;
                self.start = line.end;
                return Some(match outline {
                    None => Line::Whole(&self.buffer[line]),
                    Some(mut outline) => {
                        outline.feed(&self.buffer[line]);
                        Line::Oversized(outline)
                    }
                });
            }
            searched = unread.len();
            // One byte more than the limit may be the carriage return of a CRLF.
            if outline.is_some() || searched > self.limit + 1 {
                outline.get_or_insert_default().feed(unread);
                (self.start, searched) = (self.end, 0);
            }
            if !self.fill() {
                if searched == 0 && outline.is_none() {
                    return None;
                }
                self.buffer[self.end] = b'\n';
                self.end += 1;
            }
        }
    }

    /// Reads more, and says whether there was any. It leaves room for one more byte if not.
    fn fill(&mut self) -> bool {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.end == self.buffer.len() {
            // Only the capacity doubles, which takes no memory until it is written to.
            self.buffer.resize(self.end + self.end.min(LARGEST_STEP), 0);
        } else if self.end == 0 && self.buffer.len() > KEPT_SIZE {
            self.buffer = vec![0; FIRST_SIZE];
        }
        loop {
            match self.source.read(&mut self.buffer[self.end..]) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Ok(0) | Err(_) => return false,
                Ok(count) => {
                    self.end += count;
                    return true;
                }
            }
        }
    }
}
