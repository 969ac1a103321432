//! The records of the shuffle topic: a version byte and a [`Frame`], compressed, then sealed.

use compact_str::CompactString;
use culvert_keys::{KeyRing, Purpose};
use culvert_plan::Plan;
use culvert_state::Lineage;
use serde::{Deserialize, Serialize};

use crate::fault::Fault;
use crate::stage::{Input, Origin, OwnedHeaders};
use crate::stateful::Totals;

const FRAME_VERSION: u8 = 2;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Frame {
    /// Set when it is sealed.
    pub serial: Option<Serial>,
    /// For `aggregate`.
    pub partials: Vec<Partial>,
    /// For sessions.
    pub stragglers: Vec<Straggler>,
    /// For `deduplicate`.
    pub records: Vec<Carried>,
    /// It takes effect after the others.
    pub progress: Option<Progress>,
    /// A replay must give just what readers have seen, so such a frame keeps that version's rules for
    /// records behind the shard's watermark.
    #[serde(skip)]
    pub is_version_1: bool,
}

impl Frame {
    pub fn entries(&self) -> u64 {
        (self.partials.len() + self.stragglers.len() + self.records.len()) as u64
    }
}

#[derive(Deserialize)]
struct FrameVersion1 {
    /// Each with its pane and its values.
    partials: Vec<((i64, CompactString), Totals)>,
    records: Vec<Carried>,
    progress: Option<Progress>,
}

impl From<FrameVersion1> for Frame {
    fn from(FrameVersion1 { partials, records, progress }: FrameVersion1) -> Frame {
        let partial = |((pane, values), totals)| Partial {
            group: Group { pane, first_end: None, values },
            totals,
            records: 1,
        };
        let partials = partials.into_iter().map(partial).collect();
        Frame { partials, records, progress, is_version_1: true, ..Frame::default() }
    }
}

/// Tells a frame from a copy of it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Serial {
    /// Random, and new with each producer.
    pub writer: [u8; 16],
    /// It rises with each of the writer's frames.
    pub sequence: i64,
}

/// The totals of some records of one group.
#[derive(Debug, Serialize, Deserialize)]
pub struct Partial {
    pub group: Group,
    pub totals: Totals,
    /// One that `explode` has made several rows of counts with its first.
    pub records: u64,
}

/// Ends each of a group's values. JSON text never holds it.
pub const END_OF_VALUE: char = '\0';

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Group {
    /// The start of a stretch of time whose records share all their windows. Zero for running totals.
    pub pane: i64,
    /// For records that have missed some of those windows: the end of the first that they count in.
    pub first_end: Option<i64>,
    /// The `groupBy` values, each as JSON in its one canonical spelling.
    pub values: CompactString,
}

/// A record behind its partition's watermark. Only its shard knows which sessions it can still join.
#[derive(Debug, Serialize, Deserialize)]
pub struct Straggler {
    /// As [`Group::values`].
    pub values: CompactString,
    pub totals: Totals,
    /// As [`Partial::records`].
    pub records: u64,
    pub time: i64,
    pub watermark: i64,
    pub origin: Origin,
    /// Only for one that is too far behind to start a session. Without it, the late topic gets a partial result.
    pub if_late: Option<LateRecord>,
}

/// A record as the late topic is to get it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LateRecord {
    pub key: Option<Vec<u8>>,
    pub value: Vec<u8>,
    pub headers: OwnedHeaders,
    pub rules_header: Option<String>,
    pub timestamp: Option<i64>,
    pub origin: Origin,
}

impl LateRecord {
    /// More than it takes, in memory or in a frame.
    pub fn weight(&self) -> usize {
        size_of::<LateRecord>()
            + self.value.len()
            + envelope_weight(&self.key, &self.headers, &self.rules_header)
    }
}

fn envelope_weight(key: &Option<Vec<u8>>, headers: &OwnedHeaders, rules_header: &Option<String>) -> usize {
    let length = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(0, Vec::len);
    let headers = headers.iter().map(|(name, value)| 16 + name.len() + length(value)).sum::<usize>();
    length(key) + headers + rules_header.as_ref().map_or(0, String::len)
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
    pub headers: OwnedHeaders,
    pub rules_header: Option<String>,
    pub timestamp: Option<i64>,
    pub origin: Origin,
    pub time: i64,
    pub watermark: Option<i64>,
}

impl Carried {
    /// More than it takes, in memory or in a frame.
    pub fn weight(&self) -> usize {
        let envelope = envelope_weight(&self.key, &self.headers, &self.rules_header);
        size_of::<Carried>() + self.by.len() + self.text.len() + envelope
    }
}

/// How far the inputs of the stage before have come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// How many partitions each of its topics has, so that a shard knows whom to wait for.
    pub partitions: Vec<u32>,
    /// Of the sender's own inputs. Each replaces the last.
    pub marks: Vec<(Input, Mark)>,
    /// Inputs that have unread records, each with its end. Whatever their marks say, they are not idle
    /// before that.
    pub unread: Vec<(Input, i64)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub watermark: Option<i64>,
    /// The offset at which it is idle, if it is.
    pub idle_at: Option<i64>,
}

impl Serial {
    pub fn of_new_writer() -> Serial {
        Serial { writer: culvert_keys::random(), sequence: 0 }
    }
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

    /// `last` is that of the writer's last frame, and is moved on.
    pub fn seal(&self, shard: usize, mut frame: Frame, last: &mut Serial) -> Vec<u8> {
        last.sequence += 1;
        frame.serial = Some(*last);
        let plain = postcard::to_stdvec(&frame).expect("plain data always encodes");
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
        let Some((&version @ 1..=FRAME_VERSION, compressed)) = packed.split_first() else {
            return Err(unreadable(&"it is from a newer release"));
        };
        let plain =
            lz4_flex::block::decompress_size_prepended(compressed).map_err(|error| unreadable(&error))?;
        let frame = match version {
            1 => postcard::from_bytes::<FrameVersion1>(&plain).map(Frame::from),
            _ => postcard::from_bytes(&plain),
        };
        frame.map_err(|error| unreadable(&error))
    }
}
