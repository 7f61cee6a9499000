//! A small network that sees what the regression cannot: the raw shape of the last steps, which
//! profile has fitted lately, and what such situations led to in thousands of other series.

mod inputs;
mod layers;
mod learn;

use std::sync::{Arc, LazyLock};

use burn::tensor::Device;

use inputs::Batch;
pub use inputs::CHOICES;
pub use layers::DENSE;
use layers::Layers;
pub use learn::{Lessons, Schedule, initialise};

use super::quantiles::Roots;
use super::tensors::Tensors;

static PRETRAINED: LazyLock<Arc<Network>> = LazyLock::new(|| {
    let tensors = Tensors::from_bytes(include_bytes!("../../../models/pretrained.safetensors"));
    Arc::new(tensors.and_then(|it| Network::from_tensors(&it, false)).expect("the built-in network is sound"))
});

#[derive(Debug)]
pub struct Network {
    layers: Layers,
}

impl Network {
    pub fn pretrained() -> Arc<Self> {
        PRETRAINED.clone()
    }

    pub fn from_tensors(tensors: &Tensors, with_lstm: bool) -> Result<Self, String> {
        Layers::load(tensors, with_lstm, &Device::flex()).map(|layers| Self { layers })
    }

    /// A network without an LSTM, in the built-in one's memory if they are the same.
    pub fn shared(tensors: &Tensors) -> Result<Arc<Self>, String> {
        let network = Self::from_tensors(tensors, false)?;
        Ok(if network.to_tensors() == PRETRAINED.to_tensors() { Self::pretrained() } else { Arc::new(network) })
    }

    pub fn to_tensors(&self) -> Tensors {
        self.layers.save()
    }

    pub fn batch(&self, rows: usize) -> Batch {
        Batch::with_capacity(rows, self.layers.has_lstm())
    }

    pub fn predict(&self, batch: Batch) -> Vec<Roots> {
        if batch.len() == 0 {
            return Vec::new();
        }
        let units = batch.units.clone();
        let rows = self.layers.infer(batch, &Device::flex()).into_iter().zip(units);
        rows.map(|(quantiles, unit)| quantiles.map(|quantile| unit.zero + unit.size * quantile)).collect()
    }
}
