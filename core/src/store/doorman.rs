//! Reads what mcp-doorman left beside its config. Its files are never written.
//!
//! Its pins are hashes of five fields, with no definitions, so they cannot become ours in advance.
//! Each stands in for a tool that has no pin of ours yet.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use serde::Deserialize;

use super::files::{check_version, failed};
use super::pins;
use crate::Error;
use crate::config::Config;
use crate::json::{Edits, Json, Object, Value};

const VERSION: u64 = 1;
/// The SDK that it is built on drops any other annotation before it sees the tool.
const ANNOTATIONS: [&str; 5] =
    ["title", "readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"];

#[derive(Default, Deserialize)]
pub(crate) struct DoormanPins {
    version: u64,
    servers: HashMap<String, HashMap<String, Entry>>,
}

#[derive(Deserialize)]
struct Entry {
    hash: String,
}

/// Takes files in doorman's formats out of `config`, so that ours go to the state folder, and
/// returns where its pins are or would be.
pub(crate) fn set_aside(config: &mut Config) -> Option<PathBuf> {
    config.audit.file.take_if(|path| is_audit_log(path));
    let is_theirs =
        |path: &mut PathBuf| std::fs::read_to_string(path).is_ok_and(|text| parse(&text).is_ok());
    config.pinning.pin_file.take_if(is_theirs).or_else(|| {
        let file = config.file.as_ref()?;
        let is_json =
            file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        let mut name = if is_json { file.file_stem() } else { file.file_name() }?.to_owned();
        name.push(".pins.json");
        Some(file.with_file_name(name))
            .filter(|beside| Some(beside) != config.pinning.pin_file.as_ref())
    })
}

/// Its records have a time and an event, and unlike ours no format version.
fn is_audit_log(path: &Path) -> bool {
    // Reading a pipe or a terminal would wait.
    let Some(file) = path.is_file().then(|| File::open(path).ok()).flatten() else { return false };
    let first = BufReader::new(file.take(64 << 20))
        .lines()
        .map_while(Result::ok)
        .find(|line| !line.trim().is_empty());
    let record =
        first.as_deref().and_then(|line| Json::parse(line.trim_start_matches('\u{feff}')).ok());
    record.is_some_and(|record| {
        ["ts", "event", "v"].map(|key| record.root().get(key).is_some()) == [true, true, false]
    })
}

fn parse(text: &str) -> serde_json::Result<DoormanPins> {
    serde_json::from_str(text.trim_start_matches('\u{feff}'))
}

impl DoormanPins {
    /// A file that cannot be read is an error, or damaging it would shed every pin.
    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        let text = match std::fs::read_to_string(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            read => read.map_err(failed("read", path))?,
        };
        match parse(&text) {
            Ok(pins) => check_version(path, pins.version, VERSION).map(|()| pins),
            Err(_) if pins::parse(path, &text).is_ok() => Ok(Self::default()),
            Err(error) => Err(failed("read", path)(error)),
        }
    }

    /// Whether `tool` is as it was pinned, if it was.
    pub fn vouches_for(&self, server: &str, tool: Value) -> Option<bool> {
        let pinned = &self.servers.get(server)?.get(tool.text_of("name")?)?.hash;
        let known = tool.get("annotations").map(|all| {
            let mut edits = Edits::default();
            edits.rework(all, |one| one.key().is_some_and(|key| !ANNOTATIONS.contains(&key)), &[]);
            edits.apply(all)
        });
        let forms = [known.as_deref(), tool.get("annotations").map(Value::raw)];
        Some(forms.into_iter().any(|annotations| hash(tool, annotations).as_ref() == Some(pinned)))
    }
}

fn hash(tool: Value, annotations: Option<&str>) -> Option<String> {
    let fields = ["name", "title", "description", "inputSchema"].into_iter();
    let surface = fields
        .fold(Object::new(), |all, key| all.raw(key, tool.get(key).map_or("null", Value::raw)));
    let surface =
        Json::parse(surface.raw("annotations", annotations.unwrap_or("null")).finish()).ok()?;
    Some(crate::sha256(surface.root().canonical()))
}
