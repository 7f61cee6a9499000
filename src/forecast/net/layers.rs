//! The network as a burn module.

use burn::module::{Module, Param};
use burn::nn::{GateController, Linear, Lstm, LstmConfig};
use burn::tensor::activation::{relu, softmax};
use burn::tensor::{Device, Tensor, TensorData};
use wide::f32x8;

use super::inputs::{Batch, CHOICES, INPUTS, SEQUENCE, YARDSTICKS};
use crate::forecast::features::dot;
use crate::forecast::tensors::Tensors;

const FIRST: usize = 96;
const SECOND: usize = 64;
const MEMORY: usize = 16;

/// Each linear layer's name, inputs and outputs.
pub type Shape = (&'static str, usize, usize);

pub const DENSE: [Shape; 4] = [
    ("network.first", INPUTS, FIRST),
    ("network.second", FIRST, SECOND),
    ("network.median", SECOND, CHOICES),
    ("network.widths", SECOND, 3 * YARDSTICKS),
];

pub const RECURRENT: [Shape; 9] = [
    ("lstm.input.step", 1, MEMORY),
    ("lstm.input.state", MEMORY, MEMORY),
    ("lstm.forget.step", 1, MEMORY),
    ("lstm.forget.state", MEMORY, MEMORY),
    ("lstm.output.step", 1, MEMORY),
    ("lstm.output.state", MEMORY, MEMORY),
    ("lstm.cell.step", 1, MEMORY),
    ("lstm.cell.state", MEMORY, MEMORY),
    ("lstm.readout", MEMORY, FIRST),
];

#[derive(Module, Debug)]
pub struct Layers {
    first: Linear,
    second: Linear,
    median: Linear,
    widths: Linear,
    memory: Option<Memory>,
}

#[derive(Module, Debug)]
struct Memory {
    lstm: Lstm,
    readout: Linear,
}

impl Layers {
    pub fn load(tensors: &Tensors, with_lstm: bool, device: &Device) -> Result<Self, String> {
        let linear = |(name, inputs, outputs): Shape| {
            let weight = tensors.get(&format!("{name}.weight"), &[inputs, outputs])?.to_vec();
            let bias = tensors.get(&format!("{name}.bias"), &[outputs])?.to_vec();
            Ok::<_, String>(Linear {
                weight: Param::from_data(TensorData::new(weight, [inputs, outputs]), device),
                bias: Some(Param::from_data(TensorData::new(bias, [outputs]), device)),
            })
        };
        let memory = || {
            let gate = |index: usize| {
                let (input_transform, hidden_transform) =
                    (linear(RECURRENT[2 * index])?, linear(RECURRENT[2 * index + 1])?);
                Ok::<_, String>(GateController { input_transform, hidden_transform })
            };
            let mut lstm = LstmConfig::new(1, MEMORY, true).init(device);
            (lstm.input_gate, lstm.forget_gate) = (gate(0)?, Some(gate(1)?));
            (lstm.output_gate, lstm.cell_gate) = (gate(2)?, gate(3)?);
            Ok::<_, String>(Memory { lstm, readout: linear(RECURRENT[8])? })
        };
        let [first, second, median, widths] = DENSE.map(linear);
        let memory = with_lstm.then(memory).transpose()?;
        Ok(Self { first: first?, second: second?, median: median?, widths: widths?, memory })
    }

    pub fn save(&self) -> Tensors {
        let mut linears = vec![&self.first, &self.second, &self.median, &self.widths];
        if let Some(Memory { lstm, readout }) = &self.memory {
            let gates =
                [Some(&lstm.input_gate), lstm.forget_gate.as_ref(), Some(&lstm.output_gate), Some(&lstm.cell_gate)];
            linears
                .extend(gates.into_iter().flatten().flat_map(|gate| [&gate.input_transform, &gate.hidden_transform]));
            linears.push(readout);
        }
        let mut tensors = Tensors::default();
        for (linear, (name, inputs, outputs)) in linears.into_iter().zip(DENSE.into_iter().chain(RECURRENT)) {
            tensors.insert(&format!("{name}.weight"), &[inputs, outputs], values(linear.weight.val()));
            if let Some(bias) = &linear.bias {
                tensors.insert(&format!("{name}.bias"), &[outputs], values(bias.val()));
            }
        }
        tensors
    }

    pub fn has_lstm(&self) -> bool {
        self.memory.is_some()
    }

    fn hidden(&self, inputs: Vec<f32>, sequences: Option<Vec<f32>>, device: &Device) -> Tensor<2> {
        let rows = inputs.len() / INPUTS;
        let mut hidden = self.first.forward(matrix(inputs, INPUTS, device));
        if let Some((memory, sequences)) = self.memory.as_ref().zip(sequences) {
            let origins = sequences.len() / SEQUENCE;
            let (_, state) =
                memory.lstm.forward(matrix(sequences, SEQUENCE, device).reshape([origins, SEQUENCE, 1]), None);
            let recalled = memory.readout.forward(state.hidden).reshape([origins, 1, FIRST]);
            hidden = (hidden.reshape([origins, rows / origins, FIRST]) + recalled).reshape([rows, FIRST]);
        }
        relu(self.second.forward(relu(hidden)))
    }

    /// What [`Self::forward`] gives, without gradients. Combining a row in one pass takes a fraction of the time.
    pub fn infer(&self, batch: Batch, device: &Device) -> Vec<[f32; 4]> {
        let hidden = self.hidden(batch.inputs, batch.sequences, device);
        let (scores, weights) = (values(self.median.forward(hidden.clone())), values(self.widths.forward(hidden)));
        let (scores, choices) = (scores.as_chunks().0, batch.choices.as_chunks().0);
        let (weights, yardsticks) = (weights.as_chunks().0.as_chunks().0, batch.yardsticks.as_chunks().0);
        let median = |row: usize| softmax_mean(&scores[row], &choices[row]);
        (0..scores.len()).map(|row| quantiles(median(row), &weights[row], &yardsticks[row])).collect()
    }

    /// Four ordered quantiles for each row, in the row's unit.
    pub fn forward(&self, batch: Batch, device: &Device) -> Tensor<2> {
        let hidden = self.hidden(batch.inputs, batch.sequences, device);
        let shares = softmax(self.median.forward(hidden.clone()), 1);
        let median = (shares * matrix(batch.choices, CHOICES, device)).sum_dim(1);

        // Squares keep every width positive, so quantiles cannot cross.
        let weights = self.widths.forward(hidden);
        let thrice: Vec<_> = batch.yardsticks.chunks(YARDSTICKS).flat_map(|row| [row; 3]).collect();
        let parts = weights.clone() * weights * matrix(thrice.concat(), 3 * YARDSTICKS, device);
        let counts_towards =
            (0..3 * YARDSTICKS).flat_map(|part| (0..4).map(move |at| f32::from(part / YARDSTICKS < at)));
        parts.matmul(matrix(counts_towards.collect(), 4, device)) + median
    }
}

fn softmax_mean(scores: &[f32; CHOICES], choices: &[f32; CHOICES]) -> f32 {
    const PADDED: usize = CHOICES.next_multiple_of(8);
    // Padding with a real score leaves the highest as it is.
    let mut shares = [scores[0]; PADDED];
    shares[..CHOICES].copy_from_slice(scores);
    let lanes = shares.as_chunks_mut::<8>().0;
    let highest = lanes.iter().fold(f32x8::splat(scores[0]), |highest, &lane| highest.fast_max(lane.into()));
    let highest = highest.to_array().into_iter().fold(scores[0], f32::max);
    for lane in lanes {
        *lane = (f32x8::from_array(*lane) - highest).exp().to_array();
    }
    dot(&shares[..CHOICES], choices) / dot(&shares[..CHOICES], &[1.0; CHOICES])
}

fn quantiles(median: f32, weights: &[[f32; YARDSTICKS]; 3], yardsticks: &[f32; YARDSTICKS]) -> [f32; 4] {
    let mut quantiles = [median; 4];
    for (below, weights) in weights.iter().enumerate() {
        let squares: [f32; YARDSTICKS] = std::array::from_fn(|at| weights[at] * weights[at]);
        quantiles[below + 1] = quantiles[below] + dot(&squares, yardsticks);
    }
    quantiles
}

pub fn matrix(values: Vec<f32>, columns: usize, device: &Device) -> Tensor<2> {
    let shape = [values.len() / columns, columns];
    Tensor::from_data(TensorData::new(values, shape), device)
}

pub fn values<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    tensor.into_data().try_into_vec().expect("tensors here are of 32-bit floats")
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use rand::{Rng, SeedableRng};
    use rand_pcg::Pcg64;

    use super::super::Network;
    use super::super::inputs::Unit;
    use super::*;

    #[test]
    fn inference_gives_what_training_optimised() {
        const ROWS: usize = 50;
        let batch = || {
            let mut random = Pcg64::seed_from_u64(1);
            let mut draw = |columns: usize, range: Range<f32>| {
                (0..ROWS * columns).map(|_| random.random_range(range.clone())).collect()
            };
            Batch {
                inputs: draw(INPUTS, -6.0..6.0),
                choices: draw(CHOICES, -20.0..20.0),
                yardsticks: draw(YARDSTICKS, 0.0..5.0),
                sequences: None,
                units: vec![Unit { zero: 0.0, size: 1.0 }; ROWS],
            }
        };
        let (network, device) = (Network::pretrained(), Device::flex());
        let inferred = network.layers.infer(batch(), &device).concat();
        let trained = values(network.layers.forward(batch(), &device));
        assert_eq!(inferred.len(), trained.len());
        for (inferred, trained) in inferred.into_iter().zip(trained) {
            assert!((inferred - trained).abs() < 1e-4 * (1.0 + trained.abs()), "{inferred} against {trained}");
        }
    }
}
