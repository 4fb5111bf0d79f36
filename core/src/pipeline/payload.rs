//! The text of a call or a result, in whatever form its front end holds it.

use super::refusal::Refusal;
use super::tool::Tool;
use crate::config::{Stage, Target};
use crate::json::{Edits, Json, Object, Value};

pub(crate) trait Payload {
    fn kind(&self) -> Stage;

    /// Everything that the receiver gets. The body is its member `params`, `result` or `error`.
    fn whole(&self) -> Value<'_>;

    /// An error says why the edited text is no longer acceptable.
    fn edit(&mut self, edits: Edits) -> Result<(), &'static str>;

    /// Puts the JSON text that a hook gave in place of the body. After an error nothing has changed.
    fn replace_body(&mut self, body: &str) -> Result<(), &'static str>;

    /// The front end's name for the call, as JSON, which hooks are told.
    fn id(&self) -> Option<&str> {
        None
    }

    /// The tools, prompts and so on that it offers to the model.
    fn definitions(&self) -> Definitions<'_> {
        Definitions::default()
    }

    /// The prompts and resources that a request is about without fetching them, as a subscription is.
    fn mentions(&self) -> Vec<(Target, String)> {
        Vec::new()
    }

    /// Whatever the front end has to check once the tool is known.
    fn check_against(&mut self, _tool: &Tool) -> Result<(), Refusal> {
        Ok(())
    }

    fn body(&self) -> Option<Value<'_>> {
        self.whole().get(self.kind().member())
    }

    fn field(&self, key: &str) -> Option<Value<'_>> {
        self.body()?.get(key)
    }

    /// The tool or prompt that a request names, or its resource's URI.
    fn name(&self, target: Target) -> Option<&str> {
        self.field(name_key(target))?.as_str()
    }

    /// What rules test and a person approves. For a resource, that is the body with its `uri`.
    fn arguments(&self, target: Target) -> Option<Value<'_>> {
        match target {
            Target::Resource => self.body(),
            _ => self.field("arguments").filter(|all| all.is_object()),
        }
    }
}

fn name_key(target: Target) -> &'static str {
    if target == Target::Resource { "uri" } else { "name" }
}

#[derive(Default)]
pub(crate) struct Definitions<'a> {
    /// The parts that hold them, in order.
    pub parts: Vec<Value<'a>>,
    /// Whether they are the server's own list, which the pins have screened already.
    pub are_pinned: bool,
}

/// A call that is no more than a name and arguments, or its result.
pub(crate) struct PlainPayload {
    json: Json<'static>,
    kind: Stage,
    is_changed: bool,
}

impl PlainPayload {
    pub fn request(
        target: Target,
        name: &str,
        arguments: Option<Value>,
    ) -> Result<Self, &'static str> {
        let body = Object::new().text(name_key(target), name);
        Self::new(Stage::Request, &body.maybe_raw("arguments", arguments.map(Value::raw)).finish())
    }

    pub fn result(result: &str) -> Result<Self, &'static str> {
        Self::new(Stage::Result, result)
    }

    fn new(kind: Stage, body: &str) -> Result<Self, &'static str> {
        Ok(Self {
            json: parse(Object::new().raw(kind.member(), body).finish())?,
            kind,
            is_changed: false,
        })
    }

    pub fn is_changed(&self) -> bool {
        self.is_changed
    }
}

fn parse(text: String) -> Result<Json<'static>, &'static str> {
    Json::parse(text).map_err(|_| "it is not valid JSON within the limits")
}

impl Payload for PlainPayload {
    fn kind(&self) -> Stage {
        self.kind
    }

    fn whole(&self) -> Value<'_> {
        self.json.root()
    }

    fn edit(&mut self, edits: Edits) -> Result<(), &'static str> {
        if !edits.is_empty() {
            (self.json, self.is_changed) = (parse(edits.apply(self.whole()))?, true);
        }
        Ok(())
    }

    fn replace_body(&mut self, body: &str) -> Result<(), &'static str> {
        *self = Self { is_changed: true, ..Self::new(self.kind, body)? };
        Ok(())
    }
}
