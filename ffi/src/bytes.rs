//! Bytes that cross the border: borrowed ones in both directions, and text that C owns.

use std::ffi::c_char;
use std::marker::PhantomData;

use crate::status::{Failure, or_else};
use crate::text::callward_text;

/// Borrowed bytes, with no terminator. `data` may be null if `length` is zero.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct callward_bytes<'a> {
    data: *const c_char,
    length: usize,
    lifetime: PhantomData<&'a [u8]>,
}

impl<'a> callward_bytes<'a> {
    /// `name` stands for the argument in an error.
    pub(crate) fn bytes(self, name: &str) -> Result<&'a [u8], Failure> {
        // SAFETY: the header requires `length` readable bytes at `data` for the whole call.
        unsafe { slice(self.data.cast(), self.length, name) }
    }

    pub(crate) fn text(self, name: &str) -> Result<&'a str, Failure> {
        simdutf8::compat::from_utf8(self.bytes(name)?).map_err(|error| {
            Failure::usage(format!("`{name}` is not UTF-8 at byte {}", error.valid_up_to()))
        })
    }

    /// The text, unless it is empty.
    pub(crate) fn optional_text(self, name: &str) -> Result<Option<&'a str>, Failure> {
        Ok(Some(self.text(name)?).filter(|text| !text.is_empty()))
    }

    /// The same bytes, for as long as the caller of the C function keeps them.
    pub(crate) fn kept_by_caller(self) -> callward_bytes<'static> {
        callward_bytes { data: self.data, length: self.length, lifetime: PhantomData }
    }
}

impl<'a> From<&'a str> for callward_bytes<'a> {
    fn from(text: &'a str) -> Self {
        // An empty `str` may point anywhere, and C may hand this to `printf`.
        let data = if text.is_empty() { c"".as_ptr() } else { text.as_ptr().cast() };
        Self { data, length: text.len(), lifetime: PhantomData }
    }
}

/// # Safety
/// Unless `data` is null, it points to `count` values that stay unchanged for `'a`.
pub(crate) unsafe fn slice<'a, T>(
    data: *const T,
    count: usize,
    name: &str,
) -> Result<&'a [T], Failure> {
    if count == 0 {
        Ok(&[])
    } else if data.is_null() {
        Err(Failure::null(name))
    } else if count > isize::MAX as usize / size_of::<T>() {
        Err(Failure::usage(format!("the length of `{name}` is impossible")))
    } else {
        // SAFETY: the pointer and the size have been checked, and the caller vouches for the rest.
        Ok(unsafe { std::slice::from_raw_parts(data, count) })
    }
}

/// The bytes of `text`, valid until it is freed. A zero byte follows them, so `data` is a C string.
#[unsafe(no_mangle)]
pub extern "C" fn callward_text_bytes(text: Option<&callward_text>) -> callward_bytes<'_> {
    text.map(callward_text::as_str).unwrap_or_default().into()
}

#[unsafe(no_mangle)]
pub extern "C" fn callward_text_free(text: Option<Box<callward_text>>) {
    or_else((), || drop(text));
}
