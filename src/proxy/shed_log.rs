//! The log of what was turned away: a line a second for each class and reason.
//!
//! A line a request would add to the load just when there is too much. Nothing that a client sent
//! is ever logged.

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use super::rejection::Rejection;
use crate::admission::Class;

#[derive(Default)]
pub(super) struct ShedLog(Mutex<BTreeMap<(Class, &'static str), Tally>>);

struct Tally {
    requests: u64,
    /// Of the first, where the upstream was at fault.
    cause: Option<String>,
}

impl ShedLog {
    pub fn record(&self, class: Class, rejection: &Rejection) {
        let cause = || std::error::Error::source(rejection).map(ToString::to_string);
        let mut tallies = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (class, rejection.status_and_code().1);
        tallies.entry(key).or_insert_with(|| Tally { requests: 0, cause: cause() }).requests += 1;
    }

    pub fn flush(&self) {
        let tallies = std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        for ((class, reason), Tally { requests, cause }) in tallies {
            tracing::warn!(class = class.name(), reason, requests, cause, "not served");
        }
    }

    pub async fn flush_regularly(&self) {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            self.flush();
        }
    }
}
