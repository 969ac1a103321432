//! Finds the schema of each record, and that of the sink.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use culvert_masking::Rejection;
use culvert_masking::schema::{Codec, Frame, Kind, Schema, SchemaId};
use culvert_plan::{Described, Descriptors, Part, Plan, SinkSchema};
use serde_json::json;
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::answers::{Answer, Answers, Asker, News};
use super::registry::{Registry, UNAVAILABLE, beside, document};
use crate::access::Access;
use crate::fault::Fault;
use crate::invalid::{Invalid, Stopped};

const CACHE_BYTES: usize = 32 << 20;
const FOR_EVER: Duration = Duration::from_secs(1 << 32);
/// The id may be given out later.
const UNKNOWN_FOR: Duration = Duration::from_secs(10);
/// A replica of the registry can lag behind the one that a producer has just registered with.
const REPLICA_LAG: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Question {
    /// Its index in the plan.
    topic: usize,
    part: Part,
    kind: Kind,
    id: SchemaId,
}

pub struct Schemas {
    plan: Plan,
    access: watch::Receiver<Access>,
    of_records: Answers<Question, Result<Schema, Invalid>>,
    of_sink: Answers<Part, u32>,
    /// With the descriptor set that it was read from.
    described: Mutex<Option<(Arc<[u8]>, Described)>>,
}

fn subject(topic: &str, part: Part) -> String {
    format!("{topic}-{}", if part == Part::Key { "key" } else { "value" })
}

fn asker() -> Asker {
    Asker { since: Instant::now(), is_early: false }
}

impl Schemas {
    pub(super) fn new(
        plan: &Plan,
        access: watch::Receiver<Access>,
        background: (Arc<News>, Handle),
    ) -> Schemas {
        let (of_records, of_sink) =
            (Answers::new(CACHE_BYTES, background.clone()), Answers::new(CACHE_BYTES, background));
        Schemas { plan: plan.clone(), access, of_records, of_sink, described: Mutex::default() }
    }

    fn registry(&self) -> Result<Registry<'_>, Fault> {
        let settings = self.plan.schemas.registry.as_ref().expect("the plan has checked that there is one");
        Registry::new(settings, self.access.borrow().secrets.clone())
    }

    fn described(&self, descriptors: &Descriptors, part: Part) -> Result<Option<Codec>, String> {
        let content = self
            .access
            .borrow()
            .descriptor_set
            .clone()
            .ok_or_else(|| format!("{} is missing", descriptors.source))?;
        let mut known = self.described.lock().unwrap_or_else(PoisonError::into_inner);
        if known.as_ref().is_none_or(|(from, _)| *from != content) {
            *known = Some((content.clone(), descriptors.read(&content)?));
        }
        Ok(known.as_ref().and_then(|(_, described)| described[part as usize].clone()))
    }

    /// Also gives the length of the record's frame.
    pub(super) fn of_record(
        self: &Arc<Self>,
        topic: usize,
        (part, kind): (Part, Kind),
        record: &[u8],
    ) -> Result<(Codec, usize), Stopped> {
        let is_bare = !Frame::may_start(record);
        if let Some(descriptors) = self.plan.schemas.descriptors.as_ref().filter(|_| kind == Kind::Protobuf) {
            let found =
                self.described(descriptors, part).map_err(|problem| Stopped::waits(UNAVAILABLE, problem))?;
            let codec = found.ok_or(Rejection::WrongMessage)?;
            if is_bare {
                return Ok((codec, 0));
            }
            let frame = Frame::read(kind, record)?;
            return Ok((codec.framed(&frame.indexes)?, frame.length));
        } else if kind == Kind::Json && is_bare {
            return Ok((Schema::Json.codec(&[])?, 0));
        }
        let frame = Frame::read(kind, record)?;
        let question = Question { topic, part, kind, id: frame.id };
        let schema = self.of_records.get(question, asker(), |question| self.clone().fetch(question))??;
        Ok((schema.codec(&frame.indexes)?, frame.length))
    }

    async fn fetch(
        self: Arc<Self>,
        Question { topic, part, kind, id }: Question,
    ) -> Result<Answer<Result<Schema, Invalid>>, Fault> {
        let (registry, own) = (self.registry()?, self.plan.topics.get(topic).map(|it| subject(it, part)));
        let own = own.unwrap_or_default();
        let mut found = registry.schema(id, &own).await?;
        if found.is_none() {
            tokio::time::sleep(REPLICA_LAG).await;
            found = registry.schema(id, &own).await?;
        }
        let Some(found) = found else {
            // A registry that is the wrong one, or has lost its data, must not make every record invalid.
            for topic in &self.plan.topics {
                if registry.get(&["subjects", &subject(topic, part), "versions"]).await?.is_some() {
                    return Ok(Answer { value: Err(Invalid::UnknownSchema), bytes: 0, lasts: UNKNOWN_FOR });
                }
            }
            return Err(registry.fault(
                "it has neither the record's schema nor a subject for the source; is it the right one?",
            ));
        };
        let (schema, text) =
            (registry.compile(kind, &found).await?, found["schema"].as_str().unwrap_or_default());
        let mut copy = document(kind, text);
        copy["references"] = json!(found["references"].as_array().cloned().unwrap_or_default());
        for topic in self.topics_for(part).into_iter().filter(|_| schema.is_some()) {
            // Records keep their id, by which readers find the schema in its context through this copy.
            let outcome = registry.register(&beside(&found, &subject(topic, part)), &copy).await;
            if let Err(refusal) = outcome.map_err(|fault| fault.to_string()).flatten() {
                tracing::warn!("the schema registry: {refusal}");
            }
        }
        Ok(Answer { value: schema.ok_or(Invalid::OtherFormat), bytes: 8 * text.len(), lasts: FOR_EVER })
    }

    fn topics_for(&self, part: Part) -> Vec<&str> {
        let keeps_keys = self.plan.stateful.iter().all(|step| step.aggregate().is_none());
        match part {
            Part::Value => self.plan.topics_with_source_schema(),
            Part::Key => keeps_keys.then_some(self.plan.sink_topic.as_str()).into_iter().collect(),
        }
    }

    async fn register(
        self: Arc<Self>,
        part: Part,
        SinkSchema { kind, text, .. }: SinkSchema,
    ) -> Result<Answer<u32>, Fault> {
        let registry = self.registry()?;
        let id = registry.register(&subject(&self.plan.sink_topic, part), &document(kind, &text)).await?;
        Ok(Answer { value: id.map_err(|refusal| registry.fault(refusal))?, bytes: 0, lasts: FOR_EVER })
    }

    /// The codec of `sink.schema` or `sink.keySchema`, and the frame of its records.
    pub fn of_sink(self: &Arc<Self>, part: Part) -> Result<Option<(Codec, Vec<u8>)>, Stopped> {
        let Some(schema) = &self.plan.schemas.sink[part as usize] else { return Ok(None) };
        let id = || self.of_sink.get(part, asker(), |part| self.clone().register(part, schema.clone()));
        let id = self.plan.schemas.registry.as_ref().map(|_| id()).transpose()?;
        Ok(Some((schema.codec.clone(), id.map(|id| Frame::write(schema.kind, id)).unwrap_or_default())))
    }

    /// Those that records are likely to have: of the descriptor set, or the newest of each topic. It registers nothing.
    pub async fn expected(&self, part: Part, kind: Kind) -> Result<Vec<Codec>, Fault> {
        if let Some(descriptors) = self.plan.schemas.descriptors.as_ref().filter(|_| kind == Kind::Protobuf) {
            let found =
                self.described(descriptors, part).map_err(|problem| Fault::lasting(UNAVAILABLE, problem))?;
            return Ok(found.into_iter().collect());
        }
        let (registry, mut codecs) = (self.registry()?, Vec::new());
        // JSON holds whatever rules make of it.
        for subject in
            self.plan.topics.iter().filter(|_| kind != Kind::Json).map(|topic| subject(topic, part))
        {
            let Some(newest) = registry.get(&["subjects", &subject, "versions", "latest"]).await? else {
                continue;
            };
            let schema = registry
                .compile(kind, &newest)
                .await?
                .ok_or_else(|| registry.fault(format!("`{subject}` is not {kind:?}")))?;
            codecs.extend(schema.codec(&[0]));
        }
        Ok(codecs)
    }

    pub async fn reach_registry(&self) -> Result<(), Fault> {
        self.registry()?
            .get(&["subjects", &subject(&self.plan.sink_topic, Part::Value), "versions"])
            .await
            .map(drop)
    }
}
