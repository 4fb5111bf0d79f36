//! Reads JavaScript strings.

use std::cell::Cell;
use std::ops::Deref;
use std::ptr::null_mut;

use encoding_rs::mem::convert_utf16_to_str_partial;
use napi::bindgen_prelude::{FromNapiValue, TypeName, ValidateNapiValue};
use napi::{Result, ValueType, check_status, sys};

thread_local! {
    /// Used again for each string: fresh pages for a large one cost a tenth of scanning it.
    static UNITS: Cell<Vec<u16>> = const { Cell::new(Vec::new()) };
}

const KEPT_UNITS: usize = 2 << 20;
/// A text grows by this much at a time, since room for the worst case would be fresh pages too.
const ROOM: &str = match str::from_utf8(&[0; 4096]) {
    Ok(zeros) => zeros,
    Err(_) => unreachable!(),
};

/// A string argument, with U+FFFD for each lone surrogate. N-API's own conversion to UTF-8 walks
/// the string twice, once only for its length, so the UTF-16 is copied out and converted here.
pub struct Text(String);

impl Text {
    /// JSON that comes in pieces: every second one is a string that is yet to be quoted.
    pub fn joined(pieces: Vec<Self>) -> String {
        let length: usize = pieces.iter().map(|piece| piece.len()).sum();
        let mut json = String::with_capacity(length + length / 8);
        for (place, piece) in pieces.iter().enumerate() {
            if place % 2 == 0 {
                json.push_str(piece);
            } else {
                callward::hosting::push_quoted(piece, &mut json);
            }
        }
        json
    }

    pub fn into_string(self) -> String {
        self.0
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

#[allow(unsafe_code, reason = "the trait's method is unsafe")]
impl FromNapiValue for Text {
    unsafe fn from_napi_value(env: sys::napi_env, value: sys::napi_value) -> Result<Self> {
        let copy = |to: *mut u16, room: usize| {
            let mut length = 0;
            // SAFETY: the caller promises that `value` is live in `env`, and `to` is null or has
            // room for `room` units.
            let status =
                unsafe { sys::napi_get_value_string_utf16(env, value, to, room, &mut length) };
            check_status!(status, "expected a string").map(|()| length)
        };
        let mut units = UNITS.take();
        // One more is for the terminator.
        units.resize(units.len().max(copy(null_mut(), 0)? + 1), 0);
        let length = copy(units.as_mut_ptr(), units.len())?;
        let text = utf8(&units[..length]);
        if units.len() <= KEPT_UNITS {
            UNITS.set(units);
        }
        Ok(Self(text))
    }
}

fn utf8(mut units: &[u16]) -> String {
    let room = |units: &[u16]| &ROOM[..ROOM.len().min(3 * units.len())];
    let mut text = String::with_capacity(units.len() + units.len() / 8 + room(units).len());
    while !units.is_empty() {
        let start = text.len();
        text.push_str(room(units));
        let (read, written) = convert_utf16_to_str_partial(units, &mut text[start..]);
        text.truncate(start + written);
        units = &units[read..];
    }
    text
}

impl TypeName for Text {
    fn type_name() -> &'static str {
        "String"
    }

    fn value_type() -> ValueType {
        ValueType::String
    }
}

impl ValidateNapiValue for Text {}
