//! The JSONPath syntax of `fields`, `except` and `keepOnly`.

use crate::filter::Filter;
use crate::names::{is_flat, same_name, segments};

/// Each filter doubles a path that errs towards masking.
const MOST_FILTERS: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Selector {
    Name(String),
    Index(usize),
    Any,
    /// `[*]`, which is `Any` but was written for a list.
    Each,
    /// Stays on the object in hand, if that passes the filter.
    Test(Filter),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Step {
    pub selector: Selector,
    /// Written with `..`: the step may match at any depth.
    pub descendant: bool,
}

pub(crate) type Path = Vec<Step>;

/// The paths that together mean `path`. A filter tests each child of a value, as RFC 9535 has it.
/// Java's JsonPath tests an object itself, so a path that is not `exact` does both.
pub(crate) fn compile(path: &str, exact: bool) -> Result<Vec<Path>, String> {
    let steps = parse(path).map_err(|problem| format!("`{path}`: {problem}"))?;
    let is_test = |step: &Step| matches!(step.selector, Selector::Test(_));
    if steps.iter().filter(|step| is_test(step)).count() > MOST_FILTERS {
        return Err(format!("`{path}`: a path may have at most {MOST_FILTERS} filters"));
    } else if steps.windows(2).any(|pair| pair.iter().all(is_test)) {
        return Err(format!("`{path}`: join two filters in a row with `&&`"));
    }
    let nested = Some(nested(&steps)).filter(|nested| !exact && *nested != steps);
    Ok([Some(steps), nested]
        .into_iter()
        .flatten()
        .flat_map(|steps| with_tests_placed(steps, exact))
        .collect())
}

fn with_tests_placed(steps: Path, exact: bool) -> Vec<Path> {
    let mut paths = vec![Path::new()];
    for mut step in steps {
        if matches!(step.selector, Selector::Test(_)) {
            let on_itself = if exact { Vec::new() } else { paths.clone() };
            let to_child = Step { selector: Selector::Any, descendant: std::mem::take(&mut step.descendant) };
            paths.iter_mut().for_each(|path| path.push(to_child.clone()));
            paths.extend(on_itself);
        }
        paths.iter_mut().for_each(|path| path.push(step.clone()));
    }
    paths
}

/// `$['user.email']` as `$.user.email`.
fn nested(steps: &[Step]) -> Path {
    let split = |step: &Step| match &step.selector {
        Selector::Name(name) if is_flat(name) && segments(name).count() > 1 => {
            let part = |(index, part): (usize, &str)| Step {
                selector: part.parse().map_or(Selector::Name(part.to_owned()), Selector::Index),
                descendant: step.descendant && index == 0,
            };
            segments(name).enumerate().map(part).collect()
        }
        _ => vec![step.clone()],
    };
    steps.iter().flat_map(split).collect()
}

/// Which names a path is taken to match.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spelling {
    /// Those that it has, but for ASCII letter case. Stored digests rest on this.
    Written,
    Any,
}

/// Whether a path of `fields` may lead to a field, into it, or to a value that holds it.
pub fn may_reach_field(path: &str, field: &[String], spelling: Spelling) -> bool {
    let leads_there =
        |steps: &[Step], names: &mut dyn Iterator<Item = &str>, same: fn(&str, &str) -> bool| {
            let agrees = |(step, name): (&Step, &str)| match &step.selector {
                Selector::Name(own) => Some(same(own, name)).filter(|_| !step.descendant),
                _ => None,
            };
            steps.iter().zip(names).map_while(agrees).all(|agrees| agrees)
        };
    let steps = parse(path).unwrap_or_default();
    let mut flattened =
        field.iter().flat_map(|name| segments(name)).filter(|it| it.parse::<usize>().is_err());
    leads_there(&steps, &mut field.iter().map(String::as_str), str::eq_ignore_ascii_case)
        || spelling == Spelling::Any && leads_there(&nested(&steps), &mut flattened, same_name)
}

/// Whether a path of `fields` starts at the record's own field `name`, by that name or by a wildcard.
pub fn names_field(path: &str, name: &str) -> bool {
    nested(&parse(path).unwrap_or_default()).first().is_none_or(|step| match &step.selector {
        Selector::Name(own) => same_name(own, segments(name).next().unwrap_or(name)),
        _ => true,
    })
}

/// Whether a path of `except` or `keepOnly` is sure to cover all of a field.
pub fn covers_field(path: &str, field: &[String]) -> bool {
    let is_name =
        |(step, name): (&Step, &String)| !step.descendant && step.selector == Selector::Name(name.clone());
    parse(path).is_ok_and(|steps| steps.len() <= field.len() && steps.iter().zip(field).all(is_name))
}

/// The path step for a member, in the shortest form that [`parse`] reads back.
pub(crate) fn step_for(name: &str) -> String {
    let mut quoted = String::new();
    crate::json::quote(name, &mut quoted);
    if !name.is_empty() && name.chars().all(is_plain) { format!(".{name}") } else { format!("[{quoted}]") }
}

pub(crate) fn is_plain(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '-' | '$' | '@')
}

fn parse(path: &str) -> Result<Path, &'static str> {
    let mut rest = path.strip_prefix('$').ok_or("a path starts with `$`, as in `$.card.number`")?;
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let descendant = rest.starts_with("..");
        let dotted = rest.strip_prefix("..").or(rest.strip_prefix('.'));
        let selector;
        (selector, rest) = match (dotted, dotted.unwrap_or(rest).strip_prefix('[')) {
            (_, Some(inside)) => bracketed(inside)?,
            (Some(name), None) => bare(name)?,
            (None, None) => return Err("expected `.` or `[` before the next step"),
        };
        steps.push(Step { selector, descendant });
    }
    Ok(steps)
}

fn bare(text: &str) -> Result<(Selector, &str), &'static str> {
    let (name, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
    match name {
        "" => Err("a name is missing after `.`"),
        "*" => Ok((Selector::Any, rest)),
        _ if name.chars().all(is_plain) => Ok((Selector::Name(name.to_owned()), rest)),
        _ => Err("write a name with spaces or punctuation in brackets, as in `$['card no']`"),
    }
}

fn bracketed(text: &str) -> Result<(Selector, &str), &'static str> {
    let text = text.trim_start();
    let (selector, rest) = match text.chars().next() {
        Some('*') => (Selector::Each, &text[1..]),
        Some(quote @ ('\'' | '"')) => {
            quoted(&text[1..], quote).map(|(name, rest)| (Selector::Name(name), rest))?
        }
        Some('?') => Filter::parse(&text[1..]).map(|(filter, rest)| (Selector::Test(filter), rest))?,
        _ => {
            let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
            let index =
                digits.parse().map_err(|_| "brackets hold a quoted name, an index from 0 up, or `*`")?;
            (Selector::Index(index), rest)
        }
    };
    let rest = rest.trim_start().strip_prefix(']');
    let rest = rest.ok_or("expected `]`; write one path for each name or index")?;
    Ok((selector, rest))
}

pub(crate) fn quoted(text: &str, quote: char) -> Result<(String, &str), &'static str> {
    let mut escaped = false;
    for (at, character) in text.char_indices() {
        if character == quote && !escaped {
            let name = crate::json::unescape(&text[..at].replace("\\'", "'"));
            return Ok((name, &text[at + 1..]));
        }
        escaped = character == '\\' && !escaped;
    }
    Err("a quote is not closed")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_kind_of_step() {
        let steps = parse(r#"$.a['b\'c']..d[2].*..[*]["\u00e9"]"#).unwrap();
        let name = |name: &str| Selector::Name(name.into());
        let found: Vec<_> = steps.into_iter().map(|step| (step.selector, step.descendant)).collect();
        let expected = [
            (name("a"), false),
            (name("b'c"), false),
            (name("d"), true),
            (Selector::Index(2), false),
            (Selector::Any, false),
            (Selector::Each, true),
            (name("é"), false),
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn a_path_that_would_silently_match_nothing_is_refused() {
        for path in [
            "a.b",
            "$a",
            "$.",
            "$...a",
            "$.a b",
            "$.a,b",
            "$.a*",
            "$[-1]",
            "$[0:2]",
            "$['a','b']",
            "$['a",
            "$[?(@.a)]",
            "$[?(@.a > 1)]",
            "$[?(@.a.b == 1)]",
            "$[?(@.a == b)]",
            "$[?(@.a == 1]",
            "$[",
        ] {
            assert!(parse(path).is_err(), "{path}");
        }
    }
}
