use serde_json::json;

use super::world::World;

impl World {
    /// Runs under a load that would keep one worker this busy, and gives each count in turn.
    fn under_load(&mut self, seconds: usize, percent: impl Fn(usize) -> u32) -> Vec<i32> {
        let mut counts = Vec::from_iter((0..seconds).map(|second| {
            let busy = percent(second) * 6_u32.div_ceil(self.job.status.workers as u32) / 6;
            (self.workers.busy_percent, self.workers.lag) =
                (busy.min(100), if busy > 90 { 50_000 } else { 0 });
            self.tick();
            self.job.status.workers
        }));
        counts.dedup();
        counts
    }
}

#[test]
fn a_new_count_restarts_no_worker_and_never_passes_the_partitions() {
    let mut world = World::running();
    for (asked, workers, reason) in [(3, 3, "Fixed"), (4, 4, "Uneven"), (50, 6, "LimitedByPartitions")] {
        world.job.spec["parallelism"] = json!({"workers": asked});
        assert_eq!(world.settle(), "Running");
        assert_eq!(
            (world.seen.pods.len(), &*world.job.status.scaling.reason, &*world.pod_uids()[0]),
            (workers, reason, "1")
        );
    }
}

#[test]
fn the_count_follows_the_load_in_even_steps_and_does_not_flap() {
    let mut world = World::stateful();
    world.job.spec["parallelism"] = json!({"max": 20});
    assert_eq!(world.under_load(700, |_| 10), [2, 1]);
    assert_eq!(world.under_load(600, |second| if second % 60 < 40 { 150 } else { 20 }), [1], "bursts");
    assert_eq!(world.under_load(600, |_| 400), [1, 2, 6]);
    assert!(world.job.status.scaling.message.contains("busy 100%"));
    assert_eq!(world.under_load(100, |_| 900), [6]);
    assert_eq!(world.job.status.scaling.reason, "AtMaximum");
    assert_eq!(world.under_load(1500, |_| 90), [6, 3, 2]);
    assert_eq!(world.under_load(1500, |second| 60 + second as u32 % 100), [2], "a load that wavers");
}

#[test]
fn lag_that_is_not_for_want_of_workers_adds_none() {
    let mut world = World::running();
    world.job.spec["parallelism"] = json!({"min": 2, "max": 6});
    (world.workers.busy_percent, world.workers.lag) = (5, 1_000_000);
    world.run(200);
    assert_eq!(world.job.status.workers, 2);
}
