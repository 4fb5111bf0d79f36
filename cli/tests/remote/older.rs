//! The HTTP+SSE transport of 2024-11-05.

use parking_lot::Mutex;
use serde_json::json;

use crate::client::{Home, assert_error, modern};
use crate::server::{Reply, Server};

/// The method `crash` ends its stream, and `large` has a large answer.
fn server(endpoint: String) -> Server {
    let open = Mutex::new(None::<Reply>);
    Server::start(move |request, reply| {
        let mut open = open.lock();
        match (&*request.verb, &*request.path, &mut *open) {
            ("GET", ..) => {
                _ = open
                    .insert(reply.stream())
                    .write(&format!("event: endpoint\ndata: {endpoint}\n\n"))
            }
            (_, "/messages?session=1", Some(stream)) => {
                reply.body(202, "", "Accepted");
                match request.what() {
                    "crash" => *open = None,
                    "large" => stream.event(&request.result("x".repeat(200_000).into())),
                    _ => request.usual_answer().iter().for_each(|answer| stream.event(answer)),
                }
            }
            _ => reply.body(405, "", ""),
        }
    })
}

#[test]
fn it_is_found_by_itself_and_reconnected_after_a_break() {
    let server = server("messages?session=1".into());
    let home = Home::new();
    let mut client = home.connect(&server.url);
    assert_error(&client.ask("server/discover", modern(json!({}))), "HTTP 405");
    let mut client = client.shake_hands();
    assert!(client.call()["result"].is_object());
    assert_error(&client.ask("crash", json!({})), "may or may not");
    client.notice("notifications/tools/list_changed");
    assert!(client.call()["result"].is_object());
    client.end();
    let counts = ["GET", "crash", "tools/list", "notifications/initialized"];
    assert_eq!(counts.map(|what| server.seen(what).len()), [2, 1, 2, 2]);
}

#[test]
fn an_oversized_answer_costs_only_its_own_request() {
    let server = server("/messages?session=1".into());
    let home = Home::with(json!({ "limits": { "maxMessageBytes": 50_000 } }));
    let mut client = home.connect(&server.url).shake_hands();
    assert_error(&client.ask("large", json!({})), "limits");
    assert!(client.call()["result"].is_object());
    client.end();
    assert_eq!(server.seen("GET").len(), 1);
}

#[test]
fn its_endpoint_may_not_lead_to_another_origin() {
    let other = Server::start(|request, reply| reply.answer_plainly(request));
    for endpoint in [other.url.clone(), other.url.replace("http:", "")] {
        let (server, home) = (server(endpoint), Home::new());
        let mut client = home.connect(&server.url);
        assert_error(&client.initialize(), "another origin");
        client.end();
    }
    assert!(other.all().is_empty());
}
