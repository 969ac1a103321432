//! Checks `spec.steps`, and the settings that only some steps have a use for.

use std::collections::BTreeSet;

use culvert_crds::{self as crds, StreamJobSpec};
use culvert_masking::{Format, TEXT_FIELD};

use super::{names, state};
use crate::duration;
use crate::expr::{self, Column};
use crate::plan::{Aggregate, Explode, Step, Window};
use crate::problem::{Problem, ensure};
use crate::rules::RULES_HEADER;

/// The fields that records have at some step. `None` is JSON, which may have any.
type Fields = Option<BTreeSet<String>>;

pub(super) fn check(
    spec: &StreamJobSpec,
    format: &Format,
) -> Result<(Vec<Step>, Option<Aggregate>), Problem> {
    ensure(!spec.steps.is_empty(), "steps", "a job needs at least one step")?;
    let mut fields: Fields = match format {
        Format::Text => Some([TEXT_FIELD.to_owned()].into()),
        Format::Csv(csv) if !csv.columns.is_empty() => Some(csv.columns.iter().cloned().collect()),
        Format::Csv(_) | Format::Json => None,
    };
    let (mut steps, mut last) = (Vec::new(), None);
    for (index, step) in spec.steps.iter().enumerate() {
        let here = format!("steps[{index}]");
        ensure(last.is_none(), &here, "no step can follow `aggregate`")?;
        let under = |kind: &'static str| {
            let here = &here;
            move |problem: Problem| problem.under(format!("{here}.{kind}"))
        };
        match (&step.mask, &step.explode, &step.aggregate) {
            (Some(step), None, None) => steps.push(mask(step).map_err(under("mask"))?),
            (None, Some(step), None) => steps.push(explode(step, &mut fields).map_err(under("explode"))?),
            (None, None, Some(step)) => {
                last = Some(aggregate(step, spec, &fields, &format!("{here}.aggregate"))?)
            }
            _ => return Err(Problem::new(here, "set exactly one of `mask`, `explode` and `aggregate`")),
        }
    }
    ensure(last.is_some() || spec.state.is_none(), "state", "has no use without an `aggregate` step")?;
    let windowed = last.as_ref().is_some_and(|aggregate| aggregate.window.is_some());
    ensure(windowed || spec.source.event_time.is_none(), "source.eventTime", "has no use without a window")?;
    ensure(
        !windowed || *format != Format::Text,
        "source.format",
        "a window needs a time field, which Text lacks",
    )?;
    if let Some(aggregate) = &last {
        let keeps_headers =
            spec.steps.iter().flat_map(|step| &step.mask).any(|mask| mask.keep_headers.is_some());
        let has_late_topic = aggregate.window.as_ref().is_some_and(|window| window.late_topic.is_some());
        ensure(
            has_late_topic || !keeps_headers,
            "steps",
            "`keepHeaders` has no use, as an aggregate's results have none",
        )?;
        narrow_explodes(&mut steps, aggregate);
    }
    Ok((steps, last))
}

fn mask(mask: &crds::Mask) -> Result<Step, Problem> {
    ensure(!mask.rules.is_empty(), "rules", "name at least one MaskingRule")?;
    mask.rules.iter().try_for_each(|name| names::object("rules", name))?;
    for (index, name) in mask.keep_headers.iter().flatten().enumerate() {
        let plain = !name.is_empty() && !name.contains(['*', '\0']) && name != RULES_HEADER;
        ensure(
            plain,
            &format!("keepHeaders[{index}]"),
            format!("must be a header's exact name, and not {RULES_HEADER}"),
        )?;
    }
    Ok(Step::Mask(mask.clone()))
}

fn explode(explode: &crds::Explode, fields: &mut Fields) -> Result<Step, Problem> {
    let values = expr::parse_array(&explode.values).map_err(|error| Problem::new("values", error))?;
    known("values", values.column(), fields)?;
    ensure(!explode.alias.is_empty(), "as", "must not be empty")?;
    if let Some(fields) = fields {
        fields.insert(explode.alias.clone());
    }
    Ok(Step::Explode(Explode { values, alias: explode.alias.clone(), needed: None }))
}

fn known(field: &str, column: &Column, fields: &Fields) -> Result<(), Problem> {
    let Some(fields) = fields else { return Ok(()) };
    let list = fields.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    let exists = column.path().len() == 1 && fields.contains(column.name());
    ensure(exists, field, format!("there is no field `{column}`; records here have {list}"))
}

fn aggregate(
    step: &crds::Aggregate,
    spec: &StreamJobSpec,
    fields: &Fields,
    here: &str,
) -> Result<Aggregate, Problem> {
    let state = spec.state.as_ref();
    let state = state.ok_or(Problem::new("state", "an `aggregate` step needs `storage` and `encryption`"))?;
    let mut aggregate = Aggregate {
        name: step.name.clone(),
        group_by: Vec::new(),
        functions: Vec::new(),
        results: Vec::new(),
        window: window(step, &spec.source, here)?,
        state: state::check(state).map_err(|problem| problem.under("state"))?,
    };
    outputs(step, fields, &mut aggregate).map_err(|problem| problem.under(here))?;
    Ok(aggregate)
}

fn outputs(step: &crds::Aggregate, fields: &Fields, aggregate: &mut Aggregate) -> Result<(), Problem> {
    names::step(&step.name)?;
    ensure(!step.compute.is_empty(), "compute", "name at least one result, as in `total: count(*)`")?;
    let mut taken = BTreeSet::new();
    if step.window.is_some() {
        taken.extend(["windowStart", "windowEnd"].map(str::to_owned));
    }
    let mut claim = |field: &str, name: &str| {
        ensure(taken.insert(name.to_owned()), field, format!("a result would have two fields named `{name}`"))
    };
    for text in step.group_by.iter().flatten() {
        let column = expr::parse_column(text).map_err(|error| Problem::new("groupBy", error))?;
        known("groupBy", &column, fields)?;
        claim("groupBy", column.name())?;
        aggregate.group_by.push(column);
    }
    let mut computed = Vec::new();
    for (name, text) in &step.compute {
        let field = format!("compute.{name}");
        let function = expr::parse_function(text).map_err(|error| Problem::new(&field, error))?;
        function.argument().into_iter().try_for_each(|column| known(&field, column, fields))?;
        claim(&field, name)?;
        aggregate.results.push((name.clone(), 0));
        computed.push((computed.len(), function));
    }
    computed.sort_by_cached_key(|(_, function)| function.to_string());
    for (result, function) in computed {
        aggregate.results[result].1 = aggregate.functions.len();
        aggregate.functions.push(function);
    }
    Ok(())
}

fn window(step: &crds::Aggregate, source: &crds::Source, here: &str) -> Result<Option<Window>, Problem> {
    let late_field = format!("{here}.late");
    let Some(window) = &step.window else {
        return ensure(step.late.is_none(), &late_field, "has no use without a window").map(|()| None);
    };
    let late_topic = match step.late.as_ref().map(|late| (&late.topic, &late.drop)) {
        Some((topic @ Some(_), None) | (topic @ None, Some(_))) => topic.clone(),
        _ => {
            return Err(Problem::new(
                late_field,
                "a window needs exactly one of `topic: NAME` and `drop: {}`",
            ));
        }
    };
    let size_field = format!("{here}.window.tumbling.size");
    let size_millis =
        duration::millis(&window.tumbling.size).map_err(|error| Problem::new(&size_field, error))?;
    ensure(size_millis > 0, &size_field, "must not be zero")?;
    let time = source.event_time.as_ref();
    let time = time.ok_or(Problem::new(
        "source.eventTime",
        "a window needs it, as in `{field: ts, format: UnixMillis}`",
    ))?;
    Ok(Some(Window {
        size_millis,
        time_field: expr::parse_column(&time.field)
            .map_err(|error| Problem::new("source.eventTime.field", error))?,
        time_format: time.format,
        out_of_order_millis: duration::millis(time.out_of_order.as_deref().unwrap_or("5s"))
            .map_err(|error| Problem::new("source.eventTime.outOfOrder", error))?,
        late_topic,
    }))
}

/// Tells each `explode` which fields are read after it. A mask or a late topic reads them all.
fn narrow_explodes(steps: &mut [Step], aggregate: &Aggregate) {
    if aggregate.window.as_ref().is_some_and(|window| window.late_topic.is_some()) {
        return;
    }
    let mut needed: BTreeSet<_> = aggregate.columns().map(|column| column.path()[0].clone()).collect();
    for step in steps.iter_mut().rev() {
        let Step::Explode(explode) = step else { return };
        explode.needed = Some(needed.clone());
        needed.insert(explode.values.column().path()[0].clone());
    }
}
