//! The records of the shuffle topic: a version byte and a [`Frame`], compressed, then sealed.

use compact_str::CompactString;
use culvert_keys::{KeyRing, Purpose};
use culvert_plan::Plan;
use culvert_state::Lineage;
use serde::{Deserialize, Serialize};

use crate::fault::Fault;
use crate::stage::{Input, Origin};
use crate::stateful::Totals;

const FRAME_VERSION: u8 = 1;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Frame {
    /// For `aggregate`.
    pub partials: Vec<(Group, Totals)>,
    /// For `deduplicate`.
    pub records: Vec<Carried>,
    /// It takes effect after the others.
    pub progress: Option<Progress>,
}

impl Frame {
    pub fn entries(&self) -> u64 {
        (self.partials.len() + self.records.len()) as u64
    }
}

/// Ends each of a group's values. JSON text never holds it.
pub const END_OF_VALUE: char = '\0';

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Group {
    /// The start of a stretch of time whose records share all their windows. Zero for running totals.
    pub pane: i64,
    /// The `groupBy` values, each as JSON in its one canonical spelling.
    pub values: CompactString,
}

/// State is stored by shard, so this must never change.
pub fn shard_of(values: &str, shards: usize) -> usize {
    (xxhash_rust::xxh3::xxh3_64(values.as_bytes()) % shards as u64) as usize
}

/// A whole record.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Carried {
    /// As [`Group::values`]. Empty if all are null.
    pub by: String,
    pub text: String,
    pub key: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
    pub rules_header: Option<String>,
    pub timestamp: Option<i64>,
    pub origin: Origin,
    pub time: i64,
    pub watermark: Option<i64>,
}

impl Carried {
    /// More than it takes, in memory or in a frame.
    pub fn weight(&self) -> usize {
        let length = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(0, Vec::len);
        let headers = self.headers.iter().map(|(name, value)| 16 + name.len() + length(value)).sum::<usize>();
        let rules = self.rules_header.as_ref().map_or(0, String::len);
        size_of::<Carried>() + self.by.len() + self.text.len() + length(&self.key) + headers + rules
    }
}

/// How far the inputs of the stage before have come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// How many partitions each of its topics has, so that a shard knows whom to wait for.
    pub partitions: Vec<u32>,
    /// Of the sender's own inputs. Each replaces the last.
    pub marks: Vec<(Input, Mark)>,
    /// Others' inputs that have unread records, each with its end. Whatever their owners have said,
    /// they are not idle before that.
    pub unread: Vec<(Input, i64)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub watermark: Option<i64>,
    /// The offset at which it is idle, if it is.
    pub idle_at: Option<i64>,
}

#[derive(Clone)]
pub struct Shuffle {
    pub keys: KeyRing,
    /// What a frame is bound to, along with its shard.
    place: String,
}

impl Shuffle {
    pub fn new(plan: &Plan, lineage: &Lineage, step: usize) -> Shuffle {
        Shuffle {
            keys: lineage.keys.clone(),
            place: format!("{}/{}/{}", plan.id, lineage.epoch.name, plan.stateful[step].name),
        }
    }

    pub fn seal(&self, shard: usize, frame: &Frame) -> Vec<u8> {
        let plain = postcard::to_stdvec(frame).expect("plain data always encodes");
        let packed = [&[FRAME_VERSION], lz4_flex::block::compress_prepend_size(&plain).as_slice()].concat();
        self.keys.seal(Purpose::Shuffle, &format!("{}/{shard}", self.place), &packed)
    }

    pub fn open(&self, shard: usize, offset: i64, sealed: &[u8]) -> Result<Frame, Fault> {
        let unreadable = |cause: &dyn std::fmt::Display| {
            let message = format!(
                "the shuffle record at partition {shard}, offset {offset} cannot be read: {cause}; start over with a new id"
            );
            Fault::lasting("ShuffleDamaged", message)
        };
        let packed = self.keys.open(Purpose::Shuffle, &format!("{}/{shard}", self.place), sealed);
        let packed = packed.map_err(|error| unreadable(&error))?;
        let Some((&FRAME_VERSION, compressed)) = packed.split_first() else {
            return Err(unreadable(&"it is from a newer release"));
        };
        let plain =
            lz4_flex::block::decompress_size_prepended(compressed).map_err(|error| unreadable(&error))?;
        postcard::from_bytes(&plain).map_err(|error| unreadable(&error))
    }
}
