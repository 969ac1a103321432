//! The events of `bench/payments.py`, with answers that owe nothing to Culvert's code.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::process::Command;

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rdkafka::producer::BaseRecord;
use serde_json::Value;

use crate::{Broker, PARTITIONS, checkout, output};

const MINUTE: i64 = 60_000;
const OUT_OF_ORDER: i64 = 5_000;

pub struct Payments {
    pub events: Vec<String>,
    pub masked: Vec<String>,
    /// Each event's time, account and amount.
    facts: Vec<(i64, String, i64)>,
    cards: Vec<String>,
}

impl Payments {
    pub fn generate(count: usize) -> Payments {
        let masked = tempfile::NamedTempFile::new().unwrap();
        let mut command = Command::new("python3");
        command
            .arg(checkout().join("bench/payments.py"))
            .arg(count.to_string())
            .arg("--masked")
            .arg(masked.path());
        let lines = |bytes| String::from_utf8(bytes).unwrap().lines().map(str::to_owned).collect::<Vec<_>>();
        let events = lines(output(&mut command));
        let read = |line: &String| {
            let event: Value = serde_json::from_str(line).unwrap();
            let text = |value: &Value| value.as_str().unwrap().to_owned();
            let number = |name| event[name].as_i64().unwrap();
            ((number("ts"), text(&event["account"]), number("amountCents")), text(&event["card"]["number"]))
        };
        let (facts, cards) = events.iter().map(read).unzip();
        Payments { events, masked: lines(std::fs::read(masked.path()).unwrap()), facts, cards }
    }

    /// The first `count`, with other account numbers and with `padding` more bytes in each note.
    /// `account` is given an event's index and its number.
    pub fn variant(&self, count: usize, padding: usize, account: fn(usize, usize) -> usize) -> Payments {
        let mut facts = self.facts[..count].to_vec();
        for (index, (_, name, _)) in facts.iter_mut().enumerate() {
            *name = format!("acct-{:08}", account(index, name["acct-".len()..].parse().unwrap()));
        }
        let filler = String::from_iter(" and more words about order A-20931,".chars().cycle().take(padding));
        let edited = |lines: &[String]| {
            let edit = |(index, line): (usize, &String)| {
                let line = line.replacen(&self.facts[index].1, &facts[index].1, 1);
                format!("{}{filler}\"}}", line.strip_suffix("\"}").unwrap())
            };
            lines[..count].iter().enumerate().map(edit).collect()
        };
        Payments {
            events: edited(&self.events),
            masked: edited(&self.masked),
            cards: self.cards[..count].to_vec(),
            facts,
        }
    }

    /// An event, keyed by its account.
    pub fn record<'a>(&'a self, topic: &'a str, at: usize) -> BaseRecord<'a, str, str> {
        BaseRecord::to(topic).key(self.facts[at].1.as_str()).payload(self.events[at].as_str())
    }

    pub fn send(&self, broker: &Broker, topic: &str, range: Range<usize>) {
        broker.send(range.map(|at| self.record(topic, at)));
    }

    /// The results of `spend.yaml`, for the windows that these events close.
    pub fn closed_windows(&self) -> Vec<String> {
        self.windows_closed_by(self.facts.len())
    }

    /// The same for the first `count`.
    pub fn windows_closed_by(&self, count: usize) -> Vec<String> {
        let newest = self.facts[..count].iter().map(|(time, ..)| *time).max().unwrap();
        // Each partition has its own newest event, a little behind that one.
        let slack = 500 * i64::from(PARTITIONS);
        let watermark = newest - OUT_OF_ORDER;
        assert!(watermark % MINUTE > slack, "these events end too near the end of a window");
        self.windows_of(count, watermark)
    }

    /// The results for the first `count` events, once the watermark has come so far.
    pub fn windows_of(&self, count: usize, watermark: i64) -> Vec<String> {
        let mut totals = BTreeMap::<_, (i64, i64)>::new();
        for (time, account, cents) in &self.facts[..count] {
            let total = totals.entry((time / MINUTE * MINUTE, account)).or_default();
            *total = (total.0 + 1, total.1 + cents);
        }
        totals.retain(|(start, _), _| start + MINUTE <= watermark);
        let time = |millis| jiff::Timestamp::from_millisecond(millis).unwrap();
        let result = |((start, account), (payments, cents))| {
            let window = format!(r#""windowStart":"{}","windowEnd":"{}""#, time(start), time(start + MINUTE));
            format!(r#"{{{window},"account":"{account}","payments":{payments},"cents":{cents}}}"#)
        };
        totals.into_iter().map(result).collect()
    }

    pub fn planted(&self) -> Planted {
        let accounts: BTreeSet<_> = self.facts.iter().map(|(_, account, _)| account.clone()).collect();
        Planted { cards: spellings(&self.cards), accounts: spellings(accounts) }
    }
}

/// Finds each value as it is, in hex, and in base64 at any offset.
pub fn spellings(values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> AhoCorasick {
    let spell = |value: &[u8]| {
        // Only whole groups of three bytes are spelled the same wherever they stand.
        let groups =
            [0, 1, 2].map(|skip| BASE64_STANDARD.encode(&value[skip..skip + (value.len() - skip) / 3 * 3]));
        let texts = groups.into_iter().chain([hex::encode(value), hex::encode_upper(value)]);
        Vec::from_iter(texts.map(String::into_bytes).chain([value.to_vec()]))
    };
    AhoCorasick::new(values.into_iter().flat_map(|value| spell(value.as_ref()))).unwrap()
}

/// Searches for the values that must not leak.
pub struct Planted {
    cards: AhoCorasick,
    accounts: AhoCorasick,
}

impl Planted {
    /// How many card numbers and account names `bytes` has.
    pub fn count(&self, bytes: &[u8]) -> (usize, usize) {
        (self.cards.find_iter(bytes).count(), self.accounts.find_iter(bytes).count())
    }

    #[track_caller]
    pub fn assert_absent(&self, place: &str, bytes: &[u8]) {
        assert!(!bytes.is_empty(), "there is nothing to search in {place}");
        assert_eq!(self.count(bytes), (0, 0), "card numbers and account names in {place}");
    }
}

/// The same records, as often each, in any order.
#[track_caller]
pub fn assert_same(found: &[impl AsRef<str>], expected: &[impl AsRef<str>]) {
    let mut surplus = BTreeMap::<&str, i64>::new();
    found.iter().for_each(|record| *surplus.entry(record.as_ref()).or_default() += 1);
    expected.iter().for_each(|record| *surplus.entry(record.as_ref()).or_default() -= 1);
    surplus.retain(|_, count| *count != 0);
    let sample: Vec<_> = surplus.iter().take(4).collect();
    assert!(surplus.is_empty(), "{} records are surplus or missing, such as {sample:#?}", surplus.len());
}
