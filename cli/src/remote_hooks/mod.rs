//! Answers the asks of `url` hooks over HTTP, on kept-alive connections and a thread of their own.

mod civic;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use callward::{Ask, Config, Reply, Responder, Ticket};
use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use reqwest::{Client, Url, redirect};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

use crate::setup::json_headers;

pub struct RemoteHooks {
    runtime: Handle,
    /// By their place in the chain.
    endpoints: Arc<HashMap<usize, Arc<Endpoint>>>,
    running: Arc<Mutex<HashMap<Ticket, AbortHandle>>>,
    /// Dropping it ends the thread.
    alive: Arc<oneshot::Sender<()>>,
}

struct Endpoint {
    client: Client,
    url: Url,
    headers: HeaderMap,
    max_answer_bytes: usize,
}

impl RemoteHooks {
    /// Nothing is started for a config without remote hooks.
    pub fn start(config: &Config) -> Result<Option<Self>> {
        let mut endpoints = HashMap::new();
        for (index, hook) in config.hooks.iter().enumerate() {
            let Some(url) = &hook.url else { continue };
            let url = Url::parse(url).with_context(|| format!("hooks[{index}].url"))?;
            let headers = json_headers(&hook.headers, &format!("hooks[{index}].headers"))?;
            let (client, max_answer_bytes) = (client(&url)?, 2 * config.limits.max_message_bytes);
            endpoints.insert(index, Arc::new(Endpoint { client, url, headers, max_answer_bytes }));
        }
        if endpoints.is_empty() {
            return Ok(None);
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (alive, dropped) = oneshot::channel();
        let hooks = Self {
            runtime: runtime.handle().clone(),
            endpoints: endpoints.into(),
            running: Arc::default(),
            alive: alive.into(),
        };
        std::thread::spawn(move || runtime.block_on(dropped));
        Ok(Some(hooks))
    }

    /// The same hooks and connections, for a session with tickets of its own.
    pub fn for_another_session(&self) -> Self {
        let (runtime, endpoints, alive) =
            (self.runtime.clone(), self.endpoints.clone(), self.alive.clone());
        Self { runtime, endpoints, running: Arc::default(), alive }
    }

    /// The session keeps the time, and withdraws an ask that takes too long.
    pub fn ask(&self, ask: Ask, answered: impl FnOnce(Reply) + Send + 'static) {
        let Responder::Hook(index) = ask.responder else { return };
        let Some(endpoint) = self.endpoints.get(&index).cloned() else { return };
        let (ticket, all_running) = (ask.ticket, self.running.clone());
        let mut running = self.running.lock();
        let task = self.runtime.spawn(async move {
            let reply = endpoint.ask(&ask.question).await;
            all_running.lock().remove(&ticket);
            answered(reply.unwrap_or_else(|error| Reply::Fail(format!("{error:#}"))));
        });
        running.insert(ticket, task.abort_handle());
    }

    pub fn withdraw(&self, ticket: Ticket) {
        if let Some(task) = self.running.lock().remove(&ticket) {
            task.abort();
        }
    }
}

/// A client that contacts `url` and nothing else: no proxy, and no redirect for headers to follow.
fn client(url: &Url) -> Result<Client> {
    crate::remote::choose_cryptography();
    let builder = Client::builder().no_proxy().redirect(redirect::Policy::none());
    // Loading the system's certificates takes longer than the rest of our start.
    Ok(if url.scheme() == "https" { builder } else { builder.tls_certs_only([]) }.build()?)
}

impl Endpoint {
    async fn ask(&self, question: &str) -> Result<Reply> {
        let call = civic::Call::new(question)?;
        let mut url = self.url.clone();
        url.set_path(&format!("{}/{}", self.url.path().trim_end_matches('/'), call.procedure));
        let request = self.client.post(url).headers(self.headers.clone()).body(call.body()?);
        let response = request.send().await.map_err(reqwest::Error::without_url)?;
        let status = response.status().as_u16();
        let body = crate::remote::read_body(response, self.max_answer_bytes).await?;
        call.reply(status, &body.context("its answer is too large")?)
    }
}
