//! The calls into NVML. Any one of them may fail, and then only its own value is unknown.

use std::{collections::BTreeMap, path::Path};

use nvml_wrapper::{
    Device, EventSet, Nvml,
    bitmasks::event::EventTypes,
    enum_wrappers::device::{Clock, EccCounter, MemoryError, TemperatureSensor},
    enums::{device::SampleValue, event::XidError},
    error::NvmlError,
    structs::device::FieldId,
    sys_exports::field_id,
};

use super::reading::{Gpu, Identity, THROTTLE_REASONS};

/// A GPU that raises XIDs without end must not hold up the readings.
const MOST_EVENTS_AT_ONCE: usize = 256;

#[derive(Debug, thiserror::Error)]
pub enum DriverError {
    #[error("cannot load {library} ({cause}); is the NVIDIA driver installed and mounted in this container?")]
    Load { library: String, cause: NvmlError },
    #[error("NVML did not start: {0}")]
    Start(NvmlError),
    #[error("NVML cannot list the GPUs: {0}")]
    List(NvmlError),
}

pub fn open(library: &Path) -> Result<Nvml, DriverError> {
    Nvml::builder().lib_path(library.as_os_str()).init().map_err(|cause| match cause {
        NvmlError::LibloadingError(_) => DriverError::Load { library: library.display().to_string(), cause },
        cause => DriverError::Start(cause),
    })
}

/// NVML from one start to its first total failure.
pub struct Session<'nvml> {
    nvml: &'nvml Nvml,
    /// A set for each GPU, since a refused registration destroys the set that it was for.
    events: BTreeMap<u32, EventSet<'nvml>>,
}

impl<'nvml> Session<'nvml> {
    pub fn new(nvml: &'nvml Nvml) -> Self {
        Self { nvml, events: BTreeMap::new() }
    }

    pub fn driver_version(&self) -> Option<String> {
        self.nvml.sys_driver_version().ok()
    }

    /// Every GPU, with the XIDs raised since the last call.
    pub fn read(&mut self) -> Result<Vec<Gpu>, DriverError> {
        let count = self.nvml.device_count().map_err(DriverError::List)?;
        Ok((0..count).map(|index| self.read_gpu(index)).collect())
    }

    fn read_gpu(&mut self, index: u32) -> Gpu {
        let mut calls = Calls::default();
        let device = calls.make("device", self.nvml.device_by_index(index));
        let gpu = device.as_ref().map(|device| measure(device, &mut calls)).unwrap_or_default();
        if let Some(device) = device.filter(|_| !self.events.contains_key(&index)) {
            let watch = |set| device.register_events(EventTypes::CRITICAL_XID_ERROR, set).map_err(|it| it.error);
            let set = calls.make("xids", self.nvml.create_event_set().and_then(watch));
            self.events.extend(set.map(|set| (index, set)));
        }
        let xids = self.events.get(&index).map(drain).unwrap_or_default();
        Gpu { index, xids, lost: calls.lost, unread: calls.unread, ..gpu }
    }
}

#[derive(Default)]
struct Calls {
    lost: bool,
    unread: BTreeMap<&'static str, String>,
}

impl Calls {
    fn make<T>(&mut self, name: &'static str, answer: Result<T, NvmlError>) -> Option<T> {
        let note = |error: &NvmlError| {
            self.lost |= matches!(error, NvmlError::GpuLost);
            self.unread.insert(name, error.to_string());
        };
        answer.inspect_err(note).ok()
    }
}

fn measure(device: &Device, calls: &mut Calls) -> Gpu {
    let instances = mig_instances(device);
    // The memory of a partitioned GPU takes privileges to read, and that of its parts does not.
    let memory = match device.memory_info() {
        Err(_) if !instances.is_empty() => instances.iter().map(Device::memory_info).collect(),
        whole => whole.map(|it| vec![it]),
    };
    let memory = calls.make("memory", memory);
    let hertz = |megahertz: u32| f64::from(megahertz) * 1e6;
    let mut ecc = |kind| calls.make("ecc", device.total_ecc_errors(kind, EccCounter::Volatile));
    let (corrected, uncorrected) = (ecc(MemoryError::Corrected), ecc(MemoryError::Uncorrected));
    let mut rows = |id| calls.make("remappedRows", field(device, id));
    Gpu {
        correctable_remapped_rows: rows(field_id::NVML_FI_DEV_REMAPPED_COR),
        uncorrectable_remapped_rows: rows(field_id::NVML_FI_DEV_REMAPPED_UNC),
        row_remap_pending: rows(field_id::NVML_FI_DEV_REMAPPED_PENDING).map(|flag| flag != 0),
        row_remap_failed: rows(field_id::NVML_FI_DEV_REMAPPED_FAILURE).map(|flag| flag != 0),
        identity: Identity {
            uuid: calls.make("uuid", device.uuid()),
            model: calls.make("model", device.name()),
            minor: calls.make("minor", device.minor_number()),
            mig_uuids: instances.iter().filter_map(|instance| instance.uuid().ok()).collect(),
        },
        utilization: calls.make("utilization", device.utilization_rates()).map(|it| f64::from(it.gpu) / 100.0),
        memory_used_bytes: memory.as_ref().map(|parts| parts.iter().map(|it| it.used).sum()),
        memory_total_bytes: memory.as_ref().map(|parts| parts.iter().map(|it| it.total).sum()),
        power_watts: calls.make("power", device.power_usage()).map(|milliwatts| f64::from(milliwatts) / 1000.0),
        temperature_celsius: calls.make("temperature", device.temperature(TemperatureSensor::Gpu)),
        sm_clock_hertz: calls.make("smClock", device.clock_info(Clock::SM)).map(hertz),
        max_sm_clock_hertz: calls.make("maxSmClock", device.max_clock_info(Clock::SM)).map(hertz),
        memory_clock_hertz: calls.make("memoryClock", device.clock_info(Clock::Memory)).map(hertz),
        throttle_reasons: calls.make("throttleReasons", device.current_throttle_reasons()).map(|reasons| {
            THROTTLE_REASONS.iter().filter(|it| reasons.bits() & it.bit != 0).map(|it| it.name).collect()
        }),
        correctable_ecc_errors: corrected,
        uncorrectable_ecc_errors: uncorrected,
        ..Gpu::default()
    }
}

/// Empty without MIG. The slots that hold no instance answer with an error.
fn mig_instances<'nvml>(device: &Device<'nvml>) -> Vec<Device<'nvml>> {
    (0..device.mig_device_count().unwrap_or(0)).filter_map(|slot| device.mig_device_by_index(slot).ok()).collect()
}

fn field(device: &Device, id: u32) -> Result<u64, NvmlError> {
    let sample = device.field_values_for(&[FieldId(id)])?.pop().ok_or(NvmlError::NoData)??;
    match sample.value? {
        SampleValue::U32(value) => Ok(value.into()),
        SampleValue::U64(value) => Ok(value),
        _ => Err(NvmlError::NoData),
    }
}

fn drain(events: &EventSet) -> BTreeMap<u64, u64> {
    let mut counts = BTreeMap::new();
    for event in std::iter::from_fn(|| events.wait(0).ok()).take(MOST_EVENTS_AT_ONCE) {
        if let Some(XidError::Value(code)) = event.event_data {
            *counts.entry(code).or_default() += 1;
        }
    }
    counts
}
