//! Hooks and local tools as Rust functions.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::Value;

use crate::config::{Hook, Stage};
use crate::{Answer, Ask, Error, Guard, Reply, Responder, Session, Side, Step};

type Function = Box<dyn Fn(Question) -> Answer + Send + Sync>;

/// What a hook or a local tool is asked. A member that the message lacks is `null`.
#[derive(Debug, Clone, Deserialize)]
#[non_exhaustive]
pub struct Question {
    pub stage: Stage,
    /// Who sent the request or notification.
    pub from: Side,
    pub method: String,
    pub server: String,
    pub principal: String,
    pub tool: Option<String>,
    /// With an answer, those of its request.
    #[serde(default)]
    pub params: Value,
    #[serde(default)]
    pub result: Value,
    #[serde(default)]
    pub error: Value,
    pub findings: Vec<Value>,
}

/// The functions that answer a guard's asks. It can be shared between threads.
///
/// ```
/// use std::time::SystemTime;
/// use callward::config::Hook;
/// use callward::{Config, Functions, Guard, Reply, SessionOptions, Side, Verdict};
///
/// let guard = Guard::new(Config::parse("example", r#"{"state": "memory"}"#)?)?;
/// let mut functions = Functions::new(&guard);
/// functions.tool(r#"{"name": "whoami"}"#, |call| call.principal.into())?;
/// functions.hook(Hook { tools: Some("*".into()), ..Hook::default() }, |call| {
///     match call.principal.as_str() {
///         "guest" => Reply::Abort("guests call no tools".into()),
///         _ => Reply::Continue,
///     }
/// })?;
///
/// let call = br#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"whoami"}}"#;
/// for (principal, verdict) in [("guest", Verdict::Refused), ("ada", Verdict::Changed)] {
///     let principal = Some(principal.into());
///     let mut session = guard.session(SessionOptions { principal, ..SessionOptions::named("app") })?;
///     let step = session.inspect(Side::Client, call, SystemTime::now());
///     assert_eq!(functions.settle(&mut session, step).verdict, verdict);
/// }
/// # Ok::<(), callward::Error>(())
/// ```
pub struct Functions {
    guard: Guard,
    functions: HashMap<Responder, Function>,
}

impl Functions {
    pub fn new(guard: &Guard) -> Self {
        Self { guard: guard.clone(), functions: HashMap::default() }
    }

    /// Adds a hook at the end of the guard's chain. It returns a [`Reply`] or an [`Answer`].
    pub fn hook<A: Into<Answer>>(
        &mut self,
        options: Hook,
        hook: impl Fn(Question) -> A + Send + Sync + 'static,
    ) -> Result<(), Error> {
        let responder = self.guard.add_hook(options)?;
        self.functions.insert(responder, Box::new(move |question| hook(question).into()));
        Ok(())
    }

    /// Adds a local tool that may take a minute. Its arguments are `params["arguments"]`.
    pub fn tool(
        &mut self,
        definition: &str,
        tool: impl Fn(Question) -> Value + Send + Sync + 'static,
    ) -> Result<(), Error> {
        let responder = self.guard.add_tool(definition, Duration::from_secs(60))?;
        let respond = move |question| Reply::Respond(tool(question).to_string()).into();
        self.functions.insert(responder, Box::new(respond));
        Ok(())
    }

    /// Runs the function that `ask` is for, on any thread. A panic is a failure of that function.
    pub fn answer(&self, ask: &Ask) -> Answer {
        let run = || {
            let function = self.functions.get(&ask.responder).ok_or("it has no function here")?;
            let question = serde_json::from_str(&ask.question)
                .map_err(|_| "serde_json cannot read the message")?;
            catch_unwind(AssertUnwindSafe(|| function(question))).map_err(|_| "it panicked")
        };
        run().unwrap_or_else(|why: &str| Reply::Fail(why.into()).into())
    }

    /// Answers the asks of `step` on this thread until only a person's are left, and returns all
    /// the steps as one. For slow functions, call [`Functions::answer`] on a thread instead.
    pub fn settle(&self, session: &mut Session, mut step: Step) -> Step {
        while let Some(at) = step.asks.iter().position(|ask| ask.responder != Responder::Person) {
            let ask = step.asks.remove(at);
            let mut next = session.resume(ask.ticket, self.answer(&ask), SystemTime::now());
            step.send.append(&mut next.send);
            step.asks.append(&mut next.asks);
            step.withdrawn.append(&mut next.withdrawn);
            step.events.append(&mut next.events);
            step.findings.append(&mut next.findings);
            step.verdict = next.verdict;
        }
        step
    }
}
