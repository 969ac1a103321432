//! A list of words or patterns that a database has.

use std::time::Duration;

use culvert_crds::{Dictionary, MaskingRuleSpec};

use crate::problem::{Problem, ensure};
use crate::{Query, digest, duration};

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    /// Tells it from the others.
    pub path: String,
    pub query: Query,
    pub interval: Duration,
    pub has_patterns: bool,
}

impl Table {
    /// `None` if the list is in a Secret or a ConfigMap.
    pub(super) fn of(list: &Dictionary) -> Result<Option<Table>, Problem> {
        let places = [list.secret.is_some(), list.config_map.is_some(), list.database.is_some()];
        ensure(
            places.iter().filter(|it| **it).count() == 1,
            "",
            "set exactly one of `secret`, `configMap` and `database`",
        )?;
        let Some(database) = &list.database else {
            return ensure(
                list.query.is_none() && list.interval.is_none(),
                "",
                "`query` and `interval` need `database`",
            )
            .map(|()| None);
        };
        let text = list.query.as_ref().ok_or(Problem::new("query", "is needed with `database`"))?;
        Ok(Some(Table {
            path: format!("Database/{}", digest(&(&database.url, &database.username, text))),
            query: Query::check(database, text, 0)?,
            interval: duration::setting("interval", list.interval.as_deref().unwrap_or("1m"), ["1s", "7d"])?,
            has_patterns: false,
        }))
    }
}

/// Of a valid spec.
pub fn tables(spec: &MaskingRuleSpec) -> impl Iterator<Item = Table> {
    spec.rules.iter().filter_map(|rule| {
        Some(Table { has_patterns: rule.regex_from.is_some(), ..Table::of(rule.list()?).ok()?? })
    })
}
