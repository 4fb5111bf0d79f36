//! Compares our reading of generated command lines with what bash really runs.

use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use fastrand::Rng;
use serde_json::json;

use crate::own_state::{asks, rig};

/// Ways to run the line `@`, or to only mention it. `'@'` stands for it in quotes, and `END` for a
/// word that is in no inner line.
const AROUND: [&str; 52] = [
    "true && @",
    "false || @",
    "cd \"$(echo .)\" && @",
    "echo \"it's\" ; @",
    "echo '\"' '#' a#b \\' ; @",
    "# it's a comment\n@",
    "echo ${UNSET_HERE:-\"}\"} $((1 << 2)) ; @",
    "(( 1 << 2 ))\n@",
    "( @\n)",
    "{ @\n} 2>/dev/null",
    "{ @\n} | cat",
    "{ @\n} & wait",
    "if true; then @\nfi",
    "for i in 1; do @\ndone",
    "while true; do @\nbreak; done",
    "case a in b) ;; (a|c) @\n;; esac",
    "echo \"$(case a in a) @\n;; esac)\"",
    "END() { @\n}; END",
    "function END { @\n}; END",
    "echo $( @\n)",
    "echo \"a $( @\n) b\"",
    "END=$( @\n)",
    "END=(a $( @\n))",
    ": ${UNSET_HERE:-$( @\n)}",
    "cat <( @\ntrue )",
    "[[ -z $( @\n) ]]",
    "cat <<END\nit's $( @\n)\nEND",
    "cat <<END; true\nit's \"\nEND\n@",
    "cat <<-END <<ENDEND\n\t(\n\tEND\n'\nENDEND\n@",
    "bash <<'END'\n@\nEND",
    "cat <<'END' | bash\n@\nEND",
    "bash -c '@'",
    "env A=1 bash -ec '@'",
    "eval '@'",
    "trap '@' EXIT",
    "bash <<< '@'",
    "printf %s '@' | bash",
    "END='@'; eval \"$END\"",
    "echo '@'",
    "echo a '@' >/dev/null",
    ": '@'",
    "END='@'",
    "grep -c '@' /dev/null",
    "cat <<< '@'",
    "cat <<'END'\n@\nEND",
    "cat <<\\END | cat\n@\nEND",
    "cat <<END\"_\"\n@\nEND_",
    "echo \"$(cat <<'END'\n@\nEND\n)\"",
    "printf %s '@' | cat",
    "case '@' in a) ;; esac",
    "for END in '@'; do :; done",
    "test -n '@'",
];

/// Ways to run the words `P S`, or to only mention them.
const SIMPLE: [&str; 24] = [
    "P S",
    "P S --yes",
    "P\t\\\n S",
    "A=1 B='x y' P S",
    "2>/dev/null P S",
    "</dev/null P >&2 S",
    "P &>/dev/null S",
    "! P S",
    "time P S",
    "command P S",
    "env -u A P S",
    "nice -n 1 P S",
    "P --config pin S",
    "{P,S}",
    "w=(P S); \"${w[@]}\"",
    "export v=P; $v S",
    "echo `P S`",
    "echo | xargs P S",
    "echo P S",
    "echo a\\; P S",
    "true # ; P S",
    "echo a \\\n P S",
    "echo >/dev/null P S",
    "command echo P S",
];

/// `word` with some of its letters quoted or escaped.
fn spell(word: &str, random: &mut Rng) -> String {
    let letter = |letter: char| match random.u8(..24) {
        0 => format!("'{letter}'"),
        1 => format!("\"{letter}\""),
        2 => format!("\\{letter}"),
        3 => format!("$'\\x{:x}'", letter as u8),
        4 => format!("$'\\{:o}'", letter as u8),
        5 => format!("{letter}''"),
        _ => letter.into(),
    };
    word.chars().map(letter).collect()
}

fn line(random: &mut Rng) -> String {
    let subcommand = random.choice(["review", "unwrap", "approve", "audit"]).unwrap();
    let program = if random.u8(..8) == 0 { "true" } else { "callward" };
    let mut line = random.choice(SIMPLE).unwrap().to_owned();
    line = line.replace('P', &spell(program, random)).replace('S', &spell(subcommand, random));
    for depth in 0..random.u8(..4) {
        let around = random.choice(AROUND).unwrap().replace("END", &format!("END{depth}"));
        line = if around.contains("'@'") {
            around.replace("'@'", &format!("'{}'", line.replace('\'', r"'\''")))
        } else {
            around.replace('@', &line)
        };
    }
    line
}

#[test]
fn a_person_is_asked_exactly_when_bash_would_run_a_trusting_command() {
    let (rig, folder) = (rig(), tempfile::tempdir().unwrap());
    let (program, log) = (folder.path().join("callward"), folder.path().join("log"));
    std::fs::write(&program, "#!/bin/sh\n[ $1 = --config ] && shift 2\necho $1 >>\"$LOG\"\n")
        .unwrap();
    std::fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (mut random, cases) = (Rng::with_seed(number("SEED", 1)), number("CASES", 500));
    let (mut ran, mut wrong) = (0, Vec::new());
    for _ in 0..cases {
        let line = line(&mut random);
        std::fs::write(&log, "").unwrap();
        let mut bash = Command::new("bash");
        bash.args(["-c", &line]).current_dir(folder.path()).stdin(Stdio::null()).env_clear();
        bash.env("PATH", format!("{}:/usr/bin:/bin", folder.path().display())).env("LOG", &log);
        let errors = String::from_utf8(bash.output().unwrap().stderr).unwrap();
        let has_run = std::fs::read_to_string(&log).unwrap().lines().any(|word| word != "audit");
        ran += u64::from(has_run);
        // macOS has bash 3, which rejects some of these.
        if asks(&rig, "shell", json!({ "command": line })) != has_run
            && (has_run || !errors.contains("syntax error"))
        {
            wrong.push(format!("bash ran it: {has_run}\n{line}\n{errors}"));
        }
    }
    wrong.sort_by_key(String::len);
    assert!(
        wrong.is_empty(),
        "{} of {cases}:\n{}",
        wrong.len(),
        wrong[..wrong.len().min(8)].join("\n")
    );
    assert!((cases / 5..cases * 4 / 5).contains(&ran), "{ran}");
}

#[test]
fn no_jumble_of_shell_syntax_panics_or_hangs() {
    let pieces = [
        "$",
        "(",
        ")",
        "{",
        "}",
        "[",
        "]",
        "'",
        "\"",
        "`",
        "\\",
        "<",
        ">",
        "<<",
        "&",
        "|",
        ";",
        ";;",
        "\n",
        " ",
        "\t",
        "\r",
        "#",
        "=",
        ",",
        "%",
        "!",
        "^",
        "@",
        "é",
        "“",
        "\0",
        "\u{2}",
        "a",
        "a=(",
        "case ",
        " in ",
        "for ",
        "esac",
        "eval ",
        "cd ",
        "mv ",
        "$env:",
        "C:\\",
        "*",
        "-",
        "2",
        "/",
        "file:",
        "cmd /c ",
        "function ",
    ];
    let (rig, mut random) = (rig(), Rng::with_seed(2));
    for _ in 0..5000 {
        let line: String =
            (0..random.usize(1..24)).map(|_| random.choice(pieces).unwrap()).collect();
        assert!(
            asks(&rig, "shell", json!({ "command": format!("callward pin\n{line}") })),
            "{line:?}"
        );
    }
}
