//! The line that each field of a YAML document is on.

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

use super::keys::misread;
use crate::Problem;

/// The items of a mapping or list.
#[derive(Clone, Default)]
pub(super) struct Lines(Vec<Item>);

#[derive(Clone)]
struct Item {
    /// In a path, such as `.name` or `[0]`.
    step: String,
    line: u64,
    /// What kubectl would make of its key.
    misread: Option<&'static str>,
    inner: Lines,
}

impl Lines {
    fn step<'a>(&self, path: &'a str) -> Option<(u64, &Lines, &'a str)> {
        self.0.iter().find_map(|Item { step, line, inner, .. }| {
            let rest =
                path.strip_prefix(step).filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))?;
            Some((*line, inner, rest))
        })
    }

    /// Of a field such as `spec.rules[0].name` or, if that is absent, of the nearest one around it.
    pub fn line_of(&self, field: &str) -> Option<u64> {
        let path = format!(".{field}");
        let steps = std::iter::successors(self.step(&path), |(_, inner, rest)| inner.step(rest));
        steps.last().map(|(line, ..)| line).or(self.0.first().map(|item| item.line))
    }

    /// The first key that kubectl would give another name.
    pub fn check_keys(&self, path: &str) -> Result<(), Problem> {
        self.0.iter().try_for_each(|Item { step, misread, inner, .. }| {
            let path = format!("{path}{step}");
            match misread {
                Some(other) => Err(Problem::new(
                    &path[1..],
                    format!("kubectl reads this key as {other}; put it in quotes"),
                )),
                None => inner.check_keys(&path),
            }
        })
    }

    /// Of one entry of a `List`.
    pub fn item(&self, index: usize) -> Lines {
        let item = self.step(".items").and_then(|(_, items, _)| items.0.get(index));
        item.map(|item| item.inner.clone()).unwrap_or_default()
    }
}

impl<'de> Deserialize<'de> for Lines {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Lines, D::Error> {
        deserializer.deserialize_any(Lines::default())
    }
}

macro_rules! scalars {
    ($($method:ident($($kind:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $kind)?) -> Result<Lines, E> { Ok(self) })*
    };
}

impl<'de> Visitor<'de> for Lines {
    type Value = Lines;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("YAML")
    }

    scalars!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Lines, A::Error> {
        while let Some(item) = list.next_element::<Spanned<Lines>>()? {
            let (step, line) = (format!("[{}]", self.0.len()), item.referenced.line());
            self.0.push(Item { step, line, misread: None, inner: item.value });
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut mapping: A) -> Result<Lines, A::Error> {
        while let Some((key, inner)) = mapping.next_entry::<Spanned<String>, Lines>()? {
            let is_bare = key.defined.span().len() == key.value.chars().count() as u64;
            let (step, line) = (format!(".{}", key.value), key.referenced.line());
            self.0.push(Item { step, line, misread: misread(&key.value).filter(|_| is_bare), inner });
        }
        Ok(self)
    }
}
