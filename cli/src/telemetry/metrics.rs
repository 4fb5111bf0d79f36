//! The Prometheus metrics. No label holds anything that a client chose.

use std::collections::HashSet;

use callward::Guard;
use callward::observe::{Observations, Request};
use callward_gateway::services;
use parking_lot::Mutex;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

/// Servers choose the names of their tools, so only this many get a label of their own.
const MOST_TOOLS: usize = 1000;
const OTHER: &str = "_OTHER";

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    registry: Registry,
    requests: Family<Labels, Counter>,
    calls: Family<Labels, Counter>,
    refusals: Family<Labels, Counter>,
    turned_away: Family<Labels, Counter>,
    findings: Family<Labels, Counter>,
    added: Family<Labels, Histogram>,
    servers_time: Family<Labels, Histogram>,
    failures: Family<Labels, Counter>,
    up: Family<Labels, Gauge>,
    enabled: Option<Family<Labels, Gauge>>,
    lost: Counter,
    tools: Mutex<HashSet<(String, String)>>,
}

impl Metrics {
    pub fn new(has_services: bool) -> Self {
        fn add<M: prometheus_client::registry::Metric + Clone>(
            registry: &mut Registry,
            name: &str,
            help: &str,
            metric: M,
        ) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let seconds = || -> Family<_, Histogram> {
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(1e-5, 4.0, 12)))
        };
        let mut registry = Registry::with_prefix("callward");
        let all = &mut registry;
        Self {
            requests: add(all, "requests", "Clients' requests, by verdict", Family::default()),
            calls: add(all, "calls", "Tool calls, by verdict", Family::default()),
            refusals: add(all, "refusals", "Refused requests, by rule", Family::default()),
            turned_away: add(
                all,
                "turned_away",
                "HTTP requests that were not let in",
                Family::default(),
            ),
            findings: add(
                all,
                "findings",
                "Secrets, personal data and injections",
                Family::default(),
            ),
            added: add(
                all,
                "added_seconds",
                "The time that Callward added to a request",
                seconds(),
            ),
            servers_time: add(
                all,
                "upstream_seconds",
                "The time that a server took to answer",
                seconds(),
            ),
            failures: add(
                all,
                "upstream_failures",
                "Requests that a server did not answer",
                Family::default(),
            ),
            up: add(
                all,
                "upstream_up",
                "Whether a server answered its last request",
                Family::default(),
            ),
            enabled: has_services.then(|| {
                add(all, "service_enabled", "Whether a service may be used", Family::default())
            }),
            lost: add(
                all,
                "observations_lost",
                "Observations that were dropped because they came too fast",
                Counter::default(),
            ),
            tools: Mutex::default(),
            registry,
        }
    }

    pub fn count(&self, Observations { requests, findings, lost }: &Observations) {
        for request in requests {
            self.count_request(request);
        }
        for (server, kind, rule) in findings {
            self.findings
                .get_or_create(&labels(server, [("kind", kind.as_str()), ("rule", rule)]))
                .inc();
        }
        self.lost.inc_by(*lost);
    }

    pub fn count_turned_away(&self, server: &str, status: u16, reason: &'static str) {
        let labels = labels(server, [("status", &status.to_string()), ("reason", reason)]);
        self.turned_away.get_or_create(&labels).inc();
    }

    fn count_request(&self, request: &Request) {
        let (server, verdict) = (&request.server, ("verdict", request.verdict.as_str()));
        self.requests.get_or_create(&labels(server, [("method", request.method), verdict])).inc();
        if request.method == callward_wire::method::TOOLS_CALL {
            let tool = request.tool.as_deref().filter(|tool| self.has_label(server, tool));
            self.calls
                .get_or_create(&labels(server, [("tool", tool.unwrap_or(OTHER)), verdict]))
                .inc();
        }
        for rule in request.rule.iter().flat_map(|rules| rules.split(", ")) {
            self.refusals.get_or_create(&labels(server, [("rule", rule)])).inc();
        }
        let server = labels(server, []);
        self.added.get_or_create(&server).observe(request.added.as_secs_f64());
        if let Some(was_answered) = request.was_answered {
            self.up.get_or_create(&server).set(was_answered.into());
            self.failures.get_or_create(&server).inc_by((!was_answered).into());
        }
        if request.was_answered == Some(true) {
            self.servers_time
                .get_or_create(&server)
                .observe((request.duration - request.added).as_secs_f64());
        }
    }

    fn has_label(&self, server: &str, tool: &str) -> bool {
        let (mut tools, key) = (self.tools.lock(), (server.into(), tool.into()));
        tools.contains(&key) || (tools.len() < MOST_TOOLS && tools.insert(key))
    }

    pub fn text(&self, guard: &Guard) -> String {
        if let Some(enabled) = &self.enabled {
            enabled.clear();
            for service in services::list(guard).unwrap_or_default() {
                enabled.get_or_create(&labels(&service.name, [])).set(service.enabled.into());
            }
        }
        let mut text = String::new();
        let _ = encode(&mut text, &self.registry);
        text
    }
}

fn labels<const N: usize>(server: &str, more: [(&'static str, &str); N]) -> Labels {
    // The encoder writes a value as it is, and a tool's name is its server's text.
    let plain = |value: &str| value.replace(['"', '\\', '\n'], "_");
    [("server", server)].into_iter().chain(more).map(|(name, value)| (name, plain(value))).collect()
}
