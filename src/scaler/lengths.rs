//! The mean lengths of each minute's requests.

use std::collections::VecDeque;

use half::bf16;
use jiff::Timestamp;

use crate::{
    measure::Lengths,
    tuning,
    units::{Demand, FadingRatio, MINUTE, Series, smoothing},
};

/// Three digits are plenty for a mean, and a scaler keeps days of them. NaN is unknown.
type Stored = [bf16; 2];
const UNKNOWN: Stored = [bf16::NAN; 2];

#[derive(Clone, Debug, Default)]
pub(super) struct LengthHistory {
    start: Timestamp,
    minutes: VecDeque<Stored>,
}

impl LengthHistory {
    pub fn latest(&self) -> Option<Lengths> {
        self.minutes.iter().rev().find_map(|stored| load(*stored))
    }

    /// Keeps to the minutes of `requests`, unless nothing has ever been stored.
    pub fn set(&mut self, minute: Timestamp, lengths: Lengths, requests: &Series) {
        if let Some(place) = self.place(minute, requests) {
            *place = [lengths.input, lengths.output].map(bf16::from_f64);
        }
    }

    /// Fills the minutes that are not known. A quiet minute's few requests are pooled with those before it.
    pub fn merge(&mut self, minutes: &Demand, requests: &Series) {
        let Some(tokens) = &minutes.tokens else { return };
        let (mut input, mut output) = (FadingRatio::default(), FadingRatio::default());
        for index in 0..minutes.requests.len() {
            let known = [&minutes.requests, &tokens.input, &tokens.output].map(|series| series.rate(index));
            let [Some(rate), Some(input_rate), Some(output_rate)] = known else { continue };
            let forgotten = smoothing(60.0 * rate, tuning::LENGTH_MEMORY_REQUESTS / 4.0);
            input.add(input_rate, rate, forgotten);
            output.add(output_rate, rate, forgotten);
            if let Some((input, output)) =
                input.value().zip(output.value()).filter(|(input, output)| input + output > 0.0)
                && let Some(place) = self.place(minutes.requests.time_at(index), requests)
                && place[0].is_nan()
            {
                *place = [input, output.max(1.0)].map(bf16::from_f64);
            }
        }
    }

    /// The lengths in each minute of `requests`. An unknown one has those of the last known. Those before the first
    /// have `usual` ones, since they may be a whole history and the first is the luck of a few requests.
    pub fn along(&self, requests: &Series, usual: Option<Lengths>) -> Option<impl Iterator<Item = Lengths>> {
        let first = self.minutes.iter().find_map(|stored| load(*stored))?;
        let mut last = usual.unwrap_or(first);
        let offset = requests.start().duration_since(self.start).as_mins();
        Some((offset..offset + requests.len() as i64).map(move |index| {
            let stored = usize::try_from(index).ok().and_then(|index| self.minutes.get(index));
            last = stored.and_then(|stored| load(*stored)).unwrap_or(last);
            last
        }))
    }

    fn place(&mut self, minute: Timestamp, requests: &Series) -> Option<&mut Stored> {
        let index = requests.index_of(minute).filter(|index| *index <= requests.len())?;
        let shift = requests.start().duration_since(self.start).as_mins();
        if shift >= 0 {
            self.minutes.drain(..(shift as usize).min(self.minutes.len()));
        } else if requests.end() + MINUTE < self.start {
            self.minutes.clear();
        } else {
            (shift..0).for_each(|_| self.minutes.push_front(UNKNOWN));
        }
        self.start = requests.start();
        if index >= self.minutes.len() {
            // Doubling would waste up to a history's length for each scaler.
            if index >= self.minutes.capacity() {
                self.minutes.reserve_exact(requests.len() + 64 - self.minutes.len());
            }
            self.minutes.resize(index + 1, UNKNOWN);
        }
        self.minutes.get_mut(index)
    }
}

fn load([input, output]: Stored) -> Option<Lengths> {
    (!input.is_nan()).then(|| Lengths::new(input.to_f64(), output.to_f64()))
}
