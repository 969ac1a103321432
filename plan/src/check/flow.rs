//! A job's source, steps and sink, whether its manifest has them or its SQL compiles to them.

use culvert_crds::{Sink, Source, Step, StreamJobSpec};

use crate::problem::Problem;
use crate::{ComputedTime, Schemas, Tables, sql};

pub(crate) struct Flow {
    pub source: Source,
    pub steps: Vec<Step>,
    pub sink: Sink,
    pub sql: Option<FromSql>,
}

/// What SQL says beyond them.
pub(crate) struct FromSql {
    /// The line and column that each step comes from.
    pub places: Vec<String>,
    /// Takes the place of the clock in `source.eventTime`.
    pub time: Option<ComputedTime>,
    pub schemas: Schemas,
    pub tables: Tables,
}

impl Flow {
    pub(super) fn of(spec: &StreamJobSpec) -> Result<Flow, Problem> {
        let given = [
            ("source", spec.source.is_some()),
            ("steps", spec.steps.is_some()),
            ("sink", spec.sink.is_some()),
        ];
        if let Some((field, _)) = given.iter().find(|(_, is_given)| *is_given == spec.sql.is_some()) {
            let message =
                if spec.sql.is_some() { "has no use beside `sql`" } else { "is missing, and so is `sql`" };
            return Err(Problem::new(*field, message));
        }
        match &spec.sql {
            Some(text) => sql::compile(text, &spec.kafka).map_err(|refusal| Problem::new("sql", refusal)),
            None => Ok(Flow {
                source: spec.source.clone().unwrap_or_default(),
                steps: spec.steps.clone().unwrap_or_default(),
                sink: spec.sink.clone().unwrap_or_default(),
                sql: None,
            }),
        }
    }
}

/// Whether a job's `spec`, valid or not, may use the MaskingRule.
pub fn names_rule(spec: &serde_json::Value, rule: &str) -> bool {
    let masks = spec["steps"].as_array().into_iter().flatten().map(|step| &step["mask"]);
    let lists = masks.flat_map(|mask| [&mask["rules"], &mask["keyRules"]]).filter_map(|list| list.as_array());
    lists.flatten().any(|name| name == rule) || spec["sql"].as_str().is_some_and(|sql| sql.contains(rule))
}
