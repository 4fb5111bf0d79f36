//! What a person does about masked values: mend a file, allow a false alarm, and check a write.

use std::time::SystemTime;

use callward::{Config, Guard, SessionOptions, ToolAction, Tools};
use serde_json::{Value, json};

use crate::home::{Home, token};

/// An agent's tools, in a process of their own on the home's config and state.
fn tools(home: &Home) -> Tools {
    let mut config = Config::load(&home.path("guard.json")).unwrap();
    config.state = Some(home.path("state").into());
    let tools = Guard::new(config).unwrap().tools(SessionOptions::named("app")).unwrap();
    for name in ["read", "write"] {
        let schema = json!({ "properties": { "path": {}, "content": {} } });
        let hints = json!({ "openWorldHint": false });
        let definition = json!({ "name": name, "inputSchema": schema, "annotations": hints });
        tools.declare(&definition.to_string()).unwrap();
    }
    tools
}

fn read(home: &Home, name: &str) -> String {
    let (text, now) = (std::fs::read_to_string(home.path(name)).unwrap(), SystemTime::now());
    let arguments = json!({ "path": home.path(name) }).to_string();
    let step = tools(home).start("read", &arguments, now).0.finish(&json!(text).to_string(), now);
    let ToolAction::Return { value, .. } = step.action else { panic!("{step:?}") };
    value.map_or(text, |value| serde_json::from_str(&value).unwrap())
}

fn run(home: &Home, words: &[&str]) -> (i32, String) {
    let ran = home.command(words).stdin(std::process::Stdio::null()).output().unwrap();
    (ran.status.code().unwrap(), String::from_utf8([ran.stdout, ran.stderr].concat()).unwrap())
}

#[test]
fn restore_shows_strays_and_with_a_yes_puts_their_values_back() {
    let (home, secret) = (Home::new(json!({})), token());
    let file = format!("PORT=1\r\nTOKEN={secret}\r\n");
    home.write("app/.env", &file);
    let masked = read(&home, "app/.env");
    home.write("app/.env", &masked);
    assert!(run(&home, &["scan", "app"]).1.contains("stray-placeholder"));
    let (status, shown) = run(&home, &["restore"]);
    assert!(status == 2 && shown.contains(".env:2: put its value back"), "{shown}");
    assert_eq!(std::fs::read_to_string(home.path("app/.env")).unwrap(), masked);
    let (status, shown) = run(&home, &["restore", "--yes"]);
    assert!(status == 0 && !shown.contains(&secret), "{shown}");
    assert_eq!(std::fs::read_to_string(home.path("app/.env")).unwrap(), file);

    let utf_16 = |text: &str| {
        Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes))
    };
    let unknown = "A=[REDACTED:jwt:0123456789abcdef]";
    home.write("copy", utf_16(&format!("{masked}{unknown}")));
    let (status, shown) = run(&home, &["restore", "copy", "--yes"]);
    assert!(status == 1 && shown.contains("in this new place"), "{shown}");
    assert_eq!(std::fs::read(home.path("copy")).unwrap(), utf_16(&format!("{file}{unknown}")));
}

#[test]
fn allow_lets_one_value_through_and_keeps_the_configs_comments() {
    let (home, sample, real) = (Home::new(json!({})), token(), token());
    home.write("guard.json", "// mine\n{ \"redaction\": { \"disable\": [], }, }\n");
    home.write(".env", format!("SAMPLE={sample}\nREAL={real}\n"));
    read(&home, ".env");
    let log = std::fs::read_to_string(home.path("state/audit.jsonl")).unwrap();
    let result: Value = serde_json::from_str(log.lines().last().unwrap()).unwrap();
    let id = result["id"].as_str().unwrap();
    assert!(run(&home, &["why", id]).1.contains(&format!("callward allow {id}")));
    let (status, shown) = run(&home, &["allow", id, "--yes"]);
    assert!(status == 2 && shown.contains(".env:2") && !shown.contains(&real), "{shown}");
    assert_eq!(run(&home, &["allow", id, "--line", "1", "--yes"]).0, 0);
    let masked = read(&home, ".env");
    assert!(masked.contains(&sample) && !masked.contains(&real), "{masked}");
    assert!(std::fs::read_to_string(home.path("guard.json")).unwrap().starts_with("// mine\n"));
}

#[test]
fn an_exception_can_name_a_path() {
    let home = Home::new(json!({ "redaction": { "exceptions": [{ "path": "*/fixtures/*" }] } }));
    let secret = token();
    for (name, is_shown) in [("fixtures/a.env", true), ("fixtures/../b.env", false)] {
        home.write(name, format!("TOKEN={secret}\n"));
        assert_eq!(read(&home, name).contains(&secret), is_shown, "{name}");
    }
}

#[test]
fn approve_shows_a_write_as_a_diff() {
    let (home, secret) = (Home::new(json!({})), token());
    home.write(".env", format!("PORT=1\nTOKEN={secret}\n"));
    read(&home, ".env");
    let write = json!({ "path": home.path(".env"), "content": "PORT=1\nTOKEN=****\n" });
    let _ = tools(&home).start("write", &write.to_string(), SystemTime::now());
    let shown = run(&home, &["approve"]).1;
    let diff = "      | PORT=1\n      - TOKEN=[REDACTED]\n      + TOKEN=****\n";
    assert!(shown.contains(diff), "{shown}");
}

#[test]
fn allow_sees_a_finding_again_when_its_text_is_in_no_file() {
    let (home, sample) = (Home::new(json!({})), token());
    let read_and_delete = || {
        home.write("page.txt", format!("An example:\nuse {sample} here\n"));
        let masked = read(&home, "page.txt");
        std::fs::remove_file(home.path("page.txt")).unwrap();
        masked
    };
    read_and_delete();
    let log = std::fs::read_to_string(home.path("state/audit.jsonl")).unwrap();
    let result: Value = serde_json::from_str(log.lines().last().unwrap()).unwrap();
    let allow = || run(&home, &["allow", result["id"].as_str().unwrap(), "--yes"]);
    let (status, shown) = allow();
    assert!(status == 1 && shown.contains("Have the agent repeat the call"), "{shown}");
    assert!(!read_and_delete().contains(&sample));
    let (status, shown) = allow();
    assert!(status == 0 && shown.contains("line 2") && shown.contains("use **** here"), "{shown}");
    assert!(read_and_delete().contains(&sample));
}
