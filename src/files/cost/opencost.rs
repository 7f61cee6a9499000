//! OpenCost's allocations: its daily CSV export, or a saved reply of its `/allocation` API.

use std::{
    collections::{BTreeMap, HashMap},
    io::BufReader,
};

use jiff::Timestamp;
use serde::Deserialize;

use super::{
    ledger::{Account, Charge, Hours, Ledger},
    rows::label,
};
use crate::{
    evaluate::review::PoolId,
    files::{
        FileError,
        table::{Pieces, Table},
        text::TextStream,
    },
    units::number,
};

const DAY: i64 = 86_400;
const COLUMNS: [(&str, &str); 5] = [
    ("Date", "the day"),
    ("Namespace", "the namespace"),
    ("ControllerName", "the scaler"),
    ("GPUs", "a container's GPUs while it ran"),
    ("GPUCost", "their cost"),
];
const GPUS_ALONE: &str = "OpenCost's prices are for GPUs alone, without their machines' cores and memory";

pub(super) fn is_export(header: &Table) -> bool {
    COLUMNS.iter().all(|(name, _)| header.column(&[name]).is_some())
}

/// A row does not say how long its container ran. That follows from its cost, once the price is known.
#[derive(Default)]
struct Workload {
    /// With the GPUs of each day's containers as if all had run all day.
    days: Hours,
    /// The most that one of its GPUs cost in a day, for an hour of that.
    price: f64,
}

pub(super) fn read_export(pieces: Pieces, ledger: &mut Ledger) -> Result<(), FileError> {
    let header = pieces.header();
    header.check_where()?;
    let (mut workloads, mut note, mut without_gpus) = (HashMap::new(), None, 0);
    pieces.for_each(|mut table| {
        table.take_times_as_utc();
        let columns = COLUMNS.map(|(name, _)| table.column(&[name]).expect("the header has it"));
        let labels = label_columns(&table);
        note.get_or_insert_with(|| {
            let figures = columns.into_iter().zip(COLUMNS.map(|(_, what)| what.to_owned()));
            table
                .account(&figures.chain(labels.iter().map(|column| (*column, "labels".to_owned()))).collect::<Vec<_>>())
        });
        without_gpus += add_rows(&table, columns, &labels, &mut workloads, ledger)?;
        Ok(())
    })?;
    if workloads.is_empty() {
        ledger.refuse_if_alone(header.error("it is an OpenCost export in which nothing has a GPU"));
    }
    for (account, Workload { days, price }) in workloads {
        for charge in days.charges() {
            let unit_hours = if price > 0.0 { charge.cost / price } else { charge.unit_hours };
            ledger.add_use(account.clone(), &Charge { unit_hours, ..charge });
        }
    }
    ledger.notes.extend(note);
    ledger.notes.push(header.remark(&format!("left out {without_gpus} rows with no GPU. {GPUS_ALONE}")));
    ledger.warnings.push(header.remark(
        "it is by the day, so it hides peaks and troughs, and the advice may be too high. A workload's hours are its cost \
         over the price of its dearest whole day. A reply of /allocation with step=1h has neither fault",
    ));
    Ok(())
}

fn label_columns(table: &Table) -> Vec<usize> {
    let is_labels = |name: &str| name == "labels" || name == "team" || name.starts_with("label_");
    (0..table.header().len()).filter(|column| is_labels(&table.header()[*column].to_lowercase())).collect()
}

/// Returns the number of rows with no GPU.
fn add_rows(
    table: &Table,
    [date, namespace, controller, gpus, cost]: [usize; 5],
    labels: &[usize],
    workloads: &mut HashMap<Account, Workload>,
    ledger: &mut Ledger,
) -> Result<usize, FileError> {
    let (days, counts, costs) = (table.times(date)?.values, table.numbers(gpus)?, table.numbers(cost)?);
    let mut without_gpus = 0;
    for row in 0..table.len() {
        let period = days[row].as_second()..days[row].as_second() + DAY;
        ledger.cover(&period).map_err(|problem| table.error_at(row, problem))?;
        let Some(count) = counts[row].filter(|count| *count > 0.0) else {
            without_gpus += 1;
            continue;
        };
        let mut all = BTreeMap::new();
        for &column in labels.iter().filter(|column| !table.cell(row, **column).is_empty()) {
            match (table.header()[column].to_lowercase().as_str(), table.cell(row, column)) {
                ("labels", json) => {
                    let unreadable = |_| table.cell_error(row, column, "is not a JSON object of labels");
                    all.append(&mut serde_json::from_str(json).map_err(unreadable)?);
                }
                (name, value) => drop(all.insert(name.trim_start_matches("label_").to_owned(), value.to_owned())),
            }
        }
        let workload: &mut Workload = workloads
            .entry(account(table.cell(row, namespace), table.cell(row, controller), &all, ledger))
            .or_default();
        let cost = costs[row].ok_or_else(|| table.cell_error(row, cost, "has no value, though the row has GPUs"))?;
        let charge = Charge { period, unit_hours: 24.0 * count, cost };
        workload.price = workload.price.max(charge.cost / charge.unit_hours);
        workload.days.add(&charge);
    }
    Ok(without_gpus)
}

/// The node's labels are among a pod's where OpenCost is set to copy them.
fn account(namespace: &str, controller: &str, labels: &BTreeMap<String, String>, ledger: &Ledger) -> Account {
    let named = |key: &str| labels.get(key).map(|value| label(value)).unwrap_or_default();
    let parts: Vec<&str> = [namespace, controller].into_iter().filter(|part| !part.is_empty()).collect();
    let id = PoolId {
        scaler: label(&parts.join("/")),
        gpu_model: named("nvidia_com_gpu_product"),
        region: named("topology_kubernetes_io_region").to_lowercase(),
        machine: named("node_kubernetes_io_instance_type").to_lowercase(),
        ..PoolId::default()
    };
    let team = ledger.team_among(labels.iter().map(|(key, value)| (key.as_str(), value.as_str())));
    Account { id, team, gpus_per_unit: 1 }
}

#[derive(Deserialize)]
struct Reply {
    /// One set for each step.
    data: Vec<Option<BTreeMap<String, Allocation>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Allocation {
    window: Window,
    properties: Option<Properties>,
    gpu_hours: Option<f64>,
    gpu_cost: Option<f64>,
    gpu_cost_adjustment: Option<f64>,
}

#[derive(Deserialize)]
struct Window {
    start: Timestamp,
    end: Timestamp,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Properties {
    namespace: String,
    controller: String,
    labels: Option<BTreeMap<String, String>>,
}

pub(super) fn read_reply(stream: TextStream, ledger: &mut Ledger) -> Result<(), FileError> {
    let refuse = |problem: String| FileError::new(&stream.path, problem);
    let reply: Reply = serde_json::from_reader(BufReader::new(stream.text))
        .map_err(|error| refuse(format!("it is JSON, and no reply of OpenCost's /allocation: {error}")))?;
    let (mut has_gpus, mut without_gpus, mut idle_cost) = (false, 0, 0.0);
    for (name, allocation) in reply.data.into_iter().flatten().flatten() {
        let period = allocation.window.start.as_second()..allocation.window.end.as_second();
        ledger.cover(&period).map_err(|problem| refuse(format!("{name:?}: {problem}")))?;
        let cost = allocation.gpu_cost.unwrap_or(0.0) + allocation.gpu_cost_adjustment.unwrap_or(0.0);
        match allocation.gpu_hours.filter(|hours| *hours > 0.0) {
            _ if name.contains("__idle__") => idle_cost += cost,
            Some(unit_hours) => {
                let Properties { namespace, controller, labels } = allocation.properties.unwrap_or_default();
                let controller = if namespace.is_empty() && controller.is_empty() { &name } else { &controller };
                let account = account(&namespace, controller, &labels.unwrap_or_default(), ledger);
                ledger.add_use(account, &Charge { period, unit_hours, cost });
                has_gpus = true;
            }
            None => without_gpus += 1,
        }
    }
    if !has_gpus {
        ledger.refuse_if_alone(refuse("it is a reply of OpenCost in which nothing has gpuHours".to_owned()));
    }
    ledger.notes.push(format!(
        "{}: took \"gpuHours\" and \"gpuCost\" over each \"window\", by namespace and controller; left out {without_gpus} \
         allocations with no GPU, and {} for idle GPUs. {GPUS_ALONE}",
        stream.path.display(),
        number(idle_cost)
    ));
    Ok(())
}
