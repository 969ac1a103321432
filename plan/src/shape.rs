//! What gives stored state its meaning.

use std::collections::BTreeSet;

use culvert_masking::Format;
use serde_json::{Value, json};

use crate::{ComputeKind, Plan, Stateful, StatefulKind, Step, Window, digest};

const HELD: &str = "held";

impl Plan {
    /// What gives stored state its meaning. State is used only by a plan with an equal shape.
    /// It is stored in the epoch record, so its form must not change.
    pub fn state_shape(&self) -> Value {
        json!({"topics": self.topics, "steps": Vec::from_iter((0..self.stateful.len()).map(|index| self.step_shape(index)))})
    }

    fn step_shape(&self, index: usize) -> Value {
        let mut shape = shape(&self.stateful[index]);
        if self.stateful[index].holds_records() {
            shape[HELD] = json!(digest(&self.held_records(index)));
        }
        shape
    }

    /// How the records that a step holds were made, and what is made of them. They name their topics by number. And
    /// they were masked for the fields that are taken from them now, so no other may be taken.
    fn held_records(&self, index: usize) -> Value {
        let texts = |steps: &[Step]| {
            let computes = steps
                .iter()
                .filter_map(|step| if let Step::Compute(it) = step { Some(&it.kind) } else { None });
            BTreeSet::from_iter(computes.flat_map(|kind| match kind {
                ComputeKind::Filter(_) => Vec::new(),
                ComputeKind::Select(fields) => fields.iter().map(|(_, expr)| expr.text.clone()).collect(),
                ComputeKind::Explode(explode) => vec![explode.values.text.clone(), explode.alias.clone()],
                ComputeKind::Lookup(lookup) => vec![lookup.alias.clone()],
            }))
        };
        let format = match self.format_at(index + 1) {
            Format::Json => json!("Json"),
            Format::Text => json!("Text"),
            Format::Csv(csv) => json!([csv.columns, csv.delimiter]),
            Format::Typed(kind) => json!(format!("{kind:?}")),
        };
        let keys = self
            .key_columns()
            .iter()
            .flat_map(|it| &it.fields)
            .map(|(name, field)| [name.clone(), field.to_string()])
            .collect::<Vec<_>>();
        let next = self
            .stateful
            .get(index + 1)
            .iter()
            .flat_map(|step| &step.columns)
            .map(ToString::to_string)
            .collect::<BTreeSet<_>>();
        json!([
            self.topics,
            format,
            keys,
            texts(&self.stateless[..=index].concat()),
            texts(&self.stateless[index + 1]),
            next
        ])
    }

    /// Names the first difference from a stored [`Plan::state_shape`].
    pub fn shape_change(&self, stored: &Value) -> Option<String> {
        let shape = self.state_shape();
        self.shape_conflict(stored).or_else(|| {
            match self.stateful.iter().find(|step| !step_names(stored).contains(&step.name.as_str())) {
                Some(step) => Some(format!("the step `{}` is new", step.name)),
                None => (!self.stateful.is_empty() && shape["topics"] != stored["topics"]).then(|| {
                    format!("source.topics changed from {} to {}", stored["topics"], shape["topics"])
                }),
            }
        })
    }

    /// Names the first difference that not even a savepoint can bridge. It can take new steps and topics.
    pub fn shape_conflict(&self, stored: &Value) -> Option<String> {
        let mut earliest = 0;
        stored["steps"].as_array()?.iter().find_map(|before| {
            let name = before["name"].as_str().unwrap_or_default();
            let Some(index) = self.stateful.iter().position(|step| step.name == name) else {
                return Some(format!("the step `{name}` is gone, and its state would be lost"));
            };
            if index < std::mem::replace(&mut earliest, index) {
                return Some(format!("the step `{name}` has changed places with another stateful step"));
            }
            let step = self.step_shape(index);
            let (field, now) = step.as_object()?.iter().find(|(field, now)| before[field] != **now)?;
            Some(match (field.as_str(), &self.tables) {
                (HELD, _) => format!("the step `{name}` holds records, and their topics, their format or what is taken from them has changed"),
                // The texts that SQL is compiled to would tell its author nothing.
                ("groupBy", Some(_)) => format!("in the step `{name}`, the columns of GROUP BY have changed"),
                ("by", Some(_)) => format!("in the step `{name}`, the columns of PARTITION BY have changed"),
                ("compute", Some(_)) => format!("in the step `{name}`, the aggregates or their columns have changed"),
                _ => format!("in the step `{name}`, {field} changed from {} to {now}", before[field]),
            })
        })
    }
}

/// Of a stored [`Plan::state_shape`].
pub fn step_names(shape: &Value) -> Vec<&str> {
    shape["steps"].as_array().into_iter().flatten().filter_map(|step| step["name"].as_str()).collect()
}

fn shape(step: &Stateful) -> Value {
    match &step.kind {
        StatefulKind::Deduplicate(deduplicate) => json!({
            "name": step.name,
            "kind": if step.holds_records() { "deduplicateEarliest" } else { "deduplicate" },
            "by": Vec::from_iter(deduplicate.by.iter().map(|expr| &expr.text)),
            "withinMillis": deduplicate.within_millis,
        }),
        StatefulKind::Aggregate(aggregate) => json!({
                    "name": step.name,
                    "kind": "aggregate",
                    "groupBy": Vec::from_iter(aggregate.group_by.iter().map(|(_, expr)| &expr.text)),
                    "compute": Vec::from_iter(aggregate.aggregations.iter().map(|aggregation| &aggregation.text)),
                    "window": aggregate.window.as_ref().map(|window| match window {
                        Window::Session { gap } => json!({"gapMillis": gap}),
                        Window::Fixed(fixed) => {
                            let zone = fixed.zone.as_ref().and_then(|zone| zone.iana_name());
                            let slide = if fixed.is_cumulating { "stepMillis" } else { "slideMillis" };
        json!({"sizeMillis": fixed.size, slide: fixed.slide, "timeZone": zone})
                        }
                    }),
                }),
    }
}
