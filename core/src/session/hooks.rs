//! Takes a message through the chain of hooks, pausing for each one that the host runs. Requests
//! and notifications pass in order, and answers in reverse.

use std::sync::Arc;

use foldhash::HashMap;

use super::admission::Admission;
use super::catalog::Listed;
use super::excerpt::EXCERPT_BYTES;
use super::ledger::{Exchange, Passage, Wait};
use super::message::Message;
use super::refusal::Refusal;
use super::report::Turn;
use super::{Answer, Ask, Reply, Responder, Session, Side};
use crate::DefinitionKind;
use crate::config::{Hook, LogLevel, Stage, Target};
use crate::hooks::Subject;
use crate::json::{Edits, Json, Object, Type, Value};
use crate::mask::{self, Coverage, notice::text_block};
use crate::pins::Standing;
use crate::wire::envelope;

type Hidden = HashMap<String, Arc<str>>;

fn is_answer(message: &Message) -> bool {
    matches!(message.kind(), Stage::Result | Stage::Error)
}

/// Whether a message travels to the client, and so has been masked.
fn is_inbound(Passage { message, exchange }: &Passage) -> bool {
    is_answer(message) == (exchange.from == Side::Client)
}

impl Session {
    fn subject<'a>(&'a self, exchange: &'a Exchange, stage: Stage) -> Subject<'a> {
        let (from, method, server) = (exchange.from, &*exchange.method, &*self.context.server);
        Subject { stage, from, method, server, tool: exchange.tool_name() }
    }

    /// Goes on with the hooks from `boundary` upward, or for an answer, with those below it.
    pub(super) fn run_hooks(&mut self, turn: &mut Turn, mut passage: Passage, mut boundary: usize) {
        loop {
            let (hooks, is_answer) = (&passage.exchange.chain.hooks, is_answer(&passage.message));
            let subject = self.subject(&passage.exchange, passage.message.kind());
            let next = match is_answer {
                true => (0..boundary).rev().find(|index| hooks[*index].sees(subject)),
                false => (boundary..hooks.len()).find(|index| hooks[*index].sees(subject)),
            };
            let Some(index) = next else {
                return if is_answer {
                    self.deliver(turn, passage)
                } else {
                    self.dispatch(turn, passage)
                };
            };
            let chain = passage.exchange.chain.clone();
            let hook = &chain.hooks[index];
            if !hook.is_built_in() {
                return match self.pay(turn, &mut passage.exchange) {
                    Ok(()) => self.ask_hook(turn, passage, hook, index),
                    Err(stop) => self.divert(turn, passage, stop, index),
                };
            }
            if let Err(refusal) = self.run_built_in(turn, &mut passage, hook, index) {
                return self.refuse(turn, passage, refusal);
            }
            boundary = index + usize::from(!is_answer);
        }
    }

    pub(super) fn keep_params_for_hooks(&self, request: &Message, exchange: &mut Exchange) {
        let sees_answer = |hook: &Hook| {
            [Stage::Result, Stage::Error]
                .iter()
                .any(|stage| hook.sees(self.subject(exchange, *stage)))
        };
        if exchange.chain.hooks.iter().any(|hook| !hook.is_built_in() && sees_answer(hook)) {
            exchange.params = request.body().map(|params| params.raw().to_owned());
        }
    }

    fn ask_hook(&mut self, turn: &mut Turn, passage: Passage, hook: &Hook, index: usize) {
        // A remote hook is one more party that the model's own secrets should not reach.
        let reach = if hook.url.is_some() { Coverage::All } else { Coverage::Known };
        let (question, hidden) = self.question(&passage, reach);
        if let Some(ticket) = self.hold(turn, passage, Wait::Hook { index, hidden }, hook.timeout())
        {
            turn.step.asks.push(Ask {
                ticket,
                cause: 0,
                responder: Responder::Hook(index),
                question,
            });
        }
    }

    pub(super) fn ask_local_tool(&mut self, turn: &mut Turn, passage: Passage, index: usize) {
        let (question, _) = self.question(&passage, Coverage::Known);
        let timeout = passage.exchange.chain.tools[index].timeout;
        if let Some(ticket) = self.hold(turn, passage, Wait::LocalTool, timeout) {
            turn.step.asks.push(Ask {
                ticket,
                cause: 0,
                responder: Responder::Tool(index),
                question,
            });
        }
    }

    fn question(&self, passage: &Passage, reach: Coverage) -> (String, Hidden) {
        let Passage { message, exchange } = passage;
        let (masker, mut hidden) = (self.context.masker(exchange.tool_name()), Hidden::default());
        let mut hide = |value: Value| {
            let mut edits = Edits::default();
            masker.hide(value, reach, &mut edits, |_, placeholder, secret| {
                hidden.insert(placeholder.into(), secret.into());
            });
            edits.apply(value)
        };
        let request = exchange.params.as_deref().filter(|_| is_answer(message));
        let request = request.and_then(|params| Some(hide(Json::parse(params).ok()?.root())));
        let body = message.body().map(|body| match is_inbound(passage) {
            true => body.raw().into(),
            false => std::borrow::Cow::from(hide(body)),
        });
        let question = Object::new()
            .text("stage", message.kind().as_str())
            .text("from", exchange.from.as_str())
            .text("method", &exchange.method)
            .text("server", &self.context.server)
            .text("principal", &self.context.principal)
            .maybe_raw("id", exchange.raw_id())
            .maybe_text("tool", exchange.tool_name())
            .raw("findings", &serde_json::to_string(&exchange.findings).unwrap_or_default())
            .maybe_raw("params", request.as_deref())
            .maybe_raw(message.kind().member(), body.as_deref());
        (question.finish(), hidden)
    }

    pub(super) fn hook_answered(
        &mut self,
        turn: &mut Turn,
        mut passage: Passage,
        index: usize,
        hidden: &Hidden,
        Answer { reply, audit }: Answer,
    ) {
        let chain = passage.exchange.chain.clone();
        let (hook, was_answer) = (&chain.hooks[index], is_answer(&passage.message));
        let boundary = index + usize::from(!was_answer);
        let attached = attach(&mut passage.exchange, audit.as_deref());
        let replacement = attached.map_err(String::from).and_then(|()| match reply {
            Reply::Fail(why) => Err(why),
            Reply::Continue => Ok(None),
            _ if hook.observer => Ok(None),
            Reply::Abort(reason) => Ok(Some(Err(reason))),
            Reply::Change(body) if hook.url.is_some() => {
                let changed = self.changed(&passage, &body, hidden)?;
                Ok(despite_javascript(&passage.message, changed)?.map(Ok))
            }
            Reply::Change(body) => Ok(Some(Ok(self.changed(&passage, &body, hidden)?))),
            Reply::Respond(result) => Ok(Some(Ok(self.made_result(&passage.exchange, &result)?))),
            Reply::ApproveOnce | Reply::ApproveTool => Err("only a person approves".into()),
        });
        let rule = || format!("hook:{}", hook.label());
        match replacement {
            Ok(None) => self.run_hooks(turn, passage, boundary),
            Ok(Some(Ok(message))) => self.replace(turn, passage, message, index),
            Ok(Some(Err(reason))) => {
                let why = self.context.shown(reason.trim_end_matches('.'), 1000);
                self.refuse(
                    turn,
                    passage,
                    Refusal::new(rule(), why, "Do not work around this; tell the user."),
                );
            }
            Err(why) => {
                let why = self.context.shown(&why, 1000);
                let fill = |record: Object| record.text("rule", &rule()).text("reason", &why);
                let id = self.context.record(turn.now, "hook_failed", fill).ok();
                let message = || format!("hook `{}` failed: {why}", hook.label());
                self.context.log(turn, LogLevel::Error, "hook_failed", id, message);
                let next = "Try again, and tell the user if this goes on.";
                match hook.observer {
                    true => self.run_hooks(turn, passage, boundary),
                    false => {
                        self.refuse(turn, passage, Refusal::new(rule(), "a hook failed", next))
                    }
                }
            }
        }
    }

    pub(super) fn tool_answered(&mut self, turn: &mut Turn, mut passage: Passage, answer: Answer) {
        let failed = |why: &str| {
            Object::new()
                .raw("content", &format!("[{}]", text_block(why)))
                .raw("isError", "true")
                .finish()
        };
        let result = match (attach(&mut passage.exchange, answer.audit.as_deref()), answer.reply) {
            (Err(why), _) => failed(why),
            (_, Reply::Respond(result)) => result,
            (_, Reply::Abort(why) | Reply::Fail(why)) => failed(&format!("The tool failed: {why}")),
            _ => "null".into(),
        };
        match self.made_result(&passage.exchange, &result) {
            Ok(message) => self.answer(turn, Passage { message, exchange: passage.exchange }),
            Err(why) => self.refuse(turn, passage, Refusal::malformed(why).of_answer()),
        }
    }

    /// Goes on with the message that the hook at `index` made, once it has been checked again.
    fn replace(&mut self, turn: &mut Turn, passage: Passage, message: Message, index: usize) {
        let Passage { message: before, mut exchange } = passage;
        if is_answer(&message) && !is_answer(&before) {
            self.keep_params_for_hooks(&before, &mut exchange);
            let mut request = Passage { message: before, exchange };
            if let Err(stop) = self.record_request(turn, &mut request, Edits::default()) {
                return self.divert(turn, request, stop, index);
            }
            return self.check_again(
                turn,
                Passage { message, exchange: request.exchange },
                &request.message,
                index,
            );
        }
        self.check_again(turn, Passage { message, exchange }, &before, index);
    }

    fn check_again(
        &mut self,
        turn: &mut Turn,
        mut passage: Passage,
        before: &Message,
        index: usize,
    ) {
        let boundary = index + usize::from(!is_answer(&passage.message));
        if !is_inbound(&passage) && !is_answer(&passage.message) {
            return self.admit(turn, passage, Admission { next_hook: boundary, is_listed: false });
        }
        if is_inbound(&passage) {
            let checked = self
                .hide_again(&mut passage)
                .and_then(|()| self.inspect_inbound(&mut passage, Some(before)));
            if let Err(refusal) = checked {
                return self.refuse(turn, passage, refusal);
            }
        }
        self.run_hooks(turn, passage, boundary);
    }

    /// Takes hidden tools out of a hook's list, and notes those that the hook offers itself.
    fn hide_again(&mut self, Passage { message, exchange }: &mut Passage) -> Result<(), Refusal> {
        let Some(tools) = message.field("tools").filter(|_| exchange.method == "tools/list") else {
            return Ok(());
        };
        let mut edits = Edits::default();
        let is_hidden = |tool: Value| {
            let name = tool.text_of("name").unwrap_or_default();
            if !self.catalog.has(name) && exchange.chain.tool(name).is_none() {
                self.catalog.add(name, Listed::new(Standing::Unlisted, tool.raw()));
            }
            self.context.is_denied(Target::Tool, name, Some(tool)) || self.catalog.is_hidden(name)
        };
        edits.rework(tools, is_hidden, &[]);
        message.edit(edits).map_err(Refusal::malformed)
    }

    /// The message with `body` in place of its own. Its id and method are not a hook's to change.
    fn changed(
        &self,
        passage: &Passage,
        body: &str,
        hidden: &Hidden,
    ) -> Result<Message<'static>, &'static str> {
        let (message, json) = (&passage.message, self.parse_from_hook(body)?);
        let body = json.root();
        let has = |key, kind| body.get(key).is_some_and(|value| value.kind() == kind);
        let is_sound = match message.kind() {
            Stage::Error => has("code", Type::Number) && has("message", Type::String),
            Stage::Result if message.field("content").is_some_and(Value::is_array) => {
                has("content", Type::Array)
            }
            _ => body.is_object(),
        };
        is_sound.then_some(()).ok_or("its change does not have the shape of what it replaces")?;
        let body = match message.kind() {
            _ if !is_inbound(passage) => mask::unhide(body, hidden),
            Stage::Result => completed(body, &passage.exchange),
            _ => body.raw().to_owned(),
        };
        let mut edits = Edits::default();
        edits.set(message.root(), &[(message.kind().member(), &body)]);
        Message::made(edits.apply(message.root()))
    }

    /// An answer to the request of `exchange` that its peer did not give.
    pub(super) fn made_result(
        &self,
        exchange: &Exchange,
        result: &str,
    ) -> Result<Message<'static>, &'static str> {
        let id = exchange.raw_id().ok_or("a notification has no answer")?;
        let mut json = self.parse_from_hook(result)?;
        if exchange.is_call() && !json.root().get("content").is_some_and(Value::is_array) {
            json = self.parse_from_hook(&tool_result(json.root()))?;
        }
        json.root().is_object().then_some(()).ok_or("its result is not an object")?;
        Message::made(envelope(Some(id)).raw("result", &completed(json.root(), exchange)).finish())
    }

    fn parse_from_hook(&self, text: &str) -> Result<Json<'static>, &'static str> {
        let limits = &self.context.shared.config.limits;
        let json = (text.len() <= limits.max_message_bytes)
            .then(|| Json::from_bytes(text.as_bytes(), limits.max_depth));
        let json =
            json.and_then(Result::ok).ok_or("its value is not valid JSON within the limits")?;
        match json.root().one_line() {
            std::borrow::Cow::Owned(line) => {
                Json::parse(line).map_err(|_| "its value is not valid JSON")
            }
            _ => Ok(json.into_owned()),
        }
    }
}

/// A remote hook always returns the message, after JavaScript has rounded its numbers. This puts
/// them back, and gives nothing if there is no other difference.
fn despite_javascript(
    old: &Message,
    mut new: Message<'static>,
) -> Result<Option<Message<'static>>, &'static str> {
    if old.root().raw() == new.root().raw() || old.root().canonical() == new.root().canonical() {
        return Ok(None);
    }
    let mut edits = Edits::default();
    edits.keep_numbers(old.root(), new.root());
    new.edit(edits).map(|()| Some(new))
}

/// Any value as the result of a tool.
fn tool_result(value: Value) -> String {
    let text = (!value.is_null()).then(|| text_block(value.as_str().unwrap_or(value.raw())));
    let result = Object::new().raw("content", &format!("[{}]", text.unwrap_or_default()));
    result.maybe_raw("structuredContent", value.is_object().then(|| value.raw())).finish()
}

/// `result` with the members that revision 2026-07-28 requires of it.
fn completed(result: Value, exchange: &Exchange) -> String {
    let is_cached = DefinitionKind::in_result_of(&exchange.method).is_some()
        || exchange.method == "resources/read";
    let mut edits = Edits::default();
    if exchange.is_modern {
        crate::wire::add_required(result, is_cached, &mut edits);
    }
    edits.apply(result)
}

fn attach(exchange: &mut Exchange, fields: Option<&str>) -> Result<(), &'static str> {
    let Some(fields) = fields else { return Ok(()) };
    let json = Json::parse(fields).ok().filter(|json| json.root().is_object());
    let json = json.ok_or("its audit fields are not a JSON object")?;
    // A record holds no more than this many, even of the shortest.
    for (name, value) in json.root().members().take(EXCERPT_BYTES / 6) {
        exchange.fields.retain(|(other, _)| other != name);
        exchange.fields.push((name.into(), value.raw().into()));
    }
    Ok(())
}
