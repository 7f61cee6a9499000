//! Scales, and where their ticks go.

use jiff::{Span, Timestamp, tz::Offset};

use crate::units::number;

const MONTH_SECONDS: f64 = 730.0 * 3600.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scale {
    Linear,
    Log,
    /// Unix seconds, labelled in UTC.
    Time,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    scale: Scale,
    low: f64,
    high: f64,
    /// About how many ticks there is room for.
    room: f64,
}

impl Axis {
    pub fn exact(scale: Scale, low: f64, high: f64, room: f64) -> Self {
        Self { scale, low, high: if high > low { high } else { low + low.abs().max(1.0) }, room }
    }

    /// The round range that holds `values`. A linear one starts at zero.
    pub fn around(scale: Scale, values: impl Iterator<Item = f64>, room: f64) -> Self {
        let usable = values.filter(|value| value.is_finite() && (scale != Scale::Log || *value > 0.0));
        let (low, high) = usable.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
        if scale == Scale::Log {
            let (low, high) = if low <= high { (low, high) } else { (1.0, 10.0) };
            return Self::exact(scale, 10f64.powf(low.log10().floor()), 10f64.powf(high.log10().ceil()), room);
        }
        let tight = Self::exact(scale, low.min(0.0), high.max(0.0), room);
        let step = tight.round_step();
        Self::exact(scale, (tight.low / step).floor() * step, (tight.high / step).ceil() * step, room)
    }

    /// From 0 to 1. Values outside the axis sit at its edge.
    pub fn position(&self, value: f64) -> f64 {
        let value = value.clamp(self.low, self.high);
        match self.scale {
            Scale::Log => (value / self.low).ln() / (self.high / self.low).ln(),
            Scale::Linear | Scale::Time => (value - self.low) / (self.high - self.low),
        }
    }

    /// The inverse of [`Self::position`].
    pub fn value_at(&self, position: f64) -> f64 {
        match self.scale {
            Scale::Log => self.low * (self.high / self.low).powf(position),
            Scale::Linear | Scale::Time => self.low + position * (self.high - self.low),
        }
    }

    pub fn ticks(&self) -> Vec<(f64, String)> {
        let values: Vec<f64> = match self.scale {
            Scale::Linear => self.multiples(self.round_step()),
            Scale::Time if self.spans_months() => self.month_starts(),
            Scale::Time => self.multiples(self.clock_step()),
            Scale::Log => {
                let powers = (self.low.log10() - 1e-9).ceil() as i32..=(self.high.log10() + 1e-9).floor() as i32;
                powers.map(|power| 10f64.powi(power)).collect()
            }
        };
        values.into_iter().map(|value| (value, self.label(value))).collect()
    }

    fn label(&self, value: f64) -> String {
        match (self.scale, Timestamp::from_second(value as i64)) {
            (Scale::Time, Ok(time)) if self.spans_months() => time.strftime("%b %Y").to_string(),
            (Scale::Time, Ok(time)) => {
                time.strftime(if time.as_second() % 86_400 == 0 { "%a %-d %b" } else { "%H:%M" }).to_string()
            }
            _ if value.abs() >= 1e6 => format!("{}M", number(value / 1e6)),
            _ => number(value),
        }
    }

    fn spans_months(&self) -> bool {
        self.high - self.low > 5.0 * MONTH_SECONDS
    }

    /// Half as many as there is room for, since their labels are long.
    fn month_starts(&self) -> Vec<f64> {
        let Ok(start) = Timestamp::from_second(self.low as i64) else { return Vec::new() };
        let least = 2.0 * (self.high - self.low) / MONTH_SECONDS / self.room;
        let months =
            [1, 2, 3, 6].into_iter().find(|it| f64::from(*it) >= least).unwrap_or(12 * (least / 12.0).ceil() as i32);
        let firsts = Offset::UTC.to_datetime(start).first_of_year().start_of_day().series(Span::new().months(months));
        let seconds = firsts.map_while(|first| Some(Offset::UTC.to_timestamp(first).ok()?.as_second() as f64));
        seconds.skip_while(|second| *second < self.low).take_while(|second| *second <= self.high).collect()
    }

    fn multiples(&self, step: f64) -> Vec<f64> {
        let counts = (self.low / step - 1e-9).ceil() as i64..=(self.high / step + 1e-9).floor() as i64;
        counts.take(100).map(|count| count as f64 * step).collect()
    }

    fn round_step(&self) -> f64 {
        let least = (self.high - self.low) / self.room;
        let power = 10f64.powf(least.log10().floor());
        [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power).find(|step| *step >= least).unwrap_or(10.0 * power)
    }

    fn clock_step(&self) -> f64 {
        let least = (self.high - self.low) / self.room;
        let minutes = [1.0, 2.0, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 180.0, 360.0, 720.0];
        let within_a_day = minutes.into_iter().map(|minutes| 60.0 * minutes).find(|step| *step >= least);
        within_a_day.unwrap_or((least / 86_400.0).ceil() * 86_400.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: Axis) -> Vec<String> {
        axis.ticks().into_iter().map(|(_, label)| label).collect()
    }

    #[test]
    fn ticks_are_round_and_cover_the_values() {
        assert_eq!(labels(Axis::around(Scale::Linear, [3.0, 47.0].into_iter(), 4.0)), ["0", "20", "40", "60"]);
        assert_eq!(labels(Axis::around(Scale::Log, [0.0, 0.3, 4.0].into_iter(), 4.0)), ["0.1", "1", "10"]);
        assert_eq!(labels(Axis::exact(Scale::Time, 0.0, 86_400.0, 2.0)), ["Thu 1 Jan", "12:00", "Fri 2 Jan"]);
    }

    #[test]
    fn an_axis_with_no_values_still_has_a_range() {
        assert_eq!(labels(Axis::around(Scale::Linear, [f64::NAN].into_iter(), 1.0)), ["0", "1"]);
    }
}
