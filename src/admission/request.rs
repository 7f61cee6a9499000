//! What the queue knows of a request, and what it tells one that it turns away.

use std::{
    ops::{Index, IndexMut},
    time::Duration,
};

/// Ordered by precedence: batch is the least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Batch,
    #[default]
    Standard,
    Interactive,
}

impl Class {
    pub const ALL: [Self; 3] = [Self::Interactive, Self::Standard, Self::Batch];

    pub fn name(self) -> &'static str {
        match self {
            Self::Interactive => "interactive",
            Self::Standard => "standard",
            Self::Batch => "batch",
        }
    }

    /// Ignores case.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|class| class.name().eq_ignore_ascii_case(name))
    }

    pub(super) fn demoted(self) -> Self {
        match self {
            Self::Interactive => Self::Standard,
            Self::Standard | Self::Batch => Self::Batch,
        }
    }
}

/// One value for each class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ByClass<T> {
    pub interactive: T,
    pub standard: T,
    pub batch: T,
}

impl<T> ByClass<T> {
    pub fn from_fn(mut value: impl FnMut(Class) -> T) -> Self {
        Self { interactive: value(Class::Interactive), standard: value(Class::Standard), batch: value(Class::Batch) }
    }
}

impl<T> Index<Class> for ByClass<T> {
    type Output = T;

    fn index(&self, class: Class) -> &T {
        match class {
            Class::Interactive => &self.interactive,
            Class::Standard => &self.standard,
            Class::Batch => &self.batch,
        }
    }
}

impl<T> IndexMut<Class> for ByClass<T> {
    fn index_mut(&mut self, class: Class) -> &mut T {
        match class {
            Class::Interactive => &mut self.interactive,
            Class::Standard => &mut self.standard,
            Class::Batch => &mut self.batch,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    pub class: Class,
    /// Not the caller's first attempt.
    pub retry: bool,
    /// The size of its body, which it holds in memory while it waits.
    pub bytes: usize,
    /// How many requests the engine makes of it. It starts when one slot is free, and then holds this many.
    pub sequences: usize,
    /// Stands for its tenant's name.
    pub tenant: u64,
}

impl Default for Request {
    fn default() -> Self {
        Self { class: Class::default(), retry: false, bytes: 0, sequences: 1, tenant: 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub reason: Reason,
    /// When the queue is expected to have cleared for a request like this one.
    pub retry_after: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// It ranked lowest, and the queue was nearly full.
    Crowded,
    /// It gave up its place to a higher rank.
    Displaced,
    /// The queue was full, with nothing lower to displace.
    Full,
    /// Those ahead of it would take longer than it may wait.
    Hopeless,
    /// It waited until its deadline.
    Expired,
}
