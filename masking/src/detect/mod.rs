//! Recognises kinds of sensitive value by their shape and check digits.

mod card;
mod census;
mod china;
mod cue;
mod digits;
mod email;
mod folding;
mod iban;
mod ip;
mod phone;
mod ssn;

use std::ops::Range;

use census::Census;
pub(crate) use china::is_date;
pub(crate) use cue::{telling_name, words};
pub(crate) use folding::{Folded, fold, is_spaced_letter, reading};

/// Of two that find the same span, the earlier one names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detector {
    ChinaResidentId,
    ChinaMobile,
    PaymentCard,
    Iban,
    Email,
    UsSsn,
    IpAddress,
    Phone,
}

use Detector::*;

impl Detector {
    pub const ALL: [Detector; 8] =
        [ChinaResidentId, ChinaMobile, PaymentCard, Iban, Email, UsSsn, IpAddress, Phone];

    /// The one spelling of a value that this detector has found. Tokens are made of it, so it
    /// must never change.
    pub(crate) fn normal_form(self, value: &str) -> String {
        let value = fold(value);
        match self {
            Email => value.to_lowercase(),
            IpAddress => ip::normal_form(&value),
            _ => value
                .replace("(0)", "")
                .to_ascii_uppercase()
                .replace(|c: char| !c.is_ascii_alphanumeric() && c != '+', ""),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Detectors(u8);

impl Detectors {
    pub const ALL: Detectors = Detectors(u8::MAX);

    pub fn of(list: &[Detector]) -> Detectors {
        Detectors(list.iter().fold(0, |set, &detector| set | 1 << detector as u8))
    }

    pub fn and(self, others: Detectors) -> Detectors {
        Detectors(self.0 | others.0)
    }

    pub fn has(self, detector: Detector) -> bool {
        self.0 & 1 << detector as u8 != 0
    }
}

/// Reports the span of every value that `detectors` find in `text`, which is the value of a field
/// called `name`. Spans may overlap, and are unordered.
pub(crate) fn find(
    detectors: Detectors,
    text: &str,
    name: &str,
    found: &mut impl FnMut(Detector, Range<usize>),
) {
    let census = Census::of(text);
    match census.may_fold.then(|| Folded::new(text)).flatten() {
        None => find_in_folded(detectors, text, census, name, found),
        Some(folded) => {
            let census = Census::of(&folded.text);
            find_in_folded(detectors, &folded.text, census, name, &mut |by, span| {
                found(by, folded.original(span))
            });
        }
    }
}

pub(crate) fn finds_any(text: &str) -> bool {
    let mut any = false;
    find(Detectors::ALL, text, "", &mut |_, _| any = true);
    any
}

fn find_in_folded(
    detectors: Detectors,
    text: &str,
    Census { digits: digit_count, may_have_email, .. }: Census,
    name: &str,
    found: &mut dyn FnMut(Detector, Range<usize>),
) {
    if detectors.has(Email) && may_have_email {
        email::find(text, &mut |span| found(Email, span));
    }
    if detectors.has(IpAddress) && digit_count > 0 {
        ip::find_v6(text, &mut |span| found(IpAddress, span));
    }
    // Most text has too few digits to look any closer.
    let may_have = |detector, fewest_digits| digit_count >= fewest_digits && detectors.has(detector);
    let long =
        [ChinaResidentId, ChinaMobile, PaymentCard, Phone].map(|it| may_have(it, digits::FEWEST_DIGITS));
    let short = [(Iban, 4), (UsSsn, 9), (IpAddress, 4), (Phone, 7)].map(|(it, fewest)| may_have(it, fewest));
    if long == [false; 4] && short == [false; 4] {
        return;
    }
    for start in digits::starts(text.as_bytes()) {
        let mut report = |detector, span: Option<Range<usize>>| {
            // An address has points of its own, and an ID's checks outweigh one beside it.
            let is_own = |span: &Range<usize>| {
                detector == IpAddress
                    || !digits::is_in_identifier(text, span)
                        && (detector == ChinaResidentId && span.len() >= 18
                            || !digits::is_in_decimal(text.as_bytes(), span))
            };
            span.filter(is_own).into_iter().for_each(|span| found(detector, span));
        };
        if long != [false; 4] {
            digits::candidates(text, start, |number| {
                report(ChinaResidentId, long[0].then(|| china::resident_id(number)).flatten());
                report(ChinaMobile, long[1].then(|| china::mobile(number)).flatten());
                report(PaymentCard, long[2].then(|| card::payment_card(number)).flatten());
                report(Phone, long[3].then(|| china::mobile(number)).flatten());
            });
        }
        report(Iban, short[0].then(|| iban::at(text, start)).flatten());
        report(UsSsn, short[1].then(|| ssn::at(text, start, name)).flatten());
        report(IpAddress, short[2].then(|| ip::v4_at(text, start, name)).flatten());
        report(Phone, short[3].then(|| phone::at(text, start, name)).flatten());
    }
}
