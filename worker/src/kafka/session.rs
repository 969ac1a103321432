//! One stay of a stage in its consumer group: it rides out failures, and reports how it is doing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use culvert_plan::details::{Load, OwnedInput, StageDetails, Wait};
use culvert_plan::protocol::{RuleCounts, Saved};
use rdkafka::consumer::Consumer;

use super::admission::{Admission, Refusal};
use super::client::KAFKA_FAILED;
use super::destinations::Destination;
use super::link::KafkaLink;
use super::meter::Meter;
use super::transactions::Transactions;
use super::{Job, Worker};
use crate::audit::{Event, Masked, Trail};
use crate::clock::Now;
use crate::fault::Fault;
use crate::stage::{Driver, Input};
use crate::status::Report;

const REPORT_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);
/// So many tries in a row may end in refused records before that counts as a failure.
const MOST_REFUSED_TRIES: u32 = 100;
/// Each worker that joins brings a rebalance, so several can overtake commits in a row.
const MOST_OVERTAKEN: u32 = 10;
const CHECK_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Session<'a> {
    job: &'a Job<'a>,
    stage: usize,
    group: &'a str,
    driver: &'a mut Driver,
    link: KafkaLink<'a>,
    next_topic_check: Instant,
    /// When to look next whether every partition has an owner, and whether one lacked it last time.
    group_check: Option<(Instant, bool)>,
    failures: u32,
    /// The recent commits that a rebalance has overtaken.
    overtaken: u32,
    /// Since a record was last committed.
    refused_tries: u32,
    /// The count of the login that its clients were made with.
    login: u64,
    /// When the trails were last handed to the audit log and, until it has them, their ticket.
    audited: (Instant, Option<u64>),
    matches: Vec<RuleCounts>,
    /// The last hold whose savepoint it has recorded.
    saved: i64,
}

impl<'a> Session<'a> {
    /// Returns `Ok` when the job is stopping, or when the stage should join again.
    pub fn run(job: &'a Job<'a>, stage: usize, driver: &'a mut Driver) -> Result<(), Fault> {
        let group = &job.setups[stage].group;
        let id = format!("{group}.{}", job.worker.ordinal);
        let mut session = Session {
            login: job.connection.login().1,
            audited: (Instant::now(), None),
            matches: Vec::new(),
            saved: driver.holding().saved.map_or(0, |saved| saved.hold),
            link: KafkaLink::join(job, stage, &id)?,
            job,
            stage,
            group,
            driver,
            next_topic_check: Instant::now(),
            group_check: Some((Instant::now() + CHECK_INTERVAL, false)),
            failures: 0,
            overtaken: 0,
            refused_tries: 0,
        };
        let mut admissions = Vec::from_iter(job.destinations.outputs().map(|it| Admission::new(it.limits)));
        let mut result = Ok(());
        while result.is_ok() && session.goes_on() {
            let (mut refusals, mut was_overtaken) = (Vec::new(), false);
            result = Transactions::start(job, admissions.clone(), stage, &id, session.failures).and_then(
                |mut out| {
                    let result = session.serve(&mut out);
                    admissions = std::mem::take(&mut out.admissions);
                    was_overtaken = out.was_overtaken;
                    refusals = out.abandon();
                    result
                },
            );
            session.count();
            if result.is_ok() {
                session.hand_over_trails();
            }
            session.link.trails.clear();
            session.link.is_spent |= !session.driver.forget(&mut session.link);
            result = result.or_else(|fault| match session.learn(&refusals, &mut admissions) {
                Ok(true) if !fault.is_lasting() && session.refused_tries < MOST_REFUSED_TRIES => {
                    session.refused_tries += 1;
                    Ok(())
                }
                _ => session.ride_out(fault, was_overtaken),
            });
        }
        session.driver.leave();
        let is_renewing = result.is_ok() && !session.link.is_spent && !job.is_stopping();
        session.link.membership.leave(is_renewing);
        result
    }

    fn goes_on(&self) -> bool {
        !self.link.is_spent && !self.job.is_stopping() && self.login == self.job.connection.login().1
    }

    /// Returns whether the broker has refused records of the output, which will now be found invalid.
    fn learn(&self, refusals: &[Refusal], admissions: &mut [Admission]) -> Result<bool, Fault> {
        let mut has_learnt = false;
        for Destination { topic, index, .. } in self.job.destinations.outputs() {
            let own = || refusals.iter().filter(|refusal| refusal.topic == topic.name);
            if own().next().is_some() {
                tracing::info!(topic = topic.name, records = own().count(), "the broker has refused records");
                has_learnt |= admissions[*index].learn(self.job.admin.limits(topic)?, own(), Now::read());
            }
        }
        Ok(has_learnt)
    }

    fn ride_out(&mut self, fault: Fault, was_overtaken: bool) -> Result<(), Fault> {
        if fault.is_lasting() {
            return Err(fault);
        }
        self.overtaken += u32::from(was_overtaken);
        let is_routine = was_overtaken && self.overtaken <= MOST_OVERTAKEN;
        self.failures += u32::from(!is_routine);
        self.link.meter.metrics.recoveries.inc();
        // One failure is no news: a broker can go away in the middle of a commit.
        if is_routine || self.failures == 1 {
            tracing::info!("recovering: {fault}");
        } else {
            let fault =
                fault.is(KAFKA_FAILED).then(|| self.job.connection.diagnose()).flatten().unwrap_or(fault);
            let rules_generation = Some(self.driver.stage.rules_generation());
            let stage = Some(self.details(Load::default(), Some(Wait::Failing)));
            self.job.worker.board.report(
                self.group,
                Report { rules_generation, stage, ..Report::stopped_by(fault.trouble()) },
            );
            self.job.worker.stop.sleep(LONGEST_BACKOFF.min(REPORT_INTERVAL * (1 << self.failures.min(8))));
        }
        Ok(())
    }

    fn serve(&mut self, out: &mut Transactions<'a>) -> Result<(), Fault> {
        let (started, mut next_report) = (Instant::now(), Instant::now());
        // The time since a failure went into no record.
        self.link.meter = Meter::new(self.link.meter.metrics.clone(), started);
        let mut signed_in = Arc::default();
        while self.goes_on() {
            // A new token needs no new clients, so checkpoints and restores go on.
            let (connection, login) = (&self.job.connection, self.job.connection.login().0);
            if !Arc::ptr_eq(&std::mem::replace(&mut signed_in, login), &signed_in) {
                connection.sign_in(self.link.membership.consumer.client());
                out.sign_in(connection);
            }
            self.take_orders()?;
            self.driver.turn(&mut self.link, out)?;
            if Instant::now() < next_report {
                continue;
            }
            next_report = Instant::now() + REPORT_INTERVAL;
            self.count();
            self.link.meter.tick(self.driver.is_throttled, Instant::now());
            self.audit();
            if started.elapsed() > 2 * LONGEST_BACKOFF {
                (self.failures, self.overtaken) = (0, 0);
            }
            // A fault that comes back at once should stay reported, and not flicker.
            if self.failures < 2 {
                self.report();
            }
            self.check_group();
            if Instant::now() >= self.next_topic_check {
                self.link.starter().check_topics()?;
                self.next_topic_check = Instant::now() + CHECK_INTERVAL;
            }
        }
        self.driver.commit(&mut self.link, out)
    }

    fn take_orders(&mut self) -> Result<(), Fault> {
        let newer = Some(self.job.worker.orders.borrow())
            .filter(|it| **it != *self.driver.orders())
            .map(|it| it.clone());
        if let Some(orders) = newer {
            self.driver.obey(orders);
        }
        if self.driver.orders().waits { Ok(()) } else { self.job.activate() }
    }

    fn audit(&mut self) {
        let Worker { plan, board, .. } = self.job.worker;
        if self.audited.1.take_if(|ticket| board.journal.has_written(*ticket)).is_some() {
            self.link.trails.values_mut().for_each(Trail::forget_handed);
        }
        if self.audited.1.is_none()
            && plan.audit.as_ref().is_some_and(|audit| self.audited.0.elapsed() >= audit.interval)
        {
            self.hand_over_trails();
        }
        let folder = self.driver.orders().hold.as_ref().and_then(|hold| hold.savepoint.as_ref());
        if let (Some(Saved { hold, bytes, key_versions }), Some(folder), Some(state)) =
            (self.driver.holding().saved, folder, &plan.state)
            && std::mem::replace(&mut self.saved, hold) != hold
        {
            self.job.record(&Event::Savepoint {
                url: state.storage.savepoints_url(&plan.id) + folder,
                bytes,
                key_versions,
            });
        }
    }

    fn hand_over_trails(&mut self) {
        let KafkaLink { trails, membership, .. } = &mut self.link;
        let spans = Vec::from_iter(trails.iter_mut().flat_map(|(input, trail)| {
            let masked = |span| Masked {
                topic: membership.topic(*input).to_owned(),
                partition: input.partition,
                span,
            };
            Vec::from_iter(trail.hand_over().into_iter().map(masked))
        }));
        // The log's format has no counts of paths.
        let matches = |counts| RuleCounts { paths: Vec::new(), ..counts };
        let event = (!spans.is_empty())
            .then(|| Event::Masked { spans, matches: self.matches.drain(..).map(matches).collect() });
        self.audited = (Instant::now(), event.and_then(|event| self.job.record(&event)));
    }

    fn count(&mut self) {
        if self.driver.tally.counts != Default::default() {
            self.refused_tries = 0;
        }
        self.link.meter.count(&self.driver.tally);
        self.driver
            .stage
            .outbox()
            .checkpoints
            .drain(..)
            .for_each(|it| self.link.meter.metrics.checkpoint(it));
        self.driver.tally.rules.iter().for_each(|counts| counts.clone().add_to(&mut self.matches));
        self.job.worker.board.count(std::mem::take(&mut self.driver.tally));
    }

    /// `all_wait` is for every input.
    fn details(&self, load: Load, all_wait: Option<Wait>) -> StageDetails {
        let owned = |(input, wait): (Input, _)| OwnedInput {
            topic: self.link.membership.topic(input).to_owned(),
            partition: input.partition,
            wait: all_wait.or(wait),
            checkpoints: self.driver.stage.checkpoints(input),
        };
        StageDetails { stage: self.stage, load, inputs: self.driver.inputs().map(owned).collect() }
    }

    fn report(&self) {
        let report = Report {
            ready: self.driver.has_joined,
            troubles: self.driver.troubles(),
            rules_generation: Some(self.driver.stage.rules_generation()),
            watermark: self.driver.stage.watermark(),
            holding: Some(self.driver.holding()),
            restored: if self.driver.orders().waits { self.driver.restored as u32 } else { 0 },
            stage: Some(self.details(self.link.meter.load, None)),
            oldest_keys: self.driver.stage.oldest_keys(),
        };
        self.job.worker.board.report(self.group, report);
    }

    /// Joining again starts the rebalance that an earlier life of this worker left unfinished.
    fn check_group(&mut self) {
        let Some((_, lacked)) = self.group_check.filter(|(due, _)| Instant::now() >= *due) else { return };
        let complete = self.link.membership.is_complete();
        self.link.is_spent |= lacked && complete == Some(false);
        self.group_check =
            (complete != Some(true)).then(|| (Instant::now() + CHECK_INTERVAL, complete.is_some()));
    }
}
