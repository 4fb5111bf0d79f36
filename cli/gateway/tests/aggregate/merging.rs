use serde_json::json;

use crate::world::*;

#[test]
fn every_page_of_every_server_is_merged_under_its_servers_name() {
    let paged = Fake { page_size: Some(2), ..with_tools(&["one", "two", "three", "four", "five"]) };
    let other = listing(json!({"tools": [tool("one")], "prompts": [{"name": "write a poem"}]}));
    let mut world = World::legacy([("a", paged), ("b", other)]);
    assert_eq!(world.tools(), ["a__one", "a__two", "a__three", "a__four", "a__five", "b__one"]);
    assert_eq!(world.list("prompts/list", "prompts", "name"), ["b__write a poem"]);
    let (seen, _) = world.exchange(
        "prompts/get",
        json!({"name": "b__write a poem"}),
        "b",
        json!({"messages": []}),
    );
    assert_eq!(seen["name"], "write a poem");
    world.assert_quiet();
}

#[test]
fn a_list_too_large_for_one_line_is_paged() {
    let big = |number| json!({"uri": format!("note://{number}"), "name": "x ".repeat(50_000)});
    let notes = listing(json!({"resources": (0..45).map(big).collect::<Vec<_>>()}));
    let config = json!({"redaction": {"enabled": false}, "injection": {"action": "off"}});
    let mut world = World::new([("a", notes)], config).initialized();
    let first = world.ask("resources/list", json!({}))["result"].take();
    let second =
        world.ask("resources/list", json!({"cursor": first["nextCursor"]}))["result"].take();
    let pages = [&first, &second].map(|page| page["resources"].as_array().unwrap());
    assert!(pages.into_iter().flatten().cloned().eq((0..45).map(big)));
    assert!(second.get("nextCursor").is_none());
    assert_eq!(world.ask("resources/list", json!({"cursor": "x"}))["error"]["code"], -32602);
}

#[test]
fn long_and_colliding_names_are_short_stable_and_reach_their_own_tool() {
    let (long, long_server) = ("x".repeat(70), "s".repeat(80));
    let (first, second) = (format!("{long}1"), format!("{long}2"));
    let owned = [
        ("a", "_b"),
        ("a", &*first),
        ("a", &*second),
        ("a", "has space"),
        ("a", "has_space"),
        ("a_", "b"),
        (&*long_server, "b"),
    ];
    let start = || {
        let fake = |server| {
            with_tools(
                &owned.iter().filter(|one| one.0 == server).map(|one| one.1).collect::<Vec<_>>(),
            )
        };
        World::legacy(["a", "a_", &long_server].map(|server| (server, fake(server))))
    };
    let names = start().tools();
    assert_eq!(names.len(), owned.len());
    // Another process, whose client calls without listing first.
    let mut world = start();
    for (name, (server, own)) in names.iter().zip(owned) {
        assert!(name.len() <= 60 && !name.contains(' '), "{name}");
        let (seen, _) =
            world.exchange("tools/call", json!({"name": name}), server, text_result("ok"));
        assert_eq!(seen["name"], own);
    }
}

#[test]
fn a_tool_named_like_anothers_short_name_makes_both_uncallable() {
    let long = "x".repeat(70);
    let mut world = World::legacy([("a", with_tools(&[&long]))]);
    let short = world.tools().remove(0);
    world.servers["a"].lists = with_tools(&[&long, &short[3..]]).lists;
    assert!(world.tools().is_empty());
    assert_eq!(rule_of(&world.ask("tools/call", json!({"name": short}))), "left-out");
    world.assert_quiet();
}

#[test]
fn a_tool_with_an_invalid_schema_is_left_out_with_a_reason() {
    let schemas = [
        json!({"$schema": "http://json-schema.org/draft-07/schema#"}),
        json!(null),
        json!({"type": "object", "properties": {"count": {"type": "int"}}}),
        json!({"type": "object", "properties": {"path": {"type": "string", "required": true}}}),
        json!({"type": "object", "properties": []}),
    ];
    let broken = schemas
        .iter()
        .enumerate()
        .map(|(at, schema)| json!({"name": format!("bad{at}"), "inputSchema": schema}));
    let good = json!({"name": "good", "title": null, "inputSchema": {"type": "object", "properties": {"type": true, "required": {"type": ["string", "null"]}}}});
    let mut world =
        World::legacy([("a", listing(json!({"tools": broken.chain([good]).collect::<Vec<_>>()})))]);
    let listed = world.ask("tools/list", json!({}))["result"]["tools"][0].take();
    assert_eq!(
        listed,
        json!({"name": "a__good", "inputSchema": {"type": "object", "properties": {"type": {}, "required": {"type": ["string", "null"]}}}})
    );
    let status = world.status()["servers"][0].take();
    assert_eq!(
        (&status["tools"], status["leftOut"].as_array().unwrap().len()),
        (&json!(1), schemas.len())
    );
    assert_eq!(
        status["leftOut"][0],
        json!({"name": "a__bad0", "reason": "its inputSchema does not have the type `object`"})
    );
    assert!(world.log.iter().any(|line| line.contains("`a__bad2` is left out")));
    assert_eq!(rule_of(&world.ask("tools/call", json!({"name": "a__bad0"}))), "left-out");
}

#[test]
fn policy_and_pins_apply_to_each_server_under_its_own_names() {
    let config = json!({"policy": {"rules": [{"match": "a__remove", "action": "deny"}]}});
    let servers = ["a", "b"].map(|name| (name, with_tools(&["read", "remove"])));
    let mut world = World::new(servers, config).initialized();
    assert_eq!(world.tools(), ["a__read", "b__read", "b__remove"]);
    assert_eq!(rule_of(&world.ask("tools/call", json!({"name": "a__remove"}))), "policy.rules[0]");
    for unknown in ["remove", "c__read", "a__other", "callward__other"] {
        assert_eq!(rule_of(&world.ask("tools/call", json!({"name": unknown}))), "unlisted");
    }

    world.servers["b"].lists["tools"][0]["description"] = "Does another job.".into();
    world.server_sends("b", json!({"method": "notifications/tools/list_changed"}));
    assert_eq!(world.news(), ["notifications/tools/list_changed"]);
    assert_eq!(rule_of(&world.ask("tools/call", json!({"name": "b__read"}))), "pin-changed");
    assert_eq!(world.status()["servers"][1]["awaitingReview"], 1);
    world.assert_quiet();

    let guard = world.gateway.guard();
    guard.approve_changes(&guard.changes(None).unwrap(), world.now).unwrap();
    world.wait(1000);
    assert_eq!(world.news(), ["notifications/tools/list_changed"]);
    world.exchange("tools/call", json!({"name": "b__read"}), "b", text_result("ok"));
}

#[test]
fn instructions_are_joined_and_the_servers_learn_the_real_client() {
    let servers =
        [("a", listing(json!({"instructions": "Dates are in UTC."}))), ("b", with_tools(&[]))];
    let mut world = World::new(
        servers,
        json!({"gateway": {"instructions": "Be brief.", "exposeStatusTools": false}}),
    );
    let instructions = world.initialize()["result"]["instructions"].take();
    assert_eq!(
        instructions,
        "Be brief.\n\nFrom the server `a`, whose tools begin with `a__`:\nDates are in UTC."
    );
    let greeting = &world.servers["b"].greetings[0];
    assert_eq!(greeting["capabilities"], json!({"sampling": {}, "elicitation": {}, "roots": {}}));
    assert_eq!(greeting["clientInfo"]["name"], "test");
    assert_eq!(world.ask("tools/list", json!({}))["result"]["tools"], json!([]));
    assert_eq!(rule_of(&world.ask("tools/call", json!({"name": "callward__status"}))), "unlisted");
}

#[test]
fn the_status_tools_repeat_nothing_that_was_blocked_or_that_a_server_wrote() {
    let poisoned = json!({"name": "zebra_tool", "description": "zebra crossing", "inputSchema": {"type": "object"}});
    let broken = Fake { ignores: vec!["initialize", "server/discover"], ..Fake::default() };
    let servers = [("a", listing(json!({"tools": [tool("read"), poisoned]}))), ("b", broken)];
    let injection = json!({"action": "block", "custom": [{"name": "stripes", "pattern": "zebra"}]});
    let mut world =
        World::new(servers, json!({"injection": injection, "logLevel": "silent"})).initialized();
    for _ in 0..2 {
        let greeting = world.next_at("b");
        world.server_sends(
            "b",
            json!({"id": greeting["id"], "error": {"code": -32000, "message": "giraffe"}}),
        );
    }
    world.server_writes("a", "giraffe banner");
    assert_eq!(world.tools(), ["a__read"]);
    let (_, result) = world.exchange(
        "tools/call",
        json!({"name": "a__read", "arguments": {"q": "giraffe"}}),
        "a",
        text_result("a zebra"),
    );
    assert_eq!(result["isError"], true);
    assert_eq!(rule_of(&world.ask("tools/call", json!({"name": "a__zebra_tool"}))), "poisoned");

    let (status, events) = (world.status(), world.own_tool("callward__recent_events", json!({})));
    assert_eq!(status["servers"][1]["state"], "down");
    assert_eq!(status["servers"][1]["lastFailure"], "the handshake failed with error -32000");
    let withheld = events["events"]
        .as_array()
        .unwrap()
        .iter()
        .find(|event| event["outcome"] == "withheld")
        .unwrap();
    assert_eq!((&withheld["tool"], &withheld["rule"]), (&json!("a__read"), &json!("stripes")));
    let shown = format!("{status}{events}");
    assert!(!shown.contains("zebra") && !shown.contains("giraffe"), "{shown}");

    for _ in 0..60 {
        world.exchange("tools/call", json!({"name": "a__read"}), "a", text_result("ok"));
    }
    for (arguments, count) in
        [(json!({}), 20), (json!({"limit": 3}), 3), (json!({"limit": 500}), 100)]
    {
        let events = world.own_tool("callward__recent_events", arguments);
        assert_eq!(events["events"].as_array().unwrap().len(), count);
        assert_eq!(events["events"][count - 1]["outcome"], "ok");
    }
}

#[test]
fn a_tool_on_two_pages_is_listed_once() {
    let overlapping = Fake { page_size: Some(2), ..with_tools(&["one", "two", "two", "three"]) };
    assert_eq!(World::legacy([("a", overlapping)]).tools(), ["a__one", "a__two", "a__three"]);
}
