//! One rule, as it is written and as it is compiled.

use regex_automata::meta::Regex;

use crate::action::{Effect, Template};
use crate::{Detector, path, pattern};

pub const DEFAULT_REPLACEMENT: &str = "[REDACTED]";

#[derive(Clone, Debug)]
pub struct RuleSpec {
    pub name: String,
    /// JSONPaths. None at all means the whole record.
    pub fields: Vec<String>,
    pub find: Find,
    pub action: Action,
    pub required: bool,
}

#[derive(Clone, Debug)]
pub enum Find {
    WholeValue,
    Detect(Vec<Detector>),
    Regex(String),
}

#[derive(Clone, Debug)]
pub enum Action {
    Replace(String),
    Partial { keep_first: usize, keep_last: usize },
}

#[derive(Debug, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct RuleError {
    pub field: &'static str,
    pub problem: String,
}

#[derive(Clone, Debug)]
pub(crate) enum Finder {
    WholeValue,
    Detect(Vec<Detector>),
    Regex(Regex),
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub(crate) name: String,
    pub(crate) paths: Vec<Vec<path::Step>>,
    pub(crate) finder: Finder,
    pub(crate) effect: Effect,
    pub(crate) required: bool,
}

impl Rule {
    pub fn compile(spec: RuleSpec) -> Result<Rule, RuleError> {
        let wrong = |field| move |problem| RuleError { field, problem };
        let parse = |path: String| {
            path::parse(&path).map_err(|problem| wrong("fields")(format!("`{path}`: {problem}")))
        };
        let mut paths = spec.fields.into_iter().map(parse).collect::<Result<Vec<_>, _>>()?;
        if paths.is_empty() {
            paths.push(Vec::new());
        }
        let finder = match spec.find {
            Find::WholeValue => Finder::WholeValue,
            Find::Detect(detectors) => Finder::Detect(detectors),
            Find::Regex(text) => Finder::Regex(pattern::compile(&text).map_err(wrong("regex"))?),
        };
        let effect = match (spec.action, &finder) {
            (Action::Replace(text), Finder::Regex(regex)) => {
                Effect::Replace(Template::parse(&text, regex).map_err(wrong("action.replace"))?)
            }
            (Action::Replace(text), _) => Effect::Replace(Template::literal(text)),
            (Action::Partial { keep_first, keep_last }, _) => Effect::Partial { keep_first, keep_last },
        };
        Ok(Rule { name: spec.name, paths, finder, effect, required: spec.required })
    }

    pub(crate) fn masks_whole_value(&self) -> bool {
        matches!(self.finder, Finder::WholeValue)
    }
}
