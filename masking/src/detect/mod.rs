//! Recognises kinds of sensitive value by their shape and check digits.

mod card;
mod china;
mod cue;
mod digits;
mod email;
mod float;
mod iban;
mod ip;
mod numbers;
mod phone;
mod ssn;
mod words;

use std::ops::Range;

pub(crate) use china::is_date;
pub(crate) use cue::{Names, words};
pub(crate) use email::is_address;

use crate::view::{Census, Prefer, View, fold};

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
        let plain = fold(value);
        match (self, float::whole_number(&plain)) {
            (Email, _) => email::normal_form(value),
            (IpAddress, _) => ip::normal_form(&plain),
            (_, Some((length, number))) if length == plain.len() => number,
            _ => plain
                .replace("(0)", "")
                .to_ascii_uppercase()
                .replace(|c: char| !c.is_ascii_alphanumeric() && c != '+', ""),
        }
    }
}

#[derive(Clone)]
enum Found {
    Sure(Range<usize>),
    /// It is written in a rare way, or its cue is far off. It gives way to a sure value, whose token it would change.
    Likely(Range<usize>),
}

impl Found {
    fn new(span: Range<usize>, is_sure: bool) -> Found {
        if is_sure { Found::Sure(span) } else { Found::Likely(span) }
    }

    fn into_span(self) -> Range<usize> {
        let (Found::Sure(span) | Found::Likely(span)) = self;
        span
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

/// Reports the span of every value that `detectors` find. Spans may overlap, and are unordered.
#[inline]
pub(crate) fn find(
    detectors: Detectors,
    view: &View,
    names: Names,
    found: &mut impl FnMut(Detector, Range<usize>),
) {
    if view.is_plain() {
        return find_in_layer(detectors, view.text, view.census, names, found);
    }
    view.search(Prefer::Decoded, |layer| {
        find_in_layer(detectors, layer.text, Census::of(layer.text), names, &mut |by, span| {
            layer.claim(span).into_iter().for_each(|span| found(by, span));
        });
    });
}

/// A text that cannot be looked through may have any.
pub(crate) fn finds_any(text: &str) -> bool {
    let Ok(view) = View::new(text, usize::MAX) else { return true };
    let mut any = false;
    find(Detectors::ALL, &view, Names::default(), &mut |_, _| any = true);
    any
}

fn find_in_layer(
    detectors: Detectors,
    text: &str,
    census: Census,
    names: Names,
    found: &mut dyn FnMut(Detector, Range<usize>),
) {
    if detectors.has(Email) && census.may_have_email() {
        email::find(text, &mut |span| found(Email, span));
    }
    if detectors.has(IpAddress) && census.digits > 0 {
        ip::find_v6(text, &mut |span| found(IpAddress, span));
    }
    if census.digits >= 4 {
        numbers::find(detectors, text, census.digits, names, found);
    }
}
