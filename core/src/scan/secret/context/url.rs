//! The password in `scheme://user:password@host`.

use super::super::bytes::{at, before, is_quote, skip};
use super::super::coded::Coded;
use super::super::looks;
use super::super::pass::Pass;
use super::judge::{self, Setting};
use super::name::Meaning;

const LONGEST_AUTHORITY: usize = 512;

/// People do not escape the signs in their passwords, so most are allowed.
fn is_in_authority(byte: u8) -> bool {
    byte > b' ' && !matches!(byte, b'/' | b'\\' | b'<' | b'>') && !is_quote(byte)
}

impl Pass<'_> {
    /// `cue` is the place of `://`.
    pub fn url(&mut self, cue: usize) {
        let (text, start) = (self.text, cue + 3);
        let mut end = skip(text, start, LONGEST_AUTHORITY, is_in_authority);
        let Some(colon) = text[start..end]
            .iter()
            .position(|&byte| byte == b':' || byte == b'@')
            .map(|found| start + found)
        else {
            return;
        };
        let is_port =
            || text[colon + 1..end].iter().all(u8::is_ascii_digit) || at(text, start) == b'[';
        // A generated password may hold a slash.
        if text[colon] == b':'
            && at(text, end) == b'/'
            && !text[colon..end].contains(&b'@')
            && !is_port()
        {
            end = skip(text, end, 64, |byte| is_in_authority(byte) && byte != b':' || byte == b'/');
        }
        let Some(sign) =
            text[colon..end].iter().rposition(|&byte| byte == b'@').map(|found| colon + found)
        else {
            return;
        };
        if !before(text, cue, 1).is_ascii_alphanumeric()
            || text[start..colon].iter().any(|byte| b"?#,".contains(byte))
        {
            return;
        }
        let colon =
            text[colon..sign].iter().position(|&byte| byte == b':').map(|found| colon + found);
        let user = start..colon.unwrap_or(sign);
        let password = colon.map_or(sign, |colon| colon + 1)..sign;
        if is_url_password(&text[password.clone()]) {
            self.report(Coded::UrlPassword, password);
        } else if judge::is_secret(Meaning::Key, &text[user.clone()], Setting::Prose) {
            // Git hosts and Sentry take a token in the user's place.
            self.report(Coded::UrlPassword, user);
        }
    }
}

/// Here the syntax leaves no doubt, so any word counts unless it is the usual stand-in.
pub(super) fn is_url_password(value: &[u8]) -> bool {
    let stand_ins =
        "password pass passwd pwd pw token xxx yyy bar test x-oauth-basic mypassword pass123 port";
    let is_variable = value.iter().all(|&byte| byte.is_ascii_uppercase() || byte == b'_');
    value.len() >= 3
        && !super::is_one_of(value, stand_ins)
        && !is_variable
        && !looks::is_template(value)
        && !looks::is_filler(value)
}
