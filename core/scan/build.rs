//! Turns the built-in rule packs into static data, so that start-up parses nothing.

#[path = "src/injection/compile.rs"]
mod injection;

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::Value;

const FOLDER: &str = "rules/secrets";

fn main() -> Result<(), Box<dyn Error>> {
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("lexicon.rs"), injection::lexicon()?)?;
    println!("cargo::rerun-if-changed={FOLDER}");
    let mut paths = fs::read_dir(FOLDER)?
        .map(|entry| Ok(entry?.path()))
        .collect::<std::io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "jsonc"));
    paths.sort();
    let (mut formats, mut packs, mut count) = (String::new(), String::new(), 0);
    for path in &paths {
        let source = path.file_stem().unwrap_or_default().to_string_lossy();
        let pack = read(path).map_err(|error| format!("{}: {error}", path.display()))?;
        for rule in pack["rules"].as_array().into_iter().flatten() {
            writeln!(
                formats,
                "{},",
                format(rule, &source).ok_or_else(|| format!("incomplete rule: {rule}"))?
            )?;
            count += 1;
        }
        let file = format!("/{FOLDER}/{source}.jsonc");
        writeln!(
            packs,
            "({source:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {file:?}))),"
        )?;
    }
    let code = format!(
        "pub(super) const COUNT: usize = {count};
         pub(super) static BUILT_IN: [Format; COUNT] = [{formats}];
         pub(super) static PACKS: &[(&str, &str)] = &[{packs}];"
    );
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("secret_rules.rs"), code)?)
}

fn read(path: &Path) -> Result<Value, Box<dyn Error>> {
    let text = fs::read_to_string(path)?;
    let parsed = jsonc_parser::parse_to_ast(&text, &Default::default(), &Default::default())?;
    Ok(parsed.value.ok_or("no JSON")?.into())
}

fn format(rule: &Value, source: &str) -> Option<String> {
    let triggers = [("prefixes", "Prefix"), ("infixes", "Infix"), ("labels", "Label")];
    let (keywords, trigger) =
        triggers.iter().find_map(|(key, trigger)| Some((rule[key].as_array()?, trigger)))?;
    let keywords = keywords.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?.join(" ");
    let texts = [
        rule["name"].as_str()?,
        rule["description"].as_str()?,
        source,
        &keywords,
        rule["pattern"].as_str()?,
    ];
    Some(format!("Format::built_in({texts:?}, Trigger::{trigger})"))
}
