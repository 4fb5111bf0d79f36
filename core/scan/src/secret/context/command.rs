//! Passwords in short options and SQL, where only the command gives them away.

use std::ops::Range;

use super::url::is_url_password;
use super::value::{self, skip_blanks};
use crate::secret::bytes::{self, at, behind, from, is_any, is_blank};
use crate::secret::coded::Coded;
use crate::secret::looks;
use crate::secret::pass::Pass;

/// How far before an option its command may stand.
const REACH: usize = 200;

/// Commands, and the option that takes their password.
const COMMANDS: [(&str, &str); 14] = [
    ("mysql", "-p"),
    ("mariadb", "-p"),
    ("sshpass", "-p"),
    ("login ", "-p"),
    ("psexec", "-p"),
    ("mongo", "-p"),
    ("rabbitmqadmin", "-p"),
    ("evil-winrm", "-p"),
    ("sqlcmd", "-P"),
    ("mosquitto_", "-P"),
    ("ipmitool", "-P"),
    ("redis-cli", "-a"),
    ("valkey-cli", "-a"),
    ("ldap", "-w"),
];
/// Sought apart, since its URL and data may name any of the others.
const CURL: [(&str, &str); 1] = [("curl", "-u")];

type Command = (&'static str, &'static str);

/// Finds the command that an option belongs to, reading each byte once.
#[derive(Default)]
pub(in crate::secret) struct CommandSearch {
    searched: usize,
    last: Option<(usize, &'static Command)>,
}

impl CommandSearch {
    /// Looks back from `index`, across lines that end in a backslash.
    fn before(&mut self, text: &[u8], index: usize, known: &'static [Command]) -> Option<Command> {
        let floor = std::mem::replace(&mut self.searched, index).max(index.saturating_sub(REACH));
        for place in (floor..index).rev() {
            let lead = behind(text, place, 3);
            if text[place] == b'|'
                || text[place] == b'\n' && !matches!(lead, [.., b'\\'] | [_, b'\\', b'\r'])
            {
                self.last = None;
                break;
            }
            // An option's own argument, as in `-h mysql`, is not the command.
            if text[place].is_ascii_alphabetic()
                && bytes::starts_word(text, place)
                && !matches!(lead, [b'-', _, b' '])
                && let Some(command) =
                    known.iter().find(|(name, _)| bytes::starts_with(from(text, place), name))
            {
                self.last = Some((place, command));
                break;
            }
        }
        self.last.filter(|(place, _)| index - place <= REACH).map(|(_, command)| *command)
    }
}

impl Pass<'_> {
    pub fn flag(&mut self, cue: usize) {
        let text = self.text;
        let dash = cue + usize::from(at(text, cue) == b' ');
        if dash < self.done.command || !is_blank(bytes::before(text, dash, 1)) {
            return;
        }
        let found = match at(text, dash + 1) {
            b'u' | b'-' => self.done.curl.before(text, dash, &CURL),
            _ => self.done.other_command.before(text, dash, &COMMANDS),
        };
        let Some((command, short)) = found else { return };
        let option = if command == "curl" && from(text, dash).starts_with(b"--user") {
            "--user"
        } else {
            short
        };
        let end = dash + option.len();
        let start = skip_blanks(text, end + usize::from(at(text, end) == b'='));
        // For MySQL, a word after a space is the database. Elsewhere, a glued one is another option.
        let is_glued = matches!(command, "mysql" | "mariadb");
        if !from(text, dash).starts_with(option.as_bytes()) || is_glued != (start == end) {
            return;
        }
        let first =
            value::quoted(text, start).unwrap_or_else(|| value::unquoted(text, start, b";"));
        self.done.command = first.end;
        let found = if command == "curl" {
            user_and_password(text, first)
        } else {
            Some((first.clone(), first))
        };
        if let Some((whole, password)) = found
            && at(text, whole.start) != b'-'
            && !is_port_mapping(&text[whole.clone()])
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

/// In `docker run --name mongo -p 27017:27017`, the option is Docker's.
fn is_port_mapping(value: &[u8]) -> bool {
    value.contains(&b':') && value.iter().all(|&byte| byte.is_ascii_digit() || is_any(byte, b".:"))
}
