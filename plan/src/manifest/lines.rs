//! The line that each field of a YAML document is on.

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

/// Each item of a mapping or list: its step in a path, such as `.name` or `[0]`, its line, and its own items.
#[derive(Clone, Default)]
pub(super) struct Lines(Vec<(String, u64, Lines)>);

impl Lines {
    fn step<'a>(&self, path: &'a str) -> Option<(u64, &Lines, &'a str)> {
        self.0.iter().find_map(|(step, line, inner)| {
            let rest =
                path.strip_prefix(step).filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))?;
            Some((*line, inner, rest))
        })
    }

    /// Of a field such as `spec.rules[0].name` or, if that is absent, of the nearest one around it.
    pub fn line_of(&self, field: &str) -> Option<u64> {
        let path = format!(".{field}");
        let steps = std::iter::successors(self.step(&path), |(_, inner, rest)| inner.step(rest));
        steps.last().map(|(line, ..)| line).or(self.0.first().map(|(_, line, _)| *line))
    }

    /// Of one entry of a `List`.
    pub fn item(&self, index: usize) -> Lines {
        let item = self.step(".items").and_then(|(_, items, _)| items.0.get(index));
        item.map(|(_, _, lines)| lines.clone()).unwrap_or_default()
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
            self.0.push((format!("[{}]", self.0.len()), item.referenced.line(), item.value));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut mapping: A) -> Result<Lines, A::Error> {
        while let Some((key, inner)) = mapping.next_entry::<Spanned<String>, Lines>()? {
            self.0.push((format!(".{}", key.value), key.referenced.line(), inner));
        }
        Ok(self)
    }
}
