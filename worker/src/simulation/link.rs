//! A stage's consumer and producer. Around any call its process may freeze or die, and the call may fail.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::broker::{Place, Transaction};
use super::mistakes::Mistake;
use super::reference::REFUSED;
use super::world::World;
use crate::clock::Now;
use crate::fault::Fault;
use crate::invalid::Invalid;
use crate::shuffle::{Frame, Serial};
use crate::stage::{
    Bookmark, Input, Link, Origin, Outgoing, Output, Overview, Rebalance, Record, Route, Sink, Start, Survey,
    Surveyed,
};

fn failure(what: &str) -> Fault {
    Fault::passing("KafkaFailed", what)
}

#[derive(Clone)]
pub struct Client<'a> {
    pub world: &'a World<'a>,
    pub ordinal: usize,
    pub stage: usize,
    pub is_alive: Arc<AtomicBool>,
}

impl Client<'_> {
    /// The higher `odds`, the rarer a mishap.
    fn step(&self, odds: usize) -> Result<(), Fault> {
        let Client { world, ordinal, .. } = *self;
        if self.is_alive.load(Ordering::Relaxed) && world.dice.mishap(odds, "mishap") {
            match world.dice.below(3) {
                0 => world.crash(ordinal),
                1 => world.freeze(ordinal),
                _ => return Err(failure("a call failed")),
            }
        }
        if self.is_alive.load(Ordering::Relaxed) { Ok(()) } else { Err(failure("the process is dead")) }
    }
}

pub struct Producer<'a> {
    client: Client<'a>,
    epoch: u64,
    open: Option<usize>,
    last_frame: Serial,
}

impl<'a> Producer<'a> {
    pub fn start(client: &Client<'a>) -> Producer<'a> {
        let epoch = client.world.broker.borrow_mut().start_producer((client.stage, client.ordinal));
        let writer = (u128::from(epoch) << 8 | client.ordinal as u128).to_be_bytes();
        Producer { client: client.clone(), epoch, open: None, last_frame: Serial { writer, sequence: 0 } }
    }

    /// The open transaction, unless the broker has ended it.
    fn transaction(&mut self, odds: usize) -> Result<usize, Fault> {
        self.client.step(odds)?;
        let (mut broker, id) =
            (self.client.world.broker.borrow_mut(), (self.client.stage, self.client.ordinal));
        if broker.producers[&id].0 != self.epoch {
            return Err(failure("fenced"));
        }
        let index = *self.open.get_or_insert_with(|| broker.begin());
        broker.producers.insert(id, (self.epoch, Some(index)));
        broker.transactions[index].outcome.map_or(Ok(index), |_| Err(failure("the transaction timed out")))
    }

    fn write(&mut self, write: impl FnOnce(&mut Transaction)) -> Result<(), Fault> {
        let index = self.transaction(400)?;
        write(&mut self.client.world.broker.borrow_mut().transactions[index]);
        Ok(())
    }
}

impl Sink for Producer<'_> {
    fn check(&self, record: &Outgoing) -> Result<(), Invalid> {
        let is_refused = record.value.is_some_and(|value| value.ends_with(REFUSED.as_bytes()));
        if is_refused { Err(Invalid::Refused) } else { Ok(()) }
    }

    fn send(&mut self, record: Outgoing) -> Result<(), Fault> {
        let text = String::from_utf8(record.value.unwrap_or(b"null").to_vec()).unwrap();
        self.write(|it| {
            if record.route == Route::Sink { it.written.sink.push(text) } else { it.written.late.push(text) }
        })
    }
}

impl Output for Producer<'_> {
    fn frame_room(&self) -> usize {
        self.client.world.frame_room
    }

    fn shuffle(&mut self, step: usize, shard: usize, frame: Frame) -> Result<(), Fault> {
        let (transaction, world) = (self.transaction(400)?, self.client.world);
        let place = (step + 1, Input { topic: 0, partition: shard as i32 });
        world.broker.borrow_mut().append(
            place,
            Some(&world.shuffles.borrow()[step].seal(shard, frame, &mut self.last_frame)),
            Some(transaction),
        );
        Ok(())
    }

    fn dead_letter(&mut self, origin: Origin, _: &Invalid) -> Result<bool, Fault> {
        if !self.client.world.has_dead_letter_topic.get() {
            self.client.world.dice.note("blocked");
            return Ok(false);
        }
        self.write(|it| it.written.dead.push(origin.step.is_none().then_some((origin.input, origin.offset))))
            .map(|()| true)
    }
}

pub struct Consumer<'a> {
    pub client: Client<'a>,
    member: u64,
    assigned: BTreeSet<Input>,
    /// The next offset of each input that is not paused.
    reading: BTreeMap<Input, i64>,
    change: Option<(bool, Vec<Input>)>,
    knows_it_is_out: bool,
}

impl<'a> Consumer<'a> {
    pub fn join(client: Client<'a>) -> Consumer<'a> {
        let member =
            client.world.groups.borrow_mut()[client.stage].join(client.ordinal, client.world.now().millis);
        Consumer {
            client,
            member,
            assigned: BTreeSet::new(),
            reading: BTreeMap::new(),
            change: None,
            knows_it_is_out: false,
        }
    }

    fn place(&self, input: Input) -> Place {
        (self.client.stage, input)
    }

    fn is_member(&self) -> bool {
        self.client.world.groups.borrow()[self.client.stage].knows(self.client.ordinal, self.member)
    }
}

impl<'a> Link for Consumer<'a> {
    type Out = Producer<'a>;

    fn now(&self) -> Now {
        self.client.world.now()
    }

    fn poll(&mut self, _: bool, take: &mut dyn FnMut(&Record) -> Result<bool, Fault>) -> Result<(), Fault> {
        self.client.step(400)?;
        let Client { world, ordinal, stage, .. } = self.client;
        match self.is_member() {
            true => self.change = world.groups.borrow_mut()[stage].heartbeat(ordinal, self.now().millis),
            // It takes a while to learn that it is out, and reads on meanwhile.
            false => self.knows_it_is_out |= world.dice.one_in(6),
        }
        for _ in 0..world.dice.below(4) {
            let index = world.dice.below(self.reading.len().max(1));
            let Some((&input, next)) = self.reading.iter_mut().nth(index) else { break };
            for _ in 0..=world.dice.below(12) {
                if *next < world.broker.borrow().logs[&(stage, input)].first {
                    return Err(failure("the offset is out of range"));
                }
                let Some((entry, is_record)) = world.broker.borrow().read((stage, input), *next) else {
                    break;
                };
                let (offset, value, timestamp) = (*next, entry.value.as_deref(), Some(entry.timestamp));
                *next += 1;
                if is_record
                    && !take(&Record {
                        input,
                        offset,
                        key: None,
                        value,
                        timestamp,
                        headers: &[],
is_too_large: false,
 read_at: world.now(),
                    })?
                    // The rest of a batch comes anyway.
                    && world.dice.one_in(2)
                {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn rebalance(&self) -> Option<Rebalance> {
        match self.change.clone() {
            _ if self.knows_it_is_out => Some(Rebalance::Lost(self.assigned.iter().copied().collect())),
            change => {
                change.map(
                    |(is_given, inputs)| {
                        if is_given { Rebalance::Assigned(inputs) } else { Rebalance::Revoked(inputs) }
                    },
                )
            }
        }
    }

    fn answer_rebalance(&mut self) -> Result<(), Fault> {
        let Some((is_given, inputs)) = self.change.take().filter(|_| !self.knows_it_is_out) else {
            *self = Consumer::join(self.client.clone());
            return Ok(());
        };
        self.reading.retain(|input, _| !inputs.contains(input));
        self.assigned.retain(|input| !inputs.contains(input));
        self.assigned.extend(inputs.iter().filter(|_| is_given));
        if self.is_member() {
            self.client.world.groups.borrow_mut()[self.client.stage].answer(self.client.ordinal);
        }
        self.client.step(60)
    }

    fn starts(&mut self, inputs: &[Input], out: Option<&mut Producer>) -> Result<Vec<(Input, Start)>, Fault> {
        self.client.step(40)?;
        let start = |&input: &Input| {
            let (broker, place) = (self.client.world.broker.borrow(), self.place(input));
            let (bookmark, first_offset) = (broker.committed(place), broker.logs[&place].first);
            let start = Start { bookmark: bookmark.unwrap_or_default(), first_offset };
            if broker.has_pending_offset(place) {
                Err(failure("the offset is not stable"))
            } else {
                Ok(((input, start), bookmark.is_none()))
            }
        };
        let led =
            inputs.iter().filter(|input| self.client.world.broker.borrow().has_leader(self.place(**input)));
        let (starts, are_new): (Vec<_>, Vec<_>) = led.map(start).collect::<Result<_, _>>()?;
        if let Some(out) = out.filter(|_| are_new.contains(&true)) {
            out.transaction(40)?;
        }
        self.client.step(40).map(|()| starts)
    }

    fn pause(&mut self, input: Input) -> Result<(), Fault> {
        self.reading.remove(&input);
        Ok(())
    }

    fn read_from(&mut self, input: Input, offset: i64) -> Result<bool, Fault> {
        self.client.step(200)?;
        Ok((!self.client.world.dice.one_in(5)).then(|| self.reading.insert(input, offset)).is_some())
    }

    fn trim(&mut self, input: Input, before: i64) {
        let (world, place) = (self.client.world, self.place(input));
        if self.client.step(40).is_ok() {
            let mut broker = world.broker.borrow_mut();
            let too_far = broker.committed(place).filter(|_| world.mistake == Some(Mistake::TrimmingTooFar));
            let first = &mut broker.logs.get_mut(&place).unwrap().first;
            *first = too_far.map_or(before, |bookmark| bookmark.applied.offset).max(*first);
            world.dice.note("trim");
        }
    }

    fn consumed(&self) -> Result<Vec<(Input, i64)>, Fault> {
        self.client.step(1000).map(|()| self.reading.clone().into_iter().collect())
    }

    fn survey(&mut self) -> Result<Survey, Fault> {
        self.client.step(60)?;
        let (world, stage, mut survey) = (self.client.world, self.client.stage, Survey::default());
        let broker = world.broker.borrow();
        survey.backlog = broker
            .inputs(stage + 1)
            .into_iter()
            .map(|shard| broker.lag((stage + 1, shard)))
            .max()
            .unwrap_or(0);
        for input in broker.inputs(0).into_iter().filter(|_| stage == 0) {
            survey.partitions.resize(input.topic + 1, 0);
            survey.partitions[input.topic] += 1;
            let bookmark = broker.committed((0, input));
            let is_trusted =
                world.mistake == Some(Mistake::TrustingIdleness) && !self.assigned.contains(&input);
            survey.inputs.insert(
                input,
                Surveyed {
                    bookmark,
                    end: Some(if is_trusted { 0 } else { broker.end((0, input)) })
                        .filter(|_| broker.has_leader((0, input))),
                },
            );
        }
        drop(broker);
        self.client.step(60).map(|()| survey)
    }

    fn overview(&mut self) -> Result<Overview, Fault> {
        let world = self.client.world;
        let look = |stage| {
            self.client.step(100)?;
            let committed = |input| (input, world.broker.borrow().committed((stage, input)));
            let bookmarks = Vec::from_iter(world.broker.borrow().inputs(stage).into_iter().map(committed));
            self.client.step(100)?;
            let with_end = |(input, bookmark)| {
                (input, Surveyed { bookmark, end: Some(world.broker.borrow().end((stage, input))) })
            };
            Ok(bookmarks.into_iter().map(with_end).collect())
        };
        (0..=world.job.plan.stateful.len()).map(look).collect()
    }

    fn has_output(&self, out: &Producer) -> bool {
        out.open.is_some()
    }

    fn commit(&mut self, bookmarks: &[(Input, Bookmark)], out: &mut Producer) -> Result<(), Fault> {
        assert!(!bookmarks.is_empty(), "a transaction without offsets cannot be fenced");
        let (index, world) = (out.transaction(100)?, self.client.world);
        if !self.is_member() && world.mistake != Some(Mistake::NoFencing) {
            world.dice.note("stale commit refused");
            return Err(failure("a stale member"));
        }
        for &(input, bookmark) in bookmarks {
            let earlier = world.broker.borrow().committed(self.place(input)).unwrap_or_default();
            let is_inside = bookmark.applied.offset == earlier.applied.offset
                && bookmark.applied.fired > earlier.applied.fired;
            let is_held = self.client.stage == 0 && !self.reading.contains_key(&input);
            let events = [
                (is_inside, "commit inside a window"),
                (bookmark.idle && !earlier.idle, "idle partition"),
                (is_held, "partition paused"),
                (
                    bookmark.idle && earlier.idle && bookmark.offset > earlier.offset + 1,
                    "idle among tombstones",
                ),
            ];
            events
                .into_iter()
                .filter(|(happened, _)| *happened)
                .for_each(|(_, event)| world.dice.note(event));
            world.broker.borrow_mut().transactions[index].offsets.push((self.place(input), bookmark));
        }
        // As in Kafka, the end of a transaction asks the group nothing.
        out.transaction(100)?;
        world.broker.borrow_mut().finish(index, true);
        out.open = None;
        self.client.step(60).inspect_err(|_| world.dice.note("lost commit reply"))
    }
}
