//! Carries one connection through a session, on plain threads: an async runtime's standard streams
//! alone would double the round trip.

pub mod alarm;
mod child;
pub mod lines;
pub mod link;
pub mod outlet;
pub mod upstream;

use std::fs::File;
use std::io;
use std::process::{ExitCode, ExitStatus};
use std::sync::Arc;
use std::sync::mpsc::channel;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use callward::{Guard, Session, Side};

pub use child::Launch;
pub use link::Link;
use upstream::End;
pub use upstream::{Target, Upstream};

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
    let (upstream, writer, reader) = Upstream::start(guard, &session, target, {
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
    let link = Link::new(guard, session, hooks, Box::new(output), writer);
    reader.pump(link.clone());
    thread::spawn({
        let link = link.clone();
        move || {
            link.pump(Side::Client, input);
            _ = tell.send(News::Gone(Side::Client));
        }
    });

    let first = news.recv()?;
    let mut latest = first;
    let held_until = Instant::now() + HELD_GRACE;
    while latest == News::Gone(Side::Client) && link.is_holding() && Instant::now() < held_until {
        latest = news.recv_timeout(Duration::from_millis(10)).unwrap_or(latest);
    }
    let end = upstream.end(&link);
    link.close();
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

/// The signals that ask us to end. On Windows they end us at once, and the servers' jobs with us.
pub struct Signals(#[cfg(unix)] signal_hook::iterator::Signals);

impl Signals {
    /// From here on they are kept for [`Signals::watch`].
    pub fn catch() -> io::Result<Self> {
        #[cfg(unix)]
        use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
        Ok(Self(
            #[cfg(unix)]
            signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGTERM])?,
        ))
    }

    #[cfg_attr(not(unix), allow(unused, reason = "there is nothing to watch"))]
    pub fn watch(mut self, signalled: impl Fn() + Send + 'static) {
        #[cfg(unix)]
        thread::spawn(move || self.0.forever().for_each(|_| signalled()));
    }
}

/// Our standard input and output, without the standard library's buffers and locks.
pub fn own_streams() -> io::Result<(File, File)> {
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
