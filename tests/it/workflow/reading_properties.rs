//! Seeded properties of the demand reader.

use foresail::internal::{
    files::{DemandOptions, Values},
    units::Series,
};
use jiff::{SignedDuration, Timestamp, tz::Offset};
use proptest::{
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed},
};

use super::reading::read_with;

const TIME_FORMATS: [&str; 7] =
    ["%FT%TZ", "%F %T", "%FT%T%:z", "%s", "%s000", "%d.%m.%Y %T", "%b %-d, %Y %-I:%M:%S %p"];

/// One way to save a table.
#[derive(Clone, Debug)]
struct Style {
    delimiter: &'static str,
    above: &'static str,
    names: [&'static str; 2],
    time_format: &'static str,
    line_end: &'static str,
    decimal_comma: bool,
    quoted: bool,
    time_last: bool,
}

impl Style {
    fn row(&self, time: &str, value: &str) -> String {
        let mut cells = [time, value].map(|cell| {
            if self.quoted || cell.contains(self.delimiter) { format!("\"{cell}\"") } else { cell.to_owned() }
        });
        if self.time_last {
            cells.reverse();
        }
        cells.join(self.delimiter)
    }

    fn save(&self, rows: &[(Timestamp, f64)]) -> String {
        let offset = if self.time_format.ends_with('z') { Offset::constant(-7) } else { Offset::UTC };
        let rows = rows.iter().map(|(time, count)| {
            let time = time.to_zoned(offset.to_time_zone()).strftime(self.time_format).to_string();
            self.row(&time, &count.to_string().replace('.', if self.decimal_comma { "," } else { "." }))
        });
        let lines: Vec<String> = std::iter::once(self.row(self.names[0], self.names[1])).chain(rows).collect();
        format!("{}{}", self.above, lines.join("\n")).replace('\n', self.line_end)
    }
}

prop_compose! {
    fn styles()(
        delimiter in select(&[",", ";", "\t", "|"]),
        above in select(&["", "\u{feff}", "Traffic; by minute, 2026\n\n", "# exported\n"]),
        names in select(&[["timestamp", "requests"], ["TIME", "Count"], ["Zeit", "Anfragen"]]),
        time_format in select(&TIME_FORMATS),
        line_end in select(&["\n", "\r\n", "\r", "\n\n"]),
        [decimal_comma, quoted, time_last] in any::<[bool; 3]>(),
    ) -> Style {
        Style { delimiter, above, names, time_format, line_end, decimal_comma, quoted, time_last }
    }
}

prop_compose! {
    /// A first time, a step, and counts in quarters, with gaps only after the first rows show the step.
    fn demands()(
        first in 20_000_000..30_000_000_i64,
        step in select(&[15, 60, 300, 3600]),
        quarters in prop::collection::vec(prop::option::weighted(0.9, 0..4_000_000_u32), 0..40),
    ) -> (Timestamp, SignedDuration, Vec<Option<f64>>) {
        let quarters = [Some(1); 6].into_iter().chain(quarters).chain([Some(8)]);
        let counts = quarters.map(|quarters| quarters.map(|it| f64::from(it) / 4.0)).collect();
        (Timestamp::from_second(first * 60).unwrap(), SignedDuration::from_secs(step), counts)
    }
}

fn rows((first, step, counts): &(Timestamp, SignedDuration, Vec<Option<f64>>)) -> Vec<(Timestamp, f64)> {
    counts.iter().zip(0..).filter_map(|(count, index)| Some((*first + *step * index, (*count)?))).collect()
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_style_and_order_of_rows_gives_the_same_series(
        demand in demands(),
        style in styles(),
        moves in prop::collection::vec(any::<(Index, Index, bool)>(), 0..10),
    ) {
        let mut rows = rows(&demand);
        for (from, to, repeat) in moves {
            let (from, to) = (from.index(rows.len()), to.index(rows.len()));
            if repeat { rows.insert(to, rows[from]) } else { rows.swap(from, to) }
        }
        let options = DemandOptions { values: Some(Values::Counts), ..DemandOptions::default() };
        let (first, step, counts) = demand;
        let expected = Series::new(first, step, counts.iter().map(|count| count.map(|it| it / step.as_secs_f64())));
        prop_assert_eq!(read_with(style.save(&rows), &options).map(|demand| demand.series), Ok(expected));
    }

    #[test]
    fn a_damaged_file_is_read_or_refused_and_never_crashes(
        demand in demands(),
        style in styles(),
        damage in prop::collection::vec((any::<Index>(), select(b"09,;.\"\n -:e{\xff\0".as_slice())), 1..6),
    ) {
        let mut bytes = style.save(&rows(&demand)).into_bytes();
        for (at, byte) in damage {
            *at.get_mut(&mut bytes) = byte;
        }
        match read_with(&bytes, &DemandOptions::default()) {
            Ok(demand) => prop_assert!(demand.series.known() > 0 && demand.series.len() <= 10_000_000),
            Err(error) => prop_assert!(error.line.is_none_or(|line| (1..=bytes.len()).contains(&line))),
        }
    }

    #[test]
    fn a_log_in_any_order_keeps_every_request(offsets in prop::collection::vec(0..600_000_i64, 20..200)) {
        let times = offsets.iter().chain(&[0, 599_999]).map(|it| format!("{},/v1/chat", 1_768_467_600_000 + it));
        let log = format!("time,path\n{}", times.collect::<Vec<_>>().join("\n"));
        let demand = read_with(log, &DemandOptions::default()).unwrap();
        let total: f64 = demand.series.samples().filter_map(foresail::internal::units::Sample::rate).map(|rate| rate * 60.0).sum();
        prop_assert_eq!((demand.series.len(), total.round() as usize), (10, offsets.len() + 2));
    }
}
