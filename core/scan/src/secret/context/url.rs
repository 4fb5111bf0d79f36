//! The password in `scheme://user:password@host`.

use super::judge::{self, Setting};
use super::literal;
use super::name::Meaning;
use super::value::inner_mark;
use crate::secret::bytes::{
    at, before, from, has_any, is_any, is_mixed, is_one_of, is_quote, skip, skip_back,
};
use crate::secret::coded::Coded;
use crate::secret::looks;
use crate::secret::pass::Pass;

const LONGEST_AUTHORITY: usize = 512;

/// People do not escape the signs in their passwords, so most are allowed.
fn is_in_authority(byte: u8) -> bool {
    byte > b' ' && !matches!(byte, b'/' | b'\\' | b'<' | b'>') && !is_quote(byte)
}

fn authority_end(text: &[u8], start: usize) -> usize {
    let mut end = start;
    loop {
        end = skip(text, end, (start + LONGEST_AUTHORITY).saturating_sub(end), is_in_authority);
        let is_mark = at(text, end) == b'\\' || is_quote(at(text, end));
        // Only a password holds one, and that ends at the `@`.
        let is_in_password =
            || text[start..end].contains(&b':') && !text[start..end].contains(&b'@');
        match (is_mark && is_in_password()).then(|| inner_mark(text, start, end)).flatten() {
            Some(after) if at(text, after) != b'/' && after < start + LONGEST_AUTHORITY => {
                end = after
            }
            _ => return end,
        }
    }
}

/// `user:password@tcp(host)/database` has no scheme. `cue` is the place of the `@`.
pub(crate) fn go_address(pass: &mut Pass, cue: usize) {
    let text = pass.text;
    let start = skip_back(text, cue, 128, is_in_authority);
    if from(text, cue).starts_with(b"@tcp(")
        && let Some(colon) = memchr::memchr(b':', &text[start..cue])
        && is_url_password(&text[start + colon + 1..cue])
    {
        pass.report(Coded::UrlPassword, start + colon + 1..cue);
    }
}

/// `cue` is the place of `://`.
pub(crate) fn url(pass: &mut Pass, cue: usize) {
    let text = pass.text;
    // PHP escapes slashes in JSON.
    let start = cue + if at(text, cue + 1) == b'\\' { 5 } else { 3 };
    if pass.done.at_sign < start {
        pass.done.at_sign =
            memchr::memchr(b'@', from(text, start)).map_or(usize::MAX, |found| start + found);
    }
    if pass.done.at_sign - start > LONGEST_AUTHORITY {
        return;
    }
    let mut end = authority_end(text, start);
    let Some(colon) = text[start..end]
        .iter()
        .position(|&byte| byte == b':' || byte == b'@')
        .map(|found| start + found)
    else {
        return;
    };
    let is_port = || text[colon + 1..end].iter().all(u8::is_ascii_digit) || at(text, start) == b'[';
    // A generated password may hold a slash.
    if text[colon] == b':'
        && at(text, end) == b'/'
        && !text[colon..end].contains(&b'@')
        && !is_port()
    {
        end = skip(text, end, 64, |byte| is_in_authority(byte) && byte != b':' || byte == b'/');
    }
    // Angle brackets mostly end a URL, but a generated password may hold them too.
    if text[colon] == b':' && is_any(at(text, end), b"<>") && !text[colon..end].contains(&b'@') {
        let further = skip(text, end, 128, |byte| is_in_authority(byte) || is_any(byte, b"<>"));
        let sign = text[..further].iter().skip(colon).rposition(|&byte| byte == b'@');
        if sign.is_some_and(|sign| sign > 10 && looks::is_random(&text[colon + 1..colon + sign])) {
            end = further;
        }
    }
    let Some(sign) =
        text[colon..end].iter().rposition(|&byte| byte == b'@').map(|found| colon + found)
    else {
        return;
    };
    if !before(text, cue, 1).is_ascii_alphanumeric() || has_any(&text[start..colon], b"?#,") {
        return;
    }
    let colon = text[colon..sign].iter().position(|&byte| byte == b':').map(|found| colon + found);
    let user = start..colon.unwrap_or(sign);
    let password = colon.map_or(sign, |colon| colon + 1)..sign;
    let has_password = is_url_password(&text[password.clone()]);
    if has_password {
        pass.report(Coded::UrlPassword, password);
    }
    // Git hosts and Sentry take a token in the user's place, and others generate both halves.
    let name = &text[user.clone()];
    let is_half = has_password
        && name.len() >= 8
        && is_mixed(name)
        && !looks::is_wordy(name)
        && !looks::is_template(name);
    if is_half || judge::is_secret(Meaning::Key, name, Setting::Prose) {
        pass.report(Coded::UrlPassword, user);
    }
}

/// Here the syntax leaves no doubt, so any word counts unless it is the usual stand-in.
pub(super) fn is_url_password(value: &[u8]) -> bool {
    let stand_ins = "password pass passwd token test x-oauth-basic mypassword port name user args";
    let is_variable = value.iter().all(|&byte| byte.is_ascii_uppercase() || byte == b'_')
        && looks::is_wordy(value);
    // A manual's pattern has brackets and slashes around its words: `[user[:password]@]host`.
    let word = &value[..skip_back(value, value.len(), 2, |byte| is_any(byte, b"])/"))];
    let is_type_name = value.iter().all(u8::is_ascii_alphabetic)
        && [&b"Token"[..], b"Key", b"ID"].iter().any(|kind| value.ends_with(kind));
    value.len() >= 4
        && !is_one_of(word, stand_ins)
        && !is_type_name
        && !is_variable
        && !literal::is_reference(value)
        && (looks::is_random(value)
            || literal::is_passphrase(value)
            || !looks::is_template(value) && !looks::is_filler(value))
        && !looks::is_struck_out(value)
}
