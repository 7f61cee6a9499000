//! The GPUs in the clouds' machines. A bill names the machine, and seldom what is in it.

use std::str::FromStr;

use super::Listing;

/// The start of a name, the GPU, and each size with its count.
type Family = (&'static str, &'static str, &'static [(&'static str, u32)]);

const AWS_G: &[(&str, u32)] = &[
    ("xlarge", 1),
    ("2xlarge", 1),
    ("4xlarge", 1),
    ("8xlarge", 1),
    ("16xlarge", 1),
    ("12xlarge", 4),
    ("24xlarge", 4),
    ("48xlarge", 8),
    ("metal", 8),
];
const GOOGLE_A: &[(&str, u32)] = &[("1g", 1), ("2g", 2), ("4g", 4), ("8g", 8), ("16g", 16)];
const FAMILIES: &[Family] = &[
    ("g4dn.", "T4", AWS_G),
    ("g5.", "A10G", AWS_G),
    ("g6.", "L4", AWS_G),
    ("g6e.", "L40S", AWS_G),
    ("p3.", "V100", &[("2xlarge", 1), ("8xlarge", 4), ("16xlarge", 8)]),
    ("p3dn.", "V100-32GB", &[("24xlarge", 8)]),
    ("p4d.", "A100-40GB", &[("24xlarge", 8)]),
    ("p4de.", "A100-80GB", &[("24xlarge", 8)]),
    ("p5.", "H100", &[("4xlarge", 1), ("48xlarge", 8)]),
    ("p5e.", "H200", &[("48xlarge", 8)]),
    ("p5en.", "H200", &[("48xlarge", 8)]),
    ("p6-b200.", "B200", &[("48xlarge", 8)]),
    ("a2-highgpu-", "A100-40GB", GOOGLE_A),
    ("a2-megagpu-", "A100-40GB", GOOGLE_A),
    ("a2-ultragpu-", "A100-80GB", GOOGLE_A),
    ("a3-highgpu-", "H100-80GB", GOOGLE_A),
    ("a3-megagpu-", "H100-80GB-mega", GOOGLE_A),
    ("a3-ultragpu-", "H200", GOOGLE_A),
    ("a4-highgpu-", "B200", GOOGLE_A),
    ("g2-standard-", "L4", &[("4", 1), ("8", 1), ("12", 1), ("16", 1), ("32", 1), ("24", 2), ("48", 4), ("96", 8)]),
    ("standard_nc", "T4", &[("4as_t4_v3", 1), ("8as_t4_v3", 1), ("16as_t4_v3", 1), ("64as_t4_v3", 4)]),
    ("standard_nc", "A100-80GB", &[("24ads_a100_v4", 1), ("48ads_a100_v4", 2), ("96ads_a100_v4", 4)]),
    ("standard_nc", "H100-NVL", &[("40ads_h100_v5", 1), ("80adis_h100_v5", 2)]),
    ("standard_nd", "A100-40GB", &[("96asr_v4", 8)]),
    ("standard_nd", "A100-80GB", &[("96amsr_a100_v4", 8)]),
    ("standard_nd", "H100", &[("96isr_h100_v5", 8)]),
    ("standard_nd", "H200", &[("96isr_h200_v5", 8)]),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Machine {
    /// In lower case.
    pub name: String,
    pub gpu_model: String,
    pub gpus: u32,
}

impl FromStr for Machine {
    type Err = &'static str;

    /// Reads `NAME=[GPU:]COUNT`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "give NAME=GPU:COUNT, such as p5.48xlarge=H100:8";
        let (name, gpus) = text.rsplit_once('=').ok_or(FORM)?;
        let (gpu_model, count) = gpus.rsplit_once(':').unwrap_or(("", gpus));
        let gpus = count.parse().ok().filter(|count| (1..=1024).contains(count)).ok_or(FORM)?;
        Ok(Self { name: name.trim().to_lowercase(), gpu_model: gpu_model.to_owned(), gpus })
    }
}

impl Machine {
    /// Of two with one name, the later counts: the user's word beats a price list's, and that beats Foresail's.
    pub fn all(listed: &[Listing], stated: &[Self]) -> Vec<Self> {
        let well_known = FAMILIES.iter().flat_map(|(start, gpu, sizes)| {
            let machine = move |(size, gpus): &(&str, u32)| Self {
                name: format!("{start}{size}"),
                gpu_model: (*gpu).to_owned(),
                gpus: *gpus,
            };
            sizes.iter().map(machine)
        });
        let listed = listed.iter().filter(|it| !it.instance.is_empty());
        let listed =
            listed.map(|it| Self { name: it.instance.to_lowercase(), gpu_model: it.gpu_model.clone(), gpus: it.gpus });
        well_known.chain(listed).chain(stated.iter().cloned()).collect()
    }
}
