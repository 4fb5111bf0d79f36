//! Makes a server behind a URL look like one on a pipe, for the relays that run on plain threads.

use std::io::{self, Cursor, Read, Write};
use std::sync::Arc;

use anyhow::Result;
use callward::{Guard, Outline};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, oneshot};

use super::{Address, Http, Inbound, Outbound, QUEUED_MESSAGES, carry, into_line};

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
    inbox: mpsc::Receiver<Inbound>,
    session: Box<dyn Guarded>,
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
    pub fn connect(self, session: impl Guarded + Clone) -> impl Read {
        let Self { runtime, guard, address, outbox: mut lines, stop } = self;
        let (to_server, outbox) = mpsc::channel(QUEUED_MESSAGES);
        let (from_server, inbox) = mpsc::channel(QUEUED_MESSAGES);
        let mirror = session.clone();
        runtime.spawn(async move {
            while let Some(line) = lines.recv().await {
                // The session forwards nothing that is not UTF-8.
                let Ok(text) = String::from_utf8(line) else { continue };
                let mut message = Outbound::from(text);
                mirror.mirror_headers(&message.text, &mut message.mirrored);
                let Ok(()) = to_server.send(message).await else { return };
            }
        });
        std::thread::spawn(move || {
            let http = Arc::new(Http::new(&guard, address));
            runtime.block_on(carry(http, outbox, from_server, stop));
            runtime.shutdown_background();
        });
        Reader { line: Cursor::default(), inbox, session: Box::new(session) }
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
        while self.line.position() == self.line.get_ref().len() as u64 {
            self.line = Cursor::default();
            match self.inbox.blocking_recv() {
                Some(Inbound::Message(message, _)) => *self.line.get_mut() = into_line(message),
                Some(Inbound::Oversized(outline)) => self.session.refuse_oversized(*outline),
                Some(Inbound::Streaming(_)) => {}
                None => break,
            }
        }
        self.line.read(buffer)
    }
}
