//! Payment card numbers: an issuer's prefix and length, and the Luhn check.

use std::ops::Range;

use super::digits::Number;

pub(super) fn payment_card(number: &Number) -> Option<Range<usize>> {
    let found = is_written_like_a_card(number)
        && is_issued(number.value(0..4), number.digits.len())
        && passes_luhn(number.digits);
    found.then(|| number.span.clone())
}

/// Other text has rows of numbers, dates and waybills, of which one in ten passes the Luhn check.
fn is_written_like_a_card(number @ Number { text, digits, groups, span, loose }: &Number) -> bool {
    if *loose {
        return matches!(groups, [4, 4, 4, 4] | [4, 4, 4, 4, 3] | [4, 6, 5]);
    }
    let leading = &groups[..groups.len() - 1];
    let as_printed = leading.iter().all(|length| length % 4 == 0)
        || matches!(groups, [4, 6, _] | [6, 6, 4] | [6, 10..=13]);
    let dashed = leading.iter().all(|length| *length >= 4) && !text[span.clone()].contains(' ');
    let is_code = digits.len() < 15 && number.follows_a_code();
    (as_printed || dashed || text.trim().len() == span.len()) && !is_code
}

fn is_issued(prefix: u32, length: usize) -> bool {
    match prefix {
        // Visa
        4000..=4999 => matches!(length, 13 | 16 | 19),
        // Mastercard; Uzcard, Napas, Troy and Humo
        5100..=5599 | 2221..=2720 | 8600 | 9704 | 9792 | 9860 => length == 16,
        // American Express, and JCB's retired ranges
        3400..=3499 | 3700..=3799 | 1800 | 2131 => length == 15,
        // Diners Club
        3000..=3059 | 3095 | 3600..=3699 | 3800..=3999 => length >= 14,
        // JCB, Mir, and UnionPay and RuPay outside the 6 range
        3500..=3599 | 2200..=2205 | 8100..=8299 | 9558 | 9559 => length >= 16,
        // Maestro, which shares its ranges with UnionPay, Discover and others
        5000..=5099 | 5600..=6999 | 604 => length >= 12,
        _ => false,
    }
}

fn passes_luhn(digits: &[u8]) -> bool {
    const DOUBLED: [u32; 10] = [0, 2, 4, 6, 8, 1, 3, 5, 7, 9];
    let weighted = digits.iter().rev().enumerate().map(|(place, &digit)| match place % 2 {
        0 => u32::from(digit),
        _ => DOUBLED[usize::from(digit)],
    });
    weighted.sum::<u32>() % 10 == 0
}
