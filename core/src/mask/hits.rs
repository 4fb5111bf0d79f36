//! The findings of one message. It may hold millions, so each is kept in twelve bytes.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::HashMap;

use super::blob::Contents;
use crate::json::Value;
use crate::{Finding, Level};

#[derive(Default)]
pub(super) struct Hits<'j> {
    strings: Vec<Entry<'j>>,
    spots: Vec<Spot>,
    /// What findings have in common, apart from their places.
    sorts: Vec<Finding>,
    sort_numbers: HashMap<(Cow<'static, str>, Cow<'static, str>, Level), u32>,
}

/// A string, and where its secrets and then its injections end in `spots`.
struct Entry<'j>(Value<'j>, u32, u32);

#[derive(Clone, Copy)]
struct Spot {
    start: u32,
    end: u32,
    sort: u32,
}

/// A string or number with findings.
pub(super) struct Hit<'h, 'j> {
    pub string: Value<'j>,
    pub secrets: Findings<'h>,
    pub injections: Findings<'h>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Findings<'h> {
    spots: &'h [Spot],
    sorts: &'h [Finding],
}

impl<'j> Hits<'j> {
    pub fn is_empty(&self) -> bool {
        self.strings.is_empty()
    }

    /// Adds the next string, if it has findings. Returns its number then.
    #[inline]
    pub fn add(
        &mut self,
        string: Value<'j>,
        secrets: impl Iterator<Item = Finding>,
        injections: impl IntoIterator<Item = Finding>,
    ) -> Option<usize> {
        let start = self.spots.len();
        secrets.for_each(|finding| self.add_spot(finding));
        let middle = self.spots.len();
        injections.into_iter().for_each(|finding| self.add_spot(finding));
        (self.spots.len() > start).then(|| {
            self.strings.push(Entry(string, middle as u32, self.spots.len() as u32));
            self.strings.len() - 1
        })
    }

    #[inline(never)]
    fn add_spot(&mut self, finding: Finding) {
        let (start, end) = (finding.start as u32, finding.end as u32);
        let key = (finding.rule.clone(), finding.reason.clone(), finding.level);
        let sort = *self.sort_numbers.entry(key).or_insert_with(|| {
            self.sorts.push(finding);
            self.sorts.len() as u32 - 1
        });
        self.spots.push(Spot { start, end, sort });
    }

    /// Adds a string that has the same text as an earlier one.
    pub fn repeat(&mut self, string: Value<'j>, earlier: usize) {
        let (secrets, injections) = self.ranges(earlier);
        let middle = self.spots.len() + secrets.len();
        self.spots.extend_from_within(secrets.start..injections.end);
        self.strings.push(Entry(string, middle as u32, self.spots.len() as u32));
    }

    fn ranges(&self, number: usize) -> (Range<usize>, Range<usize>) {
        let start = number.checked_sub(1).map_or(0, |previous| self.strings[previous].2);
        let Entry(_, middle, end) = self.strings[number];
        (start as usize..middle as usize, middle as usize..end as usize)
    }

    pub fn iter(&self) -> impl Iterator<Item = Hit<'_, 'j>> {
        let findings = |range| Findings { spots: &self.spots[range], sorts: &self.sorts };
        self.strings.iter().enumerate().map(move |(number, Entry(string, ..))| {
            let (secrets, injections) = self.ranges(number);
            Hit { string: *string, secrets: findings(secrets), injections: findings(injections) }
        })
    }
}

impl<'j> Hit<'_, 'j> {
    pub fn contents(&self) -> Contents<'j> {
        Contents::of(self.string, self.string.as_text().unwrap_or_default())
    }
}

impl<'h> Findings<'h> {
    pub fn is_empty(self) -> bool {
        self.spots.is_empty()
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = Finding> + use<'h> {
        self.spots.iter().map(move |spot| Finding {
            start: spot.start as usize,
            end: spot.end as usize,
            ..self.sorts[spot.sort as usize].clone()
        })
    }
}

/// Two rising rows of findings as one, in which any that overlap are joined.
#[inline]
pub(super) fn merged(
    first: impl Iterator<Item = Finding>,
    second: impl Iterator<Item = Finding>,
) -> impl Iterator<Item = Finding> {
    let (mut first, mut second) = (first.peekable(), second.peekable());
    std::iter::from_fn(move || {
        let mut next = match (first.peek(), second.peek()) {
            (Some(a), Some(b)) if (a.start, b.end) > (b.start, a.end) => second.next(),
            (Some(_), _) => first.next(),
            (None, _) => second.next(),
        }?;
        loop {
            let overlaps = |later: &Finding| later.start < next.end;
            match first.next_if(overlaps).or_else(|| second.next_if(overlaps)) {
                Some(later) => next.end = next.end.max(later.end),
                None => return Some(next),
            }
        }
    })
}
