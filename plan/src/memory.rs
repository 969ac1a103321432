//! Shares a worker's memory limit out among everything that grows with the load.

use crate::expr::Decimal;
use crate::{Plan, Problem};

pub const MIB: usize = 1 << 20;
/// The program and its libraries, its threads, TLS and the compiled rules.
const FIXED: usize = 56 * MIB;
const LEAST_FOR_EACH_STAGE: usize = 36 * MIB;

/// In bytes. What is not shared out is left for compactions, checkpoints, the record in hand and the allocator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Budget {
    /// For the whole worker.
    pub block_cache: usize,
    pub write_buffers: usize,
    /// For each stage: changes that have not reached RocksDB.
    pub changes: usize,
    /// For each stage: what it gathers for the next one between two commits.
    pub gathered: usize,
    /// For each stage: records that the consumer holds ready.
    pub fetched: usize,
    /// For each stage: records that the broker has not confirmed.
    pub unsent: usize,
    /// What the source's fetches bring on top of `fetched`, once they are decompressed.
    pub decompressed: usize,
    /// For one batch, as the broker sends it.
    pub largest_batch: usize,
    pub record: RecordBudget,
}

/// What one record may take. It is in memory several times over, on its way from one topic to another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RecordBudget {
    /// As it is read, and as each step leaves it.
    pub text: usize,
    /// For the matches of a mask.
    pub matches: usize,
}

impl Budget {
    pub fn new(plan: &Plan, limit: usize) -> Result<Budget, Problem> {
        let (stages, free) = (plan.stateless.len(), limit.saturating_sub(FIXED));
        let (largest_batch, for_record) = ((limit / 3).clamp(24 * MIB, 1024 * MIB), free.max(16 * MIB));
        let record = RecordBudget { text: for_record / 8, matches: for_record / 4 };
        let Some(tuning) = plan.state.as_ref().map(|state| state.rocksdb) else {
            let queue = (free / 4).clamp(2 * MIB, 10 * MIB);
            let (fetched, unsent, decompressed) = (queue, queue, (free / 5 * 2).max(2 * MIB));
            return Ok(Budget { fetched, unsent, decompressed, largest_batch, record, ..Budget::default() });
        };
        let least = FIXED + stages * LEAST_FOR_EACH_STAGE;
        if limit < least {
            let message = format!("this job needs at least {}Mi, and has {}Mi", least / MIB, limit / MIB);
            return Err(Problem::new("resources.limits.memory", message));
        }
        let (block_cache, write_buffers) =
            (tuning.block_cache.unwrap_or(free / 5), tuning.write_buffers.unwrap_or(free / 8));
        if block_cache + write_buffers > limit / 2 {
            let message = format!(
                "the block cache and the write buffers take {}Mi, which is more than half of the memory limit of {}Mi",
                (block_cache + write_buffers) / MIB,
                limit / MIB
            );
            return Err(Problem::new("state.rocksdb", message));
        }
        // Past the caps, more would only make the pauses longer.
        let rest = free - block_cache - write_buffers;
        let share = |percent: usize, among: usize, cap: usize| (rest / 100 * percent / among).min(cap * MIB);
        Ok(Budget {
            block_cache,
            write_buffers,
            changes: share(18, stages - 1, 128),
            gathered: share(8, stages - 1, 16),
            fetched: share(14, stages, 16),
            unsent: share(8, stages, 16),
            decompressed: share(25, 1, 1024),
            largest_batch,
            record,
        })
    }
}

/// Reads a size as Kubernetes writes it.
pub fn bytes(text: &str) -> Result<usize, String> {
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let power = |units: [&str; 5]| units.iter().position(|known| *known == unit).map(|power| power as u32);
    let scale = power(["", "Ki", "Mi", "Gi", "Ti"]).map(|power| 1024_i64.pow(power));
    let scale = scale.or(power(["", "k", "M", "G", "T"]).map(|power| 1000_i64.pow(power)));
    let bytes = scale.and_then(|scale| Decimal::parse(number).ok()?.floor_of_times(scale)?.try_into().ok());
    bytes.ok_or_else(|| format!("`{text}` is not a size, such as `512Mi` or `2Gi`"))
}
