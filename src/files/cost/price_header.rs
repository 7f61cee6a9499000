//! What a price list's header says of its column, as in `reserved_1y_partial_upfront_usd_h`. Every word must be known.

use crate::{evaluate::review::HOURS_A_MONTH, files::table::words, spec::CapacityType};

const CURRENCIES: &[&str] = &[
    "usd", "eur", "gbp", "jpy", "cny", "inr", "aud", "cad", "chf", "sek", "nok", "dkk", "pln", "brl", "krw", "sgd",
    "hkd", "nzd", "mxn", "zar", "ils", "aed", "twd",
];
const FILLERS: &[&str] = &["per", "price", "prices", "rate", "cost", "list", "machine", "instance", "node"];
/// They tell one offer from another, and say nothing of the amount.
const QUALIFIERS: &[&str] = &["standard", "convertible", "linux", "use", "cud", "flex", "flexible", "term"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Upfront {
    None,
    Partial,
    All,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct PriceHeader {
    pub capacity_type: CapacityType,
    /// Without its units, as in `commit 3y`.
    pub name: String,
    pub term_months: Option<f64>,
    pub currency: Option<String>,
    /// The time that the price is for, in hours and in words.
    period: Option<(f64, &'static str)>,
    pub is_per_gpu: bool,
    pub upfront: Option<Upfront>,
    /// Paid once, for the whole term.
    pub is_fee: bool,
}

/// The type of capacity that a header starts with, and the words after that.
pub(super) fn split_type(header: &str) -> Option<(CapacityType, String)> {
    let header = words(header).replacen("on demand", "ondemand", 1);
    let (first, rest) = header.split_once(' ').unwrap_or((&header, ""));
    let capacity_type = match first {
        "ondemand" => CapacityType::OnDemand,
        "spot" => CapacityType::Spot,
        "reserved" | "commit" | "commitment" | "committed" => CapacityType::Reserved,
        _ => return None,
    };
    Some((capacity_type, rest.to_owned()))
}

impl PriceHeader {
    pub fn parse(header: &str) -> Option<Self> {
        let (capacity_type, rest) = split_type(header)?;
        let mut price = Self {
            capacity_type,
            name: words(header).split(' ').next()?.to_owned(),
            term_months: None,
            currency: None,
            period: None,
            is_per_gpu: false,
            upfront: None,
            is_fee: false,
        };
        let mut words = rest.split_whitespace();
        while let Some(word) = words.next() {
            let is_of_two = word.parse::<u32>().is_ok() || ["no", "partial", "all"].contains(&word);
            let phrase = if is_of_two { format!("{word} {}", words.next()?) } else { word.to_owned() };
            if !price.take_unit(&phrase) {
                price.take_terms(&phrase)?;
                price.name = format!("{} {phrase}", price.name);
            }
        }
        let is_whole = !price.is_fee || price.term_months.is_some() && price.period.is_none();
        is_whole.then_some(price)
    }

    fn take_unit(&mut self, word: &str) -> bool {
        match word {
            "h" | "hr" | "hour" | "hourly" => self.period = Some((1.0, "an hour")),
            "day" | "daily" => self.period = Some((24.0, "a day")),
            "mo" | "month" | "monthly" => self.period = Some((HOURS_A_MONTH, "a month of 730 hours")),
            "gpu" => self.is_per_gpu = true,
            "fee" | "upfront" => self.is_fee = true,
            _ if CURRENCIES.contains(&word) => self.currency = Some(word.to_uppercase()),
            _ => return FILLERS.contains(&word),
        }
        true
    }

    fn take_terms(&mut self, phrase: &str) -> Option<()> {
        match phrase {
            "no upfront" => self.upfront = Some(Upfront::None),
            "partial upfront" => self.upfront = Some(Upfront::Partial),
            "all upfront" => self.upfront = Some(Upfront::All),
            _ if QUALIFIERS.contains(&phrase) => {}
            _ => self.term_months = Some(months(phrase)?),
        }
        Some(())
    }

    /// The hours that one amount pays for.
    pub fn hours(&self) -> f64 {
        match self.term_months.filter(|_| self.is_fee) {
            Some(months) => months * HOURS_A_MONTH,
            None => self.period.map_or(1.0, |(hours, _)| hours),
        }
    }

    pub fn meaning(&self) -> String {
        let currency = self.currency.as_ref().map(|it| format!(" in {it}")).unwrap_or_default();
        let each = if self.is_per_gpu { "a GPU" } else { "a machine" };
        let time = if self.is_fee { "the whole term" } else { self.period.map_or("an hour", |(_, words)| words) };
        format!("the {} price{currency} of {each} for {time}", self.capacity_type.label())
    }
}

/// Of `1y`, `3 years` or `6mo`, up to ten years.
pub fn months(phrase: &str) -> Option<f64> {
    let (count, unit) = phrase.split_at(phrase.find(|letter: char| !letter.is_ascii_digit())?);
    let months_each = match unit.trim() {
        "y" | "yr" | "yrs" | "year" | "years" => 12.0,
        "m" | "mo" | "month" | "months" => 1.0,
        _ => return None,
    };
    count.parse().ok().map(|count: f64| count * months_each).filter(|months| (1.0..=120.0).contains(months))
}
