//! Payment card numbers: an issuer's prefix and length, and the Luhn check.

use super::Found;
use super::cue::{Cues, List, Names};
use super::digits::{Number, Spacing};
use super::words::Words;

static CUES: Cues = Cues {
    sure: Words::new("card cards pan cardno cardnum cardnumber creditcard debitcard bankcard cc ccn ccnum"),
    likely: Words::new(
        "karte kartennummer kreditkarte carte tarjeta cartao carta карта карты 卡 銀行卡 银行卡 信用卡",
    ),
    vague: Words::new("pan cc"),
};

pub(super) fn payment_card(number: &Number, names: Names, list: &List) -> Option<Found> {
    let Number { text, digits, span, spacing, .. } = number;
    if digits.len() < 12
        || !is_written_like_a_card(number)
        || !passes_luhn(digits)
        || number.starts_in_timestamp()
    {
        return None;
    }
    let is_cued = || CUES.point_to(text, list.head(text, span.start), names);
    if is_issued(number.value(0..4), digits.len()) {
        (!is_negative_id(number) || is_cued()).then(|| Found::new(span.clone(), *spacing != Spacing::Rare))
    } else {
        (digits.len() >= 15 && digits[0] != 0 && is_cued()).then(|| Found::Likely(span.clone()))
    }
}

/// A random 64-bit number, as in `blk_-6951234567890123452`. Cards of that length are nearly all UnionPay's.
fn is_negative_id(Number { text, digits, groups, span, .. }: &Number) -> bool {
    let is_negative = match text.as_bytes()[..span.start] {
        [.., before, b'-'] => b"_ =:[(,".contains(&before),
        [b'-'] => true,
        _ => false,
    };
    is_negative && matches!(groups, [17..=19]) && !digits.starts_with(&[6, 2])
}

/// Other text has rows of numbers, dates and waybills, of which one in ten passes the Luhn check.
fn is_written_like_a_card(number @ Number { text, digits, groups, span, spacing }: &Number) -> bool {
    match spacing {
        Spacing::Loose => return matches!(groups, [4, 4, 4, 4] | [4, 4, 4, 4, 3] | [4, 6, 5 | 4]),
        Spacing::Rare => {
            // Three more digits after another separator are a security code.
            let is_alike = || text.as_bytes()[span.start + 4] == text.as_bytes()[span.end - 4];
            return matches!(groups, [4, 4, 4, 4] | [4, 6, 5 | 4])
                || matches!(groups, [4, 4, 4, 4, 3]) && (is_alike() || digits.starts_with(&[6, 2]));
        }
        Spacing::Usual => {}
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
