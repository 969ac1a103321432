//! The stateful steps of a file run, each with one shard.

use culvert_state::StateError;

use super::outputs::Outputs;
use super::state::FileState;
use crate::clock::Now;
use crate::fault::Fault;
use crate::invalid::Stopped;
use crate::stage::{Blueprint, Input, Limits, Outlet, Tally};
use crate::stateful::{Machine, Outcome};

pub(super) struct Chain {
    pub state: FileState,
    pub tally: Tally,
    steps: Vec<(Machine, Outlet)>,
    limits: Limits,
}

impl Chain {
    pub fn new(blueprint: Blueprint, state: FileState) -> Result<Chain, Fault> {
        let load =
            |(index, step)| Ok((Machine::load(step, index, state.db())?, Outlet::new(blueprint, index)));
        let steps =
            blueprint.plan.stateful.iter().enumerate().map(load).collect::<Result<_, StateError>>()?;
        Ok(Chain { state, tally: Tally::default(), steps, limits: blueprint.limits })
    }

    /// Applies the frames that wait for a step, and all that follows from them.
    pub fn run(&mut self, index: usize, now: Now, outputs: &mut Outputs) -> Result<(), Fault> {
        let Some(frames) = outputs.frames.get_mut(index).map(std::mem::take) else { return Ok(()) };
        for frame in frames.into_iter().map(Some).chain([None]) {
            let (mut frame, mut more) = (frame, true);
            while more {
                let ((machine, outlet), db) = (&mut self.steps[index], self.state.db());
                let emit = &mut |outcome: Outcome| {
                    outlet.emit(outcome, Default::default(), now.millis, &mut self.tally.counts, outputs)
                };
                let applied = frame.take().map_or(Ok(()), |frame| machine.apply(db, frame, emit));
                more =
                    applied.and_then(|()| machine.fire(db, self.limits.effort, emit)).map_err(|stopped| {
                        match stopped {
                            Stopped::Fault(fault) => fault,
                            Stopped::Waits(_) => {
                                unreachable!("a file has no schemas, and only the first stage has lookups")
                            }
                            Stopped::Invalid(why) => Fault::lasting("InvalidRecord", why),
                        }
                    })?;
                outlet.flush(
                    [(Input::default(), machine.passed())].into_iter(),
                    now.instant,
                    &mut self.tally,
                    outputs,
                )?;
                if machine.unsaved_bytes() >= self.limits.changes {
                    self.state.save(|changes| machine.save(changes))?;
                }
                self.run(index + 1, now, outputs)?;
            }
        }
        Ok(())
    }

    pub fn close_windows(&mut self, outputs: &mut Outputs) -> Result<(), Fault> {
        self.steps[0].0.end_time();
        self.run(0, Now::read(), outputs)
    }

    /// `watermark` is the file's own.
    pub async fn keep(mut self, watermark: Option<i64>) -> Result<(), Fault> {
        self.state.save(|changes| self.steps.iter_mut().for_each(|(machine, _)| machine.save(changes)))?;
        self.state.keep(watermark).await
    }
}
