use serde_json::json;

use crate::world::*;

const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

#[test]
fn a_server_that_hangs_at_start_delays_the_rest_once_and_joins_later() {
    let slow = Fake { ignores: vec!["initialize"], ..with_tools(&["run"]) };
    let mut world = World::legacy([("slow", slow), ("quick", with_tools(&["run"]))]);
    let greeted = world.now;
    assert_eq!(world.tools(), ["quick__run"]);
    assert_eq!(world.status()["servers"][0]["state"], "starting");
    assert_eq!(world.now, greeted);

    let (early_call, greeting) = (world.call("slow__run"), world.next_at("slow"));
    world.wait(10_000);
    world.server_sends("slow", json!({"id": greeting["id"], "result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}}));
    assert_eq!(world.news(), [TOOLS_CHANGED]);
    assert_eq!(world.next_at("slow")["id"], early_call);
    assert_eq!(world.tools(), ["slow__run", "quick__run"]);
}

#[test]
fn a_list_that_hangs_is_waited_for_once_and_announced_when_it_comes() {
    let slow = Fake { ignores: vec!["tools/list"], ..Fake::default() };
    let mut world = World::legacy([("slow", slow), ("quick", with_tools(&["run"]))]);
    assert_eq!(world.tools(), ["quick__run"]);
    let answered = world.now;
    assert_eq!(
        world.status()["servers"][0]["problems"],
        json!(["its list of tools has not come yet"])
    );
    assert_eq!((world.tools().len(), world.now), (1, answered));
    for is_news in [true, false] {
        let request = world.next_at("slow");
        world
            .server_sends("slow", json!({"id": request["id"], "result": {"tools": [tool("run")]}}));
        assert_eq!(world.news() == [TOOLS_CHANGED], is_news);
        assert_eq!(world.tools(), ["slow__run", "quick__run"]);
    }
}

#[test]
fn a_crash_fails_open_calls_and_never_sends_them_again() {
    let mut world = World::legacy(["a", "b"].map(|name| (name, with_tools(&["run"]))));
    let (lost, unharmed) = (world.call("a__run"), world.call("b__run"));
    _ = (world.next_at("a"), world.next_at("b"));
    world.server_sends("a", json!({"id": 0, "method": "roots/list"}));
    let question = world.next_heard();
    world.crash("a");
    assert_eq!(rule_of(&world.next_at("a")), "closed");
    assert_eq!(rule_of(&world.reply_to(lost)), "closed");
    assert_eq!(world.next_heard()["params"]["requestId"], question["id"]);

    let next = world.call("a__run");
    world.wait(300);
    assert_eq!(world.next_at("a")["id"], next);
    assert!(world.news().contains(&TOOLS_CHANGED.into()));
    world.client_sends(json!({"id": question["id"], "result": {"roots": []}}));
    world.assert_quiet();
    world.server_sends("b", json!({"id": unharmed, "result": text_result("ok")}));
    assert_eq!(world.reply_to(unharmed)["result"], text_result("ok"));
    assert_eq!(world.status()["servers"][0]["restarts"], 1);
}

#[test]
fn restarts_back_off_and_a_steady_run_resets_them() {
    let mut world = World::legacy([("a", with_tools(&["run"]))]);
    let back_off = |world: &mut World| {
        world.crash("a");
        let pause = world.status()["servers"][0]["retryInMs"].as_u64().unwrap();
        world.wait(pause - 1);
        assert!(world.servers["a"].connection.is_none());
        world.wait(1);
        pause
    };
    let pauses: Vec<_> = (0..10).map(|_| back_off(&mut world)).collect();
    assert_eq!(pauses, [250, 500, 1000, 2000, 4000, 8000, 16_000, 32_000, 60_000, 60_000]);

    assert_eq!(world.tools(), ["a__run"]);
    world.crash("a");
    assert!(world.tools().is_empty());
    assert_eq!(rule_of(&world.ask("tools/call", json!({"name": "a__run"}))), "server-down");
    world.wait(120_000);
    assert_eq!(back_off(&mut world), 250);
}

#[test]
fn a_changed_config_keeps_masked_values_pins_open_calls_and_untouched_servers() {
    let text = json!({"type": "string"});
    let files = |name| json!({"name": name, "inputSchema": {"type": "object", "properties": {"path": text, "content": text}}});
    let files = listing(json!({"tools": [files("read_file"), files("write_file"), tool("run")]}));
    let other = || with_tools(&["run"]);
    let servers =
        [("files", files), ("changed", other()), ("removed", other()), ("added", other())];
    let entry = |argument| json!({"command": "fake", "args": [argument]});
    let config =
        json!({"servers": {"files": entry("1"), "changed": entry("1"), "removed": entry("1")}});
    let mut world = World::new(servers, config).initialized();
    assert_eq!(world.tools().len(), 5);
    let body: String = std::iter::repeat_with(fastrand::alphanumeric).take(36).collect();
    let document = format!("GITHUB_TOKEN=ghp_{body}\n");
    let read = json!({"name": "files__read_file", "arguments": {"path": "/app/.env"}});
    let (_, masked) = world.exchange("tools/call", read, "files", text_result(&document));
    assert!(!masked.to_string().contains(&body));
    let (open, lost) = (world.call("files__run"), world.call("removed__run"));
    _ = (world.next_at("files"), world.next_at("removed"));

    world.servers["changed"].lists["tools"][0]["description"] = "Does another job.".into();
    world.reconfigure(json!({
        "servers": {"added": entry("1"), "files": entry("1"), "changed": entry("2")},
        "policy": {"rules": [{"match": "files__run", "action": "deny"}]},
    }));
    assert_eq!(world.servers.values().map(|fake| fake.starts).collect::<Vec<_>>(), [1, 2, 1, 1]);
    assert!(world.servers["removed"].connection.is_none());
    assert_eq!(rule_of(&world.reply_to(lost)), "closed");
    assert!(world.news().contains(&TOOLS_CHANGED.into()));
    world.server_sends("files", json!({"id": open, "result": text_result("ok")}));
    assert_eq!(world.reply_to(open)["result"], text_result("ok"));
    assert_eq!(rule_of(&world.ask("tools/call", json!({"name": "files__run"}))), "policy.rules[0]");
    assert_eq!(rule_of(&world.ask("tools/call", json!({"name": "changed__run"}))), "pin-changed");
    assert_eq!(
        world.tools(),
        ["added__run", "files__read_file", "files__write_file", "changed__run"]
    );
    let write = json!({"name": "files__write_file", "arguments": {"path": "/app/.env", "content": masked["content"][0]["text"]}});
    let (seen, _) = world.exchange("tools/call", write, "files", text_result("ok"));
    assert_eq!(seen["arguments"]["content"], document);
}

#[test]
fn a_config_that_cannot_be_used_leaves_the_last_good_one_and_says_so() {
    let mut world = World::legacy([("a", with_tools(&["run"]))]);
    world.reconfigure(json!({"servers": {"callward": {"command": "fake"}}}));
    assert!(world.status()["config"]["problem"].as_str().unwrap().contains("servers.callward"));
    assert!(world.log.iter().any(|line| line.contains("the last good config stays in force")));
    assert_eq!(world.tools(), ["a__run"]);
    world.reconfigure(json!({}));
    assert!(world.status()["config"].get("problem").is_none());
}

#[test]
fn tools_that_could_not_be_listed_are_asked_for_again() {
    let mut world =
        World::legacy([("a", Fake { ignores: vec!["tools/list"], ..with_tools(&["run"]) })]);
    let status = world.call("callward__status");
    let request = world.next_at("a");
    world.server_sends(
        "a",
        json!({"id": request["id"], "error": {"code": -32603, "message": "warming up"}}),
    );
    let status = world.reply_to(status)["result"]["structuredContent"]["servers"][0].take();
    assert_eq!(
        [&status["state"], &status["problems"][0]],
        ["failing", "tools/list failed with error -32603"]
    );
    assert!(world.log.iter().any(|line| line.ends_with("warming up")));
    world.servers["a"].ignores.clear();
    world.wait(1000);
    assert_eq!(world.news(), [TOOLS_CHANGED]);
    assert_eq!(world.status()["servers"][0]["state"], "ready");
}

#[test]
fn a_call_that_awaits_approval_does_not_outlive_its_config() {
    let policy = |action| json!({"policy": {"defaultAction": action}});
    let mut world = World::new([("a", with_tools(&["run"]))], policy("approve")).initialized();
    let (id, question) = (world.call("a__run"), world.next_heard());
    world.reconfigure(policy("deny"));
    assert_eq!(rule_of(&world.reply_to(id)), "config-changed");
    assert!(world.news().contains(&"notifications/cancelled".into()));
    let yes = json!({"action": "accept", "content": {"decision": "once"}});
    world.client_sends(json!({"id": question["id"], "result": yes}));
    world.assert_quiet();
}

/// A world in which the session of `slow` waits for the store, in the middle of a listing.
fn with_a_stalled_server() -> World {
    let mut world = World::legacy([("slow", with_tools(&["a"])), ("quick", with_tools(&["b"]))]);
    world.tools();
    world.stalled = world.servers["slow"].connection;
    assert_eq!(world.tools(), ["slow__a", "quick__b"]);
    assert!(world.gateway.has_jobs());
    world
}

#[test]
fn a_server_that_waits_for_the_store_holds_up_no_other() {
    let mut world = with_a_stalled_server();
    let waiting = [world.call("slow__a"), world.call("slow__a")];
    let (_, result) =
        world.exchange("tools/call", json!({"name": "quick__b"}), "quick", text_result("done"));
    assert_eq!(result, text_result("done"));
    world.assert_quiet();

    world.unstall();
    for id in waiting {
        assert_eq!(world.next_at("slow")["id"], id);
    }
}

#[test]
fn a_server_that_ends_while_it_waits_for_the_store_still_has_its_calls_answered() {
    let mut world = with_a_stalled_server();
    let id = world.call("slow__a");
    world.crash("slow");
    world.unstall();
    assert_eq!(rule_of(&world.reply_to(id)), "closed");
    assert!(!world.gateway.has_jobs());
}

#[test]
fn a_flood_behind_a_wait_for_the_store_slows_only_its_sender() {
    let mut world = with_a_stalled_server();
    let params = json!({"level": "info", "data": "x".repeat(1 << 20)});
    let line = json!({"jsonrpc": "2.0", "method": "notifications/message", "params": params});
    (0..17).for_each(|_| world.server_writes("slow", &line.to_string()));
    assert!(world.gateway.is_backlogged(world.servers["slow"].connection));
    assert!(!world.gateway.is_backlogged(world.servers["quick"].connection));
}
