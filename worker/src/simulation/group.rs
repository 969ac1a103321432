//! A consumer group with static members, which rebalances cooperatively.

use std::collections::{BTreeMap, VecDeque};

use super::dice::Dice;
use crate::stage::Input;

pub const SESSION_TIMEOUT: i64 = 6_000;

struct Member {
    /// Tells it from earlier members with its ordinal.
    id: u64,
    seen_at: i64,
    /// Inputs that it is given, if true, or has to give up.
    changes: VecDeque<(bool, Vec<Input>)>,
}

#[derive(Default)]
pub struct Group {
    members: BTreeMap<usize, Member>,
    owners: BTreeMap<Input, usize>,
    last_id: u64,
}

impl Group {
    /// A member that is back in time has what it had.
    pub fn join(&mut self, ordinal: usize, now: i64) -> u64 {
        self.last_id += 1;
        let own = self.owners.iter().filter(|(_, owner)| **owner == ordinal).map(|(input, _)| *input);
        self.members.insert(
            ordinal,
            Member { id: self.last_id, seen_at: now, changes: [(true, own.collect())].into() },
        );
        self.last_id
    }

    pub fn knows(&self, ordinal: usize, id: u64) -> bool {
        self.members.get(&ordinal).is_some_and(|member| member.id == id)
    }

    pub fn heartbeat(&mut self, ordinal: usize, now: i64) -> Option<(bool, Vec<Input>)> {
        let member = self.members.get_mut(&ordinal)?;
        member.seen_at = now;
        member.changes.front().cloned()
    }

    pub fn answer(&mut self, ordinal: usize) {
        if let Some((false, inputs)) = self.members.get_mut(&ordinal).unwrap().changes.pop_front() {
            self.owners.retain(|input, _| !inputs.contains(input));
        }
    }

    pub fn expel(&mut self, ordinal: usize) {
        self.members.remove(&ordinal);
        self.owners.retain(|_, owner| *owner != ordinal);
    }

    pub fn coordinate(&mut self, inputs: &[Input], now: i64, dice: &Dice) {
        let silent = self.members.iter().filter(|(_, member)| now > member.seen_at + SESSION_TIMEOUT);
        Vec::from_iter(silent.map(|(ordinal, _)| *ordinal))
            .into_iter()
            .for_each(|ordinal| self.expel(ordinal));
        let ordinals = Vec::from_iter(self.members.keys().copied());
        for input in inputs.iter().filter(|_| !ordinals.is_empty()) {
            let owner = self.owners.get(input).copied();
            let member = self
                .members
                .get_mut(&owner.unwrap_or_else(|| *self.owners.entry(*input).or_insert(dice.pick(&ordinals))))
                .unwrap();
            if owner.is_none() || member.changes.is_empty() && dice.mishap(150, "shard moved") {
                member.changes.push_back((owner.is_none(), vec![*input]));
            }
        }
    }
}
