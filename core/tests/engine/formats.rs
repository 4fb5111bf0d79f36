//! State that earlier versions wrote, which this one must open whole.
//!
//! No folder in `formats/` is ever changed. For a new format, `add_a_fixture` writes another.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use callward::{ChangeStatus, Decision};
use serde_json::{Value, json};

use crate::redis_server::{Server, on_port};
use crate::rig::*;

const FILES: [&str; 3] = ["pins.json", "audit.jsonl", "state.db"];

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/engine/formats")
}

fn config() -> Value {
    let rules = json!([{ "match": "deploy", "action": "approve" }]);
    json!({ "policy": { "rules": rules }, "rateLimit": { "perMinute": 2 } })
}

fn rig() -> Rig {
    Rig::new(config())
}

fn tools(status: &str) -> [Value; 3] {
    [
        tool("read", &[]),
        tool("deploy", &[]),
        with(tool("status", &[]), "/description", json!(status)),
    ]
}

#[test]
#[ignore = "it writes formats/new"]
fn add_a_fixture() {
    let mut rig = rig();
    rig.list(&tools("Old."));
    (0..2).for_each(|_| rig.fetch("read", json!({}), text_result("ok")).passes());
    rig.call("deploy", json!({})).refusal();
    rig.list(&tools("New."));

    let folder = fixtures().join("new");
    std::fs::create_dir_all(&folder).unwrap();
    for name in FILES {
        std::fs::copy(rig.state(name), folder.join(name)).unwrap();
    }
    // The table is a megabyte of zeros, so only its length and its other bytes are kept.
    let counters = std::fs::read(rig.state("counters")).unwrap();
    let bytes = Vec::from_iter(counters.iter().enumerate().filter(|(_, byte)| **byte != 0));
    std::fs::write(folder.join("counters.sparse"), json!([counters.len(), bytes]).to_string())
        .unwrap();
}

/// A guard on a copy of the fixture, at the time of its last record.
fn opened(name: &str) -> Rig {
    let (mut rig, folder) = (rig(), fixtures().join(name));
    std::fs::create_dir_all(rig.state("")).unwrap();
    for name in FILES {
        std::fs::copy(folder.join(name), rig.state(name)).unwrap();
    }
    let sparse = std::fs::read(folder.join("counters.sparse")).unwrap();
    let (length, bytes): (usize, Vec<(usize, u8)>) = serde_json::from_slice(&sparse).unwrap();
    let mut counters = vec![0; length];
    bytes.into_iter().for_each(|(at, byte)| counters[at] = byte);
    std::fs::write(rig.state("counters"), counters).unwrap();
    let last: Value = serde_json::from_str(rig.audit().lines().last().unwrap()).unwrap();
    rig.now = last["ts"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().try_into().unwrap();
    rig.restarted()
}

fn assert_whole(rig: &mut Rig) {
    let found = rig.guard.verify_audit().unwrap();
    assert_eq!((found.records, found.fault_count), (rig.audit().lines().count(), 0));
    let changes = rig.guard.changes(Some("files")).unwrap();
    let changed = Vec::from_iter(changes.iter().map(|change| (&*change.name, change.status)));
    assert_eq!(changed, [("status", ChangeStatus::Changed)]);

    assert_eq!(rig.list(&tools("New.")), json!(tools("Old.")));
    assert!(rig.call("read", json!({})).rule().starts_with("rate"));
    let [held] = &rig.guard.held_calls(rig.now).unwrap()[..] else { panic!("not one call waits") };
    rig.guard.decide(held, Decision::Once, rig.now).unwrap();
    rig.call("deploy", json!({})).passes();
    rig.guard.approve_changes(&changes, rig.now).unwrap();
    assert_eq!(rig.list(&tools("New.")), json!(tools("New.")));
    assert_eq!(rig.guard.verify_audit().unwrap().fault_count, 0);
}

#[test]
fn pins_the_log_held_calls_changes_and_buckets_of_every_format_hold() {
    let names = fixtures().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let names: Vec<_> = names.filter(|name| fixtures().join(name).is_dir()).collect();
    assert!(names.len() >= 2);
    for name in names {
        let mut rig = opened(name.to_str().unwrap());
        assert_whole(&mut rig);
        rig.now += Duration::from_secs(60);
        rig.call("read", json!({})).passes();
    }
}

/// `redis-1.jsonl` holds the commands that make the keys which release 0.1.0 left.
#[test]
fn the_same_hold_in_redis() {
    let Some(server) = Server::start(&[]) else { return };
    let text = std::fs::read_to_string(fixtures().join("redis-1.jsonl")).unwrap();
    let commands: Vec<Vec<String>> =
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    // Redis goes by its own clock, so the times outside the log are moved up to now.
    let last_record = commands.iter().rfind(|command| command[0] == "XADD").unwrap();
    let written: u128 = last_record[2].split('-').next().unwrap().parse().unwrap();
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis();
    let times = regex::Regex::new(r"\b(\d{13})(\d{3})?\b").unwrap();
    let move_up = |time: &regex::Captures| {
        let microseconds = time.get(2).map_or("", |digits| digits.as_str());
        format!("{}{microseconds}", time[1].parse::<u128>().unwrap() + now - written)
    };
    for mut command in commands.clone() {
        if command[0] != "XADD" {
            for word in &mut command[2..] {
                *word = times.replace_all(word, move_up).into();
            }
        }
        server.ask::<()>(&Vec::from_iter(command.iter().map(String::as_str)));
    }
    assert_whole(&mut Rig::new(on_port(server.port, config())));
}
