//! Gives each message that leaves the session its place: a response, or the server.

use std::ops::Range;
use std::time::SystemTime;

use super::routes::{Kind, Route};
use super::status::{self, OK};
use super::{Carried, Channel, Clients, Routed, ToClient, ToServer};
use callward::hosting;
use callward::{Body, Outgoing, Side, Step};
use callward_wire::Id;
use callward_wire::json::{Json, Value, into_text};
use callward_wire::{self as wire, code::UNTRANSLATABLE, meta::SUBSCRIPTION_KEY};

/// What a step came of.
#[derive(Default)]
pub(super) struct Cause {
    pub original: Vec<u8>,
    /// Of `original`, if it has been parsed.
    pub shape: Option<Shape>,
    pub carried: Carried,
}

/// As much of a message for the client as routing it takes.
pub(super) struct Shape {
    is_answer: bool,
    error: Option<i32>,
    /// Whether it is news for the whole session, whichever request led to it.
    is_general: bool,
    id: Option<Place>,
    token: Option<Place>,
    subscription: Option<Place>,
    /// The request that it cancels.
    cancels: Option<Place>,
}

type Place = (Id, Range<usize>);

impl Shape {
    pub fn of(message: Value) -> Self {
        let place = |value: Option<Value>| Some((Id::of(value?)?, value?.span()));
        let method = message.text_of("method");
        let body = message.get("params").or(message.get("result"));
        let param = |of: &str, key| body.filter(|_| method == Some(of))?.get(key);
        let code = |error: Value| error.get("code").and_then(Value::as_f64).unwrap_or(0.0) as i32;
        Self {
            is_answer: method.is_none(),
            error: message.get("error").filter(|error| !error.is_null()).map(code),
            is_general: method.is_some_and(|method| {
                method.ends_with("/list_changed") || method == "notifications/resources/updated"
            }),
            id: place(message.get("id")),
            token: place(param("notifications/progress", "progressToken")),
            subscription: place(body.and_then(|body| body.at(&["_meta", SUBSCRIPTION_KEY]))),
            cancels: place(param("notifications/cancelled", "requestId")),
        }
    }

    /// Gives the client its own id and progress token back.
    fn restore(&self, message: &mut Vec<u8>, route: &Route) {
        let Some((id, token)) = &route.written else { return };
        let own_id = self.id.as_ref().filter(|_| self.is_answer);
        let ids = [own_id, self.subscription.as_ref(), self.cancels.as_ref()].into_iter().flatten();
        let mut places: Vec<_> =
            ids.map(|place| (place, id)).chain(self.token.iter().zip(token)).collect();
        places.sort_by_key(|((_, span), _)| std::cmp::Reverse(span.start));
        for ((_, span), written) in places {
            message.splice(span.clone(), written.bytes());
        }
    }
}

impl Channel {
    pub(super) fn route(
        &mut self,
        routed: &mut Routed,
        mut step: Step,
        mut cause: Cause,
        now: SystemTime,
    ) {
        for Outgoing { to, body, .. } in std::mem::take(&mut step.send) {
            let (message, shape) = match body {
                Body::Original => (std::mem::take(&mut cause.original), cause.shape.take()),
                Body::Text(text) => (text.into_bytes(), None),
            };
            match (to, shape) {
                (Side::Server, _) => routed.to_server.extend(self.for_server(message)),
                (Side::Client, Some(shape)) => {
                    self.deliver(routed, message, shape, cause.carried, now)
                }
                (Side::Client, None) => self.deliver_unparsed(routed, message, cause.carried, now),
            }
        }
        routed.steps.push(step);
    }

    fn for_server(&self, message: Vec<u8>) -> Option<ToServer> {
        let text = into_text(message)?;
        let json = Json::parse(&*text).ok()?;
        let id = json.root().get("method").and(json.root().get("id")).and_then(Id::of);
        let route = id.and_then(|id| self.routes.get(&id));
        let mut headers = hosting::mirrored_headers(&self.session, json.root());
        // Those that the schema does not explain are passed on, unless what they repeat may be gone.
        if let Some((params, sent)) = route.and_then(|route| route.params.as_ref())
            && sent == json.root().raw()
            && !headers.is_empty()
        {
            let is_unknown =
                |(name, _): &&(String, String)| headers.iter().all(|(it, _)| it != name);
            let unknown: Vec<_> = params.iter().filter(is_unknown).cloned().collect();
            headers.extend(unknown);
        }
        Some(ToServer { stream: route.map(|route| route.stream), headers, text })
    }

    /// The members of a batch may belong on different responses.
    fn deliver_unparsed(
        &mut self,
        routed: &mut Routed,
        message: Vec<u8>,
        carried: Carried,
        now: SystemTime,
    ) {
        let Some(text) = into_text(message) else { return };
        let Ok(json) = Json::parse(&*text) else { return };
        if json.root().is_array() {
            for member in json.root().elements().filter(|member| member.is_object()) {
                self.deliver_unparsed(routed, member.raw().into(), carried, now);
            }
        } else {
            let shape = Shape::of(json.root());
            self.deliver(routed, text.into_bytes(), shape, carried, now);
        }
    }

    fn deliver(
        &mut self,
        routed: &mut Routed,
        mut message: Vec<u8>,
        shape: Shape,
        carried: Carried,
        now: SystemTime,
    ) {
        if shape.is_answer {
            let Some(route) = shape.id.as_ref().and_then(|(id, _)| self.routes.take(id)) else {
                return;
            };
            shape.restore(&mut message, &route);
            self.has_failed_handshake |=
                route.kind == Kind::Handshake && shape.error.is_some() && !self.has_shaken_hands;
            self.has_shaken_hands |= route.kind == Kind::Handshake;
            let status =
                shape.error.map_or(OK, |code| status::of_error(&route, code, carried.status));
            return self.routes.settle(route.stream, status, Some(message), routed);
        }
        let route = self.related(&shape, carried);
        match route.filter(|route| self.routes.takes_events(route.stream)) {
            Some(route) => {
                let ends_subscription = route.kind == Kind::Subscription && shape.cancels.is_some();
                let is_ours = |place: Option<Place>| place.filter(|_| ends_subscription);
                let shape = Shape { cancels: is_ours(shape.cancels), ..shape };
                shape.restore(&mut message, route);
                routed.to_client.push(ToClient::Event { stream: route.stream, message });
                if let Some(route) = shape.cancels.and_then(|(id, _)| self.routes.take(&id)) {
                    self.routes.settle(route.stream, OK, None, routed);
                }
            }
            None if self.clients == Clients::One => {
                routed.to_client.push(ToClient::Unasked(message))
            }
            // The server must not wait for an answer that nobody can give.
            None => {
                let Some((_, span)) = shape.id else { return };
                let id = String::from_utf8_lossy(&message[span]);
                let why = "Callward has no client to pass this request to.";
                let original = wire::error(&id, UNTRANSLATABLE, why, None).into_bytes();
                let step = self.session.inspect(Side::Client, &original, now);
                self.route(routed, step, Cause { original, ..Cause::default() }, now);
            }
        }
    }

    /// The open request that a server's request or notification is about.
    fn related(&self, shape: &Shape, carried: Carried) -> Option<&Route> {
        let subscription =
            |(id, _): &Place| self.routes.get(id).filter(|it| it.kind == Kind::Subscription);
        if let Some((token, _)) = &shape.token {
            return self.routes.of_token(token);
        } else if let Some(place) = &shape.subscription {
            return subscription(place);
        } else if let Some(route) = shape.cancels.as_ref().and_then(subscription) {
            return Some(route);
        } else if let Some(held) =
            shape.id.as_ref().and_then(|(id, _)| hosting::subject_of(&self.session, id))
        {
            return self.routes.get(held);
        } else if let Some(stream) = carried.stream {
            return self.routes.owed_on(stream).next();
        }
        // A pipe does not say. One client may hear of it on any response; of many, only one who is
        // sure to be meant.
        let mut open = self.routes.latest().filter(|route| route.kind != Kind::Subscription);
        let latest = open.next().filter(|_| !shape.is_general);
        latest.filter(|_| self.clients == Clients::One || open.next().is_none())
    }
}
