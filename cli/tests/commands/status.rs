//! `callward status`, and the notifications that say that something waits.
#![cfg(target_os = "linux")]

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::home::*;

fn problems(home: &Home) -> String {
    let ran = home.run("status --json");
    let problems = serde_json::from_str::<Value>(&ran.out).unwrap()["problems"].take();
    assert_eq!(ran.status, i32::from(problems != json!([])));
    problems.to_string()
}

fn asking(more: Value) -> Value {
    json!({ "policy": { "rules": [{ "match": "agent__shell", "action": "approve" }] }, "notify": more })
}

fn shell_call() -> String {
    let input = json!({ "command": "ls" });
    json!({ "hook_event_name": "BeforeTool", "tool_name": "run_shell_command", "tool_input": input })
        .to_string()
}

#[test]
fn status_names_each_thing_that_needs_attention() {
    let home = Home::new(asking(json!({ "desktop": false })));
    let servers = json!({ "notes": { "command": "notes" }, "off": { "command": "off" } });
    let settings = json!({ "mcpServers": servers, "mcp": { "excluded": ["off"] } });
    home.write(".gemini/settings.json", settings.to_string());
    let found = problems(&home);
    assert!(found.contains(": notes. Run") && found.contains("tools are missing"), "{found}");
    home.run("wrap --yes --servers-only");
    assert_eq!(["status", "status --servers-only"].map(|it| home.run(it).status), [1, 0]);
    home.run("wrap --yes");
    assert_eq!(problems(&home), "[]");

    home.feed(&["hook", "--client", "gemini"], &shell_call());
    assert!(problems(&home).contains("Waiting for you: 1 call"));
    let screen = home.run("status").out;
    assert!(screen.contains("1 of 1") && screen.contains("1 refused"), "{screen}");

    let text = format!("GITHUB_TOKEN={}\n", token());
    home.write(".env", &text);
    let read = json!({ "hook_event_name": "PostToolUse", "tool_name": "read",
        "tool_input": { "filePath": ".env" }, "tool_response": text });
    let masked = home.feed(&["hook", "--client", "opencode"], &read.to_string()).out;
    assert!(!problems(&home).contains("placeholder"));
    home.write(".env", serde_json::from_str::<Value>(&masked).unwrap()["result"].as_str().unwrap());
    assert!(problems(&home).contains(".env contains a placeholder"));

    home.write(".local/share/callward/bin/callward", "an older one");
    assert!(problems(&home).contains("is not this version"));
    std::fs::remove_file(home.path(".local/share/callward/bin/callward")).unwrap();
    assert!(problems(&home).contains("is missing"));
    home.write("guard.json", "{ \"polcy\": 1 }");
    home.write(".cursor/mcp.json", "{");
    let found = problems(&home);
    assert!(found.contains("polcy") && found.contains("mcp.json:1"), "{found}");
}

#[test]
fn a_waiting_call_reaches_the_desktop_and_the_webhook_once() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/alerts", listener.local_addr().unwrap());
    let home = Home::new(asking(json!({ "webhook": url })));
    home.write("bin/notify-send", format!("#!/bin/sh\necho \"$2\" >> {:?}\n", home.path("shown")));
    std::fs::set_permissions(home.path("bin/notify-send"), PermissionsExt::from_mode(0o755))
        .unwrap();
    let webhook = std::thread::spawn(move || {
        let (mut stream, mut request) = (listener.accept().unwrap().0, Vec::new());
        while !request.ends_with(b"\"}") {
            let mut byte = [0];
            stream.read_exact(&mut byte).unwrap();
            request.extend(byte);
        }
        stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").unwrap();
        String::from_utf8(request).unwrap()
    });
    for _ in 0..2 {
        let mut hook = home.command(&["hook", "--client", "gemini"]);
        let mut hook = hook.env("PATH", home.path("bin")).spawn().unwrap();
        hook.stdin.take().unwrap().write_all(shell_call().as_bytes()).unwrap();
        assert!(hook.wait_with_output().unwrap().status.success());
    }
    let request = webhook.join().unwrap();
    assert!(request.starts_with("POST /alerts") && request.contains(r#""kind":"approval""#));
    let shown = std::fs::read_to_string(home.path("shown")).unwrap();
    assert_eq!(shown, "A call waits for your approval. Run: callward approve\n");
}
