//! What a job should write, worked out in one go over all its input, with none of its code.

use std::collections::{BTreeMap, BTreeSet};

use super::broker::Written;
use super::jobs::{Job, OUT_OF_ORDER, Op, Traffic};
use crate::stage::Input;

#[derive(Clone, Debug, Default)]
pub struct Event {
    pub id: usize,
    pub time: i64,
    pub key: usize,
    pub value: i64,
    /// Of its partition, before it.
    pub watermark: Option<i64>,
    /// For a result: how many events it is of, and its JSON.
    pub result: Option<(usize, String)>,
}

impl Event {
    pub fn json(&self) -> String {
        let Event { id, time, key, value, result, .. } = self;
        result.as_ref().map_or_else(
            || format!(r#"{{"id":{id},"t":{time},"k":{key},"v":{value}}}"#),
            |(_, json)| json.clone(),
        )
    }
}

/// Of a window, if there is one.
type Ends = Option<(i64, i64)>;

/// What has been committed to the source.
#[derive(Default)]
pub struct Source {
    pub events: BTreeMap<Input, Vec<Event>>,
    pub invalid: Vec<(Input, i64)>,
}

/// Windows that end after `closed_until` give nothing.
pub fn expected(job: &Job, source: &Source, closed_until: i64) -> Written {
    let mut expected =
        Written { dead: source.invalid.iter().copied().map(Some).collect(), ..Written::default() };
    let mut events = Vec::new();
    for partition in source.events.values() {
        let mut watermark = None;
        for event in partition {
            events.push(Event { watermark, ..event.clone() });
            watermark = watermark.max(Some(event.time - OUT_OF_ORDER));
        }
    }
    for op in job.ops {
        let mut set_aside = |events: &mut Vec<Event>, until: &dyn Fn(i64) -> i64| {
            expected.late.extend(
                events
                    .extract_if(.., |event| Some(until(event.time)) <= event.watermark)
                    .map(|event| event.json()),
            );
        };
        match *op {
            Op::OnTime => events.retain(|event| Some(event.time) >= event.watermark),
            Op::DivideByZero => expected
                .dead
                .extend(events.extract_if(.., |event| matches!(event.result, Some((3, _)))).map(|_| None)),
            Op::Deduplicate(within) => events = first_copies(events, within),
            Op::Earliest(within) => {
                events.sort_by_key(|event| (event.id, event.watermark.max(Some(event.time))));
                events.dedup_by_key(|event| (event.id, event.watermark.max(Some(event.time))));
                events = first_copies(events, within);
            }
            Op::Cumulating(size, step) => {
                let ends = |time: i64| {
                    (time / step + 1..=(time / size + 1) * size / step).map(move |count| count * step)
                };
                set_aside(&mut events, &|time| ends(time).min().unwrap());
                events = results(events.iter().flat_map(|event| {
                    ends(event.time).map(move |end| (Some((event.time / size * size, end)), event))
                }));
            }
            Op::Hopping(size, slide) => {
                let starts = |time: i64| {
                    (0..=size / slide)
                        .map(move |back| (time / slide - back) * slide)
                        .filter(move |start| start + size > time)
                };
                set_aside(&mut events, &|time| starts(time).min().unwrap() + size);
                events = results(events.iter().flat_map(|event| {
                    starts(event.time).map(move |start| (Some((start, start + size)), event))
                }));
            }
            Op::Session(gap) => {
                set_aside(&mut events, &|time| time + 1);
                events.sort_by_key(|event| (event.key, event.time));
                let sessions = events.chunk_by(|a, b| a.key == b.key && b.time <= a.time + gap);
                events = results(sessions.flat_map(|all| {
                    all.iter().map(|event| (Some((all[0].time, all[all.len() - 1].time + gap)), event))
                }));
            }
            Op::Running => events = results(events.iter().map(|event| (None, event))),
        }
        events.retain(|event| event.result.is_none() || event.time < closed_until);
    }
    Written { sink: events.iter().map(Event::json).collect(), ..expected }
}

fn first_copies(events: Vec<Event>, within: i64) -> Vec<Event> {
    let mut kept: Vec<Event> = Vec::new();
    for event in events {
        let hides = |first: &Event| {
            first.id == event.id
                && (first.time - event.time).abs() < within
                && Some(first.time + within) > event.watermark
        };
        if !kept.iter().any(hides) {
            kept.push(event);
        }
    }
    kept
}

fn results<'a>(members: impl Iterator<Item = (Ends, &'a Event)>) -> Vec<Event> {
    let mut groups = BTreeMap::<_, Vec<i64>>::new();
    members.for_each(|(window, event)| groups.entry((window, event.key)).or_default().push(event.value));
    let time = |millis| jiff::Timestamp::from_millisecond(millis).unwrap();
    let result = |((window, key), values): ((Ends, usize), Vec<i64>)| {
        let ends = window
            .map(|(start, end)| format!(r#""windowStart":"{}","windowEnd":"{}","#, time(start), time(end)));
        let (count, value, most, kinds) = (
            values.len(),
            values.iter().sum(),
            values.iter().max().unwrap(),
            BTreeSet::from_iter(&values).len(),
        );
        let json = format!(
            r#"{{{}"k":{key},"n":{count},"v":{value},"most":{most},"kinds":{kinds}}}"#,
            ends.unwrap_or_default()
        );
        Event {
            time: window.map_or(0, |(_, end)| end - 1),
            key,
            value,
            result: Some((count, json)),
            ..Event::default()
        }
    };
    groups.into_iter().map(result).collect()
}

fn number(row: &str, field: &str) -> Option<i64> {
    row.split_once(&format!(r#""{field}":"#))?.1.split([',', '}']).next()?.parse().ok()
}

fn same<T: Ord + std::fmt::Debug>(
    what: &str,
    found: impl IntoIterator<Item = T>,
    expected: impl IntoIterator<Item = T>,
) -> Result<(), String> {
    let mut surplus = BTreeMap::<T, i64>::new();
    found.into_iter().for_each(|item| *surplus.entry(item).or_default() += 1);
    expected.into_iter().for_each(|item| *surplus.entry(item).or_default() -= 1);
    match surplus.iter().max_by_key(|(_, count)| (**count > 0, **count < 0)) {
        Some((item, 1..)) => Err(format!("{what}: surplus {item:?}")),
        Some((item, ..=-1)) => Err(format!("{what}: missing {item:?}")),
        _ => Ok(()),
    }
}

pub fn compare(job: &Job, found: &Written, expected: &Written) -> Result<(), String> {
    if job.traffic == Traffic::Both {
        // Each event is in one result, one late partial result, or late by itself.
        let sums = |written: &Written| {
            let rows = written.sink.iter().chain(&written.late);
            rows.fold((0, 0), |(count, sum), row| {
                (count + number(row, "n").unwrap_or(1), sum + number(row, "v").unwrap())
            })
        };
        let groups = || found.sink.iter().map(|row| row.split_once(r#","n""#).unwrap().0);
        same("sink", groups(), BTreeSet::from_iter(groups()))?;
        same("sums", [sums(found)], [sums(expected)])?;
    } else if job.ops.last() == Some(&Op::Running) {
        same("late", &found.late, &expected.late)?;
        let mut last = BTreeMap::new();
        for row in &found.sink {
            if last
                .insert(number(row, "k"), row)
                .is_some_and(|earlier| number(earlier, "n") >= number(row, "n"))
            {
                return Err(format!("sink: surplus {row}"));
            }
        }
        same("last rows", last.into_values(), &expected.sink)?;
    } else {
        same("late", &found.late, &expected.late)?;
        same("sink", &found.sink, &expected.sink)?;
    }
    same("dead letters", &found.dead, &expected.dead)
}
