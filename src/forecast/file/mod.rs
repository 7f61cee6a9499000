//! A trained model as one safetensors file, with a version and a checksum.
//!
//! The checksum is the SHA-256 of the whole file with the checksum's own 64 digits set to `0`.

mod contents;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::explanation::mean;
use super::model::Model;
use super::quantiles::steps_in;
use super::tensors::Tensors;
use super::{ModelKind, Score};
use crate::spec::ForecastSettings;
use crate::units::{Sample, Series, number};

const BLANK_CHECKSUM: &str = "0000000000000000000000000000000000000000000000000000000000000000";

/// One service's demand seldom changes by this factor while a model is kept.
const UNLIKE_LEVELS: f64 = 4.0;

#[derive(Clone, Debug)]
pub struct ModelFile {
    description: Description,
    checksum: String,
    model: Arc<Model>,
}

/// What a model was trained on, and how it did.
#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    pub kind: ModelKind,
    pub from: Timestamp,
    pub until: Timestamp,
    pub step: SignedDuration,
    pub horizon: SignedDuration,
    /// The steps learned from: no gaps, exclusions or lower bounds.
    pub known_steps: usize,
    pub time_zone: String,
    pub seed: u64,
    /// On the last days of that history, each forecast by weights that were fitted without it.
    pub score: Score,
    pub written_by: String,
    /// The scaler that it was trained for, where that was known.
    pub scaler: Option<String>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ModelFileError {
    #[error("this is not a model file: it has {0} bytes, and a model has at most {max}", max = ModelFile::MAX_BYTES)]
    TooLarge(usize),
    #[error("this is not a model file, or it was cut short: {0}")]
    NotSafetensors(String),
    #[error("this is a safetensors file, but not a model from `foresail train`")]
    Foreign,
    #[error("the model is in format {0} and this release reads up to {known}; upgrade Foresail", known = ModelFile::FORMAT)]
    Newer(u32),
    #[error("the model file is damaged: its contents do not match its checksum")]
    Checksum,
    #[error("the model file is damaged: {0}")]
    Damaged(String),
}

/// Why a sound model cannot serve a given series.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unsuitable {
    #[error("the model was trained on steps of {trained:#}, and this demand has steps of {needed:#}")]
    Step { trained: SignedDuration, needed: SignedDuration },
    #[error("the model forecasts {trained:#} ahead and {needed:#} is needed; train it with that horizon")]
    Horizon { trained: SignedDuration, needed: SignedDuration },
}

/// The part of the header that every format shares.
#[derive(Deserialize)]
struct Envelope {
    format: u32,
    #[serde(default)]
    sha256: String,
}

impl ModelFile {
    pub const FORMAT: u32 = 2;
    /// What a ConfigMap can hold.
    pub const MAX_BYTES: usize = 1 << 20;

    pub(super) fn new(description: Description, model: Arc<Model>) -> Self {
        let checksum = sha256(&contents::write(&description, &model, BLANK_CHECKSUM));
        Self { description, checksum, model }
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ModelFileError> {
        if bytes.len() > Self::MAX_BYTES {
            return Err(ModelFileError::TooLarge(bytes.len()));
        }
        let header =
            Tensors::metadata(bytes).map_err(ModelFileError::NotSafetensors)?.ok_or(ModelFileError::Foreign)?;
        let envelope: Envelope = serde_json::from_str(&header)
            .map_err(|error| ModelFileError::Damaged(format!("its header is invalid: {error}")))?;
        if envelope.format > Self::FORMAT {
            return Err(ModelFileError::Newer(envelope.format));
        }
        if blanked(bytes, &envelope.sha256).is_none_or(|blanked| sha256(&blanked) != envelope.sha256) {
            return Err(ModelFileError::Checksum);
        }
        let (description, model) = contents::read(&header, bytes).map_err(ModelFileError::Damaged)?;
        Ok(Self { description, checksum: envelope.sha256, model: Arc::new(model) })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let write = |checksum: &str| contents::write(&self.description, &self.model, checksum);
        // A file from another writer may have been laid out differently, and so had another checksum.
        write(&sha256(&write(BLANK_CHECKSUM)))
    }

    pub fn for_scaler(self, scaler: Option<String>) -> Self {
        Self::new(Description { scaler, ..self.description }, self.model)
    }

    pub fn pinned_name(&self) -> String {
        format!("{} (pinned {:.8})", self.description.kind, self.checksum)
    }

    pub fn doubt_about_scaler(&self, scaler: &str) -> Option<String> {
        let own = self.description.scaler.as_deref().filter(|own| *own != scaler)?;
        Some(format!("it was trained for the scaler {own:?}, and this is {scaler:?}"))
    }

    /// A file need not name its service, but it knows how busy that was.
    pub fn doubt_about_level(&self, demand: &Series) -> Option<String> {
        let then = f64::from(self.model.regression.typical).powi(2);
        let now = mean(demand.samples().filter_map(Sample::rate).map(f64::sqrt))?.powi(2);
        let (then_shown, now_shown) = (number(then), number(now));
        (then.max(now) > UNLIKE_LEVELS * then.min(now))
            .then(|| format!("it was trained on about {then_shown} requests a second, and this demand has {now_shown}"))
    }

    pub fn description(&self) -> &Description {
        &self.description
    }

    /// 64 hexadecimal digits.
    pub fn checksum(&self) -> &str {
        &self.checksum
    }

    pub fn suits(&self, step: SignedDuration, settings: &ForecastSettings) -> Result<(), Unsuitable> {
        if step != self.description.step {
            return Err(Unsuitable::Step { trained: self.description.step, needed: step });
        }
        if steps_in(settings.horizon, step) > self.model.layout.leads {
            return Err(Unsuitable::Horizon { trained: self.description.horizon, needed: settings.horizon });
        }
        Ok(())
    }

    pub(super) fn model(&self) -> &Arc<Model> {
        &self.model
    }
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

fn blanked(bytes: &[u8], checksum: &str) -> Option<Vec<u8>> {
    let start = bytes.windows(BLANK_CHECKSUM.len()).position(|window| window == checksum.as_bytes())?;
    Some([&bytes[..start], BLANK_CHECKSUM.as_bytes(), &bytes[start + BLANK_CHECKSUM.len()..]].concat())
}
