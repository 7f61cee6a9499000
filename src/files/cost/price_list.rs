//! Price lists: a row for each machine and region, with prices for the whole machine for an hour.

use std::path::Path;

use crate::{
    evaluate::review::Listing,
    files::{
        FileError,
        table::{Table, TableOptions, words},
    },
};

const INSTANCE: &[&str] = &["instance", "instance_type", "machine_type", "machine"];
const REGION: &[&str] = &["region", "location"];
const GPU_MODEL: &[&str] = &["gpu", "gpu_model", "gpu_type"];
const GPUS: &[&str] = &["gpus", "gpu_count"];

/// Narrows a price list to the machines that are used.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct ListingChoice {
    /// The price list's machine; repeat it for each type of GPU
    #[arg(long, value_name = "NAME", requires = "price_list", help_heading = "Prices")]
    pub instance: Vec<String>,
    /// The price list's region
    #[arg(long, value_name = "NAME", requires = "price_list", help_heading = "Prices")]
    pub region: Option<String>,
    /// Only commitments whose column has this word, such as 1y [default: the cheapest]
    #[arg(long, value_name = "WORD", requires = "price_list", help_heading = "Prices")]
    pub term: Option<String>,
}

/// Prices come back for one GPU.
pub fn read_price_list(path: &Path, choice: &ListingChoice, options: &TableOptions) -> Result<Vec<Listing>, FileError> {
    let table = Table::read(path, options, &[INSTANCE, REGION, GPU_MODEL, GPUS].concat())?;
    let all = || table.names(0..table.header().len());
    let starting = |prefixes: &[&str]| -> Vec<usize> {
        let starts = |column: &usize| prefixes.iter().any(|prefix| words(&table.header()[*column]).starts_with(prefix));
        (0..table.header().len()).filter(starts).collect()
    };
    let (Some(&on_demand), Some(gpus)) = (starting(&["on demand", "ondemand"]).first(), table.column(GPUS)) else {
        return Err(table.error(format!("it needs the columns gpus and on_demand, and has: {}", all())));
    };
    let mut terms = starting(&["reserved", "commit"]);
    if let Some(term) = &choice.term {
        terms.retain(|column| words(&table.header()[*column]).contains(&words(term)));
        if terms.is_empty() {
            return Err(table.error(format!("--term {term:?} is in no commitment's column: {}", all())));
        }
    }
    let read = |column: usize| Ok((column, table.numbers(column)?));
    let (sizes, on_demand) = (table.numbers(gpus)?, read(on_demand)?);
    let spot = starting(&["spot"]).first().copied().map(read).transpose()?;
    let terms = terms.into_iter().map(read).collect::<Result<Vec<_>, FileError>>()?;

    let text = |row, names| table.column(names).map_or("", |column| table.cell(row, column));
    let listing = |row: usize| {
        let size = sizes[row].filter(|size| *size > 0.0);
        let size = size.ok_or_else(|| table.cell_error(row, gpus, "is not a number of GPUs"))?;
        // Lists write 0 for what is not on sale.
        let price = |(column, prices): &(usize, Vec<Option<f64>>)| match prices[row] {
            Some(price) if price < 0.0 => Err(table.cell_error(row, *column, "is a negative price")),
            price => Ok(price.filter(|price| *price > 0.0).map(|price| price / size)),
        };
        let term = |term: &(usize, _)| Ok(price(term)?.map(|price| (term_name(&table.header()[term.0]), price)));
        let reserved = terms.iter().filter_map(|it| term(it).transpose());
        let mut reserved: Vec<(String, f64)> = reserved.collect::<Result<_, FileError>>()?;
        reserved.sort_by(|a, b| b.1.total_cmp(&a.1));
        Ok(Listing {
            instance: text(row, INSTANCE).to_owned(),
            region: text(row, REGION).to_owned(),
            gpu_model: text(row, GPU_MODEL).to_owned(),
            gpus: size.ceil() as u32,
            on_demand: price(&on_demand)?,
            spot: spot.as_ref().map(price).transpose()?.flatten(),
            reserved,
        })
    };
    let is = |row, names, wanted: &String| text(row, names).eq_ignore_ascii_case(wanted);
    let mut rows: Vec<usize> = (0..table.len()).collect();
    rows.retain(|row| choice.region.as_ref().is_none_or(|region| is(*row, REGION, region)));
    let place = choice.region.as_ref().map(|region| format!(" in --region {region:?}")).unwrap_or_default();
    if rows.is_empty() {
        return Err(table.error(format!("it has no row{place}")));
    }
    if let Some(absent) = choice.instance.iter().find(|name| !rows.iter().any(|row| is(*row, INSTANCE, name))) {
        return Err(table.error(format!("it has no --instance {absent:?}{place}")));
    }
    rows.retain(|row| choice.instance.is_empty() || choice.instance.iter().any(|name| is(*row, INSTANCE, name)));
    let mut listings = rows.into_iter().map(listing).collect::<Result<Vec<_>, FileError>>()?;
    listings.dedup();
    Ok(listings)
}

/// `commit_3y_usd_h` is `commit 3y`.
fn term_name(header: &str) -> String {
    let is_unit = |word: &&str| ["usd", "eur", "per", "h", "hr", "hour", "price"].contains(word);
    words(header).split(' ').filter(|word| !is_unit(word)).collect::<Vec<_>>().join(" ")
}
