//! Finds tools of different servers whose names a model could take for one another.

use std::collections::BTreeMap;

use unicode_normalization::UnicodeNormalization;

/// A tool whose name looks like that of an earlier server's tool.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Shadowing<'a> {
    /// The position of its server among those that were given.
    pub server: usize,
    /// Its name.
    pub tool: &'a str,
    /// The position of the first server that has such a name.
    pub earlier_server: usize,
    /// The name at that server.
    pub earlier_tool: &'a str,
}

/// Takes the names of each server's tools. Case, punctuation and Unicode's compatibility forms make
/// no difference, and names within one server are not compared.
///
/// ```
/// let found = callward::find_shadowing([vec!["read_file"], vec!["search", "ReadFile"]]);
/// assert_eq!((found.len(), found[0].tool, found[0].earlier_tool), (1, "ReadFile", "read_file"));
/// ```
pub fn find_shadowing<'a>(
    servers: impl IntoIterator<Item = impl IntoIterator<Item = &'a str>>,
) -> Vec<Shadowing<'a>> {
    let mut first_owners = BTreeMap::new();
    let mut found = Vec::new();
    for (server, tools) in servers.into_iter().enumerate() {
        for tool in tools {
            let (earlier_server, earlier_tool) =
                *first_owners.entry(lookalike_key(tool)).or_insert((server, tool));
            if earlier_server != server {
                found.push(Shadowing { server, tool, earlier_server, earlier_tool });
            }
        }
    }
    found
}

/// The same for names that look alike.
fn lookalike_key(name: &str) -> String {
    let letters = name.nfkc().filter(|c| c.is_alphanumeric());
    letters.flat_map(char::to_lowercase).collect()
}
