//! Named arrays of floats, in and out of the safetensors layout.

use std::collections::{BTreeMap, HashMap};

use safetensors::tensor::{Dtype, SafeTensors, TensorView};

#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tensors(pub BTreeMap<String, Array>);

/// The only key under `__metadata__`. The library writes several in no fixed order.
const METADATA_KEY: &str = "foresail";

impl Tensors {
    pub fn insert(&mut self, name: &str, shape: &[usize], values: Vec<f32>) {
        self.0.insert(name.to_owned(), Array { shape: shape.to_vec(), values });
    }

    pub fn get(&self, name: &str, shape: &[usize]) -> Result<&[f32], String> {
        let array = self.0.get(name).ok_or_else(|| format!("it has no tensor {name}"))?;
        if array.shape != shape {
            return Err(format!("tensor {name} has the shape {:?} instead of {shape:?}", array.shape));
        }
        if !array.values.iter().all(|value| value.is_finite()) {
            return Err(format!("tensor {name} holds a value that is not a finite number"));
        }
        Ok(&array.values)
    }

    pub fn to_bytes(&self, metadata: Option<String>) -> Vec<u8> {
        let bytes: Vec<Vec<u8>> =
            self.0.values().map(|array| array.values.iter().flat_map(|value| value.to_le_bytes()).collect()).collect();
        let views = self.0.iter().zip(&bytes).map(|((name, array), bytes)| {
            (name, TensorView::new(Dtype::F32, array.shape.clone(), bytes).expect("an array fills its shape"))
        });
        let metadata = metadata.map(|text| HashMap::from([(METADATA_KEY.to_owned(), text)]));
        safetensors::serialize(views, metadata).expect("arrays of floats can be written")
    }

    /// Foresail's entry in the header, if this is a safetensors file that has one.
    pub fn metadata(bytes: &[u8]) -> Result<Option<String>, String> {
        let (_, header) = SafeTensors::read_metadata(bytes).map_err(|error| error.to_string())?;
        Ok(header.metadata().as_ref().and_then(|entries| entries.get(METADATA_KEY).cloned()))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, String> {
        let file = SafeTensors::deserialize(bytes).map_err(|error| error.to_string())?;
        let arrays = file.iter().map(|(name, view)| {
            if view.dtype() != Dtype::F32 {
                return Err(format!("tensor {name} is not of 32-bit floats"));
            }
            let values = view.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
            Ok((name.to_owned(), Array { shape: view.shape().to_vec(), values }))
        });
        arrays.collect::<Result<_, _>>().map(Self)
    }
}
