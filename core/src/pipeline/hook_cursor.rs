//! Which hooks a call has passed. A request passes the chain in order, and its answer in reverse.

use std::sync::Arc;

use crate::config::Hook;
use crate::hooks::Chain;

pub(crate) struct HookCursor {
    chain: Arc<Chain>,
    /// A request has yet to pass the hooks from this place on, and an answer those before it.
    place: usize,
    is_reversed: bool,
    /// The request's body before anything was restored, if a hook may see its answer.
    request: Option<String>,
}

impl HookCursor {
    pub fn new(chain: Arc<Chain>) -> Self {
        Self { chain, place: 0, is_reversed: false, request: None }
    }

    pub fn chain(&self) -> &Arc<Chain> {
        &self.chain
    }

    /// For a call that waits for its answer while the config changes.
    pub fn replace_chain(&mut self, chain: Arc<Chain>) {
        self.chain = chain;
    }

    /// The place of the next hook that `is_wanted`.
    pub(super) fn next(&self, is_wanted: impl Fn(&Hook) -> bool) -> Option<usize> {
        let (before, after) = self.chain.hooks.split_at_checked(self.place)?;
        if self.is_reversed {
            before.iter().rposition(is_wanted)
        } else {
            after.iter().position(is_wanted).map(|offset| self.place + offset)
        }
    }

    pub(super) fn pass(&mut self, index: usize) {
        self.place = if self.is_reversed { index } else { index + 1 };
    }

    /// Goes back from the end of the chain.
    pub(super) fn turn_back(&mut self) {
        self.turn_back_at(self.chain.hooks.len());
    }

    /// Goes back from the hook at `index`, which has answered the request itself.
    pub(super) fn turn_back_at(&mut self, index: usize) {
        (self.place, self.is_reversed) = (index, true);
    }

    pub fn request(&self) -> Option<&str> {
        self.request.as_deref()
    }

    pub fn keep_request(&mut self, body: Option<&str>) {
        self.request = body.map(str::to_owned);
    }
}
