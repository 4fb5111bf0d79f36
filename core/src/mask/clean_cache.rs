//! The short strings of one message in which nothing was found. Keys and the words of a status
//! come again in every row, and are then not scanned again.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::FixedState;

use crate::scan::injection::Surface;

const LONGEST: usize = 32;
/// A message with fewer values repeats too little to repay the table.
const FEWEST_VALUES: usize = 64;
const MOST_SLOTS: usize = 512;

/// All that the detectors' verdict on most strings depends on, within one message.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Input<'j> {
    pub text: &'j str,
    pub label: Option<&'j str>,
    pub surface: Option<Surface>,
}

pub(super) struct CleanCache<'j>(Vec<Option<Input<'j>>>);

impl<'j> CleanCache<'j> {
    pub fn for_values(count: usize) -> Self {
        let slots = (count / 2).min(MOST_SLOTS).next_power_of_two();
        Self(vec![None; if count < FEWEST_VALUES { 0 } else { slots }])
    }

    /// Where this would be kept. Strings that share a slot only cost each other a scan.
    #[inline(always)]
    pub fn slot(&mut self, input: &Input) -> Option<&mut Option<Input<'j>>> {
        let mask = self.0.len().checked_sub(1).filter(|_| input.text.len() <= LONGEST)?;
        let mut hasher = FixedState::default().build_hasher();
        hasher.write(input.text.as_bytes());
        self.0.get_mut((hasher.finish() as usize ^ input.label.map_or(0, str::len)) & mask)
    }
}
