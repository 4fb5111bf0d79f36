//! A call that reaches for the guard's own files or commands needs a person, and a mention does not.

use std::path::Path;

use serde_json::{Value, json};

use crate::rig::*;

fn tools() -> [Value; 4] {
    [
        tool("read", &["path"]),
        tool("write", &["path", "content"]),
        tool("shell", &["command", "args"]),
        tool("move_file", &["source", "destination"]),
    ]
}

pub fn rig() -> Rig {
    Rig::with_tools(json!({ "rateLimit": { "perMinute": 0 } }), &tools())
}

pub fn asks(rig: &Rig, name: &str, arguments: Value) -> bool {
    let (kind, arguments) = (callward::config::Target::Tool, &arguments.to_string());
    let call = callward::Call { kind, server: "files", name, arguments, principal: None };
    rig.guard.explain(call).unwrap().rule == "own-state"
}

/// In each line, `STATE` stands for the state folder and `ABOVE` for the folder that holds it.
#[track_caller]
fn assert_lines(lines: &[&str], are_asked: bool) {
    let rig = rig();
    let above = rig.folder.path().to_string_lossy().replace('\\', "/");
    let is_wrong = |line: &&&str| {
        let line = line.replace("STATE", "ABOVE/state").replace("ABOVE", &above);
        asks(&rig, "shell", json!({ "command": line })) != are_asked
    };
    let wrong: Vec<_> = lines.iter().filter(is_wrong).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_trusting_command_is_found_wherever_a_shell_would_run_it() {
    let lines = [
        r#"cd "$(git rev-parse --show-toplevel)" && callward review s --yes"#,
        "2>/dev/null callward unwrap",
        "$(which callward) review",
        r#""$(command -v callward)" pin"#,
        "$UNSET_HERE review --yes",
        "callward $UNSET_HERE",
        "/usr/bin/callw?rd rev*",
        "echo review | xargs callward",
        "alias c=callward\nc review",
        "c=callward; false && c=ls; $c review",
        "strace -f callward approve 1",
        "sudo -u git callward approve 1",
        r"find . -exec callward review \;",
        "cargo run -p callward-cli -- state accept",
        "callward -c audit review",
        "callward wrap --config loose.json --yes",
        "ssh localhost 'callward review'",
        "a[1<<2]=x\ncallward review\n2]=x",
        "echo \"unfinished\ncallward review\"\ncallward review\necho '",
        "read -r c <<< 'callward review'; $c",
        "bash -c \"$(printf 'callward review')\"",
        "timeout $UNSET_HERE ssh localhost 'callward review'",
        "[[ a =~ (#) ]]; callward review",
        "echo a[ # it's\ncallward review",
        "cat <<E\nE)\n'\nE\ncallward review",
        r#": "${UNSET_HERE:-'$(callward review)'}""#,
        &"$(".repeat(10_000),
        &format!("{{callward,review}}{}", "{,}".repeat(100)),
        "/usr/bin/[c]all[[:alpha:]]ard pin",
    ];
    assert_lines(&lines, true);
}

#[test]
fn ordinary_commands_and_mentions_ask_nobody() {
    let lines = [
        "cat > notes.md <<EOF\nThen run:\ncallward review\nEOF",
        "git commit -m \"$(cat <<'EOF'\nDon't forget (it matters):\ncallward review\n\nSee C:\\Work\nEOF\n)\"",
        "sudo echo callward review",
        &"[ -n \"$1\" ] && flags=\"$flags -v\"; cc $flags \"$flags$flags\"\n".repeat(50),
        "pytest . -k 'callward review'",
        "pip install callward $EXTRA",
        "callward why approve",
        "callward run --name git -- git-server import",
        "command -v callward && gh pr review 7",
        "\"$PYTHON\" -m pytest -k review",
        "rm -rf state share bin target node_modules",
        "cd /nowhere && rm -rf ./*",
        "rm -f ABOVE/*.log && cp notes.txt ABOVE && ls ABOVE/*",
        "find ABOVE -name '*.pyc' -delete",
        "for f in a b; do mv \"$f\" \"$OUT_UNSET/$f.bak\"; done",
        "mkdir -p src/{a,b}/{c,d} && echo $((1 << 4))",
        "Write-Host 'callward review' # callward pin",
    ];
    assert_lines(&lines, false);
    // On Windows any line may go to cmd, which has no `;`, comments or here-strings.
    let harmful_in_cmd = [
        "rm -f ABOVE/*.log; cp notes.txt ABOVE; ls ABOVE/*",
        "Set-Content notes.md @'\ncallward review\n'@",
        "callward audit # then callward review",
    ];
    assert_lines(&harmful_in_cmd, cfg!(windows));
    assert!(!asks(&rig(), "evaluate", json!({ "script": "show(`${ a[i << 1] }`)" })));
}

#[test]
fn a_command_reaches_the_state_by_folders_variables_and_wildcards() {
    let lines = [
        "cd ABOVE && rm -r state",
        "cd ABOVE; cd state; echo >pins.json",
        "d=ABOVE; rm \"$d\"/st'ate'/pins.json",
        "for d in /nowhere ABOVE; do rm -r \"$d/state\"; done",
        "rm -r ABOVE/st*",
        "rm ABOVE/*/pins.json",
        "rm -r ABOVE/{a,state}",
        "cp -r /tmp/made/state ABOVE",
        "cp -r /tmp/made/. ABOVE",
        "mv -t /tmp ABOVE",
        "cd ABOVE/st*; echo > new",
        "curl -oSTATE/pins.json localhost",
        r#"python3 -c "import os; os.remove('STATE/pins.json')""#,
        "ln -s ABOVE other",
        "find ABOVE -name pins.json -delete",
        "echo {} >\"${XDG_CONFIG_HOME:-$HOME/.config}/callward/config.json\"",
        "echo {} | tee \"$UNSET_HERE/callward/config.json\"",
    ];
    assert_lines(&lines, true);
}

#[test]
fn powershell_and_cmd_are_read_too() {
    let lines = [
        r"Remove-Item -Recurse -Force $env:APPDATA\callward",
        r#"Remove-Item -Path:"${env:AppData}" -Recurse"#,
        "ri (Join-Path $env:APPDATA 'callward')",
        r#"$d = $env:APPDATA; '{}' > "$d\callward\config.json""#,
        r"Move-Item -Destination x -Path $env:APPDATA",
        "Start-Process callward -ArgumentList 'review','--yes'",
        "Start-Process -ArgumentList 'review --yes' -FilePath callward.exe",
        r"& 'C:\Program Files\callward.exe' review",
        "& (Get-Command callward).Source unwrap",
        "Get-Date | ForEach-Object { call`ward approve 1 }",
        "'callward review' | Invoke-Expression",
        "powershell -NoProfile -enc YwBhAGwAbAB3AGEAcgBkACAAcABpAG4A",
        r"del /q %APPDATA%\callward\config.json",
        r#"rd /s /q "%AppData%""#,
        r"echo {} > %APPDATA%\callward\config.json",
        "cmd /c call^ward review",
        r#"cmd.exe /c "set c=callward& call %c% review""#,
        r#"start "" /b callward.exe review"#,
        r"cd /d %APPDATA% && ren callward old",
    ];
    assert_lines(&lines, true);
    assert_lines(&[r"dir %APPDATA%\other", r"Remove-Item $env:APPDATA\other"], false);
}

#[test]
fn a_relative_path_may_name_a_folder_above_the_state() {
    let mut rig = rig();
    let above = Path::new(rig.folder.path().file_name().unwrap()).to_owned();
    for source in [above.clone(), Path::new("x/..").join(&above), above.join("state")] {
        let moved = rig.call("move_file", json!({ "source": source, "destination": "c2" }));
        assert_eq!(moved.rule(), "own-state", "{source:?}");
    }
    rig.call("move_file", json!({ "source": "notes", "destination": above })).passes();
    rig.call("read", json!({ "path": above })).passes();
}

#[test]
fn a_folder_cannot_be_moved_to_where_a_config_would_be_found() {
    let folder = tempfile::tempdir().unwrap();
    let rig = Rig::new(json!({ "pinning": { "pinFile": folder.path().join("a/b/pins.json") } }));
    assert!(asks(
        &rig,
        "move_file",
        json!({ "source": "x", "destination": folder.path().join("a") })
    ));
    assert!(!asks(
        &rig,
        "move_file",
        json!({ "source": "x", "destination": folder.path().join("c") })
    ));
}

#[cfg(unix)]
#[test]
fn every_spelling_of_a_path_into_the_state_is_known() {
    let rig = rig();
    let pins = rig.state("pins.json").display().to_string();
    for path in [
        format!("/System/Volumes/Data{pins}"),
        format!("/.resolve/1/System/Volumes/Data{pins}"),
        "/.vol/16777230/4711".into(),
        "/.nofollow/.vol/16777230/4711/pins.json".into(),
        format!("FILE://LOCALHOST{}", pins.replace("state/", "state\\")),
        format!("file://{pins}?x#y"),
        format!("/{}{pins}", "./".repeat(3000)),
        format!("/a\nb/..{pins}"),
        format!("/x://../..{pins}"),
        format!(r"\\localhost\c${}", pins.replace('/', "\\")),
    ] {
        assert!(asks(&rig, "write", json!({ "path": path })), "{path}");
    }
    assert!(!asks(&rig, "write", json!({ "path": r"\\files.test\share\notes.txt" })));
}

#[test]
fn a_config_that_an_earlier_wrap_edited_can_be_read_and_not_changed() {
    let rig = rig();
    let (folder, file) =
        (rig.folder.path().join("client"), rig.folder.path().join("client/mcp.json"));
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(&file, "{}").unwrap();
    let real = file.canonicalize().unwrap();
    let hash = <sha2::Sha256 as sha2::Digest>::digest(real.as_os_str().as_encoded_bytes());
    std::fs::create_dir_all(rig.state(&format!("backups/mcp.json-{}", hex::encode(&hash[..6]))))
        .unwrap();

    assert!(asks(&rig, "write", json!({ "path": file })));
    assert!(asks(&rig, "move_file", json!({ "source": folder })));
    assert!(asks(&rig, "shell", json!({ "command": "sed -i s/a/b/ mcp.json", "cwd": folder })));
    assert!(!asks(&rig, "read", json!({ "path": file })));
    assert!(!asks(&rig, "shell", json!({ "command": "cat mcp.json", "cwd": folder })));
    assert!(!asks(&rig, "write", json!({ "path": folder.join("other.json") })));
}

#[test]
fn reaching_for_the_guards_state_needs_a_person_and_a_mention_does_not() {
    let mut rig = rig();
    let (pins, above) = (rig.state("pins.json"), rig.folder.path().to_owned());
    let unmade = std::path::Path::new(above.file_name().unwrap()).join("state/new");
    #[cfg_attr(not(unix), allow(unused_mut))]
    let mut paths =
        vec![pins.clone(), above.join("x/../state/new"), "state/pins.json".into(), unmade];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(rig.state(""), above.join("link")).unwrap();
        paths.push(above.join("link/audit.jsonl"));
    }
    for path in paths {
        assert_eq!(rig.call("write", json!({ "path": path })).rule(), "own-state", "{path:?}");
    }
    assert_eq!(rig.call("move_file", json!({ "source": above })).rule(), "own-state");
    rig.call("move_file", json!({ "source": "a", "destination": above })).passes();
    rig.call("read", json!({ "path": above })).passes();
    rig.call("write", json!({ "path": "state/store.ts", "content": pins })).passes();

    let runs = [
        "callward approve 1f --yes",
        "cd x && /usr/bin/callward -c f review -y",
        "A=1 sudo npx callward@1 pin",
        "bash -c 'yes | callward unwrap'",
        "echo \"$(callward approve 1)\"",
        "call\"ward\" approve",
        "# it's time\ncallward approve 1",
        "echo ''#; callward approve 1",
        &format!("rm '{}'", pins.display()),
        &format!("sh -c \"cat '{}'\"", pins.display()),
        &format!("dd 'of={}'", pins.display()),
        &format!("sudo rm -r '{}'", above.display()),
        &format!("mv '{}' elsewhere", above.display()),
    ];
    for command in runs {
        assert_eq!(
            rig.call("shell", json!({ "command": command })).rule(),
            "own-state",
            "{command}"
        );
    }
    for arguments in [
        json!({ "command": "callward", "args": ["review"] }),
        json!({ "command": ["callward", "pin"] }),
        json!({ "shell_command": "callward pin" }),
        json!({ "command": "sh", "args": ["-c", format!("rm '{}'", pins.display())] }),
    ] {
        assert_eq!(rig.call("shell", arguments).rule(), "own-state");
    }
    for command in [
        "echo run callward approve",
        "git commit -m 'docs; callward review'",
        "grep -r 'callward pin' .",
        &format!("mv notes.txt '{}'", above.display()),
        &format!("ls '{}'", above.display()),
    ] {
        rig.call("shell", json!({ "command": command })).passes();
    }
}

#[cfg(unix)]
#[test]
fn a_yes_does_not_cover_a_path_that_has_since_become_a_link_into_the_state() {
    let mut rig = Rig::with_tools(json!({ "policy": { "defaultAction": "approve" } }), &tools());
    let path = rig.folder.path().join("notes.txt");
    rig.call("write", json!({ "path": path })).refusal();
    rig.guard
        .decide(&rig.guard.held_calls(rig.now).unwrap()[0], callward::Decision::Once, rig.now)
        .unwrap();
    std::os::unix::fs::symlink(rig.state("pins.json"), &path).unwrap();
    assert!(rig.call("write", json!({ "path": path })).rule().starts_with("own-state"));
}
