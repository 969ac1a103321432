//! How much to ask of a broker at once. The client library decompresses all that a fetch brings, whatever
//! its queue holds already, and a batch can expand hundreds of times. Pure.

use culvert_plan::memory::Budget;

use super::client::RECORD_OVERHEAD_BYTES;

/// The library's least. A broker still sends the first batch whole.
const LEAST_BYTES: usize = 1_000;
/// Up to this much expansion, the budget holds even if it sets in without warning.
const SUDDEN_EXPANSION: usize = 200;

/// It starts small, and doubles while the reader has to wait and what arrives leaves room for that.
pub(super) struct FetchSize {
    pub bytes: usize,
    most_bytes: usize,
    /// For the records that have been fetched and not yet read.
    room: usize,
    /// These three count from the last decision.
    has_run_dry: bool,
    most_held: usize,
    taken: usize,
}

impl FetchSize {
    /// Each of the `brokers` can have a fetch on its way.
    pub fn new(budget: &Budget, brokers: usize) -> FetchSize {
        let most_bytes = (budget.decompressed / SUDDEN_EXPANSION / brokers.max(1)).min(budget.fetched / 8);
        FetchSize {
            bytes: LEAST_BYTES,
            most_bytes: most_bytes.max(LEAST_BYTES),
            room: budget.fetched + budget.decompressed,
            has_run_dry: false,
            most_held: 0,
            taken: 0,
        }
    }

    /// So many `records` of so many `bytes` were taken, and `waiting` are left. Returns a new size.
    pub fn observe(&mut self, records: usize, bytes: usize, waiting: usize) -> Option<usize> {
        let each = bytes / records.max(1) + RECORD_OVERHEAD_BYTES;
        (self.most_held, self.taken) =
            (self.most_held.max((records + waiting) * each), self.taken + records * each);
        self.has_run_dry |= waiting == 0;
        // By then, fetches of the present size have arrived from all brokers.
        if self.taken < 4 * self.most_held {
            return None;
        }
        let next = match std::mem::take(&mut self.most_held) {
            held if held > self.room => self.bytes / 4,
            held if 3 * held <= self.room && self.has_run_dry => self.bytes * 2,
            _ => self.bytes,
        };
        let next = next.clamp(LEAST_BYTES, self.most_bytes);
        (self.taken, self.has_run_dry) = (0, false);
        (std::mem::replace(&mut self.bytes, next) != next).then_some(next)
    }
}

#[test]
fn fetches_grow_as_far_as_their_expansion_allows() {
    let budget = Budget { fetched: 10 << 20, decompressed: 80 << 20, ..Budget::default() };
    for expansion in [1, 190, 5_000, 40_000] {
        let mut size = FetchSize::new(&budget, 1);
        for _ in 0..100 {
            let fetched = (size.bytes * expansion).div_ceil(10_000);
            assert!(fetched * 10_000 <= size.room, "{expansion}");
            (0..fetched).rev().for_each(|waiting| _ = size.observe(1, 10_000, waiting));
        }
        assert!(size.bytes == size.most_bytes || size.bytes * expansion > size.room / 4, "{expansion}");
    }
}
