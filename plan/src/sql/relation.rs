//! The rows of a query so far: the steps that lead to them, and their columns.

use std::rc::Rc;

use culvert_crds::Step;
use sqlparser::ast::Ident;
use sqlparser::tokenizer::Location;

use super::lower::Val;
use super::source::Source;
use super::window::Pending;
use super::{Outcome, ensure, refuse};

const MOST_STEPS: usize = 100;

#[derive(Clone)]
pub(super) struct Relation {
    pub source: Rc<Source>,
    pub steps: Vec<(Location, Step)>,
    pub columns: Vec<Column>,
    pub changes: Changes,
    /// The one that some step or column goes by.
    pub clock: Option<Clock>,
    /// A window function whose rows have not been grouped yet.
    pub window: Option<Pending>,
    /// A `ROW_NUMBER()` that has not been held to 1 yet.
    pub numbered: Option<Location>,
}

#[derive(Clone)]
pub(super) struct Column {
    pub table: Option<String>,
    pub name: String,
    pub val: Val,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Changes {
    Appends,
    /// Each row replaces the last with its key, which has so many columns.
    Totals {
        keys: usize,
    },
    /// The same, from an upsert-kafka table.
    Upserts {
        keys: usize,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Clock {
    Event,
    Processing,
}

impl Relation {
    pub fn push(&mut self, at: Location, step: Step) -> Outcome<()> {
        self.steps.push((at, step));
        ensure(self.steps.len() <= MOST_STEPS, at, format!("a query may have at most {MOST_STEPS} steps"))
    }

    pub fn go_by(&mut self, clock: Clock, at: Location) -> Outcome<()> {
        let message = "a job has one clock, so it cannot use a watermark beside a window in processing time";
        ensure(*self.clock.get_or_insert(clock) == clock, at, message)
    }

    pub fn has_timed_state(&self) -> bool {
        self.has_window() || self.steps.iter().any(|(_, step)| step.deduplicate.is_some())
    }

    pub fn has_window(&self) -> bool {
        self.steps.iter().any(|(_, step)| step.aggregate.as_ref().is_some_and(|it| it.window.is_some()))
    }

    /// For a stateful step. It ties the step to its state, so an edit elsewhere must not change it.
    pub fn step_name(&self, kind: &str) -> String {
        let names = self.steps.iter().filter_map(|(_, step)| {
            step.aggregate.as_ref().map(|it| &it.name).or(step.deduplicate.as_ref().map(|it| &it.name))
        });
        match names.filter(|name| name.starts_with(kind)).count() {
            0 => kind.to_owned(),
            earlier => format!("{kind}-{}", earlier + 1),
        }
    }

    /// For `what`, which cannot take back a row.
    pub fn need_appends(&self, what: &str, at: Location) -> Outcome<()> {
        match self.changes {
            Changes::Appends => Ok(()),
            Changes::Totals { .. } => refuse(
                at,
                format!(
                    "{what} is not supported on running totals, whose rows replace each other; give them a window"
                ),
            ),
            Changes::Upserts { .. } => refuse(
                at,
                format!("{what} is not supported on an upsert-kafka table, whose rows replace each other"),
            ),
        }
    }

    pub fn need_first_rows(&self) -> Outcome<()> {
        let message =
            "ROW_NUMBER() is supported only to deduplicate: a query around it must have `WHERE its_name = 1`";
        self.numbered.map_or(Ok(()), |at| refuse(at, message))
    }

    pub fn need_no_window(&self) -> Outcome<()> {
        let message =
            "the rows of a window function must be aggregated, with GROUP BY window_start, window_end";
        self.window.as_ref().map_or(Ok(()), |window| refuse(window.at, message))
    }

    pub fn rename(&mut self, table: Option<&Ident>, names: &[Ident]) -> Outcome<()> {
        rename(&mut self.columns, table, names)
    }
}

/// Without `names`, they keep theirs.
pub(super) fn rename(columns: &mut [Column], table: Option<&Ident>, names: &[Ident]) -> Outcome<()> {
    if let Some(first) = names.first().filter(|_| names.len() != columns.len()) {
        return refuse(
            first.span.start,
            format!("there are {} names for {} columns", names.len(), columns.len()),
        );
    }
    columns.iter_mut().zip(names).for_each(|(column, name)| column.name.clone_from(&name.value));
    columns.iter_mut().for_each(|column| column.table = table.map(|it| it.value.clone()));
    Ok(())
}
