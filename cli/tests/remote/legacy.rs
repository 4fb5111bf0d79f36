//! Streamable HTTP in the revisions that have a handshake and sessions.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;

use crate::client::{Home, PATIENCE, assert_error, modern};
use crate::server::{Reply, Request, Server, notice};

/// A server that knows one session, whose number a test can change, and turns others away with `status`.
fn with_sessions(
    status: u16,
    handle: impl Fn(&Request, Reply) + Send + Sync + 'static,
) -> (Server, Arc<AtomicU32>) {
    let number = Arc::new(AtomicU32::new(1));
    let known = number.clone();
    let server = Server::start(move |request, reply| {
        let session = format!("s{}", known.load(SeqCst));
        if request.what() == "initialize" {
            let header = format!("mcp-session-id: {session}\r\n");
            reply.body(200, &header, request.usual_answer().unwrap());
        } else if request.header("mcp-session-id") == session {
            handle(request, reply);
        } else {
            let error = json!({ "code": -32000, "message": "No such session" });
            reply.json(status, json!({ "jsonrpc": "2.0", "id": null, "error": error }));
        }
    });
    (server, number)
}

#[test]
fn a_session_is_named_in_every_request_and_deleted_at_the_end() {
    let (server, _) = with_sessions(400, |request, reply| reply.answer_plainly(request));
    let home = Home::new();
    let mut client = home.connect(&server.url);
    assert_eq!(client.ask("server/discover", modern(json!({})))["error"]["code"], -32000);
    client.send(json!({ "id": 1, "method": "initialize", "params": {} }));
    client.send(json!({ "method": "notifications/initialized" }));
    client.send(json!({ "id": 2, "method": "tools/call", "params": { "name": "work" } }));
    assert!(client.answer(2)["result"].is_object() && client.answer(1)["result"].is_object());
    server.wait_for("GET", 1);
    client.end();
    server.wait_for("DELETE", 1);
    let all = server.all();
    let order: Vec<_> = all.iter().map(Request::what).filter(|what| *what != "GET").collect();
    assert_eq!(
        order,
        [
            "server/discover",
            "initialize",
            "notifications/initialized",
            "tools/list",
            "tools/call",
            "DELETE"
        ]
    );
    for request in &all[2..] {
        let names = ["mcp-session-id", "mcp-protocol-version", "mcp-method"];
        assert_eq!(names.map(|name| request.header(name)), ["s1", "2025-11-25", ""]);
    }
}

#[test]
fn the_server_can_ask_the_client_and_is_listened_to_again_after_a_break() {
    let (server, _) = with_sessions(404, |request, reply| {
        match (request.what(), request.header("last-event-id")) {
            ("GET", "") => {
                let ask = json!({ "jsonrpc": "2.0", "id": 1, "method": "roots/list" });
                reply.stream().write(&format!("id: e1\ndata: {ask}\n\nid: e2\ndata: {{"));
            }
            ("GET", "e1") => {
                let mut stream = reply.stream();
                stream.event(&notice("second"));
                stream.wait_for_close();
            }
            _ => reply.answer_plainly(request),
        }
    });
    let home = Home::new();
    let mut client = home.connect(&server.url).shake_hands();
    client.notice("roots/list");
    client.send(json!({ "id": 1, "result": { "roots": [] } }));
    assert_eq!(server.wait_for("POST", 1).json["result"], json!({ "roots": [] }));
    client.notice("second");
    client.end();
}

#[test]
fn a_broken_answer_is_resumed_when_the_server_says() {
    let broken = Mutex::new(None);
    let (server, _) = with_sessions(404, move |request, reply| {
        match (request.what(), request.header("last-event-id")) {
            ("tools/call", _) => {
                *broken.lock() = Some(Instant::now());
                reply.stream().write("id: a\nretry: 400\ndata:\n\n");
            }
            ("GET", "a") => _ = reply.stream().write("id: b\nretry: 1\ndata:\n\n"),
            ("GET", "b") => {
                let waited = broken.lock().unwrap().elapsed().as_millis() as u64;
                let answer = json!({ "jsonrpc": "2.0", "id": 1, "result": { "waited": waited } });
                reply.stream().event(&answer);
            }
            _ => reply.answer_plainly(request),
        }
    });
    let home = Home::new();
    let mut client = home.connect(&server.url).shake_hands();
    assert!(client.call()["result"]["waited"].as_u64().unwrap() >= 400);
    client.end();
    assert_eq!(server.seen("tools/call").len(), 1);
}

#[test]
fn an_expired_session_is_replaced_with_its_subscriptions() {
    for status in [404, 400] {
        let (server, session) =
            with_sessions(status, |request, reply| reply.answer_plainly(request));
        let home = Home::new();
        let mut client = home.connect(&server.url).shake_hands();
        client.ask("resources/subscribe", json!({ "uri": "a:kept" }));
        client.ask("resources/subscribe", json!({ "uri": "a:left" }));
        client.ask("resources/unsubscribe", json!({ "uri": "a:left" }));
        client.call();
        session.store(2, SeqCst);
        for id in 2..6 {
            client.send(json!({ "id": id, "method": "tools/call", "params": { "name": "work" } }));
        }
        (2..6).for_each(|id| assert!(client.answer(id)["result"].is_object()));
        client.notice("notifications/tools/list_changed");
        client.end();
        let [first, second] = &server.seen("initialize")[..] else { panic!("{:?}", server.all()) };
        assert_eq!(first.json["params"], second.json["params"]);
        let mut renewed = server.all();
        renewed.retain(|request| request.header("mcp-session-id") == "s2");
        assert_eq!(renewed[0].what(), "notifications/initialized");
        assert_eq!(renewed[1].json["params"], json!({ "uri": "a:kept" }));
        assert_eq!(renewed.iter().filter(|request| request.what() == "tools/call").count(), 4);
        assert_eq!(server.seen("resources/subscribe").len(), 3);
    }
}

#[test]
fn a_call_is_not_repeated_when_its_session_dies_under_it_or_lives_on() {
    let is_dead = AtomicU32::new(0);
    let (server, _) = with_sessions(404, move |request, reply| match request.what() {
        _ if is_dead.load(SeqCst) == 1 => reply.body(404, "", ""),
        "tools/call" => {
            is_dead.store(1, SeqCst);
            reply.stream().write("id: a\ndata:\n\n");
        }
        "missing" | "GET" => reply.body(404, "", "nothing here"),
        _ => reply.answer_plainly(request),
    });
    let home = Home::new();
    let mut client = home.connect(&server.url).shake_hands();
    assert_error(&client.ask("missing", json!({})), "nothing here");
    assert_eq!((server.seen("missing").len(), server.seen("initialize").len()), (1, 1));
    assert_error(&client.call(), "may or may not");
    client.end();
    assert_eq!(server.seen("tools/call").len(), 1);
}

#[test]
fn a_cancelled_call_is_announced_and_holds_up_nothing() {
    let (tell, closed) = channel();
    let (server, _) = with_sessions(404, move |request, reply| match request.what() {
        "slow" => {
            reply.stream().wait_for_close();
            tell.send(()).unwrap();
        }
        _ => reply.answer_plainly(request),
    });
    let home = Home::new();
    let mut client = home.connect(&server.url).shake_hands();
    client.send(json!({ "id": 9, "method": "slow" }));
    server.wait_for("slow", 1);
    assert!(client.call()["result"].is_object());
    client.send(json!({ "method": "notifications/cancelled", "params": { "requestId": 9 } }));
    assert_eq!(server.wait_for("notifications/cancelled", 1).json["params"]["requestId"], 9);
    closed.recv_timeout(PATIENCE).unwrap();
    client.end();
}

#[test]
fn a_silent_server_does_not_keep_us_from_ending() {
    let (server, _) = with_sessions(404, |request, reply| match request.what() {
        "slow" | "DELETE" => reply.wait_for_close(),
        _ => reply.answer_plainly(request),
    });
    let home = Home::new();
    let mut client = home.connect(&server.url).shake_hands();
    client.send(json!({ "id": 9, "method": "slow" }));
    client.close_input();
    let closed = Instant::now();
    assert_error(&client.answer(9), "the connection ended");
    assert!(closed.elapsed() < Duration::from_secs(5));
    client.end();
    server.wait_for("DELETE", 1);
}

#[test]
fn an_answer_whose_id_has_the_other_type_is_the_only_one() {
    let (server, _) = with_sessions(404, |request, reply| match request.what() {
        "tools/call" => {
            reply.json(200, json!({ "jsonrpc": "2.0", "id": "77", "result": { "content": [] } }))
        }
        _ => reply.answer_plainly(request),
    });
    let home = Home::new();
    let mut client = home.connect(&server.url).shake_hands();
    client.send(json!({ "id": 77, "method": "tools/call", "params": { "name": "work" } }));
    assert_eq!(client.answer(77)["result"], json!({ "content": [] }));
    assert!(!client.end().contains("another request"));
}

#[test]
fn a_load_balancers_cookie_comes_back() {
    let server = Server::start(|request, reply| match request.what() {
        "initialize" => {
            reply.body(200, "set-cookie: node=b; Path=/\r\n", request.usual_answer().unwrap())
        }
        _ => reply.answer_plainly(request),
    });
    let home = Home::new();
    home.connect(&server.url).shake_hands().call();
    assert_eq!(server.seen("tools/call")[0].header("cookie"), "node=b");
}
