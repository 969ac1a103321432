//! Writes to the source: out of order, twice, in transactions, by wrong clocks, and now and then nonsense.

use super::broker::Broker;
use super::dice::Dice;
use super::jobs::{Job, Op, Traffic};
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
    /// Whether tombstones count for nothing, as before an aggregate.
    may_delete: bool,
    /// Whether records reach the sink whole, which can then refuse them.
    may_be_refused: bool,
    /// A partition that gets only tombstones, to the end of the run.
    noisy: Option<Input>,
}

impl Writer {
    pub fn new(job: &Job) -> Writer {
        let is_aggregated = job.plan.stateful.iter().any(|step| step.aggregate().is_some());
        Writer {
            source: Source::default(),
            traffic: job.traffic,
            last_id: 0,
            quiet: Vec::new(),
            open: None,
            may_delete: is_aggregated,
            may_be_refused: !is_aggregated && !job.ops.contains(&Op::Mask),
            noisy: None,
        }
    }

    pub fn has_noise(&self) -> bool {
        self.noisy.is_some()
    }

    pub fn write_noise(&mut self, broker: &mut Broker, dice: &Dice) {
        if let Some(input) = self.noisy.filter(|_| dice.one_in(12)) {
            broker.append((0, input), None, None);
        }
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
            } else if self.may_delete && self.noisy.is_none() && dice.one_in(300) {
                self.noisy = Some(dice.pick(&inputs[1..]));
            }
        }
        let input = dice.pick(&inputs);
        let is_noisy = |input| Some(input) == self.noisy;
        if dice.one_in(if is_noisy(input) { 3 } else { 60 }) {
            return self.source.invalid.push((input, broker.append((0, input), Some(b"{"), None)));
        } else if self.quiet.contains(&input) || is_noisy(input) {
            return;
        }
        let straggles = !matches!(self.traffic, Traffic::Lulls { .. });
        let delay = if self.traffic == Traffic::Behind {
            // The first partition's producer is on time. The others' are not, and often wake behind it.
            dice.below(1_000) + if input == Input::default() { 0 } else { 8_000 }
        } else if straggles && dice.one_in(if self.traffic == Traffic::Both { 2 } else { 4 }) {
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
            is_refused: self.may_be_refused && dice.one_in(30),
            ..Event::default()
        };
        if matches!(self.traffic, Traffic::Lulls { .. }) && dice.one_in(10) {
            dice.note("fast clock");
            let ahead = dice.pick(&[20_000, 40_000, i64::MAX - broker.now]);
            (event.time, event.id) = (event.time + ahead.min(40_000), event.id + 1_000_000);
            self.append(broker, input, event, None);
            return broker.logs.get_mut(&(0, input)).unwrap().entries.last_mut().unwrap().timestamp += ahead;
        } else if self.traffic != Traffic::Behind && dice.one_in(10) {
            // Which of two partitions' copies survives is open, so they are alike and on time.
            (event.time, event.id, event.is_refused) = (broker.now, event.id + 1_000_000, false);
            let other = Some(dice.pick(&inputs)).filter(|other| Some(*other) != self.noisy);
            self.append(broker, other.unwrap_or(input), event.clone(), None);
            return self.append(broker, input, event, None);
        }
        let recent = self
            .source
            .events
            .get(&input)
            .into_iter()
            .flatten()
            .rev()
            .nth(dice.below(24) / dice.pick(&[1, 24]));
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
        let offset =
            broker.append((0, input), Some(event.json().as_bytes()), transaction.map(|(index, _)| index));
        if transaction.is_none_or(|(_, commits)| commits) {
            self.source.events.entry(input).or_default().push(Event { place: (input, offset), ..event });
        }
    }

    /// A last event in every partition that has events, which ends in a commit marker.
    pub fn finish(&mut self, broker: &mut Broker) {
        let transaction = broker.begin();
        let noisy = self.noisy;
        for input in broker.inputs(0).into_iter().filter(|input| Some(*input) != noisy) {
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
