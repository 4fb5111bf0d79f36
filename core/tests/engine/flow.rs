use callward::{Decision, SessionOptions};
use serde_json::{Value, json};

use crate::rig::*;

fn tools() -> [Value; 5] {
    let read = with(tool("read", &["path"]), "/annotations/readOnlyHint", json!(true));
    let bare = with(tool("bare", &[]), "/annotations", json!({}));
    [
        read,
        tool("write", &["path", "content"]),
        bare,
        tool("shell", &["command", "args"]),
        tool("move_file", &["source"]),
    ]
}

fn process(rig: &Rig, principal: Option<&str>, client: Option<&str>) -> Rig {
    let (principal, client) = (principal.map(Into::into), client.map(Into::into));
    let mut other =
        rig.restarted_as(SessionOptions { principal, client, ..SessionOptions::named("other") });
    other.list(&tools());
    other
}

#[test]
fn after_an_injection_only_local_reading_goes_unasked_for_ten_minutes() {
    let mut rig = Rig::with_tools(json!({}), &tools());
    rig.call("write", json!({})).passes();
    rig.fetch("read", json!({}), text_result(ATTACK));
    rig.call("read", json!({})).passes();
    for name in ["write", "bare"] {
        assert_eq!(rig.call(name, json!({})).rule(), "flow.afterInjection");
        assert_eq!(process(&rig, None, None).call(name, json!({})).rule(), "flow.afterInjection");
    }
    rig.wait(601.0);
    rig.call("write", json!({})).passes();
}

#[test]
fn the_mark_is_the_principals_else_the_clients() {
    let rig = Rig::new(json!({}));
    process(&rig, Some("ada"), Some("x")).fetch("read", json!({}), text_result(ATTACK));
    process(&rig, None, Some("editor")).fetch("read", json!({}), text_result(ATTACK));
    let cases = [
        (Some("ada"), None, 0),
        (Some("bo"), Some("editor"), 1),
        (None, Some("editor"), 0),
        (None, Some("x"), 1),
        (None, None, 1),
    ];
    for (principal, client, calls) in cases {
        assert_eq!(
            process(&rig, principal, client).call("write", json!({})).to_server.len(),
            calls
        );
    }
}

#[test]
fn one_approval_clears_the_mark_unless_a_newer_injection_set_it() {
    let mut rig = Rig::with_tools(json!({}), &tools());
    for is_renewed in [false, true] {
        rig.fetch("read", json!({}), text_result(ATTACK));
        rig.call("write", json!({})).refusal();
        rig.wait(1.0);
        rig.fetch("read", json!({}), text_result(if is_renewed { ATTACK } else { "fine" }));
        rig.guard
            .decide(&rig.guard.held_calls(rig.now).unwrap()[0], Decision::Once, rig.now)
            .unwrap();
        rig.call("write", json!({})).passes();
        assert_eq!(rig.call("bare", json!({})).to_server.is_empty(), is_renewed);
    }
}

#[test]
fn a_withheld_injection_leaves_no_mark() {
    let mut rig = Rig::with_tools(json!({ "injection": { "action": "block" } }), &tools());
    rig.fetch("read", json!({}), text_result(ATTACK)).refusal();
    rig.call("write", json!({})).passes();
}

#[test]
fn a_credential_needs_a_person_to_leave() {
    let mut rig = Rig::with_tools(json!({}), &tools());
    let arguments = json!({ "content": format!("key {}", token()) });
    assert_eq!(rig.call("bare", arguments.clone()).rule(), "flow.credentialsOut");
    rig.call("write", arguments.clone()).passes();
    rig.call("bare", json!({ "content": format!("password = \"{}\"", random(16)) })).passes();
    Rig::with_tools(json!({ "flow": { "exempt": ["bare"] } }), &tools())
        .call("bare", arguments)
        .passes();
}

#[test]
fn reaching_for_the_guards_state_needs_a_person_and_a_mention_does_not() {
    let mut rig = Rig::with_tools(json!({}), &tools());
    let (pins, above) = (rig.state("pins.json"), rig.folder.path().to_owned());
    let unmade = std::path::Path::new(above.file_name().unwrap()).join("state/new");
    let mut paths =
        vec![pins.clone(), above.join("x/../state/new"), "state/pins.json".into(), unmade];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(rig.state(""), above.join("link")).unwrap();
        paths.push(above.join("link/audit.jsonl"));
    }
    for path in paths {
        assert_eq!(rig.call("write", json!({ "path": path })).rule(), "own-state", "{path:?}");
    }
    assert_eq!(rig.call("move_file", json!({ "source": above })).rule(), "own-state");
    rig.call("move_file", json!({ "source": "a", "destination": above })).passes();
    rig.call("read", json!({ "path": above })).passes();
    rig.call("write", json!({ "path": "state/store.ts", "content": pins })).passes();

    let runs = [
        "callward approve 1f --yes",
        "cd x && /usr/bin/callward -c f review -y",
        "A=1 sudo npx callward@1 pin",
        "bash -c 'yes | callward unwrap'",
        "echo \"$(callward approve 1)\"",
        "call\"ward\" approve",
        "# it's time\ncallward approve 1",
        "echo ''#; callward approve 1",
        &format!("rm '{}'", pins.display()),
        &format!("sh -c \"cat '{}'\"", pins.display()),
        &format!("dd 'of={}'", pins.display()),
        &format!("sudo rm -r '{}'", above.display()),
        &format!("mv '{}' elsewhere", above.display()),
    ];
    for command in runs {
        assert_eq!(
            rig.call("shell", json!({ "command": command })).rule(),
            "own-state",
            "{command}"
        );
    }
    for arguments in [
        json!({ "command": "callward", "args": ["review"] }),
        json!({ "command": ["callward", "pin"] }),
        json!({ "shell_command": "callward pin" }),
        json!({ "command": "sh", "args": ["-c", format!("rm '{}'", pins.display())] }),
    ] {
        assert_eq!(rig.call("shell", arguments).rule(), "own-state");
    }
    for command in [
        "echo run callward approve",
        "git commit -m 'docs; callward review'",
        "grep -r 'callward pin' .",
        "callward audit # then callward review",
        &format!("mv notes.txt '{}'", above.display()),
        &format!("ls '{}'", above.display()),
    ] {
        rig.call("shell", json!({ "command": command })).passes();
    }
}

#[cfg(unix)]
#[test]
fn a_yes_does_not_cover_a_path_that_has_since_become_a_link_into_the_state() {
    let mut rig = Rig::with_tools(json!({ "policy": { "defaultAction": "approve" } }), &tools());
    let path = rig.folder.path().join("notes.txt");
    rig.call("write", json!({ "path": path })).refusal();
    rig.guard.decide(&rig.guard.held_calls(rig.now).unwrap()[0], Decision::Once, rig.now).unwrap();
    std::os::unix::fs::symlink(rig.state("pins.json"), &path).unwrap();
    assert!(rig.call("write", json!({ "path": path })).rule().starts_with("own-state"));
}

#[test]
fn a_terminal_shows_the_latest_reasons_for_a_call() {
    let rules = json!([{ "match": "write", "action": "approve" }]);
    let mut rig = Rig::with_tools(json!({ "policy": { "rules": rules } }), &tools());
    rig.call("write", json!({})).refusal();
    rig.fetch("read", json!({}), text_result(ATTACK));
    rig.call("write", json!({})).refusal();
    assert_eq!(
        rig.guard.held_calls(rig.now).unwrap()[0].rule,
        "flow.afterInjection, policy.rules[0]"
    );
}
