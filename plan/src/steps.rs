//! A job's steps, checked.

use std::collections::BTreeSet;
use std::time::Duration;

use culvert_crds::{Keep, Mask};
use culvert_masking::Format;

use crate::expr::{Aggregation, Column, Expr};
use crate::{Query, Window};

/// A step that keeps no state.
#[derive(Clone, Debug)]
pub enum Step {
    Mask(Mask),
    /// The `keyRules` of the mask before it, with the format of the keys.
    MaskKey(Mask, Format),
    Compute(Compute),
}

#[derive(Clone, Debug)]
pub struct Compute {
    /// The fields that its expressions read.
    pub columns: Vec<Column>,
    pub kind: ComputeKind,
}

#[derive(Clone, Debug)]
pub enum ComputeKind {
    Filter(Expr),
    Select(Vec<(String, Expr)>),
    Explode(Explode),
    Lookup(Box<Lookup>),
}

#[derive(Clone, Debug)]
pub struct Lookup {
    /// Among the job's.
    pub number: usize,
    pub query: Query,
    pub arguments: Vec<Expr>,
    pub alias: String,
    pub timeout: Duration,
    pub cache_for: Duration,
    pub connections: u32,
}

#[derive(Clone, Debug)]
pub struct Explode {
    pub values: Expr,
    pub alias: String,
    /// The fields that later steps read, where that is not all of them. Copying only those keeps
    /// the cost of a long line linear in its words.
    pub needed: Option<BTreeSet<String>>,
}

impl Step {
    pub fn mask(&self) -> Option<&Mask> {
        if let Step::Mask(mask) | Step::MaskKey(mask, _) = self { Some(mask) } else { None }
    }

    /// Whether its records are in the format that they came in. The others make JSON.
    pub fn keeps_format(&self) -> bool {
        matches!(
            self,
            Step::Mask(_) | Step::MaskKey(..) | Step::Compute(Compute { kind: ComputeKind::Filter(_), .. })
        )
    }
}

/// A step that keeps state, and so has a stage of its own behind a shuffle topic.
#[derive(Clone, Debug)]
pub struct Stateful {
    pub name: String,
    /// The fields that its expressions read.
    pub columns: Vec<Column>,
    pub kind: StatefulKind,
}

#[derive(Clone, Debug)]
pub enum StatefulKind {
    Aggregate(Aggregate),
    Deduplicate(Deduplicate),
}

#[derive(Clone, Debug)]
pub struct Aggregate {
    pub group_by: Vec<(String, Expr)>,
    /// In the order of the stored totals. The API server sorts a mapping's keys, so that order
    /// must not depend on the manifest's.
    pub aggregations: Vec<Aggregation>,
    /// They read the totals in place of a record's fields.
    pub results: Vec<(String, Expr)>,
    pub window: Option<Window>,
    /// Without one, late records are dropped.
    pub late_topic: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Deduplicate {
    pub by: Vec<Expr>,
    pub within_millis: i64,
    pub keep: Keep,
}

impl Stateful {
    pub fn aggregate(&self) -> Option<&Aggregate> {
        if let StatefulKind::Aggregate(aggregate) = &self.kind { Some(aggregate) } else { None }
    }

    pub fn window(&self) -> Option<&Window> {
        self.aggregate()?.window.as_ref()
    }

    /// Whether its state has whole records.
    pub fn holds_records(&self) -> bool {
        matches!(&self.kind, StatefulKind::Deduplicate(step) if step.keep == Keep::Earliest)
    }

    pub fn late_topic(&self) -> Option<&str> {
        self.aggregate()?.late_topic.as_deref()
    }

    /// How much event time its state spans, if time ends its state at all.
    pub fn reach_millis(&self) -> Option<i64> {
        match &self.kind {
            StatefulKind::Deduplicate(step) => Some(step.within_millis),
            StatefulKind::Aggregate(step) => step.window.as_ref().map(|window| match window {
                Window::Fixed(fixed) => fixed.size,
                Window::Session { gap } => *gap,
            }),
        }
    }
}
