//! A planted secret never comes out, masked JSON stays JSON, and a write gets the file back.

use std::sync::LazyLock;
use std::time::SystemTime;

use base64::prelude::*;
use callward::scan::secret::SecretScanner;
use callward::{Body, Config, Guard, Session, SessionOptions, Side};
use serde_json::{Value, json};

use crate::{Dice, assert_spans_fit, generated, token};

const WORDS: &str = " ¦\n¦\r\n¦\\n¦\\¦\\\"¦\"¦'¦`¦=¦: ¦,¦;¦&¦/¦-¦.¦(¦)¦[¦]¦{¦}¦<¦>¦@¦é¦密码¦🔑¦%3D¦%22¦\\u0022¦\\u003d¦password¦\nPASSWORD=¦api_key¦token¦Bearer ¦Authorization: Basic ¦Cookie: sid=¦://¦curl -u ¦mysql -p¦identified by '¦value¦hunter22¦card ¦4111111111111111¦4111 1111 1111 1111¦a@b.org¦1.2.3.4¦::¦-----BEGIN PRIVATE KEY-----¦-----END PRIVATE KEY-----¦PuTTY-User-Key-¦Private-Lines:¦cGFzc3dvcmQ9aHVudGVyMjIgYW5kIG1vcmU¦$2b$12$¦mnemonic¦[REDACTED:¦REDACTED¦sk-¦AKIA¦eyJ¦q7Lm2Xv9Tb4Kd8Wz";

static SCANNER: LazyLock<SecretScanner> = LazyLock::new(|| {
    let all = json!({ "enableOptIn": ["email", "phone", "iban", "us-ssn", "ipv4", "ipv6"] });
    SecretScanner::new(&serde_json::from_value(all).unwrap()).unwrap()
});

pub fn check(dice: &mut Dice) {
    if dice.one_in(3) { through_a_session(dice) } else { in_any_text(dice) }
}

fn in_any_text(dice: &mut Dice) {
    let (key, before, token) = (dice.text(WORDS, 3), dice.text(WORDS, 120), token());
    let text = format!("{before} {token} {}", dice.text(WORDS, 120));
    let mut findings = Vec::new();
    SCANNER.scan(&text, Some(&key), &mut findings);
    assert_spans_fit(&text, &findings);
    assert!(findings.windows(2).all(|pair| pair[0].end <= pair[1].start), "{text:?}");
    let start = before.len() + 1;
    assert!(
        findings.iter().any(|found| found.start <= start && start + token.len() <= found.end),
        "{text:?}"
    );
}

fn through_a_session(dice: &mut Dice) {
    let (head, tail) = (generated(9), generated(11));
    let signs = String::from_iter(
        (0..dice.below(4)).map(|_| dice.pick(&["\\", "\\", "\\n", "\\t", "#", "!", "^", "7"])),
    );
    let password = format!("{head}{signs}{tail}");
    let (planted, secret) = match dice.below(6) {
        0 => (json!({ "password": password }), tail),
        1 => (json!(format!("A=1\nDB_PASSWORD={password}\nB=2")), tail),
        2 => (json!({ "name": "DB_PASSWORD", "value": password }), tail),
        3 => (json!({ "card": 5_555_555_555_554_444_u64 }), "5555555555554444".into()),
        4 => (json!({ "password": 90_417_263_558_u64 }), "90417263558".into()),
        _ => (json!(token()), token()),
    };
    // A fuzzer learns the secret from comparisons. Without its name, a short one is only a number.
    let [key, before, after] =
        [4, 30, 30].map(|words| dice.text(WORDS, words).replace(&secret, " "));
    let mut document = json!([{ key: before }, planted, 1, after]);
    let layers = dice.below(3);
    for _ in 0..layers {
        document = json!({ "body": document.to_string() });
    }
    let text = if dice.one_in(2) { format!("{document:#}") } else { document.to_string() };

    let mut files = Files::new();
    let in_structure =
        files.read(json!({ "content": [], "structuredContent": { "all": document } }));
    assert!(!in_structure.to_string().contains(&secret), "{in_structure}");

    let mut files = Files::new();
    let is_blob = dice.one_in(4);
    let wide = |text: &str| {
        Vec::from_iter(
            "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes),
        )
    };
    let file = if is_blob { BASE64_STANDARD.encode(wide(&text)) } else { text.clone() };
    let member = if is_blob { "blob" } else { "text" };
    let read =
        files.read(json!({ "content": [{ "type": "resource", "resource": { member: file } }] }));
    let read = read["content"][0]["resource"][member].as_str().unwrap();
    let masked = match is_blob {
        true => {
            let bytes = BASE64_STANDARD.decode(read).unwrap();
            String::from_utf16(&Vec::from_iter(
                bytes.as_chunks().0.iter().skip(1).copied().map(u16::from_le_bytes),
            ))
            .unwrap()
        }
        false => read.to_owned(),
    };
    assert!(!masked.contains(&secret), "\n{text}\n{masked}");
    let parse = |text: &str| {
        serde_json::from_str::<Value>(text)
            .unwrap_or_else(|error| panic!("{error}\n{document}\n{masked}"))
    };
    (0..layers).fold(parse(&masked), |outer, _| parse(outer["body"].as_str().unwrap()));
    let written = files.call("write", json!({ "path": "/a", "content": read }));
    // As the manual says, `[REDACTED:` directly before a secret reads as a garbled placeholder.
    if masked.contains("[REDACTED:[REDACTED:") && written["result"]["isError"] == true {
        return;
    }
    assert_eq!(written["params"]["arguments"]["content"], file, "\n{text}\n{masked}\n{written}");
}

struct Files(Session);

impl Files {
    fn new() -> Self {
        let config =
            Config::parse("fuzz", r#"{"state": "memory", "injection": {"action": "off"}}"#);
        let mut files = Self(
            Guard::new(config.unwrap()).unwrap().session(SessionOptions::named("files")).unwrap(),
        );
        let schema = json!({ "properties": { "path": {}, "content": {} } });
        let tools = ["read", "write"].map(|name| json!({ "name": name, "inputSchema": schema, "annotations": { "openWorldHint": false } }));
        files.send(Side::Client, json!({ "method": "tools/list" }));
        files.send(Side::Server, json!({ "result": { "tools": tools } }));
        files
    }

    fn send(&mut self, from: Side, mut message: Value) -> Value {
        (message["jsonrpc"], message["id"]) = (json!("2.0"), json!(1));
        let mut step = self.0.inspect(from, message.to_string().as_bytes(), SystemTime::UNIX_EPOCH);
        match step.send.remove(0).body {
            Body::Original => message,
            Body::Text(text) => serde_json::from_str(&text).unwrap(),
        }
    }

    fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.send(
            Side::Client,
            json!({ "method": "tools/call", "params": { "name": name, "arguments": arguments } }),
        )
    }

    fn read(&mut self, result: Value) -> Value {
        self.call("read", json!({ "path": "/a" }));
        self.send(Side::Server, json!({ "result": result }))["result"].take()
    }
}
