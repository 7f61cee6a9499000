//! Outages: spells in which a service's traffic all but stopped, and then came back.

use crate::{
    tuning,
    units::{Sample, Series, smoothing},
};

/// In seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Outages {
    /// The longest that has ended.
    longest: f64,
    /// How long traffic has been away, if it is now.
    ongoing: Option<f64>,
}

impl Outages {
    pub fn in_history(history: &Series) -> Self {
        let step = history.step().as_secs_f64();
        let weight = smoothing(step, tuning::LEVEL_BEFORE_OUTAGE_MEMORY);
        let (mut outages, mut level) = (Self::default(), 0.0);
        for rate in history.samples().filter_map(Sample::rate) {
            if rate >= tuning::OUTAGE_SHARE * level {
                outages.longest = outages.longest.max(outages.ongoing.take().unwrap_or(0.0));
                level += weight * (rate - level);
                continue;
            }
            let away = outages.ongoing.unwrap_or(0.0) + step;
            outages.ongoing = Some(away).filter(|away| *away <= tuning::LONGEST_OUTAGE);
            if outages.ongoing.is_none() {
                // A night, or a move elsewhere.
                level = rate;
            }
        }
        outages
    }

    /// Whether traffic is away, and has come back before from about as long an absence.
    pub fn expects_return(self) -> bool {
        self.ongoing.is_some_and(|away| away < tuning::BEYOND_THE_LONGEST_OUTAGE * self.longest)
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::units::MINUTE;

    fn expects_return(spells: &[(usize, f64)]) -> bool {
        let rates = spells.iter().flat_map(|&(minutes, rate)| std::iter::repeat_n(Some(rate), minutes));
        Outages::in_history(&Series::new(Timestamp::UNIX_EPOCH, MINUTE, rates)).expects_return()
    }

    #[test]
    fn only_an_outage_that_has_ended_before_gives_reason_to_wait() {
        assert!(expects_return(&[(60, 10.0), (20, 0.1), (60, 10.0), (30, 0.0)]));
        assert!(!expects_return(&[(60, 10.0), (20, 0.1), (60, 10.0), (45, 0.0)]));
        assert!(!expects_return(&[(60, 10.0), (20, 0.1), (60, 10.0), (30, 3.0)]));
        assert!(!expects_return(&[(60, 10.0), (600, 0.0), (60, 10.0), (30, 0.0)]), "a night is no outage");
    }
}
