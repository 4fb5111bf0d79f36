//! HTTP's ways to carry a credential: `Authorization`, `Bearer` and cookies.

use base64::Engine;

use super::judge::{self, Setting};
use super::name::{self, Meaning, word_set};
use super::value::{self, skip_blanks, skip_quote};
use crate::secret::bytes::{self, at, from, is_any, is_name, is_quote, skip, starts_with};
use crate::secret::coded::Coded;
use crate::secret::encoded::LENIENT;
use crate::secret::pass::Pass;

word_set! {
    is_scheme: "basic token key apikey api-key api-token bot ssws oauth ntlm negotiate splunk jwt sso-key
        geniekey klaviyo-api-key deepl-auth-key zoho-oauthtoken dpop bearer"
}

pub(crate) fn bearer(pass: &mut Pass, cue: usize) {
    let (text, end) = (pass.text, cue + "bearer".len());
    let start = skip_quote(text, skip_blanks(text, end + usize::from(at(text, end) == b':')));
    if cue >= pass.done.bearer && start > end && starts_with(from(text, cue), "bearer") {
        let span = value::trim_end(text, value::unquoted(text, start, b",;<"));
        pass.done.bearer = span.end;
        let is_header = bytes::contains(bytes::behind(text, cue, 24), "authorization") || cue == 0;
        if judge::is_secret(
            Meaning::Token,
            &text[span.clone()],
            if is_header { Setting::Literal } else { Setting::Prose },
        ) {
            pass.report(Coded::Bearer, span);
        }
    }
}

/// Whether a scheme such as `Basic` stands at `start`. If so, reports what follows it.
pub(super) fn authorization(pass: &mut Pass, meaning: Meaning, start: usize) -> bool {
    let text = pass.text;
    let end = skip(text, start, 16, is_name);
    if meaning == Meaning::Password
        || at(text, end) != b' '
        || !name::is_in(is_scheme, &text[start..end])
    {
        return false;
    }
    let span = value::trim_end(text, value::unquoted(text, skip_blanks(text, end), b",;<"));
    let credential = &text[span.clone()];
    let is_pair = || {
        LENIENT
            .decode(credential)
            .is_ok_and(|pair| pair.contains(&b':') && pair.iter().all(u8::is_ascii_graphic))
    };
    if !starts_with(&text[start..end], "bearer")
        && (judge::is_secret(Meaning::Token, credential, Setting::Literal)
            || credential.len() >= 8 && is_pair())
    {
        pass.report(Coded::AuthHeader, span);
    }
    true
}

pub(crate) fn cookies(pass: &mut Pass, cue: usize) {
    let text = pass.text;
    let operator = skip_blanks(text, skip_quote(text, cue + "cookie".len()));
    let is_header = is_any(at(text, operator), b":=") || bytes::behind(text, cue, 2) == b"--";
    if cue >= pass.done.cookie && is_header && starts_with(from(text, cue), "cookie") {
        let start = operator + usize::from(is_any(at(text, operator), b":="));
        cookie_pairs(pass, skip_quote(text, skip_blanks(text, start)));
    }
}

/// Reports the cookies that hold a session: by their name, or by a long generated value.
pub(super) fn cookie_pairs(pass: &mut Pass, mut start: usize) {
    let text = pass.text;
    loop {
        let equals = skip(text, start, 64, is_name);
        if at(text, equals) != b'=' || is_quote(at(text, equals + 1)) {
            return;
        }
        let (name, span) = (&text[start..equals], value::unquoted(text, equals + 1, b";,"));
        pass.done.cookie = span.end;
        let is_session = ["sess", "sid", "auth", "token", "jwt", "login", "remember"]
            .iter()
            .any(|word| bytes::contains(name, word));
        let meaning = if is_session { Meaning::Token } else { Meaning::BareKey };
        if !name.starts_with(b"_g")
            && judge::is_secret(meaning, &text[span.clone()], Setting::Literal)
        {
            pass.report(Coded::Cookie, span.clone());
        }
        if at(text, span.end) != b';' {
            return;
        }
        start = skip_blanks(text, span.end + 1);
    }
}
