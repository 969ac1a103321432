//! The options of a table, or of `SET`. Each is taken by what gives it its effect, and the rest are refused.

use indexmap::IndexMap;
use sqlparser::tokenizer::Location;

use super::{Outcome, Refusal, ensure, refuse};
use crate::problem::nearest;
use crate::{Problem, duration};

/// What to do in place of an option, by a part of its name.
const ADVICE: [(&str, &str); 13] = [
    ("properties.auto.offset.reset", "Culvert never guesses a position; use 'scan.startup.mode'"),
    ("properties.group.id", "only a table that is read has a place to start from"),
    ("properties.", "connection and client settings belong in spec.kafka"),
    (
        "ignore-parse-errors",
        "no record is skipped unseen; use 'culvert.dead-letter-topic' on the table that is read",
    ),
    ("delivery-guarantee", "delivery is always exactly once"),
    ("transactional-id-prefix", "use spec.id"),
    ("parallelism", "use spec.parallelism"),
    ("checkpoint", "use spec.state.checkpoint, and 'culvert.commit-interval' on the table that is written"),
    ("state.backend", "state is always in encrypted RocksDB; see spec.state"),
    ("pipeline.name", "use metadata.name"),
    ("mini-batch", "records are always taken in batches, and totals are gathered before they are sent"),
    ("message-class-name", "Culvert loads no Java class; use 'culvert.descriptor-set' and 'culvert.message'"),
    ("scan.watermark.alignment", "partitions are always aligned"),
];
const UNITS: [(&[&str], i64); 5] = [
    (&["", "ms", "milli", "millis", "millisecond", "milliseconds"], 1),
    (&["s", "sec", "secs", "second", "seconds"], 1000),
    (&["m", "min", "minute", "minutes"], 60_000),
    (&["h", "hour", "hours"], 3_600_000),
    (&["d", "day", "days"], 86_400_000),
];

#[derive(Clone, Default)]
pub(super) struct Options {
    given: IndexMap<String, Given>,
    /// The names that would have been taken.
    asked: Vec<String>,
    /// Those that were given another value than the only one, with that.
    fixed: Vec<(String, String)>,
}

#[derive(Clone)]
pub(super) struct Given {
    pub at: Location,
    pub key: String,
    pub value: String,
}

impl Options {
    pub fn insert(&mut self, at: Location, key: String, value: String) -> Outcome<()> {
        let message = format!("'{key}' is set twice");
        ensure(self.given.insert(key.clone(), Given { at, key, value }).is_none(), at, message)
    }

    pub fn take(&mut self, key: &str) -> Option<Given> {
        self.asked.push(key.to_owned());
        self.given.shift_remove(key)
    }

    /// `at` is its table.
    pub fn need(&mut self, key: &str, at: Location) -> Outcome<Given> {
        let misspelt = nearest(key, self.given.keys().map(String::as_str))
            .filter(|it| strsim::levenshtein(&it.to_lowercase(), key) < 3);
        let hint = misspelt.map(|it| format!("; is '{it}' misspelt?")).unwrap_or_default();
        self.take(key).ok_or(Refusal { at, message: format!("the table needs the option '{key}'{hint}") })
    }

    /// Takes an option if it asks for what Culvert does anyway.
    pub fn allow(&mut self, key: &str, value: &str) {
        if self.given.get(key).is_some_and(|it| it.value.eq_ignore_ascii_case(value)) {
            self.given.shift_remove(key);
        } else if self.given.contains_key(key) {
            self.fixed.push((key.to_owned(), value.to_owned()));
        }
    }

    /// `place` says where they stand, as in "on a table that is read".
    pub fn finish(self, place: &str) -> Outcome<()> {
        let Some(Given { at, key, .. }) = self.given.values().next() else { return Ok(()) };
        let advice =
            ADVICE.iter().find(|(part, _)| key.contains(part)).map(|(_, advice)| format!(": {advice}"));
        if let Some((_, value)) = self.fixed.iter().find(|(name, _)| name == key) {
            return refuse(
                *at,
                format!("the option '{key}' can only be '{value}'{}", advice.unwrap_or_default()),
            );
        }
        let known = nearest(key, self.asked.iter().map(String::as_str))
            .filter(|it| strsim::levenshtein(it, &key.to_lowercase()) < 4);
        let hint = advice.or(known.map(|it| format!("; did you mean '{it}'?"))).unwrap_or_default();
        refuse(*at, format!("the option '{key}' is not supported {place}{hint}"))
    }
}

impl Given {
    pub fn refuse<T>(&self, message: impl std::fmt::Display) -> Outcome<T> {
        refuse(self.at, format!("'{}' {message}", self.key))
    }

    pub fn ensure(&self, holds: bool, message: impl std::fmt::Display) -> Outcome<()> {
        if holds { Ok(()) } else { self.refuse(message) }
    }

    /// For a check that manifests have too.
    pub fn checked<T>(&self, outcome: Result<T, Problem>) -> Outcome<T> {
        outcome.map_err(|problem| Refusal {
            at: self.at,
            message: format!("'{}': {}", self.key, problem.message),
        })
    }

    pub fn one_of<T: Copy>(&self, choices: &[(&str, T)]) -> Outcome<T> {
        let names = Vec::from_iter(choices.iter().map(|(name, _)| format!("'{name}'"))).join(", ");
        match choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(self.value.trim())) {
            Some((_, choice)) => Ok(*choice),
            None => self.refuse(format!("= '{}' is not supported; it can be {names}", self.value)),
        }
    }

    pub fn list(&self) -> impl Iterator<Item = &str> {
        self.value.split([';', ',']).map(str::trim).filter(|it| !it.is_empty())
    }

    pub fn topic(&self) -> Outcome<String> {
        self.checked(crate::check::names::topic("", self.value.trim())).map(|()| self.value.trim().to_owned())
    }

    /// As Flink writes a duration.
    pub fn millis(&self) -> Outcome<i64> {
        let text = self.value.trim().to_lowercase();
        let (count, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let unit = UNITS.iter().find(|(names, _)| names.contains(&unit.trim()));
        let millis = unit.and_then(|(_, length)| count.parse::<i64>().ok()?.checked_mul(*length));
        millis.map_or_else(|| self.refuse("must be a duration such as '30s' or '1 min'"), Ok)
    }

    /// As a manifest writes a duration.
    pub fn duration(&self, range: [&str; 2]) -> Outcome<String> {
        let text = format!("{}ms", self.millis()?);
        self.checked(duration::setting("", &text, range)).map(|_| text)
    }

    /// To Flink, zero means never.
    pub fn limit(&self, least: &str) -> Outcome<String> {
        if self.millis()? == 0 {
            Ok(duration::LONGEST.to_owned())
        } else {
            self.duration([least, duration::LONGEST])
        }
    }
}
