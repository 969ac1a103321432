//! The jobs that are simulated.

use culvert_plan::rules::{Materials, RuleSpecs};
use culvert_plan::{JobName, Plan, check_job, read_spec};
use culvert_state::Lineage;
use serde_json::{Value, json};

use crate::shuffle::Shuffle;
use crate::steps::Program;

pub const OUT_OF_ORDER: i64 = 3_000;

/// A step. Records and results alike have a key `k` and a value `v`, so that any can follow any other.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    /// Hides each record's card number.
    Mask,
    /// Keeps the records that are not behind the watermark.
    OnTime,
    /// Makes each result of three records invalid.
    DivideByZero,
    Deduplicate(i64),
    /// The same, with `keep: Earliest`.
    Earliest(i64),
    Hopping(i64, i64),
    Cumulating(i64, i64),
    Session(i64),
    Running,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Traffic {
    /// Some records are far out of order. No partition is idle or new.
    Stragglers,
    /// Partitions fall idle, are added or get only tombstones, and some clocks are fast. No other record is out
    /// of order by much, so none may be late.
    Lulls { closes_when_idle: bool },
    /// Both, so that only the sums are determined.
    Both,
    /// Partitions fall idle, and wake behind the others. Copies of a record are all in one.
    Behind,
}

pub struct Job {
    pub ops: &'static [Op],
    pub traffic: Traffic,
    pub plan: Plan,
    pub program: Program,
    pub lineage: Lineage,
}

impl Job {
    pub fn all() -> Vec<Job> {
        use Op::*;
        let windowed: [&[Op]; 8] = [
            &[Hopping(2_000, 2_000)],
            &[Hopping(6_000, 4_000), DivideByZero],
            &[Session(1_500)],
            &[OnTime, Hopping(5_000, 1_000)],
            &[Deduplicate(2_500), Hopping(3_000, 3_000)],
            &[Deduplicate(4_000), OnTime, Session(1_000)],
            &[Hopping(1_000, 1_000), Hopping(4_000, 2_000)],
            &[Session(700), Session(2_000), Running],
        ];
        let others: [&[Op]; 10] = [
            &[OnTime],
            &[Running],
            &[Deduplicate(2_000)],
            &[Earliest(2_500), Hopping(3_000, 3_000)],
            &[Cumulating(6_000, 2_000)],
            &[Mask, OnTime],
            &[Mask, Session(2_500)],
            &[Earliest(1_000)],
            &[Mask, Deduplicate(1_500), Hopping(8_000, 1_000)],
            &[Earliest(1_500), Session(2_000)],
        ];
        let lulls = [true, false].map(|closes_when_idle| Traffic::Lulls { closes_when_idle });
        let mut jobs =
            Vec::from_iter(windowed.iter().chain(&others).map(|ops| Job::new(ops, Traffic::Stragglers)));
        jobs.extend(windowed.iter().zip(lulls.iter().cycle()).map(|(ops, traffic)| Job::new(ops, *traffic)));
        jobs.extend(
            [
                windowed[0],
                windowed[2],
                &[Hopping(500, 500)],
                &[Session(300)],
                &[Hopping(6_000, 1_000)],
                others[4],
            ]
            .map(|ops| Job::new(ops, Traffic::Both)),
        );
        jobs.extend([others[2], others[7]].map(|ops| Job::new(ops, Traffic::Behind)));
        jobs
    }

    pub fn shuffles(&self, lineage: &Lineage) -> Vec<Shuffle> {
        (0..self.plan.stateful.len()).map(|step| Shuffle::new(&self.plan, lineage, step)).collect()
    }

    fn new(ops: &'static [Op], traffic: Traffic) -> Job {
        let master_key = json!({"name": "master", "key": "key"});
        let mut spec = json!({
            "kafka": {"bootstrapServers": ["broker:9092"]},
            "source": {"topics": ["a", "b"], "eventTime": {"field": "t", "format": "UnixMillis", "outOfOrder": "3s"}},
            "steps": Vec::from_iter(ops.iter().enumerate().map(|(index, op)| step(*op, index))),
            "sink": {"topic": "sink", "commitInterval": "200ms"},
            "state": {
                "storage": {"url": "s3://bucket"},
                "encryption": {"secret": master_key},
                "checkpoint": {"interval": "1s", "timeout": "5s"},
            },
        });
        let name = JobName { namespace: "simulation".to_owned(), name: "job".to_owned() };
        match ops {
            [Op::OnTime] | [Op::Mask, Op::OnTime] => drop(spec["state"].take()),
            [Op::Running] => drop(spec["source"]["eventTime"].take()),
            _ => {
                let time = &mut spec["source"]["eventTime"];
                time["idleAfter"] = json!(if traffic == Traffic::Stragglers { "1h" } else { "3s" });
                time["closeWhenIdle"] = json!(traffic == Traffic::Lulls { closes_when_idle: true });
            }
        }
        let plan = check_job(&name, &read_spec(&spec).unwrap()).unwrap();
        let rule =
            serde_json::from_value(json!({"rules": [{"name": "card", "fields": ["$.card"]}]})).unwrap();
        let program =
            Program::compile(&plan, &RuleSpecs::from([("cards".to_owned(), rule)]), &Materials::default(), 1)
                .unwrap();
        Job { ops, traffic, plan, program, lineage: Lineage::throwaway() }
    }
}

fn step(op: Op, index: usize) -> Value {
    let (name, length) = (format!("step-{index}"), |millis| format!("{millis}ms"));
    let window = match op {
        Op::Mask => return json!({"mask": {"rules": ["cards"], "recordKey": "Keep"}}),
        Op::OnTime => {
            return json!({"filter": {"where": "CURRENT_WATERMARK() IS NULL OR t >= CURRENT_WATERMARK()"}});
        }
        Op::DivideByZero => return json!({"filter": {"where": "1 / (n - 3) <> 0"}}),
        Op::Deduplicate(within) | Op::Earliest(within) => {
            let keep = (op == Op::Earliest(within)).then_some("Earliest");
            return json!({"deduplicate": {"name": name, "by": ["id"], "within": length(within), "keep": keep}});
        }
        Op::Hopping(size, slide) if size == slide => Some(json!({"tumbling": {"size": length(size)}})),
        Op::Hopping(size, slide) => Some(json!({"hopping": {"size": length(size), "slide": length(slide)}})),
        Op::Cumulating(size, step) => {
            Some(json!({"cumulating": {"size": length(size), "step": length(step)}}))
        }
        Op::Session(gap) => Some(json!({"session": {"gap": length(gap)}})),
        Op::Running => None,
    };
    let compute = json!({"n": "count(*)", "v": "sum(v)", "most": "max(v)", "kinds": "count(DISTINCT v)"});
    let late = window.as_ref().map(|_| json!({"topic": "late"}));
    json!({"aggregate": {"name": name, "groupBy": ["k"], "compute": compute, "window": window, "late": late}})
}
