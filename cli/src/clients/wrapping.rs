//! Puts `callward run` in front of one server, where it stands. The client goes on expanding its
//! own variables, and its saved permissions still match.

use std::path::Path;

use callward::hosting::url::{is_web, may_hold_a_key};
use sha2::{Digest, Sha256};

use super::claude_lists::ServerLists;
use super::entry::{Entry, Reach, URL_KEYS};
use super::syntax::{Kind, Member, Node, Splices, Style, quoted};

/// Starts the names of the variables that carry a remote server's headers. They go in `env` since
/// anyone on the machine can read a command line.
pub(super) const HEADER_VARIABLE: &str = "CALLWARD_HEADER_";
/// Marks a line that wrapping turned into a comment.
pub(super) const SET_ASIDE: &str = "# until callward unwrap: ";
/// Carries a URL that may hold a key, for the same reason.
const URL_VARIABLE: &str = "CALLWARD_URL";
/// Keys with which a client logs in to a remote server in a way of its own.
const CLIENTS_OWN_LOGIN: [&str; 7] = [
    "oauth",
    "auth",
    "headersHelper",
    "authProviderType",
    "scopes",
    "oauth_resource",
    "targetAudience",
];

/// The keys of a remote entry that wrapping moves, and those that mean the same beside a command.
/// Any other may be about the connection: it would be lost, or make the client reject the file.
const UNDERSTOOD: &str = "type url httpUrl serverUrl headers http_headers env_http_headers \
    bearer_token_env_var env name description source version gallery enabled disabled required \
    timeout startup_timeout_sec startup_timeout_ms tool_timeout_sec trust tools includeTools \
    excludeTools enabled_tools disabled_tools disabledTools default_tools_approval_mode alwaysAllow \
    autoApprove alwaysLoad";
/// How variables start that Claude Code expands for a command, and never for a remote server.
const WITHHELD_BY_CLAUDE: &str = "ANTHROPIC CLAUDE AWS_ AZURE_ GOOGLE_ GCLOUD CLOUDSDK_ ACTIONS_ \
    INPUT_ OTEL_ NPM_ NODE_AUTH PYPI_ TWINE_ PIP_ UV_ CARGO_ VAULT_ SSH_ MCP_CLIENT HTTP_PROXY \
    HTTPS_PROXY ALL_PROXY";
/// What Codex uses for a connection of its own, and passes to a command only if it is told to.
const NETWORK_VARIABLES: [&str; 10] = [
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "ALL_PROXY",
    "all_proxy",
    "NO_PROXY",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];

pub struct Wrapper<'a> {
    pub program: &'a Path,
    /// Those that lead it to the user's config and state.
    pub options: &'a [String],
    pub client: &'a str,
    /// The project whose folder holds the file, if it is not the user's own file.
    pub project_folder: Option<&'a Path>,
}

impl Wrapper<'_> {
    /// An error says why the entry cannot be guarded. One that is guarded needs no splice, unless
    /// the program that it names has gone.
    pub fn wrap(&self, entry: Entry) -> Result<Splices, &'static str> {
        let mut splices = Splices::default();
        if let Some(program) = entry.guard_program() {
            let path = Path::new(program.text().unwrap_or_default());
            if path.is_absolute() && !path.exists() && path != self.program {
                splices.put(&program.span, self.quoted_program());
            }
            return Ok(splices);
        }
        let keys = entry.node.members().iter().map(|member| &member.key);
        if keys.clone().collect::<std::collections::HashSet<_>>().len() < keys.count() {
            return Err("it has a key twice, and clients differ on which one counts");
        }
        if entry.node.get("sandboxEnabled").is_some_and(|flag| entry.raw(&flag.span) == "true") {
            return Err("it runs in a sandbox, where Callward could not reach its state folder");
        }
        if self.client == "claude-code" {
            ServerLists::read(entry.project.map(Path::new).or(self.project_folder)).check(entry)?;
        }
        match entry.reach() {
            Reach::Words(words) => {
                let first = words.value.elements()[0].span.start;
                let ours = [vec![self.quoted_program()], self.options(entry), vec![quoted("--")]];
                let separator = Style::Json.separator(entry.text, first);
                splices.put(&(first..first), ours.concat().join(", ") + &separator);
            }
            Reach::Command(..) if URL_KEYS.iter().any(|key| entry.node.get(key).is_some()) => {
                return Err("it has both a command and a URL");
            }
            Reach::Command(table, command) => {
                self.wrap_command(entry, table, command, &mut splices)?
            }
            Reach::Url(url) => self.wrap_url(entry, url, &mut splices)?,
            Reach::Neither => {
                return Err(
                    "it has no command and no URL, so the client starts it in a way of its own",
                );
            }
        }
        Ok(splices)
    }

    fn quoted_program(&self) -> String {
        quoted(&self.program.to_string_lossy())
    }

    fn options(&self, entry: Entry) -> Vec<String> {
        let name = entry.server_name();
        let project = entry.project.map(Path::new).or(self.project_folder).map(project_name);
        ["run", "--name", &name, "--client", self.client]
            .into_iter()
            .chain(project.iter().flat_map(|project| ["--project", project]))
            .chain(self.options.iter().map(String::as_str))
            .map(quoted)
            .collect()
    }

    fn wrap_command(
        &self,
        entry: Entry,
        table: &Node,
        command: &Member,
        splices: &mut Splices,
    ) -> Result<(), &'static str> {
        if holds_arguments(command.value.text().unwrap_or_default()) {
            return Err("its command holds its arguments too; move them to `args` first");
        }
        let words =
            [self.options(entry), vec![quoted("--"), entry.raw(&command.value.span).into()]]
                .concat()
                .join(", ");
        let style = table.style().unwrap_or(Style::Json);
        let mut new_command = self.quoted_program();
        match table.get("args").map(|list| (list, &list.kind)) {
            None => {
                new_command += &style.separator(entry.text, command.key_span.start);
                new_command += &style.member("args", &format!("[{words}]"));
            }
            Some((list, Kind::List(elements))) => {
                match elements.first().map(|first| first.span.start) {
                    Some(first) => splices
                        .put(&(first..first), words + &Style::Json.separator(entry.text, first)),
                    None => splices.put(&(list.span.start + 1..list.span.start + 1), words),
                }
            }
            Some(_) => return Err("its `args` is not a list"),
        }
        splices.put(&command.value.span, new_command);
        Ok(())
    }

    fn wrap_url(
        &self,
        entry: Entry,
        url: &Member,
        splices: &mut Splices,
    ) -> Result<(), &'static str> {
        let (node, style) = (entry.node, entry.style());
        let address = url.value.text().unwrap_or_default();
        if !is_web(address) && !address.starts_with(['$', '{']) {
            return Err("its transport is not HTTP");
        }
        if CLIENTS_OWN_LOGIN.iter().any(|key| node.get(key).is_some()) {
            return Err("the client logs in to it with settings that Callward cannot take over");
        }
        let headers = node.member("headers").or(node.member("http_headers"));
        if headers.is_some_and(|headers| headers.value.style().is_none()) {
            return Err("its headers are not a table");
        }
        if ["transport", "transportType"].iter().any(|key| node.get(key).is_some()) {
            return Err("it names its transport in a way that `wrap` does not know");
        }
        let clashes = ["command", "args", "env_vars"].into_iter().chain(headers.map(|_| "env"));
        if clashes.chain(URL_KEYS).any(|key| key != url.key && node.get(key).is_some()) {
            return Err("it mixes the keys of a local and a remote server");
        }
        let is_understood = |key: &str| UNDERSTOOD.split_whitespace().any(|known| known == key);
        if !node.members().iter().all(|member| is_understood(&member.key)) {
            return Err(
                "it has a key that `wrap` does not know, which the client might reject once the entry is a command",
            );
        }
        if node.get("type").and_then(Node::text) == Some("ws") {
            return Err("its transport is not HTTP");
        }
        let values = headers.into_iter().flat_map(|headers| headers.value.members());
        let mut texts = values.filter_map(|header| header.value.text()).chain([address]);
        if self.client == "claude-code" && texts.any(|text| self.may_be_withheld(text)) {
            return Err(
                "it uses an environment variable that Claude Code may hide from remote servers, and wrapping would send its value",
            );
        }
        let (mut words, mut new_env) = (self.options(entry), None);
        // A variable counts, since the client would put its value on the command line.
        if may_hold_a_key(address) || address.contains('{') {
            words.extend(["--url-env", URL_VARIABLE].map(quoted));
            let variable = style.member(URL_VARIABLE, entry.raw(&url.value.span));
            match headers.or(node.member("env")) {
                Some(env) => add_variable(entry, env, variable, splices)?,
                None => new_env = Some(style.member(entry.env_key(), &format!("{{ {variable} }}"))),
            }
        } else {
            words.extend([quoted("--url"), entry.raw(&url.value.span).into()]);
        }
        if let Some(headers) = headers {
            if is_dotted(entry, headers) {
                return Err("its headers are dotted keys; write them as one table first");
            }
            splices.put(&headers.key_span, style.key(entry.env_key()));
            for (number, header) in (1..).zip(headers.value.members()) {
                splices.put(&header.key_span, style.key(&format!("{HEADER_VARIABLE}{number}")));
                words.extend(
                    ["--header-env", &format!("{}={HEADER_VARIABLE}{number}", header.key)]
                        .map(quoted),
                );
            }
        }
        let new_variables = take_over_variables(entry, &mut words, splices)?;
        if let Some(kind) = node.get("type") {
            splices.put(&kind.span, quoted(if entry.is_opencodes() { "local" } else { "stdio" }));
        }
        let (program, words) = (self.quoted_program(), words.join(", "));
        let mut members = if entry.is_opencodes() {
            vec![style.member("command", &format!("[{program}, {words}]"))]
        } else {
            vec![style.member("command", &program), style.member("args", &format!("[{words}]"))]
        };
        members.extend(new_env.into_iter().chain(new_variables));
        splices.put(&url.span(), members.join(&style.separator(entry.text, url.key_span.start)));
        Ok(())
    }

    /// Claude Code's own list is not published and grows. A project's file may be a stranger's, so
    /// there any variable counts.
    fn may_be_withheld(&self, text: &str) -> bool {
        text.split("${").skip(1).any(|name| {
            let name = name.to_ascii_uppercase();
            self.project_folder.is_some()
                || WITHHELD_BY_CLAUDE.split_whitespace().any(|it| name.starts_with(it))
        })
    }
}

/// The folder's name for people, and a hash of its path, since two folders may have one name.
fn project_name(folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let name: String = name.chars().filter(char::is_ascii_alphanumeric).take(24).collect();
    let hash = hex::encode(&Sha256::digest(folder.to_string_lossy().as_bytes())[..4]);
    if name.is_empty() { hash } else { format!("{name}-{hash}") }
}

/// A dotted key is written once for each of its members, and a tree shows only the first.
fn is_dotted(entry: Entry, table: &Member) -> bool {
    entry.text[table.key_span.end..].trim_start().starts_with('.')
}

fn add_variable(
    entry: Entry,
    env: &Member,
    variable: String,
    splices: &mut Splices,
) -> Result<(), &'static str> {
    let style = env.value.style().filter(|_| !is_dotted(entry, env));
    let (at, text) = match (style, env.value.members().first().map(|first| first.key_span.start)) {
        (Some(style), Some(first)) => (first, variable + &style.separator(entry.text, first)),
        (Some(Style::Json | Style::TomlInline), None) => (env.value.span.start + 1, variable),
        _ => {
            return Err("its URL has to move to `env`; write its headers or `env` in braces first");
        }
    };
    splices.put(&(at..at), text);
    Ok(())
}

/// Some clients split such a command, and `callward run` does not. A path may hold spaces too.
fn holds_arguments(command: &str) -> bool {
    let Some((first_word, _)) = command.split_once(' ') else { return false };
    let has_option = command.split(' ').any(|word| word.starts_with('-') && word.len() > 1);
    let is_path = first_word.contains(['/', '\\', '$', '%']) && !Path::new(first_word).is_file();
    !Path::new(command).is_file() && (has_option || !is_path || command.starts_with('"'))
}

/// Codex names the variables that hold headers, and allows such keys only beside a URL. They
/// become `env_vars`, which is returned if it takes the place of neither.
fn take_over_variables(
    entry: Entry,
    words: &mut Vec<String>,
    splices: &mut Splices,
) -> Result<Option<String>, &'static str> {
    if entry.style() == Style::Json {
        return Ok(None);
    }
    let (bearer, named) =
        (entry.node.member("bearer_token_env_var"), entry.node.member("env_http_headers"));
    if named.is_some_and(|named| {
        named.value.style() != Some(Style::TomlInline) || entry.style() != Style::TomlLines
    }) {
        return Err("its `env_http_headers` is a table of its own; write it on one line first");
    }
    if let (Some(_), Some(named)) = (bearer, named) {
        let line = entry.text[..named.key_span.start].rsplit('\n').next().unwrap_or_default();
        if !line.trim().is_empty() || entry.raw(&named.span()).contains('\n') {
            return Err("its `env_http_headers` is not one plain line; write it as one first");
        }
    }
    let mut variables = Vec::new();
    if let Some(variable) = bearer.and_then(|bearer| bearer.value.text()) {
        words.extend(["--bearer-env", variable].map(quoted));
        variables.push(quoted(variable));
    }
    for header in named.into_iter().flat_map(|named| named.value.members()) {
        let variable = header.value.text().unwrap_or_default();
        words.extend(["--header-env", &format!("{}={variable}", header.key)].map(quoted));
        variables.push(quoted(variable));
    }
    if variables.is_empty() && named.is_some() {
        return Err("its `env_http_headers` is empty; remove it first");
    }
    variables.extend(NETWORK_VARIABLES.map(quoted));
    let variables = entry.style().member("env_vars", &format!("[{}]", variables.join(", ")));
    let mut members = bearer.into_iter().chain(named);
    let Some(first) = members.next() else { return Ok(Some(variables)) };
    splices.put(&first.span(), variables);
    // As a comment it keeps its place for unwrapping.
    if let Some(second) = members.next() {
        splices.put(&(second.key_span.start..second.key_span.start), SET_ASIDE);
    }
    Ok(None)
}
