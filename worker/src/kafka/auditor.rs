//! Writes a worker's events to the audit log. Storage that is away only delays them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use culvert_plan::rules::Rules;
use culvert_state::{AuditLog, Store};

use super::rotation::Keeper;
use super::{Job, Stop};
use crate::audit::{Event, Writer};
use crate::clock::Now;
use crate::fault::Fault;

const PART: &str = "audit log";
const LOOK_EVERY: Duration = Duration::from_millis(250);
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// A stop waits this long for the last events. Masked offsets are safe anyway, with the group's.
const LAST_TRY: Duration = Duration::from_secs(2);
const EVENTS_IN_AN_ENTRY: usize = 200;

struct Open<'a> {
    writer: Writer,
    keeper: Keeper<'a>,
    next_upkeep: Instant,
}

impl<'a> Job<'a> {
    pub(super) fn record(&self, event: &Event) -> Option<u64> {
        self.audit_store.as_ref().and_then(|_| self.worker.board.journal.record(event, self.worker.ordinal))
    }

    /// Runs until the stages are `done`.
    pub(super) fn keep_audit_log(&'a self, store: &Store, done: &Stop) {
        let (worker, mut open, mut recorded) = (self.worker, None, Default::default());
        loop {
            let is_last = done.is_requested();
            if *self.is_active() {
                self.record_changes(&mut recorded);
            }
            let outcome = worker.runtime.block_on(async {
                let cut_off = async {
                    while !done.is_requested() {
                        tokio::time::sleep(LOOK_EVERY).await;
                    }
                    tokio::time::sleep(LAST_TRY).await;
                };
                tokio::select! { outcome = self.write_events(store, &mut open) => Some(outcome), () = cut_off => None }
            });
            let Some(outcome) = outcome.filter(|_| !is_last) else { return worker.board.warn(PART, None) };
            let wait = if outcome.is_ok() { LOOK_EVERY } else { RETRY_AFTER };
            worker.board.warn(
                PART,
                outcome.err().map(|fault| {
                    Fault::passing("AuditFailed", format!("events wait for the audit log: {fault}"))
                }),
            );
            done.sleep(wait);
        }
    }

    fn record_changes(&self, (spec, rules): &mut (serde_json::Value, Arc<Rules>)) {
        let (worker, is_first) = (self.worker, self.worker.ordinal == 0);
        if is_first && *worker.applied.borrow() != *spec {
            spec.clone_from(&worker.applied.borrow());
            self.record(&Event::Spec(spec.clone()));
        }
        let program = worker.program.borrow();
        if !Arc::ptr_eq(&std::mem::replace(rules, program.rules.clone()), rules) {
            for (name, spec) in &program.rules.specs {
                let (revision, generation) =
                    (program.rules.revision(name), program.rules.generations.get(name).copied());
                self.record(&Event::Rules {
                    masking_rule: name.clone(),
                    revision,
                    generation,
                    spec: is_first.then(|| spec.clone().into()),
                });
            }
        }
    }

    async fn write_events(&'a self, store: &Store, open: &mut Option<Open<'a>>) -> Result<(), Fault> {
        let (worker, access, orders) =
            (self.worker, self.worker.access(), self.worker.orders.borrow().clone());
        let Some((master_key, rotate_every)) = &access.audit_key else { return Ok(()) };
        let Open { writer, keeper, next_upkeep } = match open {
            Some(open) => open,
            None => {
                store.prove_conditional_writes().await?;
                let writer =
                    Writer::open(AuditLog::new(store.clone(), &worker.plan.id), &access, master_key, true)
                        .await?;
                let keeper = Keeper::new(self, "audit", writer.log.keys(), &writer.keys);
                open.insert(Open { writer, keeper, next_upkeep: Instant::now() })
            }
        };
        // No worker reads another's entries, so each can take up a new key by itself.
        if Instant::now() >= *next_upkeep {
            let report = keeper.report();
            let is_old = Now::read().millis / 1000 - report.created >= rotate_every.as_secs().cast_signed();
            let reached = keeper
                .reach(orders.keys.newest.max(report.newest + u32::from(is_old)), true, &access, master_key)
                .await;
            keeper.activate(keeper.ring.newest());
            if worker.plan.state.is_none() {
                worker.board.note(|notes| notes.keys = Some(keeper.report()));
            }
            let outcome = reached.and(keeper.rewrap(&access, master_key).await);
            *next_upkeep = Instant::now() + keeper.show(outcome);
        }
        writer.head = writer.head.clone().max(orders.audit.unwrap_or_default());
        loop {
            let events = worker.board.journal.first(EVENTS_IN_AN_ENTRY);
            if events.is_empty() {
                return Ok(());
            }
            writer.append(&events).await?;
            worker.board.journal.mark_written(events.len());
            worker.board.note(|notes| notes.audit = Some(writer.head.clone()));
        }
    }
}
