//! Replicas that have been asked for and are not yet ready.

use std::collections::VecDeque;

/// Oldest first, each with the second at which it was placed.
#[derive(Clone, Debug, Default)]
pub struct Orders(VecDeque<(f64, u32)>);

impl Orders {
    pub fn count(&self) -> u32 {
        self.older_than(f64::INFINITY)
    }

    /// Those placed at or before `second`.
    pub fn older_than(&self, second: f64) -> u32 {
        self.0.iter().filter(|(placed, _)| *placed <= second).map(|(_, replicas)| replicas).sum()
    }

    pub fn place(&mut self, second: f64, replicas: u32) {
        if replicas > 0 {
            self.0.push_back((second, replicas));
        }
    }

    /// As in Kubernetes, the newest go first. Returns how many more were to go than there were.
    pub fn cancel(&mut self, mut replicas: u32) -> u32 {
        for (_, ordered) in self.0.iter_mut().rev() {
            let cancelled = replicas.min(*ordered);
            *ordered -= cancelled;
            replicas -= cancelled;
        }
        self.0.retain(|(_, ordered)| *ordered > 0);
        replicas
    }

    /// Takes out replicas that have turned ready: the oldest, but those placed by `overdue` last, since they are the
    /// least likely to. `arrived` hears when each order that they belonged to was placed.
    pub fn fulfil(&mut self, mut replicas: u32, overdue: f64, mut arrived: impl FnMut(f64)) {
        let on_time = self.0.partition_point(|(placed, _)| *placed <= overdue);
        for index in (on_time..self.0.len()).chain(0..on_time) {
            let (placed, ordered) = &mut self.0[index];
            let taken = replicas.min(*ordered);
            if taken > 0 {
                arrived(*placed);
            }
            *ordered -= taken;
            replicas -= taken;
        }
        self.0.retain(|(_, ordered)| *ordered > 0);
    }
}
