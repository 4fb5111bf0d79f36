use aho_corasick::{AhoCorasick, MatchKind};
use callward_scan::secret::{KnownValues, credentials_in, is_distinctive};

use super::*;

fn spans(known: &KnownValues, text: &str) -> Vec<std::ops::Range<usize>> {
    let mut spans = Vec::new();
    known.find(text, &mut spans);
    spans
}

#[test]
fn the_search_agrees_with_aho_corasick() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        // Few letters make values that start with, overlap and hold each other.
        let mut word = |lengths| {
            (0..random.usize(lengths))
                .map(|_| ['a', 'b', 'é'][random.usize(..2 + seed as usize % 2)])
                .collect::<String>()
        };
        let shortest = 6 + seed as usize % 9;
        let mut values: Vec<_> = (0..60).map(|_| word(shortest..shortest + 6)).collect();
        let text: String = values.iter().flat_map(|value| [word(0..9), value.clone()]).collect();
        let mut known = KnownValues::default();
        values.iter().for_each(|value| known.insert(value.as_str().into()));
        values.retain(|value| value.len() % 3 > 0);
        known.retain(|value| value.len() % 3 > 0);
        let plain =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&values).unwrap();
        let expected: Vec<_> = plain.find_iter(&text).map(|found| found.range()).collect();
        assert_eq!(spans(&known, &text), expected, "seed {seed}");
    }
}

#[test]
fn a_flood_of_near_matches_ends_and_hides_no_later_value() {
    let (mut known, value) = (KnownValues::default(), fill("{alnum:24}"));
    known.insert(value.as_str().into());
    for length in (1000..200_000).step_by(1000) {
        known.insert(format!("{}b", "a".repeat(length)).into());
    }
    let text = format!("{} {value}", "a".repeat(400_000));
    assert_eq!(spans(&known, &text), vec![400_001..text.len()]);
}

#[test]
fn only_values_unlike_ordinary_text_are_distinctive() {
    for value in ["{hex:32}", "ghp_{alnum:36}", "{uuid}", "Summer2024!pass", "{base64:40}"] {
        assert!(is_distinctive(&fill(value)), "{value}");
    }
    for value in [
        "{alnum:11}",
        "administrator",
        "correct horse battery",
        "my-app-production",
        "202603140926",
    ] {
        assert!(!is_distinctive(&fill(value)), "{value}");
    }
}

#[test]
fn a_servers_environment_is_sorted_into_credentials_and_settings() {
    for (name, value, expected) in [
        ("GITHUB_PERSONAL_ACCESS_TOKEN", "{alnum:40}", true),
        ("ANYTHING", "ghp_{alnum:36}", true),
        ("Authorization", "Bearer {alnum:32}", true),
        ("X-Api-Key", "{uuid}", true),
        ("KEY", "{hex:32}", true),
        ("DATABASE_URL", "postgres://app:{alnum:16}@db.internal/production", true),
        ("DB_PASSWORD", "Tr0ub4dor&3", true),
        ("DB_PASSWORD", "postgres", false),
        ("TOKEN_FILE", "/home/ann/.config/token", false),
        ("PROJECT_ID", "{uuid}", false),
        ("AUTH_MODE", "service-account", false),
        ("PATH", "/usr/local/bin:/usr/bin", false),
    ] {
        assert_eq!(!credentials_in(name, &fill(value)).is_empty(), expected, "{name}={value}");
    }
}
