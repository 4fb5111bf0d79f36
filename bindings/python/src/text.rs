//! Reads `str` and `bytes` in place. What is not valid Unicode is scanned as a stand-in of the same
//! length, so that offsets hold and the caller's own text can be spliced.

use std::borrow::Cow;
use std::ops::Range;

use callward::Unit;
use callward::hosting::{as_text, spliced};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

/// Below this many bytes, handing the GIL over costs more than a scan.
const LONG: usize = 2048;

pub enum Text<'a> {
    Str(&'a str),
    Bytes(&'a [u8]),
    /// A `str` with lone surrogates, encoded with `surrogatepass`.
    Surrogates(Vec<u8>),
}

impl<'a> Text<'a> {
    pub fn of(object: &'a Bound<PyAny>) -> PyResult<Self> {
        let Ok(string) = object.cast::<PyString>() else { return bytes(object).map(Self::Bytes) };
        string
            .to_str()
            .map(Self::Str)
            .or_else(|_| encode(object, "surrogatepass").map(Self::Surrogates))
    }

    pub fn unit(&self) -> Unit {
        if matches!(self, Self::Bytes(_)) { Unit::Bytes } else { Unit::Chars }
    }

    pub fn is_long(&self) -> bool {
        self.raw().len() >= LONG
    }

    fn raw(&self) -> &[u8] {
        match self {
            Self::Str(text) => text.as_bytes(),
            Self::Bytes(bytes) => bytes,
            Self::Surrogates(bytes) => bytes,
        }
    }

    pub fn valid(&self) -> Cow<'_, str> {
        match self {
            Self::Str(text) => Cow::Borrowed(text),
            Self::Bytes(bytes) => as_text(bytes),
            Self::Surrogates(bytes) => {
                // A surrogate is three bytes that begin with 0xED, and U+FFFD is three bytes too.
                let stand_in =
                    |invalid: &[u8]| if invalid.contains(&0xED) { "\u{FFFD}" } else { "" };
                let pieces = bytes
                    .utf8_chunks()
                    .flat_map(|chunk| [chunk.valid(), stand_in(chunk.invalid())]);
                Cow::Owned(pieces.collect())
            }
        }
    }

    /// This text with rising parts replaced, as an object of its own type.
    pub fn spliced<'py>(
        &self,
        py: Python<'py>,
        parts: &[(Range<usize>, String)],
    ) -> PyResult<Bound<'py, PyAny>> {
        let out = PyBytes::new(py, &spliced(self.raw(), parts)).into_any();
        match self {
            Self::Bytes(_) => Ok(out),
            _ => out.call_method1("decode", ("utf-8", "surrogatepass")),
        }
    }
}

/// The bytes of JSON text. A lone surrogate becomes the escape that means the same.
pub fn json_bytes<'a>(object: &'a Bound<PyAny>) -> PyResult<Cow<'a, [u8]>> {
    let Ok(string) = object.cast::<PyString>() else { return bytes(object).map(Cow::Borrowed) };
    let plain = string.to_str().map(|text| text.as_bytes().into());
    plain.or_else(|_| encode(object, "backslashreplace").map(Cow::Owned))
}

fn bytes<'a>(object: &'a Bound<PyAny>) -> PyResult<&'a [u8]> {
    match object.cast::<PyBytes>() {
        Ok(bytes) => Ok(bytes.as_bytes()),
        Err(_) => {
            let given = object.get_type().name()?;
            Err(PyTypeError::new_err(format!("expected str or bytes, not {given}")))
        }
    }
}

fn encode(string: &Bound<PyAny>, errors: &str) -> PyResult<Vec<u8>> {
    Ok(bytes(&string.call_method1("encode", ("utf-8", errors))?)?.to_vec())
}
