//! The three conditions that GitOps tools read, and two that only warn.

pub use culvert_monitor::Health;
use culvert_plan::protocol::Trouble;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;

const READY: &str = "Ready";
const STALLED: &str = "Stalled";
pub const RULES_MATCH: &str = "RulesMatch";
pub const PROTECTED: &str = "Protected";
const LONGEST_MESSAGE: usize = 4096;

pub fn conditions(
    health: Health,
    why: &Trouble,
    generation: i64,
    before: &[Condition],
    now: Timestamp,
) -> Vec<Condition> {
    let mut all = before.to_vec();
    for (name, meaning) in
        [(READY, Health::Ready), ("Reconciling", Health::Reconciling), (STALLED, Health::Stalled)]
    {
        let message = if health == meaning || name == READY { why.message.as_str() } else { "" };
        set(&mut all, name, Some(health == meaning), &Trouble::new(&why.reason, message), generation, now);
    }
    all
}

/// `None` is `Unknown`.
pub fn set(
    all: &mut Vec<Condition>,
    name: &str,
    holds: Option<bool>,
    why: &Trouble,
    generation: i64,
    now: Timestamp,
) {
    let status = holds.map_or("Unknown", |holds| if holds { "True" } else { "False" });
    let unchanged = all.iter().find(|old| old.type_ == name && old.status == status);
    let condition = Condition {
        type_: name.to_owned(),
        status: status.to_owned(),
        reason: why.reason.clone(),
        message: why.message[..why.message.floor_char_boundary(LONGEST_MESSAGE)].to_owned(),
        observed_generation: Some(generation),
        last_transition_time: unchanged.map_or(Time(now), |old| old.last_transition_time.clone()),
    };
    match all.iter_mut().find(|old| old.type_ == name) {
        Some(old) => *old = condition,
        None => all.push(condition),
    }
}

pub fn ready(conditions: &[Condition]) -> Option<&Condition> {
    conditions.iter().find(|condition| condition.type_ == READY)
}

/// The conditions that are worth an Event, and whether each is a warning.
pub fn news<'a>(before: &[Condition], after: &'a [Condition]) -> Vec<(&'a Condition, bool)> {
    let stalled = after.iter().any(|condition| condition.type_ == STALLED && condition.status == "True");
    let warnings =
        after.iter().filter(|it| [RULES_MATCH, PROTECTED].contains(&&*it.type_) && it.status == "False");
    let is_new = |(now, is_warning): &(&Condition, bool)| {
        !before.iter().any(|then| {
            (&then.type_, &then.reason) == (&now.type_, &now.reason)
                && (!is_warning || then.message == now.message)
        })
    };
    ready(after)
        .map(|it| (it, stalled))
        .into_iter()
        .chain(warnings.map(|it| (it, true)))
        .filter(is_new)
        .collect()
}
