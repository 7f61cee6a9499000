//! Usage files, bills, price lists and spot availability.

mod availability;
mod focus;
mod focus_columns;
mod ledger;
mod opencost;
mod price_columns;
mod price_header;
mod price_list;
mod rows;
mod skypilot;
mod steps;
mod usage;
mod usage_columns;

pub use availability::read_availability;
pub use price_header::months;
pub use price_list::{ListingChoice, read_price_list};
pub use usage::{UsageFiles, write_usage};
