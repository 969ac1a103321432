//! The command line.

mod audit;
mod check;
mod deployed;
mod diff;
mod draft;
mod explain;
mod manifests;
mod process;
mod rules;
mod run;
mod savepoint;
mod scan;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use culvert_plan::protocol::{MOUNT_ROOT, STATUS_PORT};
use tracing::Level;

use crate::fault::Fault;
use crate::kafka::Stop;
use crate::pod::Pod;
use crate::server::status_routes;
use crate::status::Board;

/// Masks and aggregates Kafka streams, exactly once, on encrypted state.
#[derive(Parser)]
#[command(name = "culvert", version)]
#[command(
    after_help = "Exit status: 0 done, 1 the data, a test or a service failed, 2 the call or a manifest is wrong."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How much to log to standard error: error, warn, info or debug [default: info on Kafka, else warn]
    #[arg(long, global = true, env = "CULVERT_LOG", value_name = "LEVEL")]
    log: Option<Level>,
    /// Scan records without vector instructions. Results are the same
    #[arg(long, global = true, env = "CULVERT_SCALAR", value_parser = clap::builder::BoolishValueParser::new())]
    scalar: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Runs a job in this process, on a file or against its Kafka
    Run(run::Run),
    /// Checks everything that can be checked offline
    Validate {
        /// Manifests, as they go to kubectl
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Prints a job's stages, and what state an upgrade would keep
    Explain(explain::Explain),
    /// Runs each MaskingRule's tests
    Test {
        /// Manifests: the rules, and the Secrets and ConfigMaps that they read
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Counts what the detectors find in a file, by field and without values, and drafts a MaskingRule
    Scan(scan::Scan),
    /// Decrypts values that the action `encrypt` wrote, one on each line of standard input
    Reveal(rules::Reveal),
    /// Tries the network, login, ACLs, topics, key service and storage of a job, and names the cause of each failure
    Check(check::Check),
    /// Verifies and prints a job's audit log
    Audit(audit::Audit),
    /// Looks at savepoints
    #[command(subcommand)]
    Savepoint(savepoint::Command),
    /// Prints a JSON Schema of the manifests, for editors
    Schema,
    /// Prints a script that completes this command in a shell
    Completions { shell: clap_complete::Shell },
    /// Runs inside a pod that the operator has made
    #[command(hide = true)]
    Worker {
        /// Without one, it only checks that the job could run
        #[arg(long)]
        ordinal: Option<u32>,
    },
}

enum Failure {
    /// The call or a manifest is wrong.
    Wrong(Vec<String>),
    /// The data, a test or a service failed.
    Fault(Fault),
}

impl Failure {
    fn wrong(message: impl ToString) -> Failure {
        Failure::Wrong(vec![message.to_string()])
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Failure {
        Failure::Fault(fault)
    }
}

pub fn main() -> ExitCode {
    let Cli { command, log, scalar } = Cli::parse();
    culvert_masking::use_vectors(!scalar);
    let in_pod = matches!(command, Command::Worker { .. });
    let on_kafka = in_pod || matches!(&command, Command::Run(run) if run.id.is_some());
    process::start_logging(log.unwrap_or(if on_kafka { Level::INFO } else { Level::WARN }), in_pod);
    let result = match command {
        Command::Run(run) => run.run(),
        Command::Validate { files } => manifests::validate(&files),
        Command::Test { files } => rules::test(&files),
        Command::Explain(explain) => explain.run(),
        Command::Scan(scan) => scan.run(),
        Command::Reveal(reveal) => reveal.run(),
        Command::Check(check) => check.run(),
        Command::Audit(audit) => audit.run(),
        Command::Savepoint(command) => command.run(),
        Command::Schema => print(format!("{:#}\n", culvert_crds::editor_schema()).as_bytes()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "culvert", &mut script);
            print(&script)
        }
        Command::Worker { ordinal } => worker(ordinal),
    };
    let (messages, status) = match result {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Fault(fault)) => (vec![fault.to_string()], 1),
        Err(Failure::Wrong(messages)) => (messages, 2),
    };
    messages.iter().for_each(|message| eprintln!("error: {message}"));
    ExitCode::from(status)
}

fn print(text: &[u8]) -> Result<(), Failure> {
    Ok(std::io::stdout()
        .write_all(text)
        .map_err(|error| Fault::lasting("WriteFailed", format!("standard output: {error}")))?)
}

fn worker(ordinal: Option<u32>) -> Result<(), Failure> {
    let runtime = process::runtime()?;
    let (board, stop) = (Board::default(), Stop::default());
    process::stop_on_signal(&runtime, stop.clone())?;
    process::serve(&runtime, &culvert_monitor::everywhere(STATUS_PORT), status_routes(board.clone()))?;
    Pod { root: MOUNT_ROOT.into(), ordinal, board, stop, runtime: runtime.handle().clone() }.run();
    Ok(())
}
