//! Takes connections, within the caps on their number and how long they may take.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use callward::config::Serve;
use futures_util::future::{Abortable, FutureExt};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::connections::Connections;
use super::router::{Audience, Peer, Router};
use super::write_timeout::WriteTimeout;

const LONGEST_HEAD: usize = 128 << 10;
const TOO_MANY_CONNECTIONS: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\n\
    content-length: 0\r\n\r\n";

pub struct Listener {
    connections: Arc<Connections>,
    client_timeout: Duration,
    /// Each connection holds a receiver.
    is_stopping: watch::Sender<bool>,
}

impl Listener {
    pub fn new(config: &Serve) -> Self {
        allow_many_files();
        Self {
            connections: Connections::new(config.max_connections),
            client_timeout: Duration::from_millis(config.client_timeout_ms.into()),
            is_stopping: watch::Sender::new(false),
        }
    }

    /// It never ends. Dropping it closes the socket.
    pub async fn accept(&self, socket: TcpListener, router: Arc<Router>, audience: Audience) {
        loop {
            let Ok((stream, address)) = socket.accept().await else {
                // Most likely there is no descriptor left, until a connection ends.
                sleep(Duration::from_millis(20)).await;
                continue;
            };
            let tls = router.tls();
            let Some((slot, gives_way)) = self.connections.admit() else {
                if tls.is_none() {
                    tokio::spawn(turn_away(stream));
                }
                continue;
            };
            let _ = stream.set_nodelay(true);
            let stream = WriteTimeout::new(stream, self.client_timeout);
            let is_stopping = self.is_stopping.subscribe();
            let client = Client {
                router: router.clone(),
                peer: Peer { address, audience, slot },
                client_timeout: self.client_timeout,
                is_stopping,
            };
            let serving = async move {
                match tls {
                    None => client.serve(stream).await,
                    Some(tls) => Box::pin(client.serve_securely(stream, tls)).await,
                }
            };
            tokio::spawn(Abortable::new(serving, gives_way));
        }
    }

    /// Lets each connection finish its response, and waits until all have ended.
    pub async fn drain(&self) {
        self.is_stopping.send_replace(true);
        self.is_stopping.closed().await;
    }
}

struct Client {
    router: Arc<Router>,
    peer: Peer,
    client_timeout: Duration,
    is_stopping: watch::Receiver<bool>,
}

impl Client {
    async fn serve_securely(self, stream: WriteTimeout<TcpStream>, tls: TlsAcceptor) {
        if let Ok(Ok(stream)) = timeout(self.client_timeout, tls.accept(stream)).await {
            self.serve(stream).await;
        }
    }

    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let Self { router, peer, client_timeout, mut is_stopping } = self;
        let service = service_fn(|request| {
            // In a box, so that a connection whose response has begun no longer holds it.
            Box::pin(router.answer(request, &peer).map(Ok::<_, Infallible>))
        });
        let mut connection = std::pin::pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(client_timeout)
                .max_buf_size(LONGEST_HEAD)
                .serve_connection(TokioIo::new(stream), service)
        );
        tokio::select! {
            biased;
            _ = connection.as_mut() => return,
            _ = is_stopping.changed() => connection.as_mut().graceful_shutdown(),
        }
        let _ = connection.await;
    }
}

async fn turn_away(mut stream: TcpStream) {
    // Closing with the request unread would reset the connection, and the client see no status.
    let answer = async {
        stream.write_all(TOO_MANY_CONNECTIONS).await?;
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    let _ = timeout(Duration::from_millis(200), answer).await;
}

/// The usual limit of 1,024 is reached at 500 open streams.
fn allow_many_files() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        // macOS refuses more than its OPEN_MAX.
        const ENOUGH: u64 = if cfg!(target_os = "macos") { 10_240 } else { 1 << 17 };
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let current = current.map(|it| it.max(maximum.unwrap_or(ENOUGH).min(ENOUGH)));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    }
}
