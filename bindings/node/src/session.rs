//! The native side of `Session`.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use callward::hosting::{self, Errand};
use callward::{Answer, Ask, Body, Error, Outgoing, Side, Step};
use napi::bindgen_prelude::{Either3, Object, Uint8ArraySlice};
use napi::{Either, Env, Result};
use napi_derive::napi;

use crate::border::{call, internal, waiting};
use crate::text::Text;

/// The end of the year 9999, in milliseconds.
const LATEST: f64 = 253_402_300_800_000.0;

/// Nothing for a plain step, and a side, a text and a token for one that only passes a held message. Else the
/// step as JSON, followed by the texts and questions that it refers to, which would otherwise be
/// escaped and parsed twice.
type Packed = Option<Vec<String>>;

#[napi]
#[derive(Clone)]
pub struct Session {
    core: Arc<Mutex<callward::Session>>,
    /// Those that are yet to be run. They have a lock of their own, since the session may be busy.
    writes: Arc<Mutex<Vec<Errand>>>,
}

impl Session {
    pub fn new(session: callward::Session) -> Self {
        Self { core: Arc::new(Mutex::new(session)), writes: Arc::default() }
    }

    fn with<T>(&self, work: impl FnOnce(&mut callward::Session) -> T) -> Result<T> {
        call(|| Ok(self.core.lock().ok().map(|mut session| work(&mut session))))?
            .ok_or_else(internal)
    }

    fn step(
        &self,
        now: Option<f64>,
        work: impl FnOnce(&mut callward::Session, SystemTime) -> Step,
    ) -> Result<Packed> {
        let now = call(|| match now {
            None => Ok(SystemTime::now()),
            Some(now @ 0.0..LATEST) => {
                Ok(UNIX_EPOCH + Duration::from_micros((now * 1e3).round() as u64))
            }
            Some(_) => {
                Err(Error::Usage("`now` must be in milliseconds, as from Date.now()".into()))
            }
        })?;
        self.with(|session| {
            let step = work(session, now);
            self.pack(step, hosting::take_errands(session))
        })
    }

    fn pack(&self, step: Step, errands: Vec<Errand>) -> Packed {
        let listed: Vec<_> = errands.iter().map(|it| (it.ticket(), it.has_write())).collect();
        if !errands.is_empty()
            && let Ok(mut writes) = self.writes.lock()
        {
            writes.extend(errands.into_iter().filter(Errand::has_write));
        }
        pack(step, listed)
    }

    fn inspect_bytes(
        &self,
        from_server: bool,
        bytes: &[u8],
        now: Option<f64>,
        token: i64,
    ) -> Result<Packed> {
        self.step(now, |session, now| {
            session.inspect_tagged(token as u64, side(from_server), bytes, now)
        })
    }
}

#[napi]
impl Session {
    #[napi]
    pub fn inspect(
        &self,
        from_server: bool,
        message: Either<Text, Uint8ArraySlice>,
        now: Option<f64>,
        token: i64,
    ) -> Result<Packed> {
        match &message {
            Either::A(text) => self.inspect_bytes(from_server, text.as_bytes(), now, token),
            Either::B(bytes) => self.inspect_bytes(from_server, bytes, now, token),
        }
    }

    /// For the driver, which so crosses the border once for a message that only passes. It gives
    /// the deadline for such a one, or zero; false for one that may wait; and else the step.
    #[napi]
    pub fn inspect_unless_slow(
        &self,
        from_server: bool,
        pieces: Vec<Text>,
        token: i64,
    ) -> Result<Either3<f64, bool, Vec<String>>> {
        let message = Text::joined(pieces);
        let (from, bytes) = (side(from_server), message.as_bytes());
        self.with(|session| {
            if hosting::may_wait_for(session, from, bytes) {
                return Either3::B(false);
            }
            let step = session.inspect_tagged(token as u64, from, bytes, SystemTime::now());
            match self.pack(step, hosting::take_errands(session)) {
                Some(packed) => Either3::C(packed),
                None => Either3::A(deadline_of(session).unwrap_or(0.0)),
            }
        })
    }

    #[napi]
    pub fn inspect_later<'e>(
        &self,
        env: &'e Env,
        from_server: bool,
        message: Either<Text, Uint8ArraySlice>,
        now: Option<f64>,
        token: i64,
    ) -> Result<Object<'e>> {
        // Bytes are copied, since JavaScript may change them meanwhile.
        let bytes = match message {
            Either::A(text) => text.into_string().into_bytes(),
            Either::B(bytes) => bytes.to_vec(),
        };
        let session = self.clone();
        waiting(env, move || session.inspect_bytes(from_server, &bytes, now, token))
    }

    #[napi]
    pub fn inspect_pieces_later<'e>(
        &self,
        env: &'e Env,
        from_server: bool,
        pieces: Vec<Text>,
        token: i64,
    ) -> Result<Object<'e>> {
        let session = self.clone();
        waiting(env, move || {
            session.inspect_bytes(from_server, Text::joined(pieces).as_bytes(), None, token)
        })
    }

    #[napi]
    pub fn resume(&self, ticket: i64, answer: String, now: Option<f64>) -> Result<Packed> {
        self.step(now, |session, now| {
            session.resume(ticket as u64, Answer::from_json(answer.as_bytes()), now)
        })
    }

    #[napi]
    pub fn resume_later<'e>(
        &self,
        env: &'e Env,
        ticket: i64,
        answer: String,
        now: Option<f64>,
    ) -> Result<Object<'e>> {
        let session = self.clone();
        waiting(env, move || session.resume(ticket, answer, now))
    }

    #[napi]
    pub fn expire(&self, now: Option<f64>) -> Result<Packed> {
        self.step(now, callward::Session::expire)
    }

    #[napi]
    pub fn expire_later<'e>(&self, env: &'e Env, now: Option<f64>) -> Result<Object<'e>> {
        let session = self.clone();
        waiting(env, move || session.expire(now))
    }

    #[napi]
    pub fn close(&self, now: Option<f64>) -> Result<Packed> {
        self.step(now, callward::Session::close)
    }

    #[napi]
    pub fn close_later<'e>(&self, env: &'e Env, now: Option<f64>) -> Result<Object<'e>> {
        let session = self.clone();
        waiting(env, move || session.close(now))
    }

    /// Rounded up to a whole millisecond, as timers take it.
    #[napi]
    pub fn deadline(&self) -> Result<Option<f64>> {
        self.with(|session| deadline_of(session))
    }

    #[napi]
    pub fn is_holding(&self) -> Result<bool> {
        self.with(|session| session.is_holding())
    }

    #[napi]
    pub fn may_wait(&self, from_server: bool) -> Result<bool> {
        self.with(|session| session.may_wait(side(from_server)))
    }

    #[napi]
    pub fn mirror_headers(
        &self,
        message: String,
        mut headers: Vec<(String, String)>,
    ) -> Result<Vec<(String, String)>> {
        self.with(|session| session.mirror_headers(&message, &mut headers))?;
        Ok(headers)
    }

    #[napi]
    pub fn inspect_text(&self, text: Text) -> Result<String> {
        self.with(|session| session.inspect_text(&text))
    }

    #[napi]
    pub fn trust_text_later<'e>(&self, env: &'e Env, text: String) -> Result<Object<'e>> {
        let session = self.clone();
        waiting(env, move || {
            let noted = session.with(|session| session.trust_text(&text, SystemTime::now()))?;
            call(|| noted)
        })
    }

    #[napi]
    pub fn want_errands(&self) -> Result<()> {
        self.with(hosting::want_errands)
    }

    #[napi]
    pub fn run_errand_later<'e>(&self, env: &'e Env, ticket: i64) -> Result<Object<'e>> {
        let mut writes = self.writes.lock().map_err(|_| internal())?;
        let errand = writes.extract_if(.., |errand| errand.ticket() == ticket as u64).next();
        waiting(env, move || {
            call(|| {
                errand.iter().for_each(Errand::run);
                Ok(())
            })
        })
    }

    #[napi]
    pub fn resume_errand_later<'e>(&self, env: &'e Env, ticket: i64) -> Result<Object<'e>> {
        let session = self.clone();
        waiting(env, move || {
            session.step(None, |session, now| hosting::resume_errand(session, ticket as u64, now))
        })
    }

    #[napi]
    pub fn log_filter(&self) -> Result<LogFilter> {
        self.with(|session| LogFilter(session.log_filter()))
    }
}

#[napi]
pub struct LogFilter(callward::LogFilter);

#[napi]
impl LogFilter {
    #[napi]
    pub fn feed(&mut self, bytes: Uint8ArraySlice) -> Result<String> {
        call(|| Ok(self.0.feed(&bytes)))
    }
}

fn deadline_of(session: &callward::Session) -> Option<f64> {
    let since = session.deadline()?.duration_since(UNIX_EPOCH).ok()?;
    Some(since.as_nanos().div_ceil(1_000_000) as f64)
}

fn side(is_server: bool) -> Side {
    if is_server { Side::Server } else { Side::Client }
}

fn pack(mut step: Step, errands: Vec<(u64, bool)>) -> Packed {
    if step.only_passes() && errands.is_empty() {
        let Outgoing { to, body, cause, .. } = step.send.pop()?;
        let Body::Text(text) = body else { return None };
        return Some(vec![to.as_str().into(), text, cause.unwrap_or(0).to_string()]);
    }
    let mut texts = vec![String::new()];
    let mut place = |text| {
        texts.push(text);
        texts.len() - 1
    };
    let send = step.send.into_iter().map(|Outgoing { to, body, kind, cause, .. }| {
        let text = if let Body::Text(text) = body { Some(place(text)) } else { None };
        (to, text, kind, cause.unwrap_or(0))
    });
    let send: Vec<_> = send.collect();
    let asks = step.asks.into_iter().map(|Ask { ticket, responder, cause, question }| {
        (ticket, responder.as_str(), responder.index(), cause, place(question))
    });
    let asks: Vec<_> = asks.collect();
    let Step { verdict, withdrawn, holds_input, released, events, findings, .. } = step;
    let head = (verdict, send, asks, withdrawn, holds_input, released, events, findings, errands);
    texts[0] = serde_json::to_string(&head).unwrap_or_default();
    Some(texts)
}
