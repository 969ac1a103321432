//! International bank account numbers (ISO 13616): a country, its length, and the MOD 97 check.

use std::ops::Range;

use super::digits::line_break;

/// Each country with its length, from the IBAN registry. These have only digits after the country.
const OF_DIGITS: &str = "AE23 AT20 BA20 BE16 BI27 CR22 CZ24 DE22 DJ27 DK18 EE20 EG29 ES24 FI18 FO18 GL18 HR21 \
    HU28 IL23 IS26 LT20 LY25 ME22 MN20 MR27 NO15 PL28 PT25 RS22 SD18 SE24 SI19 SK24 SO23 ST25 TL23 TN24 VA22 XK20 ";
const WITH_LETTERS: &str = "AD24 AL28 AZ28 BG22 BH22 BR29 BY28 CH21 CY28 DO28 FK18 FR27 GB22 GE22 GI23 GR27 GT28 \
    HN28 IE22 IQ23 IT27 JO30 KW30 KZ20 LB28 LC32 LI21 LU20 LV21 MC27 MD24 MK19 MT31 MU30 NI28 NL18 OM23 PK24 PS29 \
    QA29 RO24 RU33 SA24 SC31 SM27 SV28 TR26 UA29 VG24 YE30 ";

fn length_in(table: &str, country: &[u8]) -> Option<u8> {
    let entry = table.as_bytes().chunks(5).find(|entry| entry[..2].eq_ignore_ascii_case(country))?;
    Some((entry[2] - b'0') * 10 + entry[3] - b'0')
}

/// The number whose check digits are at `digits`.
pub(super) fn at(text: &str, digits: usize) -> Option<Range<usize>> {
    let bytes = text.as_bytes();
    let start = digits.checked_sub(2 + usize::from(bytes[..digits].ends_with(b" ")))?;
    let (before, country) = (&bytes[..start], &bytes[start..start + 2]);
    let starts_word = !before.last().is_some_and(u8::is_ascii_alphanumeric) || before.ends_with(b"IBAN");
    if !starts_word
        || !country.iter().all(u8::is_ascii_alphabetic)
        || !bytes.get(digits + 1)?.is_ascii_digit()
    {
        return None;
    }
    let of_digits = length_in(OF_DIGITS, country);
    let length = of_digits.or_else(|| length_in(WITH_LETTERS, country))?;
    // One letter case throughout keeps random tokens and ordinary words out.
    let fits = |byte: &&u8| {
        byte.is_ascii_digit()
            || of_digits.is_none()
                && byte.is_ascii_alphabetic()
                && byte.is_ascii_uppercase() == country[1].is_ascii_uppercase()
    };
    let (mut end, mut remainder) = (digits + 2, 0);
    for _ in 4..length {
        end += bytes[end..].iter().take(2).take_while(|byte| b" -+./_\t".contains(byte)).count();
        end += line_break(&bytes[end..]).unwrap_or_default();
        remainder = append(remainder, bytes.get(end).filter(fits)?);
        end += 1;
    }
    let checks = country.iter().chain(&bytes[digits..digits + 2]).fold(remainder, append) == 1;
    (checks && !bytes.get(end).is_some_and(u8::is_ascii_alphanumeric)).then_some(start..end)
}

fn append(remainder: u32, character: &u8) -> u32 {
    let value = char::from(*character).to_digit(36).unwrap_or_default();
    (remainder * if value < 10 { 10 } else { 100 } + value) % 97
}
