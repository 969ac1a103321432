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
use table::Table;
pub use totals::Totals;
use watermark::{Frontier, Watermark};

use crate::invalid::Stopped;
use crate::shuffle::{Carried, Frame, LateRecord, Serial};

const WATERMARK: u8 = b'w';
const WRITERS: u8 = b'n';

/// What a step gives out.
pub enum Outcome<'a> {
    Kept(&'a Carried),
    Result(Total<'a>),
    /// A running total, and what it was before.
    Replaces(Total<'a>, &'a Totals),
    /// What an idle or new partition adds to a window that has closed. This and the next come with the
    /// number of records to count as late.
    Late(Total<'a>, u64),
    LateRecord(&'a LateRecord, u64),
    /// So many records have missed some of their windows, and count in the others.
    PartlyLate(u64),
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

    /// Gives out or drops what the watermark has ended, for about `effort` entries. Returns whether more is due.
    fn fire(&mut self, db: &dyn Db, frontier: Frontier, effort: usize, emit: Emit) -> Result<bool, Stopped>;

    fn unsaved_bytes(&self) -> usize;

    fn save(&mut self, changes: &mut dyn Changes);
}

/// A large entry counts as several.
fn effort_of(bytes: usize) -> usize {
    1 + bytes / 256
}

fn spend(effort: &mut usize, bytes: usize) {
    *effort = effort.saturating_sub(effort_of(bytes));
}

/// One step's state in one shard. After any error it must be dropped.
pub struct Machine {
    logic: Box<dyn Logic>,
    watermark: Cell<Watermark>,
    passed: Option<i64>,
    /// Nothing has been left to fire since the last frame.
    is_settled: bool,
    /// The sequence number of each writer's last frame.
    writers: Table<i64>,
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
        let (watermark, writers) = (space.cell(WATERMARK)?, Table::load(space, WRITERS)?);
        Ok(Machine { logic, watermark, passed: None, is_settled: false, writers })
    }

    /// [`Machine::fire`] must have nothing left.
    pub fn apply(&mut self, db: &dyn Db, mut frame: Frame, emit: Emit) -> Result<(), Stopped> {
        if let Some(Serial { writer, sequence }) = frame.serial {
            if self.writers.get(db, &writer)? >= Some(sequence) {
                tracing::warn!("passing over a shuffle record that is in the log a second time");
                return Ok(());
            }
            self.writers.put(writer.to_vec(), sequence);
        }
        self.is_settled = false;
        let progress = frame.progress.take();
        self.logic.add(db, frame, self.watermark.value.reached, emit)?;
        progress.inspect(|progress| self.watermark.value.hear(progress));
        Ok(())
    }

    /// Returns whether more is due. `effort` bounds a transaction, however large a window is.
    pub fn fire(&mut self, db: &dyn Db, effort: usize, emit: Emit) -> Result<bool, Stopped> {
        let Some(frontier) = self.watermark.value.frontier().filter(|_| !self.is_settled) else {
            return Ok(false);
        };
        self.is_settled = !self.logic.fire(db, frontier, effort, emit)?;
        if self.is_settled {
            self.passed = Some(frontier.watermark);
        }
        Ok(!self.is_settled)
    }

    /// The highest watermark for which everything has fired.
    pub fn passed(&self) -> Option<i64> {
        self.passed
    }

    /// Ends every window, as the end of a file does.
    pub fn end_time(&mut self) {
        (self.watermark.value.reached, self.is_settled) = (Some(i64::MAX), false);
    }

    pub fn unsaved_bytes(&self) -> usize {
        self.logic.unsaved_bytes()
    }

    pub fn save(&mut self, changes: &mut dyn Changes) {
        self.watermark.save(changes);
        self.writers.save(changes);
        self.logic.save(changes);
    }
}

/// The watermark of what a step gives out, once it has `passed` one. A result's time is the last
/// millisecond of its window, and a session that ends at the watermark is still open.
pub fn watermark_after(step: &Stateful, passed: Option<i64>) -> Option<i64> {
    passed.map(|passed| passed - i64::from(matches!(step.window(), Some(Window::Session { .. }))))
}
