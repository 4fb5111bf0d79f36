//! The part of a config that sessions run under. A reload that leaves it alone, such as one that
//! only changes keys, disturbs no session.

use std::sync::Arc;

use anyhow::Result;
use callward::Guard;
use callward::config::{Config, Serve};
use callward::hosting::ListRole;
use callward_gateway::services::LiveDrift;

use crate::remote_hooks::RemoteHooks;

pub struct Rules {
    /// Its `serve` may be older than the one in force.
    pub guard: Guard,
    /// Without a slash at its end.
    pub base_url: String,
    pub role: ListRole,
    has_principals: bool,
    hooks: Option<RemoteHooks>,
    /// What the rule packs held, since the config only names them.
    packs: Vec<Vec<u8>>,
}

impl Rules {
    pub fn new(guard: Guard, base_url: &str, has_principals: bool) -> Result<Self> {
        let drift = if has_principals {
            LiveDrift::among_principals(&guard)
        } else {
            LiveDrift::new(&guard)
        };
        let packs = guard.config().redaction.rule_packs.iter();
        Ok(Self {
            base_url: base_url.into(),
            role: ListRole::Service(Arc::new(drift)),
            hooks: RemoteHooks::start(guard.config())?,
            packs: packs.map(|file| std::fs::read(file).unwrap_or_default()).collect(),
            has_principals,
            guard,
        })
    }

    pub fn hooks_for_session(&self) -> Option<RemoteHooks> {
        self.hooks.as_ref().map(RemoteHooks::for_another_session)
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.guard.config(), other.guard.config());
        // That text leaves out the secrets of `vault` and `admin`.
        let text = |config: &Config| {
            // The guard protects the files that `tls` names.
            let serve = Serve { tls: config.serve.tls.clone(), ..Serve::default() };
            format!("{:?}", Config { serve, ..config.clone() })
        };
        text(ours) == text(theirs)
            && (&ours.vault, &ours.admin) == (&theirs.vault, &theirs.admin)
            && self.has_principals == other.has_principals
            && (&self.base_url, &self.packs) == (&other.base_url, &other.packs)
    }
}
