//! Finds where a path in an argument leads on this machine.

use std::path::{Component, Path, PathBuf};

use percent_encoding::percent_decode_str;

use crate::config::expand_home;

const LONGEST: usize = 4096;
/// As many dangling links as are followed.
const LINKS: usize = 16;

/// The path that `text` names, with `~` and a `file:` URI read, if it could be a path at all.
pub(crate) fn parse(text: &str) -> Option<PathBuf> {
    if text.is_empty() || text.len() > LONGEST || text.contains(['\0', '\n']) {
        return None;
    }
    let is_uri = text.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("file:"));
    if !is_uri {
        return Some(expand_home(Path::new(text)));
    }
    let rest = text[5..].strip_prefix("//").unwrap_or(&text[5..]);
    let path =
        percent_decode_str(rest.strip_prefix("localhost").unwrap_or(rest)).decode_utf8().ok()?;
    let without_slash =
        path.strip_prefix('/').filter(|rest| cfg!(windows) && rest.get(1..2) == Some(":"));
    Some(without_slash.unwrap_or(&path).into())
}

/// The places that an absolute path may lead to. There are two when `..` follows a symbolic link,
/// since some servers shorten a path before the system sees it.
pub(crate) fn destinations(path: &Path) -> Option<Vec<PathBuf>> {
    let (short, climbs) =
        (shortened(path), path.components().any(|part| part == Component::ParentDir));
    let mut places = vec![if is_free_of_links(&short) { short } else { real(&short, LINKS)? }];
    if climbs {
        places.extend(Some(real(path, LINKS)?).filter(|other| *other != places[0]));
    }
    Some(places)
}

/// One system call, where resolving the path takes several for each of its parts.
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
    real(path, LINKS).unwrap_or_else(|| path.to_owned())
}

pub(crate) fn shortened(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::with_capacity(path.as_os_str().len()), |mut short, part| {
        match part {
            Component::ParentDir => drop(short.pop()),
            Component::CurDir => {}
            other => short.push(other),
        }
        short
    })
}

/// The real path of the part that exists, with the rest after it.
fn real(path: &Path, links: usize) -> Option<PathBuf> {
    for existing in path.ancestors() {
        let rest = path.strip_prefix(existing).ok()?;
        match existing.canonicalize() {
            // The rest may climb back to something that exists, and that may be a link.
            Ok(real_part) if rest.components().any(|part| part == Component::ParentDir) => {
                return real(&shortened(&real_part.join(rest)), links.checked_sub(1)?);
            }
            Ok(real_part) => return Some(shortened(&real_part.join(rest))),
            // Writing through a dangling link creates its target.
            Err(_) => {
                if let Ok(target) = existing.read_link() {
                    return real(
                        &existing.parent()?.join(target).join(rest),
                        links.checked_sub(1)?,
                    );
                }
            }
        }
    }
    None
}

/// Whether `path` is `folder` or inside it, were case to be ignored.
pub(crate) fn is_inside_ignoring_case(path: &Path, folder: &Path) -> bool {
    let mut parts = path.components();
    folder.components().all(|wanted| {
        parts.next().is_some_and(|part| {
            let (part, wanted) = (part.as_os_str(), wanted.as_os_str());
            part.eq_ignore_ascii_case(wanted)
                || (!part.is_ascii()
                    && part.to_string_lossy().to_lowercase()
                        == wanted.to_string_lossy().to_lowercase())
        })
    })
}
