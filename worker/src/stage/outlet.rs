//! Turns what a stateful step gives out into records, and sends them through the steps after it.

use std::time::Instant;

use culvert_plan::Stateful;
use culvert_plan::protocol::Counts;

use super::output::borrow_headers;
use super::passage::{FRAME_HEADER, Item};
use super::{Blueprint, Input, Origin, Outgoing, Output, Passage, Route, Tally};
use crate::fault::Fault;
use crate::invalid::Stopped;
use crate::shuffle::{Mark, Progress};
use crate::stateful::{Outcome, Results, Total, watermark_after};

pub struct Outlet {
    pub(super) index: usize,
    pub(super) step: Stateful,
    pub(super) passage: Passage,
    results: Option<Results>,
    shards: u32,
    /// Whether the sink is a table, whose rows must go when they no longer hold.
    deletes_rows: bool,
}

impl Outlet {
    pub fn new(blueprint: Blueprint, index: usize) -> Outlet {
        let step = blueprint.plan.stateful[index].clone();
        let (passage, results) = (Passage::new(blueprint, index + 1), step.aggregate().map(Results::new));
        Outlet {
            index,
            step,
            passage,
            results,
            shards: blueprint.shards as u32,
            deletes_rows: blueprint.plan.tables.is_some(),
        }
    }

    /// `place` is in the step's log. An outcome stops only if it is invalid and cannot be set aside.
    pub fn emit(
        &mut self,
        outcome: Outcome,
        place: (Input, i64),
        now: i64,
        counts: &mut Counts,
        out: &mut dyn Output,
    ) -> Result<(), Stopped> {
        let origin = match outcome {
            Outcome::Kept(record) => record.origin,
            Outcome::LateRecord(record, _) => record.origin,
            _ => Origin { step: Some(self.index), input: place.0, offset: place.1 },
        };
        match self.carry(outcome, origin, now, counts, out) {
            Err(Stopped::Invalid(why)) if out.dead_letter(origin, &why)? => counts.invalid += 1,
            other => other?,
        }
        Ok(())
    }

    fn carry(
        &mut self,
        outcome: Outcome,
        origin: Origin,
        now: i64,
        counts: &mut Counts,
        out: &mut dyn Output,
    ) -> Result<(), Stopped> {
        match (&outcome, &mut self.results) {
            (Outcome::Kept(record), _) => {
                let mut headers = borrow_headers(&record.headers);
                let frame = headers.pop_if(|(name, _)| *name == FRAME_HEADER).and_then(|(_, frame)| frame);
                let mut item = Item {
                    frame: frame.unwrap_or_default(),
                    asker: None,
                    is_deleted: false,
                    text: Some(&record.text),
                    key: record.key.as_deref(),
                    headers: &headers,
                    rules_header: record.rules_header.as_deref(),
                    timestamp: record.timestamp,
                    time: Some(record.time),
                    watermark: record.watermark,
                    origin,
                    now,
                };
                self.passage.carry(&mut item, None, counts, out)
            }
            (Outcome::Result(total), _) => {
                self.carry_total(total, Item { origin, now, ..Item::default() }, counts, out)
            }
            (Outcome::Replaces(total, before), _) => {
                let (written, item) =
                    (counts.written, |is_deleted| Item { origin, now, is_deleted, ..Item::default() });
                self.carry_total(total, item(false), counts, out)?;
                if !self.deletes_rows || counts.written > written {
                    return Ok(());
                }
                // The group no longer passes a filter. Only if it did before may the sink learn of its key.
                match self.carry_total(
                    &Total { totals: before, window: None, values: total.values },
                    item(true),
                    counts,
                    out,
                ) {
                    Err(Stopped::Invalid(_)) => Ok(()),
                    outcome => outcome,
                }
            }
            (Outcome::PartlyLate(records), _) => {
                counts.partly_late += records;
                Ok(())
            }
            (Outcome::Late(_, records), _) if !out.keeps_late(self.index) => {
                counts.late += records;
                Ok(())
            }
            (Outcome::Late(total, records), Some(results)) => {
                results.write(total, now)?;
                let record = Outgoing::new(Route::Late(self.index), results.value.as_bytes(), origin);
                send_late(Outgoing { key: Some(results.key.as_bytes()), ..record }, *records, counts, out)
            }
            (Outcome::LateRecord(late, records), _) => {
                let record = Outgoing {
                    key: late.key.as_deref(),
                    timestamp: late.timestamp,
                    headers: &borrow_headers(&late.headers),
                    rules_header: late.rules_header.as_deref(),
                    ..Outgoing::new(Route::Late(self.index), &late.value, origin)
                };
                send_late(record, *records, counts, out)
            }
            (_, None) => unreachable!("only an aggregate has totals"),
        }
    }

    fn carry_total(
        &mut self,
        total: &Total,
        item: Item,
        counts: &mut Counts,
        out: &mut dyn Output,
    ) -> Result<(), Stopped> {
        let results = self.results.as_mut().expect("only an aggregate has totals");
        results.write(total, item.now)?;
        let (text, key) = (Some(results.value.as_str()), Some(results.key.as_bytes()));
        let time = total.window.as_ref().map(|window| window.end - 1);
        self.passage.carry(&mut Item { text, key, time, ..item }, None, counts, out)
    }

    /// `passed` has the watermark that each shard has fired everything for.
    pub fn flush(
        &mut self,
        passed: impl Iterator<Item = (Input, Option<i64>)>,
        now: Instant,
        tally: &mut Tally,
        out: &mut dyn Output,
    ) -> Result<(), Fault> {
        let marks = passed.map(|(input, passed)| {
            (input, Mark { watermark: watermark_after(&self.step, passed), idle_at: None })
        });
        let progress = Progress { partitions: vec![self.shards], marks: marks.collect(), unread: Vec::new() };
        self.passage.flush(progress, now, tally, out)
    }
}

fn send_late(
    record: Outgoing,
    records: u64,
    counts: &mut Counts,
    out: &mut dyn Output,
) -> Result<(), Stopped> {
    out.check(&record)?;
    counts.late += records;
    Ok(out.send(record)?)
}
