//! Pauses the job at random: for savepoints, and for upgrades to another number of shards.
//!
//! An upgrade goes on from its savepoint alone, so the run's results show whether that was a true cut.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use culvert_plan::protocol::{Hold, Holding, Orders};
use culvert_state::{Epoch, Lineage, SealedSavepoint, Store};

use super::group::Group;
use super::world::World;
use crate::savepoint::{About, seed};
use crate::stage::{Bookmark, Input};

const PATIENCE_MILLIS: i64 = 8_000;

#[derive(Default)]
pub struct Operator {
    pub orders: Orders,
    is_saved: bool,
    has_failed: bool,
}

impl Operator {
    pub fn hear(&mut self, holding: Holding) {
        let id = self.orders.hold.as_ref().map(|hold| hold.id);
        self.is_saved |= id.is_some() && holding.saved.map(|saved| saved.hold) == id;
        self.has_failed |=
            id.is_some() && (holding.failed.map(|(id, _)| id) == id || Some(holding.missed) == id);
    }
}

fn finish<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return value;
        }
    }
}

impl World<'_> {
    /// Returns whether a hold is in force.
    pub fn operate(&self, may_begin: bool) -> Result<bool, String> {
        let (now, dice) = (self.now().millis, &self.dice);
        let (hold, is_saved, has_failed) = {
            let operator = self.operator.borrow();
            (operator.orders.hold.clone(), operator.is_saved, operator.has_failed)
        };
        let Some(hold) = hold else {
            // The planted mistakes have a wrapper that knows nothing of holds.
            if may_begin && self.mistake.is_none() && !self.job.plan.stateful.is_empty() && dice.one_in(200) {
                let until = dice.one_in(3).then_some(now + PATIENCE_MILLIS - 1_000);
                self.operator.borrow_mut().orders.hold =
                    Some(Hold { id: now + 1, savepoint: Some(now.to_string()), until });
            }
            return Ok(false);
        };
        if is_saved && hold.until.is_none() && !dice.one_in(4) {
            self.restore(&hold).map_err(|error| format!("the savepoint did not restore: {error}"))?;
            dice.note("upgrade");
        } else if is_saved {
            dice.note(if hold.until.is_some() { "ordinary savepoint" } else { "savepoint" });
        } else if has_failed || now > hold.id + PATIENCE_MILLIS {
            dice.note("abandoned savepoint");
        } else {
            return Ok(true);
        }
        *self.operator.borrow_mut() =
            Operator { orders: Orders { released: hold.id, ..Orders::default() }, ..Operator::default() };
        Ok(false)
    }

    fn restore(&self, hold: &Hold) -> Result<(), Box<dyn std::error::Error>> {
        let (plan, old) = (&self.job.plan, self.lineage.borrow().clone());
        let folder = self.bucket.copy_of(&format!("savepoints/{}/", hold.savepoint.as_ref().unwrap()));
        let savepoint = finish(SealedSavepoint::find(Store::new(folder)))?
            .ok_or("it has no manifest")?
            .open(old.keys.clone())?;
        let (number, shards) = (old.epoch.number + 1, 1 + self.dice.below(4) as u32);
        let epoch = Epoch { number, name: format!("{number}-new"), shards, is_seeded: true, ..old.epoch };
        let lineage = Lineage { epoch, ..old };
        finish(seed(&savepoint, plan, &lineage, &Store::new(self.bucket.calm())))?;

        self.stop_all();
        self.wipe_disks();
        self.groups.borrow_mut().fill_with(Group::default);
        let mut broker = self.broker.borrow_mut();
        broker.new_shuffle_logs(plan.stateful.len(), shards);
        for (topic, source) in About::of(&savepoint)?.sources.into_iter().enumerate() {
            let bookmarks = source
                .partitions
                .into_iter()
                .map(|(partition, place)| ((0, Input { topic, partition }), Bookmark::from(place)));
            broker.offsets.lock().unwrap().extend(bookmarks);
        }
        (*self.shuffles.borrow_mut(), *self.lineage.borrow_mut()) = (self.job.shuffles(&lineage), lineage);
        Ok(())
    }
}
