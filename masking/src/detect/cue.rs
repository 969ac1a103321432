//! The words before a number, which say what it is where its shape cannot.

/// How far back a cue may be.
const REACH: usize = 48;
/// Words that may stand between a cue and its number.
const FILLERS: [&str; 18] = [
    "number", "numbers", "num", "no", "nr", "security", "is", "was", "s", "me", "us", "him", "her", "at",
    "on", "to", "my", "the",
];
const CHINESE_FILLERS: [char; 4] = ['号', '码', '是', '为'];

/// The words of `home_phone`, `homePhone` or `home phone`, last first.
pub(crate) fn words(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let whole = text.trim_end_matches(|c: char| !c.is_alphanumeric());
        let mut next = whole.chars().next_back()?;
        let mut characters = whole.char_indices().rev();
        let boundary = characters.find(|&(_, c)| {
            let after = std::mem::replace(&mut next, c);
            !c.is_alphanumeric()
                || c.is_ascii() != after.is_ascii()
                || c.is_lowercase() && after.is_uppercase()
        });
        let word;
        (text, word) = whole.split_at(boundary.map_or(0, |(at, c)| at + c.len_utf8()));
        Some(word)
    })
}

/// The name that says what a member holds: its own, or in `{"ssn": {"value": …}}` its parent's.
#[inline]
pub(crate) fn telling_name<'a>(parent: &'a str, name: &'a str) -> &'a str {
    if matches!(name, "value" | "number") { parent } else { name }
}

/// Whether one of `cues` leads up to `at`, in `text` or else in the `name` of its field.
pub(super) fn precedes(cues: &[&str], text: &str, at: usize, name: &str) -> bool {
    let [before, name] =
        [&text[..at], name].map(|it| &it[it.ceil_char_boundary(it.len().saturating_sub(REACH))..]);
    // `phone2` is a phone too.
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_filler = |word: &&str| FILLERS.iter().any(|filler| filler.eq_ignore_ascii_case(word));
    words(before).chain(words(name)).find(|word| !is_filler(word)).is_some_and(|word| {
        let chinese = word.trim_end_matches(CHINESE_FILLERS);
        cues.iter().any(|cue| word.eq_ignore_ascii_case(cue) || !cue.is_ascii() && chinese.ends_with(cue))
    })
}
