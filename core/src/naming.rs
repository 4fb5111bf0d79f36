//! Names for servers. A name keys pins and policy, so it never comes from the server, and it holds
//! no version (an upgrade must meet its pins) and no secret.

/// The principal of a host that names none.
pub const LOCAL: &str = "local";

/// Programs that only start the real server.
const LAUNCHERS: &str = "npx npm pnpm pnpx yarn bun bunx deno node tsx ts-node uv uvx pipx poetry \
    python py pythonw pypy ruby php perl java dotnet dnx go cargo docker podman env cmd sh bash zsh \
    pwsh powershell wsl mcp fastmcp mcp-remote";
const SUBCOMMANDS: &str = "run exec dlx x tool container /c /d /s /k";
/// Launchers' options whose value is a word of its own.
const VALUED_OPTIONS: &str = "-e --env --env-file -v --volume --mount --name --network --net -p \
    --publish -w --workdir -u --user -l --label --entrypoint --platform --pull --add-host --memory \
    --cpus --cap-add --cap-drop --security-opt --tmpfs --package --from --with --spec --python \
    --index --index-url --extra-index-url --registry --cache --prefix --extra -r --require --import \
    --loader -cp --header";
/// Options that say which project the launcher runs in.
const PROJECT_OPTIONS: &str = "--directory --project --manifest-path";
/// File and folder names that say nothing about which server this is.
const GENERIC: &str =
    "index main __main__ server app cli run start mcp stdio dist build lib src bin out cargo . ..";
const EXTENSIONS: &str = "js mjs cjs ts mts py rb php jar dll exe cmd bat sh ps1 git toml";

fn among(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|known| known.eq_ignore_ascii_case(word))
}

pub(crate) fn check(name: &str) -> Result<(), String> {
    let valid = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
        && !name.contains("__")
        && name.len() <= 128;
    if !valid {
        let problem = "a server's name starts with a letter or digit, holds up to 128 letters, \
            digits, `-` and `_`, and has no `__`";
        return Err(problem.into());
    }
    Ok(())
}

/// Names a server after the package, image, script or program that `command` runs.
///
/// ```
/// let command = ["npx", "-y", "@modelcontextprotocol/server-filesystem@2026.1.14", "/home"];
/// assert_eq!(callward::name_from_command(&command), "modelcontextprotocol-server-filesystem");
/// ```
pub fn name_from_command(command: &[impl AsRef<str>]) -> String {
    let mut words = command.iter().map(AsRef::as_ref);
    let mut project = None;
    let mut in_shell = false;
    while let Some(word) = words.next() {
        let program = without_extension(word.rsplit(['/', '\\']).next().unwrap_or(word));
        let program = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let program = program.split('@').next().unwrap_or(program);
        if in_shell && word.contains(' ') {
            // The server is the last command of a line such as `cd x && exec server`.
            let last =
                word.rsplit([';', '&']).find(|command| command.trim().len() > 1).unwrap_or(word);
            return name_from_command(&last.split_whitespace().collect::<Vec<_>>());
        }
        in_shell = ["-c", "-lc", "/c", "-Command"].contains(&word);
        if VALUED_OPTIONS.split_whitespace().any(|option| option == word) {
            words.next();
        } else if among(PROJECT_OPTIONS, word) {
            project = words.next();
        } else if crate::url::is_web(word) {
            return name_from_url(word);
        } else if word.starts_with('-') || is_assignment(word) || among(SUBCOMMANDS, word) {
            continue;
        } else if among(LAUNCHERS, program) && !(program == "mcp" && word.contains(['/', '.'])) {
            // Python's `-u` takes no value, unlike Docker's.
            if program.starts_with("py") && words.clone().next() == Some("-u") {
                words.next();
            }
        } else {
            return name_of_target(word, project);
        }
    }
    name_of_target(".", project)
}

/// Names a server after the host and port of its URL, and the first plain words of its path.
pub fn name_from_url(url: &str) -> String {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let mut parts = rest.split(['?', '#']).next().unwrap_or_default().split('/');
    let host = parts.next().and_then(|authority| authority.rsplit('@').next());
    let is_word = |part: &&str| {
        (1..=16).contains(&part.len()) && part.bytes().all(|b| b.is_ascii_lowercase() || b == b'-')
    };
    let path = parts.filter(is_word).filter(|part| !among("mcp sse api", part)).take(2);
    tidy(&host.into_iter().chain(path).collect::<Vec<_>>().join("-"))
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, value)| {
        name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') && !value.starts_with('=')
    })
}

fn without_extension(file: &str) -> &str {
    let split = file.rsplit_once('.').filter(|(_, extension)| among(EXTENSIONS, extension));
    split.map_or(file, |(stem, _)| stem)
}

fn name_of_target(target: &str, project: Option<&str>) -> String {
    let target = target.strip_prefix("npm:").unwrap_or(target);
    let is_file = target.starts_with(['/', '.', '~'])
        || target.contains('\\')
        || target.contains("://")
        || without_extension(target) != target;
    let without_version = |name: &'_ str| -> String {
        let name = name.trim_start_matches('@');
        name.split(['@', '=', '<', '>', '~', '[', ':', '#']).next().unwrap_or(name).to_owned()
    };
    if !is_file && !among(GENERIC, target) {
        // A package or an image: its owner tells it from others, its registry does not.
        let (owners, name) = target.rsplit_once('/').unwrap_or(("", target));
        let owner = owners.rsplit('/').next().filter(|owner| !owner.contains(['.', ':']));
        return tidy(&format!(
            "{}-{}",
            owner.unwrap_or_default(),
            before_version(&without_version(name))
        ));
    }
    let here = std::env::current_dir().unwrap_or_default();
    let path = format!("{}/{}/{target}", here.display(), project.unwrap_or_default());
    let parts = path.rsplit(['/', '\\']).map(without_version);
    let mut names = parts.map(|part| before_version(without_extension(&part)).to_owned());
    tidy(&names.find(|name| !name.is_empty() && !among(GENERIC, name)).unwrap_or_default())
}

/// A file's or folder's name up to a version such as `-1.2.0` or `_v2.1-beta`. A lone number, as in
/// `auth-0` or `s3`, may be part of the name and stays.
fn before_version(name: &str) -> &str {
    let is_version = |text: &str| {
        let digits = text.strip_prefix(['v', 'V']).unwrap_or(text);
        digits.split_once('.').is_some_and(|(major, rest)| {
            is_number(major) && rest.starts_with(|c: char| c.is_ascii_digit())
        })
    };
    if is_version(name) {
        return "";
    }
    let mut separators = name.match_indices(['-', '_', ' ', '.']).map(|(at, _)| at);
    &name[..separators.find(|at| is_version(&name[at + 1..])).unwrap_or(name.len())]
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The numbers of the version, if `former` is `name` as it was derived while versions were kept:
/// `acme-1-2-0` for `acme`.
pub(crate) fn version_in(former: &str, name: &str) -> Option<Vec<u64>> {
    let version = former.strip_prefix(name)?.strip_prefix('-')?;
    let parts = version.strip_prefix('v').unwrap_or(version).split('-');
    let numbers: Vec<u64> = parts.map_while(|part| part.parse().ok()).collect();
    (numbers.len() > 1).then_some(numbers)
}

/// Of the `names` that are `name` with a version, the one with the highest.
pub(crate) fn latest_with_version<'a>(
    name: &str,
    names: impl Iterator<Item = &'a str>,
) -> Option<&'a str> {
    let versions = names.filter_map(|former| Some((version_in(former, name)?, former)));
    versions.max().map(|(_, former)| former)
}

fn tidy(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    name.truncate(128);
    if name.is_empty() { "server".into() } else { name }
}
