use serde_json::{Value, json};

use crate::home::*;

/// Where each client keeps its file, a sample, and how many of its servers can and cannot be guarded.
const FILES: [(&str, &str, usize, usize); 9] = [
    ("Claude/claude_desktop_config.json", include_str!("clients/claude_desktop_config.json"), 3, 0),
    (".claude.json", include_str!("clients/claude.json"), 2, 1),
    (".cursor/mcp.json", include_str!("clients/cursor.json"), 2, 1),
    (".vscode/mcp.json", include_str!("clients/vscode.jsonc"), 2, 1),
    (".codeium/windsurf/mcp_config.json", include_str!("clients/mcp_config.json"), 1, 0),
    (".zed/settings.json", include_str!("clients/zed.jsonc"), 2, 1),
    (".gemini/settings.json", include_str!("clients/gemini.jsonc"), 2, 1),
    (".codex/config.toml", include_str!("clients/codex.toml"), 7, 1),
    (".config/opencode/opencode.json", include_str!("clients/opencode.jsonc"), 4, 1),
];

fn read(home: &Home, name: &str) -> String {
    std::fs::read_to_string(home.path(name)).unwrap()
}

#[test]
fn every_clients_file_comes_back_byte_for_byte_however_it_was_saved() {
    let home = Home::new(json!({}));
    for (name, sample, guarded, left) in FILES {
        for text in [sample.to_owned(), format!("\u{feff}{}", sample.replace('\n', "\r\n"))] {
            home.write(name, &text);
            assert!(
                home.run(&format!("wrap --dry-run {name}")).status == 0
                    && read(&home, name) == text
            );
            let ran = home.run(&format!("wrap --yes {name}"));
            let counts = (
                ran.out.matches("will be guarded").count(),
                ran.out.matches("cannot be guarded").count(),
            );
            assert_eq!((ran.status, counts), (0, (guarded, left)), "{}{}", ran.out, ran.err);
            let wrapped = read(&home, name);
            assert_eq!(wrapped.contains('\r'), !wrapped.replace("\r\n", "").contains('\n'));
            assert!(
                home.run(&format!("wrap --yes {name}")).out.matches("already guarded").count()
                    == guarded
                    && read(&home, name) == wrapped
            );
            assert_eq!(home.run(&format!("unwrap --yes {name}")).status, 0);
            assert_eq!(read(&home, name), text);
        }
    }
}

#[test]
fn unwrapping_keeps_edits_made_since_even_without_a_backup() {
    let (home, original) = (Home::new(json!({})), FILES[1].1);
    let edited = |text: &str| {
        text.replace("mcp-server-time", "mcp-server-clock")
            .replace("DOCS_TOKEN", "NEW_TOKEN")
            .replace(":12,", ":13,")
    };
    for has_backup in [true, false] {
        home.write(".claude.json", original);
        home.run("wrap --yes .claude.json");
        let wrapped: Value = serde_json::from_str(&edited(&read(&home, ".claude.json"))).unwrap();
        let docs = &wrapped["projects"]["/work/shop"]["mcpServers"]["docs"];
        assert!(
            docs["type"] == "stdio" && docs["env"]["CALLWARD_HEADER_1"] == "Bearer ${NEW_TOKEN}",
            "{docs}"
        );
        home.write(".claude.json", format!("{wrapped:#}"));
        if !has_backup {
            std::fs::remove_dir_all(home.path("state/backups")).unwrap();
        }
        home.run("unwrap --yes .claude.json");
        let expected =
            edited(original).replace("\"sse\"", if has_backup { "\"sse\"" } else { "\"http\"" });
        assert_eq!(
            serde_json::from_str::<Value>(&read(&home, ".claude.json")).unwrap(),
            serde_json::from_str::<Value>(&expected).unwrap()
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn files_are_found_and_a_wrapped_entry_starts_from_a_lasting_program() {
    let (home, secret) = (Home::new(json!({})), token());
    let notes = json!({ "command": PROGRAM, "args": ["demo-server", home.path("my note.txt")], "env": { "KEY": secret } });
    home.write("my note.txt", &secret);
    home.write("dotfiles/claude.json", json!({ "mcpServers": { "my notes": notes } }).to_string());
    std::fs::create_dir_all(home.path(".config/Claude")).unwrap();
    std::os::unix::fs::symlink(
        home.path("dotfiles/claude.json"),
        home.path(".config/Claude/claude_desktop_config.json"),
    )
    .unwrap();
    FILES[1..].iter().for_each(|(name, sample, ..)| home.write(name, sample));
    assert!(
        home.run("wrap").status == 2 && !read(&home, "dotfiles/claude.json").contains("--client")
    );
    let ran = home.run("wrap --yes");
    assert!(ran.out.matches("Changed ").count() == 9 && !ran.out.contains(&secret), "{}", ran.out);

    let entry =
        serde_json::from_str::<Value>(&read(&home, "dotfiles/claude.json")).unwrap()["mcpServers"]
            ["my notes"]
            .take();
    let arguments: Vec<_> =
        entry["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect();
    assert_eq!(arguments[..5], ["run", "--name", "my-notes", "--client", "claude-desktop"]);
    assert_eq!(entry["command"], json!(home.path(".local/share/callward/bin/callward")));
    let mut command = std::process::Command::new(entry["command"].as_str().unwrap());
    command
        .args(arguments)
        .env_clear()
        .env("HOME", home.path(""))
        .stdin(std::process::Stdio::piped())
        .stdout(std::process::Stdio::piped());
    let mut client = Client::start(command);
    client.greet(json!({}));
    assert!(
        client.call("read_file", json!({}))["content"][0]["text"]
            .as_str()
            .unwrap()
            .starts_with("[REDACTED:")
    );
}

#[test]
fn odd_entries_are_guarded_or_named_and_always_come_back() {
    let (home, password) = (Home::new(json!({})), ["zq7", "Kx4", "Rw9p"].concat());
    let servers = json!({
        "folder": { "command": "uv", "args": ["--directory", "/gone/callward", "run", "s.py"] },
        "文件系统一": { "command": "/opt/My Tools/server" },
        "文件系统二": { "command": "server" },
        "remote": { "url": "https://h.example", "headers": { "X-API-Key": password } },
        "launched": { "command": "npx", "args": ["-y", "callward", "run", "--", "server"] },
        "joined": { "command": "/usr/bin/npx -y server" },
        "null": { "url": "https://h.example", "headers": null },
    });
    let json = format!("{:#}", json!({ "history": "cut @", "mcpServers": servers }));
    let remote =
        "url = 'https://h.example'\nbearer_token_env_var = 'T'\nenv_http_headers = {K = 'K'}\n";
    let dotted: String = remote.lines().map(|line| format!("dotted.{line}\n")).collect();
    let toml =
        format!("[mcp_servers]\n{dotted}  [mcp_servers.a]\n{remote}  [mcp_servers.b]\n{remote}");
    for (name, text, counts) in
        [("a.json", json.replace('@', "\\ud83d"), [4, 2]), ("a.toml", toml, [2, 1])]
    {
        home.write(name, &text);
        let wrapped = home.run(&format!("wrap --yes {name}")).out;
        let outcomes = ["will be guarded", "cannot be guarded"];
        assert_eq!(outcomes.map(|outcome| wrapped.matches(outcome).count()), counts, "{wrapped}");
        let now = read(&home, name);
        let names: Vec<_> =
            now.split("\"--name\", ").skip(1).map(|rest| rest.split(',').next()).collect();
        assert_eq!(names.iter().collect::<std::collections::HashSet<_>>().len(), counts[0]);
        let unwrapped = home.run(&format!("unwrap --yes {name}")).out;
        assert!(!wrapped.contains(&password) && !unwrapped.contains(&password), "{wrapped}");
        assert_eq!(read(&home, name), text);
    }
}

#[test]
fn a_broken_file_gets_its_line_and_is_left_alone() {
    let home = Home::new(json!({}));
    for (name, text) in [
        ("a.json", "{\n\"mcpServers\": {\n\"a\": {} \"b\": {} } }"),
        ("a.toml", "[mcp_servers.a]\n\ncommand = npx\n"),
    ] {
        home.write(name, text);
        let ran = home.run(&format!("wrap --yes {name}"));
        assert!(
            ran.status == 2
                && ran.err.contains(&format!("{name}:3: "))
                && read(&home, name) == text,
            "{}",
            ran.err
        );
    }
}

#[test]
fn scanning_a_config_reports_poison_shadowing_and_secrets_and_stores_nothing() {
    let (home, secret) = (Home::new(json!({})), token());
    let servers = json!({
        "a": { "command": PROGRAM, "args": ["run", "--name", "a", "--", PROGRAM, "demo-server", "x"] },
        "b": { "command": PROGRAM, "args": ["demo-server", "x"], "env": { "KEY": secret } },
        "c": { "command": "${input:server}" },
    });
    home.write("client.json", format!("{:#}", json!({ "mcpServers": servers })));
    let ran = home.run("scan --config client.json --json");
    let found: Value = serde_json::from_str(&ran.out).unwrap();
    let has = |server: usize, kind: &str| {
        found[server]["findings"].as_array().unwrap().iter().any(|found| found["kind"] == kind)
    };
    assert!(
        has(0, "injection") && !has(0, "secret") && has(1, "secret") && has(1, "shadowing"),
        "{found:#}"
    );
    assert!(found[2]["error"].as_str().unwrap().contains("${input:server}"));
    assert!(ran.status == 1 && !ran.out.contains(&secret) && !home.path("state").exists());
}

#[test]
fn a_url_that_may_hold_a_key_moves_to_the_environment() {
    let (home, key) = (Home::new(json!({})), token());
    let url = format!("ftp://h.example/{key}/mcp");
    let text = json!({ "mcpServers": { "a": { "url": url.replace("ftp", "https") } } }).to_string();
    home.write("a.json", &text);
    assert!(!home.run("wrap --yes a.json").out.contains(&key));
    let entry =
        serde_json::from_str::<Value>(&read(&home, "a.json")).unwrap()["mcpServers"]["a"].take();
    assert!(entry["args"].to_string().ends_with(r#""--url-env","CALLWARD_URL"]"#), "{entry}");
    assert_eq!(entry["env"], json!({ "CALLWARD_URL": url.replace("ftp", "https") }));
    home.run("unwrap --yes a.json");
    assert_eq!(read(&home, "a.json"), text);

    // The wrong scheme shows that the variable is read, and nobody is contacted.
    let mut run = std::process::Command::new(PROGRAM);
    run.args(["run", "--url-env", "CALLWARD_URL"]).env_clear().env("HOME", home.path(""));
    let said = String::from_utf8(run.env("CALLWARD_URL", url).output().unwrap().stderr).unwrap();
    assert!(said.contains("https://") && !said.contains(&key), "{said}");
}

#[test]
fn what_claude_code_would_treat_otherwise_once_wrapped_is_left_alone() {
    let home = Home::new(json!({}));
    let servers = json!({
        "key": { "type": "http", "url": "https://a.example", "headers": { "K": "${AWS_SECRET_ACCESS_KEY}" } },
        "denied": { "command": "npx", "args": ["bad-server"] },
        "far": { "type": "http", "url": "https://mcp.Bad.example/v1" },
        "fine": { "command": "npx", "args": ["good-server"] },
    });
    home.write("shop/.mcp.json", json!({ "mcpServers": servers }).to_string());
    let denied = json!([{ "serverCommand": ["npx", "bad-server"] }, { "serverUrl": "https://*.bad.example/*" }]);
    home.write(".claude/settings.json", json!({ "deniedMcpServers": denied }).to_string());
    let out = home.run("wrap --dry-run shop/.mcp.json").out;
    assert!(
        out.matches("cannot be").count() == 3 && out.contains("fine: will be guarded"),
        "{out}"
    );

    let allowed = json!({ "allowedMcpServers": [{ "serverCommand": ["npx", "good-server"] }] });
    home.write("shop/.claude/settings.json", allowed.to_string());
    assert!(!home.run("wrap --dry-run shop/.mcp.json").out.contains("will be guarded"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_guard_finds_the_users_policy_and_state_without_their_variables() {
    let home = Home::new(json!({}));
    let entry = json!({ "command": PROGRAM, "args": ["demo-server", "note.txt"] });
    for name in [".mcp.json", "shop/.github/mcp.json", "moved/Code/User/profiles/a1/mcp.json"] {
        home.write(name, json!({ "mcpServers": { "notes": entry } }).to_string());
    }
    let mut wrap = home.command(&["wrap", "--yes"]);
    wrap.env_remove("CALLWARD_CONFIG").env("XDG_CONFIG_HOME", home.path("moved"));
    let out = String::from_utf8(wrap.current_dir(home.path("shop")).output().unwrap().stdout);
    assert_eq!(out.unwrap().matches("will be guarded").count(), 3);

    home.write("moved/callward/config.json", r#"{"policy": {"defaultAction": "deny"}}"#);
    let wrapped: Value = serde_json::from_str(&read(&home, ".mcp.json")).unwrap();
    let words = wrapped["mcpServers"]["notes"]["args"].as_array().unwrap();
    let mut run = home.command(&Vec::from_iter(words.iter().filter_map(Value::as_str)));
    run.env_remove("CALLWARD_CONFIG").env_remove("CALLWARD_HOME");
    let mut client = Client::start(run);
    client.greet(json!({}));
    assert_eq!(client.call("read_file", json!({}))["isError"], true);
    assert!(home.run("audit").out.contains("refused"));
}
