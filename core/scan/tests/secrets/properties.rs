//! Seeded tests over text glued together from secrets and the syntax around them.

use std::ops::Range;

use fastrand::Rng;

use super::*;

const GLUE: &[&str] = &[
    " ",
    "\n",
    "\r\n",
    "\\n",
    "\\",
    "\\\"",
    "\"",
    "'",
    "`",
    "=",
    ": ",
    ":",
    ",",
    ";",
    "&",
    "/",
    "-",
    "_",
    ".",
    "+",
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    "<",
    ">",
    "@",
    "é",
    "密码",
    "🔑",
    "%3D",
    "%22",
    "%20",
    "\\u0022",
    "\\u003d",
    "password",
    "PASSWORD=",
    "api_key",
    "token",
    "Bearer ",
    "Cookie: sid=",
    "://",
    "curl -u ",
    "mysql -p",
    "identified by '",
    "value",
    "hunter22",
    "4111 1111 1111 1111",
    "a@b.org",
    "1.2.3.4",
    "::",
    "-----BEGIN PRIVATE KEY-----",
    "-----END PRIVATE KEY-----",
    "PuTTY-User-Key-",
    "Private-Lines:",
    "cGFzc3dvcmQ9aHVudGVyMjIgYW5kIG1vcmU",
    "[REDACTED:jwt:0123456789abcdef]",
    "        ",
    "word",
];

fn examples(seed: u64) -> Vec<String> {
    let packs = RulePack::built_in().unwrap();
    packs.iter().flat_map(|pack| pack.examples(seed).unwrap()).map(|(_, text)| text).collect()
}

fn glue(random: &mut Rng, most: usize) -> String {
    (0..random.usize(..=most)).map(|_| GLUE[random.usize(..GLUE.len())]).collect()
}

fn spans(scanner: &SecretScanner, text: &str) -> Vec<Range<usize>> {
    findings(scanner, text, None).iter().map(|finding| finding.start..finding.end).collect()
}

fn masked(scanner: &SecretScanner, text: &str) -> String {
    let mut masked = text.to_owned();
    for span in spans(scanner, text).into_iter().rev() {
        masked.replace_range(span, "[REDACTED:rule:0123456789abcdef]");
    }
    masked
}

/// Loaded as a user's, the built-in packs go the plain way: aho-corasick finds their keywords,
/// and the regex crate searches the whole text.
#[test]
fn the_fast_path_loses_nothing_that_plain_regexes_find() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/rules/secrets");
    let packs: Vec<_> =
        std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    let (fast, plain) = (scanner(), configured(json!({"rulePacks": packs})).unwrap());
    let mut found = 0;
    for seed in 0..4 {
        let (mut random, mut examples) = (Rng::with_seed(seed), examples(seed));
        random.shuffle(&mut examples);
        // Short texts and long ones, so that secrets lie across every kind of block boundary.
        for group in examples.chunks([1, 3, 40, 100][seed as usize]) {
            let mut text = String::new();
            for example in group {
                let cut = if random.u8(..8) == 0 { random.usize(..4) } else { 0 };
                text.extend([&glue(&mut random, 3), &example[..example.len() - cut]]);
                text.push_str(GLUE[random.usize(..20)]);
            }
            let covered = spans(&fast, &text);
            for span in spans(&plain, &text) {
                let is_covered =
                    covered.iter().any(|fast| fast.start <= span.start && span.end <= fast.end);
                assert!(is_covered, "seed {seed} lost {:?}", &text[span]);
                found += 1;
            }
        }
    }
    assert!(found > 1000, "{found}");
}

#[test]
fn a_secret_is_found_at_every_offset() {
    let scanner = scanner();
    for case in
        ["«ghp_{alnum:36}»", "pwd=«Tr0ub4dor»;", "«4111 1111 1111 1111»", "datadog: «{hex:32}»"]
    {
        let case = fill(case);
        for offset in (0..140).chain(2000..2120) {
            let expected = format!("{}{case}", "\n".repeat(offset));
            assert_eq!(marked(&scanner, &expected.replace(['«', '»'], ""), None), expected);
        }
    }
}

#[test]
fn findings_are_ordered_and_masked_json_stays_valid() {
    let all = ["email", "phone", "iban", "us-ssn", "ipv4", "ipv6"];
    let scanner = configured(json!({"enableOptIn": all})).unwrap();
    let (mut random, examples) = (Rng::with_seed(1), examples(1));
    let rounds = std::env::var("CALLWARD_ROUNDS").map_or(3000, |rounds| rounds.parse().unwrap());
    for _ in 0..rounds {
        let mut string = || {
            let example =
                if random.u8(..4) == 0 { &examples[random.usize(..examples.len())] } else { "" };
            [&glue(&mut random, 6), example, &glue(&mut random, 6)].concat()
        };
        let text = string();
        let mut end = 0;
        for finding in findings(&scanner, &text, Some(&string())) {
            assert!(end <= finding.start && finding.start < finding.end, "{text:?}");
            assert!(text.get(finding.start..finding.end).is_some(), "{text:?}");
            end = finding.end;
        }
        let document =
            json!({string(): text, "password": string(), "list": [string(), 1, string()]});
        for document in [
            document.to_string(),
            format!("{document:#}"),
            json!([document.to_string()]).to_string(),
        ] {
            let after = masked(&scanner, &document);
            assert!(serde_json::from_str::<Value>(&after).is_ok(), "\n{document}\n{after}");
        }
    }
}
