//! A path's filter, such as `[?(@.type == 'ssn')]`: a test of an object by its own members.

use std::borrow::Cow;

use crate::json::is_number;
use crate::names::{equal_but_for_case, same_name};
use crate::path::{is_plain, quoted};

const SYNTAX: &str =
    "a filter compares members with `==` or `!=`, as in `[?(@.type == 'ssn' || @.level == 3)]`";

/// A member of the object under test: its name, and its value as text.
pub(crate) type Sibling<'a> = (Cow<'a, str>, Cow<'a, str>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Comparison {
    name: String,
    equal: bool,
    literal: String,
}

/// Alternatives, each of which needs all of its comparisons.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Filter(Vec<Vec<Comparison>>);

impl Filter {
    /// Reads what follows the `?`, up to the closing bracket.
    pub fn parse(text: &str) -> Result<(Filter, &str), &'static str> {
        let enclosed = text.trim_start().strip_prefix('(');
        let (mut alternatives, mut all, mut rest) = (Vec::new(), Vec::new(), enclosed.unwrap_or(text));
        loop {
            let (next, after) = Comparison::parse(rest).ok_or(SYNTAX)?;
            all.push(next);
            let (operator, after_operator) = after.split_at_checked(2).unwrap_or_default();
            rest = after_operator;
            if operator != "&&" {
                alternatives.push(std::mem::take(&mut all));
            }
            if !matches!(operator, "&&" | "||") {
                let after = if enclosed.is_some() { after.strip_prefix(')').ok_or(SYNTAX)? } else { after };
                return Ok((Filter(alternatives), after));
            }
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flatten().map(|comparison| comparison.name.as_str())
    }

    /// Where letter case, a number's spelling or a duplicate key leave it open, a filter that must
    /// be `exact` fails, and any other holds.
    pub fn holds(&self, exact: bool, siblings: &[Sibling]) -> bool {
        let holds = |it: &Comparison| match it.equal == exact {
            true => it.surely_equal(siblings) == it.equal,
            false => it.perhaps_equal(siblings) == it.equal,
        };
        self.0.iter().any(|all| all.iter().all(holds))
    }
}

impl Comparison {
    fn parse(text: &str) -> Option<(Comparison, &str)> {
        let text = text.trim_start().strip_prefix('@')?;
        let (name, rest) = match text.strip_prefix('.') {
            Some(text) => word(text, is_plain)?,
            None => string(text.strip_prefix('[')?)
                .and_then(|(name, rest)| Some((name, rest.strip_prefix(']')?)))?,
        };
        let (operator, rest) =
            rest.trim_start().split_at_checked(2).filter(|(it, _)| matches!(*it, "==" | "!="))?;
        let bare = || {
            let found =
                word(rest.trim_start(), |c| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '+'));
            found.filter(|(word, _)| is_number(word) || matches!(word.as_str(), "true" | "false" | "null"))
        };
        let (literal, rest) = string(rest.trim_start()).or_else(bare)?;
        Some((Comparison { name, equal: operator == "==", literal }, rest.trim_start()))
    }

    fn values<'a>(&'a self, siblings: &'a [Sibling]) -> impl Iterator<Item = &'a str> {
        siblings.iter().filter(|(name, _)| same_name(name, &self.name)).map(|(_, value)| &**value)
    }

    fn surely_equal(&self, siblings: &[Sibling]) -> bool {
        siblings.iter().any(|(name, _)| *name == self.name)
            && self.values(siblings).all(|value| value == self.literal)
    }

    fn perhaps_equal(&self, siblings: &[Sibling]) -> bool {
        let number = self.literal.parse::<f64>().ok();
        self.values(siblings).map(str::trim).any(|value| {
            equal_but_for_case(value, self.literal.trim()) || number.is_some() && value.parse().ok() == number
        })
    }
}

fn word(text: &str, belongs: fn(char) -> bool) -> Option<(String, &str)> {
    let rest = text.trim_start_matches(belongs);
    (rest.len() < text.len()).then(|| (text[..text.len() - rest.len()].to_owned(), rest))
}

fn string(text: &str) -> Option<(String, &str)> {
    let quote = text.chars().next().filter(|quote| matches!(quote, '\'' | '"'))?;
    quoted(&text[1..], quote).ok()
}
