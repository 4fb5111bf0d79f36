//! What a server can do, as far as the gateway cares.

use callward_wire::meta::APPS_EXTENSION;
use callward_wire::revision::{LEGACY, MODERN};
use callward_wire::{List, ServerHello};

pub struct Offer {
    /// Absent if we do not know the one that it named.
    pub version: Option<&'static str>,
    pub lists: Vec<List>,
    pub subscribes: bool,
    pub completes: bool,
    pub logs: bool,
    /// The settings of the MCP Apps extension, as JSON.
    pub apps: Option<String>,
    pub instructions: Option<String>,
}

impl Offer {
    pub fn new(hello: &ServerHello) -> Self {
        let version =
            LEGACY.into_iter().chain([MODERN]).find(|known| hello.version() == Some(known));
        let apps = hello.capability(&["extensions", APPS_EXTENSION]);
        Self {
            version,
            lists: List::ALL.into_iter().filter(|list| list.is_offered_by(hello)).collect(),
            subscribes: hello.capability(&["resources", "subscribe"]).is_some(),
            // The first revision has completions, but no capability for them.
            completes: hello.capability(&["completions"]).is_some()
                || version == Some("2024-11-05"),
            logs: hello.capability(&["logging"]).is_some(),
            apps: apps
                .filter(|settings| settings.is_object())
                .map(|settings| settings.raw().into()),
            instructions: hello.instructions().map(Into::into),
        }
    }
}
