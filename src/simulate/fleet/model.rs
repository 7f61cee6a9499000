//! What a simulated fleet is like.

use jiff::SignedDuration;

use super::{Lengths, engine::Pace};
use crate::{
    admission::ByClass,
    spec::{Objective, Settings, SpecError},
};

/// The truth about a simulated fleet, which a rule may or may not be told.
#[derive(Clone, Debug, PartialEq)]
pub struct FleetModel {
    pub concurrency: u32,
    /// What one saturated replica completes, with requests of these `lengths`.
    pub max_requests_per_second: f64,
    /// How many times as long a token takes in a full batch as alone.
    pub full_batch_slowdown: f64,
    pub lengths: Lengths,
    /// The mean. Each start-up differs.
    pub startup_time: SignedDuration,
    /// A request that waits longer is late.
    pub late_after: SignedDuration,
    /// A client that has waited this long gives up, and counts as late.
    pub patience: SignedDuration,
    /// The age of what a rule reads from Prometheus.
    pub scrape_delay: SignedDuration,
    /// The dead band of the cluster's HPAs. Zero stands for a cluster that lets it be switched off.
    pub hpa_tolerance: f64,
    /// Puts the sidecar in front of each replica, with requests of each class in this ratio.
    pub sidecar: Option<ByClass<f64>>,
    pub seed: u64,
}

impl Default for FleetModel {
    fn default() -> Self {
        Self {
            concurrency: 16,
            max_requests_per_second: 1.6,
            full_batch_slowdown: 2.0,
            lengths: Lengths::chat(),
            startup_time: SignedDuration::from_mins(5),
            late_after: SignedDuration::from_secs(5),
            patience: SignedDuration::from_mins(1),
            scrape_delay: SignedDuration::from_secs(15),
            hpa_tolerance: 0.1,
            sidecar: None,
            seed: 0,
        }
    }
}

impl FleetModel {
    /// What the scaler states about its replicas is taken as true.
    pub fn described_by(settings: &Settings) -> Self {
        let (stated, usual) = (settings.replica, Self::default());
        Self {
            concurrency: stated.concurrency.unwrap_or(usual.concurrency),
            max_requests_per_second: stated.max_requests_per_second.unwrap_or(usual.max_requests_per_second),
            startup_time: stated.startup_time.unwrap_or(usual.startup_time),
            late_after: settings.objective.longest_wait(),
            patience: usual.patience.max(settings.objective.longest_wait() * 2),
            ..usual
        }
    }

    /// Refuses a token-latency objective that even a request with a replica to itself would miss.
    pub fn can_meet(&self, objective: Objective) -> Result<(), SpecError> {
        let token = self.pace().step_seconds(1);
        let limits = [
            ("interTokenLatency", objective.bounds.inter_token_latency, token),
            ("timeToFirstToken", objective.bounds.time_to_first_token, token * (self.lengths.mean_prefill() + 1.0)),
        ];
        match limits.into_iter().find(|(_, limit, best)| limit.is_some_and(|limit| limit.as_secs_f64() < *best)) {
            None => Ok(()),
            Some((field, _, best)) => Err(SpecError::new(
                format!("spec.objective.{field}"),
                format!("cannot be met, since an idle replica of the simulated fleet takes {:.0}ms", 1000.0 * best),
            )),
        }
    }

    pub(super) fn pace(&self) -> Pace {
        let service_seconds = f64::from(self.concurrency) / self.max_requests_per_second;
        Pace::new(self.concurrency, service_seconds / self.lengths.mean_work(), self.full_batch_slowdown)
    }
}
