//! Secrets with no shape of their own, known by the syntax around them.

mod assignment;
mod command;
mod header;
mod judge;
mod label;
mod name;
mod private_key;
mod url;
mod value;

use self::judge::Setting;
use super::looks;

/// Whether `word` is in the space-separated `list`, in any case.
pub(super) fn is_one_of(word: &[u8], list: &str) -> bool {
    list.as_bytes().split(|&byte| byte == b' ').any(|listed| listed.eq_ignore_ascii_case(word))
}

/// Whether a name that the user chose suggests that its generated value is a credential.
pub(super) fn names_credential(name: &[u8], value: &[u8]) -> bool {
    let is_named = name::meaning(name).is_some() || name::is_hint(name);
    is_named
        && looks::is_generated(value)
        && judge::is_secret(name::Meaning::Secret, value, Setting::Literal)
}
