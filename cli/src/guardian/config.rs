//! Reads `config.yml` as our own config. Any key that is not Guardian's is taken for one of ours.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use callward::config::Server;
use callward::{Config, Error};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

const USUAL_DATABASE: &str = "sqlite+aiosqlite:///./mcp_guardian.db";

pub fn is_guardians(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    extension.eq_ignore_ascii_case("yml") || extension.eq_ignore_ascii_case("yaml")
}

/// A section whose lines are all comments is null, so each is optional.
#[derive(Default, Deserialize)]
pub struct GuardianConfig {
    admin: Option<Admin>,
    polling: Option<Polling>,
    database: Option<Database>,
    base_url: Option<String>,
    services: Option<Vec<Service>>,
    #[serde(flatten)]
    ours: Map<String, Value>,
    #[serde(skip)]
    file: PathBuf,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all(serialize = "camelCase"))]
struct Admin {
    password: Option<String>,
    disable_ui: Option<bool>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all(serialize = "camelCase"))]
struct Polling {
    interval_seconds: Option<Whole>,
    min_check_frequency: Option<Whole>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Database {
    url: Option<String>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all(serialize = "camelCase"))]
struct Service {
    name: String,
    upstream_url: String,
    enabled: Option<bool>,
    check_frequency_minutes: Option<Whole>,
}

/// Guardian also takes a number in quotes.
#[derive(Deserialize, Serialize)]
#[serde(try_from = "String")]
struct Whole(u32);

impl TryFrom<String> for Whole {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.trim().parse().map(Self).map_err(|_| "expected a whole number")
    }
}

impl GuardianConfig {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let read = || {
            let text = std::fs::read_to_string(path)?;
            // The error's own text quotes the lines around it, where the password may stand.
            let config: Option<Self> = serde_saphyr::from_str(text.trim_start_matches('\u{feff}'))
                .map_err(|error| anyhow!("{}", error.without_snippet()))?;
            anyhow::Ok(Self { file: std::path::absolute(path)?, ..config.unwrap_or_default() })
        };
        read().map_err(|error| Error::Config {
            place: path.display().to_string(),
            problem: error.to_string(),
        })
    }

    /// The same settings in our own format.
    pub fn json(&self) -> Value {
        let Self { admin, polling, services, base_url, ours, .. } = self;
        let mut config = json!({ "admin": admin, "polling": polling, "services": services });
        if let Some(sections) = config.as_object_mut() {
            sections.extend(ours.clone());
        }
        if base_url.is_some() && (config["serve"].is_object() || config["serve"].is_null()) {
            config["serve"]["baseUrl"] = json!(base_url);
        }
        let services = config["services"].as_array_mut().into_iter().flatten();
        services.for_each(drop_nulls);
        for section in ["admin", "polling"] {
            drop_nulls(&mut config[section]);
        }
        drop_nulls(&mut config);
        config
    }

    pub fn config(&self) -> Result<Config, Error> {
        let name = self.file.display().to_string();
        let mut config =
            Config::parse("", &self.json().to_string()).map_err(|error| match error {
                // Its line and column are those of the JSON, which the user never saw.
                Error::Config { place, problem } => {
                    let key = place.split_once(": ").map(|(_, key)| format!(": {key}"));
                    Error::Config { place: name + &key.unwrap_or_default(), problem }
                }
                other => other,
            })?;
        // With these, `run`, `pin` and `login` know the same servers as `serve`.
        for service in config.services.iter().filter(|service| service.enabled) {
            let server = Server { url: Some(service.upstream_url.clone()), ..Server::default() };
            config.servers.entry(service.name.clone()).or_insert(server);
        }
        Ok(Config { file: Some(self.file.clone()), ..config })
    }

    /// Guardian runs in the folder of its config, so a relative path starts there.
    pub fn database(&self) -> Result<PathBuf> {
        let url = self.database.as_ref().and_then(|database| database.url.as_deref());
        let parts = url.unwrap_or(USUAL_DATABASE).split_once(":///");
        let (_, path) = parts.filter(|(scheme, _)| scheme.starts_with("sqlite")).context(
            "database.url: only an SQLite database can be imported; remove the key to trust each \
             server as it is now",
        )?;
        let path = path.split('?').next().unwrap_or(path);
        Ok(self.file.with_file_name("").join(path.trim_start_matches("./")))
    }
}

fn drop_nulls(section: &mut Value) {
    if let Some(keys) = section.as_object_mut() {
        keys.retain(|_, value| !value.is_null());
    }
}
