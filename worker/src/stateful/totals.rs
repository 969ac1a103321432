//! What aggregate functions gather, in the form that the shuffle log and state store it.
//!
//! Adding is exact, commutative and associative, so a result never depends on the batches.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use culvert_plan::expr::{Aggregation, AggregationKind, Decimal, ExprError, Flaw, Row, Value};
use culvert_plan::time;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::shelf::Stored;

/// What an allocation or a set's entry takes beyond its text.
const OVERHEAD_BYTES: usize = 64;

/// One for each of the step's aggregations, in their order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Totals(SmallVec<[Gathered; 2]>);

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Gathered {
    Count(i64),
    Sum(Option<Decimal>),
    Avg(Decimal, i64),
    Min(Option<Ranked>),
    Max(Option<Ranked>),
    /// Only on its way to the shard, which stores each value as an entry of its own.
    Distinct(BTreeSet<String>),
    /// After the others, on the way to a session: the first and the last event time.
    Span(i64, i64),
}

/// A value with a place among all others, as records need not agree on a field's type.
#[derive(Clone, Debug, Serialize, Deserialize)]
enum Ranked {
    Bool(bool),
    Number(Decimal),
    /// A string that spells a number is ordered as one: "9" is less than "10".
    Quoted(Box<(Decimal, String)>),
    Time(i64),
    Text(Box<str>),
    /// A string that is an RFC 3339 time, with its microseconds.
    Dated(Box<(i64, String)>),
}

impl Ranked {
    fn of(value: Value) -> Result<Option<Ranked>, Flaw> {
        Ok(Some(match (value.number(), value) {
            (_, Value::Null) => return Ok(None),
            (_, Value::Bool(truth)) => Ranked::Bool(truth),
            (_, Value::Time(millis)) => Ranked::Time(millis),
            (Ok(number), Value::Text(text)) => Ranked::Quoted((number, text.into_owned()).into()),
            (_, Value::Text(text)) => match time::nanos(&text) {
                Some(nanos) => Ranked::Dated((nanos.div_euclid(1000) as i64, text.into_owned()).into()),
                None => Ranked::Text(text.into()),
            },
            (_, Value::Nested(_)) => return Err(Flaw::IsNot("a string, number or Boolean")),
            (number, _) => Ranked::Number(number?),
        }))
    }

    /// Only values that are written alike have the same one.
    fn rank(&self) -> (u8, Option<&Decimal>, i64, &str) {
        match self {
            Ranked::Bool(truth) => (0, None, (*truth).into(), ""),
            Ranked::Number(number) => (1, Some(number), number.scale(), ""),
            Ranked::Quoted(quoted) => (1, Some(&quoted.0), i64::MAX, &quoted.1),
            Ranked::Time(millis) => (2, None, millis * 1000, ""),
            Ranked::Dated(dated) => (2, None, dated.0, &dated.1),
            Ranked::Text(text) => (3, None, 0, text),
        }
    }

    fn value(&self) -> Value<'_> {
        match self {
            Ranked::Bool(truth) => Value::Bool(*truth),
            Ranked::Number(number) => Value::Number(number.clone()),
            Ranked::Time(millis) => Value::Time(*millis),
            Ranked::Quoted(_) | Ranked::Dated(_) | Ranked::Text(_) => Value::Text(self.rank().3.into()),
        }
    }
}

impl Gathered {
    #[inline(always)]
    fn of(kind: AggregationKind, value: &Value) -> Result<Gathered, Flaw> {
        let count = i64::from(!value.is_null());
        let number = || (count > 0).then(|| value.number()).transpose();
        Ok(match kind {
            AggregationKind::Count => Gathered::Count(count),
            AggregationKind::Sum => Gathered::Sum(number()?),
            AggregationKind::Avg => Gathered::Avg(number()?.unwrap_or(0.into()), count),
            AggregationKind::Min => Gathered::Min(Ranked::of(value.clone())?),
            AggregationKind::Max => Gathered::Max(Ranked::of(value.clone())?),
            AggregationKind::CountDistinct => {
                let mut json = String::new();
                value.write_canonical(&mut json)?;
                Gathered::Distinct((count > 0).then_some(json).into_iter().collect())
            }
        })
    }

    /// Returns at least as many bytes as it has grown by.
    fn add(&mut self, part: &Gathered) -> usize {
        let keep = |best: &mut Option<Ranked>, other: &Ranked, better: Ordering| {
            let wins = best.as_ref().is_none_or(|best| other.rank().cmp(&best.rank()) == better);
            wins.then(|| *best = Some(other.clone())).map_or(0, |()| part.heap_bytes())
        };
        match (self, part) {
            (Gathered::Count(count), Gathered::Count(more)) => *count += more,
            (Gathered::Sum(Some(sum)), Gathered::Sum(Some(more))) => *sum = sum.plus(more),
            (Gathered::Sum(sum @ None), Gathered::Sum(more)) => sum.clone_from(more),
            (Gathered::Avg(sum, count), Gathered::Avg(more, of)) => {
                (*sum, *count) = (sum.plus(more), *count + of)
            }
            (Gathered::Min(least), Gathered::Min(Some(other))) => return keep(least, other, Ordering::Less),
            (Gathered::Max(most), Gathered::Max(Some(other))) => return keep(most, other, Ordering::Greater),
            (Gathered::Distinct(values), Gathered::Distinct(more)) => {
                let new =
                    more.iter().filter(|value| !values.contains(*value) && values.insert(value.to_string()));
                return new.map(|value| value.len() + OVERHEAD_BYTES).sum();
            }
            (Gathered::Span(first, last), Gathered::Span(from, to)) => {
                (*first, *last) = (*from.min(first), *to.max(last))
            }
            _ => {}
        }
        0
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        let of_number = |number: &Decimal| if number.is_small() { 0 } else { 3 * OVERHEAD_BYTES };
        match self {
            Gathered::Sum(Some(sum)) | Gathered::Avg(sum, _) => of_number(sum),
            Gathered::Min(Some(best)) | Gathered::Max(Some(best)) => match best.rank() {
                (_, number, _, "") => number.map_or(0, of_number),
                (_, _, _, text) => text.len() + OVERHEAD_BYTES,
            },
            Gathered::Distinct(values) => {
                values.iter().map(|value| value.len() + OVERHEAD_BYTES).sum::<usize>() + 4 * OVERHEAD_BYTES
            }
            _ => 0,
        }
    }

    fn value(&self) -> Value<'_> {
        match self {
            Gathered::Count(count) => (*count).into(),
            Gathered::Distinct(values) => (values.len() as i64).into(),
            Gathered::Sum(Some(sum)) => Value::Number(sum.clone()),
            Gathered::Avg(sum, count) => sum.divided_by(&(*count).into()).map_or(Value::Null, Value::Number),
            Gathered::Min(Some(best)) | Gathered::Max(Some(best)) => best.value(),
            Gathered::Sum(None) | Gathered::Min(None) | Gathered::Max(None) | Gathered::Span(..) => {
                Value::Null
            }
        }
    }
}

impl Totals {
    /// Refills this with what one record adds.
    #[inline]
    pub fn read(&mut self, aggregations: &[Aggregation], row: &Row) -> Result<(), ExprError> {
        self.0.clear();
        for Aggregation { kind, argument, .. } in aggregations {
            self.0.push(argument.with_value(row, |value| Gathered::of(*kind, value))?);
        }
        Ok(())
    }

    /// Returns at least as many bytes as it has grown by.
    pub fn add(&mut self, part: &Totals) -> usize {
        self.0.iter_mut().zip(&part.0).map(|(total, part)| total.add(part)).sum()
    }

    pub fn values(&self) -> impl Iterator<Item = Value<'_>> {
        self.0.iter().map(Gathered::value)
    }

    /// More than it takes in a frame.
    pub fn weight(&self) -> usize {
        size_of_val(self.0.as_slice()) + self.0.iter().map(Gathered::heap_bytes).sum::<usize>()
    }

    /// Of the strings that it holds.
    pub fn text_bytes(&self) -> usize {
        let of = |total: &Gathered| match total {
            Gathered::Min(Some(best)) | Gathered::Max(Some(best)) => best.rank().3.len(),
            Gathered::Distinct(values) => values.iter().map(String::len).sum(),
            _ => 0,
        };
        self.0.iter().map(of).sum()
    }

    pub fn add_span(&mut self, time: i64) {
        self.0.push(Gathered::Span(time, time));
    }

    pub(super) fn take_span(&mut self) -> Option<(i64, i64)> {
        if let Gathered::Span(first, last) = self.0.pop()? { Some((first, last)) } else { None }
    }

    /// Leaves counts of zero in place of the distinct values. Each value starts with a byte for
    /// [`Totals::count_one`], and follows `prefix`.
    pub(super) fn take_distinct(&mut self, prefix: &[u8]) -> Vec<Vec<u8>> {
        let mut keys = Vec::new();
        for (index, total) in self.0.iter_mut().enumerate() {
            if let Gathered::Distinct(values) = total {
                keys.extend(values.iter().map(|value| [prefix, &[index as u8], value.as_bytes()].concat()));
                *total = Gathered::Count(0);
            }
        }
        keys
    }

    pub(super) fn count_one(&mut self, distinct: &[u8]) {
        if let Some(Gathered::Count(count)) =
            distinct.first().and_then(|index| self.0.get_mut(usize::from(*index)))
        {
            *count += 1;
        }
    }

    /// Adds this to what a table has.
    pub(super) fn add_to(self, stored: &mut Option<Totals>) -> &Totals {
        match stored {
            Some(totals) => {
                totals.add(&self);
                totals
            }
            None => stored.insert(self),
        }
    }
}

impl Stored for Totals {
    fn heap_bytes(&self) -> usize {
        self.weight() - if self.0.spilled() { 0 } else { size_of_val(self.0.as_slice()) }
    }
}
