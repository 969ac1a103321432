//! The window functions. A window becomes a step only with the `GROUP BY` that follows it.

use culvert_crds as crds;
use sqlparser::ast::Expr;
use sqlparser::tokenizer::Location;

use super::lower::{Lowering, Role, Val, interval_millis};
use super::relation::{Clock, Column, Relation};
use super::settings::{Settings, Zone};
use super::syntax::{WindowCall, WindowKind};
use super::types::quoted;
use super::{Outcome, Type, ensure, refuse};
use crate::expr::Form;

const HOUR: i64 = 3_600_000;
pub(super) const BOUNDS: [&str; 3] = ["window_start", "window_end", "window_time"];

#[derive(Clone)]
pub(super) struct Pending {
    pub at: Location,
    pub spec: crds::Window,
    /// What [`BOUNDS`] are, once there are results.
    pub bounds: [Val; 3],
    /// Of a session, as they are read.
    pub partition_by: Option<Vec<String>>,
}

/// For `what`, which needs a time attribute.
pub(super) fn clock_of(val: &Val, name: &dyn std::fmt::Display, what: &str) -> Outcome<Clock> {
    if let Role::Time(clock) = val.role {
        return Ok(clock);
    }
    let (name, column) = (name.to_string().replace('`', ""), name.to_string());
    let declaration = match val.of {
        Type::Timestamp(_) | Type::Instant(_) => {
            format!("WATERMARK FOR {column} AS {column} - INTERVAL '5' SECOND")
        }
        _ => format!("t AS TO_TIMESTAMP_LTZ({column}, 3), WATERMARK FOR t AS t - INTERVAL '5' SECOND"),
    };
    Err(format!(
        "{what} needs a time attribute, and `{name}` is none; declare one in CREATE TABLE as in \"{declaration}\" or \"t AS PROCTIME()\", and pass it on unchanged"
    )
    .into())
}

pub(super) fn apply(call: &WindowCall, rows: &mut Relation, settings: &Settings) -> Outcome<()> {
    let at = call.at;
    rows.need_first_rows()
        .and_then(|()| rows.need_no_window())
        .and_then(|()| rows.need_appends("a window", at))?;
    let mut lowering = Lowering::new(&rows.columns, settings);
    let mut column = |name: &sqlparser::ast::Ident| lowering.value(&Expr::Identifier(name.clone()));
    let time = column(&call.time)?;
    let partition_by =
        call.partition_by.iter().map(|name| Ok(column(name)?.read())).collect::<Outcome<_>>()?;
    let clock = clock_of(&time, &quoted(&call.time.value), "a window")
        .map_err(|it| it.or_at(call.time.span.start))?;
    rows.go_by(clock, at)?;
    let lengths =
        call.lengths.iter().map(interval_millis).collect::<Outcome<Vec<_>>>().map_err(|it| it.or_at(at))?;
    ensure(lengths.iter().all(|it| *it > 0), at, "a window's intervals must be longer than zero")?;
    let zone = if let Type::Instant(_) = time.of { &settings.zone } else { &Zone::default() };
    let [start, end] =
        ["windowStart", "windowEnd"].map(|name| Val::stored(name, Type::Timestamp(3), Form::Own).read());
    let last = format!("timestampadd(MILLISECOND, -1, {end})");
    // So a window that ends where the clocks jump still ends at the reading that it was to.
    let end = if zone.name.is_some() {
        format!("timestampadd(MILLISECOND, 1, {})", zone.local(&last))
    } else {
        end
    };
    let bounds = [
        Val::new(zone.local(&start), Type::Timestamp(3)),
        Val::new(end, Type::Timestamp(3)),
        Val { role: Role::Time(clock), ..Val::new(last, time.of) },
    ];
    for (number, (name, bound)) in BOUNDS.iter().zip(&bounds).enumerate() {
        ensure(
            rows.columns.iter().all(|it| it.name != *name),
            at,
            format!("the window's input has a column `{name}`; give that another name"),
        )?;
        let val = Val { role: Role::Bound(number), ..Val::null(&bound.of) };
        rows.columns.push(Column { table: None, name: (*name).to_owned(), val });
    }
    let partition_by = (call.kind == WindowKind::Session).then_some(partition_by);
    rows.window = Some(Pending { at, spec: spec(call, &lengths, zone)?, bounds, partition_by });
    Ok(())
}

fn spec(call: &WindowCall, lengths: &[i64], zone: &Zone) -> Outcome<crds::Window> {
    let (first, last) = (lengths[0], lengths[lengths.len() - 1]);
    let time_zone = zone.name.clone().filter(|_| last % HOUR == 0);
    let period = if call.kind == WindowKind::Hop { first } else { last };
    if call.kind != WindowKind::Session
        && time_zone.is_none()
        && zone.offsets.iter().any(|it| it % period != 0)
    {
        return refuse(
            call.at,
            "with this table.local-time-zone, a window must be whole hours, or fit into the zone's offset",
        );
    }
    let (mut window, [first, size]) = (crds::Window::default(), [first, last].map(|it| format!("{it}ms")));
    match call.kind {
        WindowKind::Tumble => window.tumbling = Some(crds::Tumbling { size, time_zone }),
        WindowKind::Hop => window.hopping = Some(crds::Hopping { size, slide: first, time_zone }),
        WindowKind::Cumulate => window.cumulating = Some(crds::Cumulating { size, step: first, time_zone }),
        WindowKind::Session => window.session = Some(crds::Session { gap: size }),
    }
    Ok(window)
}
