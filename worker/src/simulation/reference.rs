//! What a job should write, worked out in one go over all its input, from `docs/event-time.md` and
//! `docs/streamjob.md` and with none of its code.

use std::collections::{BTreeMap, BTreeSet};

use super::broker::Written;
use super::jobs::{Job, OUT_OF_ORDER, Op, Traffic};
use crate::stage::Input;

/// How a record ends that the sink refuses.
pub const REFUSED: &str = r#""refused":true}"#;

#[derive(Clone, Debug, Default)]
pub struct Event {
    /// Its partition and offset.
    pub place: (Input, i64),
    pub is_masked: bool,
    pub is_refused: bool,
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
        let card = if self.is_masked { "[REDACTED]" } else { "4111111111111111" };
        let end = if self.is_refused { format!(",{REFUSED}") } else { "}".to_owned() };
        result.as_ref().map_or_else(
            || format!(r#"{{"id":{id},"t":{time},"k":{key},"v":{value},"card":"{card}"{end}"#),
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
            // In lulls, the only times that a record is far behind are those of fast clocks, which do not count.
            // Nor does a record that is found invalid in the first stage.
            let is_invalid = event.is_refused && job.plan.stateful.is_empty();
            if !matches!(job.traffic, Traffic::Lulls { .. }) && !is_invalid {
                watermark = watermark.max(Some(event.time - OUT_OF_ORDER));
            }
        }
    }
    for op in job.ops {
        match *op {
            Op::Mask => events.iter_mut().for_each(|event| event.is_masked = true),
            Op::OnTime => events.retain(|event| Some(event.time) >= event.watermark),
            Op::DivideByZero => expected
                .dead
                .extend(events.extract_if(.., |event| matches!(event.result, Some((3, _)))).map(|_| None)),
            Op::Deduplicate(within) => events = first_copies(events, within),
            Op::Earliest(within) => {
                // Each waits until the watermark has passed it, and a late one comes after those before it.
                events.sort_by_key(|event| {
                    (event.watermark.max(Some(event.time)), Some(event.time) < event.watermark, event.place)
                });
                events = first_copies(events, within);
                events.retain(|event| event.watermark.max(Some(event.time)) < Some(closed_until));
            }
            Op::Cumulating(size, step) => {
                let windows = |time: i64| {
                    let start = time / size * size;
                    (1..=size / step).map(move |count| (start, start + count * step)).collect()
                };
                events = in_fixed_windows(&events, windows, &mut expected.late);
            }
            Op::Hopping(size, slide) => {
                let windows = |time: i64| {
                    (0..=size / slide)
                        .map(|back| (time / slide - back) * slide)
                        .map(|it| (it, it + size))
                        .collect()
                };
                events = in_fixed_windows(&events, windows, &mut expected.late);
            }
            Op::Session(gap) => events = in_sessions(events, gap, &mut expected.late),
            Op::Running => events = results(events.iter().map(|event| (None, event))),
        }
        // A session closes once the watermark is past its end, and any other window once it is there.
        let is_closed = |event: &Event| event.time + i64::from(matches!(op, Op::Session(_))) < closed_until;
        events.retain(|event| event.result.is_none() || is_closed(event));
    }
    expected.dead.extend(events.extract_if(.., |event| event.is_refused).map(|event| Some(event.place)));
    Written { sink: events.iter().map(Event::json).collect(), ..expected }
}

/// A record counts in each window that holds it and that its own watermark has not ended, and is late if there is none.
fn in_fixed_windows(
    events: &[Event],
    near: impl Fn(i64) -> Vec<(i64, i64)>,
    late: &mut Vec<String>,
) -> Vec<Event> {
    let mut members = Vec::new();
    for event in events {
        let counts =
            |&(start, end): &(i64, i64)| (start..end).contains(&event.time) && Some(end) > event.watermark;
        let before = members.len();
        members.extend(near(event.time).into_iter().filter(counts).map(|window| (Some(window), event)));
        late.extend((members.len() == before).then(|| event.json()));
    }
    results(members.into_iter())
}

/// Records take their turns by their own watermarks. Each is late only if the session that it would join or
/// start has ended by that.
fn in_sessions(mut events: Vec<Event>, gap: i64, late: &mut Vec<String>) -> Vec<Event> {
    events.sort_by_key(|event| (event.watermark, event.place));
    let mut sessions: Vec<((i64, i64), Vec<&Event>)> = Vec::new();
    for event in &events {
        let own = (event.time, event.time + gap);
        let joins = |((start, end), members): &mut ((i64, i64), Vec<&Event>)| {
            members[0].key == event.key && Some(*end) >= event.watermark && *start <= own.1 && own.0 <= *end
        };
        let merged =
            sessions.extract_if(.., joins).fold((own, vec![event]), |(all, members), (other, more)| {
                ((all.0.min(other.0), all.1.max(other.1)), [members, more].concat())
            });
        if Some(merged.0.1) < event.watermark { late.push(event.json()) } else { sessions.push(merged) }
    }
    results(sessions.iter().flat_map(|(window, members)| members.iter().map(|event| (Some(*window), *event))))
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
        // In each of its windows, an event is in the result or in a partial result. Or it is late by itself.
        let is_session = matches!(job.ops, [Op::Session(_)]);
        let sums = |written: &Written| {
            let mut sums = BTreeMap::<String, (i64, i64)>::new();
            for row in written.sink.iter().chain(&written.late) {
                let group = row.split_once(r#","n""#).map_or(row.as_str(), |(group, _)| group);
                let sum = sums.entry(if is_session { String::new() } else { group.to_owned() }).or_default();
                *sum = (sum.0 + number(row, "n").unwrap_or(1), sum.1 + number(row, "v").unwrap());
            }
            sums
        };
        let groups = || found.sink.iter().map(|row| row.split_once(r#","n""#).unwrap().0);
        same("sink", groups(), BTreeSet::from_iter(groups()))?;
        same("sums", sums(found), sums(expected))?;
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
