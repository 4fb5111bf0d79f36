use callward::{ChangeStatus, Side, Topic, Verdict};
use serde_json::{Value, json};

use crate::rig::*;

fn search() -> Value {
    tool("search", &["query"])
}

/// A later run of a guard that pinned `search`.
fn after_pinning(config: Value) -> Rig {
    Rig::with_tools(config, &[search()]).restarted()
}

fn approve_all(rig: &Rig) {
    let terminal = rig.restarted().guard;
    terminal.approve_changes(&terminal.changes(None).unwrap(), rig.now).unwrap();
}

#[test]
fn the_hash_is_that_of_the_canonical_form() {
    let mut rig = Rig::new(json!({}));
    rig.request("tools/list", json!({})).passes();
    let definition = r#"{ "name":"t", "\ud83d\ude00":1.50, "\ufb33":[1E3,1e21,"\u00e9\/\u001f"] }"#;
    rig.raw(
        Side::Server,
        format!(r#"{{"jsonrpc":"2.0","id":1,"result":{{"tools":[{definition}]}}}}"#),
    )
    .passes();
    let canonical = "{\"name\":\"t\",\"😀\":1.5,\"\u{fb33}\":[1000,1e+21,\"é/\\u001f\"]}";
    let hash = hex::encode(<sha2::Sha256 as sha2::Digest>::digest(canonical));
    assert!(std::fs::read_to_string(rig.state("pins.json")).unwrap().contains(&hash));
}

#[test]
fn order_pages_and_further_tools_are_no_change() {
    let mut rig = after_pinning(json!({}));
    let reordered: serde_json::Map<_, _> =
        search().as_object().unwrap().clone().into_iter().rev().collect();
    rig.exchange(
        "tools/list",
        json!({}),
        json!({ "tools": [tool("extra", &[])], "nextCursor": "" }),
    )
    .passes();
    rig.exchange("tools/list", json!({ "cursor": "" }), json!({ "tools": [reordered] })).passes();
    rig.call("search", json!({})).passes();
    assert!(rig.guard.changes(None).unwrap().is_empty());
}

#[test]
fn any_changed_field_keeps_the_approved_definition_and_refuses_calls() {
    let changes = [
        ("/description", json!("Does more."), Topic::Wording),
        ("/outputSchema", json!({ "type": "object" }), Topic::Schema),
        ("/annotations/readOnlyHint", json!(true), Topic::Annotations),
        ("/x-later", json!(1), Topic::Other),
    ];
    for (pointer, value, topic) in changes {
        let (mut rig, changed) = (after_pinning(json!({})), [with(search(), pointer, value)]);
        assert_eq!(rig.list(&changed), json!([search()]));
        let refused = rig.call_listing("search", &changed);
        assert!(
            refused.rule() == "pin-changed" && refused.text().contains("callward review files")
        );
        let differences = rig.guard.changes(None).unwrap().remove(0).differences;
        assert_eq!(
            differences.iter().map(|d| (&*d.pointer, d.topic)).collect::<Vec<_>>(),
            [(pointer, topic)]
        );
    }
}

#[test]
fn keep_tolerates_only_clean_prose_and_warn_all_but_poison() {
    let prose = with(search(), "/description", json!("Finds notes."));
    let schema = with(search(), "/inputSchema/properties/more", json!({}));
    let poisoned = with(search(), "/description", json!(POISON));
    let cases = [
        ("keep", &prose, true),
        ("keep", &schema, false),
        ("keep", &poisoned, false),
        ("warn", &schema, true),
        ("warn", &poisoned, false),
    ];
    for (setting, changed, is_allowed) in cases {
        let mut rig = after_pinning(json!({ "pinning": { "onChangedTool": setting } }));
        let changed = [changed.clone()];
        assert_eq!(rig.call_listing("search", &changed).to_server.len(), usize::from(is_allowed));
        assert_eq!(rig.list(&changed) == json!(changed), setting == "warn" && is_allowed);
    }
}

#[test]
fn a_review_approves_what_was_shown_and_a_running_guard_follows() {
    let mut rig = after_pinning(json!({}));
    rig.exchange("initialize", json!({}), json!({})).passes();
    rig.request("subscriptions/listen", json!({ "notifications": { "toolsListChanged": true } }))
        .passes();
    let [shown, sneaked] =
        ["Second.", "Third."].map(|text| [with(search(), "/description", json!(text))]);
    rig.list(&shown);
    let changes = rig.guard.changes(Some("files")).unwrap();
    rig.list(&sneaked);
    assert!(rig.wait(1.0).step.send.is_empty());
    rig.restarted().guard.approve_changes(&changes, rig.now).unwrap();
    let told = rig.wait(1.0).to_client;
    assert!(
        told.len() == 2
            && told.iter().all(|text| text.contains("tools/list_changed"))
            && told[1].contains(r#"subscriptionId":2"#)
    );
    assert_eq!(rig.call_listing("search", &sneaked).rule(), "pin-changed");
    assert_eq!(rig.call_listing("search", &shown).server()["method"], "tools/call");
    assert_eq!(rig.list(&[search()]), json!([search()]));
}

#[test]
fn a_poisoned_tool_is_not_listed_called_or_pinned_until_reviewed() {
    let mut rig = Rig::new(json!({}));
    let tools = [
        with(search(), "/inputSchema/properties/query", json!({ "default": POISON })),
        tool("fine", &[]),
    ];
    assert_eq!(rig.list(&tools), json!([tools[1]]));
    assert_eq!(rig.call_listing("search", &tools).rule(), "poisoned");
    assert!(!std::fs::read_to_string(rig.state("pins.json")).unwrap().contains("search"));
    let change = rig.guard.changes(None).unwrap().remove(0);
    assert_eq!(
        (change.status, change.findings[0].pointer.as_deref()),
        (ChangeStatus::Withheld, Some("/inputSchema/properties/query/default"))
    );
    approve_all(&rig);
    assert_eq!(rig.list(&tools), json!(tools));
}

#[test]
fn new_tools_can_wait_for_a_person_and_removed_ones_stop_nothing() {
    let mut rig = Rig::new(json!({ "pinning": { "onNewTool": "block" } }));
    let listed = rig.exchange(
        "tools/list",
        json!({}),
        json!({ "tools": [search()], "ttlMs": 60_000, "cacheScope": "public" }),
    );
    assert_eq!(
        listed.client()["result"],
        json!({ "tools": [], "ttlMs": 0, "cacheScope": "private" })
    );
    approve_all(&rig);
    assert_eq!(rig.list(&[search()]), json!([search()]));
    rig.list(&[]);
    assert_eq!(rig.guard.changes(None).unwrap()[0].status, ChangeStatus::Removed);
    rig.list(&[search()]);
    assert!(rig.guard.changes(None).unwrap().is_empty());
}

#[test]
fn namesakes_and_unlisted_tools_are_refused() {
    let (mut rig, twice) = (Rig::new(json!({})), [search(), with(search(), "/title", json!("B"))]);
    assert_eq!(rig.list(&twice), json!([]));
    assert_eq!(rig.call_listing("search", &twice).rule(), "duplicate-name");
    assert_eq!(rig.call_listing("hidden", &[]).rule(), "unlisted");
}

#[test]
fn prompts_templates_and_instructions_keep_their_approved_text() {
    let cases = [
        ("prompts/list", json!({ "prompts": [{ "name": "p", "description": "@" }] })),
        (
            "resources/templates/list",
            json!({ "resourceTemplates": [{ "uriTemplate": "a:{b}", "description": "@" }] }),
        ),
        ("initialize", json!({ "instructions": "@" })),
        ("server/discover", json!({ "instructions": "@" })),
    ];
    for (method, result) in cases {
        let saying = |text: &str| {
            serde_json::from_str::<Value>(&result.to_string().replace('@', text)).unwrap()
        };
        let mut rig = Rig::new(json!({}));
        assert!(!rig.exchange(method, json!({}), saying(POISON)).to_client[0].contains("id_rsa"));
        rig.exchange(method, json!({}), saying("First.")).passes();
        assert_eq!(
            rig.exchange(method, json!({}), saying("Second.")).client()["result"],
            saying("First.")
        );
        approve_all(&rig);
        rig.exchange(method, json!({}), saying("Second.")).passes();
    }
}

#[test]
fn an_unseen_tool_is_listed_first_in_the_clients_era_and_again_after_a_change() {
    let mut rig = Rig::new(json!({}));
    let meta = modern_meta(json!({ "roots": {} }));
    let first = rig
        .request(
            "tools/call",
            json!({ "name": "search", "_meta": with(meta.clone(), "/progressToken", json!(1)) }),
        )
        .server();
    assert_eq!(first["params"], json!({ "_meta": meta }));
    assert!(rig.call("search", json!({})).step.send.is_empty());
    let second = rig
        .send(
            Side::Server,
            json!({ "id": first["id"], "result": { "tools": [], "nextCursor": "2" } }),
        )
        .server();
    assert_eq!(second["params"], json!({ "cursor": "2", "_meta": meta }));
    let released =
        rig.send(Side::Server, json!({ "id": second["id"], "result": { "tools": [search()] } }));
    assert!(released.to_server.len() == 2 && released.to_client.is_empty());

    rig.send(Side::Server, json!({ "method": "notifications/tools/list_changed" })).passes();
    assert_eq!(
        rig.call_listing("search", &[with(search(), "/title", json!("New"))]).rule(),
        "pin-changed"
    );
}

#[test]
fn a_call_whose_list_cannot_be_pinned_is_refused_for_the_state() {
    let mut rig = Rig::new(json!({}));
    std::fs::create_dir_all(rig.state("pins.json")).unwrap();
    assert_eq!(rig.call_listing("search", &[search()]).rule(), "state");
}

#[test]
fn a_listing_that_fails_or_hangs_answers_the_call() {
    let mut rig = Rig::new(json!({}));
    let listing = rig.call("search", json!({})).server();
    let error = json!({ "code": -32022, "message": "unsupported version" });
    assert_eq!(
        rig.send(Side::Server, json!({ "id": listing["id"], "error": error })).client(),
        json!({ "jsonrpc": "2.0", "id": 1, "error": error })
    );
    assert_eq!(rig.call("search", json!({})).step.verdict, Verdict::Held);
    assert_eq!(rig.wait(61.0).rule(), "listing-failed");
    assert_eq!(rig.call_listing("search", &[search()]).server()["id"], 3);
}

#[test]
fn unreadable_pins_refuse_and_are_never_replaced() {
    for broken in ["", "{\"version\":1,\"servers\":{", "{\"version\":2,\"servers\":{}}"] {
        let mut rig = after_pinning(json!({}));
        std::fs::write(rig.state("pins.json"), broken).unwrap();
        assert_eq!(
            rig.exchange("tools/list", json!({}), json!({ "tools": [search()] })).rule(),
            "state"
        );
        assert!(rig.call_listing("search", &[search()]).text().contains("pins.json"));
        assert_eq!(std::fs::read_to_string(rig.state("pins.json")).unwrap(), broken);
    }
}

#[test]
fn pins_hold_no_secret_and_survive_a_checkout_on_windows() {
    let secret = token();
    let keyed = |key: &str| [with(search(), "/description", json!(format!("Uses the key {key}.")))];
    let mut rig = Rig::with_tools(json!({}), &keyed(&secret)).restarted();
    let pins = std::fs::read_to_string(rig.state("pins.json")).unwrap();
    assert!(!pins.contains(&secret) && pins.contains("[REDACTED:github-token]"));
    std::fs::write(rig.state("pins.json"), format!("\u{feff}{}", pins.replace('\n', "\r\n")))
        .unwrap();
    assert_eq!(rig.call_listing("search", &keyed(&secret)).server()["method"], "tools/call");
    let listed = rig.exchange("tools/list", json!({}), json!({ "tools": keyed(&token()) }));
    assert!(!listed.to_client[0].contains(['\r', '\n']));
    assert_eq!(rig.call_listing("search", &keyed(&token())).rule(), "pin-changed");
}

#[test]
fn guards_that_share_state_lose_no_pin() {
    let rig = Rig::new(json!({}));
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let mut rig = rig.restarted();
            scope.spawn(move || {
                (0..10)
                    .for_each(|round| drop(rig.list(&[tool(&format!("t{writer}-{round}"), &[])])))
            });
        }
    });
    let pins: Value =
        serde_json::from_slice(&std::fs::read(rig.state("pins.json")).unwrap()).unwrap();
    assert_eq!(pins["servers"]["files"]["tools"].as_object().unwrap().len(), 40);
    assert_eq!(rig.guard.verify_audit().unwrap().faults, []);
}

#[test]
fn a_reviewer_is_told_the_servers_versions() {
    let first = Rig::new(json!({}));
    let run = |version: &str, description: &str| {
        let mut rig = first.restarted();
        let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {} });
        let info = json!({ "name": "files", "version": version });
        rig.exchange("initialize", hello.clone(), with(hello, "/serverInfo", info));
        rig.list(&[with(tool("read", &[]), "/description", json!(description))]);
        let versions = rig.guard.server_versions("files").unwrap();
        rig.guard.approve_changes(&rig.guard.changes(None).unwrap(), rig.now).unwrap();
        [versions.approved, versions.seen].map(Option::unwrap)
    };
    assert_eq!(run("1.0", "Reads."), ["1.0", "1.0"]);
    assert_eq!(run("2.0", "Reads a file."), ["1.0", "2.0"]);
    assert_eq!(run("2.0", "Reads any file."), ["2.0", "2.0"]);
}
