//! A session, an HTTP channel and a gateway behind one interface, for the same conversations.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use callward::config::Hook;
use callward::{Ask, Body, Config, Guard, Reply, Session, SessionOptions, Side, Step, Ticket};
use callward_gateway::aggregate::{Action, ConnectionId, Gateway};
use callward_gateway::http::{Channel, Clients, Origin, Post, StreamId, ToClient};
use serde_json::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Peer {
    Client,
    /// By the number of its run.
    Server(usize),
}

pub enum Effect {
    Send(Peer, Body),
    Ask(Ask),
    Log(String),
    Started(Peer),
    Stopped(Peer),
}

pub enum Cause<'a> {
    Sent(Peer, &'a [u8]),
    Answered(Ticket, Reply),
    TimePassed,
    Gone(Peer),
    Ending,
}

pub trait Engine {
    /// What may stand before the names of tools.
    const PREFIXES: &[&str];
    fn start(config: Config, has_host: bool, is_modern: bool) -> (Self, Vec<Effect>)
    where
        Self: Sized;
    fn turn(&mut self, cause: Cause, now: SystemTime) -> Vec<Effect>;
}

pub struct OneServer(Session);

impl Engine for OneServer {
    const PREFIXES: &[&str] = &[""];

    fn start(config: Config, has_host: bool, _: bool) -> (Self, Vec<Effect>) {
        let guard = Guard::serving_remote_hooks(config).unwrap();
        if has_host {
            guard.add_hook(Hook { observer: true, ..Hook::default() }).unwrap();
            guard
                .add_tool(
                    r#"{"name":"local","inputSchema":{"type":"object"}}"#,
                    Duration::from_secs(5),
                )
                .unwrap();
        }
        let options = SessionOptions { host_approves: has_host, ..SessionOptions::named("a") };
        (Self(guard.session(options).unwrap()), vec![Effect::Started(Peer::Server(0))])
    }

    fn turn(&mut self, cause: Cause, now: SystemTime) -> Vec<Effect> {
        let Step { send, asks, events, .. } = match cause {
            Cause::Sent(Peer::Client, bytes) => self.0.inspect(Side::Client, bytes, now),
            Cause::Sent(_, bytes) => self.0.inspect(Side::Server, bytes, now),
            Cause::Answered(ticket, reply) => self.0.resume(ticket, reply, now),
            Cause::TimePassed => self.0.expire(now),
            Cause::Gone(_) | Cause::Ending => self.0.close(now),
        };
        let peer = |side| if side == Side::Client { Peer::Client } else { Peer::Server(0) };
        let sent = send.into_iter().map(|outgoing| Effect::Send(peer(outgoing.to), outgoing.body));
        let logged = events.into_iter().map(|event| Effect::Log(event.message));
        sent.chain(asks.into_iter().map(Effect::Ask)).chain(logged).collect()
    }
}

pub struct OverHttp {
    channel: Channel,
    open: HashSet<StreamId>,
    posts: StreamId,
}

impl Engine for OverHttp {
    const PREFIXES: &[&str] = &[""];

    fn start(config: Config, has_host: bool, is_modern: bool) -> (Self, Vec<Effect>) {
        let guard = Guard::serving_remote_hooks(config.clone()).unwrap();
        let (OneServer(session), effects) = OneServer::start(config, has_host, is_modern);
        let channel =
            Channel::new(&guard, session, if is_modern { Clients::Many } else { Clients::One });
        (Self { channel, open: HashSet::new(), posts: 0 }, effects)
    }

    fn turn(&mut self, cause: Cause, now: SystemTime) -> Vec<Effect> {
        let is_end = matches!(cause, Cause::Gone(_) | Cause::Ending);
        let routed = match cause {
            Cause::Sent(Peer::Client, body) => {
                self.posts += 1;
                self.open.insert(self.posts);
                let (stream, headers) = (self.posts, headers_for(body));
                self.channel
                    .post(&Post { stream, headers, takes_events: stream % 5 > 0, body }, now)
            }
            Cause::Sent(_, bytes) => self.channel.receive(bytes.into(), Origin::default(), now),
            Cause::Answered(ticket, reply) => self.channel.resume(ticket, reply.into(), now),
            Cause::TimePassed => self.channel.expire(now),
            Cause::Gone(_) | Cause::Ending => self.channel.close(now),
        };
        let to_server = routed.to_server.into_iter().map(|sent| (Peer::Server(0), sent.text));
        let to_client = routed.to_client.into_iter().filter_map(|sent| match sent {
            ToClient::Event { stream, message } => {
                assert!(self.open.contains(&stream), "an event after its response's end");
                Some(message)
            }
            ToClient::End { stream, message, .. } => {
                assert!(self.open.remove(&stream), "a response ends twice");
                message
            }
            ToClient::Unasked(message) => Some(message),
        });
        let sent = to_server
            .chain(to_client.map(|bytes| (Peer::Client, String::from_utf8(bytes).unwrap())));
        let mut effects = Vec::from_iter(sent.map(|(to, text)| Effect::Send(to, Body::Text(text))));
        assert!(!is_end || self.open.is_empty(), "a response never ends");
        for step in routed.steps {
            effects.extend(step.asks.into_iter().map(Effect::Ask));
            effects.extend(step.events.into_iter().map(|event| Effect::Log(event.message)));
        }
        effects
    }
}

/// The headers that repeat a request of revision 2026-07-28.
fn headers_for(body: &[u8]) -> Vec<(String, String)> {
    let message: Value = serde_json::from_slice(body).unwrap_or_default();
    let (method, params) = (&message["method"], &message["params"]);
    let version = &params["_meta"]["io.modelcontextprotocol/protocolVersion"];
    let name = &params[if method == "resources/read" { "uri" } else { "name" }];
    let headers = [("mcp-protocol-version", version), ("mcp-method", method), ("mcp-name", name)];
    let given = headers.into_iter().filter(|_| version.is_string());
    given.filter_map(|(name, value)| Some((name.into(), value.as_str()?.into()))).collect()
}

pub struct TwoServers {
    gateway: Gateway,
    runs: Vec<ConnectionId>,
}

impl Engine for TwoServers {
    const PREFIXES: &[&str] = &["a__", "b__"];

    fn start(mut config: Config, _: bool, _: bool) -> (Self, Vec<Effect>) {
        config.servers =
            serde_json::from_str(r#"{"a":{"command":"a"},"b":{"command":"b"}}"#).unwrap();
        (Self { gateway: Gateway::new(config, None).unwrap(), runs: Vec::new() }, Vec::new())
    }

    fn turn(&mut self, cause: Cause, now: SystemTime) -> Vec<Effect> {
        let gateway = &mut self.gateway;
        let actions = match cause {
            Cause::Sent(Peer::Server(run), bytes) => {
                gateway.server_sent(self.runs[run], bytes, now)
            }
            Cause::Sent(Peer::Client, bytes) => gateway.client_sent(bytes, now),
            Cause::Answered(ticket, reply) => gateway.resume(ticket, reply, now),
            Cause::TimePassed => gateway.expire(now),
            Cause::Gone(Peer::Server(run)) => gateway.ended(self.runs[run], "it has gone", now),
            Cause::Gone(Peer::Client) | Cause::Ending => gateway.wind_down(now),
        };
        self.carry_out(actions, now)
    }
}

impl TwoServers {
    fn carry_out(&mut self, actions: Vec<Action>, now: SystemTime) -> Vec<Effect> {
        let (mut effects, mut starting, mut jobs) = (Vec::new(), Vec::new(), Vec::new());
        for action in actions {
            let peer = |id| Peer::Server(self.runs.iter().position(|run| *run == id).unwrap());
            effects.push(match action {
                Action::ToClient(body) => Effect::Send(Peer::Client, body),
                Action::ToServer { connection, text, .. } => {
                    Effect::Send(peer(connection), Body::Text(text))
                }
                Action::Start { connection, .. } => {
                    self.runs.push(connection);
                    starting.push(connection);
                    Effect::Started(Peer::Server(self.runs.len() - 1))
                }
                Action::Stop(connection) => Effect::Stopped(peer(connection)),
                Action::Ask(ask) => Effect::Ask(ask),
                Action::Log(event) => Effect::Log(event.message),
                Action::Withdraw(_) => continue,
                Action::Run(job) => {
                    jobs.push(job);
                    continue;
                }
            });
        }
        for job in jobs {
            let actions = self.gateway.finish(job.run(now), now);
            effects.extend(self.carry_out(actions, now));
        }
        for connection in starting {
            if self.gateway.session_for(connection, Vec::new()).is_ok() {
                let actions = self.gateway.started(connection, now);
                effects.extend(self.carry_out(actions, now));
            }
        }
        effects
    }
}
