//! One run: workers and a writer take turns, first among mishaps and then in peace.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use culvert_plan::memory::RecordBudget;
use culvert_state::{Lineage, Shards, Store};
use futures::future::BoxFuture;
use tokio::sync::watch;

use super::broker::Broker;
use super::dice::Dice;
use super::disk::{ModelDisk, Volume};
use super::group::Group;
use super::jobs::{Job, OUT_OF_ORDER, Traffic};
use super::link::{Client, Consumer, Producer};
use super::mistakes::{Misled, Mistake};
use super::operator::Operator;
use super::store::Bucket;
use super::traffic::Writer;
use super::{Seen, reference};
use crate::clock::Now;
use crate::savepoint::{About, Describe};
use crate::shuffle::Shuffle;
use crate::stage::{Blueprint, Driver, Keeping, Limits, Spawn};

const START: i64 = 1_800_000_000_000;
const STORM_MILLIS: i64 = 45_000;
const PATIENCE_MILLIS: i64 = 300_000;

/// One stage's thread.
struct Thread<'a> {
    driver: Driver,
    consumer: Consumer<'a>,
    producer: Option<Producer<'a>>,
}

struct Process<'a> {
    is_alive: Arc<AtomicBool>,
    /// A thread is taken out while it runs.
    threads: Vec<Option<Thread<'a>>>,
    tasks: Arc<Mutex<Vec<BoxFuture<'static, ()>>>>,
}

#[derive(Default)]
struct Worker {
    volume: Volume,
    is_frozen: Cell<bool>,
    is_alive: RefCell<Arc<AtomicBool>>,
}

pub struct World<'a> {
    pub dice: Dice,
    pub mistake: Option<Mistake>,
    pub broker: RefCell<Broker>,
    pub groups: RefCell<Vec<Group>>,
    pub shuffles: RefCell<Vec<Shuffle>>,
    pub frame_room: usize,
    pub has_dead_letter_topic: Cell<bool>,
    pub job: &'a Job,
    pub lineage: RefCell<Lineage>,
    pub operator: RefCell<Operator>,
    limits: Limits,
    retain: usize,
    zero: Instant,
    pub bucket: Bucket,
    may_damage: Cell<bool>,
    writer: RefCell<Writer>,
    workers: Vec<Worker>,
    /// They borrow the world, so they are dropped by hand before it.
    processes: std::mem::ManuallyDrop<RefCell<Vec<Option<Process<'a>>>>>,
    violation: Arc<Mutex<Option<String>>>,
}

impl<'a> World<'a> {
    pub fn run(jobs: &[Job], seed: u64, mistake: Option<Mistake>) -> Result<Seen, String> {
        let world = World::new(&jobs[seed as usize % jobs.len()], Dice::new(seed), mistake);
        let outcome = world.live();
        world.processes.take();
        outcome
            .map(|()| world.dice.seen())
            .map_err(|why| format!("{:?} with {:?}: {why}", world.job.ops, world.job.traffic))
    }

    fn new(job: &'a Job, dice: Dice, mistake: Option<Mistake>) -> World<'a> {
        let (mut broker, mut lineage, steps) =
            (Broker::default(), job.lineage.clone(), job.plan.stateful.len());
        broker.now = START;
        lineage.epoch.shards = 1 + dice.below(3) as u32;
        (0..2 + dice.below(3)).for_each(|index| Writer::add_partition(&mut broker, index % 2));
        broker.new_shuffle_logs(steps, lineage.epoch.shards);
        let (workers, retain) = (1 + dice.below(3), 1 + dice.below(3));
        World {
            limits: Limits {
                changes: dice.pick(&[1, 3_000, 1 << 20]),
                gathered: dice.pick(&[1, 1 << 20]),
                effort: dice.pick(&[1, 3, 1_000]),
                lead: dice.pick(&[2, 1_000]),
                backlog: dice.pick(&[20, 5_000]),
                record: RecordBudget { text: 1 << 20, matches: 1 << 20 },
            },
            frame_room: dice.pick(&[900, 1 << 20]),
            has_dead_letter_topic: Cell::new(!dice.one_in(5)),
            shuffles: RefCell::new(job.shuffles(&lineage)),
            operator: RefCell::default(),
            groups: RefCell::new((0..=steps).map(|_| Group::default()).collect()),
            broker: RefCell::new(broker),
            zero: Instant::now(),
            bucket: Bucket::new(&dice),
            may_damage: Cell::new(retain > 1),
            writer: RefCell::new(Writer::new(job)),
            workers: (0..workers).map(|_| Worker::default()).collect(),
            processes: std::mem::ManuallyDrop::new(RefCell::new((0..workers).map(|_| None).collect())),
            violation: Arc::default(),
            dice,
            mistake,
            job,
            lineage: RefCell::new(lineage),
            retain,
        }
    }

    pub fn now(&self) -> Now {
        let millis = self.broker.borrow().now;
        Now { instant: self.zero + Duration::from_millis((millis - START) as u64), millis }
    }

    fn live(&'a self) -> Result<(), String> {
        while self.now().millis < START + STORM_MILLIS {
            self.tick();
            self.operate(true)?;
        }
        self.dice.calm_down();
        if !self.has_dead_letter_topic.replace(true) {
            self.stop_all();
        }
        while self.operate(false)? {
            self.tick();
        }
        let mut closed_until = i64::MAX;
        if self.job.traffic != (Traffic::Lulls { closes_when_idle: true }) {
            // Past the times of all fast clocks.
            self.pass_time(45_000);
            self.writer.borrow_mut().finish(&mut self.broker.borrow_mut());
            closed_until = self.now().millis - OUT_OF_ORDER;
        }
        let expected = reference::expected(self.job, &self.writer.borrow().source, closed_until);
        let check = || {
            (0..40).for_each(|_| self.tick());
            let broker = self.broker.borrow();
            reference::compare(self.job, &broker.written, &expected)?;
            // While the clock closes windows, or tombstones flow, frames never stop coming.
            let lagging = broker.logs.keys().find(|place| {
                broker.lag(**place) > 0
                    && (place.0 == 0 || closed_until < i64::MAX)
                    && !self.writer.borrow().has_noise()
            });
            lagging.map_or(Ok(()), |place| Err(format!("{place:?} still lags")))
        };
        let deadline = self.now().millis + PATIENCE_MILLIS;
        while check().is_err() && self.now().millis < deadline && self.violation.lock().unwrap().is_none() {}
        self.violation.lock().unwrap().take().map_or(Ok(()), Err)?;
        // Nothing more may come.
        (0..60).for_each(|_| self.tick());
        let broker = self.broker.borrow();
        broker
            .written
            .late
            .iter()
            .filter(|row| row.contains("window"))
            .for_each(|_| self.dice.note("late partial"));
        reference::compare(self.job, &broker.written, &expected)?;
        if broker.now < deadline { Ok(()) } else { Err("the lag never reached zero".to_owned()) }
    }

    fn pass_time(&self, millis: i64) {
        let mut broker = self.broker.borrow_mut();
        let until = broker.now + millis;
        self.writer.borrow_mut().end_transaction(&mut broker, until);
        broker.pass_time(millis);
    }

    fn tick(&'a self) {
        let World { dice, .. } = self;
        self.pass_time(dice.below(150) as i64);
        if self.now().millis < START + STORM_MILLIS && dice.one_in(3) {
            self.writer.borrow_mut().write(&mut self.broker.borrow_mut(), dice);
        }
        self.writer.borrow_mut().write_noise(&mut self.broker.borrow_mut(), dice);
        if self.may_damage.get() && dice.one_in(300) && self.bucket.damage() {
            self.may_damage.set(false);
            dice.note("damaged checkpoint");
        }
        let stages = self.job.plan.stateful.len() + 1;
        self.trouble_kafka();
        for stage in 0..stages {
            self.groups.borrow_mut()[stage].coordinate(
                &self.broker.borrow().inputs(stage),
                self.now().millis,
                dice,
            );
        }
        for _ in 0..stages {
            let ordinal = dice.below(self.workers.len());
            if dice.mishap(1_000, "crash between calls") {
                self.crash(ordinal);
            } else if !self.workers[ordinal].is_frozen.get() {
                self.turn(ordinal, dice.below(stages));
            }
        }
    }

    fn trouble_kafka(&self) {
        let (dice, mut broker) = (&self.dice, self.broker.borrow_mut());
        if dice.mishap(300, "leaderless partition") {
            broker.offline = Some(((0, dice.pick(&broker.inputs(0))), broker.now + dice.below(8_000) as i64));
        }
        let shards = Vec::from_iter(broker.logs.keys().copied().filter(|place| place.0 > 0));
        if !shards.is_empty() && dice.mishap(20, "repeat tried") {
            let place = dice.pick(&shards);
            let offset = dice.below(broker.end(place).max(1) as usize) as i64;
            if broker.repeat(place, offset) {
                dice.note("shuffle record repeated");
            }
        }
    }

    pub fn crash(&self, ordinal: usize) {
        self.dice.note("crash");
        self.workers[ordinal].is_alive.borrow().store(false, Ordering::Relaxed);
        self.processes.borrow_mut()[ordinal] = None;
        if self.dice.one_in(2) {
            self.workers[ordinal].volume.lock().unwrap().clear();
        }
    }

    /// As when all pods are replaced.
    pub fn stop_all(&self) {
        (0..self.workers.len()).for_each(|ordinal| self.crash(ordinal));
    }

    pub fn wipe_disks(&self) {
        self.workers.iter().for_each(|worker| worker.volume.lock().unwrap().clear());
    }

    /// The world goes on while this worker stands still, in the middle of a call.
    pub fn freeze(&'a self, ordinal: usize) {
        self.workers[ordinal].is_frozen.set(true);
        (0..self.dice.pick(&[5, 40, 100, 160])).for_each(|_| self.tick());
        self.workers[ordinal].is_frozen.set(false);
    }

    fn turn(&'a self, ordinal: usize, stage: usize) {
        let mut processes = self.processes.borrow_mut();
        if processes[ordinal].is_none() && !self.dice.one_in(10) {
            return;
        }
        let process = processes[ordinal].get_or_insert_with(|| self.start(ordinal));
        let mut tasks = std::mem::take(&mut *process.tasks.lock().unwrap());
        tasks.retain_mut(|task| task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        process.tasks.lock().unwrap().append(&mut tasks);
        let (mut thread, is_alive) = (process.threads[stage].take().unwrap(), process.is_alive.clone());
        drop(processes);

        let Thread { driver, consumer, producer } = &mut thread;
        let out = producer.get_or_insert_with(|| Producer::start(&consumer.client));
        // Orders take a while to reach a worker.
        if driver.orders() != &self.operator.borrow().orders && (!driver.has_joined || self.dice.one_in(4)) {
            driver.obey(self.operator.borrow().orders.clone());
        }
        let turn = driver.turn(consumer, out);
        self.operator.borrow_mut().hear(driver.holding());
        if let Err(fault) = turn {
            if fault.is_lasting() {
                self.violation.lock().unwrap().get_or_insert(fault.to_string());
            }
            driver.forget(consumer);
            *producer = None;
        }
        if let Some(process) =
            self.processes.borrow_mut()[ordinal].as_mut().filter(|_| is_alive.load(Ordering::Relaxed))
        {
            process.threads[stage] = Some(thread);
        }
    }

    fn start(&'a self, ordinal: usize) -> Process<'a> {
        let (worker, plan, is_alive) =
            (&self.workers[ordinal], &self.job.plan, Arc::new(AtomicBool::new(true)));
        worker.is_alive.replace(is_alive.clone());
        let (tasks, store) = (Arc::<Mutex<Vec<_>>>::default(), Store::new(self.bucket.clone()));
        let queue = Arc::downgrade(&tasks);
        let spawn: Spawn = Arc::new(move |task| {
            queue.upgrade().into_iter().zip([task]).for_each(|(all, task)| all.lock().unwrap().push(task))
        });
        let keeping = |(index, shuffle): (usize, &Shuffle)| {
            let disk = ModelDisk {
                volume: worker.volume.clone(),
                stage: index + 1,
                is_alive: is_alive.clone(),
                offsets: self.broker.borrow().offsets.clone(),
                violation: self.violation.clone(),
                dice: self.dice.clone(),
            };
            let shards = Shards::new(
                store.clone(),
                self.lineage.borrow().clone(),
                &plan.stateful[index].name,
                Box::new(disk),
                self.retain,
            );
            Keeping { shards: shards.into(), shuffle: shuffle.clone(), spawn: spawn.clone() }
        };
        let program = &watch::channel(self.job.program.clone()).1;
        let blueprint = Blueprint {
            services: &Default::default(),
            plan,
            program,
            shards: self.lineage.borrow().epoch.shards as usize,
            limits: self.limits,
        };
        let about = About::new(plan, plan.state_shape(), plan.topics.clone());
        let about: Describe = Arc::new(move || about.clone());
        let threads = blueprint
            .stages(self.shuffles.borrow().iter().enumerate().map(keeping))
            .into_iter()
            .enumerate()
            .map(|(index, mut stage)| {
                if let Some(mistake) = self.mistake.filter(|_| index > 0) {
                    stage = Box::new(Misled(stage, mistake));
                }
                let consumer =
                    Consumer::join(Client { world: self, ordinal, stage: index, is_alive: is_alive.clone() });
                Some(Thread {
                    driver: Driver::new(
                        (index, stage),
                        about.clone(),
                        plan.commit_interval,
                        self.limits.backlog,
                    ),
                    consumer,
                    producer: None,
                })
            });
        Process { threads: threads.collect(), is_alive, tasks }
    }
}
