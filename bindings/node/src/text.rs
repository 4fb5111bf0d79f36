//! Reads JavaScript strings.

use std::ops::Deref;

use napi::bindgen_prelude::{FromNapiValue, TypeName, Utf16String, ValidateNapiValue};
use napi::{Result, ValueType, sys};

/// A string argument, with U+FFFD for each lone surrogate. N-API's own conversion to UTF-8 walks
/// the string twice, once only for its length, so the UTF-16 is copied out and converted here.
pub struct Text(String);

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

#[allow(unsafe_code, reason = "the trait's method is unsafe")]
impl FromNapiValue for Text {
    unsafe fn from_napi_value(env: sys::napi_env, value: sys::napi_value) -> Result<Self> {
        // SAFETY: the caller's promise, that `value` is live in `env`, is passed on as it is.
        let units = unsafe { Utf16String::from_napi_value(env, value) }?;
        let mut text = "\0".repeat(units.len());
        let (read, mut written) = encoding_rs::mem::convert_utf16_to_str_partial(&units, &mut text);
        if let Some(rest) = units.get(read..).filter(|rest| !rest.is_empty()) {
            text.truncate(written);
            text.push_str(&"\0".repeat(rest.len() * 3));
            written += encoding_rs::mem::convert_utf16_to_str(rest, &mut text[written..]);
        }
        text.truncate(written);
        Ok(Self(text))
    }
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
