//! `generalize`: a value becomes the wider class that it belongs to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::detect::is_date;
use crate::json::is_number;
use crate::view::fold;

/// Past this, an `f64` no longer holds every whole number.
const LARGEST_EXACT: f64 = (1_u64 << 53) as f64;
const MONTHS: &str = "january february march april may june july august september october november december";

#[derive(Clone, Copy, Debug)]
pub enum Generalization {
    Year,
    Month,
    /// The size must be above zero.
    Bucket(i64),
    /// The prefixes must be shorter than an address.
    Network {
        ipv4: u32,
        ipv6: u32,
    },
}

impl Generalization {
    /// `None` if `value` is not of the kind that this widens.
    pub(crate) fn apply(self, value: &str) -> Option<String> {
        let value = fold(value);
        let value = value.trim();
        match self {
            Generalization::Year => {
                let year = year_and_month(value).map(|(year, _)| year).or_else(|| year_last(value))?;
                Some(year.to_string())
            }
            Generalization::Month => year_and_month(value).map(|(year, month)| format!("{year}-{month:02}")),
            Generalization::Bucket(size) => {
                let fractional = || {
                    let number = value.parse::<f64>().ok().filter(|_| is_number(value))?;
                    (number.abs() < LARGEST_EXACT).then_some(number.floor() as i64)
                };
                let whole = i128::from(value.parse::<i64>().ok().or_else(fractional)?);
                Some((whole - whole.rem_euclid(size.into())).to_string())
            }
            Generalization::Network { ipv4, ipv6 } => Some(match address(value)?.to_canonical() {
                IpAddr::V4(it) => {
                    format!("{}/{ipv4}", Ipv4Addr::from(it.to_bits() & !(u32::MAX >> ipv4)))
                }
                IpAddr::V6(it) => {
                    format!("{}/{ipv6}", Ipv6Addr::from(it.to_bits() & !(u128::MAX >> ipv6)))
                }
            }),
        }
    }
}

/// It may have a port, a zone or brackets, or a host's name before it as Java writes one.
fn address(value: &str) -> Option<IpAddr> {
    let bare = |value: &str| {
        let with_port = value.parse::<SocketAddr>().ok().map(|it| it.ip());
        with_port.or_else(|| value.trim_matches(['[', ']']).split('%').next()?.parse().ok())
    };
    bare(value).or_else(|| value.split_once('/').and_then(|(host, rest)| bare(rest).or(bare(host))))
}

/// A date such as `21 Jul 1985`, `July 21st, 1985` or `Sun Jul 21 10:00:00 UTC 1985`.
fn with_month_name(value: &str) -> Option<(u32, u32)> {
    let words = || value.split(|c: char| !c.is_alphanumeric()).take(12);
    let month = words().filter(|word| word.len() >= 3).find_map(|word| {
        let word = word.to_ascii_lowercase();
        MONTHS.split(' ').position(|month| month.starts_with(&word))
    })?;
    let number = |lengths: std::ops::Range<usize>| {
        let mut numbers = words().map(|word| word.trim_end_matches(['s', 't', 'n', 'd', 'r', 'h']));
        numbers.find(|it| lengths.contains(&it.len()) && !it.starts_with("00") && it.parse::<u32>().is_ok())
    };
    let year = words().filter(|word| word.len() == 4).find(|year| date(year, "1", "1").is_some())?;
    date(year, &(month + 1).to_string(), number(1..3).unwrap_or("1"))
}

/// The three numbers of the date that `value` starts with. A time may follow it.
fn parts(value: &str) -> Option<[&str; 3]> {
    let date = value.split([' ', 'T', '日']).next()?;
    let parts: Vec<_> = match date.len() == 8 && date.bytes().all(|byte| byte.is_ascii_digit()) {
        true => vec![&date[..4], &date[4..6], &date[6..]],
        false => date.splitn(4, ['-', '/', '.', '年', '月']).collect(),
    };
    parts.try_into().ok()
}

fn date(year: &str, month: &str, day: &str) -> Option<(u32, u32)> {
    let (year, month) = (year.parse().ok()?, month.parse().ok()?);
    is_date(year, month, day.parse().ok()?).then_some((year, month))
}

fn year_and_month(value: &str) -> Option<(u32, u32)> {
    parts(value).and_then(|[year, month, day]| date(year, month, day)).or_else(|| with_month_name(value))
}

/// Which of the other two is the month depends on the country.
fn year_last(value: &str) -> Option<u32> {
    let [first, second, year] = parts(value)?;
    date(year, first, second).or_else(|| date(year, second, first)).map(|(year, _)| year)
}
