//! The message parser agrees with serde_json, and a splice changes what it names and nothing else.

use std::collections::BTreeSet;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::{Value as Tree, json};

use crate::Dice;
use callward_wire::Outline;
use callward_wire::json::{Edits, Json, Malformed, Value};

const WORDS: &str = "{¦}¦[¦]¦,¦:¦\"¦\\¦\"id\":¦\"method\":¦true¦null¦-0¦1e9¦.5¦\\u¦\\ud83d¦\\ude00¦\\u00e9¦\\n¦ ¦\n¦é¦\u{feff}";
const PIECES: [&str; 12] = [
    "a",
    "b",
    "é",
    "🔑",
    "\\n",
    "\\\\",
    "\\\"",
    "\\/",
    "\\u0061",
    "\\ud83d\\ude00",
    "\\u0000",
    "more than one vector of plain text, and then some",
];

pub fn check(dice: &mut Dice) {
    let bytes = match dice.below(4) {
        0 => dice.bytes(WORDS, 200),
        1 => {
            let valid = document(dice, 6);
            dice.damage(valid.as_bytes(), WORDS)
        }
        _ => document(dice, 6).into(),
    };
    outlines_alike_in_any_pieces(&bytes, 1 + dice.below(9));
    let is_valid =
        str::from_utf8(&bytes).is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok());
    let shown = String::from_utf8_lossy(&bytes);
    let json = match Json::from_bytes(&bytes, 100) {
        Ok(json) => json,
        Err(Malformed::TooDeep(_)) => return,
        Err(Malformed::RepeatedKey(at)) => {
            let object = serde_json::Deserializer::from_slice(&bytes[at..]).into_iter().next();
            return object.into_iter().flatten().for_each(|Keys(keys)| {
                assert!(BTreeSet::from_iter(&keys).len() < keys.len(), "{shown}");
            });
        }
        Err(_) => return assert!(!is_valid, "{shown}"),
    };
    assert!(is_valid, "{shown}");
    // serde_json has no tree for a lone surrogate or a number past a double.
    let Ok(mut tree) = serde_json::from_slice::<Tree>(&bytes) else { return };
    assert_same(json.root(), &tree);
    // All but the first few nodes are packed, as in a large message.
    let json = Json::parse_within(json.text().into(), 100, 1 + dice.below(9)).unwrap();
    let root = json.root();
    assert_same(root, &tree);
    assert_eq!(read(&root.one_line()), tree);
    assert_eq!(read(&root.indented(0)), tree);
    assert_eq!(Json::parse(root.indented(1)).unwrap().root().canonical(), root.canonical());

    let values: Vec<_> = root.descendants().filter(|value| !value.is_key()).collect();
    let value = dice.pick(&values);
    let mut edits = Edits::default();
    edit(
        dice,
        value,
        tree.pointer_mut(&value.pointer_from(root, str::to_owned)).unwrap(),
        &mut edits,
    );
    assert_eq!(read(&edits.apply(root)), tree, "{shown}");
}

fn read(text: &str) -> Tree {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

fn document(dice: &mut Dice, depth: usize) -> String {
    let string = |dice: &mut Dice| {
        format!("\"{}\"", String::from_iter((0..dice.below(6)).map(|_| dice.pick(&PIECES))))
    };
    let space = dice.pick(&["", "", "", " ", "\r\n\t"]);
    let value = match dice.below(if depth == 0 { 2 } else { 5 }) {
        0 => dice
            .pick(&["0", "-1.50", "1E+2", "12345678901234567890123", "true", "false", "null"])
            .into(),
        1 => string(dice),
        2 => {
            let (count, repeats) =
                (dice.below(6), if depth > 4 { dice.pick(&[1, 1, 1, 40]) } else { 1 });
            let elements =
                Vec::from_iter((0..count).map(|_| document(dice, (depth - 1).min(80 / repeats))));
            format!("[{space}{}]", vec![elements; repeats].concat().join(","))
        }
        _ => {
            let count = dice.pick(&[0, 1, 2, 3, 4, 14]);
            let member =
                |_| format!("{space}{}{space}:{}", string(dice), document(dice, depth - 1));
            format!("{{{}{space}}}", Vec::from_iter((0..count).map(member)).join(","))
        }
    };
    format!("{space}{value}{space}")
}

fn assert_same(value: Value, tree: &Tree) {
    assert_eq!((&read(value.raw()), value.as_str()), (tree, tree.as_str()));
    assert_eq!(value.raw(), value.raw().trim());
    assert_eq!(value.members().count(), tree.as_object().map_or(0, |members| members.len()));
    assert_eq!(value.elements().count(), tree.as_array().map_or(0, Vec::len));
    let members = value.members().map(|(key, member)| (member, &tree[key]));
    let elements = value.elements().zip(tree.as_array().into_iter().flatten());
    for (ordinal, (child, tree)) in members.chain(elements).enumerate() {
        assert!(
            child.parent() == Some(value) && child.ordinal() == ordinal && value.contains(child)
        );
        assert!(child.key().and_then(|key| value.get(key)) == value.is_object().then_some(child));
        assert_same(child, tree);
    }
}

/// Makes one change both as splices and in the tree.
fn edit(dice: &mut Dice, value: Value, tree: &mut Tree, edits: &mut Edits) {
    let (unwanted, adds) = (dice.below(256), dice.one_in(2));
    let is_unwanted = |ordinal: usize| unwanted >> (ordinal % 8) & 1 == 1;
    let mut ordinals = 0..;
    let mut keep = || !is_unwanted(ordinals.next().unwrap());
    let added = |raw: &str| Vec::from_iter(adds.then(|| raw.to_owned()));
    match tree {
        Tree::String(text) => {
            let mut places: Vec<_> =
                text.char_indices().map(|(at, _)| at).chain([text.len()]).collect();
            places = (0..4).map(|_| dice.pick(&places)).collect();
            places.sort_unstable();
            let parts = [
                (places[0]..places[1], dice.text(WORDS, 3)),
                (places[2]..places[3], dice.text(WORDS, 3)),
            ];
            parts.iter().rev().for_each(|(span, new)| text.replace_range(span.clone(), new));
            edits.splice(value, parts);
        }
        Tree::Array(elements) => {
            elements.retain(|_| keep());
            elements.extend(adds.then_some(json!(7)));
            edits.rework(value, |child| is_unwanted(child.ordinal()), &added("7"));
        }
        Tree::Object(members) if !members.contains_key("new") => {
            members.retain(|_, _| keep());
            members.extend(adds.then(|| ("new".into(), json!(7))));
            edits.rework(value, |child| is_unwanted(child.ordinal()), &added("\"new\":7"));
        }
        _ => {
            *tree = json!([]);
            edits.replace(value, "[]");
        }
    }
}

fn outlines_alike_in_any_pieces(bytes: &[u8], size: usize) {
    let ids = |size| {
        let mut outline = Outline::default();
        bytes.chunks(size).for_each(|piece| outline.feed(piece));
        Vec::from_iter(outline.envelopes().iter().map(|envelope| envelope.ids.clone()))
    };
    assert_eq!(ids(size), ids(usize::MAX));
}

/// The keys of an object, each as often as it stands there.
struct Keys(Vec<String>);

impl<'de> Deserialize<'de> for Keys {
    fn deserialize<D: Deserializer<'de>>(object: D) -> Result<Self, D::Error> {
        object.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Keys {
    type Value = Self;

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some((key, IgnoredAny)) = members.next_entry()? {
            self.0.push(key);
        }
        Ok(self)
    }
}
