//! Exact numbers for counts and sums.

use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};

const ONE: i128 = 10_i128.pow(Decimal::MOST_DECIMALS as u32);

/// A number whose sums are exact, whatever their order.
///
/// Inputs are bounded so that no count of records can overflow a total. An overflow would surface
/// only in the stateful stage, where there is no record left to refuse.
///
/// This is part of the stored formats of the shuffle log and of state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decimal {
    /// Rounded down.
    whole: i128,
    /// In units of `1 / ONE`, and never negative.
    fraction: i128,
    /// The most decimals that any input was written with.
    scale: u8,
}

impl Decimal {
    pub const MOST_DIGITS: i64 = 20;
    pub const MOST_DECIMALS: i64 = 36;

    pub const fn whole(value: i64) -> Decimal {
        Decimal { whole: value as i128, fraction: 0, scale: 0 }
    }

    /// Reads a valid JSON number, unless it is out of bounds.
    pub fn parse(number: &str) -> Option<Decimal> {
        if let Ok(value) = number.parse() {
            return Some(Decimal::whole(value));
        }
        let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
        let (before, after) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let scale = after.len() as i64 - i64::from(exponent.parse::<i32>().ok()?);
        let mut value = Decimal { scale: scale.clamp(0, Self::MOST_DECIMALS) as u8, ..Decimal::default() };
        let digits = before.trim_start_matches('-').bytes().chain(after.bytes()).rev();
        for (place, digit) in (-scale..).zip(digits).filter(|(_, digit)| *digit != b'0') {
            let (part, power) = match place {
                _ if !(-Self::MOST_DECIMALS..Self::MOST_DIGITS).contains(&place) => return None,
                0.. => (&mut value.whole, place),
                _ => (&mut value.fraction, place + Self::MOST_DECIMALS),
            };
            *part += i128::from(digit - b'0') * 10_i128.pow(power as u32);
        }
        Some(if before.starts_with('-') { value.negated() } else { value })
    }

    pub fn add(&mut self, other: &Decimal) {
        let fraction = self.fraction + other.fraction;
        let carry = fraction >= ONE;
        self.whole += other.whole + i128::from(carry);
        self.fraction = if carry { fraction - ONE } else { fraction };
        self.scale = self.scale.max(other.scale);
    }

    /// The same number without trailing zeros, so that equal numbers are written alike.
    pub fn shortest(mut self) -> Decimal {
        while self.scale > 0 && self.decimals() % 10 == 0 {
            self.scale -= 1;
        }
        self
    }

    pub fn as_whole(&self) -> Option<i64> {
        self.whole.try_into().ok().filter(|_| self.fraction == 0)
    }

    fn decimals(&self) -> i128 {
        self.fraction / 10_i128.pow(Self::MOST_DECIMALS as u32 - u32::from(self.scale))
    }

    fn negated(self) -> Decimal {
        match self.fraction {
            0 => Decimal { whole: -self.whole, ..self },
            fraction => Decimal { whole: -self.whole - 1, fraction: ONE - fraction, ..self },
        }
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.whole < 0 {
            f.write_char('-')?;
            return self.negated().fmt(f);
        }
        f.write_str(itoa::Buffer::new().format(self.whole))?;
        match usize::from(self.scale) {
            0 => Ok(()),
            width => write!(f, ".{:0width$}", self.decimals()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Decimal;

    fn sum(numbers: &[&str]) -> String {
        let mut total = Decimal::default();
        numbers.iter().for_each(|number| total.add(&Decimal::parse(number).unwrap()));
        total.to_string()
    }

    #[test]
    fn sums_are_exact_where_floats_and_64_bit_integers_are_not() {
        assert_eq!(sum(&["0.1", "0.2"]), "0.3");
        assert_eq!(sum(&["10.50", "0.5"]), "11.00");
        assert_eq!(sum(&["-0.25", "-1", "0.2"]), "-1.05");
        assert_eq!(sum(&["-0.5", "0.5"]), "0.0");
        assert_eq!(sum(&["1E2", "25e-1", "-0"]), "102.5");
        assert_eq!(sum(&["18446744073709551615", "18446744073709551615"]), "36893488147419103230");
        assert_eq!(sum(&["99999999999999999999", "1e-36"]), format!("99999999999999999999.{:036}", 1));
    }

    #[test]
    fn a_number_out_of_bounds_is_refused_and_never_rounded() {
        for number in ["1e20", "100000000000000000000", "1e-37", "1e99999999999", "-1.5e400"] {
            assert_eq!(Decimal::parse(number), None, "{number}");
        }
    }

    #[test]
    fn equal_numbers_have_one_shortest_form() {
        let shortest = |number| Decimal::parse(number).unwrap().shortest().to_string();
        assert_eq!(["1.0", "1", "10e-1", "-1.50", "-0.0"].map(shortest), ["1", "1", "1", "-1.5", "0"]);
    }
}
