//! What differs between two texts.
//!
//! `similar::TextDiff` would do, but it compiles each of its algorithms several times over, which
//! adds a megabyte to the program.

use std::time::{Duration, Instant};

use similar::algorithms::{Capture, Compact, Replace, myers};
use similar::{Change, DiffOp, DiffableStr};

pub struct Diff<'t> {
    old: Vec<&'t str>,
    new: Vec<&'t str>,
    operations: Vec<DiffOp>,
}

/// When a comparison that starts now settles for a coarser answer.
pub fn deadline() -> Instant {
    Instant::now() + Duration::from_secs(1)
}

impl<'t> Diff<'t> {
    pub fn of_pieces(old: Vec<&'t str>, new: Vec<&'t str>, deadline: Instant) -> Self {
        let mut capture = Compact::new(Replace::new(Capture::new()), &old, &new);
        let Ok(()) = myers::diff_deadline(
            &mut capture,
            &old,
            0..old.len(),
            &new,
            0..new.len(),
            Some(deadline),
        );
        let operations = capture.into_inner().into_inner().into_ops();
        Self { old, new, operations }
    }

    pub fn of_lines(old: &'t str, new: &'t str) -> Self {
        Self::of_pieces(old.tokenize_lines(), new.tokenize_lines(), deadline())
    }

    pub fn of_words(old: &'t str, new: &'t str, deadline: Instant) -> Self {
        Self::of_pieces(old.tokenize_words(), new.tokenize_words(), deadline)
    }

    /// Every piece of both texts.
    pub fn changes(&self) -> impl Iterator<Item = Change<&'t str>> {
        self.operations.iter().flat_map(|operation| operation.iter_changes(&self.old, &self.new))
    }

    /// The pieces that differ, in groups, with `context` equal ones around each.
    pub fn groups(&self, context: usize) -> Vec<Vec<Change<&'t str>>> {
        let changes = |operation: &DiffOp| operation.iter_changes(&self.old, &self.new);
        let groups = similar::group_diff_ops(self.operations.clone(), context);
        groups.iter().map(|group| group.iter().flat_map(changes).collect()).collect()
    }
}
