//! Runs a job on a file, as one partition, through the same stages as on Kafka.

mod chain;
mod line_file;
mod outputs;
mod records;
mod state;
mod threads;

use std::collections::BTreeSet;
use std::path::Path;

use culvert_masking::Format;
use culvert_masking::csv::{Wanted, is_column_for};
use culvert_plan::memory::Budget;
use culvert_plan::{Plan, SecretValues};
use tokio::runtime::Handle;
use tokio::sync::watch;

use chain::Chain;
pub use line_file::LineFile;
pub use outputs::OutputPaths;
use outputs::Outputs;
pub use records::{InputFile, Records};
use state::FileState;
pub use threads::can_share;

use crate::clock::Now;
use crate::fault::Fault;
use crate::invalid::Invalid;
use crate::services::Services;
use crate::stage::{
    Blueprint, Bookmark, Input, Limits, Origin, Outgoing, Record, Route, Sink, SourceStage, Stage, Start,
    Survey, Tally,
};
use crate::steps::{Program, Steps};

/// Reading the clock for each would show in the time that masking takes.
const RECORDS_FOR_EACH_READING: u32 = 256;
/// With no log to keep short, partial totals are only gathered while they fit the processor's cache.
const GATHERED_FOR_WINDOWS: usize = 512 << 10;

pub struct FileRun<'a> {
    pub plan: &'a Plan,
    pub program: Program,
    pub services: Services,
    pub budget: Budget,
    /// More than one only if the job [`can_share`].
    pub threads: usize,
    pub input: InputFile,
    pub outputs: OutputPaths<'a>,
    /// The folder that keeps state for the next run, and the Secrets that lead to its key.
    pub kept_state: Option<(&'a Path, &'a SecretValues)>,
}

pub fn run(mut run: FileRun, runtime: &Handle) -> Result<Tally, Fault> {
    let mut records = Records::open(run.input, run.plan.format.clone())?;
    let masked =
        BTreeSet::from_iter(run.program.stages.iter().flat_map(Steps::field_names).map(str::to_owned));
    let header = records.read_header(&Wanted {
        names: run.plan.source_fields().into_iter().chain(masked.iter().map(String::as_str)).collect(),
        hides_any: run.program.stages.iter().any(Steps::hides_any_column),
    })?;
    let plan = &Plan { format: records.format.clone(), ..run.plan.clone() };
    let header = header.map(|header| masked_header(plan, &mut run.program, &header)).transpose();
    let header = header.map_err(|why| records.invalid(why))?.flatten();
    check_columns(plan).map_err(|cause| records.invalid(cause))?;
    if let (Format::Csv(csv), Some(_)) = (&plan.format, &header) {
        for name in masked.iter().filter(|name| !csv.columns.iter().any(|column| is_column_for(name, column)))
        {
            eprintln!("warning: a rule names `{name}`, but {} has no such column", records.name);
        }
    }
    let program = &watch::channel(run.program).1;
    let mut limits = Limits::of(&run.budget);
    if plan.stateful.iter().all(|step| step.window().is_some()) {
        limits.gathered = limits.gathered.min(GATHERED_FOR_WINDOWS);
    }
    let blueprint = Blueprint { plan, program, shards: 1, limits, services: &run.services };
    let state = plan.state.as_ref().map(|settings| {
        runtime.block_on(FileState::open((plan, &program.borrow()), settings, &run.budget, run.kept_state))
    });
    let mut chain = state.map(|state| Chain::new(blueprint, state?)).transpose()?;
    // Only now, so that input or state that cannot be opened leaves earlier output alone.
    let mut outputs = Outputs::create(plan, &records.name, run.outputs)?;
    if let Some(header) = header.filter(|_| plan.stateful.iter().all(|step| step.aggregate().is_none())) {
        outputs.send(Outgoing::new(Route::Sink, &header, Origin::default()))?;
    }

    if run.threads > 1 {
        let tally = threads::feed(&mut records, blueprint, run.threads, &mut outputs)?;
        return outputs.finish(false).map(|()| tally);
    }
    let mut source =
        start_source(blueprint, chain.as_ref().map_or(Ok(None), |chain| chain.state.watermark())?);
    feed(&mut records, &mut source, chain.as_mut(), &mut outputs).map_err(|fault| match run.kept_state {
        Some(_) => Fault::lasting("RunFailed", format!("{fault}. The state is as it was before this run")),
        None => fault,
    })?;
    if let Some(chain) = chain.as_mut().filter(|_| run.kept_state.is_none()) {
        chain.close_windows(&mut outputs)?;
    }
    let mut tally = std::mem::take(&mut source.outbox().tally);
    chain.iter_mut().for_each(|chain| tally.add(std::mem::take(&mut chain.tally)));
    // State moves on only after the results that it accounts for are safe.
    outputs.finish(run.kept_state.is_some())?;
    if let Some(chain) = chain.filter(|_| run.kept_state.is_some()) {
        runtime.block_on(chain.keep(source.bookmarks()[0].1.watermark))?;
    }
    Ok(tally)
}

fn start_source(blueprint: Blueprint, watermark: Option<i64>) -> SourceStage {
    let mut source = SourceStage::new(blueprint);
    source.trust_timestamps();
    source.assign(
        Input::default(),
        Start { bookmark: Bookmark { watermark, ..Bookmark::default() }, first_offset: 0 },
    );
    source
}

/// A line has no Kafka timestamp, so the clock stands in for it.
#[inline(always)]
fn line_record(line: i64, value: &[u8], now: Now) -> Record<'_> {
    let (input, timestamp) = (Input::default(), Some(now.millis));
    Record {
        input,
        offset: line,
        key: None,
        value: Some(value),
        timestamp,
        headers: &[],
        is_too_large: false,
        read_at: now,
    }
}

/// `None` if the first steps make JSON of the rows.
fn masked_header(plan: &Plan, program: &mut Program, header: &[u8]) -> Result<Option<Vec<u8>>, Invalid> {
    let Format::Csv(csv) = &plan.format else { return Ok(None) };
    if !plan.stateless.iter().flatten().all(|step| step.keeps_format()) {
        return Ok(None);
    }
    let mut header = plan.format.decode(header)?.into_owned();
    program.stages.iter_mut().try_for_each(|steps| steps.mask_header(csv, &mut header))?;
    Ok(Some(plan.format.encode(&header)?.into_owned()))
}

/// A column that is absent would read as null in every row.
fn check_columns(plan: &Plan) -> Result<(), String> {
    let Format::Csv(csv) = &plan.format else { return Ok(()) };
    let absent = plan
        .source_fields()
        .into_iter()
        .find(|name| !csv.columns.is_empty() && !csv.columns.iter().any(|it| it == name));
    absent.map_or(Ok(()), |name| Err(format!("there is no column `{name}`, which a step reads")))
}

/// From a file that never makes us wait, running totals do not depend on how it was read.
fn feed(
    records: &mut Records,
    source: &mut SourceStage,
    mut chain: Option<&mut Chain>,
    outputs: &mut Outputs,
) -> Result<(), Fault> {
    let (mut now, mut fresh_for, mut more) = (Now::read(), 0, true);
    while more {
        more = records.advance()?;
        if fresh_for == 0 {
            (now, fresh_for) = (Now::read(), RECORDS_FOR_EACH_READING);
        }
        if more {
            source.accept(&line_record(records.line, records.record(), now), outputs)?;
            fresh_for -= 1;
        }
        if !more || records.may_wait() || outputs.frames.first().is_some_and(|frames| !frames.is_empty()) {
            source.settle(outputs)?;
            source.surveyed(&Survey { partitions: vec![1], ..Survey::default() }, now);
            source.flush(now, outputs)?;
            chain.iter_mut().try_for_each(|chain| chain.run(0, now, outputs))?;
            outputs.flush()?;
            fresh_for = 0;
        }
    }
    Ok(())
}
