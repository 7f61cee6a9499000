//! One queue in front of the whole fleet, served in order by whichever replica has the most room.

use std::collections::VecDeque;

use super::{FleetModel, lengths::Length, replicas::Replicas};

#[derive(Clone, Debug)]
pub(super) struct Gateway {
    /// With the time at which each arrived. Patience bounds its length.
    waiting: VecDeque<(f64, Length)>,
    concurrency: usize,
    late_after: f64,
    patience: f64,
    /// Counted when they start or give up.
    pub late: u64,
}

impl Gateway {
    pub fn new(model: &FleetModel) -> Self {
        Self {
            waiting: VecDeque::new(),
            concurrency: model.concurrency as usize,
            late_after: model.late_after.as_secs_f64(),
            patience: model.patience.as_secs_f64(),
            late: 0,
        }
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    #[inline]
    pub fn arrive(&mut self, now: f64, length: Length, replicas: &mut Replicas) {
        match self.free_replica(replicas) {
            Some(index) if self.waiting.is_empty() => replicas.start(index, now, length, 0),
            _ => self.waiting.push_back((now, length)),
        }
    }

    /// Drops the requests whose clients have gone, and starts those for which there is room.
    #[inline]
    pub fn advance(&mut self, now: f64, replicas: &mut Replicas) {
        while let Some(&(arrived, length)) = self.waiting.front() {
            let waited = now - arrived;
            if waited > self.patience {
                self.late += 1;
            } else if let Some(index) = self.free_replica(replicas) {
                self.late += u64::from(waited > self.late_after);
                replicas.start(index, now, length, 0);
            } else {
                return;
            }
            self.waiting.pop_front();
        }
    }

    #[inline]
    fn free_replica(&self, replicas: &Replicas) -> Option<usize> {
        replicas.least_loaded().filter(|(_, load)| *load < self.concurrency).map(|(index, _)| index)
    }
}
