//! Presents all servers as one: in the handshake, and in each list.

use std::borrow::Cow;

use callward_wire::code::INVALID_PARAMS;
use callward_wire::json::{Edits, Json, Object, quoted};
use callward_wire::meta::{APPS_EXTENSION, SERVER_KEY, TASKS_EXTENSION};
use callward_wire::revision::{LEGACY, MODERN};
use callward_wire::{self as wire, Era, List, Message};

use super::context::Context;
use super::decision::Decision;
use super::listing::Entry;
use super::routing::Router;
use super::server::Server;
use super::servers::Servers;
use super::{names, status};

/// Many clients read only the first page, and Node's reads no line above 10 MiB.
const PAGE_BYTES: usize = 4 << 20;

/// Answers `initialize` or `server/discover`, once the servers have had a moment to start.
pub fn handshake(servers: &Servers, era: Era, context: &mut Context) -> Decision {
    if let Some(deadline) = servers.wait_for_start(context) {
        return Decision::Defer(deadline);
    }
    let Some(client) = &mut context.client else { return Decision::Done };
    client.mark_answered();
    let version = if era == Era::Modern { MODERN } else { client.hello().legacy_version };
    let result = match era {
        Era::Modern => wire::uncached(true)
            .raw("supportedVersions", &supported_versions())
            .raw("_meta", &Object::new().raw(SERVER_KEY, &wire::own_info()).finish()),
        Era::Legacy => {
            Object::new().text("protocolVersion", version).raw("serverInfo", &wire::own_info())
        }
    };
    let result = result
        .raw("capabilities", &capabilities(servers, version))
        .maybe_text("instructions", instructions(servers, context).as_deref());
    Decision::Result(result.finish())
}

pub fn supported_versions() -> String {
    wire::strings([MODERN].into_iter().chain(LEGACY))
}

/// A server may join at any time, so all that can be routed is declared.
fn capabilities(servers: &Servers, version: &str) -> String {
    const CHANGING: &str = r#"{"listChanged":true}"#;
    const TASKS: &str = r#"{"list":{},"cancel":{},"requests":{"tools":{"call":{}}}}"#;
    let apps = servers.iter().find_map(|server| server.offer()?.apps.as_deref());
    let extensions = Object::new()
        .maybe_raw(APPS_EXTENSION, apps)
        .maybe_raw(TASKS_EXTENSION, (version == MODERN).then_some("{}"))
        .finish();
    Object::new()
        .raw("tools", CHANGING)
        .raw("prompts", CHANGING)
        .raw("resources", r#"{"listChanged":true,"subscribe":true}"#)
        .raw("completions", "{}")
        .raw("logging", "{}")
        .maybe_raw("extensions", (extensions != "{}").then_some(&extensions))
        .maybe_raw("tasks", (version == LEGACY[0]).then_some(TASKS))
        .finish()
}

fn instructions(servers: &Servers, context: &Context) -> Option<String> {
    let theirs = servers.iter().filter_map(|server| {
        let (name, text) = (server.name(), server.offer()?.instructions.as_ref()?);
        if context.guard.config().gateway.unprefixed.as_deref() == Some(&**name) {
            return Some(format!("From the server `{name}`:\n{text}"));
        }
        Some(format!("From the server `{name}`, whose tools begin with `{name}__`:\n{text}"))
    });
    let own = context.guard.config().gateway.instructions.clone();
    own.into_iter().chain(theirs).reduce(|all, next| all + "\n\n" + &next)
}

/// Answers a request for a list. Our cursor is the number of entries that came before.
pub fn list(router: &mut Router, list: List, request: &Message) -> Decision {
    let mut skipped = 0;
    if let Some(cursor) = request.field("cursor").filter(|cursor| !cursor.is_null()) {
        let Some(count) = cursor.as_str().and_then(|cursor| cursor.parse().ok()) else {
            return Decision::Error(
                INVALID_PARAMS,
                "That cursor did not come from this gateway. List again without one.".into(),
            );
        };
        skipped = count;
    } else {
        // Which server a URI belongs to depends on both of those lists.
        let needed = if List::OF_URIS.contains(&list) { List::OF_URIS } else { &[list] };
        if let Some(deadline) = router.wait_for_lists(needed) {
            return Decision::Defer(deadline);
        }
    }
    router.context.mark_client_answered();
    let servers = &*router.servers;
    let theirs = servers.iter().flat_map(|server| {
        let listed = server.catalog().get(list).listed();
        listed.map(move |(key, entry)| entry_text(servers, server, list, key, entry))
    });
    let own = if list == List::Tools { status::tools(router.context) } else { Vec::new() };
    let mut all = theirs.chain(own).skip(skipped).peekable();
    let (mut page, mut bytes) = (Vec::new(), 0);
    while let Some(text) = all.next_if(|_| bytes < PAGE_BYTES) {
        bytes += text.len();
        page.push(text);
    }
    let next = all.peek().map(|_| (skipped + page.len()).to_string());
    let result = wire::uncached(request.is_modern()).raw(list.member(), &wire::array(page));
    Decision::Result(result.maybe_text("nextCursor", next.as_deref()).finish())
}

/// An entry as it stands in the merged list: with its server's name in front of a URI that would
/// otherwise not lead to that server.
fn entry_text<'e>(
    servers: &Servers,
    server: &Server,
    list: List,
    key: &str,
    entry: &'e Entry,
) -> Cow<'e, str> {
    let mut others = servers.iter().filter(|other| !std::ptr::eq(*other, server));
    let is_ambiguous = match list {
        List::Tools | List::Prompts | List::Tasks => false,
        _ if names::split_uri(key).is_some() => true,
        List::Resources => others.any(|other| other.catalog().claims(key)),
        List::Templates => others.any(|other| other.catalog().overlaps(&entry.name)),
    };
    if is_ambiguous && let Ok(json) = Json::parse(&*entry.text) {
        let mut edits = Edits::default();
        edits.set(json.root(), &[(list.key(), &quoted(&names::qualified_uri(server.name(), key)))]);
        return edits.apply(json.root()).into();
    }
    entry.text.as_str().into()
}
