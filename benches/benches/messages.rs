//! Whole calls through a session, with every default guard on and the audit log on disk.

use std::hint::black_box;
use std::time::SystemTime;

use callward::config::{Hook, Stage};
use callward::{Config, Functions, Guard, Reply, Session, SessionOptions, Side};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use serde_json::{Value, json};

const CALL: &[u8] = br#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"get","arguments":{"key":"orders/17"}}}"#;

struct Bench {
    session: Session,
    functions: Functions,
    _state: tempfile::TempDir,
}

impl Bench {
    fn new(mut config: Value) -> Self {
        let state = tempfile::tempdir().unwrap();
        config["state"] = json!(state.path());
        config["rateLimit"] = json!({ "perMinute": 1e9 });
        config["audit"] = json!({ "keepFiles": 1 });
        let guard = Guard::new(Config::parse("bench", &config.to_string()).unwrap()).unwrap();
        let (mut session, now) =
            (guard.session(SessionOptions::named("shop")).unwrap(), SystemTime::now());
        let tool = json!({ "name": "get", "inputSchema": { "properties": { "key": {} } } });
        drop(session.inspect(
            Side::Client,
            br#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#,
            now,
        ));
        drop(session.inspect(Side::Server, &answer(json!({ "tools": [tool] })), now));
        Self { session, functions: Functions::new(&guard), _state: state }
    }

    fn round_trip(&mut self, answer: &[u8]) {
        for (from, bytes) in [(Side::Client, CALL), (Side::Server, answer)] {
            let step = self.session.inspect(from, bytes, SystemTime::now());
            let step = black_box(self.functions.settle(&mut self.session, step));
            assert_eq!(step.send[0].to, from.other());
        }
    }
}

fn answer(result: Value) -> Vec<u8> {
    json!({ "jsonrpc": "2.0", "id": 1, "result": result }).to_string().into_bytes()
}

/// A result of about `size` bytes of this repository's own code and prose.
fn text(size: usize, secret_every: Option<usize>) -> Vec<u8> {
    let source =
        [include_str!("../../core/wire/src/json/parse.rs"), include_str!("../../LICENSE")].concat();
    let mut text = String::new();
    for (number, line) in source.lines().cycle().enumerate() {
        if secret_every.is_some_and(|every| number % every == 0) {
            text += &format!(
                "TOKEN=ghp_{}\n",
                String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(36))
            );
        }
        text += line;
        text.push('\n');
        if text.len() >= size {
            break;
        }
    }
    answer(json!({ "content": [{ "type": "text", "text": text }] }))
}

fn sizes(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("call");
    let row = |id| json!({ "id": id, "customer": format!("customer-{id}"), "status": "shipped", "total": 12.5 });
    let mut answers = vec![(
        "1000 rows".to_owned(),
        answer(json!({ "structuredContent": { "rows": Value::from_iter((0..1000).map(row)) } })),
    )];
    for (name, size) in [("200 B", 200), ("4 KB", 4 << 10), ("64 KB", 64 << 10), ("1 MB", 1 << 20)]
    {
        answers.push((format!("clean {name}"), text(size, None)));
        answers.push((format!("secrets {name}"), text(size, Some(50))));
    }
    for (name, size) in [("100 KB", 100 << 10), ("1 MB", 1 << 20)] {
        answers.push((format!("a secret a line {name}"), text(size, Some(1))));
    }
    for (name, answer) in answers {
        let mut bench = Bench::new(json!({}));
        group.throughput(Throughput::Bytes(answer.len() as u64));
        group.bench_function(name, |bencher| bencher.iter(|| bench.round_trip(&answer)));
    }
}

fn rules_and_hooks(criterion: &mut Criterion) {
    let rules = |rule: fn(usize) -> Value| {
        Bench::new(json!({ "policy": { "rules": Value::from_iter((0..1000).map(rule)) } }))
    };
    let hooks = |count, tools: &str| {
        let mut bench = Bench::new(json!({}));
        for _ in 0..count {
            let options = Hook {
                tools: Some(tools.into()),
                on: Some(vec![Stage::Request]),
                ..Hook::default()
            };
            bench.functions.hook(options, |_| Reply::Continue).unwrap();
        }
        bench
    };
    let benches = [
        ("none", Bench::new(json!({}))),
        (
            "1000 rules for other tools",
            rules(|n| json!({ "match": format!("*__tool_{n}_*"), "action": "deny" })),
        ),
        (
            "1000 rules on its argument",
            rules(
                |n| json!({ "match": "*", "arguments": { "key": { "glob": format!("private/{n}/*") } }, "action": "deny" }),
            ),
        ),
        ("10 hooks for other tools", hooks(10, "other_*")),
        ("1 hook", hooks(1, "get")),
    ];
    let (mut group, answer) = (criterion.benchmark_group("small call with"), text(200, None));
    for (name, mut bench) in benches {
        group.bench_function(name, |bencher| bencher.iter(|| bench.round_trip(&answer)));
    }
}

criterion_group!(benches, sizes, rules_and_hooks);
criterion_main!(benches);
