//! The wire format of Civic MCP Hooks: tRPC mutations with superjson bodies.

use anyhow::{Context, Result, bail};
use callward::Reply;
use callward_wire::method;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

/// The members of typed params that a hook's schemas know. They strip any other, unasked.
const KNOWN_PARAMS: [&str; 8] = [
    "name",
    "arguments",
    "uri",
    "cursor",
    "_meta",
    "protocolVersion",
    "capabilities",
    "clientInfo",
];

/// An object whose values keep their text.
type Members<'a> = IndexMap<String, &'a RawValue>;

#[derive(Deserialize)]
struct Question<'a> {
    stage: &'a str,
    from: &'a str,
    method: String,
    server: String,
    principal: String,
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    params: Option<&'a RawValue>,
    result: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Outcome<'a> {
    #[serde(borrow)]
    result: Option<Success<'a>>,
    error: Option<Superjson<'a>>,
}

#[derive(Deserialize)]
struct Success<'a> {
    #[serde(borrow)]
    data: Superjson<'a>,
}

#[derive(Deserialize)]
struct Superjson<'a> {
    #[serde(borrow)]
    json: &'a RawValue,
    #[serde(default)]
    meta: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Decision<'a> {
    result_type: String,
    #[serde(borrow, alias = "notification")]
    request: Option<Request<'a>>,
    response: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Request<'a> {
    method: Option<String>,
    #[serde(borrow)]
    params: Option<Members<'a>>,
}

pub struct Call<'a> {
    question: Question<'a>,
    subject: &'static str,
    pub procedure: String,
}

impl<'a> Call<'a> {
    pub fn new(question: &'a str) -> Result<Self> {
        let question: Question = serde_json::from_str(question)?;
        let subject = match (question.from, question.stage, &*question.method) {
            ("server", ..) => "Target",
            (_, "notification", _) => "",
            (.., method::TOOLS_CALL) => "CallTool",
            (.., method::TOOLS_LIST) => "ListTools",
            (.., method::PROMPTS_LIST) => "ListPrompts",
            (.., method::RESOURCES_LIST) => "ListResources",
            (.., method::RESOURCE_TEMPLATES_LIST) => "ListResourceTemplates",
            (.., method::RESOURCES_READ) => "ReadResource",
            (.., method::INITIALIZE) => "Initialize",
            _ => "Other",
        };
        let (initial, rest) = question.stage.split_at_checked(1).unwrap_or_default();
        let procedure = format!("process{subject}{}{rest}", initial.to_uppercase());
        Ok(Self { question, subject, procedure })
    }

    pub fn body(&self) -> Result<String> {
        let Question { stage, method, server, principal, id, params, result, error, .. } =
            &self.question;
        let quoted = serde_json::to_string::<String>;
        let params = params.map(|params| format!(r#","params":{params}"#)).unwrap_or_default();
        let request = format!(r#"{{"method":{}{params}}}"#, quoted(method)?);
        let (id, server, principal) =
            (id.map_or("null", RawValue::get), quoted(server)?, quoted(principal)?);
        let extra = format!(r#"{{"requestId":{id},"server":{server},"principal":{principal}}}"#);
        let original = match (self.subject, *stage) {
            ("CallTool", "result") => "originalCallToolRequest",
            ("CallTool", "error") => "originalToolCall",
            _ => "originalRequest",
        };
        let answer = |key, answer: &Option<&RawValue>| {
            let answer = answer.map_or("null", RawValue::get);
            format!(r#"{{"{key}":{answer},"{original}":{request},"originalRequestExtra":{extra}}}"#)
        };
        let input = match *stage {
            "request" => format!(r#"{{"request":{request},"requestExtra":{extra}}}"#),
            "result" => answer("response", result),
            "error" => answer("error", error),
            _ => request,
        };
        Ok(format!(r#"{{"json":{input}}}"#))
    }

    pub fn reply(&self, status: u16, body: &[u8]) -> Result<Reply> {
        let foreign =
            || format!("it answered HTTP {status}, without a hook's result; check its URL");
        match serde_json::from_slice(body).ok().with_context(foreign)? {
            Outcome { result: Some(Success { data }), error: None } if status == 200 => {
                let defined = without_undefined(&data)?;
                let decision = serde_json::from_str(defined.as_deref().unwrap_or(data.json).get());
                self.decide(decision.ok().context("its answer is not a hook's result")?)
            }
            Outcome { result: None, error: Some(error) } => {
                self.failure(status, serde_json::from_str(error.json.get())?)
            }
            _ => bail!(foreign()),
        }
    }

    fn failure(&self, status: u16, error: Value) -> Result<Reply> {
        let message = error["message"].as_str().unwrap_or("it gave no reason");
        // The router's own "not found" says which procedure it lacks. A hook can throw the same
        // code, and a wrong URL makes every procedure unknown; neither may count as a yes.
        let is_routers = message.to_lowercase().contains("procedure");
        match (status, error["data"]["code"].as_str(), error["data"]["path"].as_str()) {
            (404, Some("NOT_FOUND"), None) => Ok(Reply::Continue),
            (404, Some("NOT_FOUND"), Some(path)) if is_routers && path == self.procedure => {
                Ok(Reply::Continue)
            }
            (404, Some("NOT_FOUND"), _) if is_routers => bail!("no hook is served at its URL"),
            _ => Ok(Reply::Abort(message.into())),
        }
    }

    fn decide(&self, decision: Decision) -> Result<Reply> {
        let Decision { result_type, request, response } = decision;
        Ok(match (&*result_type, self.question.stage, request, response) {
            ("respond", .., Some(response)) => Reply::Respond(response.get().into()),
            ("continue", "error", ..) => Reply::Continue,
            ("continue", "result", _, Some(response)) => Reply::Change(response.get().into()),
            ("continue", "request" | "notification", Some(Request { method, params }), _) => {
                if method.is_some_and(|method| method != self.question.method) {
                    bail!("it changed the method");
                }
                self.with_params(params)?
            }
            _ => bail!("its answer is not a hook's result"),
        })
    }

    fn with_params(&self, new: Option<Members>) -> Result<Reply> {
        let old =
            self.question.params.and_then(|old| serde_json::from_str::<Members>(old.get()).ok());
        if new.is_none() && old.is_none() {
            return Ok(Reply::Continue);
        }
        let mut new = new.unwrap_or_default();
        if !matches!(self.subject, "" | "Target" | "Other") {
            for (key, value) in
                old.into_iter().flatten().filter(|(key, _)| !KNOWN_PARAMS.contains(&&**key))
            {
                new.entry(key).or_insert(value);
            }
        }
        Ok(Reply::Change(serde_json::to_string(&new)?))
    }
}

/// superjson sends `undefined` as `null`, and lists its path apart. Nothing if there is none.
fn without_undefined(data: &Superjson) -> Result<Option<Box<RawValue>>> {
    let Some(paths) = data.meta["values"].as_object() else { return Ok(None) };
    let mut value: Value = serde_json::from_str(data.json.get())?;
    for (path, _) in paths.iter().filter(|(_, annotation)| annotation[0] == "undefined") {
        let escaped = path.replace("\\\\", "\u{1}").replace("\\.", "\0");
        let mut keys: Vec<_> =
            escaped.split('.').map(|key| key.replace('\0', ".").replace('\u{1}', "\\")).collect();
        let last = keys.pop().unwrap_or_default();
        let parent = keys.iter().try_fold(&mut value, |value, key| match value {
            Value::Array(elements) => elements.get_mut(key.parse::<usize>().ok()?),
            other => other.get_mut(key),
        });
        if let Some(object) = parent.and_then(Value::as_object_mut) {
            object.shift_remove(&last);
        }
    }
    Ok(Some(to_raw_value(&value)?))
}
