//! Masks that an output schema forced out of a placeholder's shape. They have no tag, so they are
//! known by their text.

use std::sync::Arc;

use foldhash::HashMap;

use super::document::folded;
use crate::printable::head;

/// A shorter mask is only recognised as a whole string.
const SHORTEST_INSIDE: usize = 8;
const MOST_SEARCHED: usize = 256;

/// One server's stand-ins.
#[derive(Default)]
pub(super) struct StandIns {
    /// By the whole string that the model saw. Nothing if it stood for several, or was too much to keep.
    originals: HashMap<Box<str>, Option<Original>>,
    masks: Vec<Box<str>>,
    bytes: usize,
}

#[derive(PartialEq)]
pub(super) struct Original {
    pub text: Arc<str>,
    field: String,
}

/// What a string of a call is.
pub(super) enum Use<'a> {
    /// A stand-in for one text, under the name that it was given under.
    Home(&'a Original),
    Elsewhere,
}

impl StandIns {
    pub fn add(
        &mut self,
        (field, original): (&str, &str),
        shown: &str,
        masks: &[String],
        most: usize,
    ) {
        for mask in masks.iter().filter(|mask| mask.len() >= SHORTEST_INSIDE) {
            // Its start gives it away as well as the whole would.
            let start = head(mask, 64);
            if self.masks.len() < MOST_SEARCHED && !self.masks.iter().any(|it| **it == *start) {
                self.masks.push(start.into());
            }
        }
        let original = Original { text: original.into(), field: folded(field) };
        if let Some(known) = self.originals.get_mut(shown) {
            known.take_if(|known| *known != original);
        } else if self.bytes < most {
            self.bytes += shown.len() + original.text.len() + 96;
            self.originals.insert(shown.into(), Some(original));
        }
    }

    pub fn find(&self, field: &str, text: &str) -> Option<Use<'_>> {
        match self.originals.get(text) {
            Some(Some(original)) if original.field == folded(field) => Some(Use::Home(original)),
            Some(_) => Some(Use::Elsewhere),
            None => self.masks.iter().any(|mask| text.contains(&**mask)).then_some(Use::Elsewhere),
        }
    }
}
