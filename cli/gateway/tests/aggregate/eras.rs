use serde_json::{Value, json};

use crate::world::*;

fn mixed() -> [(&'static str, Fake); 2] {
    let fake = |name: &str, is_modern| {
        let resources = [json!({"uri": format!("{name}://1"), "name": "r"})];
        Fake {
            is_modern,
            ..listing(
                json!({"tools": [tool("run")], "prompts": [{"name": "p"}], "resources": resources}),
            )
        }
    };
    [("old", fake("old", false)), ("new", fake("new", true))]
}

/// Both, with the gateway's own subscription to the modern server taken out of its inbox.
fn both_clients() -> [World; 2] {
    [World::legacy(mixed()), World::modern(mixed())].map(|mut world| {
        assert_eq!(world.next_at("new")["method"], "subscriptions/listen");
        world
    })
}

fn repeat(world: &mut World, asked: &Value, answer: Value) -> u64 {
    let result = &asked["result"];
    assert_eq!(result["resultType"], "input_required");
    let params = json!({"name": "old__run", "requestState": result["requestState"], "inputResponses": {"input": answer}, "_meta": {"progressToken": "second"}});
    world.request("tools/call", params)
}

#[test]
fn either_client_uses_tools_prompts_and_resources_of_either_server() {
    for mut world in both_clients() {
        assert_eq!(world.tools(), ["old__run", "new__run"]);
        for server in ["old", "new"] {
            for (method, params, mut result) in [
                (
                    "tools/call",
                    json!({"name": format!("{server}__run"), "_meta": {"trace": 1}}),
                    text_result("ok"),
                ),
                ("prompts/get", json!({"name": format!("{server}__p")}), json!({"messages": []})),
                (
                    "resources/read",
                    json!({"uri": format!("{server}://1")}),
                    json!({"contents": []}),
                ),
            ] {
                if server == "new" {
                    (result["resultType"], result["ttlMs"]) = ("complete".into(), 0.into());
                }
                let (seen, result) = world.exchange(method, params.clone(), server, result);
                assert_eq!(seen["_meta"].get(VERSION).is_some(), server == "new");
                assert_eq!(seen["_meta"]["trace"], params["_meta"]["trace"]);
                assert!(!world.is_modern || result["resultType"] == "complete");
                assert!(!world.is_modern || method != "resources/read" || result["ttlMs"] == 0);
            }
        }
        world.assert_quiet();
    }
}

#[test]
fn either_client_hears_changes_of_either_server() {
    for mut world in both_clients() {
        let mut tag = Value::Null;
        if world.is_modern {
            let filter =
                json!({"toolsListChanged": true, "resourceSubscriptions": ["old://1", "new://1"]});
            tag = world.request("subscriptions/listen", json!({"notifications": filter})).into();
            assert_eq!(
                world.next_heard()["params"],
                json!({"_meta": {SUBSCRIPTION: tag}, "notifications": filter})
            );
            assert_eq!(world.next_at("old")["params"], json!({"uri": "old://1"}));
        } else {
            world.exchange("resources/subscribe", json!({"uri": "old://1"}), "old", json!({}));
            assert_eq!(
                world.ask("resources/subscribe", json!({"uri": "new://1"}))["result"],
                json!({})
            );
        }
        let listen = world.next_at("new");
        assert_eq!(listen["params"]["notifications"]["resourceSubscriptions"], json!(["new://1"]));
        assert_eq!(world.next_at("new")["method"], "notifications/cancelled");
        for (server, meta) in [("old", json!({})), ("new", json!({SUBSCRIPTION: listen["id"]}))] {
            for method in ["notifications/resources/updated", "notifications/tools/list_changed"] {
                world.server_sends(server, json!({"method": method, "params": {"uri": format!("{server}://1"), "_meta": meta}}));
                let heard = world.next_heard();
                assert_eq!(
                    (&heard["method"], &heard["params"]["_meta"][SUBSCRIPTION]),
                    (&json!(method), &tag)
                );
            }
        }
        if world.is_modern {
            world.server_sends("old", json!({"method": "notifications/prompts/list_changed"}));
            world.assert_quiet();
            world.notify("notifications/cancelled", json!({"requestId": tag}));
            assert_eq!(world.next_at("old")["method"], "resources/unsubscribe");
        }
    }
}

#[test]
fn a_legacy_client_gets_a_clear_error_for_what_only_the_modern_era_has() {
    let [mut world, _] = both_clients();
    let id = world.call("new__run");
    world.server_sends(
        "new",
        json!({"id": id, "result": {"resultType": "input_required", "requestState": "s"}}),
    );
    assert!(world.reply_to(id)["error"]["message"].as_str().unwrap().contains("cannot translate"));
    let id = world.call("new__run");
    world.server_sends("new", json!({"id": id, "result": {"resultType": "complete", "content": [], "structuredContent": [1]}}));
    assert!(world.reply_to(id)["result"].get("structuredContent").is_none());
}

#[test]
fn a_legacy_servers_questions_reach_a_modern_client_as_rounds_of_one_call() {
    let [_, mut world] = both_clients();
    let first = world
        .request("tools/call", json!({"name": "old__run", "_meta": {"progressToken": "first"}}));
    world.next_at("old");
    let mut open = first;
    for (id, method) in [(1, "elicitation/create"), (2, "sampling/createMessage")] {
        world.server_sends(
            "old",
            json!({"id": id, "method": method, "params": {"message": "Which?"}}),
        );
        let asked = world.reply_to(open);
        assert_eq!(
            asked["result"]["inputRequests"]["input"],
            json!({"method": method, "params": {"message": "Which?"}})
        );
        open = repeat(&mut world, &asked, json!({"choice": id}));
        assert_eq!(
            world.next_at("old"),
            json!({"jsonrpc": "2.0", "id": id, "result": {"choice": id}})
        );
        // The same round again must not run the call a second time.
        let again = repeat(&mut world, &asked, json!({}));
        assert_eq!(world.reply_to(again)["error"]["code"], -32602);
    }
    world.server_sends("old", json!({"method": "notifications/progress", "params": {"progressToken": "first", "progress": 1}}));
    assert_eq!(world.next_heard()["params"]["progressToken"], "second");
    world.server_sends("old", json!({"id": first, "result": text_result("done")}));
    assert_eq!(world.reply_to(open)["result"]["content"][0]["text"], "done");

    world.server_sends("old", json!({"id": 3, "method": "elicitation/create", "params": {}}));
    assert!(world.next_at("old")["error"]["message"].as_str().unwrap().contains("only while"));
    world.assert_quiet();
}

#[test]
fn a_round_can_be_cancelled_outlived_by_its_call_or_abandoned() {
    let [_, mut world] = both_clients();
    let ask = |world: &mut World| {
        let id = world.call("old__run");
        world.next_at("old");
        world.server_sends("old", json!({"id": id, "method": "elicitation/create", "params": {}}));
        (id, world.reply_to(id))
    };
    let (first, asked) = ask(&mut world);
    let second = repeat(&mut world, &asked, json!({}));
    world.next_at("old");
    world.notify("notifications/cancelled", json!({"requestId": second}));
    assert_eq!(world.next_at("old")["params"]["requestId"], first);

    let (first, asked) = ask(&mut world);
    world.server_sends(
        "old",
        json!({"method": "notifications/cancelled", "params": {"requestId": first}}),
    );
    world.server_sends("old", json!({"id": first, "result": text_result("gave up")}));
    let second = repeat(&mut world, &asked, json!({}));
    assert_eq!(world.reply_to(second)["result"]["content"][0]["text"], "gave up");
    world.assert_quiet();

    let (first, _) = ask(&mut world);
    world.wait(601_000);
    assert!(world.next_at("old").get("error").is_some());
    assert_eq!(world.next_at("old")["params"]["requestId"], first);
    world.assert_quiet();
}

#[test]
fn roots_reach_a_legacy_server_before_a_modern_clients_first_call() {
    for has_lapsed in [false, true] {
        let [_, mut world] = both_clients();
        let roots = json!({"roots": [{"uri": "file:///project"}]});
        world.server_sends("old", json!({"id": 0, "method": "roots/list"}));
        if has_lapsed {
            world.server_sends(
                "old",
                json!({"method": "notifications/cancelled", "params": {"requestId": 0}}),
            );
        }
        let asked = [(); 2].map(|()| world.ask("tools/call", json!({"name": "old__run"})));
        world.assert_quiet();
        repeat(&mut world, &asked[0], roots.clone());
        if has_lapsed {
            assert_eq!(world.next_at("old")["method"], "notifications/roots/list_changed");
            world.server_sends("old", json!({"id": 1, "method": "roots/list"}));
            world.servers["old"].inbox.swap(0, 1);
        }
        assert_eq!(world.next_at("old")["result"], roots);
        repeat(&mut world, &asked[1], roots.clone());
        for _ in 0..2 {
            assert_eq!(
                world.next_at("old")["params"],
                json!({"name": "run", "_meta": {"progressToken": "second"}})
            );
        }
        world.assert_quiet();
    }
}

#[test]
fn a_server_that_ignores_or_dies_of_the_modern_probe_still_joins() {
    let deaf = || Fake { ignores: vec!["server/discover"], ..with_tools(&["run"]) };
    let mut world = World::modern([("silent", deaf()), ("fragile", deaf())]);
    world.crash("fragile");
    world.wait(300);
    assert_eq!(world.tools(), ["fragile__run"]);
    world.wait(5000);
    assert_eq!(world.tools(), ["silent__run", "fragile__run"]);
}

#[test]
fn a_client_that_probes_and_then_shakes_hands_is_served_as_legacy() {
    let mut world = World::modern([("a", with_tools(&["run"]))]);
    world.client_sends(
        json!({"id": 1, "method": "tools/list", "params": {"_meta": {VERSION: "2099-01-01"}}}),
    );
    assert_eq!(world.reply_to(1)["error"]["data"]["supported"][0], MODERN);
    world.is_modern = false;
    assert_eq!(world.initialize()["result"]["protocolVersion"], "2025-11-25");
    let (_, result) =
        world.exchange("tools/call", json!({"name": "a__run"}), "a", text_result("ok"));
    assert_eq!(result, text_result("ok"));
}

#[test]
fn a_subscription_that_a_modern_server_ends_is_opened_again() {
    let mut world = World::legacy(mixed());
    let listen = world.next_at("new");
    world.server_sends("new", json!({"id": listen["id"], "result": {"resultType": "complete"}}));
    world.assert_quiet();
    world.tools();
    assert_eq!(world.next_at("new")["params"], listen["params"]);
}

#[test]
fn either_client_approves_a_call_to_either_server() {
    let yes = json!({"action": "accept", "content": {"decision": "once"}});
    for mut world in both_clients() {
        world.reconfigure(json!({"policy": {"defaultAction": "approve"}}));
        world.news();
        for server in ["old", "new"] {
            let name = format!("{server}__run");
            let mut id = world.call(&name);
            let asked = world.next_heard();
            world.assert_quiet();
            if let Some(requests) = asked["result"]["inputRequests"].as_object() {
                let answers = json!({requests.keys().next().unwrap(): yes});
                let state = &asked["result"]["requestState"];
                id = world.request(
                    "tools/call",
                    json!({"name": name, "requestState": state, "inputResponses": answers}),
                );
            } else {
                assert_eq!(asked["method"], "elicitation/create");
                world.client_sends(json!({"id": asked["id"], "result": yes}));
            }
            let seen = world.next_at(server);
            assert_eq!((&seen["id"], seen["params"].get("requestState")), (&json!(id), None));
            world.server_sends(server, json!({"id": id, "result": text_result("ok")}));
            assert_eq!(world.reply_to(id)["result"]["content"][0]["text"], "ok");
        }
    }
}

#[test]
fn a_round_whose_first_call_was_cancelled_is_still_answered() {
    let [_, mut world] = both_clients();
    let first = world.call("old__run");
    world.server_sends("old", json!({"id": 1, "method": "elicitation/create", "params": {}}));
    let asked = world.reply_to(first);
    world.notify("notifications/cancelled", json!({"requestId": first}));
    let second = repeat(&mut world, &asked, json!({}));
    assert_eq!(world.reply_to(second)["error"]["code"], -32602);
}

#[test]
fn a_server_hears_that_the_answer_to_its_question_is_unreadable() {
    let [mut world, _] = both_clients();
    world.server_sends("old", json!({"id": "q", "method": "roots/list"}));
    let id = world.next_heard()["id"].take();
    world.client_writes(&format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"a":1,"a":2}}}}"#));
    let told = world.next_at("old");
    assert!(told["id"] == "q" && told["error"]["code"] == -31002, "{told}");
}
