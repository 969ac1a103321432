//! Writes to the source: out of order, twice, in transactions, and now and then nonsense.

use super::broker::Broker;
use super::dice::Dice;
use super::jobs::Traffic;
use super::reference::{Event, Source};
use crate::stage::Input;

pub struct Writer {
    pub source: Source,
    traffic: Traffic,
    last_id: usize,
    /// Partitions that get nothing for now.
    quiet: Vec<Input>,
    /// A transaction, whether it is going to commit, and when it ends.
    open: Option<(usize, bool, i64)>,
}

impl Writer {
    pub fn new(traffic: Traffic) -> Writer {
        Writer { source: Source::default(), traffic, last_id: 0, quiet: Vec::new(), open: None }
    }

    pub fn add_partition(broker: &mut Broker, topic: usize) {
        let partition = broker.inputs(0).iter().filter(|input| input.topic == topic).count() as i32;
        broker.logs.insert((0, Input { topic, partition }), Default::default());
    }

    pub fn write(&mut self, broker: &mut Broker, dice: &Dice) {
        let inputs = broker.inputs(0);
        if self.traffic != Traffic::Stragglers {
            if dice.one_in(40) {
                self.quiet = inputs.iter().copied().filter(|_| dice.one_in(2)).collect();
            } else if dice.one_in(120) {
                dice.note("new partition");
                Writer::add_partition(broker, dice.below(2));
            }
        }
        let input = dice.pick(&inputs);
        if self.quiet.contains(&input) {
            return;
        } else if dice.one_in(60) {
            return self.source.invalid.push((input, broker.append((0, input), b"{", None)));
        }
        let straggles = !matches!(self.traffic, Traffic::Lulls { .. });
        let delay = if straggles && dice.one_in(if self.traffic == Traffic::Both { 2 } else { 6 }) {
            dice.below(9_000)
        } else {
            dice.below(1_000)
        };
        self.last_id += 1;
        // Round times fall on the ends of windows, and make sessions touch.
        let time = (broker.now - delay as i64 + 99) / 100 * 100;
        let mut event = Event {
            id: self.last_id,
            time: time.min(broker.now),
            key: dice.below(4),
            value: dice.below(6) as i64,
            ..Event::default()
        };
        if dice.one_in(10) {
            // Which of two partitions' copies survives is open, so they are alike and on time.
            (event.time, event.id) = (broker.now, event.id + 1_000_000);
            self.append(broker, dice.pick(&inputs), event.clone(), None);
            return self.append(broker, input, event, None);
        }
        let recent = self.source.events.get(&input).into_iter().flatten().rev().nth(dice.below(24));
        event.id = recent
            .filter(|earlier| earlier.id < 1_000_000 && dice.one_in(2))
            .map_or(event.id, |earlier| earlier.id);
        // An open transaction holds the watermark back, so that a straggler finds its window open.
        if self.open.is_none() && self.traffic != Traffic::Both && dice.one_in(12) {
            self.open = Some((broker.begin(), !dice.one_in(3), broker.now + dice.below(8_000) as i64));
        }
        let transaction = self.open.filter(|_| dice.one_in(2)).map(|(index, commits, _)| (index, commits));
        self.append(broker, input, event, transaction);
    }

    /// Before the clock moves on to `time`, as the broker would abort a transaction that has lasted too long.
    pub fn end_transaction(&mut self, broker: &mut Broker, time: i64) {
        if let Some((index, commits, _)) = self.open.take_if(|(_, _, until)| *until <= time) {
            broker.finish(index, commits);
        }
    }

    fn append(
        &mut self,
        broker: &mut Broker,
        input: Input,
        event: Event,
        transaction: Option<(usize, bool)>,
    ) {
        broker.append((0, input), event.json().as_bytes(), transaction.map(|(index, _)| index));
        if transaction.is_none_or(|(_, commits)| commits) {
            self.source.events.entry(input).or_default().push(event);
        }
    }

    /// A last event in every partition, which ends in a commit marker.
    pub fn finish(&mut self, broker: &mut Broker) {
        let transaction = broker.begin();
        for input in broker.inputs(0) {
            self.last_id += 1;
            self.append(
                broker,
                input,
                Event { id: self.last_id, time: broker.now, ..Event::default() },
                Some((transaction, true)),
            );
        }
        broker.finish(transaction, true);
    }
}
