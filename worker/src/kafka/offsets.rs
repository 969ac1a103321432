//! Bookmarks, as a consumer group stores them: an offset, and the rest in its metadata.

use culvert_state::{Epoch, Position};
use serde::{Deserialize, Serialize};

use super::topics::are_different;
use crate::audit::Span;
use crate::stage::{Bookmark, Halt, PartitionClock};

/// Version 2 has only added `clock` and a state of `halt`, so version 1 is read as it is.
const VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
struct Metadata {
    version: u32,
    #[serde(rename = "topicId")]
    topic_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    epoch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    watermark: Option<i64>,
    #[serde(default, skip_serializing_if = "PartitionClock::is_unset")]
    clock: PartitionClock,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    idle: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    applied: Option<Position>,
    #[serde(skip_serializing_if = "Option::is_none")]
    halt: Option<Halt>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    trail: Vec<Span>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Unusable {
    #[error("was committed by another program, or by a newer release")]
    Foreign,
    #[error("belongs to other state than the job has now; undo the change of steps or storage")]
    OtherEpoch,
    #[error("was set by hand, which state cannot follow")]
    SetByHand,
    #[error("belongs to a topic that has been deleted and made again")]
    OtherTopic,
}

pub(super) fn metadata(bookmark: Bookmark, topic_id: &str, epoch: Option<&str>, trail: Vec<Span>) -> String {
    let Bookmark { watermark, clock, idle, applied, halt, .. } = bookmark;
    let applied = Some(applied).filter(|applied| *applied != Position::default());
    let (topic_id, epoch) = (topic_id.to_owned(), epoch.map(str::to_owned));
    serde_json::json!(Metadata {
        version: VERSION,
        topic_id,
        epoch,
        watermark,
        clock,
        idle,
        applied,
        halt,
        trail
    })
    .to_string()
}

/// An offset that a person has set has no metadata. That is how a source is moved on purpose.
pub(super) fn bookmark(
    offset: i64,
    metadata: &str,
    topic_id: &str,
    epoch: Option<&str>,
    is_shard: bool,
) -> Result<Bookmark, Unusable> {
    if metadata.is_empty() {
        return if is_shard {
            Err(Unusable::SetByHand)
        } else {
            Ok(Bookmark { offset, ..Bookmark::default() })
        };
    }
    let stored = serde_json::from_str::<Metadata>(metadata)
        .ok()
        .filter(|stored| (1..=VERSION).contains(&stored.version));
    let stored = stored.ok_or(Unusable::Foreign)?;
    if are_different(&stored.topic_id, topic_id) {
        return Err(Unusable::OtherTopic);
    } else if stored.epoch.as_deref() != epoch {
        return Err(Unusable::OtherEpoch);
    }
    Ok(Bookmark {
        offset,
        watermark: stored.watermark,
        clock: stored.clock,
        idle: stored.idle,
        applied: stored.applied.unwrap_or_default(),
        halt: stored.halt,
    })
}

pub(super) fn trail(metadata: &str) -> Vec<Span> {
    serde_json::from_str::<Metadata>(metadata).map(|stored| stored.trail).unwrap_or_default()
}

/// Whether it was committed in an epoch before `epoch`, or without state. A job that has just lost
/// its last stateful step has no epoch, and follows any.
pub(super) fn is_earlier(metadata: &str, epoch: Option<&str>) -> bool {
    let stored = serde_json::from_str::<Metadata>(metadata).ok().and_then(|stored| stored.epoch);
    epoch.is_none() || stored.as_deref().and_then(Epoch::number_of) < epoch.and_then(Epoch::number_of)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bookmark_is_used_only_in_the_epoch_that_committed_it() {
        let stored = r#"{"version":1,"topicId":"t","epoch":"1-aa","watermark":-5,"idle":true,"applied":{"offset":6,"fired":3}}"#;
        let saved = Bookmark {
            offset: 7,
            watermark: Some(-5),
            idle: true,
            applied: Position { offset: 6, fired: 3 },
            ..Bookmark::default()
        };
        assert_eq!(metadata(saved, "t", Some("1-aa"), Vec::new()), stored.replace(r#"n":1"#, r#"n":2"#));
        assert_eq!(bookmark(7, stored, "t", Some("1-aa"), true), Ok(saved));
        assert_eq!(bookmark(7, stored, "t", Some("1-bb"), true), Err(Unusable::OtherEpoch));
        assert_eq!(bookmark(7, stored, "t", None, false), Err(Unusable::OtherEpoch));
        assert_eq!(bookmark(7, stored, "u", Some("1-aa"), true), Err(Unusable::OtherTopic));
        assert_eq!(bookmark(7, "AgAAAYx", "t", None, false), Err(Unusable::Foreign));
    }

    #[test]
    fn a_topic_id_of_zeros_is_unknown_and_not_another_topic() {
        let [none, real] = ["AAAAAAAAAAAAAAAAAAAAAA", "3Hy1Yb7nTsqcXQ1f0c9mKw"];
        for (then, now) in [(none, real), (real, none)] {
            let stored = metadata(Bookmark::default(), then, None, Vec::new());
            assert_eq!(bookmark(7, &stored, now, None, false).map(|it| it.offset), Ok(7));
        }
    }

    #[test]
    fn only_a_source_can_be_moved_by_hand() {
        assert_eq!(bookmark(7, "", "t", Some("1-aa"), false).unwrap().offset, 7);
        assert_eq!(bookmark(7, "", "t", Some("1-aa"), true), Err(Unusable::SetByHand));
    }
}
