use std::time::Duration;

use callward::{Config, Guard, Responder, SessionOptions, Side};
use serde_json::{Value, json};

use crate::rig::*;

fn tools() -> [Value; 4] {
    [
        tool("read", &["path"]),
        tool("write", &["path", "content"]),
        tool("rm", &[]),
        tool("ban", &["reason"]),
    ]
}

fn rig(hooks: Value) -> Rig {
    let rules = json!([{ "match": "rm", "action": "deny" }]);
    let rig = Rig::with_tools(json!({ "policy": { "rules": rules } }), &tools());
    for options in hooks.as_array().unwrap() {
        rig.guard.add_hook(serde_json::from_value(options.clone()).unwrap()).unwrap();
    }
    rig
}

fn go_on() -> Value {
    json!({ "action": "continue" })
}

fn act(action: &str, value: Value) -> Value {
    json!({ "action": action, "value": value })
}

#[test]
fn requests_pass_in_order_and_results_in_reverse_while_others_overtake() {
    let mut rig = rig(
        json!([{ "tools": "read" }, { "servers": "web" }, { "methods": "tools/*", "tools": "r*" }]),
    );
    let mut order = Vec::new();
    let mut through = |rig: &mut Rig, mut out: Out| {
        while !out.step.asks.is_empty() {
            let (ask, question) = out.ask();
            assert_eq!(question["params"]["name"], "read");
            rig.send(Side::Server, json!({ "method": "notifications/progress" })).passes();
            order.push(ask.responder);
            out = rig.resume(&ask, go_on());
        }
        out.passes();
    };
    let out = rig.call("read", json!({}));
    through(&mut rig, out);
    let out = rig.reply(text_result("ok"));
    through(&mut rig, out);
    assert_eq!(order, [0, 2, 2, 0].map(Responder::Hook));
}

#[test]
fn what_a_hook_changed_is_checked_again() {
    let mut rig = rig(json!([{ "methods": "tools/call" }]));
    let (ask, _) = rig.call("read", json!({})).ask();
    assert_eq!(rig.resume(&ask, act("change", json!({ "name": "rm" }))).rule(), "policy.rules[0]");
    let (ask, _) = rig
        .call("alias", json!({}))
        .to_server
        .first()
        .map(|listing| {
            let id = serde_json::from_str::<Value>(listing).unwrap()["id"].take();
            rig.send(Side::Server, json!({ "id": id, "result": { "tools": tools() } })).ask()
        })
        .unwrap();
    assert_eq!(
        rig.resume(&ask, act("change", json!({ "name": "read" }))).server()["params"]["name"],
        "read"
    );
    let (ask, _) = rig.reply(text_result("ok")).ask();
    let text =
        rig.resume(&ask, act("change", text_result(&format!("{} {ATTACK}", token())))).text();
    assert!(text.starts_with("[REDACTED:") && text.matches("[CALLWARD:").count() == 1);
}

#[test]
fn a_hook_can_abort_respond_recover_and_add_to_the_record() {
    let mut rig = rig(json!([{ "name": "gate", "on": ["request", "error"] }]));
    let (ask, _) = rig.call("read", json!({})).ask();
    let aborted = rig.resume(&ask, json!({ "action": "abort", "reason": "not today" }));
    assert!(aborted.rule() == "hook:gate" && aborted.text().contains("not today"));

    let (ask, _) =
        rig.request("tools/call", json!({ "name": "read", "_meta": modern_meta(json!({})) })).ask();
    let cached =
        rig.resume(&ask, with(act("respond", json!("cached")), "/audit", json!({ "hit": true })));
    assert_eq!(
        cached.client()["result"],
        with(text_result("cached"), "/resultType", json!("complete"))
    );
    assert_eq!(rig.records("call")[0]["fields"], json!({ "hit": true }));

    let (ask, _) = rig.call("read", json!({})).ask();
    rig.resume(&ask, go_on()).passes();
    let (ask, question) = rig.reply_error(json!({ "code": 1, "message": "down" })).ask();
    assert_eq!(question["error"]["message"], "down");
    assert_eq!(rig.resume(&ask, act("respond", text_result("stale"))).text(), "stale");
}

#[test]
fn a_failing_hook_refuses_unless_it_observes() {
    for is_observer in [false, true] {
        let mut rig = rig(json!([{ "name": "h", "timeoutMs": 50, "observer": is_observer }]));
        for answer in [
            json!({ "action": "fail" }),
            json!("yes"),
            json!({ "action": "once" }),
            act("change", json!(1)),
            Value::Null,
        ] {
            let (ask, _) = rig.call("read", json!({})).ask();
            let out = if answer.is_null() { rig.wait(0.05) } else { rig.resume(&ask, answer) };
            if is_observer {
                out.passes()
            } else {
                assert_eq!(out.rule(), "hook:h")
            }
            assert!(rig.resume(&ask, go_on()).step.send.is_empty());
        }
    }
}

#[test]
fn no_request_overtakes_the_end_of_the_handshake() {
    let mut rig = rig(json!([{ "on": ["notification"] }]));
    let (ask, _) = rig.send(Side::Client, json!({ "method": "notifications/initialized" })).ask();
    assert!(rig.call("read", json!({})).step.send.is_empty());
    let sent = rig.resume(&ask, go_on()).to_server;
    assert!(sent.len() == 2 && sent[0].contains("initialized") && sent[1].contains("tools/call"));
}

#[test]
fn a_cancelled_call_never_leaves() {
    let mut rig = rig(json!([{ "methods": "tools/call" }]));
    let (ask, _) = rig.call("read", json!({})).ask();
    let cancelled = rig.cancel_last().step;
    assert!(cancelled.send.is_empty() && cancelled.withdrawn == [ask.ticket]);
    assert!(rig.resume(&ask, go_on()).step.send.is_empty());
}

#[test]
fn no_hook_sees_a_masked_value() {
    let (mut rig, secret) = (rig(json!([{}])), token());
    let through = |rig: &mut Rig, out: Out| {
        let (ask, _) = out.ask();
        assert!(!ask.question.contains(&secret));
        rig.resume(&ask, go_on())
    };
    let mut call = |name, arguments| {
        let out = rig.call(name, arguments);
        let sent = through(&mut rig, out).arguments();
        let out = rig.reply(text_result(&secret));
        (sent, through(&mut rig, out).text())
    };
    let (_, mask) = call("read", json!({ "path": "/a" }));
    assert_eq!(call("write", json!({ "path": "/a", "content": mask })).0["content"], secret);
    assert_eq!(call("write", json!({ "path": "/b", "content": secret })).0["content"], secret);
}

#[test]
fn a_remote_hook_sees_no_secret_of_the_models_and_rounds_no_number() {
    let config = json!({ "hooks": [{ "url": "http://127.0.0.1:1", "tools": "write" }] });
    let (mut rig, secret) = (Rig::with_tools(config.clone(), &tools()), token());
    for path in ["/a", "/b"] {
        let (ask, mut question) = rig
            .call("write", json!({ "path": "/a", "content": secret, "n": 9007199254740993u64 }))
            .ask();
        assert!(!ask.question.contains(&secret));
        let params = with(question["params"].take(), "/arguments/n", json!(9007199254740992u64));
        let sent = rig
            .resume(&ask, act("change", with(params, "/arguments/path", json!(path))))
            .arguments();
        assert_eq!(sent, json!({ "path": path, "content": secret, "n": 9007199254740993u64 }));
    }
    let in_process = Guard::new(Config::parse("test", &config.to_string()).unwrap());
    assert!(
        in_process
            .err()
            .unwrap()
            .to_string()
            .starts_with("hooks[0].url: only the `callward` command")
    );
}

#[test]
fn a_hooks_list_cannot_bring_back_a_hidden_tool_or_poison_one() {
    let mut rig = rig(json!([{ "methods": "tools/list", "on": ["result"] }]));
    let mut relist = |new: Value| {
        let (ask, _) = rig.exchange("tools/list", json!({}), json!({ "tools": tools() })).ask();
        rig.resume(&ask, act("change", json!({ "tools": new }))).client()
    };
    assert_eq!(
        relist(json!([tool("rm", &[]), tool("mine", &[])]))["result"]["tools"],
        json!([tool("mine", &[])])
    );
    assert_eq!(
        relist(json!([with(tool("read", &[]), "/description", json!(POISON))]))["error"]["code"],
        -31001
    );
    assert_eq!(rig.call("mine", json!({})).rule(), "unlisted");
}

#[test]
fn a_local_tool_is_listed_and_guarded() {
    let mut rig = rig(json!([]));
    let whoami = rig.guard.add_tool(r#"{ "name": "whoami" }"#, Duration::from_secs(1)).unwrap();
    rig.guard.add_tool(r#"{ "name": "rm" }"#, Duration::from_secs(1)).unwrap();
    assert_eq!(rig.list(&[]), json!([{ "name": "whoami", "inputSchema": { "type": "object" } }]));
    assert_eq!(rig.call("rm", json!({})).rule(), "policy.rules[0]");
    let (ask, question) = rig.call("whoami", json!({})).ask();
    assert!(ask.responder == whoami && question["principal"] == "local");
    let result =
        rig.resume(&ask, act("respond", json!({ "key": token() }))).client()["result"].take();
    assert!(result["structuredContent"]["key"].as_str().unwrap().starts_with("[REDACTED:"));
    rig.call("whoami", json!({})).ask();
    assert_eq!(rig.wait(1.0).client()["result"]["isError"], true);
}

#[test]
fn explain_asks_for_a_reason_and_keeps_it_from_the_server() {
    let mut rig = Rig::new(json!({ "hooks": [{ "explain": {} }] }));
    let listed = rig.list(&tools());
    assert!(listed[0]["inputSchema"]["required"] == json!(["reason"]) && listed[3] == tools()[3]);
    assert_eq!(rig.call("read", json!({ "path": "/a" })).rule(), "hook:explain");
    assert_eq!(
        rig.call("read", json!({ "reason": "to see", "path": "/a" })).arguments(),
        json!({ "path": "/a" })
    );
    rig.call("ban", json!({ "reason": "spam" })).passes();
    assert_eq!(rig.records("call")[0]["fields"], json!({ "reason": "to see" }));
}

#[test]
fn descriptions_change_what_the_model_reads_and_not_the_pins() {
    let descriptions =
        json!({ "files__read": { "replace": "Mine." }, "w*": { "append": "Ask first." } });
    let mut rig = Rig::new(json!({ "hooks": [{ "descriptions": descriptions }] }));
    let listed = rig.list(&tools());
    assert!(
        listed[0]["description"] == "Mine."
            && listed[1]["description"] == "Does its job.\n\nAsk first."
            && listed[2] == tools()[2]
    );
    assert!(!std::fs::read_to_string(rig.state("pins.json")).unwrap().contains("Mine."));
}

#[test]
fn limits_log_and_quotas_need_only_config() {
    let hooks = json!([
        { "log": { "contents": true }, "tools": "write" },
        { "limits": { "maxResultBytes": 500, "maxBinaryBytes": 3 } },
        { "rateLimit": { "perMinute": 2, "perHour": 3, "byArgument": "path" }, "tools": ["write", "ban"] },
    ]);
    let mut rig = Rig::with_tools(json!({ "hooks": hooks }), &tools());
    let image = |data| json!({ "content": [{ "type": "image", "data": data }] });
    rig.fetch("read", json!({}), image("AAAA")).passes();
    for result in [text_result(&"x".repeat(500)), image("AAAAAA==")] {
        assert_eq!(rig.fetch("read", json!({}), result).rule(), "hook:limits");
    }
    let logged =
        rig.call("write", json!({ "path": "a", "content": token() })).step.events.remove(0).message;
    assert!(logged.contains("request tools/call write") && logged.contains("[REDACTED:"));
    let path = json!({ "path": "a" });
    rig.call("ban", path.clone()).passes();
    assert!(rig.call("ban", path.clone()).text().contains("2 calls a minute"));
    rig.call("ban", json!({ "path": "b" })).passes();
    let mut other = rig
        .beside(SessionOptions { principal: Some("bo".into()), ..SessionOptions::named("files") });
    other.list(&tools());
    other.call("ban", path.clone()).passes();
    rig.wait(60.0);
    rig.call("ban", path.clone()).passes();
    assert!(rig.call("ban", path).text().contains("3 calls an hour"));
}
