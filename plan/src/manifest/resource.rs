//! One document of a manifest, and errors that point into it.

use super::lines::Lines;
use crate::{JobName, Plan, Problem, check_job};

#[derive(Debug, thiserror::Error)]
#[error("{place}: {message}")]
pub struct ManifestError {
    /// The file, and the line and resource in it where they are known.
    pub place: String,
    pub message: String,
}

pub struct Resource<T> {
    pub(super) file: String,
    pub(super) lines: Lines,
    pub(super) kind: String,
    pub name: String,
    /// `kubectl` fills in a missing namespace, so a missing one here matches any.
    pub namespace: Option<String>,
    pub content: T,
}

impl<T> Resource<T> {
    /// Where a field of it is. An empty one is the whole resource.
    pub fn place(&self, field: &str) -> String {
        let line = self.lines.line_of(field).map(|line| format!(":{line}")).unwrap_or_default();
        format!("{}{line}: {} {}", self.file, self.kind, self.name).trim_end().to_owned()
    }

    pub fn error(&self, message: impl ToString) -> ManifestError {
        ManifestError { place: self.place(""), message: message.to_string() }
    }

    pub fn problem(&self, problem: Problem) -> ManifestError {
        ManifestError { place: self.place(&problem.field), message: problem.to_string() }
    }

    pub fn is(&self, name: &str, namespace: &Option<String>) -> bool {
        self.name == name && (self.namespace.is_none() || namespace.is_none() || self.namespace == *namespace)
    }

    pub(super) fn with<U>(self, content: U) -> Resource<U> {
        let Resource { file, lines, kind, name, namespace, .. } = self;
        Resource { file, lines, kind, name, namespace, content }
    }
}

pub type Job = Resource<culvert_crds::StreamJobSpec>;

impl Job {
    pub fn plan(&self) -> Result<Plan, ManifestError> {
        let namespace = self.namespace.clone().unwrap_or_else(|| "default".to_owned());
        check_job(&JobName { namespace, name: self.name.clone() }, &self.content)
            .map_err(|it| self.problem(it))
    }
}
