//! What is wrong with a manifest, and where.

use serde::de::DeserializeOwned;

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

/// Reads `value`, which is called `name`, and refuses any field that `T` does not have.
pub fn read_strictly<T: DeserializeOwned>(name: &str, value: &serde_json::Value) -> Result<T, Problem> {
    let mut unknown = None;
    let mut note = |path: serde_ignored::Path| {
        unknown.get_or_insert_with(|| field_path(name, &path));
    };
    let result = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(value, &mut note));
    // A misspelt field also shows as a missing one, and the misspelling is the cause.
    if let Some(field) = unknown {
        return Err(Problem::new(field, "unknown field"));
    }
    result.map_err(|error| {
        let field = error.path().to_string();
        let field = if field == "." { "" } else { &field };
        Problem::new(field, without_value(&error.inner().to_string())).under(name)
    })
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
        Some((_, "i32")) => "expected a whole number".to_owned(),
        Some((_, expected)) if expected.starts_with("struct") => "expected a mapping".to_owned(),
        Some((_, expected)) => format!("expected {expected}"),
        None => message.to_owned(),
    }
}
