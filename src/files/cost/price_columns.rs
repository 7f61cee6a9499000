//! Which of a price list's columns make up each price.

use super::price_header::{PriceHeader, Upfront, split_type};
use crate::{
    evaluate::review::{self, HOURS_A_MONTH},
    files::{
        FileError,
        table::{Table, words},
    },
    spec::CapacityType,
};

const PRICE_NAMES: &str = "a name such as on_demand, spot or commit_1y_usd_month";
/// A column with one of these words may say what the prices are, or what is taken off them.
const TELLING_WORDS: &[&str] = &["discount", "period", "unit", "upfront", "fee", "purchase", "price", "cost", "term"];

#[derive(Clone)]
pub(super) struct PriceColumn {
    pub column: usize,
    pub header: PriceHeader,
    amounts: Vec<Option<f64>>,
}

impl PriceColumn {
    /// For one GPU for an hour. Lists write 0 for what is not on sale.
    pub fn price(&self, table: &Table, row: usize, gpus: f64) -> Result<Option<f64>, FileError> {
        let shared_by = if self.header.is_per_gpu { 1.0 } else { gpus };
        match self.amounts[row] {
            Some(amount) if amount < 0.0 => Err(table.cell_error(row, self.column, "is a negative price")),
            amount => Ok(amount.filter(|amount| *amount > 0.0).map(|amount| amount / shared_by / self.header.hours())),
        }
    }
}

/// A commitment on sale: a rate, a sum paid up front, or both.
pub(super) struct Offer {
    pub name: String,
    pub parts: Vec<PriceColumn>,
}

impl Offer {
    /// `None` where this row does not have it on sale.
    pub fn priced(&self, table: &Table, row: usize, gpus: f64) -> Result<Option<review::Offer>, FileError> {
        let prices = self.parts.iter().map(|part| part.price(table, row, gpus)).collect::<Result<Vec<_>, _>>()?;
        let PriceHeader { upfront, term_months: months, .. } = self.parts[0].header;
        let is_whole = upfront != Some(Upfront::Partial) || prices.iter().all(Option::is_some);
        let price = prices.iter().flatten().copied().reduce(|a, b| a + b).filter(|_| is_whole);
        let is_paid_first = |part: &PriceColumn| part.header.is_fee || upfront == Some(Upfront::All);
        let first = self.parts.iter().zip(&prices).filter(|(part, _)| is_paid_first(part)).filter_map(|(_, it)| *it);
        let up_front = first.fold(0.0, |sum, price| sum + price * HOURS_A_MONTH * months.unwrap_or(0.0));
        Ok(price.map(|price| review::Offer { name: self.name.clone(), price, months, up_front }))
    }
}

pub(super) struct PriceColumns {
    pub on_demand: PriceColumn,
    pub spot: Option<PriceColumn>,
    pub offers: Vec<Offer>,
    pub currency: Option<String>,
}

impl PriceColumns {
    /// All are in one currency, the first that a header names, so that they can be compared.
    pub fn find(table: &Table) -> Result<Self, FileError> {
        let parsed = |column: usize| Some((column, PriceHeader::parse(&table.header()[column])?));
        let mut headers: Vec<_> = (0..table.header().len()).filter_map(parsed).collect();
        headers
            .sort_by_key(|(column, header)| (table.is_blank(*column), header.capacity_type != CapacityType::OnDemand));
        let currency = headers.iter().find_map(|(_, header)| header.currency.clone());
        headers.retain(|(_, header)| header.currency.is_none() || header.currency == currency);
        let read = |(column, header)| Ok(PriceColumn { column, header, amounts: table.numbers(column)? });
        let columns = headers.into_iter().map(read).collect::<Result<Vec<_>, FileError>>()?;

        let of_type = |wanted| columns.iter().filter(move |it| it.header.capacity_type == wanted).cloned();
        let on_demand = of_type(CapacityType::OnDemand).next().ok_or_else(|| {
            let found = table.all_names();
            table.error(format!(
                "none of its columns ({found}) is an on-demand price; name it with --map on_demand=COLUMN"
            ))
        })?;
        let (fees, rates): (Vec<_>, Vec<_>) = of_type(CapacityType::Reserved).partition(|it| it.header.is_fee);
        Ok(Self { on_demand, spot: of_type(CapacityType::Spot).next(), offers: offers(&rates, &fees), currency })
    }

    pub fn taken(&self) -> impl Iterator<Item = &PriceColumn> {
        [&self.on_demand].into_iter().chain(&self.spot).chain(self.offers.iter().flat_map(|offer| &offer.parts))
    }

    /// On the columns that look like prices, or like their terms, and are in none.
    pub fn doubts(&self, table: &Table) -> Vec<String> {
        let matters = |column: &usize| {
            let header = &table.header()[*column];
            split_type(header).is_some() || words(header).split(' ').any(|word| TELLING_WORDS.contains(&word))
        };
        let unread = table.unread(|column| self.taken().any(|it| it.column == column));
        unread.into_iter().filter(matters).map(|column| table.remark(&table.doubt(column, PRICE_NAMES))).collect()
    }
}

/// Part of a price is no offer: a rate that needs a fee and has none, or a fee that two rates could claim.
fn offers(rates: &[PriceColumn], fees: &[PriceColumn]) -> Vec<Offer> {
    let goes_with = |fee: &PriceColumn, rate: &PriceColumn| {
        fee.header.term_months == rate.header.term_months
            && rate.header.upfront != Some(Upfront::None)
            && (fee.header.upfront.is_none() || fee.header.upfront == rate.header.upfront)
    };
    let claims = |fee: &PriceColumn| rates.iter().filter(|rate| goes_with(fee, rate)).count();
    let mut offers = Vec::new();
    for rate in rates {
        let parts = match fees.iter().filter(|fee| goes_with(fee, rate)).collect::<Vec<_>>()[..] {
            [] if rate.header.upfront != Some(Upfront::Partial) => vec![rate.clone()],
            [fee] if claims(fee) == 1 => vec![rate.clone(), fee.clone()],
            _ => continue,
        };
        offers.push(Offer { name: rate.header.name.clone(), parts });
    }
    let paid_at_once = fees.iter().filter(|fee| fee.header.upfront == Some(Upfront::All) && claims(fee) == 0);
    offers.extend(paid_at_once.map(|fee| Offer { name: fee.header.name.clone(), parts: vec![fee.clone()] }));
    offers
}
