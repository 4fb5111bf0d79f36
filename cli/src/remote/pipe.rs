//! Makes a server behind a URL look like one on a pipe, for the relays that run on plain threads.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Result;
use callward::Guard;
use callward_wire::headers::Headers;
use callward_wire::json::Value;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, oneshot};

use super::address::Address;
use super::connection::carry;
use super::http::Http;
use super::traffic::{Inbound, Outbound, QUEUED_MESSAGES};

/// Dropping it gives up on open requests and ends the connection.
pub struct Remote {
    _stop: oneshot::Sender<()>,
}

/// Takes the messages for the server. Dropping it ends the connection once all are answered.
pub struct Writer {
    line: Vec<u8>,
    outbox: mpsc::Sender<Vec<u8>>,
}

/// A connection that has yet to be started.
pub struct Unstarted {
    runtime: Runtime,
    guard: Guard,
    address: Address,
    outbox: mpsc::Receiver<Vec<u8>>,
    stop: oneshot::Receiver<()>,
}

impl Remote {
    /// Nothing is contacted before the first message.
    pub fn prepare(guard: &Guard, address: &Address) -> Result<(Self, Writer, Unstarted)> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let (sender, outbox) = mpsc::channel(QUEUED_MESSAGES);
        let (_stop, stop) = oneshot::channel();
        let (guard, address) = (guard.clone(), address.clone());
        let writer = Writer { line: Vec::new(), outbox: sender };
        Ok((Self { _stop }, writer, Unstarted { runtime, guard, address, outbox, stop }))
    }
}

impl Unstarted {
    /// Returns what the server sends, which ends when the connection has.
    /// `mirror` gives the headers that repeat a message.
    pub fn start(
        self,
        mirror: impl Fn(Value) -> Headers + Send + 'static,
    ) -> impl Iterator<Item = Inbound> {
        let Self { runtime, guard, address, outbox: mut lines, stop } = self;
        let (to_server, outbox) = mpsc::channel(QUEUED_MESSAGES);
        let (from_server, mut inbox) = mpsc::channel(QUEUED_MESSAGES);
        runtime.spawn(async move {
            while let Some(line) = lines.recv().await {
                // The session forwards nothing that is not UTF-8.
                let Ok(text) = String::from_utf8(line) else { continue };
                let message = Outbound::new(text, &mirror);
                let Ok(()) = to_server.send(message).await else { return };
            }
        });
        std::thread::spawn(move || {
            let http = Arc::new(Http::new(&guard, address));
            runtime.block_on(carry(http, outbox, from_server, stop));
            runtime.shutdown_background();
        });
        std::iter::from_fn(move || inbox.blocking_recv())
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let end = memchr::memchr(b'\n', bytes);
        self.line.extend_from_slice(&bytes[..end.unwrap_or(bytes.len())]);
        let Some(end) = end else { return Ok(bytes.len()) };
        let line = std::mem::take(&mut self.line);
        self.outbox.blocking_send(line).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(end + 1)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
