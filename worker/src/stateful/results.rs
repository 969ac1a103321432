//! Writes a group's totals as a record.

use std::fmt::Write;
use std::ops::Range;

use culvert_masking::json::quote;
use culvert_plan::expr::{Expr, ExprError, Row, Values};
use culvert_plan::time::timestamp;
use culvert_plan::{Aggregate, Fixed, Window};
use jiff::tz::TimeZone;

use super::Total;
use crate::shuffle::END_OF_VALUE;

pub struct Results {
    zone: Option<TimeZone>,
    /// Each field's name as JSON, with its colon.
    group_names: Vec<String>,
    computed: Vec<(String, Expr)>,
    /// The window fields of the last result, which the next one nearly always shares.
    window: (Range<i64>, String),
    pub key: String,
    pub value: String,
}

impl Results {
    pub fn new(step: &Aggregate) -> Results {
        let label = |name: &str| {
            let mut label = String::new();
            quote(name, &mut label);
            label + ":"
        };
        Results {
            zone: if let Some(Window::Fixed(Fixed { zone, .. })) = &step.window {
                zone.clone()
            } else {
                None
            },
            group_names: step.group_by.iter().map(|(name, _)| label(name)).collect(),
            computed: step.results.iter().map(|(name, expr)| (label(name), expr.clone())).collect(),
            window: Default::default(),
            key: String::new(),
            value: String::new(),
        }
    }

    /// Fills `key` and `value`.
    pub fn write(&mut self, total: &Total, now: i64) -> Result<(), ExprError> {
        if let Some(window) = total.window.as_ref().filter(|window| **window != self.window.0) {
            self.window = (window.clone(), self.window_fields(window));
        }
        let Results { key, value, .. } = self;
        value.clear();
        value.push('{');
        value.push_str(&self.window.1);
        let mut rest = total.values;
        for name in &self.group_names {
            let end = rest.bytes().position(|byte| byte == END_OF_VALUE as u8).unwrap_or(rest.len());
            value.push_str(name);
            value.push_str(&rest[..end]);
            value.push(',');
            rest = rest.get(end + 1..).unwrap_or_default();
        }
        key.clear();
        key.push_str(value.strip_suffix(',').unwrap_or(value));
        key.push('}');
        let mut totals = Values::new();
        total.totals.values().for_each(|total| totals.push(total));
        for (name, expr) in &self.computed {
            value.push_str(name);
            expr.with_value(&Row { values: &totals, now, ..Row::default() }, |it| {
                it.write_json(value);
                Ok(())
            })?;
            value.push(',');
        }
        value.pop();
        value.push('}');
        Ok(())
    }

    fn window_fields(&self, window: &Range<i64>) -> String {
        let mut fields = String::new();
        for (name, time) in [("windowStart", timestamp(window.start)), ("windowEnd", timestamp(window.end))] {
            _ = match &self.zone {
                Some(zone) => {
                    write!(fields, r#""{name}":"{}","#, time.display_with_offset(zone.to_offset(time)))
                }
                None => write!(fields, r#""{name}":"{time}","#),
            };
        }
        fields
    }
}
