//! One rule, as it is written and as it is compiled.

use crate::action::{Effect, Template};
use crate::detect::Detectors;
use crate::path::{self, Path};
use crate::pattern::{self, Pattern};
use crate::{Cipher, Detector, Dictionary, Generalization, Tokenizer};

pub const DEFAULT_REPLACEMENT: &str = "[REDACTED]";

pub struct RuleSpec {
    pub name: String,
    /// JSONPaths. None at all means the whole record.
    pub fields: Vec<String>,
    pub except: Vec<String>,
    pub find: Find,
    pub action: Action,
    pub required: bool,
}

pub enum Find {
    WholeValue,
    Detect(Vec<Detector>),
    Regex(String),
    Dictionary(Dictionary),
}

pub enum Action {
    Replace(String),
    Partial { keep_first: usize, keep_last: usize },
    Token(Box<Tokenizer>),
    Encrypt(Cipher),
    Generalize(Generalization),
    Remove,
}

#[derive(Debug, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct RuleError {
    pub field: String,
    pub problem: String,
}

#[derive(Clone)]
pub(crate) enum Finder {
    WholeValue,
    Detect(Detectors),
    Regex(Box<Pattern>),
    Dictionary(Dictionary),
}

#[derive(Clone)]
pub struct Rule {
    pub(crate) name: String,
    /// Each with the index in `fields` of the one that it was compiled from.
    pub(crate) paths: Vec<(usize, Path)>,
    pub(crate) except: Vec<Path>,
    pub(crate) finder: Finder,
    pub(crate) effect: Effect,
    pub(crate) required: bool,
    /// It is counted, and required, as one with the rule before it. So a list of patterns is one rule.
    pub continues: bool,
}

/// The paths of a `keepOnly`.
#[derive(Clone)]
pub struct AllowList(pub(crate) Vec<Path>);

impl AllowList {
    pub fn compile(paths: &[String]) -> Result<AllowList, RuleError> {
        exact_paths("keepOnly", paths).map(AllowList)
    }
}

fn exact_paths(field: &str, texts: &[String]) -> Result<Vec<Path>, RuleError> {
    Ok(compile_paths(field, texts, true)?.into_iter().map(|(_, path)| path).collect())
}

fn compile_paths(field: &str, texts: &[String], exact: bool) -> Result<Vec<(usize, Path)>, RuleError> {
    let mut paths = Vec::new();
    for (index, text) in texts.iter().enumerate() {
        let wrong = |problem| RuleError { field: format!("{field}[{index}]"), problem };
        paths.extend(path::compile(text, exact).map_err(wrong)?.into_iter().map(|path| (index, path)));
    }
    Ok(paths)
}

impl Rule {
    pub fn compile(spec: RuleSpec) -> Result<Rule, RuleError> {
        let wrong = |field: &'static str| move |problem| RuleError { field: field.to_owned(), problem };
        let mut paths = compile_paths("fields", &spec.fields, false)?;
        if paths.is_empty() {
            paths.push((0, Path::new()));
        }
        let except = exact_paths("except", &spec.except)?;
        if paths.iter().all(|(_, path)| except.iter().any(|exempt| path.starts_with(exempt))) {
            return Err(wrong("except")(
                "it exempts all that the rule covers, so nothing would be masked".to_owned(),
            ));
        }
        let finder = match spec.find {
            Find::WholeValue => Finder::WholeValue,
            Find::Detect(detectors) => Finder::Detect(Detectors::of(&detectors)),
            Find::Regex(text) => Finder::Regex(Box::new(pattern::compile(&text).map_err(wrong("regex"))?)),
            Find::Dictionary(words) => Finder::Dictionary(words),
        };
        let effect = match (spec.action, &finder) {
            (Action::Replace(text), Finder::Regex(pattern)) => {
                Effect::Replace(Template::parse(&text, &pattern.regex).map_err(wrong("action.replace"))?)
            }
            (Action::Replace(text), _) => Effect::Replace(Template::literal(text)),
            (Action::Partial { keep_first, keep_last }, _) => Effect::Partial { keep_first, keep_last },
            (Action::Token(tokenizer), _) => Effect::Token(tokenizer),
            (Action::Encrypt(cipher), _) => Effect::Encrypt(cipher),
            (Action::Generalize(how), _) => Effect::Generalize(how),
            (Action::Remove, _) => Effect::Remove,
        };
        Ok(Rule { name: spec.name, paths, except, finder, effect, required: spec.required, continues: false })
    }

    pub(crate) fn masks_whole_value(&self) -> bool {
        matches!(self.finder, Finder::WholeValue)
    }
}
