//! Recognises kinds of sensitive value by their shape and check digits.

mod card;
mod china;
mod digits;
mod email;

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detector {
    ChinaResidentId,
    ChinaMobile,
    PaymentCard,
    Email,
}

/// Reports the span of every value that `detectors` find. Spans may overlap, and are unordered.
pub(crate) fn find(detectors: &[Detector], text: &str, found: &mut impl FnMut(Range<usize>)) {
    if detectors.contains(&Detector::Email) {
        email::find(text, found);
    }
    digits::candidates(text, |number| {
        for detector in detectors {
            let span = match detector {
                Detector::ChinaResidentId => china::resident_id(number),
                Detector::ChinaMobile => china::mobile(number),
                Detector::PaymentCard => card::payment_card(number),
                Detector::Email => None,
            };
            if let Some(span) = span.filter(|span| !digits::is_part_of_something_else(text, span)) {
                found(span);
            }
        }
    });
}
