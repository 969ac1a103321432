//! Names a job as it runs on a cluster.

use clap::Args;
use culvert_plan::Plan;
use culvert_plan::manifest::{Job, Manifests};

use super::{Failure, manifests};

#[derive(Args)]
pub(super) struct Deployed {
    /// The StreamJob to use, if the files have several
    #[arg(long, value_name = "NAME")]
    pub job: Option<String>,
    /// The namespace that it is applied to, if its manifest names none [default: default]
    #[arg(long, short, value_name = "NAME")]
    namespace: Option<String>,
    /// The id that it runs under, in place of its own
    #[arg(long)]
    id: Option<String>,
}

impl Deployed {
    pub fn take(&self, manifests: &mut Manifests) -> Result<(Job, Plan), Failure> {
        let mut job = manifests::take_job(manifests, self.job.as_deref())?;
        self.plan(&mut job).map(|plan| (job, plan))
    }

    pub fn plan(&self, job: &mut Job) -> Result<Plan, Failure> {
        (job.namespace, job.content.id) =
            (job.namespace.take().or(self.namespace.clone()), self.id.clone().or(job.content.id.take()));
        Ok(job.plan()?)
    }
}
