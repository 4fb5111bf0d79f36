//! Inputs shared by the benchmarks. The same size gives the same text on every machine.

use callward::Error;
use callward::scan::secret::RulePack;
use fastrand::Rng;

const WORDS: &str = "account address archive batch branch buffer build cache change client column \
    commit config cursor customer deploy draft entry event field filter folder header index \
    invoice issue key label limit message metric module order owner package page parser payload \
    project query queue record region release report request result review schema session status \
    stream table task ticket token update user value version window worker";

/// `size` bytes of prose, Markdown, code, logs and JSON, with no secret in them.
pub fn ordinary_text(size: usize) -> String {
    let words: Vec<_> = WORDS.split(' ').collect();
    lines(size, |random| {
        let [a, b, c] = [(); 3].map(|()| words[random.usize(..words.len())]);
        let (number, hash) = (random.u32(..10_000), random.u128(..));
        match random.u8(..16) {
            0..=2 => format!("The {a} is rebuilt whenever a {b} changes, so the {c} stays valid."),
            3..=5 => format!("We compared each {a} with its {b} — {number} had an outdated {c}."),
            6..=7 => format!("- [{a} {b}](https://docs.example.com/{c}/{number}) by Zoë"),
            8..=10 => format!("def load_{a}({b}: str) -> int:\n    return len({b}.split(\"{c}\"))"),
            11..=12 => format!("2026-03-14T09:26:53Z INFO {a}.{b} finished {c}={number}"),
            13..=14 => format!(r#"{{"id": {number}, "{a}": "{b}", "tags": ["{c}"], "ok": true}}"#),
            _ => format!("checksum = \"{hash:032x}\""),
        }
    })
}

/// `size` bytes with a fake credential on every line, in every built-in format.
pub fn all_secrets(size: usize) -> Result<String, Error> {
    let (packs, mut text) = (RulePack::built_in()?, String::new());
    while text.len() < size {
        for pack in &packs {
            for (_, example) in pack.examples(text.len() as u64)? {
                text.extend([&example, "\n"]);
            }
        }
    }
    Ok(cut(text, size))
}

/// `size` bytes of `NAME=value` lines, each a secret that only its name gives away.
pub fn all_assignments(size: usize) -> String {
    let names = ["DB_PASSWORD=", "api_key: ", "Authorization: Bearer ", "client_secret = "];
    lines(size, |random| {
        let value: String = (0..24).map(|_| random.alphanumeric()).collect();
        format!("{}{value}", names[random.usize(..names.len())])
    })
}

/// `size` bytes in which every line starts like a secret and is none.
pub fn all_near_misses(size: usize) -> String {
    let lines_that_miss = [
        "api_key = settings.api_key",
        "password: ${DB_PASSWORD}",
        "\"token\": \"<your-token>\",",
        "ghp_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx",
        "AKIAIOSFODNN7EXAMPLE sk-too-short-to-be-a-key",
        "postgres://user:password@localhost/db",
        "-----BEGIN PRIVATE KEY-----",
        "4111 1111 1111 1112",
        "Authorization: Bearer $ACCESS_TOKEN",
        "eyJhbGciOiJIUzI1NiJ9 has no payload",
    ];
    lines(size, |random| lines_that_miss[random.usize(..lines_that_miss.len())].into())
}

fn lines(size: usize, mut line: impl FnMut(&mut Rng) -> String) -> String {
    let (mut random, mut text) = (Rng::with_seed(size as u64), String::new());
    while text.len() < size {
        text.extend([&line(&mut random), "\n"]);
    }
    cut(text, size)
}

fn cut(mut text: String, size: usize) -> String {
    while text.len() > size {
        text.pop();
    }
    text
}
