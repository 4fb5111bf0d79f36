//! The native side of `wrapFunction`. A step crosses as JSON, and a plain one as nothing.
//!
//! A call is known by a number: an object of its own would cost more than a small call does.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use callward::{Answer, ToolAction, ToolCall, ToolStep};
use napi::bindgen_prelude::Object;
use napi::{Env, Result};
use napi_derive::napi;

use crate::border::{call, internal, waiting};
use crate::text::Text;

#[napi]
#[derive(Clone)]
pub struct Tools {
    tools: callward::Tools,
    /// The calls that have started and not ended.
    open: Arc<Mutex<HashMap<i64, ToolCall>>>,
}

/// What the host gives a call next.
#[napi]
#[derive(Clone, Copy)]
pub enum Input {
    Arguments,
    Answer,
    Value,
    Error,
    /// Nothing but a thread on which it may wait.
    Thread,
}

impl Tools {
    pub fn new(tools: callward::Tools) -> Self {
        Self { tools: tools.on_event_loop(), open: Arc::default() }
    }

    fn take(&self, number: i64, input: Input, name: &str, text: &str) -> Option<ToolStep> {
        let now = SystemTime::now();
        let go_on = |work: &dyn Fn(&mut ToolCall) -> ToolStep| {
            let mut call = self.open.lock().ok()?.remove(&number)?;
            let step = work(&mut call);
            Some((call, step))
        };
        let (call, step) = match input {
            Input::Arguments => self.tools.start(name, text, now),
            Input::Answer => go_on(&|call| call.resume(Answer::from_json(text.as_bytes()), now))?,
            Input::Value => go_on(&|call| call.finish(text, now))?,
            Input::Error => go_on(&|call| call.fail(text, now))?,
            Input::Thread => go_on(&|call| call.go_on(now))?,
        };
        if !matches!(step.action, ToolAction::Return { .. } | ToolAction::Refuse(_)) {
            self.open.lock().ok()?.insert(number, call);
        }
        Some(step)
    }
}

#[napi]
impl Tools {
    #[napi]
    pub fn declare(&self, definition: String) -> Result<()> {
        call(|| self.tools.declare(&definition))
    }

    #[napi]
    pub fn trust_text_later<'e>(&self, env: &'e Env, text: String) -> Result<Object<'e>> {
        let tools = self.tools.clone();
        waiting(env, move || call(|| tools.trust_text(&text, SystemTime::now())))
    }

    #[napi]
    pub fn step(
        &self,
        number: i64,
        input: Input,
        name: String,
        text: Text,
    ) -> Result<Option<String>> {
        let step = call(|| Ok(self.take(number, input, &name, &text)))?.ok_or_else(internal)?;
        Ok((!step.is_plain()).then(|| step.to_json()))
    }

    #[napi]
    pub fn step_later<'e>(
        &self,
        env: &'e Env,
        number: i64,
        input: Input,
        name: String,
        text: Text,
    ) -> Result<Object<'e>> {
        let tools = self.clone();
        waiting(env, move || tools.step(number, input, name, text))
    }

    /// Drops a call whose tool will give no result.
    #[napi]
    pub fn abandon(&self, number: i64) {
        if let Ok(mut open) = self.open.lock() {
            open.remove(&number);
        }
    }
}
