//! The steps that keep state. Each is a pure function of the frames in its log, and reads no clock.

mod earliest;
mod pane_table;
mod panes;
mod reshard;
mod results;
mod running;
mod seen;
mod sessions;
mod shelf;
mod table;
mod totals;
mod watermark;

use std::ops::Range;

use culvert_plan::{Stateful, StatefulKind, Window};
use culvert_state::{Changes, Db, StateError};

use earliest::Earliest;
use panes::Panes;
pub use reshard::Resharder;
pub use results::Results;
use running::Running;
use seen::Seen;
use sessions::Sessions;
use shelf::{Cell, Space};
pub use totals::Totals;
use watermark::Watermark;

use crate::invalid::Stopped;
use crate::shuffle::{Carried, Frame};

const WATERMARK: u8 = b'w';

/// What a step gives out.
pub enum Outcome<'a> {
    Kept(&'a Carried),
    Result(Total<'a>),
    /// A running total, and what it was before.
    Replaces(Total<'a>, &'a Totals),
    /// What an idle or new partition adds to a window that has closed.
    Late(Total<'a>),
}

pub struct Total<'a> {
    pub window: Option<Range<i64>>,
    /// As [`crate::shuffle::Group::values`].
    pub values: &'a str,
    pub totals: &'a Totals,
}

pub type Emit<'a> = &'a mut dyn FnMut(Outcome) -> Result<(), Stopped>;

trait Logic: Send {
    /// `watermark` is as it stood before the frame. All that it had ended has fired.
    fn add(&mut self, db: &dyn Db, frame: Frame, watermark: Option<i64>, emit: Emit) -> Result<(), Stopped>;

    /// Gives out or drops what `watermark` has ended, for about `effort` entries. Returns whether more is due.
    fn fire(&mut self, db: &dyn Db, watermark: i64, effort: usize, emit: Emit) -> Result<bool, Stopped>;

    fn unsaved_bytes(&self) -> usize;

    fn save(&mut self, changes: &mut dyn Changes);
}

/// A long key counts as several entries.
fn effort_of(key: &[u8]) -> usize {
    1 + key.len() / 256
}

/// One step's state in one shard. After any error it must be dropped.
pub struct Machine {
    logic: Box<dyn Logic>,
    watermark: Cell<Watermark>,
    passed: Option<i64>,
}

impl Machine {
    /// The steps of a file run share a database, so each keeps to the keys of its `index`.
    pub fn load(step: &Stateful, index: usize, db: &dyn Db) -> Result<Machine, StateError> {
        let space = Space { db, step: index as u8 };
        let logic: Box<dyn Logic> = match &step.kind {
            StatefulKind::Deduplicate(it) if step.holds_records() => {
                Box::new(Earliest::load(space, it.within_millis)?)
            }
            StatefulKind::Deduplicate(step) => Box::new(Seen::load(space, step.within_millis)?),
            StatefulKind::Aggregate(step) => match &step.window {
                None => Box::new(Running::load(space)?),
                Some(Window::Fixed(windows)) => Box::new(Panes::load(space, windows)?),
                Some(Window::Session { gap }) => Box::new(Sessions::load(space, *gap)?),
            },
        };
        Ok(Machine { logic, watermark: space.cell(WATERMARK)?, passed: None })
    }

    /// [`Machine::fire`] must have nothing left.
    pub fn apply(&mut self, db: &dyn Db, mut frame: Frame, emit: Emit) -> Result<(), Stopped> {
        let progress = frame.progress.take();
        self.logic.add(db, frame, self.watermark.value.reached, emit)?;
        progress.inspect(|progress| self.watermark.value.hear(progress));
        Ok(())
    }

    /// Returns whether more is due. `effort` bounds a transaction, however large a window is.
    pub fn fire(&mut self, db: &dyn Db, effort: usize, emit: Emit) -> Result<bool, Stopped> {
        let Some(watermark) = self.watermark.value.reached.filter(|reached| Some(*reached) > self.passed)
        else {
            return Ok(false);
        };
        let more = self.logic.fire(db, watermark, effort, emit)?;
        self.passed = if more { self.passed } else { Some(watermark) };
        Ok(more)
    }

    /// The highest watermark for which everything has fired.
    pub fn passed(&self) -> Option<i64> {
        self.passed
    }

    /// Ends every window, as the end of a file does.
    pub fn end_time(&mut self) {
        self.watermark.value.reached = Some(i64::MAX);
    }

    pub fn unsaved_bytes(&self) -> usize {
        self.logic.unsaved_bytes()
    }

    pub fn save(&mut self, changes: &mut dyn Changes) {
        self.watermark.save(changes);
        self.logic.save(changes);
    }
}

/// The watermark of what a step gives out, once it has `passed` one. A result's time is the last
/// millisecond of its window, and a session that ends at the watermark is still open.
pub fn watermark_after(step: &Stateful, passed: Option<i64>) -> Option<i64> {
    passed.map(|passed| passed - i64::from(matches!(step.window(), Some(Window::Session { .. }))))
}
