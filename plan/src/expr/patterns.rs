//! `LIKE` and regular expressions. The pattern is a literal, so that it is compiled once.

use culvert_masking::{Effort, MAX_RECORD_BYTES, Pattern};
use regex_automata::Input;
use regex_automata::meta::Regex;

use super::eval::{Args, Failure};
use super::functions::{Function, Gives, Outcome, scalar};
use super::{Flaw, Value};

const GROUP: Flaw = Flaw::IsNot("a group of the regex");

/// Each has its pattern as its second argument.
pub(super) static FUNCTIONS: &[Function] = &[
    scalar(&["regexp", "regexp_like"], 2..=2, |args| Ok(Value::Bool(regex(args).is_match(&*args.text(0)?))))
        .giving(Gives::Truth),
    scalar(&["regexp_extract"], 2..=3, extract),
    scalar(&["regexp_replace"], 3..=3, replace),
];

pub(super) fn takes_a_regex(function: &Function) -> bool {
    FUNCTIONS.iter().any(|other| other.names == function.names)
}

fn regex<'a>(args: &'a Args) -> &'a Regex {
    &pattern(args).regex
}

fn pattern<'a>(args: &'a Args) -> &'a Pattern {
    args.call.regex.as_ref().expect("it is compiled with the call")
}

fn extract<'a>(args: &Args<'a, '_>) -> Outcome<'a> {
    let group = usize::try_from(args.optional(2, Args::whole)?.unwrap_or(0)).ok();
    let group = group.filter(|group| *group < regex(args).captures_len()).ok_or(Failure(Some(2), GROUP))?;
    let (text, mut found) = (args.text(0)?, regex(args).create_captures());
    regex(args).captures(&*text, &mut found);
    Ok(found.get_group(group).map_or(Value::Null, |span| text[span].to_owned().into()))
}

/// In the replacement, `$1` is a group, and a backslash takes the next character as it is.
fn replace<'a>(args: &Args<'a, '_>) -> Outcome<'a> {
    let (text, replacement, mut pieces) = (args.text(0)?, args.text(2)?, Vec::new());
    let mut characters = replacement.chars();
    while let Some(character) = characters.next() {
        pieces.push(match character {
            '$' => {
                let group =
                    characters.next().and_then(|digit| digit.to_digit(10)).map(|digit| digit as usize);
                Ok(group
                    .filter(|group| *group < regex(args).captures_len())
                    .ok_or(Failure(Some(2), GROUP))?)
            }
            '\\' => Err(characters.next().unwrap_or(character)),
            _ => Err(character),
        });
    }
    let (mut replaced, mut copied) = (String::new(), 0);
    let (mut effort, mut stepping) = (Effort::default(), None);
    for found in regex(args).captures_iter(&*text) {
        if !effort.allows(pattern(args), &mut stepping, &Input::new(&*text).range(copied..)) {
            return Err(Failure(Some(0), Flaw::TooCostly));
        }
        let Some(whole) = found.get_match() else { continue };
        replaced.push_str(&text[std::mem::replace(&mut copied, whole.end())..whole.start()]);
        for piece in &pieces {
            match piece {
                Ok(group) => replaced.extend(found.get_group(*group).map(|span| &text[span])),
                Err(character) => replaced.push(*character),
            }
            if replaced.len() > MAX_RECORD_BYTES {
                return Err(Flaw::TooLong.into());
            }
        }
    }
    Ok((replaced + &text[copied..]).into())
}

/// The regex that a `LIKE` pattern stands for.
pub(super) fn of_like(pattern: &str, escape: Option<&str>, any_case: bool) -> Result<String, String> {
    let escape = escape.map(|it| it.parse::<char>().map_err(|_| "ESCAPE takes one character")).transpose()?;
    let (mut regex, mut characters) =
        (String::from(if any_case { "(?si)^" } else { "(?s)^" }), pattern.chars());
    let plain = |character: char| regex_syntax::escape(&character.to_string());
    while let Some(character) = characters.next() {
        regex += &match character {
            _ if Some(character) == escape => {
                plain(characters.next().ok_or("the pattern ends in its ESCAPE")?)
            }
            '%' => ".*".to_owned(),
            '_' => ".".to_owned(),
            _ => plain(character),
        };
    }
    Ok(regex + "$")
}
