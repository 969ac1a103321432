//! Shows how a rule test failed.

use culvert_plan::rules::Outcome;
use unicode_width::UnicodeWidthStr;

/// How many characters are shown on each side of the first difference.
const CONTEXT: usize = 50;

/// Line breaks and the like are shown, and never obeyed.
pub(super) fn printable(text: &str) -> String {
    text.chars()
        .map(|it| if it.is_control() { it.escape_default().to_string() } else { it.to_string() })
        .collect()
}

/// `expected` is `None` for a record that should be refused.
pub(super) fn explain(expected: Option<&str>, actual: &Outcome) -> String {
    let same = match (expected, actual) {
        (Some(expected), Ok(actual)) => {
            Some(expected.chars().zip(actual.chars()).take_while(|(a, b)| a == b).count())
        }
        _ => None,
    };
    let skipped = same.unwrap_or(0).saturating_sub(CONTEXT);
    let excerpt = |text: &str, end: usize| {
        let shown: String = text.chars().take(end).skip(skipped).collect();
        format!("{}{}", if skipped > 0 { "..." } else { "" }, printable(&shown))
    };
    let end = skipped + 2 * CONTEXT;
    let show = |text: &str| excerpt(text, end) + if text.chars().count() > end { "..." } else { "" };
    let caret = same
        .zip(expected)
        .map(|(same, text)| format!("\n            {}^", " ".repeat(excerpt(text, same).width())));
    format!(
        "  expected: {}\n  actual:   {}{}",
        expected.map_or("(invalid)".to_owned(), show),
        actual.as_ref().map_or_else(|why| format!("(invalid: {why})"), |text| show(text)),
        caret.unwrap_or_default()
    )
}
