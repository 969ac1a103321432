//! Running totals: each change of a group is a result.

use culvert_state::{Changes, Db, StateError};

use super::shelf::Space;
use super::table::Table;
use super::{Emit, Frontier, Logic, Outcome, Total, Totals};
use crate::invalid::Stopped;
use crate::shuffle::{Frame, Group, Partial};

pub(super) struct Running {
    groups: Table<Totals>,
    distinct: Table<()>,
}

impl Running {
    pub fn load(space: Space) -> Result<Running, StateError> {
        Ok(Running { groups: Table::load(space, b'g')?, distinct: Table::load(space, b'd')? })
    }
}

impl Logic for Running {
    fn add(&mut self, db: &dyn Db, frame: Frame, _: Option<i64>, emit: Emit) -> Result<(), Stopped> {
        for Partial { group: Group { values, .. }, totals: mut part, .. } in frame.partials {
            for key in part.take_distinct(values.as_bytes()) {
                if self.distinct.get(db, &key)?.is_none() {
                    part.count_one(&key[values.len()..]);
                    self.distinct.put(key, ());
                }
            }
            self.groups.update(db, values.as_bytes().to_vec(), |stored| {
                let before = stored.clone();
                let total = Total { window: None, values: &values, totals: part.add_to(stored) };
                emit(match &before {
                    Some(before) => Outcome::Replaces(total, before),
                    None => Outcome::Result(total),
                })
            })??;
        }
        Ok(())
    }

    fn fire(&mut self, _: &dyn Db, _: Frontier, _: usize, _: Emit) -> Result<bool, Stopped> {
        Ok(false)
    }

    fn unsaved_bytes(&self) -> usize {
        self.groups.bytes + self.distinct.bytes
    }

    fn save(&mut self, changes: &mut dyn Changes) {
        self.groups.save(changes);
        self.distinct.save(changes);
    }
}
