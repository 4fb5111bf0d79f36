//! A lane's own connection to its server, be that a URL or a process.

use std::io::Write;
use std::sync::Arc;
use std::thread;

use anyhow::Result;
use callward::{Guard, Session};
use callward_gateway::http::Carried;
use tokio::sync::{mpsc, oneshot};

use crate::relay::lines::{Line, Lines};
use crate::relay::{self, Launch, Target};
use crate::remote::{self, Http, Inbound, Outbound, QUEUED_MESSAGES, into_line};

/// How to reach a service's server.
pub struct Backend {
    pub name: String,
    /// For `SessionOptions::given`.
    pub given: Vec<(String, String)>,
    way: Way,
    max_message_bytes: usize,
}

enum Way {
    Command(Launch),
    /// All lanes share its connections and its login.
    Url(Arc<Http>),
}

/// Dropping both ends the connection.
pub struct Upstream {
    pub outbox: mpsc::Sender<Outbound>,
    /// It ends when the server has gone.
    pub inbox: mpsc::Receiver<Inbound>,
}

impl Backend {
    pub fn new(guard: &Guard, name: &str, target: Target) -> Self {
        let given = target.given();
        let way = match target {
            Target::Command(launch) => Way::Command(launch),
            Target::Url(address) => Way::Url(Http::new(guard, address).into()),
        };
        Self {
            name: name.into(),
            given,
            way,
            max_message_bytes: guard.config().limits.max_message_bytes,
        }
    }

    pub fn is_process(&self) -> bool {
        matches!(self.way, Way::Command(_))
    }

    /// The connection ends when `stop` does. `running` is dropped once all has been cleaned up.
    pub fn connect(
        &self,
        session: &Session,
        stop: oneshot::Receiver<()>,
        running: impl Send + 'static,
    ) -> Result<Upstream> {
        let (outbox, mut to_server) = mpsc::channel::<Outbound>(QUEUED_MESSAGES);
        let (from_server, inbox) = mpsc::channel(QUEUED_MESSAGES);
        let launch = match &self.way {
            Way::Command(launch) => launch,
            Way::Url(http) => {
                let carrying = Box::pin(remote::carry(http.clone(), to_server, from_server, stop));
                tokio::spawn(async move { (carrying.await, drop(running)) });
                return Ok(Upstream { outbox, inbox });
            }
        };
        let (tell, gone) = oneshot::channel();
        let (process, mut input, output) =
            relay::Upstream::spawn(session, launch, move || _ = tell.send(()))?;
        thread::spawn(move || {
            while let Some(message) = to_server.blocking_recv() {
                // A server that cannot be written to has gone, which its reader will notice.
                drop(input.write_all(&into_line(message.text.into())));
            }
        });
        let limit = self.max_message_bytes;
        output.pump(move |output| {
            let mut lines = Lines::new(output, limit);
            while let Some(line) = lines.next() {
                let _ = from_server.blocking_send(match line {
                    Line::Whole(line) => {
                        Inbound::Message(line.trim_ascii_end().into(), Carried::default())
                    }
                    Line::Oversized(outline) => Inbound::Oversized(outline.into()),
                });
            }
        });
        tokio::spawn(async move {
            // What a server started may keep its output open after it has exited.
            futures_util::future::select(stop, gone).await;
            thread::spawn(move || (process.wind_down(), drop(running)));
        });
        Ok(Upstream { outbox, inbox })
    }
}
