//! What one GPU's earlier readings add to its latest: who it is, its XIDs so far, and its health.

use std::collections::{BTreeMap, VecDeque};

use super::reading::{Gpu, Identity, THROTTLE_REASONS};
use crate::measure::{GpuReading, is_hardware_xid};

/// In readings: five minutes and half an hour at the default interval.
const THROTTLING_WINDOW: usize = 60;
const FAULT_WINDOW: u64 = 360;

#[derive(Default)]
pub struct Record {
    readings: u64,
    identity: Identity,
    xids: BTreeMap<u64, u64>,
    uncorrectable_errors: Option<u64>,
    throttling: VecDeque<Throttling>,
    /// The last hardware XID, and the reading that it came with.
    hardware_xid: Option<(u64, u64)>,
    uncorrectable_error_at: Option<u64>,
}

#[derive(Clone, Copy)]
struct Throttling {
    throttled: bool,
    clock_share: Option<f64>,
}

impl Record {
    pub fn complete(&mut self, gpu: &mut Gpu) {
        if gpu.identity.uuid.is_none() {
            gpu.identity = self.identity.clone();
        } else if gpu.identity.uuid != self.identity.uuid {
            *self = Self::default();
        }
        self.identity = gpu.identity.clone();
        self.readings += 1;
        self.note_faults(gpu);
        self.note_throttling(gpu);
        gpu.xids = self.xids.clone();

        let answered = gpu.throttle_reasons.is_some() || gpu.uncorrectable_ecc_errors.is_some();
        let health = self.reading(gpu).health();
        gpu.health = (answered || health < 1.0).then_some(health);
    }

    fn note_faults(&mut self, gpu: &Gpu) {
        for (&code, count) in &gpu.xids {
            *self.xids.entry(code).or_default() += count;
            if is_hardware_xid(code) {
                self.hardware_xid = Some((code, self.readings));
            }
        }
        if let Some(count) = gpu.uncorrectable_ecc_errors
            && self.uncorrectable_errors.replace(count).is_some_and(|before| count > before)
        {
            self.uncorrectable_error_at = Some(self.readings);
        }
    }

    fn note_throttling(&mut self, gpu: &Gpu) {
        let Some(reasons) = &gpu.throttle_reasons else { return self.throttling.clear() };
        if self.throttling.len() == THROTTLING_WINDOW {
            self.throttling.pop_front();
        }
        self.throttling.push_back(Throttling {
            throttled: THROTTLE_REASONS.iter().any(|it| it.is_fault && reasons.contains(&it.name)),
            clock_share: gpu.sm_clock_hertz.zip(gpu.max_sm_clock_hertz).map(|(now, most)| now / most),
        });
    }

    fn reading(&self, gpu: &Gpu) -> GpuReading {
        let is_recent = |reading: u64| self.readings - reading < FAULT_WINDOW;
        let throttled = self.throttling.iter().filter(|it| it.throttled);
        GpuReading {
            lost: gpu.lost,
            recent_xid: self.hardware_xid.filter(|(_, reading)| is_recent(*reading)).map(|(code, _)| code),
            new_uncorrectable_errors: self.uncorrectable_error_at.is_some_and(is_recent),
            row_remap_failed: gpu.row_remap_failed == Some(true),
            throttled_share: mean(self.throttling.iter().map(|it| f64::from(it.throttled))),
            clock_share: mean(throttled.filter_map(|it| it.clock_share)),
        }
    }
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0_u32), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}
