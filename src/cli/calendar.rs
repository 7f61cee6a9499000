//! The flags that tell a forecaster of holidays and events.

use jiff::{civil::Date, tz::Offset};

use crate::{
    files::table::parse_time,
    spec::{Event, EventFields, ForecastSettings},
};

#[derive(clap::Args)]
pub struct CalendarArgs {
    /// A day to forecast like earlier holidays, or else like a weekend. May be repeated
    #[arg(long = "holiday", visible_alias = "holidays", value_name = "DATE", value_delimiter = ',', value_parser = holiday)]
    holidays: Vec<Date>,
    /// A window with FACTOR times the usual demand, which is not learned from. May be repeated
    #[arg(long = "event", visible_alias = "events", value_name = "START,END,FACTOR", value_parser = event)]
    events: Vec<Event>,
}

fn holiday(text: &str) -> Result<Date, String> {
    let midnight = parse_time(text.trim()).ok().filter(|time| time.as_second() % 86_400 == 0);
    midnight.map(|time| Offset::UTC.to_datetime(time).date()).ok_or_else(|| "give a date such as 2027-01-01".to_owned())
}

fn event(text: &str) -> Result<Event, String> {
    let [start, end, factor] = text.split(',').map(str::trim).collect::<Vec<_>>()[..] else {
        return Err("give START,END,FACTOR, such as 2027-03-01T17:00Z,2027-03-01T21:00Z,2".to_owned());
    };
    let (start, end) = (parse_time(start)?.to_string(), parse_time(end)?.to_string());
    let fields = EventFields { name: String::new(), start, end, factor: factor.to_owned() };
    Event::new("its", &fields).map_err(|error| error.to_string().replacen("spec.", "", 1).replacen('.', " ", 1))
}

impl CalendarArgs {
    /// Beside those that the settings have.
    pub fn add_to(&self, settings: &mut ForecastSettings) {
        settings.holidays.extend(&self.holidays);
        let new: Vec<Event> = self.events.iter().filter(|it| !settings.events.contains(it)).cloned().collect();
        settings.events.extend(new);
    }
}
