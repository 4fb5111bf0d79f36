use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};

use super::*;

#[test]
fn base64_with_a_secret_inside_is_masked_whole() {
    let encode = |text: &str| BASE64_STANDARD.encode(fill(text));
    let env =
        encode("REGION=eu-west-1\nLOG=debug\nOWNER=the platform team\nDB_PASSWORD={alnum:20}\n");
    check(
        &scanner(),
        &[
            &format!("data: «{}»", encode("ghp_{alnum:36}")),
            &format!("data: «{}»", encode(&encode("ghp_{alnum:36}"))),
            &format!("«{}»", BASE64_URL_SAFE_NO_PAD.encode(fill("a?>~ password={alnum:20} ???"))),
            &format!("«{}\n{}»\nnext: 1", &env[..76], &env[76..]),
            &format!("data: {}", encode("nothing in this sentence is a secret at all")),
            "data:image/png;base64,iVBORw0KGgo{base64:20000}",
        ],
    );
}

#[test]
fn in_long_base64_only_the_secrets_characters_are_masked() {
    let token = fill("ghp_{alnum:38}");
    let filler = "Lorem ipsum dolor sit 1 ".repeat(300);
    let [filler, token] = [&filler, &token].map(|text| BASE64_STANDARD.encode(text));
    check(&scanner(), &[&format!("{filler}«{token}»{}", BASE64_STANDARD.encode(" end"))]);
}

#[test]
fn escapes_hide_nothing() {
    check(
        &scanner(),
        &[
            "next=%2Flogin%3Fapi_key%3D«{alnum:24}»%26page%3D2",
            "to=postgres%3A%2F%2Fapp%3A«s3cr3t»%40db",
            "q=%257B%2522password%2522%253A%2522«hunter2»%2522%257D",
            "Bearer%20«ghp_{alnum:36}»",
            r#"{"url":"https://example.org/?a\u003d1\u0026token\u003d«{alnum:24}»"}"#,
            r#"{"text":"«\u0067hp_{alnum:36}»"}"#,
            r#"{"secret":"«{alnum:12}\/{alnum:12}»"}"#,
            r#"{"dsn":"mysql:\/\/app:«s3cr3t»@db\/shop"}"#,
            "\u{1b}[1;31m«ghp_{alnum:36}»\u{1b}[0m",
        ],
    );
}
