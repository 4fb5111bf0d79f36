//! Makes a server behind a URL look like one on a pipe: lines in, lines out.
//!
//! It reads a message only to route it, and decides nothing about its contents. Whatever comes from
//! the server, an HTTP error's body included, reaches the client through the session.
//!
//! `connection` puts messages in order, `streams` sends them and reads the answers, `requests` knows
//! which are still owed one, and `legacy` keeps a session alive.

mod address;
mod connection;
mod events;
mod failure;
mod http;
mod legacy;
mod message;
pub mod oauth;
mod requests;
mod streams;

use std::io::{self, Cursor, Read, Write};
use std::rc::Rc;

use anyhow::Result;
use callward::{Guard, Outline};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, oneshot};
use tokio::task::LocalSet;

pub use address::Address;
use connection::Connection;
use http::Http;
pub use http::choose_cryptography;

/// How many messages may wait in each direction before their sender has to.
const QUEUED_MESSAGES: usize = 8;

/// What a connection needs of the session that guards it. Neither call may wait for a peer.
pub trait Guarded: Send + 'static {
    /// [`callward::Session::mirror_headers`]
    fn mirror_headers(&self, message: &str, headers: &mut Vec<(String, String)>);
    /// [`callward::Session::refuse_oversized`], for a message from the server.
    fn refuse_oversized(&self, outline: Outline);
}

/// Dropping it gives up on open requests and ends the connection.
pub struct Remote {
    _stop: oneshot::Sender<()>,
}

/// Takes the messages for the server. Dropping it ends the connection once all are answered.
pub struct Writer {
    line: Vec<u8>,
    outbox: mpsc::Sender<Vec<u8>>,
}

/// A connection that waits to be told its session.
pub struct Unlinked {
    runtime: Runtime,
    guard: Guard,
    address: Address,
    outbox: mpsc::Receiver<Vec<u8>>,
    stop: oneshot::Receiver<()>,
}

struct Reader {
    line: Cursor<Vec<u8>>,
    inbox: mpsc::Receiver<Vec<u8>>,
}

impl Remote {
    /// Nothing is contacted before the first message.
    pub fn prepare(guard: &Guard, address: &Address) -> Result<(Self, Writer, Unlinked)> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let (sender, outbox) = mpsc::channel(QUEUED_MESSAGES);
        let (_stop, stop) = oneshot::channel();
        let (guard, address) = (guard.clone(), address.clone());
        let writer = Writer { line: Vec::new(), outbox: sender };
        Ok((Self { _stop }, writer, Unlinked { runtime, guard, address, outbox, stop }))
    }
}

impl Unlinked {
    /// Returns what the server sends, which ends when the connection has.
    pub fn connect(self, session: impl Guarded) -> impl Read {
        let Self { runtime, guard, address, outbox, stop } = self;
        let (sender, inbox) = mpsc::channel(QUEUED_MESSAGES);
        std::thread::spawn(move || {
            let connection = Connection::new(Http::new(&guard, address), Box::new(session), sender);
            LocalSet::new().block_on(&runtime, Rc::new(connection).serve(outbox, stop));
            runtime.shutdown_background();
        });
        Reader { line: Cursor::default(), inbox }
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

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.line.position() == self.line.get_ref().len() as u64 {
            self.line = Cursor::default();
            *self.line.get_mut() = self.inbox.blocking_recv().unwrap_or_default();
        }
        self.line.read(buffer)
    }
}
