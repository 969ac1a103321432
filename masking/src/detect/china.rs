//! Resident identity numbers (GB 11643) and mobile numbers of mainland China.

use super::Found;
use super::digits::{Number, Spacing, is_joined_to_more};

pub(super) fn resident_id(number: &Number) -> Option<Found> {
    let is_province = matches!(
        number.value(0..2),
        11..=15 | 21..=23 | 31..=37 | 41..=46 | 50..=54 | 61..=65 | 71 | 81..=83
    );
    let is_usual = number.spacing == Spacing::Usual;
    if !is_province || number.groups[0] < 3 || !is_usual && !matches!(number.groups, [6, 8, _] | [6, 4, 4, _])
    {
        return None;
    }
    let mut span = number.span.clone();
    let check = match number.digits.len() {
        // The first generation has a two-digit year and no check digit, so its grouping counts for more.
        15 if matches!(number.groups[0], 6 | 15) => {
            let born = is_date(1900 + number.value(6..8), number.value(8..10), number.value(10..12));
            return (born && is_usual && !number.starts_in_timestamp()).then_some(Found::Sure(span));
        }
        17 => {
            span.end += number.text[span.end..].starts_with(['X', 'x']).then_some(1)?;
            10
        }
        18 => u32::from(number.digits[17]),
        _ => return None,
    };
    // ISO 7064 MOD 11-2
    let sum = number.digits[..17].iter().fold(0, |sum, &digit| (sum + u32::from(digit)) * 2 % 11);
    let born = is_date(number.value(6..10), number.value(10..12), number.value(12..14));
    (born && (sum + check) % 11 == 1).then(|| Found::new(span, is_usual))
}

pub(crate) fn is_date(year: u32, month: u32, day: u32) -> bool {
    let leap = year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
    let days = match month {
        1 | 3 | 5 | 7 | 8 | 10 | 12 => 31,
        4 | 6 | 9 | 11 => 30,
        2 => 28 + u32::from(leap),
        _ => return false,
    };
    (1800..2100).contains(&year) && (1..=days).contains(&day)
}

/// Eleven digits from 13 to 19. A country code that touches them is left visible.
pub(super) fn mobile(number: &Number) -> Option<Found> {
    let (national, code) = match number.digits {
        [0, 0, 8, 6, national @ ..] => (national, 4),
        [8, 6, national @ ..] if !number.follows_a_code() => (national, 2),
        national => (national, 0),
    };
    let grouped =
        usize::from(number.groups[0]) >= code + 3 && number.groups[1..].iter().all(|&length| length >= 3);
    if !grouped || national.len() != 11 || !matches!(national, [1, 3..=9, ..]) || number.starts_in_timestamp()
    {
        return None;
    }
    let is_usual = number.spacing == Spacing::Usual;
    let is_apart = || !is_joined_to_more(number.text.as_bytes(), &number.span);
    (is_usual || number.groups[1..] == [4, 4] && is_apart())
        .then(|| Found::new(number.span.start + code..number.span.end, is_usual))
}
