//! How long a replica takes to become ready.

use std::collections::VecDeque;

use jiff::SignedDuration;

use super::{Source, Sourced, Startup};
use crate::tuning;

const REMEMBERED: usize = 12;
const ASSUMED: SignedDuration = SignedDuration::from_mins(5);
const LONGEST: SignedDuration = SignedDuration::from_hours(2);
/// No node takes this long to launch. A longer wait was a shortage, which says nothing of the next start.
const LONGEST_SCHEDULING: SignedDuration = SignedDuration::from_mins(15);

#[derive(Clone, Debug, Default)]
pub struct StartupMeter {
    /// Oldest first.
    reported: VecDeque<Startup>,
    /// Worked out from the counts of ready and starting replicas, for when pods cannot be seen.
    inferred: VecDeque<SignedDuration>,
}

impl StartupMeter {
    pub fn record(&mut self, startup: Startup) {
        let possible = |phase: &SignedDuration| (SignedDuration::ZERO..=LONGEST).contains(phase);
        if [startup.scheduling, startup.image, startup.load].iter().all(possible)
            && startup.scheduling <= LONGEST_SCHEDULING
        {
            remember(&mut self.reported, startup);
        }
    }

    pub fn infer(&mut self, took: SignedDuration) {
        if (SignedDuration::ZERO..=LONGEST).contains(&took) {
            remember(&mut self.inferred, took);
        }
    }

    pub fn has_seen_one(&self) -> bool {
        !(self.reported.is_empty() && self.inferred.is_empty())
    }

    /// The longest that a recent replica waited for its node.
    pub fn longest_scheduling(&self) -> SignedDuration {
        self.reported.iter().map(|startup| startup.scheduling).max().unwrap_or_default()
    }

    /// For each, seconds of scheduling, image and load, then 1 for a new node. Or the total alone.
    pub fn save(&self) -> Vec<Vec<u32>> {
        let seconds = |phase: SignedDuration| phase.as_secs() as u32;
        if self.reported.is_empty() {
            return self.inferred.iter().map(|&took| vec![seconds(took)]).collect();
        }
        let phases = |&Startup { scheduling, image, load, new_node }: &Startup| {
            vec![seconds(scheduling), seconds(image), seconds(load), new_node.into()]
        };
        self.reported.iter().map(phases).collect()
    }

    pub fn restore(saved: &[Vec<u32>]) -> Self {
        let phase = |seconds: u32| SignedDuration::from_secs(seconds.into());
        let mut meter = Self::default();
        for startup in saved {
            match startup[..] {
                [took] => meter.infer(phase(took)),
                [scheduling, image, load, new_node, ..] => meter.record(Startup {
                    scheduling: phase(scheduling),
                    image: phase(image),
                    load: phase(load),
                    new_node: new_node > 0,
                }),
                _ => {}
            }
        }
        meter
    }

    /// A slow start-up among the recent ones, so a new node's where those are common and a warm one's where not.
    pub fn estimate(&self, declared: Option<SignedDuration>) -> (Sourced<SignedDuration>, Option<Startup>) {
        let total = |it: &Startup| (it.scheduling + it.image + it.load).min(LONGEST);
        let phases = upper_quartile(&self.reported, total);
        let measured = phases.as_ref().map(total).or_else(|| upper_quartile(&self.inferred, |&took| took));
        match (declared, measured) {
            (Some(value), _) => (Sourced { value, source: Source::Spec }, None),
            (None, Some(value)) => (Sourced { value, source: Source::Measured }, phases),
            (None, None) => (Sourced { value: ASSUMED, source: Source::Default }, None),
        }
    }
}

fn remember<T>(recent: &mut VecDeque<T>, item: T) {
    if recent.len() == REMEMBERED {
        recent.pop_front();
    }
    recent.push_back(item);
}

fn upper_quartile<T: Copy>(items: &VecDeque<T>, key: impl Fn(&T) -> SignedDuration) -> Option<T> {
    let mut sorted: Vec<T> = items.iter().copied().collect();
    sorted.sort_by_key(key);
    sorted.get((sorted.len() as f64 * tuning::STARTUP_QUANTILE) as usize).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(launches: &[i64]) -> (i64, bool) {
        let mut meter = StartupMeter::default();
        for &minutes in launches {
            let (scheduling, load) = (SignedDuration::from_mins(minutes), SignedDuration::from_mins(2));
            meter.record(Startup { scheduling, load, new_node: minutes > 0, ..Startup::default() });
        }
        let (time, phases) = meter.estimate(None);
        (time.value.as_mins(), phases.unwrap().new_node)
    }

    #[test]
    fn a_new_node_sets_the_time_only_where_new_nodes_are_common() {
        assert_eq!(after(&[0, 0, 4, 0, 0, 0, 0, 0]), (2, false));
        assert_eq!(after(&[0, 4, 4, 0, 0, 4, 0, 0]), (6, true));
    }

    #[test]
    fn a_wait_through_a_shortage_is_not_a_start_up() {
        assert_eq!(after(&[0, 50, 50, 50]), (2, false));
    }
}
