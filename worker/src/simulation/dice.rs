//! The one source of chance, and the count of what it has brought about.

use std::sync::{Arc, Mutex};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Seen;

#[derive(Clone)]
pub struct Dice(Arc<Mutex<State>>);

struct State {
    last: u64,
    /// How many times rarer than their odds mishaps are. `None` is never.
    rarity: Option<usize>,
    seen: Seen,
}

impl Dice {
    pub fn new(seed: u64) -> Dice {
        let dice = Dice(Arc::new(Mutex::new(State { last: seed, rarity: None, seen: Seen::new() })));
        // In a mild run windows close as time goes on. In a wild one, most close at its end.
        let rarity = dice.pick(&[1, 3, 10]);
        dice.0.lock().unwrap().rarity = Some(rarity);
        dice
    }

    pub fn below(&self, limit: usize) -> usize {
        let mut state = self.0.lock().unwrap();
        state.last = xxh3_64_with_seed(b"roll", state.last);
        state.last as usize % limit
    }

    pub fn one_in(&self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// As [`Dice::one_in`], until the run has calmed down.
    pub fn mishap(&self, odds: usize, event: &'static str) -> bool {
        let rarity = self.0.lock().unwrap().rarity;
        let happens = rarity.is_some_and(|rarity| self.one_in(odds * rarity));
        if happens {
            self.note(event);
        }
        happens
    }

    pub fn calm_down(&self) {
        self.0.lock().unwrap().rarity = None;
    }

    pub fn note(&self, event: &'static str) {
        *self.0.lock().unwrap().seen.entry(event).or_default() += 1;
    }

    pub fn seen(&self) -> Seen {
        self.0.lock().unwrap().seen.clone()
    }
}
