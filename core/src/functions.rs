//! Hooks, local tools and an approver as Rust functions.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use serde_json::Value;

use crate::Error;
use crate::approval::Decision;
use crate::config::Hook;
use crate::guard::Guard;
use crate::questions::{ApprovalQuestion, Asked, Question};
use crate::session::{Session, SessionOptions};
use crate::step::{Answer, Ask, Event, Reply, Responder, Step};

type Function<Given, Returned> = Arc<dyn Fn(Given) -> Returned + Send + Sync>;
type Listener = Arc<dyn Fn(&Event) + Send + Sync>;

/// The functions that answer a guard's asks. Clones share them, also between threads.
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
#[derive(Clone)]
pub struct Functions {
    guard: Guard,
    functions: HashMap<Responder, Function<Question, Answer>>,
    approver: Option<Function<ApprovalQuestion, Decision>>,
    listener: Option<Listener>,
}

impl Functions {
    /// None yet, for this guard.
    pub fn new(guard: &Guard) -> Self {
        Self { guard: guard.clone(), functions: HashMap::default(), approver: None, listener: None }
    }

    /// Adds a hook at the end of the guard's chain. It returns a [`Reply`] or an [`Answer`].
    pub fn hook<A: Into<Answer>>(
        &mut self,
        options: Hook,
        hook: impl Fn(Question) -> A + Send + Sync + 'static,
    ) -> Result<(), Error> {
        let responder = self.guard.add_hook(options)?;
        self.functions.insert(responder, Arc::new(move |question| hook(question).into()));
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
        self.functions.insert(responder, Arc::new(respond));
        Ok(())
    }

    /// Sets the function that asks a person about a call. It may take as long as
    /// `approval.timeoutMs`.
    pub fn approver(
        &mut self,
        approver: impl Fn(ApprovalQuestion) -> Decision + Send + Sync + 'static,
    ) {
        self.approver = Some(Arc::new(approver));
    }

    /// Sets the function that [`Functions::report`] hands events to.
    pub fn on_event(&mut self, listener: impl Fn(&Event) + Send + Sync + 'static) {
        self.listener = Some(Arc::new(listener));
    }

    /// Starts to guard one connection. It asks the host about calls exactly if there is an approver.
    pub fn session(&self, options: SessionOptions) -> Result<Session, Error> {
        self.guard.session(SessionOptions { host_approves: self.approver.is_some(), ..options })
    }

    /// Hands an event to the listener. Without one, and with the feature `rmcp`, it goes to `tracing`.
    pub fn report(&self, event: &Event) {
        match &self.listener {
            Some(listener) => listener(event),
            #[cfg(feature = "rmcp")]
            None => trace(event),
            #[cfg(not(feature = "rmcp"))]
            None => {}
        }
    }

    /// Runs the function that `ask` is for, on any thread. A panic is a failure of that function.
    pub fn answer(&self, ask: &Ask) -> Answer {
        let run = || {
            Some(match Asked::try_from(ask) {
                Ok(Asked::Hook(question) | Asked::Tool(question)) => {
                    self.functions.get(&ask.responder)?(question)
                }
                Ok(Asked::Person(question)) => {
                    Reply::from(self.approver.as_ref()?(question)).into()
                }
                Err(error) => Reply::Fail(error.to_string()).into(),
            })
        };
        match catch_unwind(AssertUnwindSafe(run)) {
            Ok(Some(answer)) => answer,
            Ok(None) => Reply::Fail("it has no function here".into()).into(),
            Err(_) => Reply::Fail("it panicked".into()).into(),
        }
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
            step.released.append(&mut next.released);
            step.verdict = next.verdict;
        }
        step
    }
}

#[cfg(feature = "rmcp")]
fn trace(Event { level, name, id, message, .. }: &Event) {
    use crate::config::LogLevel;
    match level {
        LogLevel::Debug => tracing::debug!(target: "callward", name, id, "{message}"),
        LogLevel::Info => tracing::info!(target: "callward", name, id, "{message}"),
        LogLevel::Warn => tracing::warn!(target: "callward", name, id, "{message}"),
        LogLevel::Error | LogLevel::Silent => {
            tracing::error!(target: "callward", name, id, "{message}")
        }
    }
}
