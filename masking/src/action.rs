//! What becomes of the text that a rule matched.

use std::ops::Range;

use regex_automata::PatternID;
use regex_automata::meta::Regex;

use crate::detect::is_address;
use crate::json::next_special;
use crate::view::{fold, plain_form};
use crate::{Cipher, Generalization, Tokenizer};

/// Hiding fewer characters than this leaves a value easy to guess, so all are hidden instead.
const FEWEST_HIDDEN: usize = 3;

#[derive(Clone)]
pub(crate) enum Effect {
    Replace(Template),
    Partial { keep_first: usize, keep_last: usize },
    Token(Box<Tokenizer>),
    Encrypt(Cipher),
    Generalize(Generalization),
    Remove,
}

impl Effect {
    /// The replacement, if it is the same for every match.
    pub fn fixed_text(&self) -> Option<&str> {
        match self {
            Effect::Replace(Template { pieces, .. }) => match pieces.as_slice() {
                [Piece::Text(text)] => Some(text),
                _ => None,
            },
            _ => None,
        }
    }
}

/// Which of `count` characters `partial` hides.
pub(crate) fn hidden_of(count: usize, keep_first: usize, keep_last: usize) -> Range<usize> {
    let too_few = count < keep_first.saturating_add(keep_last).saturating_add(FEWEST_HIDDEN);
    if too_few { 0..count } else { keep_first..count - keep_last }
}

/// The part of `text` that `partial` hides.
pub(crate) fn partial_range(text: &str, keep_first: usize, keep_last: usize, hides: Hides) -> Range<usize> {
    let starts = || text.char_indices().filter(|(_, c)| hides.character(*c)).map(|(at, _)| at);
    let hidden = hidden_of(starts().count(), keep_first, keep_last);
    let start_of = |index| starts().nth(index).unwrap_or(text.len());
    start_of(hidden.start)..start_of(hidden.end)
}

/// Which characters `partial` counts and hides. The others are separators.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Hides {
    /// In a value of a known kind, whose other characters say nothing.
    LettersAndDigits,
    /// Such as those of a password.
    SymbolsToo,
}

impl Hides {
    pub fn in_value(text: &str) -> Hides {
        let is_address = || text.contains(['@', '＠']) && is_address(fold(text).trim());
        if is_address() { Hides::LettersAndDigits } else { Hides::SymbolsToo }
    }

    #[inline]
    pub fn character(self, character: char) -> bool {
        let is_separator = |it: char| {
            it.is_whitespace()
                || matches!(
                    it,
                    '-' | '.'
                        | '/'
                        | '_'
                        | ':'
                        | ','
                        | '('
                        | ')'
                        | '+'
                        | '\''
                        | '"'
                        | '\\'
                        | '·'
                        | '，'
                        | '、'
                        | '。'
                )
        };
        let is_symbol =
            || plain_form(character).unwrap_or(Some(character)).is_some_and(|it| !is_separator(it));
        character.is_alphanumeric() || self == Hides::SymbolsToo && is_symbol()
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Piece {
    Text(String),
    Group(usize),
}

/// A replacement text, which after a regex may insert groups as Java's `Matcher` does.
#[derive(Clone, Debug)]
pub(crate) struct Template {
    pub pieces: Vec<Piece>,
    /// Its own text has nothing that JSON escapes.
    pub is_plain: bool,
}

impl Template {
    fn new(pieces: Vec<Piece>) -> Template {
        let is_plain = !pieces
            .iter()
            .any(|it| matches!(it, Piece::Text(text) if next_special(text.as_bytes(), 0) < text.len()));
        Template { pieces, is_plain }
    }

    pub fn literal(text: String) -> Template {
        Template::new(vec![Piece::Text(text)])
    }

    pub fn parse(mut text: &str, regex: &Regex) -> Result<Template, String> {
        let mut pieces = Vec::new();
        while let Some(at) = text.find(['$', '\\']) {
            pieces.push(Piece::Text(text[..at].to_owned()));
            let rest = &text[at + 1..];
            if text[at..].starts_with('$') {
                let (group, length) = group_reference(rest, regex)?;
                pieces.push(Piece::Group(group));
                text = &rest[length..];
            } else {
                let escaped = rest.chars().next().ok_or(r"it ends in `\`; write `\\`")?;
                pieces.push(Piece::Text(escaped.into()));
                text = &rest[escaped.len_utf8()..];
            }
        }
        pieces.push(Piece::Text(text.to_owned()));
        pieces.retain(|piece| !matches!(piece, Piece::Text(text) if text.is_empty()));
        Ok(Template::new(pieces))
    }

    pub fn groups(&self) -> impl Iterator<Item = usize> {
        self.pieces.iter().filter_map(|piece| match piece {
            Piece::Group(group) => Some(*group),
            Piece::Text(_) => None,
        })
    }
}

/// The group named at the start of `text`, which follows a `$`, and the length of its name.
fn group_reference(text: &str, regex: &Regex) -> Result<(usize, usize), String> {
    let groups = regex.captures_len();
    if let Some((name, _)) = text.strip_prefix('{').and_then(|rest| rest.split_once('}')) {
        let numbered = name.parse().ok().filter(|group| *group < groups);
        let group = numbered.or(regex.group_info().to_index(PatternID::ZERO, name));
        let group = group.ok_or(format!("the regex has no group `{name}`"))?;
        return Ok((group, name.len() + 2));
    }
    // Digits belong to the number for as long as it names a group.
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    (1..=digits)
        .map_while(|length| Some((text[..length].parse().ok()?, length)))
        .take_while(|(group, _)| *group < groups)
        .last()
        .ok_or_else(|| match digits {
            0 => r"`$` is followed by no group; write `\$` for a dollar sign".to_owned(),
            _ => format!("the regex has no group {}", &text[..1]),
        })
}
