//! Finds where a path in an argument leads on this machine. It never touches a network path, since
//! Windows signs in to any host whose share is so much as looked at.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use percent_encoding::percent_decode_str;
use unicode_normalization::UnicodeNormalization;

use crate::config::expand_home;

/// No system call is made with a longer path.
const MAX_BYTES: usize = 4096;
/// More links than any system follows.
const MAX_LINKS: usize = 64;
/// On macOS, each of these followed by `/Users` is the same place as `/Users`, without a link.
const ROOT_ALIASES: [&str; 2] = ["/System/Volumes/Data", "/.nofollow"];
/// So is this one, with a number after it that holds options for the lookup: `/.resolve/1/Users`.
const ROOT_ALIAS_WITH_OPTIONS: &str = "/.resolve";

/// The path that `text` most plainly names, if it looks like a path at all.
pub(crate) fn parse(text: &str) -> Option<PathBuf> {
    readings(text).into_iter().next().filter(|_| text.len() <= MAX_BYTES && !text.contains('\n'))
}

/// The paths that a server may take `text` for, with `~` and a `file:` URI read.
pub(crate) fn readings(text: &str) -> Vec<PathBuf> {
    if text.is_empty() || text.contains('\0') {
        return Vec::new();
    }
    // A URL parser drops these before it looks for the scheme.
    let cleaned = text.trim_matches(|c| c <= ' ').chars().filter(|c| !"\t\n\r".contains(*c));
    if !cleaned.clone().take(5).map(|c| c.to_ascii_lowercase()).eq("file:".chars()) {
        return vec![native(expand_home(Path::new(text)))];
    }
    let rest: String = cleaned.skip(5).collect();
    let as_url = rest.split(['?', '#']).next().unwrap_or_default().replace('\\', "/");
    let (host, path) = match as_url.strip_prefix("//") {
        Some(all) => all.split_at(all.find('/').unwrap_or(all.len())),
        None => ("", &*as_url),
    };
    let path = format!("/{}", path.strip_prefix('/').unwrap_or(path));
    let mut texts = Vec::new();
    if !host.is_empty() && !host.eq_ignore_ascii_case("localhost") {
        texts.push(format!("\\\\{host}{path}"));
    }
    texts.push(path);
    // Other servers only cut off the scheme.
    let uncut = rest.strip_prefix("//").unwrap_or(&rest);
    texts.push(uncut.get(host.len()..).filter(|_| texts.len() == 1).unwrap_or(uncut).into());
    texts.dedup();
    let to_path = |text: &String| {
        let text = percent_decode_str(text).decode_utf8_lossy();
        let has_drive = cfg!(windows) && text.get(2..3) == Some(":");
        native(text.strip_prefix('/').filter(|_| has_drive).unwrap_or(&text).into())
    };
    texts.iter().map(to_path).collect()
}

/// On Windows, the path without a prefix such as `\\?\`.
pub(super) fn native(path: PathBuf) -> PathBuf {
    if cfg!(windows) { without_device_prefix(&path.to_string_lossy()).into() } else { path }
}

fn without_device_prefix(text: &str) -> String {
    let text = text.replace('/', "\\");
    let prefixes = [r"\\?\", r"\\.\", r"\??\"];
    match prefixes.iter().find_map(|prefix| text.strip_prefix(prefix)) {
        Some(rest) if rest.get(1..2) == Some(":") => rest.into(),
        Some(rest) if rest.get(..4).is_some_and(|unc| unc.eq_ignore_ascii_case(r"UNC\")) => {
            format!(r"\\{}", &rest[4..])
        }
        // Any other device may lead to the network too.
        Some(rest) => format!(r"\\.\{rest}"),
        None => text,
    }
}

/// Whether looking at `path` could reach another machine: a share, a device, or a folder under
/// which macOS mounts any host that is named.
pub(crate) fn is_network(path: &Path) -> bool {
    let mounts_hosts = |folder: &str| is_inside_folded(path, Path::new(folder));
    matches!(path.as_os_str().as_encoded_bytes(), [b'\\', b'\\' | b'/', ..])
        || (cfg!(target_os = "macos")
            && ["/net", "/Network/Servers", "/System/Volumes/Data/net"]
                .into_iter()
                .any(mounts_hosts))
}

/// The places that an absolute path may lead to, or nothing if it cannot be followed. There are
/// several when servers differ: some shorten `..` before the system sees a link, and some try
/// other Unicode spellings of a name.
pub(crate) fn destinations(path: &Path) -> Option<Vec<PathBuf>> {
    let short = shortened(path);
    let mut places = Vec::with_capacity(1);
    if !short.as_os_str().is_ascii() {
        places.push(real(&short, Spelling::Any)?);
    }
    if short.as_os_str() != path.as_os_str()
        && path.components().any(|part| part == Component::ParentDir)
    {
        places.push(real(path, Spelling::Exact)?);
    }
    let is_real = !is_network(&short) && is_free_of_links(&short);
    places.push(if is_real { short } else { real(&short, Spelling::Exact)? });
    // Elsewhere than on macOS, the server may yet run on it.
    let unaliased = |place: &PathBuf| real(&without_root_alias(place)?, Spelling::Exact);
    places.extend(places.iter().filter_map(unaliased).collect::<Vec<_>>());
    places.dedup();
    Some(places)
}

fn without_root_alias(path: &Path) -> Option<PathBuf> {
    let is_under = |alias: &&str| is_inside_folded(path, Path::new(alias));
    let parts = match ROOT_ALIASES.into_iter().find(is_under) {
        Some(alias) => Path::new(alias).iter().count(),
        None if is_under(&ROOT_ALIAS_WITH_OPTIONS) => 3,
        None => return None,
    };
    let rest = Path::new("/").join(PathBuf::from_iter(path.iter().skip(parts)));
    without_root_alias(&rest).or(Some(rest))
}

/// Whether it names a file by its numbers, as `/.vol/DEVICE/INODE` does on macOS. That may be any file.
pub(crate) fn is_by_number(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().starts_with(b"/.vol/")
}

/// One system call, where resolving the path takes one for each of its parts.
#[cfg(target_os = "linux")]
fn is_free_of_links(path: &Path) -> bool {
    use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let opened = openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
    // A link on the way to a missing part, or one that dangles, is another error.
    path.is_absolute() && matches!(opened, Ok(_) | Err(rustix::io::Errno::NOENT))
}

#[cfg(not(target_os = "linux"))]
fn is_free_of_links(_: &Path) -> bool {
    false
}

/// Where a folder or file of the config's is.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    real(path, Spelling::Exact).unwrap_or_else(|| path.to_owned())
}

/// `path` without `.` and `..`, by its text alone.
pub(crate) fn shortened(path: &Path) -> PathBuf {
    if is_short(path) {
        return path.to_owned();
    }
    let mut short = PathBuf::with_capacity(path.as_os_str().len());
    for part in path.components() {
        match part {
            Component::ParentDir => drop(short.pop()),
            Component::CurDir => {}
            other => short.push(other),
        }
    }
    short
}

#[derive(Clone, Copy, PartialEq)]
enum Spelling {
    Exact,
    /// A name that is missing stands for its composed or decomposed form, if that exists.
    Any,
}

/// Follows links one at a time, so that one which leads to the network is read and not entered.
/// Writing through a dangling link creates its target, so that is followed too.
fn real(path: &Path, spelling: Spelling) -> Option<PathBuf> {
    let mut path = native(path.to_owned());
    'links: for _ in 0..MAX_LINKS {
        if path.as_os_str().len() > MAX_BYTES {
            return None;
        }
        let (mut done, mut parts) = (PathBuf::new(), path.components());
        while let Some(part) = parts.next() {
            match part {
                Component::CurDir => continue,
                Component::ParentDir => drop(done.pop()),
                other => done.push(other),
            }
            if is_network(&done) || !matches!(part, Component::Normal(_)) {
                continue;
            }
            if spelling == Spelling::Any && !part.as_os_str().is_ascii() {
                respell(&mut done);
            }
            if let Ok(target) = done.read_link() {
                done.pop();
                path = done.join(native(target)).join(parts.as_path());
                continue 'links;
            }
        }
        return Some(as_the_system_spells(done));
    }
    None
}

fn respell(path: &mut PathBuf) {
    let is_missing = |path: &Path| {
        path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
    };
    if !is_missing(path) {
        return;
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let others = [name.nfc().collect::<String>(), name.nfd().collect()];
    let mut others = others.iter().map(|other| path.with_file_name(other));
    if let Some(other) = others.find(|other| !is_missing(other)) {
        *path = other;
    }
}

/// A path without links, in the case that is on the disk, and without Windows' short names.
fn as_the_system_spells(path: PathBuf) -> PathBuf {
    if cfg!(target_os = "linux") || is_network(&path) {
        return path;
    }
    let spelled = path.ancestors().find_map(|existing| {
        let mut spelled = native(existing.canonicalize().ok()?);
        spelled.extend(path.strip_prefix(existing).ok()?);
        Some(spelled)
    });
    let spelled = spelled.unwrap_or(path);
    without_root_alias(&spelled).filter(|_| cfg!(target_os = "macos")).unwrap_or(spelled)
}

/// The same for names that some file system or server takes for one: they differ only in case or
/// in how their accents are encoded.
pub(crate) fn fold(name: &str) -> String {
    if name.is_ascii() {
        return name.to_ascii_lowercase();
    }
    name.nfd().flat_map(char::to_uppercase).flat_map(char::to_lowercase).nfc().collect()
}

/// Whether `path` is `folder` or inside it, once both are [folded](fold).
pub(crate) fn is_inside_folded(path: &Path, folder: &Path) -> bool {
    if differ_in_a_name(path, folder) {
        return false;
    }
    let mut parts = path.iter();
    folder.iter().all(|wanted| {
        parts.next().is_some_and(|part| {
            part.eq_ignore_ascii_case(wanted)
                || (!(part.is_ascii() && wanted.is_ascii())
                    && fold(&part.to_string_lossy()) == fold(&wanted.to_string_lossy()))
        })
    })
}

/// Whether `path` ends in the names of `end`, which `/` divides, once both are [folded](fold).
pub(crate) fn ends_with_folded(path: &Path, end: &str) -> bool {
    let mut parts = path.iter().rev();
    end.rsplit('/').all(|wanted| {
        parts.next().is_some_and(|part| {
            part.eq_ignore_ascii_case(wanted)
                || (!part.is_ascii() && fold(&part.to_string_lossy()) == fold(wanted))
        })
    })
}

/// Whether two paths are spelled alike up to a place where each has another letter of a name. That
/// settles most comparisons without taking the paths apart.
fn differ_in_a_name(first: &Path, second: &Path) -> bool {
    let [first, second] = [first, second].map(|path| path.as_os_str().as_encoded_bytes());
    let same = first.iter().zip(second).take_while(|(a, b)| a.eq_ignore_ascii_case(b)).count();
    let is_in_name = |rest: &[u8]| match rest {
        [b'.', next, ..] | [next, ..] => next.is_ascii_alphanumeric(),
        [] => false,
    };
    is_in_name(&first[same..]) && is_in_name(&second[same..])
}

/// Whether a path surely has no part that is `.`, `..` or empty.
fn is_short(path: &Path) -> bool {
    let bytes = path.as_os_str().as_encoded_bytes();
    let is_name = |part: &[u8]| !matches!(part, b"" | b"." | b"..");
    cfg!(unix) && bytes.strip_prefix(b"/").unwrap_or(bytes).split(|b| *b == b'/').all(is_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only Windows takes this way through the public interface.
    #[test]
    fn every_windows_spelling_of_a_share_is_a_network_path() {
        let is_remote = |text| is_network(Path::new(&without_device_prefix(text)));
        for text in [
            r"\\host\share",
            "//host/share",
            r"/\host/share",
            r"\\?\UNC\host\share",
            r"\??\unc\host\share",
            r"\??\GLOBALROOT\Device\Mup\host\share",
            r"\\host@SSL@443\DavWWWRoot",
        ] {
            assert!(is_remote(text), "{text}");
        }
        for text in [r"\\?\C:\Users", "//./C:/Users", r"\??\C:\Users"] {
            assert_eq!(without_device_prefix(text), r"C:\Users");
        }
    }
}
