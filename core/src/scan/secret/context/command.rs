//! Passwords in short options and SQL, where only the command gives them away.

use std::ops::Range;

use super::super::bytes::{self, at, behind, from, is_blank, skip_back};
use super::super::coded::Coded;
use super::super::looks;
use super::super::pass::Pass;
use super::url::is_url_password;
use super::value::{self, skip_blanks};

/// How far before an option its command may stand.
const REACH: usize = 200;

/// Each option, and the commands for which it takes a password or `user:password`.
const OPTIONS: [(&str, &[&str]); 6] = [
    ("--user", &["curl"]),
    ("-u", &["curl"]),
    ("-p", &["mysql", "mariadb", "sshpass", " login", "psexec", "mongo", "rabbitmqadmin", "winrm"]),
    ("-P", &["sqlcmd", "mosquitto_", "ipmitool"]),
    ("-a", &["redis-cli", "valkey-cli"]),
    ("-w", &["ldap"]),
];

impl Pass<'_> {
    pub fn flag(&mut self, cue: usize) {
        let text = self.text;
        let dash = cue + usize::from(at(text, cue) == b' ');
        let Some((option, commands)) =
            OPTIONS.iter().find(|(option, _)| from(text, dash).starts_with(option.as_bytes()))
        else {
            return;
        };
        if dash < self.done.command || !is_blank(bytes::before(text, dash, 1)) {
            return;
        }
        let line = command_before(text, dash);
        let Some(command) = commands.iter().find(|command| bytes::contains(line, command)) else {
            return;
        };
        let end = dash + option.len();
        let start = skip_blanks(text, end + usize::from(at(text, end) == b'='));
        // For MySQL, a word after a space is the database. Elsewhere, a glued one is another option.
        let is_mysql = matches!(*command, "mysql" | "mariadb");
        if is_mysql != (start == end) || line.windows(4).any(|word| word == b" run") {
            return;
        }
        let first =
            value::quoted(text, start).unwrap_or_else(|| value::unquoted(text, start, b";"));
        self.done.command = first.end;
        let found = if *command == "curl" {
            user_and_password(text, first)
        } else {
            Some((first.clone(), first))
        };
        if let Some((whole, password)) = found
            && at(text, whole.start) != b'-'
            && is_url_password(&text[password])
        {
            self.report(Coded::CommandPassword, whole);
        }
    }

    /// `cue` is the place of `BY '`.
    pub fn identified_by(&mut self, cue: usize) {
        if bytes::contains(behind(self.text, cue, 48), "identified ")
            && let Some(span) = value::quoted(self.text, cue + 3)
            && is_url_password(&self.text[span.clone()])
        {
            self.report(Coded::CommandPassword, span);
        }
    }
}

/// curl's `user:password` is one credential, and with some APIs its first half is the secret.
/// Gives what to mask, and the part that decides whether to.
fn user_and_password(text: &[u8], argument: Range<usize>) -> Option<(Range<usize>, Range<usize>)> {
    let colon = argument.start + memchr::memchr(b':', &text[argument.clone()])?;
    if at(text, argument.start) == b'<' {
        return None;
    }
    if colon + 1 < argument.end {
        return Some((argument.clone(), colon + 1..argument.end));
    }
    if looks::is_generated(&text[argument.start..colon]) {
        return Some((argument.start..colon, argument.start..colon));
    }
    let is_quoted_apart =
        is_blank(bytes::before(text, argument.start, 1)) && at(text, colon + 1) == b'\'';
    is_quoted_apart
        .then(|| value::quoted(text, colon + 1))
        .flatten()
        .map(|password| (password.clone(), password))
}

/// The command that `index` is in, across lines that end in a backslash.
fn command_before(text: &[u8], index: usize) -> &[u8] {
    let mut start = index;
    loop {
        start =
            skip_back(text, start, REACH - (index - start), |byte| !matches!(byte, b'\n' | b'|'));
        let lead = behind(text, start, 3);
        if index - start >= REACH || !lead.ends_with(b"\\\n") && lead != b"\\\r\n" {
            return &text[start..index];
        }
        start -= 1;
    }
}
