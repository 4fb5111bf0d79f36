//! Begins the session of a revision with a handshake, and gets another when that is lost.

use std::sync::Arc;
use std::time::{Duration, Instant};

use callward_gateway::http::Origin;
use callward_wire::json::Value;
use callward_wire::{self as wire, CHANGING, Era, ServerHello, method};
use tokio::spawn;
use tokio::time::sleep;

use super::failure::Failure;
use super::http::Backoff;
use super::requests::Outgoing;
use super::session::{Agreement, Session};
use super::traffic::Outbound;
use super::transport::Transport;

/// A session that lasted this long does not count towards the back-off.
const STEADY: Duration = Duration::from_secs(30);

/// Sends the client's `initialize`. A server that turns it away may have the older transport.
pub async fn initialize(transport: &Arc<Transport>, initialize: &Outgoing) -> Result<(), Failure> {
    transport.sessions.reset();
    let session = Arc::default();
    transport.sessions.replace(&session);
    match transport.post(&session, initialize).await {
        Err(failure) if failure.is_one_of(&[400, 404, 405]) => {
            let session = transport.open_older().await?.ok_or(failure)?;
            transport.sessions.replace(&session);
            transport.post(&session, initialize).await
        }
        outcome => outcome,
    }
}

/// The session, after a new handshake if it was lost.
pub async fn live_session(transport: &Arc<Transport>) -> Result<Arc<Session>, Failure> {
    if !transport.sessions.current().is_lost() {
        return Ok(transport.sessions.current());
    }
    // In a task of its own, so that cancelling one request does not leave it half done.
    let (this, asked) = (transport.clone(), Instant::now());
    let renewal = spawn(async move {
        let mut last_failure = this.sessions.renewing.lock().await;
        match &*last_failure {
            _ if !this.sessions.current().is_lost() => Ok(this.sessions.current()),
            Some((ended, failure)) if *ended > asked => Err(failure.clone()),
            _ => renew(&this).await.inspect_err(|failure| {
                *last_failure = Some((Instant::now(), failure.clone()));
            }),
        }
    });
    renewal.await.unwrap_or_else(|_| Err(Failure::new("the connection is ending.")))
}

/// Renews a lost session without waiting for a request, so that notifications go on arriving.
pub async fn keep_alive(transport: Arc<Transport>) {
    let mut backoff = Backoff::default();
    loop {
        let (session, since) = (transport.sessions.current(), Instant::now());
        session.lost().await;
        if since.elapsed() > STEADY {
            backoff = Backoff::default();
        }
        if transport.sessions.current().is_lost() {
            sleep(backoff.next()).await;
            let _ = live_session(&transport).await;
        }
    }
}

async fn renew(transport: &Arc<Transport>) -> Result<Arc<Session>, Failure> {
    let lost = transport.sessions.current();
    let Some(agreement) = transport.sessions.agreement() else {
        transport.sessions.replace(&Arc::default());
        return Ok(transport.sessions.current());
    };
    let gone =
        || Failure::new("the server's event stream ended, and a new one could not be opened.");
    let session = match lost.endpoint {
        Some(_) => transport.open_older().await?.ok_or_else(gone)?,
        None => Arc::default(),
    };
    replay(transport, &agreement, &session).await.inspect_err(|_| session.lose())?;
    // The client may have made a handshake of its own meanwhile.
    if !Arc::ptr_eq(&lost, &transport.sessions.current()) {
        session.lose();
        return Ok(transport.sessions.current());
    }
    transport.sessions.replace(&session);
    transport.listen(&session);
    // It may be a new release. This also has the session check its tools against their pins.
    for list in CHANGING {
        if agreement.server.capability(&[list, "listChanged"]).and_then(Value::as_bool)
            == Some(true)
        {
            transport.deliver(wire::list_changed(list, None).into(), Origin::default()).await;
        }
    }
    Ok(session)
}

/// Brings a new session to where the client believes the old one is.
async fn replay(
    transport: &Transport,
    agreement: &Agreement,
    session: &Session,
) -> Result<(), Failure> {
    let answer = transport.ask(session, method::INITIALIZE, &agreement.params).await?;
    let Some(server) = ServerHello::in_bytes(Era::Legacy, &answer)
        .filter(|server| server.version() == agreement.server.version())
    else {
        let why = "the server's session expired, and it offers no new one in the same version of MCP. \
                   Ask the user to reconnect.";
        return Err(Failure::new(why));
    };
    session.set_version(&server);
    if let Some(acknowledgement) = server.acknowledgement() {
        transport
            .post_own(session, &transport.requests.open(Outbound::own(acknowledgement)))
            .await?;
    }
    for (method, params) in transport.sessions.settings() {
        transport.ask(session, &method, &params).await?;
    }
    Ok(())
}
