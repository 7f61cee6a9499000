//! Usage files, price lists and spot availability.

mod availability;
mod price_columns;
mod price_header;
mod price_list;
mod rows;
mod steps;
mod usage;
mod usage_columns;

pub use availability::read_availability;
pub use price_list::{ListingChoice, read_price_list};
pub use usage::{UsageFiles, write_usage};
