//! The page on loopback to which the browser returns from the authorization server.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use reqwest::Url;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

const LONGEST_REQUEST: u64 = 64 << 10;

pub type Query = HashMap<String, String>;

pub struct Callback {
    listener: TcpListener,
    pub url: Url,
}

impl Callback {
    pub async fn listen(port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
        let url = Url::parse(&format!("http://{}/callback", listener.local_addr()?))?;
        Ok(Self { listener, url })
    }

    /// The query of the first visit that knows `state`. Any web page can cause other visits, and
    /// browsers open connections that they never use.
    pub async fn wait(&self, state: &str) -> Result<Query> {
        let mut visits = JoinSet::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept() => {
                    visits.spawn(visit(accepted?.0, self.url.clone(), state.to_owned()));
                }
                Some(visited) = visits.join_next() => {
                    if let Some(query) = visited? {
                        return Ok(query);
                    }
                }
            }
        }
    }
}

async fn visit(mut stream: TcpStream, base: Url, state: String) -> Option<Query> {
    let mut lines = BufReader::new((&mut stream).take(LONGEST_REQUEST)).lines();
    let first = lines.next_line().await.ok()??;
    while !lines.next_line().await.ok()??.is_empty() {}
    let url = base.join(first.strip_prefix("GET ")?.split(' ').next()?).ok()?;
    let query: Query = url.query_pairs().into_owned().collect();
    let is_ours = url.path() == base.path() && query.get("state") == Some(&state);
    let (status, text) = if is_ours {
        ("200 OK", "You can close this page and go back to the terminal.")
    } else {
        ("404 Not Found", "This is not the login that Callward is waiting for.")
    };
    let reply = format!(
        "HTTP/1.1 {status}\r\ncontent-type: text/plain\r\ncontent-length: {}\r\n\
         cache-control: no-store\r\nconnection: close\r\n\r\n{text}",
        text.len()
    );
    let _ = stream.write_all(reply.as_bytes()).await;
    is_ours.then_some(query)
}
