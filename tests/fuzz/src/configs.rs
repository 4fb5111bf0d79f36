//! Wrapping a client's file keeps it readable, puts no key on a command line and can be undone.

use std::path::Path;

use crate::clients::{ClientFile, Entry, Splices, Wrapper};
use crate::{Dice, generated};

const WORDS: &str = "{¦}¦[¦]¦,¦\"¦'¦\"\"\"¦\\¦\\ud83d¦\n¦\r\n¦//¦/*¦*/¦#¦.¦ = ¦é¦\u{feff}¦null¦\"run\",¦\"--\",¦\"--url\",¦\"--url-env\",¦callward¦env¦args¦headers¦${";

pub fn check(dice: &mut Dice) {
    let (is_toml, newline) = (dice.one_in(2), dice.pick(&["\n", "\r\n"]));
    let path = Path::new(if is_toml { "config.toml" } else { "mcp.json" });
    let text =
        dice.pick(&["", "\u{feff}"]).to_owned() + &file(dice, is_toml).replace('\n', newline);
    let parse = |text: &str| {
        ClientFile::parse(path, text.into()).unwrap_or_else(|error| panic!("{error}:\n{text}"))
    };
    let original = parse(&text);
    let wrapped = parse(&wrap(&original));
    assert_eq!(wrap(&wrapped), wrapped.text);
    for entry in wrapped.entries().into_iter().filter(|entry| entry.guard_program().is_some()) {
        if let Ok(server) = entry.server(Path::new("/"), "client") {
            assert!(!server.args.concat().contains(&generated(24)), "{}", wrapped.text);
        }
    }
    assert_eq!(unwrap(&wrapped, Some(&original)), text, "{}", wrapped.text);
    assert_eq!(servers(&parse(&unwrap(&wrapped, None))), servers(&original), "{}", wrapped.text);

    // The command parses what it is about to write, so for any other text it is enough not to panic.
    for text in [&text, &wrapped.text] {
        let damaged = String::from_utf8_lossy(&dice.damage(text.as_bytes(), WORDS)).into();
        if let Ok(file) = ClientFile::parse(path, damaged) {
            let _ = (
                wrap(&file),
                unwrap(&file, Some(&original)),
                unwrap(&wrapped, Some(&file)),
                servers(&file),
            );
        }
    }
}

fn edited(file: &ClientFile, edit: impl Fn(Entry) -> Result<Splices, &'static str>) -> String {
    let mut all = Splices::default();
    file.entries().into_iter().flat_map(edit).for_each(|splices| all.append(splices));
    all.apply(&file.text)
}

fn wrap(file: &ClientFile) -> String {
    let wrapper = Wrapper {
        project_folder: None,
        program: Path::new("/opt/bin/callward"),
        options: &[],
        client: "client",
    };
    edited(file, |entry| wrapper.wrap(entry))
}

fn unwrap(file: &ClientFile, backup: Option<&ClientFile>) -> String {
    let earlier = backup.map(ClientFile::entries).unwrap_or_default();
    edited(file, |entry| {
        entry.unwrap(earlier.iter().find(|old| old.name == entry.name).copied(), "client")
    })
}

/// What the client would start or connect to.
fn servers(file: &ClientFile) -> Vec<String> {
    file.entries()
        .into_iter()
        .map(|entry| format!("{:?}", entry.server(Path::new("/"), "client").ok()))
        .collect()
}

fn file(dice: &mut Dice, is_toml: bool) -> String {
    let names = &["files", "my notes", "文件"][..1 + dice.below(3)];
    let entries = names.iter().map(|name| (*name, members(dice, is_toml))).collect::<Vec<_>>();
    if !is_toml {
        let entries =
            entries.into_iter().map(|(name, members)| (name, braces(dice, false, &members)));
        let entries = Vec::from_iter(entries);
        let servers = [(dice.pick(&["mcpServers", "servers"]), braces(dice, false, &entries))];
        return braces(dice, false, &servers);
    }
    let entry = |(name, members): (&str, Members)| {
        let lines = |start: &str, end: &str| -> String {
            members.iter().map(|(key, value)| format!("{start}{key} = {value}{end}\n")).collect()
        };
        match dice.below(4) {
            0 => (true, format!("[mcp_servers.\"{name}\"]\n{}", lines("", ""))),
            1 => (true, format!("[mcp_servers.'{name}'] # mine\n{}\n", lines("  ", " # why"))),
            2 => (false, lines(&format!("\"{name}\"."), "")),
            _ => (false, format!("\"{name}\" = {}\n", braces(dice, true, &members))),
        }
    };
    let mut entries = Vec::from_iter(entries.into_iter().map(entry));
    entries.sort_by_key(|(has_header, _)| *has_header);
    format!("[mcp_servers]\n{}", String::from_iter(entries.into_iter().map(|(_, text)| text)))
}

type Members = Vec<(&'static str, String)>;

fn members(dice: &mut Dice, is_toml: bool) -> Members {
    let key = generated(24);
    let table = |dice: &mut Dice, names: [&'static str; 2], value: &str| {
        let members = names.map(|name| (name, format!("\"{value}\"")));
        let count = dice.below(3);
        braces(dice, is_toml, &members[..count])
    };
    let (mut members, mut optional) =
        (Members::new(), vec![("timeout", "5".to_owned()), ("env", table(dice, ["A", "B"], &key))]);
    if dice.one_in(2) {
        members.push((
            "command",
            dice.pick(&["\"npx\"", "\"C:\\\\My Tools\\\\s.exe\"", "\"npx -y s\""]).into(),
        ));
        optional.push((
            "args",
            dice.pick(&["[]", "[ ]", "[\"-y\", \"é\"]", "[\n  \"--\",\n  \"--url\",\n]"]).into(),
        ));
    } else {
        let url = dice.pick(&[
            "h.example/mcp",
            "h.example/mcp?key=§",
            "h.example/§/sse",
            "me:§@h.example",
            "§.example",
        ]);
        members.push((
            if is_toml { "url" } else { dice.pick(&["url", "serverUrl"]) },
            format!("\"https://{}\"", url.replace('§', &key)),
        ));
        optional.push((
            if is_toml { "http_headers" } else { "headers" },
            table(dice, ["X-Key", "Authorization"], &key),
        ));
        match is_toml {
            true => optional.extend([
                ("bearer_token_env_var", "\"PATH\"".into()),
                ("env_http_headers", table(dice, ["X-A", "X-B"], "PATH")),
            ]),
            false => optional.push(("type", dice.pick(&["\"http\"", "\"sse\""]).into())),
        }
    }
    for member in optional {
        if dice.one_in(2) {
            members.insert(dice.below(members.len() + 1), member);
        }
    }
    members
}

fn braces(dice: &mut Dice, is_toml: bool, members: &[(&str, String)]) -> String {
    let gap = if is_toml {
        dice.pick(&["", " "])
    } else {
        dice.pick(&["", " ", "\n\t", " // why\n  ", " /* , */ "])
    };
    let member = |(key, value): &(&str, String)| match is_toml {
        true => format!("{gap}{key} = {value}"),
        false => format!("{gap}\"{key}\": {value}"),
    };
    let comma = if !is_toml && !members.is_empty() && dice.one_in(4) { "," } else { "" };
    format!("{{{}{comma}{gap}}}", Vec::from_iter(members.iter().map(member)).join(","))
}
