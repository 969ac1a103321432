//! One stage's most recent codecs, which spares most records a lock.

use std::sync::Arc;

use culvert_masking::Rejection;
use culvert_masking::schema::{Codec, Frame, Kind};
use culvert_plan::Part;

use super::Schemas;
use crate::invalid::{Invalid, Stopped};
use crate::stage::Header;

const MOST_RECENT: usize = 16;

struct Recent {
    topic: usize,
    part: Part,
    /// No frame is the start of another.
    frame: Vec<u8>,
    codec: Codec,
}

#[derive(Default)]
pub struct Codecs {
    pub schemas: Option<Arc<Schemas>>,
    recent: Vec<Recent>,
    /// Of the record in hand: its source topic, and by [`Part`] the frames that its headers hold, or nothing.
    topic: usize,
    in_headers: [Vec<u8>; 2],
}

impl Codecs {
    pub fn new(schemas: Option<Arc<Schemas>>) -> Codecs {
        Codecs { schemas, ..Codecs::default() }
    }

    /// Comes before the questions about a record. Of two headers with one name, the last counts.
    #[inline]
    pub fn turn_to(&mut self, topic: usize, headers: &[Header]) {
        self.topic = topic;
        if self.schemas.is_none() {
            return;
        }
        for (part, frame) in [Part::Value, Part::Key].into_iter().zip(&mut self.in_headers) {
            frame.clear();
            if let Some((_, Some(value))) = headers.iter().rfind(|(name, _)| *name == part.id_header()) {
                frame.extend_from_slice(value);
            }
        }
    }

    /// Empty unless the record in hand has its frame in a header.
    pub fn in_header(&self, part: Part) -> &[u8] {
        &self.in_headers[part as usize]
    }

    /// Also gives the length of the frame at the record's start. The frame alone will do for a record.
    #[inline]
    pub fn of(&mut self, part: Part, kind: Kind, record: &[u8]) -> Result<(&Codec, usize), Stopped> {
        let (topic, header) = (self.topic, &self.in_headers[part as usize][..]);
        let framed = if header.is_empty() { record } else { header };
        let fits = |it: &Recent| {
            (it.topic, it.part) == (topic, part)
                && if it.frame.is_empty() { !Frame::may_start(framed) } else { framed.starts_with(&it.frame) }
        };
        let mut index = self.recent.iter().position(fits);
        if index.is_none() {
            let schemas = self.schemas.as_ref().ok_or(Invalid::UnknownSchema)?;
            let (codec, length) = schemas.of_record(topic, (part, kind), framed)?;
            self.recent.truncate(MOST_RECENT);
            self.recent
                .insert(*index.insert(0), Recent { topic, part, frame: framed[..length].to_vec(), codec });
        }
        let Recent { frame, codec, .. } = &self.recent[index.unwrap_or(0)];
        match header.len() {
            0 => Ok((codec, frame.len())),
            length if length == frame.len() => Ok((codec, 0)),
            // The header is passed on, so it may hold nothing else.
            _ => Err(Rejection::NotFramed.into()),
        }
    }

    /// So that a new descriptor set is taken up.
    pub fn clear(&mut self) {
        self.recent.clear();
    }
}
