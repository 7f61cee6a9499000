//! On-call controls. They are annotations so that GitOps does not revert them.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::SpecError;

pub const PAUSED: &str = "foresail.dev/paused";
pub const PINNED_REPLICAS: &str = "foresail.dev/pinned-replicas";
pub const NO_SCALE_DOWN: &str = "foresail.dev/no-scale-down";
pub const WOKEN_AT: &str = "foresail.dev/woken-at";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Controls {
    /// Keep the size that the fleet had at pausing.
    pub paused: bool,
    pub pinned_replicas: Option<u32>,
    pub no_scale_down: bool,
    /// When a gateway last said that it holds requests for a service at zero.
    pub woken_at: Option<Timestamp>,
}

impl Controls {
    /// A mistyped control would otherwise do nothing, without a word.
    pub fn notes_on_unknown(annotations: &BTreeMap<String, String>) -> Vec<String> {
        let is_known = |key: &str| [PAUSED, PINNED_REPLICAS, NO_SCALE_DOWN, WOKEN_AT].contains(&key);
        let unknown = annotations.keys().filter(|key| key.starts_with("foresail.dev/") && !is_known(key));
        let note = |key| {
            format!(
                "the annotation {key:?} does nothing; the controls are {PAUSED}, {PINNED_REPLICAS} and {NO_SCALE_DOWN}"
            )
        };
        unknown.map(note).collect()
    }

    pub fn from_annotations(annotations: &BTreeMap<String, String>) -> Result<Self, SpecError> {
        let refuse = |key: &str, value: &str, wanted: &str| {
            SpecError::new(format!("metadata.annotations[{key}]"), format!("{value:?} is not {wanted}"))
        };
        let switch = |key: &str| match annotations.get(key) {
            None => Ok(false),
            Some(value) => {
                (value.trim().to_ascii_lowercase().parse()).map_err(|_| refuse(key, value, "\"true\" or \"false\""))
            }
        };
        let pinned = annotations.get(PINNED_REPLICAS).map(|value| {
            // An HPA cannot take a workload to zero or bring it back.
            let count = value.trim().parse().ok().filter(|count| (1..=super::MOST_REPLICAS).contains(count));
            count.ok_or_else(|| refuse(PINNED_REPLICAS, value, "a number of replicas, 1 or more"))
        });
        let woken_at = annotations.get(WOKEN_AT).map(|value| {
            value.trim().parse().map_err(|_| refuse(WOKEN_AT, value, "a time such as 2026-01-05T09:00:00Z"))
        });
        Ok(Self {
            woken_at: woken_at.transpose()?,
            paused: switch(PAUSED)?,
            pinned_replicas: pinned.transpose()?,
            no_scale_down: switch(NO_SCALE_DOWN)?,
        })
    }
}
