//! Generated passwords, written by real serialisers and shown as tools show files: next to none
//! leaks, the masked text still parses, and writing it back gives the same bytes.

use std::collections::BTreeMap;

use base64::prelude::*;
use fastrand::Rng;
use regex::Regex;
use serde_json::{Value, json};

use crate::rig::*;

const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
const WORDS: &str = "river horse battery maple anchor biscuit canyon dolphin ember falcon glacier \
    harbor igloo jungle kettle lantern meadow nutmeg orchid pebble quartz rhythm saddle thimble \
    umpire velvet walnut yonder zephyr crypt sphinx twelfth awkward gazebo oxygen pyjamas";

fn from(alphabet: &str, lengths: std::ops::RangeInclusive<usize>, random: &mut Rng) -> String {
    let alphabet = Vec::from_iter(alphabet.chars());
    (0..random.usize(lengths)).map(|_| alphabet[random.usize(..alphabet.len())]).collect()
}

fn words(separator: &str, random: &mut Rng) -> String {
    let all = Vec::from_iter(WORDS.split(' '));
    Vec::from_iter((0..random.usize(4..=6)).map(|_| all[random.usize(..all.len())])).join(separator)
}

type Generator = (&'static str, fn(&mut Rng) -> String);

const GENERATORS: [Generator; 10] = [
    ("letters and digits", |r| from(&format!("{LETTERS}0123456789"), 12..=24, r)),
    ("a few signs", |r| from(&format!("{LETTERS}0123456789!@#$%^&*"), 12..=24, r)),
    ("the whole keyboard", |r| from(&String::from_iter('!'..='~'), 12..=28, r)),
    ("small letters", |r| from(&LETTERS[..26], 12..=20, r)),
    ("words with hyphens", |r| words("-", r)),
    ("words with spaces", |r| words(" ", r)),
    ("Django's key", |r| from("abcdefghijklmnopqrstuvwxyz0123456789!@#$%^&*(-_=+)", 50..=50, r)),
    ("base64", |r| BASE64_STANDARD.encode(Vec::from_iter((0..r.usize(12..=32)).map(|_| r.u8(..))))),
    ("hexadecimal", |r| from("0123456789abcdef", 16..=64, r)),
    ("other scripts", |r| {
        let scripts = [
            "абвгдежзиклмнопрстуфхТШЯ0123",
            "αβγδεζηθικλμ",
            "天地玄黄宇宙洪荒日月",
            "äöüßéèabcdef12",
        ];
        from(scripts[r.usize(..scripts.len())], 10..=16, r)
    }),
];

/// `read` gives what stands in the values' places, or nothing if the text does not parse.
struct Syntax {
    file: &'static str,
    write: fn(&[String]) -> String,
    read: fn(&str) -> Option<Vec<String>>,
}

fn accounts(values: &[String]) -> Value {
    let account = |(n, value)| (format!("db{n}"), json!({ "user": "ann", "password": value }));
    Value::Object(values.iter().enumerate().map(account).collect())
}

fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn passwords(accounts: Value) -> Option<Vec<String>> {
    Some(accounts.as_object()?.values().map(|account| as_text(&account["password"])).collect())
}

fn write_table(values: &[String], delimiter: u8) -> String {
    let mut table = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
    table.write_record(["id", "user", "password", "note"]).unwrap();
    for value in values {
        table.write_record(["7", "ann", value, "on call"]).unwrap();
    }
    String::from_utf8(table.into_inner().unwrap()).unwrap()
}

fn read_table(text: &str, delimiter: u8) -> Option<Vec<String>> {
    let table = csv::ReaderBuilder::new().delimiter(delimiter).from_reader(text.as_bytes());
    table.into_records().map(|row| Some(row.ok()?[2].to_owned())).collect()
}

const SYNTAXES: [Syntax; 12] = [
    Syntax {
        file: "a.json",
        write: |values| format!("{:#}", accounts(values)),
        read: |text| passwords(serde_json::from_str(text).ok()?),
    },
    Syntax {
        file: "nested.json",
        write: |values| json!({ "body": accounts(values).to_string() }).to_string(),
        read: |text| {
            let outer: Value = serde_json::from_str(text).ok()?;
            passwords(serde_json::from_str(outer["body"].as_str()?).ok()?)
        },
    },
    Syntax {
        file: "settings.json",
        write: |values| {
            let setting = |value| json!({ "value": value, "kind": "plain", "name": "DB_PASSWORD" });
            format!("{:#}", Value::from_iter(values.iter().map(setting)))
        },
        read: |text| {
            let settings: Vec<Value> = serde_json::from_str(text).ok()?;
            settings
                .iter()
                .map(|one| (one["kind"] == "plain").then(|| as_text(&one["value"])))
                .collect()
        },
    },
    Syntax {
        file: "a.yaml",
        write: |values| serde_yaml_ng::to_string(&accounts(values)).unwrap(),
        read: |text| passwords(serde_yaml_ng::from_str(text).ok()?),
    },
    Syntax {
        file: "kubernetes.yaml",
        write: |values| {
            let data = BTreeMap::from_iter(
                values.iter().enumerate().map(|(n, value)| (format!("db{n}"), value)),
            );
            serde_yaml_ng::to_string(&json!({ "stringData": data, "kind": "Secret" })).unwrap()
        },
        read: |text| {
            let secret: Value = serde_yaml_ng::from_str(text).ok()?;
            Some(secret["stringData"].as_object()?.values().map(as_text).collect())
        },
    },
    Syntax {
        file: "a.toml",
        write: |values| toml::to_string(&accounts(values)).unwrap(),
        read: |text| passwords(toml::from_str(text).ok()?),
    },
    Syntax {
        file: "a.sh",
        write: |values| {
            let line = |value: &String| {
                format!("export DB_PASSWORD={}\n", shlex::try_quote(value).unwrap())
            };
            values.iter().map(line).collect()
        },
        read: |text| {
            let words = shlex::split(text)?;
            Some(
                words
                    .iter()
                    .filter_map(|word| Some(word.strip_prefix("DB_PASSWORD=")?.into()))
                    .collect(),
            )
        },
    },
    Syntax {
        file: "a.xml",
        write: |values| {
            let mut writer = quick_xml::Writer::new_with_indent(Vec::new(), b' ', 2);
            for value in values {
                let text = quick_xml::events::BytesText::new(value);
                writer.create_element("password").write_text_content(text).unwrap();
            }
            String::from_utf8(writer.into_inner()).unwrap()
        },
        read: |text| {
            let (mut reader, mut values) = (quick_xml::Reader::from_str(text), Vec::new());
            loop {
                match reader.read_event().ok()? {
                    quick_xml::events::Event::Start(tag) => {
                        values.push(reader.read_text(tag.name()).ok()?.into())
                    }
                    quick_xml::events::Event::Eof => return Some(values),
                    _ => {}
                }
            }
        },
    },
    Syntax {
        file: "a.csv",
        write: |values| write_table(values, b','),
        read: |text| read_table(text, b','),
    },
    Syntax {
        file: "a.tsv",
        write: |values| write_table(values, b'\t'),
        read: |text| read_table(text, b'\t'),
    },
    Syntax {
        file: "dump.sql",
        write: |values| {
            let database = rusqlite::Connection::open_in_memory().unwrap();
            let row = |value| {
                let quoted: String =
                    database.query_row("SELECT quote(?)", [value], |row| row.get(0)).unwrap();
                format!("INSERT INTO users VALUES(7,'ann',{quoted});\n")
            };
            let rows: String = values.iter().map(row).collect();
            format!("CREATE TABLE users(id INTEGER, name TEXT, password TEXT);\n{rows}")
        },
        read: |text| {
            let database = rusqlite::Connection::open_in_memory().unwrap();
            database.execute_batch(text).ok()?;
            let mut query = database.prepare("SELECT password FROM users").ok()?;
            query.query_map([], |row| row.get(0)).ok()?.map(Result::ok).collect()
        },
    },
    Syntax {
        file: "urls.log",
        write: |values| {
            let line = |value: &String| {
                let pairs = [("user", "ann"), ("password", value), ("page", "2")];
                format!("{}\n", url::Url::parse_with_params("https://example.org/", pairs).unwrap())
            };
            values.iter().map(line).collect()
        },
        read: |text| {
            let password = |line| Some(url::Url::parse(line).ok()?.query_pairs().nth(1)?.1.into());
            text.lines().map(password).collect()
        },
    },
];

fn prefixed(text: &str, prefix: fn(usize) -> String) -> String {
    text.split_inclusive('\n').enumerate().map(|(n, line)| prefix(n + 1) + line).collect()
}

/// A name, how a tool shows a file, and a pattern for what that adds.
type View = (&'static str, fn(&str) -> String, &'static str);

const VIEWS: [View; 6] = [
    ("as it is", |text| text.into(), "\u{1}"),
    ("cat -n", |text| prefixed(text, |n| format!("{n:6}\t")), r"(?m)^ *\d+\t"),
    ("grep -n", |text| prefixed(text, |n| format!("conf/db.x:{n}:")), r"(?m)^conf/db\.x:\d+:"),
    (
        "diff",
        |text| format!("@@ -0,0 +1,9 @@\n{}", prefixed(text, |_| "+".into())),
        r"(?m)^@@ -.*\n|^\+",
    ),
    (
        "grep --color",
        |text| {
            let coloured = |text: String, word| {
                text.replace(word, &format!("\x1b[01;31m\x1b[K{word}\x1b[m\x1b[K"))
            };
            ["password", "PASSWORD", "Secret"].into_iter().fold(text.into(), coloured)
        },
        "\x1b\\[[0-9;]*[mK]",
    ),
    (
        "UTF-16",
        |text| {
            let units = "\u{feff}".encode_utf16().chain(text.encode_utf16());
            String::from_utf8_lossy(&Vec::from_iter(units.flat_map(u16::to_le_bytes))).into()
        },
        "^\u{fffd}\u{fffd}|\0",
    ),
];

#[test]
fn generated_passwords_are_masked_in_every_syntax_and_view() {
    const VALUES_PER_FILE: usize = 10;
    let rounds = std::env::var("CALLWARD_ROUNDS").map_or(2, |rounds| rounds.parse().unwrap());
    let tools = [tool("read_file", &["path"]), tool("write_file", &["path", "content"])];
    let config = json!({ "state": "memory", "rateLimit": { "perMinute": 0 }, "injection": { "action": "off" } });
    let placeholder = Regex::new(r#"(\["|\[)REDACTED:[a-z-]+:\w{16}"?\]"#).unwrap();
    let views = VIEWS.map(|(name, show, added)| (name, show, Regex::new(added).unwrap()));
    let (mut random, mut all_leaks, mut all) = (Rng::with_seed(17), Vec::new(), 0);
    for (generator, generate) in GENERATORS {
        for syntax in &SYNTAXES {
            let (mut rig, mut leaks, mut count) =
                (Rig::with_tools(config.clone(), &tools), Vec::new(), 0);
            for (round, (view, show, added)) in
                (0..rounds).flat_map(|round| views.iter().map(move |view| (round, view)))
            {
                let values = Vec::from_iter((0..VALUES_PER_FILE).map(|_| generate(&mut random)));
                let text = show(&(syntax.write)(&values));
                // Every other round, the name does not tell the syntax.
                let path = format!(
                    "/{round}/{view}/{}",
                    if round % 2 == 0 { syntax.file } else { "output" }
                );
                let masked =
                    rig.fetch("read_file", json!({ "path": path }), text_result(&text)).text();
                let case = format!("{generator}, {}, {view}", syntax.file);

                let left = (syntax.read)(&added.replace_all(&masked, ""));
                let left = left.unwrap_or_else(|| panic!("{case} does not parse:\n{masked}"));
                assert_eq!(left.len(), values.len(), "{case}:\n{masked}");
                let shown = left.iter().map(|value| placeholder.replace_all(value, ""));
                leaks.extend(
                    shown
                        .filter(|shown| shown.chars().count() >= 7)
                        .map(|shown| format!("{case}: {shown}")),
                );
                count += values.len();

                let written = rig.call("write_file", json!({ "path": path, "content": masked }));
                assert_eq!(written.to_server.len(), 1, "{case}: {written:?}\n{masked}");
                let sent: Value = serde_json::from_str(&written.to_server[0]).unwrap();
                assert_eq!(sent["params"]["arguments"]["content"], text, "{case}");
            }
            assert!(leaks.len() * 100 <= count, "{leaks:#?}");
            all_leaks.append(&mut leaks);
            all += count;
        }
    }
    println!("{} of {all} leaked: {all_leaks:#?}", all_leaks.len());
    assert!(all_leaks.len() * 1000 <= all);
}
