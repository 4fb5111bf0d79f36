use super::*;

fn custom(pattern: &str, flags: Option<&str>) -> Result<SecretScanner, callward_scan::ConfigError> {
    configured(json!({"custom": [{"name": "own", "pattern": pattern, "flags": flags}]}))
}

#[test]
fn patterns_mean_what_they_do_in_javascript() {
    for (pattern, flags, case) in [
        (r"ACME-\d{4}", None, "«acme-1234» ACME-١٢٣٤"),
        (r"ACME-\d{4}", Some("g"), "acme-1234 «ACME-1234»"),
        (r"\bid\w+\b", None, "é«id7»é"),
        (r"\/v1\/[\w-.]+", None, "«/v1/a-b.c»,"),
        (r"\<x\>", None, "x «<x>»"),
        (r"a{b}|c{,2}", None, "«a{b}» cc «c{,2}»"),
        (r"[[a&&~-]+", None, "x«[a&~-»]"),
        (r"x[^]y", None, "«x\ny»"),
        (r"x.y", None, "x\ry «x y»"),
        (r"x.y", Some("gs"), "«x\ny»"),
        (r"^pin \d+$", Some("gm"), "a\r\n«pin 12»\r\nb pin 3"),
        (r"\uD83D\uDD11\u{41}\x42\cJ", Some("gu"), "«🔑AB\n»"),
        (r"(?<year>\d{4})\p{Lu}", Some("gu"), "«2026É»"),
    ] {
        check(&custom(pattern, flags).unwrap(), &[case]);
    }
}

#[test]
fn what_cannot_be_matched_in_linear_time_or_at_all_is_an_error() {
    for (pattern, flags, message) in [
        (r"(?<!x)y", None, "pattern: look-ahead and look-behind are not supported"),
        (r"(a)\1", None, "pattern: back-references are not supported"),
        (r"\Akey", None, r"pattern: invalid or unsupported escape `\A`"),
        (r"(a", None, "pattern: unclosed group"),
        (r"a*|\b", None, "pattern: the pattern matches empty text"),
        (r"((a{999}){999}){999}", None, "pattern: the pattern is too large"),
        (r"a", Some("gy"), "flags: unsupported flag `y`"),
    ] {
        let error = custom(pattern, flags).err().unwrap().to_string();
        assert!(error.starts_with(&format!("redaction.custom[0].{message}")), "{error}");
    }
}

#[test]
fn a_pattern_that_reads_ahead_from_every_match_still_finishes() {
    // Searching again from each match would read 800 million bytes.
    let scanner = custom(".*[^A-Z]|[A-Z]{4}", Some("g")).unwrap();
    assert_eq!(findings(&scanner, &"A".repeat(80_000), None).len(), 20_000);
}

#[test]
fn long_matches_are_whole_however_many_there_are() {
    let line = format!("«BEGIN{}END» and\n", "é ".repeat(900));
    check(&custom("BEGIN.*?END", None).unwrap(), &[&line.repeat(40)]);
}

#[test]
fn a_match_splits_no_escape_and_spares_placeholders() {
    check(&custom(r#"[a-z]+\d\\?"#, None).unwrap(), &[r#""«\nab1»\" «cd2\u0020»""#]);
    check(&custom("<.*>", None).unwrap(), &["«<a »[REDACTED:own:{alnum:16}]« b>»"]);
}

#[test]
fn each_of_many_patterns_is_found() {
    let own = |n| json!({"name": format!("c{n}"), "pattern": format!(r"^(?<x>C{n})-\d{{3}}\b"), "flags": "im"});
    let scanner = configured(json!({"custom": Vec::from_iter((0..50).map(own))})).unwrap();
    check(&scanner, &["«c0-123»\n«C49-456» C7-789", "C50-123 and C1-1234"]);
}
