//! A set that a peer can add to, and that forgets its oldest members.

use std::hash::Hash;

use indexmap::{Equivalent, IndexSet};

/// How many of the latest members are sure to be kept.
pub const REMEMBERED: usize = 4096;

pub struct BoundedSet<T>(IndexSet<T>);

impl<T> Default for BoundedSet<T> {
    fn default() -> Self {
        Self(IndexSet::default())
    }
}

impl<T: Hash + Eq> BoundedSet<T> {
    pub fn insert(&mut self, member: T) {
        self.0.insert(member);
        // Dropping many at once keeps the cost of each insertion constant.
        if self.0.len() > 2 * REMEMBERED {
            self.0.drain(..self.0.len() - REMEMBERED);
        }
    }

    pub fn contains(&self, member: &(impl Hash + Equivalent<T> + ?Sized)) -> bool {
        self.0.contains(member)
    }
}
