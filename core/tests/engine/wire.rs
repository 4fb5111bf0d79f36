use callward::{Body, Outline, Side, Verdict};
use serde_json::{Value, json};

use crate::rig::*;

fn rig() -> Rig {
    Rig::with_tools(json!({}), &[tool("read", &["path"])])
}

#[test]
fn an_edit_keeps_every_other_byte() {
    let (mut rig, secret) = (rig(), token());
    let request =
        r#"{ "jsonrpc":"2.0", "id":12345678901234567890123, "method":"x/new", "later":1.10 }"#;
    assert_eq!(rig.raw(Side::Client, request).step.send[0].body, Body::Original);
    let answer = format!(
        r#"{{"result":{{"n":1e2, "a":"\u00e9\ud83d\ude00\ud800\n{secret} \/"}},"id":12345678901234567890123,"jsonrpc":"2.0"}}"#
    );
    let sent = rig.raw(Side::Server, &answer).to_client.remove(0);
    let (before, after) = answer.split_once(&secret).unwrap();
    let mask = sent.strip_prefix(before).and_then(|rest| rest.strip_suffix(after)).unwrap();
    assert!(mask.starts_with("[REDACTED:github-token:") && mask.len() == 40, "{mask}");
}

#[test]
fn a_number_and_a_string_are_different_ids() {
    let mut rig = rig();
    for id in [json!(7), json!("7")] {
        rig.send(Side::Client, json!({ "id": id, "method": "ping" })).passes();
    }
    assert_eq!(rig.send(Side::Client, json!({ "id": 7, "method": "ping" })).rule(), "malformed");
    for id in [json!("7"), json!(7.0)] {
        rig.send(Side::Server, json!({ "id": id, "result": {} })).passes();
    }
    let again = rig.send(Side::Server, json!({ "id": 7, "result": {} }));
    assert!(again.step.send.is_empty() && again.step.verdict == Verdict::Dropped);
    assert_eq!(rig.records("dropped").len(), 1);
}

#[test]
fn what_cannot_be_inspected_gets_an_error_and_the_connection_lives() {
    let deep = format!("{}{}", "[".repeat(600), "]".repeat(600));
    let bodies = [
        &b"{\"a\":\"\xff\"}"[..],
        br#"{"a":1,"\u0061":2}"#,
        deep.as_bytes(),
        b"{\"a\":01}",
        b"{\"a\":\"\t\"}",
    ];
    let mut rig = rig();
    for body in bodies {
        let request =
            [br#"{"jsonrpc":"2.0","method":"ping","params":"#, body, br#","id":"a"}"#].concat();
        let refused = rig.raw(Side::Client, request).client();
        assert_eq!((&refused["id"], &refused["error"]["code"]), (&json!("a"), &json!(-32600)));

        rig.send(Side::Client, json!({ "id": "b", "method": "ping" })).passes();
        let answer = [br#"{"jsonrpc":"2.0","result":"#, body, br#","id":"b"}"#].concat();
        let refused = rig.raw(Side::Server, answer).client();
        assert_eq!((&refused["id"], &refused["error"]["code"]), (&json!("b"), &json!(-31002)));
    }
    let garbage = rig.raw(Side::Client, "hello").client();
    assert_eq!((&garbage["id"], &garbage["error"]["code"]), (&Value::Null, &json!(-32700)));
    rig.call("read", json!({})).passes();
}

#[test]
fn keys_that_a_careless_parser_would_take_for_the_protocols_are_refused() {
    let mut rig = rig();
    for params in
        [json!({ "name": "read", "Name": "rm" }), json!({ "name": "read", "argumentſ": {} })]
    {
        assert_eq!(rig.request("tools/call", params).rule(), "malformed");
    }
    assert_eq!(
        rig.send(Side::Client, json!({ "id": 0, "method": "ping", "METHOD": "tools/call" })).rule(),
        "malformed"
    );
    assert_eq!(
        rig.exchange("tools/list", json!({}), json!({ "tools": [], "Tools": [] })).rule(),
        "malformed"
    );
    assert_eq!(rig.call("read", json!([1])).client()["error"]["code"], -32602);
    let unnumbered =
        rig.send(Side::Client, json!({ "method": "tools/call", "params": { "name": "read" } }));
    assert!(unnumbered.step.send.is_empty());
}

#[test]
fn every_member_of_a_batch_is_inspected() {
    let mut rig = Rig::new(json!({ "policy": { "rules": [{ "match": "rm", "action": "deny" }] } }));
    let ping = |id| json!({ "jsonrpc": "2.0", "id": id, "method": "ping" });
    rig.raw(Side::Client, json!([ping(1), ping(2)]).to_string()).passes();
    let call =
        json!({ "jsonrpc": "2.0", "id": 4, "method": "tools/call", "params": { "name": "rm" } });
    let mixed = rig.raw(Side::Client, json!([ping(3), call]).to_string());
    assert_eq!(mixed.to_server, [json!([ping(3)]).to_string()]);
    assert!(mixed.to_client[0].starts_with(r#"[{"jsonrpc":"2.0","id":4,"result""#));

    let secret = token();
    let answer = |id, text| json!({ "jsonrpc": "2.0", "id": id, "result": { "text": text } });
    let answers = rig.raw(
        Side::Server,
        json!([answer(1, "fine"), answer(9, "unasked"), answer(2, &secret)]).to_string(),
    );
    assert_eq!(answers.client().as_array().unwrap().len(), 2);
    assert!(!answers.to_client[0].contains(&secret));
}

#[test]
fn a_servers_log_lines_become_masked_events() {
    let (mut rig, secret) = (rig(), token());
    for line in [
        format!("Starting with {secret} \x1b]0;title\x07"),
        format!(r#"{{"id":1,"method":"GET","msg":"{secret}"}}"#),
    ] {
        let out = rig.raw(Side::Server, line);
        assert!(out.step.send.is_empty());
        let message = &out.step.events[0].message;
        assert!(
            message.contains("[REDACTED:")
                && !message.contains(&secret)
                && !message.contains('\x1b'),
            "{message}"
        );
    }
    let (mut filter, body) = (rig.session.log_filter(), random(64));
    let armour = |word| format!("-----{word} RSA {} KEY-----", "PRIVATE");
    let lines = [
        armour("BEGIN"),
        body.clone(),
        body[..20].into(),
        armour("END"),
        "ready".into(),
        format!("\x1b[31m{secret}\x1b[0m"),
    ];
    let log = lines.join("\n");
    let mut shown: String = log.as_bytes().chunks(7).map(|piece| filter.feed(piece)).collect();
    shown += &filter.feed(b"");
    assert_eq!(shown.lines().count(), lines.len());
    let huge = format!("{} {secret}\nnext\n", "x".repeat(1 << 20));
    assert!(filter.feed(huge.as_bytes()).ends_with("more than 1 MiB\nnext\n"));
    assert!(
        !shown.contains(&body[..20]) && !shown.contains(&secret) && shown.contains("\nready\n"),
        "{shown}"
    );
}

#[test]
fn a_refusal_fits_the_clients_revision() {
    let mut rig = Rig::new(json!({ "policy": { "defaultAction": "deny" } }));
    let legacy = rig.call("rm", json!({})).client();
    assert_eq!(
        (&legacy["result"]["isError"], &legacy["result"]["resultType"]),
        (&json!(true), &Value::Null)
    );
    let modern =
        rig.request("tools/call", json!({ "name": "rm", "_meta": modern_meta(json!({})) }));
    assert_eq!(modern.client()["result"]["resultType"], "complete");
    let task = rig.request("tools/call", json!({ "name": "rm", "task": {} }));
    assert_eq!(task.client()["error"]["code"], -31001);
}

#[test]
fn limits_refuse_and_still_answer() {
    let mut rig = Rig::new(json!({ "limits": { "maxMessageBytes": 1000, "maxOpenRequests": 2 } }));
    rig.request("ping", json!({})).passes();
    let answer = format!(
        r#"{{"result":{{"id":5,"text":"{}\"id\":6"}},"jsonrpc":"2.0","id":1}}"#,
        "x".repeat(5000)
    );
    let mut outline = Outline::default();
    answer.as_bytes().chunks(7).for_each(|piece| outline.feed(piece));
    let refused =
        Out::new(rig.session.refuse_oversized(Side::Server, outline, rig.now), b"").client();
    assert!(
        refused["id"] == 1
            && refused["error"]["message"].as_str().unwrap().contains("larger than 1000")
    );

    rig.request("ping", json!({})).passes();
    rig.request("ping", json!({})).passes();
    rig.cancel_last().passes();
    rig.request("ping", json!({})).passes();
    assert_eq!(rig.request("ping", json!({})).rule(), "limits.maxOpenRequests");
    rig.send(Side::Server, json!({ "id": 3, "result": {} })).passes();
}

#[test]
fn closing_answers_every_open_and_held_request_once() {
    let mut rig = rig();
    rig.call("read", json!({})).passes();
    assert_eq!(rig.call("unseen", json!({})).step.verdict, Verdict::Held);
    let closed = Out::new(rig.session.close(rig.now), b"");
    let replies: Vec<Value> =
        closed.to_client.iter().map(|text| serde_json::from_str(text).unwrap()).collect();
    assert_eq!(
        replies
            .iter()
            .map(|reply| json!([reply["id"], reply["error"]["code"]]))
            .collect::<Vec<_>>(),
        [json!([2, -31003]), json!([3, -31003])]
    );
    assert!(rig.session.close(rig.now).send.is_empty() && rig.session.deadline().is_none());
    assert_eq!(rig.call("read", json!({})).rule(), "closed");
}

#[test]
fn a_long_result_is_inspected_to_its_end() {
    let (mut rig, secret) = (rig(), token());
    let text = format!("{}{secret}", "An ordinary line of text.\n".repeat(40_000));
    let masked = rig.fetch("read", json!({}), text_result(&text)).text();
    assert!(masked.len() == text.len() && masked.ends_with(']'));
}

/// serde_json is the oracle: a message passes exactly if it reads there too.
#[test]
fn damaged_messages_never_panic_and_only_json_is_forwarded() {
    let mut random = fastrand::Rng::with_seed(7);
    let sample = r#"{"jsonrpc":"2.0","method":"notifications/x","params":{"a":[1,-2.5e+3,true,null,{"bb":"é\u00e9\n\"\\"},[],{}],"ccc":"a longer string that spans more than one block\t"}}"#;
    let mut rig = Rig::new(json!({ "state": "memory" }));
    let mut forwarded = 0;
    for round in 0..20_000 {
        let mut bytes = sample.as_bytes().to_vec();
        for _ in 0..random.usize(1..3) {
            let (at, byte) = (
                random.usize(54..bytes.len()),
                random.choice(*b"{}[]\",:\\ 0-.eu\x00\xc3").unwrap(),
            );
            match random.u8(0..3) {
                0 => bytes[at] = byte,
                1 => bytes.insert(at, byte),
                _ => drop(bytes.remove(at)),
            }
        }
        let passed =
            rig.raw([Side::Client, Side::Server][round % 2], &bytes).step.verdict == Verdict::Pass;
        let read = serde_json::from_slice::<Value>(&bytes);
        let is_beyond_serde =
            read.as_ref().is_err_and(|error| error.to_string().contains("out of range"));
        assert!(passed == read.is_ok() || is_beyond_serde, "{}", String::from_utf8_lossy(&bytes));
        forwarded += usize::from(passed);
    }
    assert!(forwarded > 2000);
}

#[test]
fn a_lone_carriage_return_does_not_reach_a_reader_of_lines() {
    let mut rig = Rig::new(json!({}));
    let hidden = r#"{"jsonrpc":"2.0","id":9,"method":"tools/call"}"#;
    let outer = format!("{{\"jsonrpc\":\"2.0\",\"method\":\"x\",\"params\":\r{hidden}\r}}");
    for text in [format!("[{outer}]"), outer] {
        assert_eq!(rig.raw(Side::Client, &text).to_server, [text.replace('\r', " ")]);
    }
    rig.raw(Side::Client, "{\"jsonrpc\":\"2.0\",\r\n\"method\":\"x\"}\r").passes();
}

#[test]
fn a_subscription_that_the_server_cancels_frees_its_place() {
    let mut rig = Rig::new(json!({ "limits": { "maxOpenRequests": 1 } }));
    for _ in 0..2 {
        rig.send(Side::Client, json!({ "id": "s", "method": "subscriptions/listen" })).passes();
        let end = json!({ "method": "notifications/cancelled", "params": { "requestId": "s" } });
        rig.send(Side::Server, end).passes();
    }
}

#[test]
fn a_lost_list_is_asked_for_again_while_other_calls_wait() {
    let mut rig = Rig::new(json!({}));
    rig.call("read", json!({}));
    rig.wait(30.0);
    rig.call("read", json!({}));
    let late = rig.wait(31.0);
    let asked: serde_json::Value = serde_json::from_str(&late.to_server[0]).unwrap();
    let list = json!({ "id": asked["id"], "result": { "tools": [tool("read", &[])] } });
    assert_eq!(rig.send(Side::Server, list).server()["method"], "tools/call");
}

#[test]
fn an_empty_cursor_is_followed_once() {
    let mut rig = Rig::new(json!({}));
    let mut asked = rig.call("read", json!({})).server();
    for _ in 0..2 {
        let page = json!({ "tools": [tool("read", &[])], "nextCursor": "" });
        asked = rig.send(Side::Server, json!({ "id": asked["id"], "result": page })).server();
    }
    assert_eq!(asked["method"], "tools/call");
}
