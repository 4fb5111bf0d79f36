//! Sends each message on its way beside the others, and sees that each request gets one answer.

use std::sync::Arc;
use std::time::Duration;

use callward_gateway::http::Origin;
use callward_wire::{self as wire, method};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use reqwest::Method;
use tokio::spawn;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::failure::Failure;
use super::http::{Http, Request};
use super::renewal::{initialize, keep_alive, live_session};
use super::requests::Outgoing;
use super::traffic::{Inbound, Outbound};
use super::transport::Transport;
use crate::log;

/// How long later messages wait for the handshake, and for the server to accept a notification or
/// an answer. HTTP keeps no order by itself.
const HANDSHAKE_WAIT: Duration = Duration::from_secs(30);
const ACCEPTANCE_WAIT: Duration = Duration::from_secs(5);
const ACCEPTANCE_TIMEOUT: Duration = Duration::from_secs(60);
/// How long ending the session may take.
const END_TIMEOUT: Duration = Duration::from_millis(600);

/// Carries one connection until `outbox` has ended and all is answered, or until `stop` is dropped.
/// Nothing is contacted before the first message.
pub async fn carry(
    http: Arc<Http>,
    outbox: mpsc::Receiver<Outbound>,
    inbox: mpsc::Sender<Inbound>,
    stop: oneshot::Receiver<()>,
) {
    let transport = Arc::new(Transport::new(http, inbox));
    let keeper = spawn(keep_alive(transport.clone()));
    tokio::select! {
        () = dispatch(&transport, outbox) => {}
        _ = stop => {}
    }
    keeper.abort();
    let ending = timeout(END_TIMEOUT, Box::pin(end_session(&transport)));
    let _ = tokio::join!(ending, transport.http.finish_refresh());
}

async fn dispatch(transport: &Arc<Transport>, mut outbox: mpsc::Receiver<Outbound>) {
    // A task for each would cost a call an allocation and two turns of the scheduler.
    let mut sending = FuturesUnordered::new();
    while let Some(message) = beside(&mut sending, outbox.recv()).await {
        let outgoing = Arc::new(transport.requests.open(message));
        if cancel(transport, &outgoing) {
            continue;
        }
        for summary in &outgoing.summaries {
            transport.sessions.remember(summary);
        }
        if !outgoing.has_requests() {
            let carrying = spawn(send_or_fail(transport.clone(), outgoing));
            let _ = beside(&mut sending, timeout(ACCEPTANCE_WAIT, carrying)).await;
            continue;
        }
        sending.push(send_or_fail(transport.clone(), outgoing.clone()));
        if outgoing.method() == method::INITIALIZE {
            let _ = beside(&mut sending, timeout(HANDSHAKE_WAIT, outgoing.finished())).await;
        }
    }
    while transport.requests.is_expecting() {
        beside(&mut sending, sleep(Duration::from_millis(5))).await;
    }
}

/// Waits for `awaited`, while the requests that are being sent go on.
async fn beside<T>(
    sending: &mut FuturesUnordered<impl Future<Output = ()>>,
    awaited: impl Future<Output = T>,
) -> T {
    let mut awaited = std::pin::pin!(awaited);
    loop {
        tokio::select! {
            biased;
            Some(()) = sending.next() => {}
            outcome = &mut awaited => return outcome,
        }
    }
}

/// Closes the streams of the requests that it cancels, and says whether that is all there is
/// to do, as it is in the modern era.
fn cancel(transport: &Transport, outgoing: &Outgoing) -> bool {
    let mut is_modern = transport.sessions.agreement().is_none();
    for id in outgoing.summaries.iter().filter_map(|summary| summary.cancels.as_ref()) {
        is_modern |= transport.requests.cancel(id).is_some_and(|request| request.is_modern);
    }
    is_modern && outgoing.method() == method::CANCELLED
}

async fn send_or_fail(transport: Arc<Transport>, outgoing: Arc<Outgoing>) {
    let abandoned = async {
        if !outgoing.has_requests() {
            sleep(ACCEPTANCE_TIMEOUT).await;
        } else if !outgoing.finished().await {
            std::future::pending().await
        }
    };
    let outcome = tokio::select! {
        biased;
        () = abandoned => Ok(()),
        outcome = send(&transport, &outgoing) => outcome,
    };
    if let Err(failure) = outcome {
        fail(&transport, &outgoing, &failure).await;
    }
}

async fn send(transport: &Arc<Transport>, outgoing: &Outgoing) -> Result<(), Failure> {
    if outgoing.is_modern() && transport.sessions.current().endpoint.is_none() {
        return transport.post(&transport.sessions.none, outgoing).await;
    } else if outgoing.method() == method::INITIALIZE {
        return Box::pin(initialize(transport, outgoing)).await;
    }
    let session = live_session(transport).await?;
    let outcome = transport.post(&session, outgoing).await;
    if outgoing.method() == method::INITIALIZED {
        transport.listen(&session);
    }
    match outcome {
        // A server that does not know the session has not run the request. An answer or a
        // notification would mean nothing to the next session.
        Err(failure)
            if Box::pin(transport.has_expired(&session, &failure)).await
                && outgoing.has_requests() =>
        {
            transport.post(&*live_session(transport).await?, outgoing).await
        }
        outcome => outcome,
    }
}

async fn fail(transport: &Transport, outgoing: &Outgoing, failure: &Failure) {
    let is_probe = outgoing.method() == method::DISCOVER;
    if !is_probe && (failure.servers_error().is_none() || !outgoing.has_requests()) {
        log::line(&format!("{}: {}", transport.http.address.name(), failure.summary));
    }
    let error = if transport.http.is_for_remote_users {
        failure.worded_for_remote_user().error()
    } else {
        failure.error()
    };
    for id in outgoing.give_up() {
        let answer = wire::envelope(Some(&id)).raw("error", &error).finish();
        let origin = Origin { status: failure.status.map(|it| it.as_u16()), ..outgoing.origin() };
        transport.tell(Inbound::Message(answer.into(), origin)).await;
    }
}

async fn end_session(transport: &Transport) {
    let session = transport.sessions.current();
    if session.id.get().is_some() && !session.is_lost() {
        session.lose();
        let (url, headers) = (&transport.http.address.url, session.headers().collect());
        let _ = transport.send(Request { method: Method::DELETE, url, headers, body: None }).await;
    }
}
