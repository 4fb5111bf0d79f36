//! Matches a resource's URI against a glob, in every way that a server may read the URI.
//!
//! Servers differ: one compares the text, one parses it as WHATWG does, one decodes it and opens a
//! file. A parser would give only its own reading, so both the URI and the glob are brought to a
//! normal form in which those spellings are the same, and a URI that has none matches as unsure.

use percent_encoding::percent_decode_str;

use super::host;
use super::matching::Match;
use crate::glob;
use crate::store::paths::fold;

/// The schemes that WHATWG's parser treats specially, with their default ports.
const SPECIAL: [(&str, u16); 6] =
    [("http", 80), ("https", 443), ("ws", 80), ("wss", 443), ("ftp", 21), ("file", 0)];

pub(super) struct Uri<'a> {
    written: &'a str,
    normal: Normal,
}

/// A glob for URIs.
pub(super) struct Pattern {
    written: String,
    normal: Normal,
    /// The normal form as one text.
    whole: String,
}

/// Decoded and folded, without a user, a default port, `localhost` in `file:` or repeated slashes.
struct Normal {
    /// With its `:`. Empty if there is none.
    scheme: String,
    /// With its `//`.
    host: String,
    path: String,
    /// From the first `?` or `#` on.
    suffix: String,
    /// False if parsers may disagree on the host, or if the path has `.` or `..`.
    is_certain: bool,
}

impl<'a> Uri<'a> {
    pub fn new(written: &'a str) -> Self {
        Self { written, normal: Normal::new(written) }
    }
}

impl Pattern {
    pub fn new(written: &str) -> Self {
        let normal = Normal::new(written);
        let whole = [&*normal.scheme, &normal.host, &normal.path, &normal.suffix].concat();
        Self { written: written.into(), normal, whole }
    }

    pub fn starts_with_wildcard(&self) -> bool {
        self.written.starts_with('*')
    }

    pub fn matches(&self, uri: &Uri) -> Match {
        let Normal { scheme, host, path, suffix, is_certain } = &uri.normal;
        let rest = self.written.get(self.normal.scheme.len()..).unwrap_or_default();
        let is_any_of_scheme = rest.trim_start_matches('/') == "*" && rest != "///*";
        if self.written == "*" || (is_any_of_scheme && *scheme == self.normal.scheme) {
            return Match::Yes;
        }
        let as_written = glob::matches(&self.written, uri.written);
        if !is_certain {
            let is_other_scheme = !self.normal.scheme.is_empty()
                && !scheme.is_empty()
                && *scheme != self.normal.scheme;
            return if is_other_scheme { Match::No } else { Match::Unsure };
        }
        let reading = |host: &str, path: &str, suffix: &str| {
            glob::matches(&self.whole, &[scheme, host, path, suffix].concat())
        };
        // A glob that says nothing of queries must not be satisfied by one, as `*.md` by `/etc/passwd?.md`.
        let needed_suffix = if self.normal.suffix.is_empty() { "" } else { suffix };
        if as_written && reading(host, path, needed_suffix) {
            return Match::Yes;
        }
        // Servers of files mostly ignore the host, and many servers a last slash and a fragment.
        let hosts = [host.as_str(), if scheme == "file:" { "//" } else { host }];
        let slashed = format!("{}/", path.trim_end_matches('/'));
        let paths = [path.trim_end_matches('/'), &slashed];
        let suffixes = [suffix, suffix.split('#').next().unwrap_or_default(), ""];
        let may_match = hosts.iter().any(|host| {
            paths.iter().any(|path| suffixes.iter().any(|suffix| reading(host, path, suffix)))
        });
        if as_written || may_match { Match::Unsure } else { Match::No }
    }
}

impl Normal {
    fn new(written: &str) -> Self {
        let text = written.trim_matches(|c| c <= ' ').replace(['\t', '\n', '\r'], "");
        let (scheme, rest) = match text.split_once(':') {
            Some((scheme, rest)) if is_scheme(scheme) => (scheme.to_ascii_lowercase(), rest),
            _ => (String::new(), &*text),
        };
        let (rest, suffix) = rest.split_at(rest.find(['?', '#']).unwrap_or(rest.len()));
        let default_port = SPECIAL.iter().find(|(name, _)| *name == scheme).map(|(_, port)| *port);
        let rest = if default_port.is_some() { rest.replace('\\', "/") } else { rest.into() };
        let (host, path, is_host_certain) = match (default_port, rest.strip_prefix("//")) {
            (Some(_), _) if scheme == "file" => file_parts(&rest),
            (Some(_), _) => server_parts(rest.trim_start_matches('/'), default_port),
            (None, Some(rest)) => server_parts(rest, None),
            (None, None) => (String::new(), rest, true),
        };
        let decoded = decode(&path).replace('\\', "/");
        let mut path = String::with_capacity(decoded.len());
        for character in decoded.chars() {
            // A glob such as `*://host/*` has no scheme that we know, and keeps its `//`.
            if character != '/'
                || !path.ends_with('/')
                || (scheme.is_empty() && path.ends_with(":/"))
            {
                path.push(character);
            }
        }
        let is_dots = |part: &str| part == "." || part == "..";
        let is_certain = is_host_certain
            && !path.split('/').chain(host.split(['/', '\\'])).any(is_dots)
            && !path.contains('\0');
        let scheme = if scheme.is_empty() { scheme } else { scheme + ":" };
        Self { scheme, host, path, suffix: decode(suffix), is_certain }
    }
}

/// The host, the path, and whether the host is certain, of what follows `file:`.
fn file_parts(rest: &str) -> (String, String, bool) {
    let (mut host, mut path) = ("", rest);
    if let Some(all) = rest.strip_prefix("//").filter(|all| !starts_with_drive(all)) {
        (host, path) = all.split_at(all.find('/').unwrap_or(all.len()));
    }
    let mut path = if path.starts_with('/') || (path.is_empty() && !host.is_empty()) {
        path.into()
    } else {
        format!("/{path}")
    };
    if path.get(1..).is_some_and(starts_with_drive) {
        path.replace_range(2..3, ":");
    }
    if host.is_empty() || host.eq_ignore_ascii_case("localhost") {
        return ("//".into(), path, true);
    }
    let (host, _, is_certain) = server_parts(host, Some(0));
    (host, path, is_certain)
}

fn starts_with_drive(path: &str) -> bool {
    matches!(path.as_bytes(), [letter, b':' | b'|', ..] if letter.is_ascii_alphabetic())
}

/// The host, the path, and whether the host is certain, of what follows `scheme://`.
fn server_parts(rest: &str, default_port: Option<u16>) -> (String, String, bool) {
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let address = authority.rsplit('@').next().unwrap_or(authority);
    let is_port = |port: &str| port.bytes().all(|byte| byte.is_ascii_digit());
    let (name, port) =
        address.rsplit_once(':').filter(|(_, port)| is_port(port)).unwrap_or((address, ""));
    let port = match port.parse::<u16>() {
        Ok(number) if Some(number) == default_port => String::new(),
        Ok(number) => format!(":{number}"),
        Err(_) if port.is_empty() => String::new(),
        Err(_) => format!(":{port}"),
    };
    // Other schemes have anything in this place, such as a name or an id.
    let is_address = default_port.is_some() || name.starts_with('[');
    let known = if is_address { host::of(&format!("x://{name}")) } else { None };
    let is_certain = known.is_some() || !is_address;
    let name = match known {
        Some(address) if address.contains(':') => format!("[{address}]"),
        Some(name) => name,
        None => decode(name),
    };
    (format!("//{name}{port}"), path.into(), is_certain)
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
}

fn decode(text: &str) -> String {
    fold(&percent_decode_str(text).decode_utf8_lossy())
}
