//! The name of every method. No other file spells one.

// Requests of a client.
pub const INITIALIZE: &str = "initialize";
pub const DISCOVER: &str = "server/discover";
pub const PING: &str = "ping";
pub const TOOLS_LIST: &str = "tools/list";
pub const TOOLS_CALL: &str = "tools/call";
pub const PROMPTS_LIST: &str = "prompts/list";
pub const PROMPTS_GET: &str = "prompts/get";
pub const RESOURCES_LIST: &str = "resources/list";
pub const RESOURCE_TEMPLATES_LIST: &str = "resources/templates/list";
pub const RESOURCES_READ: &str = "resources/read";
pub const RESOURCES_SUBSCRIBE: &str = "resources/subscribe";
pub const RESOURCES_UNSUBSCRIBE: &str = "resources/unsubscribe";
pub const COMPLETE: &str = "completion/complete";
pub const SET_LOG_LEVEL: &str = "logging/setLevel";
pub const LISTEN: &str = "subscriptions/listen";
pub const TASKS_GET: &str = "tasks/get";
pub const TASKS_RESULT: &str = "tasks/result";
pub const TASKS_LIST: &str = "tasks/list";
pub const TASKS_UPDATE: &str = "tasks/update";
pub const TASKS_CANCEL: &str = "tasks/cancel";

// Requests of the events extension.
pub const EVENTS_POLL: &str = "events/poll";
pub const EVENTS_STREAM: &str = "events/stream";
pub const EVENTS_SUBSCRIBE: &str = "events/subscribe";
pub const EVENTS_UNSUBSCRIBE: &str = "events/unsubscribe";

// Requests of a server.
pub const ELICIT: &str = "elicitation/create";
pub const CREATE_MESSAGE: &str = "sampling/createMessage";
pub const ROOTS_LIST: &str = "roots/list";

// Notifications.
pub const INITIALIZED: &str = "notifications/initialized";
pub const CANCELLED: &str = "notifications/cancelled";
pub const PROGRESS: &str = "notifications/progress";
pub const LOG_MESSAGE: &str = "notifications/message";
pub const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
pub const PROMPTS_CHANGED: &str = "notifications/prompts/list_changed";
pub const RESOURCES_CHANGED: &str = "notifications/resources/list_changed";
pub const ROOTS_CHANGED: &str = "notifications/roots/list_changed";
pub const RESOURCE_UPDATED: &str = "notifications/resources/updated";
pub const TASK_STATUS: &str = "notifications/tasks/status";
/// The modern era's news of a task, on a subscription.
pub const TASK_CHANGED: &str = "notifications/tasks";
pub const LISTEN_ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";

/// The requests that a client of any revision can make.
pub const CLIENT_REQUESTS: [&str; 20] = [
    INITIALIZE,
    DISCOVER,
    PING,
    TOOLS_LIST,
    TOOLS_CALL,
    PROMPTS_LIST,
    PROMPTS_GET,
    RESOURCES_LIST,
    RESOURCE_TEMPLATES_LIST,
    RESOURCES_READ,
    RESOURCES_SUBSCRIBE,
    RESOURCES_UNSUBSCRIBE,
    COMPLETE,
    SET_LOG_LEVEL,
    LISTEN,
    TASKS_GET,
    TASKS_RESULT,
    TASKS_LIST,
    TASKS_UPDATE,
    TASKS_CANCEL,
];

/// The member of a request's `params` that names what the request is for.
pub fn naming_member(method: &str) -> Option<&'static str> {
    match method {
        TOOLS_CALL | PROMPTS_GET => Some("name"),
        EVENTS_POLL | EVENTS_STREAM | EVENTS_SUBSCRIBE | EVENTS_UNSUBSCRIBE => Some("name"),
        RESOURCES_READ => Some("uri"),
        TASKS_GET | TASKS_UPDATE | TASKS_CANCEL => Some("taskId"),
        _ => None,
    }
}

/// Whether it is a request or notification about a task.
pub fn is_about_task(method: &str) -> bool {
    method.trim_start_matches("notifications/").starts_with("tasks")
}

/// Whether it is a notification that some list has changed.
pub fn is_list_change(method: &str) -> bool {
    method.ends_with("/list_changed")
}
