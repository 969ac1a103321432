//! Hex dumps, with nothing or with one kind of separator between their bytes.

use super::blobs::{Blob, is_of_text, text_of};
use crate::json::leading_digits;

const FEWEST_BYTES: usize = 6;
/// A shorter run of decimal digits is a number.
const FEWEST_BYTES_OF_DIGITS: usize = 10;

pub(super) fn find(text: &str, found: &mut impl FnMut(Blob)) {
    let (bytes, mut at) = (text.as_bytes(), 0);
    let byte_at = |at: usize| {
        let [high, low] = bytes.get(at..)?.first_chunk()?.map(|digit| char::from(digit).to_digit(16));
        Some((high? << 4 | low?) as u8)
    };
    while let Some(skipped) = bytes[at..].iter().position(u8::is_ascii_digit) {
        let digit = at + skipped;
        let start = digit - bytes[at..digit].iter().rev().take_while(|it| it.is_ascii_hexdigit()).count();
        let run = bytes[start..].iter().take_while(|it| it.is_ascii_hexdigit()).count();
        at = start + run;
        let is_number = run < 2 * FEWEST_BYTES_OF_DIGITS && leading_digits(&bytes[start..]) == run;
        if run != 2 && (run < 2 * FEWEST_BYTES || is_number) {
            continue;
        }
        let separator = bytes.get(at).filter(|it| run == 2 && b" :-".contains(it));
        let step = if separator.is_some() { 3 } else { 2 };
        let is_pair = |pair: usize| match separator {
            Some(_) => {
                (pair == start || bytes.get(pair - 1) == separator)
                    && !bytes.get(pair + 2).is_some_and(u8::is_ascii_alphanumeric)
            }
            None => true,
        };
        let pairs = (start..).step_by(step).map_while(|pair| byte_at(pair).filter(|_| is_pair(pair)));
        let count = pairs.clone().take_while(|byte| is_of_text(*byte)).count();
        if count < FEWEST_BYTES || bytes[..start].ends_with(b"%") {
            continue;
        }
        // What follows the text in one run, such as a checksum or half a byte, goes with it.
        at = at.max(start + (count - 1) * step + 2);
        if (count >= FEWEST_BYTES_OF_DIGITS || bytes[start..at].iter().any(u8::is_ascii_alphabetic))
            && let Some(text) = text_of(pairs.take(count).collect())
        {
            found(Blob { span: start..at, text, base64: None });
        }
    }
}
