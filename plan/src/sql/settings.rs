//! What holds for a whole script: what `SET` says, and how much may be made of it.

use std::cell::Cell;

use jiff::Timestamp;

use super::Outcome;
use super::lower::Val;
use super::options::{Given, Options};
use super::relation::{Changes, Clock, Relation};
use super::types::DEEPEST_TYPE;
use crate::time;

/// From 2020 to 2040.
const YEARS: [Timestamp; 2] = [Timestamp::constant(1_577_836_800, 0), Timestamp::constant(2_208_988_800, 0)];

const LONGEST_TEXT: usize = 128 << 10;
/// Of all values that are made on the way. A column stands in full wherever it is used, so views can multiply it.
const MOST_BYTES: usize = 8 << 20;

pub(super) struct Settings {
    spent: Cell<usize>,
    pub zone: Zone,
    pub state_ttl: Option<Given>,
    pub idle_timeout: Option<Given>,
}

/// The default is UTC.
#[derive(Default)]
pub(super) struct Zone {
    /// `None` if its clocks always read UTC.
    pub name: Option<String>,
    /// All that it has in our years, in milliseconds.
    pub offsets: Vec<i64>,
}

impl Settings {
    pub fn of(mut options: Options) -> Outcome<Settings> {
        let zone =
            options.take("table.local-time-zone").map(|it| Zone::of(&it)).transpose()?.unwrap_or_default();
        let (state_ttl, idle_timeout) =
            (options.take("table.exec.state.ttl"), options.take("table.exec.source.idle-timeout"));
        options.allow("execution.runtime-mode", "streaming");
        options.allow("execution.checkpointing.mode", "EXACTLY_ONCE");
        options.finish("in SET").map(|()| Settings { spent: Cell::new(0), zone, state_ttl, idle_timeout })
    }

    pub fn spend(&self, val: Val) -> Outcome<Val> {
        let bytes = val.text.len()
            + val.of.size(0).ok_or(format!("a type may be at most {DEEPEST_TYPE} levels deep"))?;
        self.spend_bytes(bytes)?;
        if bytes <= LONGEST_TEXT {
            Ok(val)
        } else {
            Err("with the columns that it uses written out, the expression is too long".into())
        }
    }

    pub fn spend_bytes(&self, bytes: usize) -> Outcome<()> {
        self.spent.set(self.spent.get() + bytes);
        if self.spent.get() <= MOST_BYTES {
            Ok(())
        } else {
            Err("with its views and computed columns written out, the SQL is too large".into())
        }
    }

    pub fn check_use(&self, rows: &Relation) -> Outcome<()> {
        if let Some(ttl) = self.state_ttl.as_ref().filter(|it| it.millis().ok() != Some(0)) {
            ttl.ensure(
                !matches!(rows.changes, Changes::Totals { .. }),
                "is not supported with running totals, which are kept for ever",
            )?;
            ttl.ensure(
                rows.steps.iter().any(|(_, step)| step.deduplicate.is_some()),
                "has no use without ROW_NUMBER()",
            )?;
        }
        let waits = rows.clock == Some(Clock::Event) && rows.has_timed_state();
        let mut timeouts = self
            .idle_timeout
            .iter()
            .chain(&rows.source.idle_timeout)
            .filter(|it| it.millis().ok() != Some(0));
        timeouts
            .try_for_each(|it| it.ensure(waits, "has no use without a window or ROW_NUMBER() in event time"))
    }
}

impl Zone {
    fn of(given: &Given) -> Outcome<Zone> {
        let name = own_name(given.value.trim()).unwrap_or(given.value.trim().to_owned());
        let zone = time::zone(&name).or_else(|flaw| given.refuse(flaw))?;
        let later = zone.following(YEARS[0]).take_while(|it| it.timestamp() < YEARS[1]).map(|it| it.offset());
        let offsets =
            Vec::from_iter(later.chain([zone.to_offset(YEARS[0])]).map(|it| 1000 * i64::from(it.seconds())));
        Ok(Zone { name: offsets.iter().any(|it| *it != 0).then_some(name), offsets })
    }
}

/// Of whole hours as Java writes them, such as `GMT+08:00`. The tz database turns their sign round.
pub(super) fn own_name(java: &str) -> Option<String> {
    let hours = java.strip_prefix("GMT")?.trim_end_matches(":00").parse::<i16>().ok()?;
    Some(format!("Etc/GMT{:+}", -i32::from(hours)))
}
