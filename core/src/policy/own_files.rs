//! The files that the guard depends on, and whether a path leads to one.

use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use foldhash::HashSet;

use super::shell::Access;
use crate::store::{Store, WrappedConfigs, paths};
use crate::{Config, glob};

/// The ends of the paths of settings that can turn a coding agent's hooks off, for the user or for a
/// project. Each counts once `wrap` has edited a file of the name beside it, which holds the hooks.
const HOOK_SWITCHES: [(&str, &str); 6] = [
    (".claude/settings.json", "settings.json"),
    (".claude/settings.local.json", "settings.json"),
    (".gemini/settings.json", "settings.json"),
    (".codex/config.toml", "hooks.json"),
    (".copilot/settings.json", "callward.json"),
    (".github/copilot/settings.json", "callward.json"),
];

pub(super) struct OwnFiles {
    /// The config and the state, which a call may not even read, as the config names them.
    private: Vec<PathBuf>,
    wrapped: Option<WrappedConfigs>,
    resolved: OnceLock<Resolved>,
}

struct Resolved {
    private: Vec<PathBuf>,
    /// The `callward` program, which anyone may read and run.
    program: Vec<PathBuf>,
    /// Every part of all those paths, folded.
    parts: HashSet<String>,
}

/// Where a relative path may start.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Start {
    /// In our working folder, which a server that we start shares.
    Here,
    /// There, or where shells often are: at home.
    Shell,
    /// In any folder, since a server may have a root of its own.
    Anywhere,
}

impl OwnFiles {
    pub fn new(config: &Config, store: &Store) -> Self {
        // Creating the user's config would loosen every guard that has none.
        let user_folder = Config::user_file().and_then(|file| file.parent().map(Path::to_owned));
        let files = [&config.file, &config.pinning.pin_file, &config.audit.file, &user_folder];
        let files = files.into_iter().chain([&store.folder, &store.doorman_pins]).flatten();
        let tls = config.serve.tls.iter().flat_map(|tls| [&tls.certificate, &tls.key]);
        Self {
            private: files.chain(&config.redaction.rule_packs).chain(tls).cloned().collect(),
            wrapped: store.folder.as_deref().map(WrappedConfigs::new),
            resolved: OnceLock::new(),
        }
    }

    fn resolved(&self) -> &Resolved {
        self.resolved.get_or_init(|| {
            let private = with_links_followed(&self.private);
            let program = with_links_followed(&program_files());
            let parts = private.iter().chain(&program).flatten();
            let parts = parts.map(|part| paths::fold(&part.to_string_lossy())).collect();
            Resolved { private, program, parts }
        })
    }

    /// Whether a word without a slash is worth looking up as a path.
    pub fn has_file_named(&self, name: &str, access: Access) -> bool {
        let is_named =
            |own: &PathBuf| own.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name));
        self.private.iter().any(is_named)
            || (access != Access::Read
                && (name.starts_with("callward")
                    || self.wrapped.as_ref().is_some_and(|all| all.has_file_named(name))))
    }

    pub fn are_reached(&self, path: &Path, access: Access, start: Start) -> bool {
        if paths::is_network(path) {
            // The host may be this machine, and the share any folder on it.
            let text = path.to_string_lossy().replace('\\', "/");
            let inside_share = text.splitn(5, '/').nth(4).unwrap_or_default();
            return self.is_own(&paths::shortened(path), access)
                || self.is_tail(Path::new(inside_share), access, Start::Anywhere);
        }
        if path.is_absolute() {
            return self.leads_to_own(path, access);
        }
        let here = std::env::current_dir().unwrap_or_default();
        self.leads_to_own(&here.join(path), access)
            || (start > Start::Here && self.is_tail(&paths::shortened(path), access, start))
    }

    fn leads_to_own(&self, path: &Path, access: Access) -> bool {
        match paths::destinations(path) {
            Some(places) => places.iter().any(|place| self.is_own(place, access)),
            None => self.is_own(&paths::shortened(path), access),
        }
    }

    /// `place` is a real path.
    fn is_own(&self, place: &Path, access: Access) -> bool {
        let is_reached = |own: &PathBuf| {
            paths::is_inside_folded(place, own)
                || (matches!(access, Access::Create | Access::Replace)
                    && paths::is_inside_folded(own, place)
                    && (access == Access::Replace || is_vacant(place)))
        };
        let Resolved { private, program, .. } = self.resolved();
        if private.iter().any(is_reached) || paths::is_by_number(place) {
            return true;
        }
        let is_wrapped = |all: &WrappedConfigs| {
            let name = place.file_name().unwrap_or_default().as_encoded_bytes();
            let may_be_switch = |end: &str| {
                let tail = &end.as_bytes()[end.len().saturating_sub(name.len())..];
                tail.eq_ignore_ascii_case(name) || !name.is_ascii()
            };
            // On macOS and Windows, a new `.Claude/Settings.json` is the file that the client reads.
            let is_switch = |(end, hooks): &(&str, &str)| {
                may_be_switch(end)
                    && paths::ends_with_folded(place, end)
                    && all.has_file_named(hooks)
            };
            all.includes(place, access == Access::Replace) || HOOK_SWITCHES.iter().any(is_switch)
        };
        access != Access::Read
            && (program.iter().any(is_reached) || self.wrapped.as_ref().is_some_and(is_wrapped))
    }

    /// Whether a relative path leads to our files from some other folder than ours.
    pub fn is_tail(&self, relative: &Path, access: Access, start: Start) -> bool {
        let Some(first) = relative.iter().next() else { return false };
        let is_first = |folder: &&Path| {
            folder
                .file_name()
                .is_some_and(|name| paths::is_inside_folded(first.as_ref(), name.as_ref()))
        };
        // To write a file, a path has to end in one of our names or spell the way that is tried below.
        let last = relative.file_name().unwrap_or_default().to_string_lossy();
        if access != Access::Read
            && (access != Access::Write || self.has_file_named(&last, access))
            && let Some(home) = home()
            && self.leads_to_own(&home.join(relative), access)
        {
            return true;
        }
        let Resolved { private, program, parts } = self.resolved();
        if !parts.contains(&paths::fold(&first.to_string_lossy())) {
            return false;
        }
        // A lone common name such as `config.json` says too little, and so does `state/new.ts`
        // unless that exists. One that spells more of the way, as `.config/callward/new` does, need not.
        let is_telling =
            relative.iter().count() > 1 || first.to_string_lossy().contains("callward");
        let program =
            program.iter().filter(|_| access != Access::Read && relative.iter().count() > 1);
        for own in private.iter().chain(program) {
            for (height, folder) in
                own.ancestors().enumerate().filter(|(_, folder)| is_first(folder))
            {
                let path = folder.parent().unwrap_or(folder).join(relative);
                let is_reached = if paths::is_inside_folded(&path, own) {
                    let is_sure =
                        height > 0 || Config::user_file().is_some_and(|file| file == path);
                    is_telling && (is_sure || paths::is_network(&path) || path.exists())
                } else {
                    // Shells remove folders named `state` or `share` all day.
                    (is_telling || start == Start::Anywhere) && self.is_own(&path, access)
                };
                if is_reached {
                    return true;
                }
            }
        }
        false
    }

    /// Whether a path with wildcards may name our files.
    pub fn are_matched(&self, pattern: &Path, access: Access) -> bool {
        let is_wild =
            |part: &Component| part.as_os_str().to_string_lossy().contains(['*', '?', '[']);
        let fixed: PathBuf = pattern.components().take_while(|part| !is_wild(part)).collect();
        let wild: Vec<_> = pattern
            .iter()
            .skip(fixed.iter().count())
            .map(|part| paths::fold(&part.to_string_lossy()))
            .collect();
        let folder = paths::resolve(&std::env::current_dir().unwrap_or_default().join(fixed));
        let Resolved { private, program, .. } = self.resolved();
        private.iter().chain(program).any(|own| {
            let below = own.iter().skip(folder.iter().count());
            let matches = |(pattern, name): (&String, &std::ffi::OsStr)| {
                let name = paths::fold(&name.to_string_lossy());
                (pattern.starts_with('.') || !name.starts_with('.'))
                    && glob::matches_file_name(pattern, &name)
            };
            paths::is_inside_folded(own, &folder)
                && wild.iter().zip(below.clone()).all(matches)
                && (access == Access::Replace || wild.len() >= below.count())
        })
    }
}

fn home() -> Option<&'static Path> {
    static HOME: OnceLock<Option<PathBuf>> = OnceLock::new();
    HOME.get_or_init(crate::folders::home).as_deref()
}

/// Whether a folder that is moved to `place` would take that very name.
fn is_vacant(place: &Path) -> bool {
    paths::is_network(place)
        || place.read_dir().map_or(true, |mut entries| entries.next().is_none())
}

/// This program if it is the command, the one on `PATH`, and the copy that `wrap` installs.
fn program_files() -> Vec<PathBuf> {
    let name = format!("callward{}", std::env::consts::EXE_SUFFIX);
    let running = std::env::current_exe().ok().filter(|program| program.ends_with(&name));
    let search = std::env::var_os("PATH").unwrap_or_default();
    let on_path = std::env::split_paths(&search).map(|folder| folder.join(&name));
    let on_path =
        on_path.filter(|file| file.is_absolute() && !paths::is_network(file) && file.is_file());
    on_path.chain(running).chain(crate::folders::programs()).collect()
}

/// Each path as it is written and with more and more of its links followed, since moving a link
/// on the way does as much as moving what it leads to.
fn with_links_followed(written: &[PathBuf]) -> Vec<PathBuf> {
    let mut all = Vec::new();
    for path in written {
        for folder in path.ancestors() {
            let mut spelling = paths::resolve(folder);
            spelling.extend(path.iter().skip(folder.iter().count()));
            if !all.contains(&spelling) {
                all.push(spelling);
            }
        }
    }
    all
}
