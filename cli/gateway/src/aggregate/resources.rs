//! Decides which server a URI belongs to.
//!
//! URIs stay as their servers wrote them, so that links in results work. A server claims one by
//! listing it, by a template or by linking to it. One that several claim goes to none of them, and
//! is listed with its server's name in front.

use std::borrow::Cow;
use std::time::SystemTime;

use super::lists::{Entry, List};
use super::member::Member;
use super::requests::Outcome;
use super::{Gateway, names};
use callward::hosting;
use callward_wire as wire;
use callward_wire::Message;
use callward_wire::json::{Edits, Json, Value, quoted};

impl Member {
    fn claims(&self, uri: &str) -> bool {
        let templates = &self.listing(List::Templates).entries;
        self.listing(List::Resources).entries.contains_key(uri)
            || self.links.contains(uri)
            || templates.contains_key(uri)
            || templates.values().any(|template| hosting::glob_matches(&template.name, uri))
    }

    /// Whether one of its templates could give a URI that `glob` also gives.
    fn overlaps(&self, glob: &str) -> bool {
        fn stem(glob: &str) -> &str {
            glob.split('*').next().unwrap_or_default()
        }
        let mut stems =
            self.listing(List::Templates).entries.values().map(|template| stem(&template.name));
        stems.any(|other| other.starts_with(stem(glob)) || stem(glob).starts_with(other))
    }
}

impl Gateway {
    /// The server of `uri` and its own URI, or else every server that claims it.
    pub(super) fn owner_of<'u>(&self, uri: &'u str) -> Result<(usize, &'u str), Vec<usize>> {
        if let Some((server, own)) = names::split_uri(uri) {
            return Ok((self.member_named(server).ok_or_else(Vec::new)?, own));
        }
        let those = |test: &dyn Fn(&Member) -> bool| -> Vec<_> {
            (0..self.members.len()).filter(|index| test(&self.members[*index])).collect()
        };
        let could_have = |member: &Member| {
            member.offer.as_ref().is_none_or(|offer| offer.lists.contains(&List::Resources))
        };
        let claimants = those(&|member| member.claims(uri));
        match (&*claimants, &*those(&could_have)) {
            ([only], _) | ([], [only]) => Ok((*only, uri)),
            _ => Err(claimants),
        }
    }

    pub(super) fn route_uri(
        &mut self,
        request: &Message,
        uri: Option<Value>,
        since: SystemTime,
    ) -> Outcome {
        let Some((value, uri)) = uri.and_then(|value| Some((value, value.as_str()?))) else {
            return Outcome::Error(wire::code::INVALID_PARAMS, "The request has no URI.".into());
        };
        if names::split_uri(uri).is_none()
            && let Some(until) = self.awaited_lists(List::OF_URIS, since)
        {
            return Outcome::Wait(until);
        }
        match self.owner_of(uri) {
            Ok((index, own)) => {
                let mut edits = Edits::default();
                if own != uri {
                    edits.replace(value, quoted(own));
                }
                self.once_ready(index, edits, since)
            }
            Err(claimants) if claimants.is_empty() => Outcome::Error(
                if request.is_modern() {
                    wire::code::INVALID_PARAMS
                } else {
                    wire::code::RESOURCE_NOT_FOUND
                },
                format!(
                    "Resource not found: no server lists it. To ask one anyway, write `{}`.",
                    names::qualified_uri("SERVER", "URI")
                ),
            ),
            Err(claimants) => {
                let prefix = |index: &usize| {
                    format!("`{}`", names::qualified_uri(&self.members[*index].name, ""))
                };
                let prefixes = claimants.iter().map(prefix).collect::<Vec<_>>().join(" or ");
                Outcome::Error(
                    wire::code::INVALID_PARAMS,
                    format!("Several servers claim this URI. Put {prefixes} before it."),
                )
            }
        }
    }

    /// The entry as it stands in a merged list.
    pub(super) fn as_listed<'e>(
        &self,
        index: usize,
        list: List,
        key: &str,
        entry: &'e Entry,
    ) -> Cow<'e, str> {
        let mut others = self.members.iter().enumerate().filter(|(other, _)| *other != index);
        // A URI of our own form would lead to another server.
        let is_contested = match list {
            List::Tools | List::Prompts | List::Tasks => false,
            _ if names::split_uri(key).is_some() => true,
            List::Resources => others.any(|(_, other)| other.claims(key)),
            List::Templates => others.any(|(_, other)| other.overlaps(&entry.name)),
        };
        let Some(json) = is_contested.then(|| Json::parse(&*entry.text).ok()).flatten() else {
            return entry.text.as_str().into();
        };
        let mut edits = Edits::default();
        edits.set(
            json.root(),
            &[(list.key(), &quoted(&names::qualified_uri(&self.members[index].name, key)))],
        );
        edits.apply(json.root()).into()
    }
}
