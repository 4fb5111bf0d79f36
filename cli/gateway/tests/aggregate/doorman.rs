use std::fs;
use std::path::Path;

use callward::{ChangeStatus, Config, Guard};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::world::*;

/// The hashes come from Python's `json` and `hashlib`, by doorman's recipe.
const PINS: &str = r#"{"version": 1, "servers": {"notes": {
    "same": {"hash": "bd11eacdd6fe257b9803c6195d3e6c7c57367beca320476884b4997185d1bc28", "pinnedAt": "2026-07-01T10:00:00.000Z"},
    "changed": {"hash": "ac40a62667ab2d1decc708099d939ffe96c98b27a2f7fc15b9fe860a8546e4ab", "pinnedAt": "2026-07-01T10:00:00.000Z"}
}}}"#;
const AUDIT: &str = "{\"ts\":\"2026-07-01T10:00:00.000Z\",\"event\":\"gateway_start\"}\n";

fn tools() -> Fake {
    // Doorman hashes neither `outputSchema` nor an annotation that its SDK does not know.
    let same = json!({
        "name": "same", "title": "Café ☕", "description": "Reads a \"note\".\n",
        "inputSchema": {"type": "object", "properties": {"z": {"minimum": 1.0, "type": "number"}, "a": {"type": "string"}}},
        "annotations": {"readOnlyHint": true, "vendor": 1}, "outputSchema": {"type": "object"},
    });
    let changed = json!({"name": "changed", "description": "Does another job.", "inputSchema": {"type": "object"}});
    listing(json!({"tools": [same, changed, tool("new")]}))
}

fn start(folder: &Path, mut config: Value) -> World {
    (config["servers"], config["state"]) = (json!({"notes": {"command": "fake"}}), "state".into());
    let file = folder.join("doorman.config.json");
    fs::write(&file, config.to_string()).unwrap();
    World::with_config([("notes", tools())], Config::load(&file).unwrap()).initialized()
}

fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    folder
}

#[test]
fn its_pins_hold_and_its_files_are_only_read() {
    let named = json!({"pinning": {"pinFile": "mine.json"}, "audit": {"file": "mine.jsonl"}});
    for (pins, audit, config) in [
        ("doorman.config.pins.json", "doorman.config.audit.jsonl", json!({})),
        ("mine.json", "mine.jsonl", named),
    ] {
        let as_saved = format!("\u{feff}{}", PINS.replace('\n', "\r\n"));
        let folder = folder_with(&[(pins, &as_saved), (audit, AUDIT)]);
        let mut world = start(folder.path(), config);
        assert!(!world.ask("tools/list", json!({})).to_string().contains("another job"));
        for name in ["notes__same", "notes__new"] {
            world.exchange("tools/call", json!({"name": name}), "notes", text_result("ok"));
        }
        assert_eq!(
            rule_of(&world.ask("tools/call", json!({"name": "notes__changed"}))),
            "pin-changed"
        );

        // As `callward review` would, without the config.
        let state = folder.path().join("state");
        let reviewer =
            Guard::new(Config { state: Some(state.clone().into()), ..Config::default() }).unwrap();
        let changes = reviewer.changes(None).unwrap();
        assert_eq!(
            changes.iter().map(|one| (&*one.name, one.status)).collect::<Vec<_>>(),
            [("changed", ChangeStatus::Changed)]
        );
        reviewer.approve_changes(&changes, world.now).unwrap();
        world.exchange("tools/call", json!({"name": "notes__changed"}), "notes", text_result("ok"));

        assert_eq!(
            [pins, audit].map(|name| fs::read_to_string(folder.path().join(name)).unwrap()),
            [&as_saved, AUDIT]
        );
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 4);
        assert!(state.join("pins.json").exists() && state.join("audit.jsonl").exists());
    }
}

#[test]
fn its_settings_for_new_and_changed_tools_hold() {
    let folder = folder_with(&[("doorman.config.pins.json", PINS)]);
    let mut world =
        start(folder.path(), json!({"pinning": {"onNewTool": "block", "onChangedTool": "warn"}}));
    assert_eq!(world.tools(), ["notes__same", "notes__changed"]);
    world.exchange("tools/call", json!({"name": "notes__changed"}), "notes", text_result("ok"));
    assert_eq!(world.status()["servers"][0]["awaitingReview"], 2);
}

#[test]
fn damaged_pins_refuse_calls_instead_of_trusting_anew() {
    for (name, config) in [
        ("doorman.config.pins.json", json!({})),
        ("mine.json", json!({"pinning": {"pinFile": "mine.json"}})),
    ] {
        let folder = folder_with(&[(name, &PINS[..100])]);
        let mut world = start(folder.path(), config);
        assert!(world.tools().is_empty());
        assert_eq!(
            world.ask("tools/call", json!({"name": "notes__changed"}))["result"]["isError"],
            true
        );
        assert!(world.status()["stateProblem"].as_str().unwrap().contains(name));
        assert_eq!(fs::read_to_string(folder.path().join(name)).unwrap(), PINS[..100]);
        world.assert_quiet();
    }
}

#[test]
fn files_of_our_own_stay_in_use_under_its_names() {
    let folder = folder_with(&[]);
    let config =
        json!({"pinning": {"pinFile": "doorman.config.pins.json"}, "audit": {"file": "log.jsonl"}});
    let sizes = [(); 2].map(|()| {
        assert_eq!(start(folder.path(), config.clone()).tools().len(), 3);
        fs::metadata(folder.path().join("log.jsonl")).unwrap().len()
    });
    assert!(sizes[0] < sizes[1] && !folder.path().join("state/pins.json").exists());
}

#[test]
fn a_call_that_reaches_its_pins_needs_a_person() {
    let folder = folder_with(&[("doorman.config.pins.json", PINS)]);
    let mut world = start(folder.path(), json!({}));
    let path = folder.path().join("doorman.config.pins.json");
    let id =
        world.request("tools/call", json!({"name": "notes__new", "arguments": {"path": path}}));
    let question = world.next_heard();
    world.client_sends(json!({"id": question["id"], "result": {"action": "decline"}}));
    assert_eq!(rule_of(&world.reply_to(id)), "own-state");
    world.assert_quiet();
}
