//! The protocol's own keys in `_meta`, and the names of its extensions.

pub const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
pub const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
pub const CLIENT_KEY: &str = "io.modelcontextprotocol/clientInfo";
pub const LOG_LEVEL_KEY: &str = "io.modelcontextprotocol/logLevel";
pub const SERVER_KEY: &str = "io.modelcontextprotocol/serverInfo";
pub const SUBSCRIPTION_KEY: &str = "io.modelcontextprotocol/subscriptionId";
pub const RELATED_TASK_KEY: &str = "io.modelcontextprotocol/related-task";
pub const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";
pub const APPS_EXTENSION: &str = "io.modelcontextprotocol/ui";

/// Our own key, under which a refused call's result names its rule and event.
pub const REFUSAL_KEY: &str = "callward/refusal";
