//! `callward.Session`: the core's session, one call at a time from any thread.

use std::sync::Mutex;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use callward::{Answer, Error, Side, hosting};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use crate::border::{InternalError, LONG, UsageError, call};
use crate::step::{Errand, Step};
use crate::text::json_bytes;

/// The end of the year 9999, in seconds.
const LATEST: f64 = 253_402_300_800.0;

/// Guards one connection. It is handed messages, and says what to send and whom to ask.
#[pyclass(frozen, module = "callward")]
pub struct Session(Mutex<callward::Session>);

impl Session {
    pub fn new(session: callward::Session) -> Self {
        Self(Mutex::new(session))
    }

    fn with<T: Send>(
        &self,
        py: Python,
        may_be_slow: bool,
        work: impl Send + FnOnce(&mut callward::Session) -> T,
    ) -> PyResult<T> {
        let is_busy = self.0.try_lock().is_err();
        let locked = || Ok::<_, Error>(self.0.lock().ok().map(|mut session| work(&mut session)));
        call(py, may_be_slow || is_busy, locked)?
            .ok_or_else(|| InternalError::new_err("this session failed earlier; start a new one"))
    }

    fn step(
        &self,
        py: Python,
        now: Option<f64>,
        work: impl Send + FnOnce(&mut callward::Session, SystemTime) -> callward::Step,
    ) -> PyResult<Step> {
        let now = match now {
            None => SystemTime::now(),
            // Whole microseconds survive the trip through a float, so a deadline can be handed back.
            Some(now @ 0.0..LATEST) => {
                UNIX_EPOCH + Duration::from_micros((now * 1e6).round() as u64)
            }
            Some(_) => {
                return Err(UsageError::new_err("`now` must be in seconds, as from time.time()"));
            }
        };
        self.with(py, true, |session| Step(work(session, now), hosting::take_errands(session)))
    }
}

#[pymethods]
impl Session {
    /// Masks and screens text of the server's that comes outside any message, such as an exception's.
    fn inspect_text(&self, py: Python, text: Bound<PyString>) -> PyResult<String> {
        let text = text.to_string_lossy();
        self.with(py, true, |session| session.inspect_text(&text))
    }

    /// Notes what the user has typed. Calls may go to the addresses in it without approval.
    fn trust_text(&self, py: Python, text: Bound<PyString>) -> PyResult<()> {
        let text = text.to_string_lossy();
        let noted = self.with(py, true, |session| session.trust_text(&text, SystemTime::now()))?;
        call(py, false, || noted)
    }

    fn _want_errands(&self, py: Python) -> PyResult<()> {
        self.with(py, false, hosting::want_errands)
    }

    fn _resume_errand(&self, py: Python, errand: &Errand) -> PyResult<Step> {
        self.step(py, None, |session, now| hosting::resume_errand(session, errand.0.ticket(), now))
    }

    /// As `inspect`, or `None` if the message has to be inspected on a thread.
    fn _inspect_unless_slow(
        &self,
        py: Python,
        from_server: bool,
        message: &Bound<PyAny>,
        token: u64,
    ) -> PyResult<Option<Step>> {
        let sender = if from_server { Side::Server } else { Side::Client };
        let message = json_bytes(message)?;
        self.with(py, message.len() >= LONG, |session| {
            if hosting::may_wait_for(session, sender, &message) {
                return None;
            }
            let step = session.inspect_tagged(token, sender, &message, SystemTime::now());
            Some(Step(step, hosting::take_errands(session)))
        })
    }

    /// Decides on one message or batch. Bad input is a verdict, never an exception. `token` is the
    /// host's number for this input, which steps repeat as a `cause`.
    #[pyo3(signature = (sender, message, now = None, token = 0))]
    fn inspect(
        &self,
        py: Python,
        sender: &str,
        message: &Bound<PyAny>,
        now: Option<f64>,
        token: u64,
    ) -> PyResult<Step> {
        let sender = [Side::Client, Side::Server].into_iter().find(|side| side.as_str() == sender);
        let sender =
            sender.ok_or_else(|| UsageError::new_err("the sender must be `client` or `server`"))?;
        let message = json_bytes(message)?;
        self.step(py, now, |session, now| session.inspect_tagged(token, sender, &message, now))
    }

    /// Goes on with the message that an ask held. A ticket that is no longer open is ignored.
    #[pyo3(signature = (ticket, answer, now = None))]
    fn resume(
        &self,
        py: Python,
        ticket: u64,
        answer: &Bound<PyAny>,
        now: Option<f64>,
    ) -> PyResult<Step> {
        let dumped = answer
            .is_instance_of::<PyDict>()
            .then(|| py.import("json")?.call_method1("dumps", (answer,)));
        let dumped = dumped.transpose()?;
        let answer = json_bytes(dumped.as_ref().unwrap_or(answer))?;
        self.step(py, now, |session, now| session.resume(ticket, Answer::from_json(&answer), now))
    }

    /// When to call `expire`, in the seconds of `time.time()`. Any other call may change it.
    fn deadline(&self, py: Python) -> PyResult<Option<f64>> {
        let deadline = self.with(py, false, |session| session.deadline())?;
        let since = deadline.and_then(|deadline| deadline.duration_since(UNIX_EPOCH).ok());
        Ok(since.map(|since| since.as_nanos().div_ceil(1000) as f64 / 1e6))
    }

    /// Ends the waits that have run out. Calling it early does no harm.
    #[pyo3(signature = (now = None))]
    fn expire(&self, py: Python, now: Option<f64>) -> PyResult<Step> {
        self.step(py, now, callward::Session::expire)
    }

    /// Answers every open request with an error, because a side has gone.
    #[pyo3(signature = (now = None))]
    fn close(&self, py: Python, now: Option<f64>) -> PyResult<Step> {
        self.step(py, now, callward::Session::close)
    }

    /// Whether a message is waiting inside the session.
    fn is_holding(&self, py: Python) -> PyResult<bool> {
        self.with(py, false, |session| session.is_holding())
    }

    /// Whether the next message of this side may have to wait for Redis, or for locked state.
    fn may_wait(&self, py: Python, sender: &str) -> PyResult<bool> {
        let sender = if sender == "server" { Side::Server } else { Side::Client };
        self.with(py, false, |session| session.may_wait(sender))
    }

    /// `headers`, with those that repeat the body made to agree with `message`.
    fn mirror_headers<'py>(
        &self,
        py: Python<'py>,
        message: &str,
        headers: &Bound<PyDict>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let pairs = headers.iter().map(|(name, value)| Ok((name.extract()?, value.extract()?)));
        let mut pairs = pairs.collect::<PyResult<Vec<_>>>()?;
        self.with(py, true, |session| session.mirror_headers(message, &mut pairs))?;
        pyo3::types::IntoPyDict::into_py_dict(pairs, py)
    }

    /// A filter for the server's standard error, which may be used on another thread.
    fn log_filter(&self, py: Python) -> PyResult<LogFilter> {
        self.with(py, false, |session| LogFilter(session.log_filter()))
    }
}

/// Masks what a server writes outside the protocol.
#[pyclass(module = "callward")]
pub struct LogFilter(callward::LogFilter);

#[pymethods]
impl LogFilter {
    /// The lines that the next bytes of the log complete, masked. No bytes mean that it has ended.
    fn feed(&mut self, py: Python, data: &[u8]) -> PyResult<String> {
        call(py, true, || Ok(self.0.feed(data)))
    }
}
