use callward::config::Target;
use callward::{Call, SessionOptions, Side};
use serde_json::{Value, json};

use crate::rig::*;

/// What a condition on `x` comes to: an allow rule needs a yes, and a deny rule needs anything but a no.
fn verdicts(condition: Value, values: &[Value]) -> String {
    let rig = |action, default| {
        let rule = json!({ "match": "*", "arguments": { "x": condition }, "action": action });
        Rig::with_tools(
            json!({ "state": "memory", "policy": { "defaultAction": default, "rules": [rule] } }),
            &[tool("t", &["x"])],
        )
    };
    let mut rigs = [rig("allow", "deny"), rig("deny", "allow")];
    let verdict = |value: &Value| match rigs
        .each_mut()
        .map(|rig| rig.call("t", json!({ "x": value })).to_server.len())
    {
        [1, 0] => 'y',
        [0, 1] => 'n',
        [0, 0] => '?',
        _ => panic!("{value} both satisfies the allow and escapes the deny"),
    };
    values.iter().map(verdict).collect()
}

fn texts(all: &[&str]) -> Vec<Value> {
    all.iter().map(|text| json!(text)).collect()
}

#[test]
fn the_first_rule_decides_and_a_denied_tool_is_hidden() {
    let rules = json!([
        { "match": ["files__read*", "list"], "action": "allow" },
        { "match": "other__*", "action": "allow" },
        { "match": "*_all", "action": "deny", "reason": "too much" },
    ]);
    let mut rig = Rig::new(json!({ "policy": { "defaultAction": "deny", "rules": rules } }));
    let tools = ["drop_all", "read_all", "write", "list", "x"].map(|name| tool(name, &[]));
    assert_eq!(rig.list(&tools), json!([tools[1], tools[3]]));
    rig.call("read_all", json!({})).passes();
    assert!(rig.call("drop_all", json!({})).text().contains("too much"));
    assert_eq!(rig.call("write", json!({})).rule(), "policy.defaultAction");
}

#[test]
fn among_several_servers_only_a_full_name_allows() {
    let servers = json!({ "files": { "command": "a" }, "web": { "command": "b" } });
    let policy =
        json!({ "defaultAction": "deny", "rules": [{ "match": "read", "action": "allow" }] });
    assert_eq!(
        Rig::new(json!({ "servers": servers, "policy": policy })).list(&[tool("read", &[])]),
        json!([])
    );
}

#[cfg(unix)]
#[test]
fn a_path_is_judged_by_where_it_leads() {
    let folder = tempfile::tempdir().unwrap();
    let at = |path: &str| format!("{}/{path}", folder.path().display());
    std::fs::create_dir_all(at("work/sub")).unwrap();
    std::fs::create_dir_all(at("private/inner")).unwrap();
    for (target, link) in
        [("private/inner", "work/out"), ("private/new", "work/dangling"), ("work", "alias")]
    {
        std::os::unix::fs::symlink(at(target), at(link)).unwrap();
    }
    let inside = ["work", "work/new/file", "work/sub/../a", "alias/a"].map(at);
    assert_eq!(verdicts(json!({ "under": at("work") }), &inside.map(Value::from)), "yyyy");
    let outside =
        ["work/../private/a", "workshop/a", "work/out/a", "work/dangling", "work/none/../out/a"]
            .map(at);
    assert_eq!(verdicts(json!({ "under": at("work") }), &outside.map(Value::from)), "nnnnn");
    let doubtful = [
        json!(at("work/out/../a")),
        json!(at("WORK/a")),
        json!("a"),
        json!(null),
        json!([at("work"), "/etc"]),
        json!(at("work/$X")),
    ];
    let case = if std::path::Path::new(&at("WORK")).exists() { 'y' } else { '?' };
    assert_eq!(verdicts(json!({ "under": at("work") }), &doubtful), format!("?{case}????"));
    let uri = json!(format!("file://{}", at("work/%2e%2e/private")));
    assert_eq!(
        verdicts(
            json!({ "under": at("work"), "maxDepth": 1 }),
            &[json!(at("work/a")), json!(at("work/sub/a")), uri]
        ),
        "ynn"
    );
    assert_eq!(
        verdicts(
            json!({ "under": "~/.ssh", "not": true }),
            &texts(&["~/a/../.ssh/key", "~/notes", "key"])
        ),
        "ny?"
    );
}

#[cfg(unix)]
#[test]
fn no_spelling_of_a_path_escapes_a_deny() {
    let folder = tempfile::tempdir().unwrap();
    let at = |path: &str| format!("{}/{path}", folder.path().display());
    std::fs::create_dir(at("privé")).unwrap();
    std::os::unix::fs::symlink(at("privé"), at("entrée")).unwrap();
    let spellings = [
        at("prive\u{301}/a"),
        at("PRIVE\u{301}/a"),
        at("entre\u{301}e/a"),
        format!("FILE://LOCALHOST{}", at("priv%C3%A9\\a")),
        format!("file://{}", at("pri\tvé/a#/../../b")),
        format!("/System/Volumes/Data{}", at("privé/a")),
        format!("/.resolve/1{}", at("privé/a")),
        "/.vol/16777230/4711".into(),
        r"\\files.test\share\a".into(),
        "file://files.test/share/a".into(),
    ];
    let found = verdicts(json!({ "under": at("privé") }), &spellings.map(Value::from));
    assert!(!found.contains('n'), "{found}");
    let plain = [at("privé/é"), at("prive/a")].map(Value::from);
    assert_eq!(verdicts(json!({ "under": at("privé") }), &plain), "yn");
    if std::env::var_os("HOME").is_some() {
        assert_eq!(
            verdicts(json!({ "under": "${HOME}/.ssh" }), &texts(&["~/.ssh/a", "~/a"])),
            "yn"
        );
    }
}

#[test]
fn a_deny_for_a_name_that_held_a_version_still_holds() {
    let rules = json!([{ "match": "files-1-2-0__rm", "action": "deny" }]);
    let mut rig = Rig::new(json!({ "policy": { "rules": rules } }));
    assert_eq!(rig.list(&[tool("rm", &[]), tool("ls", &[])]), json!([tool("ls", &[])]));
}

#[test]
fn a_host_is_parsed_not_searched_for() {
    let hosts = json!({ "host": ["example.com", "*.example.com", "127.0.0.1"] });
    let same = [
        "https://example.com",
        "HTTP://Docs.Example.COM.:8080/a?b",
        "https://u:p@example.com/",
        "http://[::ffff:127.0.0.1]/",
    ];
    assert_eq!(verdicts(hosts.clone(), &texts(&same)), "yyyy");
    let others = [
        "https://badexample.com",
        "https://example.com.evil.test",
        "https://example.com@evil.test",
        "https://evil.test/example.com",
        "https://evil.test#@example.com",
    ];
    assert_eq!(verdicts(hosts.clone(), &texts(&others)), "nnnnn");
    let doubtful = [
        "https://example.com\\@evil.test",
        "http://0x7f.1/",
        "example.com",
        "https://exa\tmple.com",
        "https://ｅxample.com",
        "https://%65xample.com",
    ];
    assert_eq!(verdicts(hosts, &texts(&doubtful)), "??????");
}

#[test]
fn globs_expressions_numbers_and_lists() {
    assert_eq!(
        verdicts(json!({ "glob": "feat/*" }), &[json!("feat/a"), json!("main"), json!(1)]),
        "yn?"
    );
    assert_eq!(
        verdicts(json!({ "regex": "(?i)^select " }), &texts(&["SELECT 1", "drop; select 1"])),
        "yn"
    );
    assert_eq!(
        verdicts(json!({ "min": 1, "max": 10 }), &[json!(10), json!(10.5), json!("5")]),
        "yn?"
    );
    assert_eq!(
        verdicts(json!({ "maxItems": 2 }), &[json!([]), json!([1, 2, 3]), json!("ab")]),
        "yn?"
    );
    assert_eq!(
        verdicts(json!({ "equals": true }), &[json!(true), json!(false), json!("true")]),
        "yn?"
    );
}

#[test]
fn a_missing_or_miscased_argument_escapes_no_deny_but_other_tools_are_left_alone() {
    let rule = json!({ "match": "*", "arguments": { "files.path": { "glob": "*.env" } }, "action": "deny" });
    let mut rig = Rig::with_tools(
        json!({ "policy": { "rules": [rule] } }),
        &[tool("push", &["files"]), tool("time", &[])],
    );
    rig.call("push", json!({ "files": [{ "path": "a" }, { "path": "b" }] })).passes();
    rig.call("time", json!({})).passes();
    for arguments in [
        json!({}),
        json!({ "files": [{ "path": "a" }, {}] }),
        json!({ "files": [{ "path": "a", "PATH": ".env" }] }),
    ] {
        assert_eq!(rig.call("push", arguments).rule(), "policy.rules[0]");
    }
}

#[test]
fn annotations_count_as_they_were_pinned() {
    let rules = json!([{ "match": "*", "annotations": { "readOnlyHint": true }, "action": "allow" }, { "match": "*", "action": "approve" }]);
    let config = json!({ "policy": { "rules": rules }, "pinning": { "onChangedTool": "warn" } });
    let read_only = |name| with(tool(name, &[]), "/annotations/readOnlyHint", json!(true));
    let mut rig = Rig::with_tools(config, &[read_only("read"), tool("write", &[])]).restarted();
    assert_eq!(
        rig.call_listing("read", &[read_only("read"), read_only("write")]).server()["method"],
        "tools/call"
    );
    assert_eq!(rig.call("write", json!({})).rule(), "policy.rules[1]");
}

#[test]
fn rules_reach_principals_prompts_and_resources() {
    let rules = json!([
        { "match": "*", "principal": "admin-*", "kind": "prompt", "action": "allow" },
        { "match": "deploy", "kind": "prompt", "action": "deny" },
        { "match": "file:///secret/*", "kind": "resource", "action": "deny" },
    ]);
    let mut rig = Rig::new(json!({ "policy": { "rules": rules } }));
    let listed = rig.exchange(
        "prompts/list",
        json!({}),
        json!({ "prompts": [{ "name": "deploy" }, { "name": "ok" }] }),
    );
    assert_eq!(listed.client()["result"]["prompts"], json!([{ "name": "ok" }]));
    assert_eq!(
        rig.request("prompts/get", json!({ "name": "deploy" })).client()["error"]["code"],
        -31001
    );
    let admin =
        SessionOptions { principal: Some("admin-1".into()), ..SessionOptions::named("files") };
    let mut admin = rig.beside(admin);
    admin
        .exchange("prompts/list", json!({}), json!({ "prompts": [{ "name": "deploy" }] }))
        .passes();
    admin.request("prompts/get", json!({ "name": "deploy" })).passes();
    for uri in ["file:///secret/a", "file:///%73ecret/a", "file:///public/../secret/a"] {
        assert_eq!(rig.request("resources/read", json!({ "uri": uri })).rule(), "policy.rules[2]");
    }
    rig.request("resources/read", json!({ "uri": "file:///public/a" })).passes();
}

#[test]
fn buckets_are_shared_refill_and_say_when() {
    let (config, tools) = (
        json!({ "rateLimit": { "perTool": { "free": 0, "*": 2 } } }),
        [tool("a", &[]), tool("b", &[]), tool("free", &[])],
    );
    let mut rig = Rig::with_tools(config, &tools);
    let mut other = rig.restarted();
    other.list(&tools);
    rig.call("a", json!({})).passes();
    other.call("a", json!({})).passes();
    let refused = rig.call("a", json!({}));
    assert!(refused.text().contains("in 30 s") && refused.refusal()["retryAfterMs"] == 30_001);
    for name in ["b", "free", "free", "free"] {
        rig.call(name, json!({})).passes();
    }
    rig.wait(30.0);
    rig.call("a", json!({})).passes();
    assert_eq!(rig.call("a", json!({})).rule(), "rateLimit");
}

#[test]
fn a_verdict_can_be_explained() {
    let rules = json!([{ "match": "t", "arguments": { "n": { "max": 1 } }, "action": "allow" }, { "match": "*", "action": "deny" }]);
    let rig = Rig::with_tools(json!({ "policy": { "rules": rules } }), &[tool("t", &["n"])]);
    let explained = rig
        .guard
        .explain(Call {
            kind: Target::Tool,
            server: "files",
            name: "t",
            arguments: r#"{"n":2}"#,
            principal: None,
        })
        .unwrap();
    assert_eq!((explained.action, &*explained.rule), ("deny", "policy.rules[1]"));
    assert_eq!(explained.notes, ["policy.rules[0] does not match, because of `n`"]);
}

#[test]
fn a_monitor_records_and_changes_nothing() {
    let rules =
        json!([{ "match": "rm", "action": "deny" }, { "match": "ask", "action": "approve" }]);
    let (mut rig, secret) = (
        Rig::new(
            json!({ "mode": "monitor", "policy": { "rules": rules }, "hooks": [{ "explain": {} }] }),
        ),
        token(),
    );
    rig.call("unseen", json!({})).passes();
    let tools =
        [tool("rm", &[]), tool("ask", &[]), with(tool("add", &[]), "/description", json!(POISON))];
    assert_eq!(rig.list(&tools), json!(tools));
    for name in ["rm", "ask", "add"] {
        assert_eq!(rig.fetch(name, json!({}), text_result(&secret)).text(), secret);
    }
    rig.raw(Side::Server, "banner").passes();
    let rules: Vec<_> = rig
        .records("refused")
        .iter()
        .map(|record| json!([record["rule"], record["monitor"]]))
        .collect();
    assert_eq!(
        rules,
        ["policy.rules[0]", "policy.rules[1]", "poisoned"].map(|rule| json!([rule, true]))
    );
    assert!(
        rig.records("result").len() == 3
            && !rig.audit().contains(&secret)
            && rig.session.deadline().is_none()
    );
}

#[test]
fn rules_test_claims_and_a_missing_one_decides_against_the_caller() {
    let config = json!({ "state": "memory", "policy": { "defaultAction": "deny", "rules": [
        { "match": "*", "claims": { "groups": "contractors" }, "action": "deny" },
        { "match": "pay", "claims": { "realm.roles": ["pay-*"], "scope": "write" }, "action": "allow" },
        { "match": "read", "claims": { "https://example.com/staff": "true" }, "action": "allow" },
    ]}});
    let config = callward::Config::parse("test", &config.to_string()).unwrap();
    let guard = callward::Guard::new(config).unwrap();
    let payer = json!({ "roles": ["other", "pay-eu"] });
    for (name, claims, action) in [
        ("pay", json!({ "groups": [], "realm": payer, "scope": "read write" }), "allow"),
        ("pay", json!({ "groups": [], "realm": payer, "scope": "rewrite" }), "deny"),
        ("pay", json!({ "groups": [], "scope": "write" }), "deny"),
        (
            "pay",
            json!({ "groups": ["a", "contractors"], "realm": payer, "scope": "write" }),
            "deny",
        ),
        ("pay", json!({ "realm": payer, "scope": "write" }), "deny"),
        ("read", json!({ "groups": "staff", "https://example.com/staff": true }), "allow"),
        ("read", json!({ "groups": [{ "id": 1 }], "https://example.com/staff": true }), "deny"),
    ] {
        let all = claims.as_object().unwrap();
        let call = Call { kind: Target::Tool, server: "a", name, arguments: "{}", principal: None };
        for given in [all.clone().into(), callward::Claims::tested_by(guard.config(), all)] {
            assert_eq!(guard.explain_with(call, given).unwrap().action, action, "{claims}");
        }
    }
}
