//! Gives a stage's results the format of the topic that they go to.

use std::borrow::Cow;

use culvert_crds::RecordKey;
use culvert_masking::schema::{Codec, Frame};
use culvert_masking::{Format, json};
use culvert_plan::{Part, Plan};

use super::{Header, Route};
use crate::invalid::Stopped;
use crate::services::{Codecs, Services};
use crate::steps::{Steps, misfit};

/// A codec, and the frame of its records.
type Framed = (Codec, Vec<u8>);

pub(super) struct Packing {
    pub codecs: Codecs,
    /// Of the records that the steps make.
    pub format: Format,
    sink_has_source_schema: bool,
    /// See [`Plan::marks_records`].
    has_marks: bool,
    /// Whether the masks see a record under the names that the sink gets it with.
    keeps_names: bool,
    /// By [`Part`], for the last stage: whether the sink has a schema for it, and that schema once it is known.
    own: [(bool, Option<Framed>); 2],
    id_headers: Vec<&'static str>,
    keeps_key_schema: bool,
    /// The encoded results, back to back.
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Packing {
    pub fn new(plan: &Plan, stage: usize, services: &Services) -> Packing {
        let keeps = plan.stateless[stage].iter().all(|step| step.keeps_format());
        Packing {
            codecs: Codecs::new(services.schemas.clone()),
            format: if keeps { plan.format_at(stage).clone() } else { Format::Json },
            sink_has_source_schema: plan.sink_has_source_schema(),
            has_marks: plan.marks_records(),
            keeps_names: keeps && plan.format_at(stage) == &plan.format && plan.stateful.is_empty(),
            own: plan
                .schemas
                .sink
                .each_ref()
                .map(|schema| (schema.is_some() && stage == plan.stateful.len(), None)),
            id_headers: plan.id_headers().collect(),
            keeps_key_schema: plan.masks().all(|mask| mask.record_key != RecordKey::Token),
            bytes: Vec::new(),
            ends: Vec::new(),
        }
    }

    /// Looks the sink's schemas up, unless it has them.
    #[inline]
    pub fn prepare(&mut self) -> Result<(), Stopped> {
        for (part, (is_needed, own)) in [Part::Value, Part::Key].into_iter().zip(&mut self.own) {
            if let Some(schemas) = self.codecs.schemas.as_ref().filter(|_| *is_needed && own.is_none()) {
                *own = schemas.of_sink(part)?;
            }
        }
        Ok(())
    }

    /// The sink's own schema, once it is [prepared](Packing::prepare).
    pub fn own(&self, part: Part) -> Option<&Framed> {
        self.own[part as usize].1.as_ref()
    }

    pub fn key<'a>(
        &self,
        route: Route,
        key: Option<Cow<'a, [u8]>>,
    ) -> Result<Option<Cow<'a, [u8]>>, Stopped> {
        let (Route::Sink, Some((codec, frame)), Some(json)) = (route, &self.own[Part::Key as usize].1, &key)
        else {
            return Ok(key);
        };
        let mut bytes = frame.clone();
        codec.encode(&Format::Json.decode(json)?, &mut bytes)?;
        Ok(Some(bytes.into()))
    }

    /// Leaves out a header with a schema's id, unless the record `has` that [`Part`] and it is still of that schema.
    #[inline]
    pub fn headers<'a>(
        &self,
        route: Route,
        headers: &'a [Header<'a>],
        has: [bool; 2],
    ) -> Cow<'a, [Header<'a>]> {
        if !headers.iter().any(|(name, _)| self.id_headers.contains(name)) {
            return headers.into();
        }
        let is_late = route != Route::Sink;
        let is_of_source = |part: Part, frame: &[u8]| match part {
            Part::Value => {
                matches!(self.format, Format::Typed(_)) && (is_late || self.sink_has_source_schema)
            }
            Part::Key => {
                self.keeps_key_schema && (is_late || self.own(part).is_none()) && Frame::may_start(frame)
            }
        };
        let stays = |(name, value): &&Header| {
            let mut parts = [Part::Value, Part::Key].into_iter();
            parts.find(|part| part.id_header() == *name && self.id_headers.contains(name)).is_none_or(
                |part| {
                    let frame = self.codecs.in_header(part);
                    has[part as usize] && *value == Some(frame) && is_of_source(part, frame)
                },
            )
        };
        headers.iter().filter(stays).copied().collect()
    }

    /// Encodes what `steps` have made of `text`, whose record had this `frame`. Returns false if they need nothing.
    #[inline]
    pub fn encode(
        &mut self,
        route: Route,
        (steps, text): (&mut Steps, &str),
        frame: &[u8],
    ) -> Result<bool, Stopped> {
        let (codec, frame, is_own) = match (route, &self.own[Part::Value as usize].1, &self.format) {
            (Route::Sink, Some((codec, frame)), _) => (Some(codec), &frame[..], true),
            (_, _, Format::Typed(kind)) if route != Route::Sink || self.sink_has_source_schema => {
                (Some(self.codecs.of(Part::Value, *kind, frame)?.0), frame, false)
            }
            _ if self.has_marks => (None, &[][..], false),
            _ => return Ok(false),
        };
        self.bytes.clear();
        self.ends.clear();
        let encoded = steps.results(text).try_for_each(|result| {
            self.bytes.extend_from_slice(frame);
            match codec {
                Some(codec) if is_own => codec.encode_plain(result, &mut self.bytes)?,
                Some(codec) => codec.encode(result, &mut self.bytes)?,
                None => {
                    let mut plain = String::new();
                    json::compact(result, &mut plain);
                    self.bytes.extend(plain.into_bytes());
                }
            }
            self.ends.push(self.bytes.len());
            Ok(())
        });
        let refusal = || {
            let mask = |sample: &str| steps.try_masks(Part::Value, &self.format, sample.to_owned());
            codec.filter(|_| !is_own || self.keeps_names)?.refusal(mask)
        };
        encoded.map(|()| true).map_err(|own| misfit(own, refusal))
    }

    pub fn encoded(&self) -> impl Iterator<Item = Option<&[u8]>> {
        [0].iter().chain(&self.ends).zip(&self.ends).map(|(start, end)| Some(&self.bytes[*start..*end]))
    }
}
