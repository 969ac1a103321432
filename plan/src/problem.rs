//! What is wrong with a manifest, and where.

use culvert_crds::Spec;
use serde::de::DeserializeOwned;

const UNKNOWN_FIELD: &str = "unknown field";
/// How alike two names must be, from 0 to 1, for one to be offered for the other.
const LEAST_LIKENESS: f64 = 0.75;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {message}")]
pub struct Problem {
    pub field: String,
    pub message: String,
}

impl Problem {
    pub fn new(field: impl Into<String>, message: impl ToString) -> Problem {
        Problem { field: field.into(), message: message.to_string() }
    }

    /// Puts `parent` before the field's path.
    pub fn under(self, parent: impl std::fmt::Display) -> Problem {
        let dot = if self.field.is_empty() { "" } else { "." };
        Problem { field: format!("{parent}{dot}{}", self.field), ..self }
    }
}

pub(crate) fn ensure(holds: bool, field: &str, message: impl ToString) -> Result<(), Problem> {
    if holds { Ok(()) } else { Err(Problem::new(field, message)) }
}

pub(crate) fn count(field: &str, value: i32, range: std::ops::RangeInclusive<i32>) -> Result<u32, Problem> {
    ensure(range.contains(&value), field, format!("must be from {} to {}", range.start(), range.end()))?;
    Ok(value.unsigned_abs())
}

/// Reads `value`, which is called `name`, and refuses any field that `T` does not have.
pub fn read_strictly<T: DeserializeOwned>(name: &str, value: &serde_json::Value) -> Result<T, Problem> {
    let mut unknown = None;
    let mut note = |path: serde_ignored::Path| {
        unknown.get_or_insert_with(|| field_path(name, &path));
    };
    let result = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(value, &mut note));
    // A misspelt field also shows as a missing one, and the misspelling is the cause.
    if let Some(field) = unknown {
        return Err(Problem::new(field, UNKNOWN_FIELD));
    }
    result.map_err(|error| {
        let field = error.path().to_string();
        let field = if field == "." { "" } else { &field };
        Problem::new(field, without_value(&error.inner().to_string())).under(name)
    })
}

/// As [`read_strictly`], with a suggestion for a misspelt field.
pub fn read_spec<T: Spec>(spec: &serde_json::Value) -> Result<T, Problem> {
    read_strictly("spec", spec).map_err(|problem| match problem.field.rsplit_once('.') {
        Some((parent, name)) if problem.message == UNKNOWN_FIELD => {
            unknown_field(&problem.field, name, &T::fields_at(parent))
        }
        _ => problem,
    })
}

/// The name that `name` may be a misspelling of.
pub(crate) fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let likeness = |other: &str| strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase());
    known
        .into_iter()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
        .filter(|it| likeness(it) >= LEAST_LIKENESS)
}

pub(crate) fn unknown_field(path: &str, name: &str, known: &[impl AsRef<str>]) -> Problem {
    let known: Vec<_> = known.iter().map(AsRef::as_ref).collect();
    let hint = match nearest(name, known.iter().copied()) {
        Some(nearest) => format!("; did you mean `{nearest}`?"),
        None if known.is_empty() => String::new(),
        None => format!("; the fields here are {}", known.join(", ")),
    };
    Problem::new(path, format!("{UNKNOWN_FIELD}{hint}"))
}

fn field_path(root: &str, path: &serde_ignored::Path) -> String {
    use serde_ignored::Path;
    match path {
        Path::Root => root.to_owned(),
        Path::Seq { parent, index } => format!("{}[{index}]", field_path(root, parent)),
        Path::Map { parent, key } => format!("{}.{key}", field_path(root, parent)),
        Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => {
            field_path(root, parent)
        }
    }
}

/// serde quotes a value of the wrong type, which may be a password typed where a reference goes.
fn without_value(message: &str) -> String {
    match message.rsplit_once(", expected ").filter(|_| message.starts_with("invalid type")) {
        Some((_, "struct SecretRef")) => "expected a reference to a Secret: {name, key}".to_owned(),
        Some((_, "a sequence")) => "expected a list".to_owned(),
        Some((_, "i32" | "i64")) => "expected a whole number".to_owned(),
        Some((_, expected)) if expected.starts_with("struct") => "expected a mapping".to_owned(),
        Some((_, expected)) => format!("expected {expected}"),
        None => message.to_owned(),
    }
}
