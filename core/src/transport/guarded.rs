//! The transport that the SDK is given, and how to read a refusal in the SDK's types.

use rmcp::model::{CallToolResult, ErrorData, GetExtensions};
use rmcp::service::{RxJsonRpcMessage, ServiceRole, TxJsonRpcMessage};
use rmcp::transport::Transport;
use serde::Deserialize;
use tokio::sync::{mpsc, oneshot};

use super::driver;
use super::handoff::{Command, Done, TransportError};
use crate::functions::Functions;
use crate::refused::Refused;
use crate::session::Session;
use crate::wire::meta::REFUSAL_KEY;

/// An `rmcp` transport whose every message passes the guard. See [`Wrap`](crate::Wrap).
pub struct GuardedTransport<R: ServiceRole, E> {
    commands: mpsc::UnboundedSender<Command<R, E>>,
    received: mpsc::Receiver<RxJsonRpcMessage<R>>,
}

impl<R, E> GuardedTransport<R, E>
where
    R: ServiceRole<Not: GetExtensions>,
    E: std::error::Error + Send + Sync + 'static,
{
    pub(super) fn spawn(
        inner: impl Transport<R, Error = E> + 'static,
        session: Session,
        functions: Functions,
    ) -> Self {
        let (commands, taken) = mpsc::unbounded_channel();
        let (deliver, received) = mpsc::channel(1);
        tokio::spawn(driver::run(inner, session, functions, taken, deliver));
        Self { commands, received }
    }

    /// Hands the command over at once, so that messages keep their order whenever they are awaited.
    fn command(
        &self,
        command: impl FnOnce(Done<E>) -> Command<R, E>,
    ) -> impl Future<Output = Result<(), TransportError<E>>> + Send + 'static {
        let (done, outcome) = oneshot::channel();
        // If the driver has ended, `done` is dropped here and the future says so.
        let _ = self.commands.send(command(done));
        async move { outcome.await.unwrap_or(Err(TransportError::Closed)) }
    }
}

impl<R, E> Transport<R> for GuardedTransport<R, E>
where
    R: ServiceRole<Not: GetExtensions>,
    E: std::error::Error + Send + Sync + 'static,
{
    type Error = TransportError<E>;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<R>,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send + 'static {
        self.command(move |done| Command::Send(message, done))
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<R>> {
        self.received.recv().await
    }

    async fn close(&mut self) -> Result<(), Self::Error> {
        match self.command(Command::Close).await {
            Err(TransportError::Closed) => Ok(()),
            closed => closed,
        }
    }
}

/// A refused tool call is a result with `isError`, so that the model sees it. Any other refused
/// request is an error.
impl Refused {
    /// The refusal that a tool's result says that it is. A server can say so too, so use it to
    /// explain a failure, and never as proof that the call was not made.
    pub fn from_result(result: &CallToolResult) -> Option<Self> {
        let details = Self::deserialize(result.meta.as_ref()?.get(REFUSAL_KEY)?).ok()?;
        Some(Self { message: result.content.first()?.as_text()?.text.clone(), ..details })
    }

    /// As [`Refused::from_result`], for the error of any other request.
    pub fn from_error(error: &ErrorData) -> Option<Self> {
        let details = Self::deserialize(error.data.as_ref()?).ok()?;
        Some(Self { message: error.message.to_string(), ..details })
    }
}
