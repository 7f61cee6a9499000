//! Price lists: a row for each machine and region, with its prices.

use std::path::Path;

use super::{
    price_columns::{Offer, PriceColumns},
    price_header::months,
    skypilot,
};
use crate::{
    evaluate::review::Listing,
    files::{
        FileError, Read,
        table::{Table, TableOptions, words},
    },
};

const INSTANCE: &[&str] = &["instance", "instance_type", "machine_type", "machine"];
const REGION: &[&str] = &["region", "location"];
const GPU_MODEL: &[&str] = &["gpu", "gpu_model", "gpu_type"];
const GPUS: &[&str] = &["gpus", "gpu_count"];
const CURRENCY: &[&str] = &["currency", "currency_code"];

/// Narrows a price list to the machines that are used.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct ListingChoice {
    /// The price list's machine; repeat it for each type of GPU
    #[arg(long, value_name = "NAME", requires = "price_list", help_heading = "Prices")]
    pub instance: Vec<String>,
    /// The price list's region
    #[arg(long, value_name = "NAME", requires = "price_list", help_heading = "Prices")]
    pub region: Option<String>,
    /// The term of a commitment, such as 1y, or another word of its column [default: the best that history supports]
    #[arg(long, value_name = "WORD", help_heading = "Commitment")]
    pub term: Option<String>,
}

/// Prices come back for one GPU for an hour.
pub fn read_price_list(
    path: &Path,
    choice: &ListingChoice,
    options: &TableOptions,
) -> Result<Read<Vec<Listing>>, FileError> {
    let mut table = Table::read(path, options, &[INSTANCE, REGION, GPU_MODEL, GPUS, &[skypilot::GPU_MODEL]].concat())?;
    let is_catalogue = skypilot::adopt(&mut table);
    let gpus = table.column(GPUS).ok_or_else(|| {
        let found = table.all_names();
        table.error(format!("none of its columns ({found}) counts a machine's GPUs; name it with --map gpus=COLUMN"))
    })?;
    let mut rows = chosen_rows(&table, choice, gpus)?;
    let all_rows = rows.len();
    rows.retain(|row| !is_catalogue || !text(&table, *row, GPU_MODEL).is_empty());
    let without_gpus = all_rows - rows.len();
    let mut prices = PriceColumns::find(&table)?;
    let (notes, warnings) = (vec![account(&table, &prices)], prices.doubts(&table));
    if let Some(term) = choice.term.as_ref().filter(|_| !prices.offers.is_empty()) {
        let has_term = |offer: &Offer| match months(term).zip(offer.parts[0].header.term_months) {
            Some((wanted, own)) => wanted.total_cmp(&own).is_eq(),
            None => words(&table.header()[offer.parts[0].column]).contains(&words(term)),
        };
        prices.offers.retain(has_term);
        if prices.offers.is_empty() {
            return Err(table.error(format!("--term {term:?} is in no commitment's column: {}", table.all_names())));
        }
    }

    let sizes = table.numbers(gpus)?;
    let listing = |row: usize| {
        let size = sizes[row].filter(|size| *size > 0.0);
        let size = size.ok_or_else(|| table.cell_error(row, gpus, "is not a number of GPUs"))?;
        let mut reserved = Vec::new();
        for offer in &prices.offers {
            reserved.extend(offer.priced(&table, row, size)?);
        }
        reserved.sort_by(|a, b| b.price.total_cmp(&a.price));
        Ok(Listing {
            instance: text(&table, row, INSTANCE).to_owned(),
            region: text(&table, row, REGION).to_owned(),
            gpu_model: text(&table, row, GPU_MODEL).to_owned(),
            gpus: size.ceil() as u32,
            on_demand: prices.on_demand.price(&table, row, size)?,
            spot: prices.spot.as_ref().map(|spot| spot.price(&table, row, size)).transpose()?.flatten(),
            reserved,
            currency: prices.currency.as_deref().unwrap_or(text(&table, row, CURRENCY)).to_owned(),
        })
    };
    let mut content = rows.into_iter().map(listing).collect::<Result<Vec<_>, FileError>>()?;
    content.dedup();
    let mut list = Read { content, notes, warnings };
    if is_catalogue {
        skypilot::join_zones(&mut list, &table, without_gpus);
    }
    Ok(list)
}

fn text<'a>(table: &'a Table, row: usize, names: &[&str]) -> &'a str {
    table.column(names).map_or("", |column| table.cell(row, column))
}

fn chosen_rows(table: &Table, choice: &ListingChoice, gpus: usize) -> Result<Vec<usize>, FileError> {
    let is = |row, names, wanted: &str| text(table, row, names).eq_ignore_ascii_case(wanted);
    // As SkyPilot names GPUs that are priced apart from a machine.
    let by_gpus = |row| format!("{}:{}", text(table, row, GPU_MODEL), table.cell(row, gpus).trim_end_matches(".0"));
    let is_machine = |row, name: &str| match text(table, row, INSTANCE) {
        "" => by_gpus(row).eq_ignore_ascii_case(name),
        instance => instance.eq_ignore_ascii_case(name),
    };
    let mut rows: Vec<usize> = (0..table.len()).collect();
    rows.retain(|row| choice.region.as_ref().is_none_or(|region| is(*row, REGION, region)));
    let place = choice.region.as_ref().map(|region| format!(" in --region {region:?}")).unwrap_or_default();
    if rows.is_empty() {
        return Err(table.error(format!("it has no row{place}")));
    }
    if let Some(absent) = choice.instance.iter().find(|name| !rows.iter().any(|row| is_machine(*row, name))) {
        return Err(table.error(format!("it has no --instance {absent:?}{place}")));
    }
    rows.retain(|row| choice.instance.is_empty() || choice.instance.iter().any(|name| is_machine(*row, name)));
    let currency = text(table, rows[0], CURRENCY);
    if let Some(&row) = rows.iter().find(|row| !is(**row, CURRENCY, currency)) {
        let other = text(table, row, CURRENCY);
        let problem =
            format!("it has prices in {currency:?} and in {other:?}; keep to one with --region or --instance");
        return Err(table.error_at(row, problem));
    }
    Ok(rows)
}

fn account(table: &Table, prices: &PriceColumns) -> String {
    let labels = [
        (INSTANCE, "the machine"),
        (REGION, "its region"),
        (GPU_MODEL, "its type of GPU"),
        (GPUS, "its GPUs"),
        (CURRENCY, "the currency"),
    ];
    let labels = labels.into_iter().filter_map(|(names, what)| Some((table.column(names)?, what.to_owned())));
    table.account(&labels.chain(prices.taken().map(|it| (it.column, it.header.meaning()))).collect::<Vec<_>>())
}
