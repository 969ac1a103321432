//! `recordKey: Mask`: rules for a record's key, in the key's own format.

use culvert_masking::{Format, Rejection};
use culvert_plan::Part;

use super::Batch;
use super::mask::Mask;
use crate::invalid::Stopped;
use crate::services::Codecs;

/// The answer to a record whose masked form its schema cannot hold. If no record's could be held, as `refusal` says,
/// the rules are at fault: to set records aside would then empty the topic.
pub fn misfit(own: Rejection, refusal: impl FnOnce() -> Option<Rejection>) -> Stopped {
    match matches!(own, Rejection::CannotHold { .. }).then(refusal).flatten() {
        Some(refusal) => Stopped::waits(super::UNFIT, super::unfit(&refusal)),
        None => own.into(),
    }
}

pub(super) fn mask_key(
    mask: &mut Mask,
    format: &Format,
    key: &[u8],
    codecs: &mut Codecs,
) -> Result<Vec<u8>, Stopped> {
    let (mut text, mut masked) = (String::new(), Batch::default());
    let Format::Typed(kind) = *format else {
        mask.run(format, [&*format.decode(key)?].into_iter(), &mut masked)?;
        return Ok(masked.text.into_bytes());
    };
    let (codec, frame) = codecs.of(Part::Key, kind, key)?;
    let codec = codec.for_record(&key[frame..], |it| mask.try_on(format, it))?;
    codec.decode(&key[frame..], true, &mut text)?;
    mask.run(format, [text.as_str()].into_iter(), &mut masked)?;
    let mut bytes = key[..frame].to_vec();
    codec
        .encode(&masked.text, &mut bytes)
        .map_err(|own| misfit(own, || codec.refusal(|it| mask.try_on(format, it))))?;
    Ok(bytes)
}
