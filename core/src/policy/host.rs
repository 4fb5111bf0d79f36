//! The host of a URL, but only where every parser would find the same one. A general parser gives
//! its own reading of `https://a\@b` or `0x7f.1`, and the server's may be another.

use std::net::{Ipv4Addr, Ipv6Addr};

pub(crate) fn of(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_once("://")?;
    let authority = rest.split(['/', '?', '#']).next()?;
    let (user, host_and_port) = authority.split_once('@').unwrap_or(("", authority));
    let only = |text: &str, others: &str| {
        text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
    };
    if scheme.is_empty() || !only(scheme, "+-.") || !only(user, "-._~%:") {
        return None;
    }
    let (host, port) = match host_and_port.strip_prefix('[') {
        Some(rest) => {
            let (address, port) = rest.split_once(']')?;
            (address.parse::<Ipv6Addr>().ok()?.to_canonical().to_string(), port)
        }
        None => {
            let (name, port) =
                host_and_port.split_at(host_and_port.find(':').unwrap_or(host_and_port.len()));
            let name = name.strip_suffix('.').unwrap_or(name);
            let is_numeric = name.rsplit('.').next()?.starts_with(|c: char| c.is_ascii_digit());
            let is_plain = only(name, "-._") && name.split('.').all(|label| !label.is_empty());
            if !is_plain || (is_numeric && name.parse::<Ipv4Addr>().is_err()) {
                return None;
            }
            (name.to_ascii_lowercase(), port)
        }
    };
    let digits = if port.is_empty() { port } else { port.strip_prefix(':')? };
    digits.bytes().all(|byte| byte.is_ascii_digit()).then_some(host)
}
