//! The three conditions that GitOps tools read.

use culvert_plan::protocol::Trouble;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;

const READY: &str = "Ready";
const STALLED: &str = "Stalled";
const LONGEST_MESSAGE: usize = 4096;

/// Each is the one condition that is true.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Ready,
    Reconciling,
    Stalled,
}

pub fn conditions(
    health: Health,
    why: &Trouble,
    generation: i64,
    before: &[Condition],
    now: Timestamp,
) -> Vec<Condition> {
    let condition = |(name, meaning): (&str, Health)| {
        let status = if health == meaning { "True" } else { "False" };
        let unchanged = before.iter().find(|old| old.type_ == name && old.status == status);
        let explained = health == meaning || name == READY;
        Condition {
            type_: name.to_owned(),
            status: status.to_owned(),
            reason: why.reason.clone(),
            message: if explained {
                why.message[..why.message.floor_char_boundary(LONGEST_MESSAGE)].to_owned()
            } else {
                String::new()
            },
            observed_generation: Some(generation),
            last_transition_time: unchanged.map_or(Time(now), |old| old.last_transition_time.clone()),
        }
    };
    [(READY, Health::Ready), ("Reconciling", Health::Reconciling), (STALLED, Health::Stalled)]
        .map(condition)
        .into()
}

pub fn ready(conditions: &[Condition]) -> Option<&Condition> {
    conditions.iter().find(|condition| condition.type_ == READY)
}

/// The new `Ready` condition, and whether it is stalled, if that is worth an Event.
pub fn news<'a>(before: &[Condition], after: &'a [Condition]) -> Option<(&'a Condition, bool)> {
    let stalled = after.iter().any(|condition| condition.type_ == STALLED && condition.status == "True");
    let now = ready(after)?;
    let known = ready(before)
        .is_some_and(|then| then.reason == now.reason && (!stalled || then.message == now.message));
    (!known).then_some((now, stalled))
}
