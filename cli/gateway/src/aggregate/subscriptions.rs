//! What the client wants to hear of. It is kept here, so that a server of either era, and one that
//! restarts, can be told in its own way.

use std::collections::BTreeSet;
use std::time::SystemTime;

use super::lists::List;
use super::requests::{Outcome, raw_id};
use super::{Gateway, names};
use callward::hosting::Refusal;
use callward_wire::Id;
use callward_wire::Message;
use callward_wire::json::{Edits, Object, Value, quoted};
use callward_wire::{self as wire, CHANGING, meta::SUBSCRIPTION_KEY, tagged};

#[derive(Default)]
pub struct Subscriptions {
    listeners: Vec<Listener>,
    interests: Vec<Interest>,
}

/// An open `subscriptions/listen`.
struct Listener {
    id: Id,
    raw_id: String,
    lists: Vec<&'static str>,
}

struct Interest {
    server: String,
    topic: Topic,
    /// Whether the client put the server's name before the URI.
    is_qualified: bool,
    /// The id of its listener as written, in the modern era.
    listener: Option<String>,
}

/// In the server's own words.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Topic {
    Resource(String),
    Task(String),
}

/// What one run of a server has been asked to tell us.
#[derive(Default)]
pub struct Told {
    topics: BTreeSet<Topic>,
    /// The id of our own `subscriptions/listen` as written.
    listen: Option<String>,
}

impl Topic {
    fn uri(&self) -> Option<&str> {
        if let Self::Resource(uri) = self { Some(uri) } else { None }
    }

    fn task(&self) -> Option<&str> {
        if let Self::Task(id) = self { Some(id) } else { None }
    }
}

impl Gateway {
    /// Tells the client that these lists have changed, if it may hold an older one.
    pub(super) fn announce(&mut self, lists: &[List]) {
        let Some(client) = self.client.as_ref().filter(|client| client.is_answered) else { return };
        let mut texts = Vec::new();
        for name in CHANGING
            .into_iter()
            .filter(|name| lists.iter().any(|list| list.capability() == [*name]))
        {
            texts.extend((!client.is_modern).then(|| wire::list_changed(name, None)));
            for listener in
                self.subscriptions.listeners.iter().filter(|one| one.lists.contains(&name))
            {
                texts.push(wire::list_changed(name, Some(&listener.raw_id)));
            }
        }
        texts.into_iter().for_each(|text| self.send_unasked(text));
    }

    fn has_room_for(&self, more: usize) -> bool {
        let Subscriptions { listeners, interests } = &self.subscriptions;
        listeners.len() + interests.len() + more <= self.guard.config().limits.max_open_requests
    }

    /// Decides on `resources/subscribe` or `resources/unsubscribe`.
    pub(super) fn route_subscription(&mut self, request: &Message, since: SystemTime) -> Outcome {
        let outcome = self.route_uri(request, request.field("uri"), since);
        let (&Outcome::Forward(index, _), Some(uri)) =
            (&outcome, request.field("uri").and_then(Value::as_str))
        else {
            return outcome;
        };
        self.forget_subscription(index, uri);
        let (has_room, member) = (self.has_room_for(1), &mut self.members[index]);
        if request.method() == "resources/subscribe" {
            if !has_room {
                return Outcome::Refuse(Refusal::crowded());
            }
            if !member.offers(|offer| offer.subscribes) {
                return Outcome::Error(
                    wire::code::METHOD_NOT_FOUND,
                    format!("The server `{}` has no subscriptions.", member.name),
                );
            }
            let interest = Interest::in_resource(&member.name, uri, None);
            if let Some(connection) =
                member.connection.as_mut().filter(|one| one.is_modern == Some(false))
            {
                connection.told.topics.insert(interest.topic.clone());
            }
            self.subscriptions.interests.push(interest);
        }
        if !member.is_modern() {
            return outcome;
        }
        self.has_news = true;
        Outcome::Result(wire::complete(request.is_modern()).finish())
    }

    /// Forgets a subscription of the legacy era, which the client itself makes and ends at a legacy server.
    pub(super) fn forget_subscription(&mut self, index: usize, uri: &str) {
        let member = &mut self.members[index];
        let Interest { server, topic, .. } = Interest::in_resource(&member.name, uri, None);
        self.subscriptions
            .interests
            .retain(|one| one.listener.is_some() || one.server != server || one.topic != topic);
        if let Some(connection) =
            member.connection.as_mut().filter(|one| one.is_modern == Some(false))
        {
            connection.told.topics.remove(&topic);
        }
    }

    pub(super) fn listen(&mut self, request: &Message, since: SystemTime) -> Outcome {
        let Some(id) = request.id() else { return Outcome::Done };
        let filter = |key: &str| request.field("notifications")?.get(key);
        let texts =
            |key| filter(key).into_iter().flat_map(Value::elements).filter_map(Value::as_str);
        let (uris, tasks): (Vec<_>, Vec<_>) =
            (texts("resourceSubscriptions").collect(), texts("taskIds").collect());
        if !self.has_room_for(1 + uris.len() + tasks.len()) {
            return Outcome::Refuse(Refusal::crowded());
        }
        if !uris.is_empty()
            && let Some(until) = self.awaited_lists(List::OF_URIS, since)
        {
            return Outcome::Wait(until);
        }
        let raw_id = raw_id(request);
        let (mut interests, mut agreed_uris, mut agreed_tasks) =
            (Vec::new(), Vec::new(), Vec::new());
        for uri in uris {
            let owner = self.owner_of(uri).ok().map(|(index, _)| &self.members[index]);
            if let Some(member) = owner.filter(|member| member.offers(|offer| offer.subscribes)) {
                interests.push(Interest::in_resource(&member.name, uri, Some(raw_id)));
                agreed_uris.push(uri);
            }
        }
        for task in tasks {
            if let Some((server, own)) =
                names::split_id(task).filter(|(server, _)| self.member_named(server).is_some())
            {
                let (server, topic, listener) =
                    (server.into(), Topic::Task(own.into()), Some(raw_id.into()));
                interests.push(Interest { server, topic, is_qualified: true, listener });
                agreed_tasks.push(task);
            }
        }
        let lists = wire::subscribed_lists(request.field("notifications"));
        let agreed = written_filter(&lists, agreed_uris, agreed_tasks);
        let params = tagged(raw_id).raw("notifications", &agreed).finish();
        self.subscriptions.interests.extend(interests);
        self.subscriptions.listeners.push(Listener { id, raw_id: raw_id.into(), lists });
        self.client.iter_mut().for_each(|client| client.is_answered = true);
        // The servers hear of it before the client can act on the acknowledgement.
        self.sync_subscriptions();
        self.reply(wire::notification("notifications/subscriptions/acknowledged", Some(&params)));
        Outcome::Done
    }

    pub(super) fn stop_listening(&mut self, id: &Id) {
        let Subscriptions { listeners, interests } = &mut self.subscriptions;
        for listener in listeners.extract_if(.., |listener| listener.id == *id) {
            interests.retain(|interest| interest.listener.as_ref() != Some(&listener.raw_id));
            self.has_news = true;
        }
    }

    /// A subscription that the server has ended is opened again at the next news, not in a loop.
    pub(super) fn note_end_of_listen(&mut self, index: usize, id: Option<Value>) {
        if let Some((connection, id)) = self.members[index].connection.as_mut().zip(id) {
            connection.told.listen.take_if(|listen| listen == id.raw());
        }
    }

    /// Brings what each server has been asked in line with what the client wants.
    pub(super) fn sync_subscriptions(&mut self) {
        for index in 0..self.members.len() {
            let member = &mut self.members[index];
            let (is_ready, is_modern) = (member.is_ready() && !self.is_ending, member.is_modern());
            let Some(connection) = member.connection.as_mut().filter(|_| is_ready) else {
                continue;
            };
            let interests =
                self.subscriptions.interests.iter().filter(|one| one.server == member.name);
            let wanted: BTreeSet<_> = interests.map(|interest| interest.topic.clone()).collect();
            if wanted == connection.told.topics && (!is_modern || connection.told.listen.is_some())
            {
                continue;
            }
            let old = std::mem::take(&mut connection.told);
            let mut listen = None;
            if is_modern {
                let (uris, tasks) =
                    (wanted.iter().filter_map(Topic::uri), wanted.iter().filter_map(Topic::task));
                let filter = written_filter(&CHANGING, uris.collect(), tasks.collect());
                listen = Some(self.request(
                    index,
                    "subscriptions/listen",
                    Object::new().raw("notifications", &filter),
                    None,
                ));
                old.listen.inspect(|raw_id| self.tell(index, &wire::cancellation(raw_id)));
            } else {
                for topic in wanted.symmetric_difference(&old.topics) {
                    let method = if wanted.contains(topic) {
                        "resources/subscribe"
                    } else {
                        "resources/unsubscribe"
                    };
                    topic.uri().map(|uri| {
                        self.request(index, method, Object::new().text("uri", uri), None)
                    });
                }
            }
            if let Some(connection) = &mut self.members[index].connection {
                connection.told = Told { topics: wanted, listen };
            }
        }
    }

    /// Passes on news of a resource or task to those who asked this very server for it.
    pub(super) fn take_update(&mut self, index: usize, notification: &Message) {
        let (name, mut texts) = (&self.members[index].name, Vec::new());
        let Some(params) = notification.body() else { return };
        let is_about = |topic: &Topic| match topic {
            // The protocol lets a server name a part of the resource.
            Topic::Resource(uri) => {
                params.text_of("uri").is_some_and(|changed| changed.starts_with(uri))
            }
            Topic::Task(id) => params.text_of("taskId") == Some(id),
        };
        for interest in self
            .subscriptions
            .interests
            .iter()
            .filter(|one| one.server == *name && is_about(&one.topic))
        {
            let mut edits = Edits::default();
            names::qualify(name, params.get("taskId"), &mut edits);
            if let Some(uri) = params.get("uri").filter(|_| interest.is_qualified) {
                edits.replace(
                    uri,
                    quoted(&names::qualified_uri(name, uri.as_str().unwrap_or_default())),
                );
            }
            match (params.get("_meta").filter(|meta| meta.is_object()), &interest.listener) {
                (Some(meta), Some(listener)) => edits.set(meta, &[(SUBSCRIPTION_KEY, listener)]),
                (Some(meta), None) => {
                    edits.rework(meta, |member| member.key() == Some(SUBSCRIPTION_KEY), &[])
                }
                (None, Some(listener)) => edits.set(params, &[("_meta", &tag(listener))]),
                (None, None) => {}
            }
            texts.push(edits.apply(notification.root()));
        }
        texts.dedup();
        texts.into_iter().for_each(|text| self.send_unasked(text));
    }
}

impl Interest {
    fn in_resource(server: &str, uri: &str, listener: Option<&str>) -> Self {
        let own = names::split_uri(uri).map(|(_, own)| own);
        let topic = Topic::Resource(own.unwrap_or(uri).into());
        Self {
            server: server.into(),
            topic,
            is_qualified: own.is_some(),
            listener: listener.map(Into::into),
        }
    }
}

fn tag(raw_id: &str) -> String {
    Object::new().raw(SUBSCRIPTION_KEY, raw_id).finish()
}

fn written_filter(lists: &[&str], uris: Vec<&str>, tasks: Vec<&str>) -> String {
    let filter = lists
        .iter()
        .fold(Object::new(), |filter, name| filter.raw(&format!("{name}ListChanged"), "true"));
    let written = |texts: Vec<&str>| (!texts.is_empty()).then(|| wire::strings(texts));
    let filter = filter.maybe_raw("resourceSubscriptions", written(uris).as_deref());
    filter.maybe_raw("taskIds", written(tasks).as_deref()).finish()
}
