//! The audit log: what goes into it, and the queue on the way there.

mod trail;
mod writer;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use culvert_crds::{MaskingRuleSpec, OpeningCause};
use culvert_plan::protocol::RuleCounts;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use trail::{Span, Trail};
pub use writer::Writer;

/// Days of a job's events. Past it they are only counted, so that an outage cannot fill memory.
const MOST_WAITING: usize = 10_000;

/// Part of the log's stored format. None has a field that could hold a record's content or a secret.
#[derive(Serialize)]
#[serde(tag = "event", rename_all_fields = "camelCase")]
pub enum Event {
    Spec(Value),
    /// Only worker 0 gives the `spec`.
    Rules {
        masking_rule: String,
        revision: Option<String>,
        generation: Option<i64>,
        spec: Option<Box<MaskingRuleSpec>>,
    },
    Masked {
        spans: Vec<Masked>,
        matches: Vec<RuleCounts>,
    },
    /// `of` is `state` or `audit`.
    Key {
        of: &'static str,
        version: u32,
        action: KeyAction,
        master_key: Option<String>,
    },
    Savepoint {
        url: String,
        bytes: u64,
        key_versions: Vec<u32>,
    },
    SavepointDeleted {
        url: String,
    },
    Epoch {
        name: String,
        cause: OpeningCause,
        savepoint: Option<String>,
    },
    /// It is written before the first value, and again with their count after the last.
    Reveal {
        user: String,
        masking_rules: Vec<String>,
        values: Option<u64>,
    },
    Lost {
        events: u64,
    },
}

#[derive(Clone, Copy, Debug, Serialize)]
pub enum KeyAction {
    Created,
    Unwrapped,
    Activated,
    Rewrapped,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Masked {
    pub topic: String,
    pub partition: i32,
    #[serde(flatten)]
    pub span: Span,
}

impl Event {
    /// `by` is a worker's number, or a command.
    pub fn stamped(&self, by: Value) -> Value {
        let mut event = json!({"time": jiff::Timestamp::now(), "by": by});
        json!(self).as_object().into_iter().flatten().for_each(|(name, value)| event[name] = value.clone());
        culvert_plan::drop_nulls(&mut event);
        event
    }
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Value>,
    written: u64,
    lost: u64,
}

/// Events wait here, so that no record waits for storage.
#[derive(Clone, Default)]
pub struct Journal(Arc<Mutex<Queue>>);

impl Journal {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives what [`Journal::has_written`] takes, unless the queue is full.
    pub fn record(&self, event: &Event, worker: u32) -> Option<u64> {
        let mut queue = self.queue();
        if queue.waiting.len() >= MOST_WAITING {
            queue.lost += 1;
            return None;
        } else if queue.lost > 0 {
            let lost = Event::Lost { events: std::mem::take(&mut queue.lost) };
            queue.waiting.push_back(lost.stamped(worker.into()));
        }
        queue.waiting.push_back(event.stamped(worker.into()));
        Some(queue.written + queue.waiting.len() as u64)
    }

    pub fn has_written(&self, ticket: u64) -> bool {
        self.queue().written >= ticket
    }

    pub fn first(&self, count: usize) -> Vec<Value> {
        self.queue().waiting.iter().take(count).cloned().collect()
    }

    pub fn mark_written(&self, count: usize) {
        let mut queue = self.queue();
        queue.waiting.drain(..count);
        queue.written += count as u64;
    }
}
