//! Runs a job on a file, as one partition, through the same stages as on Kafka.

mod line_file;
mod outputs;
mod records;
mod state;

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Instant;

use culvert_masking::Format;
use culvert_plan::{Plan, SecretValues};
use tokio::runtime::Handle;
use tokio::sync::watch;

pub use line_file::LineFile;
pub use outputs::OutputPaths;
use outputs::Outputs;
pub use records::{InputFile, Records};
use state::FileState;

use crate::fault::Fault;
use crate::stage::{
    ANNOUNCE_EVERY, Bookmark, Fold, Input, Outbox, Outgoing, Output, Record, Route, SourceStage, Stage,
};
use crate::steps::Steps;

pub struct FileRun<'a> {
    pub plan: &'a Plan,
    pub steps: Steps,
    pub input: InputFile,
    pub outputs: OutputPaths<'a>,
    /// The folder that keeps state for the next run, and the Secrets that lead to its key.
    pub kept_state: Option<(&'a Path, &'a SecretValues)>,
}

/// Gives the counts of the whole run.
pub fn run(mut run: FileRun, runtime: &Handle) -> Result<Outbox, Fault> {
    let mut records = Records::open(run.input, run.plan.format.clone())?;
    let header =
        records.read_header(&run.plan.field_names().chain(run.steps.field_names()).collect::<Vec<_>>())?;
    let plan = &Plan { format: records.format.clone(), ..run.plan.clone() };
    let header = header.map(|header| run.steps.mask_header(&plan.format, &header)).transpose();
    let header = header.map_err(|why| records.invalid(why))?.flatten();
    check_columns(plan).map_err(|cause| records.invalid(cause))?;
    if let Format::Csv(csv) = &plan.format
        && header.is_some()
    {
        let absent = |name: &&str| !csv.columns.iter().any(|column| column.eq_ignore_ascii_case(name));
        for name in BTreeSet::from_iter(run.steps.field_names().filter(absent)) {
            eprintln!("warning: a rule names `{name}`, but {} has no such column", records.name);
        }
    }
    let mut state = match &plan.aggregate {
        Some(step) => Some(runtime.block_on(FileState::open(plan, step, run.kept_state))?),
        None => None,
    };
    // Only now, so that input or state that cannot be opened leaves earlier output alone.
    let mut outputs = Outputs::create(plan, &records.name, run.outputs)?;
    if let Some(header) = header.filter(|_| state.is_none()) {
        outputs.send(Outgoing::new(Route::Sink, &header))?;
    }

    let input = Input::default();
    let fold = plan.aggregate.as_ref().zip(state.as_ref());
    let fold = fold.map(|(step, state)| Fold::new(step, plan.format.clone(), state.shuffle.clone(), vec![1]));
    let mut source = SourceStage::new(plan, watch::channel(run.steps).1, fold);
    let watermark = state.as_mut().and_then(|state| state.shard.watermark_of(input));
    source.assign(input, Bookmark { watermark, ..Bookmark::default() });
    feed(&mut records, &mut source, state.as_mut(), &mut outputs).map_err(|fault| match run.kept_state {
        Some(_) => Fault::lasting("RunFailed", format!("{fault}. The state is as it was before this run")),
        None => fault,
    })?;

    let mut done = std::mem::take(source.outbox());
    if let Some(state) = state.as_mut().filter(|_| run.kept_state.is_none()) {
        state.close_windows(&mut done.counts, &mut outputs)?;
    }
    // State moves on only after the results that it accounts for are safe.
    outputs.finish(run.kept_state.is_some())?;
    if let Some(state) = state.filter(|_| run.kept_state.is_some()) {
        runtime.block_on(state.keep())?;
    }
    Ok(done)
}

/// A column that is absent would read as null in every row.
fn check_columns(plan: &Plan) -> Result<(), String> {
    let Format::Csv(csv) = &plan.format else { return Ok(()) };
    let made = |name: &str| {
        plan.steps.iter().any(|it| matches!(it, culvert_plan::Step::Explode(it) if it.alias == name))
    };
    let absent = plan
        .field_names()
        .find(|name| !csv.columns.is_empty() && !made(name) && !csv.columns.iter().any(|it| it == name));
    absent.map_or(Ok(()), |name| Err(format!("there is no column `{name}`, which a step reads")))
}

/// From a file that never makes us wait, running totals do not depend on how it was read.
fn feed(
    records: &mut Records,
    source: &mut SourceStage,
    mut state: Option<&mut FileState>,
    outputs: &mut Outputs,
) -> Result<(), Fault> {
    let (mut now, mut more) = (Instant::now(), true);
    while more {
        more = records.advance()?;
        if more {
            outputs.line = records.line;
            source.accept(
                &Record { offset: records.line, value: Some(records.record()), ..Record::default() },
                outputs,
            )?;
        }
        if !more || source.is_full() || records.may_wait() {
            // Any commit may be the last, so none holds a watermark back.
            now += ANNOUNCE_EVERY;
            source.flush(now, outputs)?;
            if let Some(state) = &mut state {
                state.apply_frames(&mut source.outbox().counts, outputs)?;
            }
            outputs.flush()?;
        }
    }
    Ok(())
}
