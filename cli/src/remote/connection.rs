//! Sends each message on its way in a task of its own, and sees that each request gets one answer.

use std::sync::Arc;
use std::time::Duration;

use callward_gateway::http::Carried;
use reqwest::Method;
use tokio::spawn;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::failure::Failure;
use super::http::{Http, Request};
use super::legacy::{INITIALIZED, Legacy, Route};
use super::message::{self, Envelope};
use super::requests::{Outgoing, Requests, Role};
use super::{Inbound, Outbound};
use crate::log;

/// How long later messages wait for the handshake, and for the server to accept a notification or
/// an answer. HTTP keeps no order by itself.
const HANDSHAKE_WAIT: Duration = Duration::from_secs(30);
const ACCEPTANCE_WAIT: Duration = Duration::from_secs(5);
const ACCEPTANCE_TIMEOUT: Duration = Duration::from_secs(60);
/// How long ending the session may take.
const FAREWELL: Duration = Duration::from_millis(600);

pub struct Connection {
    pub http: Arc<Http>,
    pub requests: Arc<Requests>,
    pub legacy: Legacy,
    inbox: mpsc::Sender<Inbound>,
}

impl Connection {
    pub fn new(http: Arc<Http>, inbox: mpsc::Sender<Inbound>) -> Self {
        Self { http, requests: Arc::default(), legacy: Legacy::default(), inbox }
    }

    pub async fn serve(
        self: Arc<Self>,
        outbox: mpsc::Receiver<Outbound>,
        stop: oneshot::Receiver<()>,
    ) {
        let keeper = spawn(self.clone().keep_session());
        tokio::select! {
            () = self.dispatch(outbox) => {}
            _ = stop => {}
        }
        keeper.abort();
        let _ = tokio::join!(timeout(FAREWELL, Box::pin(self.end_session())), self.http.settle());
    }

    async fn dispatch(self: &Arc<Self>, mut outbox: mpsc::Receiver<Outbound>) {
        while let Some(message) = outbox.recv().await {
            let outgoing = Arc::new(self.requests.open(message));
            if self.cancel(&outgoing) {
                continue;
            }
            self.legacy.remember(&outgoing);
            let carrying = spawn(self.clone().carry(outgoing.clone()));
            if !outgoing.has_requests() {
                let _ = timeout(ACCEPTANCE_WAIT, carrying).await;
            } else if outgoing.method == "initialize" {
                let _ = timeout(HANDSHAKE_WAIT, outgoing.settled()).await;
            }
        }
        while self.requests.is_expecting() {
            sleep(Duration::from_millis(5)).await;
        }
    }

    /// Closes the streams of the requests that it cancels, and says whether that is all there is
    /// to do, as it is in the modern era.
    fn cancel(&self, outgoing: &Outgoing) -> bool {
        let mut is_modern = !self.legacy.has_shaken_hands();
        for id in &outgoing.cancels {
            is_modern |= self.requests.cancel(id).is_some_and(|request| request.is_modern);
        }
        is_modern && outgoing.method == "notifications/cancelled"
    }

    async fn carry(self: Arc<Self>, outgoing: Arc<Outgoing>) {
        let abandoned = async {
            if !outgoing.has_requests() {
                sleep(ACCEPTANCE_TIMEOUT).await;
            } else if !outgoing.settled().await {
                std::future::pending().await
            }
        };
        let outcome = tokio::select! {
            biased;
            () = abandoned => Ok(()),
            outcome = self.send(&outgoing) => outcome,
        };
        if let Err(failure) = outcome {
            self.fail(&outgoing, &failure).await;
        }
    }

    async fn send(self: &Arc<Self>, outgoing: &Outgoing) -> Result<(), Failure> {
        if outgoing.is_modern() && self.legacy.current().endpoint.is_none() {
            return self.post(&Route::default(), outgoing).await;
        } else if outgoing.method == "initialize" {
            return Box::pin(self.greet(outgoing)).await;
        }
        let route = self.route().await?;
        let outcome = self.post(&route, outgoing).await;
        if outgoing.method == INITIALIZED {
            self.listen(&route);
        }
        match outcome {
            // A server that does not know the session has not run the request. An answer or a
            // notification would mean nothing to the next session.
            Err(failure)
                if Box::pin(self.has_expired(&route, &failure)).await
                    && outgoing.has_requests() =>
            {
                self.post(&*self.route().await?, outgoing).await
            }
            outcome => outcome,
        }
    }

    async fn fail(&self, outgoing: &Outgoing, failure: &Failure) {
        let is_probe = outgoing.method == "server/discover";
        if !is_probe && (failure.servers_error().is_none() || !outgoing.has_requests()) {
            log::line(&format!("{}: {}", self.http.address.name(), failure.summary));
        }
        let error = failure.error();
        for id in outgoing.give_up() {
            let answer = format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#);
            let carried =
                Carried { status: failure.status.map(|it| it.as_u16()), ..outgoing.carried() };
            self.tell(Inbound::Message(answer.into(), carried)).await;
        }
    }

    pub async fn tell(&self, news: Inbound) {
        let _ = self.inbox.send(news).await;
    }

    /// Hands a message from the server to the session, unless it answers a request of our own.
    pub async fn deliver(&self, message: Vec<u8>, carried: Carried) {
        let _ = self.deliver_if(message, carried, |_| true).await;
    }

    /// Gives `message` back if what it holds does not pass `test`.
    pub async fn deliver_if(
        &self,
        message: Vec<u8>,
        carried: Carried,
        test: fn(&[Envelope]) -> bool,
    ) -> Result<(), Vec<u8>> {
        // A request counts as answered only once nothing can keep its answer from being passed on.
        let Ok(room) = self.inbox.reserve().await else { return Ok(()) };
        let (envelopes, mut own) = (message::envelopes(&message), None);
        if !test(&envelopes) {
            return Err(message);
        }
        for envelope in envelopes {
            let request = envelope.answers().and_then(|id| self.requests.settle(&id));
            match (request.map(|request| request.role), envelope.result) {
                (Some(Role::Handshake(params)), Some(result)) => self.legacy.accept(params, result),
                (Some(Role::Own(tell)), _) => own = Some(tell),
                _ => {}
            }
        }
        match own {
            Some(tell) => drop(tell.send(message)),
            None => room.send(Inbound::Message(message, carried)),
        }
        Ok(())
    }

    async fn end_session(&self) {
        let route = self.legacy.current();
        if route.session.get().is_some() && !route.is_lost() {
            route.lose();
            let (url, headers) = (&self.http.address.url, route.headers());
            let _ =
                self.http.send(&Request { method: Method::DELETE, url, headers, body: None }).await;
        }
    }
}
