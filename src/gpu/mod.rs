//! The NVML agent.
