//! Prices, and which source wins. All are for one GPU for an hour.

use std::str::FromStr;

use crate::spec::{CapacityType, parse_price};

/// A price that the user states. It beats every other.
#[derive(Clone, Debug, PartialEq)]
pub struct StatedPrice {
    /// The type of GPU, or the zone, that it is for. `None` for all.
    pub scope: Option<String>,
    pub capacity_type: CapacityType,
    pub price: f64,
}

impl FromStr for StatedPrice {
    type Err = String;

    /// Reads `[SCOPE:]TYPE=PRICE`.
    fn from_str(text: &str) -> Result<Self, String> {
        let (name, price) = text.rsplit_once('=').ok_or("give TYPE=PRICE, such as on-demand=3.50")?;
        let (scope, kind) = name.rsplit_once(':').map_or((None, name), |(scope, kind)| (Some(scope.to_owned()), kind));
        let capacity_type =
            CapacityType::from_label(kind).ok_or(format!("{kind:?} is not reserved, on-demand or spot"))?;
        Ok(Self { scope, capacity_type, price: parse_price(price)? })
    }
}

/// One machine in one region, from a price list.
#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    pub instance: String,
    pub region: String,
    pub gpu_model: String,
    pub gpus: u32,
    pub on_demand: Option<f64>,
    pub spot: Option<f64>,
    /// Dearest first.
    pub reserved: Vec<Offer>,
    /// Empty where the list names none.
    pub currency: String,
}

/// A commitment on sale.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Offer {
    /// Empty for a price that is not from a list.
    pub name: String,
    /// With what is paid up front spread over the term.
    pub price: f64,
    pub months: Option<f64>,
    /// For one GPU, once.
    pub up_front: f64,
}

impl Listing {
    pub(super) fn is_in(&self, region: &str) -> bool {
        !region.is_empty() && self.region.eq_ignore_ascii_case(region)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prices {
    pub stated: Vec<StatedPrice>,
    pub listed: Vec<Listing>,
}

impl Prices {
    /// A price for the GPU by name beats one for all, and a later one an earlier.
    pub(super) fn stated(&self, gpu_model: &str, capacity_type: CapacityType) -> Option<f64> {
        let of_type = self.stated.iter().filter(|it| it.capacity_type == capacity_type);
        let fitting = of_type.filter(|it| it.scope.as_ref().is_none_or(|name| is_same_gpu(name, gpu_model)));
        fitting.max_by_key(|it| it.scope.as_ref().map(String::len)).map(|it| it.price)
    }

    /// The machines that this GPU may come in. Usage that names no GPU could be on any.
    pub(super) fn listings(&self, gpu_model: &str) -> Vec<&Listing> {
        self.listed.iter().filter(|it| gpu_model.is_empty() || is_same_gpu(&it.gpu_model, gpu_model)).collect()
    }
}

/// Whether every word of `name` is in `gpu_model`, so that a list's `H100-80GB` finds a node's `NVIDIA-H100-80GB-HBM3`.
pub(super) fn is_same_gpu(name: &str, gpu_model: &str) -> bool {
    let (name, model) = (words(name), words(gpu_model));
    let within = |part: &[String], whole: &[String]| !part.is_empty() && part.iter().all(|word| whole.contains(word));
    within(&name, &model) || within(&model, &name)
}

/// One spelling for NVML's `NVIDIA H100 80GB HBM3` and a node label's `NVIDIA-H100-80GB-HBM3-SHARED`.
pub(super) fn canonical_gpu(gpu_model: &str) -> String {
    words(gpu_model).join("-")
}

fn words(name: &str) -> Vec<String> {
    let words = name.split(|c: char| c.is_whitespace() || c == '-' || c == '_').map(str::to_uppercase);
    words.filter(|word| !["", "NVIDIA", "TESLA", "SHARED"].contains(&word.as_str())).collect()
}

impl std::fmt::Display for Listing {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(format!("{} {}", self.instance, self.region).trim())
    }
}
