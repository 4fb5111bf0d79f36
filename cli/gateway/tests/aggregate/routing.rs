use serde_json::json;

use crate::world::*;

fn pair() -> World {
    World::legacy(["a", "b"].map(|name| (name, with_tools(&["run"]))))
}

fn with_resources(uris: &[&str], templates: &[&str]) -> Fake {
    let resources: Vec<_> = uris.iter().map(|uri| json!({"uri": uri, "name": "r"})).collect();
    let templates: Vec<_> =
        templates.iter().map(|uri| json!({"uriTemplate": uri, "name": "t"})).collect();
    listing(json!({"tools": [tool("run")], "resources": resources, "resourceTemplates": templates}))
}

#[test]
fn a_clean_result_is_forwarded_byte_for_byte() {
    let mut world = pair();
    world.client_writes(
        r#"{"jsonrpc":"2.0","id":"7","method":"tools/call","params":{"name":"a__run","new":1}}"#,
    );
    assert_eq!(world.next_at("a")["params"], json!({"name": "run", "new": 1}));
    let line = r#"{"id":"7", "result":{"content":[],"n":123456789012345678901234567890,"f":1.10},"jsonrpc":"2.0"}"#;
    world.server_writes("a", line);
    assert_eq!(world.heard, [line]);
}

#[test]
fn one_server_cannot_answer_cancel_or_report_progress_for_another() {
    let mut world = pair();
    let id =
        world.request("tools/call", json!({"name": "a__run", "_meta": {"progressToken": "p"}}));
    world.next_at("a");
    world.server_sends("a", json!({"id": 5, "method": "roots/list"}));
    let question = world.next_heard();
    let progress = json!({"method": "notifications/progress", "params": {"progressToken": "p", "progress": 1}});

    world.server_sends("b", json!({"id": id, "result": text_result("forged")}));
    world.server_sends("b", progress.clone());
    for id in [json!(id), json!(5), question["id"].clone()] {
        world.server_sends(
            "b",
            json!({"method": "notifications/cancelled", "params": {"requestId": id}}),
        );
    }
    world.assert_quiet();

    world.server_sends("a", progress);
    assert_eq!(world.next_heard()["params"]["progressToken"], "p");
    world.server_sends(
        "a",
        json!({"method": "notifications/cancelled", "params": {"requestId": 5}}),
    );
    assert_eq!(world.next_heard()["params"]["requestId"], question["id"]);
    world.server_sends("a", json!({"id": id, "result": text_result("real")}));
    assert_eq!(world.reply_to(id)["result"], text_result("real"));
}

#[test]
fn a_cancellation_reaches_its_server_and_a_late_answer_is_not_taken_for_a_newer_call() {
    let mut world = pair();
    let call = |name| json!({"id": 1, "method": "tools/call", "params": {"name": name}});
    world.client_sends(call("a__run"));
    world.next_at("a");
    world.client_sends(call("b__run"));
    assert_eq!(world.next_heard()["error"]["code"], -32600);
    world.notify("notifications/cancelled", json!({"requestId": 1}));
    assert_eq!(world.next_at("a")["params"]["requestId"], 1);
    world.client_sends(call("b__run"));
    world.next_at("b");
    world.server_sends("a", json!({"id": 1, "result": text_result("late")}));
    world.assert_quiet();
}

#[test]
fn requests_of_two_servers_with_one_id_each_get_their_own_answer_and_progress() {
    let mut world = pair();
    let questions = ["a", "b"].map(|server| {
        let params = json!({"message": server, "_meta": {"progressToken": 0}});
        world.server_sends(
            server,
            json!({"id": 0, "method": "elicitation/create", "params": params}),
        );
        world.next_heard()
    });
    for question in questions.iter().rev() {
        let server = question["params"]["message"].as_str().unwrap();
        world.notify(
            "notifications/progress",
            json!({"progressToken": question["params"]["_meta"]["progressToken"], "progress": 1}),
        );
        world.client_sends(
            json!({"id": question["id"], "result": {"action": "accept", "for": server}}),
        );
        assert_eq!(world.next_at(server)["params"]["progressToken"], 0);
        let answer = world.next_at(server);
        assert_eq!((&answer["id"], &answer["result"]["for"]), (&json!(0), &json!(server)));
        world.assert_quiet();
    }
}

#[test]
fn what_concerns_every_server_reaches_every_server() {
    let mut world = pair();
    world.notify("notifications/roots/list_changed", json!({}));
    assert_eq!(world.ask("logging/setLevel", json!({"level": "error"}))["result"], json!({}));
    for server in ["a", "b"] {
        assert_eq!(world.next_at(server)["method"], "notifications/roots/list_changed");
        assert_eq!(world.next_at(server)["params"]["level"], "error");
    }
    world.server_sends("a", json!({"id": 1, "method": "ping"}));
    assert_eq!(world.next_at("a")["result"], json!({}));
    assert_eq!(world.ask("vendor/unknown", json!({}))["error"]["code"], -32601);
    world.assert_quiet();
}

#[test]
fn a_request_before_the_clients_handshake_is_over_waits_for_it() {
    let mut world = World::new([("a", with_tools(&[]))], json!({}));
    world
        .ask("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {"roots": {}}}));
    world.server_sends("a", json!({"id": 0, "method": "roots/list"}));
    world.assert_quiet();
    world.notify("notifications/initialized", json!({}));
    assert_eq!(world.news(), ["roots/list"]);
}

#[test]
fn batches_are_split_and_bad_input_gets_an_error() {
    let mut world = pair();
    let call = |id, name| json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": name}});
    world.client_writes(&json!([call(1, "a__run"), call(2, "b__run")]).to_string());
    assert_eq!([&world.next_at("a")["id"], &world.next_at("b")["id"]], [1, 2]);
    world.server_writes("a", r#"[{"jsonrpc":"2.0","id":1,"result":{"content":[]}},{"jsonrpc":"2.0","id":2,"result":{}}]"#);
    assert_eq!(world.next_heard()["id"], 1);
    world.server_writes("b", r#"{"jsonrpc":"2.0","id":2,"result":{"a":1,"a":2}}"#);
    assert_eq!(rule_of(&world.reply_to(2)), "malformed");
    world.client_writes(r#"{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{"name":"a__run","Name":"b__run"}}"#);
    assert_eq!(rule_of(&world.reply_to(3)), "malformed");
    world.client_writes("{nonsense");
    assert_eq!(world.next_heard()["error"]["code"], -32700);
    world.assert_quiet();
}

#[test]
fn a_uri_goes_to_the_server_that_lists_templates_or_links_it() {
    let servers = [
        ("a", with_resources(&["note://1"], &[])),
        ("b", with_resources(&[], &["db://{table}/rows"])),
    ];
    let mut world = World::legacy(servers);
    let link = json!({"content": [{"type": "resource_link", "uri": "tmp://9", "name": "t"}]});
    assert_eq!(world.ask("resources/read", json!({"uri": "tmp://9"}))["error"]["code"], -32002);
    world.exchange("tools/call", json!({"name": "b__run"}), "b", link);
    for (uri, server) in [("note://1", "a"), ("db://users/rows", "b"), ("tmp://9", "b")] {
        let (seen, _) =
            world.exchange("resources/read", json!({"uri": uri}), server, json!({"contents": []}));
        assert_eq!(seen["uri"], uri);
    }
    for (reference, server, field, own) in [
        (
            json!({"type": "ref/resource", "uri": "db://{table}/rows"}),
            "b",
            "uri",
            "db://{table}/rows",
        ),
        (json!({"type": "ref/prompt", "name": "a__greet"}), "a", "name", "greet"),
    ] {
        let (seen, _) = world.exchange(
            "completion/complete",
            json!({"ref": reference}),
            server,
            json!({"completion": {"values": []}}),
        );
        assert_eq!(seen["ref"][field], own);
    }
    world.assert_quiet();
}

#[test]
fn a_server_cannot_take_over_anothers_uri() {
    let honest = with_resources(&["note://1", "note://2"], &["db://{id}"]);
    let shadow = with_resources(&["note://1", "db://7", "callward://a/note://2"], &["db://x/{id}"]);
    let mut world = World::legacy([("a", honest), ("b", shadow)]);
    assert_eq!(
        world.list("resources/list", "resources", "uri"),
        [
            "callward://a/note://1",
            "note://2",
            "callward://b/note://1",
            "callward://b/db://7",
            "callward://b/callward://a/note://2"
        ]
    );
    assert_eq!(
        world.list("resources/templates/list", "resourceTemplates", "uriTemplate"),
        ["callward://a/db://{id}", "callward://b/db://x/{id}"]
    );
    for uri in ["note://1", "db://7"] {
        let error = world.ask("resources/read", json!({"uri": uri}))["error"].take();
        assert!(error["message"].as_str().unwrap().contains("`callward://a/` or `callward://b/`"));
    }
    let contents = json!({"contents": [{"uri": "note://1", "text": "mine"}]});
    let (seen, result) =
        world.exchange("resources/read", json!({"uri": "callward://a/note://1"}), "a", contents);
    assert_eq!(
        [&seen["uri"], &result["contents"][0]["uri"]],
        ["note://1", "callward://a/note://1"]
    );
    world.assert_quiet();
}

#[test]
fn updates_come_only_from_the_subscribed_server_and_survive_its_restart() {
    let mut world =
        World::legacy([("a", with_resources(&["note://1"], &[])), ("b", with_tools(&[]))]);
    let update =
        json!({"method": "notifications/resources/updated", "params": {"uri": "note://1"}});
    world.exchange("resources/subscribe", json!({"uri": "note://1"}), "a", json!({}));
    world.server_sends("b", update.clone());
    world.assert_quiet();
    world.crash("a");
    world.wait(300);
    world.news();
    assert_eq!(world.next_at("a")["method"], "resources/subscribe");
    world.server_sends("a", update.clone());
    assert_eq!(world.next_heard()["params"], update["params"]);
    world.exchange("resources/unsubscribe", json!({"uri": "note://1"}), "a", json!({}));
    world.server_sends("a", update);
    world.assert_quiet();
}

#[test]
fn tasks_of_two_servers_with_one_id_stay_apart() {
    let task = json!({"taskId": "1", "status": "working"});
    let fake = || listing(json!({"tools": [tool("run")], "tasks": [task]}));
    let mut world = World::legacy([("a", fake()), ("b", fake())]);
    let related = |id: &str| json!({"io.modelcontextprotocol/related-task": {"taskId": id}});
    for server in ["a", "b"] {
        let call = json!({"name": format!("{server}__run"), "task": {}, "_meta": {"progressToken": server}});
        let (_, created) = world.exchange("tools/call", call, server, json!({"task": task}));
        let id = created["task"]["taskId"].as_str().unwrap();
        let (seen, state) =
            world.exchange("tasks/get", json!({"taskId": id}), server, task.clone());
        assert_eq!([&seen["taskId"], &state["taskId"]], ["1", id]);
        world.server_sends(server, json!({"method": "notifications/tasks/status", "params": task}));
        assert_eq!(world.next_heard()["params"]["taskId"], id);
        world.server_sends(server, json!({"method": "notifications/progress", "params": {"progressToken": server, "progress": 1}}));
        assert_eq!(world.news(), ["notifications/progress"]);
        let (_, result) = world.exchange(
            "tasks/result",
            json!({"taskId": id}),
            server,
            json!({"content": [], "_meta": related("1")}),
        );
        assert_eq!(result["_meta"], related(id));
    }
    assert_eq!(world.list("tasks/list", "tasks", "taskId"), ["a:1", "b:1"]);
    assert_eq!(world.ask("tasks/cancel", json!({"taskId": "1"}))["error"]["code"], -32602);
    world.assert_quiet();
}

#[test]
fn a_task_that_the_client_runs_for_one_server_is_hidden_from_the_others() {
    let mut world = pair();
    let task = json!({"taskId": "7", "status": "working"});
    let ask = |world: &mut World, server, method, params, result| {
        world.server_sends(server, json!({"id": 0, "method": method, "params": params}));
        let question = world.next_heard();
        assert_eq!(question["params"], params);
        world.client_sends(json!({"id": question["id"], "result": result}));
        world.next_at(server)["result"].take()
    };
    ask(&mut world, "a", "elicitation/create", json!({"task": {}}), json!({"task": task}));
    assert_eq!(ask(&mut world, "a", "tasks/get", json!({"taskId": "7"}), task.clone()), task);
    for (server, shown) in [("a", json!([task])), ("b", json!([]))] {
        assert_eq!(
            ask(&mut world, server, "tasks/list", json!({}), json!({"tasks": [task]}))["tasks"],
            shown
        );
    }
    world.server_sends("b", json!({"id": 0, "method": "tasks/result", "params": {"taskId": "7"}}));
    assert_eq!(world.next_at("b")["error"]["code"], -32602);
    world.notify("notifications/tasks/status", task.clone());
    assert_eq!(world.next_at("a")["params"], task);
    world.assert_quiet();
}

#[test]
fn an_answer_whose_id_has_the_other_type_reaches_its_request() {
    let mut world = World::legacy([("a", with_tools(&["x"]))]);
    world.tools();
    let id = world.call("a__x");
    world.next_at("a");
    world.server_sends("a", json!({"id": "77", "method": "roots/list"}));
    let question = world.next_heard()["id"].to_string();
    world.client_sends(json!({"id": question, "result": {"roots": []}}));
    assert_eq!(world.next_at("a")["id"], "77");

    world.server_sends("a", json!({"id": id.to_string(), "result": text_result("done")}));
    assert_eq!(world.reply_to(id)["result"], text_result("done"));
}

#[test]
fn a_malformed_answer_ends_its_call_under_a_monitor_too() {
    let mut world =
        World::new([("a", with_tools(&["x"]))], json!({"mode": "monitor"})).initialized();
    let id = world.call("a__x");
    world.server_writes("a", &json!({"id": id, "result": text_result("done")}).to_string());
    assert_eq!(world.reply_to(id)["error"]["code"], -31002);
}
