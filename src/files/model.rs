//! A model file on disk.

use std::path::Path;

use super::{FileError, read_bytes};
use crate::forecast::ModelFile;

pub fn read_model(path: &Path) -> Result<ModelFile, FileError> {
    let bytes = read_bytes(path, ModelFile::MAX_BYTES.div_ceil(1 << 20) as u64)?;
    ModelFile::from_bytes(&bytes).map_err(|error| FileError::new(path, error.to_string()))
}
