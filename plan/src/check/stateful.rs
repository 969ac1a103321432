//! Checks `aggregate` and `deduplicate`. `here` is the step's place in the manifest.

use std::collections::BTreeSet;

use culvert_crds as crds;

use super::names;
use crate::duration::length;
use crate::expr::Scope;
use crate::problem::{Problem, ensure};
use crate::{Aggregate, Deduplicate, Fixed, StatefulKind, Window, time};

const HOUR: i64 = 3_600_000;
/// A window is fired by reading all its panes side by side.
const MOST_PANES: i64 = 2000;
const MOST_AGGREGATIONS: usize = 200;

pub(super) fn deduplicate(
    step: &crds::Deduplicate,
    here: &str,
    scope: &mut Scope,
) -> Result<StatefulKind, Problem> {
    names::step(&step.name).map_err(|problem| problem.under(here))?;
    ensure(!step.by.is_empty(), &format!("{here}.by"), "name at least one field")?;
    let by =
        step.by.iter().enumerate().map(|(index, text)| scope.value(&format!("{here}.by[{index}]"), text));
    let (by, within_millis) =
        (by.collect::<Result<_, _>>()?, length(&format!("{here}.within"), &step.within, "1ms")?);
    Ok(StatefulKind::Deduplicate(Deduplicate { by, within_millis, keep: step.keep.unwrap_or_default() }))
}

/// Also gives the names of a result's fields.
pub(super) fn aggregate(
    step: &crds::Aggregate,
    here: &str,
    scope: &mut Scope,
) -> Result<(StatefulKind, BTreeSet<String>), Problem> {
    let (window, late_topic) =
        names::step(&step.name).and_then(|()| timing(step)).map_err(|it| it.under(here))?;
    let compute = format!("{here}.compute");
    ensure(!step.compute.is_empty(), &compute, "name at least one result, as in `total: count(*)`")?;
    let mut taken =
        BTreeSet::from_iter(window.iter().flat_map(|_| ["windowStart", "windowEnd"]).map(str::to_owned));
    let mut claim = |field: &str, name: &str| {
        ensure(taken.insert(name.to_owned()), field, format!("a result would have two fields named `{name}`"))
    };
    let mut group_by = Vec::new();
    for (index, text) in step.group_by.iter().flatten().enumerate() {
        let place = format!("{here}.groupBy[{index}]");
        let (name, expr) = scope.named(&place, text)?;
        claim(&place, &name)?;
        group_by.push((name, expr));
    }
    step.compute.keys().try_for_each(|name| claim(&format!("{compute}.{name}"), name))?;

    // Read once to find the aggregations, and again when they are in their stored order.
    let results = |scope: &mut Scope| {
        let result = |(name, text): (&String, &String)| {
            Ok((name.clone(), scope.value(&format!("{compute}.{name}"), text)?))
        };
        step.compute.iter().map(result).collect::<Result<Vec<_>, Problem>>()
    };
    scope.aggregations = Some(Vec::new());
    results(scope)?;
    scope.aggregations.iter_mut().for_each(|all| all.sort_by(|a, b| a.text.cmp(&b.text)));
    let (results, aggregations) = (results(scope)?, scope.aggregations.take().unwrap_or_default());
    ensure(!aggregations.is_empty(), &compute, "needs an aggregate, as in `total: count(*)`")?;
    ensure(
        aggregations.len() <= MOST_AGGREGATIONS,
        &compute,
        format!("may have at most {MOST_AGGREGATIONS} aggregates"),
    )?;
    Ok((StatefulKind::Aggregate(Aggregate { group_by, aggregations, results, window, late_topic }), taken))
}

/// The window and its late topic.
fn timing(step: &crds::Aggregate) -> Result<(Option<Window>, Option<String>), Problem> {
    let Some(settings) = &step.window else {
        return ensure(step.late.is_none(), "late", "has no use without a window").map(|()| (None, None));
    };
    match step.late.as_ref().map(|late| (&late.topic, &late.drop)) {
        Some((topic @ Some(_), None) | (topic @ None, Some(_))) => {
            Ok((Some(window(settings).map_err(|problem| problem.under("window"))?), topic.clone()))
        }
        _ => Err(Problem::new("late", "a window needs exactly one of `topic: NAME` and `drop: {}`")),
    }
}

fn window(window: &crds::Window) -> Result<Window, Problem> {
    let (kind, size, (slide_field, slide), zone) =
        match (&window.tumbling, &window.hopping, &window.cumulating, &window.session) {
            (Some(it), None, None, None) => ("tumbling", &it.size, ("size", &it.size), &it.time_zone),
            (None, Some(it), None, None) => ("hopping", &it.size, ("slide", &it.slide), &it.time_zone),
            (None, None, Some(it), None) => ("cumulating", &it.size, ("step", &it.step), &it.time_zone),
            (None, None, None, Some(it)) => {
                return Ok(Window::Session { gap: length("session.gap", &it.gap, "1ms")? });
            }
            _ => {
                return Err(Problem::new(
                    "",
                    "set exactly one of `tumbling`, `hopping`, `cumulating` and `session`",
                ));
            }
        };
    fixed(size, (slide_field, slide), zone.as_deref(), window.cumulating.is_some())
        .map(Window::Fixed)
        .map_err(|problem| problem.under(kind))
}

fn fixed(
    size: &str,
    (field, slide): (&str, &str),
    zone: Option<&str>,
    is_cumulating: bool,
) -> Result<Fixed, Problem> {
    let named = |name| time::zone(name).map_err(|flaw| Problem::new("timeZone", format!("`{name}` {flaw}")));
    let (size, slide) = (length("size", size, "1ms")?, length(field, slide, "1ms")?);
    let fixed = Fixed { size, slide, is_cumulating, zone: zone.map(named).transpose()? };
    ensure(zone.is_none() || size % HOUR == 0, "size", "must be whole hours or days with a timeZone")?;
    ensure(slide <= size, field, "must not be longer than `size`, or records would fall between windows")?;
    ensure(!is_cumulating || size % slide == 0, field, "must fit into `size` a whole number of times")?;
    let too_fine = format!(
        "`size` and `{field}` must both be multiples of a length that fits into `size` at most {MOST_PANES} times"
    );
    ensure(size / fixed.pane_length() <= MOST_PANES, field, too_fine).map(|()| fixed)
}
