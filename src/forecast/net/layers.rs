//! The network as a burn module.

use burn::module::{Module, Param};
use burn::nn::{GateController, Linear, Lstm, LstmConfig};
use burn::tensor::activation::{relu, softmax};
use burn::tensor::{Device, Tensor, TensorData};

use super::inputs::{Batch, CHOICES, INPUTS, SEQUENCE, YARDSTICKS};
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

    /// Four ordered quantiles for each row, in the row's unit.
    pub fn forward(&self, batch: Batch, device: &Device) -> Tensor<2> {
        let rows = batch.len();
        let mut hidden = self.first.forward(matrix(batch.inputs, INPUTS, device));
        if let Some((memory, sequences)) = self.memory.as_ref().zip(batch.sequences) {
            let origins = sequences.len() / SEQUENCE;
            let (_, state) =
                memory.lstm.forward(matrix(sequences, SEQUENCE, device).reshape([origins, SEQUENCE, 1]), None);
            let recalled = memory.readout.forward(state.hidden).reshape([origins, 1, FIRST]);
            hidden = (hidden.reshape([origins, rows / origins, FIRST]) + recalled).reshape([rows, FIRST]);
        }
        let hidden = relu(self.second.forward(relu(hidden)));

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

pub fn matrix(values: Vec<f32>, columns: usize, device: &Device) -> Tensor<2> {
    let shape = [values.len() / columns, columns];
    Tensor::from_data(TensorData::new(values, shape), device)
}

pub fn values<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    tensor.into_data().try_into_vec().expect("tensors here are of 32-bit floats")
}
