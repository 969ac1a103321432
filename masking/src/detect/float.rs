//! A whole number that has been through a float, and is written as `1.3812345678E10`.

use super::digits::run;

/// Its last digits may be zeros, which are not written. With more missing it is a round or rounded number.
const MOST_ZEROS: usize = 4;

/// The length of such a number at the start of `text`, and its digits.
pub(super) fn whole_number(text: &str) -> Option<(usize, String)> {
    let bytes = text.as_bytes();
    let fraction = matches!(bytes, [b'1'..=b'9', b'.', ..]).then(|| run(bytes, 2))?;
    let exponent = text[2 + fraction..].strip_prefix(['e', 'E'])?;
    let exponent = exponent.strip_prefix('+').unwrap_or(exponent);
    let (written, rest) = exponent.split_at(run(exponent.as_bytes(), 0));
    let places = written.parse().ok().filter(|places| (6..=18).contains(places))?;
    let fraction = text[2..2 + fraction].trim_end_matches('0');
    (fraction.len()..=fraction.len() + MOST_ZEROS)
        .contains(&places)
        .then(|| (text.len() - rest.len(), format!("{}{fraction:0<places$}", &text[..1])))
}
