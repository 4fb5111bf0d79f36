//! What the client wants to hear of. It is kept here, so that a server of either era, and one that
//! restarts, can be told in its own way.

use std::collections::BTreeSet;
use std::sync::Arc;

use callward::Token;
use callward::hosting::Refusal;
use callward_wire::code::METHOD_NOT_FOUND;
use callward_wire::json::{Edits, Object, Value, quoted};
use callward_wire::meta::SUBSCRIPTION_KEY;
use callward_wire::{self as wire, CHANGING, Id, List, Message, RequestId, method};
use foldhash::HashMap;

use super::connection::Connection;
use super::connection_id::ConnectionId;
use super::context::Context;
use super::decision::Decision;
use super::names;
use super::routing::{Router, owner_of};
use super::servers::Servers;

#[derive(Default)]
pub struct Subscriptions {
    listeners: Vec<Listener>,
    wanted: Vec<Subscription>,
    upstream: HashMap<ConnectionId, Upstream>,
}

/// An open `subscriptions/listen` of the client's.
struct Listener {
    id: RequestId,
    lists: Vec<&'static str>,
}

struct Subscription {
    server: Arc<str>,
    topic: Topic,
    /// Whether the client put the server's name before the URI.
    is_qualified: bool,
    /// The id of its listener as JSON, in the modern era.
    listener: Option<String>,
}

/// By the server's own name for it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Topic {
    Resource(String),
    Task(String),
}

/// What one run of a server has been asked to tell us.
#[derive(Default)]
struct Upstream {
    topics: BTreeSet<Topic>,
    /// Our own open `subscriptions/listen`.
    listen: Option<Token>,
}

impl Subscriptions {
    /// Tells the client that these lists have changed.
    pub fn announce(&self, lists: &[List], context: &mut Context) {
        for name in CHANGING {
            if !lists.iter().any(|list| list.capability() == [name]) {
                continue;
            }
            if !context.is_client_modern() {
                context.notify(wire::list_changed(name, None));
            }
            for listener in self.listeners.iter().filter(|one| one.lists.contains(&name)) {
                context.notify(wire::list_changed(name, Some(&listener.id.raw)));
            }
        }
    }

    fn has_room_for(&self, more: usize, context: &Context) -> bool {
        let most = context.guard.config().limits.max_open_requests;
        self.listeners.len() + self.wanted.len() + more <= most
    }

    /// Decides on `resources/subscribe` or `resources/unsubscribe`. A legacy server is sent the
    /// request itself; for a modern one, we answer it and listen.
    pub fn subscribe(&mut self, request: &Message, router: &mut Router) -> Decision {
        let uri = request.field("uri");
        let decision = router.by_uri(request, uri);
        let (&Decision::Forward(index, _), Some(uri)) = (&decision, uri.and_then(Value::as_str))
        else {
            return decision;
        };
        let server = &router.servers[index];
        let legacy_run = server.run().filter(|_| !server.is_modern());
        self.unsubscribe(server.name(), legacy_run, uri);
        if request.method() == method::RESOURCES_SUBSCRIBE {
            if !self.has_room_for(1, router.context) {
                return Decision::Refuse(Refusal::crowded());
            }
            if !server.offers(|offer| offer.subscribes) {
                let why = format!("The server `{}` has no subscriptions.", server.name());
                return Decision::Error(METHOD_NOT_FOUND, why);
            }
            let subscription = Subscription::to_resource(server.name(), uri, None);
            if let Some(run) = legacy_run {
                self.upstream.entry(run).or_default().topics.insert(subscription.topic.clone());
            }
            self.wanted.push(subscription);
        }
        if legacy_run.is_some() {
            return decision;
        }
        router.context.note_progress();
        Decision::Result(wire::complete(request.is_modern()).finish())
    }

    /// Forgets a `resources/subscribe`. `legacy_run` is the server, if it was sent that itself.
    pub fn unsubscribe(&mut self, server: &Arc<str>, legacy_run: Option<ConnectionId>, uri: &str) {
        let topic = Subscription::to_resource(server, uri, None).topic;
        self.wanted
            .retain(|one| one.listener.is_some() || one.server != *server || one.topic != topic);
        if let Some(upstream) = legacy_run.and_then(|run| self.upstream.get_mut(&run)) {
            upstream.topics.remove(&topic);
        }
    }

    /// Decides on `subscriptions/listen`, and acknowledges the part of it that can be served.
    pub fn listen(&mut self, request: &Message, router: &mut Router) -> Decision {
        let Some(id) = request.root().get("id").and_then(RequestId::of) else {
            return Decision::Done;
        };
        let filter = request.field("notifications");
        let texts = |key| -> Vec<&str> {
            let listed = filter.and_then(|filter| filter.get(key));
            listed.into_iter().flat_map(Value::elements).filter_map(Value::as_str).collect()
        };
        let (uris, tasks) = (texts("resourceSubscriptions"), texts("taskIds"));
        if !self.has_room_for(1 + uris.len() + tasks.len(), router.context) {
            return Decision::Refuse(Refusal::crowded());
        }
        if !uris.is_empty()
            && let Some(deadline) = router.wait_for_lists(List::OF_URIS)
        {
            return Decision::Defer(deadline);
        }
        let Router { servers, context, .. } = router;
        let (mut agreed_uris, mut agreed_tasks) = (Vec::new(), Vec::new());
        for uri in uris {
            if let Ok((index, _)) = owner_of(servers, uri)
                && servers[index].offers(|offer| offer.subscribes)
            {
                let listener = Some(id.raw.clone());
                self.wanted.push(Subscription::to_resource(servers[index].name(), uri, listener));
                agreed_uris.push(uri);
            }
        }
        for task in tasks {
            if let Some((server, own_id)) = names::split_id(task)
                && servers.index_of_name(server).is_some()
            {
                self.wanted.push(Subscription {
                    server: server.into(),
                    topic: Topic::Task(own_id.into()),
                    is_qualified: true,
                    listener: Some(id.raw.clone()),
                });
                agreed_tasks.push(task);
            }
        }
        let lists = wire::subscribed_lists(filter);
        let agreed = listen_filter(&lists, agreed_uris, agreed_tasks);
        let params = wire::tagged(&id.raw).raw("notifications", &agreed).finish();
        self.listeners.push(Listener { id, lists });
        context.mark_client_answered();
        // The servers hear of it before the client can act on the acknowledgement.
        self.tell_servers(servers, context);
        context.reply(wire::notification(method::LISTEN_ACKNOWLEDGED, Some(&params)));
        Decision::Done
    }

    /// Takes the client's cancellation of a request, which may be a listener.
    pub fn stop_listening(&mut self, id: &Id, context: &mut Context) {
        for listener in self.listeners.extract_if(.., |listener| listener.id.id == *id) {
            self.wanted.retain(|one| one.listener.as_ref() != Some(&listener.id.raw));
            context.note_progress();
        }
    }

    /// Takes note that a server has ended a request of ours. If that was our listening, it begins
    /// again at the next occasion, and not in a loop.
    pub fn request_ended(&mut self, connection: ConnectionId, request: Token) {
        if let Some(upstream) = self.upstream.get_mut(&connection) {
            upstream.listen.take_if(|listen| *listen == request);
        }
    }

    /// Brings what each server has been asked in line with what the client wants.
    pub fn tell_servers(&mut self, servers: &mut Servers, context: &mut Context) {
        if context.is_ending {
            return;
        }
        for server in servers.iter_mut().filter(|server| server.is_ready()) {
            let of_server = self.wanted.iter().filter(|one| one.server == *server.name());
            let topics = of_server.map(|one| one.topic.clone()).collect();
            if let Some(connection) = server.connection_mut() {
                self.upstream
                    .entry(connection.id())
                    .or_default()
                    .ask_for(topics, connection, context);
            }
        }
    }

    /// Passes on news of a resource or task to those who asked this very server for it.
    pub fn pass_on(&self, server: &str, notification: &Message, context: &mut Context) {
        let Some(params) = notification.body() else { return };
        let meta = params.get("_meta").filter(|meta| meta.is_object());
        let mut texts = Vec::new();
        for one in
            self.wanted.iter().filter(|one| *one.server == *server && one.topic.covers(params))
        {
            let mut edits = Edits::default();
            names::qualify(server, params.get("taskId"), &mut edits);
            if let Some(uri) = params.get("uri").filter(|_| one.is_qualified) {
                let qualified = names::qualified_uri(server, uri.as_str().unwrap_or_default());
                edits.replace(uri, quoted(&qualified));
            }
            match (meta, &one.listener) {
                (Some(meta), Some(listener)) => edits.set(meta, &[(SUBSCRIPTION_KEY, listener)]),
                (Some(meta), None) => {
                    edits.rework(meta, |member| member.key() == Some(SUBSCRIPTION_KEY), &[])
                }
                (None, Some(listener)) => {
                    let meta = Object::new().raw(SUBSCRIPTION_KEY, listener).finish();
                    edits.set(params, &[("_meta", &meta)]);
                }
                (None, None) => {}
            }
            texts.push(edits.apply(notification.root()));
        }
        texts.dedup();
        for text in texts {
            context.notify(text);
        }
    }

    pub fn forget(&mut self, connection: ConnectionId) {
        self.upstream.remove(&connection);
    }
}

impl Subscription {
    fn to_resource(server: &Arc<str>, uri: &str, listener: Option<String>) -> Self {
        let own_uri = names::split_uri(uri).map(|(_, own_uri)| own_uri);
        let topic = Topic::Resource(own_uri.unwrap_or(uri).into());
        Self { server: server.clone(), topic, is_qualified: own_uri.is_some(), listener }
    }
}

impl Topic {
    /// Whether a notification with these `params` is about it.
    fn covers(&self, params: Value) -> bool {
        match self {
            // The protocol lets a server name a part of the resource.
            Self::Resource(uri) => params.text_of("uri").is_some_and(|it| it.starts_with(uri)),
            Self::Task(id) => params.text_of("taskId") == Some(id),
        }
    }
}

impl Upstream {
    fn ask_for(&mut self, topics: BTreeSet<Topic>, to: &mut Connection, context: &mut Context) {
        if !to.is_modern() {
            for topic in topics.symmetric_difference(&self.topics) {
                let Topic::Resource(uri) = topic else { continue };
                let method = if topics.contains(topic) {
                    method::RESOURCES_SUBSCRIBE
                } else {
                    method::RESOURCES_UNSUBSCRIBE
                };
                to.request(method, Object::new().text("uri", uri), None, context);
            }
        } else if topics != self.topics || self.listen.is_none() {
            let (mut uris, mut tasks) = (Vec::new(), Vec::new());
            for topic in &topics {
                match topic {
                    Topic::Resource(uri) => uris.push(uri.as_str()),
                    Topic::Task(id) => tasks.push(id.as_str()),
                }
            }
            let params = Object::new().raw("notifications", &listen_filter(&CHANGING, uris, tasks));
            // The new one opens before the old one ends, so that nothing is missed between them.
            let listen = to.request(method::LISTEN, params, None, context);
            if let Some(old) = self.listen.replace(listen) {
                to.cancel(old, context);
            }
        }
        self.topics = topics;
    }
}

/// The `notifications` of a `subscriptions/listen` or of its acknowledgement.
fn listen_filter(lists: &[&str], uris: Vec<&str>, tasks: Vec<&str>) -> String {
    let mut filter = Object::new();
    for name in lists {
        filter = filter.raw(&format!("{name}ListChanged"), "true");
    }
    for (key, texts) in [("resourceSubscriptions", uris), ("taskIds", tasks)] {
        if !texts.is_empty() {
            filter = filter.raw(key, &wire::strings(texts));
        }
    }
    filter.finish()
}
