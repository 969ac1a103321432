//! The records of the shuffle topic: a version byte and a [`Frame`], compressed, then sealed.

use culvert_keys::{DataKey, Purpose};
use culvert_plan::Plan;
use culvert_state::Lineage;
use serde::{Deserialize, Serialize};

use crate::aggregate::{Group, Totals};
use crate::fault::Fault;
use crate::stage::Input;

const FRAME_VERSION: u8 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Watermarks {
    /// How many partitions each source topic has, so that a shard knows whom to wait for.
    pub partitions: Vec<u32>,
    pub watermarks: Vec<(Input, i64)>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Frame {
    pub partials: Vec<(Group, Totals)>,
    /// They take effect after the partials.
    pub watermarks: Watermarks,
}

#[derive(Clone)]
pub struct Shuffle {
    key: DataKey,
    /// What a frame is bound to, along with its shard.
    place: String,
    pub shards: usize,
}

impl Shuffle {
    pub fn new(plan: &Plan, lineage: &Lineage) -> Shuffle {
        Shuffle {
            key: lineage.key.clone(),
            place: format!("{}/{}", plan.id, lineage.epoch.name),
            shards: lineage.epoch.shards as usize,
        }
    }

    pub fn seal(&self, shard: usize, frame: &Frame) -> Vec<u8> {
        let plain = postcard::to_stdvec(frame).expect("plain data always encodes");
        let packed = [&[FRAME_VERSION], lz4_flex::block::compress_prepend_size(&plain).as_slice()].concat();
        self.key.seal(Purpose::Shuffle, &format!("{}/{shard}", self.place), &packed)
    }

    pub fn open(&self, shard: usize, offset: i64, sealed: &[u8]) -> Result<Frame, Fault> {
        let unreadable = |cause: &dyn std::fmt::Display| {
            let message =
                format!("the shuffle record at partition {shard}, offset {offset} cannot be read: {cause}");
            Fault::lasting("ShuffleDamaged", message)
        };
        let packed = self.key.open(Purpose::Shuffle, &format!("{}/{shard}", self.place), sealed);
        let packed = packed.map_err(|error| unreadable(&error))?;
        let Some((&FRAME_VERSION, compressed)) = packed.split_first() else {
            return Err(unreadable(&"it is from a newer release"));
        };
        let plain =
            lz4_flex::block::decompress_size_prepended(compressed).map_err(|error| unreadable(&error))?;
        postcard::from_bytes(&plain).map_err(|error| unreadable(&error))
    }
}
