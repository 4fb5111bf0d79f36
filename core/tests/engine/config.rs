use callward::{Config, Guard, name_from_command, name_from_url};

fn error(text: &str) -> String {
    Config::parse("f", text).and_then(Guard::new).err().unwrap().to_string()
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let text = "\u{feff}// mine\r\n{ /* a */ \"rateLimit\": { \"perMinute\": 5, },\r\n}\r\n";
    assert_eq!(Config::parse("f", text).unwrap().rate_limit.per_minute, 5.0);
}

#[test]
fn an_error_gives_its_place_and_the_nearest_spelling() {
    let cases = [
        (
            "{\n  \"policy\": { \"rule\": [] } }",
            "f:2:15: policy.rule: unknown key `rule`; did you mean `rules`?",
        ),
        (
            r#"{"injection":{"action":"blok"}}"#,
            "f:1:15: injection.action: unknown value `blok`; did you mean `block`?",
        ),
        (r#"{"audit":{},"audit":{}}"#, "f:1:13: the key `audit` appears twice"),
        (
            r#"{"policy":{"rules":[{"match":[],"action":"deny"}]}}"#,
            "f:1:22: policy.rules[0].match: an empty glob",
        ),
        (
            r#"{"policy":{"rules":[{"match":"*","action":"deny","arguments":{"a":{"regex":"("}}}]}}"#,
            "policy.rules[0].arguments.a: regex parse error",
        ),
        (
            r#"{"policy":{"rules":[{"match":"*","action":"deny","arguments":{"a":{"host":"https://a"}}}]}}"#,
            "policy.rules[0].arguments.a: `host` takes",
        ),
        (
            r#"{"redaction":{"exceptions":[{"reason":"x"}]}}"#,
            "redaction.exceptions[0]: give at least one",
        ),
        (r#"{"hooks":[{"tools":"*"}]}"#, "hooks[0]: give exactly one"),
        (r#"{"servers":{"a__b":{"command":"x"}}}"#, "servers.a__b: a server's name"),
        (r#"{"limits":{"maxDepth":100000}}"#, "limits.maxDepth: must be from 8 to 1024"),
        (r#"{"state":"postgres://localhost"}"#, "state: a URL must"),
        (r#"{"state":"redis://localhost/x"}"#, "state: expected redis://"),
        (r#"{"redis":{"prefix":"{a}"}}"#, "redis.prefix: "),
        ("[]", "f:1:1: "),
    ];
    for (text, start) in cases {
        assert!(error(text).starts_with(start), "{}", error(text));
    }
}

#[test]
fn a_single_backslash_is_an_error_in_configs_and_rule_packs() {
    for written in
        [r"drop\s+table", r"\bdrop\b", r"C:\Work\state", r"C:\temp\new", r"a\.b", r"C:\users"]
    {
        let problem = error(&format!(r#"{{"state": "{written}"}}"#));
        assert!(problem.starts_with("f:1:") && problem.contains("write it twice"), "{problem}");
        let pack =
            format!(r#"{{"version": 1, "rules": [{{"name": "a", "pattern": "{written}"}}]}}"#);
        let problem = callward_scan::secret::RulePack::parse("p", &pack).err().unwrap().to_string();
        assert!(problem.contains("write it twice"), "{problem}");
    }
    assert!(error(r#"{"state": "mine\new"}"#).contains("control character"));
    Config::parse("f", r#"{"gateway": {"instructions": "a\nb \"c\" \\b \u0008"}}"#).unwrap();
}

#[test]
fn a_rule_that_could_never_match_says_how_to_write_it() {
    let cases = [
        (r#""match": "mcp__files__read""#, "write `files__read`"),
        (r#""match": "mcp__files""#, "write `files__*`"),
        (r#""match": "files__{read,write}""#, "`files__read`, `files__write`"),
        (r#""match": "files__read_.*""#, "regular expression"),
        (r#""match": "read|write""#, "a list for several"),
        (r#""match": "files__read?""#, "`*` for any text"),
        (r#""match": "files.read""#, "write `files__read`"),
        (r#""match": "my files__read""#, "no server can be named"),
        (r#""match": "file:///a/*""#, r#""kind": "resource""#),
        (r#""match": "/a/*", "kind": "resource""#, "write `file:///a/*`"),
        (r#""match": "file://$HOME/*", "kind": "resource""#, "write the path out"),
        (r#""match": "*", "kind": "resource", "arguments": {"path": {"under": "/a"}}"#, "is `uri`"),
        (r#""match": "*", "principal": "{ada,bo}""#, "`ada`, `bo`"),
        (r#""match": "*", "arguments": {"a": {"under": "$HOME/.ssh"}}"#, "write `~`"),
        (r#""match": "*", "arguments": {"a": {"under": "%APPDATA%/x"}}"#, "write `${APPDATA}`"),
        (r#""match": "*", "arguments": {"a": {"under": "${UNSET_HERE}/x"}}"#, "is not set"),
        (r#""match": "*", "arguments": {"a": {"under": "~ada/.ssh"}}"#, "only `~/`"),
        (r#""match": "*", "arguments": {"a": {"glob": "*.{env,pem}"}}"#, "`*.env`, `*.pem`"),
        (r#""match": "*", "arguments": {"a": {"glob": "~/.ssh/*"}}"#, "use `under`"),
        (r#""match": "*", "arguments": {"a": {"host": ".a.test"}}"#, "write `*.a.test`"),
        (r#""match": "*", "arguments": {"a": {"host": "a.test,b.test"}}"#, "as a list"),
        (r#""match": "*", "arguments": {"a": {"regex": "/^drop/i"}}"#, "write `(?i)^drop`"),
        (r#""match": "*", "arguments": {"a": {"min": 2, "max": 1}}"#, "never holds"),
        (r#""match": "*", "arguments": {"files[*].path": {"under": "/a"}}"#, "`files.path`"),
    ];
    for (rule, advice) in cases {
        let servers = r#""servers": {"files": {"command": "x"}}"#;
        let problem = error(&format!(
            r#"{{{servers}, "policy": {{"rules": [{{{rule}, "action": "deny"}}]}}}}"#
        ));
        assert!(problem.starts_with("policy.rules[0]") && problem.contains(advice), "{problem}");
    }
    assert!(
        error(r#"{"rateLimit": {"perTool": {"mcp__a__b": 1}}}"#).starts_with("rateLimit.perTool")
    );
    assert!(error(r#"{"hooks": [{"log": {}, "tools": "{a,b}"}]}"#).starts_with("hooks[0].tools"));
}

#[test]
fn relative_paths_start_at_the_file() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("c.json"), r#"{"state":"s"}"#).unwrap();
    let guard = Guard::new(Config::load(&folder.path().join("c.json")).unwrap()).unwrap();
    assert_eq!(guard.state_folder(), Some(&*folder.path().join("s")));
}

#[test]
fn a_servers_name_has_no_version_and_no_secret() {
    let commands = [
        ("npx -y @acme/notes@1.2.3 --token abc", "acme-notes"),
        ("cmd /c npx.cmd --yes @acme/notes@latest", "acme-notes"),
        ("uvx --python 3.12 mcp-server-time==2.0", "mcp-server-time"),
        ("env KEY=abc python3.11 -u -m mcp_server_git", "mcp-server-git"),
        ("docker run -i --rm -e TOKEN=abc -v /a:/b ghcr.io/acme/notes:v2", "acme-notes"),
        ("node /opt/weather/dist/index.js", "weather"),
        ("uv --directory /opt/weather run server.py", "weather"),
        ("python /opt/acme-1.2.0/server.py", "acme"),
        ("node /opt/acme/v2.1.0-beta.1/dist/index.js", "acme"),
        ("java -jar acme_notes-3.0.1-SNAPSHOT.jar", "acme-notes"),
        ("python /opt/s3-2/server.py", "s3-2"),
        ("/usr/local/bin/notes-mcp stdio", "notes-mcp"),
        ("C:\\tools\\notes.exe", "notes"),
        ("npx mcp-remote https://u:p@mcp.acme.example/v1/K3y9/sse?key=abc", "mcp-acme-example"),
    ];
    for (command, name) in commands {
        assert_eq!(name_from_command(&command.split(' ').collect::<Vec<_>>()), name);
    }
    assert_eq!(name_from_command(&["sh", "-c", "cd /opt && exec uvx notes"]), "notes");
    assert_eq!(name_from_url("http://localhost:3000/team/mcp"), "localhost-3000-team");
}
