//! A step says which input each of its messages and asks belongs to.

use callward::config::Hook;
use callward::{OutgoingKind as Kind, Reply, Side, Step, Token};
use serde_json::{Value, json};

use crate::rig::*;

fn send(rig: &mut Rig, token: Token, from: Side, mut message: Value) -> Step {
    message["jsonrpc"] = json!("2.0");
    rig.session.inspect_tagged(token, from, message.to_string().as_bytes(), rig.now)
}

fn call(id: u64, name: &str) -> Value {
    json!({ "id": id, "method": "tools/call", "params": { "name": name } })
}

fn outline(step: &Step) -> Vec<(Kind, Option<Token>, Option<Token>)> {
    step.send.iter().map(|it| (it.kind, it.cause, it.answers)).collect()
}

#[test]
fn a_listing_releases_calls_and_each_output_names_its_own() {
    let mut rig = Rig::new(json!({}));
    let first = send(&mut rig, 11, Side::Client, call(1, "read"));
    assert_eq!((outline(&first), first.holds_input), (vec![(Kind::Own, Some(11), None)], true));
    assert!(send(&mut rig, 12, Side::Client, call(2, "gone")).holds_input);

    let id = Out::new(first, b"").server()["id"].take();
    let listed = send(
        &mut rig,
        13,
        Side::Server,
        json!({ "id": id, "result": { "tools": [tool("read", &[])] } }),
    );
    assert_eq!(
        outline(&listed),
        [(Kind::Unchanged, Some(11), None), (Kind::Reply, Some(12), Some(12))]
    );
    assert_eq!((listed.holds_input, listed.released), (false, vec![11, 12]));

    let answer =
        send(&mut rig, 14, Side::Server, json!({ "id": 1, "result": text_result(&token()) }));
    assert_eq!(outline(&answer), [(Kind::Changed, Some(14), Some(11))]);
}

#[test]
fn a_hook_holds_an_input_until_it_is_answered_or_cancelled() {
    let mut rig = Rig::with_tools(json!({}), &[tool("read", &[])]);
    rig.guard.add_hook(Hook { tools: Some("*".into()), ..Hook::default() }).unwrap();
    let asked = send(&mut rig, 21, Side::Client, call(7, "read"));
    assert_eq!((asked.asks[0].cause, asked.holds_input), (21, true));
    let replied = rig.session.resume(asked.asks[0].ticket, Reply::Respond("1".into()), rig.now);
    assert_eq!(
        (outline(&replied), replied.released),
        (vec![(Kind::Reply, Some(21), Some(21))], vec![21])
    );

    assert!(send(&mut rig, 22, Side::Client, call(8, "read")).holds_input);
    let cancel = json!({ "method": "notifications/cancelled", "params": { "requestId": 8 } });
    let cancelled = send(&mut rig, 23, Side::Client, cancel);
    assert_eq!((outline(&cancelled), cancelled.released), (vec![], vec![22]));
}

#[test]
fn an_answer_whose_id_has_the_other_type_reaches_its_request_with_the_requests_id() {
    let mut rig = Rig::new(json!({}));
    for (asked, answered) in
        [(json!(77), json!("77")), (json!("78"), json!(78)), (json!(-1.5), json!("-1.5"))]
    {
        rig.send(Side::Client, json!({ "id": asked, "method": "ping" })).passes();
        assert_eq!(
            rig.send(Side::Server, json!({ "id": answered, "result": {} })).client()["id"],
            asked
        );
    }
    for id in [json!(5), json!("5")] {
        rig.send(Side::Client, json!({ "id": id, "method": "ping" })).passes();
    }
    for id in [json!("5"), json!(5)] {
        rig.send(Side::Server, json!({ "id": id, "result": {} })).passes();
    }
    rig.send(Side::Client, json!({ "id": 9, "method": "ping" })).passes();
    let broken = rig.raw(Side::Server, r#"{"jsonrpc":"2.0","id":"9","result":{"a":1,"a":2}}"#);
    assert_eq!(broken.client()["id"], 9);
}

#[test]
fn subscriptions_and_completions_do_not_reach_what_the_policy_denies() {
    let rules = json!([
        { "match": "file:///srv/secret/*", "kind": "resource", "action": "deny" },
        { "match": "deploy", "kind": "prompt", "action": "deny" },
    ]);
    let mut rig = Rig::new(json!({ "policy": { "rules": rules } }));
    let complete = |reference: Value, value: &str| json!({ "ref": reference, "argument": { "name": "path", "value": value } });
    let template = |uri: &str| json!({ "type": "ref/resource", "uri": uri });
    let denied = [
        ("resources/subscribe", json!({ "uri": "file:///srv/secret/a" })),
        (
            "subscriptions/listen",
            json!({ "notifications": { "resourceSubscriptions": ["a:b", "file:///srv/secret/a"] } }),
        ),
        ("completion/complete", complete(template("file:///srv/secret/{path}"), "a")),
        ("completion/complete", complete(template("file:///{+path}"), "srv/secret/")),
        ("completion/complete", complete(template("file:///srv{/path*}"), "secret/a")),
        ("completion/complete", complete(json!({ "type": "ref/prompt", "name": "deploy" }), "")),
    ];
    for (method, params) in denied {
        assert!(rig.request(method, params).rule().starts_with("policy.rules"), "{method}");
    }
    rig.request("resources/subscribe", json!({ "uri": "file:///srv/open/a" })).passes();
    let values = json!({ "completion": { "values": ["srv/open/a", "srv/secret/a"] } });
    let offered =
        rig.exchange("completion/complete", complete(template("file:///{path}"), "srv/"), values);
    assert_eq!(offered.client()["result"]["completion"]["values"], json!(["srv/open/a"]));
}
