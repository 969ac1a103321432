//! The topics that a job writes to.

use culvert_plan::Plan;

use super::admission::TopicLimits;
use super::replication::Replication;
use super::topics::{Admin, Internal, Topic};
use crate::fault::Fault;
use crate::shuffle::Shuffle;
use crate::stage::Route;

/// One of the user's topics.
pub(super) struct Destination {
    pub topic: Topic,
    /// As they were when the job started.
    pub limits: TopicLimits,
    /// Its place in [`Destinations::outputs`].
    pub index: usize,
}

pub(super) struct ShuffleLog {
    pub topic: Topic,
    pub shuffle: Shuffle,
    pub batch_bytes: usize,
}

pub(super) struct Destinations {
    pub sink: Destination,
    pub dead_letter: Option<Destination>,
    /// These two have one for each stateful step.
    pub late: Vec<Option<Destination>>,
    pub logs: Vec<ShuffleLog>,
    pub positions: Topic,
    /// What the job's own topics need.
    pub replication: Replication,
}

impl Destinations {
    /// It has no logs yet.
    pub fn find(plan: &Plan, admin: &Admin, sources: &[Topic]) -> Result<Destinations, Fault> {
        let mut indexes = 0..;
        let mut find = |name: &str| {
            let (topic, index) = (admin.require(name)?, indexes.next().unwrap_or_default());
            Ok::<_, Fault>(Destination { limits: admin.limits(&topic)?, topic, index })
        };
        let sink = find(&plan.sink_topic)?;
        let dead_letter = plan.dead_letter_topic.as_deref().map(&mut find).transpose()?;
        let late = plan.stateful.iter().map(|step| step.late_topic().map(&mut find).transpose());
        let replication = admin.replication_like(sources.iter().chain([&sink.topic]))?;
        Ok(Destinations {
            late: late.collect::<Result<_, _>>()?,
            positions: admin.ensure(&positions_name(plan), Internal::Positions, replication)?,
            logs: Vec::new(),
            sink,
            dead_letter,
            replication,
        })
    }

    pub fn outputs(&self) -> impl Iterator<Item = &Destination> {
        [&self.sink].into_iter().chain(&self.dead_letter).chain(self.late.iter().flatten())
    }

    /// Only a step that drops late records lacks a topic.
    pub fn of(&self, route: Route) -> Option<&Destination> {
        if let Route::Late(step) = route { self.late[step].as_ref() } else { Some(&self.sink) }
    }

    /// Names a topic that would refuse every record of the job.
    pub fn check_keys(&self, plan: &Plan) -> Result<(), Fault> {
        let late = self.late.iter().enumerate().map(|(step, it)| (it.as_ref(), plan.drops_keys_by(step)));
        let mut all = late.chain([(Some(&self.sink), plan.sink_has_no_keys())]);
        let unfit = all.find_map(|(it, is_keyless)| it.filter(|it| is_keyless && it.limits.is_compacted));
        unfit.map_or(Ok(()), |Destination { topic, .. }| {
            let message = format!(
                "the topic `{}` is compacted, so it refuses records without a key, and the job gives it no others; keep the keys or make tokens of them, or set its cleanup.policy to delete",
                topic.name
            );
            Err(Fault::lasting("TopicUnfit", message))
        })
    }
}

pub(super) fn positions_name(plan: &Plan) -> String {
    format!("{}.positions", plan.id)
}
