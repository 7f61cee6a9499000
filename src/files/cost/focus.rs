//! Billing exports in the FinOps Foundation's FOCUS format, 1.0 and later.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Map, Value};

use super::{
    focus_columns::{Columns, Label, Row, START},
    ledger::{Account, Charge, Hours, Ledger},
    rows::label,
};
use crate::{
    evaluate::review::{Machine, PoolId},
    files::{
        FileError,
        table::{Pieces, Table},
    },
    spec::CapacityType,
    units::number,
};

const HOUR_UNITS: [&str; 9] =
    ["hour", "hours", "hr", "hrs", "h", "1 hour", "instance-hours", "instance hours", "gpu-hours"];
/// A bill may have millions.
const MOST_UNKNOWN_NAMES: usize = 10_000;

pub(super) fn is_export(header: &Table) -> bool {
    header.column(&[START]).is_some() && header.column(&["EffectiveCost", "BilledCost"]).is_some()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum LeftOut {
    NotUsage,
    Correction,
    NotHourly,
    NoGpu,
    Extra,
    UnusedElsewhere,
}

impl LeftOut {
    fn meaning(self) -> &'static str {
        match self {
            Self::NotUsage => "purchases, taxes, credits and adjustments",
            Self::Correction => "corrections of earlier bills",
            Self::NotHourly => "not billed by the hour",
            Self::NoGpu => "by the hour, for no GPU machine that is known",
            Self::Extra => "licences and free extras of GPU machines",
            Self::UnusedElsewhere => "unused commitments that served no GPU",
        }
    }
}

/// What one commitment was used for. Its unused hours name no machine, and are shared out as its used ones were.
#[derive(Default)]
struct CommitmentUse {
    cost: f64,
    /// Unit-hours and cost.
    on_gpus: HashMap<Account, (f64, f64)>,
    unused: Hours,
    unused_rows: usize,
}

pub(super) struct Focus<'a> {
    machines: HashMap<&'a str, &'a Machine>,
    ledger: &'a mut Ledger,
    commitments: BTreeMap<String, CommitmentUse>,
    /// Rows and cost.
    left_out: BTreeMap<LeftOut, (usize, f64)>,
    /// The cost of each thing that is billed by the hour and is no known machine.
    unknown: HashMap<String, f64>,
    gpu_cost: Option<f64>,
    has_gpus_apart: bool,
}

impl<'a> Focus<'a> {
    pub fn new(machines: &'a [Machine], ledger: &'a mut Ledger) -> Self {
        Self {
            machines: machines.iter().map(|machine| (machine.name.as_str(), machine)).collect(),
            ledger,
            commitments: BTreeMap::new(),
            left_out: BTreeMap::new(),
            unknown: HashMap::new(),
            gpu_cost: None,
            has_gpus_apart: false,
        }
    }

    pub fn read(mut self, pieces: Pieces) -> Result<(), FileError> {
        let header = pieces.header();
        header.check_where()?;
        let columns = Columns::find(&header)?;
        let mut note = None;
        pieces.for_each(|mut table| {
            table.take_times_as_utc();
            note.get_or_insert_with(|| columns.account(&table));
            self.add(&table, &columns)
        })?;
        self.ledger.notes.extend(note.filter(|note| !self.ledger.notes.contains(note)));
        self.share_unused_commitments();
        self.report(&header, &columns);
        Ok(())
    }

    fn add(&mut self, table: &Table, columns: &Columns) -> Result<(), FileError> {
        let (starts, ends) = (table.times(columns.start)?.values, table.times(columns.end)?.values);
        let (costs, quantities) = (table.numbers(columns.cost)?, table.numbers(columns.quantity)?);
        for index in 0..table.len() {
            let period = starts[index].as_second()..ends[index].as_second();
            let charge =
                Charge { period, unit_hours: quantities[index].unwrap_or(0.0), cost: costs[index].unwrap_or(0.0) };
            let figures = [(columns.cost, costs[index]), (columns.quantity, quantities[index])];
            let empty_column = figures.into_iter().find_map(|(column, figure)| figure.is_none().then_some(column));
            if let Some(reason) = self.add_row(Row { table, columns, index }, &charge, empty_column)? {
                self.leave_out(reason, 1, charge.cost);
            }
        }
        Ok(())
    }

    fn add_row(
        &mut self,
        row: Row,
        charge: &Charge,
        empty_column: Option<usize>,
    ) -> Result<Option<LeftOut>, FileError> {
        let refuse = |problem: String| row.table.error_at(row.index, problem);
        if row.is(Label::Class, "Correction") {
            return Ok(Some(LeftOut::Correction));
        }
        if !row.is(Label::Category, "Usage") && !row.is(Label::Category, "") {
            return Ok(Some(LeftOut::NotUsage));
        }
        self.ledger.expect_currency(row.text(Label::Currency)).map_err(refuse)?;
        let commitment = Some(row.text(Label::Commitment)).filter(|id| !id.is_empty());
        if row.is(Label::CommitmentStatus, "Unused") {
            self.ledger.cover(&charge.period).map_err(refuse)?;
            let record = self.commitments.entry(commitment.unwrap_or_default().to_owned()).or_default();
            record.unused.add(&Charge { period: charge.period.clone(), unit_hours: 0.0, cost: charge.cost });
            record.unused_rows += 1;
            return Ok(None);
        }
        if let Some(id) = commitment {
            self.commitments.entry(id.to_owned()).or_default().cost += charge.cost;
        }
        let machine = self.machine(row);
        if !HOUR_UNITS.iter().any(|unit| unit.eq_ignore_ascii_case(row.cell(row.columns.unit))) {
            let is_a_time = ["second", "minute", "day", "hour"]
                .iter()
                .any(|it| row.cell(row.columns.unit).to_lowercase().contains(it));
            return match machine {
                Some(_) if is_a_time => Err(row.table.cell_error(
                    row.index,
                    row.columns.unit,
                    "is not Hours, though the row is for a GPU machine",
                )),
                _ => Ok(Some(LeftOut::NotHourly)),
            };
        }
        let Some(machine) = machine else {
            // Such a row still shows that the bill covers its hour. Longer ones often span the whole month in advance.
            if charge.period.end - charge.period.start <= 86_400 && !charge.period.is_empty() {
                self.ledger.cover(&charge.period).map_err(refuse)?;
            }
            let name = row.text(Label::Description);
            if self.unknown.len() < MOST_UNKNOWN_NAMES || self.unknown.contains_key(name) {
                *self.unknown.entry(name.to_owned()).or_default() += charge.cost;
            }
            return Ok(Some(LeftOut::NoGpu));
        };
        // They repeat the machine's hours.
        let is_free = charge.cost == 0.0 && empty_column != Some(row.columns.cost);
        if is_free || row.text(Label::Description).to_lowercase().contains("licens") {
            return Ok(Some(LeftOut::Extra));
        }
        if let Some(column) = empty_column {
            return Err(row.table.cell_error(row.index, column, "has no value, though the row is for a GPU machine"));
        }
        self.ledger.cover(&charge.period).map_err(refuse)?;
        let account = self.account(row, machine)?;
        if account.id.capacity_type == Some(CapacityType::Reserved) {
            let record = self.commitments.entry(commitment.unwrap_or_default().to_owned()).or_default();
            record.cost += if commitment.is_none() { charge.cost } else { 0.0 };
            let sums = record.on_gpus.entry(account.clone()).or_default();
            *sums = (sums.0 + charge.unit_hours, sums.1 + charge.cost);
        }
        *self.gpu_cost.get_or_insert(0.0) += charge.cost;
        self.ledger.add_use(account, charge);
        Ok(None)
    }

    fn machine(&mut self, row: Row) -> Option<Machine> {
        let is_apart = |letter: char| !letter.is_ascii_alphanumeric() && !['.', '-', '_'].contains(&letter);
        let named = row.columns.machine.iter().find_map(|column| {
            let cell = row.cell(*column).to_lowercase();
            let mut names =
                [cell.as_str()].into_iter().chain(cell.split(is_apart).map(|word| word.trim_end_matches('.')));
            names.find_map(|name| self.machines.get(name)).copied().cloned()
        });
        named.or_else(|| {
            let gpu = gpu_billed_apart(row.text(Label::Description))?;
            self.has_gpus_apart = true;
            Some(gpu)
        })
    }

    fn account(&self, row: Row, machine: Machine) -> Result<Account, FileError> {
        let tags: Map<String, Value> = match (row.text(Label::Tags), row.columns.labels[Label::Tags as usize]) {
            (tags, Some(column)) if !tags.is_empty() => serde_json::from_str(tags).map_err(|_| {
                row.table.cell_error(
                    row.index,
                    column,
                    "is not a JSON object; to leave it unread, pass --map ignore=Tags",
                )
            })?,
            _ => Map::new(),
        };
        let team = match row.text(Label::Team) {
            "" => self.ledger.team_among(tags.iter().filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))),
            team => label(team),
        };
        let id = PoolId {
            scaler: label(row.text(Label::Scaler)),
            pool: String::new(),
            capacity_type: row.capacity_type()?,
            gpu_model: machine.gpu_model,
            region: label(row.text(Label::Region)).to_lowercase(),
            machine: machine.name,
        };
        Ok(Account { id, team, gpus_per_unit: machine.gpus })
    }

    fn share_unused_commitments(&mut self) {
        for record in std::mem::take(&mut self.commitments).into_values() {
            let mut left: f64 = record.unused.charges().map(|charge| charge.cost).sum();
            for (account, (unit_hours, cost)) in record.on_gpus.iter().filter(|(_, (_, cost))| *cost > 0.0) {
                for unused in record.unused.charges() {
                    let share = unused.cost / record.cost;
                    let charge = Charge { unit_hours: share * unit_hours, cost: share * cost, ..unused };
                    self.ledger.add_unused_reserve(account, &charge);
                    left -= charge.cost;
                }
            }
            if left > 0.005 {
                self.leave_out(LeftOut::UnusedElsewhere, record.unused_rows, left);
            }
        }
    }

    fn leave_out(&mut self, reason: LeftOut, rows: usize, cost: f64) {
        let sums = self.left_out.entry(reason).or_default();
        *sums = (sums.0 + rows, sums.1 + cost);
    }

    fn report(self, header: &Table, columns: &Columns) {
        let mut unknown: Vec<_> = self.unknown.iter().collect();
        unknown.sort_by(|a, b| b.1.total_cmp(a.1).then(a.0.cmp(b.0)));
        let dearest: Vec<String> = unknown.iter().take(3).map(|(name, _)| format!("{:?}", label(name))).collect();
        let advice = format!(
            "the dearest that are billed by the hour are {}; if one has GPUs, pass --machine NAME=GPU:COUNT with its name \
             from {}",
            if dearest.is_empty() { "none".to_owned() } else { dearest.join(", ") },
            header.names(columns.machine.iter().copied())
        );
        let Some(gpu_cost) = self.gpu_cost else {
            let problem = format!("it is a FOCUS export with no row for a GPU machine that is known; {advice}");
            self.ledger.refuse_if_alone(header.error(problem));
            return;
        };
        let count = |(reason, (rows, cost)): (&LeftOut, &(usize, f64))| {
            format!("{} ({rows} rows, {})", reason.meaning(), number(*cost))
        };
        let counts: Vec<String> = self.left_out.iter().map(count).collect();
        if !counts.is_empty() {
            self.ledger.notes.push(header.remark(&format!("left out: {}", counts.join("; "))));
        }
        if unknown.first().is_some_and(|(_, cost)| **cost > gpu_cost / 20.0) {
            self.ledger
                .warnings
                .push(header.remark(&format!("some rows are for no GPU machine that is known; {advice}")));
        }
        if self.has_gpus_apart {
            let doubt = "its GPUs are billed apart from their machines' cores and memory, whose cost is left out";
            self.ledger.warnings.push(header.remark(doubt));
        }
        if header.column(&["EffectiveCost"]).is_none() {
            let doubt = "it has no EffectiveCost, and BilledCost leaves out what was paid for commitments in advance";
            self.ledger.warnings.push(header.remark(doubt));
        }
    }
}

/// Google bills each GPU by itself, as `Nvidia L4 GPU running in Americas`.
fn gpu_billed_apart(description: &str) -> Option<Machine> {
    let (model, _) = description.split_once(" GPU running in ").or(description.split_once(" GPU attached to "))?;
    (!model.starts_with("Commitment")).then(|| Machine { name: String::new(), gpu_model: label(model), gpus: 1 })
}
