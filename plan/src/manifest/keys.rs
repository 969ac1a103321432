//! kubectl reads YAML 1.1, in which some bare words are no text. As keys it gives them other names.

/// What kubectl makes of a key without quotes, if that is not the key itself.
pub(super) fn misread(key: &str) -> Option<&'static str> {
    let digits = key.trim_start_matches(['+', '-']).replace('_', "");
    let has_radix =
        |prefix, radix| digits.strip_prefix(prefix).is_some_and(|it| u64::from_str_radix(it, radix).is_ok());
    let is_number = key.trim_start_matches(['+', '-']).starts_with(|c: char| c.is_ascii_digit() || c == '.')
        && (digits.parse::<f64>().is_ok() || has_radix("0x", 16) || has_radix("0o", 8) || has_radix("0b", 2));
    match key {
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "True" | "TRUE" => Some("`true`"),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "False" | "FALSE" => Some("`false`"),
        "null" | "Null" | "NULL" | "~" => Some("null"),
        _ if key.parse::<i64>().is_ok_and(|it| it.to_string() == key) => None,
        _ => is_number.then_some("a number"),
    }
}
