//! The short strings of one message in which nothing was found. Keys and the words of a status
//! come again in every row, and are then not scanned again.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use crate::scan::injection::Surface;

const SLOTS: usize = 128;
const LONGEST: usize = 32;
/// A smaller message repeats too little to repay the table.
const SMALLEST_MESSAGE: usize = 1024;

/// All that the detectors' verdict on a string depends on, within one message.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Scanned<'j> {
    pub text: &'j str,
    pub name: Option<&'j str>,
    pub surface: Option<Surface>,
}

pub(super) struct Harmless<'j>(Vec<Option<Scanned<'j>>>);

impl<'j> Harmless<'j> {
    pub fn for_message_of(size: usize) -> Self {
        Self(vec![None; if size < SMALLEST_MESSAGE { 0 } else { SLOTS }])
    }

    /// Where this text would be kept. Texts that share a slot only cost each other a scan.
    #[inline]
    pub fn slot(&mut self, text: &str) -> Option<&mut Option<Scanned<'j>>> {
        let hash = (text.len() <= LONGEST).then(|| FixedState::default().hash_one(text))?;
        self.0.get_mut(hash as usize % SLOTS)
    }
}
