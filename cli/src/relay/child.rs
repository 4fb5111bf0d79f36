//! Starts a server so that it and everything that it starts can be ended together, even if we are
//! killed outright.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{ChildStderr, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};

use anyhow::{Context, Result};
use callward::config::Server;

use crate::setup::expand;

/// What a configured server gets of our environment, beside its own `env`.
const PASSED_ON: &str = "HOME LANG LC_ALL LOGNAME PATH SHELL TERM TMPDIR USER APPDATA COMSPEC \
    HOMEDRIVE HOMEPATH LOCALAPPDATA PATHEXT PROCESSOR_ARCHITECTURE PROGRAMFILES SYSTEMDRIVE \
    SYSTEMROOT TEMP TMP USERNAME USERPROFILE";

/// What is added to a program's name to find it, such as `npx.cmd` for `npx`. The search tries those
/// of `PATHEXT` by itself, but many clients do not pass that variable on.
const PROGRAM_ENDINGS: &[&str] =
    if cfg!(windows) { &["", ".com", ".exe", ".bat", ".cmd"] } else { &[""] };

#[derive(Clone)]
pub struct Launch {
    command: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
    folder: Option<PathBuf>,
}

impl Launch {
    /// The client has already chosen the environment that it gave us.
    pub fn inheriting(command: Vec<OsString>) -> Self {
        Self { command, environment: std::env::vars_os().collect(), folder: None }
    }

    pub fn configured(name: &str, server: &Server) -> Result<Self> {
        let program =
            server.command.as_ref().with_context(|| format!("servers.{name} has no `command`"))?;
        let mut command = vec![program.into()];
        for (index, argument) in server.args.iter().enumerate() {
            command.push(expand(argument, &format!("servers.{name}.args[{index}]"))?.into());
        }
        let passed_on = PASSED_ON
            .split_whitespace()
            .filter_map(|name| Some((name.into(), std::env::var_os(name)?)));
        let mut environment: Vec<_> = passed_on.collect();
        for (variable, value) in &server.env {
            environment.push((
                variable.into(),
                expand(value, &format!("servers.{name}.env.{variable}"))?.into(),
            ));
        }
        Ok(Self { command, environment, folder: server.cwd.clone() })
    }

    /// It takes the place of any other value of that name.
    pub fn set_variable(&mut self, name: &str, value: &str) {
        self.environment.retain(|(other, _)| other != name);
        self.environment.push((name.into(), value.into()));
    }

    pub fn environment(&self) -> Vec<(String, String)> {
        let text = |text: &OsString| text.to_string_lossy().into_owned();
        self.environment.iter().map(|(name, value)| (text(name), text(value))).collect()
    }

    fn command(&self) -> Result<Command> {
        let (program, arguments) = self.command.split_first().context("there is no command")?;
        let path = self.environment.iter().rfind(|(name, _)| name.eq_ignore_ascii_case("PATH"));
        let folder = self.folder.clone().map_or_else(std::env::current_dir, Ok).unwrap_or_default();
        let find = |ending: &&str| {
            let name = OsString::from_iter([program.as_os_str(), ending.as_ref()]);
            which::which_in(name, path.map(|(_, path)| path), &folder).ok()
        };
        // If nothing is found, starting it says why.
        let found = PROGRAM_ENDINGS.iter().find_map(find);
        let mut command = Command::new(found.unwrap_or_else(|| program.into()));
        command.args(arguments).env_clear().envs(self.environment.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        Ok(command)
    }
}

pub struct Streams {
    pub input: ChildStdin,
    pub output: ChildStdout,
    pub log: ChildStderr,
}

pub use platform::Tree;

impl Tree {
    pub fn start(
        launch: &Launch,
        exited: impl FnOnce(ExitStatus) + Send + 'static,
    ) -> Result<(Self, Streams)> {
        let name =
            launch.command.first().map(|program| program.to_string_lossy()).unwrap_or_default();
        let (tree, mut child) =
            Self::spawn(launch.command()?).with_context(|| format!("cannot start `{name}`"))?;
        let streams = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(input), Some(output), Some(log)) = streams else {
            anyhow::bail!("`{name}` has no streams")
        };
        std::thread::spawn(move || child.wait().map(exited));
        Ok((tree, Streams { input, output, log }))
    }
}

#[cfg(unix)]
mod platform {
    use std::os::unix::process::CommandExt;
    use std::process::{Child, Command, Stdio};

    use rustix::process::{Pid, Signal, kill_process_group};

    /// A process group.
    pub struct Tree {
        group: Pid,
        watchdog: Option<Child>,
    }

    impl Tree {
        pub(super) fn spawn(mut command: Command) -> std::io::Result<(Self, Child)> {
            // macOS marks a new pipe to close on `exec` only in a second step. A server that another
            // thread started in between would keep this one's pipes open, and hide that they ended.
            static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
            let _turn = cfg!(target_os = "macos").then(|| ONE_AT_A_TIME.lock());
            let child = command.process_group(0).spawn()?;
            // It waits in the group for our end of its input to close, which no signal can prevent.
            // Without a shell, only being killed outright leaves the server to notice by itself.
            let watchdog = Command::new("/bin/sh")
                .args(["-c", "trap '' TERM; read _; kill -TERM 0; sleep 1; kill -KILL 0"])
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .process_group(child.id() as i32)
                .spawn();
            Ok((Self { group: Pid::from_child(&child), watchdog: watchdog.ok() }, child))
        }

        pub fn terminate(&self) {
            let _ = kill_process_group(self.group, Signal::TERM);
        }

        pub fn kill(self) {
            let _ = kill_process_group(self.group, Signal::KILL);
            // A gateway outlives many trees, and each would leave a zombie.
            let _ = self.watchdog.map(|mut watchdog| watchdog.wait());
        }
    }
}

#[cfg(windows)]
mod platform {
    use std::os::windows::io::AsRawHandle;
    use std::process::{Child, Command};

    use win32job::{ExtendedLimitInfo, Job};

    /// A job, whose processes the system ends when our handle to it closes.
    pub struct Tree(Job);

    impl Tree {
        pub(super) fn spawn(mut command: Command) -> anyhow::Result<(Self, Child)> {
            let job =
                Job::create_with_limit_info(ExtendedLimitInfo::new().limit_kill_on_job_close())?;
            let child = command.spawn()?;
            job.assign_process(child.as_raw_handle() as isize)?;
            Ok((Self(job), child))
        }

        /// Windows has no way to ask a console-less process to end.
        pub fn terminate(&self) {}

        pub fn kill(self) {
            drop(self.0);
        }
    }
}
