//! Applies the policy to `completion/complete`, which would else name what a rule denies.

use foldhash::HashMap;

use crate::config::Target;
use crate::json::{Edits, Value};
use crate::pipeline::{self, Context};

/// A longer template or value is cut. Rules go by how a URI starts.
const LONGEST_URI: usize = 16 << 10;

/// A resource's URI template (RFC 6570), with the variable that is being completed.
pub(super) struct Template {
    text: String,
    variable: String,
    /// The variables that have been chosen already.
    chosen: HashMap<String, String>,
}

impl Template {
    pub fn of(params: Value) -> Option<Self> {
        let short = |text: &str| crate::printable::head(text, LONGEST_URI).to_owned();
        let chosen = params.at(&["context", "arguments"]).into_iter().flat_map(Value::members);
        let chosen = chosen.filter_map(|(name, value)| Some((short(name), short(value.as_str()?))));
        Some(Self {
            text: short(params.get("ref")?.text_of("uri")?),
            variable: params
                .get("argument")
                .and_then(|it| it.text_of("name"))
                .map(short)
                .unwrap_or_default(),
            chosen: chosen.take(64).collect(),
        })
    }

    /// The URI that `value` leads to. Nothing is percent-encoded, since rules decode it again.
    fn expand(&self, value: &str) -> String {
        let mut pieces = self.text.split('{');
        let mut uri = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (expression, rest) = piece.split_once('}').unwrap_or(("", piece));
            let variables = expression.trim_start_matches(['+', '#', '.', '/', ';', '?', '&']);
            let operator = expression[..expression.len() - variables.len()].trim_start_matches('+');
            for name in variables.split(',').filter_map(|it| it.split([':', '*']).next()) {
                let chosen = self.chosen.get(name).map_or("", String::as_str);
                if uri.len() <= LONGEST_URI {
                    uri.extend([operator, if name == self.variable { value } else { chosen }]);
                }
            }
            uri += rest;
        }
        uri
    }

    /// The edits that take out of a result the values that lead to a denied resource.
    pub fn hide_denied(&self, context: &Context, result: Value) -> Edits {
        let is_denied = |value: Value| {
            let uri = self.expand(value.as_str().unwrap_or_default());
            pipeline::denial(context, Target::Resource, &uri).is_some()
        };
        let mut edits = Edits::default();
        if let Some(values) = result.at(&["completion", "values"]).filter(|all| all.is_array()) {
            edits.rework(values, is_denied, &[]);
        }
        edits
    }
}

/// The prompt or resource that a request for completions is about.
pub(super) fn mentions(params: Value) -> Vec<(Target, String)> {
    let prompt = params.get("ref").and_then(|it| it.text_of("name"));
    let typed = params.get("argument").and_then(|it| it.text_of("value")).unwrap_or_default();
    let prompt = prompt.map(|name| (Target::Prompt, name.to_owned()));
    let resource = Template::of(params).map(|it| (Target::Resource, it.expand(typed)));
    prompt.into_iter().chain(resource).collect()
}
