//! Values planted in arbitrary JSON under arbitrary escaping, and arbitrary rules, against a slow
//! reference that decides on each value of a tree alone.

mod common;

use std::sync::Mutex;

use common::{mask, masker, spec};
use culvert_masking::{Action, AllowList, Detector, Find, Masker, Rule, RuleSpec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

const PLANTED: [&str; 10] = [
    "5555555555554444",
    "６２００ ００００ ００００ ０００５",
    "11010519491231002X",
    "138-0013-8000",
    "GB82 WEST 1234 5698 7654 32",
    "li.wei@example.com",
    "123-45-6709",
    "203.0.113.7",
    "2001:db8::1",
    "+44 20 7946 0958",
];
/// An object with only this key stands for a string that holds its value as JSON.
const ENCODED: &str = "encoded";

fn trees() -> impl Strategy<Value = Value> {
    let around = || "[ \"\\\\\n\t/😀请]{0,3}";
    let leaf = prop_oneof![
        select(vec![
            json!(null),
            json!(true),
            json!(-1.5),
            json!("x"),
            json!("X"),
            json!(5555555555554444_i64)
        ]),
        (around(), select(&PLANTED[..]), around())
            .prop_map(|(before, value, after)| json!(format!("见{before}{value}{after}"))),
    ];
    leaf.prop_recursive(6, 60, 4, |inner| {
        let names = select(vec!["a", "A", "b", "b", "k", "K", "é\"", PLANTED[5]]);
        let object = prop::collection::vec((names, inner.clone()), 0..5).prop_map(Value::from_iter).boxed();
        let array = prop::collection::vec(inner, 0..4).prop_map(Value::from).boxed();
        let encoded = prop_oneof![object.clone(), array.clone()].prop_map(|inner| json!({ENCODED: inner}));
        prop_oneof![3 => object, 2 => array, 1 => encoded]
    })
}

/// Writes a tree with white space and escapes wherever `dice` say.
fn write(value: &Value, dice: &mut impl FnMut() -> u8) -> String {
    let space = |dice: &mut dyn FnMut() -> u8| ["", "", " ", "\r\n"][usize::from(dice() % 4)];
    let text = match value {
        Value::Object(members) if members.contains_key(ENCODED) => {
            return write(&json!(write(&members[ENCODED], dice)), dice);
        }
        Value::Object(members) => {
            let members = members
                .iter()
                .map(|(name, item)| format!("{}:{}", write(&json!(name), dice), write(item, dice)));
            format!("{{{}}}", members.collect::<Vec<_>>().join(","))
        }
        Value::Array(items) => {
            format!("[{}]", items.iter().map(|item| write(item, dice)).collect::<Vec<_>>().join(","))
        }
        Value::String(text) => {
            let spell = |it: char| match (dice() % 8, it.encode_utf16(&mut [0; 2])) {
                (0, units) => units.iter().map(|unit| format!("\\u{unit:04x}")).collect(),
                (1, units) => units.iter().map(|unit| format!("\\u{unit:04X}")).collect(),
                (2, _) if it == '/' => "\\/".to_owned(),
                _ => json!(it).to_string().strip_prefix('"').unwrap().strip_suffix('"').unwrap().to_owned(),
            };
            format!("\"{}\"", text.chars().map(spell).collect::<String>())
        }
        other => other.to_string(),
    };
    format!("{}{text}{}", space(dice), space(dice))
}

/// The reverse of [`write`]. It fails if any layer is not JSON.
fn read(text: &str) -> Value {
    fn open(value: Value) -> Value {
        match value {
            Value::String(text) if text.trim_start().starts_with(['{', '[']) => json!({ENCODED: read(&text)}),
            Value::Array(items) => items.into_iter().map(open).collect(),
            Value::Object(members) => members.into_iter().map(|(name, item)| (name, open(item))).collect(),
            other => other,
        }
    }
    open(serde_json::from_str(text).unwrap())
}

/// Each step as it is written, and whether it may match at any depth.
type Path = Vec<(&'static str, bool)>;
const FILTER: &str = "[?(@.k == 'x')]";

fn paths(count: std::ops::Range<usize>) -> impl Strategy<Value = Vec<Path>> {
    let step =
        (select(vec!["['a']", "['A']", "['b']", "[*]", "[0]", "[1]", FILTER]), prop::bool::weighted(0.4));
    let is_sensible = |path: &Path| {
        !path.windows(2).any(|pair| pair[0].0 == FILTER && [FILTER, "[*]", "[0]"].contains(&pair[1].0))
    };
    prop::collection::vec(prop::collection::vec(step, 1..4).prop_filter("", is_sensible), count)
}

fn written(paths: &[Path]) -> Vec<String> {
    let step = |(step, anywhere): &(&str, bool)| format!("{}{step}", if *anywhere { ".." } else { "" });
    paths.iter().map(|path| "$".to_owned() + &path.iter().map(step).collect::<String>()).collect()
}

/// The values from the root down to one of them, each with the step that leads on from it.
type Trail<'a> = [(&'a Value, String)];

/// Whether `path` ends at or above the last value of `trail`.
fn reaches(path: &[(&str, bool)], exact: bool, trail: &Trail) -> bool {
    let Some(((step, anywhere), rest)) = path.split_first() else { return true };
    let ((here, taken), below) = (&trail[0], &trail[1..]);
    if *step == FILTER {
        let deepest = if *anywhere { trail.len() } else { 2 };
        return (usize::from(exact)..deepest.min(trail.len()))
            .any(|depth| passes(rest, exact, &trail[depth..]));
    }
    let matches = *step == "[*]" || step == taken || !exact && step.eq_ignore_ascii_case(taken);
    let passes_through = *anywhere || !exact && here.is_array() && step.starts_with("['");
    let is_single = !here.is_array() && here.get(ENCODED).is_none();
    if is_single && !exact && !anywhere && matches!(*step, "[*]" | "[0]") && reaches(rest, exact, trail) {
        return true;
    }
    !below.is_empty()
        && (matches && reaches(rest, exact, below) || passes_through && reaches(path, exact, below))
}

fn passes(rest: &[(&str, bool)], exact: bool, trail: &Trail) -> bool {
    let here = trail[0].0;
    if here.is_array() {
        return !exact && trail.len() > 1 && passes(rest, exact, &trail[1..]);
    }
    let mut values = ["k", "K"].into_iter().filter_map(|name| here.get(name));
    let holds = if exact {
        here["k"] == "x" && values.all(|it| it == "x")
    } else {
        values.any(|it| it == "x" || it == "X")
    };
    here.is_object() && holds && reaches(rest, exact, trail)
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Detect,
    Whole,
    Remove,
}

#[derive(Debug)]
struct Reference {
    rules: Vec<(Kind, Vec<Path>, Vec<Path>)>,
    keep_only: Option<Vec<Path>>,
}

impl Reference {
    fn masker(&self) -> Masker {
        let rule = |(kind, fields, except): &(Kind, Vec<Path>, Vec<Path>)| {
            let base = spec(
                &[],
                if *kind == Kind::Detect { Find::Detect(Detector::ALL.into()) } else { Find::WholeValue },
            );
            let action = if *kind == Kind::Remove { Action::Remove } else { Action::Replace("#".into()) };
            Rule::compile(RuleSpec { fields: written(fields), except: written(except), action, ..base })
                .unwrap()
        };
        let lists: Vec<_> =
            self.keep_only.iter().map(|paths| AllowList::compile(&written(paths)).unwrap()).collect();
        Masker::new(self.rules.iter().map(rule).collect(), &lists)
    }

    /// `None` is a value that is removed.
    fn mask(&self, value: &Value, above: &Trail) -> Option<Value> {
        let down = |step: String| [above, &[(value, step)]].concat();
        let any = |paths: &[Path], exact| paths.iter().any(|path| reaches(path, exact, &down(String::new())));
        let covered = |wanted| {
            let mut rules = self.rules.iter();
            rules.any(|(kind, fields, except)| {
                *kind == wanted && (fields.is_empty() || any(fields, false)) && !any(except, true)
            })
        };
        let stays = !covered(Kind::Remove)
            && (covered(Kind::Whole) || self.keep_only.as_ref().is_none_or(|it| any(it, true)));
        let is_searched = covered(Kind::Detect) || value.is_object() && covered(Kind::Whole);
        let searched = |text: &str| {
            PLANTED.iter().filter(|_| is_searched).fold(text.to_owned(), |text, it| text.replace(it, "#"))
        };
        match value {
            Value::Object(members)
                if members.contains_key(ENCODED) && !covered(Kind::Whole) && !covered(Kind::Remove) =>
            {
                self.mask(&members[ENCODED], above).map(|inner| json!({ENCODED: inner}))
            }
            Value::Object(members) if !members.contains_key(ENCODED) => {
                let member = |(name, item): (&String, _)| {
                    Some((searched(name), self.mask(item, &down(format!("['{name}']")))?))
                };
                let members: serde_json::Map<_, _> = members.iter().filter_map(member).collect();
                (stays || !members.is_empty()).then_some(members.into())
            }
            Value::Array(items) => {
                let items: Vec<_> = (0..)
                    .zip(items)
                    .filter_map(|(index, item)| self.mask(item, &down(format!("[{index}]"))))
                    .collect();
                (stays || !items.is_empty()).then_some(items.into())
            }
            _ if !stays => None,
            Value::Null => Some(Value::Null),
            _ if covered(Kind::Whole) => Some(json!("#")),
            _ => {
                let text = value.as_str().map_or(value.to_string(), str::to_owned);
                Some(if searched(&text) == text { value.clone() } else { json!(searched(&text)) })
            }
        }
    }
}

fn references() -> impl Strategy<Value = Reference> {
    let rule = (select(vec![Kind::Detect, Kind::Whole, Kind::Remove]), paths(0..3), paths(0..2));
    let rule = rule.prop_filter("", |(_, fields, except)| {
        !fields.iter().any(|path| except.iter().any(|it| path.starts_with(it)))
    });
    let keep_only = prop::option::weighted(0.3, paths(1..4));
    (prop::collection::vec(rule, 1..4), keep_only)
        .prop_map(|(rules, keep_only)| Reference { rules, keep_only })
}

fn records() -> impl Strategy<Value = (Value, String)> {
    (trees(), trees(), prop::collection::vec(any::<u8>(), 1..60)).prop_map(|(first, second, dice)| {
        let (tree, mut dice) = (json!({"a": first, "b": second}), dice.into_iter().cycle());
        let text = write(&tree, &mut || dice.next().unwrap());
        (tree, text)
    })
}

/// The same tree with one of its values replaced.
fn changed(tree: &Value, dice: &mut impl Iterator<Item = usize>, other: &Value) -> Value {
    let (mut tree, pick) = (tree.clone(), dice.next().unwrap_or(0));
    match tree.as_object_mut().and_then(|members| {
        let count = members.len() + usize::from(pick % 4 == 3);
        members.values_mut().nth(pick / 4 % count.max(1))
    }) {
        Some(inner) => *inner = changed(inner, dice, other),
        None => tree = other.clone(),
    }
    tree
}

/// What a masker makes of the `records` in turn, which must be the same with and without vector instructions.
fn on_both_paths<const N: usize>(masker: &Masker, records: [&str; N]) -> [String; N] {
    static SWITCH: Mutex<()> = Mutex::new(());
    let _held = SWITCH.lock();
    let [scalar, vector] = [false, true].map(|vectors| {
        let mut masker = masker.clone();
        culvert_masking::use_vectors(vectors);
        records.map(|record| mask(&mut masker, record).unwrap())
    });
    assert_eq!(scalar, vector);
    vector
}

proptest! {
    #![proptest_config(Config { cases: 4000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_planted_value_survives((_, text) in records()) {
        let [masked] = on_both_paths(&masker(&[], Find::Detect(Detector::ALL.into())), [&text]);
        let decoded = read(&masked).to_string();
        prop_assert!(!PLANTED.iter().any(|value| decoded.contains(value)), "{}", decoded);
    }

    #[test]
    fn any_rules_give_what_the_reference_gives((tree, text) in records(), reference in references()) {
        let [masked, again] = on_both_paths(&reference.masker(), [&text, &text]);
        let expected = reference.mask(&tree, &[]).unwrap_or(json!({}));
        prop_assert_eq!(&masked, &again);
        prop_assert_eq!(read(&masked).to_string(), expected.to_string());
        prop_assert!(expected != tree || masked == text, "a record that no rule changes has other bytes");
    }

    #[test]
    fn a_record_is_masked_alike_after_one_that_is_nearly_the_same(
        (tree, _) in records(), other in trees(), dice in prop::collection::vec(0..1000_usize, 6), reference in references()
    ) {
        let [first, second] = [&tree, &changed(&tree, &mut dice.into_iter(), &other)].map(|it| write(it, &mut || 4));
        let masker = reference.masker();
        prop_assert_eq!(&on_both_paths(&masker, [&first, &second])[1], &on_both_paths(&masker, [&second])[0]);
    }
}
