//! Refuses a glob or a folder that is written in some other tool's syntax, and so would be valid
//! here and never match. Each error says how to write it.

/// The checks for every glob. `*` is the only wildcard.
pub(crate) fn check_glob(glob: &str) -> Result<(), String> {
    if let Some((before, rest)) = glob.split_once('{')
        && let Some((inside, after)) = rest.split_once('}')
        && inside.contains(',')
        && !inside.contains(['"', ':'])
    {
        let each: Vec<_> =
            inside.split(',').map(|one| format!("`{before}{}{after}`", one.trim())).collect();
        return Err(format!("a glob has no `{{…}}`; list each of {}", each.join(", ")));
    }
    let is_range = |part: &[u8]| matches!(part, [b'[', _, b'-', _, b']']);
    if glob.as_bytes().windows(5).any(is_range) {
        return Err(format!(
            "a glob has no `[…]`, so `{glob}` would never match; write `*`, or list each case"
        ));
    }
    Ok(())
}

/// A glob for the name of a server, a rule, a method or a principal.
pub(crate) fn check_name_glob(glob: &str) -> Result<(), String> {
    check_glob(glob)?;
    if glob.trim() != glob || glob.contains(char::is_control) {
        return Err(format!(
            "{glob:?} has a space at one end or a control character, and would never match"
        ));
    }
    let is_regex = glob.starts_with('^')
        || glob.starts_with(".*")
        || glob.contains("_.*")
        || glob.contains(".+");
    if is_regex {
        return Err(format!(
            "`{glob}` is a regular expression; write a glob, in which `*` stands for any text"
        ));
    }
    if let Some(excepted) = glob.strip_prefix('!') {
        return Err(format!(
            "a glob has no `!`; to make an exception for `{excepted}`, put a rule for it first"
        ));
    }
    Ok(())
}

/// A glob for `server__name` or for a name alone. `is_server` knows the config's `servers`.
pub(crate) fn check_tool_glob(glob: &str, is_server: &dyn Fn(&str) -> bool) -> Result<(), String> {
    check_name_glob(glob)?;
    if glob.contains("://") {
        return Err(format!(
            "`{glob}` is a URI; a policy rule about one needs `\"kind\": \"resource\"`"
        ));
    }
    if let Some(sign) = glob.chars().find(|c| "?[]{}()|,\\$".contains(*c)) {
        return Err(format!(
            "`{sign}` means nothing in a glob, so `{glob}` would never match. Write `*` for any text, \
             a list for several names, and `arguments` for conditions"
        ));
    }
    if let Some(rest) = glob.strip_prefix("mcp__").filter(|_| !is_server("mcp")) {
        let meant =
            if rest.contains("__") || rest == "*" { rest.into() } else { format!("{rest}__*") };
        return Err(format!(
            "`mcp__` is what some clients put before a name, and Callward never sees it; write \
             `{meant}`, or `mcp*__{rest}` for a server that is named `mcp`"
        ));
    }
    match glob.split_once("__") {
        Some((server, "")) => Err(format!("`{glob}` names no tool; write `{server}__*` for all")),
        Some((server, _)) => check_server_part(server),
        None => match glob.split_once(['.', '/', ':']) {
            Some((server, name)) if is_server(server) => {
                Err(format!("`__` joins a server and a name; write `{server}__{name}`"))
            }
            _ => Ok(()),
        },
    }
}

fn check_server_part(server: &str) -> Result<(), String> {
    if server.is_empty() || !server.chars().all(|c| c.is_ascii_alphanumeric() || "-_*".contains(c))
    {
        return Err(format!(
            "no server can be named `{server}`: before `__` stand letters, digits, `-`, `_` and `*`"
        ));
    }
    Ok(())
}

/// Divides a glob for resources into its server, if it names one, and its URI, which may hold `__`.
pub(crate) fn split_resource_glob(glob: &str) -> (Option<&str>, &str) {
    match glob.split_once("__") {
        Some((server, uri)) if check_server_part(server).is_ok() => (Some(server), uri),
        _ => (None, glob),
    }
}

pub(crate) fn check_resource_glob(
    glob: &str,
    is_server: &dyn Fn(&str) -> bool,
) -> Result<(), String> {
    check_name_glob(glob)?;
    let (server, uri) = split_resource_glob(glob);
    if server == Some("mcp") && !is_server("mcp") {
        return Err(format!("Callward never sees a client's `mcp__`; write `{uri}`"));
    }
    if uri.contains('{') && uri.contains('}') {
        return Err(format!(
            "`{uri}` is a template, and no URI that is read; write `*` for each `{{…}}`"
        ));
    }
    let path = uri.strip_prefix("file:").unwrap_or(uri).trim_start_matches('/');
    if path.starts_with("~/") || variable_in(path).is_some() {
        return Err(format!(
            "`~` and variables are not filled in in `{uri}`; write the path out, or use \
             `\"arguments\": {{\"uri\": {{\"under\": \"~/…\"}}}}`"
        ));
    }
    if uri.starts_with('/') {
        return Err(format!(
            "`{uri}` is a path, and a resource is named by its URI; write `file://{uri}`"
        ));
    }
    if uri.split('/').any(|part| part == ".." || part == ".") {
        return Err(format!("write `{uri}` without `.` and `..`"));
    }
    Ok(())
}

/// A folder of `under`, after `${NAME}` has been filled in.
pub(crate) fn check_folder(folder: &str) -> Result<(), String> {
    check_path(folder)?;
    if folder.contains(['*', '?']) && !folder.starts_with(r"\\?\") {
        return Err("`under` takes folders, not globs, and covers all that is inside them".into());
    }
    check_glob(folder)?;
    if let Some(name) = variable_in(folder) {
        let is_home = ["HOME", "USERPROFILE"].iter().any(|home| home.eq_ignore_ascii_case(name));
        let meant = if is_home { "~".into() } else { format!("${{{name}}}") };
        return Err(format!(
            "`{folder}` would be taken letter by letter; write `{meant}` for the variable"
        ));
    }
    let after_home = folder.strip_prefix('~').and_then(|rest| rest.chars().next());
    if after_home.is_some_and(|next| !std::path::is_separator(next)) {
        return Err(format!(
            "only `~/` stands for a home folder; write `{folder}` that way, or in full"
        ));
    }
    if folder.contains("://") || folder.trim() != folder {
        return Err(format!("`under` takes a plain path, and {folder:?} is none"));
    }
    Ok(())
}

/// Any path in the config.
pub(crate) fn check_path(path: &str) -> Result<(), String> {
    if path.contains(char::is_control) {
        return Err(format!(
            "{path:?} holds a control character, since JSON reads `\\t`, `\\n` and `\\r` so; write `/` or `\\\\`"
        ));
    }
    Ok(())
}

/// The name of a variable that is a whole part of `path`: `$NAME`, `${NAME}`, `$env:NAME` or `%NAME%`.
pub(crate) fn variable_in(path: &str) -> Option<&str> {
    path.split(['/', '\\']).find_map(|part| {
        let name = match part.strip_prefix('$') {
            Some(rest) => rest.trim_matches(['{', '}']).rsplit(':').next()?,
            None => part.strip_prefix('%')?.strip_suffix('%')?,
        };
        // Folders such as `$lib` exist in projects.
        let is_likely = path.starts_with(part) || !name.contains(|c: char| c.is_ascii_lowercase());
        let is_name =
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        (is_name && is_likely).then_some(name)
    })
}
