//! What passes between the SDK's end of a guarded transport and the task that drives it.

use rmcp::service::{ServiceRole, TxJsonRpcMessage};
use tokio::sync::oneshot;

/// Why a guarded transport could not send or close.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum TransportError<E> {
    /// The transport inside has failed.
    #[error("{message}")]
    Inner {
        /// Its error's text, masked and screened: an HTTP error may quote the server.
        message: String,
        /// Its error as it was, which is not safe to show to a model.
        error: E,
    },
    /// The connection has ended.
    #[error("the connection is closed")]
    Closed,
}

impl<E> std::fmt::Debug for TransportError<E> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "TransportError({self})")
    }
}

/// Hears how a write or a close went.
pub(super) type Done<E> = oneshot::Sender<Result<(), TransportError<E>>>;

pub(super) enum Command<R: ServiceRole, E> {
    Send(TxJsonRpcMessage<R>, Done<E>),
    Close(Done<E>),
}
