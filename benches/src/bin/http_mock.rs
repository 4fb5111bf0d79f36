//! A server behind a URL that takes next to no time, for `benches/serve.py`. It prints its port.
//!
//! It answers `read` with the file that it is given, as a JSON string, and holds a stream open for
//! GET and `subscriptions/listen`. It reads only the compact JSON that the benchmark sends.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

const STREAM: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n";

fn main() -> io::Result<()> {
    let text = Arc::new(std::fs::read_to_string(std::env::args().nth(1).unwrap_or_default())?);
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("{}", listener.local_addr()?.port());
    for stream in listener.incoming() {
        let (stream, text) = (stream?, text.clone());
        std::thread::Builder::new().stack_size(64 << 10).spawn(move || serve(stream, &text))?;
    }
    Ok(())
}

fn serve(mut stream: TcpStream, text: &str) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream.try_clone()?);
    while let Some((head, body)) = request(&mut reader)? {
        stream.write_all(response(&head, &body, text).as_bytes())?;
    }
    Ok(())
}

fn request(reader: &mut impl BufRead) -> io::Result<Option<(String, String)>> {
    let (mut head, mut body) = (String::new(), String::new());
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Ok(None);
        }
    }
    head.make_ascii_lowercase();
    let length = between(&head, "content-length: ", "\r").and_then(|it| it.parse().ok());
    reader.take(length.unwrap_or(0)).read_to_string(&mut body)?;
    Ok(Some((head, body)))
}

fn response(head: &str, body: &str, text: &str) -> String {
    let Some(id) = between(body, r#""id":"#, ",") else {
        let accepted = "HTTP/1.1 202 Accepted\r\ncontent-length: 0\r\n\r\n";
        return if head.starts_with("get") { STREAM } else { accepted }.into();
    };
    let result = match between(body, r#""method":""#, "\"").unwrap_or_default() {
        "initialize" => r#"{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}"#.into(),
        "tools/list" => r#"{"tools":[{"name":"read","inputSchema":{"type":"object"}}]}"#.into(),
        "subscriptions/listen" => {
            let method = r#""method":"notifications/subscriptions/acknowledged""#;
            let meta = format!(r#"{{"_meta":{{"io.modelcontextprotocol/subscriptionId":{id}}}}}"#);
            return format!("{STREAM}data: {{\"jsonrpc\":\"2.0\",{method},\"params\":{meta}}}\n\n");
        }
        _ => format!(r#"{{"content":[{{"type":"text","text":{text}}}]}}"#),
    };
    let answer = format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#);
    let headers = "content-type: application/json\r\nmcp-session-id: one";
    format!("HTTP/1.1 200 OK\r\n{headers}\r\ncontent-length: {}\r\n\r\n{answer}", answer.len())
}

fn between<'t>(text: &'t str, start: &str, end: &str) -> Option<&'t str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}
