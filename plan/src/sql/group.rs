//! The queries that keep state: `GROUP BY`, and the first row of `ROW_NUMBER()`.

use std::collections::BTreeSet;

use culvert_crds::{self as crds, Keep};
use sqlparser::ast::{
    Expr, Function, FunctionArguments, OrderByExpr, OrderBySort, Spanned, WindowSpec, WindowType,
};
use sqlparser::tokenizer::Location;

use super::lower::{Grouping, Lowering, Role, Val};
use super::relation::{Changes, Clock, Relation};
use super::settings::Settings;
use super::types::quoted;
use super::window::clock_of;
use super::{Outcome, Type, ensure, refuse};
use crate::duration::LONGEST;

/// The groups that `keys` make.
pub(super) fn by(keys: Vec<Val>, rows: &Relation, at: Location) -> Outcome<Grouping> {
    rows.need_first_rows().and_then(|()| rows.need_appends("an aggregate", at))?;
    let (mut grouping, mut bounds) = (Grouping::default(), [None, None, None]);
    for val in keys {
        ensure(!val.of.is_nested(), at, format!("rows cannot be grouped by {}", val.of))?;
        match (val.role, &rows.window) {
            (Role::Bound(number), Some(window)) => bounds[number] = Some(window.bounds[number].clone()),
            _ => drop(grouping.keys.insert(val.key_name(), val)),
        }
    }
    if bounds[0].is_none() || bounds[1].is_none() {
        rows.need_no_window()?;
    }
    if let Some(partition_by) = rows.window.as_ref().and_then(|window| window.partition_by.clone()) {
        let is_same = BTreeSet::from_iter(partition_by) == grouping.keys.values().map(Val::read).collect();
        ensure(
            is_same,
            at,
            "beside window_start and window_end, GROUP BY must have the columns of the SESSION's PARTITION BY",
        )?;
    }
    Ok(Grouping { bounds, ..grouping })
}

/// Adds the step, once all its aggregates are known.
pub(super) fn aggregate(
    Grouping { keys, totals, .. }: Grouping,
    rows: &mut Relation,
    at: Location,
) -> Outcome<()> {
    let window = rows.window.take();
    let late = window.as_ref().map(|window| match &rows.source.late {
        Some((_, late)) => Ok(late.clone()),
        None => refuse(window.at, format!("say what becomes of late records: give `{}` the option 'culvert.late-topic' = 'NAME', or 'culvert.late' = 'drop'", rows.source.name)),
    });
    let rows_alone = totals.is_empty().then(|| ("count(*)".to_owned(), "count(*)".to_owned()));
    let aggregate = crds::Aggregate {
        name: rows.step_name(if window.is_some() { "window" } else { "totals" }),
        group_by: Some(
            keys.iter().map(|(name, val)| format!("{} AS {}", val.read(), quoted(name))).collect(),
        ),
        compute: totals.into_iter().chain(rows_alone).collect(),
        late: late.transpose()?,
        window: window.as_ref().map(|it| it.spec.clone()),
    };
    rows.changes = if window.is_some() { Changes::Appends } else { Changes::Totals { keys: keys.len() } };
    rows.push(window.map_or(at, |it| it.at), crds::Step { aggregate: Some(aggregate), ..Default::default() })
}

/// The `OVER` of `expr`, if that is `ROW_NUMBER()`.
pub(super) fn numbering(expr: &Expr) -> Option<&WindowSpec> {
    let Expr::Function(Function {
        name,
        args: FunctionArguments::List(list),
        over: Some(WindowType::WindowSpec(over)),
        filter: None,
        null_treatment: None,
        within_group,
        ..
    }) = expr
    else {
        return None;
    };
    (name.to_string().eq_ignore_ascii_case("row_number")
        && list.to_string().is_empty()
        && within_group.is_empty())
    .then_some(over)
}

/// Only the first row of each key is made. [`Relation::numbered`] sees to it that the query asks for no other.
pub(super) fn deduplicate(
    over: &WindowSpec,
    at: Location,
    rows: &mut Relation,
    settings: &Settings,
) -> Outcome<Val> {
    rows.need_first_rows()
        .and_then(|()| rows.need_no_window())
        .and_then(|()| rows.need_appends("ROW_NUMBER()", at))?;
    let WindowSpec { window_name: None, partition_by, order_by, window_frame: None } = over else {
        return refuse(at, "the OVER of ROW_NUMBER() takes only PARTITION BY and ORDER BY");
    };
    let [OrderByExpr { expr: time, options, with_fill: None }] = &order_by[..] else {
        return refuse(at, "ROW_NUMBER() must have ORDER BY with one time attribute");
    };
    let is_first = matches!(options.sort, None | Some(OrderBySort::Asc)) && options.nulls_first.is_none();
    ensure(
        is_first,
        time.span().start,
        format!("`{time}{options}` is not supported: only the first row can be kept, with ASC"),
    )?;
    let mut lowering = Lowering::new(&rows.columns, settings);
    let clock = clock_of(&lowering.value(time)?, time, "the ORDER BY of ROW_NUMBER()")
        .map_err(|it| it.or_at(time.span().start))?;
    // With a constant among them, keys that are null are equal too.
    let mut by = vec!["0".to_owned()];
    for key in partition_by {
        let val = lowering.value(key)?;
        ensure(
            !val.of.is_nested(),
            at,
            format!("rows cannot be partitioned by `{key}`, which is {}", val.of),
        )?;
        by.push(val.read());
    }
    if clock == Clock::Event || lowering.reads_watermark {
        rows.go_by(Clock::Event, at)?;
    }
    let step = crds::Deduplicate {
        name: rows.step_name("deduplicate"),
        by,
        within: settings.state_ttl.as_ref().map_or(Ok(LONGEST.to_owned()), |it| it.limit("1ms"))?,
        keep: (clock == Clock::Event).then_some(Keep::Earliest),
    };
    rows.push(at, crds::Step { deduplicate: Some(step), ..Default::default() })?;
    rows.numbered = Some(at);
    Ok(Val { role: Role::RowNumber, ..Val::new("1".to_owned(), Type::Int(64)) })
}
