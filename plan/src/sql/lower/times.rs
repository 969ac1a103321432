//! Intervals, and the functions of times. A `TIMESTAMP_LTZ` is seen on the clocks of `table.local-time-zone`.

use sqlparser::ast::{self, Expr, Interval, Spanned, TypedString};

use super::functions::{fits, texts};
use super::val::literal;
use super::{Lowering, Role, Val, call, probe};
use crate::expr::Decimal;
use crate::sql::relation::Clock;
use crate::sql::settings::own_name;
use crate::sql::window::clock_of;
use crate::sql::{Outcome, Refusal, Type};

pub(super) const NAMES: &str = "proctime now current_timestamp current_row_timestamp localtimestamp current_date current_watermark \
    to_timestamp_ltz to_timestamp to_date from_unixtime unix_timestamp date_format convert_tz timestampadd timestampdiff \
    year quarter month week dayofmonth dayofweek dayofyear hour minute second";
const PARTS: &str = "year quarter month week day dayofmonth dayofweek dow dayofyear doy hour minute second";
const PATTERN: &str = "'yyyy-MM-dd HH:mm:ss'";
const DAY: i64 = 86_400_000;

enum Length {
    Millis(i64),
    Months(i64),
}

fn length(interval: &Interval) -> Outcome<Length> {
    let read = || {
        let Interval { value, leading_field: Some(unit), last_field: None, .. } = interval else {
            return None;
        };
        let Expr::Value(ast::ValueWithSpan { value: ast::Value::SingleQuotedString(count), .. }) = &**value
        else {
            return None;
        };
        let count = Decimal::parse(count.trim()).ok()?;
        let times = |factor: i64| count.as_whole()?.checked_mul(factor);
        match unit.to_string().to_uppercase().trim_end_matches('S') {
            "SECOND" => {
                count.floor_of_times(1000).filter(|_| count.shortest().scale() <= 3).map(Length::Millis)
            }
            "MINUTE" => times(60_000).map(Length::Millis),
            "HOUR" => times(3_600_000).map(Length::Millis),
            "DAY" => times(DAY).map(Length::Millis),
            "WEEK" => times(7 * DAY).map(Length::Millis),
            "MONTH" => times(1).map(Length::Months),
            "YEAR" => times(12).map(Length::Months),
            _ => None,
        }
    };
    Ok(read().ok_or(format!(
        "`{interval}` is not supported; write one unit from SECOND to YEAR, as in INTERVAL '5' MINUTE"
    ))?)
}

pub(in crate::sql) fn interval_millis(expr: &Expr) -> Outcome<i64> {
    match if let Expr::Interval(interval) = expr { Some(length(interval)) } else { None } {
        Some(Ok(Length::Millis(millis))) => Ok(millis),
        Some(Err(refusal)) => Err(refusal),
        _ => Err(Refusal::from(format!("`{expr}` is not an INTERVAL of seconds, minutes, hours or days"))),
    }
    .map_err(|it| it.or_at(expr.span().start))
}

/// `DATE '...'` or `TIMESTAMP '...'`.
pub(super) fn constant(typed: &TypedString) -> Outcome<Val> {
    let text = typed.value.to_string();
    let of = match typed.data_type.to_string().as_str() {
        "DATE" => Type::Date,
        "TIMESTAMP" => Type::Timestamp(
            text.split_once('.').map_or(0, |(_, rest)| rest.len().saturating_sub(1).min(9) as u32),
        ),
        _ => return Err(format!("`{typed}` is not supported").into()),
    };
    let val = Val::held(&text, of);
    probe(&val.text).map(|()| val)
}

/// As in Flink, a text that is no time gives null.
fn or_null(val: Val) -> Val {
    Val::new(format!("sql_try({})", val.text), val.of)
}

impl Lowering<'_> {
    fn on_the_clock(&self, val: &Val) -> String {
        if let Type::Instant(_) = val.of { self.zone.local(&val.read()) } else { val.read() }
    }

    fn zone_name(&self) -> String {
        literal(self.zone.name.as_deref().unwrap_or("UTC"))
    }

    pub(super) fn moved(&mut self, time: &Expr, interval: &Interval, is_back: bool) -> Outcome<Val> {
        let (unit, count) = match length(interval)? {
            Length::Millis(millis) if millis % DAY == 0 => ("day", millis / DAY),
            Length::Millis(millis) => ("millisecond", millis),
            Length::Months(months) => ("month", months),
        };
        let count =
            Val::new(format!("({})", if is_back { count.saturating_neg() } else { count }), Type::Int(64));
        self.value(time).and_then(|time| self.by_unit("timestampadd", unit, &[count, time]))
    }

    /// `timestampadd`, `timestampdiff` or `floor`.
    pub(super) fn by_unit(&self, name: &str, unit: &str, vals: &[Val]) -> Outcome<Val> {
        let (unit, own) = (unit.to_lowercase(), texts(vals));
        let is_of_days = ["day", "week", "month", "year"].contains(&unit.as_str());
        let is_known = is_of_days || ["millisecond", "second", "minute", "hour"].contains(&unit.as_str());
        Ok(match name {
            // Flink's weeks start on Sunday there, and on Monday elsewhere.
            _ if !is_known || name == "floor" && unit == "week" => {
                return Err(format!("the unit {} is not supported here", unit.to_uppercase()).into());
            }
            "timestampadd" if fits(vals, "it") => {
                let of = if vals[1].of == Type::Date && !is_of_days {
                    Type::Timestamp(0)
                } else {
                    vals[1].of.clone()
                };
                Val::new(format!("timestampadd({unit}, {})", own.join(", ")), of)
            }
            "timestampdiff" if fits(vals, "tt") && ["month", "year"].contains(&unit.as_str()) => {
                let months = if unit == "year" { 12 } else { 1 };
                Val::new(
                    format!("sql_div(sql_months({}), {months})", self.unify(vals)?.0.join(", ")),
                    Type::Int(32),
                )
            }
            "timestampdiff" if fits(vals, "tt") => {
                Val::new(format!("timestampdiff({unit}, {})", self.unify(vals)?.0.join(", ")), Type::Int(32))
            }
            "floor" if fits(vals, "t") => {
                let zone = if let Type::Instant(_) = vals[0].of { self.zone_name() } else { literal("UTC") };
                Val::new(format!("date_trunc('{unit}', {}, {zone})", own[0]), vals[0].of.clone())
            }
            _ => return Err(format!("this needs a time, and not {}", vals[vals.len() - 1].of).into()),
        })
    }

    pub(super) fn extract(&self, part: &str, val: &Val) -> Outcome<Val> {
        let name = part.to_lowercase();
        match name.as_str() {
            _ if !val.of.is_time() => Err(format!("{part} needs a time, and not {}", val.of).into()),
            "epoch" => call("unix_timestamp", &[val.read()], Type::Int(64)),
            _ if PARTS.split(' ').any(|it| it == name) => {
                call(&name, &[self.on_the_clock(val)], Type::Int(64))
            }
            _ => Err(format!("EXTRACT of {part} is not supported").into()),
        }
    }

    fn of_the_clock(&mut self, name: &str) -> Option<Val> {
        let now = Val::new("now()".to_owned(), Type::Instant(3));
        let val = match name {
            "proctime" => Val { role: Role::Time(Clock::Processing), ..now },
            "now" | "current_timestamp" | "current_row_timestamp" => now,
            "localtimestamp" => now.cast(&Type::Timestamp(3), self.zone).ok()?,
            "current_date" => now.cast(&Type::Date, self.zone).ok()?,
            "unix_timestamp" => Val::new("unix_timestamp(now())".to_owned(), Type::Int(64)),
            _ => return None,
        };
        self.variables += 1;
        Some(val)
    }

    pub(super) fn of_times(&mut self, name: &str, vals: &[Val]) -> Option<Outcome<Val>> {
        let own = texts(vals);
        let Some(first) = vals.first() else { return self.of_the_clock(name).map(Ok) };
        let with_pattern =
            |zone: String| [own[0].clone(), own.get(1).cloned().unwrap_or(PATTERN.to_owned()), zone];
        let parsed = |of: Type| {
            let plain = Val::held_or_null(&own[0], of.clone());
            match &of {
                _ if vals.len() == 1 => Ok(plain),
                Type::Date => {
                    call("sql_parse_start", &own, of).map(or_null).map(|val| Val::held(&val.text, val.of))
                }
                // Flink too reads a text that does not fit the pattern as if there were none.
                _ => call("sql_parse_clock", &own, of)
                    .map(or_null)
                    .map(|val| Val::new(format!("coalesce({}, {})", val.text, plain.text), val.of)),
            }
        };
        let zone =
            |at: usize| own_name(own[at].trim_matches('\'')).map_or(own[at].clone(), |name| literal(&name));
        Some(match name {
            "current_watermark" if vals.len() == 1 => {
                clock_of(first, &"time", "CURRENT_WATERMARK").and_then(|clock| {
                    (self.reads_watermark, self.variables) = (true, self.variables + 1);
                    let val = Val::new("current_watermark()".to_owned(), first.of.clone());
                    Ok(Some(val).filter(|_| clock == Clock::Event).ok_or("PROCTIME() has no watermark")?)
                })
            }
            "to_timestamp_ltz" if fits(vals, "nI") && own.get(1).is_none_or(|it| it == "0" || it == "3") => {
                call(name, &own, Type::Instant(3))
            }
            "to_timestamp_ltz" if fits(vals, "nI") => {
                Err("the precision of TO_TIMESTAMP_LTZ must be 0 or 3".into())
            }
            "to_timestamp" if fits(vals, "sS") => parsed(Type::Timestamp(3)),
            "to_date" if fits(vals, "sS") => parsed(Type::Date),
            "from_unixtime" if fits(vals, "nS") => call(name, &with_pattern(self.zone_name()), Type::String),
            "unix_timestamp" if fits(vals, "sS") => {
                call("sql_parse_start", &with_pattern(self.zone_name()), Type::Null)
                    .and_then(|time| call(name, &[time.text], Type::Int(64)))
            }
            "date_format" if fits(vals, "ts") => {
                call(name, &[self.on_the_clock(first), own[1].clone()], Type::String)
            }
            "date_format" if fits(vals, "ss") => call(
                name,
                &[Val::held_or_null(&own[0], Type::Timestamp(3)).text, own[1].clone()],
                Type::String,
            ),
            "convert_tz" if fits(vals, "sss") => {
                call("sql_parse_start", &[own[0].clone(), PATTERN.to_owned(), zone(1)], Type::Null).and_then(
                    |time| {
                        call("date_format", &[or_null(time).text, PATTERN.to_owned(), zone(2)], Type::String)
                    },
                )
            }
            _ if fits(vals, "t") && PARTS.split(' ').any(|it| it == name) => self.extract(name, first),
            _ => return None,
        })
    }
}
