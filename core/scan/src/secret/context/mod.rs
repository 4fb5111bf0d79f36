//! Secrets with no shape of their own, known by the syntax around them.

mod assignment;
mod command;
mod hash;
mod header;
mod judge;
mod label;
mod link;
mod name;
mod private_key;
mod reading;
mod url;
mod value;

pub(super) use self::command::CommandSearch;
use self::judge::Setting;
use super::looks;

pub(super) fn has_meaning(name: &[u8]) -> bool {
    name::may_have_meaning(name) && name::meaning(name).is_some()
}

/// Whether a name that the user chose suggests that its generated value is a credential.
pub(super) fn names_credential(name: &[u8], value: &[u8]) -> bool {
    let is_named = name::meaning(name).is_some() || name::is_hint(name);
    is_named
        && looks::is_generated(value)
        && judge::is_secret(name::Meaning::Secret, value, Setting::Literal)
}
