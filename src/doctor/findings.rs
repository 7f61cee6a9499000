//! What was checked, what was found, and how to mend it.

use serde::Serialize;

use crate::cluster::ClusterError;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Ok,
    /// It could not be checked, or may be intended.
    Warning,
    Fault,
}

#[derive(Serialize)]
pub struct Check {
    #[serde(rename = "check")]
    pub subject: String,
    pub outcome: Outcome,
    pub finding: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Findings {
    pub checks: Vec<Check>,
}

impl Findings {
    pub fn has_fault(&self) -> bool {
        self.checks.iter().any(|check| check.outcome == Outcome::Fault)
    }

    pub(super) fn ok(&mut self, subject: &str, finding: impl Into<String>) {
        self.add(subject, Outcome::Ok, finding.into(), None);
    }

    pub(super) fn warn(&mut self, subject: &str, finding: impl Into<String>, remedy: impl Into<String>) {
        self.add(subject, Outcome::Warning, finding.into(), Some(remedy.into()));
    }

    pub(super) fn fault(&mut self, subject: &str, finding: impl Into<String>, remedy: impl Into<String>) {
        self.add(subject, Outcome::Fault, finding.into(), Some(remedy.into()));
    }

    /// What was read, or a warning that the check could not be made.
    pub(super) fn read<T>(&mut self, subject: &str, read: Result<T, ClusterError>) -> Option<T> {
        read.map_err(|error| self.warn(subject, format!("not checked: {error}"), "run this with more rights")).ok()
    }

    fn add(&mut self, subject: &str, outcome: Outcome, finding: String, remedy: Option<String>) {
        self.checks.push(Check { subject: subject.to_owned(), outcome, finding, remedy });
    }
}
