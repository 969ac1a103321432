//! How a job reads and writes Avro and Protobuf.

use std::sync::Arc;

use culvert_crds::SchemaRegistry;
use culvert_masking::Format;
use culvert_masking::schema::{Codec, Kind, Messages};

use crate::rules::Source;
use crate::{Plan, Step};

/// Of a Kafka record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Value,
    Key,
}

impl Part {
    /// Where Confluent's serializers can put its frame, in place of its start.
    pub fn id_header(self) -> &'static str {
        if self == Part::Key { "__key_schema_id" } else { "__value_schema_id" }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Schemas {
    pub registry: Option<SchemaRegistry>,
    pub descriptors: Option<Descriptors>,
    /// The sink gets the JSON form of records that have a schema.
    pub writes_json: bool,
    /// By [`Part`].
    pub sink: [Option<SinkSchema>; 2],
}

#[derive(Clone, Debug)]
pub struct Descriptors {
    pub source: Source,
    /// By [`Part`].
    pub messages: [Option<String>; 2],
}

#[derive(Clone, Debug)]
pub struct SinkSchema {
    pub kind: Kind,
    pub text: String,
    pub codec: Codec,
}

/// By [`Part`].
pub type Described = [Option<Codec>; 2];

impl Descriptors {
    pub fn read(&self, content: &[u8]) -> Result<Described, String> {
        let read = || {
            let all = Arc::new(Messages::of_descriptor_set(content)?);
            let [value, key] = self
                .messages
                .each_ref()
                .map(|name| name.as_ref().map(|it| Codec::of_message(&all, it)).transpose());
            Ok([value?, key?])
        };
        read().map_err(|problem: String| format!("{} {problem}", self.source))
    }
}

impl Plan {
    pub fn sink_has_source_schema(&self) -> bool {
        let Schemas { writes_json, sink: [own, _], .. } = &self.schemas;
        matches!(self.format_at(self.stateless.len()), Format::Typed(_)) && !writes_json && own.is_none()
    }

    /// Those that get records under the source's schemas.
    pub fn topics_with_source_schema(&self) -> Vec<&str> {
        let is_typed = |stage: usize| {
            matches!(self.format_at(stage), Format::Typed(_))
                && self.stateless[stage].iter().all(Step::keeps_format)
        };
        let late = self
            .stateful
            .iter()
            .enumerate()
            .filter(|(stage, _)| is_typed(*stage))
            .filter_map(|(_, step)| step.late_topic());
        late.chain(self.sink_has_source_schema().then_some(self.sink_topic.as_str())).collect()
    }

    /// Whether records are decoded with the white space that tells rules which names are the schema's, and
    /// that their way back to it needs.
    pub fn marks_records(&self) -> bool {
        self.format_at(0).is_binary()
            && (self.masks().next().is_some() || !self.topics_with_source_schema().is_empty())
    }

    /// Whether all masks of values see a record under the names that it has in the source, and in the first stage.
    pub fn masks_source_records(&self) -> bool {
        let unchanged = self.stateless[0].iter().take_while(|step| step.keeps_format());
        let is_mask = |step: &&Step| matches!(step, Step::Mask(_));
        unchanged.filter(is_mask).count() == self.stateless.iter().flatten().filter(is_mask).count()
    }

    /// The headers that can hold the frames of what it reads or passes on.
    pub fn id_headers(&self) -> impl Iterator<Item = &'static str> {
        let parts = match self.format {
            Format::Typed(_) => &[Part::Value, Part::Key][..],
            _ if self.key_kind().is_some() => &[Part::Key],
            _ => &[],
        };
        parts.iter().map(|part| part.id_header())
    }

    /// Of the source's keys, if it reads them.
    pub fn key_kind(&self) -> Option<Kind> {
        let masked = self.stateless.iter().flatten();
        let masked =
            masked.filter_map(|step| if let Step::MaskKey(_, format) = step { Some(format) } else { None });
        let mut formats = masked.chain(self.key_columns().map(|it| &it.format));
        formats.find_map(|format| if let Format::Typed(kind) = format { Some(*kind) } else { None })
    }

    /// What it reads with a schema.
    pub fn typed_parts(&self) -> impl Iterator<Item = (Part, Kind)> {
        let value = if let Format::Typed(kind) = self.format { Some((Part::Value, kind)) } else { None };
        value.into_iter().chain(self.key_kind().map(|kind| (Part::Key, kind)))
    }

    /// A file holds the JSON form, in both directions.
    pub fn on_file(&self) -> Plan {
        let format = if let Format::Typed(_) = self.format { Format::Json } else { self.format.clone() };
        Plan { format, schemas: Schemas::default(), ..self.clone() }
    }
}
