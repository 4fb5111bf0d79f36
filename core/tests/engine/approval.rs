use callward::{Decision, Responder, SessionOptions, Side};
use serde_json::{Value, json};

use crate::rig::*;

fn tools() -> [Value; 2] {
    [tool("deploy", &["target"]), tool("status", &[])]
}

fn rig(capabilities: Value) -> Rig {
    let rules = json!([{ "match": "deploy", "action": "approve", "reason": "it ships" }]);
    let mut rig =
        Rig::new(json!({ "policy": { "rules": rules }, "rateLimit": { "perMinute": 8 } }));
    rig.exchange("initialize", json!({ "capabilities": capabilities }), json!({})).passes();
    rig.list(&tools());
    rig
}

fn deploy(rig: &mut Rig) -> Out {
    rig.call("deploy", json!({ "target": "staging" }))
}

pub fn chose(decision: &str) -> Value {
    json!({ "action": "accept", "content": { "decision": decision } })
}

fn answer_form(rig: &mut Rig, result: Value) -> Out {
    let form = deploy(rig).client();
    assert_eq!(form["method"], "elicitation/create");
    rig.send(Side::Client, json!({ "id": form["id"], "result": result }))
}

fn in_terminal(rig: &Rig, decision: Decision) {
    let terminal = rig.restarted().guard;
    let [call] = &terminal.held_calls(rig.now).unwrap()[..] else { panic!("not one call waits") };
    terminal.decide(call, decision, rig.now).unwrap();
}

#[test]
fn a_client_that_cannot_ask_is_refused_at_once_and_a_terminal_lets_that_call_through_once() {
    for capabilities in [json!({}), json!({ "elicitation": { "url": {} } })] {
        let mut rig = rig(capabilities);
        let refused = deploy(&mut rig);
        let id = refused.refusal()["approval"].take();
        assert!(refused.text().contains(&format!("callward approve {}", id.as_str().unwrap())));
        assert_eq!(deploy(&mut rig).refusal()["approval"], id);
        in_terminal(&rig, Decision::Once);

        assert_ne!(rig.call("deploy", json!({ "target": "production" })).refusal()["approval"], id);
        let mut stranger = rig.beside(SessionOptions {
            principal: Some("bo".into()),
            ..SessionOptions::named("files")
        });
        stranger.list(&tools());
        deploy(&mut stranger).refusal();
        deploy(&mut rig).passes();
        deploy(&mut rig).refusal();
        assert_eq!(rig.records("call")[0]["approved"]["by"], "terminal");
    }
}

#[test]
fn a_yes_expires_and_is_bound_to_every_digit() {
    let mut rig = rig(json!({}));
    let call = |rig: &mut Rig, digit| {
        rig.raw(Side::Client, format!(r#"{{"jsonrpc":"2.0","id":"a","method":"tools/call","params":{{"name":"deploy","arguments":{{"n":900719925474099200{digit}}}}}}}"#))
    };
    call(&mut rig, 1).refusal();
    in_terminal(&rig, Decision::Once);
    call(&mut rig, 2).refusal();
    rig.wait(121.0);
    call(&mut rig, 1).refusal();
    rig.wait(601.0);
    assert_eq!(rig.guard.held_calls(rig.now).unwrap(), []);
}

#[test]
fn the_form_shows_every_key_and_marks_what_it_leaves_out() {
    let (mut rig, secret) = (rig(json!({ "elicitation": {} })), token());
    let long = format!("start {} end", "x".repeat(50_000));
    let form = rig
        .call("deploy", json!({ "a": long, "deep": [{ "key": secret }], "z\n": "\u{202e}\x1b" }))
        .client();
    let message = form["params"]["message"].as_str().unwrap();
    for part in [
        "`deploy`",
        "`files`",
        "it ships",
        "a: \"start x",
        "BYTES NOT SHOWN",
        "x end\"",
        "deep[0].key: \"[REDACTED:",
        r#""z\n": "\u{202e}\u001b""#,
    ] {
        assert!(message.contains(part), "{part} is not in {message}");
    }
    assert!(message.len() < 4000 && !message.contains(&secret));
    rig.call("status", json!({})).passes();
}

#[test]
fn only_a_chosen_yes_is_a_yes() {
    let mut rig = rig(json!({ "elicitation": { "form": {} } }));
    let declined = with(chose("once"), "/action", json!("decline"));
    for result in [
        declined,
        json!({ "action": "cancel" }),
        json!({ "action": "accept", "content": {} }),
        chose("no"),
        chose(""),
    ] {
        assert_eq!(answer_form(&mut rig, result).rule(), "policy.rules[0]");
    }
    in_terminal(&rig, Decision::Once);
    deploy(&mut rig).passes();
    assert_eq!(answer_form(&mut rig, chose("once")).server()["method"], "tools/call");
    assert_eq!(rig.guard.held_calls(rig.now).unwrap(), []);
}

#[test]
fn a_yes_for_the_tool_lasts_as_long_as_the_connection() {
    let mut rig = rig(json!({ "elicitation": {} }));
    answer_form(&mut rig, chose("connection")).server();
    rig.call("deploy", json!({ "target": "other" })).passes();
    let mut next = rig.beside(SessionOptions::named("files"));
    next.list(&tools());
    deploy(&mut next).refusal();
}

#[test]
fn a_timeout_a_cancellation_or_a_terminal_takes_the_form_back() {
    let mut rig = rig(json!({ "elicitation": {} }));
    let is_taken_back = |out: &Out, form: &Value| {
        out.to_client[0].contains("notifications/cancelled")
            && out.to_client[0].contains(form["id"].as_str().unwrap())
    };
    let form = deploy(&mut rig).client();
    let timed_out = rig.wait(120.0);
    assert!(is_taken_back(&timed_out, &form) && timed_out.rule() == "policy.rules[0]");
    assert!(
        rig.send(Side::Client, json!({ "id": form["id"], "result": chose("once") }))
            .step
            .send
            .is_empty()
    );

    let form = deploy(&mut rig).client();
    let cancelled = rig.cancel_last();
    assert!(is_taken_back(&cancelled, &form) && cancelled.step.send.len() == 1);

    for (decision, calls) in [(Decision::Once, 1), (Decision::No, 0)] {
        let form = deploy(&mut rig).client();
        assert!(rig.wait(1.0).step.send.is_empty());
        in_terminal(&rig, decision);
        let out = rig.wait(1.0);
        assert!(
            is_taken_back(&out, &form) && out.to_server.len() == calls && out.step.send.len() == 2
        );
    }
    assert!(deploy(&mut rig).text().contains("said no"));
}

#[test]
fn a_server_cannot_answer_the_form() {
    let mut rig = rig(json!({ "elicitation": {} }));
    let form = deploy(&mut rig).client();
    assert!(
        rig.send(Side::Server, json!({ "id": form["id"], "result": chose("once") }))
            .step
            .send
            .is_empty()
    );
}

#[test]
fn a_host_can_ask_in_its_own_way() {
    let mut rig = rig(json!({}))
        .beside(SessionOptions { host_approves: true, ..SessionOptions::named("files") });
    rig.list(&tools());
    for (action, calls) in [("continue", 0), ("no", 0), ("fail", 0), ("once", 1)] {
        let (ask, question) = deploy(&mut rig).ask();
        assert!(
            ask.responder == Responder::Person
                && question["arguments"] == json!({ "target": "staging" })
        );
        assert_eq!(rig.resume(&ask, json!({ "action": action })).to_server.len(), calls);
    }
}

#[test]
fn the_fallback_can_allow_what_the_policy_asks_about_and_nothing_else() {
    let config =
        json!({ "policy": { "defaultAction": "approve" }, "approval": { "fallback": "allow" } });
    let mut rig = Rig::with_tools(config, &tools());
    deploy(&mut rig).passes();
    assert!(
        rig.call("deploy", json!({ "target": rig.state("pins.json") }))
            .rule()
            .starts_with("own-state")
    );
}

pub fn modern(target: &str, round: Value) -> Value {
    let mut params = json!({ "name": "deploy", "arguments": { "target": target }, "_meta": modern_meta(json!({ "elicitation": {} })) });
    params.as_object_mut().unwrap().extend(round.as_object().unwrap().clone());
    params
}

/// What a modern client adds to its call once the person has answered.
pub fn round_with(rig: &mut Rig, params: Value, answer: Value) -> Value {
    let result = rig.request("tools/call", params).client()["result"].take();
    assert_eq!(result["resultType"], "input_required");
    let (key, request) = result["inputRequests"].as_object().unwrap().iter().next().unwrap();
    assert_eq!(request["method"], "elicitation/create");
    json!({ "requestState": result["requestState"], "inputResponses": { key: answer } })
}

#[test]
fn a_modern_round_works_once_for_the_same_call_and_is_counted_once() {
    let mut rig = rig(json!({}));
    let ask = |rig: &mut Rig, answer| round_with(rig, modern("a", json!({})), answer);
    let round = ask(&mut rig, chose("once"));
    assert_eq!(
        rig.request("tools/call", modern("a", round.clone())).server()["params"],
        modern("a", json!({}))
    );
    assert_eq!(rig.request("tools/call", modern("a", round.clone())).rule(), "approval");
    let forged = with(
        round.clone(),
        "/requestState",
        json!(format!("{}0", round["requestState"].as_str().unwrap())),
    );
    assert_eq!(rig.request("tools/call", modern("a", forged)).rule(), "approval");
    let round = ask(&mut rig, chose("once"));
    assert_eq!(rig.request("tools/call", modern("b", round)).rule(), "approval");
    for _ in 0..5 {
        let round = ask(&mut rig, json!({ "action": "accept" }));
        assert_eq!(rig.request("tools/call", modern("a", round)).rule(), "policy.rules[0]");
    }
    let round = ask(&mut rig, chose("once"));
    rig.wait(121.0);
    assert_eq!(rig.request("tools/call", modern("a", round)).rule(), "approval");
}

#[test]
fn a_servers_own_rounds_keep_their_state_and_the_yes() {
    let mut rig = rig(json!({}));
    let theirs =
        json!({ "requestState": "theirs", "inputResponses": { "q": { "action": "accept" } } });
    let ours = round_with(&mut rig, modern("a", theirs.clone()), chose("once"));
    assert_eq!(
        rig.request("tools/call", modern("a", ours.clone())).server()["params"],
        modern("a", theirs)
    );
    rig.reply(json!({ "resultType": "input_required", "requestState": "next" })).passes();
    rig.request("tools/call", modern("a", json!({ "requestState": "next" }))).passes();
    assert_eq!(
        rig.reply(json!({ "resultType": "input_required", "requestState": ours["requestState"] }))
            .rule(),
        "approval"
    );
    round_with(&mut rig, modern("a", json!({ "requestState": "next" })), json!({}));
}

#[test]
fn a_no_stands_when_a_yes_to_another_call_has_ended_the_caution() {
    let mut rig = Rig::with_tools(json!({}), &tools());
    rig.fetch("status", json!({}), text_result(ATTACK));
    let [yes, no] = [("a", "once"), ("b", "no")]
        .map(|(target, said)| round_with(&mut rig, modern(target, json!({})), chose(said)));
    rig.request("tools/call", modern("a", yes)).server();
    assert_eq!(rig.request("tools/call", modern("b", no)).rule(), "approval");
}
