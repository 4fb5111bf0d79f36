//! The scraps of text that make a context parser look closer.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Cue {
    /// Part of a name such as `DB_PASSWORD`.
    Name,
    /// Part of the word `key`, which also stands in a private key's armour.
    Key,
    Bearer,
    Cookie,
    Url,
    /// The `@tcp(` of a Go database address.
    GoAddress,
    /// A percent sign or `\u` that may hide a separator.
    Escape,
    /// A command's short option for a user or password.
    Flag,
    /// The end of SQL's `IDENTIFIED BY '`.
    Sql,
    /// The middle of the Chinese word for password.
    Chinese,
    /// Part of `SecureString`, `sensitive` or `concealed`, which mark a value nearby as a secret.
    Marker,
    /// The start of a line that sets an SNMP community.
    Snmp,
    /// Part of the word `community`, which is SNMP's password in some names.
    Community,
}

/// Two to four bytes each, in any case. Within one table, two cues must differ in the low four
/// bits of their first or second byte, and those that share the first come early.
pub(super) const CUES: [&[(&[u8], Cue)]; 2] = [
    &[
        (b"pw", Cue::Name),
        (b"psk", Cue::Name),
        (b"@tcp", Cue::GoAddress),
        (b" -p", Cue::Flag),
        (b"pass", Cue::Name),
        (b"bear", Cue::Bearer),
        (b"by '", Cue::Sql),
        (b"secr", Cue::Name),
        (b"cook", Cue::Cookie),
        (b"%2", Cue::Escape),
        (b"ecur", Cue::Marker),
        (b"toke", Cue::Name),
        (b"key", Cue::Key),
        (b"-a ", Cue::Flag),
        (b"nsit", Cue::Marker),
        (b"\xaf\x86\xe7\xa0", Cue::Chinese),
    ],
    &[
        (b" -u", Cue::Flag),
        (b"psw", Cue::Name),
        (b"auth", Cue::Name),
        (b"ase\xc3", Cue::Name),
        (b"cred", Cue::Name),
        (b"snmp", Cue::Snmp),
        (b"senh", Cue::Name),
        (b"%3", Cue::Escape),
        (b"://", Cue::Url),
        (b":\\/\\", Cue::Url),
        (b"\\u00", Cue::Escape),
        (b"-w ", Cue::Flag),
        (b"--us", Cue::Flag),
        (b"mnem", Cue::Name),
        (b"ncea", Cue::Marker),
        (b"ommu", Cue::Community),
    ],
];
