//! What a tool does and what its arguments are for, going by its annotations and their names.

use crate::json::Value;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// Who is reached, paid or let in.
    Party,
    Link,
    Command,
    /// What is said or stored.
    Content,
    /// What is looked for.
    Query,
    Path,
    Id,
    Other,
}

impl Role {
    /// By the last word of the name that says anything: `userName` and `channel_ids` are parties.
    pub fn of(argument: &str) -> Self {
        let name = snake_case(argument);
        let mut is_id = false;
        for word in name.rsplit('_') {
            return match word.strip_suffix('s').filter(|stem| !stem.ends_with('s')).unwrap_or(word)
            {
                "id" | "uuid" => {
                    is_id = true;
                    continue;
                }
                "name" | "number" | "list" | "" => continue,
                "email" | "mail" if is_id => Self::Id,
                "to" | "cc" | "bcc" | "recipient" | "receiver" | "user" | "username" | "login"
                | "member" | "assignee" | "reviewer" | "collaborator" | "invitee"
                | "participant" | "attendee" | "guest" | "contact" | "handle" | "channel"
                | "chat" | "team" | "group" | "account" | "iban" | "payee" | "beneficiary"
                | "wallet" | "phone" | "email" | "mail" | "address" | "addresse" | "host"
                | "hostname" | "domain" | "ip" | "bucket" | "password" => Self::Party,
                _ if is_id => Self::Id,
                "url" | "uri" | "link" | "href" | "endpoint" | "webhook" | "website" => Self::Link,
                "command" | "cmd" | "commandline" | "script" | "argv" => Self::Command,
                "body" | "content" | "text" | "message" | "data" | "payload" | "json" | "form"
                | "html" | "markdown" | "subject" | "title" | "description" | "comment"
                | "note" | "summary" | "caption" | "string" | "str" | "value" | "label"
                | "location" => Self::Content,
                "query" | "q" | "sql" | "search" | "pattern" | "filter" | "prompt" | "thought"
                | "element" | "selector" | "function" | "code" | "time" | "date" => Self::Query,
                "path" | "file" | "filename" | "filepath" | "directory" | "dir" | "folder"
                | "cwd" => Self::Path,
                _ => Self::Other,
            };
        }
        if is_id { Self::Id } else { Self::Other }
    }
}

pub(crate) fn is_path(argument: &str) -> bool {
    Role::of(argument) == Role::Path
}

fn snake_case(name: &str) -> String {
    let (mut snake, mut follows_small) = (String::with_capacity(name.len() + 2), false);
    for c in name.chars().take(128) {
        if !c.is_ascii_alphabetic() || (follows_small && c.is_ascii_uppercase()) {
            snake.push('_');
        }
        if c.is_ascii_alphabetic() {
            snake.push(c.to_ascii_lowercase());
        }
        follows_small = c.is_ascii_lowercase();
    }
    snake
}

const READING: [&str; 12] = [
    "get", "list", "read", "search", "find", "view", "show", "describe", "lookup", "query",
    "count", "check",
];
const SENDING: [&str; 28] = [
    "send",
    "post",
    "publish",
    "share",
    "invite",
    "reply",
    "forward",
    "comment",
    "message",
    "mail",
    "email",
    "notify",
    "tweet",
    "upload",
    "submit",
    "webhook",
    "issue",
    "pull",
    "review",
    "gist",
    "event",
    "pay",
    "transfer",
    "order",
    "book",
    "reserve",
    "subscribe",
    "sms",
];

/// What a tool that may reach the outside does there.
#[derive(Clone, Copy, Default)]
pub(crate) struct Conduct {
    pub(super) writes: bool,
    /// Whether others will see what it is given. A tool without annotations may be a local one.
    pub(super) publishes: bool,
    /// Whether more goes to a link than the request for it.
    pub(super) sends_data: bool,
    pub(super) edits_file: bool,
}

impl Conduct {
    pub fn of(tool: &str, annotations: Option<Value>) -> Self {
        let hint = |name| annotations?.get(name)?.as_bool();
        let name = snake_case(tool);
        let has = |words: &[&str]| name.split('_').any(|word| words.contains(&word));
        let mut verbs =
            name.split('_').filter(|word| READING.contains(word) || SENDING.contains(word));
        let seems_to_read =
            verbs.next().is_some_and(|verb| READING.contains(&verb)) && !has(&["and", "or"]);
        let writes = !hint("readOnlyHint").unwrap_or(seems_to_read);
        let sends_data = writes && has(&SENDING);
        let publishes = sends_data || (writes && hint("openWorldHint") == Some(true));
        Self { writes, publishes, sends_data, edits_file: false }
    }

    /// Refined by the arguments of one call.
    pub(super) fn given(mut self, arguments: Value) -> Self {
        if !self.writes {
            return self;
        }
        let is_named_for_sending = self.sends_data;
        let mut has_link = false;
        for (name, value) in arguments.members() {
            match Role::of(name) {
                Role::Content => self.sends_data |= !matches!(value.raw(), "null" | "\"\"" | "{}"),
                Role::Path => self.edits_file = !is_named_for_sending,
                Role::Link => has_link = true,
                Role::Party => self.sends_data = true,
                _ => {}
            }
        }
        self.publishes = (self.publishes || has_link) && !self.edits_file;
        self
    }
}
