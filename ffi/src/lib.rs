//! The C ABI. It converts values and catches panics, and decides nothing.
//!
//! Handles are typed as references and boxes, which have the layout of C pointers, so the header's
//! rules on ownership are those of the signatures here. Only [`bytes`] reads through a raw pointer.
//! Doc comments on exported items become the comments of `include/callward.h`.

#![allow(unsafe_code, reason = "exporting a symbol is unsafe, and this is the C border")]
#![allow(non_camel_case_types, reason = "types have the names that C sees")]

mod bytes;
mod findings;
mod guard;
mod session;
mod status;
mod step;
mod stream;
mod text;
mod tools;

/// The version of the library that is loaded, as a C string. Compare it with `CALLWARD_VERSION`.
#[unsafe(no_mangle)]
pub extern "C" fn callward_version() -> *const std::ffi::c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
