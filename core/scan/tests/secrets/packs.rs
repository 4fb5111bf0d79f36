use super::*;

#[test]
fn every_built_in_rule_agrees_with_its_samples() {
    let failures: Vec<_> =
        RulePack::built_in().unwrap().iter().flat_map(|pack| pack.test().unwrap()).collect();
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn there_are_hundreds_of_formats_with_plain_and_distinct_names() {
    let rules = scanner().rules();
    let names: std::collections::HashSet<_> = rules.iter().map(|rule| &rule.name).collect();
    assert_eq!(names.len(), rules.len());
    assert!(rules.iter().filter(|rule| rule.source != "parser").count() >= 400);
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    assert!(names.iter().all(|name| name.len() <= 64 && name.chars().all(is_plain)));
}

#[test]
fn each_of_mcp_doormans_names_finds_its_kind_and_can_be_disabled() {
    for (name, template) in [
        (
            "private-key-block",
            "-----BEGIN PRIVATE KEY-----\n{base64:64}\n-----END PRIVATE KEY-----",
        ),
        ("aws-access-key-id", "AKIA{base32:16}"),
        ("github-token", "ghp_{alnum:36}"),
        ("github-fine-grained-pat", "github_pat_{alnum:22}_{alnum:59}"),
        ("gitlab-pat", "glpat-{url:20}"),
        ("slack-token", "xoxb-{digit:12}-{digit:13}-{alnum:24}"),
        ("stripe-key", "sk_live_{alnum:99}"),
        ("openai-key", "sk-{alnum:48}"),
        ("anthropic-key", "sk-ant-api03-{url:93}AA"),
        ("google-api-key", "AIzaSy{url:33}"),
        ("npm-token", "npm_{alnum:36}"),
        ("jwt", "eyJ{url:33}.eyJ{url:50}.{url:43}"),
        ("bearer-header", "Authorization: Bearer {alnum:32}"),
        ("basic-auth-url", "https://ann:{alnum:12}@example.org"),
        ("generic-credential", "password = \"{alnum:12}\""),
        ("credit-card", "4111 1111 1111 1111"),
        ("email", "ann@example.org"),
        ("us-ssn", "078-05-1120"),
        ("ipv4", "203.0.113.9"),
    ] {
        let text = fill(template);
        let rules = |config| {
            let found = findings(&configured(config).unwrap(), &text, None);
            found.into_iter().map(|finding| finding.rule).collect::<Vec<_>>()
        };
        assert_eq!(rules(json!({"enableOptIn": ["email", "us-ssn", "ipv4"]})), [name]);
        assert!(!rules(json!({"disable": [name]})).contains(&name.into()), "{name}");
    }
}

#[test]
fn a_misspelt_rule_name_is_an_error_with_the_nearest_one() {
    let error = |config| configured(config).err().unwrap().to_string();
    assert_eq!(
        error(json!({"disable": ["jwt", "githb-token"]})),
        "redaction.disable[1]: unknown rule `githb-token`; did you mean `github-token`?"
    );
    assert!(error(json!({"enableOptIn": ["e-mail"]})).ends_with("did you mean `email`?"));
}

const PACK: &str = "\u{feff}// Ours.\r\n{\"version\": 1, \"rules\": [\r
    {\"name\": \"acme-pin\", \"prefixes\": [\"PIN-\"], \"pattern\": \"PIN-(?<value>\\\\d{6})\",\r
     \"matches\": [\"PIN-{digit:6}\"], \"ignores\": [\"PIN-{digit:7}\"]},\r
    {\"name\": \"acme-key\", \"labels\": [\"acme\"], \"pattern\": \"[0-9a-f]{24}\",\r
     \"matches\": [\"ACME = {hex:24}\"], \"ignores\": [\"acme_id = {hex:24}\"],},\r
    {\"name\": \"acme-ticket\", \"pattern\": \"\\\\d{4}/\\\\d{4}\", \"matches\": [\"{digit:4}/1234\"]},\r
]}";

#[test]
fn a_users_pack_is_loaded_listed_and_tested() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("acme.jsonc");
    std::fs::write(&path, PACK).unwrap();
    let scanner = configured(json!({"rulePacks": [path], "disable": ["acme-ticket"]})).unwrap();
    check(&scanner, &["PIN-«493817», acme: «{hex:24}», other: {hex:24}, 1234/5678"]);
    let listed = scanner.rules().pop().unwrap();
    assert_eq!((&*listed.name, listed.enabled), ("acme-ticket", false));
    assert_eq!(RulePack::load(&path).unwrap().test().unwrap(), []);
}

#[test]
fn a_packs_test_reports_misses_and_noise() {
    let pack = PACK.replace("\\\\d{6})", "\\\\d{7})");
    let failures = RulePack::parse("acme", &pack).unwrap().test().unwrap();
    let problems: Vec<_> = failures.iter().map(|f| f.problem.split(':').next().unwrap()).collect();
    assert_eq!(problems, ["must match, but does not", "must be ignored, but matches"]);
}

#[test]
fn a_bad_pack_is_an_error_that_gives_the_place() {
    for (good, bad, message) in [
        ("\"version\": 1", "\"version\": 2", "acme: version: this Callward reads version 1, not 2"),
        ("\"prefixes\"", "\"prefix\"", "did you mean `prefixes`?"),
        ("acme-key", "acme-pin", "acme: rules[1].name: `acme-pin` appears twice"),
        ("acme-key", "Acme Key", "acme: rules[1].name: use"),
        ("[0-9a-f]{24}", "[0-9a-f{24}", "acme: rules[1].pattern: unclosed character class"),
        ("[\"acme\"]", "[\"ac\"]", "acme: rules[1].labels: each needs 3"),
        ("{hex:24}", "{hexa:24}", "unknown alphabet `hexa`"),
    ] {
        let result = RulePack::parse("acme", &PACK.replace(good, bad)).and_then(|pack| pack.test());
        let error = result.unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    assert!(configured(json!({"rulePacks": ["missing.jsonc"]})).is_err());
}

#[test]
fn a_random_token_that_happens_to_read_like_words_is_found() {
    let scanner = configured(json!({})).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let letter = |_| char::from(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"[random.usize(..32)]);
        let key = format!("AKIA{}", String::from_iter((0..16).map(letter)));
        assert_eq!(findings(&scanner, &key, None).len(), 1, "{key}");
    }
    let examples = ["AKIA", "YOURACCESSKEYIDS ghp_", "PutYourPersonalValueIntoThisPlaceNow"];
    check(&scanner, &[&examples.concat()]);
}
