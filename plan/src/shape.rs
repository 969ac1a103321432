//! What gives stored state its meaning.

use serde_json::{Value, json};

use crate::{Plan, Stateful, StatefulKind, Window};

impl Plan {
    /// What gives stored state its meaning. State is used only by a plan with an equal shape.
    /// It is stored in the epoch record, so its form must not change.
    pub fn state_shape(&self) -> Value {
        json!({"topics": self.topics, "steps": Vec::from_iter(self.stateful.iter().map(shape))})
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
            // They name their topics by number.
            if self.stateful[index].holds_records() && stored["topics"] != json!(self.topics) {
                return Some(format!(
                    "the source's topics have changed, and the step `{name}` holds records of them"
                ));
            }
            let step = shape(&self.stateful[index]);
            let (field, now) = step.as_object()?.iter().find(|(field, now)| before[field] != **now)?;
            Some(format!("in the step `{name}`, {field} changed from {} to {now}", before[field]))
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
