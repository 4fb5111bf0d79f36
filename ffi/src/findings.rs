//! What the detectors found.

use std::mem::MaybeUninit;

use callward::{Finding, Kind, Level};

use crate::bytes::callward_bytes;
use crate::status::{or_else, yield_item};

/// The findings of one scan, in order.
pub struct callward_findings(pub(crate) Vec<Finding>);

/// One span of text that a detector objects to. It never holds the text itself.
#[repr(C)]
pub struct callward_finding<'a> {
    kind: callward_kind,
    level: callward_level,
    /// Byte offsets into the scanned text, or into the decoded string at `pointer`.
    start: usize,
    end: usize,
    rule: callward_bytes<'a>,
    /// What was found, in words for a person.
    reason: callward_bytes<'a>,
    /// The JSON pointer of the string in a definition or message; empty for plain text.
    pointer: callward_bytes<'a>,
}

#[repr(C)]
pub enum callward_kind {
    CALLWARD_SECRET = 1,
    CALLWARD_PII = 2,
    CALLWARD_INJECTION = 3,
}

/// How sure the detector is. Secrets and personal data are always `CALLWARD_BLOCK`.
#[repr(C)]
pub enum callward_level {
    CALLWARD_FLAG = 1,
    CALLWARD_BLOCK = 2,
}

impl<'a> From<&'a Finding> for callward_finding<'a> {
    fn from(finding: &'a Finding) -> Self {
        Self {
            kind: match finding.kind {
                Kind::Secret => callward_kind::CALLWARD_SECRET,
                Kind::Pii => callward_kind::CALLWARD_PII,
                Kind::Injection => callward_kind::CALLWARD_INJECTION,
            },
            level: match finding.level {
                Level::Flag => callward_level::CALLWARD_FLAG,
                Level::Block => callward_level::CALLWARD_BLOCK,
            },
            start: finding.start,
            end: finding.end,
            rule: (*finding.rule).into(),
            reason: (*finding.reason).into(),
            pointer: finding.pointer.as_deref().unwrap_or_default().into(),
        }
    }
}

/// Reads the finding at `index`, or returns false past the last.
#[unsafe(no_mangle)]
pub extern "C" fn callward_findings_get<'a>(
    findings: Option<&'a callward_findings>,
    index: usize,
    out: Option<&mut MaybeUninit<callward_finding<'a>>>,
) -> bool {
    yield_item(out, || Some(findings?.0.get(index)?.into()))
}

#[unsafe(no_mangle)]
pub extern "C" fn callward_findings_free(findings: Option<Box<callward_findings>>) {
    or_else((), || drop(findings));
}
