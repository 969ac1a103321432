//! `culvert run`.

use std::fs::{self, File, Metadata};
use std::io::IsTerminal;
use std::net::Ipv4Addr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args};
use culvert_crds::{Opening, OpeningCause, StreamJobSpec};
use culvert_plan::protocol::{Counts, Orders, RuleCounts};
use culvert_plan::{Plan, RestoreSource, SecretValues, Step};
use tokio::sync::watch;

use super::manifests::all_secrets;
use super::{Failure, manifests, process, rules};
use crate::access::Access;
use crate::file::{self, FileRun, OutputPaths};
use crate::kafka::{Stop, Worker};
use crate::server::{OwnJob, status_routes};
use crate::services::Services;
use crate::status::Board;
use crate::steps::Program;
use crate::tables::Refresher;
use crate::{local_dir, memory};

const LARGE_FILE_BYTES: u64 = 16 << 20;
/// One thread reads and writes, and cannot keep more busy.
const MOST_THREADS: usize = 4;

#[derive(Args)]
#[command(group = ArgGroup::new("place").required(true).args(["input", "id"]))]
pub(super) struct Run {
    /// Manifests, as they go to kubectl: the job, its rules and the Secrets that it reads
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The StreamJob to run, if the files have several
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
    /// Keeps state in this folder for the next run, under the job's key
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// The memory to keep to, such as 512Mi [default: the container's limit, or else 1Gi]
    #[arg(long, value_name = "SIZE", value_parser = culvert_plan::memory::bytes)]
    memory: Option<usize>,

    /// Reads the records of this file, perhaps gzipped (- is standard input), and contacts no Kafka
    #[arg(long, value_name = "PATH", help_heading = "On a file")]
    input: Option<PathBuf>,
    /// Writes results here, in place of standard output
    #[arg(long, value_name = "PATH", conflicts_with = "id", help_heading = "On a file")]
    output: Option<PathBuf>,
    /// Writes late records here. Without it, one ends the run unless the job drops them
    #[arg(long, value_name = "PATH", conflicts_with = "id", help_heading = "On a file")]
    late: Option<PathBuf>,
    /// Lists invalid records here, by line and reason. Without it, one ends the run
    #[arg(long, value_name = "PATH", conflicts_with = "id", help_heading = "On a file")]
    dead_letter: Option<PathBuf>,
    /// Threads for a job that only masks and filters [default: for a large file, one for each core up to 4]
    #[arg(long, value_name = "N", conflicts_with = "id", help_heading = "On a file", value_parser = clap::value_parser!(u8).range(1..=64))]
    threads: Option<u8>,

    /// Runs against the job's Kafka, under this id in place of the job's own
    #[arg(long, help_heading = "On Kafka")]
    pub id: Option<String>,
    /// This process's number, where several share an id [default: 0]
    #[arg(long, value_name = "N", conflicts_with = "input", help_heading = "On Kafka")]
    worker: Option<u32>,
    /// Serves the web page, its API and metrics on this port of 127.0.0.1. 0 picks a free one
    #[arg(long, value_name = "PORT", conflicts_with = "input", help_heading = "On Kafka")]
    web: Option<u16>,
}

impl Run {
    pub fn run(&self) -> Result<(), Failure> {
        let mut manifests = manifests::load(&self.files)?;
        let mut job = manifests::take_job(&mut manifests, self.job.as_deref())?;
        job.content.id = self.id.clone().or(job.content.id);
        let plan = job.plan()?;
        let program = rules::program(&manifests, &job, &plan)?;
        if self.state_dir.is_some() && plan.state.is_none() {
            return Err(Failure::wrong("--state-dir has no use, as the job keeps no state"));
        }
        if self.late.is_some() && !plan.has_window() {
            return Err(Failure::wrong("--late has no use, as the job has no window"));
        }
        let after_window = plan
            .stateful
            .iter()
            .position(|step| step.window().is_some())
            .map_or(&[][..], |at| &plan.stateless[at + 1..]);
        if self.late.is_some() && after_window.iter().flatten().any(|step| matches!(step, Step::Mask(_))) {
            return Err(Failure::wrong(
                "--late would get its records unmasked, as a `mask` comes after the window",
            ));
        }
        let (counts, rules) = match &self.input {
            Some(input) => {
                let state = plan.state.as_ref().filter(|_| self.state_dir.is_some());
                let needed = state.map(|state| state.master_key.secrets()).unwrap_or_default();
                let needed =
                    needed.into_iter().chain(plan.lookups().flat_map(|it| it.query.database.secrets()));
                self.on_file(&plan.on_file(), program, input, &all_secrets(&manifests, &job, &plan, needed)?)?
            }
            None => {
                plan.check_for_kafka().map_err(|problem| job.problem(problem))?;
                self.on_kafka((&job.content, &plan), program, manifests::access(&manifests, &job, &plan)?)?
            }
        };
        summarise(counts, &rules);
        Ok(())
    }

    fn on_file(
        &self,
        plan: &Plan,
        program: Program,
        path: &Path,
        secrets: &SecretValues,
    ) -> Result<(Counts, Vec<RuleCounts>), Failure> {
        // A bar would get in the way of results on the same terminal.
        let input = manifests::input(path, self.output.is_some() || !std::io::stdout().is_terminal())?;
        self.check_outputs(&input.file)?;
        let runtime = process::runtime()?;
        let run = FileRun {
            services: Services::new(
                plan,
                &watch::channel(Access::new(plan, secrets.clone())).1,
                runtime.handle(),
            ),
            plan,
            program,
            threads: self.threads(plan, &input.file)?,
            budget: memory::budget(plan, self.memory)?,
            input,
            outputs: OutputPaths {
                sink: self.output.as_deref(),
                late: self.late.as_deref(),
                dead_letter: self.dead_letter.as_deref(),
            },
            kept_state: self.state_dir.as_deref().map(|folder| (folder, secrets)),
        };
        let done = file::run(run, runtime.handle())?;
        Ok((done.counts, done.rules))
    }

    /// A pipe gets one, so that each record comes out as soon as it has come in.
    fn threads(&self, plan: &Plan, input: &File) -> Result<usize, Failure> {
        let length =
            input.metadata().ok().filter(|it| it.is_file() && file::can_share(plan)).map(|it| it.len());
        let cores = || std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        match (self.threads, length) {
            (Some(2..), None) => Err(Failure::wrong(
                "--threads needs a file, not a pipe, and a job with only `mask` and `filter` steps and no eventTime",
            )),
            (Some(threads), _) => Ok(threads.into()),
            (None, length) => {
                Ok(if length >= Some(LARGE_FILE_BYTES) && self.memory.is_none() { cores() } else { 1 })
            }
        }
    }

    /// Opening an output empties it, so none may be a file that the run also uses otherwise.
    fn check_outputs(&self, input: &File) -> Result<(), Failure> {
        let inode = |file: Metadata| file.is_file().then(|| (file.dev(), file.ino()));
        let read = self.files.iter().map(fs::metadata).chain([input.metadata()]);
        let mut inodes: Vec<_> = read.flatten().filter_map(inode).collect();
        let mut new_files = Vec::new();
        for path in [&self.output, &self.late, &self.dead_letter].into_iter().flatten() {
            let clash = match fs::metadata(path) {
                Ok(file) => inode(file).is_some_and(|id| !add_new(&mut inodes, id)),
                Err(_) => {
                    let folder =
                        Path::new(".").join(path).parent().and_then(|folder| folder.canonicalize().ok());
                    !add_new(&mut new_files, (folder, path.file_name()))
                }
            };
            if clash {
                return Err(Failure::wrong(format!(
                    "{} is named twice, and writing to it would destroy the other",
                    path.display()
                )));
            }
        }
        Ok(())
    }

    fn on_kafka(
        &self,
        (spec, plan): (&StreamJobSpec, &Plan),
        program: Program,
        access: Access,
    ) -> Result<(Counts, Vec<RuleCounts>), Failure> {
        let temporary = local_dir::temporary()?;
        let state_dir = self.state_dir.as_deref().unwrap_or(temporary.path());
        let _lock = local_dir::lock(state_dir)?;
        let (runtime, board, stop) = (process::runtime()?, Board::default(), Stop::default());
        process::stop_on_signal(&runtime, stop.clone())?;
        let (opening, ordinal) = (opening(plan), self.worker.unwrap_or(0));
        if let Some(port) = self.web {
            let page =
                culvert_monitor::page(OwnJob { name: plan.job.clone(), ordinal, board: board.clone() });
            let routes = culvert_monitor::loopback_only(page.merge(status_routes(board.clone())));
            let address = process::serve(&runtime, &[(Ipv4Addr::LOCALHOST, port).into()], routes)?;
            tracing::info!("the page is at http://{address}/");
        }
        // No operator would ever end a pause.
        let orders = watch::channel(Orders { released: i64::MAX, ..Orders::default() }).1;
        let (newest, program) = watch::channel(program);
        runtime.spawn(
            Refresher {
                plan: plan.clone(),
                program: newest,
                orders: orders.clone(),
                mounted: None,
                board: board.clone(),
            }
            .run(),
        );
        let worker = Worker {
            orders,
            opening: opening.as_ref(),
            plan,
            access: watch::channel(access).1,
            applied: watch::channel(serde_json::json!({"spec": spec})).1,
            program,
            memory_limit: self.memory,
            ordinal,
            state_dir,
            board: &board,
            stop: &stop,
            runtime: runtime.handle(),
        };
        worker.run()?;
        let status = board.status();
        Ok((status.counts, status.rules))
    }
}

pub(super) fn opening(plan: &Plan) -> Option<Opening> {
    plan.restore().map(|restore| Opening {
        request: format!("restore {}", restore.value()),
        cause: OpeningCause::Restore,
        savepoint: if let RestoreSource::Url(url) = &restore.from { Some(url.clone()) } else { None },
    })
}

fn summarise(Counts { read, written, invalid, late, partly_late }: Counts, rules: &[RuleCounts]) {
    eprintln!("{read} read, {written} written, {invalid} invalid, {late} late");
    if invalid > 0 && invalid >= read {
        eprintln!("warning: every record was set aside as invalid; the dead letters say why");
    }
    if partly_late > 0 {
        eprintln!("{partly_late} missed some of their windows, and count in the others");
    }
    for RuleCounts { masking_rule, name, records, matches, paths, .. } in rules {
        match matches {
            0 => eprintln!("warning: the rule {masking_rule}/{name} never matched"),
            _ => eprintln!("{masking_rule}/{name} matched in {matches} of {records}"),
        }
        for (path, matches) in paths.iter().filter(|_| *matches > 0) {
            match matches {
                0 => eprintln!("warning: no record has `{path}`, which the rule {masking_rule}/{name} names"),
                _ => eprintln!("  {path} is in {matches}"),
            }
        }
    }
}

fn add_new<T: PartialEq>(seen: &mut Vec<T>, item: T) -> bool {
    let new = !seen.contains(&item);
    seen.push(item);
    new
}
