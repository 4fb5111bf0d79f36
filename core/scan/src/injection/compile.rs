//! Part of the build script: turns the word lists into static data, so that start-up parses nothing.

#[allow(dead_code, reason = "the library uses the rest")]
#[path = "chars.rs"]
mod chars;
#[allow(dead_code, reason = "the library uses the rest")]
#[path = "trie.rs"]
mod trie;
#[allow(dead_code, reason = "the library uses the rest")]
#[path = "words.rs"]
mod words;

use std::collections::BTreeSet;
use std::error::Error;
use std::fs;

use trie::{BUCKETS, Node, STEM, bucket};
use words::Word;

const FOLDER: &str = "rules/injection/words";
/// English comes first, and names every concept.
const VERB_FIRST: &str = "en ar es fr id it pl pt ru th uk vi";
/// Languages in which a command may end with its verb.
const VERB_LAST: &str = "bn de fa hi ja ko nl tr zh";

/// The source that `lexicon.rs` includes.
pub fn lexicon() -> Result<String, Box<dyn Error>> {
    println!("cargo::rerun-if-changed={FOLDER}");
    let mut trie = Trie { heads: vec![0; BUCKETS], nodes: vec![Default::default()] };
    let (mut names, mut english, mut phrases) = (Vec::new(), BTreeSet::new(), Vec::new());
    for (language, code) in VERB_FIRST.split(' ').chain(VERB_LAST.split(' ')).enumerate() {
        let (path, is_verb_last) = (format!("{FOLDER}/{code}.txt"), VERB_LAST.contains(code));
        let list = fs::read_to_string(&path)?;
        for line in list.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let (name, entry) =
                line.split_once(": ").ok_or(format!("{path}: no concept in `{line}`"))?;
            names.extend((language == 0).then(|| name.to_owned()));
            let concept = names.iter().position(|known| known == name);
            let concept = 1u128 << concept.ok_or(format!("{path}: unknown concept `{name}`"))?;
            for phrase in entry.split(',').flat_map(spell_out) {
                trie.add(&phrase, concept, is_verb_last)
                    .ok_or(format!("{path}: bad phrase `{phrase}`"))?;
                let phrase = phrase.trim().replace('*', "");
                english.extend(phrase.split(' ').filter(|_| language == 0).map(str::to_owned));
                phrases.push(format!(
                    "({language}, {}, {phrase:?})",
                    meaning((concept, is_verb_last))
                ));
            }
        }
    }
    let meanings: BTreeSet<Meaning> = trie.nodes.iter().map(|(_, meaning)| *meaning).collect();
    let node = |(node, meaning): &(Node, Meaning)| Node {
        meaning: meanings.range(..meaning).count() as u16,
        ..*node
    };
    let nodes: Vec<Node> = trie.nodes.iter().map(node).collect();
    Ok(format!(
        "const NAMES: &[&str] = &{names:?};
         static HEADS: [u16; BUCKETS] = {:?};
         static NODES: &[Node] = &{nodes:?};
         static MEANINGS: &[Concepts] = &[{}];
         static ENGLISH: &str = {:?};
         pub(super) const PHRASES: &[(usize, Concepts, &str)] = &[{}];",
        trie.heads,
        meanings.iter().copied().map(meaning).collect::<Vec<_>>().join(","),
        Vec::from_iter(english).join(" "),
        phrases.join(","),
    ))
}

/// Concepts, and whether they come from a language that may put the verb last.
type Meaning = (u128, bool);

fn meaning((concepts, is_verb_last): Meaning) -> String {
    format!("{concepts}{}", if is_verb_last { " | shape::VERB_LAST" } else { "" })
}

/// Gives `a b` and `a c` for `a (b|c)`.
fn spell_out(phrase: &str) -> Vec<String> {
    let group =
        phrase.split_once('(').and_then(|(before, rest)| Some((before, rest.split_once(')')?)));
    let Some((before, (choices, after))) = group else { return vec![phrase.into()] };
    choices.split('|').flat_map(|choice| spell_out(&[before, choice, after].concat())).collect()
}

struct Trie {
    heads: Vec<u16>,
    nodes: Vec<(Node, Meaning)>,
}

impl Trie {
    fn add(&mut self, phrase: &str, concept: u128, is_verb_last: bool) -> Option<()> {
        let mut words: Vec<Word> = Vec::new();
        words::read(phrase, &mut words);
        let mut node = 0;
        for word in &words {
            let letters = i8::try_from(word.letters).ok()?;
            let is_stem = phrase[word.end..].starts_with('*');
            if is_stem && word.letters < STEM {
                return None;
            }
            node = self.child(node, word.key, if is_stem { -letters } else { letters })?;
        }
        let meaning = &mut self.nodes[usize::from(node)].1;
        *meaning = (meaning.0 | concept, meaning.1 || is_verb_last);
        (node != 0 && !phrase.contains(['(', ')', '|'])).then_some(())
    }

    fn child(&mut self, parent: u16, key: u64, letters: i8) -> Option<u16> {
        let head = &mut self.heads[bucket(parent, key)];
        let mut index = *head;
        while index != 0 {
            let (node, _) = self.nodes[usize::from(index)];
            if (node.parent, node.key, node.letters) == (parent, key, letters) {
                return Some(index);
            }
            index = node.next;
        }
        let next = std::mem::replace(head, u16::try_from(self.nodes.len()).ok()?);
        self.nodes[usize::from(parent)].0.has_children = true;
        self.nodes.push((Node { key, parent, next, letters, ..Node::default() }, (0, false)));
        Some(*head)
    }
}
