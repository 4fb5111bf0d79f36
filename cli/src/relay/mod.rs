//! Carries one connection through a session, on plain threads: an async runtime's standard streams
//! alone would double the round trip.

mod child;
mod lines;
mod link;
mod log;
mod outlet;

use std::fs::File;
use std::io::{self, Read};
use std::process::{ExitCode, ExitStatus};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use callward::{Guard, LogFilter, Session, Side};

pub use child::Launch;
use child::Tree;
use lines::{Line, Lines};
use link::Link;

use crate::remote_hooks::RemoteHooks;

/// How long held calls may take to leave once the client's input has ended.
const HELD_GRACE: Duration = Duration::from_secs(3);
/// How long a server gets to end by itself, and then after being asked to. Together they stay
/// under the two seconds that clients wait for us.
const END_GRACE: Duration = Duration::from_millis(1200);
const TERMINATE_GRACE: Duration = Duration::from_millis(500);
/// How long the server's last output may take to be passed on.
const DRAIN_GRACE: Duration = Duration::from_secs(5);
/// The longest line of a server's log that is shown.
const LOG_LINE_BYTES: usize = 1 << 20;

enum News {
    Ended(Side),
    LogEnded,
    Exited(ExitStatus),
    #[cfg(unix)]
    Signalled,
}

/// What is known so far of how the connection is ending.
struct Ending {
    news: Receiver<News>,
    client_ended: bool,
    server_ended: bool,
    log_ended: bool,
    is_signalled: bool,
    status: Option<ExitStatus>,
}

/// Starts the server and relays between it and our own standard streams until either side goes.
pub fn over_stdio(guard: &Guard, session: Session, launch: &Launch) -> Result<ExitCode> {
    let hooks = RemoteHooks::start(guard.config())?;
    let (tell, news) = channel();
    #[cfg(unix)]
    watch_signals(tell.clone())?;
    let (tree, streams) = Tree::start(launch, {
        let tell = tell.clone();
        move |status| drop(tell.send(News::Exited(status)))
    })?;
    relay_log(streams.log, session.log_filter(), tell.clone());
    let (input, output) = own_streams()?;
    let link = Link::new(guard, session, hooks, Box::new(output), Box::new(streams.input));
    let sources: [(_, Box<dyn Read + Send>); 2] =
        [(Side::Client, Box::new(input)), (Side::Server, Box::new(streams.output))];
    for (side, source) in sources {
        let (link, tell) = (link.clone(), tell.clone());
        thread::spawn(move || {
            link.pump(side, source);
            drop(tell.send(News::Ended(side)));
        });
    }

    let (client_ended, server_ended, log_ended, is_signalled) = Default::default();
    let mut ending =
        Ending { news, client_ended, server_ended, log_ended, is_signalled, status: None };
    ending.wait(None, |now| {
        now.client_ended || now.server_ended || now.is_signalled || now.status.is_some()
    });
    let is_servers_doing = !ending.client_ended && !ending.is_signalled;
    let held_until = Instant::now() + HELD_GRACE;
    while link.is_holding()
        && !ending.is_over()
        && !ending.server_ended
        && Instant::now() < held_until
    {
        ending.wait(Some(Duration::from_millis(10)), Ending::is_over);
    }
    link.end_output(Side::Server);
    ending.wait(Some(END_GRACE), Ending::is_over);
    let own_status = ending.status;
    tree.terminate();
    ending.wait(Some(TERMINATE_GRACE), |now| {
        now.status.is_some() && now.server_ended && now.log_ended
    });
    tree.kill();
    ending.wait(Some(DRAIN_GRACE), |now| now.server_ended || now.is_signalled);
    link.close();
    Ok(match own_status {
        Some(status) if !ending.is_signalled => exit_code(status),
        _ if is_servers_doing => ExitCode::FAILURE,
        _ => ExitCode::SUCCESS,
    })
}

impl Ending {
    fn is_over(&self) -> bool {
        self.is_signalled || self.status.is_some()
    }

    fn wait(&mut self, at_most: Option<Duration>, until: impl Fn(&Self) -> bool) {
        let started = Instant::now();
        while !until(self) {
            let left =
                at_most.map_or(Duration::MAX, |at_most| at_most.saturating_sub(started.elapsed()));
            match self.news.recv_timeout(left) {
                Ok(News::Ended(Side::Client)) => self.client_ended = true,
                Ok(News::Ended(Side::Server)) => self.server_ended = true,
                Ok(News::LogEnded) => self.log_ended = true,
                Ok(News::Exited(status)) => self.status = Some(status),
                #[cfg(unix)]
                Ok(News::Signalled) => self.is_signalled = true,
                Err(_) => return,
            }
        }
    }
}

fn exit_code(status: ExitStatus) -> ExitCode {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return ExitCode::from(128 + signal as u8);
    }
    status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}

#[cfg(unix)]
fn watch_signals(tell: Sender<News>) -> io::Result<()> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
    let mut signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    thread::spawn(move || signals.forever().for_each(|_| drop(tell.send(News::Signalled))));
    Ok(())
}

fn relay_log(source: impl Read + Send + 'static, mut filter: LogFilter, tell: Sender<News>) {
    thread::spawn(move || {
        let mut lines = Lines::new(source, LOG_LINE_BYTES);
        while let Some(line) = lines.next() {
            log::write_now(match line {
                Line::Whole(line) => filter.line(line),
                Line::Oversized(_) => {
                    "callward: left out a line of the server's log of more than 1 MiB".into()
                }
            });
        }
        drop(tell.send(News::LogEnded));
    });
}

/// Our standard input and output, without the standard library's buffers and locks.
fn own_streams() -> io::Result<(File, File)> {
    #[cfg(unix)]
    let (input, output) = {
        use std::os::fd::AsFd;
        (io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?)
    };
    #[cfg(windows)]
    let (input, output) = {
        use std::os::windows::io::AsHandle;
        (
            io::stdin().as_handle().try_clone_to_owned()?,
            io::stdout().as_handle().try_clone_to_owned()?,
        )
    };
    Ok((input.into(), output.into()))
}
