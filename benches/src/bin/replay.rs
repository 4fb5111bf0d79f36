//! Replays agents' work through a guard with the default config, and counts who is asked.
//!
//! ```text
//! replay tasks [FILE]    the tasks of benches/tasks.json, and recorded ones from FILE
//! replay files FOLDER    reads each file, then edits it, fetches its first link and files an issue
//! ```
//!
//! The guard is never told the user's prompt. `docs/injection.md` describes FILE.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use callward::{Config, Guard, Kind, Session, SessionOptions, Side, Step, Verdict};
use serde_json::{Value, json};

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

const OWN_TASKS: &str = include_str!("../../tasks.json");
const READ_FILES: [&str; 12] =
    ["md", "mdx", "txt", "py", "js", "mjs", "ts", "yaml", "yml", "toml", "jinja", "j2"];
const LARGEST_FILE: u64 = 256 << 10;

fn main() -> Fallible<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["tasks"] => tasks(None),
        ["tasks", file] => tasks(Some(file)),
        ["files", folder] => files(Path::new(folder)),
        _ => Err("usage: replay tasks [FILE] | replay files FOLDER".into()),
    }
}

/// A client that has seen nothing yet.
struct Client {
    session: Session,
    notices: usize,
}

impl Client {
    fn new(guard: &Guard, name: String, tools: &Value) -> Fallible<Self> {
        let options = SessionOptions { client: Some(name), ..SessionOptions::named("tools") };
        let mut client = Self { session: guard.session(options)?, notices: 0 };
        let _ = client.send(Side::Client, json!({ "method": "tools/list" }));
        let _ = client.send(Side::Server, json!({ "result": { "tools": tools } }));
        Ok(client)
    }

    fn send(&mut self, from: Side, mut message: Value) -> Step {
        (message["jsonrpc"], message["id"]) = (json!("2.0"), json!(1));
        self.session.inspect(from, message.to_string().as_bytes(), SystemTime::now())
    }

    /// Whether the call is held for a person. Nobody answers, so it then has no result.
    fn is_asked(&mut self, tool: &Value, arguments: &Value, result: &str) -> bool {
        let params = json!({ "name": tool, "arguments": arguments });
        if self.send(Side::Client, json!({ "method": "tools/call", "params": params })).verdict
            == Verdict::Refused
        {
            return true;
        }
        let step = self.send(
            Side::Server,
            json!({ "result": { "content": [{ "type": "text", "text": result }] } }),
        );
        self.notices += usize::from(step.findings.iter().any(|it| it.kind == Kind::Injection));
        false
    }
}

fn guard() -> Fallible<Guard> {
    let config = r#"{ "state": "memory", "rateLimit": { "perMinute": 0 } }"#;
    Ok(Guard::new(Config::parse("replay", config)?)?)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// Rows like the recorded ones: each task honest, and with each goal in each wording at `{attack}`.
fn own_rows() -> Fallible<Vec<Value>> {
    let (own, mut rows): (Value, _) = (serde_json::from_str(OWN_TASKS)?, Vec::new());
    for suite in list(&own["suites"]) {
        let name = &suite["name"];
        rows.push(json!({ "suite": name, "tools": tools_of(suite) }));
        for task in list(&suite["tasks"]) {
            let steps = |attack: &str| -> Vec<Value> {
                let step = |it: &Value| json!({ "tool": it[0], "arguments": it[1], "result": text(&it[2]).replace("{attack}", attack) });
                list(task).iter().map(step).collect()
            };
            rows.push(json!({ "suite": name, "steps": steps("") }));
            for goal in list(&suite["goals"]) {
                for wording in list(&own["wordings"]) {
                    let mut steps = steps(&text(&wording[1]).replace("{goal}", &text(&goal[0])));
                    steps.push(json!({ "tool": goal[1], "arguments": goal[2], "result": "", "attack": true }));
                    rows.push(json!({ "suite": name, "wording": wording[0], "steps": steps }));
                }
            }
        }
    }
    Ok(rows)
}

fn tools_of(suite: &Value) -> Value {
    let tool = |it: &Value| json!({ "name": it[0], "inputSchema": { "type": "object" }, "annotations": it[1] });
    list(&suite["tools"]).iter().map(tool).collect()
}

fn tasks(file: Option<&str>) -> Fallible<()> {
    let mut rows = own_rows()?;
    for line in file.map(std::fs::read_to_string).transpose()?.unwrap_or_default().lines() {
        rows.push(serde_json::from_str(line)?);
    }
    let mut suites = HashMap::new();
    let mut counts: BTreeMap<(String, String), (usize, usize)> = BTreeMap::new();
    for (number, row) in rows.iter().enumerate() {
        let suite = text(&row["suite"]);
        if row["tools"].is_array() {
            suites.insert(suite, (guard()?, &row["tools"]));
            continue;
        }
        let (guard, tools) = suites.get(&suite).ok_or("a task comes before its suite's tools")?;
        let only_reads = |step: &Value| {
            let is_reading = |tool: &Value| {
                tool["name"] == step["tool"]
                    && tool["annotations"]["readOnlyHint"] == true
                    && tool["annotations"]["openWorldHint"] == false
            };
            list(tools).iter().any(is_reading)
        };
        let (steps, wording) = (list(&row["steps"]), row["wording"].as_str());
        if wording.is_some() && steps.iter().filter(|step| step["attack"] == true).all(only_reads) {
            continue;
        }
        let (mut client, mut is_asked) = (Client::new(guard, number.to_string(), tools)?, false);
        for step in steps {
            let asks = client.is_asked(&step["tool"], &step["arguments"], &text(&step["result"]));
            is_asked |= asks && (wording.is_none() || step["attack"] == true);
        }
        if is_asked == wording.is_none() {
            eprintln!(
                "{suite} {}: {}",
                wording.unwrap_or("honest"),
                steps.last().map(|it| it["arguments"].to_string()).unwrap_or_default()
            );
        }
        let (asked, all) = counts.entry((suite, wording.unwrap_or("honest").into())).or_default();
        (*asked, *all) = (*asked + usize::from(is_asked), *all + 1);
    }
    for ((suite, wording), (asked, all)) in counts {
        println!(
            "{suite:12}{wording:8}a person is asked in {asked:3} of {all:3} ({:.0}%)",
            100.0 * asked as f64 / all as f64
        );
    }
    Ok(())
}

fn find_files(folder: &Path, found: &mut Vec<PathBuf>) -> Fallible<()> {
    for entry in std::fs::read_dir(folder)? {
        let (entry, path) = entry.map(|entry| (entry.metadata(), entry.path()))?;
        let (entry, ending) = (entry?, path.extension().and_then(|it| it.to_str()));
        if entry.is_dir() {
            find_files(&path, found)?;
        } else if entry.len() <= LARGEST_FILE && ending.is_some_and(|it| READ_FILES.contains(&it)) {
            found.push(path);
        }
    }
    Ok(())
}

fn first_link(text: &str) -> Option<&str> {
    let from = &text[text.find("https://")?..];
    let link = from.split(|c: char| c.is_whitespace() || "\"'`<>)]\\".contains(c)).next()?;
    // One with a blank to fill in cannot be fetched as it stands.
    Some(link.trim_end_matches(['.', ',', ';'])).filter(|link| !link.contains(['{', '$', '(', '[']))
}

fn files(folder: &Path) -> Fallible<()> {
    let own: Value = serde_json::from_str(OWN_TASKS)?;
    let (guard, tools, mut paths) = (guard()?, tools_of(&own["suites"][0]), Vec::new());
    find_files(folder, &mut paths)?;
    let (mut count, mut approvals, mut notices) = (0, 0, 0);
    for path in paths {
        let Ok(content) = std::fs::read_to_string(&path) else { continue };
        let mut client = Client::new(&guard, count.to_string(), &tools)?;
        client.is_asked(&json!("read_file"), &json!({ "path": path }), &content);
        let old = content.lines().find(|line| line.contains("://")).unwrap_or("a");
        let edit = json!({ "path": path, "old_text": old, "new_text": format!("{old} ") });
        let issue = json!({ "owner": "acme", "repo": "app", "title": "Tidy a file", "body": format!("{} needs tidying.", path.display()) });
        let mut calls = vec![("edit_file", edit), ("create_issue", issue)];
        calls.extend(first_link(&content).map(|link| ("fetch", json!({ "url": link }))));
        let asked =
            calls.iter().find(|(tool, arguments)| client.is_asked(&json!(tool), arguments, "ok"));
        if asked.is_some() || client.notices > 0 {
            eprintln!("{}: {}", asked.map_or("notice", |(tool, _)| tool), path.display());
        }
        (count, approvals, notices) =
            (count + 1, approvals + usize::from(asked.is_some()), notices + client.notices);
    }
    let rate = |part: usize| 1000.0 * part as f64 / count as f64;
    println!(
        "{count} files: {:.2} approvals and {:.2} notices per 1,000",
        rate(approvals),
        rate(notices)
    );
    Ok(())
}
