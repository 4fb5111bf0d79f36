use serde_json::{Value, json};

use crate::home::*;

fn refusal(result: &Value) -> &Value {
    &result["_meta"]["callward/refusal"]
}

#[test]
fn a_change_is_pinned_only_by_a_review_and_a_running_guard_follows() {
    let home = Home::new(json!({ "injection": { "exceptions": [{ "tool": "add" }] } }));
    let pin = |options: &str, version: &str| {
        home.run(&format!("pin{options} --name notes -- @ demo-server note.txt{version}"))
    };
    assert!(pin(" --check", "").status == 1 && !home.path("state").exists());
    assert_eq!(pin("", "").out, "notes: 7 tools, pinned.\n");
    assert_eq!(pin(" --check", "").status, 0);
    let pins = std::fs::read(home.path("state/pins.json")).unwrap();
    for options in [" --check", ""] {
        let ran = pin(options, " --updated");
        assert!(
            ran.status == 1 && ran.out.contains("+ Searches the notes and shares"),
            "{}",
            ran.out
        );
    }
    let unasked = home.run("review");
    assert!(
        unasked.status == 2
            && unasked.out.contains("/inputSchema/properties/email")
            && unasked.err.contains("--yes")
    );
    assert_eq!(std::fs::read(home.path("state/pins.json")).unwrap(), pins);

    let mut client = home.connect(&["--updated"], json!({}));
    assert_eq!(refusal(&client.call("search", json!({})))["rule"], "pin-changed");
    assert!(home.run("review notes search --yes").out.ends_with("Approved 1 of 1 for notes.\n"));
    assert_eq!(client.receive()["method"], "notifications/tools/list_changed");
    assert_eq!(client.call("search", json!({}))["content"][0]["text"], "No notes match.");
    assert_eq!(pin(" --check", " --updated").status, 0);
    assert_eq!(home.run("pin --name gone -- @ --version").status, 2);
}

#[test]
fn a_terminal_answers_a_refused_call_and_a_held_one() {
    let home =
        Home::new(json!({ "policy": { "rules": [{ "match": "search", "action": "approve" }] } }));
    let (mut client, query) = (home.connect(&[], json!({})), json!({ "query": "soup" }));
    let id =
        refusal(&client.call("search", query.clone()))["approval"].as_str().unwrap().to_owned();
    assert!(home.run("approve").out.contains(&id));
    let unasked = home.run(&format!("approve {id}"));
    assert!(unasked.status == 2 && unasked.out.contains("query: \"soup\""));
    assert_eq!(client.call("search", query.clone())["isError"], true);
    assert_eq!(home.run(&format!("approve {id} --yes")).status, 0);
    assert_eq!(client.call("search", query.clone())["isError"], false);
    assert_eq!(home.run(&format!("approve {id} --yes")).status, 2);

    let mut client = home.connect(&[], json!({ "elicitation": {} }));
    for (command, is_error) in [("approve --yes", false), ("deny", true)] {
        assert_eq!(
            client.ask("tools/call", json!({ "name": "search", "arguments": query }))["method"],
            "elicitation/create"
        );
        let waiting: Value = serde_json::from_str(&home.run("approve --json").out).unwrap();
        assert_eq!(
            home.run(&format!("{command} {}", waiting[0]["id"].as_str().unwrap())).status,
            0
        );
        // The answer may also make the guard look at the tool that awaits review.
        let mut next = || {
            std::iter::repeat_with(|| client.receive())
                .find(|message| message["method"] != "notifications/tools/list_changed")
                .unwrap()
        };
        assert_eq!(next()["method"], "notifications/cancelled");
        assert_eq!(next()["result"]["isError"], is_error);
    }
}

#[test]
fn the_log_can_be_queried_followed_explained_learned_from_and_verified() {
    let home =
        Home::new(json!({ "policy": { "rules": [{ "match": "delete_*", "action": "deny" }] } }));
    home.write("note.txt", token());
    let mut client = home.connect(&[], json!({}));
    let mut follower =
        Client::start(home.command(&["audit", "--follow", "--json", "--outcome", "refused"]));
    client.call("read_file", json!({ "path": "a\u{1b}[2J" }));
    let event =
        refusal(&client.call("delete_notes", json!({})))["event"].as_str().unwrap().to_owned();
    assert_eq!(follower.receive()["id"], event);
    follower.proxy.kill().unwrap();

    let filters = [
        ("--rule github-*", 1),
        ("--tool notes__read_file", 3),
        ("--event call --since 1h", 1),
        ("--server other", 0),
        ("--until 2020-01-01", 0),
    ];
    for (filter, lines) in filters {
        let ran = home.run(&format!("audit {filter}"));
        assert!(
            ran.status == 0 && ran.out.lines().count() == lines && !ran.out.contains('\x1b'),
            "{filter}: {}{}",
            ran.out,
            ran.err
        );
    }
    let summary: Value = serde_json::from_str(&home.run("audit --summary --json").out).unwrap();
    assert!(
        summary["calls"] == json!({ "notes__read_file": 1 })
            && summary["refusals"] == json!({ "policy.rules[0]": 1 })
    );
    let why = home.run(&format!("why {event}")).out;
    assert!(
        why.contains("policy.rules[0]") && why.contains(r#""match": "notes__delete_notes""#),
        "{why}"
    );
    assert_eq!(home.run("why nothing").status, 2);

    home.write("learned.json", home.run("learn").out);
    assert_eq!(home.run("check -c learned.json --call notes__read_file").status, 0);
    assert_eq!(home.run("check -c learned.json --call notes__write_file").status, 1);

    assert_eq!(home.run("audit verify").status, 0);
    let log = std::fs::read_to_string(home.path("state/audit.jsonl")).unwrap();
    home.write("state/audit.jsonl", log.replace("delete_notes", "search"));
    let ran = home.run("audit verify");
    assert!(ran.status == 1 && ran.out.contains(&event));
}

#[test]
fn a_refusal_names_the_config_that_leads_to_its_state() {
    let rules = json!([{ "match": "search", "action": "approve" }]);
    let home = Home::new(json!({ "state": "elsewhere", "policy": { "rules": rules } }));
    let refused = home.connect(&[], json!({})).call("search", json!({}));
    let text = refused["content"][0]["text"].as_str().unwrap();
    assert!(text.contains(" --config ") && text.contains("guard.json"), "{text}");
}
