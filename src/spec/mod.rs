//! The scaler's fields as users write them, and the checked settings that the rest works from.

mod budget;
mod controls;
mod cron;
mod fields;
mod objective;
mod pools;
mod roles;
mod schema;
mod settings;
mod validate;

pub use budget::{BudgetSpec, MemberFields, Seat};
pub use controls::*;
pub use cron::Cron;
pub use fields::*;
pub use objective::*;
pub use pools::*;
pub use roles::{MOST_ROLES, Role, RoleFields, RoleKind};
pub use schema::check_form;
pub use settings::*;
pub use validate::is_label_name;

/// A field that cannot be used, by its path in the resource.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct SpecError {
    pub field: String,
    pub problem: String,
}

impl SpecError {
    pub fn new(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { field: field.into(), problem: problem.into() }
    }
}
