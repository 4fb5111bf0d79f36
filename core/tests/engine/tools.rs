//! Tools that are not MCP's pass the same pipeline.

use callward::config::Hook;
use callward::{Decision, Refused, Reply, Responder, SessionOptions, ToolAction, ToolStep, Tools};
use serde_json::{Value, json};

use crate::rig::*;

fn tools(rig: &Rig, host_approves: bool) -> Tools {
    let tools =
        rig.guard.tools(SessionOptions { host_approves, ..SessionOptions::named("app") }).unwrap();
    for definition in [tool("read", &["path"]), tool("write", &["path", "content"])] {
        tools.declare(&definition.to_string()).unwrap();
    }
    tools
}

#[track_caller]
fn refusal(step: ToolStep) -> Refused {
    let ToolAction::Refuse(refused) = step.action else { panic!("{step:?}") };
    refused
}

#[track_caller]
fn returned(step: ToolStep) -> Value {
    let ToolAction::Return { value: Some(value), .. } = step.action else { panic!("{step:?}") };
    serde_json::from_str(&value).unwrap()
}

#[test]
fn any_value_is_masked_in_its_own_shape_and_written_back() {
    let (rig, secret) = (Rig::new(json!({})), token());
    let (tools, text) = (tools(&rig, false), format!("KEY={secret}\n"));
    for (value, pointer) in
        [(json!(text), ""), (json!({ "text": text }), "/text"), (json!([1, text]), "/1")]
    {
        let (mut call, _) = tools.start("read", r#"{"path":"/a/.env"}"#, rig.now);
        let masked = returned(call.finish(&value.to_string(), rig.now));
        let masked = masked.pointer(pointer).unwrap().as_str().unwrap();
        assert!(masked.starts_with("KEY=[REDACTED:github-token:"), "{masked}");

        let write = json!({ "path": "/a/.env", "content": masked }).to_string();
        let step = tools.start("write", &write, rig.now).1;
        let ToolAction::Run { arguments: Some(arguments) } = step.action else {
            panic!("{step:?}")
        };
        assert_eq!(serde_json::from_str::<Value>(&arguments).unwrap()["content"], text);
    }
    let error =
        returned(tools.ran("read", "{}", rig.now).fail(&format!("bad key {secret}"), rig.now));
    assert!(!error.to_string().contains(&secret) && !rig.audit().contains(&secret));
}

#[test]
fn an_injection_through_mcp_makes_a_function_need_a_yes_which_can_come_later() {
    let mut rig = Rig::with_tools(json!({}), &[tool("fetch", &[])]);
    rig.fetch("fetch", json!({}), text_result(ATTACK));
    let tools = tools(&rig, true);
    let (mut call, step) = tools.start("send_email", "{}", rig.now);
    assert!(
        matches!(step.action, ToolAction::Ask { ask, .. } if ask.responder == Responder::Person)
    );
    let refused = refusal(call.resume(Reply::Fail("later".into()), rig.now));
    assert_eq!(refused.rule, "flow.afterInjection");
    assert_eq!(refusal(call.finish("1", rig.now)).rule, "malformed");

    let held = rig.guard.held_call(&refused.approval.unwrap(), rig.now).unwrap().unwrap();
    rig.guard.decide(&held, Decision::Once, rig.now).unwrap();
    assert!(matches!(tools.start("send_email", "{}", rig.now).1.action, ToolAction::Run { .. }));
}

#[test]
fn a_hook_can_answer_or_change_a_call_and_the_policy_sees_its_change() {
    let rules = json!([{ "match": "app__read", "arguments": { "path": { "regex": "^no$" } }, "action": "deny" }]);
    let rig = Rig::new(json!({ "policy": { "rules": rules } }));
    rig.guard.add_hook(Hook::parse("hook", r#"{"on": ["request"]}"#).unwrap()).unwrap();
    let tools = tools(&rig, false);
    let hooked =
        |reply: Reply| tools.start("read", r#"{"path":"a"}"#, rig.now).0.resume(reply, rig.now);
    assert_eq!(returned(hooked(Reply::Respond(r#"{"cached":1}"#.into()))), json!({ "cached": 1 }));
    let change = |name: &str, path: &str| {
        Reply::Change(json!({ "name": name, "arguments": { "path": path } }).to_string())
    };
    assert_eq!(refusal(hooked(change("read", "no"))).rule, "policy.rules[0]");
    assert_eq!(refusal(hooked(change("other", "a"))).rule, "unlisted");
    assert_eq!(refusal(tools.start("read", "[1", rig.now).1).rule, "malformed");
}

#[test]
fn a_monitor_records_and_changes_nothing() {
    let rig = Rig::new(json!({ "mode": "monitor", "policy": { "defaultAction": "deny" } }));
    let (mut call, step) = tools(&rig, false).start("read", "{}", rig.now);
    assert!(matches!(step.action, ToolAction::Run { arguments: None }));
    assert!(matches!(
        call.finish(&json!(token()).to_string(), rig.now).action,
        ToolAction::Return { value: None, .. }
    ));
    assert_eq!((rig.records("refused").len(), rig.records("result").len()), (1, 1));
}
