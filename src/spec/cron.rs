//! When a recurring schedule fires.

use jiff::{
    SignedDuration, Timestamp,
    tz::{Offset, TimeZone},
};

/// No clock is put forward by more.
const LARGEST_CLOCK_CHANGE: SignedDuration = SignedDuration::from_hours(2);

#[derive(Clone, Debug)]
pub struct Cron {
    text: String,
    table: Box<cronexpr::Crontab>,
    /// Set for one that names its hours. Its table is then of what this zone's clocks read, taken as UTC.
    wall_clock: Option<TimeZone>,
}

impl Cron {
    /// `None` unless `fields` are five valid ones and the zone is known.
    pub(super) fn parse(fields: &str, zone_name: &str) -> Option<Self> {
        let names_its_hours = !fields.split_whitespace().nth(1)?.starts_with('*');
        let (wall_clock, table_zone) =
            if names_its_hours { (Some(TimeZone::get(zone_name).ok()?), "UTC") } else { (None, zone_name) };
        let table = cronexpr::parse_crontab(&format!("{fields} {table_zone}")).ok()?;
        Some(Self { text: format!("{fields} {zone_name}"), table: Box::new(table), wall_clock })
    }

    /// The first firing strictly after `time`. A named time that the clocks skip fires as much later, and one that they
    /// repeat fires the first time.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let next_in_table = |after: Timestamp| self.table.find_next(after).ok().map(|next| next.timestamp());
        let Some(zone) = &self.wall_clock else { return next_in_table(time) };
        let clock_reading = Offset::UTC.to_timestamp(zone.to_datetime(time)).ok()?;
        let first = next_in_table(clock_reading.checked_sub(LARGEST_CLOCK_CHANGE).ok()?);
        std::iter::successors(first, |reading| next_in_table(*reading))
            .map_while(|reading| zone.to_timestamp(Offset::UTC.to_datetime(reading)).ok())
            .find(|firing| *firing > time)
    }
}

impl PartialEq for Cron {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next_three(fields: &str, after: &str) -> Vec<String> {
        let cron = Cron::parse(fields, "Europe/Berlin").unwrap();
        let firings = std::iter::successors(after.parse().ok(), |time| cron.next_after(*time));
        firings.skip(1).take(3).map(|time| time.strftime("%d %H:%M").to_string()).collect()
    }

    #[test]
    fn a_daily_time_fires_once_on_the_days_when_the_clocks_change_and_an_hourly_one_each_hour() {
        assert_eq!(next_three("30 2 * * *", "2026-03-28T00:00:00Z"), ["28 01:30", "29 01:30", "30 00:30"]);
        assert_eq!(next_three("30 2 * * *", "2026-10-24T00:00:00Z"), ["24 00:30", "25 00:30", "26 01:30"]);
        assert_eq!(next_three("30 * * * *", "2026-10-25T00:00:00Z"), ["25 00:30", "25 01:30", "25 02:30"]);
    }

    #[test]
    fn the_thirtieth_of_february_never_comes() {
        assert!(next_three("0 0 30 2 *", "2026-01-01T00:00:00Z").is_empty());
    }
}
