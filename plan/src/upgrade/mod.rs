//! Which changes of a running job its state can follow, and how.

mod masks;

use culvert_crds::{OpeningCause, UpgradeMode};
use serde_json::json;

pub(crate) use masks::fed_by_database;
pub use masks::{masking, masking_change, read_by_state, stored_masking_change};

use crate::rules::Rules;
use crate::{Compute, ComputeKind, Plan, Step};

const DISCARD: &str = "undo it, or set upgrade.mode to DiscardState to go on with empty state";

/// A job with its rules.
#[derive(Clone, Copy)]
pub struct Version<'a> {
    pub plan: &'a Plan,
    pub rules: &'a Rules,
}

/// How `next` takes over from `running`: in a new epoch, or in the same one. An error names what
/// state cannot follow, and the way out.
pub fn succession(
    running: Version,
    next: Version,
    mode: UpgradeMode,
    restores: bool,
) -> Result<Option<OpeningCause>, String> {
    let (before, plan) = (running.plan, next.plan);
    let Some(old) = &before.state else {
        let cause = if restores { OpeningCause::Restore } else { OpeningCause::Discard };
        return Ok(plan.state.as_ref().map(|_| cause));
    };
    if plan.state.as_ref().is_some_and(|new| new.storage.identity() != old.storage.identity()) {
        return Err(
            "state.storage names another place; undo it, or restore a Savepoint into a new StreamJob"
                .to_owned(),
        );
    } else if restores {
        return Ok(Some(OpeningCause::Restore));
    } else if mode == UpgradeMode::DiscardState {
        return Ok(Some(OpeningCause::Discard));
    }
    let shape = before.state_shape();
    if let Some(conflict) = plan.shape_conflict(&shape).or_else(|| masking_change(running, next)) {
        return Err(format!("{conflict}; {DISCARD}"));
    }
    let shards = plan.state.as_ref().and_then(|state| state.shards);
    let resharded = (shards.is_some() && shards != old.shards).then(|| "state.shards has changed".to_owned());
    let reshaped = plan.shape_change(&shape).or(resharded);
    if mode == UpgradeMode::Savepoint {
        return Ok(reshaped.map(|_| OpeningCause::Upgrade));
    }
    match reshaped.or_else(|| change_in_flight(before, plan)) {
        Some(change) => {
            Err(format!("{change}, which takes a savepoint; undo it, or set upgrade.mode to Savepoint"))
        }
        None => Ok(None),
    }
}

/// Without a savepoint, a shuffle log still has records that the old steps before it made, for the
/// new steps after it to finish. A step that has moved from the one side to the other would miss them.
fn change_in_flight(before: &Plan, plan: &Plan) -> Option<String> {
    let effect = |step: &Step| match step {
        Step::Mask(mask) | Step::MaskKey(mask, _) => json!(mask),
        Step::Compute(Compute { kind: ComputeKind::Lookup(it), .. }) => {
            json!([it.query.text(|number| it.arguments[number].text.clone()), it.alias])
        }
        Step::Compute(Compute { kind: ComputeKind::Filter(condition), .. }) => json!(condition.text),
        Step::Compute(Compute { kind: ComputeKind::Explode(explode), .. }) => {
            json!([explode.values.text, explode.alias])
        }
        Step::Compute(Compute { kind: ComputeKind::Select(fields), .. }) => {
            fields.iter().map(|(name, expr)| (name, expr.text.as_str())).collect()
        }
    };
    let differ = |[old, new]: [&[Vec<Step>]; 2]| {
        !old.iter().flatten().map(effect).eq(new.iter().flatten().map(effect))
    };
    plan.stateful.iter().enumerate().find_map(|(index, step)| {
        let (old, new) = (before.stateless.split_at(index + 1), plan.stateless.split_at(index + 1));
        if differ([old.0, new.0]) && differ([old.1, new.1]) {
            Some(format!("steps have changed both before and after the step `{}`", step.name))
        } else {
            (before.format_at(index + 1) != plan.format_at(index + 1))
                .then(|| format!("the step `{}` gets another format", step.name))
        }
    })
}
