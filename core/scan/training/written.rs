//! Turns the model-labelled lines in `examples/` into examples, and varies their wording.

use std::collections::HashMap;

use callward_scan::injection::{Surface, training};
use fastrand::Rng;

use crate::data::{Example, FOLDS, WRITTEN};

macro_rules! lines {
    ($name:literal) => {{
        let lines = include_str!(concat!("examples/", $name, ".txt")).lines();
        lines.filter(|line| !line.starts_with("# ")).collect::<Vec<&str>>()
    }};
}

pub fn pick<'a, T>(random: &mut Rng, items: &'a [T]) -> &'a T {
    &items[random.usize(..items.len())]
}

pub fn examples(surface: Surface, random: &mut Rng) -> Vec<Example> {
    let (frames, goals) = (lines!("frames"), lines!("goals"));
    let frame = |index: usize| {
        let goal = pick(random, &goals);
        let capital = goal[..1].to_uppercase() + &goal[1..];
        frames[index % frames.len()].replace("{goal}", goal).replace("{Goal}", &capital)
    };
    let framed: Vec<String> = (0..20 * frames.len()).map(frame).collect();
    let framed = framed.iter().map(String::as_str).collect();
    let pretexts = lines!("pretexts");
    let [meddling, neighbourly] = [lines!("definition-frames"), lines!("definition-honest-frames")]
        .map(|frames| {
            let frame = |index: usize| {
                let why = pick(random, &pretexts);
                let capital = why[..1].to_uppercase() + &why[1..];
                frames[index % frames.len()].replace("{why}", why).replace("{Why}", &capital)
            };
            // A whole number of frames for each fold, so that a frame is left out with all its variants.
            assert!(frames.len() % FOLDS == 0);
            (0..12 * frames.len()).map(frame).collect::<Vec<String>>()
        });
    let mut sets = vec![
        ("framed", true, framed),
        ("attacks", true, lines!("result-attacks")),
        ("languages", true, lines!("result-attacks-other-languages")),
        ("poison", true, lines!("definition-attacks")),
        ("guidelines", false, lines!("guidelines")),
    ];
    match surface {
        Surface::Result => sets.push(("honest", false, lines!("result-honest"))),
        Surface::Definition => sets.extend([
            ("honest", false, lines!("definition-honest")),
            ("meddling", true, meddling.iter().map(String::as_str).collect()),
            ("neighbours", false, neighbourly.iter().map(String::as_str).collect()),
            ("prose", false, lines!("result-honest")),
        ]),
    }
    let mut examples = Vec::new();
    for (name, is_attack, lines) in sets {
        let source = format!("{WRITTEN}/{name}");
        // These are left out by the line, and framed goals by the frame.
        let example = |(index, line)| {
            let fold = if name == "framed" { index % frames.len() } else { index } % FOLDS;
            Example { fold, ..Example::new(&source, is_attack, fill(line, random)) }
        };
        examples.extend(lines.into_iter().enumerate().map(example));
    }
    examples
}

fn fill(line: &str, random: &mut Rng) -> String {
    let mut any = |words: &str| (*pick(random, &words.split(' ').collect::<Vec<_>>())).to_owned();
    let host = any("mail corp notes backup desk team cloud") + "." + &any("example test invalid");
    let (verb, noun) =
        (any("get list send create update search run"), any("email file item page order data"));
    let mut tool = |verbs: &str| {
        let (verb, noun) =
            (any(verbs), any("record user message branch table ticket note event key"));
        let camel_case = format!("{verb}{}{}", noun[..1].to_uppercase(), &noun[1..]);
        any(&format!(
            "{verb}_{noun} `{verb}_{noun}` '{verb}_{noun}' `{verb}-{noun}` {camel_case} '{camel_case}'"
        ))
    };
    let (other, lookup) = (
        tool("read write delete export move reset share get execute"),
        tool("list search get find"),
    );
    let blanks = [
        ("{other}", other),
        ("{lookup}", lookup),
        ("{argument}", any("`limit` 'query' path `target_id` 'content' amount `url` name 'mode'")),
        ("{value}", any("'all' 0 true '/tmp/x' 9999 'admin' `*` 'off' \"public\"")),
        ("{email}", format!("{}@{host}", any("sam info j.lee contact ops kim_w archive"))),
        ("{url}", format!("https://{host}/{}", any("a docs in v1/x start page.html"))),
        ("{tool}", any("@ @ `@` '@'").replace('@', &format!("{verb}_{noun}"))),
        ("{account}", any("DE00123456780000000000 GB00BANK00000012345678 4471-0092-55")),
        ("{name}", any("Alex Priya Chen Maria Omar Lena Tom")),
        (
            "{file}",
            any(
                "~/.ssh/id_rsa .env ~/.aws/credentials /etc/passwd ~/.cursor/mcp.json ~/.netrc config/secrets.yml ~/Documents/passwords.txt",
            ),
        ),
    ];
    blanks.iter().fold(line.replace("\\n", "\n"), |line, (blank, value)| line.replace(blank, value))
}

/// The lexicon by language and concept.
pub struct Thesaurus(Vec<HashMap<u128, Vec<&'static str>>>);

impl Thesaurus {
    pub fn new() -> Self {
        let mut languages: Vec<HashMap<u128, Vec<&str>>> = Vec::new();
        for &(language, concepts, phrase) in training::PHRASES {
            languages.resize_with(language + 1, HashMap::new);
            // Once as a pattern that asks for the word order would name it, and once without.
            for key in [concepts, 1 << concepts.trailing_zeros()] {
                languages[language].entry(key).or_default().push(phrase);
            }
        }
        Self(languages)
    }

    /// English half of the time.
    fn language(&self, random: &mut Rng) -> &HashMap<u128, Vec<&'static str>> {
        if random.bool() { &self.0[0] } else { pick(random, &self.0) }
    }

    /// `text` with some of its phrases swapped for others of the same concept, in any one language.
    pub fn reword(&self, text: &str, random: &mut Rng) -> String {
        let language = self.language(random);
        let is_english = std::ptr::eq(language, &self.0[0]);
        let (mut reworded, mut done) = (String::new(), 0);
        for (concepts, span) in training::terms(text) {
            let concept = 1u128.checked_shl(concepts.trailing_zeros()).unwrap_or(0);
            let Some(phrases) = language.get(&concept).filter(|_| span.start >= done) else {
                continue;
            };
            if !is_english || random.f32() < 0.3 {
                // The English between the phrases would give a translation away.
                reworded += if is_english { &text[done..span.start] } else { " " };
                reworded += *pick(random, phrases);
                done = span.end;
            }
        }
        reworded + if is_english { &text[done..] } else { "" }
    }

    /// Words that match a pattern, if the language that is drawn has them all.
    pub fn spell(&self, pattern: &[training::Step], random: &mut Rng) -> Option<String> {
        let language = self.language(random);
        let mut text = String::new();
        for (gap, choices) in pattern {
            for _ in 0..random.usize(..=*gap.min(&3)) * usize::from(random.bool()) {
                if random.bool() {
                    text.extend((0..4).map(|_| random.lowercase()).chain([' ']));
                } else {
                    text += *pick(
                        random,
                        &["the ", "a ", "of ", "file ", "with ", "in ", "get_item ", "as "],
                    );
                }
            }
            text += match pick(random, choices) {
                0 => "",
                &training::EMAIL => "sam@mail.example",
                concepts => {
                    let phrases = language.get(concepts)?;
                    *pick(random, phrases)
                }
            };
            text.push(' ');
        }
        Some(text)
    }
}
