//! A plan's stages in words. It names steps and rules, and quotes no expression, as one can hold a value.

use jiff::SignedDuration;
use serde::Serialize;

use crate::{ComputeKind, Plan, Stateful, StatefulKind, Step, Window};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StageOutline {
    pub name: String,
    pub steps: Vec<String>,
}

impl Plan {
    /// The number keeps a step named `source` apart, and sorts the stages.
    pub fn stage_name(&self, stage: usize) -> String {
        format!("{stage}-{}", stage.checked_sub(1).map_or("source", |step| &self.stateful[step].name))
    }

    pub fn outline(&self) -> Vec<StageOutline> {
        let stage = |(stage, steps): (usize, &Vec<Step>)| {
            let first = stage.checked_sub(1).map(|step| stateful(&self.stateful[step]));
            let sums_up =
                self.stateful.get(stage).and_then(Stateful::aggregate).map(|_| "pre-aggregate".to_owned());
            StageOutline {
                name: self.stage_name(stage),
                steps: first.into_iter().chain(steps.iter().map(stateless)).chain(sums_up).collect(),
            }
        };
        self.stateless.iter().enumerate().map(stage).collect()
    }
}

fn stateless(step: &Step) -> String {
    match step {
        Step::Mask(mask) => format!("mask with {}", mask.rules.join(", ")),
        Step::MaskKey(mask, _) => format!("mask the key with {}", mask.rules.join(", ")),
        Step::Compute(compute) => match &compute.kind {
            ComputeKind::Filter(_) => "filter".to_owned(),
            ComputeKind::Lookup(lookup) => format!("look up {} in {}", lookup.alias, lookup.query.name),
            ComputeKind::Select(_) => "select".to_owned(),
            ComputeKind::Explode(explode) => format!("explode as {}", explode.alias),
        },
    }
}

fn stateful(step: &Stateful) -> String {
    let length = |millis| format!("{:#}", SignedDuration::from_millis(millis));
    match (&step.kind, step.window()) {
        (StatefulKind::Deduplicate(it), _) => {
            let kept = if step.holds_records() { ", keeping the earliest" } else { "" };
            format!("deduplicate within {}{kept}", length(it.within_millis))
        }
        (_, None) => "running totals".to_owned(),
        (_, Some(Window::Session { gap })) => format!("sessions with a gap of {}", length(*gap)),
        (_, Some(Window::Fixed(it))) if it.is_cumulating => {
            format!("windows that grow by {}, up to {}", length(it.slide), length(it.size))
        }
        (_, Some(Window::Fixed(it))) if it.size == it.slide => format!("windows of {}", length(it.size)),
        (_, Some(Window::Fixed(it))) => format!("windows of {}, every {}", length(it.size), length(it.slide)),
    }
}
