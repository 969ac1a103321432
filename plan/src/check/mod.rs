//! Everything about a StreamJob that can be checked offline.

mod flow;
pub(crate) mod formats;
mod kafka;
pub(crate) mod names;
mod properties;
mod services;
mod state;
mod stateful;
mod steps;
mod time;

use std::collections::BTreeSet;

use culvert_crds::{self as crds, StreamJobSpec};

pub use flow::names_rule;
pub(crate) use flow::{Flow, FromSql};
pub use formats::format;
pub use services::master_key;
pub(crate) use services::plain_url;

use crate::duration;
use crate::memory::{self, Budget};
use crate::plan::{JobName, Plan, StartFrom, Workers};
use crate::problem::{Problem, count, ensure};

const MOST_WORKERS: i32 = 1000;

pub fn check_job(job: &JobName, spec: &StreamJobSpec) -> Result<Plan, Problem> {
    names::job(&job.name)?;
    check_spec(job, spec).map_err(|problem| problem.under("spec"))
}

fn check_spec(job: &JobName, spec: &StreamJobSpec) -> Result<Plan, Problem> {
    let id = job.id(spec.id.as_deref());
    names::id(&id)?;
    kafka::check(&spec.kafka).map_err(|problem| problem.under("kafka"))?;
    let workers =
        workers(spec.parallelism.clone().unwrap_or_default()).map_err(|it| it.under("parallelism"))?;
    let upgrade = spec.upgrade.clone().unwrap_or_default();
    let upgrade_timeout =
        duration::setting("upgrade.timeout", upgrade.timeout.as_deref().unwrap_or("10m"), ["10s", "7d"])?;
    let flow = Flow::of(spec)?;
    let [format, key_format] = formats::of_source(&flow)?;
    let steps::Checked { stateless, stateful, time, made } = steps::check(&flow, &format, key_format)?;
    let state = match (&spec.state, stateful.first()) {
        (Some(state), Some(_)) => Some(state::check(state).map_err(|problem| problem.under("state"))?),
        (None, None) => None,
        (Some(_), None) => {
            let users = if flow.sql.is_some() {
                "an aggregate or ROW_NUMBER()"
            } else {
                "an `aggregate` or `deduplicate` step"
            };
            return Err(Problem::new("state", format!("has no use without {users}")));
        }
        (None, Some(step)) => {
            return Err(Problem::new(
                "state",
                format!("the step `{}` needs `storage` and `encryption`", step.name),
            ));
        }
    };
    let commit_interval = flow.sink.commit_interval.as_deref().unwrap_or("100ms");
    let commit_interval = duration::setting("sink.commitInterval", commit_interval, ["10ms", "5m"])?;
    if let Some((given, state)) =
        spec.state.as_ref().and_then(|state| state.checkpoint.as_ref()).zip(state.as_ref())
    {
        let settings = [
            ("interval", &given.interval, state.checkpoints.interval),
            ("timeout", &given.timeout, state.checkpoints.timeout),
        ];
        for (name, _, length) in settings.into_iter().filter(|(_, text, _)| text.is_some()) {
            ensure(
                length >= commit_interval,
                &format!("state.checkpoint.{name}"),
                "must be at least sink.commitInterval",
            )?;
        }
    }
    let mut topics = flow.source.topics.clone();
    topics.sort();
    let mut plan = Plan {
        job: job.clone(),
        id,
        kafka: spec.kafka.clone(),
        kafka_properties: properties::check(&spec.kafka, commit_interval)?,
        topics,
        format,
        schemas: Default::default(),
        tables: None,
        start_from: flow.source.start_from.as_deref().map(start_from).transpose()?,
        time,
        stateless,
        stateful,
        state,
        audit: state::audit(spec).map_err(|problem| problem.under("audit"))?,
        sink_topic: flow.sink.topic.clone(),
        dead_letter_topic: flow.sink.dead_letter_topic.clone(),
        commit_interval,
        workers,
        upgrade_mode: upgrade.mode.unwrap_or_default(),
        upgrade_timeout,
    };
    (plan.schemas, plan.tables) = match flow.sql {
        Some(FromSql { schemas, tables, .. }) => (schemas, Some(tables)),
        None => (formats::schemas(&flow, &plan, &made)?, None),
    };
    check_topics(&plan)?;
    let limit = spec.resources.as_ref().and_then(|resources| resources.limits.as_ref()?.get("memory"));
    limit
        .and_then(|limit| memory::bytes(&limit.0).ok())
        .map(|limit| Budget::new(&plan, limit))
        .transpose()?;
    plan.secrets().into_iter().try_for_each(names::secret)?;
    Ok(plan)
}

fn workers(settings: crds::Parallelism) -> Result<Workers, Problem> {
    let crds::Parallelism { workers, min, max, scale_up_after, scale_down_after } = settings;
    let Some(max) = max else {
        let follows_load = min.is_some() || scale_up_after.is_some() || scale_down_after.is_some();
        ensure(!follows_load, "max", "is needed by `min`, `scaleUpAfter` and `scaleDownAfter`")?;
        return count("workers", workers.unwrap_or(1), 1..=MOST_WORKERS).map(Workers::Fixed);
    };
    ensure(workers.is_none(), "workers", "has no use beside `max`")?;
    let wait =
        |field, text: Option<&str>, default| duration::setting(field, text.unwrap_or(default), ["5s", "7d"]);
    Ok(Workers::ByLoad {
        max: count("max", max, 1..=MOST_WORKERS)?,
        min: count("min", min.unwrap_or(1), 1..=max)?,
        up_after: wait("scaleUpAfter", scale_up_after.as_deref(), "1m")?,
        down_after: wait("scaleDownAfter", scale_down_after.as_deref(), "10m")?,
    })
}

fn start_from(text: &str) -> Result<StartFrom, Problem> {
    let group = text.strip_prefix("group:").map(str::trim);
    match (text, group.filter(|group| !group.is_empty() && !group.contains(char::is_control))) {
        ("Earliest", _) => Ok(StartFrom::Earliest),
        ("Latest", _) => Ok(StartFrom::Latest),
        (_, Some(group)) => Ok(StartFrom::Group(group.to_owned())),
        // Kafka gives the times before 1970 other meanings.
        _ => text.parse().map(|time: jiff::Timestamp| StartFrom::Time(time.as_millisecond().max(0))).map_err(
            |_| {
                let kinds = "`Earliest`, `Latest`, `group:<id>` or a time such as `2026-01-31T00:00:00Z`";
                Problem::new("source.startFrom", format!("`{text}` is not {kinds}"))
            },
        ),
    }
}

/// A topic in two roles would feed the job its own output, or mix raw records with masked ones.
fn check_topics(plan: &Plan) -> Result<(), Problem> {
    ensure(!plan.topics.is_empty(), "source.topics", "name at least one topic")?;
    let sources = plan.topics.iter().map(|topic| ("source.topics", Some(topic.as_str())));
    let outputs = [
        ("sink.topic", Some(plan.sink_topic.as_str())),
        ("sink.deadLetterTopic", plan.dead_letter_topic.as_deref()),
    ];
    let late = BTreeSet::from_iter(
        plan.stateful.iter().map(|step| ("steps[].aggregate.late.topic", step.late_topic())),
    );
    let mut seen = BTreeSet::new();
    for (field, topic) in sources.chain(outputs).chain(late) {
        let Some(topic) = topic else { continue };
        names::topic(field, topic)?;
        ensure(seen.insert(topic), field, format!("the job names the topic `{topic}` twice"))?;
    }
    Ok(())
}
