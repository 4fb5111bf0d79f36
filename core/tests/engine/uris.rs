//! Rules about resources hold however a URI is spelled.

use callward::config::Target;
use callward::{Call, Config, Guard};
use fastrand::Rng;
use serde_json::json;

fn guard(pattern: &str, action: &str) -> Guard {
    let rule = json!({ "match": pattern, "kind": "resource", "action": action });
    let default = if action == "deny" { "allow" } else { "deny" };
    let config =
        json!({ "state": "memory", "policy": { "defaultAction": default, "rules": [rule] } });
    Guard::new(Config::parse("test", &config.to_string()).unwrap()).unwrap()
}

fn allows(guard: &Guard, name: &str) -> bool {
    let call =
        Call { kind: Target::Resource, server: "files", name, arguments: "{}", principal: None };
    guard.explain(call).unwrap().action == "allow"
}

#[test]
fn no_spelling_escapes_a_deny() {
    let cases: [(&str, &[&str]); 6] = [
        (
            "file:///srv/secret/*",
            &[
                "FILE:///srv/secret/a",
                "file://localhost/srv/secret/a",
                "file:///srv\\secret/a",
                "file:/srv//secret/a",
                "file://elsewhere/srv/secret/a",
                "file:///srv/Secret/a",
                "file:///srv/secret",
            ],
        ),
        ("files__FILE://localhost/srv/my secret/*", &["file:///srv/my%20secret/a"]),
        ("file:///srv/privé/*", &["file:///srv/prive%CC%81/a", "file:///srv/prive\u{301}/a"]),
        ("file:///srv/__private__/*", &["file:///srv/__private__/a"]),
        ("*.env", &["file:///a/.env?x", "file:///a/.env#x", "file:///a/%2Eenv"]),
        ("db://users/*", &["DB://users/1", "db://me@users/1", " db://us\ters/1"]),
    ];
    for (pattern, uris) in cases {
        let guard = guard(pattern, "deny");
        for uri in uris {
            assert!(!allows(&guard, uri), "{pattern} {uri}");
        }
        assert!(allows(&guard, "file:///srv/public/a") && allows(&guard, "notes://today"));
    }
}

#[test]
fn an_allow_covers_plain_uris_and_no_disguise() {
    let cases = [
        ("file:///docs/*.md", "file:///docs/A%20b.md", "file:///docs/key?.md"),
        ("file://*", "file:///a/b", "https://a.test/"),
        ("https://a.test:*", "https://a.test:8080/x", "https://a.test:1@b.test/"),
        ("https://a.test/find?q=*", "https://a.test/find?q=1", "https://a.test/other?q=1"),
        ("*://a.test/*", "https://a.test/x?y", "https://b.test/?://a.test/"),
        ("files__*", "x:/../y", ""),
    ];
    for (pattern, plain, other) in cases {
        let guard = guard(pattern, "allow");
        assert!(allows(&guard, plain), "{pattern}");
        assert!(other.is_empty() || !allows(&guard, other), "{pattern}");
    }
}

/// A URI in or near the folder, with a few characters changed, encoded or put in.
fn mangled(folder: &str, random: &mut Rng) -> String {
    let pieces = [
        "/",
        "\\",
        "//",
        "\t",
        "\n",
        " ",
        ".",
        "..",
        "/./",
        "/x/../",
        "/%2e%2E/",
        "%2f",
        "%5C",
        "?",
        "#",
        "@",
        "u:p@",
        ":",
        ":443",
        ":0443",
        "localhost",
        "LocalHost",
        "ｅ",
        "。",
        "\u{ad}",
        "\0",
        "|",
        "0x",
        "0",
        "%",
    ];
    let mut uri: Vec<String> = format!("{folder}a").chars().map(String::from).collect();
    for _ in 0..random.u8(..4) {
        let at = random.usize(..uri.len());
        match random.u8(..6) {
            0 => uri[at] = uri[at].to_uppercase(),
            1 => uri[at] = uri[at].bytes().map(|byte| format!("%{byte:02x}")).collect(),
            2 => uri[at].clear(),
            3 => uri[at] = random.choice(pieces).unwrap().into(),
            _ => uri[at].insert_str(0, random.choice(pieces).unwrap()),
        }
    }
    uri.concat()
}

#[test]
fn what_whatwg_reads_as_inside_is_denied_and_only_that_is_allowed() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let mut random = Rng::with_seed(number("SEED", 1));
    for folder in [
        "file:///srv/e/",
        "file:///c:/e/",
        "https://e.test/e/",
        "http://127.0.0.1/e/",
        "ws://[::1]:81/e/",
        "db://e/e/",
    ] {
        let [denying, allowing] =
            ["deny", "allow"].map(|action| guard(&format!("{folder}*"), action));
        let (mut inside, mut passed) = (0, 0);
        for _ in 0..number("CASES", 3000) {
            let uri = mangled(folder, &mut random);
            let Ok(mut parsed) = url::Url::parse(&uri) else { continue };
            let _ = (parsed.set_username(""), parsed.set_password(None));
            let is_inside = parsed.as_str().starts_with(folder);
            assert!(!(is_inside && allows(&denying, &uri)), "{uri:?} is {parsed}, and escapes");
            assert!(is_inside || !allows(&allowing, &uri), "{uri:?} is {parsed}, and is allowed");
            inside += u32::from(is_inside);
            passed += u32::from(allows(&denying, &uri));
        }
        assert!(inside > 300 && passed > 300, "{folder}: {inside} {passed}");
    }
}
