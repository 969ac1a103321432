//! `culvert explain`.

use std::path::PathBuf;

use clap::Args;
use culvert_crds::OpeningCause;
use culvert_plan::manifest::{Job, Manifests, specs};
use culvert_plan::rules::{KeptState, Rules};
use culvert_plan::upgrade::{Version, succession};
use culvert_plan::{Plan, StartFrom, time};

use super::{Failure, manifests, print};
use crate::fault::Fault;

#[derive(Args)]
pub(super) struct Explain {
    /// Manifests, as they go to kubectl
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A manifest of what runs now, with its MaskingRules; repeat it for several files
    #[arg(long, value_name = "FILE")]
    previous: Vec<PathBuf>,
    /// The StreamJob to explain, in place of all
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
}

impl Explain {
    pub fn run(self) -> Result<(), Failure> {
        let (mut now, before) = (manifests::load(&self.files)?, manifests::load(&self.previous)?);
        let jobs = match self.job.is_some() || now.jobs.is_empty() {
            true => vec![manifests::take_job(&mut now, self.job.as_deref())?],
            false => std::mem::take(&mut now.jobs),
        };
        let (mut lines, mut refused) = (Vec::new(), Vec::new());
        for job in &jobs {
            let plan = job.plan()?;
            lines.push(format!("StreamJob {}", job.name));
            lines.extend(stages(&plan));
            if self.previous.is_empty() {
                continue;
            }
            let Some(old) = before.jobs.iter().find(|it| it.is(&job.name, &job.namespace)) else {
                lines.push(
                    "Upgrade\n  none: the previous files have no such job, so it starts afresh".to_owned(),
                );
                continue;
            };
            let (old_plan, rules) = (old.plan()?, rules_of(&now, job, &plan)?);
            let running = Version { plan: &old_plan, rules: &rules_of(&before, old, &old_plan)? };
            let outcome = upgrade(running, Version { plan: &plan, rules: &rules }, [old, job]);
            refused.extend(outcome.is_err().then_some(job.name.as_str()));
            lines.push("Upgrade".to_owned());
            lines.extend(
                outcome
                    .unwrap_or_else(|why| vec![format!("refused: {why}")])
                    .iter()
                    .map(|it| format!("  {it}")),
            );
        }
        print((lines.join("\n") + "\n").as_bytes())?;
        match refused.is_empty() {
            true => Ok(()),
            false => Err(Fault::lasting(
                "IncompatibleChange",
                format!("the upgrade of {} would be refused", refused.join(", ")),
            )
            .into()),
        }
    }
}

fn rules_of(manifests: &Manifests, job: &Job, plan: &Plan) -> Result<Rules, Failure> {
    let rules = manifests.rules_of(job, plan)?;
    Ok(Rules::of(&specs(&rules), &manifests.materials(&rules)?))
}

fn stages(plan: &Plan) -> Vec<String> {
    let start = match &plan.start_from {
        None | Some(StartFrom::Earliest) => "the earliest record".to_owned(),
        Some(StartFrom::Latest) => "the latest record".to_owned(),
        Some(StartFrom::Group(group)) => format!("the offsets of the group {group}"),
        Some(StartFrom::Time(millis)) => time::timestamp(*millis).to_string(),
    };
    let mut lines = vec![format!("  reads {}, at its first start from {start}", plan.topics.join(", "))];
    for stage in plan.outline() {
        lines.push(format!("  stage {}", stage.name));
        lines.extend(stage.steps.iter().map(|step| format!("    {step}")));
    }
    lines.push(format!("  writes {}", plan.sink_topic));
    for step in plan.stateful.iter().filter(|step| step.window().is_some()) {
        let fate = step.late_topic().map_or("are dropped".to_owned(), |topic| format!("go to {topic}"));
        lines.push(format!("  records that are late for `{}` {fate}", step.name));
    }
    lines.push(match &plan.dead_letter_topic {
        Some(topic) => format!("  invalid records are reported to {topic}"),
        None => "  an invalid record holds up its partition".to_owned(),
    });
    lines.extend(plan.tables.iter().flat_map(|it| &it.remarks).map(|remark| format!("  sql, {remark}")));
    lines
}

/// What becomes of each step's state.
fn upgrade(running: Version, next: Version, jobs: [&Job; 2]) -> Result<Vec<String>, String> {
    if jobs[0].content.id != jobs[1].content.id {
        return Err("id is immutable".to_owned());
    }
    let [old, new] = jobs.map(|job| job.content.state.as_ref().and_then(|state| state.restore_from.as_ref()));
    let follow = |running| succession(running, next, next.plan.upgrade_mode, new.is_some() && new != old);
    let edited = &Rules::pick(running.plan.rule_names(), |_| [next.rules, running.rules]);
    let cause = follow(running).or_else(|why| match follow(Version { rules: edited, ..running }) {
        Ok(cause) if next.rules.keeps_state == KeptState::Any => Ok(cause),
        Ok(_) => Err(format!(
            "{why}. A job takes it if its canary finds no such field changed, or with confirm.keepState set to {}",
            next.rules.revisions().join(" or ")
        )),
        Err(_) => Err(why),
    })?;
    let is_kept = matches!(cause, None | Some(OpeningCause::Upgrade));
    let [before, after] =
        [running, next].map(|it| Vec::from_iter(it.plan.stateful.iter().map(|step| &step.name)));
    let lost = before.iter().filter(|_| !is_kept).map(|name| format!("`{name}` loses its state"));
    let fates = after.iter().map(|name| match cause {
        Some(OpeningCause::Restore) => format!("`{name}` gets the state that state.restoreFrom has for it"),
        _ if is_kept && before.contains(name) => format!("`{name}` keeps its state"),
        _ => format!("`{name}` starts with empty state"),
    });
    let offsets = match cause {
        Some(OpeningCause::Restore) => "reading goes on from the offsets of that savepoint",
        _ => "reading goes on from where it is",
    };
    let added = next.plan.topics.iter().filter(|topic| !running.plan.topics.contains(topic));
    let added = added.map(|topic| format!("the new topic {topic} is read from its beginning"));
    Ok(lost.chain(fates).chain([offsets.to_owned()]).chain(added).collect())
}
