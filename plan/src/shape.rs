//! Which changes of a job its state can follow.

use serde_json::{Value, json};

use crate::{Plan, State, Stateful, StatefulKind, Window};

impl Plan {
    /// What gives stored state its meaning. State is used only by a plan with an equal shape.
    /// It is stored in the epoch record, so its form must not change.
    pub fn state_shape(&self) -> Value {
        json!({"topics": self.topics, "steps": Vec::from_iter(self.stateful.iter().map(shape))})
    }

    /// Names the first thing that keeps this plan from carrying on with the state of `running`.
    pub fn state_conflict(&self, running: &Plan) -> Option<String> {
        let differs =
            |of: fn(&State) -> String| self.state.as_ref().map(of) != running.state.as_ref().map(of);
        let shards = |plan: &Plan| plan.state.as_ref()?.shards;
        let change = if differs(|state| state.storage.identity()) {
            Some("state.storage names another place")
        } else if differs(|state| state.master_key.identity()) {
            Some("state.encryption names another key")
        } else {
            (shards(self).is_some() && shards(self) != shards(running)).then_some("state.shards has changed")
        };
        self.shape_change(&running.state_shape()).or(change.map(str::to_owned))
    }

    /// Names the first difference from a stored [`Plan::state_shape`].
    pub fn shape_change(&self, stored: &Value) -> Option<String> {
        let (shape, none) = (self.state_shape(), Vec::new());
        let [steps, before] = [&shape, stored].map(|shape| shape["steps"].as_array().unwrap_or(&none));
        let [names, earlier] =
            [steps, before].map(|steps| Value::from_iter(steps.iter().map(|step| step["name"].clone())));
        if names != earlier {
            return Some(format!("the stateful steps changed from {earlier} to {names}"));
        } else if !steps.is_empty() && shape["topics"] != stored["topics"] {
            return Some(format!("source.topics changed from {} to {}", stored["topics"], shape["topics"]));
        }
        steps.iter().zip(before).find_map(|(step, before)| {
            let (field, now) = step.as_object()?.iter().find(|(field, now)| before[field] != **now)?;
            Some(format!("in the step {}, {field} changed from {} to {now}", step["name"], before[field]))
        })
    }
}

fn shape(step: &Stateful) -> Value {
    match &step.kind {
        StatefulKind::Deduplicate(deduplicate) => json!({
            "name": step.name,
            "kind": "deduplicate",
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
                    json!({"sizeMillis": fixed.size, "slideMillis": fixed.slide, "timeZone": zone})
                }
            }),
        }),
    }
}
