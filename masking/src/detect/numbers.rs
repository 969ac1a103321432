//! Runs the detectors of numbers over each run of digits in a text.

use std::ops::Range;

use super::Detector::{self, *};
use super::cue::{List, Names};
use super::{Detectors, Found, card, china, digits, float, iban, ip, phone, ssn};
use crate::view::Claims;

/// How much of the text before a float is kept for its cue.
const CUE_BYTES: usize = 48;

#[inline]
pub(super) fn find(
    detectors: Detectors,
    text: &str,
    digit_count: usize,
    names: Names,
    found: &mut dyn FnMut(Detector, Range<usize>),
) {
    let mut likely = Vec::new();
    scan(detectors, text, digit_count, names, &mut |by, it| match it {
        Found::Sure(span) => found(by, span),
        Found::Likely(span) => likely.push((by, span)),
    });
    if likely.is_empty() {
        return;
    }
    let mut sure = Claims::default();
    scan(detectors, text, digit_count, names, &mut |_, it| {
        if let Found::Sure(span) = it {
            sure.add(span);
        }
    });
    sure.settle();
    // One that starts a likely value may be a piece of it, as twelve digits before a line break are.
    likely.retain(|(_, span)| sure.overlapping(span).all(|it| span.start <= it.start && it.end < span.end));
    likely.into_iter().for_each(|(by, span)| found(by, span));
}

fn scan(
    detectors: Detectors,
    text: &str,
    digit_count: usize,
    names: Names,
    found: &mut dyn FnMut(Detector, Found),
) {
    // Most text has too few digits to look any closer.
    let may_have = |detector, fewest_digits| digit_count >= fewest_digits && detectors.has(detector);
    let long =
        [ChinaResidentId, ChinaMobile, PaymentCard, Phone].map(|it| may_have(it, digits::FEWEST_DIGITS - 2));
    let short = [(Iban, 4), (UsSsn, 7), (IpAddress, 4), (Phone, 7)].map(|(it, fewest)| may_have(it, fewest));
    if long == [false; 4] && short == [false; 4] {
        return;
    }
    let [mut cards, mut ssns, mut phones] = [(); 3].map(|()| List::default());
    for start in digits::starts(text.as_bytes()) {
        let mut report = |detector, it: Option<Found>| {
            let it = it.and_then(|it| weigh(detector, text, it))?;
            found(detector, it.clone());
            Some(it.into_span())
        };
        if long != [false; 4] {
            let mut card = None;
            digits::candidates(text, start, |number| {
                report(ChinaResidentId, long[0].then(|| china::resident_id(number)).flatten());
                report(ChinaMobile, long[1].then(|| china::mobile(number)).flatten());
                report(Phone, long[3].then(|| china::mobile(number)).flatten());
                card =
                    report(PaymentCard, long[2].then(|| card::payment_card(number, names, &cards)).flatten())
                        .or(card.take());
            });
            card.inspect(|span| cards.add(text, span));
        }
        if short != [false; 4] {
            report(Iban, short[0].then(|| iban::at(text, start).map(Found::Sure)).flatten());
            report(IpAddress, short[2].then(|| ip::v4_at(text, start, names.own)).flatten());
            report(UsSsn, short[1].then(|| ssn::at(text, start, names, &ssns)).flatten())
                .inspect(|span| ssns.add(text, span));
            report(Phone, short[3].then(|| phone::at(text, start, names, &phones)).flatten())
                .inspect(|span| phones.add(text, span));
        }
        if let Some((length, number)) = float::whole_number(&text[start..]) {
            let before = &text[text.ceil_char_boundary(start.saturating_sub(CUE_BYTES))..start];
            let cue = before.rsplit(|c: char| c.is_ascii_digit()).next().unwrap_or_default();
            let mut in_float = |by, _| found(by, Found::Likely(start..start + length));
            scan(detectors, &format!("{cue}{number}"), number.len(), names, &mut in_float);
        }
    }
}

/// What is left of a find, given what it stands in.
fn weigh(detector: Detector, text: &str, found: Found) -> Option<Found> {
    let span = found.clone().into_span();
    // An address has points of its own, and an ID's checks outweigh one beside it.
    if detector == IpAddress {
        Some(found)
    } else if digits::is_in_identifier(text, &span) {
        None
    } else if detector == ChinaResidentId && span.len() >= 18
        || !digits::is_in_decimal(text.as_bytes(), &span)
    {
        Some(found)
    } else {
        digits::has_points_of_prose(text, &span).then_some(Found::Likely(span))
    }
}
