//! What stays the same for every call of one client to one server.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use foldhash::quality::RandomState;
use parking_lot::Mutex;

use crate::config::{Hints, Mode, Target};
use crate::detect::Source;
use crate::json::Value;
use crate::mask::{Keeper, Masker, Vault};
use crate::naming::LOCAL;
use crate::pins::{self, Capabilities, Scope, Viewer};
use crate::policy::answers::Answers;
use crate::policy::origins::Journals;
use crate::policy::{Shortlist, Subject, flow, rate_for};
use crate::printable::{printable, shortened};
use crate::shared::Shared;
use crate::store::{Disk, Key};
use crate::{Claims, Error};

/// How many records a server may cause beyond one for each message of its client.
const UNASKED_RECORDS: u64 = 1000;
const MOST_CLEAN_LISTS: usize = 32;

/// Who calls whom.
#[derive(Clone)]
pub(crate) struct Identity {
    pub server: String,
    pub principal: String,
    pub claims: Claims,
    /// The launcher's name for the client.
    pub client: Option<String>,
    pub project: Option<String>,
    /// Whether a person is pinning for everyone.
    pub pins_for_all: bool,
    pub is_own_server: bool,
    pub disk: Disk,
}

pub(crate) struct Context {
    shared: Arc<Shared>,
    identity: Identity,
    pin_name: String,
    vault: Arc<Vault>,
    injection_mark: Key,
    journals: Journals,
    record_budget: RecordBudget,
    has_explained_masks: AtomicBool,
    /// The hashes of the latest pages of definitions in which a scan found nothing.
    clean_lists: Mutex<VecDeque<u64>>,
    list_hasher: RandomState,
}

impl Context {
    pub fn new(shared: Arc<Shared>, identity: Identity) -> Result<Self, Error> {
        let vault = shared.vault(&identity.principal)?;
        Ok(Self::with_vault(shared, identity, vault))
    }

    /// The same connection under the guard of a changed config, and with the principal's claims as
    /// they are now.
    pub fn moved_to(&self, shared: Arc<Shared>, claims: Claims) -> Self {
        Self::with_vault(shared, Identity { claims, ..self.identity.clone() }, self.vault.clone())
    }

    fn with_vault(shared: Arc<Shared>, identity: Identity, vault: Arc<Vault>) -> Self {
        let injection_mark = flow::mark(&identity.principal, identity.client.as_deref());
        let pin_name = pins::pin_name(&identity.server, identity.project.as_deref());
        Self {
            journals: Journals::of(injection_mark),
            shared,
            identity,
            pin_name,
            vault,
            injection_mark,
            record_budget: RecordBudget::default(),
            has_explained_masks: AtomicBool::new(false),
            clean_lists: Mutex::default(),
            list_hasher: RandomState::default(),
        }
    }

    pub fn shared(&self) -> &Shared {
        &self.shared
    }

    pub fn config(&self) -> &crate::config::Config {
        &self.shared.config
    }

    pub fn server(&self) -> &str {
        &self.identity.server
    }

    /// The server's name together with its project's.
    pub fn pin_name(&self) -> &str {
        &self.pin_name
    }

    /// Whose pins a list for a client with these capabilities is compared with.
    pub fn pin_scope(&self, capabilities: Capabilities) -> Scope<'_> {
        let viewer = match self.principal() {
            _ if self.identity.pins_for_all => Viewer::Everyone,
            LOCAL => Viewer::Local,
            principal => Viewer::Principal(principal),
        };
        Scope {
            server: self.server(),
            pin_name: &self.pin_name,
            viewer,
            capabilities,
            is_own_server: self.identity.is_own_server,
        }
    }

    pub fn principal(&self) -> &str {
        &self.identity.principal
    }

    /// The mark that stands while this client has lately been sent an injection.
    pub fn injection_mark(&self) -> Key {
        self.injection_mark
    }

    /// Where this client has seen addresses and names.
    pub fn journals(&self) -> Journals {
        self.journals
    }

    /// What a person has said to this client's flow rules.
    pub fn answers(&self, now: SystemTime) -> Result<Answers<'_>, Error> {
        Answers::new(&self.shared.store, self.injection_mark, self.client(), now)
    }

    pub fn client(&self) -> Option<&str> {
        self.identity.client.as_deref()
    }

    pub fn record_budget(&self) -> &RecordBudget {
        &self.record_budget
    }

    pub fn masker<'a>(&'a self, tool: Option<&'a str>) -> Masker<'a> {
        let source = Source { server: Some(self.server()), tool, path: None };
        Masker { detectors: &self.shared.detectors, vault: &self.vault, source }
    }

    /// Whether the model has been told what a placeholder is.
    pub fn has_explained_masks(&self) -> bool {
        self.has_explained_masks.load(Relaxed)
    }

    pub fn note_masks_explained(&self) {
        self.has_explained_masks.store(true, Relaxed);
    }

    /// A server that contrived two lists with one hash would only show its own secrets. The pins
    /// check each definition by its SHA-256.
    pub fn hash_of_list(&self, list: &str) -> u64 {
        self.list_hasher.hash_one(list)
    }

    pub fn is_clean_list(&self, hash: u64) -> bool {
        self.clean_lists.lock().contains(&hash)
    }

    pub fn note_clean_list(&self, hash: u64) {
        let mut known = self.clean_lists.lock();
        if !known.contains(&hash) {
            known.truncate(MOST_CLEAN_LISTS - 1);
            known.push_front(hash);
        }
    }

    pub fn keeper(&self, now: SystemTime) -> Keeper<'_> {
        let Identity { server, principal, disk, .. } = &self.identity;
        Keeper {
            vault: &self.vault,
            store: &self.shared.store.sealed,
            disk,
            principal,
            server,
            now,
        }
    }

    /// Text from a peer or a hook, masked, printable and at most about `length` bytes long.
    pub fn shown(&self, text: &str, length: usize) -> String {
        let masked = self.masker(None).text(text);
        printable(&shortened(&masked, length)).into_owned()
    }

    pub fn is_monitoring(&self) -> bool {
        self.config().mode == Mode::Monitor
    }

    pub fn review_command(&self) -> String {
        let (config, words) = (self.config(), format!("review {}", self.pin_name));
        // A changed service is shown only with the config that offers it.
        if config.servers.contains_key(self.server()) {
            return format!("callward {words}{}", config.option());
        }
        config.command(&words)
    }

    pub fn shortlist(&self, kind: Target, name: &str, hints: Option<Hints>) -> Shortlist {
        self.shared.policy.shortlist(self.subject(kind, name, hints))
    }

    /// The calls a minute that the principal may make to a tool, if there is a limit.
    pub fn rate(&self, tool: &str) -> Option<f64> {
        rate_for(self.config(), self.subject(Target::Tool, tool, None))
    }

    fn subject<'a>(&'a self, kind: Target, name: &'a str, hints: Option<Hints>) -> Subject<'a> {
        let Identity { server, principal, claims, .. } = &self.identity;
        Subject { kind, server, name, principal, claims, hints }
    }

    /// Whose share of the tables of approvals this connection's rows take, so that one principal's
    /// calls cannot push out another's.
    pub fn approval_share(&self) -> String {
        match self.principal() {
            LOCAL => self.server().into(),
            principal => format!("{} {}", self.server(), &crate::sha256(principal)[..16]),
        }
    }

    /// Whether the policy denies this whatever its arguments, so that lists leave it out.
    pub fn is_denied(&self, kind: Target, name: &str, definition: Option<Value>) -> bool {
        self.shortlist(kind, name, Some(Hints::of(definition))).is_always_denied
    }
}

/// Keeps a server from pushing history out of the audit log with messages that nobody asked for.
#[derive(Default)]
pub(crate) struct RecordBudget {
    used: AtomicU64,
    unrecorded: AtomicU64,
}

impl RecordBudget {
    /// For each message of the client.
    pub fn refill(&self) {
        self.used.store(self.used.load(Relaxed).saturating_sub(1), Relaxed);
    }

    /// An error is how many messages have gone without a record, this one included.
    pub fn spend(&self) -> Result<(), u64> {
        if self.used.load(Relaxed) >= UNASKED_RECORDS {
            return Err(self.unrecorded.fetch_add(1, Relaxed) + 1);
        }
        self.used.fetch_add(1, Relaxed);
        Ok(())
    }
}
