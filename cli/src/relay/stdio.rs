//! `callward run` for one server: relays between it and our own standard streams.

use std::process::{ExitCode, ExitStatus};
use std::sync::Arc;
use std::sync::mpsc::channel;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use callward::{Guard, Session, Side};

use super::one_server::OneServer;
use super::process::{Signals, own_streams};
use super::upstream::{End, Target, Upstream};
use crate::remote_hooks::RemoteHooks;

/// How long held calls may take to leave once the client's input has ended.
pub const HELD_GRACE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, Eq)]
enum News {
    Gone(Side),
    Signalled,
}

/// Starts the server and relays between it and our own standard streams until either side goes.
pub fn over_stdio(guard: &Guard, session: Session, target: &Target) -> Result<ExitCode> {
    let hooks = RemoteHooks::start(guard.config())?;
    let (tell, news) = channel();
    let signals = Signals::catch()?;
    let (upstream, streams) = Upstream::start(guard, &session, target, {
        let tell = tell.clone();
        move || _ = tell.send(News::Gone(Side::Server))
    })?;
    let upstream = Arc::new(upstream);
    signals.watch({
        let (tell, upstream) = (tell.clone(), upstream.clone());
        move || {
            _ = tell.send(News::Signalled);
            upstream.hurry();
        }
    });
    let (input, output) = own_streams()?;
    let driver = OneServer::start(guard, session, hooks, Box::new(output), streams);
    thread::spawn({
        let (driver, limit) = (driver.clone(), guard.config().limits.max_message_bytes);
        move || {
            driver.pump(Side::Client, input, limit);
            _ = tell.send(News::Gone(Side::Client));
        }
    });

    let first = news.recv()?;
    let mut latest = first;
    let held_until = Instant::now() + HELD_GRACE;
    while latest == News::Gone(Side::Client)
        && driver.look(OneServer::is_holding)
        && Instant::now() < held_until
    {
        latest = news.recv_timeout(Duration::from_millis(10)).unwrap_or(latest);
    }
    let end = OneServer::end_server(&driver, &upstream);
    driver.turn(OneServer::close);
    driver.flush();
    let is_signalled = news.try_iter().chain([latest]).any(|news| news == News::Signalled);
    Ok(match end {
        End::Exited(status) if !is_signalled => exit_code(status),
        _ if first == News::Gone(Side::Server) => ExitCode::FAILURE,
        _ => ExitCode::SUCCESS,
    })
}

fn exit_code(status: ExitStatus) -> ExitCode {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return ExitCode::from(128 + signal as u8);
    }
    status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}
