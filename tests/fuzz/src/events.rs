//! An event stream gives the messages that the HTML standard says, however it is cut up.

use crate::Dice;
use crate::event_parser::{Bookmark, Event, Parser};

const WORDS: &str = "\ndata: ¦\ndata:¦data¦\nevent: message\n¦\nevent:endpoint\n¦\nevent:¦\nid: ¦\nretry: ¦\n¦\n\n¦\r¦\r\n¦\r\n\r\n¦:¦ ¦{\"id\":1,\"result\":{}}¦\u{feff}";
const BOM: &[u8] = "\u{feff}".as_bytes();

pub fn check(dice: &mut Dice) {
    let (limit, size) = (dice.pick(&[1 << 20, 40, 3]), 1 + dice.below(40));
    let mut stream = dice.bytes(WORDS, 255);
    if dice.one_in(16) {
        let at = dice.below(stream.len());
        stream.splice(at..at, [b'x'; 5000]);
    }
    let (found, shown) = (parsed(&stream, limit, size), String::from_utf8_lossy(&stream));
    assert_eq!(found, parsed(&stream, limit, usize::MAX), "{shown:?}");
    // We also pass over a byte order mark at the start of a later line.
    let stream = stream.strip_prefix(BOM).unwrap_or(&stream);
    if !stream.windows(BOM.len()).any(|three| three == BOM) {
        assert_eq!(found.0, by_the_standard(stream, limit), "{shown:?}");
    }
}

/// The messages, with nothing for one past the limit, and the bookmark.
fn parsed(stream: &[u8], limit: usize, size: usize) -> (Vec<Option<Vec<u8>>>, String) {
    let (mut parser, mut bookmark, mut messages) =
        (Parser::new(limit), Bookmark::default(), Vec::new());
    for mut piece in stream.chunks(size) {
        while let Some(event) = parser.read(&mut piece, &mut bookmark) {
            match event {
                Event::Message(data) => messages.push(Some(data)),
                Event::Oversized(_) => messages.push(None),
                Event::Endpoint(_) | Event::Overflowing => {}
            }
        }
    }
    (messages, format!("{:?} {:?}", bookmark.last_id, bookmark.retry))
}

fn by_the_standard(mut stream: &[u8], limit: usize) -> Vec<Option<Vec<u8>>> {
    let (mut messages, mut data, mut kind) = (Vec::new(), Vec::<&[u8]>::new(), &b""[..]);
    while let Some(end) = stream.iter().position(|byte| b"\r\n".contains(byte)) {
        let (line, rest) = stream.split_at(end);
        stream = rest.strip_prefix(b"\r\n").unwrap_or(&rest[1..]);
        let mut parts = line.splitn(2, |byte| *byte == b':');
        let name = parts.next().unwrap();
        match (name, parts.next().map(|value| value.strip_prefix(b" ").unwrap_or(value))) {
            // `data` without a colon would add a line feed, which means nothing in JSON.
            (b"data", value) => data.extend(value),
            (b"event", value) => kind = value.unwrap_or_default(),
            (b"", None) => {
                let message = std::mem::take(&mut data).join(&b'\n');
                let is_empty = message.len() <= limit && message.trim_ascii().is_empty();
                if matches!(std::mem::take(&mut kind), b"" | b"message") && !is_empty {
                    messages.push(Some(message).filter(|message| message.len() <= limit));
                }
            }
            _ => {}
        }
    }
    messages
}
