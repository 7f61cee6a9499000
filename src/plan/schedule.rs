//! Floors for events that no history shows.

use jiff::{SignedDuration, Timestamp};

use crate::spec::{Schedule, When};

/// Remembers each cron's next window, since searching for one costs far more than a step.
#[derive(Clone, Debug, Default)]
pub struct Timetable {
    /// By schedule: when it was looked up, and the first window that had not closed by then.
    openings: Vec<Option<(Timestamp, Option<Timestamp>)>>,
}

impl Timetable {
    /// The highest floor among the windows that are open, or that open within their `lead`.
    pub fn floor<'a>(
        &mut self,
        schedules: &'a [Schedule],
        now: Timestamp,
        lead: impl Fn(&Schedule) -> SignedDuration,
    ) -> Option<&'a Schedule> {
        self.openings.resize(schedules.len(), None);
        let due = schedules.iter().zip(&mut self.openings).filter_map(|(schedule, known)| {
            let opens = match &schedule.when {
                When::Once(window) => (now < window.end).then_some(window.start),
                When::Recurring { cron, duration } => {
                    let current = |&(asked, opens): &(Timestamp, Option<Timestamp>)| {
                        asked <= now && opens.is_none_or(|opens| now.duration_since(opens) < *duration)
                    };
                    known.insert(known.filter(current).unwrap_or_else(|| (now, cron.next_after(now - *duration)))).1
                }
            };
            (opens?.duration_since(now) <= lead(schedule)).then_some(schedule)
        });
        due.max_by_key(|schedule| schedule.min_replicas)
    }
}
