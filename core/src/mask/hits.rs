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
    places: Vec<Place>,
    /// What findings have in common, apart from their places.
    kinds: Vec<Finding>,
    kind_numbers: HashMap<(Cow<'static, str>, Cow<'static, str>, Level, bool), u32>,
    has_dropped_injections: bool,
}

/// A string, and where its secrets and then its injections end in `places`.
struct Entry<'j>(Value<'j>, u32, u32);

#[derive(Clone, Copy)]
struct Place {
    start: u32,
    end: u32,
    kind: u32,
}

/// A string or number with findings.
pub(super) struct Hit<'h, 'j> {
    pub string: Value<'j>,
    pub secrets: Findings<'h>,
    pub injections: Findings<'h>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Findings<'h> {
    places: &'h [Place],
    kinds: &'h [Finding],
}

impl<'j> Hits<'j> {
    pub fn is_empty(&self) -> bool {
        self.strings.is_empty()
    }

    /// Notes that a string had an injection which is not among the hits.
    pub fn drop_injections(&mut self) {
        self.has_dropped_injections = true;
    }

    pub fn has_dropped_injections(&self) -> bool {
        self.has_dropped_injections
    }

    /// An empty list for the same message.
    pub fn cleared(&self) -> Self {
        Self { has_dropped_injections: self.has_dropped_injections, ..Self::default() }
    }

    /// Adds the next string, if it has findings. Returns its number then.
    #[inline]
    pub fn add(
        &mut self,
        string: Value<'j>,
        secrets: impl Iterator<Item = Finding>,
        injections: impl IntoIterator<Item = Finding>,
    ) -> Option<usize> {
        let start = self.places.len();
        secrets.for_each(|finding| self.add_place(finding));
        let middle = self.places.len();
        injections.into_iter().for_each(|finding| self.add_place(finding));
        (self.places.len() > start).then(|| {
            self.strings.push(Entry(string, middle as u32, self.places.len() as u32));
            self.strings.len() - 1
        })
    }

    #[inline(never)]
    fn add_place(&mut self, finding: Finding) {
        let (start, end) = (finding.start as u32, finding.end as u32);
        let key = (finding.rule.clone(), finding.reason.clone(), finding.level, finding.is_sure);
        let kind = *self.kind_numbers.entry(key).or_insert_with(|| {
            self.kinds.push(finding);
            self.kinds.len() as u32 - 1
        });
        self.places.push(Place { start, end, kind });
    }

    /// Adds a string that has the same text as an earlier one.
    pub fn repeat(&mut self, string: Value<'j>, earlier: usize) {
        let (secrets, injections) = self.ranges(earlier);
        let middle = self.places.len() + secrets.len();
        self.places.extend_from_within(secrets.start..injections.end);
        self.strings.push(Entry(string, middle as u32, self.places.len() as u32));
    }

    fn ranges(&self, number: usize) -> (Range<usize>, Range<usize>) {
        let start = number.checked_sub(1).map_or(0, |previous| self.strings[previous].2);
        let Entry(_, middle, end) = self.strings[number];
        (start as usize..middle as usize, middle as usize..end as usize)
    }

    pub fn iter(&self) -> impl Iterator<Item = Hit<'_, 'j>> {
        let findings = |range| Findings { places: &self.places[range], kinds: &self.kinds };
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
        self.places.is_empty()
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = Finding> + use<'h> {
        self.places.iter().map(move |place| Finding {
            start: place.start as usize,
            end: place.end as usize,
            ..self.kinds[place.kind as usize].clone()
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
