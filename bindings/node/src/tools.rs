//! The native side of `wrapFunction`. A step crosses as JSON, and a plain one as nothing.

use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use callward::{Answer, ToolStep};
use napi::Result;
use napi_derive::napi;

use crate::border::{Later, call, internal, later};
use crate::text::Text;

#[napi]
pub struct Tools(callward::Tools);

impl Tools {
    pub fn new(tools: callward::Tools) -> Self {
        Self(tools)
    }
}

#[napi]
impl Tools {
    #[napi]
    pub fn declare(&self, definition: String) -> Result<()> {
        call(|| self.0.declare(&definition))
    }

    #[napi]
    pub fn trust_text_later(&self, text: String) -> Later<()> {
        let tools = self.0.clone();
        later(move || call(|| tools.trust_text(&text, SystemTime::now())))
    }

    /// A call that is yet to start.
    #[napi]
    pub fn call(&self) -> ToolCall {
        ToolCall { tools: self.0.clone(), started: Arc::default() }
    }
}

#[napi]
#[derive(Clone)]
pub struct ToolCall {
    tools: callward::Tools,
    started: Arc<Mutex<Option<callward::ToolCall>>>,
}

/// What the host gives a call next.
#[napi]
#[derive(Clone, Copy)]
pub enum Input {
    Arguments,
    Answer,
    Value,
    Error,
}

impl ToolCall {
    fn take(&self, input: Input, name: &str, text: &str) -> Option<ToolStep> {
        let (mut started, now) = (self.started.lock().ok()?, SystemTime::now());
        Some(match input {
            Input::Arguments => {
                let (call, step) = self.tools.start(name, text, now);
                *started = Some(call);
                step
            }
            Input::Answer => started.as_mut()?.resume(Answer::from_json(text.as_bytes()), now),
            Input::Value => started.as_mut()?.finish(text, now),
            Input::Error => started.as_mut()?.fail(text, now),
        })
    }

    fn step_as_json(&self, input: Input, name: &str, text: &str) -> Result<Option<String>> {
        let step = call(|| Ok(self.take(input, name, text)))?.ok_or_else(internal)?;
        Ok((!step.is_plain()).then(|| step.to_json()))
    }
}

#[napi]
impl ToolCall {
    #[napi]
    pub fn step(&self, input: Input, name: String, text: Text) -> Result<Option<String>> {
        self.step_as_json(input, &name, &text)
    }

    #[napi]
    pub fn step_later(&self, input: Input, name: String, text: Text) -> Later<Option<String>> {
        let call = self.clone();
        later(move || call.step_as_json(input, &name, &text))
    }
}
