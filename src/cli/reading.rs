//! The flags that say how to read a file, for every command that reads one.

use clap::{ArgMatches, Args, Command, FromArgMatches, ValueEnum, builder::PossibleValue};
use jiff::{SignedDuration, tz::TimeZone};

use crate::{
    files::{
        DemandOptions, Duplicates, LONGEST_STEP, Values,
        table::{DateOrder, Decimal, Pair, TableOptions},
    },
    units::parse_duration,
};

const HEADING: &str = "Reading files";

#[derive(Args)]
struct ReadingFlags {
    /// The column of demand, by name or number
    #[arg(long, value_name = "COLUMN", help_heading = HEADING)]
    column: Option<String>,
    /// What the values are [default: judged from the file, and stated]
    #[arg(long, value_name = "KIND", help_heading = HEADING)]
    values: Option<Values>,
    /// Gather the rows into steps of this length, such as 1m
    #[arg(long, value_name = "DURATION", value_parser = step, help_heading = HEADING)]
    step: Option<SignedDuration>,
    /// What to do with different values for one time
    #[arg(long, value_name = "RULE", help_heading = HEADING)]
    duplicates: Option<Duplicates>,
    /// The column of times, by name or number
    #[arg(long, value_name = "COLUMN", help_heading = HEADING)]
    time_column: Option<String>,
    /// The IANA zone of times that the file gives with none [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = zone, help_heading = HEADING)]
    time_zone: Option<TimeZone>,
    /// How to read a date such as 03/04/2026
    #[arg(long, value_name = "ORDER", help_heading = HEADING)]
    date_order: Option<DateOrder>,
    /// The decimal mark, for a number such as 1,234
    #[arg(long, value_name = "MARK", help_heading = HEADING)]
    decimal: Option<Decimal>,
    /// Read a file's COLUMN as if it were named NAME. With ignore as NAME, leave it unread
    #[arg(long = "map", value_name = "NAME=COLUMN", help_heading = HEADING)]
    mapped: Vec<Pair>,
    /// Read only the rows that have this value, such as one service's
    #[arg(long = "where", value_name = "COLUMN=VALUE", help_heading = HEADING)]
    only: Vec<Pair>,
}

fn step(text: &str) -> Result<SignedDuration, String> {
    let step = parse_duration(text)?;
    let usable = step.subsec_nanos() == 0 && (1..=LONGEST_STEP).contains(&step.as_secs());
    if usable { Ok(step) } else { Err("must be whole seconds, from 1s to 1d".to_owned()) }
}

fn zone(name: &str) -> Result<TimeZone, &'static str> {
    TimeZone::get(name).map_err(|_| "not an IANA time zone such as Europe/Berlin")
}

/// Lets a command flatten the options into its own flags.
impl Args for DemandOptions {
    fn augment_args(command: Command) -> Command {
        ReadingFlags::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        ReadingFlags::augment_args_for_update(command)
    }
}

impl FromArgMatches for DemandOptions {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let ReadingFlags {
            column,
            values,
            step,
            duplicates,
            time_column,
            time_zone,
            date_order,
            decimal,
            mapped,
            only,
        } = ReadingFlags::from_arg_matches(matches)?;
        let table = TableOptions { time_column, time_zone, date_order, decimal, mapped, only };
        Ok(Self { column, values, step, duplicates, table })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

/// Gives each variant its word on the command line, and perhaps a line of help.
macro_rules! choices {
    ($type:ty { $($variant:ident => $word:literal $(: $help:literal)?,)* }) => {
        impl ValueEnum for $type {
            fn value_variants<'a>() -> &'a [Self] {
                &[$(Self::$variant),*]
            }

            fn to_possible_value(&self) -> Option<PossibleValue> {
                Some(match self {
                    $(Self::$variant => PossibleValue::new($word)$(.help($help))?,)*
                })
            }
        }
    };
}

choices!(Values {
    Counts => "counts": "Requests in the step that starts at the row's time",
    PerSecond => "per-second": "Requests a second",
    PerMinute => "per-minute": "Requests a minute",
    PerHour => "per-hour": "Requests an hour",
    Counter => "counter": "A running total, which may restart from zero",
    Log => "log": "Each row is one request",
});

choices!(Duplicates {
    Sum => "sum": "Add them, as for a row for each pod",
    Last => "last": "Keep the last, as for exports that overlap",
});

choices!(DateOrder {
    DayFirst => "day-first",
    MonthFirst => "month-first",
});

choices!(Decimal {
    Point => "point",
    Comma => "comma",
});
