//! The one line that guards a transport.

use rmcp::model::GetExtensions;
use rmcp::service::ServiceRole;
use rmcp::transport::IntoTransport;

use super::guarded::GuardedTransport;
use crate::Error;
use crate::functions::Functions;
use crate::guard::Guard;
use crate::session::SessionOptions;

/// Guards `rmcp` transports. It is there for a [`Guard`], and for [`Functions`] if you have hooks,
/// local tools or an approver.
///
/// ```no_run
/// use callward::{Config, Guard, SessionOptions, Wrap};
/// use rmcp::ServiceExt;
///
/// # async fn connect(transport: tokio::io::DuplexStream) -> Result<(), Box<dyn std::error::Error>> {
/// let guard = Guard::new(Config::discover(None)?)?;
/// let client = ().serve(guard.wrap(transport, SessionOptions::named("files"))?).await?;
/// # Ok(()) }
/// ```
pub trait Wrap {
    /// `transport` with the guard in it, for a client or a server to `serve`.
    ///
    /// # Errors
    /// If the server's name is not a valid one.
    ///
    /// # Panics
    /// Outside a tokio runtime, on which it spawns one task for the connection.
    fn wrap<R, E, A>(
        &self,
        transport: impl IntoTransport<R, E, A>,
        options: SessionOptions,
    ) -> Result<GuardedTransport<R, E>, Error>
    where
        R: ServiceRole<Not: GetExtensions>,
        E: std::error::Error + Send + Sync + 'static;
}

impl Wrap for Functions {
    fn wrap<R, E, A>(
        &self,
        transport: impl IntoTransport<R, E, A>,
        options: SessionOptions,
    ) -> Result<GuardedTransport<R, E>, Error>
    where
        R: ServiceRole<Not: GetExtensions>,
        E: std::error::Error + Send + Sync + 'static,
    {
        Ok(GuardedTransport::spawn(
            transport.into_transport(),
            self.session(options)?,
            self.clone(),
        ))
    }
}

impl Wrap for Guard {
    fn wrap<R, E, A>(
        &self,
        transport: impl IntoTransport<R, E, A>,
        options: SessionOptions,
    ) -> Result<GuardedTransport<R, E>, Error>
    where
        R: ServiceRole<Not: GetExtensions>,
        E: std::error::Error + Send + Sync + 'static,
    {
        Functions::new(self).wrap(transport, options)
    }
}
