//! The columns of a FOCUS export that the review reads.

use crate::{
    files::{FileError, table::Table},
    spec::CapacityType,
};

pub(super) const START: &str = "ChargePeriodStart";
/// Clouds name the machine in different columns. Best first.
const MACHINE_COLUMNS: [&str; 8] = [
    "machine",
    "SkuPriceDetails",
    "SkuId",
    "x_SkuInstanceType",
    "x_SkuDetails",
    "SkuMeter",
    "ChargeDescription",
    "SkuPriceId",
];

pub(super) struct Columns {
    pub start: usize,
    pub end: usize,
    pub cost: usize,
    pub quantity: usize,
    pub unit: usize,
    pub machine: Vec<usize>,
    /// By [`Label::ALL`].
    pub labels: [Option<usize>; Label::ALL.len()],
}

#[derive(Clone, Copy)]
pub(super) enum Label {
    Category,
    Class,
    Pricing,
    Commitment,
    CommitmentStatus,
    Currency,
    Region,
    Tags,
    Team,
    Scaler,
    Description,
}

impl Label {
    const ALL: [(&[&str], &str); 11] = [
        (&["ChargeCategory"], "the kind of charge"),
        (&["ChargeClass"], "the mark of a correction"),
        (&["PricingCategory"], "the capacity type"),
        (&["CommitmentDiscountId"], "the commitment"),
        (&["CommitmentDiscountStatus"], "whether that was used"),
        (&["BillingCurrency", "currency"], "the currency"),
        (&["region", "RegionId", "RegionName"], "the region"),
        (&["Tags"], "the tags that name the team"),
        (&["team"], "the team"),
        (&["scaler"], "the scaler"),
        (&["ChargeDescription", "SkuMeter", "SkuId"], "the name of the charge"),
    ];
}

impl Columns {
    pub fn find(table: &Table) -> Result<Self, FileError> {
        let required = |names: &[&str]| {
            let problem = format!("it is a FOCUS export with no column {0}; name it with --map {0}=COLUMN", names[0]);
            table.column(names).ok_or_else(|| table.error(problem))
        };
        let has_consumed = table.column(&["ConsumedQuantity"]).is_some();
        Ok(Self {
            start: required(&[START])?,
            end: required(&["ChargePeriodEnd"])?,
            cost: required(&["EffectiveCost", "BilledCost"])?,
            quantity: required(&["ConsumedQuantity", "PricingQuantity"])?,
            unit: required(&[if has_consumed { "ConsumedUnit" } else { "PricingUnit" }])?,
            machine: MACHINE_COLUMNS.iter().filter_map(|name| table.column(&[name])).collect(),
            labels: Label::ALL.map(|(names, _)| table.column(names)),
        })
    }

    pub fn account(&self, table: &Table) -> String {
        let figures = [
            (self.start, "the start"),
            (self.end, "the end"),
            (self.cost, "the cost"),
            (self.quantity, "the hours"),
            (self.unit, "their unit"),
        ];
        let machines = self.machine.iter().map(|column| (*column, "a name of the machine"));
        let labels = self.labels.iter().zip(Label::ALL).filter_map(|(column, (_, what))| Some(((*column)?, what)));
        let labels = labels.filter(|(column, _)| !self.machine.contains(column));
        let taken = figures.into_iter().chain(machines).chain(labels);
        table.account(&taken.map(|(column, what)| (column, what.to_owned())).collect::<Vec<_>>())
    }
}

#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub table: &'a Table,
    pub columns: &'a Columns,
    pub index: usize,
}

impl<'a> Row<'a> {
    pub fn cell(self, column: usize) -> &'a str {
        Some(self.table.cell(self.index, column)).filter(|cell| !cell.eq_ignore_ascii_case("null")).unwrap_or_default()
    }

    pub fn text(self, label: Label) -> &'a str {
        self.columns.labels[label as usize].map_or("", |column| self.cell(column))
    }

    pub fn is(self, label: Label, value: &str) -> bool {
        self.text(label).eq_ignore_ascii_case(value)
    }

    pub fn capacity_type(self) -> Result<Option<CapacityType>, FileError> {
        let Some(column) = self.columns.labels[Label::Pricing as usize] else {
            return Ok(Some(if self.text(Label::Commitment).is_empty() {
                CapacityType::OnDemand
            } else {
                CapacityType::Reserved
            }));
        };
        match self.cell(column).to_lowercase().as_str() {
            "committed" | "commitment-based" | "commitment discount" => Ok(Some(CapacityType::Reserved)),
            "standard" | "on-demand" | "other" => Ok(Some(CapacityType::OnDemand)),
            "dynamic" => Ok(Some(CapacityType::Spot)),
            "" => Ok(None),
            _ => Err(self.table.cell_error(self.index, column, "is not Standard, Committed, Dynamic or Other")),
        }
    }
}
