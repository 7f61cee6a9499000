//! What the agent knows of a node. `agent --once --output json` prints it. `None` is unknown.

use std::collections::BTreeMap;

use serde::Serialize;

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeReading {
    pub driver_version: Option<String>,
    /// Why no GPU could be read.
    pub nvml_problem: Option<String>,
    /// Why the GPUs' pods are missing or out of date.
    pub kubelet_problem: Option<String>,
    pub gpus: Vec<Gpu>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Gpu {
    pub index: u32,
    #[serde(flatten)]
    pub identity: Identity,
    /// It has fallen off the bus.
    pub lost: bool,
    /// From 0 to 1: the share of a healthy GPU's work that it is counted for.
    pub health: Option<f64>,
    /// From 0 to 1.
    pub utilization: Option<f64>,
    pub memory_used_bytes: Option<u64>,
    pub memory_total_bytes: Option<u64>,
    pub power_watts: Option<f64>,
    pub temperature_celsius: Option<u32>,
    pub sm_clock_hertz: Option<f64>,
    pub max_sm_clock_hertz: Option<f64>,
    pub memory_clock_hertz: Option<f64>,
    /// The names in [`THROTTLE_REASONS`] that apply now.
    pub throttle_reasons: Option<Vec<&'static str>>,
    /// Since the driver loaded.
    pub correctable_ecc_errors: Option<u64>,
    pub uncorrectable_ecc_errors: Option<u64>,
    pub correctable_remapped_rows: Option<u64>,
    pub uncorrectable_remapped_rows: Option<u64>,
    pub row_remap_pending: Option<bool>,
    pub row_remap_failed: Option<bool>,
    /// How often each code was raised since the agent started.
    pub xids: BTreeMap<u64, u64>,
    pub pods: Vec<Holder>,
    /// NVML's answer to each call that gave nothing.
    pub unread: BTreeMap<&'static str, String>,
}

/// Remembered, since a GPU that is lost can no longer say who it was.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub uuid: Option<String>,
    pub model: Option<String>,
    /// The N of /dev/nvidiaN.
    pub minor: Option<u32>,
    pub mig_uuids: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Holder {
    pub namespace: String,
    pub pod: String,
}

pub struct ThrottleReason {
    pub bit: u64,
    pub name: &'static str,
    /// The others are how a healthy GPU behaves.
    pub is_fault: bool,
}

pub const THROTTLE_REASONS: [ThrottleReason; 9] = {
    const fn reason(bit: u64, name: &'static str, is_fault: bool) -> ThrottleReason {
        ThrottleReason { bit, name, is_fault }
    }
    [
        reason(0x1, "idle", false),
        reason(0x2, "application_clocks", false),
        reason(0x4, "power_cap", false),
        reason(0x8, "hardware_slowdown", true),
        reason(0x10, "sync_boost", false),
        reason(0x20, "software_thermal", true),
        reason(0x40, "hardware_thermal", true),
        reason(0x80, "power_brake", true),
        reason(0x100, "display_clocks", false),
    ]
};
