//! SkyPilot's catalogue: a cloud's `vms.csv`, with a row for each machine in each zone, in dollars an hour.

use std::collections::BTreeMap;

use crate::{
    evaluate::review::Listing,
    files::{Read, table::Table},
};

pub(super) const GPU_MODEL: &str = "AcceleratorName";
const COLUMNS: [(&str, &str); 5] = [
    ("InstanceType", "instance"),
    (GPU_MODEL, "gpu"),
    ("AcceleratorCount", "gpus"),
    ("Price", "on_demand_usd_h"),
    ("SpotPrice", "spot_usd_h"),
];

/// Gives a catalogue the headers of a price list, and says whether it is one.
pub(super) fn adopt(table: &mut Table) -> bool {
    let is_catalogue = table.column(&[GPU_MODEL]).is_some() && table.column(&["AcceleratorCount"]).is_some();
    for (written, name) in COLUMNS.iter().filter(|_| is_catalogue) {
        table.rename(written, name);
    }
    is_catalogue
}

/// One listing for each machine and region, at the dearest of its zones' prices.
pub(super) fn join_zones(list: &mut Read<Vec<Listing>>, table: &Table, without_gpus: usize) {
    let mut joined: BTreeMap<(String, String), Listing> = BTreeMap::new();
    let mut has_gpus_apart = false;
    for mut listing in list.content.drain(..) {
        if listing.instance.is_empty() {
            (listing.instance, has_gpus_apart) = (format!("{}:{}", listing.gpu_model, listing.gpus), true);
        }
        let dearer = |a: Option<f64>, b: Option<f64>| a.into_iter().chain(b).reduce(f64::max);
        let known = joined.entry((listing.instance.clone(), listing.region.clone())).or_insert_with(|| listing.clone());
        (known.on_demand, known.spot) = (dearer(known.on_demand, listing.on_demand), dearer(known.spot, listing.spot));
    }
    list.content.extend(joined.into_values());
    let taken = format!("took the dearest zone of each region, and left out {without_gpus} rows with no GPU");
    list.notes.push(table.remark(&taken));
    if has_gpus_apart {
        list.warnings.push(table.remark("its rows with no InstanceType price GPUs alone, without a machine"));
    }
}
