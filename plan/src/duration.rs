//! Durations as manifests write them: `100ms`, `5s`, `1m`, `1h`, `90d`.

use std::time::Duration;

use crate::problem::{Problem, ensure};

pub(crate) const LONGEST: &str = "3650d";
const UNITS: [(&str, i64); 5] = [("ms", 1), ("s", 1_000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)];
/// Ten years. It keeps all arithmetic on times far from overflow.
const LONGEST_MILLIS: i64 = 3650 * 86_400_000;

pub fn millis(text: &str) -> Result<i64, String> {
    let (count, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let scale = UNITS.iter().find(|(name, _)| *name == unit && !count.is_empty());
    let Some((_, scale)) = scale else {
        return Err(format!(
            "`{text}` is not a duration; write a whole number and ms, s, m, h or d, as in `5s`"
        ));
    };
    let millis = count.parse::<i64>().ok().and_then(|count| count.checked_mul(*scale));
    millis.filter(|millis| *millis <= LONGEST_MILLIS).ok_or(format!("`{text}` is longer than 3650d"))
}

/// Reads the setting `field`, which must lie in `range`.
pub(crate) fn setting(field: &str, text: &str, range: [&str; 2]) -> Result<Duration, Problem> {
    let ([least, most], length) = (range, millis(text).map_err(|error| Problem::new(field, error))?);
    ensure(millis(least).is_ok_and(|least| length >= least), field, format!("must be at least {least}"))?;
    ensure(millis(most).is_ok_and(|most| length <= most), field, format!("must be at most {most}"))?;
    Ok(Duration::from_millis(length.unsigned_abs()))
}

/// As [`setting`], for a length of event time.
pub(crate) fn length(field: &str, text: &str, least: &str) -> Result<i64, Problem> {
    Ok(setting(field, text, [least, LONGEST])?.as_millis() as i64)
}

#[cfg(test)]
mod tests {
    use super::millis;

    #[test]
    fn reads_each_unit_and_nothing_else() {
        let read = ["100ms", "5s", "1m", "2h", "90d"].map(|text| millis(text).unwrap());
        assert_eq!(read, [100, 5_000, 60_000, 7_200_000, 7_776_000_000]);
        for text in ["", "5", "s", "-5s", "1.5s", "5 s", "1M", "3651d", "99999999999999999999s"] {
            assert!(millis(text).is_err(), "{text}");
        }
    }
}
