//! Packs what goes to the next stage into frames, and tells each shard how far the inputs have come.

use std::time::{Duration, Instant};

use super::Output;
use crate::fault::Fault;
use crate::shuffle::{Frame, Progress};

/// A frame is sent before it grows past this, which is well inside a broker's default 1 MB.
const FRAME_BYTES: usize = 512 << 10;
/// How soon a shard that gets no data hears that a watermark has moved.
pub(super) const ANNOUNCE_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Pending {
    frame: Frame,
    bytes: usize,
    /// It has been given something in this transaction.
    is_fed: bool,
    /// It has been sent the progress as it stands.
    is_told: bool,
}

pub(super) struct Frames {
    step: usize,
    shards: Vec<Pending>,
    pub bytes: usize,
    /// Entries, until they are taken.
    pub sent: u64,
    progress: Progress,
    told_all: Option<Instant>,
}

impl Frames {
    pub fn new(step: usize, shards: usize) -> Frames {
        let shards = (0..shards).map(|_| Pending::default()).collect();
        Frames { step, shards, bytes: 0, sent: 0, progress: Progress::default(), told_all: None }
    }

    pub fn shards(&self) -> usize {
        self.shards.len()
    }

    /// The frame that has room for `bytes` more.
    pub fn with_room(
        &mut self,
        shard: usize,
        bytes: usize,
        out: &mut dyn Output,
    ) -> Result<&mut Frame, Fault> {
        if self.shards[shard].bytes + bytes > FRAME_BYTES.min(out.frame_room()) {
            self.send(shard, out)?;
        }
        self.bytes += bytes;
        let pending = &mut self.shards[shard];
        (pending.bytes, pending.is_fed) = (pending.bytes + bytes, true);
        Ok(&mut pending.frame)
    }

    fn send(&mut self, shard: usize, out: &mut dyn Output) -> Result<(), Fault> {
        let Pending { frame, bytes, .. } = &mut self.shards[shard];
        if *bytes == 0 {
            return Ok(());
        }
        self.bytes -= std::mem::take(bytes);
        self.sent += frame.entries();
        out.shuffle(self.step, shard, std::mem::take(frame))
    }

    pub fn send_all(&mut self, out: &mut dyn Output) -> Result<(), Fault> {
        (0..self.shards()).try_for_each(|shard| self.send(shard, out))
    }

    /// Sends everything, and then `progress`.
    pub fn flush(&mut self, progress: Progress, now: Instant, out: &mut dyn Output) -> Result<(), Fault> {
        // Other workers learn from the committed offsets that a partition has woken. They then
        // count on every shard having heard of it.
        let idle = |progress: &Progress| {
            Vec::from_iter(progress.marks.iter().map(|(input, mark)| (*input, mark.idle_at)))
        };
        let to_all = self.told_all.is_none_or(|then| now >= then + ANNOUNCE_EVERY)
            || idle(&progress) != idle(&self.progress)
            || !out.spaces_out_progress();
        if to_all {
            self.told_all = Some(now);
        }
        let is_new = progress != self.progress;
        let bytes = 16 + 40 * (progress.partitions.len() + progress.marks.len() + progress.unread.len());
        for shard in 0..self.shards() {
            let Pending { is_fed, is_told, .. } = self.shards[shard];
            let is_untold = is_new || !is_told;
            let tells = is_untold && (is_fed || to_all) && !progress.marks.is_empty();
            if tells {
                self.with_room(shard, bytes, out)?.progress = Some(progress.clone());
            }
            self.send(shard, out)?;
            (self.shards[shard].is_fed, self.shards[shard].is_told) = (false, tells || !is_untold);
        }
        self.progress = progress;
        Ok(())
    }

    /// Drops what was gathered, and has every shard told again.
    pub fn reset(&mut self) {
        *self = Frames::new(self.step, self.shards());
    }
}
