//! Functions of times. They work in UTC, unless their last argument names a time zone.

use culvert_crds::TimeFormat;
use jiff::civil::DateTime;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::TimeZone;
use jiff::{Span, ToSpan, Unit, ZonedDateTime};

use super::{Args, Failure, Function, Gives, Outcome, Value, scalar};
use crate::expr::Flaw;
use crate::time;

const OUT_OF_RANGE: Flaw = Flaw::IsNot("a time between the years 100 and 9900");
const PATTERN: Flaw =
    Flaw::IsNot("a pattern of yyyy, yy, MM, MMM, dd, EEE, HH, hh, a, mm, ss, SSS, XXX, Z and 'quoted text'");

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(&["to_timestamp"], 1..=3, |args| {
        if args.values.len() == 1 { Ok(Value::Time(args.time(0)?)) } else { parse(args, Reading::Whole) }
    })
    .giving(Gives::Time),
    scalar(&["to_timestamp_ltz"], 1..=2, |args| match args.optional(1, Args::whole)?.unwrap_or(3) {
        0 => counted(args, TimeFormat::UnixSeconds).map(Value::Time),
        3 => counted(args, TimeFormat::UnixMillis).map(Value::Time),
        6 => counted(args, TimeFormat::UnixMicros).map(Value::Time),
        _ => Err(Failure(Some(1), Flaw::IsNot("0, 3 or 6"))),
    })
    .giving(Gives::Time),
    scalar(&["from_unixtime"], 1..=3, |args| format(args, counted(args, TimeFormat::UnixSeconds)?)),
    scalar(&["date_format"], 2..=3, |args| format(args, args.time(0)?)),
    scalar(&["unix_timestamp"], 1..=1, |args| Ok(args.time(0)?.div_euclid(1000).into())),
    scalar(&["unix_millis"], 1..=1, |args| Ok(args.time(0)?.into())),
    scalar(&["year"], 1..=2, |args| part(args, |at| at.year())),
    scalar(&["quarter"], 1..=2, |args| part(args, |at| i16::from(at.month() + 2) / 3)),
    scalar(&["month"], 1..=2, |args| part(args, |at| at.month().into())),
    scalar(&["week"], 1..=2, |args| part(args, |at| at.iso_week_date().week().into())),
    scalar(&["day", "dayofmonth"], 1..=2, |args| part(args, |at| at.day().into())),
    scalar(&["dayofweek", "dow"], 1..=2, |args| part(args, |at| at.weekday().to_sunday_one_offset().into())),
    scalar(&["dayofyear", "doy"], 1..=2, |args| part(args, |at| at.day_of_year())),
    scalar(&["hour"], 1..=2, |args| part(args, |at| at.hour().into())),
    scalar(&["minute"], 1..=2, |args| part(args, |at| at.minute().into())),
    scalar(&["second"], 1..=2, |args| part(args, |at| at.second().into())),
    scalar(&["date_trunc"], 2..=3, truncate).giving(Gives::Time),
    scalar(&["timestampadd"], 3..=3, |args| {
        let (unit, count, from) = (unit(args)?, args.whole(1)?, zoned(args, args.time(2)?, 3)?);
        let moved = span(unit, count).and_then(|span| from.checked_add(span).ok()).ok_or(OUT_OF_RANGE)?;
        Ok(Value::Time(time::of(moved.timestamp())?))
    })
    .giving(Gives::Time),
    scalar(&["timestampdiff"], 3..=3, difference),
    scalar(&["sql_parse_start"], 2..=3, |args| parse(args, Reading::Start)),
    scalar(&["sql_parse_clock"], 2..=2, |args| parse(args, Reading::Clock)),
    scalar(&["sql_months"], 2..=2, months),
];

fn counted(args: &Args, unit: TimeFormat) -> Result<i64, Failure> {
    args.read(0, |value| time::from_number(&value.number()?, unit))
}

fn zoned(args: &Args, millis: i64, zone_at: usize) -> Result<ZonedDateTime, Failure> {
    let zone = args.optional(zone_at, |args, at| args.read(at, |name| time::zone(&name.text()?)))?;
    Ok(time::timestamp(millis).to_zoned_datetime(zone.unwrap_or(TimeZone::UTC)))
}

fn part<'a>(args: &Args<'a, '_>, of: fn(DateTime) -> i16) -> Outcome<'a> {
    Ok(i64::from(of(zoned(args, args.time(0)?, 1)?.datetime())).into())
}

fn unit(args: &Args) -> Result<Unit, Failure> {
    args.read(0, |name| match name.text()?.to_ascii_lowercase().trim_end_matches('s') {
        "millisecond" => Ok(Unit::Millisecond),
        "second" => Ok(Unit::Second),
        "minute" => Ok(Unit::Minute),
        "hour" => Ok(Unit::Hour),
        "day" => Ok(Unit::Day),
        "week" => Ok(Unit::Week),
        "month" => Ok(Unit::Month),
        "year" => Ok(Unit::Year),
        _ => Err(Flaw::IsNot("a unit from MILLISECOND to YEAR")),
    })
}

fn span(unit: Unit, count: i64) -> Option<Span> {
    let with: fn(Span, i64) -> _ = match unit {
        Unit::Year => Span::try_years,
        Unit::Month => Span::try_months,
        Unit::Week => Span::try_weeks,
        Unit::Day => Span::try_days,
        Unit::Hour => Span::try_hours,
        Unit::Minute => Span::try_minutes,
        Unit::Second => Span::try_seconds,
        _ => Span::try_milliseconds,
    };
    with(Span::new(), count).ok()
}

/// How many whole units lie between two times.
fn difference<'a>(args: &Args<'a, '_>) -> Outcome<'a> {
    let (unit, from, to) = (unit(args)?, zoned(args, args.time(1)?, 3)?, zoned(args, args.time(2)?, 3)?);
    let span = from.until((unit, &to)).map_err(|_| OUT_OF_RANGE)?;
    Ok(Value::from(match unit {
        Unit::Year => span.get_years().into(),
        Unit::Month => span.get_months().into(),
        Unit::Week => span.get_weeks().into(),
        Unit::Day => span.get_days().into(),
        Unit::Hour => span.get_hours().into(),
        Unit::Minute => span.get_minutes(),
        Unit::Second => span.get_seconds(),
        _ => span.get_milliseconds(),
    }))
}

/// A week starts on Monday.
fn truncate<'a>(args: &Args<'a, '_>) -> Outcome<'a> {
    let (unit, at) = (unit(args)?, zoned(args, args.time(1)?, 2)?);
    let start = match unit {
        Unit::Year => at.first_of_year().and_then(|day| day.start_of_day()),
        Unit::Month => at.first_of_month().and_then(|day| day.start_of_day()),
        Unit::Week => {
            at.checked_sub(at.weekday().to_monday_zero_offset().days()).and_then(|day| day.start_of_day())
        }
        Unit::Day => at.start_of_day(),
        _ => at.round(jiff::ZonedDateTimeRound::new().smallest(unit).mode(jiff::RoundMode::Floor)),
    };
    Ok(Value::Time(time::of(start.map_err(|_| OUT_OF_RANGE)?.timestamp())?))
}

fn format<'a>(args: &Args<'a, '_>, millis: i64) -> Outcome<'a> {
    let pattern = args.optional(1, |args, at| args.read(at, |pattern| strftime(&pattern.text()?)))?;
    let text = jiff::fmt::strtime::format(pattern.as_deref().unwrap_or("%F %T"), &zoned(args, millis, 2)?);
    Ok(text.map_err(|_| PATTERN)?.into())
}

/// A month from its last day ends on the last day of the next, as in Flink.
fn months<'a>(args: &Args<'a, '_>) -> Outcome<'a> {
    let [from, to] = [args.time(0)?, args.time(1)?].map(|it| TimeZone::UTC.to_datetime(time::timestamp(it)));
    let (first, last) = (from.min(to), from.max(to));
    let most = 12 * i64::from(last.year() - first.year()) + i64::from(last.month() - first.month());
    let count = most - i64::from(first.checked_add(most.months()).map_err(|_| OUT_OF_RANGE)? > last);
    Ok(Value::from(if from <= to { count } else { -count }))
}

#[derive(Clone, Copy, PartialEq)]
enum Reading {
    Whole,
    /// Text may follow the pattern.
    Start,
    /// An offset is passed over.
    Clock,
}

/// What the pattern leaves out of the time of day is zero.
fn parse<'a>(args: &Args<'a, '_>, reading: Reading) -> Outcome<'a> {
    let (pattern, zone) =
        (args.read(1, |pattern| strftime(&pattern.text()?))?, zoned(args, 0, 2)?.time_zone().clone());
    let read = |text: &str| {
        let parsed = BrokenDownTime::parse_prefix(&pattern, text).ok();
        let (parts, _) = parsed.filter(|(_, length)| *length == text.len() || reading == Reading::Start)?;
        let offset = parts.offset().filter(|_| reading != Reading::Clock);
        offset.map_or(zone, TimeZone::fixed).to_timestamp(parts.to_datetime().ok()?).ok()
    };
    args.read(0, |text| time::of(read(&text.text()?).ok_or(Flaw::IsNot("a time in that pattern"))?))
        .map(Value::Time)
}

/// Translates a pattern as Java writes it.
fn strftime(java: &str) -> Result<String, Flaw> {
    let mut pattern = String::new();
    for (index, piece) in java.replace('%', "%%").split('\'').enumerate() {
        for run in Vec::from_iter(piece.chars()).chunk_by(|a, b| a == b).map(String::from_iter) {
            pattern.push_str(match run.as_str() {
                _ if index % 2 == 1 || !run.starts_with(|it: char| it.is_ascii_alphabetic()) => &run,
                "yyyy" => "%Y",
                "yy" => "%y",
                "MM" => "%m",
                "MMM" => "%b",
                "dd" => "%d",
                "EEE" => "%a",
                "hh" => "%I",
                "a" => "%p",
                "Z" => "%z",
                "HH" => "%H",
                "mm" => "%M",
                "ss" => "%S",
                "SSS" => "%3f",
                "XXX" => "%:z",
                _ => return Err(PATTERN),
            });
        }
    }
    Ok(pattern)
}
