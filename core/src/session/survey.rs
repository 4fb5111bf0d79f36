//! A session that gathers its server's definitions for a snapshot, and judges none.

use super::message::Message;
use super::refusal::Refusal;
use super::{Session, SessionOptions};
use crate::config::Stage;
use crate::json::Edits;
use crate::services::Listing;
use crate::{DefinitionKind, Error, Guard};

impl Guard {
    /// A session that only gathers what its server lists, for [`Session::take_listing`]. It pins
    /// nothing and runs no hook, and its client gets each list empty.
    pub fn survey(&self, options: SessionOptions) -> Result<Session, Error> {
        self.session(options).map(|session| Session { survey: Some(Listing::default()), ..session })
    }
}

impl Session {
    /// What the server of a [survey](crate::Guard::survey) has listed so far.
    pub fn take_listing(&mut self) -> Listing {
        self.survey.as_mut().map(std::mem::take).unwrap_or_default()
    }
}

/// Moves the definitions of `message` into `listing`, so that no screening can refuse them.
pub(super) fn gather(
    listing: &mut Listing,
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
            each.try_for_each(|one| listing.add(kind, one)).map_err(Refusal::malformed)?;
            edits.replace(listed, "[]");
        }
        _ => return Err(Refusal::malformed("its answer holds no list")),
    }
    message.edit(edits).map_err(Refusal::malformed)
}
