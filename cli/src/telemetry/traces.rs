//! Spans by OpenTelemetry's conventions for MCP, sent as OTLP over HTTP in JSON.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use callward::config;
use callward::observe::{Failure, Request};
use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use reqwest::{Client, Url};
use serde_json::{Value, json};

use crate::log;
use crate::remote::client;
use crate::setup::{expand, json_headers};

const MOST_QUEUED: usize = 20_000;
const BATCH: usize = 512;
const EXPORT_TIMEOUT: Duration = Duration::from_secs(10);
const KIND_SERVER: u8 = 2;
const STATUS_ERROR: u8 = 2;

/// How clients reach us, as `network.transport` names it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    Pipe,
    Tcp,
}

pub struct Traces {
    client: Client,
    url: Url,
    headers: HeaderMap,
    resource: Value,
    transport: Transport,
    queued: Mutex<Vec<Request>>,
    is_failing: AtomicBool,
}

impl Traces {
    pub fn new(config: &config::Traces, transport: Transport) -> Result<Self> {
        let mut url = crate::remote::web_url(&expand(&config.url, "traces.url")?, "traces.url")?;
        if url.path() == "/" {
            url.set_path("/v1/traces");
        }
        let headers = json_headers(&config.headers, "traces.headers")?;
        let name = config.service_name.as_deref().unwrap_or("callward");
        let resource = attributes([
            ("service.name", Some(name)),
            ("service.version", Some(callward::VERSION)),
        ]);
        let (queued, is_failing) = Default::default();
        Ok(Self { client: client(&url)?, url, headers, resource, transport, queued, is_failing })
    }

    /// While the collector cannot keep up, spans are lost rather than memory.
    pub fn queue(&self, requests: &[Request]) {
        let mut queued = self.queued.lock();
        let room = MOST_QUEUED - queued.len();
        queued.extend(requests.iter().filter(|request| request.span.is_some()).take(room).cloned());
    }

    pub async fn export(&self) {
        let queued = std::mem::take(&mut *self.queued.lock());
        for batch in queued.chunks(BATCH) {
            let spans: Vec<_> = batch.iter().filter_map(|request| self.span(request)).collect();
            let scope = json!({ "scope": { "name": "callward", "version": callward::VERSION }, "spans": spans });
            let body = json!({ "resourceSpans": [{ "resource": { "attributes": self.resource }, "scopeSpans": [scope] }] });
            let request = self.client.post(self.url.clone()).headers(self.headers.clone());
            let sent = request.body(body.to_string()).timeout(EXPORT_TIMEOUT).send().await;
            let failure = sent.and_then(|response| response.error_for_status()).err();
            let was_failing = self.is_failing.swap(failure.is_some(), Relaxed);
            if let Some(failure) = failure {
                let failure = anyhow::Error::new(failure.without_url());
                if !was_failing {
                    log::line(&format!("traces are being lost: {failure:#}"));
                }
                return;
            }
        }
    }

    fn span(&self, request: &Request) -> Option<Value> {
        let Request { server, method, tool, prompt, id, revision, rule, failure, .. } = request;
        let nanos = |time: SystemTime| {
            time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos().to_string()
        };
        let (span, is_call) = (request.span?, *method == callward_wire::method::TOOLS_CALL);
        let code = failure.and_then(|failure| match failure {
            Failure::Code(code) => Some(code.to_string()),
            Failure::Tool => None,
        });
        let attributes = attributes([
            ("mcp.method.name", Some(*method)),
            ("mcp.protocol.version", revision.as_deref()),
            ("jsonrpc.request.id", Some(id)),
            ("gen_ai.operation.name", is_call.then_some("execute_tool")),
            ("gen_ai.tool.name", tool.as_deref()),
            ("gen_ai.prompt.name", prompt.as_deref()),
            (
                "network.transport",
                Some(if self.transport == Transport::Pipe { "pipe" } else { "tcp" }),
            ),
            ("error.type", failure.map(|_| code.as_deref().unwrap_or("tool_error"))),
            ("rpc.response.status_code", code.as_deref()),
            ("callward.server", Some(server)),
            ("callward.verdict", Some(request.verdict.as_str())),
            ("callward.rule", rule.as_deref()),
        ]);
        let target = tool.as_ref().filter(|_| is_call).or(prompt.as_ref());
        Some(json!({
            "traceId": format!("{:032x}", span.trace),
            "spanId": format!("{:016x}", span.id),
            "parentSpanId": span.parent.map(|parent| format!("{parent:016x}")).unwrap_or_default(),
            "name": target.map_or(method.to_string(), |target| format!("{method} {target}")),
            "kind": KIND_SERVER,
            "startTimeUnixNano": nanos(request.started),
            "endTimeUnixNano": nanos(request.started + request.duration),
            "attributes": attributes,
            "status": { "code": failure.map_or(0, |_| STATUS_ERROR) },
        }))
    }
}

fn attributes<const N: usize>(all: [(&str, Option<&str>); N]) -> Value {
    let attribute = |(key, value): (&str, Option<&str>)| {
        Some(json!({ "key": key, "value": { "stringValue": value? } }))
    };
    all.into_iter().filter_map(attribute).collect()
}
