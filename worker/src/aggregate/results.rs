//! Writes a group's totals as a result record.

use std::fmt::Write;

use culvert_masking::json::quote;
use culvert_plan::Aggregate;
use jiff::Timestamp;

use super::{Group, Totals};
use crate::fault::Fault;
use crate::stage::{Outgoing, Output, Route};

pub(super) struct Results {
    window_millis: Option<i64>,
    /// Each field's name as JSON, with its colon.
    group_names: Vec<String>,
    total_names: Vec<(String, usize)>,
    /// The window fields of the last result, which the next one nearly always shares.
    window: Option<(i64, String)>,
    key: String,
    value: String,
}

impl Results {
    pub fn new(step: &Aggregate) -> Results {
        let label = |name: &str| {
            let mut label = String::new();
            quote(name, &mut label);
            label + ":"
        };
        Results {
            window_millis: step.window.as_ref().map(|window| window.size_millis),
            group_names: step.group_by.iter().map(|column| label(column.name())).collect(),
            total_names: step.results.iter().map(|(name, total)| (label(name), *total)).collect(),
            window: None,
            key: String::new(),
            value: String::new(),
        }
    }

    pub fn send(
        &mut self,
        route: Route,
        group: &Group,
        totals: &Totals,
        out: &mut impl Output,
    ) -> Result<(), Fault> {
        let Results { key, value, .. } = self;
        value.clear();
        value.push('{');
        if let Some(size) = self.window_millis {
            self.window.take_if(|(start, _)| *start != group.window_start);
            let start = group.window_start;
            value.push_str(&self.window.get_or_insert_with(|| (start, window_fields(start, start + size))).1);
        }
        for (name, json) in self.group_names.iter().zip(group.each_value()) {
            value.extend([name, json, ","]);
        }
        key.clear();
        key.extend([value.strip_suffix(',').unwrap_or(value), "}"]);
        for (name, total) in &self.total_names {
            match totals.0.get(*total).and_then(Option::as_ref) {
                Some(total) => drop(write!(value, "{name}{total},")),
                None => value.extend([name, "null,"]),
            }
        }
        value.pop();
        value.push('}');
        out.send(Outgoing { key: Some(key.as_bytes()), ..Outgoing::new(route, value.as_bytes()) })
    }
}

fn window_fields(start: i64, end: i64) -> String {
    let time = |millis| Timestamp::from_millisecond(millis).expect("event times and sizes are bounded");
    format!(r#""windowStart":"{}","windowEnd":"{}","#, time(start), time(end))
}
