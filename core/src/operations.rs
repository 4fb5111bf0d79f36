//! What a host does with a guard's state, as JSON in and out. The Python, Node and C packages all
//! go through this, so that each operation and its data are defined once.

use std::time::SystemTime;

use serde::Deserialize;

use crate::Error;
use crate::approval::Decision;
use crate::audit::Query;
use crate::guard::Guard;

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "camelCase", deny_unknown_fields)]
enum Operation {
    Approvals { principal: Option<String> },
    Answer { id: String, decision: Decision, by: String },
    Changes { server: Option<String> },
    ApproveChange { sha256: String, by: String },
    Audit { query: Box<Query>, limit: usize },
    Forget { principal: String },
    Warnings,
}

/// Carries out the operation that `request` names in `op`, and gives its result as JSON. It may wait
/// for the store. `docs/c.md` lists the operations.
pub fn operate(guard: &Guard, request: &str, now: SystemTime) -> Result<String, Error> {
    let operation =
        serde_json::from_str(request).map_err(|error| Error::Usage(error.to_string()))?;
    let written = match operation {
        Operation::Approvals { principal } => {
            let mut calls = guard.held_calls(now)?;
            calls.retain(|call| principal.as_ref().is_none_or(|wanted| *wanted == call.principal));
            serde_json::to_string(&calls)
        }
        Operation::Answer { id, decision, by } => {
            serde_json::to_string(&guard.answer(&id, decision, &by, now)?)
        }
        Operation::Changes { server } => serde_json::to_string(&guard.changes(server.as_deref())?),
        Operation::ApproveChange { sha256, by } => {
            serde_json::to_string(&guard.approve_change(&sha256, &by, now)?)
        }
        Operation::Audit { query, limit } => {
            Ok(crate::wire::array(guard.query_audit(&query, limit)?))
        }
        Operation::Forget { principal } => serde_json::to_string(&guard.forget(&principal)?),
        Operation::Warnings => serde_json::to_string(&guard.embedding_warnings()),
    };
    written.map_err(|error| Error::json("the result", error))
}
