//! Which records a topic takes. One that the broker refuses fails its whole transaction, so it must be known
//! for invalid before it is sent, or at least before it is sent again. Pure.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rdkafka::error::RDKafkaErrorCode as Code;

use crate::clock::Now;
use crate::invalid::Invalid;
use crate::stage::{Header, Outgoing};

/// The library refuses a larger record, however well it compresses.
pub(super) const LARGEST_RECORD_BYTES: usize = 4 * culvert_masking::MAX_RECORD_BYTES;
/// More than the framing of a batch and its one record.
pub(super) const FRAMING_BYTES: usize = 200;
/// The library compresses in blocks of this size.
const LZ4_BLOCK_BYTES: usize = 64 << 10;
/// A refusal has to outlast the reading of its transaction's records again, and no change at the broker for long.
const REMEMBER_FOR: Duration = Duration::from_secs(600);

/// From a topic's settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct TopicLimits {
    /// The most that a batch of records may take, once it is compressed.
    pub batch_bytes: usize,
    pub is_compacted: bool,
    /// How far a timestamp may be from the broker's clock, in milliseconds.
    most_ahead: i64,
    most_behind: i64,
}

impl TopicLimits {
    pub fn read<'a>(setting: impl Fn(&str) -> Option<&'a str>) -> TopicLimits {
        let millis = |name| setting(name).and_then(|it| it.parse().ok()).unwrap_or(i64::MAX);
        let either_way = millis("message.timestamp.difference.max.ms");
        TopicLimits {
            batch_bytes: setting("max.message.bytes").and_then(|it| it.parse().ok()).unwrap_or(usize::MAX),
            is_compacted: setting("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
            most_ahead: millis("message.timestamp.after.max.ms").min(either_way),
            most_behind: millis("message.timestamp.before.max.ms").min(either_way),
        }
    }
}

/// A record that the broker has refused.
pub(super) struct Refusal {
    pub topic: String,
    fingerprint: u64,
    /// Zero is none, for which the library takes the time of sending.
    timestamp: i64,
    /// Of several records in a batch, each is only called invalid, whatever the cause.
    code: Code,
}

impl Refusal {
    /// `None` if the error says nothing about this very record.
    pub fn of(code: Code, record: &impl rdkafka::Message, timestamp: i64) -> Option<Refusal> {
        matches!(code, Code::InvalidRecord | Code::InvalidTimestamp | Code::MessageSizeTooLarge).then(|| {
            Refusal {
                topic: record.topic().to_owned(),
                fingerprint: fingerprint(record.key(), record.payload()),
                timestamp,
                code,
            }
        })
    }
}

fn fingerprint(key: Option<&[u8]>, value: Option<&[u8]>) -> u64 {
    let hash =
        |bytes: Option<&[u8]>, seed| bytes.map_or(seed, |it| xxhash_rust::xxh3::xxh3_64_with_seed(it, seed));
    hash(value, hash(key, 0) ^ 1)
}

/// What one topic's refusals have shown.
#[derive(Clone)]
struct Refused {
    last: Instant,
    /// Each fingerprint, with its timestamp and whether it was too large.
    records: BTreeSet<(u64, i64, bool)>,
    /// Those that were out of range. What a job makes of their records may differ each time, as with `now()`.
    timestamps: BTreeSet<i64>,
    /// The least that a refused timestamp was ahead of the worker's clock, and behind it. The topic's own
    /// limits count from the broker's clock, and ours may be wrong.
    ahead: i64,
    behind: i64,
}

impl Refused {
    fn new(last: Instant) -> Refused {
        Refused {
            last,
            records: BTreeSet::new(),
            timestamps: BTreeSet::new(),
            ahead: i64::MAX,
            behind: i64::MAX,
        }
    }
}

#[derive(Clone)]
pub(super) struct Admission {
    pub limits: TopicLimits,
    refused: Option<Refused>,
}

impl Admission {
    pub fn new(limits: TopicLimits) -> Admission {
        Admission { limits, refused: None }
    }

    /// `limits` were read after the refusals. Where they have changed, they explain them.
    /// Returns whether there is anything new.
    pub fn learn<'a>(
        &mut self,
        limits: TopicLimits,
        refusals: impl Iterator<Item = &'a Refusal>,
        now: Now,
    ) -> bool {
        if limits != self.limits {
            *self = Admission::new(limits);
            return true;
        }
        let mut is_new = false;
        for &Refusal { fingerprint, timestamp, code, .. } in refusals {
            let refused = self.refused.get_or_insert(Refused::new(now.instant));
            let (ahead, behind) =
                (timestamp.saturating_sub(now.millis), now.millis.saturating_sub(timestamp));
            let is_out_of_range = code == Code::InvalidTimestamp
                || code == Code::InvalidRecord
                    && timestamp != 0
                    && (ahead > limits.most_ahead || behind > limits.most_behind);
            refused.last = now.instant;
            is_new |= match is_out_of_range {
                true => refused.timestamps.insert(timestamp),
                false => refused.records.insert((fingerprint, timestamp, code == Code::MessageSizeTooLarge)),
            };
            if is_out_of_range && ahead > limits.most_ahead {
                refused.ahead = refused.ahead.min(ahead);
            } else if is_out_of_range && timestamp != 0 && behind > limits.most_behind {
                refused.behind = refused.behind.min(behind);
            }
        }
        is_new
    }

    /// After a commit, which no refused record was in.
    pub fn committed(&mut self, now: Instant) {
        self.refused.take_if(|refused| now > refused.last + REMEMBER_FOR);
    }

    /// `compresses` is whether the producer's codec packs at least as well as LZ4.
    #[inline]
    pub fn check(&self, record: &Outgoing, compresses: bool, now: impl Fn() -> i64) -> Result<(), Invalid> {
        if self.limits.is_compacted && record.key.is_none() {
            return Err(Invalid::NoKeyForTopic);
        } else if !self.has_room_for(record, compresses) {
            return Err(Invalid::TooLargeForTopic);
        }
        let Some(refused) = &self.refused else { return Ok(()) };
        let is_out_of_range =
            |it: i64| it.saturating_sub(now()) >= refused.ahead || now().saturating_sub(it) >= refused.behind;
        let (own, timestamp) = (fingerprint(record.key, record.value), record.timestamp.unwrap_or(0));
        if timestamp != 0 && (refused.timestamps.contains(&timestamp) || is_out_of_range(timestamp)) {
            return Err(Invalid::TimestampRefused);
        }
        match refused.records.range((own, timestamp, false)..=(own, timestamp, true)).next() {
            Some((_, _, true)) => Err(Invalid::TooLargeForTopic),
            Some(_) => Err(Invalid::Refused),
            None => Ok(()),
        }
    }

    fn has_room_for(&self, record: &Outgoing, compresses: bool) -> bool {
        let (value, limit) = (record.value.unwrap_or_default(), self.limits.batch_bytes);
        let rest = FRAMING_BYTES
            + length(record.key)
            + record.rules_header.map_or(0, str::len)
            + header_bytes(record.headers);
        // Another implementation of LZ4 compresses it, hence the margin.
        let compressed = || {
            value
                .chunks(LZ4_BLOCK_BYTES)
                .map(|block| lz4_flex::block::compress(block).len() * 11 / 10 + 8)
                .sum::<usize>()
        };
        rest + value.len() <= LARGEST_RECORD_BYTES
            && (rest + value.len() <= limit || compresses && rest + compressed() <= limit)
    }
}

pub(super) fn length(bytes: Option<&[u8]>) -> usize {
    bytes.map_or(0, <[u8]>::len)
}

/// At most, in a batch.
pub(super) fn header_bytes(headers: &[Header]) -> usize {
    headers.iter().map(|(name, value)| 10 + name.len() + length(*value)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stage::{Origin, Route};

    const HOUR: i64 = 3_600_000;

    fn limits(policy: &'static str) -> TopicLimits {
        TopicLimits::read(|name| match name {
            "cleanup.policy" => Some(policy),
            "message.timestamp.after.max.ms" => Some("3600000"),
            _ => None,
        })
    }

    fn refusal(value: &[u8], timestamp: i64) -> Refusal {
        Refusal {
            topic: String::new(),
            fingerprint: fingerprint(None, Some(value)),
            timestamp,
            code: Code::InvalidRecord,
        }
    }

    fn check(admission: &Admission, value: &[u8], timestamp: i64, now: i64) -> Result<(), Invalid> {
        let record =
            Outgoing { timestamp: Some(timestamp), ..Outgoing::new(Route::Sink, value, Origin::default()) };
        admission.check(&record, true, || now)
    }

    #[test]
    fn a_timestamp_is_judged_by_the_brokers_refusals_and_not_by_a_slow_clock() {
        let (mut admission, now) = (Admission::new(limits("delete")), Now { millis: 0, ..Now::read() });
        assert_eq!(check(&admission, b"right", 5 * HOUR, 0), Ok(()));
        admission.learn(limits("delete"), [refusal(b"fast", 7 * HOUR)].iter(), now);
        assert_eq!(check(&admission, b"other", 7 * HOUR + 9, 9), Err(Invalid::TimestampRefused));
        assert_eq!(check(&admission, b"made anew", 7 * HOUR, 9), Err(Invalid::TimestampRefused));
        assert_eq!(check(&admission, b"fast", 5 * HOUR, 9), Ok(()));
        admission.committed(now.instant + 2 * REMEMBER_FOR);
        assert_eq!(check(&admission, b"fast", 7 * HOUR, 0), Ok(()));
    }

    #[test]
    fn a_refusal_that_no_setting_explains_holds_for_that_record_alone() {
        let (mut admission, now) = (Admission::new(limits("delete")), Now { millis: 5, ..Now::read() });
        let news = [(); 2].map(|()| admission.learn(limits("delete"), [refusal(b"odd", 5)].iter(), now));
        assert_eq!(news, [true, false]);
        assert_eq!(
            [b"odd", b"any"].map(|value| check(&admission, value, 5, 5)),
            [Err(Invalid::Refused), Ok(())]
        );
    }

    #[test]
    fn a_changed_setting_explains_a_refusal() {
        let mut admission = Admission::new(limits("delete"));
        admission.learn(limits("compact,delete"), [refusal(b"keyless", 1)].iter(), Now::read());
        assert_eq!(check(&admission, b"any", 1, 1), Err(Invalid::NoKeyForTopic));
        admission.learn(limits("delete"), [].iter(), Now::read());
        assert_eq!(check(&admission, b"keyless", 1, 1), Ok(()));
    }
}
