//! Passwords in short options and SQL, where only the command gives them away.

use std::ops::Range;

use super::literal;
use super::quoting::{self, Lines};
use super::url::is_url_password;
use super::value::{self, skip_blanks};
use crate::secret::bytes::{self, at, behind, from, is_any, is_blank};
use crate::secret::coded::Coded;
use crate::secret::document::Syntax;
use crate::secret::looks;
use crate::secret::pass::{CommandSearch, Pass};

/// How far before an option its command may stand.
const FARTHEST: usize = 200;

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

/// The command that the option at `index` belongs to. It looks back across lines that end in a
/// backslash, and reads each byte once.
fn command_before(
    search: &mut CommandSearch,
    text: &[u8],
    index: usize,
    known: &[Command],
) -> Option<Command> {
    let floor = std::mem::replace(&mut search.searched, index).max(index.saturating_sub(FARTHEST));
    for place in (floor..index).rev() {
        let previous = behind(text, place, 3);
        if text[place] == b'|'
            || text[place] == b'\n' && !matches!(previous, [.., b'\\'] | [_, b'\\', b'\r'])
        {
            search.last = None;
            break;
        }
        // An option's own argument, as in `-h mysql`, is not the command.
        if text[place].is_ascii_alphabetic()
            && bytes::starts_word(text, place)
            && !matches!(previous, [b'-', _, b' '])
            && let Some(command) =
                known.iter().position(|(name, _)| bytes::starts_with(from(text, place), name))
        {
            search.last = Some((place, command));
            break;
        }
    }
    search.last.filter(|(place, _)| index - place <= FARTHEST).map(|(_, number)| known[number])
}

pub(crate) fn flag(pass: &mut Pass, cue: usize) {
    let text = pass.text;
    let dash = cue + usize::from(at(text, cue) == b' ');
    if dash < pass.done.command || !is_blank(bytes::before(text, dash, 1)) {
        return;
    }
    let found = match at(text, dash + 1) {
        b'u' | b'-' => command_before(&mut pass.done.curl, text, dash, &CURL),
        _ => command_before(&mut pass.done.other_command, text, dash, &COMMANDS),
    };
    let Some((command, short)) = found else { return };
    let option =
        if command == "curl" && from(text, dash).starts_with(b"--user") { "--user" } else { short };
    let end = dash + option.len();
    let start = skip_blanks(text, end + usize::from(at(text, end) == b'='));
    // For MySQL, a word after a space is the database. Elsewhere, a glued one is another option.
    let is_glued = matches!(command, "mysql" | "mariadb");
    if !from(text, dash).starts_with(option.as_bytes()) || is_glued != (start == end) {
        return;
    }
    let first = quoted(text, start).unwrap_or_else(|| value::unquoted(text, start, b";"));
    pass.done.command = first.end;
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
        pass.report(Coded::CommandPassword, whole);
    }
}

/// `cue` is the place of `BY '`.
pub(crate) fn identified_by(pass: &mut Pass, cue: usize) {
    if bytes::contains(behind(pass.text, cue, 48), "identified ")
        && let Some(span) = quoted(pass.text, cue + 3)
        && is_url_password(&pass.text[span.clone()])
    {
        pass.report(Coded::CommandPassword, span);
    }
}

fn quoted(text: &[u8], open: usize) -> Option<Range<usize>> {
    let opens = bytes::is_quote(at(text, open)) && quoting::is_outside_strings(text, open);
    let by_own_quoting = if opens { quoting::string(text, open, Lines::One) } else { None };
    by_own_quoting.or_else(|| value::quoted(text, open))
}

/// PowerShell's `ConvertTo-SecureString "…" -AsPlainText`, with its options in any order.
pub(super) fn secure_string(pass: &mut Pass, word: &Range<usize>) {
    let text = pass.text;
    if !bytes::ends_with(&text[..word.start], "convertto-") {
        return;
    }
    let start =
        bytes::skip(text, word.end, 48, |byte| byte.is_ascii_alphabetic() || is_any(byte, b" -"));
    if let Some(span) = quoted(text, start).filter(|span| is_url_password(&text[span.clone()])) {
        pass.report(Coded::CommandPassword, span);
    }
}

/// A network device's `password 7 …` or `secret 9 …`, where the digit says how the rest is encoded.
pub(super) fn typed_password(pass: &mut Pass, name: &Range<usize>) {
    let text = pass.text;
    if let [b' ', b'0' | b'4'..=b'9', b' ', ..] = from(text, name.end) {
        let span = value::unquoted(text, name.end + 3, b"");
        if span.len() >= 6
            && value::ends_line(text, span.end)
            && is_url_password(&text[span.clone()])
            && looks::has_digit(&text[span.clone()])
        {
            pass.report(Coded::CommandPassword, span);
        }
    }
}

/// `echo "user:password" | chpasswd`
pub(super) fn piped_password(pass: &mut Pass, name: &Range<usize>) {
    let text = pass.text;
    if &text[name.clone()] != b"chpasswd" {
        return;
    }
    let Some(line) = value::line_start(text, name.start) else { return };
    let Some(pipe) = memchr::memrchr(b'|', &text[line..name.start]) else { return };
    let piped = text[line..line + pipe].trim_ascii_end();
    let Some(echo) = memchr::memmem::rfind(piped, b"echo ") else { return };
    let Some(colon) = memchr::memchr(b':', &piped[echo..]) else { return };
    let end = piped.len() - usize::from(piped.last().is_some_and(|last| bytes::is_quote(*last)));
    if is_url_password(&piped[echo + colon + 1..end]) {
        pass.report(Coded::CommandPassword, line + echo + colon + 1..line + end);
    }
}

/// Where the community stands in `snmp-server host ADDRESS [traps] [version 2c] COMMUNITY`.
fn after_snmp_host(text: &[u8], cue: usize) -> Option<usize> {
    const COMMAND: &str = "snmp-server host ";
    let rest = bytes::ahead(text, cue, 128).strip_prefix(COMMAND.as_bytes())?;
    let mut start = cue + COMMAND.len();
    for (number, word) in rest.split(|&byte| byte == b' ').enumerate() {
        if number > 0 && !bytes::is_one_of(word, "traps informs version 1 2c") {
            return Some(start);
        }
        start += word.len() + 1;
    }
    None
}

/// A community is SNMP's password. `cue` is the place of `snmp`.
pub(crate) fn snmp_community(pass: &mut Pass, cue: usize) {
    let text = pass.text;
    let commands = [
        "snmp-server community ",
        "snmp community ",
        "snmp-agent community read ",
        "snmp-agent community write ",
    ];
    let command = commands.iter().find(|command| from(text, cue).starts_with(command.as_bytes()));
    let start = command.map(|command| cue + command.len());
    let Some(start) = start.or_else(|| after_snmp_host(text, cue)) else { return };
    community_at(pass, start);
}

/// A name that can only mean SNMP's community: net-snmp's `rocommunity`, or a setting such as
/// `snmp_community`. `cue` is the place of `ommu`.
pub(crate) fn named_community(pass: &mut Pass, cue: usize) {
    let text = pass.text;
    let word = cue.saturating_sub(1);
    let prefix = &text[bytes::skip_back(text, word, 24, bytes::is_name)..word];
    let prefix = &prefix[bytes::escape_tail(text, word - prefix.len()).min(prefix.len())..];
    let is_directive = bytes::is_one_of(prefix, "ro rw trap");
    let is_setting = || bytes::contains(prefix, "snmp") || bytes::is_one_of(prefix, "ro_ rw_");
    if !(is_directive || is_setting()) || !bytes::starts_with(from(text, word), "community") {
        return;
    }
    let end = bytes::skip(text, word, 24, bytes::is_name);
    if !bytes::is_one_of(&text[word..end], "community community6 community_string communitystring")
    {
        return;
    }
    let operator = skip_blanks(text, value::skip_quote(text, end));
    if is_any(at(text, operator), b":=") {
        let start = skip_blanks(text, operator + 1);
        let bare = &text[start..bytes::skip(text, start, 256, |byte| byte > b' ')];
        let is_expression = pass.document.syntax == Syntax::Code
            || bytes::has_any(bare, b"([")
            || bytes::has_any(bare, b"._") && !looks::has_digit(bare);
        if value::skip_quote(text, start) > start || !is_expression {
            community_at(pass, start);
        }
    } else if is_directive && is_blank(at(text, end)) && starts_line(text, word - prefix.len()) {
        community_at(pass, operator);
    }
}

/// Whether no word of a sentence stands before `index`. A line's number or file name may.
fn starts_line(text: &[u8], index: usize) -> bool {
    let gap = bytes::skip_back(text, index, 64, is_blank);
    gap == index || !bytes::before(text, gap, 1).is_ascii_alphabetic()
}

fn community_at(pass: &mut Pass, start: usize) {
    let text = pass.text;
    let span = quoted(text, start)
        .unwrap_or_else(|| value::unquoted(bytes::ahead(text, 0, start + 256), start, b";"));
    let community = &text[span.clone()];
    let is_stock = bytes::is_one_of(community, "public private string strings community");
    if is_url_password(community) && !is_stock && !literal::is_stock(community) {
        pass.report(Coded::CommandPassword, span);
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
