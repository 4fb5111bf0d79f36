//! On which response each message leaves a channel. `tests/e2e` has it over real sockets.

#![allow(clippy::unwrap_used, clippy::panic)]

use std::time::SystemTime;

use callward::{Config, Guard, SessionOptions};
use callward_gateway::http::{Channel, Clients, Origin, Post, Routed, StreamId, ToClient};
use serde_json::{Value, json};

fn channel(clients: Clients, mut config: Value) -> Channel {
    config["state"] = "memory".into();
    let guard = Guard::new(Config::parse("test", &config.to_string()).unwrap()).unwrap();
    Channel::new(&guard, guard.session(SessionOptions::named("a")).unwrap(), clients)
}

fn text(mut message: Value) -> Vec<u8> {
    message["jsonrpc"] = "2.0".into();
    message.to_string().into()
}

fn post_bytes(channel: &mut Channel, stream: StreamId, body: &[u8]) -> Routed {
    channel.post(&Post { stream, headers: Vec::new(), takes_events: true, body }, SystemTime::now())
}

/// Returns the id under which the server is sent the request.
fn request(channel: &mut Channel, stream: StreamId, message: Value) -> Value {
    let routed = post_bytes(channel, stream, &text(message));
    serde_json::from_str::<Value>(&routed.to_server[0].text).unwrap()["id"].take()
}

fn receive(channel: &mut Channel, message: Value) -> Routed {
    channel.receive(text(message), Origin::default(), SystemTime::now())
}

/// The one thing that the client is sent: its stream, whether it ends that, and its message.
fn only(routed: Routed) -> (StreamId, bool, Value) {
    let (stream, is_end, message) = match &routed.to_client[..] {
        [ToClient::End { stream, message: Some(message), .. }] => (*stream, true, message),
        [ToClient::Event { stream, message }] => (*stream, false, message),
        _ => panic!("not one message on a response"),
    };
    (stream, is_end, serde_json::from_slice(message).unwrap())
}

#[test]
fn an_answer_whose_id_has_the_other_type_ends_its_response() {
    for clients in [Clients::One, Clients::Many] {
        let mut channel = channel(clients, json!({}));
        let id = request(&mut channel, 5, json!({"id": 77, "method": "ping"}));
        let (stream, is_end, answer) =
            only(receive(&mut channel, json!({"id": id.to_string(), "result": {}})));
        assert_eq!((stream, is_end, &answer["id"]), (5, true, &json!(77)));
    }
}

#[test]
fn many_clients_each_get_their_own_id_and_progress_token_back() {
    let mut channel = channel(Clients::Many, json!({}));
    let ping = json!({"id": "same", "method": "ping", "params": {"_meta": {"progressToken": "p"}}});
    let ids = [1, 2].map(|stream| request(&mut channel, stream, ping.clone()));
    let params = json!({"progressToken": ids[0], "progress": 1});
    let (stream, _, progress) =
        only(receive(&mut channel, json!({"method": "notifications/progress", "params": params})));
    assert_eq!((stream, &progress["params"]["progressToken"]), (1, &json!("p")));
    let (stream, _, answer) = only(receive(&mut channel, json!({"id": ids[1], "result": {}})));
    assert_eq!((stream, &answer["id"]), (2, &json!("same")));
}

#[test]
fn an_unreadable_request_with_the_id_of_an_open_one_leaves_that_open() {
    let mut channel = channel(Clients::One, json!({}));
    request(&mut channel, 1, json!({"id": 7, "method": "ping"}));
    let repeated_key = br#"{"jsonrpc":"2.0","id":7,"method":"ping","params":{"a":1,"a":2}}"#;
    let (stream, _, refusal) = only(post_bytes(&mut channel, 2, repeated_key));
    assert_eq!((stream, &refusal["error"]["code"]), (2, &json!(-32600)));
    assert_eq!(only(receive(&mut channel, json!({"id": 7, "result": {}}))).0, 1);
}

#[test]
fn a_question_for_approval_goes_on_the_response_of_its_call() {
    let mut channel = channel(Clients::One, json!({"policy": {"defaultAction": "approve"}}));
    let hello = json!({"capabilities": {"elicitation": {}}});
    request(&mut channel, 1, json!({"id": 1, "method": "initialize", "params": hello}));
    drop(receive(&mut channel, json!({"id": 1, "result": {}})));
    let call = json!({"id": 2, "method": "tools/call", "params": {"name": "run"}});
    let listing = request(&mut channel, 2, call);
    request(&mut channel, 3, json!({"id": 3, "method": "ping"}));
    let tools = json!({"tools": [{"name": "run", "inputSchema": {"type": "object"}}]});
    let (stream, is_end, question) =
        only(receive(&mut channel, json!({"id": listing, "result": tools})));
    assert_eq!((stream, is_end, &question["method"]), (2, false, &json!("elicitation/create")));
}

#[test]
fn a_malformed_answer_ends_its_response_under_a_monitor_too() {
    for clients in [Clients::One, Clients::Many] {
        let mut channel = channel(clients, json!({"mode": "monitor"}));
        let id = request(&mut channel, 5, json!({"id": "mine", "method": "ping"}));
        let without_version = json!({"id": id, "result": {}}).to_string().into();
        let routed = channel.receive(without_version, Origin::default(), SystemTime::now());
        let (stream, is_end, answer) = only(routed);
        assert_eq!((stream, is_end, &answer["id"]), (5, true, &json!("mine")));
        assert_eq!(answer.get("result").is_some(), clients == Clients::One);
    }
}
