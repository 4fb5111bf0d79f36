//! A session that gathers its server's definitions for a snapshot, and judges none.

use super::Session;
use super::message::Message;
use super::refusal::Refusal;
use crate::DefinitionKind;
use crate::config::Stage;
use crate::hosting::{Collector, ListRole};
use crate::json::Edits;

impl Session {
    pub(super) fn is_survey(&self) -> bool {
        matches!(self.lists, Some(ListRole::Survey(_)))
    }
}

/// Moves the definitions of `message` to `collector`, so that no screening can refuse them.
pub(super) fn gather(
    collector: &dyn Collector,
    message: &mut Message,
    kind: DefinitionKind,
) -> Result<(), Refusal> {
    if message.kind() != Stage::Result {
        return Ok(());
    }
    let mut edits = Edits::default();
    match (message.field(kind.member()), kind) {
        (listed, DefinitionKind::Instructions) => {
            listed.into_iter().for_each(|it| edits.remove(it))
        }
        (Some(listed), _) if listed.is_array() || listed.is_null() => {
            let mut each = listed.elements();
            each.try_for_each(|one| collector.add(kind, one)).map_err(Refusal::malformed)?;
            edits.replace(listed, "[]");
        }
        _ => return Err(Refusal::malformed("its answer holds no list")),
    }
    message.edit(edits).map_err(Refusal::malformed)
}
