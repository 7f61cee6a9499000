//! What each column of a usage file is.

use crate::{
    evaluate::review::Measure,
    files::{
        FileError,
        table::{Table, words},
    },
};

/// Each measure's headers. The first is the one that is written.
pub(super) fn headers(measure: Measure) -> &'static [&'static str] {
    match measure {
        Measure::Replicas => &["replicas", "replica count", "ready replicas", "desired replicas", "pods", "value"],
        Measure::Gpus => &["gpus"],
        Measure::BusyGpus => &["busy_gpus"],
        Measure::ReservedReplicas => &["reserved_replicas"],
        Measure::PricePerReplicaHour => &["price_per_replica_hour"],
        Measure::RequestsPerSecond => &["requests"],
    }
}

const GPUS_PER_REPLICA: &str = "gpus_per_replica";
const LABELS: [&[&str]; 9] = [
    &["namespace", "scaler_namespace"],
    &["scaler", "service", "deployment"],
    &["pool"],
    &["capacity_type", "capacityType"],
    &["gpu_model", "gpu_type", "gpu"],
    &["team"],
    &["region"],
    &["machine", "instance_type", "machine_type"],
    &["currency"],
];
/// Words that suggest that a column matters, and what such a column could be.
const TELLING_WORDS: [(&[&str], &str); 4] = [
    (&["gpu", "gpus", "accelerator", "accelerators"], "gpus, gpus_per_replica, busy_gpus or gpu_model"),
    (&["region", "location"], "region"),
    (&["purchase", "lifecycle", "spot", "preemptible", "reserved", "capacity", "pricing"], "capacity_type"),
    (&["price", "cost", "currency", "discount"], "price_per_replica_hour"),
];

pub(super) type Labels = [Option<usize>; LABELS.len()];

pub(super) struct UsageColumns {
    pub time: usize,
    /// By [`Measure::ALL`].
    pub measures: [Option<usize>; Measure::ALL.len()],
    /// Only where the GPUs are not counted in all.
    pub gpus_per_replica: Option<usize>,
    pub labels: Labels,
    pub unread: Vec<usize>,
}

impl UsageColumns {
    pub fn find(table: &Table, time: usize) -> Result<Self, FileError> {
        let mut measures = Measure::ALL.map(|measure| table.column(headers(measure)));
        measures[0] = Some(measures[0].map_or_else(|| only_numbers(table, time), Ok)?);
        let has_gpus = table.column(headers(Measure::Gpus)).is_some();
        let gpus_per_replica = table.column(&[GPUS_PER_REPLICA]).filter(|_| !has_gpus);
        let labels = LABELS.map(|names| table.column(names));
        let mut columns = Self { time, measures, gpus_per_replica, labels, unread: Vec::new() };
        let taken = columns.taken();
        columns.unread = table.unread(|column| taken.iter().any(|(it, _)| *it == column));

        // To leave out a count would make every figure several times too small.
        let is_a_count = |column: &&usize| counts_gpus(&table.header()[**column]) && table.is_numeric(**column);
        match columns.unread.iter().find(is_a_count).filter(|_| !has_gpus && gpus_per_replica.is_none()) {
            Some(column) => Err(table.error(table.doubt(*column, "gpus (of all the replicas) or gpus_per_replica"))),
            None => Ok(columns),
        }
    }

    pub fn taken(&self) -> Vec<(usize, String)> {
        let measures = self.measures.into_iter().zip(Measure::ALL.map(meaning));
        let labels = self.labels.into_iter().zip(LABELS.map(|names| names[0]));
        let all = [(Some(self.time), "the time")].into_iter().chain(measures);
        let all = all.chain([(self.gpus_per_replica, "the GPUs of each replica")]).chain(labels);
        all.filter_map(|(column, what)| Some((column?, what.replace('_', " ")))).collect()
    }

    pub fn doubts(&self, table: &Table) -> Vec<String> {
        let doubt = |column: &usize| {
            let header = words(&table.header()[*column]);
            let found = TELLING_WORDS.iter().find(|(telling, _)| header.split(' ').any(|word| telling.contains(&word)));
            found.map(|(_, names)| table.remark(&table.doubt(*column, names)))
        };
        self.unread.iter().filter_map(doubt).collect()
    }
}

fn meaning(measure: Measure) -> &'static str {
    match measure {
        Measure::Replicas => "replicas",
        Measure::Gpus => "the GPUs of all of them",
        Measure::BusyGpus => "busy GPUs",
        Measure::ReservedReplicas => "replicas paid for",
        Measure::PricePerReplicaHour => "the price of a replica for an hour",
        Measure::RequestsPerSecond => "requests in the step",
    }
}

fn counts_gpus(header: &str) -> bool {
    let counting = ["count", "num", "number", "of", "n", "total", "per", "pod", "replica", "requested", "allocated"];
    let header = words(header);
    let rest: String = header.split(' ').filter(|word| !counting.contains(word)).collect();
    ["gpu", "gpus", "gpucount", "numgpus", "accelerator", "accelerators", "acceleratorcount"].contains(&rest.as_str())
}

/// The only column besides the time, unless its name says that it is something else.
fn only_numbers(table: &Table, time_column: usize) -> Result<usize, FileError> {
    let is_requests = table.column(headers(Measure::RequestsPerSecond)).is_some();
    match table.header().len() {
        2 if is_requests => Err(table.error("it holds requests and no replicas; give it as --demand, with a --scaler")),
        2 => Ok(1 - time_column),
        _ => Err(table.error(format!(
            "it has no column named replicas, only: {}; name it with --map replicas=COLUMN",
            table.all_names()
        ))),
    }
}
