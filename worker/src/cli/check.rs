//! `culvert check`.

use std::path::{Path, PathBuf};

use clap::Args;
use culvert_plan::Plan;
use culvert_plan::acls::acls;
use tokio::sync::watch;

use super::deployed::Deployed;
use super::{Failure, manifests, process, rules, run};
use crate::fault::Fault;
use crate::file::LineFile;
use crate::kafka::Worker;

#[derive(Args)]
pub(super) struct Check {
    /// Manifests, as they go to kubectl: the job, its rules and the Secrets that it reads
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    deployed: Deployed,
    /// Only prints the least ACLs that the job needs, each as arguments for `kafka-acls.sh --add`
    #[arg(long)]
    acls: bool,
}

impl Check {
    pub fn run(&self) -> Result<(), Failure> {
        let (mut manifests, mut report) = (manifests::load(&self.files)?, LineFile::create(None)?);
        let (job, plan) = self.deployed.take(&mut manifests)?;
        if self.acls {
            acl_lines(&plan).iter().try_for_each(|line| report.write(line.as_bytes()))?;
            return Ok(report.finish(false)?);
        }
        plan.check_for_kafka().map_err(|problem| job.problem(problem))?;
        let (program, access) =
            (rules::program(&manifests, &job, &plan)?, manifests::access(&manifests, &job, &plan)?);
        // A Savepoint's name means something only to the operator.
        let (runtime, opening) =
            (process::runtime()?, run::opening(&plan).filter(|it| it.savepoint.is_some()));
        let worker = Worker {
            plan: &plan,
            access: watch::channel(access).1,
            applied: watch::channel(Default::default()).1,
            program: watch::channel(program).1,
            orders: watch::channel(Default::default()).1,
            opening: opening.as_ref(),
            memory_limit: None,
            ordinal: 0,
            state_dir: Path::new(""),
            board: &Default::default(),
            stop: &Default::default(),
            runtime: runtime.handle(),
        };
        let findings = worker.check();
        for (what, outcome) in &findings {
            let line = match outcome.as_ref().map_err(Fault::trouble) {
                Ok(()) => format!("ok      {what}"),
                Err(why) => format!("FAILED  {what}: {}: {}", why.reason, why.message),
            };
            report.write(line.as_bytes())?;
        }
        for why in worker.board.status().warnings {
            report.write(format!("warning {}: {}", why.reason, why.message).as_bytes())?;
        }
        report.write(match has_aes() {
            true => b"ok      this CPU has AES instructions",
            false => b"note    this CPU has no AES instructions, so encryption is several times slower",
        })?;
        report.finish(false)?;
        if findings.iter().all(|(_, outcome)| outcome.is_ok()) {
            Ok(())
        } else {
            Err(Fault::lasting("CheckFailed", "not all checks pass").into())
        }
    }
}

/// A group's name can be any text, and the lines go to a shell.
fn acl_lines(plan: &Plan) -> Vec<String> {
    let quoted = |word: &String| match word
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-=._".contains(&byte))
    {
        true => word.clone(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    };
    acls(plan).iter().map(|acl| Vec::from_iter(acl.arguments().iter().map(quoted)).join(" ")).collect()
}

fn has_aes() -> bool {
    cfg_select! {
        target_arch = "x86_64" => std::arch::is_x86_feature_detected!("aes"),
        target_arch = "aarch64" => std::arch::is_aarch64_feature_detected!("aes"),
        _ => false,
    }
}
