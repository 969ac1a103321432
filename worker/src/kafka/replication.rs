//! How safe the job's own topics must be. They hold its state and its place, so one lost disk must not
//! lose them where it would not lose the source or the sink. Pure.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Replication {
    pub replicas: u32,
    /// `min.insync.replicas`
    pub in_sync: u32,
}

impl Replication {
    pub const NONE: Replication = Replication { replicas: 1, in_sync: 1 };

    /// As safe as both.
    pub fn max(self, other: Replication) -> Replication {
        let replicas = self.replicas.max(other.replicas);
        Replication { replicas, in_sync: self.in_sync.max(other.in_sync).min(replicas) }
    }

    /// With three replicas, a write can wait for a second and still go on while one broker is away.
    pub fn for_new_topic(self) -> Replication {
        self.max(Replication { replicas: 1, in_sync: if self.replicas >= 3 { 2 } else { 1 } })
    }

    /// Says what a topic lacks, if it is less safe than this.
    pub fn shortfall(self, topic: &str, actual: Replication) -> Option<String> {
        (actual.replicas < self.replicas || actual.in_sync < self.in_sync).then(|| {
            format!(
                "the topic `{topic}` has a replication factor of {} and min.insync.replicas={}, where the source or the sink has {} and {}",
                actual.replicas, actual.in_sync, self.replicas, self.in_sync
            )
        })
    }
}

#[test]
fn an_internal_topic_is_as_safe_as_the_safest_of_the_users() {
    let of = |replicas, in_sync| Replication { replicas, in_sync };
    assert_eq!(of(3, 1).max(of(1, 1)).for_new_topic(), of(3, 2));
    assert_eq!(of(2, 1).for_new_topic(), of(2, 1));
    assert_eq!(of(5, 1).max(of(3, 3)).for_new_topic(), of(5, 3));
    assert_eq!(Replication::NONE.max(of(1, 2)), of(1, 1));
    assert_eq!(
        [of(3, 2), of(3, 1), of(2, 2)].map(|it| of(3, 2).shortfall("t", it).is_some()),
        [false, true, true]
    );
}
