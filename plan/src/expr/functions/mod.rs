//! The functions and operators that take the values of all their arguments.

mod compare;
mod number;
mod text;
mod time;
mod typed;

use std::ops::RangeInclusive;

use super::Value;
use super::eval::{Args, Failure};

pub(super) type Outcome<'a> = Result<Value<'a>, Failure>;
type Run = for<'a> fn(&Args<'a, '_>) -> Outcome<'a>;

pub(super) const MANY: usize = usize::MAX;

/// As much as is known of a value before there is a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Gives {
    Truth,
    Array,
    Time,
    /// A string or a number.
    Scalar,
    Anything,
}

#[derive(Debug)]
pub(super) struct Function {
    /// Operators have names that no call can spell.
    pub names: &'static [&'static str],
    pub arguments: RangeInclusive<usize>,
    pub gives: Gives,
    /// Otherwise any null argument makes the result null.
    pub sees_nulls: bool,
    pub run: Run,
}

pub(super) const fn scalar(
    names: &'static [&'static str],
    arguments: RangeInclusive<usize>,
    run: Run,
) -> Function {
    Function { names, arguments, gives: Gives::Scalar, sees_nulls: false, run }
}

impl Function {
    pub const fn giving(self, gives: Gives) -> Function {
        Function { gives, ..self }
    }

    pub const fn seeing_nulls(self) -> Function {
        Function { sees_nulls: true, ..self }
    }

    pub fn all() -> impl Iterator<Item = &'static Function> {
        let (casts, patterns) = (super::cast::FUNCTIONS, super::patterns::FUNCTIONS);
        [
            compare::FUNCTIONS,
            number::FUNCTIONS,
            text::FUNCTIONS,
            time::FUNCTIONS,
            typed::FUNCTIONS,
            casts,
            patterns,
        ]
        .into_iter()
        .flatten()
    }

    pub fn named(name: &str) -> Option<&'static Function> {
        Function::all().find(|function| function.names.contains(&name))
    }
}
