//! The options that say which server is meant.

use std::ffi::OsString;

use anyhow::{Context, Result};
use callward::{Guard, SessionOptions};

use crate::relay::{Launch, Target};
use crate::remote::Address;
use crate::setup::expand;

#[derive(clap::Args, Default)]
pub struct Selection {
    /// The name by which your policy, `review` and the audit log know the server [default: from the command's package or the URL]
    #[arg(long)]
    name: Option<String>,
    /// The project that the server belongs to. Servers of the same name in two projects are reviewed separately
    #[arg(long, value_name = "NAME", requires = "name")]
    project: Option<String>,
    /// The URL of a remote server, in place of a command
    #[arg(long, group = "address", conflicts_with = "command")]
    url: Option<String>,
    /// An environment variable with that URL, which keeps a key in it off the command line
    #[arg(long, value_name = "VARIABLE", group = "address", conflicts_with = "command")]
    url_env: Option<String>,
    /// A header for that server. ${NAME} stands for an environment variable
    #[arg(
        long,
        short = 'H',
        value_name = "NAME: VALUE",
        requires = "address",
        conflicts_with = "command"
    )]
    header: Vec<String>,
    /// A header whose value is in an environment variable. It is left out if that is not set
    #[arg(long, value_name = "NAME=VARIABLE", requires = "address", conflicts_with = "command")]
    header_env: Vec<String>,
    /// An environment variable with a bearer token for that server
    #[arg(long, value_name = "VARIABLE", requires = "address", conflicts_with = "command")]
    bearer_env: Option<String>,
    /// The server's command line [default: that of NAME in the config's `servers`]
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Selection {
    pub fn named(name: &str) -> Self {
        Self { name: Some(name.into()), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.name.is_none()
            && self.url.is_none()
            && self.url_env.is_none()
            && self.command.is_empty()
    }

    /// Those of a session with the server that [`Selection::choose`] gave.
    pub fn session_options(&self, name: &str, target: &Target) -> SessionOptions {
        SessionOptions {
            project: self.project.clone(),
            given: target.given(),
            folders: self.command.iter().skip(1).map(Into::into).collect(),
            ..SessionOptions::named(name)
        }
    }

    /// The name by which `review` knows that server.
    pub fn pin_name(&self, name: &str) -> String {
        callward::hosting::pin_name(name, self.project.as_deref())
    }

    /// The server's name, and how to reach it.
    pub fn choose(&self, guard: &Guard) -> Result<(String, Target)> {
        let read = |variable| expand(&format!("${{{variable}}}"), "--url-env");
        let from_environment = self.url_env.as_ref().map(read).transpose()?;
        if let Some(url) = self.url.as_ref().or(from_environment.as_ref()) {
            let address = Address::from_options(url, &self.headers()?)?;
            return Ok((self.name.clone().unwrap_or_else(|| address.name()), Target::Url(address)));
        }
        if !self.command.is_empty() {
            let words: Vec<_> = self.command.iter().map(|word| word.to_string_lossy()).collect();
            let name = self.name.clone().unwrap_or_else(|| callward::name_from_command(&words));
            return Ok((name, Target::Command(Launch::inheriting(self.command.clone()))));
        }
        let name = self.name.clone().unwrap_or_default();
        let server = guard.config().servers.get(&name);
        let target = Target::configured(
            &name,
            server.with_context(|| format!("the config's `servers` has no `{name}`"))?,
        )?;
        Ok((name, target))
    }

    fn headers(&self) -> Result<Vec<String>> {
        let mut headers = self.header.clone();
        for pair in &self.header_env {
            let (name, variable) =
                pair.split_once('=').context("write --header-env NAME=VARIABLE")?;
            if std::env::var_os(variable).is_some() {
                headers.push(format!("{name}: ${{{variable}}}"));
            }
        }
        headers.extend(
            self.bearer_env.iter().map(|variable| format!("Authorization: Bearer ${{{variable}}}")),
        );
        Ok(headers)
    }
}
