//! Runs a job on a file, as one partition, through the same stages as on Kafka.

mod lines;
mod outputs;
mod state;

use std::fs::File;
use std::path::Path;
use std::time::Instant;

use culvert_masking::Format;
use culvert_plan::protocol::Counts;
use culvert_plan::{Plan, SecretValues};
use tokio::runtime::Handle;
use tokio::sync::watch;

use lines::Event;
pub use outputs::OutputPaths;
use outputs::Outputs;
use state::FileState;

use crate::fault::Fault;
use crate::stage::{ANNOUNCE_EVERY, Bookmark, Fold, Input, Record, SourceStage, Stage};
use crate::steps::Steps;

pub struct FileRun<'a> {
    pub plan: &'a Plan,
    pub steps: Steps,
    pub input: File,
    /// What messages and dead letters call the input.
    pub input_name: &'a str,
    pub outputs: OutputPaths<'a>,
    /// The folder that keeps state for the next run, and the Secrets that lead to its key.
    pub kept_state: Option<(&'a Path, &'a SecretValues)>,
}

pub fn run(run: FileRun, runtime: &Handle) -> Result<Counts, Fault> {
    let FileRun { plan, input_name, .. } = run;
    let mut state = match &plan.aggregate {
        Some(step) => Some(runtime.block_on(FileState::open(plan, step, run.kept_state))?),
        None => None,
    };
    // Only now, so that state that cannot be opened leaves earlier output alone.
    let mut outputs = Outputs::create(plan, input_name, run.outputs)?;

    let input = Input::default();
    let fold = plan.aggregate.as_ref().zip(state.as_ref());
    let fold = fold.map(|(step, state)| Fold::new(step, plan.format, state.shuffle.clone(), vec![1]));
    let mut source = SourceStage::new(plan, watch::channel(run.steps).1, fold);
    let watermark = state.as_mut().and_then(|state| state.shard.watermark_of(input));
    source.assign(input, Bookmark { watermark, ..Bookmark::default() });

    let mut now = Instant::now();
    let mut commit = |source: &mut SourceStage, outputs: &mut Outputs| {
        // Any commit may be the last, so none holds a watermark back.
        now += ANNOUNCE_EVERY;
        source.flush(now, outputs)?;
        if let Some(state) = &mut state {
            state.apply_frames(&mut source.outbox().counts, outputs)?;
        }
        outputs.flush()
    };
    let unreadable = |error| Fault::lasting("InputFailed", format!("{input_name}: {error}"));
    // A file never makes us wait, so its running totals need not depend on how it was read.
    let may_wait = !run.input.metadata().is_ok_and(|metadata| metadata.is_file());
    let read = lines::read(run.input, unreadable, |event| match event {
        Event::Line { bytes, .. } if plan.format == Format::Json && bytes.trim_ascii().is_empty() => Ok(()),
        Event::Line { number, bytes } => {
            outputs.line = number;
            let record = Record { input, offset: number, key: None, value: Some(bytes), timestamp: None };
            source.accept(&record, &mut outputs)?;
            if source.is_full() { commit(&mut source, &mut outputs) } else { Ok(()) }
        }
        Event::Drained if may_wait => commit(&mut source, &mut outputs),
        Event::Drained => Ok(()),
    });
    if let Err(fault) = read.and_then(|()| commit(&mut source, &mut outputs)) {
        let kept = if run.kept_state.is_some() { ". The state is as it was before this run" } else { "" };
        return Err(Fault::lasting("RunFailed", format!("{fault}{kept}")));
    }

    let mut counts = source.outbox().counts;
    if let Some(state) = state.as_mut().filter(|_| run.kept_state.is_none()) {
        state.close_windows(&mut counts, &mut outputs)?;
    }
    outputs.flush()?;
    if let Some(state) = state.filter(|_| run.kept_state.is_some()) {
        // State moves on only after the results that it accounts for are safe.
        outputs.sync()?;
        runtime.block_on(state.keep())?;
    }
    Ok(counts)
}
