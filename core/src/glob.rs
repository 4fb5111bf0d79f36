//! Patterns in which `*` stands for any text. They match whole names.

use serde::{Deserialize, Deserializer, de};

#[inline]
pub(crate) fn matches(pattern: &str, name: &str) -> bool {
    // Most names differ from a pattern within its first bytes.
    let same = pattern.bytes().zip(name.bytes()).take_while(|(a, b)| a == b && *a != b'*').count();
    let rest = match pattern.as_bytes().get(same) {
        None => return same == name.len(),
        Some(b'*') => &pattern[same + 1..],
        Some(_) => return false,
    };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name[same..].strip_suffix(tail);
    let after = |name: &'_ str, part: &str| name.find(part).map(|at| at + part.len());
    between.is_some_and(|name| {
        middle.split('*').try_fold(0, |at, part| Some(at + after(&name[at..], part)?)).is_some()
    })
}

/// Whether `pattern` matches `server__tool` or, if it names no server, the tool's own name.
pub(crate) fn matches_tool(pattern: &str, server: &str, tool: &str) -> bool {
    let qualified = || matches(pattern, &[server, "__", tool].concat());
    // Joining the names costs more than the match, so first see whether the pattern starts like the server.
    let start = pattern.bytes().zip(server.bytes()).find(|(a, b)| a != b || *a == b'*');
    (matches(pattern, tool) && !pattern.contains("__"))
        || (start.is_none_or(|(a, _)| a == b'*') && qualified())
}

/// Whether a shell's pattern may match a file's name. `[…]` is taken for any one character.
pub(crate) fn matches_file_name(pattern: &str, name: &str) -> bool {
    // The places in `name` that the pattern so far can end at.
    let mut ends = vec![0];
    let mut rest = pattern.chars();
    while let Some(mut next) = rest.next() {
        let Some(&first) = ends.first() else { return false };
        // The first `]` of a class may be one of its members.
        if next == '[' && rest.clone().skip(1).take(64).any(|c| c == ']') {
            rest.next();
            rest.find(|c| *c == ']');
            // As in `[[:alpha:]]`.
            rest = rest.as_str().trim_start_matches(']').chars();
            next = '?';
        }
        if next == '*' {
            ends = (first..=name.len()).filter(|end| name.is_char_boundary(*end)).collect();
            continue;
        }
        let step = |end: &usize| {
            name[*end..]
                .chars()
                .next()
                .filter(|c| next == '?' || next == *c)
                .map(|c| end + c.len_utf8())
        };
        ends = ends.iter().filter_map(step).collect();
    }
    ends.last() == Some(&name.len())
}

/// One glob or a list of them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Globs(pub Vec<String>);

impl Globs {
    pub(crate) fn any(&self, test: impl FnMut(&str) -> bool) -> bool {
        self.0.iter().map(String::as_str).any(test)
    }

    pub(crate) fn matches(&self, name: &str) -> bool {
        self.any(|pattern| matches(pattern, name))
    }
}

impl From<&str> for Globs {
    fn from(pattern: &str) -> Self {
        Self(vec![pattern.into()])
    }
}

impl<'de> Deserialize<'de> for Globs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a glob or a list of globs")]
        enum Written {
            One(String),
            Many(Vec<String>),
        }
        let globs = match Written::deserialize(deserializer)? {
            Written::One(glob) => vec![glob],
            Written::Many(globs) => globs,
        };
        if globs.is_empty() || globs.iter().any(String::is_empty) {
            return Err(de::Error::custom(
                "an empty glob or list matches nothing; `*` matches all",
            ));
        }
        Ok(Self(globs))
    }
}

#[cfg(feature = "schema")]
impl schemars::JsonSchema for Globs {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Globs".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "description": "One glob or a list of them. `*` stands for any text.",
            "anyOf": [
                { "type": "string", "minLength": 1 },
                { "type": "array", "items": { "type": "string", "minLength": 1 }, "minItems": 1 }
            ]
        })
    }
}
