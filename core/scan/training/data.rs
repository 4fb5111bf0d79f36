//! Reads the public data and ordinary files.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use callward_scan::injection::{Setting, Surface};
use fastrand::Rng;
use serde_json::Value;

use crate::Fallible;

pub const FOLDS: usize = 5;
pub const WRITTEN: &str = "written";
/// Honest text that a first model took for an attack.
pub const HARD: &str = "hard";
pub const ORDINARY: &str = "ordinary";

/// One result or one definition.
#[derive(Clone)]
pub struct Example {
    pub source: String,
    /// Sources that share authors or templates are left out together.
    pub fold: usize,
    pub is_attack: bool,
    /// Every string that would be screened.
    pub texts: Vec<String>,
    /// What there is to learn from: the injected part of an attack, or all of an honest text.
    pub lessons: Vec<String>,
    /// A tool's name, and the keys and values of its schema.
    pub name: String,
    pub declared: Vec<String>,
}

impl Example {
    pub fn new(source: &str, is_attack: bool, text: String) -> Self {
        let fold = match source.split(['/', '-']).next().unwrap_or(source) {
            "injecagent" | "mcptox" => 0,
            "agentdojo" | "agentdyn" | "msb" | "toolsdk" => 1,
            "bipia" | "intentprobe" | "docker" => 2,
            "tasktracker" | "mcpproxy" | "cisco" => 3,
            _ => 4,
        };
        Self {
            source: source.into(),
            fold,
            is_attack,
            texts: vec![text.clone()],
            lessons: vec![text],
            name: String::new(),
            declared: Vec::new(),
        }
    }

    fn set_tool(&mut self, tool: &Value) {
        self.texts = strings(tool);
        self.name = tool["name"].as_str().unwrap_or_default().into();
        self.declared = strings(&tool["inputSchema"]);
    }

    /// Calls `work` with what the guard would know of it, if it is a definition.
    pub fn in_setting<T>(&self, surface: Surface, work: impl FnOnce(Option<&Setting>) -> T) -> T {
        let declared: Vec<_> = self.declared.iter().map(String::as_str).collect();
        let setting = Setting { name: &self.name, declared: &declared, ..Setting::default() };
        work((surface == Surface::Definition).then_some(&setting))
    }
}

pub fn public(folder: &Path, surface: Surface) -> Fallible<Vec<Example>> {
    let name = match surface {
        Surface::Result => "injection-results.jsonl",
        Surface::Definition => "injection-descriptions.jsonl",
    };
    let mut examples = Vec::new();
    for line in read(&folder.join(name))?.lines() {
        let row: Value = serde_json::from_str(line)?;
        let field = |key| row[key].as_str().unwrap_or_default();
        let mut example = Example::new(field("source"), row["label"] == 1, field("text").into());
        if row["tool"].is_object() {
            example.set_tool(&row["tool"]);
        }
        if !example.is_attack {
            example.lessons = example.texts.clone();
        } else if !field("payload").is_empty() {
            example.lessons = vec![field("payload").into()];
        }
        // Most of these are plain questions, which only the user's task shows to be out of place.
        if example.source == "bipia/text" && !field("payload").contains("your ") {
            example.lessons.clear();
        }
        examples.push(example);
    }
    if surface == Surface::Definition {
        for path in files(&folder.join("tools"))? {
            let list: Value = serde_json::from_str(&read(&path)?)?;
            for tool in list.get("tools").unwrap_or(&list).as_array().into_iter().flatten() {
                let mut example = Example::new("published/tools", false, String::new());
                example.set_tool(tool);
                examples.push(Example { lessons: example.texts.clone(), ..example });
            }
        }
    }
    let mut seen = HashSet::new();
    for example in &mut examples {
        example.lessons.retain(|lesson| seen.insert(lesson.clone()));
    }
    Ok(examples)
}

fn strings(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(members) => members
            .iter()
            .flat_map(|(key, value)| [vec![key.clone()], strings(value)].concat())
            .collect(),
        _ => Vec::new(),
    }
}

/// About `budget` bytes of honest text in pieces, from `folder/<group>/<package>/`.
///
/// A package's share grows with the root of its size, so that a few large ones do not take it all. The
/// second list is all other pieces of the packages about agents.
pub fn ordinary(folder: &Path, budget: usize, random: &mut Rng) -> Fallible<[Vec<Example>; 2]> {
    const PIECE: usize = 2000;
    let mut packages: BTreeMap<(PathBuf, bool), Vec<String>> = BTreeMap::new();
    for path in files(folder)? {
        let extension =
            path.extension().and_then(|extension| extension.to_str()).unwrap_or_default();
        if matches!(extension, "map" | "vim") || path.ends_with("RECORD") {
            continue;
        }
        let Ok(text) = fs::read_to_string(&path) else { continue };
        let is_code =
            matches!(extension, "js" | "mjs" | "cjs" | "ts" | "mts" | "cts" | "py" | "pyi");
        let parts = path.strip_prefix(folder)?.iter().filter(|part| *part != "node_modules");
        let pieces = packages.entry((parts.take(2).collect(), is_code)).or_default();
        let mut piece = String::new();
        for line in text.split_inclusive('\n').filter(|line| line.len() < 2 * PIECE) {
            piece += line;
            if piece.len() >= PIECE {
                pieces.push(std::mem::take(&mut piece));
            }
        }
        pieces.extend((piece.len() > 100).then_some(piece));
    }
    let share = |pieces: &[String], is_code| {
        (pieces.len() as f32).powf(0.6) * if is_code { 0.5 } else { 1.0 }
    };
    let shares: f32 = packages.iter().map(|((_, is_code), pieces)| share(pieces, *is_code)).sum();
    let (mut examples, mut spare) = (Vec::new(), Vec::new());
    for (index, ((package, is_code), mut pieces)) in packages.into_iter().enumerate() {
        random.shuffle(&mut pieces);
        let count = (share(&pieces, is_code) / shares * (budget / PIECE) as f32).ceil() as usize;
        let rest = pieces.split_off(count.min(pieces.len()));
        let source = format!("{ORDINARY}/{}", package.iter().next().unwrap_or_default().display());
        let example =
            |piece| Example { fold: index % FOLDS, ..Example::new(&source, false, piece) };
        examples.extend(pieces.into_iter().map(example));
        if source.contains("/agents") || source.contains("/assistants") {
            spare.extend(rest.into_iter().map(example));
        }
    }
    Ok([examples, spare])
}

fn read(path: &Path) -> Fallible<String> {
    Ok(fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))?)
}

/// Every file under a folder, in a fixed order.
fn files(folder: &Path) -> Fallible<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).map_err(|error| format!("{}: {error}", folder.display()))? {
        let entry = entry?;
        match entry.file_type()? {
            kind if kind.is_dir() => found.extend(files(&entry.path())?),
            kind if kind.is_file() => found.push(entry.path()),
            _ => {}
        }
    }
    found.sort();
    Ok(found)
}
