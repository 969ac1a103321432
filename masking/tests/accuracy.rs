//! How much the detectors find, and how much they find wrongly. `--nocapture` prints the figures.

mod common;

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use common::{mask, masker, spec};
use culvert_masking::{Action, Detector, Find, Masker, Rule, RuleSpec};
use serde_json::{Value, json};

/// The places, in characters, of the letters and digits that `detector` hides.
fn hidden(detector: Detector, text: &str) -> BTreeSet<usize> {
    let spec = RuleSpec {
        action: Action::Partial { keep_first: 0, keep_last: 0 },
        ..spec(&[], Find::Detect(vec![detector]))
    };
    let masked =
        mask(&mut Masker::new(vec![Rule::compile(spec).unwrap()], &[]), json!(text).to_string()).unwrap();
    let masked: String = serde_json::from_str(&masked).unwrap();
    text.chars()
        .zip(masked.chars())
        .enumerate()
        .filter(|(_, (before, after))| before != after)
        .map(|(at, _)| at)
        .collect()
}

/// Labelled values that were wholly hidden, all labelled values, and runs hidden outside any.
fn score(corpus: &[Value], detector: Detector, label: &str) -> [usize; 3] {
    let [mut found, mut labelled, mut wrong] = [0; 3];
    for sentence in corpus {
        let text = sentence["text"].as_str().unwrap();
        let (mut hidden, characters) = (hidden(detector, text), text.chars().collect::<Vec<_>>());
        let letters = |span: Range<usize>| span.filter(|at| characters[*at].is_alphanumeric());
        for span in sentence["spans"].as_array().unwrap().iter().filter(|span| span["type"] == label) {
            let [start, end] = ["start", "end"].map(|end| span[end].as_u64().unwrap() as usize);
            labelled += 1;
            found += usize::from(letters(start..end).filter(|at| !hidden.remove(at)).count() == 0);
        }
        wrong += hidden
            .iter()
            .filter(|&&at| letters(0..at).next_back().is_none_or(|before| !hidden.contains(&before)))
            .count();
    }
    [found, labelled, wrong]
}

#[test]
fn the_presidio_sentences_reach_their_recall_and_precision() {
    let Ok(corpus) = std::fs::read_to_string("../../shared/data/presidio_synth.jsonl") else {
        return eprintln!("skipped: ../shared/data is absent");
    };
    let corpus: Vec<Value> = corpus.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let rates = |kinds: &[(Detector, &str)]| {
        let scores: Vec<_> = kinds.iter().map(|(detector, label)| score(&corpus, *detector, label)).collect();
        let [found, labelled, wrong] =
            [0, 1, 2].map(|at| scores.iter().map(|score| score[at] as f64).sum::<f64>());
        println!("{kinds:?}: [found, labelled, wrong] {scores:?}");
        (found / labelled, found / (found + wrong))
    };
    let (recall, precision) = rates(&[
        (Detector::PaymentCard, "CREDIT_CARD"),
        (Detector::Email, "EMAIL_ADDRESS"),
        (Detector::Iban, "IBAN_CODE"),
        (Detector::UsSsn, "US_SSN"),
        (Detector::IpAddress, "IP_ADDRESS"),
    ]);
    assert!(recall >= 0.97 && precision >= 0.98, "recall {recall}, precision {precision}");
    let (recall, precision) = rates(&[(Detector::Phone, "PHONE_NUMBER")]);
    assert!(recall >= 0.6 && precision >= 0.9, "recall {recall}, precision {precision}");
}

#[test]
fn every_example_number_of_every_country_is_found_with_its_plus() {
    let mut examples = Vec::new();
    for plan in phonenumber::metadata::DATABASE.iter() {
        let kinds =
            [plan.descriptors().mobile(), plan.descriptors().fixed_line(), plan.descriptors().toll_free()];
        examples.extend(
            kinds
                .into_iter()
                .flatten()
                .filter_map(|it| Some(format!("+{}{}", plan.country_code(), it.example()?))),
        );
    }
    let mut masker = masker(&[], Find::Detect(vec![Detector::Phone]));
    let missed = Vec::from_iter(
        examples.iter().filter(|it| mask(&mut masker, json!(it).to_string()).unwrap() != "\"#\""),
    );
    println!("{} examples", examples.len());
    assert!(examples.len() > 600 && missed.is_empty(), "{missed:?}");
}

/// `9` is any digit, `8` any but zero, `f` any hex digit and `z` any letter or digit, between `<` and `>`.
const LOG_LINES: [&str; 20] = [
    "2026-0<8>-1<9>T1<9>:3<9>:4<9>.<999999>Z INFO request <ffffffff-ffff>-4<fff>-a<fff-ffffffffffff> took <899>ms",
    "2026-0<8>-2<9> 0<9>:2<9>:5<9>,<999> [pool-<8>-thread-<89>] WARN retry <8> of 10 after <8999> ms",
    "web-<9> - - [1<9>/Mar/2026:1<9>:2<9>:3<9> +0800] \"GET /orders/<89999999>?page=<89> HTTP/1.1\" 200 <8999> <899>",
    "\"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/1<99>.0.<9>.<99> Safari/537.36\" 30<9> <89>",
    "{\"ts\":17<99999999999>,\"trace\":\"<ffffffffffffffffffffffffffffffff>\",\"span\":\"<ffffffffffffffff>\",\"ms\":<89.999>}",
    "{\"sec\":17<99999999>,\"us\":17<99999999999999>,\"ns\":17<99999999999999999>,\"ratio\":0.<9999999999999999>}",
    "I0<8>1<9> 1<9>:4<9>:2<9>.<999999> <89999> controller.go:<899>] synced pod web-<ffffffffff>-<zzzzz>",
    "Mar 1<9> 0<9>:1<9>:2<9> node<89> kernel: [<89999.999999>] oom pid=<89999> rss=<8999999>kB at 0x<ffffffffffff>",
    "pulled image app@sha256:<ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff> in <8.999999999>s",
    "commit <ffffffffffffffffffffffffffffffffffffffff> built v<8.9.89.899> with lib@<8.89.9> on jdk-17.0.<9>+<8>",
    "orders-<89> committed offset <899999999> lag <8999> epoch <89> generation <899>",
    "[<899.999>s] GC(<899>) Pause Young <8999>M-><899>M(4096M) <89.999>ms user=<9.99> sys=<9.99>",
    "ORD-20260<8>1<9>-<999999> paid <8,999.99> EUR batch 20260<8>1<9>1<9>3<9>4<9> rate <8.999999>",
    "订单<89999999>已于2026年<8>月1<9>日发货，金额￥<8999.99>，运单号SF<9999999999999>",
    "link up mac <ff:ff:ff:ff:ff:ff> mtu 1500 rx <8999999999> tx <899999999> oid 1.3.6.1.4.1.<8999.9.9>",
    "at com.shop.Cart.add(Cart.java:<899>) Cart@<ffffffff> std::vector::at frame #<89> 0x0000<ffffffffffff>",
    "session <zzzzzzzzzzzzzzzzzzzzzz> etag \"<ffffffffffffffffffffffff>\" key <zzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzz>",
    "cpu <89.9> <89.9> <9.9> mem <89999> <8999> <899999> load <9.99> <9.99> <9.99> pos <89.999999>,-<89.999999>",
    "0<8>/1<9>/2026 1<9>:2<9> job_17<99999999999>_<9999> call took <8999999> ns range <8999>-<89999>",
    "0<8>-1<9> 1<9>:0<9>:3<9>.<999> <8999> <8999> D Sync: event 19<99999999999999999> rows <899>/<8999>",
];

fn fill(template: &str, seed: usize) -> String {
    let (mut hasher, mut inside) = (DefaultHasher::new(), false);
    let mut pick = |choices: &str| {
        (seed, hasher.finish()).hash(&mut hasher);
        char::from(choices.as_bytes()[hasher.finish() as usize % choices.len()])
    };
    let character = |it: char| {
        let was_inside = inside;
        inside = it == '<' || inside && it != '>';
        match it {
            _ if inside != was_inside => None,
            '9' if inside => Some(pick("0123456789")),
            '8' if inside => Some(pick("123456789")),
            'f' if inside => Some(pick("0123456789abcdef")),
            'z' if inside => Some(pick("0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")),
            _ => Some(it),
        }
    };
    template.chars().filter_map(character).collect()
}

/// What became of each of `count` lines that was changed.
fn false_hits(templates: &[&str], count: usize) -> Vec<String> {
    let mut masker = masker(&[], Find::Detect(Detector::ALL.into()));
    let lines = (0..count).map(|seed| json!(fill(templates[seed % templates.len()], seed)).to_string());
    lines
        .filter_map(|line| {
            Some(mask(&mut masker, &line).unwrap())
                .filter(|it| *it != line)
                .map(|it| format!("{line} -> {it}"))
        })
        .collect()
}

#[test]
fn log_lines_without_personal_data_are_left_alone() {
    let hits = false_hits(&LOG_LINES, 100_000);
    println!("{} of 100,000 lines", hits.len());
    // One span id happens to be sixteen digits that make a valid card number.
    assert!(hits.len() <= 1, "{} lines, such as {:#?}", hits.len(), &hits[..hits.len().min(12)]);
}

/// Nothing tells such a number from a real one, so this only bounds what the docs say of it.
#[test]
fn a_random_number_of_the_right_length_is_sometimes_taken_for_a_real_one() {
    for (template, most) in [("id <89999999999>", 900), ("id <8999999999999999>", 500)] {
        let hits = false_hits(&[template], 10_000).len();
        println!("{template}: {hits} of 10,000");
        assert!((1..most).contains(&hits));
    }
}
