//! `callward run`

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use callward::{Guard, SessionOptions};

use crate::relay::{self, Launch, Target};
use crate::remote::Address;
use crate::setup::Setup;

/// Guard one server, or all of the config's as one, for the client on standard input and output
#[derive(clap::Args, Default)]
pub struct Run {
    /// The server's name in pins, policy and the log [default: from the command's package or the URL]
    #[arg(long)]
    name: Option<String>,
    /// The client's name. Guards that have the same one share what flow rules have seen
    #[arg(long, value_name = "ID")]
    client: Option<String>,
    /// The URL of a remote server, in place of a command
    #[arg(long, conflicts_with = "command")]
    url: Option<String>,
    /// A header for that server. ${NAME} stands for an environment variable
    #[arg(
        long = "header",
        short = 'H',
        value_name = "NAME: VALUE",
        requires = "url",
        conflicts_with = "command"
    )]
    headers: Vec<String>,
    /// The server's command line [default: that of NAME in the config's `servers`]
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(self, setup: &Setup) -> Result<ExitCode> {
        if self.name.is_none() && self.url.is_none() && self.command.is_empty() {
            return crate::gateway::run(setup, self.client);
        }
        let guard = setup.guard()?;
        let (server, target) = match &self.url {
            Some(url) => {
                let address = Address::from_options(url, &self.headers)?;
                (self.name.unwrap_or_else(|| address.name()), Target::Url(address))
            }
            None => choose_server(&guard, self.name, self.command)?,
        };
        let options = SessionOptions {
            client: self.client,
            given: target.given(),
            ..SessionOptions::named(server)
        };
        relay::over_stdio(&guard, guard.session(options)?, &target)
    }
}

/// The server that a command line names, or else one of the config's.
pub fn choose_server(
    guard: &Guard,
    name: Option<String>,
    command: Vec<OsString>,
) -> Result<(String, Target)> {
    if !command.is_empty() {
        let words: Vec<_> = command.iter().map(|word| word.to_string_lossy()).collect();
        let name = name.unwrap_or_else(|| callward::name_from_command(&words));
        return Ok((name, Target::Command(Launch::inheriting(command))));
    }
    let servers = &guard.config().servers;
    let Some(name) = name else {
        bail!(
            "give the server's command after `--`, its --url, or the --name of one of the config's `servers`"
        );
    };
    let server =
        servers.get(&name).with_context(|| format!("the config's `servers` has no `{name}`"))?;
    let target = Target::configured(&name, server)?;
    Ok((name, target))
}
