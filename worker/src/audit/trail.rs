//! Which rules have masked which offsets of one partition, until the audit log has it. Pure.
//!
//! A trail is committed with the offset, so no crash can leave a stretch out. One may be written
//! twice, or again when it has grown: both times it has the same `from` and `since`.

use serde::{Deserialize, Serialize};

/// Offset metadata may have 4096 bytes in all.
const MOST_BYTES: usize = 3000;
const SPAN_BYTES: usize = 170;
const UNKNOWN: &str = "unknown";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    /// `to` is the first offset after it.
    pub from: i64,
    pub to: i64,
    /// As the header `culvert.rules`.
    pub rules: String,
    /// In milliseconds since 1970.
    pub since: i64,
    pub until: i64,
    pub records: u64,
    pub invalid: u64,
}

pub struct Trail {
    pub spans: Vec<Span>,
    offset: i64,
    /// So many of the first are on their way to the log, and must not change.
    handed: usize,
    /// The last one is from before the partition came here, perhaps from before a restore.
    is_inherited: bool,
}

impl Trail {
    pub fn new(spans: Vec<Span>, offset: i64) -> Trail {
        Trail { spans, offset, handed: 0, is_inherited: true }
    }

    /// Adds a transaction that ends before `offset`.
    pub fn extend(&mut self, offset: i64, rules: &str, [records, invalid]: [u64; 2], now: i64) {
        let from = std::mem::replace(&mut self.offset, offset);
        if records == 0 {
            return;
        }
        let rules = if rules.len() > MOST_BYTES / 3 { UNKNOWN } else { rules };
        let is_open = !std::mem::take(&mut self.is_inherited) && self.spans.len() > self.handed;
        match self.spans.last_mut().filter(|last| is_open && last.rules == rules) {
            Some(last) => {
                (last.to, last.until, last.records, last.invalid) =
                    (offset, now, last.records + records, last.invalid + invalid)
            }
            None => self.spans.push(Span {
                from,
                to: offset,
                rules: rules.to_owned(),
                since: now,
                until: now,
                records,
                invalid,
            }),
        }
        // Only many changes of rules or owners while storage is away get here.
        while self.spans.iter().map(|span| SPAN_BYTES + span.rules.len()).sum::<usize>() > MOST_BYTES {
            let (next, first) = (self.spans.remove(1), &mut self.spans[0]);
            if next.rules != first.rules {
                UNKNOWN.clone_into(&mut first.rules);
            }
            (first.from, first.to, first.until) =
                (first.from.min(next.from), first.to.max(next.to), next.until);
            (first.records, first.invalid, self.handed) =
                (first.records + next.records, first.invalid + next.invalid, 0);
        }
    }

    /// All of it must be committed.
    pub fn hand_over(&mut self) -> Vec<Span> {
        self.handed = self.spans.len();
        self.spans.clone()
    }

    pub fn forget_handed(&mut self) {
        self.spans.drain(..std::mem::take(&mut self.handed));
    }
}

#[test]
fn every_offset_stays_covered_and_the_trail_stays_small() {
    let mut trail = Trail::new(Vec::new(), 10);
    trail.extend(15, "a", [5, 1], 1);
    trail.extend(16, "a", [0, 0], 2);
    trail.extend(20, "a", [4, 0], 3);
    assert_eq!(
        trail.hand_over(),
        [Span { from: 10, to: 20, rules: "a".into(), since: 1, until: 3, records: 9, invalid: 1 }]
    );
    trail.extend(21, "a", [1, 0], 4);
    trail.forget_handed();
    for offset in 22..100 {
        trail.extend(offset, &format!("rules@{offset:016}"), [1, 0], i64::MAX);
    }
    let spans = trail.hand_over();
    assert!(
        serde_json::json!(spans).to_string().len() < MOST_BYTES
            && spans.windows(2).all(|pair| pair[0].to == pair[1].from)
    );
    assert_eq!(
        (spans[0].from, &*spans[0].rules, spans.iter().map(|span| span.records).sum::<u64>()),
        (20, UNKNOWN, 79)
    );
}
