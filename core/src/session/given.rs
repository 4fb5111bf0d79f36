//! Finds the credentials in what a server was given, whole and in the parts that it might repeat.

use crate::scan::secret::credentials_in;
use crate::url;

/// What stands in this header is a credential even if it reads like words.
const SHORTEST_AUTHORIZATION: usize = 12;

/// `name` is that of an environment variable or a header, or any for the server's URL.
pub(super) fn credentials(name: &str, value: &str) -> Vec<String> {
    let header = name.to_ascii_lowercase();
    let pairs = match &*header {
        "cookie" => value.split(';').filter_map(|pair| pair.split_once('=')).collect(),
        _ if header.ends_with("authorization") => {
            vec![value.split_once(' ').unwrap_or(("", value))]
        }
        _ => Vec::from_iter(value.split_once(' ').filter(|(word, _)| *word == "Bearer")),
    };
    let tokens = pairs.into_iter().map(|(_, token)| ("token", token.trim().to_owned()));
    let in_url = url::is_web(value).then(|| url::named_values(value)).into_iter().flatten();
    let mut found = Vec::new();
    for (name, value) in tokens.chain(in_url).chain([(name, value.to_owned())]) {
        found.extend(credentials_in(name, &value).into_iter().map(str::to_owned));
    }
    if header == "authorization" && value.len() >= SHORTEST_AUTHORIZATION {
        found.push(value.into());
    }
    found
}

/// Whether the server is behind a URL, which hosts give under the name `url`.
pub(super) fn has_server_url(given: &[(String, String)]) -> bool {
    given.iter().any(|(name, value)| name == "url" && url::is_web(value))
}
