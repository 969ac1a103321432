//! Comparisons, and tests for null.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use super::{Args, Function, Gives, MANY, Outcome, Run, Value, scalar};

const fn test(names: &'static [&'static str], arguments: RangeInclusive<usize>, run: Run) -> Function {
    scalar(names, arguments, run).giving(Gives::Truth).seeing_nulls()
}

pub(super) static FUNCTIONS: &[Function] = &[
    test(&["="], 2..=2, |args| Ok(args.equal(0, 1)?.into())),
    test(&["<>"], 2..=2, |args| Ok(args.equal(0, 1)?.map(|equal| !equal).into())),
    test(&["<"], 2..=2, |args| Ok(args.order(0, 1)?.map(Ordering::is_lt).into())),
    test(&["<="], 2..=2, |args| Ok(args.order(0, 1)?.map(Ordering::is_le).into())),
    test(&[">"], 2..=2, |args| Ok(args.order(0, 1)?.map(Ordering::is_gt).into())),
    test(&[">="], 2..=2, |args| Ok(args.order(0, 1)?.map(Ordering::is_ge).into())),
    test(&["NOT"], 1..=1, |args| Ok(args.read(0, Value::truth)?.map(|truth| !truth).into())),
    test(&["IS NULL"], 1..=1, |args| Ok(Value::Bool(args.values[0].is_null()))),
    test(&["IS TRUE"], 1..=1, |args| Ok(Value::Bool(args.read(0, Value::truth)? == Some(true)))),
    test(&["IS FALSE"], 1..=1, |args| Ok(Value::Bool(args.read(0, Value::truth)? == Some(false)))),
    test(&["IS NOT DISTINCT FROM"], 2..=2, |args| {
        Ok(Value::Bool(args.equal(0, 1)?.unwrap_or_else(|| args.values.iter().all(Value::is_null))))
    }),
    test(&["BETWEEN"], 3..=3, |args| {
        Ok(match (args.order(0, 1)?.map(Ordering::is_ge), args.order(0, 2)?.map(Ordering::is_le)) {
            (Some(false), _) | (_, Some(false)) => Value::Bool(false),
            (above, below) => above.and(below).into(),
        })
    }),
    test(&["IN"], 2..=MANY, |args| {
        let mut found = Some(false);
        for at in 1..args.values.len() {
            match args.equal(0, at)? {
                Some(true) => return Ok(Value::Bool(true)),
                other => found = found.and(other),
            }
        }
        Ok(found.into())
    }),
    test(&["nullif"], 2..=2, |args| {
        Ok(if args.equal(0, 1)? == Some(true) { Value::Null } else { args.values[0].clone() })
    })
    .giving(Gives::Anything),
    scalar(&["greatest"], 1..=MANY, |args| extreme(args, Ordering::Greater)).giving(Gives::Anything),
    scalar(&["least"], 1..=MANY, |args| extreme(args, Ordering::Less)).giving(Gives::Anything),
];

fn extreme<'a>(args: &Args<'a, '_>, better: Ordering) -> Outcome<'a> {
    let mut best = 0;
    for at in 1..args.values.len() {
        if args.order(at, best)? == Some(better) {
            best = at;
        }
    }
    Ok(args.values[best].clone())
}
