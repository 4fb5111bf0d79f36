//! A stored URL, which may hold credentials in any of its parts.

use anyhow::{Result, anyhow};
use callward::Guard;
use callward::services::Listing;

use crate::relay::Target;
use crate::remote::Address;

const HIDDEN: &str = "***";
/// The longest part of a path that is taken for a word rather than a key.
const LONGEST_WORD: usize = 16;

/// Lists the server at a stored URL.
pub fn at_url(guard: &Guard, name: &str, url: &str) -> Result<Listing> {
    let listing = super::take(guard, name, &Target::Url(Address::literal(url, "upstream_url")?));
    // A server's error page may repeat the URL that it was asked for.
    listing.map_err(|error| {
        let secrets = hide(url).1.into_iter().filter(|secret| secret.len() >= 6);
        anyhow!(secrets.fold(format!("{error:#}"), |text, secret| text.replace(secret, HIDDEN)))
    })
}

/// `url` without its user, password, query values, and the parts of its path that look like keys.
pub fn shown_url(url: &str) -> String {
    hide(url).0
}

fn hide<'a>(url: &'a str) -> (String, Vec<&'a str>) {
    let mut secrets = Vec::new();
    let mut hidden = |secret: &'a str| {
        secrets.push(secret);
        HIDDEN
    };
    let url = url.split('#').next().unwrap_or_default();
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    let (rest, query) = rest.split_once('?').map_or((rest, None), |(rest, all)| (rest, Some(all)));
    let mut parts = rest.split('/');
    let authority = parts.next().unwrap_or_default();
    let mut shown = match authority.rsplit_once('@') {
        Some((user, host)) => {
            format!(
                "{scheme}{}@{host}",
                hidden(user.split_once(':').map_or(user, |(_, word)| word))
            )
        }
        None => format!("{scheme}{authority}"),
    };
    for part in parts {
        let is_word = |word: &str| word.bytes().all(|byte| byte.is_ascii_lowercase());
        let is_key = part.len() > LONGEST_WORD
            && !part.split(['-', '_', '.']).all(|word| word.len() <= LONGEST_WORD && is_word(word));
        shown.extend(["/", if is_key { hidden(part) } else { part }]);
    }
    for (index, pair) in query.into_iter().flat_map(|query| query.split('&')).enumerate() {
        let (key, value) = pair.split_at(pair.find('=').map_or(0, |at| at + 1));
        shown.extend([if index == 0 { "?" } else { "&" }, key, hidden(value)]);
    }
    (shown, secrets)
}
