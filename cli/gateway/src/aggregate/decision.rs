//! What becomes of a request of the client's, and the requests for which that is not known yet.

use std::time::SystemTime;

use callward::config::Limits;
use callward::hosting::Refusal;
use callward_wire::json::Edits;
use callward_wire::{Id, Message};

pub enum Decision {
    /// To the server of this index, with these edits.
    Forward(usize, Edits),
    /// Decide again when a server or a list has come, and at this time.
    Defer(SystemTime),
    /// The gateway answers with this result.
    Result(String),
    /// The gateway answers with this code and message.
    Error(i32, String),
    /// As an error, but recorded in the audit log and worded for the model.
    Refuse(Refusal),
    /// All that had to be sent has been.
    Done,
}

/// The requests that wait for a server to start or to list.
#[derive(Default)]
pub struct Deferred(Vec<DeferredRequest>);

pub struct DeferredRequest {
    pub id: Id,
    pub message: Message<'static>,
    pub arrived: SystemTime,
    pub deadline: SystemTime,
}

impl Deferred {
    pub fn has_room(&self, limits: &Limits) -> bool {
        let bytes: usize = self.0.iter().map(|request| request.message.size()).sum();
        self.0.len() < limits.max_open_requests && bytes <= limits.max_message_bytes
    }

    pub fn push(&mut self, request: DeferredRequest) {
        self.0.push(request);
    }

    pub fn contains(&self, id: &Id) -> bool {
        self.0.iter().any(|request| request.id == *id)
    }

    pub fn remove(&mut self, id: &Id) {
        self.0.retain(|request| request.id != *id);
    }

    pub fn take_all(&mut self) -> Vec<DeferredRequest> {
        std::mem::take(&mut self.0)
    }

    pub fn deadline(&self) -> Option<SystemTime> {
        self.0.iter().map(|request| request.deadline).min()
    }
}
