//! How much of a healthy GPU's work a GPU does, from readings that the agent and dcgm-exporter both give.

/// The codes that EKS's node agent calls fatal, but for a row remap that worked (63) and a timeout that NVIDIA's device
/// plugin puts down to the application (109). It lists faults, so that a code unknown here condemns no GPU.
const HARDWARE_XIDS: [u64; 18] = [46, 48, 54, 62, 64, 74, 95, 110, 119, 120, 136, 140, 142, 143, 151, 155, 156, 158];
const XID_FALLEN_OFF_THE_BUS: u64 = 79;

/// A hardware slowdown cuts the clock at least this far.
const ASSUMED_THROTTLED_CLOCK: f64 = 0.5;
/// A faulty GPU may go on serving, and may stop at any moment.
const FAULTY: f64 = 0.25;
/// A smaller loss than this is within the plan's margin, and not worth a replica.
const NEGLIGIBLE: f64 = 0.05;

/// One GPU over the last few minutes. The default is a GPU of which nothing is known, which counts as healthy.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct GpuReading {
    /// The driver says that it has fallen off the bus.
    pub lost: bool,
    /// An XID raised within the window. A gauge that has merely stayed at a code is not one.
    pub recent_xid: Option<u64>,
    /// The count of uncorrectable memory errors rose within the window.
    pub new_uncorrectable_errors: bool,
    pub row_remap_failed: bool,
    /// The share of the window spent slowed by heat or a power brake. Idling and the power cap are normal.
    pub throttled_share: Option<f64>,
    /// The SM clock over its maximum.
    pub clock_share: Option<f64>,
}

impl GpuReading {
    /// From 0, no use, to 1.
    pub fn health(&self) -> f64 {
        if self.lost || self.recent_xid == Some(XID_FALLEN_OFF_THE_BUS) {
            return 0.0;
        }
        let share = |value: Option<f64>| value.filter(|it| it.is_finite() && *it >= 0.0).map(|it| it.min(1.0));
        let clock = share(self.clock_share).unwrap_or(ASSUMED_THROTTLED_CLOCK);
        let loss = share(self.throttled_share).unwrap_or(0.0) * (1.0 - clock);
        let speed = if loss < NEGLIGIBLE { 1.0 } else { 1.0 - loss };
        let faulty =
            self.recent_xid.is_some_and(is_hardware_xid) || self.new_uncorrectable_errors || self.row_remap_failed;
        if faulty { speed.min(FAULTY) } else { speed }
    }
}

/// Whether the code blames the GPU, and not the program that ran on it.
pub fn is_hardware_xid(code: u64) -> bool {
    code == XID_FALLEN_OFF_THE_BUS || HARDWARE_XIDS.contains(&code)
}

/// A replica's GPUs work in step, so it is as healthy as the worst.
pub fn replica_health(gpus: impl IntoIterator<Item = f64>) -> f64 {
    gpus.into_iter().fold(1.0, f64::min)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn percent(reading: GpuReading) -> u32 {
        (reading.health() * 100.0).round() as u32
    }

    #[test]
    fn unknown_idle_and_nonsense_readings_are_healthy() {
        let unknown = GpuReading::default();
        assert_eq!(percent(unknown), 100);
        assert_eq!(percent(GpuReading { clock_share: Some(0.1), throttled_share: Some(0.0), ..unknown }), 100);
        assert_eq!(percent(GpuReading { throttled_share: Some(f64::NAN), ..unknown }), 100);
    }

    #[test]
    fn an_applications_xid_is_not_a_hardware_fault() {
        let after = |code| percent(GpuReading { recent_xid: Some(code), ..GpuReading::default() });
        assert_eq!([13, 31, 43, 45, 68, 109, 9999].map(after), [100; 7]);
        assert_eq!([48, 79].map(after), [25, 0]);
    }

    #[test]
    fn a_replica_runs_at_the_clock_of_its_most_throttled_gpu() {
        let hot = GpuReading { throttled_share: Some(0.5), clock_share: Some(0.4), ..GpuReading::default() };
        assert!((replica_health([GpuReading::default().health(), hot.health()]) - 0.7).abs() < 1e-9);
    }
}
