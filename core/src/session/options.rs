//! Whom a session connects.

use std::path::PathBuf;
use std::sync::Arc;

use super::given;
use crate::naming::{self, LOCAL};
use crate::pipeline::{Context, Identity};
use crate::shared::Shared;
use crate::store::Disk;
use crate::{Claims, Error};

/// Whom a session connects.
#[derive(Clone, Default)]
pub struct SessionOptions {
    /// The user's name for the server, which keys its pins and policy. See
    /// [`name_from_command`](crate::name_from_command) for a default.
    pub server: String,
    /// Whom the client acts for, in a host with several users; `local` if absent.
    pub principal: Option<String>,
    /// The principal's groups, roles and other claims, for rules to test. The host vouches for them.
    pub claims: Claims,
    /// The launcher's name for the client. Its sessions share what flow rules have seen.
    pub client: Option<String>,
    /// The project that the server belongs to. Two projects may each have a server of one name:
    /// rules see only that name, while pins and approvals are kept apart.
    pub project: Option<String>,
    /// Whether what this session sees first is pinned for every principal, as by `callward pin`.
    pub pins_for_all: bool,
    /// Whether the server is the host's own code. Its definitions are then screened but not pinned,
    /// since they change with each deploy.
    pub is_own_server: bool,
    /// The environment variables or headers that the server was given, and its URL under the name `url`.
    /// The credentials in them are masked wherever they appear.
    pub given: Vec<(String, String)>,
    /// The folders from which the server may resolve a relative path, beside the working directory.
    pub folders: Vec<PathBuf>,
    /// Whether the host answers asks of [`Responder::Person`](crate::Responder::Person).
    pub host_approves: bool,
}

impl SessionOptions {
    /// The defaults, for the server of this name.
    pub fn named(server: impl Into<String>) -> Self {
        Self { server: server.into(), ..Self::default() }
    }

    pub(crate) fn into_context(self, shared: Arc<Shared>) -> Result<Context, Error> {
        let Self {
            server,
            principal,
            claims,
            client,
            project,
            pins_for_all,
            is_own_server,
            given,
            mut folders,
            ..
        } = self;
        for name in std::iter::once(&server).chain(&project) {
            naming::check(name).map_err(Error::ServerName)?;
        }
        if principal.as_ref().is_some_and(|name| name.trim().is_empty()) {
            return Err(Error::Usage(
                "`principal` is empty; give the name of the user, or leave it out if there is only one".into(),
            ));
        }
        let principal = principal.unwrap_or_else(|| LOCAL.into());
        // A file server takes its folders as arguments.
        if let Some(configured) = shared.config.servers.get(&server) {
            let start = configured.cwd.clone().unwrap_or_default();
            folders.extend(configured.args.iter().map(|argument| start.join(argument)));
            folders.extend(configured.cwd.clone());
        }
        let disk = Disk::new(given::has_server_url(&given), folders);
        let context = Context::new(
            shared,
            Identity {
                server,
                principal,
                claims,
                client,
                project,
                pins_for_all,
                is_own_server,
                disk,
            },
        )?;
        for credential in given.iter().flat_map(|(name, value)| given::credentials(name, value)) {
            context.masker(None).vault.keep_credential(&credential);
        }
        Ok(context)
    }
}
